"""What an audit, a check or a price list says, worded once for the terminal, Markdown and the page."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from featcost_plugin.phrases import grouped, listing
from featcost_plugin.report import glossary
from featcost_plugin.report.advice import needs_action, next_steps
from featcost_plugin.report.blocks import Alert, Section, TextTable
from featcost_plugin.report.choices import choices_notes, choices_table
from featcost_plugin.report.costs import cost_models, the_bill, who_pays
from featcost_plugin.report.decision import effect_on_plan, two_sets_warning
from featcost_plugin.report.headline import caveats, headline
from featcost_plugin.report.standing import Standing, held, standing
from featcost_plugin.report.suspicions import suspicions
from featcost_plugin.report.views import cost_table, legend
from featcost_plugin.result import Report

MAX_NAMES = 4
_CHANGES = {
    "withdrawn": "No longer to be retired",
    "new_retire": "Newly to be retired",
    "verdict": "Now {}",
    "cost": "A jump in cost",
    "added": "New in the registry",
    "removed": "Gone from the registry",
}
_NOT_SEARCHED = {
    "binary": "Binary",
    "too_large": "Too large",
    "ignored": "Ignored by git, installed or linked to, and not named under `readers`",
}


@dataclass(frozen=True)
class Summary:
    """The parts of a report that every format shows, in words."""

    headline: str
    context: list[str]
    """The project, and which data and run this is."""
    alarms: list[str]
    choices: TextTable
    choices_notes: list[str]
    """How to read that table, and what the bolder plan does and needs."""
    caveats: list[str]
    """Whether a stand-in judged, and which months went unseen."""
    decision: list[Alert]
    """What a check or a what-if does to the plan."""
    notes: list[str]
    changes: Section
    standings: dict[str, Standing]
    tally: dict[str, int]
    views: TextTable
    """A row for each of the report's views. The name comes first, then the verdict or the cost model."""
    legend: list[str]
    reasons: Section
    steps: Section
    findings: list[Section]
    is_quiet: bool
    """Whether this audit follows another run, and has neither news nor anything to do."""


def summarize(report: Report) -> Summary:
    """Put a report into the words and tables that every format shares."""
    standings = {view.name: standing(report, view) for view in report.views}
    counts = Counter(item.word for item in standings.values())
    tally = {word: counts[word] for word in glossary.STANDINGS if counts[word]}
    problems = [
        f"{item.name} cannot be audited: {item.problem}." for item in report.shown_models if item.problem
    ]
    what_if = f"This run is a what-if, because {report.what_if}. It changes no plan and no later report."
    timeline = report.timeline
    is_repeat = report.command == "audit" and timeline and timeline.previous_run and not report.owner
    has_news = report.alarms or problems or (timeline and (timeline.changes or timeline.trims_changed))
    findings = (suspicions, the_bill, cost_models, who_pays, _model_notes, _not_searched)
    return Summary(
        headline=headline(report, tally),
        context=context(report),
        alarms=report.alarms,
        choices=choices_table(report),
        choices_notes=choices_notes(report),
        caveats=caveats(report),
        decision=[Alert("plan", effect_on_plan(report)), Alert("warning", two_sets_warning(report))],
        notes=[*([what_if] if report.what_if else []), *problems, *report.notes],
        changes=_changes(report),
        standings=standings,
        tally=tally,
        views=cost_table(report),
        legend=[*map(glossary.define, tally), *legend(report)],
        reasons=_reasons(report, standings),
        steps=next_steps(report),
        findings=[section for part in findings if (section := part(report))],
        is_quiet=bool(is_repeat and not has_news and not needs_action(report)),
    )


def context(report: Report) -> list[str]:
    """Return the phrases that tell this run from others: its command, project, dates, number and owner."""
    parts = [f"featcost {report.command}", report.project]
    if report.what_if:
        parts.append("what-if")
    if report.as_of:
        parts.append(f"as of {report.as_of:%Y-%m-%d}")
    if report.data_until:
        parts.append(f"labels until {report.data_until:%Y-%m-%d}")
    if report.timeline and report.timeline.run is not None:
        parts.append(f"run {report.timeline.run}")
    if report.owner:
        parts.append(f"for {report.owner}")
    return parts


def _changes(report: Report) -> Section:
    """Return the section on what changed since the last run, and why, with a line for each kind of change."""
    timeline = report.timeline
    if not timeline or timeline.previous_run is None:
        return Section("")
    words = report.standings
    changed = grouped(
        (_CHANGES[news.kind].format(words.get(news.view)), news.view) for news in timeline.changes
    )
    changed["Trims changed"] = [view.name for view in report.views if view.name in timeline.trims_changed]
    lines = [f"{label}: {listing(names, MAX_NAMES)}." for label, names in changed.items() if names]
    if not lines and report.command == "audit":  # What a check does to the plan is said at the top.
        lines = ["Nothing changed in the plan, and no view's cost jumped."]
    return Section(f"Since run {timeline.previous_run}", [*(cause.text for cause in timeline.causes), *lines])


def _reasons(report: Report, standings: dict[str, Standing]) -> Section:
    """Return the views' reasons, those to act on first. Views with the same reason share a line."""
    order = ["retire", "planned", "blocked", "unclaimed", "inconclusive", "keep", "unchecked", ""]
    groups = defaultdict(list)
    for view in sorted(report.views, key=lambda view: order.index(standings[view.name].word)):
        status = standings[view.name]
        reason = " ".join(view.cost.notes) if report.command == "price" else status.reason
        if reason:
            groups[", ".join(filter(None, [status.word, held(report, view)])), reason].append(view.name)
    lines = [
        f"{', '.join(names)}{f' ({state})' if state else ''}: {reason}"
        for (state, reason), names in groups.items()
    ]
    return Section("About these prices" if report.command == "price" else "Why", lines)


def _model_notes(report: Report) -> Section:
    """Return the notes on how the models were retrained. One that several share is given once."""
    models = grouped((note, model.name) for model in report.shown_models for note in model.notes)
    several = len(report.models) > 1
    return Section(
        "How the models were retrained",
        [f"{listing(names, 3)}: " * several + note for note, names in models.items()],
    )


def _not_searched(report: Report) -> Section:
    """Return what the search for readers left out."""
    lines = []
    for skipped in report.skipped:
        more = [f"{skipped.count - MAX_NAMES:,} more"] * (skipped.count > MAX_NAMES)
        lines.append(f"{_NOT_SEARCHED[skipped.reason]}: {listing([*skipped.paths[:MAX_NAMES], *more])}.")
    return Section("Not searched for readers", lines)
