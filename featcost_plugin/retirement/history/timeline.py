"""How the latest run differs from those before it: its changes, its trends and how long verdicts held."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import takewhile

from featcost_plugin import phrases
from featcost_plugin.changes import parse_view_or_feature
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Saving, Trim
from featcost_plugin.result.evidence import Rung
from featcost_plugin.result.lifecycle import Cause, Change, Displaced, Point, Timeline
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.advised import (
    Retirement,
    Retirements,
    last_audit,
    models_reading,
    newest_set_run,
    retirements_by_run,
    trim_changes,
)
from featcost_plugin.retirement.history.causes import causes
from featcost_plugin.retirement.history.what_if import without_what_ifs

COST_JUMP = 0.25
TREND_RUNS = 52
_ORDER = ("withdrawn", "new_retire", "verdict", "cost", "added", "removed")

_ViewByRun = list[tuple[Run, ViewResult]]
"""One view in each run that lists it, oldest first."""


def timeline(runs: Sequence[Run]) -> Timeline:
    """Compare the last of these runs with the real runs before it."""
    real_runs = without_what_ifs(runs)
    if runs[-1].report.what_if:
        return Timeline(run=runs[-1].number, planned=timeline(real_runs).planned if real_runs else {})
    *earlier, run = runs = real_runs
    retiring = retirements_by_run(runs)
    withdrawn = {
        past_run.number: before.keys() - after.keys()
        for past_run, before, after in zip(runs, retiring, retiring[1:], strict=False)
    }
    seen: dict[str, _ViewByRun] = {view.name: [] for view in run.report.views}
    for past_run in runs:
        for view in past_run.report.views:
            if view.name in seen:
                seen[view.name].append((past_run, view))
    why = causes(earlier[-1].report, run.report) if earlier else []
    planned = _planned(retiring[-1], run.report)
    was_planned = _planned(retiring[-2], earlier[-1].report) if earlier else {}
    left = [retiring[-1][name] for name in was_planned.keys() - planned.keys() if name in retiring[-1]]
    trims, saving = _advice_before_failed_checks(runs, planned)
    return Timeline(
        run=run.number,
        trims=trims,
        saving=saving,
        trims_changed=_trims_changed(earlier, run.report),
        causes=why,
        planned=planned,
        displaced=_displaced([retirement for retirement in left if not retirement.removed], run.report),
        previous_run=earlier[-1].number if earlier else None,
        changes=sorted(
            _changes(earlier, run, seen, why, *retiring[-2:]), key=lambda change: _ORDER.index(change.kind)
        ),
        weeks_held={name: _weeks_held(past, withdrawn) for name, past in seen.items() if past[-1][1].verdict},
        trends={name: [_point(*sighting) for sighting in past[-TREND_RUNS:]] for name, past in seen.items()},
    )


def runs_about(runs: Sequence[Run], view: str) -> tuple[int | None, int | None]:
    """Return the numbers of the runs that explain a view: the latest, and the last audit or else None.

    What-ifs are left out. The audit is given only if the latest run is a check that did not judge the view.
    """
    runs = without_what_ifs(runs)
    if not runs:
        return None, None
    judged = any(result.name == view and result.verdict for result in runs[-1].report.views)
    audit = last_audit(runs) if runs[-1].report.command == "check" and not judged else None
    return runs[-1].number, audit.number if audit else None


def _planned(retiring: Retirements, report: Report) -> dict[str, int]:
    """Return the views in the plan as of this report, each with the run that confirmed it."""
    newest = newest_set_run(retiring)
    return {
        name: retirement.run.number
        for name, retirement in sorted(retiring.items())
        if not retirement.removed and not (retirement.run.number < newest and models_reading(report, name))
    }


def _advice_before_failed_checks(
    runs: Sequence[Run], planned: Mapping[str, int]
) -> tuple[dict[str, list[Trim]] | None, Saving | None]:
    """Return the last audit's trims and saving, where nothing but failed checks has happened since."""
    checks = [*takewhile(lambda report: report.passed is False, (run.report for run in reversed(runs)))]
    if not 0 < len(checks) < len(runs):
        return None, None
    audit = runs[-len(checks) - 1].report
    then, now = audit.fingerprints, checks[0].fingerprints
    is_same = (then.registry, then.settings) == (now.registry, now.settings)
    if audit.command != "audit" or not is_same or {*planned} != {*(audit.retirement or Confirmation()).views}:
        return None, None
    failed = {parse_view_or_feature(name) for check in checks for name in check.unconfirmed}
    advised = {view.name: view_trims for view in audit.views if (view_trims := audit.trims_of(view))}
    trims = {
        name: kept
        for name, view_trims in advised.items()
        if (kept := [trim for trim in view_trims if failed.isdisjoint(trim_changes(name, trim).columns)])
    }
    return trims, audit.saving if trims == advised else None


def _trims_changed(earlier: Sequence[Run], now: Report) -> list[str]:
    """Return the views whose advised trims differ from those of the last audit."""
    if now.command != "audit" or not (audit := last_audit(earlier)):
        return []
    before, after = (
        {
            view.name: {(trim.kind, trim.every_days, *sorted(trim.columns)) for trim in report.trims_of(view)}
            for view in report.views
        }
        for report in (audit.report, now)
    )
    return [name for name, trims in after.items() if trims != before.get(name, set())]


