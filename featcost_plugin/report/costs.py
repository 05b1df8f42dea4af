"""Where the cost lies: how the bill adds up, who pays, and what the other cost model would cost."""

from featcost_plugin.phrases import count, listing, percent, plural, usd
from featcost_plugin.report import money
from featcost_plugin.report.blocks import Section, TextTable
from featcost_plugin.result import Report
from featcost_plugin.result.cost import Alternative, BillSummary, Cost, RateFit

MAX_PAYERS = 10


def the_bill(report: Report) -> Section:
    """Return the section that reconciles the bill with the views' costs."""
    bill, fit = report.totals.bill, report.totals.fit
    if not bill or report.owner:  # The bill is the whole project's.
        return Section("Your bills", [_fit(fit)] if fit else [])
    rows = {
        "Billed, and stops with the views": bill.variable_usd,
        "Billed, and goes on without them": bill.fixed_usd,
    }
    lines = [_whole(bill), *_caveats(bill), *([_fit(fit)] if fit else [])]
    total = report.totals.monthly_usd or 0
    if not any(rows.values()):
        lines.append("No charge is attributed to a view. Set the bill's `tag`, `resources` or `shared`.")
    if (rest := total - sum(rows.values())) >= 0.01:
        unbilled = [view.name for view in report.views if view.cost.basis.get("monthly_usd") != "measured"]
        rows[f"Not on the bill, so estimated{f': {listing(unbilled, 3)}' * bool(unbilled)}"] = rest
    rows["Total: every saving is a share of this"] = total
    cells = [[part, f"${cost:,.2f}"] for part, cost in rows.items()]  # With cents, so that the rows add up.
    table = TextTable(["What the views cost", "USD a month"], cells, right=[1])
    return Section(f"The bill for {bill.month}", lines, [table])


def _whole(bill: BillSummary) -> str:
    """Say what the bill comes to, and how much of it belongs to no view."""
    largest = listing([f"{name}: {usd(cost)}" for name, cost in bill.largest_unattributed.items()])
    if abs(bill.unattributed_usd) < 0.01:
        return "Every charge on the bill belongs to a view."
    return (
        f"The bill itself comes to {usd(bill.monthly_usd)}: the two billed parts, and "
        f"{usd(bill.unattributed_usd)} that belongs to no view{f' ({largest})' * bool(largest)}."
    )


def _caveats(bill: BillSummary) -> list[str]:
    """Return a sentence on each way in which the figures depart from the export."""
    lines = {
        f"The export covers {percent(bill.share_covered)} of the month.": bill.share_covered < 1,
        f"{usd(bill.billed_usd)} was billed, before part months are scaled up and commitments spread.": (
            abs(bill.billed_usd - bill.monthly_usd) >= 0.01
        ),
        f"{usd(bill.other_months_usd)} for other months is left out.": abs(bill.other_months_usd) >= 0.01,
        f"These values of the tag name no view: {listing(bill.unknown_views, 5)}.": bill.unknown_views,
    }
    return [line for line, applies in lines.items() if applies]


def _fit(fit: RateFit) -> str:
    """Say how well the rates that were fitted to the bill price a view that they have not seen."""
    bills = f"{'bill' if fit.views == 1 else 'bills'} of {plural(fit.views, 'view')}"
    fitted = f"Estimates use rates fitted to the {bills}"
    if fit.median_error is None:
        return f"{fitted}, too few to tell how well they price any other."
    median, worst = percent(fit.median_error), percent(fit.worst_error)
    tried = "Tried on each of those with its own bill hidden"
    return f"{fitted}. {tried}, they were typically {median} off, and {worst} at worst."


def cost_models(report: Report) -> Section:
    """Return a price list's table of each view's cost as batch and as streaming."""
    views = [
        view for view in report.views if report.command == "price" and not money.is_at_request_time(view)
    ]
    rows = [
        _both_ways(report, view.name, view.cost, other) for view in views if (other := view.cost.alternative)
    ]
    unit = "dollars" if money.in_dollars(report) else "rows"
    lines = [f"Above its break-even runs a month, a view costs fewer {unit} as streaming."] * bool(rows)
    return Section("A month as batch and as streaming", lines, [TextTable.of(rows, right=range(1, 4))])


def _both_ways(report: Report, name: str, cost: Cost, other: Alternative) -> dict[str, str]:
    """Return one view's row in the table of cost models."""
    batch, streaming = (cost, other) if cost.cost_model == "batch" else (other, cost)
    runs, field = cost.break_even_runs_per_month, report.totals.objective
    unit = "USD" if money.in_dollars(report) else "rows"
    return {
        "View": name,
        f"Batch {unit}": money.amount(report, getattr(batch, field)),
        f"Streaming {unit}": money.amount(report, getattr(streaming, field)),
        "Break-even runs": "-" if runs is None else count(runs),
    }


def who_pays(report: Report) -> Section:
    """Return the tables of the owners and the tags that cost most, where those divide the cost at all."""
    tables, lines, field = [], [], report.totals.objective
    for heading, groups in (("Owner", report.totals.by_owner), ("Tag", report.totals.by_tag)):
        dearest = sorted(groups, key=lambda group: -(getattr(group, field, None) or 0))[:MAX_PAYERS]
        rows = [
            [group.name or "-", str(group.views), money.amount(report, getattr(group, field, None))]
            for group in dearest
        ]
        tables += [TextTable([heading, "Views", money.unit(report)], rows, right=[1, 2])] * (len(rows) > 1)
        if rest := len(groups) - len(dearest):
            lines.append(f"The JSON has {plural(rest, f'more {heading.lower()}')}.")
    return Section("Who pays", lines, tables)
