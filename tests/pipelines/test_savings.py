"""Savings are what really stops. The Feast repos are real, and the manifests are written by hand."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import yaml

import featcost_plugin
from featcost_plugin import api
from featcost_plugin.assemble.inputs import prices_of
from featcost_plugin.config.options import Options
from featcost_plugin.config.project import open_project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.pipelines.manifest import DISABLING_LINE
from featcost_plugin.registry.repo import apply
from tests.pipelines.projects import NOW, bigquery_jobs, model, write_dbt
from tests.repos import make_repo

DEFINITIONS = """
user = Entity(name="user", join_keys=["id"], value_type=ValueType.INT64)
events = FileSource(name="events", path="data/events.parquet", timestamp_field="ts")

def view(name, **tags):
    source = FileSource(name=name, path=f"data/{name}.parquet", timestamp_field="ts")
    schema = [Field(name="x", dtype=Float64)]
    return FeatureView(name=name, entities=[user], source=source, schema=schema, tags=tags)

a, b, c = view("a"), view("b"), view("c", **{"dbt.model": "tagged"})
"""
EVENTS = "'../repo/data/events.parquet'"  # A hundred rows a day, for a hundred days.


def external(name, sql, parents=(), **more):
    return model(name, sql, parents, "external", config={"location": f"../repo/data/{name}.parquet"}, **more)


def last(days):
    return f"select * from {EVENTS} where ts >= now() - interval {days} day"


MODELS = [
    external("shared", last(50)),
    external("a", last(10), ["shared"]),
    external("b", last(20), ["shared"]),
    model("tagged", last(30)),
]


@pytest.fixture
def repo(tmp_path):
    times = pd.date_range(end=NOW - timedelta(minutes=1), periods=10_000, freq=timedelta(days=0.01))
    rows = pd.DataFrame({"id": np.arange(10_000) % 50, "ts": times, "x": 1.0})
    tables = dict.fromkeys(["a", "b", "c"], rows[-100:]) | {"events": rows}
    (tmp_path / ".git").mkdir()
    write_dbt(tmp_path / "dbt", *MODELS)
    return make_repo(tmp_path / "repo", DEFINITIONS, tables, {"pipelines": {"dbt": "../dbt/target"}})


def configure(repo, **settings):
    path = repo / "featcost.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


def prices(repo):
    with open_project(repo) as project:
        return prices_of(with_pipelines(project), Options(), {})


def jobs(repo, view):
    [result] = (result for result in featcost_plugin.price(repo).to_dict()["views"] if result["name"] == view)
    return {job["name"].removeprefix("model.shop."): job for job in result["jobs"]}


def test_a_shared_model_is_paid_once_and_saved_only_with_its_last_view(repo):
    priced = prices(repo)
    assert {name: cost.rows_scanned for name, cost in priced.costs.items()} == {
        "a": 6000,
        "b": 7000,
        "c": 3000,
    }
    assert priced.totals.rows_per_month == pytest.approx(30 * 11_000)
    assert [priced.saving(views).rows_scanned for views in ("a", "b", "ab")] == [1000, 2000, 8000]
    own, shared = priced.jobs["a"]
    assert (own.stops_with_view, own.other_readers, own.file) == (True, [], "../dbt/models/a.sql")
    assert (shared.stops_with_view, shared.other_readers) == (False, ["model.shop.b", "feature view b"])
    assert shared.monthly_usd == pytest.approx(5 * own.monthly_usd)


EXPOSURE = {"name": "board", "resource_type": "exposure", "depends_on": {"nodes": ["model.shop.a"]}}
TEST = {"test.shop.t": model("t", parents=["a"])["model.shop.t"] | {"resource_type": "test"}}


@pytest.mark.parametrize(
    ("more", "sections", "reader"),
    [
        ([model("mart", parents=["a"])], {}, "model.shop.mart"),
        ([], {"exposures": {"exposure.shop.board": EXPOSURE}}, "exposure.shop.board"),
        ([model("mart", "select * from marts.a")], {}, "../dbt/models/mart.sql:1"),
        (
            [external("a", last(10), ["shared"], access="public")],
            {},
            "other dbt projects, since its access is public",
        ),
    ],
)
def test_a_model_that_something_else_reads_stays_with_its_parents_and_saves_nothing(
    repo, more, sections, reader
):
    write_dbt(repo.parent / "dbt", *MODELS, TEST, *more, **sections)
    priced = prices(repo)
    assert (priced.jobs["a"][0].stops_with_view, priced.jobs["a"][0].other_readers) == (False, [reader])
    assert [priced.saving(views).rows_scanned for views in ("a", "ab")] == [0, 2000]
    assert priced.total() == pytest.approx(30 * 11_000)
    assert priced.saving(every={"a": timedelta(days=7)}).rows_per_month == 0


def test_a_view_with_no_tag_keeps_the_tagged_model_of_the_source_that_it_shares(repo):
    with (repo / "definitions.py").open("a") as definitions:
        definitions.write(
            'd = FeatureView(name="d", entities=[user], source=c.batch_source, schema=c.schema)'
        )
    apply(repo)
    assert prices(repo).jobs["c"][0].other_readers == ["feature view d"]


def test_a_slower_schedule_saves_only_the_views_own_model(repo):
    assert prices(repo).saving(every={"a": timedelta(days=10)}).rows_per_month == pytest.approx(27 * 1000)


def test_typed_settings_win(repo):
    configure(repo, views={"a": {"window": "5d", "every": "2d"}, "c": {"reads": "events", "window": "70d"}})
    costs = prices(repo).costs
    assert (costs["a"].rows_scanned, costs["a"].runs_per_month, costs["c"].rows_scanned) == (5500, 15, 7000)


def test_a_model_that_was_not_compiled_is_marked_as_assumed(repo):
    write_dbt(repo.parent / "dbt", *MODELS, external("a", "", ["shared"], compiled_code=None))
    costs = prices(repo).costs
    assert [costs[name].basis["rows_scanned"] for name in "ab"] == ["assumed", "measured"]


def test_dbts_measured_bytes_and_time_price_a_model(repo):
    result = {"unique_id": "model.shop.a", "status": "success", "execution_time": 4.5}
    results = {"results": [result | {"adapter_response": {"bytes_billed": 2e12}}], "args": {"which": "build"}}
    (repo.parent / "dbt/target/run_results.json").write_text(json.dumps(results))
    configure(repo, pricing={"rates": {"scan_per_tb": 6}})
    job = jobs(repo, "a")["a"]
    assert (job["monthly_usd"], job["seconds"]) == (pytest.approx(30 * 2 * 6), 4.5)


def test_a_job_history_gives_cost_cadence_and_readers(repo):
    exported = [
        bigquery_jobs("db.marts.a", ["db.marts.shared"], days=range(0, 30, 2), tib=2),
        bigquery_jobs("db.marts.b", ["db.marts.shared"]),
        bigquery_jobs(None, ["db.marts.b"], days=[9], user="analyst@example.com"),
        bigquery_jobs("db.finance.monthly", ["db.marts.tagged"], days=[20]),
    ]
    pd.concat(exported).to_csv(repo / "jobs.csv")
    configure(repo, pipelines={"dbt": "../dbt", "jobs": "jobs.csv"})
    priced = prices(repo)
    assert (priced.totals.objective, priced.costs["a"].runs_per_month) == ("monthly_usd", 15)
    assert priced.jobs["a"][0].monthly_usd == pytest.approx(15 * 2 * 6.25)
    assert [priced.jobs[view][0].other_readers for view in "bc"] == [
        ["queries by analyst@example.com"],
        ["db.finance.monthly"],
    ]
    assert [round(priced.saving(view).monthly_usd, 1) for view in "abc"] == [187.5, 0, 0]


def test_without_any_pipeline_a_script_that_reads_the_source_keeps_its_job(repo):
    (repo / "featcost.yaml").write_text("views: {a: {reads: events}, b: {reads: events}}")
    (repo.parent / "export.py").write_text("import pandas\npandas.read_parquet('repo/data/a.parquet')")
    (repo.parent / "report.sql").write_text("select * from 'repo/data/a.parquet'")
    job = jobs(repo, "a")["data/a.parquet"]
    assert (job["stops_with_view"], job["other_readers"]) == (False, ["../export.py:2", "../report.sql:1"])
    assert [prices(repo).saving(view).rows_scanned for view in "ab"] == [0, 10_000]
    configure(repo, ignore_consumers=["../export.py:2", "../report.sql"])
    assert prices(repo).saving("a").rows_scanned == 10_000


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("target/manifest.json", None, "There is no dbt manifest at"),
        ("target/manifest.json", '{"metadata": {', "does not hold dbt's manifest"),
        ("target/manifest.json", '{"metadata": {}, "nodes": []}', "does not hold dbt's manifest"),
        ("target/run_results.json", "[]", "does not hold dbt's run results"),
        ("models/a.sql", None, "out of date: a.sql is gone"),
        ("models/shared.sql", "select 2", "out of date: shared.sql has changed"),
        ("models/new.sql", "select * from {{ ref('a') }}", "out of date: new.sql is new"),
        (
            "models/more.yml",
            "exposures:\n- depends_on: [ref('b')]",
            "out of date: more.yml has a new exposure",
        ),
    ],
)
def test_a_bad_or_stale_manifest_gets_its_cause_and_fix(repo, file, text, message):
    path = repo.parent / "dbt" / file
    path.write_text(text) if text else path.unlink()
    with pytest.raises(FeatcostError, match=f"{message}.*Run `dbt compile`"):
        featcost_plugin.price(repo)


def test_edits_that_bear_on_no_view_and_the_patchs_own_leave_the_manifest_current(repo):
    (repo.parent / "dbt/models/unrelated.sql").write_text("select 1")
    (repo.parent / "dbt/models/a.sql").write_text(f"{last(10)}\r\n{DISABLING_LINE}\r\n")
    assert prices(repo).costs["a"].rows_scanned == 5000


def test_init_finds_the_project(repo):
    (repo / "featcost.yaml").unlink()
    assert yaml.safe_load(api.init(str(repo)).read_text())["pipelines"] == {"dbt": "../dbt/target"}
