"""Audits of real Feast repos, whose verdicts are judged by a model that is trained here."""

import json
import textwrap

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sqlalchemy import NullPool, create_engine

from featcost_plugin import api
from featcost_plugin.report import write_reports
from featcost_plugin.stores.joining import retrieval
from tests.frames import QUICK, verdicts
from tests.joins import MONTHS, materialize, snapshots
from tests.prices import postgres_settings
from tests.repos import make_repo
from tests.stores.test_value_source import serve

pytestmark = pytest.mark.slow

DEFINITIONS = """
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource
user = Entity(name="user_id", value_type=ValueType.INT64)
source = {source}
def view(name, *columns, dtype=Float64, **options):
    schema = [Field(name="user_id", dtype=Int64), *(Field(name=name, dtype=dtype) for name in columns)]
    return FeatureView(name=name, entities=[user], source=source, schema=schema, **options)
{views}
"""
SERVICE = 'main = FeatureService(name="main", features=[base, needed, noise])'
FILE = 'FileSource(name="rows", path="data/rows.parquet", timestamp_field="at")'
TABLE = 'PostgreSQLSource(name="rows", table="rows", timestamp_field="at")'
BASE_AND_NOISE = 'base, noise = view("base", "a"), view("noise", "n")\n'


def monthly(*columns, users=600):
    rows = snapshots(users=users).drop(columns="x")
    rows[list(columns)] = np.random.default_rng(1).normal(size=(len(rows), len(columns)))
    return rows


def labelled(rows, signal):
    return rows[["user_id", "at"]].assign(y=signal + np.random.default_rng(2).normal(size=len(rows)))


def repo_of(
    folder, views, rows, labels, source=FILE, model=None, view_settings=None, service=SERVICE, **store
):
    model = {
        "feature_service": "main",
        "labels": "data/labels.parquet",
        "target": "y",
        **QUICK,
        **(model or {}),
    }
    settings = {"models": {"model": model | {"timestamp": "at"}}, "views": view_settings or {}}
    definitions = DEFINITIONS.format(source=source, views=views) + service
    return make_repo(folder, definitions, {"rows": rows, "labels": labels}, settings, **store)


def audit(repo):
    return api.audit(repo, workers=1, cache=False)


def squared_error(labels, trained_on, served=None):
    """Of a booster that is trained on the first two thirds of the labels, on the rest."""
    split, served = 2 * len(labels) // 3, trained_on if served is None else served
    model = HistGradientBoostingRegressor(random_state=0).fit(trained_on[:split], labels["y"][:split])
    return np.mean((model.predict(served[split:]) - labels["y"][split:]) ** 2)


def test_a_list_that_arrives_as_text_is_kept(tmp_path):
    rows = monthly("a", "b", "c", "n")
    labels = labelled(rows, 2 * rows["a"] + rows["b"])
    assert squared_error(labels, rows[["a"]]) > 1.5 * squared_error(labels, rows[["a", "b", "c"]])
    rows["vector"] = [json.dumps(pair, separators=",:") for pair in rows[["b", "c"]].to_numpy().tolist()]
    views = BASE_AND_NOISE + 'needed = view("needed", "vector", dtype=Array(Float64))'
    report = audit(repo_of(tmp_path, views, rows, labels))
    assert verdicts(report) == {"base": "keep", "needed": "keep", "noise": "retire"}


def test_json_that_is_declared_as_text_does_not_pass_for_a_useless_category(tmp_path):
    rows = monthly("a", "b", "n")
    rows["vector"] = [f"[{value}]" for value in rows["b"]]
    views = BASE_AND_NOISE + 'needed = view("needed", "vector", dtype=String)'
    report = audit(repo_of(tmp_path, views, rows, labelled(rows, 2 * rows["a"] + rows["b"])))
    assert verdicts(report)["needed"] == "blocked" and "needed:vector" in report.views[1].reason


