"""The prices of a project's views, and what is saved by removing or slowing any set of them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, get_args

from featcost_plugin.changes import FeatureRef
from featcost_plugin.pricing.measurements import MONTH, DailyRows
from featcost_plugin.result.cost import Cost, Saving, Stops, Totals, UpstreamJob


class Entry(NamedTuple):
    """One amount of a view's cost."""

    amount: float
    pool: Hashable = None
    """Entries of one pool are a single pass over nested windows, which costs as much as its largest."""
    shares: Mapping[str, float] = {}
    """The part of the amount that goes with each column."""
    stays: bool = False
    """Whether it is still paid once the view is gone."""


class Ledger(NamedTuple):
    """One cost figure of one view, split by what it takes to save each part."""

    removable: float
    """The amount that removing the view saves."""
    stays: float
    """The amount that is still paid once the view is gone."""
    pools: list[tuple[Hashable, float]]
    """Its amount in each shared pass, of which only what no other view needs is saved."""
    columns: Mapping[str, float]
    """The part of `removable` that is saved by removing each column."""

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Ledger":
        """Add entries up into what can be removed, what stays, what is pooled, and each column's part."""
        removable, stays, pools, columns = 0.0, 0.0, [], Counter[str]()
        for entry in entries:
            if entry.stays:
                stays += entry.amount
            elif entry.pool is not None:
                pools.append((entry.pool, entry.amount))
            else:
                removable += entry.amount
                columns.update({name: entry.amount * share for name, share in entry.shares.items()})
        return cls(removable, stays, pools, columns)


Ledgers = Mapping[str, Ledger]
"""One view's known ledgers, each under a figure of `Cost` or, for dollars, the step that stops them."""


@dataclass(frozen=True)
class Prices:
    """Each view's cost, and the arithmetic of what any changes to them would save."""

    costs: Mapping[str, Cost]
    totals: Totals
    columns: Mapping[str, Collection[str]]
    ledgers: Mapping[str, Ledgers]
    notes: list[str] = field(default_factory=list)
    reprice: Callable[[str, timedelta | None, bool], Ledgers] | None = None
    """A view's ledgers at another cadence, or run incrementally. It remembers its answers."""
    rereaders: Mapping[str, Stops] = field(default_factory=dict)
    """The views that could be run incrementally, each with the job that reads everything again."""
    digests: Mapping[FeatureRef, str] = field(default_factory=dict)
    """Columns with one digest hold the same values."""
    jobs: Mapping[str, list[UpstreamJob]] = field(default_factory=dict)
    daily_rows: DailyRows = field(default_factory=dict)

    def total(
        self,
        views: Collection[str] = frozenset(),
        columns: Collection[FeatureRef] = frozenset(),
        every: Mapping[str, timedelta] | None = None,
    ) -> float:
        """Return the cost that is left without these views and columns. An unknown cost counts as 0.

        The views in `every` run at that cadence.
        """
        ledgers = self._rescheduled(every or {}, ())
        return _left(self.totals.objective, ledgers, self._gone(views, columns), columns)

    def saving(
        self,
        views: Collection[str] = frozenset(),
        columns: Collection[FeatureRef] = frozenset(),
        every: Mapping[str, timedelta] | None = None,
        incremental: Collection[str] = frozenset(),
    ) -> Saving:
        """Return what the changes that `total` takes would save, in each figure.

        The views in `incremental` read each row only once. A figure is None where it is known for none of
        the views that are touched.
        """
        gone, ledgers = self._gone(views, columns), self._rescheduled(every or {}, incremental)
        touched = {*views, *(column.view for column in columns), *(every or ()), *incremental}

        def saved(figure: str) -> float | None:
            if not any(figure in self.ledgers.get(view, ()) for view in touched or self.ledgers):
                return None
            return _left(figure, self.ledgers) - _left(figure, ledgers, gone, columns)

        objective, whole = saved(self.totals.objective), self.total()
        return Saving(
            share=objective / whole if objective is not None and whole else None,
            rows_scanned=saved("rows_scanned"),
            rows_per_month=saved("rows_per_month"),
            monthly_usd=saved("monthly_usd"),
            usd_by_stop={stop: usd for stop in get_args(Stops) if (usd := saved(stop)) is not None},
        )

    def _rescheduled(
        self, every: Mapping[str, timedelta], incremental: Collection[str]
    ) -> Mapping[str, Ledgers]:
        """Return the ledgers, with these views at another cadence or run incrementally."""
        if not self.reprice or not (every or incremental):
            return self.ledgers
        changed = {
            view: self.reprice(view, every.get(view), view in incremental) for view in (*every, *incremental)
        }
        return {**self.ledgers, **changed}

    def _gone(self, views: Collection[str], columns: Collection[FeatureRef]) -> Collection[str]:
        """Return these views, and those that lose their last column."""
        lost = Counter(column.view for column in columns)
        return {*views, *(view for view, count in lost.items() if count == len(self.columns.get(view, ())))}


def _left(
    figure: str,
    ledgers: Mapping[str, Ledgers],
    gone: Collection[str] = (),
    columns: Collection[FeatureRef] = (),
) -> float:
    """Return what remains of one figure over all views, without the `gone` views and these columns."""
    total, pools = 0.0, dict[Hashable, float]()
    for view, figures in ledgers.items():
        if ledger := figures.get(figure):
            total += ledger.stays
            if view not in gone:
                total += ledger.removable
                for pool, amount in ledger.pools:
                    pools[pool] = max(pools.get(pool, 0), amount)
    # Sorted, since the order of a set would change the last digits from one run to the next.
    for feature in sorted(columns):
        if feature.view not in gone and (ledger := ledgers.get(feature.view, {}).get(figure)):
            total -= ledger.columns.get(feature.column, 0)
    return max(total + sum(pools.values()), 0.0)


def evenly(columns: Collection[str]) -> dict[str, float]:
    """Return an equal share for each column."""
    return {column: 1 / len(columns) for column in columns}


def given_prices(
    costs: Mapping[str, float | None],
    columns: Mapping[str, Sequence[str]],
    every: Mapping[str, timedelta] | None = None,
) -> Prices:
    """Return prices from costs in the caller's unit. Where no view has a cost, each counts 1.

    The cost of a view in `every` is taken to be in proportion to its runs.
    """
    runs = {view: MONTH / interval for view, interval in (every or {}).items()}
    known = {view: float(cost) for view in columns if (cost := costs.get(view)) is not None}
    amounts = known or dict.fromkeys(columns, 1.0)
    unknown = [view for view in columns if view not in amounts]

    def ledgers(view: str, every: timedelta | None = None, _incremental: bool = False) -> Ledgers:
        """Return a view's given cost, scaled to the schedule `every` and split evenly over its columns."""
        if view not in amounts:
            return {}
        amount = amounts[view] * (MONTH / every / runs[view] if every and view in runs else 1)
        return {"given": Ledger.of([Entry(amount, shares=evenly(columns[view]))])}

    return Prices(
        costs={view: Cost(given=known.get(view), runs_per_month=runs.get(view)) for view in columns},
        totals=Totals(objective="given"),
        columns=columns,
        ledgers={view: ledgers(view) for view in amounts},
        reprice=ledgers,
        notes=[f"No cost was given for {', '.join(unknown)}, so savings leave that out."] if unknown else [],
    )
