"""Backward elimination.

A search is a generator: it yields the plans that it wants tried and is sent a trial of each. That keeps it
free of learners and workers, and lets many searches advance together, their refits in one batch.
Losses are in units of the caller's limit, so 1 is about the most that is acceptable.
"""

import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from featcost_plugin.changes import NO_CHANGES, Change, ChangeSet, DropColumn, SlowRefresh, ViewOrFeature

FREE = 0.25  # Losses under this are noise: among such changes, the saving alone decides.
CAUTION = 2  # The chance that a plan fails grows much faster than its loss.
WIDE = 24  # With more changes than this, several are made in one step.
_PRIOR_PER_GAIN = 10  # Before a change is tried, its loss is guessed from its share of the split gain...
_PRIOR_AT_MOST = 0.4  # ...but low, since others may cover for even the most used view.


@dataclass(frozen=True)
class Trial:
    """What the models lose under one plan, on the rows that choose."""

    losses: tuple[float, ...]  # against the full model, for each model, metric and segment
    gain: Mapping[ViewOrFeature, float]  # the share of the split gain

    @property
    def loss(self) -> float:
        """The largest of the plan's losses."""
        return max(self.losses)

    def reliance(self, changes: Iterable[Change]) -> float:
        """Return the share of the split gain that lies in the views and columns which these changes touch."""
        subjects = {change.feature if isinstance(change, DropColumn) else change.view for change in changes}
        return math.fsum(self.gain.get(subject, 0) for subject in subjects)


@dataclass(frozen=True)
class PathPoint:
    """The plan that a search has reached after some steps, and its loss."""

    plan: ChangeSet
    loss: float


Search = Generator[list[ChangeSet], list[Trial], list[PathPoint]]


@dataclass(frozen=True)
class SearchSpace:
    """The changes that a search may make, and the rules for combining them."""

    changes: Sequence[Change]
    cost: Callable[[ChangeSet], float]  # of all that is left
    close: Callable[[ChangeSet], ChangeSet] = lambda plan: plan  # adds the changes that these entail
    allowed: Callable[[ChangeSet], bool] = lambda plan: True

    def next_plans(self, plan: ChangeSet) -> dict[Change, ChangeSet]:
        """Return each change that may be added to the plan, with the plan that results."""
        plans = {change: self.close(plan | {change}) for change in self.changes if change not in plan}
        return {change: after for change, after in plans.items() if self.allowed(after)}


def exhaustive(space: SearchSpace) -> Search:
    """Try every change at each step, and make the one that leaves the best score, whatever it saves."""
    [full] = yield [NO_CHANGES]
    path = [PathPoint(NO_CHANGES, full.loss)]
    while plans := list(space.next_plans(path[-1].plan).values()):
        trials = yield plans
        points = [PathPoint(after, trial.loss) for after, trial in zip(plans, trials, strict=True)]
        path.append(min(points, key=lambda point: point.loss))
    return path


def lazy(
    space: SearchSpace, done: Callable[[PathPoint], bool], limit: float = 1, caution: float = 1
) -> Search:
    """Make the change that loses least for what it saves, trying again only those that look best.

    A change's loss from an earlier step stands until that change comes out on top, as in Minoux's accelerated
    greedy algorithm (1978). Changes that would take the loss past `limit` go last.
    A loss counts to the power of `caution`.
    """
    start = space.close(NO_CHANGES)
    [current] = yield [start]
    best = np.minimum(current.losses, 0)
    path = [PathPoint(start, current.loss)]
    known: dict[Change, np.ndarray] = {}  # what each change added to each loss when it was last tried
    least_saving = space.cost(NO_CHANGES) / max(len(space.changes), 1) / 1000 or 1.0
    stride = len(space.changes)

    def expected(change: Change) -> np.ndarray:
        return known.get(change, np.array(min(_PRIOR_PER_GAIN * current.reliance([change]), _PRIOR_AT_MOST)))

    def rank(change: Change) -> tuple[bool, float, float]:
        """Return a sort key that puts first the changes within the limit, by least loss for their saving."""
        excess = (current.losses - best + expected(change)).max()
        return (
            not excess <= limit,
            max(expected(change).max(), FREE) ** caution / saving[change],
            current.reliance([change]),
        )

    while not done(path[-1]) and (plans := space.next_plans(plan := path[-1].plan)):
        cost = space.cost(plan)
        saving = {change: max(cost - space.cost(after), least_saving) for change, after in plans.items()}

        removals = [change for change in plans if not isinstance(change, SlowRefresh)]
        free = (
            [change for change in removals if expected(change).max() <= FREE] if len(removals) > WIDE else []
        )
        free.sort(key=lambda change: expected(change).max())
        stride = min(stride, len(free) // 2)
        if stride > 1 and space.allowed(after := space.close(plan | free[:stride])):
            [trial] = yield [after]
            if max(trial.losses - best) > 2 * FREE:
                stride //= 2
                continue
        else:
            tried: dict[Change, Trial] = {}
            ranks = {change: rank(change) for change in plans}
            while (top := min(ranks, key=ranks.__getitem__)) not in tried:
                [tried[top]] = yield [plans[top]]
                known[top] = np.subtract(tried[top].losses, current.losses)
                ranks[top] = rank(top)
            after, trial = plans[top], tried[top]
            if isinstance(top, SlowRefresh):  # The view's other changes were tried with this loss in theirs.
                known = {change: added for change, added in known.items() if change.view != top.view}
        current, best = trial, np.minimum(best, trial.losses)
        path.append(PathPoint(after, trial.loss))
    return path


def advance(
    searches: Sequence[Search], attempt: Callable[[list[tuple[int, ChangeSet]]], list[Trial]]
) -> list[list[PathPoint]]:
    """Run searches side by side, and return their paths.

    `attempt` gets all the (search number, plan) pairs of a round at once.
    """
    paths: dict[int, list[PathPoint]] = {}
    wanted = {number: next(search) for number, search in enumerate(searches)}
    while wanted:
        trials = iter(attempt([(number, plan) for number, plans in wanted.items() for plan in plans]))
        for number, plans in list(wanted.items()):
            try:
                wanted[number] = searches[number].send([next(trials) for _ in plans])
            except StopIteration as finished:
                paths[number] = finished.value
                del wanted[number]
    return [paths[number] for number in range(len(searches))]
