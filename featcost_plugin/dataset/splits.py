"""Which label rows choose a plan, and which confirm it. No label looks into a later part."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, count, pairwise

import numpy as np
import pandas as pd

from featcost_plugin.config.models import AuditSettings
from featcost_plugin.dataset.label_arrays import TIME_BLOCKS, LabelArrays

YEAR = np.timedelta64(365, "D")
BLOCKS = 3.6  # Origins lie on the coarsest grid that cuts the labels into this many blocks...
GRID_MONTHS = (3, 2, 1)  # ...up to a quarter, unless that gives more than `MOST_BLOCKS`.
GRID_DAYS = (14, 7, 2, 1)
MOST_BLOCKS = 10
COMPLETE = 0.8  # A last period is scored once this much of it has passed.
VALID_SHARE = 1 / 3  # of the rows that choose
AMPLE_YEAR = (5_000, 1_000, 200)  # rows, informative rows and entities; a thinner year reaches further back
PROBE_ROWS = 8_000  # The evidence shuffles or ages the values of this many rows.
SAMPLE_INFORMATIVE = 1_000
PERIOD_ROWS = 100
PERIOD_INFORMATIVE = 30
BLOCK_INFORMATIVE = 100  # rows, in each part of a period that is divided
PERIOD_ENTITIES = 10  # With fewer, R² and the best constant guess describe those entities, not the period.
PERIOD_BLOCKS = 20  # A period that is tested by itself needs this many blocks of time to resample.
_DAY = np.timedelta64(1, "D")
_SAMPLE_SEED = 4_000


@dataclass(frozen=True)
class Origin:
    """One step of a rolling test: the rows known at a boundary, and those scored up to the next."""

    train: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class Splits:
    """The positions of the label rows that train, validate and test a model."""

    train: np.ndarray  # With `valid`, for the evidence, and for the search under the user's own `split`.
    valid: np.ndarray
    choosing: np.ndarray  # all that is known when test begins
    origins: Sequence[Origin]
    year: np.ndarray  # the last twelve months, or more where those are thin
    by_entity: str | None = None  # the part that was split by entity, for want of a second timestamp

    @cached_property
    def test(self) -> np.ndarray:
        """The positions of the label rows in all the test blocks, in order."""
        return np.sort(np.concatenate([origin.scored for origin in self.origins]))

    @property
    def parts(self) -> dict[str, np.ndarray]:
        """The positions of the label rows in train, valid and test, by those names."""
        return {"train": self.train, "valid": self.valid, "test": self.test}


def split(labels: LabelArrays, settings: AuditSettings) -> Splits:
    """Divide the labels into train, valid and rolling test blocks, by time or else by entity.

    A row trains only once its `horizon` has passed. The `split` setting fixes the boundaries.
    """
    rows, time = np.arange(len(labels)), labels.time
    horizon, year = np.timedelta64(settings.horizon), _last_year(labels)

    def known_at(start: np.datetime64) -> np.ndarray:
        return rows[(time < start) & (time + horizon <= start)]

    def from_on(start: np.datetime64, among: np.ndarray = rows) -> np.ndarray:
        return among[time[among] >= start]

    if settings.split:
        valid_from, test_from = _instant(settings.split.valid_from), _instant(settings.split.test_from)
        train, choosing = known_at(valid_from), known_at(test_from)
        origins = [Origin(train, from_on(test_from))]
        return Splits(train, from_on(valid_from, choosing), choosing, origins, year)
    if time[0] == time[-1]:
        part = labels.part(rows, 4)
        # One quarter from each half, so that the entities that choose can be dealt into two parts again.
        choosing, origins = rows[part % 2 == 0], [Origin(rows[part != k], rows[part == k]) for k in (1, 3)]
    else:
        scored = rows[: _complete_rows(time)]
        starts = _origins(labels, scored)
        blocks = np.split(scored, np.searchsorted(time, starts))[1:]
        origins = [Origin(known_at(start), block) for start, block in zip(starts, blocks, strict=True)]
        choosing = origins[0].train
    if len(choosing) and time[choosing[0]] < time[choosing[-1]]:
        start = _nearest_start(time[choosing], 1 - VALID_SHARE)
        if len(train := known_at(start)) >= VALID_SHARE * len(choosing):
            return Splits(train, from_on(start, choosing), choosing, origins, year)
    is_valid = labels.lots(0)[choosing] < VALID_SHARE
    by_entity = "test" if time[0] == time[-1] else "valid"
    return Splits(choosing[~is_valid], choosing[is_valid], choosing, origins, year, by_entity)


def _last_year(labels: LabelArrays) -> np.ndarray:
    """Return the rows of the last twelve months, adding earlier years while they are too few to score.

    It stops adding once they are half of all the labels.
    """
    time, start = labels.time, labels.time[-1]
    while True:
        start -= YEAR
        rows = np.flatnonzero(time > start)
        informative = labels.informative(rows)
        counts = len(rows), len(informative), len(np.unique(labels.entity[informative]))
        if 2 * len(rows) >= len(labels) or np.greater_equal(counts, AMPLE_YEAR).all():
            return rows


def _complete_rows(time: np.ndarray) -> int:
    """Return how many rows to use: all, or those before a last calendar period that has only begun.

    Audits within one period then ask the same question.
    """
    last = pd.Timestamp(time[-1]).to_period(_period_unit(time))
    begun, following = last.start_time.to_datetime64(), (last + 1).start_time.to_datetime64()
    covered = time[-1] + np.median(np.diff(np.unique(time))) - begun
    earlier = int(np.searchsorted(time, begun))
    is_begun = covered < COMPLETE * (following - begun) and earlier > COMPLETE * len(time)
    return earlier if is_begun and time[0] < time[earlier - 1] else len(time)


def _origins(labels: LabelArrays, rows: np.ndarray) -> list[np.datetime64]:
    """Return the times at which the test blocks start: calendar boundaries from the middle row on.

    A block with too few rows joins the one before.
    """
    time = labels.time[rows]
    days = (time[-1] - time[0] + np.median(np.diff(np.unique(time)))) / _DAY
    months = [length for length in GRID_MONTHS if days / 30.4 >= BLOCKS * length]
    if months:
        step = next(
            length for length in chain([months[0], 6], count(12, 12)) if days / 30.4 <= MOST_BLOCKS * length
        )
        blocks = (time.astype("datetime64[M]").astype(int) // step * step).astype("datetime64[M]")
    else:
        step = next((length for length in GRID_DAYS if days >= BLOCKS * length), 1)
        monday = 4  # days after the epoch
        blocks = ((time.astype("datetime64[D]").astype(int) - monday) // step * step + monday).astype(
            "datetime64[D]"
        )
    starts = np.flatnonzero(blocks[1:] > blocks[:-1]) + 1
    if not len(starts) or np.abs(starts / len(rows) - 0.5).min() > 0.3:  # The labels bunch up in time.
        return [_nearest_start(time, 0.5)]
    first = int(np.abs(starts - len(rows) / 2).argmin())
    later = _starts_with_enough_rows(
        labels, rows[starts[first] :], starts[first + 1 :] - starts[first], PERIOD_INFORMATIVE
    )
    return list(blocks[starts[first] + np.array(later)].astype(time.dtype))


def _nearest_start(time: np.ndarray, share: float) -> np.datetime64:
    """Return the timestamp that has nearest to this share of the sorted rows before it."""
    starts = np.flatnonzero(time[1:] > time[:-1]) + 1
    return time[starts[np.abs(starts - share * len(time)).argmin()]]


def _instant(moment: datetime) -> np.datetime64:
    """Convert a UTC time to NumPy's, which has no zone."""
    return np.datetime64(moment.replace(tzinfo=None))


