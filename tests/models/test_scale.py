"""A saved model's own predictions show what it was trained for."""

import joblib
import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge

from featcost_plugin import api
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.retraining import quantile_trained_for
from featcost_plugin.refit.scale import TRANSFORMS, Calibration
from featcost_plugin.report.headline import caveats
from tests.models.shop import COLUMNS, configure, history

FRAME = history()


def booster(**parameters):
    return LGBMRegressor(**{"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1} | parameters)


def amounts(kind, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(6000, 2))
    size, luck = table[:, 0], rng.normal(size=6000)
    return table, {
        "prices": np.exp(5 + size + luck / 2),
        "spend": np.exp(5.5 + size / 2 + luck) * (size + rng.normal(size=6000) > 0.5),
        "counts": rng.poisson(np.exp(0.5 + size)).astype(float),
        "returns": size / 10 + luck,
    }[kind]


def calibration(model, table, trained_on, target):
    predicted = model.fit(table[:3000], trained_on[:3000]).predict(table)
    return Calibration(predicted, target, quantile_trained_for(model))


def is_refused(seen):
    return seen.is_off_scale(may_change_unit=True) or seen.is_backwards() or seen.is_unrelated()


@pytest.mark.parametrize("kind", ["prices", "spend", "counts"])
@pytest.mark.parametrize("seed", range(2))
def test_each_usual_transform_is_found(kind, seed):
    table, target = amounts(kind, seed)
    for name in ["log1p({})", "sqrt({})", *["log({})", "log10({})"] * (kind == "prices")]:
        trained_on = TRANSFORMS[name](target)
        for model in (booster(), Ridge()):
            found = calibration(model, table, trained_on, target).transform()
            assert found and np.corrcoef(TRANSFORMS[found](target), trained_on)[0, 1] > 0.995, (name, model)


@pytest.mark.parametrize("kind", ["prices", "spend", "counts", "returns"])
@pytest.mark.parametrize("seed", range(2))
def test_a_weak_stale_or_robust_model_or_another_unit_changes_nothing(kind, seed):
    table, target = amounts(kind, seed)
    quantiles = [booster(objective="quantile", alpha=alpha) for alpha in (0.5, 0.9)]
    cases = [(model, target) for model in [booster(n_estimators=1), HuberRegressor(), *quantiles]]
    cases += [(booster(), np.random.default_rng(0).permutation(target))]
    cases += [
        (model, target * unit) for unit in (0.001, 0.01, 0.5, 1, 3, 100) for model in (booster(), Ridge())
    ]
    cases += [(booster(), (target - target.mean()) / target.std())]
    for number, (model, trained_on) in enumerate(cases):
        seen = calibration(model, table, trained_on, target)
        assert (seen.transform(), is_refused(seen)) == (None, False), number


def test_another_target_or_an_unusual_transform_is_refused():
    table, target = amounts("prices", 0)
    for trained_on in (
        40 + table[:, 1],
        -target,
        np.log(target) - 5,
        target.mean() * np.exp(table[:, 1]),
    ):
        seen = calibration(booster(), table, trained_on, target)
        assert (seen.transform(), is_refused(seen)) == (None, True)


@pytest.mark.slow
def test_a_view_that_only_the_log_model_needs_is_kept_and_verify_agrees(repo, in_threads):
    """`n` moves the small amounts, which the squared error of the amounts does not see."""
    luck = np.random.default_rng(0).normal(size=len(FRAME))
    spend = np.exp(6 + 1.5 * FRAME["a"].clip(-2, 1.5) + 0.6 * FRAME["n"] * (FRAME["a"] < -0.5) + luck / 5)
    FRAME[["id", "event_timestamp"]].assign(spend=spend).to_parquet(repo / "data" / "labels.parquet")
    files = {"raw": (COLUMNS, spend), "log": (COLUMNS, np.log1p(spend)), "new": (["a", "b"], np.log1p(spend))}
    for name, (columns, target) in files.items():
        joblib.dump(booster(learning_rate=0.2).fit(FRAME[columns], target), repo / name)
    reports = {}
    for name in ("raw", "log"):
        configure(repo, model=name, feature_service="eta", target="spend")
        reports[name] = api.audit(repo, check=["noise"], cache=False)
    assert (reports["raw"].passed, reports["log"].passed) == (True, False)
    note = "eta is retrained and judged on log1p(spend), which is what log predicts."
    assert note in caveats(reports["log"]) and api.doctor(repo).notes == [note]
    assert reports["raw"].models[0].saved_model.target is None

    assert api.verify(repo, "eta", before="log", after="log").passed
    worse = api.verify(repo, "eta", before="log", after="new")
    assert not worse.passed and "log1p(spend)" in worse.notes[-1]
    with pytest.raises(FeatcostError, match=r"log predicts log1p\(spend\), and raw predicts spend"):
        api.verify(repo, "eta", before="log", after="raw")


@pytest.mark.slow
def test_a_classifier_of_the_other_class_or_another_target_blocks_its_model(repo):
    configure(repo, model="eta.joblib", feature_service="eta")
    for trained_on, codes in [
        (FRAME["late"], []),
        (1 - FRAME["late"], ["classes_reversed"]),
        ((FRAME["n"] > 0).astype(int), ["other_target"]),
    ]:
        joblib.dump(LogisticRegression().fit(FRAME[COLUMNS], trained_on), repo / "eta.joblib")
        assert [problem.code for problem in api.doctor(repo).problems] == codes
    report = api.audit(repo, cache=False)
    assert "another target" in report.models[0].problem and "retire" not in report.standings.values()


def problems_of(repo, labels, model, **settings):
    FRAME[["id", "event_timestamp"]].assign(**labels).to_parquet(repo / "data" / "labels.parquet")
    if hasattr(model, "save_model"):
        model.save_model(repo / "saved")
    else:
        joblib.dump(model, repo / "saved")
    configure(repo, model="saved", feature_service="eta", target="y", **settings)
    return [problem.code for problem in api.doctor(repo).problems]


def bands(values, *edges):
    return np.digitize(values + np.random.default_rng(0).normal(size=len(values)) / 2, edges)


@pytest.mark.slow
def test_a_model_of_other_classes_blocks_and_one_with_other_names_for_them_does_not(repo):
    sizes = bands(FRAME["a"], -0.5, 0.5)
    names = np.array(["small", "medium", "large", "huge"])
    split_by_n = sizes + ((sizes == 2) & (FRAME["n"] > 0))
    rare = np.where(np.arange(len(FRAME)) % 500, sizes, 3)
    new = np.where((FRAME.index > 0.7 * len(FRAME)) & (FRAME["b"] > 0), 3, sizes)

    def trained_on(classes):
        return LogisticRegression(solver="newton-cholesky").fit(FRAME[COLUMNS], classes)

    def own_file(classes):
        return LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(FRAME[COLUMNS], classes).booster_

    for number, (model, labelled, codes) in enumerate(
        [
            (trained_on(names[sizes]), sizes, []),
            (own_file(sizes), sizes, []),  # Its codes are not in the order of the names.
            (trained_on(names[rare]), sizes, []),
            (trained_on(names[sizes]), new, []),
            (trained_on(names[split_by_n]), sizes, ["other_classes"]),
            (own_file(split_by_n), sizes, ["other_classes"]),
            (trained_on(sizes == 2), sizes, ["other_classes"]),
            (trained_on(names[sizes]), sizes.clip(max=1), ["other_classes"]),
            (trained_on(names[bands(FRAME["n"], -0.5, 0.5)]), sizes, ["unrelated_target"]),
        ]
    ):
        assert problems_of(repo, {"y": names[labelled]}, model, task="multiclass") == codes, number


@pytest.mark.slow
def test_a_ranker_that_orders_its_groups_no_better_than_chance_blocks_its_model(repo):
    relevance, query = bands(FRAME["a"], 1, 2), FRAME.index // 20
    labels = {"y": relevance, "query": query}

    def ranker(target):
        model = LGBMRanker(n_estimators=10, num_leaves=4, verbose=-1, n_jobs=1)
        return model.fit(FRAME[COLUMNS], target, group=np.bincount(query))

    for number, (model, codes) in enumerate(
        [
            (ranker(relevance), []),
            (booster().fit(FRAME[COLUMNS], np.log1p(relevance)), []),
            (ranker(2 - relevance), ["unrelated_target"]),
            (ranker(bands(FRAME["n"], 1, 2)), ["unrelated_target"]),
        ]
    ):
        assert problems_of(repo, labels, model, group="query") == codes, number
    skipped = LogisticRegression().fit(FRAME[COLUMNS], relevance == 0)
    assert problems_of(repo, labels | {"y": relevance == 0}, skipped, group="query", positive=False) == []
