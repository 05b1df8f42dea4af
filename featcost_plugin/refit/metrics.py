"""The metrics that `metric` may name. Higher is always better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from featcost_plugin.config.models import AuditSettings, Task
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.refit import formulas, ranking
from featcost_plugin.refit.own_metric import load_metric, quantile_of


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, and what a model that is judged by it should be trained for.

    `score(y, predictions, tally)` gives a value for each draw. Any number after `@` comes first.
    """

    score: Callable[..., np.ndarray] = field(repr=False)
    tasks: tuple[Task, ...]
    ranks: bool = False  # whether it sees only the order of the predictions
    objective: str = "l2"  # what a model that is judged this way minimises; or "balanced", for classes
    limits: tuple[float, float] | None = None  # of the number after `@`, where it takes one
    number: float | None = None  # that number, or its default
    name: str = ""
    identity: str = ""  # changes when the user's function does
    may_be_balanced: bool = False  # whether it judges the likeliest class, which class weights often set


_BINARY: tuple[Task, ...] = ("binary",)
_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_NUMBERS: tuple[Task, ...] = ("regression",)
_GROUPS: tuple[Task, ...] = ("ranking",)
_SHARE, _COUNT = (0, 1), (0, np.inf)

METRICS = {
    "average_precision": Metric(formulas.average_precision, _BINARY, ranks=True),
    "roc_auc": Metric(formulas.roc_auc, _BINARY, ranks=True),
    "roc_auc_ovr": Metric(formulas.roc_auc, _CLASSES, ranks=True),
    "recall_at_precision": Metric(formulas.recall_at_precision, _BINARY, ranks=True, limits=_SHARE),
    "recall_at_fpr": Metric(formulas.recall_at_fpr, _BINARY, ranks=True, limits=_SHARE),
    "precision_at": Metric(formulas.precision_at, _BINARY, ranks=True, limits=_COUNT),
    "neg_log_loss": Metric(formulas.neg_log_loss, _CLASSES),
    "neg_brier_score": Metric(formulas.neg_mean_squared_error, _BINARY),
    "accuracy": Metric(partial(formulas.of_classes, "recall", "weighted"), _CLASSES),
    "balanced_accuracy": Metric(
        partial(formulas.of_classes, "recall", "balanced"), _CLASSES, objective="balanced"
    ),
    "f1": Metric(partial(formulas.of_classes, "f1", "binary"), _BINARY, may_be_balanced=True),
    "precision": Metric(partial(formulas.of_classes, "precision", "binary"), _BINARY),
    **{
        f"{formula}_{average}": Metric(
            partial(formulas.of_classes, formula, average), _CLASSES, may_be_balanced=average == "macro"
        )
        for formula in ("f1", "precision", "recall")
        for average in ("macro", "weighted")
    },
    "r2": Metric(formulas.r2, _NUMBERS),
    "neg_mean_squared_error": Metric(formulas.neg_mean_squared_error, _NUMBERS),
    "neg_root_mean_squared_error": Metric(formulas.neg_root_mean_squared_error, _NUMBERS),
    "neg_mean_absolute_error": Metric(formulas.neg_mean_absolute_error, _NUMBERS, objective="l1"),
    "neg_mean_absolute_percentage_error": Metric(formulas.neg_percentage_error, _NUMBERS, objective="mape"),
    "neg_mean_pinball_loss": Metric(formulas.neg_pinball, _NUMBERS, False, "quantile", _SHARE, 0.5),
    "neg_mean_poisson_deviance": Metric(partial(formulas.neg_deviance, 1), _NUMBERS, objective="poisson"),
    "neg_mean_tweedie_deviance": Metric(formulas.neg_deviance, _NUMBERS, False, "tweedie", (1, 2), 1.5),
    "ndcg": Metric(ranking.ndcg, _GROUPS, ranks=True, limits=_COUNT, number=np.inf),
    "map": Metric(ranking.mean_average_precision, _GROUPS, ranks=True, limits=_COUNT, number=np.inf),
    "mrr": Metric(ranking.mean_reciprocal_rank, _GROUPS, ranks=True, limits=_COUNT, number=np.inf),
}
ABBREVIATIONS = {
    "auc": "roc_auc",
    "logloss": "neg_log_loss",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
}
_DEFAULTS = {"binary": "neg_log_loss", "multiclass": "neg_log_loss", "regression": "r2", "ranking": "ndcg@10"}
# Log loss hardly sees the top of the list, nor the order among unlikely rows, which class weights bring out.
_VETOES = {"binary": ("average_precision", "roc_auc"), "multiclass": ("roc_auc_ovr",)}


