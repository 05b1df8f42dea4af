"""Declared windows over ten million events, for a million labels."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import timed
from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import apply, open_store
from featcost_plugin.stores.joining.retrieval import Retrieval

EVENTS, LABELS, ENTITIES = 10_000_000, 1_000_000, 100_000
BUSIEST = 0.05  # of all events and labels belong to one entity
STORE = "project: windows\nprovider: local\nregistry: registry.db\nentity_key_serialization_version: 3\n"
DEFINITIONS = """
from datetime import timedelta
from feast import BatchFeatureView, Entity, Field, FileSource, ValueType
from feast.aggregation import Aggregation
from feast.types import Float64

user = Entity(name="user_id", value_type=ValueType.INT64)
events = FileSource(name="events", path="events.parquet", timestamp_field="at")
windows = [
    Aggregation(column, function, timedelta(days=30), name=function)
    for column, functions in {"amount": "count sum mean min max std", "shop": "count_distinct"}.items()
    for function in functions.split()
]
schema = [Field(name=each.name, dtype=Float64) for each in windows]
month = BatchFeatureView(name="month", entities=[user], source=events, schema=schema, aggregations=windows)
"""


def _rows(count: int, rng: np.random.Generator) -> pd.DataFrame:
    users = np.where(rng.random(count) < BUSIEST, 0, rng.integers(ENTITIES, size=count))
    return pd.DataFrame(
        {"user_id": users, "at": np.datetime64("2025", "us") + rng.integers(365 * 86_400 * 10**6, size=count)}
    )


def _join(repo: Path) -> None:
    """All that an audit does to join the view, its checks included."""
    labels = pd.read_parquet(repo / "labels.parquet")
    with open_store(repo) as store:
        catalog = read_catalog(store)
        retrieval = Retrieval(store, catalog, labels[["user_id"]], labels["at"].to_numpy("M8[ns]"))
        joined = retrieval.join(Input("month", tuple(catalog.views["month"].columns)))
    print(f"{time.process_time():.1f} s|{joined.has_value.mean():.1%}")


def measure(repo: Path) -> Iterator[list[str]]:
    repo.mkdir()
    rng = np.random.default_rng(0)
    values = {"amount": rng.lognormal(3, size=EVENTS), "shop": rng.integers(50, size=EVENTS)}
    _rows(EVENTS, rng).assign(**values).to_parquet(repo / "events.parquet")
    _rows(LABELS, rng).to_parquet(repo / "labels.parquet")
    (repo / "feature_store.yaml").write_text(STORE)
    (repo / "definitions.py").write_text(DEFINITIONS)
    apply(repo)
    timing = timed(sys.executable, "-m", "benchmarks.windows", repo)
    yield [f"{EVENTS:,} events, {LABELS:,} labels", str(timing), *timing.output.strip().split("|")]


if __name__ == "__main__":
    _join(Path(sys.argv[1]))
