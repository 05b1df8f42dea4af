"""A source's events, as the table `events` of `window_sql`: in DuckDB for files, or in their own store."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot

from featcost_plugin.dataset import duck
from featcost_plugin.dataset.arrow import decoded
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.feast_compat import query_of, rewritten
from featcost_plugin.stores.dialects import Dialect
from featcost_plugin.stores.joining import asof
from featcost_plugin.stores.joining.lookups import lacking_parts
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import TIMESTAMP, StoreLookup, without_null_keys
from featcost_plugin.stores.parquet import NEVER, ParquetSource, microseconds
from featcost_plugin.verdict.finding import Finding

MEMORY = "1500MB"  # Beyond it, DuckDB sorts on disk.
_ZONES = timedelta(days=1)  # A store may filter times in its session's zone.
_UPLOADED = re.compile(r"FROM\s+([^\s(]*feast_entity_df_[^\s)]+)")

RunSql = Callable[[str, pd.DataFrame], pa.Table]
"""Answers SQL, given the table `asked`."""


class EventSource(Protocol):
    """Events to run SQL on. There, the value columns are named `v0`, `v1` and so on."""

    has_created: bool
    doubts: tuple[Finding, ...]

    def open(self, spine: Spine, reach: timedelta) -> tuple[pd.DataFrame, RunSql]:
        """Return the asked keys that have no null, as `k0`, `k1`..., and a function to query their events."""

    def null_key_or_time_share(self, spine: Spine, reach: timedelta) -> float:
        """Return the share of the events that lack a key or a time."""


class FileEvents:
    """Events in Parquet files, which DuckDB queries in memory."""

    def __init__(self, source: ParquetSource, keys: Sequence[str], columns: Sequence[str]) -> None:
        dates = {"t": source.timestamp} | ({"c": source.created} if source.created else {})
        with source.unchanged():
            rows = source.batches(list(dict.fromkeys([*keys, *dates.values(), *columns]))).read_all()
        times = {short: microseconds(rows[name], name) for short, name in dates.items()}
        self._keys, self._times = rows.select(list(keys)), times["t"]
        self._rows = pa.table(
            {short: pa.array(time, mask=time == NEVER) for short, time in times.items()}
            | {f"v{number}": _plain(rows[name]) for number, name in enumerate(columns)}
        )
        self.has_created = bool(source.created)
        self.doubts = lacking_parts(source, columns, np.arange(len(rows)))

    def open(self, spine: Spine, reach: timedelta) -> tuple[pd.DataFrame, RunSql]:
        """Return the keys as codes, and a function that queries the events within reach in DuckDB."""
        asked, stored = asof.key_codes(spine, self._keys)
        first, last = np.array([spine.times.min(), spine.times.max()], "M8[us]").view("int64")
        wanted = (stored >= 0) & (self._times <= last)
        wanted &= self._times >= first - reach // timedelta(microseconds=1)
        events = self._rows.append_column("k0", pa.array(stored)).filter(wanted)

        def run(sql: str, asked: pd.DataFrame) -> pa.Table:
            """Run the SQL in DuckDB, on the tables `events` and `asked`."""
            with duck.connect(MEMORY) as db:
                db.register("events", events)
                db.register("asked", asked)
                return pa.table(db.sql(sql))

        return pd.DataFrame({"k0": asked})[asked >= 0], run

    def null_key_or_time_share(self, spine: Spine, reach: timedelta) -> float:
        """Return the share of all the files' events, within reach or not, that lack a key or a time."""
        lost = self._times == NEVER
        for column in self._keys.columns:
            lost |= np.asarray(column.is_null(nan_is_null=True))
        return lost.sum() / max(len(lost), 1)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode a dictionary column, or turn a float column's NaN into null."""
    is_float = pa.types.is_floating(column.type)
    return pc.if_else(pc.is_nan(column), None, column) if is_float else decoded(column)


def _no_rows(sql: str) -> pa.Table:
    """Return an empty answer to one of our queries. Athena and Redshift give it no columns."""
    names = [term.alias_or_name for term in sqlglot.parse_one(sql, "duckdb").expressions]
    return pa.table({name: pa.array([], pa.null() if name.startswith("v") else pa.int64()) for name in names})


