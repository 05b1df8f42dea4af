"""`featcost diff`, on a repo that Feast has applied."""

import json
import shutil
import subprocess
import textwrap

import pandas as pd
import pytest
import yaml

from featcost_plugin import api
from featcost_plugin.config.operations import HistorySettings
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.repo import apply
from featcost_plugin.report.diff import MARK, show_diff
from featcost_plugin.result.cost import Trim
from featcost_plugin.result.diff import Diff, Risk, ViewChange
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.retirement.history import open_history
from tests.repos import make_repo
from tests.runs import report, view
from tests.test_cli import featcost

DEFINITIONS = """
user = Entity(name="user", join_keys=["id"])
rows = FileSource(name="rows", path="data/rows.parquet", timestamp_field="event_timestamp")
x, y, z = (Field(name=name, dtype=Int64) for name in "xyz")
served = FeatureView(name="served", entities=[user], source=rows, schema=[x, y, z], ttl=timedelta(days=9))
spare = FeatureView(name="spare", entities=[user], source=rows, schema=[z])
parent = FeatureView(name="parent", entities=[user], source=rows, schema=[y, x])
inferred = FeatureView(name="inferred", entities=[user], source=FileSource(path="data/few.parquet"))

@on_demand_feature_view(sources=[parent[["y"]]], schema=[Field(name="twice", dtype=Int64)])
def child(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"twice": table["y"] * 2})

m_v1 = FeatureService(name="m_v1", features=[served[["x"]], served[["y"]], child, inferred])
"""
SETTINGS = {"models": {"m": {"feature_service": "m_v1", "labels": "none.parquet", "target": "t"}}}
SPARE = 'spare = FeatureView(name="spare", entities=[user], source=rows, schema=[z])'
NEW = (SPARE, f'{SPARE}\nnew = FeatureView(name="new", entities=[user], source=rows, schema=[x])')


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    days = pd.date_range("2025-01-01", periods=60, tz="UTC")
    rows = pd.DataFrame([(i, day, 1, 2, 3) for i in range(10) for day in days])
    rows.columns = ["id", "event_timestamp", "x", "y", "z"]
    tables = {"rows": rows, "few": rows[rows.id < 2], "narrow": rows.drop(columns="z")}
    return make_repo(tmp_path_factory.mktemp("diff"), DEFINITIONS, tables, SETTINGS)


@pytest.fixture
def repo(template, tmp_path):
    return shutil.copytree(template, tmp_path / "repo")


def edit(repo, *changes, file="definitions.py"):
    code = (repo / file).read_text()
    for old, new in changes:
        assert old in code
        code = code.replace(old, new, 1)
    (repo / file).write_text(code)


def git(repo, *commands):
    for command in commands:
        user = ["-c", "user.name=test", "-c", "user.email=test"]
        subprocess.run(["git", *user, *command.split()], cwd=repo, check=True, capture_output=True)


def record(repo, *reports):
    history = open_history(repo, HistorySettings())
    for each in reports:
        history.record(each)


def risks(found):
    return {
        each.name: [risk.code for risk in each.risks]
        for each in [*found.views, *found.services, *found.store]
    }


def test_nothing_is_said_where_nothing_changed_and_nothing_is_applied(repo):
    registry = (repo / "data/registry.db").read_bytes()
    edit(repo, ('name="spare"', 'name="spare", owner="ann", tags={"a": "b"}'))
    assert featcost("-c", repo, "diff", "--format", "markdown").stdout == ""
    edit(repo, ("days=9", "days=8"))
    assert featcost("-c", repo, "diff", "--format", "markdown", code=3).stdout.startswith(MARK)
    assert (repo / "data/registry.db").read_bytes() == registry


