"""Put one group's candidate plans in the order in which they are tested."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from featcost_plugin.changes import NO_CHANGES, ChangeSet
from featcost_plugin.refit.refits import Refits
from featcost_plugin.selection.forecast import Forecaster
from featcost_plugin.selection.search import CAUTION, PathPoint, SearchSpace, lazy
from featcost_plugin.selection.trials import run_searches

MAIN_RISK, FALLBACK_RISK = 0.035, 0.015  # of confirming a harmful plan. Together they are the promise's 5%.
FAR_REACHES = (1.5, 3, 10)  # margins. The last plan with a forecast within each is there for a wider margin.
HOPELESS = 6  # A change that takes a plan's hazard past this goes last.
BLAME = 3  # The hazard that a failed rung adds to its views, all together.
UNFORESEEN, MOST_UNFORESEEN = 0.04, 0.3  # The hazard of each new view of a rung, and of them all.
CLEARED = 0.8  # This share of a rung's hazard is behind the next one once it has passed.
RUNG_COST = 0.01  # A rung must be expected to add this share of the cost, for its fits.
TIDINESS = 0.05  # Making all the changes is worth this share of the cost, beyond what they save.


@dataclass(frozen=True)
class Ladder:
    """Ever larger plans, each of which is tested only once those before it have passed.

    Only the first harmful one can then pass by luck, so more rungs add no risk: a fixed-sequence test.
    """

    plans: Sequence[ChangeSet]
    risk: float = MAIN_RISK + FALLBACK_RISK
    fallback: Callable[[str], "Ladder"] | None = None
    """Given the model that failed the first rung, it finds the ladder to climb if no rung passes."""
    makes_offers: bool = False
    """Whether the climb goes on past a failed rung, for plans that would pass at a wider margin."""


def bold_ladder(forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace) -> Ladder:
    """Search for the ladder that is expected to save most, and end it in plans that need a wider margin."""

    @cache
    def likely_bound(plan: ChangeSet) -> float:
        return max(forecaster.bounds(refits, plan)[0].max() for forecaster in forecasters)

    path = _search(forecasters, refits, space, lambda point: not likely_bound(point.plan) <= FAR_REACHES[-1])
    plans = best_rungs(path, _worth(space))
    for reach in FAR_REACHES if plans else ():
        within = (point.plan for point in path if likely_bound(point.plan) <= reach)
        plans.append(max([plans[-1], *within], key=len))

    def fallback(model: str) -> Ladder:
        """Search again, for plans that leave out some of the first rung, which this model failed."""
        views = {change.view for change in plans[0] - path[0].plan}
        warned = [
            forecaster.doubting(views, BLAME) if forecaster.variant.name == model else forecaster
            for forecaster in forecasters
        ]
        others = replace(space, allowed=lambda plan: space.allowed(plan) and not plan >= plans[0])
        # Each model has a fallback of its own, and any of them might be the one that is climbed.
        risk = FALLBACK_RISK / len({forecaster.variant.name for forecaster in forecasters})
        return replace(plain_ladder(warned, refits, others), risk=risk)

    return Ladder([*dict.fromkeys(plans)], MAIN_RISK, fallback, makes_offers=True)


def plain_ladder(forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace) -> Ladder:
    """Search for the ladder that is expected to save most, among the plans that may pass as they are."""
    path = _search(forecasters, refits, space, lambda point: point.loss > HOPELESS)
    return Ladder(best_rungs([point for point in path if point.loss <= HOPELESS], _worth(space)))


def _search(
    forecasters: Sequence[Forecaster], refits: Refits, space: SearchSpace, done: Callable[[PathPoint], bool]
) -> list[PathPoint]:
    """Return the plans that add, one at a time, the change with the least hazard for its worth."""
    worth = _worth(space)
    by_worth = replace(space, cost=lambda plan: 1 + TIDINESS - worth(plan))
    [path] = run_searches(refits, [(lazy(by_worth, done, HOPELESS, CAUTION), forecasters)])
    return path


def _worth(space: SearchSpace) -> Callable[[ChangeSet], float]:
    """Return what a plan is worth: the share of the cost that it saves, and a little for each change."""
    cost_today = space.cost(NO_CHANGES) or 1
    return lambda plan: 1 - space.cost(plan) / cost_today + TIDINESS * len(plan) / len(space.changes)


def best_rungs(path: Sequence[PathPoint], worth: Callable[[ChangeSet], float]) -> list[ChangeSet]:
    """Return the plans of a path, whose losses are hazards, that are expected to save most as a ladder.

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
    return best[0][1]


def _chance(passed: PathPoint, following: PathPoint) -> float:
    """Return the chance that a plan passes once a part of it has."""
    new_views = {change.view for change in following.plan - passed.plan}
    unforeseen = min(UNFORESEEN * len(new_views), MOST_UNFORESEEN)
    return math.exp(-max(following.loss - CLEARED * passed.loss, 0) - unforeseen)
