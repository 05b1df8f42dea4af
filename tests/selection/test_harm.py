"""A view that a team's own model needs is never retired, however that model is trained.

Each case plants such a view. LightGBM or scikit-learn, trained apart from featcost, confirms the harm.
"""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import ndtr
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from featcost_plugin import audit_frame
from tests.frames import labelled, table, verdicts

pytestmark = pytest.mark.slow

VIEWS = {"strong": ["a"], "planted": ["b"], "noise": ["n"]}
TREES = {"num_leaves": 15, "n_jobs": 1, "verbosity": -1}


def audit(frame, views=VIEWS, **options):
    """With the default learners, metric and margin."""
    options = {"entity": "id", "evidence": False, "inputs": [], "trims": False, **options}
    return audit_frame(frame, target="y", timestamp="at", views=views, **options)


def error_growth(frame, model, error=metrics.mean_squared_error, weight=None, columns=("a", "b")):
    """How much the model's error on the last three months grows when it is trained without `b`."""
    later = frame["at"] >= frame["at"].unique()[-3]
    train, test = frame[~later], frame[later]
    weights = [{"sample_weight": rows[weight]} if weight else {} for rows in (train, test)]
    errors = []
    for values in (frame, frame.assign(b=frame["b"].iloc[0])):
        model.fit(values.loc[~later, [*columns]], train["y"], **weights[0])
        inputs = values.loc[later, [*columns]]
        guess = (
            model.predict_proba(inputs)[:, 1] if hasattr(model, "predict_proba") else model.predict(inputs)
        )
        errors.append(error(test["y"], guess, **weights[1]))
    return errors[1] / errors[0] - 1


def assert_stays(frame, **options):
    assert not audit(frame, check=["planted"], **options).passed


def test_a_view_that_holds_much_of_the_error_and_little_of_the_lift_is_kept():
    frame = table(600).eval("y = 8 * a + b + 1.3 * m")
    assert error_growth(frame, LGBMRegressor(**TREES)) > 0.4
    report = audit(frame, vouch=["strong"])
    assert verdicts(report) == {"strong": "keep", "planted": "keep", "noise": "retire"}
    [model], loss = report.models, report.retirement.losses[0]
    assert model.limit == loss.limit == "error" and model.perfect_score == pytest.approx(1)
    assert loss.as_error_growth(loss.margin) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("margin", "passes"),
    [
        ("2%", False),
        ({"share": "3%", "error": "90%"}, True),
        ({"absolute": 0.02}, True),
        ({"error": 0.9}, True),
    ],
)
def test_the_limit_on_error_can_be_set_or_replaced(margin, passes):
    frame = table(400).eval("y = 8 * a + 0.8 * b + 1.3 * m")
    assert audit(frame, check=["planted"], vouch=["strong"], learner="linear", margin=margin).passed == passes


def test_the_limit_on_error_holds_in_a_segment_whose_error_is_small():
    frame = table(800).assign(calm=lambda rows: rows["id"] < 300)
    frame["y"] = 8 * frame["a"] + np.where(frame["calm"], 0.5 * frame["b"] + frame["m"], 9 * frame["m"])
    assert audit(frame, check=["planted"], learner="linear").passed
    assert_stays(frame, learner="linear", segments=["calm"])


def test_a_nearly_exact_linear_model_keeps_a_view_that_holds_some_of_its_error():
    frame = table(600).eval("y = 100 * a + 0.3 * b + m")
    assert error_growth(frame, LinearRegression()) > 0.06
    assert_stays(frame, vouch=["strong"])


def test_a_nearly_certain_linear_model_keeps_a_view_that_holds_some_of_its_error():
    frame = table(1000)
    frame = labelled(frame, 30 * frame["a"] + 0.9 * frame["b"])
    assert error_growth(frame, LogisticRegression(C=100), metrics.log_loss) > 0.06
    assert_stays(frame, vouch=["strong"], learner="linear")


def test_a_perfect_model_may_lose_a_view_that_costs_it_nothing():
    frame = table(400).assign(a=lambda rows: rows["a"].round(), b=lambda rows: rows["b"].round())
    frame["y"] = (frame["a"] + frame["b"] > 0).astype(int)
    frame = frame[frame[["a", "b"]].abs().max(axis=1) <= 1]
    assert audit(frame, check=["noise"], learner="lightgbm", metric="accuracy").passed


def downsampled(one_in, seed=0):
    """About as many negatives as positives, each of which stands for `one_in`."""
    frame = table(600, seed=seed)
    frame = labelled(frame, frame["a"] + 0.45 * (frame["b"] ** 2).clip(upper=4) - 0.7)
    return frame.assign(w=np.where(frame["y"], 1.0, one_in))