def find_metric(written: str) -> Metric:
    """Find a metric by its abbreviation or by scikit-learn's name.

    Of that name, `neg_`, `mean_` and a last `_loss` may be left off.
    Raises for an unknown or unusable metric, or a wrong number after its @.
    """
    stem, at, number = written.strip().lower().replace(" ", "").partition("@")
    stem = ABBREVIATIONS.get(stem, stem)
    forms = (stem, f"neg_{stem}", f"neg_mean_{stem}", f"neg_mean_{stem.removesuffix('_loss')}_deviance")
    name = next((form for form in (*forms, f"neg_mean_{stem}_loss") if form in METRICS), None)
    name = "precision_at" if name == "precision" and at else name
    if stem == "recall" and not at:
        raise FeatcostError(
            "No model beats guessing on recall: always saying yes is perfect. Use f1 instead."
        )
    if name is None:
        raise FeatcostError(f"Unknown metric '{written}'. {suggest(stem, METRICS)}")
    metric = replace(METRICS[name], name=f"{name}{at}{number}")
    if not metric.limits:
        if at:
            raise FeatcostError(f"The metric {name} takes no number. Leave out '@{number}'.")
        return metric
    low, high = metric.limits
    value = _number(number) if at else metric.number
    if value is None or (at and not (low < value < high and (high < np.inf or value.is_integer()))):
        example = f"{name}@{10 if high == np.inf else low + 0.9:g}"
        between = "a count" if high == np.inf else f"a number between {low} and {high}"
        raise FeatcostError(f"The metric '{written}' needs {between} after @, as in {example}.")
    return replace(metric, score=partial(metric.score, value), number=value)


def _number(text: str) -> float | None:
    """Parse a number or a percentage, or return None if the text is neither."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None


def is_own(metric: Any) -> bool:
    """Return whether a metric is the user's function, or the path of one, and not a built-in name."""
    return callable(metric) or ":" in metric


def implied_task(settings: AuditSettings) -> Task | None:
    """Return the task that the settings imply: a metric says if integers are classes, amounts or grades.

    Raises for a ranking that has no `group`.
    """
    known = [find_metric(written) for written in settings.metric or () if not is_own(written)]
    tasks = (
        [task for task in known[0].tasks if all(task in metric.tasks for metric in known)] if known else []
    )
    is_ranked = tasks == ["ranking"] or (settings.group and not known)
    task = settings.task or (
        "ranking" if is_ranked else tasks[-1] if tasks and settings.positive is None else None
    )
    if task == "ranking" and not settings.group:
        raise FeatcostError("A ranking needs `group`: the label column whose rows are ranked together.")
    return task


def choose_metrics(wanted: Sequence[Any] | None, labels: LabelArrays) -> tuple[list[Metric], list[Metric]]:
    """Return the metrics that must all pass; and, where the user names none, those that may veto.

    Raises for a metric that does not fit the target.
    """
    metrics = []
    for written in wanted or [_DEFAULTS[labels.task]]:
        if is_own(written):
            own_metric, identity = load_metric(written, labels)
            metric = Metric(
                own_metric,
                (labels.task,),
                own_metric.ranks,
                name=own_metric.name,
                identity=identity,
                may_be_balanced=own_metric.takes_classes,
            )
            level = None if labels.classes or own_metric.ranks else quantile_of(own_metric, labels)
            metrics.append(replace(metric, objective="quantile", number=level) if level else metric)
            continue
        metric = find_metric(written)
        if labels.task not in metric.tasks:
            fitting = ", ".join(name for name in METRICS if labels.task in METRICS[name].tasks)
            raise FeatcostError(
                f"The metric '{written}' does not fit a {labels.task} target. Choose from: {fitting}."
            )
        if (
            metric.objective in ("poisson", "tweedie") or labels.task == "ranking"
        ) and labels.target.min() < 0:
            raise FeatcostError(f"The metric '{written}' needs a target of 0 or more, and some are negative.")
        metrics.append(metric)
    return metrics, [] if wanted else [*map(find_metric, _VETOES.get(labels.task, ()))]


def by_objective(metrics: Sequence[Metric]) -> list[list[Metric]]:
    """Group the metrics by what a model must be trained for to do well in them."""
    groups: dict[object, list[Metric]] = {}
    for metric in metrics:
        level = metric.number if metric.objective in ("quantile", "tweedie") else None
        is_ranker = metric.ranks and metric.tasks == _GROUPS
        groups.setdefault((metric.objective, level, is_ranker), []).append(metric)
    return list(groups.values())
