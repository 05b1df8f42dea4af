"""The traps of historical retrieval, by featcost's own join and through each of Feast's stores."""

import re
import uuid
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore
from sqlalchemy import NullPool, create_engine, text

from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.feast_compat import RELEASE
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import open_store
from featcost_plugin.stores.joining import asof, retrieval
from featcost_plugin.verdict.finding import DoubtError
from featcost_plugin.wording.findings import sentence
from tests.prices import postgres_settings
from tests.repos import make_repo

LONG = "a_feature_whose_name_is_so_long_that_the_full_one_is_cut_short"
FILES = """
def source(name, **options):
    return FileSource(name=name, path=f"data/{name}.parquet", timestamp_field="at", **options)
"""
TABLES = """
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource
def source(name, **options):
    return PostgreSQLSource(name=name, table=name, timestamp_field="at", **options)
"""
VIEWS = f"""
user = Entity(name="user_id", value_type=ValueType.INT64)
item = Entity(name="item", value_type=ValueType.STRING)
def view(name, source, entities, column="x", **options):
    schema = [Field(name=column, dtype=Float64)]
    return FeatureView(name=name, source=source, entities=entities, schema=schema, **options)
user_rows = source("users")
users = view("users", user_rows, [user], ttl=timedelta(days=2))
busy, lengthy = view("busy", user_rows, [user]), view("lengthy", user_rows, [user], "{LONG}")
rewriting = view("rewriting", user_rows, [user], offline=True)
items, pairs = view("items", source("items"), [item], "y"), view("pairs", source("pairs"), [user, item])
everyone = view("everyone", source("days"), [])
mapped = view("mapped", source("renamed", field_mapping={{"u": "user_id", "v": "x"}}), [user])
backfilled = view("backfilled", source("backfilled", created_timestamp_column="written"), [user])
bulk = view("bulk", source("bulk", created_timestamp_column="written"), [user])
request = RequestSource(name="request", schema=[Field(name="basket", dtype=Float64)])

@on_demand_feature_view(sources=[users, items, request], schema=[Field(name="total", dtype=Float64)])
def summed(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({{"total": (rows["x"] + rows["y"] + rows["basket"]).astype(float)}})
"""
DAY = np.timedelta64(1, "D")
FIRST = np.datetime64("2024-01-01", "ns")
LARGE = 2**53
NAN = np.nan


def at(*days):
    return pd.to_datetime(FIRST + np.array(days) * DAY, utc=True)


def tables():
    users = pd.DataFrame({"user_id": [1, 1, 2, LARGE, LARGE + 1], "at": at(0, 5, 0, 0, 0)})
    users["x"] = users[LONG] = [10.0, 15, 20, 30, 40]
    items = ["007", "020", "300", "AB"]
    return {
        "users": users,
        "renamed": users.rename(columns={"user_id": "u", "x": "v"}),
        "items": pd.DataFrame({"item": [*items, None], "at": at(0)[0], "y": [100.0, 200, 300, 400, 500]}),
        "pairs": pd.DataFrame({"user_id": [1, 1, 2], "item": items[:3], "at": at(0)[0], "x": [1.0, 2, 3]}),
        "days": pd.DataFrame({"at": at(0, 1), "x": [0.5, 1.5]}),
        "backfilled": pd.DataFrame({"user_id": 1, "at": at(0, 0), "written": at(0, 9), "x": [1.0, 2]}),
        "bulk": pd.DataFrame({"user_id": 1, "at": at(0, 1), "written": at(9, 9), "x": [1.0, 2]}),
    }


