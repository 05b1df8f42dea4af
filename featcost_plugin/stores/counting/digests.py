"""Tell which columns hold the same values, from digests of rows that are picked by a hash of key and time."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from featcost_plugin.changes import FeatureRef
from featcost_plugin.registry.catalog import View
from featcost_plugin.stores.counting.kept_counts import digest
from featcost_plugin.stores.counting.sources import CountedSource
from featcost_plugin.stores.counting.tables import SAMPLE_ROWS, Day, Period

LARGE_SAMPLE_ROWS, LARGE_SAMPLE_DAYS = 50_000, 12  # for columns that agree on the small sample
VARIED_ROWS, VARIED_SHARE = 20, 0.02  # Fewer values than this besides the commonest can agree by chance.
AT_ONCE = 25  # How many of a file's columns are read together, since a row group is decoded whole.
_SCALARS = ("Int32", "Int64", "Float32", "Float64", "String", "Bool", "UnixTimestamp")


class SourceColumn(NamedTuple):
    """A column of a source, under the names that views know."""

    source: CountedSource
    keys: tuple[str, ...]
    name: str
    type: str


def column_digests(views: Iterable[tuple[View, CountedSource]]) -> dict[FeatureRef, str]:
    """Return a digest for each feature. Two with one digest are the same column, or agree on a sample."""
    columns = {
        FeatureRef(view.name, name): SourceColumn(source, tuple(sorted(view.keys)), name, kind)
        for view, source in views
        for name, kind in view.columns.items()
    }
    histories = {source: digest(source.days) for source in {column.source for column in columns.values()}}
    digests = {
        column: digest(histories[column.source], column.keys, column.type)
        for column in columns.values()
        if column.source.days and column.type in _SCALARS
    }
    for large in (False, True):
        digests = _refine(digests, large)
    return {
        feature: digests.get(column) or digest(column.source.name, *column[1:])
        for feature, column in columns.items()
    }


def _refine(digests: Mapping[SourceColumn, str], large: bool) -> dict[SourceColumn, str]:
    """Sample the columns that still share a digest with another, and return their new digests."""
    counts, groups, refined = Counter(digests.values()), defaultdict(list), dict[SourceColumn, str]()
    for column in digests:
        if counts[digests[column]] > 1:
            groups[column.source, column.keys].append(column)
    for (source, keys), columns in groups.items():
        size = len(columns) if source.counts.table.identity else AT_ONCE
        for batch in (columns[start : start + size] for start in range(0, len(columns), size)):
            try:
                samples = _sample_digests(source, keys, [column.name for column in batch], large)
            except Exception:  # Each store raises its own kinds. A column that is not read is no duplicate.
                logging.getLogger(__name__).debug("%s cannot be sampled.", source.name, exc_info=True)
                continue
            pairs = zip(batch, samples, strict=False)  # A dry run has no samples.
            refined |= {column: digest(digests[column], sample) for column, sample in pairs if sample}
    return refined


def _sample_digests(
    source: CountedSource, keys: Sequence[str], columns: Sequence[str], large: bool
) -> list[str | None]:
    """Return a digest of each column's sample, or None where a large one varies too little to compare."""
    names = [source.stored_as(name) for name in (*keys, *columns)]
    periods = _periods_across(source.days) if large else [source.newest_period]

    def ask() -> list[str | None]:
        """Query a sample, and return each column's digest, or None where a large one varies too little."""
        size = LARGE_SAMPLE_ROWS if large else SAMPLE_ROWS
        table = source.counts.table.sample_by_hash(names, len(keys), periods, size)
        samples = [column.to_pylist() for column in table.columns]
        times_and_keys = list(zip(*samples[: len(keys) + 1], strict=True))
        return [
            digest(sorted(map(repr, zip(times_and_keys, values, strict=True))))
            if not large or _varies(values)
            else None
            for values in samples[len(keys) + 1 :]
        ]

    return source.counts.answer(("hashed sample", names, len(keys), periods, large, source.rows), list, ask)


def _periods_across(days: Sequence[Day]) -> list[Period]:
    """Return all the history where it is small, and otherwise some days from its first to its last."""
    if sum(day.rows for day in days) <= LARGE_SAMPLE_ROWS:
        return [(days[0].first, days[-1].last + 1)]
    picked = sorted({*np.linspace(0, len(days) - 1, LARGE_SAMPLE_DAYS).round().astype(int)})
    return [(days[position].first, days[position].last + 1) for position in picked]


def _varies(values: Sequence[Hashable]) -> bool:
    """Return whether enough values, nulls aside, differ from the commonest to tell columns apart."""
    counts = Counter(value for value in values if value is not None and value == value)
    others = counts.total() - max(counts.values(), default=0)
    return others >= max(VARIED_ROWS, VARIED_SHARE * len(values))
