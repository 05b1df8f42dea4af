"""Lay a report out as blocks: on one screen, or in full."""

from dataclasses import replace

from featcost_plugin.phrases import first_few, plural
from featcost_plugin.report import glossary, trims
from featcost_plugin.report.blocks import Alert, Block, Document, Headline, Paragraphs, Section
from featcost_plugin.report.choices import risks
from featcost_plugin.report.owner import owner_sections
from featcost_plugin.report.standing import command
from featcost_plugin.report.summary import Summary, summarize
from featcost_plugin.report.views import verdict_table
from featcost_plugin.result import Report

MAX_VIEWS = 20
MAX_ALERTS = 3
_MORE = "`--verbose` shows {} more."


def screen(report: Report) -> Document:
    """Return the decision on one screen, which grows by a line for each view up to `MAX_VIEWS`."""
    summary = summarize(report)
    if summary.is_quiet:
        stand_in = " A stand-in judged." * any(model.stand_in for model in report.models)
        line = f"featcost audit, {summary.context[-1]}: nothing changed, and nothing to do.{stand_in}"
        return Document([Headline(line)])
    views = summary.views if report.command == "price" else verdict_table(report)
    owner = ["--owner", report.owner] if report.owner else []
    again = command("price" if report.command == "price" else "report", *owner, "--verbose")
    rest = max(len(views.rows) - MAX_VIEWS, 0)
    more = f"{plural(rest, 'more view')} would each save less. " * bool(rest)
    more += f"`{again}` has the rest"
    more += "." if report.command == "price" else "; `featcost explain VIEW` has one view."
    news = [f"{summary.changes.title}: {' '.join(summary.changes.lines)}"] * bool(summary.changes)
    failed = [view for view in report.views if view.name in report.unconfirmed]
    # The others only repeat the loss of the whole set, which the headline gives.
    to_blame = [view for view in failed if view.reason_code != "set_failed"] or failed[:1]
    why = [f"{view.name}: {summary.standings[view.name].reason}" for view in to_blame]
    short = replace(
        summary,
        alarms=first_few(summary.alarms, MAX_ALERTS, _MORE),
        caveats=[*first_few(why, MAX_ALERTS, _MORE), *summary.caveats, *news],
        notes=first_few(summary.notes, MAX_ALERTS, _MORE),
        changes=Section(""),
    )
    table = replace(views, rows=views.rows[:MAX_VIEWS])
    has_repo = report.views and report.totals.objective != "given"
    return Document([*_decision(report, short), table, Paragraphs([more] if has_repo else [], is_aside=True)])


def report_document(report: Report) -> Document:
    """Return the whole report: the decision and every view, with the reasons and the bill as folds."""
    summary, views = summarize(report), report.views
    table = summary.views
    if any(view.owner for view in views):
        rows = [[*row, view.owner] for row, view in zip(table.rows, views, strict=True)]
        table = replace(table, header=[*table.header, "Owner"], rows=rows)
    advice = [trims.advice(report, *pair) for pair in trims.all_trims(report)]
    folds = [risks(report), Section("Trims", advice), summary.reasons, *summary.findings]
    terms = glossary.used_in([*folds, Section("", summary.choices_notes, [summary.choices, table])])
    return Document(
        [*_decision(report, summary), Section("Views", tables=[table])],
        [*folds, Section("Terms", [*summary.legend, *terms])],
        rest_is="in the HTML and JSON reports",
    )


def _decision(report: Report, summary: Summary) -> list[Block]:
    """Return the blocks that open both layouts: the choices, what is urgent or new, and what to do."""
    return [
        Headline(summary.headline, ", ".join(summary.context)),
        Alert("alarm", summary.alarms),
        summary.choices,
        *owner_sections(report),
        Paragraphs([*summary.choices_notes, *summary.caveats]),
        *summary.decision,
        Alert("note", summary.notes),
        summary.changes,
        summary.steps,
    ]
