"""The bootstrap's metrics equal scikit-learn's or LightGBM's, under ties and weights."""

from itertools import permutations

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from featcost_plugin import FeatcostError
from featcost_plugin.evidence.information import mutual_information
from featcost_plugin.refit.intervals import bounds, pool
from featcost_plugin.refit.metrics import METRICS, find_metric
from featcost_plugin.refit.tally import Tally, draw_weights

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scorer(name, y, predictions, weight):
    """Through scikit-learn's own scorer of that name."""
    found = sk.get_scorer(name)
    if METRICS[name].tasks != ("regression",) and found._response_method == "predict":
        predictions = predictions.argmax(axis=1) if predictions.ndim == 2 else (predictions > 0.5).astype(int)
    return found._sign * found._score_func(y, predictions, sample_weight=weight, **found._kwargs)


def recall_at_precision(least, y, score, weight):
    precision, recall, _ = sk.precision_recall_curve(y, score, sample_weight=weight)
    return recall[precision >= least - 1e-12].max()


def recall_at_fpr(most, y, score, weight):
    false, recall, _ = sk.roc_curve(y, score, sample_weight=weight, drop_intermediate=False)
    return recall[false <= most + 1e-12].max()


def precision_at(queue, y, score, weight):
    """Along a straight line between the ROC curve's points, which is where a random order of ties leads."""
    false, recall, _ = sk.roc_curve(y, score, sample_weight=weight, drop_intermediate=False)
    hits, queue = recall * (weight @ y), min(queue, weight.sum())
    return np.interp(queue, hits + false * (weight @ (1 - y)), hits) / queue


def pinball(level, y, guess, weight):
    return -sk.mean_pinball_loss(y, guess, sample_weight=weight, alpha=level)


def tweedie(power, y, guess, weight):
    return -sk.mean_tweedie_deviance(y, guess, sample_weight=weight, power=power)


WITH_A_NUMBER = {
    "recall_at_precision": (recall_at_precision, [0.3, 0.5, 0.6, 0.9]),
    "recall_at_fpr": (recall_at_fpr, [0.01, 0.25, 0.5]),
    "precision_at": (precision_at, [1, 5, 20, 500]),
    "neg_mean_pinball_loss": (pinball, [0.1, 0.5, 0.9]),
    "neg_mean_tweedie_deviance": (tweedie, [1.1, 1.5, 1.9]),
}


def sample(name, task, rng, rows, levels):
    """Predictions take few distinct values, so that most are tied."""
    coarse = (1 + rng.integers(levels, size=(rows, 3))) / (levels + 1)
    if task == "regression":
        y = rng.normal(size=rows).round(1) + np.arange(rows) % 2 * 5
        return y.clip(0) if "deviance" in name else y, coarse[:, 0]
    y = rng.permutation(np.arange(rows) % (2 if task == "binary" else 3))
    return y, coarse[:, 0] if task == "binary" else coarse / coarse.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "task"), [(name, task) for name in METRICS for task in METRICS[name].tasks if task != "ranking"]
)
@settings(max_examples=15)
@given(seed=st.integers(0, 10_000), rows=st.integers(6, 80), levels=st.integers(1, 12))
def test_every_draw_equals_scikit_learn(name, task, seed, rows, levels):
    rng = np.random.default_rng(seed)
    y, predictions = sample(name, task, rng, rows, levels)
    weight, cluster = rng.choice([0.5, 1, 3], rows), rng.integers(10, size=rows)
    weight[rng.integers(rows)] = 0
    draws = draw_weights()[:, :2]
    reference, firsts = WITH_A_NUMBER.get(name, (scorer, [name]))
    for first in firsts:
        metric = find_metric(name if first == name else f"{name}@{first}")
        scores = metric.score(y, predictions, Tally(weight, cluster, draws))
        expected = [reference(first, y, predictions, weight * draw[cluster]) for draw in draws.T]
        assert scores == pytest.approx(expected, rel=1e-9)
        assert metric.score(y, predictions, Tally(weight, cluster)) == pytest.approx(scores[:1])


def ndcg(top, y, score):
    return sk.ndcg_score([y], [score], k=top)


def untied(score):
    """A row for each way to break the ties."""
    return np.unique((score + np.array([*permutations(range(len(score)))]) / 10).argsort().argsort(), axis=0)