def test_a_view_whose_ttl_hides_what_is_served_is_kept_and_the_skew_is_named(tmp_path):
    rows = monthly("a", "b", "n")
    is_fresh = np.random.default_rng(3).random(len(rows)) < 0.1
    labels = labelled(rows, 1.5 * rows["a"] + 0.5 * rows["b"])
    labels["at"] += pd.to_timedelta(np.where(is_fresh, 1, 10), "D")
    without = squared_error(labels, rows[["a"]])
    assert without > 1.1 * squared_error(labels, rows[["a", "b"]]), "As it is served, it is needed."
    assert without < 1.05 * squared_error(labels, rows[["a"]].assign(b=rows["b"].where(is_fresh)))
    views = BASE_AND_NOISE + 'needed = view("needed", "b", ttl=timedelta(days=2))'
    report = audit(materialize(repo_of(tmp_path, views, rows, labels)))
    assert verdicts(report) == {"base": "keep", "needed": "keep", "noise": "retire"}
    assert "The ttl of needed hides" in report.model_dump_json()


def test_an_hourly_view_with_a_daily_rhythm_is_not_slowed_to_whole_days(tmp_path):
    rng, users = np.random.default_rng(0), 100
    rows = snapshots(pd.date_range(MONTHS[0], periods=24 * 240, freq="h"), users=users).drop(columns="x")
    rows["b"] = np.sin(2 * np.pi * (rows["at"].dt.hour / 24 + rng.random(users)[rows["user_id"]]))
    rows["a"], rows["n"] = rng.normal(size=(2, len(rows)))
    picked = rows[rows["at"] >= MONTHS[2]].sample(8_000, random_state=0).sort_values("at")
    labels = labelled(picked, picked["a"] + 2 * picked["b"])
    at_midnight = rows["b"][picked.index - users * picked["at"].dt.hour].to_numpy()
    fresh = picked[["a", "b"]]
    assert squared_error(labels, fresh, fresh.assign(b=at_midnight)) > 2 * squared_error(labels, fresh)

    views = BASE_AND_NOISE + 'needed = view("needed", "b")'
    hourly = {"needed": {"every": "1h", "reads": "rows", "window": "7d"}}
    report = audit(repo_of(tmp_path, views, rows, labels, model={"trims": True}, view_settings=hourly))
    assert verdicts(report) == {"base": "keep", "needed": "keep", "noise": "retire"}
    assert not [trim for view in report.views for trim in view.trims if trim.kind == "refresh"]


@pytest.mark.parametrize("days_to_label", [0, 10])
def test_an_online_store_that_is_a_day_ahead_blocks_nothing(tmp_path, days_to_label):
    rows = monthly("a", "b", "n")
    labels = labelled(rows, rows["a"] + rows["b"]).assign(at=rows["at"] + pd.Timedelta(days=days_to_label))
    repo = materialize(repo_of(tmp_path, BASE_AND_NOISE + 'needed = view("needed", "b")', rows, labels))
    tomorrow = rows[-600:].assign(at=MONTHS[-1] + pd.Timedelta(days=1), a=0.1, b=0.2, n=0.3)
    for view in ("base", "needed", "noise"):
        serve(repo, view, tomorrow)
    report = audit(repo)
    assert verdicts(report) == {"base": "keep", "needed": "keep", "noise": "retire"}
    assert {suspicion.code for suspicion in report.models[0].suspicions} == (
        {"served_ahead"} if days_to_label else set()
    )


def test_a_backfill_that_holds_the_future_hides_no_needed_view(tmp_path):
    """Restated later, `base` has all that `needed` told at the time."""
    rows = monthly("a", "b", "n").assign(created=lambda rows: rows["at"])
    labels = labelled(rows, rows["a"] + rows["b"])
    restated = rows.assign(a=rows["a"] + rows["b"], created=rows["at"] + pd.Timedelta(days=45))
    assert squared_error(labels, rows[["a"]]) > 1.5 * squared_error(labels, rows[["a", "b"]])
    source = FILE.replace(")", ', created_timestamp_column="created")')
    views = BASE_AND_NOISE + 'needed = view("needed", "b")'
    repo = repo_of(tmp_path, views, pd.concat([rows, restated]), labels, source)
    report = audit(repo)
    assert verdicts(report) == {"base": "keep", "needed": "keep", "noise": "retire"}
    assert [(doubt.code, doubt.views) for doubt in report.models[0].suspicions] == [("late_rows", ["base"])]
    assert verdicts(api.audit(repo, workers=1, late_rows="use"))["needed"] == "retire"


