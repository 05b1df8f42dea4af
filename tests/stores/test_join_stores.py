"""What differs between offline stores: how they write a miss, whether they can cut off late rows, outages."""

import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml
from feast import FeatureStore
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres import PostgreSQLOfflineStore
from feast.infra.utils.clickhouse.connection_utils import thread_local
from feast.offline_server import OfflineServer
from sqlalchemy import NullPool, create_engine

from featcost_plugin.config.project import open_project
from featcost_plugin.dataset import limits
from featcost_plugin.errors import FeatcostError, OutageError
from featcost_plugin.registry.catalog import Input
from featcost_plugin.stores import jobs
from featcost_plugin.stores.joining import store_lookup
from featcost_plugin.stores.joining.retrieval import Retrieval
from tests.joins import FILE, MONTHS, doubts, join, labels, materialize, snapshots, stats_repo
from tests.prices import postgres_settings
from tests.servers import free_port

CLICKHOUSE = 'ClickhouseSource(name="rows", table="rows", timestamp_field="at")'
POSTGRES = 'PostgreSQLSource(name="rows", table="stats", timestamp_field="at"{})'
EVERY_TYPE = "x=Float64, word=String, since=UnixTimestamp, flag=Bool, items=Array(Float32)"


@contextmanager
def configured(repo, **changes):
    path = repo / "feature_store.yaml"
    before = path.read_text()
    path.write_text(yaml.safe_dump(yaml.safe_load(before) | changes))
    try:
        yield repo
    finally:
        path.write_text(before)


@contextmanager
def behind_a_server(repo):
    port = free_port()
    with OfflineServer(FeatureStore(str(repo)), f"grpc://127.0.0.1:{port}", "127.0.0.1") as server:
        threading.Thread(target=server.serve, daemon=True).start()
        with configured(repo, offline_store={"type": "remote", "host": "127.0.0.1", "port": port}):
            yield repo


def clickhouse_repo(clickhouse, folder, at="2023-06-01"):
    """Users 1 and 2, and every value of user 2 is the one that ClickHouse fills a miss with."""
    clickhouse.client.command(
        "CREATE TABLE rows (user_id Int64, at DateTime('UTC'), x Float64, word String, since DateTime, "
        "flag Bool, items Array(Float32)) ENGINE = MergeTree ORDER BY at"
    )
    clickhouse.client.command(
        f"INSERT INTO rows VALUES (1, '{at}', 5, 'a', '2020-01-01', true, [1]), "
        f"(2, '{at}', 0, '', 0, false, [])"
    )
    return stats_repo(folder, None, CLICKHOUSE, EVERY_TYPE, offline_store=clickhouse.offline_store)


@pytest.mark.parametrize("at", ["2023-06-01", "1970-01-01"])
def test_on_clickhouse_a_miss_is_a_miss_and_a_zero_is_a_zero(clickhouse, tmp_path, at):
    repo, asked = clickhouse_repo(clickhouse, tmp_path, at), labels(MONTHS[:1], users=4)
    direct = join(repo, asked)
    with behind_a_server(repo):
        remote = join(repo, asked)
    for joined in (direct, remote):
        assert joined.has_value.tolist() == [False, True, True, False]
        assert joined.aligned()["x"].to_pylist() == [None, 5, 0, None]
        assert not joined.doubts


def test_a_wrong_password_or_a_missing_table_is_an_outage(clickhouse, tmp_path):
    repo = clickhouse_repo(clickhouse, tmp_path)
    clickhouse.client.command("DROP TABLE rows")
    for changes in ({}, {"password": "mistaken"}, {"port": free_port()}):
        vars(thread_local).clear()
        with configured(repo, offline_store=clickhouse.offline_store | changes):
            with pytest.raises(OutageError, match="its source cannot be read") as raised:
                join(repo)
            assert "mistaken" not in str(raised.value)


