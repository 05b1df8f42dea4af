"""Fill in a model's settings from its saved file: its estimator, inputs, categories, task and metric."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError, cause
from featcost_plugin.models.boosters import library_of, objective_of, task_of, unfitted_booster
from featcost_plugin.models.files import read_model_file
from featcost_plugin.models.inspection import reading, stand_in_for
from featcost_plugin.models.loading import load_model, version_advice
from featcost_plugin.models.matching import normalised, single_columns
from featcost_plugin.models.readers import TracedModel, trace_model
from featcost_plugin.models.recipe import (
    Layout,
    Recipe,
    category_names,
    encoded_names,
    last_step,
    parts_of,
    unfitted,
)
from featcost_plugin.models.registered import mlflow_of
from featcost_plugin.phrases import listing
from featcost_plugin.registry.catalog import Consumer, Input
from featcost_plugin.result.saved_model import SavedModel

# The metric that each library's name for a loss minimises. Squared error and log loss are the defaults.
_METRICS = {
    "neg_mean_absolute_error": ("regression_l1", "reg:absoluteerror", "mae", "absolute_error"),
    "neg_mean_absolute_percentage_error": ("mape",),
    "neg_mean_pinball_loss": ("quantile", "reg:quantileerror", "QuantileRegressor"),
    "neg_mean_poisson_deviance": ("poisson", "count:poisson", "PoissonRegressor"),
    "neg_mean_tweedie_deviance": ("tweedie", "reg:tweedie"),
}
_ROBUST = re.compile(r"(?i)l1|absolute|mae|mape|huber|fair|logcosh|^epsilon|svr|theilsen")
_CLASS_WEIGHTS = ("class_weight", "class_weights", "auto_class_weights", "is_unbalance")
_log = logging.getLogger(__name__)


class UnknownColumnsError(Exception):
    """A saved model takes columns that featcost cannot make, so only a stand-in can be trained."""


class SavedModelSettings(ModelSettings):
    """A model's settings, with all that its file adds to them."""

    saved: SavedModel
    fitted: Any = None
    """The `Recipe` of the model as it was saved, until its predictions have been compared with the target."""

    @property
    def saved_model(self) -> SavedModel:
        """The file that these settings were completed from. Here there always is one."""
        return self.saved

    def with_stand_in(self, reason: str) -> "SavedModelSettings":
        """Return the settings under which the most similar built-in learner judges in the model's place."""
        note = f"{self.saved.source} cannot be retrained, so a stand-in judged for it: {reason.rstrip('.')}."
        changes = {
            "estimator": None,
            "learner": self.learner or stand_in_for(self.saved.kind),
            "saved": self.saved.model_copy(update={"notes": [note]}),
        }
        return self.model_copy(update=changes)


def with_saved_model(
    name: str, settings: ModelSettings, project: Project, label_columns: Collection[str]
) -> ModelSettings:
    """Load the model that the settings name, which runs a pickle's code, and return them completed from it.

    What the user wrote stays: an `estimator`, a `metric` or a `task` is never replaced.

    Raises if its columns cannot be traced to views, or it cannot be copied.
    """
    if not settings.model or settings.saved_model:
        return settings
    mlflow, reader = mlflow_of(project.store), settings.reader(name, project.catalog)
    traced = trace_model(read_model_file(settings.model, project.repo, mlflow), settings, project, mlflow)
    completed = SavedModelSettings.model_construct(**dict(settings), saved=project.catalog.saved_models[name])
    if settings.estimator is not None:
        return completed
    model = load_model(traced.file, traced.inspection)
    with reading(traced.file, "Name a fitted model, or set `estimator` too."):
        return _completed(
            completed, traced, model if hasattr(model, "predict") else None, reader, label_columns
        )