def test_the_change_in_cost_is_what_price_says_after_the_apply(repo):
    before = api.price(repo)
    own = 'own = FeatureView(name="own", entities=[user], source=FileSource(path="data/narrow.parquet"))'
    edit(repo, NEW, (SPARE, own), ("few.parquet", "rows.parquet"))
    found = json.loads(featcost("-c", repo, "diff", "--format", "json", code=3).stdout)
    apply(repo)
    after = api.price(repo)
    changes = {each["name"]: each["change"] for each in found["views"]}
    assert changes == {"new": "added", "own": "added", "spare": "removed", "inferred": "changed"}
    for figure in ("rows_per_month", "monthly_usd"):
        old, new = ({v.name: getattr(v.cost, figure) or 0 for v in each.views} for each in (before, after))
        for each in found["views"]:
            assert each[f"{figure}_change"] == pytest.approx(
                new.get(each["name"], 0) - old.get(each["name"], 0)
            )
            assert each[f"{figure}_change"] and each["safe"] == (each["name"] != "inferred")
        assert found[f"{figure}_change"] == pytest.approx(sum(new.values()) - sum(old.values()))
    copies = {each["name"]: each["duplicates"] for each in found["views"] if each["duplicates"]}
    assert copies == {"new": ["inferred:x", "parent:x", "served:x"]}
    assert api.diff(repo).views == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([(SPARE, "")], {"spare": []}),
        ([("days=9)", "days=90)")], {"served": []}),
        ([("schema=[z]", "schema=[z], ttl=timedelta(days=1)")], {"spare": []}),
        ([("schema=[y, x]", "schema=[y, x], ttl=timedelta(days=1)")], {"parent": ["shortened_ttl"]}),
        ([("days=9)", "days=9), online=False")], {"served": ["still_read"]}),
        pytest.param(
            [("schema=[y, x]", "schema=[y, x], enabled=False")],
            {"parent": ["still_read", "has_children"]},
            marks=pytest.mark.feast_since(0, 64),
        ),
        ([("[x, y, z]", "[x, y]")], {"served": []}),
        ([("[y, x]", "[y]")], {"parent": []}),
        pytest.param(
            [("[x, y, z]", "[x, z]"), ('served[["y"]]', '"served:y"')],
            {"served": ["column_read"]},
            marks=pytest.mark.feast_since(0, 67),
        ),
        (
            [("[y, x]", '[Field(name="y", dtype=String)]')],
            {"parent": ["column_read", "not_known_compatible"]},
        ),
        (
            [("few.", "narrow.")],
            {"inferred": ["read_until_applied", "not_known_compatible"], "m_v1": ["service_shrinks"]},
        ),
        ([("m_v1 = ", "# ")], {"m_v1": ["service_in_use"]}),
        pytest.param(
            [(SPARE, ""), ("inferred])", 'inferred, "spare"])')],
            {"spare": ["still_read"], "m_v1": ["reads_switched_off"]},
            marks=pytest.mark.feast_since(0, 67),
        ),
        (
            [("\ninferred = ", "\n# "), (", inferred]", "]")],
            {"inferred": ["read_until_applied"], "m_v1": ["service_shrinks"]},
        ),
    ],
)
def test_what_is_taken_away_is_judged_against_the_readers(repo, changes, expected):
    edit(repo, *changes)
    found = api.diff(repo)
    assert risks(found) == expected
    assert found.passed == (not any(expected.values()))


@pytest.mark.parametrize(
    ("verdict", "reads", "expected"),
    [
        (view("spare", "keep"), ["spare"], ["not_confirmed"]),
        (view("spare", "inconclusive"), ["spare"], ["not_confirmed"]),
        (view("spare", "unclaimed"), ["served"], []),
        (view("spare", "blocked", reads=Reads(count=9, covered=True, days=35)), ["served"], ["reads_seen"]),
        (view("spare", "retire"), ["spare"], ["skipped_step"]),
    ],
)
def test_a_view_with_no_reader_left_is_judged_by_its_last_verdict(repo, verdict, reads, expected):
    record(repo, report(reads=reads, spare=verdict, served="keep"))
    edit(repo, (SPARE, ""))
    assert risks(api.diff(repo)) == {"spare": expected}


