"""What only the definitions show, and readers that Feast's lineage misses."""

import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource

import featcost_plugin
from featcost_plugin.config.project import open_project
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import open_store
from featcost_plugin.verdict.rules import Facts, decide
from featcost_plugin.wording.findings import sentence
from tests.repos import ONE_SOURCE, make_repo

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROWS = pd.DataFrame({"id": [1], "event_timestamp": [datetime(2024, 1, 1, tzinfo=UTC)], "x": [1.0]})
TABLES = {"rows": ROWS, "sink": ROWS}
COMMON = """
from feast.aggregation import Aggregation
from feast.transformation.pandas_transformation import PandasTransformation
user = Entity(name="user", join_keys=["id"], value_type=ValueType.INT64)
def file(name, path=None):
    return FileSource(name=name, path=path or f"data/{name}.parquet", timestamp_field="event_timestamp")
rows, sink = file("rows"), file("sink")
pushes = PushSource(name="pushes", batch_source=rows)
shape = dict(entities=[user], schema=[Field(name="x", dtype=Float64)])
def double(table):
    return table
plain = FeatureView(name="plain", source=rows, **shape)
"""
SUM = 'aggregations=[Aggregation("x", "sum", timedelta(days=30))]'
CODE = 'mode="pandas", udf=double, udf_string="def double(table): return table"'
KINDS = f"""
summed = BatchFeatureView(name="summed", source=rows, {SUM}, **shape)
coded = BatchFeatureView(name="coded", source=rows, {CODE}, **shape)
batch = BatchFeatureView(name="batch", source=rows, **shape)
stream = StreamFeatureView(name="stream", source=pushes, **shape)
stream_coded = StreamFeatureView(name="stream_coded", source=pushes, {CODE}, **shape)
given = PandasTransformation(udf=double, udf_string="")
stream_given = StreamFeatureView(name="stream_given", source=pushes, feature_transformation=given, **shape)
sunk = BatchFeatureView(name="sunk", source=plain, sink_source=sink, offline=True, {CODE}, **shape)
unsunk = BatchFeatureView(name="unsunk", source=plain, sink_source=sink, {CODE}, **shape)
"""
MODEL = 'model = FeatureService(name="model", features=[plain])\n'


def catalog_of(repo):
    with open_store(repo) as store:
        return read_catalog(store)


def held(repo):
    """The views that no retraining may retire, with the reason, where the service `model` is audited."""
    catalog = catalog_of(repo)
    rulings = decide(Facts(catalog, [catalog.services["model"]]))
    return {name: sentence(ruling.reason) for name, ruling in rulings.items() if ruling.verdict == "blocked"}


def doubted(repo):
    return {
        name
        for name, view in catalog_of(repo).views.items()
        if view.aggregations or view.transformed or view.needs_definition
    }


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path, COMMON + MODEL, TABLES)


@pytest.mark.feast_since(0, 64)
def test_a_view_whose_source_holds_raw_values_says_so(tmp_path):
    repo = make_repo(tmp_path, COMMON + KINDS, TABLES)
    raw = {"summed", "coded", "stream_coded", "stream_given", "unsunk"}
    assert doubted(repo) == raw
    (declared,) = catalog_of(repo).views["summed"].aggregations
    assert (declared.feature, declared.function, declared.window) == (
        "sum_x_2592000s",
        "sum",
        timedelta(days=30),
    )

    (repo / "definitions.py").unlink()
    assert doubted(repo) == raw | {"batch", "stream"}
    assert len(featcost_plugin.price(repo).views) == 9