def _completed(
    settings: SavedModelSettings,
    traced: TracedModel,
    model: Any,
    reader: Consumer,
    label_columns: Collection[str],
) -> SavedModelSettings:
    """Return the settings with a recipe for the loaded model as their estimator, or else with a stand-in."""
    try:
        layout = layout_of(traced, model, reader, settings, label_columns)
    except UnknownColumnsError as error:
        if not traced.declared:
            raise FeatcostError(
                f"{settings.model} cannot be traced to views: {error}. "
                "Say what it reads, with `feature_service` or `features_from`."
            ) from None
        return settings.model_copy(update=objective_settings(model, settings)).with_stand_in(str(error))
    completed = settings.model_copy(
        update=_columns(layout, model, settings) | objective_settings(model, settings)
    )
    if model is None:
        return completed.with_stand_in("featcost does not read its format, or it is no estimator")
    is_tree = stand_in_for(traced.inspection.kind) in ("forest", "lightgbm")
    if not (layout.is_named or is_tree or hasattr(model, "steps")):
        # Unscaled, a column of small numbers could look useless to it.
        return completed.with_stand_in("it takes an array, which a step outside its file may have scaled")
    completed = completed.model_copy(update={"fitted": Recipe(traced.file.source, model, layout)})
    try:
        recipe = Recipe(traced.file.source, unfitted(model), layout)
    except Exception as error:  # Cloning calls the constructors of the team's own classes.
        if advice := version_advice(traced.inspection):
            raise FeatcostError(f"Cannot copy {settings.model}: {cause(error)}. {advice}") from None
        _log.debug("Cannot copy %s", settings.model, exc_info=True)
        return completed.with_stand_in(cause(error).removeprefix("TypeError: "))
    saved = completed.saved.model_copy(update={"notes": list(_assumptions(traced, model))})
    return completed.model_copy(update={"estimator": recipe, "saved": saved})


def layout_of(
    traced: TracedModel, model: Any, reader: Consumer, settings: ModelSettings, label_columns: Collection[str]
) -> Layout:
    """Return where each of a model's columns comes from, in a table of `reader`'s features and the labels.

    Raises if a column has no source, or more than one.
    """
    names, width = traced.inspection.columns, traced.inspection.width
    uses = Counter(read.features[0] for read in single_columns(reader.inputs))

    def source(read: Input) -> str:
        feature = read.features[0]
        return f"{read.alias or read.view}__{feature.column}" if uses[feature] > 1 else str(feature)

    columns: dict[str, str | None] = {}
    if names is None:
        left_out = {*settings.leave_out, *filter(None, [settings.feast_source])}
        reads = [read for read in traced.declared if left_out.isdisjoint([read.view, str(read.features[0])])]
        sources = [*map(source, reads), *(settings.inputs or ())]
        if width is None:
            return _described(Layout(), model, settings)
        if width != len(sources):
            raise UnknownColumnsError(
                f"it takes {width} unnamed columns, and the settings give {len(sources)}"
            )
        columns = {f"column_{position}": name for position, name in enumerate(sources)}
    in_labels = {normalised(column): column for column in label_columns}
    unknown, from_labels = [], list(settings.inputs or ()) if names is None else []
    for name, candidates in traced.matches.items():
        label = in_labels.get(normalised(name))
        served = [read for read in candidates if read.features[0] in uses]
        if served and label and served[0] not in traced.declared and settings.inputs is None:
            raise FeatcostError(
                f"{traced.file.source} reads '{name}', which is both {served[0].features[0]} and a column of "
                f"the labels. Set `inputs` to the label columns that it reads, or to []."
            )
        if len(served) == 1:
            columns[name] = source(served[0])
        elif name.casefold() == settings.target.casefold():  # It was fitted on a whole table, and drops this.
            columns[name] = None
        elif label and not served:
            columns[name] = label
            from_labels.append(label)
        elif candidates and not served:
            raise FeatcostError(
                f"{traced.file.source} reads {candidates[0].features[0]}, which the {reader} lacks. "
                "Retrain the model without it, or name a service that has it."
            )
        else:
            unknown.append(name)
    if unknown:
        raise UnknownColumnsError(f"no one view or label column gives {listing(unknown, 3)}")
    return _described(Layout(columns, tuple(from_labels), is_named=names is not None), model, settings)


def _described(layout: Layout, model: Any, settings: ModelSettings) -> Layout:
    """Add what only the loaded model knows: its categories, its booster's library and its classes."""
    if model is None:
        return layout
    last = last_step(model)
    return replace(
        layout,
        categories=category_names(model, [*layout.columns]) if layout.columns else (),
        library=library_of(last),
        classes=_in_audit_order(classes_of(last), settings.positive),
    )


def classes_of(last: Any) -> list[Any]:
    """Return a classifier's labels in the order of its predictions. A booster's own file has none."""
    return np.asarray(getattr(last, "classes_", ())).tolist() if task_of(last) == "classifier" else []


