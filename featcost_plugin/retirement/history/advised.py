"""What the recorded runs advise: the `retire` verdicts that still stand, and the latest trims.

Acting on the verdict takes it away: once a model has left a view, audits call the view `blocked` (the old
service has no audited model) or `unclaimed`, and in the end do not list it. That withdraws nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import accumulate

from featcost_plugin.changes import (
    NO_CHANGES,
    ChangeSet,
    FeatureRef,
    SlowRefresh,
    parse_view_or_feature,
    view_of,
)
from featcost_plugin.result import Report, ViewResult
from featcost_plugin.result.cost import Trim
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.what_if import without_what_ifs


@dataclass(frozen=True)
class Retirement:
    """A view, as it was in the run that confirmed it."""

    run: Run
    view: ViewResult
    removed: bool = False

    @property
    def models(self) -> set[str]:
        """The names of the models that read the view in the run that confirmed its retirement."""
        return models_reading(self.run.report, self.view.name)

    def under_way(self, report: Report) -> bool:
        """Return whether the retirement has begun: a model has left the view since it was confirmed.

        All the view's models must still be audited, and no other may have started to read it.
        """
        reading = models_reading(report, self.view.name)
        audited = {model.name for model in report.models if model.views}
        return reading < self.models <= audited


Retirements = Mapping[str, Retirement]
"""The views whose `retire` verdict stands, by name."""


def models_reading(report: Report, view: str) -> set[str]:
    """Return the names of the models that read a view in one run, directly or not."""
    return {model.name for model in report.models if view in model.views}


def without_models(runs: Sequence[Run], names: Collection[str]) -> list[Run]:
    """Return the runs as if these models had not been audited."""

    def without(report: Report) -> Report:
        return report.model_copy(update={"models": [m for m in report.models if m.name not in names]})

    return [run.model_copy(update={"report": without(run.report)}) for run in runs]


def retirements_by_run(runs: Sequence[Run]) -> list[Retirements]:
    """Return the `retire` verdicts that stand before the first of these runs, and after each."""
    nothing: Retirements = {}
    return list(accumulate(runs, retirements_after, initial=nothing))


def newest_set_run(retirements: Retirements) -> int:
    """Return the number of the newest run that confirmed a view which some model read. 0 if there is none.

    A bound on the loss holds for one set. So of the views that models still read, only that run's may go.
    """
    return max((retirement.run.number for retirement in retirements.values() if retirement.models), default=0)


def last_audit(runs: Sequence[Run]) -> Run | None:
    """Return the latest of these runs that is an audit, and not a check."""
    return next((run for run in reversed(runs) if run.report.command == "audit"), None)


def last_confirming_run(runs: Sequence[Run]) -> Run | None:
    """Return the latest audit or passed check: the run whose set of changes is the plan's."""
    return next((run for run in reversed(runs) if run.report.command == "audit" or run.report.passed), None)


@dataclass(frozen=True)
class AdvisedTrim:
    """A trim, with its view as it was in the run that advised it."""

    run: Run
    view: ViewResult
    trim: Trim

    @property
    def changes(self) -> ChangeSet:
        """What the trim changes for the view's readers: its dropped columns or its slower schedule."""
        return trim_changes(self.view.name, self.trim)

    @property
    def rests_on_labels(self) -> bool:
        """Whether it changes values that a model read, so that the run had to test it."""
        return self.trim.kind == "refresh" or (self.trim.kind == "columns" and self.trim.needs_redeploy)


def trim_changes(view: str, trim: Trim) -> ChangeSet:
    """Return what a trim changes for the view's readers. Running it incrementally changes nothing."""
    if trim.kind == "refresh":
        return ChangeSet([SlowRefresh(view, timedelta(trim.every_days or 0))])
    return ChangeSet.of(
        columns=[FeatureRef(view, column) for column in trim.columns if trim.kind == "columns"]
    )


def advised_trims(runs: Sequence[Run]) -> list[AdvisedTrim]:
    """Return the trims of the latest audit, and then those of the last check that has passed since."""
    audit, newest = last_audit(runs), last_confirming_run(runs)
    of_audit = _trims_of(audit) if audit else []
    of_check = _trims_of(newest) if newest and newest is not audit else []
    checked = {change for advised in of_check for change in advised.changes}
    return [*(advised for advised in of_audit if not advised.changes or advised.changes - checked), *of_check]


