"""Which values are audited for a view that declares aggregations or code, in real repos."""

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore
from sqlalchemy import NullPool, create_engine

import featcost_plugin
from featcost_plugin.config import ViewSettings
from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import open_store
from featcost_plugin.stores.joining.retrieval import Retrieval
from featcost_plugin.verdict.finding import DoubtError
from featcost_plugin.wording.findings import sentence
from tests.prices import postgres_settings
from tests.repos import make_repo

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

START, DAY, USERS = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timedelta(days=1), 40
COMMON = """
import time
from datetime import datetime
from feast.aggregation import Aggregation
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource
user = Entity(name="user_id", value_type=ValueType.INT64)
events = FileSource(name="events", path="data/events.parquet", timestamp_field="at")
DAY = timedelta(days=1)
def shape(name, columns):
    schema = [Field(name="user_id", dtype=Int64), *(Field(name=each, dtype=Float64) for each in columns)]
    return dict(name=name, entities=[user], schema=schema, online=True)
def batch(name, *columns, source=None, **more):
    return BatchFeatureView(source=source or events, **shape(name, columns), **more)
def stream(name, *columns, **more):
    feed = PushSource(name=f"{name}_feed", batch_source=events)
    return StreamFeatureView(source=feed, timestamp_field="at", **shape(name, columns), **more)
def week(name=None, slide=None, function="sum", column="a"):
    return dict(aggregations=[Aggregation(column, function, 7 * DAY, slide, name)])
def code(udf, mode="pandas"):
    return dict(mode=mode, udf=udf, udf_string="")
def product(rows):
    return rows.assign(a=rows["a"] * rows["b"])
plain = batch("plain", "total", **week("total"))
daily = stream("daily", "sum_a_604800s", **week(slide=DAY))
namesake = batch("namesake", "a", **week("a"))
coded = stream("coded", "a", **code(product))
"""
MORE = """
tiled = stream("tiled", "total", **week("total"), enable_tiling=True, tiling_hop_size=DAY)
unnamed = stream("unnamed", "a", **week())
mixed = batch("mixed", "total", "b", **week("total"))
stored = stream("stored", "b", **week("b", column="amount"))
median = batch("median", "total", **week("total", function="median"))
both = batch("both", "total", **week("total"), **code(lambda rows: product(rows[rows["b"] > 1])))
def lists(rows):
    return {"c": [a * b for a, b in zip(rows["a"], rows["b"])]}
listed = batch("listed", "c", **code(lists, "python"))
queried = batch("queried", "a", **code(lambda rows: "SELECT * FROM rows", "sql"))
centred = stream("centred", "a", **code(lambda rows: rows.assign(a=rows["a"] - rows["a"].mean())))
ahead = stream("ahead", "a", **code(lambda rows: rows.assign(a=rows.groupby("user_id")["a"].shift(-1))))
earlier = stream("earlier", "a", **code(lambda rows: rows.assign(at=rows["at"].dt.floor("D"))))
aged = stream("aged", "a", **code(lambda rows: rows.assign(a=(pd.Timestamp.now("UTC") - rows["at"]).dt.days)))
failing = stream("failing", "a", **code(lambda rows: rows.assign(a=rows["amount"])))
"""


def random_events(count=3_000, users=USERS, days=60):
    rng = np.random.default_rng(0)
    at = START + pd.to_timedelta(np.sort(rng.choice(days * 86_400, count, replace=False)), "s")
    return pd.DataFrame(
        {
            "user_id": rng.integers(users, size=count),
            "at": at,
            "a": rng.gamma(2, size=count),
            "b": rng.gamma(2, size=count),
        }
    )


EVENTS = random_events()
PRODUCTS = EVENTS.assign(a=EVENTS["a"] * EVENTS["b"])
LABELS = pd.DataFrame({"user_id": range(USERS)}).merge(
    pd.DataFrame({"at": START + DAY * np.array([30.3, 45.6, 58.9])}), how="cross"
)


def weekly(asked=LABELS, step=None, events=EVENTS):
    ends = asked["at"].dt.floor(step) if step else asked["at"]
    pairs = asked.assign(end=ends).reset_index()[["index", "user_id", "end"]].merge(events)
    inside = (pairs["at"] <= pairs["end"]) & (pairs["at"] > pairs["end"] - 7 * DAY)
    return pairs[inside].groupby("index")["a"].sum().reindex(asked.index, fill_value=0).to_numpy()


def latest(events=EVENTS, column="a"):
    found = pd.merge_asof(LABELS.reset_index().sort_values("at"), events, on="at", by="user_id")
    return found.sort_values("index")[column].to_numpy()


