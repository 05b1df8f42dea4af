"""Check a model's labels and each view's values, and tell faults from suspicions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from featcost_plugin.dataset.breaks import find_breaks
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.splits import Splits, calendar_periods, day
from featcost_plugin.dataset.suspicions import Side, Suspicion, sides_of_change
from featcost_plugin.verdict.finding import Finding

FEW = 0.05  # A view that has values for under this share of the labels covers few of them...
UNEVEN = 0.25  # ...and so does one whose coverage of some split is under this share of the best split's.

# The least rows, informative rows, and entities with an informative row, that a bound can rest on.
_ENOUGH = {"train": (100, 25, 20), "valid": (50, 15, 10), "test": (100, 50, 40)}


@dataclass(frozen=True)
class ViewChecker:
    """Checks the views of one model. The first rows of each join are those of `labels`."""

    labels: LabelArrays
    splits: Splits

    def coverage(self, joined: Joined) -> dict[str, float]:
        """Return the share of each split's rows for which the view has values."""
        return {
            part: float(joined.has_value[rows].mean())
            for part, rows in self.splits.parts.items()
            if len(rows)
        }

    def check(self, joined: Joined) -> Iterator[Finding | Suspicion]:
        """Yield a finding for each fault of the view, and a suspicion for each other oddity."""
        view, coverage = joined.view, self.coverage(joined)
        shares = tuple(f"{share:.0%} of {part}" for part, share in coverage.items())
        covered = Side(f"that {view} covers", joined.has_value[: len(self.labels)])
        best = max(coverage.values(), default=1)
        if not (joined.without_ttl or joined).meets_any_row(len(self.labels)):
            yield Finding("empty_join", view=view, names=shares)
        else:
            yield from (breaks := list(self._column_breaks(joined)))
            is_uneven = min(coverage.values(), default=1) < UNEVEN * best and not any(
                suspicion.sides for suspicion in breaks
            )
            if 0 < best < FEW or is_uneven:
                yield self._suspicion(Finding("low_coverage", view=view, names=shares), [covered])
        for doubt in joined.doubts:
            yield self._from_store(replace(doubt, view=doubt.view or view), covered)

    def _column_breaks(self, joined: Joined) -> Iterator[Suspicion]:
        """Yield a suspicion for each column that is empty or constant, or that changed abruptly."""
        labels = self.labels
        keys = pd.DataFrame({"entity": labels.entity}) if joined.keys is None else joined.keys[: len(labels)]
        for spell in find_breaks(joined, keys, labels.time, self._periods):
            since, until = day(spell.since), "" if spell.until is None else day(spell.until)
            finding = Finding(
                f"column_{spell.kind}", view=joined.view, column=spell.column, since=since, until=until
            )
            if spell.kind in ("empty", "constant"):
                yield Suspicion(finding, hold=finding)
            else:
                has_values = spell.kind in ("unit", "respelled")
                yield self._suspicion(finding, self._sides(spell.since, spell.until, has_values))

    def _from_store(self, doubt: Finding, covered: Side) -> Finding | Suspicion:
        """Turn what a store noticed into a suspicion to test, or return it as it is if it is a fault.

        A fault shows that the values are not those that the model gets.
        """
        match doubt.code:
            case "source_stopped" | "served_ahead":
                return self._suspicion(doubt, self._sides(np.datetime64(doubt.until) + 1, None, False))
            case "keyless_labels":
                return self._suspicion(doubt, [covered])
            case "keyless_rows" | "part_lacks_column" | "served_unseen" | "written_online":
                return Suspicion(doubt, hold=doubt)  # Nothing tells which labels would get other values.
            case "online_unread":  # Feast copies such a view from its source, which is what was joined.
                return Suspicion(doubt)
        return doubt

    def _suspicion(self, finding: Finding, sides: Sequence[Side]) -> Suspicion:
        """Return a suspicion to test on each side of it, such as the labels before and after a change.

        A side with too few labels is not tested, and then the view is held back from retirement.
        """
        shortfalls = {
            side: _shortfall(self.labels, np.flatnonzero(side.rows), "test", side.name) for side in sides
        }
        shortfall = next(filter(None, shortfalls.values()), None)
        hold = shortfall and replace(finding, more=(replace(shortfall, code="short_side"),))
        return Suspicion(finding, [side for side in sides if not shortfalls[side]], hold)

    @cached_property
    def _periods(self) -> list[np.ndarray]:
        """The positions of the label rows in each calendar period."""
        return calendar_periods(self.labels.time)

    @cached_property
    def _sides(self) -> Callable[[np.datetime64, np.datetime64 | None, bool], tuple[Side, Side]]:
        """A cached `sides_of_change` for these labels, so that columns which change together share masks."""
        return cache(partial(sides_of_change, self.labels.time))


def too_thin(labels: LabelArrays, splits: Splits) -> Finding | None:
    """Return why a split, or a segment of it, has too few labels to bound a loss, if any has."""
    for part, rows in splits.parts.items():
        if not len(rows):
            return Finding("no_rows", detail=part)
    parts = [*reversed(splits.parts.items())]
    whole = (_shortfall(labels, rows, part, part) for part, rows in parts)
    segments = (
        replace(shortfall, segment=name)
        for name, mask in labels.segments.items()
        for part, rows in parts[:2]
        if (shortfall := _shortfall(labels, rows[mask[rows]], part, f"segment {name} in {part}"))
    )
    return next(filter(None, whole), None) or next(segments, None)


def _shortfall(labels: LabelArrays, rows: np.ndarray, part: str, where: str) -> Finding | None:
    """Return a finding if these rows have too few labels, rare outcomes or entities for this split."""
    rare = {"binary": "rows of the rarer class", "multiclass": "rows outside the commonest class"}
    rare_rows, informative = rare.get(labels.task, "rows off the commonest value"), labels.informative(rows)
    counts = [
        ("few_labels", "label rows", len(rows)),
        ("few_labels", rare_rows, len(informative)),
        ("few_entities", f"{labels.units} with {rare_rows}", len(np.unique(labels.entity[informative]))),
    ]
    for (code, what, count), least in zip(counts, _ENOUGH[part], strict=True):
        if count < least:
            return Finding(code, names=(where,), detail=what, count=count, total=least)
    return None