def day(time: np.datetime64) -> str:
    """Format a time as its date, such as 2024-03-31."""
    return str(time.astype("datetime64[D]"))


def _period_unit(time: np.ndarray) -> str:
    """Return month, week or day: whichever gives the labels about six periods or more."""
    days = (time[-1] - time[0]) / _DAY
    return "M" if days >= 150 else "W" if days >= 35 else "D"


def period_numbers(time: np.ndarray) -> np.ndarray:
    """Return the number of the calendar month, week or day that each time falls in."""
    return pd.DatetimeIndex(time).to_period(_period_unit(time)).asi8


def calendar_periods(time: np.ndarray, least_rows: int = 50) -> list[np.ndarray]:
    """Group the positions of all rows by calendar period. A thin period joins its neighbour."""
    starts = [0]
    for start in (np.flatnonzero(np.diff(period_numbers(time))) + 1).tolist():
        if min(start - starts[-1], len(time) - start) >= least_rows:
            starts.append(start)
    return np.split(np.arange(len(time)), starts[1:])


def periods(
    labels: LabelArrays, rows: np.ndarray, informative: int = PERIOD_INFORMATIVE, folds: int = 1
) -> dict[str, np.ndarray]:
    """Split time-ordered rows into calendar periods, merged until each has enough `informative` rows.

    Each also holds enough entities, or blocks of time, to be dealt among this many `folds`.
    """
    time = labels.time[rows]
    calendar = pd.DatetimeIndex(time).to_period(_period_unit(labels.time)).asi8
    starts = np.flatnonzero(np.diff(calendar)) + 1
    edges = [*_starts_with_enough_rows(labels, rows, starts, informative, folds), len(rows)]
    return {_span(time[start:end]): np.arange(start, end) for start, end in pairwise(edges)}


