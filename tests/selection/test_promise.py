"""Seasons, kinds of model, margins and offers: what the promise covers, and what it does not hold back."""

import numpy as np
import pandas as pd
import pytest

from tests.frames import VIEWS, audit, labelled, reason, table, verdicts

TWO = {"first": ["a"], "second": ["b"]}
SEASONS = {
    "November and December": ["2025-11", "2025-12", "2026-11", "2026-12"],
    "four bursts": ["2025-03", "2025-08", "2025-12", "2026-04"],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("season", SEASONS)
def test_a_view_that_matters_only_in_some_months_is_not_retired(season, seed):
    frame = table(400, months=22, seed=seed)  # until October
    matters = frame["at"].dt.strftime("%Y-%m").isin(SEASONS[season])
    report = audit(labelled(frame, 1.5 * frame["a"] + 2.5 * frame["b"] * matters - 1), TWO)
    assert verdicts(report)["second"] != "retire"


@pytest.mark.parametrize(("learner", "verdict"), [(None, "keep"), ("linear", "keep"), ("lightgbm", "retire")])
def test_the_square_of_a_column_goes_only_where_the_model_is_a_booster(learner, verdict):
    frame = table(700).eval("square = a ** 2")
    frame = labelled(frame, 1.5 * frame["a"] + 0.7 * frame["square"] - 1)
    report = audit(frame, {"first": ["a"], "square": ["square"]}, learner=learner, check=["square"])
    assert verdicts(report)["square"] == verdict
    assert ("as a linear model" in reason(report, "square")) == (learner is None)


def test_the_logarithm_of_large_amounts_is_news_to_a_linear_model():
    frame = table(700)
    frame = labelled(frame, 1.5 * frame["a"].clip(-1.2, 1.2)).assign(cents=1e7 * np.exp(2 * frame["a"]))
    report = audit(frame, {"amount": ["cents"], "log": ["a"]}, learner="linear", check=["log"])
    assert verdicts(report)["log"] == "keep"


def test_one_outlying_entity_does_not_make_a_linear_model_look_implausible():
    frame = table(150)
    frame = frame.assign(y=frame["a"] + frame["a"] ** 2 + frame["m"], square=frame["a"] ** 2)
    frame.loc[frame["id"] == 0, "a"] = 1e3
    views = {"amount": ["a"], "square": ["square"]}
    report = audit(frame, views, learner=None, task="regression", check=["square"])
    assert report.models[0].variants == ["as a linear model"] and not report.passed


def test_a_linear_model_that_nobody_would_run_holds_nothing_back():
    frame = table(700)
    report = audit(labelled(frame, 2 * np.sign(frame["a"] * frame["b"])), learner=None, check=["noise"])
    assert verdicts(report)["noise"] == "retire" and report.models[0].variants == []


@pytest.fixture(scope="module")
def at_margin(tmp_path_factory):
    """Audits of views that matter less and less, and cost more and more."""
    frame, cache = table(600), tmp_path_factory.mktemp("cache")
    frame = labelled(frame, 1.5 * frame["a"] + 0.4 * frame["b"] + 0.2 * frame["m"])
    costs = {"first": 1, "second": 2, "third": 3, "noise": 4}
    return lambda margin: audit(frame, VIEWS | {"third": ["m"]}, costs=costs, margin=margin, cache=cache)


def test_a_wider_margin_never_saves_less(at_margin):
    savings = [at_margin(each).retirement.saving.share for each in (0.002, 0.01, 0.02, 0.05, 0.1, 0.3)]
    assert savings == sorted(savings) and savings[0] < savings[-1] == pytest.approx(0.9)


def test_an_offer_passes_at_its_margin_and_not_below(at_margin):
    offers = at_margin(0.005).retirement.offers
    assert offers
    for offer in offers:
        assert at_margin(offer.margin * 1.001).retirement.saving.share >= offer.saving.share
        assert at_margin(offer.margin * 0.99).retirement.saving.share < offer.saving.share


def test_a_plan_that_fails_shows_the_figure_that_decided():
    """`b` mattered in the first months alone, so the forward test passes and the year's does not."""
    frame = table(700)
    frame = labelled(frame, 1.5 * frame["a"] + 1.5 * frame["b"] * (frame["at"] < "2025-04"))
    report = audit(frame, TWO, check=["second"])
    [loss] = report.to_dict()["retirement"]["ladder"][0]["losses"]
    assert loss["tests"]["forward"] < loss["margin"] <= loss["upper"] == loss["tests"][loss["decided_by"]]
    assert not loss["passed"] and f"at least {2 * loss['tests']['season']:.1%}" in reason(report, "second")


@pytest.mark.parametrize("metric", [None, "average_precision", "roc_auc"])
def test_noise_beside_a_column_of_few_values_is_not_called_needed(metric):
    frame = table(700)
    frame["a"] = frame["a"].round()
    report = audit(labelled(frame, frame["a"] - 1), {"first": ["a"], "noise": ["n"]}, metric=metric)
    assert verdicts(report)["first"] == "keep" != verdicts(report)["noise"]


def test_a_second_entity_that_rows_share_widens_the_bound():
    """`b` describes one of 30 items, and matters far more for some than for others."""
    frame, rng = table(1500), np.random.default_rng(0)
    frame["item"] = rng.integers(30, size=len(frame))
    frame["b"] = rng.normal(size=30)[frame["item"]]
    frame["y"] = frame["a"] + 0.5 * frame["b"] + 0.3 * frame["m"]
    widths = []
    for entity in ("id", ["id", "item"]):
        [loss] = audit(frame, TWO, entity=entity, check=["second"]).retirement.ladder[0].losses
        widths.append(loss.share - loss.lower)
    assert widths[1] > 1.5 * widths[0]


def test_a_week_more_inside_the_month_repeats_no_fit_of_the_confirmation(fits, tmp_path):
    frame = table(700)
    frame["at"] += pd.to_timedelta(frame["id"] % 28, unit="D")
    stages = []
    for until in ("2025-12-08", "2025-12-15"):
        fits.clear()
        report = audit(frame[frame["at"] < until], cache=tmp_path)
        stages.append({job.phase for job in fits})
        assert verdicts(report)["noise"] == "retire"
    assert stages[0] - stages[1] >= {"choice", "test"}


def voyages(seed):
    """300 entities that each live for some days, so that a month holds two or three."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 60, 300)
    starts = pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.uniform(0, 3_650, 300).round(), "D")
    frame = pd.DataFrame({"id": np.arange(300).repeat(lengths), "at": starts.repeat(lengths)})
    frame["at"] += pd.to_timedelta(6 * frame.groupby("id").cumcount(), "h")
    frame["a"] = rng.normal(size=300)[frame["id"]] + rng.normal(0, 0.1, len(frame))
    frame["n"] = rng.normal(size=len(frame))
    return frame.assign(y=2 * frame["a"] + rng.normal(size=300)[frame["id"]])


@pytest.mark.slow
def test_entities_that_come_and_go_are_scored_in_periods_that_hold_enough_of_them():
    views = {"first": ["a"], "noise": ["n"]}
    found = [verdicts(audit(voyages(seed), views, learner="linear")) for seed in range(5)]
    assert [each["first"] for each in found] == ["keep"] * 5
    assert [each["noise"] for each in found].count("retire") >= 4
