"""Find a column whose pipeline broke: gone null, filled with one value, changed in unit, or frozen.

A break is abrupt, where a trend is gradual; and it hits a column that varied between entities, where a
calendar flag never did. Each test works on a sample of each period's rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featcost_plugin.dataset.arrow import as_numbers, decoded, is_number
from featcost_plugin.dataset.encode import item_rows
from featcost_plugin.dataset.frozen import frozen_since, successive_rows
from featcost_plugin.dataset.joined import Joined

SAMPLE_ROWS = 3_000  # of each period...
SAMPLE_BYTES = 2_000_000  # ...unless they are wide
LEAST_ROWS = 20  # A break changes at least this many of a period's sampled rows.
DEAD = 0.25  # A period is dead with under this share of the usual rows off one value...
FOREIGN = 0.3  # ...or with this many more of its rows at null, or at a value that is otherwise rare.
RARE = 0.05
ABRUPT = 0.6  # of the whole change, within two periods
LATE_START = 1 / 3  # A column may begin within this share of the periods: a model can still learn it.
FORGOTTEN = np.timedelta64(365, "D")  # An outage as short, and this long ago, changes no verdict.
UNIT = 4  # A change of scale by this factor is a change of unit...
LASTING_UNIT = 2  # ...and so is this one, where it has lasted for three periods.
SMOOTH = 0.25  # A calendar column, such as a holiday flag, is this much smoother in order of time.
OUT_OF_LINE = 4  # times the usual change from one period to the next

Kind = Literal["empty", "constant", "null", "filled", "unit", "respelled", "frozen"]


@dataclass(frozen=True)
class Break:
    """A stretch of time in which a column's values look broken, and in what way."""

    column: str
    kind: Kind
    since: np.datetime64
    until: np.datetime64 | None = None  # when it was whole again


def find_breaks(
    joined: Joined, keys: pd.DataFrame, time: np.ndarray, periods: list[np.ndarray]
) -> list[Break]:
    """Return where a view's columns broke, such as by turning null or changing unit; at most once a column.

    `keys` and `time` belong to the label rows, and `periods` holds the positions of each period's rows.
    """
    size = max(min(SAMPLE_ROWS, int(SAMPLE_BYTES / max(joined.row_bytes, 1))), 10 * LEAST_ROWS)
    rng = np.random.default_rng(0)
    samples = [rng.choice(rows, min(size, len(rows)), replace=False) for rows in periods]
    in_order = [rows[np.argsort(time[rows], kind="stable")] for rows in samples]
    row_pairs = successive_rows(keys, time, joined.has_value[: len(time)], 2 * size)
    sampled_rows = np.unique(np.concatenate([*samples, *row_pairs]))
    sampled_rows = sampled_rows[joined.index[sampled_rows] >= 0]
    table, starts = joined.values_at(sampled_rows), [time[rows[0]] for rows in periods]

    breaks = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = np.full(len(time), np.nan)
        values[sampled_rows] = _comparable_numbers(column)
        by_period = [values[rows] for rows in samples]
        is_calendar = _roughness([values[rows] for rows in in_order]) <= SMOOTH * _roughness(by_period)
        if kind := _empty_or_constant(joined, name, values[sampled_rows], len(time)):
            breaks.append(Break(name, kind, time[0]))
            continue
        spell = _dead_spell(by_period, is_calendar)
        if not spell and not is_calendar:
            spell = _unit_change(by_period) if is_number(column.type) else _respelling(by_period)
        if spell:
            kind, first, end = spell
            until = starts[end] if end < len(starts) else None
            if until is None or time[-1] - until < FORGOTTEN or end - first > LATE_START * len(starts):
                breaks.append(Break(name, kind, starts[first], until))
        elif (since := frozen_since(values, time, *row_pairs, is_calendar)) is not None:
            breaks.append(Break(name, "frozen", since))
    return breaks


def _empty_or_constant(joined: Joined, name: str, sampled: np.ndarray, count: int) -> Kind | None:
    """Return "empty" or "constant" if a column is so in all the first `count` rows that were found."""
    if len(np.unique(sampled[~np.isnan(sampled)])) > 1:
        return None
    # A sample may miss a rare flag. And a view of one column may tell something by which rows it has.
    has_others = joined.values.num_columns > 1
    rows = np.flatnonzero(joined.has_value[:count]) if has_others else np.arange(count)
    alone = replace(joined, values=joined.values.select([name]))
    column = alone.values_at(rows[joined.index[rows] >= 0])[name]
    distinct = np.unique(np.append(_comparable_numbers(column), np.full(len(rows) - len(column), np.nan)))
    return "empty" if np.isnan(distinct).all() else "constant" if len(distinct) == 1 else None


