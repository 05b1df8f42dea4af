"""Say of each view that stays whether a model needs it, or the labels cannot tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from featcost_plugin.changes import ChangeSet
from featcost_plugin.refit.intervals import bounds
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.table import Phase
from featcost_plugin.refit.variant import Variant
from featcost_plugin.result.evidence import Loss, Test
from featcost_plugin.selection.bounds import MEASURABLY, Bound, bound_apart, with_vetoes
from featcost_plugin.selection.search import FREE
from featcost_plugin.selection.trials import attempt, noise_scorer
from featcost_plugin.verdict.finding import Finding

CLEARLY = 0.975  # A view is needed if its loss on test is this surely above 0.
TELLING = 2  # standard errors. With less on the rows that choose, the vetoes wait for a loss on test.
_CLEARLY_PAST: tuple[Test, ...] = ("latest", "season", "ranking", "unpruned", "suspicion")
_POWER = 2.3  # times the labels: for a bound to pass four times in five, in place of once in two


@dataclass(frozen=True)
class FurtherLoss:
    """What a model loses under the confirmed plan with one more view removed."""

    loss: Loss
    shown_by: Test | None = None  # the test that shows the view's own part of it to be above 0, if any does

    @property
    def hurts(self) -> bool:
        """Whether there is evidence that the model needs the view."""
        return self.shown_by is not None


def further_losses(
    variants: Sequence[Variant],
    refits: Refits,
    confirmed: ChangeSet,
    removals: Sequence[ChangeSet],
    exact: bool,
) -> list[list[FurtherLoss]]:
    """Return, for each removal, what every model loses if it is added to the confirmed plan.

    Unless `exact`, one variant speaks for each model: the one whose loss is plainest on the rows that choose.
    """
    plans = list(dict.fromkeys(confirmed | removal for removal in removals))
    signs: dict[tuple[Variant, ChangeSet], float] = {}
    for _, own in groupby(variants, lambda variant: variant.name):
        signs |= _signs(list(own), refits, confirmed, plans, exact)
    by_plan: dict[ChangeSet, list[FurtherLoss]] = {plan: [] for plan in plans}
    for variant in variants:
        own_plans = [plan for plan in plans if (variant, plan) in signs]
        for plan, plan_bounds in zip(own_plans, _forward(variant, refits, own_plans, exact), strict=True):
            losses = [_further_loss(bound, refits, confirmed, plan) for bound in plan_bounds]
            is_suspect = any(check.bounded.intersection((plan - confirmed).views) for check in variant.checks)
            has_sign = signs[variant, plan] > TELLING or any((one.loss.lower or 0) > 0 for one in losses)
            may_show = exact or (variant.affords("test") and (has_sign or is_suspect))
            if may_show and not any(further.hurts for further in [*by_plan[plan], *losses]):
                vetoed = with_vetoes(plan_bounds, refits, plan, every_side=True)
                losses = [_further_loss(bound, refits, confirmed, plan) for bound in vetoed]
            by_plan[plan] += losses
    return [by_plan[confirmed | removal] for removal in removals]


def _signs(
    variants: Sequence[Variant], refits: Refits, confirmed: ChangeSet, plans: Sequence[ChangeSet], exact: bool
) -> dict[tuple[Variant, ChangeSet], float]:
    """Return the variants of one model that each plan is to be tried on, with the sign of a loss in each.

    That is what the plan adds to the variant's loss on the rows that choose, in standard errors.
    """
    pairs = [(variant, plan) for plan in plans for variant in variants if variant.notices(plan, confirmed)]
    if exact:
        return dict.fromkeys(pairs, np.inf)
    scorers = {variant: noise_scorer(variant, refits) for variant in variants}
    attempt(
        refits, [([scorers[variant]], changes) for variant, plan in pairs for changes in (confirmed, plan)]
    )

    def sign(variant: Variant, plan: ChangeSet) -> float:
        added = scorers[variant].losses(refits, plan, confirmed)
        return float(np.nan_to_num(added[:, 0] / np.hypot(added[:, 1:].std(axis=1), FREE)).max())

    signs = {pair: sign(*pair) for pair in pairs}
    plainest = (
        max(same_plan, key=signs.__getitem__) for _, same_plan in groupby(pairs, lambda pair: pair[1])
    )
    return {pair: signs[pair] for pair in plainest}


def _forward(variant: Variant, refits: Refits, plans: Sequence[ChangeSet], exact: bool) -> list[list[Bound]]:
    """Return each plan's bounds for one variant.

    Unless `exact`, a large table is scored on the rows that choose, and any other at one seed. A loss that is
    small enough to be that seed's luck takes them all.
    """
    if exact or not variant.affords("test"):
        return bound_apart([variant], refits, plans, "test" if exact else "choice")
    seeds = range(1 if len(variant.table.folds["test"]) > 1 else 2)
    by_plan = dict(zip(plans, bound_apart([variant], refits, plans, seeds=seeds), strict=True))
    doubtful = [
        plan
        for plan in plans
        if any(
            0 < bounds(bound.shares)[0] < bound.allowance.share < bound.tests["forward"]
            for bound in by_plan[plan]
        )
    ]
    by_plan |= zip(doubtful, bound_apart([variant], refits, doubtful), strict=True)
    return list(by_plan.values())


def _further_loss(bound: Bound, refits: Refits, confirmed: ChangeSet, plan: ChangeSet) -> FurtherLoss:
    """Return the plan's loss and, if it fails, any test that shows that it adds to `confirmed`."""
    constraint, loss = bound.constraint, bound.loss

    def adds(phase: Phase, seeds: Sequence[int] | None, level: float) -> bool:
        added = constraint.lost(refits, phase, plan, seeds, before=confirmed)
        return bounds(added.draws(constraint.segment), level)[0] > 0

    if loss.passed:
        return FurtherLoss(loss)
    if (loss.lower or 0) > 0 and adds(bound.phase, bound.seeds, CLEARLY):
        return FurtherLoss(loss, "forward")
    margin = loss.margin or 0  # The year's models saw their own months, so a gain on test outweighs them.
    is_past_in_year = (loss.year_lower or 0) > 0 and (loss.year_share or 0) > margin > -(loss.share or 0)
    if is_past_in_year and adds("year", None, MEASURABLY):
        return FurtherLoss(loss, "year")
    return FurtherLoss(loss, clearly_past(loss))


