"""One view's priced month, with its part of any pass over a source that it shares with other views."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from featcost_plugin.pricing.arithmetic import product, sum_or_unknown
from featcost_plugin.pricing.lines import Line, view_lines
from featcost_plugin.pricing.prices import Entry, Ledger, Ledgers
from featcost_plugin.pricing.tariffs import Tariff
from featcost_plugin.pricing.work import ViewWorkload
from featcost_plugin.result.cost import CostModel


@dataclass
class ViewMonth:
    """One view's month under one cost model."""

    work: ViewWorkload
    model: CostModel
    tariff: Tariff
    lines: Sequence[Line]

    @cached_property
    def priced(self) -> Sequence[Line]:
        """The month's lines at the view's tariff, with its shared and flat charges."""
        return self.tariff.price(self.work, self.model, self.lines)

    def changed(self, work: ViewWorkload, model: CostModel | None = None) -> "ViewMonth":
        """Return the view's month priced again with another workload, or under another cost model."""
        lines = view_lines(work, model or self.model)
        if work.slowed_to or work.incremental:  # A job that others need goes on as it is.
            staying = [line for line in self.lines if line.stops == "never"]
            lines = [*staying, *(line for line in lines if line.stops != "never")]
        return ViewMonth(work, model or self.model, self.tariff, lines)

    def figure(self, name: str) -> float | None:
        """Return `monthly_usd` or `rows_per_month`, or None if a part of it is unknown."""
        if name == "monthly_usd":
            total = sum_or_unknown(product(line.usd_alone, line.part) for line in self.priced)
        else:
            total = sum_or_unknown(product(line.rows, line.part) for line in self.lines if line.counts_rows)
        return total and float(f"{total:.12g}")  # So that a bill of 500 is not 499.99999999999994.

    def ledgers(self, scales: Mapping[Hashable, float]) -> Ledgers:
        """Return, for each figure such as `monthly_usd`, a ledger of what can be saved and what stays.

        `scales` are from `pool_scales`.
        """
        entries = defaultdict[str, list[Entry]](list)
        scans = [line for line in self.lines if line.counts_rows]
        if (scanned := self.work.rows_scanned) is not None:
            by_job = [
                (line, self.work.job_rows[line.job]) for line in scans if line.job in self.work.job_rows
            ]
            entries["rows_scanned"] += [
                _rows(line, rows) for line, rows in by_job or [(scans[0], round(scanned))]
            ]
        for line in scans:
            if line.rows is not None:
                entries["rows_per_month"].append(_rows(line, line.rows))
        for line in self.priced if self.figure("monthly_usd") is not None else ():
            stays = line.stops in ("cleanup", "never")
            usd = (line.usd_alone or 0) * (
                line.part if line.pool is None or stays else scales.get(line.pool, 1)
            )
            entry = Entry(usd, line.pool, line.shares, stays)
            for figure in ["monthly_usd"] if entry.stays else ["monthly_usd", line.stops]:
                entries[figure].append(entry)
        if self.tariff.is_billed:
            entries.setdefault("monthly_usd", [])
        return {figure: Ledger.of(amounts) for figure, amounts in entries.items()}


def _rows(line: Line, rows: float) -> Entry:
    """Return the ledger entry for the rows that a line reads.

    Where the job never stops, the entry has only this view's part of them.
    """
    stays = line.stops == "never"
    return Entry(rows * line.part if stays else rows, line.pool, line.shares, stays)


def monthly_lines(works: Mapping[str, ViewWorkload], model: CostModel | None) -> dict[str, list[Line]]:
    """Return each view's priced quantities for a month.

    A scan that views share is split by their rows, so that the parts add up.
    """
    lines = {name: view_lines(work, model or work.native_model) for name, work in works.items()}
    parts = {}
    for pool, pooled in _pools(chain(*lines.values())).items():
        if len(rows := [size for line in pooled if (size := line.rows or line.quantity)]) > 1:
            parts[pool] = max(rows) / sum(rows)
    return {
        name: [
            replace(line, item=f"{line.item}, its part of a shared pass", part=parts[line.pool])
            if line.pool in parts
            else line
            for line in lines[name]
        ]
        for name in lines
    }


def _pools(lines: Iterable[Line]) -> dict[Hashable, list[Line]]:
    """Group the lines by the scan of a source that they share."""
    pools = defaultdict(list)
    for line in lines:
        if line.pool is not None:
            pools[line.pool].append(line)
    return pools


def pool_scales(months: Iterable[ViewMonth]) -> dict[Hashable, float]:
    """Return, for each scan that views share, the factor that makes its dearest view cost what all pay.

    It is 1 unless some of those views pay a bill of their own.
    """
    scales = {}
    for pool, pooled in _pools(line for month in months for line in month.priced).items():
        if usd := [line.usd_alone for line in pooled if line.usd_alone]:
            scales[pool] = sum(usd) * pooled[0].part / max(usd)  # The lines of a pass have one part.
    return scales
