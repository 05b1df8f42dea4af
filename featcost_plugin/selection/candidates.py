"""Propose candidate plans for each group of models, without looking at the test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from featcost_plugin.changes import NO_CHANGES, Change
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.variant import Variant
from featcost_plugin.selection.forecast import Forecaster
from featcost_plugin.selection.ladders import Ladder, bold_ladder, plain_ladder
from featcost_plugin.selection.search import SearchSpace
from featcost_plugin.selection.trials import attempt, noise_scorer

NEEDED = 2  # A shared view that loses more than this by itself stays, and so ties no models together.


@dataclass(frozen=True)
class CandidatePlans:
    """The plans to test for one group of models, and the changes that they were built from."""

    variants: Sequence[Variant]
    changes: Sequence[Change]
    ladder: Ladder


def propose(
    variants: Sequence[Variant], refits: Refits, space: SearchSpace, bold: bool = True
) -> Iterator[CandidatePlans]:
    """Yield candidate plans, separately for each group of models that share something that might go.

    Only a `bold` search makes offers, and has a second ladder.
    """
    find_ladder = bold_ladder if bold else plain_ladder
    for group, changes in _model_groups(variants, refits, space):
        forecasters = [Forecaster.of(variant, refits, space.close(NO_CHANGES)) for variant in group]
        ladder = find_ladder(forecasters, refits, replace(space, changes=changes))
        yield CandidatePlans(group, changes, ladder)


def _model_groups(
    variants: Sequence[Variant], refits: Refits, space: SearchSpace
) -> Iterator[tuple[list[Variant], list[Change]]]:
    """Yield each group of models that must be tested together, with the possible changes that reach it."""
    base, names = space.close(NO_CHANGES), sorted({variant.name for variant in variants})
    plans = space.next_plans(base)
    touched = {
        change: {variant.name for variant in variants if variant.notices(after, base)}
        for change, after in plans.items()
    }
    shared = [change for change in plans if len(touched[change]) > 1]
    scorers = [noise_scorer(variant, refits) for variant in variants]
    before, *trials = attempt(refits, [(scorers, plan) for plan in (base, *map(plans.__getitem__, shared))])
    harmful = {
        change
        for change, trial in zip(shared, trials, strict=True)
        if np.subtract(trial.losses, before.losses).max() > NEEDED
    }
    changes = [change for change in plans if touched[change] and change not in harmful]
    if not changes:
        return
    touches = np.array([[name in touched[change] for change in changes] for name in names], int)
    count, group_of = connected_components(touches @ touches.T)
    for group in range(count):
        members = {name for name, number in zip(names, group_of, strict=True) if number == group}
        if group_changes := [change for change in changes if touched[change] & members]:
            yield [variant for variant in variants if variant.name in members], group_changes