def test_a_column_that_a_model_was_audited_with_needs_an_audit_without_it(repo):
    model = ModelResult(name="m", rows=9, views=["served"], columns=["served:x", "served:z"])
    record(repo, report(served="keep", more={"models": [model]}))
    edit(repo, ("[x, y, z]", "[x, y]"))
    assert risks(api.diff(repo)) == {"served": ["column_not_confirmed"]}


def test_the_settings_protect_a_view_too(repo):
    edit(repo, (SPARE, ""))
    for settings, code in [
        ({"views": {"spare": {"exempt": {"reason": "Law", "until": "2999-01-01"}}}}, "exempt"),
        ({"models": {"n": {"features": ["spare:z"], "labels": None, "target": None}}}, "still_read"),
    ]:
        (repo / "featcost.yaml").write_text(yaml.safe_dump(settings))
        assert risks(api.diff(repo)) == {"spare": [code]}


@pytest.mark.parametrize("change", ["schema=[x]", "schema=[z], ttl=timedelta(days=1)"])
def test_an_exempt_view_keeps_its_columns_and_its_ttl(repo, change):
    (repo / "featcost.yaml").write_text("views: {spare: {exempt: {reason: Law, until: 2999-01-01}}}")
    edit(repo, ("schema=[z]", change))
    assert risks(api.diff(repo)) == {"spare": ["exempt"]}


def test_new_code_is_a_change_and_a_new_comment_or_owner_is_not(repo):
    add = """
@batch_feature_view(entities=[user], source=rows, schema=[x], mode="pandas")
def batch(table):
    return table.assign(x=table["x"] + 1)

kafka = KafkaSource(
    name="kafka", timestamp_field="event_timestamp", batch_source=rows, message_format=JsonFormat(""),
    kafka_bootstrap_servers="none", topic="none",
)

@stream_feature_view(entities=[user], source=kafka, schema=[x], mode="pandas", ttl=timedelta(days=1))
def stream(table):
    return table.assign(x=table["x"] + 2)
"""
    imports = """
from feast.batch_feature_view import batch_feature_view
from feast.data_format import JsonFormat
from feast.stream_feature_view import stream_feature_view
"""
    edit(repo, (SPARE, SPARE + imports + add))
    apply(repo)
    edit(repo, ("* 2})", "* 2})  # Doubled."), ("sources=[parent", 'owner="ann", sources=[parent'))
    assert api.diff(repo).views == []
    edit(repo, ("* 2})", "* 20})"), ("+ 1)", "+ 10)"), ("+ 2)", "+ 20)"))
    found = {each.name: (each.change, each.details, each.safe) for each in api.diff(repo).views}
    # The batch view writes to the source that the others read. Nothing reads the stream view.
    assert found == {
        name: ("changed", ["new code"], name == "stream") for name in ("batch", "child", "stream")
    }


def test_a_view_that_goes_with_its_entry_saves_the_job_that_computed_it(repo):
    def commit(settings):
        (repo / "featcost.yaml").write_text(settings)
        git(repo, "init", "add featcost.yaml", "commit -m Edit")

    commit("views: {spare: {reads: rows, window: 30d, every: 1d}}")
    rows = next(each.cost.rows_per_month for each in api.price(repo).views if each.name == "spare")
    commit("views:")
    edit(repo, (SPARE, ""))
    assert api.diff(repo).rows_per_month_change == -rows == -10 * 30 * 30  # Entities, days and runs.


