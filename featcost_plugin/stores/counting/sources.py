"""One registered source, counted once for all the views that read it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import compress, pairwise
from math import ceil
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
from feast.data_source import DataSource

from featcost_plugin.errors import FeatcostError
from featcost_plugin.pricing.measurements import (
    DAY,
    MONTH,
    YEAR,
    Events,
    Feed,
    RunCounts,
    Sample,
    ScanBilling,
)
from featcost_plugin.stores.counting.kept_counts import MONTH_SECONDS, TableCounts
from featcost_plugin.stores.counting.tables import DAY_SECONDS, SAMPLE_ROWS, Day, Period, midnight
from featcost_plugin.stores.jobs import column_of, spelling_in, stored_name
from featcost_plugin.stores.online.encoding import encode
from featcost_plugin.stores.schedule import usual_gaps

STALE = timedelta(days=35)  # Longer than a monthly load leaves between rows.
STEADY_DAYS = 15  # With rows on this many of the last 30 days, their count is the monthly rate.


class CountedSource:
    """The counts and samples of one source, which takes column names as its views know them.

    Fill `windows` and `sampled` for every view before the first count.
    """

    def __init__(
        self, source: DataSource, counts: TableCounts, as_of: datetime | None, now: datetime
    ) -> None:
        self.name, self._has_created_time = source.name, bool(source.created_timestamp_column)
        self.stored_as, self.counts, self._table = partial(stored_name, source), counts, counts.table
        self.windows, self.sampled = {MONTH}, set[str]()
        self._until = ceil((as_of or now).timestamp())
        self.days = self._days_before(self._until)
        self.rows = sum(day.rows for day in self.days)
        self.newest = datetime.fromtimestamp(self.days[-1].last, UTC) if self.days else None
        self._end = self._until if as_of or not self.days else self.days[-1].last + 1
        self._oldest = self.days[0].first if self.days else self._end
        self.is_one_load = bool(self.days) and self.days[-1].last - self._oldest < DAY_SECONDS

    def _days_before(self, until: int) -> list[Day]:
        """Return the daily counts before this time, counting again the day that it cuts through."""
        days = [day for day in self.counts.days if day.first < until]
        if days and days[-1].last >= until:
            period = (days[-1].first, until)
            days[-1:] = self.counts.answer((days[-1], until), list[Day], lambda: self._table.days(period))
        return days

    @cached_property
    def _columns(self) -> list[str]:
        """The names of the source's columns, cached. Empty in a dry run."""
        return self.counts.answer(
            ("columns", self.counts.state), list[str], lambda: list(self._table.columns())
        )

    def _has(self, column: str) -> bool:
        """Return whether the source has this column. In a dry run, which lists none, it always has."""
        return not self._columns or spelling_in(self._columns, column) in self._columns

    def _stored(self, names: Collection[str]) -> list[str]:
        """Return the source's own names for these columns, sorted, or raise if it lacks one."""
        columns = sorted(set(map(self.stored_as, names)))
        if missing := [column for column in columns if not self._has(column)]:
            raise FeatcostError(f"source '{self.name}' has no column '{missing[0]}'")
        return columns

    def _start(self, window: timedelta, earlier: int = 0) -> int:
        """Return when a window starts, in seconds since 1970, if it ends `earlier` before the priced time."""
        return max(self._end - int(window.total_seconds()) - earlier, 0)

    def _about_since(self, times: Any) -> Any:
        """Estimate the rows from each time on, as if each day's were spread evenly."""
        edges = [edge for day in self.days for edge in (day.first, day.last + 1)]
        before = np.repeat(np.cumsum([0, *(day.rows for day in self.days)]), 2)[1:-1]
        return self.rows - np.interp(times, edges, before) if self.days else 0 * times

    @cached_property
    def _since(self) -> dict[int, int]:
        """For the start of each window, the number of rows from then on.

        One query counts the days that a start falls within.
        """
        starts = sorted(
            {self._start(window, earlier) for window in self.windows for earlier in (0, MONTH_SECONDS)}
        )
        parts = [
            (start, day.last + 1) for start in starts for day in self.days if day.first < start <= day.last
        ]
        rows = (
            self.counts.answer((parts, self.rows), list[int], lambda: self._table.rows(parts))
            if parts
            else []
        )
        within = {start: n for (start, _), n in zip(parts, rows, strict=True)}
        return {s: within.get(s, 0) + sum(day.rows for day in self.days if day.first >= s) for s in starts}

    @cached_property
    def _is_steady(self) -> bool:
        """Whether the source is at least a month old, and had rows on enough days of the last month."""
        month = self._start(MONTH)
        return self._oldest <= month and sum(day.last >= month for day in self.days) >= STEADY_DAYS

    @cached_property
    def rows_per_month(self) -> float:
        """The rows added a month: last month's or, for a young or sparse source, an estimate by loads."""
        if not self.newest or self._is_steady:
            return self._since[self._start(MONTH)]
        newest = self.days[-1].last
        if self.is_one_load:
            # It may be overwritten with each load, but no more often than its age allows.
            age = timedelta(seconds=self._until - newest)
            return 0 if age > STALE else self.rows * (MONTH / DAY) / max(age // DAY, 1)
        # The first day is left out: it may be a part of one, or a load of all the history.
        gaps = [later.last - earlier.last for earlier, later in pairwise(self.days)]
        loads = list(compress(zip(self.days[1:], gaps, strict=True), usual_gaps(gaps)))
        recent = [day.rows for day, _ in loads if day.last > loads[-1][0].last - 28 * DAY_SECONDS]
        gap = fmean(gap for _, gap in loads[-max(len(recent), 12) :])
        has_stopped = self._end - newest > max(2 * gap, MONTH_SECONDS)
        return 0 if has_stopped else fmean(recent) * MONTH_SECONDS / gap

    @cached_property
    def _rows_by_lookback(self) -> tuple[np.ndarray, np.ndarray]:
        """A curve to interpolate on: lookbacks in seconds, and the rows that a run reads at each."""
        history = max(self._clock - self._oldest, 1)
        if not self._is_steady:
            return np.array([0, history]), np.array([0, self.rows_per_month * history / MONTH_SECONDS])
        lookbacks = np.arange(MONTH_SECONDS + DAY_SECONDS, history + DAY_SECONDS, DAY_SECONDS)
        rows = self._about_since(self._end - lookbacks)
        return np.r_[0, MONTH_SECONDS, lookbacks], np.r_[0, self.rows_per_month, rows]

    @property
    def _clock(self) -> int:
        """The time to price at. Old data is priced as if it were still arriving, but a single load ages."""
        return self._until if self.is_one_load else self._end

    @property
    def _billing(self) -> ScanBilling | None:
        """The bytes of a row and whether a scan is billed whole. None if the store does not bill by bytes."""
        state = self.counts.state
        if not self._table.billed_by_bytes:
            return None
        width = state.bytes / state.rows if state and state.bytes and state.rows else None
        return ScanBilling(width, whole_table=bool(state and not state.prunes))

    def since(self, start: datetime) -> timedelta:
        """Return the time from `start` to the moment that is priced."""
        return max(datetime.fromtimestamp(self._end, UTC) - start, timedelta(0))

    @cached_property
    def _rows_at_the_end(self) -> int:
        """The rows in the second that is priced, which `feast materialize` reads and a window does not."""
        day = next((day for day in self.counts.days if day.first <= self._end <= day.last), None)
        second = [(self._end, self._end + 1)]
        return self.counts.answer((day, second), int, lambda: self._table.rows(second)[0]) if day else 0

    def feed(self, keys: Collection[str], span: timedelta) -> Feed:
        """Return the source's rows and entities, in all and in one run that reads back by `span`.

        `span` must be one of the `windows`.
        """
        feed, rows = self._feed(keys), self._since[self._start(span)] + self._rows_at_the_end
        if not keys or not rows:
            entities = min(rows, 1)
        elif span <= MONTH and (span < feed.history or self._rows_at_the_end):
            entities = self.distinct(keys, span, inclusive=True)
        else:  # Not worth another long scan.
            entities = feed.entities if rows >= self.rows else round(feed.entities_in(span))
        return replace(feed, run=RunCounts(rows, entities))

    def _feed(self, keys: Collection[str]) -> Feed:
        """Return the source's rows, its entities by these keys, and how often an entity comes back."""
        columns, entities, gaps = self._stored(keys), min(self.rows, 1), []
        if self.days and columns:
            counted = self.counts.keys(columns, self.days)
            entities, rows = round(counted.entities), sum(group.rows for group in counted.recent)
            gaps = [
                (group.visits / rows, (group.seconds or np.inf) / group.visits) for group in counted.recent
            ]
        elif self.days:
            # An entityless view has one entity, whose visits are a day's rows unless they share one time.
            day = self.days[-1]
            visits = min(day.rows, day.last - day.first + 1)
            gaps = [(visits / day.rows, np.inf)]
        return Feed(
            self.rows,
            entities,
            self.rows_per_month,
            end=datetime.fromtimestamp(self._clock, UTC),
            history=timedelta(seconds=self._clock - self._oldest),
            rows_by_lookback=self._rows_by_lookback,
            gaps=np.array(sorted(gaps)).reshape(-1, 2),
            run=RunCounts(0, 0),
            billing=self._billing,
        )

    def events(self, window: timedelta, distinct_values: int | None) -> Events:
        """Count the rows in a window, and how many enter and leave it in a month."""
        rows, history = self._since[self._start(window)], timedelta(seconds=self._end - self._oldest)
        yearly = (
            0
            if self.is_one_load
            else self._about_since(self._start(YEAR)) * (YEAR / min(YEAR, history or YEAR))
        )
        # A window keeps growing until the history fills it.
        unfilled = window - min(window, history)
        return Events(
            self.name,
            rows,
            rows_in_a_year=rows + round(yearly * min(unfilled / YEAR, 1)),
            added_per_month=self.rows_per_month,
            expired_per_month=(self._since[self._start(window, MONTH_SECONDS)] - rows)
            * (MONTH / min(MONTH, max(history, DAY))),
            distinct_values=distinct_values,
            table_rows=self.rows,
            billing=self._billing,
        )

    def distinct(self, names: Collection[str], window: timedelta, inclusive: bool = False) -> int:
        """Count the distinct values of these columns, taken together, in a window."""
        columns, period = self._stored(names), (self._start(window), self._end + inclusive)
        question = (columns, period, self.rows + self._rows_at_the_end)
        return self.counts.answer(question, int, lambda: self._table.distinct(columns, period))

    def sizes(self, features: Sequence[Any], keys: Sequence[Any]) -> Sample:
        """Size a sample of the source's entities as an online store would hold these fields."""
        fields = [(field.name, self.stored_as(field.name), str(field.dtype)) for field in [*keys, *features]]
        question = (fields, self._has_created_time, self._columns, self.days == self.counts.days or self.rows)
        return self.counts.answer(
            question, Sample, lambda: encode(self._sample, features, keys, self._has_created_time)
        )

    @property
    def newest_period(self) -> Period:
        """The shortest period of the newest days that holds enough rows for a sample."""
        days = np.searchsorted(np.cumsum([day.rows for day in reversed(self.days)]), SAMPLE_ROWS) + 1
        return midnight(self.days[-days:][0].first), self.days[-1].last + 1

    @cached_property
    def _sample(self) -> pa.Table:
        """The newest rows of the columns to size, under the views' names. Empty if there are none."""
        stored = {name: self.stored_as(name) for name in sorted(self.sampled)}
        stored = {name: column for name, column in stored.items() if self._has(column)}
        if not self.days or not stored:
            return pa.table({})
        table = self._table.sample(list(stored.values()), self.newest_period)
        return pa.table({name: column_of(table, column) for name, column in stored.items() if len(table)})
