"""Connect searches to refits: what a plan costs some models on the rows that choose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from featcost_plugin.changes import NO_CHANGES, ChangeSet, ViewOrFeature
from featcost_plugin.refit.jobs import Job
from featcost_plugin.refit.learners import Learner
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.table import Phase
from featcost_plugin.refit.tally import FEW_DRAWS
from featcost_plugin.refit.variant import Variant, stacked
from featcost_plugin.selection.search import FREE, PathPoint, Search, Trial, advance


@dataclass(frozen=True)
class LossScorer:
    """Measures one model's loss in units of a limit, for each metric and scope."""

    variant: Variant
    limits: Mapping[tuple[int, str | None], float]
    phase: Phase = "choice"
    seeds: Sequence[int] | None = None
    learner: Learner | None = None  # the variant's scout, by default
    draws: int = 0

    def job(self, plan: ChangeSet) -> Job:
        """Return the refit that scores a plan in the search, by default with the quick learner."""
        job = self.variant.job(self.phase, plan)
        return replace(job, learner=self.learner or self.variant.scout, draws=self.draws)

    @cached_property
    def _members(self) -> dict[ViewOrFeature, list[int]]:
        """For each view and column, the positions of the table's columns that go with it."""
        position = {column: i for i, column in enumerate(self.variant.table.columns)}
        subjects: list[ViewOrFeature] = [*self.variant.views, *self.variant.columns]
        return {subject: [position[c] for c in self.variant.columns_of(subject)] for subject in subjects}

    def losses(self, refits: Refits, plan: ChangeSet, before: ChangeSet = NO_CHANGES) -> np.ndarray:
        """Return how much more the model loses under the plan than under `before`, as limits × draws."""

        def lost(metric: int, scope: str | None) -> np.ndarray:
            whole, reduced = (
                self.variant.scores(refits, self.job(changes), metric, self.seeds)
                for changes in (before, plan)
            )
            return (whole - reduced).mean(scope)

        return np.array([lost(*key) / limit for key, limit in self.limits.items()])

    def figures(self, refits: Refits, plan: ChangeSet) -> np.ndarray:
        """Return what a search is to keep low: the loss under the plan, in each metric and segment."""
        return self.losses(refits, plan)[:, 0]

    def read(self, refits: Refits, plan: ChangeSet) -> Trial:
        """Return the model's figures under a plan, and each view's and column's share of its split gain."""
        variant, job, losses = self.variant, self.job(plan), self.figures(refits, plan)
        gain = np.nan_to_num(stacked(refits.run(variant.requests(job, self.seeds)), "gain").sum(axis=0))
        shares = (gain / (gain.sum() or 1)).tolist()
        by_unit = {unit: sum(shares[i] for i in members) for unit, members in self._members.items()}
        return Trial(tuple(np.nan_to_num(losses, nan=np.inf).tolist()), by_unit)


def margin_scorer(variant: Variant, refits: Refits) -> LossScorer:
    """Return a scorer that measures a plan's loss in each metric and segment in default margins.

    So the setting changes no candidate plan, unless it is so tight that even the smallest would not fit.
    """

    def unit(metric: int, scope: str | None) -> float:
        allowance = variant.allowance(refits, variant.trial(), metric, scope)
        is_tight = allowance.points < FREE * allowance.default_points
        return allowance.points if is_tight else allowance.default_points

    keys = product(range(len(variant.table.metrics)), [None, *variant.table.labels.segments])
    return LossScorer(variant, {key: points for key in keys if (points := unit(*key)) > 0})


def noise_scorer(variant: Variant, refits: Refits) -> LossScorer:
    """Return a `margin_scorer` whose fits also tell how noisy a loss is."""
    return replace(margin_scorer(variant, refits), draws=FEW_DRAWS)


def attempt(refits: Refits, wanted: Sequence[tuple[Sequence[LossScorer], ChangeSet]]) -> list[Trial]:
    """Try each plan on its scorers, all in one batch, and return one trial for each plan."""
    jobs = [
        (scorer, scorer.job(changes))
        for scorers, plan in wanted
        for scorer in scorers
        for changes in (NO_CHANGES, plan)
    ]
    refits.run([request for scorer, job in jobs for request in scorer.variant.requests(job, scorer.seeds)])
    trials = []
    for scorers, plan in wanted:
        by_model = [scorer.read(refits, plan) for scorer in scorers]
        subjects = {subject for trial in by_model for subject in trial.gain}
        gain = {subject: max(trial.gain.get(subject, 0) for trial in by_model) for subject in subjects}
        trials.append(Trial(tuple(loss for trial in by_model for loss in trial.losses), gain))
    return trials


def run_searches(
    refits: Refits, searches: Sequence[tuple[Search, Sequence[LossScorer]]]
) -> list[list[PathPoint]]:
    """Run each search on its scorers, side by side, and return their paths."""
    return advance(
        [search for search, _ in searches],
        lambda wanted: attempt(refits, [(searches[number][1], plan) for number, plan in wanted]),
    )