@dataclass
class StoreEvents:
    """Events in a SQL store, which are queried there."""

    rows: StoreLookup
    dialect: Dialect
    columns: Mapping[str, str]  # with the store's name for each one's type
    doubts: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        self.has_created = self.rows.has_created_time

    def open(self, spine: Spine, reach: timedelta) -> tuple[pd.DataFrame, RunSql]:
        """Return the spine's keys, and a function that runs SQL on the events within reach in the store."""
        short = {name: f"k{number}" for number, name in enumerate(spine.keys)}
        whole, events = without_null_keys(spine.keys).rename(columns=short), self._events(spine, reach)

        def run(sql: str, asked: pd.DataFrame) -> pa.Table:
            """Run our SQL in place of Feast's join, for which Feast uploads `asked` and then drops it."""
            names = {name: f"featcost_{name}" for name in asked} | {new: old for old, new in short.items()}
            entity_df = asked.rename(columns=names)
            entity_df[TIMESTAMP] = pd.Timestamp(spine.times.max(), tz="UTC")
            selected = ", ".join(f"{self.dialect.quote(long)} AS {name}" for name, long in names.items())

            def windows_query(join: str) -> str:
                """Return our SQL on the table of labels in Feast's join, or raise if it names none."""
                if not (uploaded := _UPLOADED.search(join)):
                    raise FeatcostError("Feast's join names no table of labels to compute its windows for")
                tables = f"WITH asked AS (SELECT {selected} FROM {uploaded[1]}), events AS ({events})"
                return f"{tables} {self.dialect.translate(sql)}"

            time = self.rows.definition.batch_source.timestamp_field
            job = rewritten(self.rows.job(entity_df, [time], False, False), windows_query)
            answer = self.rows.fetch(job)
            return answer if answer.num_columns else _no_rows(sql)

        return whole if short else whole.assign(k0=0), run

    def null_key_or_time_share(self, spine: Spine, reach: timedelta) -> float:
        """Return the share of the store's events within `reach` of the labels that lack a key or a time."""
        return self.rows.with_ttl(reach).null_key_or_time_share(spine)

    def _events(self, spine: Spine, reach: timedelta) -> str:
        """Return the SQL that selects the events within reach of the spine."""
        source = self.rows.definition.batch_source
        dates = {"t": source.timestamp_field, "c": source.created_timestamp_column}
        terms = [f"{self._column(key)} AS k{number}" for number, key in enumerate(spine.keys)] or ["0 AS k0"]
        for short, name in dates.items():
            terms += [f"{self.dialect.microseconds.format(self._column(name))} AS {short}"] if name else []
        for number, (name, kind) in enumerate(self.columns.items()):
            terms.append(f"{self._value(self._column(name), kind)} AS v{number}")
        # Spark's query would rename the columns, and no other store's.
        unmapped = self.rows.with_ttl(reach + 2 * _ZONES)
        unmapped.definition.batch_source = plain = copy(source)
        plain.timestamp_field, plain.created_timestamp_column = self.rows.stored(dates.values())
        plain.field_mapping = {}
        keys, columns = self.rows.stored(spine.keys), self.rows.stored(self.columns)
        pulled = query_of(unmapped.download_job(keys, spine.times + np.timedelta64(_ZONES), columns))
        return f"SELECT {', '.join(terms)} FROM ({pulled}) AS pulled"

    def _value(self, column: str, kind: str) -> str:
        """Return the SQL for a column's value, with NaN as null and a boolean as 0 or 1."""
        if re.search("(?i)float|double|real", kind):  # NaN is null. In some stores it equals itself.
            nan = self.dialect.translate("CAST('NaN' AS DOUBLE)")
            return f"CASE WHEN {column} = {column} AND {column} <> {nan} THEN {column} END"
        return f"CASE WHEN {column} THEN 1 WHEN NOT {column} THEN 0 END" if "bool" in kind.lower() else column

    def _column(self, name: str) -> str:
        """Return the SQL for one of the view's columns in the subquery `pulled`, under the source's name."""
        return f"pulled.{self.dialect.quote(self.rows.stored([name])[0])}"
