"""Where each view stands, and why. Every part of every format takes it from here."""

import shlex
from dataclasses import dataclass

from featcost_plugin.phrases import plural
from featcost_plugin.result import Report, ViewResult
from featcost_plugin.result.evidence import Loss


@dataclass(frozen=True)
class Standing:
    """The word that a report shows for one view, and why."""

    word: str
    """A key of `glossary.STANDINGS`, or nothing in a price list."""
    reason: str = ""
    loss: Loss | None = None
    """The loss that decided it."""


def planned(report: Report) -> dict[str, int]:
    """Return the report's views that are in the plan, each with the run that confirmed it."""
    runs = report.timeline.planned if report.timeline else {}
    return {view.name: runs[view.name] for view in report.views if view.name in runs}


def standing(report: Report, view: ViewResult) -> Standing:
    """Return the word that is shown for a view, with its reason and its loss.

    The word is this run's verdict, or `planned` where an earlier `retire` still holds.
    """
    timeline, word = report.timeline, report.standing_of(view) or ""
    if timeline and word == "planned":
        since = {
            "inconclusive": "This check tried it in another set, which changes nothing for it.",
            "blocked": "The models have begun to leave it.",
            "unclaimed": "No model reads it any more.",
        }.get(view.verdict or "", "")
        run = timeline.planned[view.name]
        return Standing(word, f"Run {run} confirmed that it can go, and that stands. {since}".strip())
    if view.verdict:
        return Standing(word, view.reason or "", None if view.reason_code == "set_failed" else view.loss)
    if timeline and timeline.displaced and view.name in timeline.displaced.views:
        why = (
            f"It left the plan: run {timeline.displaced.run} confirmed it, but not beside the checked views."
        )
        return Standing(word, why)
    return Standing(word)


def held(report: Report, view: ViewResult) -> str:
    """Say for how long the view's verdict has stood, or nothing while it is new."""
    weeks = report.timeline.weeks_held.get(view.name, 0) if report.timeline else 0
    is_held = weeks and view.verdict == standing(report, view).word
    return f"same verdict for {plural(weeks, 'week')}" if is_held else ""


def named(report: Report, word: str) -> list[str]:
    """Return the names of the views that the report shows under this word, such as "retire" or "planned"."""
    return [view.name for view in report.views if report.standing_of(view) == word]


def alarms_of(report: Report, name: str) -> list[str]:
    """Return the alarms whose subject is this view."""
    return [alarm.text for alarm in report.alarm_details if alarm.view == name]


def command(verb: str, *names: str) -> str:
    """Return a featcost command line that is safe to paste into a shell."""
    return shlex.join(["featcost", verb, *names])
