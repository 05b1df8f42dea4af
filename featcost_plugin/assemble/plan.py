"""Build the `Plan` that users see from the typed steps of a `RetirementPlan`."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from featcost_plugin.assemble.inputs import bill_of, history_of, reads_of, with_live_code_readers
from featcost_plugin.config.names import leftover_entry_notes
from featcost_plugin.config.project import Project
from featcost_plugin.phrases import grouped, listing
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.result.cost import BillSummary
from featcost_plugin.result.plan import Plan, Step, TrimPlan, ViewPlan, by_place
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.owners import require_owner
from featcost_plugin.retirement.plan import (
    SWITCHED_OFF,
    PlannedRetirement,
    PlannedTrim,
    RetirementPlan,
    concerns,
    draft_plan,
)
from featcost_plugin.retirement.proof import proofs, seen_usd
from featcost_plugin.retirement.savings import realised_saving
from featcost_plugin.retirement.serving import alarms, materialize_command, materialize_schedules
from featcost_plugin.retirement.steps import PlanStep
from featcost_plugin.wording.findings import sentence


def plan_project(project: Project) -> RetirementPlan:
    """Search the code for readers, and arrange the recorded advice that still holds as steps."""
    runs = history_of(project).runs()
    catalog = with_live_code_readers(with_pipelines(project), runs).catalog
    # An owner's word needs no audit, so the feature server is asked here.
    reads = reads_of(project) if project.config.declared_unread else {}
    return draft_plan(catalog, RecordedEvidence(runs, project.config, datetime.now(UTC).date(), reads))


def shown_plan(project: Project, draft: RetirementPlan, owner: str | None) -> Plan:
    """Put a plan into words. The bill is read only once a view is removed, to see if it is still on it."""
    is_due = any(view.stage == "removed" for view in draft.views)
    bill = bill_of(project, draft.evidence.runs) if is_due else None
    return build_plan(draft, owner, bill.summary if bill else None)


def build_plan(plan: RetirementPlan, owner: str | None = None, bill: BillSummary | None = None) -> Plan:
    """Put a plan into words and figures: the whole of it, or one owner's part."""
    catalog, config, runs = plan.context.catalog, plan.context.config, plan.evidence.runs
    if owner is not None:
        owners = [*(view.owner for view in catalog.views.values()), *(view.owner for view in plan.views)]
        owners += [service.settings.owner for service in catalog.services.values()]
        require_owner(owner, [*owners, *map(plan.context.owner_of, config.models)])
    owned = [view for view in plan.views if concerns(view, owner)]
    views = [_view_plan(view, plan) for view in owned]
    planned = [view.retirement for view in owned if view.retirement]
    proof = proofs(catalog, runs, bill)
    unsaved = [alarm for evidence in proof.values() for alarm in evidence.alarms]
    saving = [view for view in owned if all(alarm.view != view.name for alarm in unsaved)]
    slowed = plan.context.changes.schedules
    trims = [(part.name, part.advised.trim) for part in plan.trims]
    overlapping = {name for name, trim in trims if trim.kind == "incremental" and trim.counted}
    return Plan(
        project=catalog.project,
        run=runs[-1].number if runs else None,
        owner=owner,
        views=views,
        realised=realised_saving(
            planned,
            stopped=[
                view.retirement for view in saving if view.retirement and _has_stopped_costing(view, plan)
            ],
            removed=[view.retirement for view in saving if view.retirement and view.stage == "removed"],
        ),
        expected=realised_saving(planned, planned, planned),
        seen_usd=seen_usd([proof[view.name] for view in views if view.name in proof]),
        materialize=materialize_command(catalog, (), slowed, overlapping),
        trims=[_trim_plan(trim) for trim in plan.trims if concerns(trim, owner)],
        schedules=materialize_schedules(catalog, config, slowed, overlapping),
        alarms=[*map(sentence, [*alarms(catalog, plan.evidence.ever_retiring), *unsaved])],
        notes=[*_notes(plan), *leftover_entry_notes(config, catalog)],
    )


def _has_stopped_costing(view: PlannedRetirement, plan: RetirementPlan) -> bool:
    """Return whether a retiring view has stopped costing anything to compute.

    If only its owner's word says that it is unread, its producers run until it is removed.
    """
    catalog, reads = plan.context.catalog, plan.context.config.settings_of(view.name).reads
    registered = catalog.views.get(view.name)
    has_producers = registered and (registered.feed or reads or catalog.pipelines.of(view.name))
    return view.stage in SWITCHED_OFF and not (
        has_producers and plan.evidence.is_only_declared_unread(view.name)
    )


def _step(step: PlanStep) -> Step:
    """Return a step as the result holds it, with its sentences and its code."""
    sentences, snippets = step.describe(), [(snippet.place, snippet.code) for snippet in step.snippets()]
    return Step(
        reaches=step.reaches,
        done=step.done(),
        action=" ".join(sentences),
        edit="\n".join(by_place(snippets)) or None,
        undo=step.undo,
        sentences=sentences,
        snippets=snippets,
    )


def _view_plan(view: PlannedRetirement, plan: RetirementPlan) -> ViewPlan:
    """Return one view's retirement as the result holds it."""
    return ViewPlan(
        name=view.name,
        owner=view.owner,
        run=view.retirement.run.number if view.retirement else None,
        declared_unread=plan.evidence.is_only_declared_unread(view.name),
        stage=view.stage,
        steps=[*map(_step, view.steps)],
        hold=sentence(view.hold) if view.hold else None,
    )


def _trim_plan(planned: PlannedTrim) -> TrimPlan:
    """Return one trim as the result holds it."""
    advised, steps = planned.advised, [*map(_step, planned.steps)]
    return TrimPlan(
        name=planned.name,
        owner=planned.owner,
        run=advised.run.number,
        trim=advised.trim,
        steps=steps,
        done=steps[-1].done,
    )


def _notes(plan: RetirementPlan) -> Iterator[str]:
    """Yield a sentence on each piece of advice that is left out, and on what else needs attention."""
    for view, objection in plan.views_left_out:
        yield f"{view} is left out. {sentence(objection)}"
    left_out = grouped((sentence(objection), view) for view, objection in plan.trims_left_out)
    for reason, views in left_out.items():
        yield f"Trims of {listing(sorted({*views}))} are left out. {reason}"
    if subset := plan.unconfirmed_subset:  # It is very likely safe too, but the promise covers the whole.
        command = shlex.join(["featcost", "check", *subset])
        yield f"These views are only a part of the set that was confirmed. Confirm them with `{command}`."
    for view in plan.stopped_in_vain:
        yield f"{view} is switched off but has left the plan. Undo that, or confirm it with an audit."
