"""The result of `featcost diff`, for a terminal, as one pull-request comment or as JSON."""

import json
from collections.abc import Callable, Iterator
from itertools import groupby

from featcost_plugin.changes import FeatureRef
from featcost_plugin.phrases import compact, listing, plural, usd
from featcost_plugin.report.blocks import Alert, Block, Code, Document, Headline, Paragraphs, TextTable
from featcost_plugin.report.output import print_as
from featcost_plugin.result.diff import Diff, JudgedChange

MARK = "<!-- featcost diff -->"
"""Begins the comment, so that a workflow can find it again."""
MOST_LINES = 60
"""Of each list in the comment, of which GitHub takes 65,536 characters."""


def show_diff(diff: Diff, format: str) -> None:
    """Print the diff. Its Markdown is a pull-request comment, and there is none where nothing changed."""
    is_comment = format == "markdown"
    if is_comment and not (diff.changes or diff.drift):
        return
    if is_comment:
        print(MARK)
    blocks: list[Block] = [
        Headline("featcost: " * is_comment + _headline(diff)),
        *_tables(diff),
        Alert("fail", _faults(diff)),
        *_how_to_review(diff),
        Alert("note", [*_notes(diff)]),
    ]
    print_as(format, Document(blocks, rest_is="listed by `featcost diff`", longest_list=MOST_LINES), diff)


def _signed(value: float | None, show: Callable[[float | None], str]) -> str:
    """Format a change with its sign, as in "+$12"."""
    if not value:
        return show(value)
    sign, word = ("+", "more") if value > 0 else ("-", "less")
    size = show(abs(value))
    return f"under {size[1:]} {word}" if size.startswith("<") else sign + size


def _headline(diff: Diff) -> str:
    """Sum a diff up in a line: the change in cost, and whether it is safe."""
    if not diff.changes:
        return "No view or service differs from the registry."
    rows, money = diff.rows_per_month_change, diff.monthly_usd_change
    dollars = "" if money is None else f" ({_signed(money, usd)})"
    amount = f"{_signed(rows, compact)} rows{dollars}" if rows else _signed(money, usd)
    cost = f"{amount} a month" if rows or money else "No change in cost"
    if any(view.rows_per_month_change is None for view in diff.views):
        cost = f"{cost}, and some unknown" if rows or money else "The change in cost is unknown"
    unsafe = len(diff.failing)
    reviewed = sum(bool(change.reviewed) for change in diff.changes)
    passing = f"{plural(reviewed, 'change')} passed by review" if reviewed else "No known reader is harmed"
    safety = f"{plural(unsafe, 'change')} {'is' if unsafe == 1 else 'are'} not safe" if unsafe else ""
    return f"{cost}. {safety or passing}."


def _safety(change: JudgedChange) -> str:
    """Return a table's cell on whether a change is safe: "yes", "reviewed" or "NO"."""
    return "yes" if change.safe else "reviewed" if change.reviewed else "NO"


def _how_to_review(diff: Diff) -> list[Block]:
    """Return the lines for `featcost.yaml` that would let the failing changes pass, given a reason."""
    keys = [change.review_key for change in diff.failing if change.review_key][:MOST_LINES]
    lines = [f"  {json.dumps(key, ensure_ascii=False)}: # Why its readers are not harmed" for key in keys]
    advice = "To let a change pass that has been reviewed, add its line to `featcost.yaml` with the reason:"
    return [Paragraphs([advice]), Code("\n".join(["reviewed:", *lines]))] if keys else []


def _faults(diff: Diff) -> list[str]:
    """Return a sentence for each thing that fails the diff: the budget, and every unreviewed risk."""
    risks = [f"{change.name}: {risk.text}" for change in diff.failing for risk in change.risks]
    return [*filter(None, [diff.over_budget]), *risks]


def _notes(diff: Diff) -> Iterator[str]:
    """Yield the remarks on a diff: reviewed risks, drift, duplicated columns and its own notes."""
    for change in diff.changes:
        if change.reviewed:
            codes = listing([f"`{risk.code}`" for risk in change.risks])
            yield f"{change.name} passes by review, despite {codes}: {change.reviewed}"
    yield from diff.drift
    for view in diff.views:
        for other, features in groupby(map(FeatureRef.parse, view.duplicates), lambda feature: feature.view):
            columns = listing([feature.column for feature in features], 4)
            yield f"{view.name} duplicates {other}: both read {columns} from the same data, by the same keys."
    yield from diff.notes


def _tables(diff: Diff) -> list[TextTable]:
    """Build the tables of changed views, services and store settings."""
    views = [
        {
            "View": view.name,
            "Change": "; ".join(view.details) or view.change,
            "Rows a month": _signed(view.rows_per_month_change, compact),
            "Dollars a month": _signed(view.monthly_usd_change, usd),
            "Safe": _safety(view),
        }
        for view in diff.views
    ]
    services = [
        {"Service": service.name, "Change": service.change, "Safe": _safety(service)}
        for service in sorted(diff.services, key=lambda service: service.safe)
    ]
    store = [
        {"Settings": change.name, "Change": listing(change.details, 3), "Safe": _safety(change)}
        for change in diff.store
    ]
    return [TextTable.of(views, (2, 3), can_narrow=False), TextTable.of(services), TextTable.of(store)]
