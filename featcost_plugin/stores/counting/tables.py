"""The counts that pricing asks of a source, written once in DuckDB's SQL. Times are seconds since 1970."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

SAMPLE_ROWS = 500
DAY_SECONDS = 86_400

Period = tuple[int, int]
"""It holds its start and not its end."""
ALL_TIME: Period = (0, 4_102_444_800)  # To the year 2100. A time outside it is a placeholder.


class Day(NamedTuple):
    """The rows of one UTC day, and the times of its first and last."""

    first: int
    last: int
    rows: int


class Gaps(NamedTuple):
    """Rows of one day that came about equally long after their key's previous row."""

    day: int
    rows: int
    visits: int
    """Rows of one key and second are one visit."""
    seconds: int | None
    """The sum of the gaps. None for keys that have no previous row."""


class TableState(NamedTuple):
    """What a store's catalog says of a table, without a scan."""

    version: str | None
    """Changes with every write. None where the store has no such thing."""
    rewrites: str
    """Changes when rows are updated or deleted, where the store can tell that from an insert."""
    rows: int
    """Grows by one with each inserted row."""
    bytes: int | None = None
    prunes: bool = True
    """Whether a query for a period is billed for that period alone."""


def midnight(time: int) -> int:
    """Return the start of the UTC day that holds this time."""
    return time - time % DAY_SECONDS


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Iterate over a table's rows as tuples of Python values."""
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


class SourceTable(ABC):
    """The table behind a source. Each kind of store says how to run a query on it."""

    billed_by_bytes = False
    identity: str | None = None
    """What counts are kept under between runs. None where counting costs nothing."""

    @abstractmethod
    def columns(self) -> Collection[str]:
        """Return the names of the table's columns."""

    @abstractmethod
    def query(self, sql: str, keys: Sequence[str], periods: Sequence[Period]) -> pa.Table:
        """Run SQL on `pulled`, which has the time as `t`, the keys as `k0`..., and at least these periods."""

    @abstractmethod
    def sample(self, columns: Sequence[str], period: Period) -> pa.Table:
        """Return up to `SAMPLE_ROWS` of the newest rows, which are the ones that an online store holds."""

    def state(self) -> TableState | None:
        """Return what the store's catalog says of the table, or None if it says nothing."""
        return None

    def _numbers(self, terms: Sequence[str], rest: str, keys: Sequence[str], *periods: Period) -> list[list]:
        """Run `SELECT terms FROM rest`, and return its rows as lists of whole numbers.

        Values go by position, since stores differ in types and in the case of names.
        """
        select = ", ".join(f"CAST({term} AS BIGINT) AS n{n}" for n, term in enumerate(terms))
        table = self.query(f"SELECT {select} FROM {rest}", keys, periods)
        return [[None if value is None else int(value) for value in row] for row in rows_of(table)]

    def days(self, period: Period) -> list[Day]:
        """Return the first time, the last time and the number of rows of each day that has any, in order."""
        rest = f"pulled WHERE {_within(period)} GROUP BY FLOOR(t / {DAY_SECONDS})"
        return sorted(Day(*row) for row in self._numbers(["MIN(t)", "MAX(t)", "COUNT(*)"], rest, [], period))

    def rows(self, periods: Sequence[Period]) -> list[int]:
        """Count the rows in each period."""
        terms = [f"COALESCE(SUM(CASE WHEN {_within(period)} THEN 1 ELSE 0 END), 0)" for period in periods]
        return next(iter(self._numbers(terms, "pulled", [], *periods)), [0] * len(periods))

    def distinct(self, keys: Sequence[str], period: Period) -> int:
        """Count the distinct keys in the period."""
        rest = f"(SELECT DISTINCT {_aliases(keys)} FROM pulled WHERE {_within(period)}) AS distinct_keys"
        return sum(row[0] for row in self._numbers(["COUNT(*)"], rest, keys, period))

    def sample_by_hash(
        self, columns: Sequence[str], key_count: int, periods: Sequence[Period], size: int
    ) -> pa.Table:
        """Sample rows by a hash of their keys and time, so that tables with the same ones give the same rows.

        The sample holds the time and then `columns`, which begin with the keys.
        """
        within = " OR ".join(f"({_within(period)})" for period in periods)
        parts = [*(f"k{n}" for n in range(key_count)), "CAST(t AS BIGINT)"]
        text = " || ' ' || ".join(f"CAST({part} AS TEXT)" for part in parts)
        select = f"SELECT CAST(t AS BIGINT) AS seen, {_aliases(columns)} FROM pulled"
        return self.query(f"{select} WHERE {within} ORDER BY MD5({text}) LIMIT {size}", columns, periods)

    def gaps(self, keys: Sequence[str], period: Period, recent: int) -> list[Gaps]:
        """Count the rows of each day by how long after their key's previous row they came.

        Before `recent`, a key's rows are folded into its last, so that only the recent ones are sorted.
        """
        by = _aliases(keys)
        visits = f"""SELECT {by}, CAST(MAX(t) AS BIGINT) AS seen, COUNT(*) AS n
            FROM pulled WHERE {_within(period)} GROUP BY {by}, CASE WHEN t >= {recent} THEN t ELSE 0 END"""
        gaps = f"""SELECT n, seen - LAG(seen) OVER (PARTITION BY {by} ORDER BY seen) AS gap,
            CASE WHEN seen >= {recent} THEN FLOOR(seen / {DAY_SECONDS}) ELSE 0 END AS day_number
            FROM ({visits}) AS visits"""
        rest = f"({gaps}) AS gaps GROUP BY day_number, FLOOR(4 * LN(gap))"
        groups = self._numbers(["day_number", "SUM(n)", "COUNT(*)", "SUM(gap)"], rest, keys, period)
        return [Gaps(day * DAY_SECONDS, *row) for day, *row in groups]


def _within(period: Period) -> str:
    """Return the SQL condition that the time `t` is in the period, whose end is left out."""
    return f"t >= {period[0]} AND t < {period[1]}"


def _aliases(keys: Sequence[str]) -> str:
    """Return the SQL list `k0, k1, ...`, by which queries name these key columns."""
    return ", ".join(f"k{n}" for n in range(len(keys)))
