"""The retirement plan: the history says what is in it, and the registry how far each part has got."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import cast

from featcost_plugin.changes import Change, ChangeSet, FeatureRef, RetireView
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.result import ViewResult
from featcost_plugin.result.plan import Stage
from featcost_plugin.retirement.advice import is_planned, objections, trims_switched_off
from featcost_plugin.retirement.context import PlanContext
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.history.advised import AdvisedTrim, Retirement
from featcost_plugin.retirement.serving import is_stopped
from featcost_plugin.retirement.steps import PlanStep, retirement_steps, trim_steps, unread_view_steps
from featcost_plugin.verdict.finding import Finding

SWITCHED_OFF = ("stopped", "disabled", "removed")


@dataclass(frozen=True)
class PlannedRetirement:
    """One view of the plan, with the steps that retire it."""

    name: str
    owner: str
    retirement: Retirement | None
    """The view in the run that confirmed or priced it. None if it is declared unread and no run saw it."""
    steps: Sequence[PlanStep]
    hold: Finding | None
    """Why the next step must wait."""

    @property
    def stage(self) -> Stage:
        """How far the retirement has got: the stage of the last step done with none skipped before it.

        Switching the view off counts even where a step was skipped.
        """
        in_order = list(takewhile(lambda step: step.done(), self.steps))
        reached = in_order + [step for step in self.steps if step.reaches in SWITCHED_OFF and step.done()]
        return cast(Stage, reached[-1].reaches) if reached else "confirmed"


@dataclass(frozen=True)
class PlannedTrim:
    name: str
    """The name of the view to trim."""
    owner: str
    advised: AdvisedTrim
    steps: Sequence[PlanStep]


def concerns(part: PlannedRetirement | PlannedTrim, owner: str | None) -> bool:
    """Return whether an owner has the view, or a model that must yet leave it. None stands for everyone."""
    return owner in (None, part.owner) or any(owner in step.owners for step in part.steps)


def next_step(part: PlannedRetirement | PlannedTrim) -> PlanStep | None:
    """Return the first step of a retirement or a trim that is not done. None once its last step is."""
    return None if part.steps[-1].done() else next(step for step in part.steps if not step.done())


@dataclass(frozen=True)
class RetirementPlan:
    """All the advice that still holds, as steps. `assemble/plan.py` makes the result that users see."""

    evidence: RecordedEvidence
    context: PlanContext
    views: Sequence[PlannedRetirement]
    """The views to retire, each before those that it is computed from."""
    trims: Sequence[PlannedTrim]
    """The trims to make, starting with those that need no redeploy."""
    views_left_out: Sequence[tuple[str, Finding]]
    trims_left_out: Sequence[tuple[str, Finding]]

    @property
    def unconfirmed_subset(self) -> list[str]:
        """The views that models have yet to leave, if they are only a part of the set that was confirmed."""
        pending = sorted(view.name for view in self.views if self.context.models(view.name))
        confirmed = self.evidence.retirements[pending[0]].run.report.views if pending else []
        retired = (view.name for view in confirmed if view.verdict == "retire")
        return [] if all(map(self.context.changes.removes, retired)) else pending

    @property
    def stopped_in_vain(self) -> list[str]:
        """The views that were switched off while they were in the plan, and have since left it."""
        left = self.evidence.ever_retiring - set(self.context.changes.views)
        views = (view for view in self.context.catalog.views.values() if view.name in left)
        return sorted(view.name for view in views if is_stopped(view) or not view.enabled)


def draft_plan(catalog: Catalog, evidence: RecordedEvidence) -> RetirementPlan:
    """Arrange the recorded advice as steps, without what `objections` rules out."""
    advised_views = [
        *evidence.retirements,
        *(view for view in evidence.declared_unread if view in catalog.views),
    ]
    against = {view: objections(RetireView(view), evidence, catalog) for view in advised_views}
    planned = [view for view in against if is_planned(view, evidence, catalog)]
    holds = {view: against[view][0] for view in planned if against[view]}
    context = PlanContext(catalog, evidence.config, ChangeSet.of(planned), holds.keys(), evidence.runs)

    trims, trims_left_out = [], []
    for advised in evidence.trims:
        view = catalog.views.get(advised.view.name)
        if not view or view.name in planned:
            continue
        objection = next(_against_whole_trim(advised, evidence, context), None)
        if objection and not trim_steps(view, advised.trim, context)[-1].done():
            trims_left_out.append((view.name, objection))
        else:
            trims.append(advised)
    trims.sort(
        key=lambda advised: (advised.trim.needs_redeploy, -(advised.trim.share or 0), advised.view.name)
    )
    changes: list[Change] = [change for advised in trims for change in advised.changes]
    context = replace(context, changes=context.changes | changes)

    views = [_planned_retirement(view, evidence, context, holds.get(view)) for view in planned]
    views.sort(key=lambda view: (view.name not in catalog.views, len(catalog.downstream([view.name]))))
    return RetirementPlan(
        evidence,
        context,
        views,
        [_planned_trim(advised, context) for advised in trims],
        [(view, against[view][0]) for view in sorted(against.keys() - set(planned))],
        trims_left_out,
    )


def _against_whole_trim(
    advised: AdvisedTrim, evidence: RecordedEvidence, context: PlanContext
) -> Iterator[Finding]:
    """Yield the objections to each of a trim's changes, and to the trim as a whole.

    Those are a model's `trims: false`, and the loss of a column that is to be read in place of a duplicate.

    """
    catalog = context.catalog
    for change in sorted(advised.changes, key=str):
        yield from objections(change, evidence, catalog)
    yield from trims_switched_off(advised.view.name, evidence.config, catalog)
    for original in map(FeatureRef.parse, advised.trim.same_as):
        view = catalog.views.get(original.view)
        if not view or original.column not in view.columns or context.changes.removes(original):
            yield Finding("original_leaves")


def _planned_retirement(
    name: str, evidence: RecordedEvidence, context: PlanContext, hold: Finding | None
) -> PlannedRetirement:
    """Return one view's part of the plan: its owner, its steps and any hold."""
    retirement = evidence.retirements.get(name)
    latest = evidence.latest_views.get(name, ViewResult(name=name))
    if not retirement and name in evidence.latest_views:
        retirement = Retirement(evidence.runs[-1], latest)
    owner = context.catalog.views.get(name, latest).owner or latest.owner
    is_declared = evidence.is_only_declared_unread(name)
    steps = unread_view_steps(name, context) if is_declared else retirement_steps(name, context, latest.reads)
    return PlannedRetirement(
        name, owner or (retirement.view.owner if retirement else ""), retirement, steps, hold
    )


def _planned_trim(advised: AdvisedTrim, context: PlanContext) -> PlannedTrim:
    """Return one trim's part of the plan: its view, its owner and its steps."""
    view = context.catalog.views[advised.view.name]
    owner = view.owner or advised.view.owner
    return PlannedTrim(view.name, owner, advised, trim_steps(view, advised.trim, context))
