"""Every edit that the plan prints, pasted as it stands and applied by Feast, for every kind of view."""

import ast
import re
from datetime import date

import pytest

from featcost_plugin.config import Config
from featcost_plugin.registry.repo import apply, open_store
from tests.registry.test_definitions import COMMON, TABLES, catalog_of
from tests.repos import make_repo
from tests.runs import make_plan, report, runs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

VIEWS = """
from feast.batch_feature_view import batch_feature_view
from feast.data_format import JsonFormat
from feast.feature_logging import LoggingConfig
from feast.infra.offline_stores.file_source import FileLoggingDestination
from feast.labeling.label_view import LabelView
from feast.stream_feature_view import stream_feature_view
topic = KafkaSource(
    name="topic", timestamp_field="event_timestamp", message_format=JsonFormat(""), topic="t",
    kafka_bootstrap_servers="127.0.0.1:1", batch_source=rows,
)
kept_pushed = FeatureView(name="kept_pushed", source=pushes, **shape)
simple_view = FeatureView(name="simple", source=rows, **shape)
batch = BatchFeatureView(name="batch", source=rows, online=True, **shape)
unserved = FeatureView(name="unserved", source=file("own"), online=False, offline=True, **shape)
stream = StreamFeatureView(name="stream", source=topic, **shape)
pushed = FeatureView(name="pushed", source=pushes, **shape)
derived = FeatureView(name="derived", source=simple_view, sink_source=sink, offline=True, **shape)
pinned = FeatureView(name="pinned", source=rows, version="v0", **shape)
marks = LabelView(name="marks", source=PushSource(name="marking", batch_source=rows), **shape)
out = [Field(name="y", dtype=Float64)]
def copied(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"y": table["x"].astype(float)})
from inspect import getsource
built = OnDemandFeatureView(
    name="built", sources=[plain], schema=out, udf=copied, udf_string=getsource(copied)
)

@on_demand_feature_view(sources=[simple_view], schema=out)
def computed(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"y": table["x"].astype(float)})

@on_demand_feature_view(sources=[plain], schema=out, entities=[user], write_to_online_store=True)
def stored(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"y": table["x"].astype(float)})

@batch_feature_view(source=file("more"), mode="pandas", **shape)
def batch_decorated(table):
    return table

@stream_feature_view(source=topic, mode="pandas", ttl=timedelta(0), **shape)
def stream_decorated(table):
    return table
"""
LEAVING = [
    *("simple", "batch", "unserved", "stream", "pushed", "derived", "pinned", "marks"),
    *("built", "computed", "stored", "batch_decorated", "stream_decorated"),
]
SERVICE = f"""
from definitions import FeatureService, FileLoggingDestination as To, LoggingConfig as Log, plain as p
old = FeatureService(
    name="m_v1", features=[p.with_name("seller"), "kept_pushed", *{LEAVING}],
    owner="ann", description='The "main" one', tags={{"tier": "1"}}, precompute_online=True,
    logging_config=Log(To(path="data/log", partition_by=["day"]), sample_rate=0.1),
)
"""


def plan_of(repo, service):
    config = Config(models={"m": {"feature_service": service, "labels": "l", "target": "y"}})
    found = report(plain="keep", kept_pushed="keep", **dict.fromkeys(LEAVING, "retire"))
    return make_plan(catalog_of(repo), config, runs(found), date(2025, 6, 1))


def paste(repo, edit):
    with (repo / re.match(r'# At the end of "(.*)"', edit)[1]).open("a") as code:
        code.write(f"\n{edit}\n")


def delete(path, variable):
    """The statements that define or change it."""
    lines = path.read_text().splitlines()
    for node in reversed(ast.parse(path.read_text()).body):
        if re.match(rf"{variable}\b", getattr(node, "name", None) or ast.unparse(node)):
            del lines[
                min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
                - 1 : node.end_lineno
            ]
    path.write_text("\n".join(lines))


def build(folder, registry="data/registry.db"):
    repo = make_repo(
        folder, COMMON + VIEWS, TABLES | dict.fromkeys(["own", "more"], TABLES["rows"]), registry=registry
    )
    (repo / "services.py").write_text(SERVICE)
    apply(repo)
    return repo


@pytest.mark.parametrize(
    "registry",
    ["data/registry.db", {"registry_type": "sql", "path": "sqlite:///data/sql.db"}],
    ids=["file", "sql"],
)
def test_each_edit_applies_and_reaches_its_stage(tmp_path, registry):
    repo = build(tmp_path, registry)
    first = plan_of(repo, "m_v1").views[0].steps[0]
    assert "`feast precompute m_v2`" in first.action
    paste(repo, first.edit)
    apply(repo)
    with open_store(repo) as store:
        old, new = (store.get_feature_service(name).to_proto().spec for name in ("m_v1", "m_v2"))
    assert [(each.feature_view_name, each.feature_view_name_alias) for each in new.features] == [
        ("plain", "seller"),
        ("kept_pushed", ""),
    ]
    for setting in ("owner", "description", "tags", "precompute_online", "logging_config"):
        assert getattr(new, setting) == getattr(old, setting)

    delete(repo / "services.py", "old")
    apply(repo)
    for stage, without in [("stopped", {"built", "computed"}), ("disabled", {"marks"})]:
        views = plan_of(repo, "m_v2").views
        edits = {view.name: step.edit for view in views for step in view.steps if step.reaches == stage}
        assert edits.keys() == set(LEAVING) - without
        for edit in edits.values():
            paste(repo, edit)
        apply(repo)
        made = plan_of(repo, "m_v2")
        assert [s.reaches for v in made.views for s in v.steps if s.reaches == stage and not s.done] == []
        assert re.findall(r"--views (\w+)", made.materialize) == ["kept_pushed", "plain"]
        assert made.alarms == []

    for name in LEAVING:
        delete(repo / "definitions.py", "simple_view" if name == "simple" else name)
    apply(repo)
    assert {view.stage for view in plan_of(repo, "m_v2").views} == {"removed"}


@pytest.fixture(scope="module")
def first_plan(tmp_path_factory):
    return plan_of(build(tmp_path_factory.mktemp("kinds")), "m_v1")


def stop_step(made, name):
    return next(s for view in made.views for s in view.steps if (view.name, s.reaches) == (name, "stopped"))


def test_producers_that_a_kept_view_needs_go_on(first_plan):
    pushed, stream, unserved = (
        stop_step(first_plan, name).action for name in ("pushed", "stream", "unserved")
    )
    assert "Keep sending to pushes, which also feeds kept_pushed" in pushed
    assert "Keep the job that fills the source rows for kept_pushed and plain" in pushed
    assert "Stop" not in pushed
    assert "Stop the pushes or the stream job that bring topic" in stream
    assert "Stop filling the source own" in unserved


def test_a_view_that_is_materialized_offline_runs_until_it_is_stopped(first_plan):
    assert "--views unserved" in first_plan.materialize
    step = stop_step(first_plan, "unserved")
    assert not step.done
    assert "unserved.offline = False" in step.edit
