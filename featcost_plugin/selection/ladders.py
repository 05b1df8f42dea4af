"""Put one group's candidate plans in the order in which they are tested."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from featcost_plugin.changes import NO_CHANGES, ChangeSet, SlowRefresh
from featcost_plugin.refit.refits import Refits
from featcost_plugin.selection.forecast import Forecaster
from featcost_plugin.selection.search import CAUTION, PathPoint, SearchSpace, lazy
from featcost_plugin.selection.trials import attempt, run_searches

MAIN_RISK, SECOND_RISK = 0.035, 0.015  # of confirming a harmful plan. Together they are the promise's 5%.
FAR_REACHES = (1.5, 3, 10)  # margins. The last plan with a forecast within each is there for a wider margin.
HOPELESS = 6  # A change that takes a plan's hazard past this goes last.
BLAME = 3  # The hazard that a failed rung adds to its views, all together.
UNFORESEEN, MOST_UNFORESEEN = 0.04, 0.3  # The hazard of each new view of a rung, and of them all.
CLEARED = 0.8  # This share of a rung's hazard is behind the next one once it has passed.
RUNG_COST = 0.01  # A rung must be expected to add this share of the cost, for its fits.
TIDINESS = 0.1  # Making all the removals is worth this share of the cost, beyond what they save.
LIKELY, POSSIBLE = 0.7, 2  # The hazards of a plan that passes one time in two, and one time in seven.
DEAR = 0.1  # A change that is worth this share of the cost may lead a search of its own.


@dataclass(frozen=True)
class Ladder:
    """Ever larger plans, each of which is tested only once those before it have passed.

    Only the first harmful one can then pass by luck, so more rungs add no risk: a fixed-sequence test.
    """

    plans: Sequence[ChangeSet]
    risk: float = MAIN_RISK + SECOND_RISK
    fallback: Callable[[str], "Ladder"] | None = None
    """Given the model that failed the first rung, it finds the ladder to climb if no rung passes."""
    rival: "Ladder | None" = None
    """In place of a fallback, a ladder that starts from other views. It is climbed if it could save more."""
    makes_offers: bool = False
    """Whether the climb goes on past a failed rung, for plans that would pass at a wider margin."""


class Climb(NamedTuple):
    """A search's path, the rungs to test on it, and what they are expected to be worth."""

    path: Sequence[PathPoint]
    rungs: list[ChangeSet]
    expected: float


def bold_ladder(forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace) -> Ladder:
    """Search for the ladder that is expected to save most, and end it in plans that need a wider margin."""
    base = space.close(NO_CHANGES)

    @cache
    def likely_bound(plan: ChangeSet) -> float:
        return max(forecaster.bounds(refits, plan)[0].max() for forecaster in forecasters)

    def is_far(point: PathPoint) -> bool:
        return not likely_bound(point.plan) <= FAR_REACHES[-1]

    climbs = [best_climb(_search(forecasters, refits, space, is_far), _worth(space))]
    if climbs[0].rungs and (first := _passed_over(forecasters, refits, space, climbs[0].path)):
        path = _search(forecasters, refits, space, is_far, first)
        climbs.append(best_climb([climbs[0].path[0], *path], _worth(space)))
    main, *others = sorted(climbs, key=lambda climb: -climb.expected)
    plans = [*main.rungs]
    for reach in FAR_REACHES if plans else ():
        within = (point.plan for point in main.path if likely_bound(point.plan) <= reach)
        plans.append(max([plans[-1], *within], key=len))
    ladder = Ladder([*dict.fromkeys(plans)], MAIN_RISK, makes_offers=True)
    if others and not others[0].rungs[0] >= plans[0]:
        return replace(ladder, rival=Ladder(others[0].rungs, SECOND_RISK))

    def fallback(model: str) -> Ladder:
        """Search again, for plans that leave out some of the first rung, which this model failed."""
        views = {change.view for change in plans[0] - base}
        warned = [
            forecaster.doubting(views, BLAME) if forecaster.variant.name == model else forecaster
            for forecaster in forecasters
        ]
        smaller = replace(space, allowed=lambda plan: space.allowed(plan) and not plan >= plans[0])
        # Each model has a fallback of its own, and any of them might be the one that is climbed.
        risk = SECOND_RISK / len({forecaster.variant.name for forecaster in forecasters})
        return replace(plain_ladder(warned, refits, smaller), risk=risk)

    return replace(ladder, fallback=fallback)