ODD_NAMES = [
    "spare@1h",
    "p:95",
    "a b",
    "a.b",
    "a__b",
    "Ünï/€",
    "it's",
    "50%",
    "{x}",
    "a,b",
    "[0]",
    "a-b",
    "7d",
]


@pytest.mark.parametrize("way", ["own join", "duckdb", "postgres"])
def test_odd_names_get_verdicts_trims_and_a_patch(tmp_path, monkeypatch, request, redis_port, way):
    spare = [name for name in ODD_NAMES if way != "duckdb" or ":" not in name]  # Feast's DuckDB join fails.
    rows = monthly("a", "ctr@7d", *spare, *(f"{name} 2" for name in spare), users=400)
    labels = labelled(rows, rows["a"] + rows["ctr@7d"])
    assert squared_error(labels, rows[["a"]]) > 1.5 * squared_error(labels, rows[["a", "ctr@7d"]])
    views = f"""
base, needed = view("Base-1", "a"), view("7d__needed", "ctr@7d", *{spare!r})
noise = view("nöise.v2 b", *{[f"{name} 2" for name in spare]!r})
"""
    # Feast's SQLite store takes no such view names.
    store = {"online_store": {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}"}}
    if way == "postgres":
        url = request.getfixturevalue("postgres")
        rows.to_sql("rows", create_engine(url, poolclass=NullPool), index=False)
        store |= {"source": TABLE, "offline_store": postgres_settings(url)}
    monkeypatch.setattr(retrieval, "is_local_parquet", lambda _: way == "own join")
    model = {"trims": True, "evidence": True}
    repo = materialize(repo_of(tmp_path, views, rows, labels, model=model, **store))
    with (repo / "featcost.yaml").open("a") as settings:
        settings.write("min_saving: 0\n")

    report = audit(repo)
    assert verdicts(report) == {"Base-1": "keep", "7d__needed": "keep", "nöise.v2 b": "retire"}
    assert [trim.columns for trim in report.views[0].trims] == [sorted(spare)]
    write_reports(report, tmp_path / "report")
    assert 'needed[["ctr@7d"]]' in str(api.patch(repo)[1])
    (repo / "client.py").write_text('FEATURES = ["nöise.v2 b:a-b 2"]\n')
    assert "client.py" in api.plan(repo).model_dump_json()


def test_odd_names_are_found_in_settings_checks_and_code(tmp_path):
    rows = monthly("a", "n", "ctr@7d", *ODD_NAMES)
    views = BASE_AND_NOISE + f'needed = view("needed", "ctr@7d", *{ODD_NAMES!r})'
    features = ["base:a", "needed:ctr@7d", "needed:p:95", "needed:a b"]
    model = {"feature_service": None, "features": features, "trims": True}
    repo = repo_of(tmp_path, views, rows, labelled(rows, rows["a"] + rows["ctr@7d"]), model=model, service="")
    assert api.audit(repo, check=["needed:p:95", "needed:a b"], workers=1).passed
    assert not api.audit(repo, check=["needed:ctr@7d"], workers=1).passed
    for name in sorted(set(ODD_NAMES) - {"p:95", "a b"}):
        (repo / "client.py").write_text(f"FEATURES = [{f'needed:{name}'!r}]\n")
        assert name not in [
            column for view in api.price(repo).views for trim in view.trims for column in trim.columns
        ]


DOCUMENTS = {
    "Map": lambda rows: pa.array([list(row.items()) for row in rows], pa.map_(pa.string(), pa.string())),
    "Struct({'kind': String, 'size': String})": pa.array,
    "Json": lambda rows: pa.array([json.dumps({"deep": row, "zones": ["north"]}) for row in rows]),
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_view_that_matters_only_with_a_field_of_a_document_is_kept(tmp_path, kind):
    """Were the document left out, `base` would look useless."""
    rows = monthly("a", "b", "c", "n")
    labels = labelled(rows, 2 * rows["a"] * np.sign(rows["b"]) + rows["c"])
    views = BASE_AND_NOISE + f'needed = view("needed", "about", dtype={kind})'
    repo = repo_of(tmp_path, views, rows, labels)
    about = [{"kind": "suv" if b > 0 else "van", "size": f"{c:.2f}"} for b, c in rows[["b", "c"]].to_numpy()]
    pq.write_table(pa.table(rows).append_column("about", DOCUMENTS[kind](about)), repo / "data/rows.parquet")
    assert verdicts(audit(repo)) == {"base": "keep", "needed": "keep", "noise": "retire"}


def test_an_online_store_out_of_reach_holds_back_only_what_is_pushed(tmp_path):
    """The source of `needed` holds noise: its real values are pushed, which only the online store shows."""
    rows = monthly("a", "b", "stale", "n")
    views = (
        BASE_AND_NOISE
        + 'source = PushSource(name="feed", batch_source=source)\nneeded = view("needed", "stale")'
    )
    repo = materialize(repo_of(tmp_path, views, rows, labelled(rows, 2 * rows["a"] + rows["b"])))
    (repo / "data/online.db").unlink()
    report = audit(repo)
    assert verdicts(report) == {"base": "keep", "needed": "blocked", "noise": "retire"}
    assert sorted(suspicion.code for suspicion in report.models[0].suspicions) == [
        "online_unread",
        "served_unseen",
    ]


@pytest.mark.parametrize("is_materialized", [True, False])
def test_an_online_store_out_of_reach_holds_back_a_view_that_code_writes_there(tmp_path, is_materialized):
    rows = monthly("a", "b", "stale", "n")
    views = BASE_AND_NOISE + 'needed = view("needed", "stale")'
    repo = repo_of(tmp_path, views, rows, labelled(rows, 2 * rows["a"] + rows["b"]))
    if is_materialized:
        materialize(repo)
    (repo / "refresh.py").write_text(
        'def refresh(store, rows):\n    store.write_to_online_store("needed", rows)\n'
    )
    (repo / "data/online.db").unlink()
    report = audit(repo)
    assert verdicts(report) == {"base": "keep", "needed": "blocked", "noise": "retire"}
    (reason,) = [view.reason for view in report.views if view.name == "needed"]
    assert "refresh.py:2" in reason and "no file at data/online.db" in reason and "`vouch`" in reason


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("reader", ["needed", "doubled"])
def test_a_view_that_is_needed_under_either_reading_of_its_windows_is_not_retired(tmp_path, reader):
    """Its declared sum is of noise. Feast may serve the source's `b` in its place."""
    rows = monthly("a", "b", "n")
    views = BASE_AND_NOISE + textwrap.dedent(f"""
        from feast.aggregation import Aggregation
        needed = BatchFeatureView(
            name="needed", entities=[user], source=source,
            schema=[Field(name="user_id", dtype=Int64), Field(name="b", dtype=Float64)],
            aggregations=[Aggregation("n", "sum", timedelta(days=45), name="b")],
        )
        @on_demand_feature_view(sources=[needed], schema=[Field(name="twice", dtype=Float64)])
        def doubled(inputs):
            return pd.DataFrame({{"twice": 2.0 * inputs["b"]}})
        main = FeatureService(name="main", features=[base, {reader}, noise])
        {"del doubled" * (reader != "doubled")}
    """)
    labels = labelled(rows, 2 * rows["a"] + rows["b"])
    seen = verdicts(audit(repo_of(tmp_path, views, rows, labels, service="")))
    assert (seen["base"], seen["noise"]) == ("keep", "retire")
    assert seen[reader] == "keep" and seen["needed"] != "retire"
