"""Foretell, from the rows that choose, how a plan will fare in its test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from featcost_plugin.changes import NO_CHANGES, ChangeSet
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.variant import Variant
from featcost_plugin.selection.search import FREE
from featcost_plugin.selection.trials import LossScorer, noise_scorer

BOUND_ERRORS = 2  # A bound lies about this many standard errors above its estimate.
REFIT_NOISE = 0.15  # Any change grows other trees, which moves a score by about this share of its own error.
DOUBT = 1.5  # The hazard of changing a view that the search cannot judge.
_LOGISTIC = 1.7  # At this scale, the logistic distribution is the normal one with heavier tails.


@dataclass(frozen=True)
class Forecaster(LossScorer):
    """Scores a plan by its hazard for one model: minus the logarithm of the chance that it passes.

    Hazards add up over a plan's changes much as losses do, so the same search serves both.
    """

    base: ChangeSet = NO_CHANGES
    """The part of every plan that is confirmed already."""
    doubts: Mapping[str, float] = field(default_factory=dict)
    """For each view, the hazard of changing it, beyond what the fits show."""

    @classmethod
    def of(cls, variant: Variant, refits: Refits, base: ChangeSet) -> Self:
        """Return a forecaster that doubts the suspect views, and those that follow the calendar.

        The search scores each period with models that saw it, so it says little of either.
        """
        suspect = {view for check in variant.checks for view in check.bounded}
        calendar = variant.table.calendar_shares
        doubts = {view: DOUBT * max(view in suspect, calendar.get(view, 0) ** 2) for view in variant.views}
        scorer = noise_scorer(variant, refits)
        return cls(variant, scorer.limits, draws=scorer.draws, base=base, doubts=doubts)

    def doubting(self, views: set[str], hazard: float) -> Self:
        """Return the forecaster with this much more hazard, in equal parts, on those views that it reads."""
        blamed = views & self.doubts.keys()
        more = {view: self.doubts[view] + hazard / len(blamed) for view in blamed}
        return replace(self, doubts={**self.doubts, **more})

    def bounds(self, refits: Refits, plan: ChangeSet) -> tuple[np.ndarray, np.ndarray]:
        """Return the upper bounds that the test is likely to give, and their standard errors, in limits.

        A gain counts for half, as the search sought it, and for one limit at most.
        """
        variant, losses = self.variant, self.losses(refits, plan)
        estimates, errors = losses[:, 0], losses[:, 1:].std(axis=1)
        rows_here, rows_in_test = (
            sum(len(fold.holdout.rows) for fold in variant.table.folds[phase])
            for phase in (self.phase, "test")
        )
        grows_other_trees = variant.real.kind != "linear" and variant.notices(plan)
        refit_errors = REFIT_NOISE * self._score_errors(refits) if grows_other_trees else 0
        test_errors = np.hypot(errors, refit_errors) * np.sqrt(rows_here / rows_in_test)
        bounds = np.maximum(estimates, (estimates / 2).clip(-1)) + BOUND_ERRORS * test_errors
        return bounds, np.sqrt(errors**2 + test_errors**2 + FREE**2)

    def figures(self, refits: Refits, plan: ChangeSet) -> np.ndarray:
        """Return the hazard that the plan adds to the base's, in each metric and segment."""
        before, after = (
            np.logaddexp(0, _LOGISTIC * (bounds - 1) / errors)
            for bounds, errors in (self.bounds(refits, changes) for changes in (self.base, plan))
        )
        changed = {change.view for change in plan - self.base}
        return after - before + math.fsum(self.doubts.get(view, 0) for view in changed)

    def _score_errors(self, refits: Refits) -> np.ndarray:
        """Return the standard error of the whole model's score, in each limit's unit.

        It is measured from guessing or from perfection, whichever gives the steadier figure.
        """
        allowances = (self.variant.allowance(refits, self.variant.trial(), *key) for key in self.limits)
        errors = [np.fmin(one.lifts[1:].std(), one.errors[1:].std()) for one in allowances]
        return np.array(errors) / [*self.limits.values()]
