"""Declared windows against brute force, on files, PostgreSQL and ClickHouse."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import NullPool, create_engine, inspect

from featcost_plugin.registry.catalog import Aggregation, Input
from featcost_plugin.registry.repo import open_store
from featcost_plugin.stores.dialects import CLICKHOUSE, DIALECTS, POSTGRES
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import StoreLookup
from featcost_plugin.stores.parquet import ParquetSource, on_disk
from featcost_plugin.stores.windows import window_sql
from featcost_plugin.stores.windows.events import FileEvents, StoreEvents
from featcost_plugin.stores.windows.lookup import WindowLookup
from tests.prices import postgres_settings
from tests.repos import make_repo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

START, HOUR = pd.Timestamp("2024-03-01"), timedelta(hours=1)
PANDAS = {name: name for name in ("count", "sum", "mean", "min", "max", "var", "std")}
PANDAS["count_distinct"] = "nunique"
VIEW = """
from feast.infra.offline_stores.contrib.clickhouse_offline_store.clickhouse_source import ClickhouseSource
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource
user, shop = Entity(name="User", value_type=ValueType.INT64), Entity(name="shop", value_type=ValueType.STRING)
source = {}(name="events", table="events", timestamp_field="at", created_timestamp_column="created",
            field_mapping={{"amount": "x"}})
schema = [Field(name="User", dtype=Int64), Field(name="shop", dtype=String), Field(name="x", dtype=Float64)]
pair = FeatureView(name="pair", entities=[user, shop], schema=schema, source=source)
everyone = FeatureView(name="everyone", entities=[], schema=schema[2:], source=source)
"""


def random_rows(rng, count):
    """On whole hours, or a microsecond off them, so that many lie on a window's edge."""
    offsets = pd.to_timedelta(rng.integers(48, size=count), "h") + pd.to_timedelta(
        rng.choice([0, 0, 0, 1, -1], count), "us"
    )
    users = pd.array(rng.choice([1, 2, 2**60 + 1, 2**60 + 2], count), "Int64")
    users[rng.random(count) < 0.05] = pd.NA
    return pd.DataFrame(
        {"User": users, "shop": rng.choice(["a", "o'b"], count).astype(object), "at": START + offsets}
    )


def random_events(rng, count=150):
    events = random_rows(rng, count)
    amounts = rng.choice([np.nan, 0, 1, 2.5, -3, 7], count) + rng.choice([0, 1e6])
    return events.assign(
        amount=amounts, created=events["at"] + pd.to_timedelta(rng.choice([0, 0, 5], count), "h")
    )


def brute_force(events, asked, keys, aggregations, ttl, by_created):
    longest = (
        None if any(not each.window for each in aggregations) else max(each.window for each in aggregations)
    )
    answers = []
    for label in asked.astype(object).to_dict("records"):
        own = events[events["created"] <= label["at"]] if by_created else events
        for key in keys:
            own = own[(own[key] == label[key]).fillna(False)]

        def within(window, slide, own=own, time=label["at"]):
            end = time.floor(slide) if slide else time
            return own["amount"][(own["at"] <= end) & (own["at"] > end - window if window else True)]

        row = {
            each.feature: within(each.window, each.slide).agg(PANDAS[each.function]) for each in aggregations
        }
        finest = min(each.slide or timedelta(0) for each in aggregations)
        answers.append(row if len(within(ttl and longest and longest + ttl, finest)) else {})
    return pd.DataFrame(answers, columns=[each.feature for each in aggregations], dtype=float)


def hours(*choices):
    return st.sampled_from([each and each * HOUR for each in choices])


CASES = {
    "seed": st.integers(0, 2**32),
    "spans": st.lists(st.tuples(hours(1, 5, 24, None), hours(None, 1, 5)), min_size=1, max_size=2),
    "keys": st.sampled_from([["User", "shop"], []]),
    "ttl": hours(None, 2),
    "by_created": st.booleans(),
}