def lightgbm_map(top, y, score):
    """Its metric of the scores that it starts from, with a group for each order of the ties."""
    orders = untied(score)
    data = lightgbm.Dataset(
        np.zeros((orders.size, 1)),
        np.tile(y, len(orders)),
        group=[len(y)] * len(orders),
        init_score=orders.ravel(),
        params={"verbosity": -1},
    )
    params = {"objective": "lambdarank", "metric": "map", "eval_at": [top], "num_threads": 1, "verbosity": -1}
    return lightgbm.Booster(params, data).eval_train()[0][2]


def reciprocal_rank(top, y, score):
    """With the first relevant row as its only label, scikit-learn's precision is the reciprocal rank."""
    orders = untied(score)
    first = np.eye(len(y), dtype=int)[np.where(y > 0, orders, -1).argmax(axis=1)]
    inside = (first * orders).sum(axis=1) >= len(y) - top
    if not inside.any():
        return 0
    return sk.label_ranking_average_precision_score(first[inside], orders[inside]) * inside.mean()


@pytest.mark.parametrize(
    ("name", "reference"), [("ndcg", ndcg), ("map", lightgbm_map), ("mrr", reciprocal_rank)]
)
@given(seed=st.integers(0, 10_000), top=st.integers(1, 6), levels=st.integers(1, 5))
def test_a_ranking_metric_is_the_mean_over_groups_and_orders_of_ties(name, reference, seed, top, levels):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(4), rng.integers(2, 6, size=4)))
    y, score = rng.choice([0.0, 0, 1, 3], len(group)), rng.integers(levels, size=len(group)).astype(float)
    weight, draws = rng.choice([0.5, 1, 3], len(group)), draw_weights()[:, :2]
    members = [group == each for each in range(4)]
    each = [reference(top, y[rows], score[rows]) if y[rows].any() else 0 for rows in members]
    expected = [np.average(each, weights=[weight[rows].mean() for rows in members] * d[:4]) for d in draws.T]
    found = find_metric(f"{name}@{top}").score(y, score, Tally(weight, group, draws, 7 * group))
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("written", "name", "number"),
    [
        ("log_loss", "neg_log_loss", None),
        ("NDCG @ 5", "ndcg@5", 5),
        ("mrr", "mrr", np.inf),
        ("MAE", "neg_mean_absolute_error", None),
        ("rmse", "neg_root_mean_squared_error", None),
        ("auc", "roc_auc", None),
        ("precision@100", "precision_at@100", 100),
        ("recall_at_precision@90%", "recall_at_precision@90%", 0.9),
        ("pinball@0.9", "neg_mean_pinball_loss@0.9", 0.9),
        ("poisson", "neg_mean_poisson_deviance", None),
        ("tweedie_loss", "neg_mean_tweedie_deviance", 1.5),
    ],
)
def test_a_metric_is_found_as_people_write_it(written, name, number):
    metric = find_metric(written)
    assert (metric.name, metric.number) == (name, number)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("roc_acu", "Did you mean 'roc_auc'"),
        ("recall", "Use f1"),
        ("recall_at_precision", "between 0 and 1"),
        ("recall_at_precision@90", "between 0 and 1"),
        ("tweedie@2", "between 1 and 2"),
        ("ndcg@ten", "a count"),
        ("ndcg@0.5", "a count"),
        ("precision_at@1%", "a count"),
        ("r2@3", "takes no number"),
    ],
)
def test_a_wrong_metric_is_named(written, message):
    with pytest.raises(FeatcostError, match=message):
        find_metric(written)


def test_mutual_information_is_scikit_learns_less_its_bias():
    counts = np.array([[400, 100], [150, 350], [0, 0]])
    assert mutual_information(counts) == pytest.approx(
        sk.mutual_info_score(None, None, contingency=counts) - 1 / 2000
    )


def test_disagreeing_seeds_widen_the_bound():
    noise = np.r_[0, np.random.default_rng(0).normal(0, 0.01, 400)]
    agreeing = bounds(pool(np.zeros((5, 1)) + noise))
    disagreeing = bounds(pool(np.linspace(-0.05, 0.05, 5)[:, None] + noise))
    assert agreeing[1] == pytest.approx(0.0165, abs=0.002)
    assert disagreeing[1] > 2 * agreeing[1]


def test_a_nan_draw_leaves_no_bound():
    assert np.isnan(bounds(np.array([0.0, 0.0, np.nan, 0.0]))).all()