def _span(time: np.ndarray) -> str:
    """Name sorted times by their first and last day."""
    return " to ".join(dict.fromkeys([day(time[0]), day(time[-1])]))


def in_blocks(labels: LabelArrays, rows: np.ndarray, parts: int) -> dict[str, np.ndarray] | None:
    """Split each period of these rows into `parts` runs of whole days, or return None if any is thin."""
    blocks = {}
    for period in periods(labels, rows).values():
        days = np.unique(labels.time[rows[period]].astype("datetime64[D]"), return_inverse=True)[1]
        for number in range(parts):
            block = period[days * parts // (days[-1] + 1) == number]
            if len(labels.informative(rows[block])) < BLOCK_INFORMATIVE or not _has_units(
                labels, rows[block]
            ):
                return None
            blocks[_span(labels.time[rows[block]])] = block
    return blocks


def _starts_with_enough_rows(
    labels: LabelArrays, rows: np.ndarray, starts: np.ndarray, informative: int, folds: int = 1
) -> list[int]:
    """Return 0, and those of the starts that leave enough rows and units to score on either side."""
    informative_before = np.append(0, np.isin(rows, labels.informative(rows)).cumsum())

    def is_enough(first: int, end: int) -> bool:
        return (
            end - first >= PERIOD_ROWS
            and informative_before[end] - informative_before[first] >= informative
            and _has_units(labels, rows[first:end], folds)
        )

    kept = [0]
    for start in starts.tolist():
        if is_enough(kept[-1], start) and is_enough(start, len(rows)):
            kept.append(start)
    return kept


def _has_units(labels: LabelArrays, rows: np.ndarray, folds: int = 1) -> bool:
    """Return whether the rows hold enough entities, or blocks of time, to be scored in this many folds."""
    least = PERIOD_BLOCKS * (folds > 1) if labels.units == TIME_BLOCKS else PERIOD_ENTITIES * folds
    return len(pd.unique(labels.entity[rows])) >= least


def unseen_months(time: np.ndarray) -> list[int]:
    """Return the months of the year, from 1, that labels which span under a year never reach."""
    first, last = time[[0, -1]].astype("datetime64[M]").astype(int)
    return [int(month) % 12 + 1 for month in range(last + 1, first + 12)]


def sample(labels: LabelArrays, rows: np.ndarray, size: float, seed: int, informative: int = 0) -> np.ndarray:
    """Return a sample of about `size` of the rows, taking or leaving each entity's rows together.

    It grows if need be to hold about `informative` informative rows: those whose target is not the commonest
    class or value, such as the frauds among payments.
    """
    if len(rows) <= size:
        return rows
    share = max(size / len(rows), informative and informative / max(len(labels.informative(rows)), 1))
    lots = labels.lots(seed)[rows]
    return rows[lots <= np.quantile(lots, min(share, 1))]


def informative_sample(labels: LabelArrays, rows: np.ndarray, size: float) -> np.ndarray:
    """Return the fixed sample of about `size` of these rows that the search and the evidence share.

    It is drawn by entity, and grows until it has enough rows outside the commonest class or value.
    """
    return sample(labels, rows, size, _SAMPLE_SEED, SAMPLE_INFORMATIVE)
