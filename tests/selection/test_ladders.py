"""Which plans are tested, in what order, and how often a harmful one passes."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

from featcost_plugin.changes import ChangeSet
from featcost_plugin.selection.bounds import Bound, after_rungs
from featcost_plugin.selection.ladders import MAIN_RISK, SECOND_RISK, best_climb
from featcost_plugin.selection.search import PathPoint
from tests.frames import audit, labelled, table, verdicts


def rungs(hazards, worths):
    """The sizes of the rungs on a path that retires one view more at each step."""
    path = [
        PathPoint(ChangeSet.of(map(str, range(size))), hazard) for size, hazard in enumerate([0, *hazards])
    ]
    return [*map(len, best_climb(path, lambda plan: [0, *worths][len(plan)]).rungs)]


@given(st.lists(st.floats(0, 2), min_size=1, max_size=60))
def test_a_ladder_is_short_and_rises(steps):
    ladder = rungs(np.cumsum(steps), np.arange(1, len(steps) + 1) / len(steps))
    assert 1 <= len(ladder) <= 8 and all(lower < upper for lower, upper in pairwise(ladder))


def test_the_climb_starts_below_a_doubtful_plan_and_skips_those_that_are_safe():
    assert rungs([0, 0, 0.01, 0.7, 9], [0.1, 0.15, 0.2, 0.6, 0.9]) == [3, 4]


def test_a_doubtful_plan_that_adds_little_does_not_stand_before_one_that_adds_much():
    assert rungs([0.05, 0.7, 0.9], [0.5, 0.55, 0.8]) == [1, 3]


@pytest.mark.slow
def test_where_a_dear_view_fails_against_its_forecast_the_others_still_go():
    """`b` matters only in the months of the test, so the search takes its view for free."""
    frame = table(700)
    frame = labelled(frame, 1.5 * frame["a"] + 1.5 * frame["b"] * (frame["at"] >= "2025-07"))
    views, costs = {"first": ["a"], "dear": ["b"], "noise": ["n"]}, {"first": 1, "dear": 20, "noise": 1}
    report = audit(frame, views, costs=costs, learner="linear")
    assert verdicts(report) == {"first": "keep", "dear": "keep", "noise": "retire"}


@pytest.mark.slow
def test_of_two_views_that_cover_for_each_other_the_dearer_goes_though_the_other_is_safer():
    frame = table(600, seed=1)
    frame = labelled(frame, 1.5 * frame["a"]).assign(blurred=frame["a"] + 0.105 * frame["m"])
    views, costs = {"dear": ["a"], "cheaper": ["blurred"]}, {"dear": 3, "cheaper": 2}
    report = audit(frame, views, costs=costs, learner="linear")
    assert verdicts(report) == {"dear": "retire", "cheaper": "keep"}


def uppers(estimates, risk):
    """The bounds of a ladder's rungs, each estimated with a standard error of 1."""
    below = []
    for estimate in estimates:
        own = Bound(
            "model",
            "test",
            None,
            np.array([estimate, estimate]),
            None,
            {},
            {"forward": estimate - ndtri(risk)},
        )
        below += after_rungs([own], below)
    return np.array([bound.tests["forward"] for bound in below])


@pytest.mark.parametrize("safe_rungs", [0, 2])
def test_of_many_plans_at_the_margin_one_passes_at_most_one_time_in_twenty(safe_rungs):
    rng, runs = np.random.default_rng(0), 2_000
    truth = np.array([-9] * safe_rungs + [0] * 4)

    def a_harmful_plan_passes(risk):
        return (uppers(truth + rng.normal(size=len(truth)), risk)[safe_rungs:] < 0).any()

    rate = np.mean(
        [a_harmful_plan_passes(MAIN_RISK) or a_harmful_plan_passes(SECOND_RISK) for _ in range(runs)]
    )
    assert rate == pytest.approx(0.05, abs=2 * np.sqrt(0.05 * 0.95 / runs))


def test_a_rung_with_no_bound_ends_the_climb():
    assert np.isnan(uppers([-5, np.nan, -5], MAIN_RISK)).tolist() == [False, True, True]
