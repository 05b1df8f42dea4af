"""The tables of views: a short one of verdicts for the screen, and a wide one of costs."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from featcost_plugin.phrases import compact, count, listing, percent, usd
from featcost_plugin.report import money, trims
from featcost_plugin.report.blocks import TextTable
from featcost_plugin.report.standing import held
from featcost_plugin.result import Report, ViewResult

MAX_EXACT = 10_000_000
"""Larger counts are rounded in the table of views, and given in full in each view's price."""


def _exact(value: float | None) -> str:
    """Format a count in full, unless it is too long for a table."""
    return count(value) if value is None or value < MAX_EXACT else compact(value)


# Cost's field, its heading and its format.
_COST_COLUMNS: list[tuple[str, str, Callable[[Any], str]]] = [
    ("given", "Cost", _exact),
    ("rows_scanned", "Rows a run", _exact),
    ("bytes_per_entity", "Bytes an entity", _exact),
    ("rows_per_month", "Rows a month", compact),
    ("monthly_usd", "USD a month", usd),
]
_WHOLES = {
    "monthly_usd": "the monthly total",
    "rows_per_month": "all rows a month",
    "given": "the total cost",
}


def verdict_table(report: Report) -> TextTable:
    """Return the short table of views: each one's verdict, what its removal saves, and any trims."""
    rows = [
        [
            view.name,
            report.standing_of(view) or "-",
            money.cell(report, view.saving),
            ", ".join(map(trims.in_brief, report.trims_of(view))),
        ]
        for view in report.views
    ]
    header = ["View", "Verdict", "Removal saves", "Trim"][: 4 if any(row[-1] for row in rows) else 3]
    return TextTable(header, [row[: len(header)] for row in rows], right=[2], can_narrow=False)


def _known_costs(report: Report) -> list[tuple[str, str, Callable[[Any], str]]]:
    """Return the cost columns that any view has a figure for.

    What the search minimised comes first, since a narrow terminal drops columns from the end.
    """
    headings = {"monthly_usd": "USD at default rates"} if money.at_default_rates(report) else {}
    known = [
        (field, headings.get(field, heading), show)
        for field, heading, show in _COST_COLUMNS
        if any(getattr(view.cost, field) is not None for view in report.views)
    ]
    return sorted(known, key=lambda column: column[0] != report.totals.objective)


def _priced_as(view: ViewResult) -> str:
    """Return a view's cost model, or its kind where none applies."""
    model = None if money.is_at_request_time(view) else view.cost.cost_model
    return model or view.kind.replace("_", " ")


def cost_table(report: Report) -> TextTable:
    """Return the table of each view's verdict or cost model, its saving and its costs."""
    views = report.views
    columns = {"View": [view.name for view in views]}
    if report.command == "price":
        columns["Priced as"] = [_priced_as(view) for view in views]
    else:
        columns["Verdict"] = [report.standing_of(view) or "-" for view in views]
    columns["Saves"] = [percent(view.saving.share) for view in views]
    costs = [money.with_average_run(view.cost) for view in views]
    for field, heading, show in _known_costs(report):
        columns[heading] = [show(getattr(cost, field)) for cost in costs]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)), right=range(2, len(columns)))


def legend(report: Report) -> list[str]:
    """Explain the columns of the table of costs."""
    lines = [f"Saves: the share of {_WHOLES[report.totals.objective]} that goes with this view alone."]
    if any(money.partly_saved(report, view) for view in report.views):
        lines[0] += " The fixed or shared part of its cost stays."
    costs = [money.with_average_run(view.cost) for view in report.views]
    if any(cost.cost_model == "streaming" and cost.rows_scanned is not None for cost in costs):
        lines.append(
            "As streaming, rows a month count events, and rows a run are what a first batch run would read."
        )
    headings = defaultdict(list)
    for field, heading, _ in _known_costs(report):
        bases = {money.bases(cost)[field] for cost in costs if field in cost.basis}
        if bases:
            basis = "a mix of " * (len(bases) > 1) + listing(sorted(bases))
            headings[basis].append(heading.replace("Rows", "rows").replace("Bytes", "bytes"))
    if known := [f"{basis} for {listing(names)}" for basis, names in sorted(headings.items(), reverse=True)]:
        lines.append(f"The figures are {'; '.join(known)}.")
    if any(held(report, view) for view in report.views):
        lines.append("Weeks share most of their data, so a repeated verdict is not independent proof.")
    return lines if report.views else []
