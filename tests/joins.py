"""Small repos with one view of each type of column, and what retrieval makes of them."""

from contextlib import chdir
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from feast import FeatureStore

from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import open_store
from featcost_plugin.stores.joining.retrieval import Retrieval
from featcost_plugin.wording.findings import sentence
from tests.repos import make_repo

MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS", tz="UTC")
USERS = 60
FILE = 'FileSource(name="rows", path="data/rows.parquet", timestamp_field="at"{})'
VIEW = """
from feast.infra.offline_stores.contrib.clickhouse_offline_store.clickhouse_source import ClickhouseSource
from feast.infra.offline_stores.contrib.postgres_offline_store.postgres_source import PostgreSQLSource
user = Entity(name="user_id", value_type=ValueType.INT64)
schema = [Field(name=name, dtype=kind) for name, kind in dict(user_id=Int64, {columns}).items()]
stats = FeatureView(name="stats", entities=[user], schema=schema, source={source}, ttl=timedelta(days={ttl}))
"""


def snapshots(times=MONTHS, seed=0, users=USERS):
    rows = pd.MultiIndex.from_product([times, range(users)], names=["at", "user_id"]).to_frame(index=False)
    return rows.assign(x=np.random.default_rng(seed).normal(size=len(rows)))


def labels(times=MONTHS, users=USERS):
    return snapshots(times + pd.Timedelta(days=10), users=users).drop(columns="x")


def stats_repo(folder, rows=None, source=FILE, columns="x=Float64", ttl=0, more="", **store):
    dated = ', created_timestamp_column="created"' if rows is not None and "created" in rows else ""
    definitions = VIEW.format(source=source.replace("{}", dated), columns=columns, ttl=ttl) + more
    return make_repo(folder, definitions, {} if rows is None else {"rows": rows}, **store)


def materialize(repo, until=MONTHS[-1]):
    with chdir(repo):
        FeatureStore(str(repo)).materialize(datetime(2000, 1, 1, tzinfo=UTC), until.to_pydatetime())
    return repo


def join(repo, asked=None, view="stats", late_rows=None):
    asked = labels() if asked is None else asked
    with open_store(repo) as store:
        catalog, times = read_catalog(store), asked["at"].to_numpy("datetime64[ns]")
        retrieval = Retrieval(store, catalog, asked.drop(columns="at"), times, late_rows)
        return retrieval.join(Input(view, tuple(catalog.views[view].columns)))


def doubts(*arguments, **options):
    return " ".join(map(sentence, join(*arguments, **options).doubts))
