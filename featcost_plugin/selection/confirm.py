"""Climb a group's ladders of candidate plans, and take the passing one that saves most."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from featcost_plugin.changes import NO_CHANGES, ChangeSet
from featcost_plugin.refit.refits import Refits
from featcost_plugin.result.evidence import Confirmation, Loss, Offer, Rung
from featcost_plugin.selection.bounds import (
    Bound,
    after_rungs,
    bound_apart,
    passed,
    with_more_seeds,
    with_vetoes,
)
from featcost_plugin.selection.candidates import CandidatePlans
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.ladders import Ladder
from featcost_plugin.selection.staying import labels_needed

OFFERED = 0.10  # A plan that needs a margin under this is an offer, and so goes through the vetoes too.
LOYALTY = 0.10  # A plan that withdraws a `retire` must save this much more of the cost.
NOTABLY = 0.05  # Past a failed rung, the climb goes on until an offer adds this much to the saving.
WORTHWHILE = 0.02  # A close call takes more seeds, or makes an offer, if it adds this much to the saving.


@dataclass(frozen=True)
class TestedPlan:
    """A candidate plan, and what each model that it touches loses under it."""

    plan: ChangeSet
    losses: list[Loss]
    complete: bool = False  # whether the vetoes have had their say

    @property
    def passed(self) -> bool:
        """Whether every loss under the plan is within its margin."""
        return all(loss.passed for loss in self.losses)


def confirm_groups(
    groups: Iterable[CandidatePlans],
    refits: Refits,
    possible: ChangeCatalog,
    base: ChangeSet,
    last_plan: ChangeSet,
    base_losses: Sequence[Loss] = (),
) -> tuple[ChangeSet, Confirmation]:
    """Test each group's candidate plans, and return `base` with the passing plan of each that saves most.

    A model that none of those plans touches keeps its loss from `base_losses`.
    """

    def saving(plan: ChangeSet) -> float:
        return (possible.saving(plan).share or 0) - (possible.saving(base).share or 0)

    results = []
    for group in groups:
        again = last_plan & group.changes
        last_part = possible.space(group.changes, base).close(again) if again else NO_CHANGES
        results.append(confirm(group, refits, saving, last_part))
    chosen = [best for best, _ in results if best]
    plan = ChangeSet(base.union(*(best.plan for best in chosen)))
    losses = [loss for best in chosen for loss in best.losses]
    touched = {loss.model for loss in losses}
    losses += [loss for loss in base_losses if loss.model not in touched]
    rungs = [
        Rung(
            **_fields(candidate.plan),
            saving=possible.saving(candidate.plan).share,
            losses=candidate.losses,
            passed=candidate.passed,
        )
        for _, tested in results
        for candidate in tested
    ]
    offers = [
        offer
        for best, tested in results
        for offer in _offers(tested, plan - (best.plan if best else NO_CHANGES) | base, plan, possible)
    ]
    return plan, Confirmation(
        **_fields(plan),
        saving=possible.saving(ChangeSet.of(plan.views, plan.columns)),
        losses=sorted(losses, key=lambda loss: loss.model),
        ladder=rungs,
        offers=sorted(offers, key=lambda offer: offer.margin),
    )


def confirm(
    candidates: CandidatePlans,
    refits: Refits,
    saving: Callable[[ChangeSet], float],
    last_plan: ChangeSet = NO_CHANGES,
) -> tuple[TestedPlan | None, list[TestedPlan]]:
    """Return the passing plan that saves most, and all that were tested.

    `last_plan` is tested again too. That can only withdraw it, so it takes no share of the risk.
    """
    bounds: dict[ChangeSet, list[Bound]] = {}
    complete: set[ChangeSet] = set()

    def is_near(plan: ChangeSet) -> bool:
        """Return whether a plan passes so far, or comes near enough to be an offer."""
        needed = (bound.allowance.margin_needed(bound.tests["forward"]) for bound in bounds[plan])
        return passed(bounds[plan]) or (
            candidates.ladder.makes_offers and all(one < OFFERED for one in needed)
        )

    def passes(plan: ChangeSet) -> bool:
        """Return whether a plan passes, after adding the tests that may veto it."""
        if plan not in complete:
            bounds[plan] = with_vetoes(bounds[plan], refits, plan)
            complete.add(plan)
        return passed(bounds[plan])

    def highest(ladder: Ladder) -> ChangeSet | None:
        """Return the highest rung that passes, of the ladder, its rival or its fallback."""
        best = next((plan for plan in climb(ladder) if passed(bounds[plan]) and passes(plan)), None)
        if ladder.rival and (not best or saving(ladder.rival.plans[-1]) > saving(best)):
            return max(filter(None, [best, highest(ladder.rival)]), key=saving, default=None)
        if best or not (ladder.plans and ladder.fallback):
            return best
        obstacle = max((bound.loss for bound in bounds[ladder.plans[0]]), key=lambda loss: loss.severity)
        return highest(ladder.fallback(obstacle.model))

    def climb(ladder: Ladder) -> list[ChangeSet]:
        """Bound the rungs until one fails, or beyond that for an offer. Return them, the highest first."""
        below: list[Bound] = []
        climbed, saved = [], 0.0
        for plan in ladder.plans:
            [forward] = bound_apart(candidates.variants, refits, [plan], risk=ladder.risk)
            if passed(below) and (not candidates.changes or saving(plan) - saved >= WORTHWHILE):
                forward = with_more_seeds(forward, refits, plan, ladder.risk)
            if not passed([low for low in below if all(low.constraint != up.constraint for up in forward)]):
                break  # This rung would not inherit that failure, and so would be a second chance.
            forward = after_rungs(forward, below)
            bounds.setdefault(plan, forward)
            below += [replace(bound, tests={"forward": bound.tests["forward"]}) for bound in forward]
            climbed.append(plan)
            if passed(below):
                saved = saving(plan)
            elif not (ladder.makes_offers and is_near(plan)) or saving(plan) >= saved + NOTABLY:
                break
        return climbed[::-1]

    passing = [highest(Ladder([last_plan] if last_plan else [])), highest(candidates.ladder)]
    retired, most = ChangeSet.of(last_plan.views), max(map(saving, filter(None, passing)), default=0)
    best = max(
        filter(None, passing),
        key=lambda plan: (plan >= retired and saving(plan) > most - LOYALTY, saving(plan), len(plan)),
        default=None,
    )
    for plan in bounds:
        if (
            is_near(plan)
            and (best is None or saving(plan) >= saving(best) + WORTHWHILE)
            and not passed(bounds[plan])
        ):
            passes(plan)  # An offer must name the margin that all the tests need.
    tested = {
        plan: TestedPlan(plan, [bound.loss for bound in bounds[plan]], plan in complete)
        for plan in sorted(bounds, key=lambda plan: (len(plan), sorted(map(str, plan))))
    }
    return tested[best] if best else None, list(tested.values())


def _fields(plan: ChangeSet) -> dict[str, Any]:
    """Return the three fields in which a result holds a plan's changes."""
    days = {view: every.total_seconds() / 86_400 for view, every in plan.schedules.items()}
    return {"views": plan.views, "columns": [*map(str, plan.columns)], "every_days": days}


def _offers(
    tested: Sequence[TestedPlan], others: ChangeSet, chosen: ChangeSet, possible: ChangeCatalog
) -> Iterator[Offer]:
    """Yield the plans that failed and would save more, each needing a wider margin than the one before.

    `others` are the changes that were confirmed for the other groups of models.
    """
    most_saved = possible.saving(chosen).share or 0
    obstacles = {
        candidate.plan: max(candidate.losses, key=lambda loss: loss.severity)
        for candidate in tested
        if candidate.complete
        and not candidate.passed
        and all(loss.upper is not None for loss in candidate.losses)
    }
    for failed, loss in sorted(obstacles.items(), key=lambda pair: pair[1].severity):
        plan = failed | others
        if (saving := possible.saving(plan)).share and saving.share > most_saved:
            most_saved = saving.share
            may_be_noise = loss.decided_by in ("forward", "year") and (loss.lower or 0) <= 0
            yield Offer(
                views=plan.views,
                every_days=_fields(plan)["every_days"],
                saving=saving,
                model=loss.model,
                margin=loss.needs,
                labels=labels_needed(loss) if may_be_noise else None,
            )