def clearly_past(loss: Loss) -> Test | None:
    """Return a test, of those that only a clear loss fails, whose figure is past the margin."""
    return next(
        (test for test in _CLEARLY_PAST if (loss.tests.get(test) or 0) > max(loss.margin or 0, 0)), None
    )


def worst(losses: Sequence[FurtherLoss]) -> FurtherLoss | None:
    """Return the most severe of the losses that clearly hurt or, if none does, of them all."""
    return max(losses, key=lambda further: (further.hurts, further.loss.severity), default=None)


def why_unconfirmed(further: FurtherLoss) -> Finding:
    """Return why a view that loses this much stays."""
    loss = further.loss
    if loss.share is None or loss.upper is None or loss.margin is None:
        return Finding("no_bound", loss=loss)
    if further.shown_by:
        return Finding("needed", loss=loss, detail=further.shown_by)
    if loss.passed or loss.margin <= 0:
        return Finding("untested" if loss.passed else "budget_spent", loss=loss)
    return Finding("too_close", loss=loss, total=labels_needed(loss) or 1)


def labels_needed(loss: Loss) -> float | None:
    """Return how many times the labels would confirm the plan, if it truly loses nothing.

    This rests on the width of the bound alone, which goes as 1 / √rows. The estimate moves too much from
    week to week to be of use.
    """
    forward = loss.tests.get("forward")
    if forward is None or loss.share is None or not loss.margin or loss.margin <= 0:
        return None
    return max(_POWER * ((forward - loss.share) / loss.margin) ** 2, 1.5)