def test_code_that_names_a_view_a_column_or_a_service_is_a_reader(repo):
    (repo / "featcost.yaml").unlink()
    (repo / "job.py").write_text('FEATURES = ["spare:z", "parent:x"]\nSERVICE = "m_v1"\n')
    edit(repo, (SPARE, ""), ("[y, x]", "[y]"), ("m_v1 = ", "# "))
    found = api.diff(repo)
    assert risks(found) == {"spare": ["still_read"], "parent": ["column_read"], "m_v1": ["service_in_use"]}
    assert "job.py:1" in found.views[0].risks[0].text
    (repo / "featcost.yaml").write_text("ignore_consumers: [job.py]")
    assert api.diff(repo).passed


def test_a_rise_past_the_budget_fails_and_so_does_an_unknown_price(repo):
    edit(repo, NEW)
    passed = {budget: api.diff(repo, budget=budget).passed for budget in ("0", "$1,000.50", "20%", "40 %")}
    assert passed == {"0": False, "$1,000.50": True, "20%": False, "40 %": True}
    assert "past the budget of 20%" in featcost("-c", repo, "diff", "--budget", "20%", code=3).stdout
    assert "such as 10%" in featcost("-c", repo, "diff", "--budget", "1,5", code=1).stderr
    edit(repo, ("source=rows, schema=[x])", 'source=FileSource(path="data/soon.parquet"), schema=[x])'))
    assert api.diff(repo).passed
    assert "new is unknown" in api.diff(repo, budget="1000").over_budget


def test_definitions_that_cannot_be_seen_are_not_taken_as_removed(repo):
    edit(repo, (SPARE, ""))
    script = f"from definitions import *\n{SPARE}\nFeatureStore('.').apply([spare])\n"
    (repo / "script.py").write_text(script)
    found = api.diff(repo)
    assert found.views == [] and "Not compared: spare. script.py" in found.notes[0]
    edit(repo, ("\ninferred = ", "\n# "))
    with pytest.raises(FeatcostError, match=r"definitions.py cannot be imported.*'inferred'"):
        api.diff(repo)


def test_the_comment_keeps_names_as_text_and_fits_however_many_views_change(capsys):
    risk = Risk(code="still_read", text="It is read by @all. " * 10)
    views = [ViewChange(name=f"<b>|{n}", change="removed", safe=False, risks=[risk]) for n in range(900)]
    show_diff(Diff(project="p", passed=False, views=views), "markdown")
    comment = capsys.readouterr().out
    assert len(comment) < 60_000 and "840 more" in comment
    assert "<b>" not in comment and "@all" not in comment


@pytest.mark.parametrize(
    "afterwards",
    [
        [],
        ["checkout -b work", "commit -am Edit", "commit --allow-empty -m More"],
        # A pull request's checkout is a merge, and has no branch.
        [
            "checkout -b work",
            "commit -am Edit",
            "checkout --detach main",
            "merge --no-ff --no-edit work",
            "branch -D main work",
        ],
    ],
    ids=["uncommitted", "branch", "merge"],
)
def test_a_change_to_what_a_transformation_uses_is_new_code(repo, afterwards):
    (repo / "rates.py").write_text("RATE = 2\ndef scale(values):\n    return values * RATE\n")
    edit(repo, (SPARE, f"{SPARE}\nfrom rates import scale"), ('table["y"] * 2', 'scale(table["y"])'))
    apply(repo)
    git(repo, "init -b main", "add definitions.py rates.py", "commit -m Start")
    edit(repo, ("RATE = 2", "RATE = 3"), file="rates.py")
    git(repo, *afterwards)
    assert [(each.name, each.details) for each in api.diff(repo).views] == [("child", ["new code"])]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([("m_v1 = ", "# ")], {"m_v1": ["model_unlisted"]}),
        ([(", inferred]", "]")], {"m_v1": ["model_unlisted"]}),
        ([(SPARE, "")], {"spare": ["not_confirmed", "model_unlisted"]}),
        ([("schema=[z]", "schema=[z], ttl=timedelta(days=1)")], {"spare": ["model_unlisted"]}),
        ([("schema=[z]", "schema=[x]")], {"spare": ["column_not_confirmed", "model_unlisted"]}),
        ([("[x, y, z]", "[x, y]")], {"served": []}),
    ],
)
def test_deleting_a_models_entry_does_not_decommission_it(repo, changes, expected):
    models = [
        ModelResult(name="m", rows=9, feature_service="m_v1", views=["served"], columns=["served:x"]),
        ModelResult(name="n", rows=9, views=["spare"], columns=["spare:z"]),
    ]
    record(repo, report(served="keep", spare="keep", more={"models": models}))
    (repo / "featcost.yaml").unlink()
    edit(repo, *changes)
    assert risks(api.diff(repo)) == expected
    featcost("-c", repo, "diff", "--decommissioned", "m", "--decommissioned", "n")