def audit_with(tmp_path, view):
    """Audit a model of a useful view and of this one, whose source is noise."""
    random = np.random.default_rng(0)
    months = pd.date_range("2024-01-01", periods=12, freq="MS", tz="UTC")
    keys = pd.DataFrame({"id": range(400)}).merge(pd.DataFrame({"event_timestamp": months}), how="cross")
    useful = keys.assign(x=random.normal(size=len(keys)))
    tables = {
        "rows": keys.assign(x=random.normal(size=len(keys))),
        "sink": ROWS,
        "useful": useful,
        "labels": keys.assign(y=useful["x"] + random.normal(size=len(keys)) > 0),
    }
    code = f"""
useful = FeatureView(name="useful", source=file("useful"), **shape)
model = FeatureService(name="model", features=[useful, {view}])
"""
    settings = {"models": {"m": {"feature_service": "model", "labels": "data/labels.parquet", "target": "y"}}}
    return featcost_plugin.audit(make_repo(tmp_path, COMMON + KINDS + code, tables, settings), workers=1)


def test_a_view_with_code_that_cannot_run_is_not_audited_on_its_raw_values(tmp_path):
    (result,) = (each for each in audit_with(tmp_path, "stream_given").views if each.name == "stream_given")
    assert result.verdict == "blocked" and "transformed" in result.reason


def test_a_view_that_may_serve_its_windows_or_its_raw_values_must_pass_with_both(tmp_path):
    report = audit_with(tmp_path, "summed")
    [model] = report.models
    assert "may_be_source" in [suspicion.code for suspicion in model.suspicions]
    [raw] = [variant for variant in model.variants if "source" in variant]
    assert report.retirement.views == ["summed"]
    assert {None, raw} <= {loss.variant for loss in report.retirement.losses}


@pytest.mark.parametrize(
    "reader",
    [
        'FeatureService(name="new", features=[plain])',
        pytest.param('FeatureService(name="new", features=["plain"])', marks=pytest.mark.feast_since(0, 67)),
        pytest.param(
            'FeatureService(name="new", features=["plain:x"])', marks=pytest.mark.feast_since(0, 67)
        ),
        'FeatureView(name="new", source=plain, sink_source=sink, **shape)',
        'OnDemandFeatureView(name="new", sources=[plain], schema=shape["schema"], udf=double)',
    ],
)
def test_a_reader_that_is_not_applied_yet_holds_its_view(repo, reader):
    assert held(repo) == {}
    (repo / "team").mkdir()
    (repo / "team" / "more.py").write_text(f"from definitions import *\nnew = {reader}")
    assert "new reads it in the repo's definitions" in held(repo)["plain"]
    assert list(catalog_of(repo).services) == ["model"]


@pytest.mark.parametrize("code", ["import feast, not_installed", "import feast\nexit(1)", "import feast ("])
def test_definitions_that_cannot_be_imported_hold_every_view_but_not_the_price(repo, code):
    (repo / "broken.py").write_text(code)
    assert "broken.py cannot be imported" in held(repo)["plain"]
    assert [view.name for view in featcost_plugin.price(repo).views] == ["plain"]
    (repo / ".feastignore").write_text("broken.py")
    assert held(repo) == {}


@pytest.mark.parametrize(
    "script",
    [
        "import not_installed",
        "from feast import FeatureStore\nFeatureStore('.')",
        "from definitions import *\ndef main():\n"
        "    FeatureStore('.').apply([FeatureService(name='s', features=[plain])])\nmain()",
        "import definitions, featcost_plugin\nfeatcost_plugin.audit('.')",
    ],
)
def test_a_script_beside_the_definitions_is_not_run(repo, script):
    (repo / "train.py").write_text(f"open('ran', 'w').close()\n{script}")
    assert held(repo) == {}
    assert not (repo / "ran").exists()


@pytest.mark.feast_since(0, 64)
def test_each_repo_has_its_own_modules(repo, tmp_path_factory, monkeypatch):
    other = make_repo(tmp_path_factory.mktemp("other"), COMMON + KINDS, TABLES)
    monkeypatch.setitem(sys.modules, "definitions", pytest)  # The caller's own.
    with open_store(repo) as store:
        read_catalog(store)
        assert "summed" in doubted(other)
    assert sys.modules["definitions"] is pytest