def test_a_wide_list_is_refused_from_a_sample(clickhouse, tmp_path, monkeypatch):
    repo, sizes, run = clickhouse_repo(clickhouse, tmp_path), [], jobs.fetch
    clickhouse.client.command(
        "INSERT INTO rows (user_id, at, items) SELECT number, '2023-07-01', range(1, 21) FROM numbers(1000)"
    )
    monkeypatch.setattr(limits, "MAX_CELLS", 100_000)
    monkeypatch.setattr(jobs, "fetch", lambda *job: sizes.append(len(table := run(*job))) or table)
    with pytest.raises(FeatcostError, match="12,000 label rows of 20 columns"):
        join(repo, labels(users=1000))
    assert sizes == [store_lookup.WIDTH_SAMPLE]


def postgres_repo(postgres, folder, rows, source=POSTGRES):
    rows.to_sql("stats", create_engine(postgres, poolclass=NullPool), index=False)
    return stats_repo(folder, rows, source, offline_store=postgres_settings(postgres))


def test_postgres_shows_a_stop_and_an_outage(postgres, tmp_path):
    repo = postgres_repo(postgres, tmp_path, snapshots(MONTHS - pd.DateOffset(years=1)))
    assert "rewritten regularly until 2023-12-01" in doubts(repo)
    with (
        configured(repo, offline_store=postgres_settings(postgres) | {"port": free_port()}),
        pytest.raises(OutageError),
    ):
        join(repo)


def test_postgres_rows_without_a_key_are_in_doubt(postgres, tmp_path):
    rows = snapshots().astype({"user_id": "Int64"})
    rows.loc[::4, "user_id"] = None
    assert "25% of the rows have no user_id" in doubts(postgres_repo(postgres, tmp_path, rows))


def undated(rows):
    return rows.assign(at=rows["at"].mask(rows.index % 4 == 0))


KINDS_OF_VIEW = """
from feast import BatchFeatureView
from feast.aggregation import Aggregation
common = dict(source=stats.batch_source, ttl=timedelta(days=400))
x, sum_x = ([Field(name=name, dtype=Float64)] for name in ("x", "sum_x"))
everyone = FeatureView(name="everyone", schema=x, **common)
sums = [Aggregation(column="x", function="sum", time_window=timedelta(days=40))]
summed = BatchFeatureView(name="summed", entities=[user], schema=sum_x, aggregations=sums, **common)
def double(rows):
    return rows.assign(x=rows["x"] * 2)
coded = BatchFeatureView(
    name="coded", entities=[user], schema=x, mode="pandas", udf=double, udf_string="double", **common
)
"""


def test_postgres_rows_without_a_time_are_in_doubt_in_every_kind_of_view(postgres, tmp_path):
    engine, views = create_engine(postgres, poolclass=NullPool), ("stats", "everyone", "summed", "coded")
    snapshots().to_sql("stats", engine, index=False)
    repo = stats_repo(tmp_path, None, POSTGRES, more=KINDS_OF_VIEW, offline_store=postgres_settings(postgres))
    with open_project(repo, None) as project:
        asked = labels()

        def shares():
            retrieval = Retrieval(project.store, project.catalog, asked, asked["at"].to_numpy("M8[ns]"))
            joins = (
                retrieval.join(Input(name, tuple(project.catalog.views[name].columns))) for name in views
            )
            return [[(doubt.code, doubt.share) for doubt in each.doubts] for each in joins]

        assert shares() == [[]] * len(views)
        undated(snapshots()).to_sql("stats", engine, index=False, if_exists="replace")
        assert shares() == [[("keyless_rows", 0.25)]] * len(views)


@pytest.mark.parametrize("kind", ["Nullable(DateTime('UTC'))", "DateTime('UTC')"])
def test_clickhouse_rows_without_a_time_are_in_doubt(clickhouse, tmp_path, kind):
    """A column that takes no null stores it as 1970."""
    run = clickhouse.client.command
    run(f"CREATE TABLE rows (user_id Int64, at {kind}, x Float64) ENGINE = MergeTree ORDER BY user_id")
    run("INSERT INTO rows VALUES (0, '2024-01-01', 1), (1, '2024-01-01', 2), (2, '2024-01-01', 3)")
    repo = stats_repo(tmp_path, None, CLICKHOUSE, ttl=40, offline_store=clickhouse.offline_store)
    assert not doubts(repo, labels(MONTHS[:1], users=4))
    run("INSERT INTO rows VALUES (3, NULL, 4)")
    assert "25% of the rows have no user_id or no time" in doubts(repo, labels(MONTHS[:1], users=4))