@pytest.mark.parametrize(("one_in", "scale"), [(300, 1), (1_000, 1), (300, 1e-6)])
def test_no_verdict_depends_on_how_the_classes_were_sampled(one_in, scale):
    frame = downsampled(one_in)
    ranking = lambda y, guess, sample_weight: 1 - metrics.roc_auc_score(y, guess)  # noqa: E731
    assert error_growth(frame, LGBMClassifier(**TREES, reg_lambda=10), ranking, "w") > 0.08
    found = verdicts(audit(frame.assign(w=frame["w"] * scale), weight="w"))
    assert (found["strong"], found["planted"]) == ("keep", "keep")


def test_an_amount_whose_zeros_were_downsampled_keeps_its_view():
    frame = downsampled(300)
    frame["y"] = frame["y"] * np.exp(frame["m"] / 4)
    ranking = lambda y, guess: 1 - metrics.roc_auc_score(y > 0, guess)  # noqa: E731
    assert error_growth(frame, LGBMRegressor(**TREES, objective="poisson"), ranking) > 0.08
    assert_stays(frame, weight="w", metric="poisson", learner="lightgbm")


def postcodes(seed, static):
    frame, rng = table(600, seed=seed), np.random.default_rng(seed)
    level = rng.integers(800, size=600)[frame["id"]] if static else rng.integers(800, size=len(frame))
    frame["b"] = rng.permutation(90_000)[level] + 10_000
    return frame.assign(y=1.5 * frame["a"] + 0.5 * rng.normal(size=800)[level] + frame["m"])


@pytest.mark.parametrize("static", [False, True], ids=["of the request", "of the entity"])
@pytest.mark.parametrize("stored_as", [int, float, str])
def test_codes_with_an_effect_of_their_own_are_kept_however_they_are_stored(static, stored_as):
    frame = postcodes(1, static)
    encoder = make_column_transformer(
        (TargetEncoder(target_type="continuous"), ["b"]), remainder="passthrough"
    )
    assert error_growth(frame, make_pipeline(encoder, LGBMRegressor(**TREES, n_estimators=50))) > 0.06
    assert_stays(frame.astype({"b": stored_as}))


def test_a_view_that_only_native_categories_can_use_is_kept():
    frame = postcodes(2, static=True)
    native = frame.astype({"b": "category"})
    booster = LGBMRegressor(**TREES, cat_smooth=2, min_data_per_group=5)
    assert error_growth(native, booster) > 0.06
    assert "with codes as categories" in (report := audit(frame, check=["planted"])).models[0].variants
    assert not report.passed and report.models[0].suspicions[0].code == "may_be_category"


def test_categorical_says_which_integers_are_categories():
    frame = postcodes(1, static=False)
    assert_stays(frame, categorical=["planted:b"], learner="linear")
    assert audit(frame, check=["planted"], categorical=[], learner="linear").passed


def test_integers_with_no_effect_of_their_own_add_no_variant():
    frame = postcodes(1, static=False).eval("y = 1.5 * a + m")
    report = audit(frame, check=["planted"], learner="lightgbm")
    assert report.passed and report.models[0].variants == []