def test_a_model_is_decommissioned_by_an_audit_without_it_and_never_while_it_is_listed(repo):
    record(repo, report(served="keep", spare="keep"))
    edit(repo, ("m_v1 = ", "# "), (SPARE, ""))
    found = api.diff(repo, decommissioned=["m"])
    assert risks(found) == {"m_v1": ["service_in_use"], "spare": ["not_confirmed"]}
    (repo / "featcost.yaml").unlink()
    assert not api.diff(repo, decommissioned=["other"]).passed
    record(repo, report(week=1, served="blocked", spare="unclaimed", more={"models": []}))
    assert api.diff(repo).passed


SHOP = 'shop = Entity(name="shop", join_keys=["y"])\n'
SHOP += 'shops = FeatureView(name="shops", entities=[shop], source=rows, schema=[z])'


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([('["id"]', '["id"], value_type=ValueType.INT32')], ("served", "not_known_compatible")),
        ([("rows.parquet", "narrow.parquet")], ("served", "not_known_compatible")),
        ([("[x, y, z]", '[x, y, z, Field(name="soon", dtype=Int64)]')], ("served", "source_lacks_column")),
        ([(SPARE, f"{SPARE}\n{SHOP}"), ("inferred])", "inferred, shops])")], ("m_v1", "request_grows")),
    ],
)
def test_a_change_that_is_not_known_to_be_compatible_fails(repo, changes, expected):
    edit(repo, *changes)
    name, code = expected
    assert code in risks(api.diff(repo))[name]


def test_a_service_that_gains_a_second_column_of_one_name_fails(repo):
    edit(repo, (", inferred]", "]"))
    apply(repo)
    edit(repo, ("child])", "child, parent])"))
    assert risks(api.diff(repo)) == {"m_v1": ["name_collides"]}


def test_a_shell_script_keeps_its_service(repo):
    (repo / "featcost.yaml").unlink()
    (repo / "score.sh").write_text("#!/bin/sh\nscore --service m_v1\n")
    edit(repo, ("m_v1 = ", "# "))
    assert "score.sh:2" in featcost("-c", repo, "diff", code=3).stdout


def test_a_models_list_that_drifts_in_code_is_named_with_the_edit(repo):
    listed = ["served:x", "served:y", "parent:x", "parent:y"]
    (repo / "featcost.yaml").write_text(
        yaml.safe_dump({"models": {"n": {"features": listed, "labels": "l", "target": "t"}}})
    )
    (repo / "train.py").write_text(f"FEATURES = {listed}")
    assert featcost("-c", repo, "diff", "--format", "markdown").stdout == ""
    (repo / "train.py").write_text(f"FEATURES = {[*listed, 'spare:z']}")
    comment = featcost("-c", repo, "diff", "--format", "markdown").stdout
    assert (
        r"train.py\:1" in comment
        and r"Only the code has spare\:z" in comment
        and "models.n.features" in comment
    )


