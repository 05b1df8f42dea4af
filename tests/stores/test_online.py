"""What featcost joins, against what real online stores serve."""

import time

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.joins import FILE, MONTHS, doubts, labels, materialize, snapshots, stats_repo
from tests.prices import postgres_settings
from tests.repos import make_repo
from tests.servers import free_port
from tests.stores.test_join_stores import configured

PUSHED = f'PushSource(name="pushes", batch_source={FILE})'
EVERY_TYPE = (
    "x=Float32, n=Int64, word=String, flag=Bool, since=UnixTimestamp, raw=Bytes, "
    "vector=Array(Float32), words=Array(String)"
)
SHAPES = ("monthly", "daily", "static", "sparse", "events", "quarterly", "newest only", "corrected")


def healthy(folder, shape, seed, **store):
    """A repo whose source holds what is served, up to three runs behind; and labels that may end early."""
    rng = np.random.default_rng(seed)
    times = {
        "static": MONTHS[:1],
        "quarterly": MONTHS[::3],
        "daily": pd.date_range(MONTHS[0], "2024-12-31T00Z"),
    }
    rows = snapshots(times.get(shape, MONTHS), seed)
    if shape == "sparse":
        rows = rows[rows["user_id"] % 5 == 0]
    if shape == "events":
        rows = rows.assign(at=rows["at"] + pd.to_timedelta(rng.random(len(rows)) * 30, "D")).sample(
            400, random_state=seed
        )
    x = rows["x"]
    rows = rows.assign(
        n=(x * 1e17).astype("int64").astype("Int64"),
        word=x.round(1).astype(str),
        flag=(x > 0).astype("boolean"),
        since=rows["at"] - pd.to_timedelta(x.abs(), "D"),
        raw=[b"\xff"] * len(x),
        vector=[[each, each / 3] for each in x],
        words=[["a"] * int(abs(each)) for each in x],
    )
    for name in rows.columns[2:]:
        rows[name] = rows[name].where(rng.random(len(rows)) > 0.1, None)
    if shape == "corrected":
        rows["created"] = rows["at"] + pd.Timedelta("1h")
    repo = stats_repo(folder, rows, columns=EVERY_TYPE, ttl=400 * rng.integers(2), **store)
    materialize(repo, until := MONTHS[-1 - rng.integers(4)])
    if shape == "newest only":
        rows = rows[rows["at"] == MONTHS[-1]]
    if shape == "corrected":
        fixes = rows[(rows["at"] == until) & (rows["user_id"] < 10)]
        rows = pd.concat([rows, fixes.assign(x=7.0, created=until + pd.Timedelta(days=rng.choice([2, 99])))])
    rows.to_parquet(repo / "data" / "rows.parquet", index=False)
    return repo, labels(MONTHS[: rng.choice([8, 12])])


@settings(max_examples=6)
@given(shape=st.sampled_from(SHAPES), seed=st.integers(0, 999))
@example(shape="corrected", seed=1)
@example(shape="newest only", seed=2)
def test_a_healthy_view_is_in_no_doubt(tmp_path_factory, shape, seed):
    assert not doubts(*healthy(tmp_path_factory.mktemp("healthy"), shape, seed), late_rows="use")


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def online_store(request):
    if request.param == "redis":
        return {"type": "redis", "connection_string": f"127.0.0.1:{request.getfixturevalue('redis_port')}"}
    if request.param == "postgres":
        return postgres_settings(request.getfixturevalue("postgres"))
    return {"type": "sqlite", "path": "data/online.db"}


def test_pushes_that_reach_only_the_online_store(tmp_path, online_store):
    repo = stats_repo(tmp_path, snapshots(), PUSHED, online_store=online_store)
    assert not doubts(materialize(repo, MONTHS[-3]))
    pushed = snapshots(MONTHS[-2:-1] + pd.Timedelta(days=5), seed=1).head(6)
    FeatureStore(str(repo)).push("pushes", pushed)
    assert "For 6 of 60 sampled entities, the online store serves another x" in doubts(repo)
    pd.concat([snapshots(), pushed]).to_parquet(repo / "data" / "rows.parquet", index=False)
    assert not doubts(repo)