WRITER = 'writer = FeatureView(name="writer", source=plain, sink_source=sink, offline=True, **shape)\n'


@pytest.mark.parametrize(
    ("source", "is_edge"),
    [
        ("sink", True),
        ('file("alias", "./data/../data/sink.parquet")', True),
        ('file("folder", "data")', True),
        ("rows", False),
    ],
)
def test_a_view_that_writes_a_source_stays_while_its_reader_does(tmp_path, source, is_edge):
    reader = f"""
reader = FeatureView(name="reader", source={source}, **shape)
model = FeatureService(name="model", features=[plain, writer])
other = FeatureService(name="other", features=[reader])
"""
    repo = make_repo(tmp_path, COMMON + WRITER + reader, TABLES, offline="file")
    assert set(held(repo)) == ({"reader", "writer", "plain"} if is_edge else {"reader"})


def test_an_upstream_job_that_reads_a_sink_is_an_edge(tmp_path):
    code = COMMON + WRITER + 'rollup = FeatureView(name="rollup", source=rows, **shape)'
    catalog = catalog_of(make_repo(tmp_path, code, TABLES))
    assert catalog.downstream(["writer"]) == {"writer"}
    assert catalog.linked({"rollup": "sink"}).downstream(["writer"]) == {"writer", "rollup"}


@pytest.mark.parametrize(("log", "readers"), [("data/sink.parquet", {"logged"}), ("data", set())])
def test_a_view_on_the_log_of_a_service_reads_its_views(tmp_path, log, readers):
    code = f"""
from feast.feature_logging import LoggingConfig
from feast.infra.offline_stores.file_source import FileLoggingDestination
log = LoggingConfig(FileLoggingDestination(path="{log}"))
model = FeatureService(name="model", features=[plain], logging_config=log)
logged = FeatureView(name="logged", source=sink, **shape)
"""
    assert catalog_of(make_repo(tmp_path, COMMON + code, TABLES)).downstream(["plain"]) == {"plain", *readers}


def test_another_project_that_reads_a_sink_holds_its_writer(tmp_path):
    ours = make_repo(tmp_path / "ours", COMMON + WRITER + MODEL.replace("[plain]", "[plain, writer]"), TABLES)
    assert held(ours) == {}
    reader = f'theirs = FeatureView(name="theirs", source=file("t", "{ours}/data/sink.parquet"), **shape)'
    make_repo(tmp_path / "b", COMMON + reader, TABLES, project="risk", registry=f"{ours}/data/registry.db")
    assert set(held(ours)) == {"writer", "plain"}
    assert "project risk" in held(ours)["writer"]


def test_a_table_is_known_under_any_spelling_and_in_a_query():
    from featcost_plugin.registry.overlaps import overlaps

    places = {
        "sink": {"table": "public.scores"},
        "quoted": {"table": '"Scores"'},
        "query": {"query": "select * from users join scores using (id)"},
        "other": {"table": "scores_old"},
    }
    sources = {name: PostgreSQLSource(name=name, **place) for name, place in places.items()}
    assert overlaps(sources)["sink"] == {"sink", "quoted", "query"}


def test_an_unapplied_view_and_service_of_one_name_both_count_as_readers(tmp_path):
    rows = pd.DataFrame({"id": [1], "event_timestamp": pd.Timestamp("2025-01-01"), "a": 1.0, "b": 1.0})
    repo = make_repo(tmp_path, ONE_SOURCE + 'one, two = view("one", "a"), view("two", "b")', {"rows": rows})
    with (repo / "definitions.py").open("a") as file:
        file.write("""
@on_demand_feature_view(sources=[one], schema=[Field(name="c", dtype=Float64)])
def fraud(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"c": rows["a"]})

service = FeatureService(name="fraud", features=[fraud, two])
""")
    with open_project(repo) as project:
        assert project.catalog.readers("one") and project.catalog.readers("two")