def test_rows_without_a_time_are_in_doubt_in_files_that_feast_joins(tmp_path):
    source = FILE.replace("data/", f"file://{tmp_path}/data/")
    assert "25% of the rows have no user_id or no time" in doubts(
        stats_repo(tmp_path, undated(snapshots()), source)
    )


def test_a_remote_store_counts_keyless_rows_at_the_labels_times_and_not_the_served_ones(tmp_path):
    rows = snapshots().astype({"user_id": "Int64"})
    repo = materialize(stats_repo(tmp_path, rows, ttl=20))
    rows.loc[:14, "user_id"] = None
    rows.to_parquet(repo / "data/rows.parquet")
    with behind_a_server(repo):
        assert "25% of the rows have no user_id" in doubts(repo, labels(MONTHS[:1]))


@pytest.mark.parametrize("store", ["no cutoff", "remote postgres", "remote files"])
@pytest.mark.parametrize("backfilled", [True, False], ids=["backfill", "bulk load"])
def test_a_store_with_no_cutoff_is_guarded_all_the_same(request, tmp_path, monkeypatch, store, backfilled):
    known = snapshots().assign(created=lambda rows: rows["at"])
    late = snapshots(seed=1).assign(created=pd.Timestamp("2025-06-01", tz="UTC"))
    rows = pd.concat([known, late]) if backfilled else late
    if store == "remote files":
        repo = stats_repo(tmp_path, rows)
    else:
        repo = postgres_repo(request.getfixturevalue("postgres"), tmp_path, rows)
    monkeypatch.setattr(PostgreSQLOfflineStore, "supports_filter_by_created_timestamp", False)
    with configured(repo) if store == "no cutoff" else behind_a_server(repo):
        joined = join(repo)
    np.testing.assert_allclose(joined.aligned()["x"], late["x"])
    assert bool(joined.without_late_rows) == backfilled
    if backfilled:
        np.testing.assert_allclose(joined.without_late_rows.aligned()["x"], known["x"])


@pytest.mark.parametrize("ttl", [0, 40])
def test_a_store_with_no_cutoff_filters_by_created_time_itself(postgres, tmp_path, monkeypatch, ttl):
    rng, sizes, fetch = np.random.default_rng(0), [], jobs.fetch
    rows = pd.concat([snapshots(seed=seed, users=500).sample(frac=0.6, random_state=seed) for seed in (0, 1)])
    rows["created"] = rows["at"] + pd.to_timedelta(rng.random(len(rows)) * 50, "D").floor("us")
    rows.to_sql("stats", create_engine(postgres, poolclass=NullPool), index=False)
    repo = stats_repo(tmp_path, rows, POSTGRES, ttl=ttl, offline_store=postgres_settings(postgres))
    asked = pd.concat([labels(users=20), labels(users=5)], ignore_index=True).astype({"user_id": "Int64"})
    asked.loc[3, "user_id"] = None
    feasts = join(repo, asked, late_rows="ignore")
    monkeypatch.setattr(PostgreSQLOfflineStore, "supports_filter_by_created_timestamp", False)
    monkeypatch.setattr(jobs, "fetch", lambda *job: sizes.append(len(table := fetch(*job))) or table)
    ours = join(repo, asked, late_rows="ignore")
    assert ours.aligned().equals(feasts.aligned()) and 0.2 < ours.has_value.mean() < 1
    np.testing.assert_array_equal([ours.written, ours.created], [feasts.written, feasts.created])
    assert max(sizes) <= len(asked)


def test_a_materialization_that_no_registry_shows_is_seen_in_the_source(postgres, tmp_path, monkeypatch):
    engine, run = create_engine(postgres, poolclass=NullPool), jobs.fetch
    repo = postgres_repo(postgres, tmp_path, snapshots(MONTHS[:-1]))
    store = FeatureStore(str(repo))
    view = store.get_feature_view("stats")
    view.offline = True
    store.apply([view])

    def run_then_write(*job):
        table = run(*job)
        snapshots(MONTHS[-1:]).to_sql("stats", engine, index=False, if_exists="append")
        return table

    monkeypatch.setattr(jobs, "fetch", run_then_write)
    with pytest.raises(FeatcostError, match="changed while it was being read"):
        join(repo)
