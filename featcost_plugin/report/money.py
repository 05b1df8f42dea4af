"""Costs and savings in the one unit that a report leads with."""

from math import isclose

from featcost_plugin.phrases import compact, percent, usd
from featcost_plugin.result import Report, ViewResult
from featcost_plugin.result.cost import Cost, Saving, Trim


def in_dollars(report: Report) -> bool:
    """Return whether the report counts in dollars, and not in rows or a caller's unit."""
    return report.totals.objective == "monthly_usd"


def at_default_rates(report: Report) -> bool:
    """Return whether the report's dollars rest on neither a bill nor the user's rates."""
    source = report.totals.dollars_from
    return source == "defaults" if source else not in_dollars(report)


def unit(report: Report) -> str:
    """Return the name of the unit that the search minimised."""
    units = {"monthly_usd": "USD a month", "rows_per_month": "Rows a month", "given": "Cost"}
    return units[report.totals.objective]


def amount(report: Report, value: float | None) -> str:
    """Format a cost in the report's unit."""
    return usd(value) if in_dollars(report) else compact(value)


def is_at_request_time(view: ViewResult) -> bool:
    """Return whether a view is computed for each request, and so has no runs of its own."""
    return view.kind == "on_demand" and not view.cost.rows_per_month


def with_average_run(cost: Cost) -> Cost:
    """Return the cost with a batch view's `rows_scanned` set to the rows of an average run.

    The result's figure is of one run, and with no known cadence of Feast's first, which reads a whole ttl.
    """
    if cost.cost_model != "batch" or not cost.runs_per_month or cost.rows_per_month is None:
        return cost
    rows = cost.rows_per_month / cost.runs_per_month
    if cost.rows_scanned is None or isclose(rows, cost.rows_scanned, rel_tol=0.005):
        return cost
    basis = "assumed" if cost.basis.get("runs_per_month") == "assumed" else "estimated"
    return cost.model_copy(update={"rows_scanned": rows, "basis": {**cost.basis, "rows_scanned": basis}})


def bases(cost: Cost) -> dict[str, str]:
    """Return how each figure was come by, with a cadence from the settings told from what was measured.

    The result calls both measured, but only the settings can make the cadence of a running view so.
    """
    words: dict[str, str] = dict(with_average_run(cost).basis)
    if cost.cost_model == "batch" and cost.runs_per_month and words.get("runs_per_month") == "measured":
        words["runs_per_month"] = "declared"
        if words.get("rows_per_month") == "measured":
            words["rows_per_month"] = "measured × declared"
    return words


def partly_saved(report: Report, view: ViewResult) -> str:
    """Say how much of a view's cost its removal saves, unless that is all of it."""
    saving, cost = view.saving.monthly_usd, view.cost.monthly_usd
    if not in_dollars(report) or saving is None or not cost or saving > 0.99 * cost:
        return ""
    return f"Saves {usd(saving)} of its {usd(cost)}: the rest is fixed or shared"


def cell(report: Report, saving: Saving) -> str:
    """Format a saving for a table: dollars a month if the report counts in those, or else a share."""
    if saving.share == 0:
        return "none"
    has_dollars = in_dollars(report) and saving.monthly_usd is not None
    return f"{usd(saving.monthly_usd)}/mo" if has_dollars else percent(saving.share)


def saved(report: Report, saving: Saving | Trim) -> str:
    """Word a saving, as in "$120 a month (8% of the total)". An unknown one gives no words."""
    if saving.share is None:
        return ""
    share = percent(saving.share)
    if in_dollars(report):
        return f"{usd(saving.monthly_usd)} a month ({share} of the total)"
    if report.totals.objective == "rows_per_month":
        return f"{share} of the rows processed ({compact(saving.rows_per_month)} fewer a month)"
    return f"{share} of the cost"