def test_a_review_lets_through_the_one_change_that_it_names(repo, tmp_path):
    def review():
        printed = featcost("-c", repo, "diff", code=3).stdout
        lines = textwrap.dedent(
            printed[printed.rindex("\n", 0, printed.index("reviewed:")) :].split("\n\n")[0]
        )
        return yaml.safe_dump(SETTINGS) + lines.replace(": #", ": Agreed with @ann #")

    edit(repo, ("days=9", "days=8"))
    (repo / "featcost.yaml").write_text(review())
    elsewhere = shutil.copytree(repo, tmp_path / "another checkout")
    comment = featcost("-c", elsewhere, "diff", "--format", "markdown").stdout
    assert "1 change passed by review" in comment and "Agreed with" in comment and "@ann" not in comment
    edit(repo, ("days=8", "days=1"))
    edit(elsewhere, ("* 2})", "* 3})"))
    assert not api.diff(repo).passed and not api.diff(elsewhere).passed
    edit(repo, ("Agreed with @ann", ""), file="featcost.yaml")
    assert "give the reason" in featcost("-c", repo, "diff", code=1).stderr


def test_a_review_of_a_helper_function_does_not_cover_its_next_edit(repo):
    edit(repo, (SPARE, f"{SPARE}\nRATE = 2"), ("* 2})", "* RATE})"))
    apply(repo)
    git(repo, "init -b main", "add definitions.py", "commit -m Start")
    keys = set()
    for old, new in [("RATE = 2", "RATE = 3"), ("RATE = 3", "RATE = 4")]:
        edit(repo, (old, new))
        keys.add(api.diff(repo).views[0].review_key)
    assert len(keys - {None}) == 2


def test_the_stores_settings_are_compared_with_git_and_no_value_is_shown(repo):
    git(repo, "init -b main", "add feature_store.yaml", "commit -m Start")
    edit(repo, ("project: test", "project: test\nproject_description: Ours"), file="feature_store.yaml")
    assert api.diff(repo).store == []
    edit(repo, ("online.db", "hunter2.db"), file="feature_store.yaml")
    printed = featcost("-c", repo, "diff", "--format", "json", code=3).stdout
    assert json.loads(printed)["store"][0]["details"] == ["online_store.path"] and "hunter2" not in printed


def test_the_stores_settings_are_compared_where_a_variable_stands_between_braces(repo, monkeypatch):
    monkeypatch.setenv("DATA", "data")
    settings = yaml.safe_load((repo / "feature_store.yaml").read_text())
    del settings["online_store"]
    online = "online_store: {type: sqlite, path: ${DATA}/online.db}"
    (repo / "feature_store.yaml").write_text(yaml.safe_dump(settings) + online)
    git(repo, "init -b main", "add feature_store.yaml", "commit -m Start")
    edit(repo, ("online.db", "other.db"), file="feature_store.yaml")
    assert [change.details for change in api.diff(repo).store] == [["online_store.path"]]


def test_a_path_that_is_built_from_the_checkouts_folder_is_the_same_source(repo, tmp_path):
    edit(repo, ('"data/rows.parquet"', '__file__.replace("definitions.py", "data/rows.parquet")'))
    apply(repo)
    elsewhere = shutil.copytree(repo, tmp_path / "another checkout")
    assert api.diff(elsewhere).views == []
    shutil.rmtree(repo)
    assert api.diff(elsewhere).views == []


def test_a_slower_schedule_is_judged_as_the_plan_judges_it(repo):
    def settings(every, **models):
        values = {"models": SETTINGS["models"] | models, "views": {"served": {"every": every}}}
        (repo / "featcost.yaml").write_text(yaml.safe_dump(values))
        return risks(api.diff(repo))

    weekly = view("served", "keep", trims=[Trim(kind="refresh", every_days=7)])
    record(repo, report(served=weekly, child="keep", parent="keep", inferred="keep"))
    assert settings("1d") == {}
    git(repo, "init -b main", "add featcost.yaml", "commit -m Start")
    assert settings("7d") == {"served": []}
    assert settings("30d") == {"served": ["schedule_not_confirmed"]}
    assert settings("7d", added=SETTINGS["models"]["m"]) == {"served": ["held"]}