def plain_ladder(forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace) -> Ladder:
    """Search for the ladder that is expected to save most, among the plans that may pass as they are."""
    path = _search(forecasters, refits, space, lambda point: point.loss > HOPELESS)
    return Ladder(best_climb([point for point in path if point.loss <= HOPELESS], _worth(space)).rungs)


def _search(
    forecasters: Sequence[Forecaster],
    refits: Refits,
    space: SearchSpace,
    done: Callable[[PathPoint], bool],
    first: ChangeSet = NO_CHANGES,
) -> list[PathPoint]:
    """Return the plans that add to `first`, one at a time, the change with the least hazard for its worth."""
    worth = _worth(space)
    by_worth = replace(
        space, cost=lambda plan: 1 + TIDINESS - worth(plan), close=lambda plan: space.close(first | plan)
    )
    [path] = run_searches(refits, [(lazy(by_worth, done, HOPELESS, CAUTION), forecasters)])
    return path


def _passed_over(
    forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace, path: Sequence[PathPoint]
) -> ChangeSet | None:
    """Return the most promising dear change that a path's likely plans lack, if it may pass by itself.

    Of two views that cover for each other, a search takes the safer, and so rules out the dearer.
    """
    base, worth = path[0].plan, _worth(space)
    likely = max((point.plan for point in path if point.loss <= LIKELY), key=len, default=base)
    gains = {
        plan: worth(plan) - worth(base) for plan in space.next_plans(base).values() if not plan <= likely
    }
    dear = [plan for plan in gains if gains[plan] >= DEAR]
    trials = zip(dear, attempt(refits, [(forecasters, plan) for plan in dear]), strict=True)
    hopes = {plan: math.exp(-max(one.loss, 0)) * gains[plan] for plan, one in trials if one.loss < POSSIBLE}
    return max(hopes, key=hopes.__getitem__, default=None)


def _worth(space: SearchSpace) -> Callable[[ChangeSet], float]:
    """Return what a plan is worth: the share of the cost that it saves, and a little for each removal."""
    cost_today = space.cost(NO_CHANGES) or 1
    removals = {change for change in space.changes if not isinstance(change, SlowRefresh)}
    return lambda plan: (
        1 - space.cost(plan) / cost_today + TIDINESS * len(plan & removals) / (len(removals) or 1)
    )


def best_climb(path: Sequence[PathPoint], worth: Callable[[ChangeSet], float]) -> Climb:
    """Choose the plans of a path, whose losses are hazards, that are expected to save most as a ladder.

    A rung secures its worth if it passes, and forfeits all those above it if it fails.
    """
    worths = [worth(point.plan) for point in path]
    best: dict[int, tuple[float, list[ChangeSet]]] = {}  # for each point: what further rungs add, and those
    for low in reversed(range(len(path))):
        ways: list[tuple[float, list[ChangeSet]]] = [(0, [])] if low else []
        for high, (added, above) in best.items():
            gain = _chance(path[low], path[high]) * (worths[high] - worths[low] + added) - RUNG_COST
            ways.append((gain, [path[high].plan, *above]))
        best[low] = max(ways, key=lambda way: way[0], default=(0, []))
    expected, rungs = best[0]
    return Climb(path, rungs, expected)


def _chance(passed: PathPoint, following: PathPoint) -> float:
    """Return the chance that a plan passes once a part of it has."""
    new_views = {change.view for change in following.plan - passed.plan}
    unforeseen = min(UNFORESEEN * len(new_views), MOST_UNFORESEEN)
    return math.exp(-max(following.loss - CLEARED * passed.loss, 0) - unforeseen)