def _in_audit_order(classes: Sequence[Any], positive: object) -> tuple[Any, ...]:
    """Order labels as the audit numbers them: the positive one of two last, and more than two by name."""
    if len(classes) == 2:
        return tuple(sorted(classes, key=lambda label: _name(label).casefold() == _name(positive).casefold()))
    return tuple(sorted(classes, key=_name))


def _name(label: Any) -> str:
    """Write a class as text, and a whole number without its `.0`."""
    return f"{label:g}" if isinstance(label, int | float) else str(label)


def knows_positive(layout: Layout, positive: object) -> bool:
    """Return whether it is known which of a model's classes is positive. A booster's own file names none."""
    return positive is None or _name(positive).casefold() in [
        _name(label).casefold() for label in layout.classes
    ]


def _columns(layout: Layout, model: Any, settings: ModelSettings) -> dict[str, Any]:
    """Return the settings that say which label columns a model reads, and which columns are categories."""
    if layout.columns is None:
        return {}
    sources = {name: source for name, source in layout.columns.items() if source}
    changes: dict[str, Any] = {"inputs": list(layout.label_columns)}
    if model is not None and settings.categorical is None:
        categories = {*layout.categories, *encoded_names(model)}
        changes["categorical"] = [source for name, source in sources.items() if name in categories]
    return changes


def objective_settings(model: Any, settings: ModelSettings) -> dict[str, Any]:
    """Return the task and the metric that the model was trained for, unless the settings give them."""
    if model is None or settings.metric:
        return {}
    last = last_step(model)
    (objective, number), kind = objective_of(last), task_of(last)
    if kind == "ranker" or settings.group:
        return {"task": settings.task or "ranking"}
    if kind == "regressor" and settings.task in (None, "regression") and settings.positive is None:
        metric = next((name for name, losses in _METRICS.items() if objective in losses), None)
        is_own_loss = metric and "regressor_" not in vars(model)  # The loss may be of a transformed target.
        return {
            "task": "regression",
            "metric": [f"{metric}@{number:g}" if number else metric] if is_own_loss else None,
        }
    if kind != "classifier":
        return {}
    is_multiclass = len(classes_of(last)) > 2 or objective.startswith(("multi:", "multiclass"))
    task = {"task": "multiclass"} if is_multiclass and not (settings.task or settings.positive) else {}
    # Its scores are not chances, so under a log loss it would do worse than guessing.
    ranks = ["roc_auc_ovr"] if is_multiclass else ["average_precision", "roc_auc"]
    return task | ({"metric": ranks} if _is_uncalibrated(model) else {})


def quantile_trained_for(model: Any) -> float | None:
    """Return the quantile that a regressor aims at: the median for a robust loss, and None for the mean."""
    objective, number = objective_of(last_step(model))
    if objective in _METRICS["neg_mean_pinball_loss"]:
        return number or 0.5
    return 0.5 if _ROBUST.search(objective) else None


def _is_uncalibrated(model: Any) -> bool:
    """Return whether a classifier weighs or resamples its classes, or gives no probabilities."""
    last = last_step(model)
    try:
        trained = unfitted_booster(last)[0] if library_of(last) else last
    except TypeError:  # Its file does not hold its parameters.
        return False
    parameters = trained.get_params(deep=False) if hasattr(trained, "get_params") else {}
    return (
        any(parameters.get(key) for key in _CLASS_WEIGHTS)
        or parameters.get("scale_pos_weight") not in (None, 1)
        or any(hasattr(part, "fit_resample") for part in parts_of(model))
        or not hasattr(trained, "predict_proba")
    )


def _assumptions(traced: TracedModel, model: Any) -> Iterator[str]:
    """Yield a note for each thing that retraining had to assume about a saved model."""
    source, last = traced.file.source, last_step(model)
    if library_of(last) and (guessed := unfitted_booster(last)[1]):
        shown = ", ".join(f"{key}={value:.3g}" for key, value in guessed.items())
        yield (
            f"{source} does not hold its training parameters. It was retrained with those that its trees "
            f"show ({shown}), and its library's defaults for the rest."
        )
    if traced.inspection.columns is None and traced.inspection.width:
        yield f"{source} keeps no column names, so it was given its features in the order of the settings."
    if advice := version_advice(traced.inspection):
        yield f"{source} was retrained with another release. {advice}"
