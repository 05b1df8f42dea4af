"""What was counted and sampled of each view. `stores.measure` makes these records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from featcost_plugin.changes import FeatureRef
from featcost_plugin.result.cost import Basis

DAY = timedelta(days=1)
MONTH = timedelta(days=30)
YEAR = timedelta(days=365)
OVERLAP = timedelta(days=7)
"""How much of the last run a run reads again, once it stops reading everything. Late rows leave no sign."""


@dataclass(frozen=True)
class Schedule:
    """How often a view is materialized, and how far back each run reads."""

    every: timedelta
    basis: Basis
    lookback: timedelta | None = None
    """How far back a run reads. None where each starts at the end of the last."""
    full_share: float = 0
    """The share of the runs that read from a fixed start instead."""
    full_from: datetime | None = None
    left_out: int = 0
    """Recorded runs that are not the usual one."""

    def at(self, every: timedelta) -> "Schedule":
        """Return this schedule with another time between runs.

        A slower run reads at least as far back as the run before it.
        """
        is_slower = self.lookback and every > self.every
        return replace(
            self, every=every, lookback=max(self.lookback or every, every) if is_slower else self.lookback
        )


class ScanBilling(NamedTuple):
    """How a table is billed in a store that charges for the bytes scanned."""

    bytes_per_row: float | None
    whole_table: bool
    """Whether each query pays for all the rows, since the table is not partitioned by time."""


class RunCounts(NamedTuple):
    """What a run at the time that is priced would pull. With no run recorded, that is Feast's first."""

    rows: int
    entities: int


@dataclass(frozen=True, eq=False)
class Feed:
    """A source that Feast materializes a view from, by the view's keys."""

    rows: int
    entities: int
    rows_per_month: float
    end: datetime
    history: timedelta
    rows_by_lookback: tuple[np.ndarray, np.ndarray]
    """A curve from how many seconds a run reads back, to the mean rows that it reads."""
    gaps: np.ndarray
    """Each row holds a share of the recent rows, and the seconds since their key's previous row."""
    run: RunCounts
    billing: ScanBilling | None = None

    def rows_in(self, lookback: timedelta) -> float:
        """Return the mean rows of a run that reads so far back."""
        if lookback >= self.history:
            return self.rows
        return min(float(np.interp(lookback.total_seconds(), *self.rows_by_lookback)), self.rows)

    def entities_in(self, lookback: timedelta) -> float:
        """Return the mean distinct keys of a run that reads so far back.

        A row is its key's first there with chance min(gap / lookback, 1).
        """
        if lookback >= self.history:
            return self.entities
        firsts = self.gaps[:, 0] @ np.minimum(self.gaps[:, 1] / lookback.total_seconds(), 1)
        return min(self.rows_in(lookback) * float(firsts), self.entities)


@dataclass(frozen=True)
class Events:
    """The rows that a view is computed from."""

    source: str
    rows: int
    """The number of rows in the view's window."""
    rows_in_a_year: int
    added_per_month: float
    expired_per_month: float
    distinct_values: int | None = 0
    table_rows: int = 0
    billing: ScanBilling | None = None


class Cell(NamedTuple):
    """The bytes of one feature of one entity."""

    name: str
    value: int
    text: int
    """The SQL stores keep a scalar a second time, as text."""
    compressed: int


class Row(NamedTuple):
    key: int
    cells: tuple[Cell, ...]


class Words(NamedTuple):
    """An entity's text, which PostgreSQL indexes for search where the view has a string feature."""

    per_entity: float
    length: float
    rare_share: float
    """The share of the words that no other entity of the sample has."""


@dataclass(frozen=True)
class Sample:
    """Entities as Feast encodes them. It holds sizes only, and none of the data."""

    rows: Sequence[Row]
    dense: float
    sparse: float
    has_created_time: bool = False
    words: Words | None = None
    basis: Basis = "measured"


class JobRows(NamedTuple):
    """The rows that one run of an upstream job reads."""

    rows: int | None
    basis: Basis
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Measurement:
    """What was measured of one view. A part that could not be measured is None, and a note says why."""

    schedule: Schedule
    window: timedelta | None = None
    """How much of the events each run reads again. None where a run reads only what Feast pulls."""
    feeds: Sequence[Feed] = ()
    events: Events | None = None
    sample: Sample | None = None
    notes: Sequence[str] = ()
    job_rows: Mapping[str, JobRows] = field(default_factory=dict)


class OnlineStore(NamedTuple):
    kind: str = "sqlite"
    key_ttl_seconds: int | None = None
    deletes: bool = True
    """Whether `feast apply` deletes the data of a view that is removed."""
    consistent_reads: bool = False
    """Whether DynamoDB is asked for strongly consistent reads, which cost twice as much."""


DailyRows = Mapping[str, Sequence[tuple[int, int, int]]]
"""For each source and day: its first and last time in seconds since 1970, and its number of rows."""


@dataclass(frozen=True)
class Measurements:
    views: Mapping[str, Measurement]
    online_store: OnlineStore
    pulls_latest: bool = False
    """Whether Feast fetches only each key's newest row."""
    notes: Sequence[str] = ()
    digests: Mapping[FeatureRef, str] = field(default_factory=dict)
    """Columns with one digest hold the same values."""
    daily_rows: DailyRows = field(default_factory=dict)
