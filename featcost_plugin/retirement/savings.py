"""What the steps taken so far save."""

from collections.abc import Sequence

from featcost_plugin.pricing.arithmetic import sum_or_unknown
from featcost_plugin.result import ViewResult
from featcost_plugin.result.cost import Saving
from featcost_plugin.result.plan import Realised
from featcost_plugin.retirement.history.advised import Retirement


def realised_saving(
    planned: Sequence[Retirement], stopped: Sequence[Retirement], removed: Sequence[Retirement]
) -> Realised:
    """Add up what the stopped and the removed views save a month, at the prices that confirmed them.

    Work stops with the producers, and storage is freed only at removal. `stopped` includes `removed`.
    """
    work, storage = _savings(stopped), _savings(removed)
    dollars = [
        *(None if saved.monthly_usd is None else saved.monthly_usd - _storage(saved) for saved in work),
        *map(_storage, storage),
    ]
    priced = any(retirement.view.saving.monthly_usd is not None for retirement in planned)
    return Realised(
        rows_per_month=sum_or_unknown(saved.rows_per_month for saved in work),
        monthly_usd=sum_or_unknown(dollars) if priced else None,
    )


def _storage(saving: Saving) -> float:
    """Return the dollars a month of a saving that come only once the view is removed."""
    return saving.usd_by_stop.get("removal") or 0.0


def _savings(retirements: Sequence[Retirement]) -> list[Saving]:
    """Return the joint saving of each run's whole set or, as a lower bound for a part, its views' own."""
    savings = []
    for number in sorted({retirement.run.number for retirement in retirements}):
        members = [retirement for retirement in retirements if retirement.run.number == number]
        confirmed = members[0].run.report.retirement
        if confirmed and {retirement.view.name for retirement in members} == set(confirmed.views):
            savings.append(confirmed.saving)
        else:
            savings += (own_saving(retirement.view) for retirement in members)
    return savings


def own_saving(view: ViewResult) -> Saving:
    """Return a view's saving, capped at its cost: the rest is that of the views computed from it."""
    cost, saving = view.cost, view.saving
    usd = _lesser(saving.monthly_usd, cost.monthly_usd)
    scale = usd / saving.monthly_usd if usd and saving.monthly_usd else 0.0
    rows = _lesser(saving.rows_per_month, cost.rows_per_month)
    part = rows / saving.rows_per_month if rows and saving.rows_per_month else scale
    return Saving(
        share=saving.share and saving.share * part,
        rows_per_month=rows,
        monthly_usd=usd,
        usd_by_stop={"removal": _storage(saving) * scale},
    )


def _lesser(saving: float | None, cost: float | None) -> float | None:
    """Return the saving capped at the cost, where both are known."""
    return saving if saving is None or cost is None else min(saving, cost)