def compare(events, opened, seed, spans, keys, ttl, by_created):
    aggregations = [
        Aggregation(f"{function}_{number}", function, "x", *span)
        for number, span in enumerate(spans)
        for function in PANDAS
    ]
    asked = random_rows(np.random.default_rng([seed, 1]), 20)
    read = Input("view", tuple(each.feature for each in aggregations))
    joined = WindowLookup(read, aggregations, opened, {}, ttl)(
        Spine(asked[keys], asked["at"].to_numpy()), by_created
    )
    expected = brute_force(events, asked, keys, aggregations, ttl, by_created)
    pd.testing.assert_frame_equal(joined.aligned().to_pandas().astype(float), expected, rtol=1e-8, atol=1e-8)


@settings(max_examples=12)
@given(**CASES)
def test_on_files_every_function_equals_brute_force(seed, spans, keys, ttl, by_created):
    events = random_events(np.random.default_rng(seed))
    table = pa.Table.from_pandas(events.drop(columns="amount")).append_column(
        "amount", pa.array(events["amount"].to_numpy())
    )
    declared = SimpleNamespace(
        field_mapping={"amount": "x"}, timestamp_field="at", created_timestamp_column="created"
    )
    with on_disk(table) as dataset:
        opened = FileEvents(ParquetSource.of(dataset, declared), keys, ["x"])
    compare(events, opened, seed, spans, keys, ttl, by_created)


def compare_in_store(repo, dialect, events, examples):
    with open_store(repo) as store:

        @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
        @given(**CASES)
        def check(seed, spans, keys, ttl, by_created):
            name = "pair" if keys else "everyone"
            rows = StoreLookup(store, Input(name), store.registry.get_any_feature_view(name, store.project))
            compare(events, StoreEvents(rows, dialect, {"x": "double"}), seed, spans, keys, ttl, by_created)

        check()


def test_in_postgresql_every_function_equals_brute_force(postgres, tmp_path):
    events, engine = random_events(np.random.default_rng(0), 300), create_engine(postgres, poolclass=NullPool)
    events.to_sql("events", engine, index=False)
    with engine.begin() as db:
        db.exec_driver_sql("UPDATE events SET amount = 'NaN' WHERE amount IS NULL AND shop = 'a'")
        db.exec_driver_sql(f"ALTER DATABASE {engine.url.database} SET timezone = 'Asia/Tokyo'")
    repo = make_repo(tmp_path, VIEW.format("PostgreSQLSource"), offline_store=postgres_settings(postgres))
    compare_in_store(repo, POSTGRES, events, 8)
    assert inspect(engine).get_table_names() == ["events"]


def test_in_clickhouse_every_function_equals_brute_force(clickhouse, tmp_path):
    events = random_events(np.random.default_rng(1), 300).dropna(subset="User")
    events["amount"] %= 1e6
    time = "DateTime64(6, 'UTC')"
    clickhouse.client.command(
        f"CREATE TABLE events (User Int64, shop String, at {time}, amount Float64, created {time}) "
        "ENGINE = Memory"
    )
    clickhouse.client.insert_df("events", events.astype({"User": "int64"}))
    repo = make_repo(tmp_path, VIEW.format("ClickhouseSource"), offline_store=clickhouse.offline_store)
    compare_in_store(repo, CLICKHOUSE, events, 4)


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_the_queries_translate_to_every_warehouse(dialect):
    terms = [(function, "v0") for function in PANDAS]
    for sql in (
        window_sql.running(["k0"], terms[:-1], 10**12),
        window_sql.latest_created(["k0"], 2, 10**12),
        window_sql.distinct(["k0"], "v0", 10**12),
        window_sql.filtered_by_created(["k0"], terms, 10**12),
    ):
        query = sqlglot.parse_one(dialect.translate(sql), dialect.name)
        assert {table.name for table in query.find_all(sqlglot.exp.Table)} == {"events", "asked"}
        partitions = [window.args["partition_by"] for window in query.find_all(sqlglot.exp.Window)]
        assert "v0" not in {column.name for columns in partitions for column in columns}, "It may be a float."
