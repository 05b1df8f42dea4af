"""The sentence that opens a report, and the caveats that go with it."""

import calendar
from collections.abc import Mapping

from featcost_plugin.phrases import compact, listing, plural, usd
from featcost_plugin.report import money
from featcost_plugin.report.trims import all_trims
from featcost_plugin.result import Confirmation, Report
from featcost_plugin.result.saved_model import SavedModel
from featcost_plugin.wording.losses import against_margin, worst


def headline(report: Report, standings: Mapping[str, int]) -> str:
    """Return the report's first sentence. `standings` counts the views by where they stand."""
    if not report.views:
        return f"{report.project} has no feature views: run `feast apply` first."
    if report.command == "price":
        return _priced(report)
    opening = _checked(report) if report.command == "check" else _audited(report, standings)
    return "What-if, not a plan. " * bool(report.what_if) + opening


def caveats(report: Report) -> list[str]:
    """Return what limits every loss in a report: a stand-in, a transformed target, and unseen months."""
    scales = (
        target_note(model.name, model.saved_model) for model in report.shown_models if not model.problem
    )
    return [*filter(None, [_stand_ins(report), *scales, _unseen(report)])]


def target_note(model: str, saved: SavedModel | None) -> str:
    """Say on which transform of its target a model is judged, if on any."""
    if not (saved and saved.target):
        return ""
    return f"{model} is retrained and judged on {saved.target}, which is what {saved.source} predicts."


def _audited(report: Report, standings: Mapping[str, int]) -> str:
    """Return an audit's headline: how many views it retires and trims, or else why it retires none."""
    retired, views = (report.retirement or Confirmation()).views, plural(len(report.views), "view")
    trimmed = {name for name, trim in all_trims(report) if trim.counted}
    further = " further" * ("planned" in standings)
    changed = {*retired, *trimmed}
    if report.owner and any(view.owner != report.owner for view in report.views if view.name in changed):
        parts = [
            f"{verb} {len(names)}" for verb, names in [("retires", retired), ("trims", trimmed)] if names
        ]
        return f"Of {views} that you own or read, the plan {listing(parts)}{_gain(report)}"
    if retired:
        return f"Retire {len(retired)} of {views}{f' and trim {len(trimmed)}' * bool(trimmed)}{_gain(report)}"
    if trimmed:
        return f"Retire no{further} view, but trim {len(trimmed)} of {views}{_gain(report)}"
    tally = listing([f"{number} {word}" for word, number in standings.items()])
    if report.retirement and report.retirement.other_views:
        return f"None of these views is confirmed safe to retire: {tally}."
    return f"No{further} view is confirmed safe to retire: {tally or 'none was judged'}."


def _gain(report: Report) -> str:
    """Return the end of the headline, which says what the plan saves."""
    saving = money.saved(report, report.saving)
    return f" to save {saving}." if report.saving.share else "."


def _stand_ins(report: Report) -> str:
    """Name the models for which a built-in learner did the judging, if there are any."""
    names = [model.name for model in report.shown_models if model.stand_in and not model.problem]
    if not names:
        return ""
    whose = f" for {listing(names, 3)}" * (len(report.models) > 1)
    return f"A stand-in was retrained{whose}, not your own model."


def _unseen(report: Report) -> str:
    """Name the months of the year that the labels never reach, if there are any."""
    short = [model for model in report.shown_models if model.unseen_months and not model.problem]
    months = sorted({month for model in short for month in model.unseen_months})
    if not months:
        return ""
    whose = f" of {listing([model.name for model in short], 3)}" * (len(report.models) > 1)
    names = listing([calendar.month_name[month] for month in months], 12)
    alike = all(model.unseen_months == short[0].unseen_months for model in short)
    return f"The labels{whose} span under a year, so {names} went unseen{' by one or more' * (not alike)}."


def _priced(report: Report) -> str:
    """Say what the views cost a month, and which would save most."""
    totals, dearest = report.totals, report.views[0]
    amounts = [usd(totals.monthly_usd)] * (money.in_dollars(report) and totals.monthly_usd is not None)
    amounts += [f"{compact(totals.rows_per_month)} rows"] * (totals.rows_per_month is not None)
    views = plural(len(report.views), "view")
    if not amounts:
        return f"The monthly cost of {views} is unknown."
    sentence = f"A month of {views} costs {listing(amounts)}"
    if unpriced := sum(getattr(view.cost, totals.objective) is None for view in report.views):
        sentence += f", not counting {unpriced} of unknown cost"
    if len(report.views) > 1 and dearest.saving.share:
        sentence += f"; removing {dearest.name} would save the most: {money.saved(report, dearest.saving)}"
    trimmed = money.saved(report, report.saving) if report.saving.share else ""
    return f"{sentence}.{f' Trims would save {trimmed}.' * bool(trimmed)}"


def _checked(report: Report) -> str:
    """Return the headline of `featcost check`: that it passed and what it saves, or what failed it."""
    retirement = report.retirement or Confirmation()
    passing = listing([*retirement.views, *retirement.columns], 3)
    if report.passed:
        displaced = report.timeline.displaced if report.timeline else None
        but = f", but takes {plural(len(displaced.views), 'other view')} out of the plan" if displaced else ""
        return f"The check passed{but}: retire {passing}{_gain(report)}"
    if not (failed := retirement.failed_losses):
        unjudged = listing(report.unconfirmed, 3) or "this set"
        return f"The check did not pass: {unjudged} cannot be judged."
    tested = retirement.ladder[0]
    names = [*tested.views, *tested.columns]
    without = listing(names, 3) + " together" * (len(names) > 1)
    return f"The check did not pass: without {without}, {against_margin(worst(failed))}."