@pytest.mark.parametrize("ttl", [0, 40])
def test_an_online_store_that_is_ahead_matters_only_to_labels_after_the_sources_end(tmp_path, ttl):
    repo = materialize(stats_repo(tmp_path, snapshots(), ttl=ttl))
    store, tomorrow = FeatureStore(str(repo)), snapshots(MONTHS[-1:] + pd.Timedelta(days=1), seed=1)
    store.write_to_online_store("stats", tomorrow[:50])
    assert not doubts(repo, labels(MONTHS[:-1]))
    assert "newer rows than its source has, which ends on 2024-12-01" in doubts(repo)
    assert "For 50 of 60" in doubts(repo, labels(MONTHS[-1:])), "No label has the source's history."
    store.write_to_online_store("stats", snapshots(MONTHS[-1:], seed=2)[50:])
    assert "For 10 of 10" in doubts(repo, labels(MONTHS[:-1])), "The other rows must still agree."


def test_values_transformed_on_the_way_though_no_run_is_recorded(tmp_path):
    repo, served = stats_repo(tmp_path, snapshots()), snapshots().query("at == @MONTHS[5]")
    FeatureStore(str(repo)).write_to_online_store("stats", served.assign(x=served["x"] * 1.001))
    assert "For 60 of 60" in doubts(repo)


def test_entities_that_only_the_online_store_has(tmp_path):
    repo = materialize(stats_repo(tmp_path, snapshots()))
    snapshots().query("user_id % 3 > 0").to_parquet(repo / "data" / "rows.parquet", index=False)
    assert "20 of 60 sampled entities, the online store serves values that its source has no" in doubts(repo)


def test_a_view_without_entities(tmp_path):
    source = FILE.format("")
    view = f'stats = FeatureView(name="stats", schema=[Field(name="x", dtype=Float64)], source={source})'
    rows = snapshots(users=1).drop(columns="user_id")
    repo = materialize(make_repo(tmp_path, view, {"rows": rows}, offline="file"), MONTHS[-2])
    assert not doubts(repo)
    rows.assign(x=0.0).to_parquet(repo / "data" / "rows.parquet", index=False)
    assert "another x" in doubts(repo)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_the_machines_time_zone_does_not_matter(tmp_path, zone):
    hours = pd.date_range(MONTHS[0], periods=72, freq="h")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        said = doubts(
            materialize(stats_repo(tmp_path, snapshots(hours)), hours[30]), labels().assign(at=hours[-1])
        )
    time.tzset()
    assert not said


def test_an_unreachable_online_store_is_named_once_materialized(tmp_path):
    repo = stats_repo(tmp_path, snapshots())
    down = postgres_settings(f"postgresql+psycopg://postgres:any@127.0.0.1:{free_port()}/none")
    online = repo / "data" / "online.db"
    aside = online.rename(repo / "aside.db")
    assert not doubts(repo)
    with configured(repo, online_store=down):
        assert not doubts(repo)
    assert not online.exists()

    aside.rename(online)
    before = (materialize(repo) / "data" / "online.db").read_bytes()
    assert not doubts(repo) and online.read_bytes() == before
    with configured(repo, online_store=down):
        assert "online store cannot be read" in doubts(repo)
    online.unlink()
    assert "no file at data/online" in doubts(repo)
    assert not online.exists()


def test_a_pushed_view_that_was_never_materialized_is_held_without_its_sqlite_file(tmp_path):
    repo = stats_repo(tmp_path, snapshots(), PUSHED)
    assert not doubts(repo)
    (repo / "data" / "online.db").unlink()
    assert "is pushed or computed" in doubts(repo)