def _comparable_numbers(column: pa.ChunkedArray) -> np.ndarray:
    """Turn a column of any type into numbers that are equal where its values are, and NaN for null."""
    column = decoded(column)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if is_number(column.type):
        values = as_numbers(column)
        return np.where(np.isinf(values), np.nan, values)
    if pa.types.is_nested(column.type) and is_number(getattr(column.type, "value_type", column.type)):
        items, row = np.nan_to_num(as_numbers(pc.list_flatten(column))), item_rows(column)
        filled = np.flatnonzero(items)
        weights = np.sqrt(2 + filled - np.searchsorted(row, row[filled]))  # by position in the list
        values = np.bincount(row[filled], items[filled] * weights, len(column)).astype(float)
    else:
        cells = map(repr, column.to_pylist()) if pa.types.is_nested(column.type) else column.to_pandas()
        values = pd.factorize(pd.Series(cells))[0].astype(float)
    return np.where(np.asarray(column.is_null()), np.nan, values)


def _roughness(by_period: list[np.ndarray]) -> float:
    """Sum the absolute differences between neighbouring values within each period."""
    return sum(np.abs(np.diff(values[~np.isnan(values)])).sum() for values in by_period)


def _spells(dead: np.ndarray) -> Iterator[tuple[bool, int, int]]:
    """Yield each run of equal flags in `dead`: the flag, its first period, and its end."""
    for is_dead, run in groupby(range(len(dead)), dead.__getitem__):
        periods = list(run)
        yield bool(is_dead), periods[0], periods[-1] + 1


def _dead_spell(by_period: list[np.ndarray], calendar: bool) -> tuple[Kind, int, int] | None:
    """Return the kind, start and end of any periods in which null, or one value, took over the column."""
    sizes = np.array([len(values) for values in by_period])
    nulls = np.array([np.isnan(values).sum() for values in by_period])
    if spell := _takeover_periods(nulls, sizes, "null"):
        return "null", *spell
    counted = [np.unique(values[~np.isnan(values)], return_counts=True) for values in by_period]
    is_flag = len(set().union(*(distinct[:3] for distinct, _ in counted))) <= 2
    commonest = {
        distinct[counts.argmax()] for distinct, counts in counted if counts.max(initial=0) >= LEAST_ROWS
    }
    for value in [] if calendar else sorted(commonest):
        rows_at_value = np.array([np.count_nonzero(values == value) for values in by_period])
        spell = _takeover_periods(rows_at_value, sizes - nulls, "flag" if is_flag else "value")
        if spell and not _is_usual_turn(counted, *spell):
            return "filled", *spell
    return None


def _is_usual_turn(counted: list[tuple[np.ndarray, np.ndarray]], first: int, end: int) -> bool:
    """Return whether the commonest value of these periods has the share, and the stay, that others have had.

    So it is where most rows belong to one entity, such as a country, whose value moves with time.
    `counted` holds each period's distinct values, and the rows at each.
    """
    tops = pd.DataFrame(
        [
            (period, distinct[counts.argmax()], 1 - counts.max() / counts.sum(), counts.sum())
            for period, (distinct, counts) in enumerate(counted)
            if counts.sum() >= LEAST_ROWS
        ],
        columns=["period", "value", "other_share", "rows"],
    )
    is_inside = tops["period"].between(first, end - 1)
    inside, others = tops[is_inside], tops[~is_inside]
    stays = [len([*run]) for _, run in groupby(others["value"])]
    if others["value"].nunique() < 2 or len(inside) > max(stays) + 1:
        return False
    usual, other_share = others["other_share"].median(), inside["other_share"].min()
    is_crowded = other_share < max(DEAD * usual, usual - 2 * RARE)
    return not (is_crowded and (usual - other_share) * inside["rows"].median() >= LEAST_ROWS)


