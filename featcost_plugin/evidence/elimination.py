"""Backward elimination as evidence: at each seed, to see how far they agree; and on their mean."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from featcost_plugin.changes import NO_CHANGES, ChangeSet, RetireView, removal_of
from featcost_plugin.evidence.effort import Effort
from featcost_plugin.refit.refits import Refits
from featcost_plugin.result.evidence import Cut, Elimination, Selection
from featcost_plugin.selection.search import CAUTION, PathPoint, SearchSpace, exhaustive, lazy
from featcost_plugin.selection.trials import LossScorer, attempt, margin_scorer, run_searches

TOLERANCES_IN_MARGIN = 3  # The default tolerance is a third of the margin.
GIVE_UP = 4  # A path that is this many limits below the full model will not come back.
PLAUSIBLE = 2  # tolerances from the scout's best
_OVERALL = (0, None)  # in the first metric, on all rows
SHORTLIST = (8, 5, 3, 2, 1, 0)  # steps back from the shortest plausible list


def _near_best(steps: Sequence[PathPoint], tolerance: float) -> list[PathPoint]:
    """Return the steps whose loss is within `tolerance` of the smallest."""
    best = min(step.loss for step in steps)
    return [step for step in steps if step.loss <= best + tolerance]


class Eliminator:
    """Runs backward elimination within a model's `search` settings.

    Some column always stays, and so do the pinned views and columns.
    """

    def __init__(self, effort: Effort, refits: Refits, space: SearchSpace) -> None:
        self._effort, self._refits = effort, refits
        self._variant = variant = effort.variant
        self._search = search = variant.settings.search
        self._budget = np.inf if search.budget is None else search.budget
        pinned = {column for pin in search.pins for column in variant.columns_of(pin)}

        def allowed(plan: ChangeSet) -> bool:
            """Return whether a plan leaves the model a column, and removes nothing that is pinned."""
            return (
                not all(map(plan.removes, variant.columns))
                and pinned.issubset(variant.kept(plan))
                and plan.isdisjoint(map(removal_of, search.pins))
            )

        self._space = replace(space, allowed=allowed)

    def _affordable(self, step: PathPoint) -> bool:
        """Return whether what remains at this step of the elimination costs no more than the budget."""
        return self._space.cost(step.plan) <= self._budget

    def _is_hopeless(self, step: PathPoint) -> bool:
        """Return whether a path has lost too much to recover, and is within any budget already."""
        return step.loss > GIVE_UP and self._affordable(step)

    def _kept(self, plan: ChangeSet) -> list[str]:
        """Name the views or columns that a plan leaves."""
        return [
            str(change)
            for change in self._space.changes
            if change not in plan and RetireView(change.view) not in plan
        ]

    def by_seed(self, margin: float) -> Elimination:
        """Run the elimination at each seed, and return the lists that they keep, without a frontier.

        `margin` is in the metric's unit.
        """
        variant, search = self._variant, self._search
        tolerance = margin / TOLERANCES_IN_MARGIN if search.tolerance is None else search.tolerance
        scale = tolerance or margin / TOLERANCES_IN_MARGIN
        limit = 1 if search.budget is None else np.inf  # A budget must be met, whatever that loses.
        searches = [
            (
                exhaustive(self._space) if search.exact else lazy(self._space, self._is_hopeless, limit),
                [
                    LossScorer(
                        variant, {_OVERALL: scale}, "valid", [seed], variant.real if search.exact else None
                    )
                ],
            )
            for seed in self._effort.list_seeds
        ]
        full_paths = run_searches(self._refits, searches)
        paths = [[*filter(self._affordable, path)] or path[-1:] for path in full_paths]
        cut_lists, best_lists = [], []
        for steps in paths if search.exact else self._rescored(paths, scale):
            best = min(steps, key=lambda step: step.loss)
            cut = _near_best(steps, tolerance / scale)[-1]
            cut_lists.append(self._kept(cut.plan))
            best_lists.append(self._kept(best.plan))
        votes = Counter(unit for cut_list in cut_lists for unit in cut_list)
        return Elimination(
            tolerance=tolerance,
            cut_lists=cut_lists,
            best_lists=best_lists,
            majority=[unit for unit in map(str, self._space.changes) if votes[unit] > len(cut_lists) / 2],
            distinct_lists=len(set(map(tuple, cut_lists))),
            frontier=[],
            cost_today=self._space.cost(NO_CHANGES),
            paths=[self._cuts(path, scale) for path in full_paths],
        )

    def _cuts(self, path: Sequence[PathPoint], scale: float) -> list[Cut]:
        """Return, for each number of views or columns kept, what the best step dropped and what it lost."""
        best = {len(self._kept(step.plan)): step for step in sorted(path, key=lambda step: -step.loss)}
        cuts, before = [], NO_CHANGES
        for kept, step in sorted(best.items(), key=lambda item: -item[0]):
            dropped = [str(change) for change in self._space.changes if change in step.plan - before]
            cuts.append(Cut(dropped=dropped, kept=kept, loss=step.loss * scale))
            before = step.plan
        return cuts

    def _rescored(self, paths: list[list[PathPoint]], scale: float) -> list[list[PathPoint]]:
        """Score a few steps of each path again with the real learner, and return those in its place.

        A scout orders the units well, but misjudges where to stop.
        """
        variant = self._variant
        if self._effort.list_learner == variant.scout:
            return paths
        shortlists = []
        for seed, path in enumerate(paths):
            scorers = [LossScorer(variant, {_OVERALL: scale}, "valid", [seed], self._effort.list_learner)]
            end = path.index(_near_best(path, PLAUSIBLE)[-1])
            shortlist = dict.fromkeys(path[max(end - back, 0)].plan for back in SHORTLIST)
            shortlists.append([(scorers, plan) for plan in shortlist])
        trials = iter(attempt(self._refits, [*chain.from_iterable(shortlists)]))
        return [[PathPoint(plan, next(trials).loss) for _, plan in candidates] for candidates in shortlists]

    def frontier(self, score: float, chosen: ChangeSet) -> dict[str, object]:
        """Search once on the mean over seeds, and return the cost and score fields of `Elimination`.

        `score` is the full model's on valid.
        """
        unit = margin_scorer(self._variant, self._refits).limits[_OVERALL]
        scorer = LossScorer(self._variant, {_OVERALL: unit}, "valid", self._effort.seeds)
        [path] = run_searches(
            self._refits, [(lazy(self._space, self._is_hopeless, caution=CAUTION), [scorer])]
        )

        def selection(step: PathPoint) -> Selection:
            cost, lost = self._space.cost(step.plan), step.loss * unit
            return Selection(kept=self._kept(step.plan), cost=cost, score=score - lost)

        frontier: list[PathPoint] = []
        for step in sorted(path, key=lambda step: (self._space.cost(step.plan), step.loss)):
            if not frontier or step.loss < frontier[-1].loss:
                frontier.append(step)
        affordable = list(filter(self._affordable, frontier)) if self._search.budget is not None else []
        [confirmed] = attempt(self._refits, [([scorer], chosen)])
        return {
            "frontier": list(map(selection, frontier)),
            "within_budget": selection(affordable[-1]) if affordable else None,
            "chosen": selection(PathPoint(chosen, confirmed.loss)),
        }
