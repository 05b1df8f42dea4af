"""A view's declared aggregations, for any keys and times."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.dataset.arrow import is_integer_or_float
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.registry.catalog import Aggregation, Input
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.parquet import NEVER
from featcost_plugin.stores.windows import window_sql
from featcost_plugin.stores.windows.events import EventSource, RunSql

LIFETIME = timedelta(days=365_000)  # Not `timedelta.max`: it must fit in 64 bits as microseconds.
_TICK = timedelta(microseconds=1)
_NEWEST = " newest"  # No feature has this name.
_ZERO_WHEN_EMPTY = ("count", "count_distinct", "sum")


def input_columns(aggregations: Sequence[Aggregation]) -> list[str]:
    """Return the source columns that these aggregations read."""
    return sorted({aggregation.column for aggregation in aggregations} - {""})


def floored(times: np.ndarray, step: timedelta | None) -> np.ndarray:
    """Round times down to a whole number of steps since 1970."""
    ticks = times.astype("M8[us]").view("int64")
    return (ticks - ticks % ((step or _TICK) // _TICK)).view("M8[us]")


@dataclass(frozen=True)
class WindowLookup:
    """Each aggregate over `(end - window, end]`, where the end is the asked time floored to the slide.

    An entity has a row from its first event until a ttl after its last one has left every window.
    """

    read: Input
    aggregations: Sequence[Aggregation]
    events: EventSource  # with their `input_columns`
    types: Mapping[str, pa.DataType]  # as the view declares them
    ttl: timedelta | None
    latest: Lookup | None = None  # of the columns that are not aggregated

    @property
    def _memory(self) -> timedelta:
        """How long after its last event an entity still has a row: the longest window plus the ttl."""
        longest = max(aggregation.window or LIFETIME for aggregation in self.aggregations)
        return min(longest + (self.ttl or LIFETIME), LIFETIME)

    @property
    def _reach(self) -> timedelta:
        """How far before a label its events may lie."""
        return self._memory + max(aggregation.slide or _TICK for aggregation in self.aggregations)

    def __call__(self, spine: Spine, filter_by_created_timestamp: bool = False) -> Joined:
        """Compute the view's aggregates for each key, from the events in the windows before its time."""
        keys, times = spine.keys, spine.times
        whole, run = self.events.open(spine, self._reach)
        if whole.empty:
            nothing = pa.table({name: pa.nulls(0) for name in self.read.columns})
            return Joined(
                self.read.view, nothing, np.full(len(keys), -1), written=np.full(len(keys), "NaT", "M8[us]")
            )
        rows = whole.index.to_numpy()
        values: dict[str, pa.ChunkedArray] = {}
        known = times[rows] if filter_by_created_timestamp and self.events.has_created else None
        for (window, slide), terms in self._terms().items():
            values |= _aggregate(run, whole, floored(times[rows], slide), known, terms, window // _TICK)
        written = np.full(len(keys), NEVER)
        written[rows] = values.pop(_NEWEST).fill_null(NEVER)
        index = np.full(len(keys), -1)
        index[rows] = np.arange(len(rows))
        index[written == NEVER] = -1
        values = {name: _as_declared(column, self.types.get(name)) for name, column in values.items()}
        doubts = self.events.doubts
        if self.latest:
            latest = self.latest(spine, filter_by_created_timestamp)
            aggregates = Joined(self.read.view, pa.table(values), index).aligned()
            values = {
                name: table[name] for table in (aggregates, latest.aligned()) for name in table.column_names
            }
            index, doubts = np.arange(len(keys)), (*doubts, *latest.doubts)
        table = pa.table(values).select(self.read.columns)
        return Joined(self.read.view, table, index, doubts=doubts, written=written.view("M8[us]"))

    def ends(self, times: np.ndarray) -> np.ndarray:
        """Round each time down to the end of the latest window, of the aggregation that slides most often."""
        return floored(times, min(aggregation.slide or _TICK for aggregation in self.aggregations))

    def may_have_late_rows(self, latest: Joined, spine: Spine, share: float) -> bool:
        """Return whether the events have created times, since then any window may hold a late one."""
        return self.events.has_created

    def null_key_or_time_share(self, spine: Spine) -> float:
        """Return the share of the events within the windows' reach that lack a key or a time."""
        return self.events.null_key_or_time_share(spine, self._reach)

    def with_ttl(self, ttl: timedelta | None) -> "WindowLookup":
        """Return the same windows under this ttl, which also applies to any plain columns."""
        return replace(self, ttl=ttl, latest=self.latest and self.latest.with_ttl(ttl))

    def _terms(self) -> dict[tuple[timedelta, timedelta], dict[str, window_sql.Term]]:
        """Return the SQL terms of the aggregates, grouped by window and slide.

        One more term gives the time of an entity's newest event.
        """
        columns = {name: f"v{number}" for number, name in enumerate(input_columns(self.aggregations))}
        terms: dict[tuple[timedelta, timedelta], dict[str, window_sql.Term]] = defaultdict(dict)
        for aggregation in self.aggregations:
            term = (window_sql.FUNCTIONS[aggregation.function.lower()], columns.get(aggregation.column, "t"))
            terms[aggregation.window or LIFETIME, aggregation.slide or _TICK][aggregation.feature] = term
        terms[self._memory, min(slide for _, slide in terms)][_NEWEST] = ("max", "t")
        return terms


def _aggregate(
    run: RunSql,
    keys: pd.DataFrame,
    ends: np.ndarray,
    known: np.ndarray | None,
    terms: Mapping[str, window_sql.Term],
    length: int,
) -> dict[str, pa.ChunkedArray]:
    """Compute these aggregates of one window, with a row for each row of `keys`."""
    windows = keys.assign(pos=ends.view("int64"))
    if known is not None:
        windows["known"] = floored(known, None).view("int64")
    ids = windows.groupby(list(windows), sort=False).ngroup().to_numpy()
    asked, values = window_sql.halves(windows.drop_duplicates(), length), {}
    for names, sql in _queries(list(keys), terms, length, known is not None):
        answered, *columns = run(sql, asked).columns
        places = pd.Index(np.asarray(answered)).get_indexer(ids)
        for name, column in zip(names, columns, strict=True):
            column = column.take(pa.array(places, mask=places < 0))
            values[name] = column.fill_null(0) if terms[name][0] in _ZERO_WHEN_EMPTY else column
    return values


def _queries(
    keys: Sequence[str], terms: Mapping[str, window_sql.Term], length: int, filter_by_created_timestamp: bool
) -> Iterator[tuple[list[str], str]]:
    """Yield the queries that compute these aggregates, each with the names of its results."""
    if filter_by_created_timestamp:
        yield list(terms), window_sql.filtered_by_created(keys, list(terms.values()), length)
        return
    running = {name: term for name, term in terms.items() if term[0] != "count_distinct"}
    if running:
        yield list(running), window_sql.running(keys, list(running.values()), length)
    for name in sorted(terms.keys() - running.keys()):
        yield [name], window_sql.distinct(keys, terms[name][1], length)


def _as_declared(column: pa.ChunkedArray, kind: pa.DataType | None) -> pa.ChunkedArray:
    """Cast an aggregate to its declared type if that is a number or a boolean, cutting any fraction."""
    is_number = kind and (is_integer_or_float(kind) or pa.types.is_boolean(kind))
    return column.cast(kind, safe=False) if is_number else column
