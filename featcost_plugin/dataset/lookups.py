"""The rows and times at which each view is looked up: the labels' own, and earlier ones for stale values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np

FROZEN = {"frozen_week": timedelta(days=7), "frozen_month": timedelta(days=30)}
"""The ages at which the evidence shows what a view that stops being refreshed costs."""
RUN_TIMES = 4_000  # label rows are also looked up at a random time within each slower schedule's interval


@dataclass(frozen=True)
class LookupPlan:
    """For each lookup, the label row that it stands for and its time. The labels' own come first."""

    rows: np.ndarray
    times: np.ndarray
    aged: Mapping[timedelta, slice]
    """The lookups that are exactly this old: the most that a schedule of this interval lets values age."""
    within: Mapping[timedelta, slice]
    """The lookups of a sample of the rows at any age up to this, as if the job had last run then."""

    @classmethod
    def for_labels(
        cls, times: np.ndarray, intervals: Collection[timedelta], evidence_rows: np.ndarray | None
    ) -> Self:
        """Plan the lookups for labels at these times, for each slower schedule and the evidence."""
        every_row = np.arange(len(times))
        asked_rows, asked_times = [every_row], [times]

        def ask(rows: np.ndarray, ages: np.ndarray | np.timedelta64) -> slice:
            """Add a lookup for each row, this long before its label, and return where they are among all."""
            start = sum(map(len, asked_rows))
            asked_rows.append(rows)
            asked_times.append(times[rows] - ages)
            return slice(start, start + len(rows))

        def ask_within(interval: timedelta) -> slice:
            rng = np.random.default_rng(0)
            rows = np.sort(rng.choice(len(times), min(len(times), RUN_TIMES), replace=False))
            return ask(rows, rng.integers(1, int(interval.total_seconds()), len(rows)).astype("m8[s]"))

        rows_by_age = {} if evidence_rows is None else dict.fromkeys(FROZEN.values(), evidence_rows)
        rows_by_age |= dict.fromkeys(intervals, every_row)
        aged = {age: ask(rows_by_age[age], np.timedelta64(age)) for age in sorted(rows_by_age)}
        within = {interval: ask_within(interval) for interval in sorted(intervals)}
        return cls(np.concatenate(asked_rows), np.concatenate(asked_times), aged, within)