def _trims_of(run: Run) -> list[AdvisedTrim]:
    """Return the trims that one run advised."""
    return [AdvisedTrim(run, view, trim) for view in run.report.views for trim in view.advised_trims]


def advised_changes(report: Report) -> ChangeSet:
    """Return every change that one run advised: its views, its columns and its slower schedules."""
    confirmed = (plan.changes for plan in (report.retirement, report.column_advice) if plan)
    trims = (trim_changes(view.name, trim) for view in report.views for trim in view.trims)
    return ChangeSet(NO_CHANGES.union(*confirmed, *trims))


def leaving_views(runs: Sequence[Run]) -> set[str]:
    """Return the views whose `retire` verdict stands after these runs."""
    return set(retirements_by_run(without_what_ifs(runs))[-1])


def advised_removals(runs: Sequence[Run]) -> ChangeSet:
    """Return the retirements that stand, and the columns that the latest real audit said to drop."""
    audit = last_audit(without_what_ifs(runs))
    return ChangeSet.of(leaving_views(runs), advised_changes(audit.report).columns if audit else ())


def confirmed_changes(runs: Sequence[Run]) -> ChangeSet:
    """Return the retirements that stand, and the slower schedules that the latest real run confirmed."""
    latest = next((run.report.retirement for run in reversed(without_what_ifs(runs))), None)
    return ChangeSet.of(leaving_views(runs), schedules=latest.changes.schedules if latest else {})


def advised_schedules(runs: Sequence[Run]) -> dict[str, timedelta]:
    """Return, for each view, the slowest schedule that a real run has allowed."""
    confirmed = (run.report.retirement for run in without_what_ifs(runs))
    return dict(sorted(pair for plan in confirmed if plan for pair in plan.changes.schedules.items()))


def retirements_after(retirements: Retirements, run: Run) -> Retirements:
    """Return the `retire` verdicts that stand after one more run."""
    report = run.report
    views = {view.name: view for view in report.views}
    contradicted = _contradicted(retirements, report)
    after = {
        name: retirement if name in views else replace(retirement, removed=True)
        for name, retirement in retirements.items()
        if name not in contradicted and (name not in views or _stands(retirement, views[name], report))
    }
    if report.passed is False:  # Nobody asked for the part that passed, so it displaces no confirmed set.
        return after
    for name, view in views.items():
        # A view that is partly stopped looks cheap, so it keeps the price at which it was confirmed.
        if view.verdict == "retire" and (name not in after or models_reading(report, name)):
            after[name] = Retirement(run, view)
    return after


def _contradicted(retirements: Retirements, report: Report) -> set[str]:
    """Return the planned views that a failed check takes out of the plan.

    It takes none out if a view from outside the plan failed too.
    """
    ladder = report.retirement.ladder if report.retirement else []
    tested = {name for rung in ladder for name in (*rung.views, *rung.columns)}
    held = {view.name for view in report.views if view.verdict in ("blocked", "unclaimed")}
    failed = {
        view_of(parse_view_or_feature(name)) for name in report.unconfirmed if name in tested or not tested
    } - held
    return failed if failed <= retirements.keys() else set()


def _stands(retirement: Retirement, now: ViewResult, report: Report) -> bool:
    """Return whether an earlier `retire` verdict still holds after what this report says of the view."""
    if retirement.removed:  # Whoever brought it back needs it, or this is another view of the same name.
        return False
    if now.reason_code == "exempt":
        return False
    # A check that fails for another view's sake says nothing against this one.
    if now.verdict in (None, "retire") or (report.command == "check" and now.verdict == "inconclusive"):
        return True
    audited = {f"feature service {model.feature_service}" for model in report.models}
    old_lists = {name for name in now.consumers if name.startswith(("model code ", "saved model "))}
    newcomers = set(now.consumers) - set(retirement.view.consumers) - audited - old_lists
    return now.verdict in ("blocked", "unclaimed") and not newcomers and retirement.under_way(report)
