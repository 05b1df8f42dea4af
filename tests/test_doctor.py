"""`featcost doctor`, and the same checks at the start of an audit."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
import yaml

from featcost_plugin import FeatcostError, audit, doctor
from tests.frames import labelled, table
from tests.repos import ONE_SOURCE, make_repo
from tests.test_cli import featcost

DEFINITIONS = f"""{ONE_SOURCE}
signal, noise = view("signal", "a", "b"), view("noise", "n")
lost = FeatureView(
    name="lost", entities=[user], schema=[Field(name="m", dtype=Float64)],
    source=FileSource(name="other", path="data/other.parquet", timestamp_field="event_timestamp"),
)
service = FeatureService(name="m_v1", features=[signal, noise, lost])
"""
ROWS = table(200).rename(columns={"at": "event_timestamp"})
LABELS = labelled(ROWS[["id", "event_timestamp"]], 2 * (ROWS["a"] + ROWS["b"]))
MODEL = {"feature_service": "m_v1", "labels": "data/labels.parquet", "target": "y", "evidence": False}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    tables = {"rows": ROWS, "other": ROWS, "labels": LABELS}
    return make_repo(tmp_path_factory.mktemp("doctor"), DEFINITIONS, tables, {"models": {"m": MODEL}})


@pytest.fixture
def repo(template, tmp_path):
    return shutil.copytree(template, tmp_path / "feature_repo")


def configure(repo, models, **settings):
    models = {name: MODEL | model for name, model in models.items()}
    (repo / "featcost.yaml").write_text(yaml.safe_dump({"models": models, **settings}))


def test_a_healthy_repo_passes_with_no_fit_and_no_recorded_run(repo, fits):
    assert "Nothing would fail or block an audit of m." in featcost("-c", repo, "doctor").stdout
    assert not fits and not (repo / ".featcost/history.db").exists()


def test_every_cause_of_every_model_is_named_by_doctor_and_by_audit(repo, fits):
    (repo / "data/other.parquet").unlink()
    (repo / "client.py").write_text('FEATURES = ["noise:n"]\n')
    LABELS.assign(id="x", event_timestamp="soon").to_csv(repo / "data/bad.csv")
    LABELS.head(30).to_parquet(repo / "data/few.parquet")
    models = {
        "blocked": {"estimator": "absent:make"},
        "fileless": {"labels": "data/nowhere.csv", "metric": ["gone:score"]},
        "mistyped": {"labels": "data/bad.csv"},
        "thin": {"labels": "data/few.parquet"},
    }
    configure(repo, models, pricing={"bill": {"path": "bill.csv"}})
    causes = [
        "Model blocked: Cannot load the estimator 'absent:make'",
        "Model fileless: Cannot load the metric 'gone:score'",
        "Model fileless: There is no label file",
        "Model mistyped: In row 1 of the labels, event_timestamp is 'soon'",
        "Model mistyped: In row 1 of the labels, id is 'x'",
        "bill.csv",
        "It cannot be retrieved",
        "client.py:1",
        "thin cannot be audited",
    ]
    diagnosis = json.loads(featcost("-c", repo, "doctor", "--format", "json", code=3).stdout)
    said = " ".join(problem["text"] for problem in diagnosis["problems"])
    with pytest.raises(FeatcostError) as error:
        audit(repo)
    assert [cause for cause in causes if cause not in said or cause not in str(error.value)] == []
    blocked = {problem["code"]: problem["views"] for problem in diagnosis["problems"]}
    assert (blocked["unreadable"], blocked["code_reader"]) == (["lost"], ["noise"]) and not fits
    assert said.count("client.py:1") == 1


def test_mistakes_in_the_settings_hide_neither_each_other_nor_the_rest(repo):
    models = {
        "a": {"horizn": "30d", "seds": 2, "leave_out": ["nois"], "target": "z"},
        "b": {"feature_service": "m_v9"},
        "c": {},
    }
    configure(repo, models, views={"noise": {"every": "often"}})
    diagnosis = doctor(repo)
    causes = ["'horizon'?", "'seeds'?", "no view 'nois'", "no column 'z'", "service 'm_v9'", "'often'"]
    assert len(diagnosis.problems) == len(causes) and diagnosis.models == ["c"]
    assert all(any(cause in problem.text for problem in diagnosis.problems) for cause in causes)


@pytest.mark.parametrize(
    "settings", ["models: [", "pricng: {max_scan_gb: 1}", "pricing: {max_scan_gb: a}", ""]
)
def test_settings_that_cannot_be_used_are_one_problem_and_nothing_is_read(repo, settings):
    (repo / "featcost.yaml").write_text(settings)
    [problem] = doctor(repo).problems
    assert "featcost.yaml" in problem.text and not (repo / ".featcost").exists()


def test_a_folder_that_is_no_repo_is_a_problem_too(tmp_path):
    assert "Run featcost in a Feast repo" in " ".join(
        featcost("-c", tmp_path, "doctor", code=3).stdout.split()
    )


def test_labels_may_come_from_python(repo):
    assert not doctor(repo, labels=pd.DataFrame({"y": [1]})).passed


@pytest.mark.slow
def test_an_estimator_and_a_metric_import_from_the_git_root_in_worker_processes_too(repo):
    package = repo.parent / "team_ml"
    package.mkdir()
    (package / "churn.py").write_text(
        "from sklearn.linear_model import LogisticRegression\n"
        "from sklearn.metrics import brier_score_loss\n"
        "class Model(LogisticRegression): pass\n"
        "def brier(y, guess, sample_weight): return brier_score_loss(y, guess, sample_weight=sample_weight)\n"
    )
    configure(repo, {"m": {"estimator": "team_ml.churn:Model", "metric": "team_ml.churn:brier", "seeds": 1}})
    assert len(doctor(repo).problems) == 2
    subprocess.run(["git", "init", "-q", repo.parent], check=True)
    assert doctor(repo).passed
    assert audit(repo, check=["signal"], workers=1).standings["signal"] == "keep"