def _displaced(left: Sequence[Retirement], report: Report) -> Displaced | None:
    """Return the views that a newer set pushed out of the plan, with any test that both sets failed."""
    if not left:
        return None
    then = max((retirement.run for retirement in left), key=lambda run: run.number)
    names = sorted(retirement.view.name for retirement in left)
    before = then.report.retirement or Confirmation()
    checked = (report.retirement or Confirmation()).views
    added = [
        Rung(views=sorted([*before.views, view.name]), saving=None, losses=[view.loss], passed=False)
        for view in then.report.views
        if view.loss and not view.loss.passed and then.report.command == "audit"
    ]
    failed = (
        rung
        for rung in [*before.ladder, *added]
        if rung.passed is False and rung.every_days == {} and {*rung.views} <= {*names, *checked}
    )
    return Displaced(views=names, run=then.number, saving=before.saving, conflict=next(failed, None))


def _point(run: Run, view: ViewResult) -> Point:
    """Return a view's verdict and cost in one run, as a point of its timeline."""
    return Point(
        run=run.number,
        at=run.at,
        verdict=view.verdict,
        rows_per_month=view.cost.rows_per_month,
        monthly_usd=view.cost.monthly_usd,
    )


def _weeks_held(seen: _ViewByRun, withdrawn: Mapping[int, set[str]]) -> int:
    """Count the weeks of new labels through which a view's verdict has held. A rerun adds none."""
    run, view = seen[-1]
    first = last = run.report.data_until
    for earlier, then in reversed(seen):
        if then.verdict == view.verdict:
            first = earlier.report.data_until or first
        elif (then.verdict and earlier.report.command == "audit") or view.name in withdrawn[earlier.number]:
            break
    return max((last - first) // timedelta(weeks=1), 0) if first and last else 0


def _lasting_verdict(run: Run, view: ViewResult) -> str | None:
    """Return a view's verdict, or None in a failed check, which speaks of one set and not of each view."""
    about_the_set = run.report.passed is False and view.verdict in ("keep", "inconclusive", "retire")
    return None if about_the_set else view.verdict


def _changes(
    earlier: Sequence[Run],
    run: Run,
    seen: Mapping[str, _ViewByRun],
    why: Sequence[Cause],
    before: Retirements,
    after: Retirements,
) -> Iterator[Change]:
    """Yield what changed for each view since the earlier runs."""
    if not earlier:
        return
    previous = {view.name: view for view in earlier[-1].report.views}
    since = f", after a change to the {phrases.listing([cause.kind for cause in why])}" if why else ""
    for view in run.report.views:
        name, now = view.name, _lasting_verdict(run, view)
        past = ((sighting[0].number, _lasting_verdict(*sighting)) for sighting in reversed(seen[name][:-1]))
        judged_in, was = next((judgement for judgement in past if judgement[1]), (None, None))
        if name in before and name in previous and name not in after:
            state = f"it is now {view.verdict}" if view.verdict else "a check of its columns failed"
            lost = "confirmed" if view.verdict == "inconclusive" else "safe to retire"
            line = f"{name} is no longer {lost}{since}: {state}."
            if (before[name].run.report.command, run.report.command, since) == ("check", "audit", ""):
                line = f"{name} leaves the plan: a check had confirmed it, and this audit chose another set."
            yield Change(kind="withdrawn", view=name, text=line)
        elif name in after and name not in before:
            line = f"{name} can now be retired{since}."
            if run.report.command == "check":
                line = f"{name} joins the plan, since this check passed."
            yield Change(kind="new_retire", view=name, text=line)
        elif name not in previous:
            yield Change(kind="added", view=name, text=f"{name} is new in the registry.")
        elif name in after and was == "retire" and now not in (None, was):
            yield Change(
                kind="verdict", view=name, text=f"{name} is being retired; `featcost plan` has its next step."
            )
        elif name not in after and was and now not in (None, was):
            when = f" in run {judged_in}, which last judged it," * (judged_in != earlier[-1].number)
            line = f"{name} went from {was}{when} to {now}{since}."
            if (was, now) == ("keep", "inconclusive") and after.keys() < before.keys():
                line += " Fewer views are retired now, so more stay that may cover for it."
            elif (was, now) == ("inconclusive", "keep") and after.keys() > before.keys():
                line += " More views are retired now, so fewer stay that may cover for it."
            yield Change(kind="verdict", view=name, text=line)
        if name in previous:
            yield from _cost_jump(previous[name], view, run.report.totals.objective, since)
    for name in sorted(previous.keys() - seen.keys()):
        yield Change(kind="removed", view=name, text=f"{name} has left the registry.")


def _cost_jump(then: ViewResult, now: ViewResult, objective: str, since: str) -> Iterator[Change]:
    """Yield any large move in the cost that the search minimises: dollars, or else rows."""
    in_dollars = objective == "monthly_usd"
    old, new = (view.cost.monthly_usd if in_dollars else view.cost.rows_per_month for view in (then, now))
    show, unit = (phrases.usd, "a month") if in_dollars else (phrases.compact, "rows a month")
    if old is not None and new is not None and abs(new - old) > COST_JUMP * old:
        moved = f"{'rose' if new > old else 'fell'} from {show(old)} to {show(new)} {unit}"
        yield Change(kind="cost", view=now.name, text=f"The cost of {now.name} {moved}{since}.")
