"""Count with DuckDB the rows that come here as Arrow: from files, or from a remote offline store."""

import atexit
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from feast import FeatureStore, FileSource
from feast.data_source import DataSource

from featcost_plugin.dataset import duck
from featcost_plugin.dataset.arrow import decoded
from featcost_plugin.errors import FeatcostError
from featcost_plugin.stores.counting.tables import SAMPLE_ROWS, Period, SourceTable
from featcost_plugin.stores.parquet import microseconds, open_dataset

SAMPLE_BYTES = 4 * 2**20  # How much is decoded to draw a sample from, however wide the rows are.


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Return the one DuckDB database of this process, since connecting takes longer than most queries."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(duck.connect("1GB"))


def _seconds(table: pa.Table, timestamp: str) -> np.ndarray:
    """Return a table's time column as whole seconds since 1970."""
    return microseconds(table[timestamp], timestamp) // 10**6


def _query(
    sql: str, parts: Iterable[pa.Table], schema: pa.Schema, keys: Sequence[str], time: str
) -> pa.Table:
    """Run SQL on these Arrow tables, which it sees as `pulled`, as `SourceTable.query` describes."""

    def pulled(part: pa.Table) -> pa.Table:
        named = {f"k{n}": part[key] for n, key in enumerate(keys)}
        return _plain(pa.table(named | {"t": pa.array(_seconds(part, time), pa.int64())}))

    batches = (batch for part in parts for batch in pulled(part).to_batches())
    fields = [schema.field(key).with_name(f"k{n}") for n, key in enumerate(keys)]
    empty = _plain(pa.schema([*fields, ("t", pa.int64())]).empty_table())
    with _database().cursor() as database:
        database.register("pulled", pa.RecordBatchReader.from_batches(empty.schema, batches))
        return pa.table(database.sql(sql))


def _newest(table: pa.Table, timestamp: str, until: int) -> pa.Table:
    """Return a sample of the rows nearest to `until`.

    It shuffles first, since a snapshot's rows share one time and are often sorted by key.
    """
    order = np.random.default_rng(0).permutation(len(table))
    age = np.abs(until - _seconds(table, timestamp)[order])
    return table.take(order[np.argsort(age, kind="stable")[:SAMPLE_ROWS]])


def _merged(periods: Iterable[Period]) -> list[Period]:
    """Return the periods in order, with those that touch or overlap made one."""
    merged: list[Period] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


class RemoteTable(SourceTable):
    """A source behind Feast's offline server, which takes no SQL, so its times and keys are downloaded."""

    def __init__(self, store: FeatureStore, source: DataSource, timestamp: str) -> None:
        self._config, self._offline = store.config, store.provider.offline_store
        self._source, self._timestamp = source, timestamp
        schema = self._offline.get_table_column_names_and_types_from_data_source(store.config, source)
        self._columns = [name for name, _ in schema]

    def columns(self) -> Collection[str]:
        """Return the column names that the table was opened with, without asking the store."""
        return self._columns

    def _pull(self, columns: Sequence[str], period: Period) -> pa.Table:
        """Download these columns and the time, for the period and its very end."""
        # Asked for no column but the time, some stores send them all.
        others = [name for name in self._columns if name != self._timestamp]
        wanted = [name for name in others if name in columns] or others[:1]
        start, end = (datetime.fromtimestamp(time, UTC) for time in period)
        return self._offline.pull_all_from_table_or_query(
            self._config, self._source, [], wanted, self._timestamp, start_date=start, end_date=end
        ).to_arrow()

    def query(self, sql: str, keys: Sequence[str], periods: Sequence[Period]) -> pa.Table:
        """Download the keys and times of these periods, and run the SQL on them locally in DuckDB."""
        parts = [self._pull(keys, period) for period in _merged(periods)]
        rows = pa.concat_tables([part for part in parts if len(part)] or parts, promote_options="permissive")
        return _query(sql, [rows], rows.schema, keys, self._timestamp)

    def sample(self, columns: Sequence[str], period: Period) -> pa.Table:
        """Download ever more of the period's end until that fills a sample, and return its newest rows."""
        (start, end), seconds = period, 60
        rows = self._pull(columns, (max(start, end - seconds), end))
        while len(rows) < SAMPLE_ROWS and end - seconds > start:
            seconds *= 8
            rows = self._pull(columns, (max(start, end - seconds), end))
        return _newest(rows, self._timestamp, end)


class FileTable(SourceTable):
    """A file source, which is read a row group at a time, and only where a period touches it."""

    def __init__(self, source: FileSource, repo: Path, timestamp: str) -> None:
        dataset = open_dataset(source, repo)
        self._schema, self._timestamp = dataset.schema, timestamp
        if timestamp not in self.columns():
            raise FeatcostError(f"it has no timestamp column '{timestamp}'")
        self._groups = [
            (int(times.min()), int(times.max()), group)
            for file in dataset.get_fragments()
            for group in file.split_by_row_group()
            if len(times := _seconds(self._read(group, []), timestamp))
        ]

    def columns(self) -> Collection[str]:
        """Return the column names in the files' schema."""
        return self._schema.names

    def _read(self, group: ds.Fragment, columns: Collection[str]) -> pa.Table:
        """Read these columns and the time column from one row group."""
        return group.to_table(schema=self._schema, columns=sorted({*columns, self._timestamp}))

    def _touched(self, *periods: Period) -> list[ds.Fragment]:
        """Return the row groups that overlap these periods, the newest first."""
        groups = sorted(self._groups, key=lambda group: -min(group[1], periods[0][1]))
        return [group for first, last, group in groups if any(first < b and last >= a for a, b in periods)]

    def query(self, sql: str, keys: Sequence[str], periods: Sequence[Period]) -> pa.Table:
        """Run the SQL in DuckDB on the keys and times of the row groups that overlap these periods."""
        parts = (self._read(group, keys) for group in self._touched(*periods))
        return _query(sql, parts, self._schema, keys, self._timestamp)

    def sample(self, columns: Sequence[str], period: Period) -> pa.Table:
        """Return a sample of the period's newest rows, reading only the start of the newest row groups."""
        heads: list[pa.Table] = []
        for group in self._touched(period):
            if sum(map(len, heads)) < SAMPLE_ROWS:
                heads.append(_plain(self._head(group, sorted({*columns, self._timestamp}))))
        return _newest(pa.concat_tables(heads, promote_options="permissive"), self._timestamp, period[1])

    def _head(self, group: ds.ParquetFileFragment, columns: list[str]) -> pa.Table:
        """Read the first `SAMPLE_BYTES` of a row group. A dataset scan would decode all of it."""
        number = group.row_groups[0].id
        stored = group.metadata.row_group(number)
        chunks = [stored.column(n) for n in range(stored.num_columns)]
        size = sum(
            max(8 * chunk.num_values, chunk.total_uncompressed_size)
            for chunk in chunks
            if chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns
        )
        rows = max(1, SAMPLE_BYTES * stored.num_rows // max(size, SAMPLE_BYTES))
        with pq.ParquetFile(
            group.open(), metadata=group.metadata, buffer_size=2**20, pre_buffer=False
        ) as file:
            table = pa.table(next(file.iter_batches(rows, [number], columns)))
        partition = ds.get_partition_keys(group.partition_expression)
        for name in sorted(set(columns) - set(table.column_names)):
            value = pa.scalar(partition.get(name), self._schema.field(name).type)
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table


def _plain(table: pa.Table) -> pa.Table:
    """Decode dictionary columns, whose codes differ from one row group to the next."""
    return pa.table([decoded(column) for column in table.columns], table.column_names)