def _takeover_periods(rows_at_value: np.ndarray, sizes: np.ndarray, by: str) -> tuple[int, int] | None:
    """Return the first period and the end of the latest spell in which one value crowds out the others.

    `rows_at_value` and `sizes` count each period's rows. A season or a gradual trend gives None.
    """
    enough = sizes >= LEAST_ROWS
    if enough.sum() < 2:
        return None
    other_share = pd.Series(1 - rows_at_value / sizes.clip(1)).where(enough).ffill().bfill().to_numpy()
    usual = other_share.max()
    is_rare_value = by == "null" or (by == "value" and usual > 1 - RARE)
    # A window's 0 is rare too while the window fills, but not for this long.
    unheard_of = by == "null" or (is_rare_value and (other_share > 1 - RARE / 5).sum() >= 3)
    dead = (other_share < DEAD * usual) | (unheard_of & (other_share < usual - FOREIGN))
    dead &= (usual - other_share) * np.median(sizes) >= LEAST_ROWS
    sharpest = max(np.abs(other_share[lag:] - other_share[:-lag]).max(initial=0) for lag in (1, 2))
    if not dead.any() or (sharpest < ABRUPT * np.ptp(other_share) and other_share[-1] > RARE * usual):
        return None
    spells = list(_spells(dead))
    recurs = len(spells) > 3 or (len(spells) == 3 and dead[0] and dead.mean() > 0.5)
    if by != "null" and (recurs or (not is_rare_value and (~dead).sum() < min(3, len(dead) - 1))):
        return None  # A season, or a campaign.
    for is_dead, first, end in reversed(spells):
        late_start = first == 0 and by != "flag" and end > LATE_START * len(dead)
        # A count that is mostly 0 may be all 0 for a period, as when the shop is shut.
        outage = first > 0 and (end == len(dead) or is_rare_value or end - first > 2)
        if is_dead and (late_start or outage):
            return first, end
    return None


def _unit_change(by_period: list[np.ndarray]) -> tuple[Kind, int, int] | None:
    """Return the kind, start and end of any abrupt change in the spread or level of the nonzero values."""
    numbers = {period: values[np.abs(values) > 0] for period, values in enumerate(by_period)}
    deciles = {
        period: np.quantile(values, [0.1, 0.5, 0.9])
        for period, values in numbers.items()
        if len(values) >= 3 * LEAST_ROWS
    }
    if len(deciles) < 2:
        return None
    low, middle, high = np.array([*deciles.values()]).T
    size = np.maximum(np.abs(low), np.abs(high))
    width = max(float(np.median(high - low)), float(np.spacing(size.max())))
    changes = [(np.log(size), np.log(UNIT), np.log(LASTING_UNIT))]
    if np.median(np.abs(np.diff(middle))) < RARE * width:  # One that moves with time may also wrap around.
        changes.append((middle / width, 2, 1))
    for level, large, lasting in changes:
        if (step := _level_shift(level, large, lasting)) is not None:
            return "unit", [*deciles][step], len(by_period)
    return None


def _level_shift(level: np.ndarray, large: float, lasting: float) -> int | None:
    """Return the first period after a jump that is out of line with the others, and is not a short peak."""
    steps = np.abs(np.diff(level))
    at = int(steps.argmax()) + 1
    others = np.delete(steps, np.arange(len(steps))[max(at - 2, 0) : at + 1])
    before, after = level[max(at - 3, 0) : at], level[at : at + 3]
    jump = abs(np.median(after) - np.median(before))
    has_lasted = len(before) == len(after) == 3 and np.ptp(level[at + 1 :]) < jump / 2
    usual = np.quantile(others, 0.75) if len(others) else 0
    is_peak = at == 1 and len(level) > 3  # The first period's, which little depends on.
    return at if jump > max(lasting if has_lasted else large, OUT_OF_LINE * usual) and not is_peak else None


def _respelling(by_period: list[np.ndarray]) -> tuple[Kind, int, int] | None:
    """Return the periods from which a text column's levels were all replaced, as by a new spelling."""
    known = {
        period: kept for period, values in enumerate(by_period) if len(kept := values[~np.isnan(values)])
    }
    samples = [*known.values()]
    new_share = np.array(
        [1 - np.isin(samples[i], samples[max(i - 2, 0)]).mean() for i in range(len(samples))]
    )
    if len(new_share) > 3 and new_share.max() > 2 * FOREIGN and np.median(new_share[1:]) < RARE * 2:
        return "respelled", [*known][int((new_share > FOREIGN).argmax())], len(by_period)
    return None