def test_a_running_total_is_no_category_though_it_tells_the_entities_apart():
    frame, rng = table(600), np.random.default_rng(0)
    frame["b"] = 100 * rng.permutation(600)[frame["id"]] + (frame["at"] > frame["at"].min())
    frame["y"] = 1.5 * frame["a"] + rng.normal(size=600)[frame["id"]] + frame["m"]
    for total, variants in ((frame["b"], []), (frame["b"] // 100, ["with codes as categories"])):
        assert (
            audit(frame.assign(b=total), check=["planted"], learner="linear").models[0].variants == variants
        )


def test_a_view_that_only_a_model_of_the_logarithm_needs_is_kept():
    """`b` moves the small amounts, which the squared error of the amounts does not see."""
    frame = table(600)
    frame["y"] = np.exp(
        6 + 1.2 * frame["a"].clip(-2, 2) + 0.5 * frame["b"] * (frame["a"] < -0.3) + frame["m"] / 4
    )
    logged = TransformedTargetRegressor(LGBMRegressor(**TREES), func=np.log1p, inverse_func=np.expm1)
    assert error_growth(frame, logged, metrics.mean_squared_log_error) > 0.5
    assert_stays(frame, vouch=["strong"])


def test_a_view_that_only_a_model_with_class_weights_needs_is_kept():
    """`b` finds positives among the unlikely rows, where no unweighted model ever predicts one."""
    frame = table(1000)
    chance = np.where(frame["a"] > 1.7, 0.8, np.where(frame["b"] > 0.8, 0.2, 0.01))
    frame["y"] = (np.random.default_rng(1).random(len(frame)) < chance).astype(int)
    missed = lambda y, guess: 1 - metrics.balanced_accuracy_score(y, guess > 0.5)  # noqa: E731
    assert error_growth(frame, LGBMClassifier(**TREES, class_weight="balanced"), missed) > 0.3
    for metric in (None, "balanced_accuracy", "recall_macro"):
        assert_stays(frame, metric=metric)


def test_a_view_that_only_a_monotone_model_needs_is_kept():
    """A model that may only rise with `a` needs `b` to tell it the dip."""
    frame = table(600).assign(b=lambda rows: (rows["a"].abs() < 0.5) * 1.0)
    frame["y"] = 2 * frame["a"] - 2 * frame["b"] + frame["m"]
    assert error_growth(frame, LGBMRegressor(**TREES, monotone_constraints=[1, 0])) > 0.06
    assert_stays(frame)


def test_a_view_that_only_a_model_with_many_more_trees_needs_is_kept():
    """A short, coarse booster leaves so much error in following `a` that `b` seems to be worth little."""
    frame = table(2500).assign(a=lambda rows: ndtr(rows["a"]))
    frame["y"] = 20 * np.cos(2 * np.pi * frame["a"]) + 0.07 * np.sign(frame["b"]) + 0.2 * frame["m"]
    assert (
        error_growth(frame, LGBMRegressor(n_estimators=400, learning_rate=0.03, n_jobs=1, verbosity=-1))
        > 0.06
    )
    assert_stays(frame, vouch=["strong"])


def under_and_over(y, guess, sample_weight, group):
    return metrics.mean_pinball_loss(y, guess, alpha=0.9, sample_weight=sample_weight)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": ["r2", "pinball@0.9"]},
        {"metric": under_and_over, "group": "batch", "task": "regression"},
        {"metric": under_and_over, "group": "batch"},
    ],
    ids=["second of a list", "takes the group", "takes the group, with no task"],
)
def test_each_metric_judges_a_model_that_was_trained_for_it(options):
    """`b` tells only how far the amounts spread."""
    frame = table(600).assign(batch=lambda rows: rows.index // 4)
    frame["y"] = 40 + 4 * frame["a"] + np.exp(0.7 * frame["b"].clip(-2, 2)) * frame["m"]
    pinball = lambda y, guess: metrics.mean_pinball_loss(y, guess, alpha=0.9)  # noqa: E731
    assert error_growth(frame, LGBMRegressor(**TREES, objective="quantile", alpha=0.9), pinball) > 0.1
    assert verdicts(audit(frame, check=["planted"], learner="lightgbm", **options))["planted"] == "keep"


def hourly(shape):
    """Fifty shops for 75 days. Each has a level of its own, and all follow the day's rhythm."""
    rng, hours = np.random.default_rng(0), pd.date_range("2025-01-01", periods=1800, freq="h")
    frame = pd.DataFrame({"id": np.tile(np.arange(50), len(hours)), "at": hours.repeat(50)})
    frame[["a", "m"]] = rng.normal(size=(len(frame), 2))
    frame["b"] = rng.normal(size=50)[frame["id"]] + shape(frame["at"].dt)
    return frame.assign(y=frame["a"] + frame["b"] + frame["m"])


@pytest.mark.parametrize(
    ("shape", "slowest"),
    [
        (lambda at: 0 * at.hour, 30),
        (lambda at: 2 * np.sin(at.hour * np.pi / 12), None),
        (lambda at: 3.0 * (at.hour == 3), None),
    ],
    ids=["no rhythm", "a daily wave", "one odd hour"],
)
def test_a_slower_schedule_is_judged_at_the_worst_hour_on_which_it_may_run(shape, slowest):
    frame = hourly(shape)
    model = LGBMRegressor(**TREES).fit(frame[["a", "b"]], frame["y"])
    served = frame["b"].where(frame["at"].dt.hour == 3).groupby(frame["id"]).ffill()
    errors = [
        metrics.mean_squared_error(frame["y"], model.predict(frame[["a"]].assign(b=b)))
        for b in (frame["b"], served)
    ]
    assert (errors[1] > 1.5 * errors[0]) == (slowest is None)
    views = {"strong": ["a"], "planted": ["b"]}
    report = audit(frame, views, every={"planted": "1h"}, trims=True, learner="linear")
    assert report.retirement.every_days.get("planted") == slowest


def test_a_schedule_that_is_too_slow_falls_back_on_a_faster_one():
    """The history is too short to hold values that are 30 days old."""
    frame = hourly(lambda at: 0 * at.hour).query("at < '2025-01-25'")
    report = audit(
        frame, {"strong": ["a"], "planted": ["b"]}, every={"planted": "1h"}, trims=True, learner="linear"
    )
    assert report.retirement.every_days == {"planted": 7}


def test_a_column_may_be_named_like_a_schedule():
    frame = table(400).rename(columns={"b": "ctr@7d", "n": "n@1h"})
    views = {"strong": ["a"], "planted": ["ctr@7d"], "noise": ["n@1h"]}
    report = audit(frame, views, learner="linear", trims=True, columns=True)
    assert verdicts(report) == {"strong": "keep", "planted": "keep", "noise": "retire"}