@pytest.fixture(scope="module", params=["own", "duckdb", "file", "postgres"])
def way(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "own":  # As for Delta tables and object stores.
            patch.setattr(retrieval, "is_local_parquet", lambda _: False)
        yield request.param


@pytest.fixture(scope="module")
def repo(way, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(way)
    registry = {"path": str(folder / "registry.db"), "enable_online_feature_view_versioning": True}
    if way != "postgres":
        offline = "file" if way == "own" else way
        return make_repo(folder, FILES + VIEWS, tables(), offline=offline, registry=registry)
    server = f"postgresql+psycopg://postgres:any@127.0.0.1:{request.getfixturevalue('postgres_port')}"
    name = f"test_{uuid.uuid4().hex}"
    with create_engine(server, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as admin:
        admin.execute(text(f"CREATE DATABASE {name}"))
        admin.execute(text(f"ALTER DATABASE {name} SET timezone = 'Asia/Kolkata'"))
    for table, rows in tables().items():
        rows.to_sql(table, create_engine(f"{server}/{name}", poolclass=NullPool), index=False)
    offline = postgres_settings(f"{server}/{name}")
    return make_repo(folder, TABLES + VIEWS, offline_store=offline, registry=registry)


def join(repo, read, days, late_rows=None, wait=0, **columns):
    read = Input(read, ("x",)) if isinstance(read, str) else read
    rows = pd.DataFrame(columns, range(len(days)))
    rows = rows.astype({name: object for name in rows if name == "item"})
    times = FIRST + np.array(days) * DAY
    with open_store(repo) as store:
        asking = retrieval.Retrieval(
            store, read_catalog(store), rows, times, late_rows, timedelta(seconds=wait)
        )
        table = asking.join(read).aligned()
    assert table.column_names == list(read.columns)
    return pytest.approx(table[0].to_pandas().astype(float).tolist(), nan_ok=True)


def ids(*values):
    return pd.array(values, "Int64")


@pytest.mark.parametrize(
    "read",
    [
        Input("users", ("x",)),
        pytest.param(Input("users", ("x",), version=0), marks=pytest.mark.feast_since(0, 62)),
    ],
    ids=["latest", "versioned"],
)
def test_repeated_rows_survive_in_order_and_the_ttl_includes_both_ends(repo, read):
    found = join(repo, read, [5, 0, 5, 2, 3, -1, 0], user_id=ids(1, 2, 1, 1, 1, 1, 7))
    assert found == [15, 20, 15, 10, NAN, NAN, NAN]


def test_views_on_different_keys_keep_every_row(repo):
    keys = {"user_id": ids(1, 1, 2, 2), "item": ["020", "007", "007", "300"]}
    assert join(repo, "pairs", [1] * 4, **keys) == [2, 1, NAN, 3]
    assert join(repo, "users", [1] * 4, **keys) == [10, 10, 20, 20]
    assert join(repo, "everyone", [1, 0, -1, 1], **keys) == [1.5, 0.5, NAN, 1.5]


def test_aliases_field_mappings_and_long_names(repo):
    keys = {"user_id": ids(1, 2), "friend": ids(2, 1)}
    assert join(repo, Input("users", ("x",), "friends", {"user_id": "friend"}), [0, 0], **keys) == [20, 10]
    assert join(repo, "mapped", [0, 0], **keys) == [10, 20]
    assert join(repo, Input("lengthy", (LONG,)), [0, 0], **keys) == [10, 20]


def test_null_keys_match_nothing_and_large_ones_stay_apart(repo):
    assert join(repo, "users", [0] * 3, user_id=ids(LARGE + 1, None, LARGE)) == [40, NAN, 30]
    assert join(repo, Input("items", ("y",)), [0, 0], item=[None, "300"]) == [NAN, 300]
    assert join(repo, "users", [0], user_id=ids(None)) == [NAN]
    with pytest.raises(FeatcostError, match="floats, too large"):
        join(repo, "users", [0], user_id=[float(LARGE + 1)])


def test_a_key_that_another_view_has_as_text(repo):
    assert join(repo, "users", [0] * 3, user_id=["01", None, str(LARGE + 1)]) == [10, NAN, 40]


def test_keys_that_lost_their_zeros_are_matched_or_named(repo, way):
    def items():
        return join(repo, Input("items", ("y",)), [0] * 4, item=["7", "20", "300", "5"])

    if way == "own" or (way != "postgres" and RELEASE < (0, 69)):
        assert items() == [100, 200, 300, NAN]
    else:
        with pytest.raises(DoubtError) as raised:
            items()
        assert re.search(
            "50% of the labels .* item: '9' where its source has '009'", sentence(raised.value.reason)
        )


@pytest.mark.parametrize("key", ["ab", "AB "])
def test_keys_in_another_case_or_padded_are_named(repo, key):
    with pytest.raises(DoubtError) as raised:
        join(repo, Input("items", ("y",)), [0, 0], item=[key, "300"])
    assert "where its source has 'AA'" in sentence(raised.value.reason)


def test_an_entity_that_the_source_lacks_is_no_misspelling(repo):
    assert join(repo, Input("items", ("y",)), [0] * 3, item=["7", "007", "5"]) == [NAN, 100, NAN]


def test_an_on_demand_view_gets_each_rows_own_request_and_returns_no_parent(repo):
    keys = {"user_id": ids(1, 1, 1, 2), "item": ["007", "007", "020", "007"]}
    read = Input("summed", ("total",))
    assert join(repo, read, [0] * 4, **keys, basket=[1.0, 2, 3, 4]) == [111, 112, 213, 124]
    with pytest.raises(FeatcostError, match="needs basket from the labels"):
        join(repo, read, [0] * 4, **keys)


def test_a_backfill_wins_unless_late_rows_are_ignored(repo):
    assert join(repo, "backfilled", [1], user_id=ids(1)) == [2]
    assert join(repo, "backfilled", [1], "use", user_id=ids(1)) == [2]
    assert join(repo, "backfilled", [1], "ignore", user_id=ids(1)) == [1]
    assert join(repo, "bulk", [0, 1], user_id=ids(1, 1)) == [1, 2]


@contextmanager
def materializing(repo, name):
    from feast.feature_view import FeatureViewState

    store = FeatureStore(str(repo))

    def enter(state):
        view = store.get_feature_view(name)
        view.state = state
        store.registry.apply_feature_view(view, store.project)

    enter(FeatureViewState.MATERIALIZING)
    try:
        yield lambda: enter(FeatureViewState.AVAILABLE_ONLINE)
    finally:
        enter(FeatureViewState.AVAILABLE_ONLINE)


@pytest.mark.feast_since(0, 64)
def test_a_materializing_view_is_awaited(repo, way, monkeypatch):
    # Its own join need not wait, unless the materialization writes the source.
    name = "rewriting" if way == "own" else "busy"
    with materializing(repo, name) as finish:
        with pytest.raises(FeatcostError, match=r"still materializing.*`wait`"):
            join(repo, name, [0], user_id=ids(1))
        monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=lambda _: finish()))
        assert join(repo, name, [0], wait=120, user_id=ids(1)) == [10]


def test_a_source_that_is_rewritten_midway_is_refused(tmp_path, monkeypatch):
    repo, take = make_repo(tmp_path, FILES + VIEWS, tables()), asof.take

    def rewrite_then_take(*arguments):
        tables()["users"][::-1].to_parquet(repo / "data" / "users.parquet", index=False)
        return take(*arguments)

    monkeypatch.setattr(retrieval, "is_local_parquet", lambda _: True)
    monkeypatch.setattr(asof, "take", rewrite_then_take)
    with pytest.raises(FeatcostError, match="changed while it was being read"):
        join(repo, "users", [0], user_id=ids(1))


def test_each_repo_runs_its_own_code(tmp_path):
    scaled = """
def scale(values):
    return values.astype(float) * FACTOR

@on_demand_feature_view(sources=[users], schema=[Field(name="z", dtype=Float64)])
def scaled(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"z": scale(rows["x"])})
"""
    repos = {n: make_repo(tmp_path / str(n), f"{FILES}{VIEWS}FACTOR = {n}{scaled}", tables()) for n in (2, 3)}
    for factor, repo in repos.items():
        assert join(repo, Input("scaled", ("z",)), [0], user_id=ids(1)) == [10 * factor]
