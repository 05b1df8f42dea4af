"""One view's verdict, price and evidence."""

from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.phrases import listing
from featcost_plugin.report import details, glossary, money
from featcost_plugin.report.blocks import Document, Headline, Section
from featcost_plugin.report.decision import two_sets_warning
from featcost_plugin.report.output import print_as
from featcost_plugin.report.standing import alarms_of, standing
from featcost_plugin.report.summary import context
from featcost_plugin.report.suspicions import suspicions
from featcost_plugin.result import Report, ViewResult
from featcost_plugin.result.lifecycle import Timeline


def show_view(report: Report, name: str, format: str, audit: Report | None = None) -> None:
    """Print all that a run says of one view, or raise if the run has no such view.

    `audit` is the last audit, where `report` is a later check that did not name the view.
    """
    views = {view.name: view for view in report.views}
    if name not in views:
        raise FeatcostError(f"The latest run has no view '{name}'. {suggest(name, views)}")
    view, status = views[name], standing(report, views[name])
    fields = {
        "format_version": 1,
        **view.model_dump(mode="json"),
        "standing": status.word,
        "reason": status.reason,
    }
    print_as(format, _document(report, view, audit), fields)


def _document(report: Report, view: ViewResult, audit: Report | None) -> Document:
    """Return one view's verdict, reason, price and evidence as blocks, with the terms that they use."""
    name, status = view.name, standing(report, view)
    headline = f"{name}: {status.word}. {glossary.STANDINGS.get(status.word, '')}"
    saving = money.saved(report, view.saving)
    about = [
        view.description,
        view.owner and f"Its owner is {view.owner}.",
        f"It is read by {listing(view.consumers) or 'nothing that is registered'}.",
        saving and f"Removing it alone would save {saving}.",
        *view.cost.notes,
        f"From {', '.join(context(report))}.",
    ]
    timeline = report.timeline or Timeline()
    sections = [
        Section("Alarm", alarms_of(report, name)),
        Section("Why", [*filter(None, [status.reason, _last_audit(audit, name) if audit else ""])]),
        Section("Warning", two_sets_warning(report) if status.word == "retire" else []),
        Section(f"Since run {timeline.previous_run}", [c.text for c in timeline.changes if c.view == name]),
        suspicions(report, name),
        Section("The view", [*filter(None, about)]),
        *details.view_details(report, view),
    ]
    return Document([Headline(headline), *sections, Section("Terms", glossary.used_in(sections))])


def _last_audit(audit: Report, name: str) -> str:
    """Quote the reason that the last audit gave for this view."""
    reasons = (standing(audit, view).reason for view in audit.views if view.name == name)
    return next((f"The last audit found: {reason}" for reason in reasons if reason), "")