def join(repo, view, values=None):
    with open_store(repo) as store:
        catalog, settings = read_catalog(store), {view: ViewSettings(values=values)}
        retrieval = Retrieval(
            store, catalog, LABELS[["user_id"]], LABELS["at"].to_numpy("M8[ns]"), views=settings
        )
        return retrieval.join(Input(view, tuple(sorted(catalog.views[view].columns))))


def audited(*arguments):
    joined = join(*arguments)
    assert not joined.doubts
    return joined.aligned().to_pandas().to_numpy().squeeze()


def refusal(*arguments):
    with pytest.raises(DoubtError) as caught:
        join(*arguments)
    return f"{caught.value.reason.code}: {sentence(caught.value.reason)}"


def serve(repo, view, rows):
    with open_store(repo) as store:
        store.write_to_online_store(view, rows)


def at(day):
    return pd.DataFrame({"user_id": range(USERS), "at": START + day * DAY})


@pytest.fixture(scope="module")
def unserved(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("readings"), COMMON + MORE, {"events": EVENTS})


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path, COMMON, {"events": EVENTS})


@pytest.mark.parametrize(
    ("view", "values", "expected"),
    [
        ("plain", None, weekly()),
        ("plain", "tumbling", weekly(step="7D")),
        ("daily", None, weekly(step="D")),
        ("tiled", None, weekly(step="D")),
        ("namesake", "declared", weekly()),
        ("namesake", "source", latest()),
        ("unnamed", "declared", weekly()),
        ("mixed", None, np.c_[latest(column="b"), weekly()]),
        ("stored", None, latest(column="b")),
        ("coded", None, latest(PRODUCTS)),
        ("listed", None, latest(PRODUCTS)),
        ("both", None, weekly(events=PRODUCTS[PRODUCTS["b"] > 1])),
        ("queried", "source", latest()),
    ],
)
def test_the_declaration_or_the_setting_gives_the_values(unserved, view, values, expected):
    np.testing.assert_allclose(audited(unserved, view, values), expected)


@pytest.mark.parametrize(
    ("view", "words"),
    [
        ("median", "no function median"),
        ("queried", "written for sql"),
        ("centred", "row by row"),
        ("ahead", "row by row"),
        ("earlier", "keys or times"),
        ("aged", "today's clock"),
        ("failing", "KeyError: 'amount'"),
    ],
)
def test_values_in_doubt_block_the_view_and_name_the_setting(unserved, view, words):
    why = refusal(unserved, view)
    assert words in why and f"`views.{view}.values`" in why


def other_reading(repo, view):
    (other,) = join(repo, view).other_readings
    assert f"`views.{view}.values`" in sentence(other.doubts[0])
    return other.aligned().to_pandas().to_numpy().squeeze()


@pytest.mark.parametrize("view", ["namesake", "unnamed"])
def test_a_result_named_like_a_column_of_the_source_is_read_both_ways(unserved, view):
    np.testing.assert_allclose(audited(unserved, view), weekly())
    np.testing.assert_allclose(other_reading(unserved, view), latest())


def test_an_engine_that_does_not_slide_leaves_two_readings(repo):
    path = repo / "feature_store.yaml"
    path.write_text(path.read_text() + "batch_engine: {type: spark.engine}\n")
    np.testing.assert_allclose(audited(repo, "daily"), weekly(step="D"))
    np.testing.assert_allclose(other_reading(repo, "daily"), weekly(step="7D"))
    assert not join(repo, "plain").other_readings
    path.write_text(path.read_text().replace("spark.engine", "k8s"))
    assert "the k8s engine" in refusal(repo, "daily")


def test_the_online_store_settles_it_or_shows_a_bug(repo):
    last_events = EVENTS.groupby("user_id").tail(1).reset_index(drop=True)
    serve(repo, "namesake", last_events.assign(a=weekly(last_events)))
    np.testing.assert_allclose(audited(repo, "namesake"), weekly())
    for view in ("namesake", "coded"):
        serve(repo, view, last_events)
        assert refusal(repo, view).startswith("served_raw")
        assert refusal(repo, view, "declared").startswith("served_raw")
        np.testing.assert_allclose(audited(repo, view, "source"), latest())
    serve(repo, "plain", at(50.5).assign(total=weekly(at(50.5)) + 1))
    assert refusal(repo, "plain").startswith("served_undeclared")


def test_a_stream_that_is_ahead_of_its_source_is_no_bug(repo):
    serve(repo, "daily", at(59).assign(sum_a_604800s=weekly(at(59))))
    np.testing.assert_allclose(audited(repo, "daily"), weekly(step="D"))
    serve(repo, "daily", at(62).assign(sum_a_604800s=weekly(at(62)) + 1))
    assert not join(repo, "daily").doubts  # Every label is older than the source's end.
    serve(repo, "daily", at(60).assign(sum_a_604800s=weekly(at(60)) + 1))  # Too many, for so short a lead.
    assert refusal(repo, "daily").startswith("served_undeclared")


def test_served_times_show_that_windows_tumble(repo):
    thursdays = at(52)
    serve(repo, "plain", thursdays.assign(total=weekly(thursdays)))
    np.testing.assert_allclose(other_reading(repo, "plain"), weekly(step="7D"))
    serve(repo, "plain", at(59).assign(total=weekly(at(59))).head(9))
    np.testing.assert_allclose(audited(repo, "plain"), weekly(step="7D"))


def test_events_that_stop_or_arrive_late_are_noticed(repo):
    EVENTS[EVENTS["at"] < START + 50 * DAY].to_parquet(repo / "data/events.parquet")
    asked = pd.concat([at(day + 0.5) for day in range(20, 60)])
    with open_store(repo) as store:
        retrieval = Retrieval(store, read_catalog(store), asked[["user_id"]], asked["at"].to_numpy("M8[ns]"))
        assert [doubt.code for doubt in retrieval.join(Input("plain", ("total",))).doubts] == [
            "source_stopped"
        ]
    dated = COMMON.replace(
        'parquet", timestamp_field="at"', 'parquet", timestamp_field="at", created_timestamp_column="c"'
    )
    make_repo(repo, dated, {"events": EVENTS.assign(c=EVENTS["at"] + 2 * DAY)})
    assert join(repo, "plain").without_late_rows
    for created in (EVENTS["at"], START + 99 * DAY):
        EVENTS.assign(c=created).to_parquet(repo / "data/events.parquet")
        assert not join(repo, "plain").without_late_rows
        np.testing.assert_allclose(audited(repo, "plain"), weekly())


def test_windows_and_code_on_postgresql(postgres, tmp_path):
    EVENTS.assign(flag=EVENTS["b"] > 1).to_sql(
        "events", create_engine(postgres, poolclass=NullPool), index=False
    )
    definitions = COMMON.replace(
        'FileSource(name="events", path="data/events.parquet"', 'PostgreSQLSource(table="events"'
    )
    definitions += 'flags = batch("flags", "total", **week("total", column="flag"))'
    repo = make_repo(tmp_path, definitions, offline_store=postgres_settings(postgres))
    serve(repo, "daily", at(59).assign(sum_a_604800s=weekly(at(59))))
    np.testing.assert_allclose(audited(repo, "daily"), weekly(step="D"))
    np.testing.assert_allclose(audited(repo, "flags"), weekly(events=EVENTS.assign(a=EVENTS["b"] > 1)))
    np.testing.assert_allclose(audited(repo, "coded"), latest(PRODUCTS))
    np.testing.assert_allclose(other_reading(repo, "namesake"), latest())


def test_a_sum_that_feast_serves_raw_raises_an_alarm(tmp_path):
    labels = pd.concat([at(day) for day in range(10, 60)], ignore_index=True)
    tables = {"events": EVENTS, "labels": labels.assign(y=weekly(labels) > 17)}
    model = {
        "features": ["namesake:a", "coded:a"],
        "labels": "data/labels.parquet",
        "target": "y",
        "timestamp": "at",
    }
    repo = make_repo(tmp_path, COMMON, tables, {"models": {"m": model}}, offline="file")
    with open_store(repo):  # It makes the repo's code importable.
        FeatureStore(str(repo)).materialize(
            START.to_pydatetime(), (START + 60 * DAY).to_pydatetime(), ["namesake", "coded"]
        )
    report = featcost_plugin.audit(repo, workers=1)
    (alarm,) = report.alarms
    assert "serves namesake with its source's raw values" in alarm
    codes = {view.name: view.reason_code for view in report.views}
    assert codes["namesake"] == "served_raw" and "retire" not in {view.verdict for view in report.views}


def test_windows_and_code_as_any_release_declares_them(tmp_path):
    views = """
sums = dict(aggregations=[Aggregation("a", "sum", 7 * DAY)])
summed, streamed = batch("summed", "sum_a_604800s", **sums), stream("streamed", "sum_a_604800s", **sums)
coded = batch("coded", "a", mode="pandas", udf=product, udf_string="product")
"""
    repo = make_repo(tmp_path, COMMON.partition("plain = ")[0] + views, {"events": EVENTS})
    for view in ("summed", "streamed"):
        np.testing.assert_allclose(join(repo, view, "declared").aligned()["sum_a_604800s"], weekly())
    np.testing.assert_allclose(audited(repo, "coded"), latest(PRODUCTS))
