"""Score two saved models on the label rows that the audit tests on."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.project import Project
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.files import ModelFile
from featcost_plugin.models.loading import load_model
from featcost_plugin.models.matching import merged
from featcost_plugin.models.readers import TracedModel, trace_model
from featcost_plugin.models.recipe import Layout, Recipe, unfitted
from featcost_plugin.models.registered import mlflow_of
from featcost_plugin.models.retraining import UnknownColumnsError, layout_of, objective_settings
from featcost_plugin.refit.estimator import (
    EstimatorError,
    fit_estimator,
    predict_as_saved,
    read_raw,
    whole_table,
)
from featcost_plugin.refit.learners import seed_rows
from featcost_plugin.refit.metrics import choose_metrics, implied_task
from featcost_plugin.refit.scale import calibration_of, on_scale, transform_of, transformed
from featcost_plugin.refit.table import RefitTable
from featcost_plugin.registry.catalog import Consumer, Input
from featcost_plugin.stores.training import load_training_data
from featcost_plugin.verification.comparison import Comparison, Predictions

SEEDS = 2  # for each fold, as in an audit
_INSTEAD = "Give tables of both models' predictions instead."
_log = logging.getLogger(__name__)


def trace_versions(
    files: Sequence[ModelFile], settings: ModelSettings, project: Project, audited: Sequence[Input]
) -> list[TracedModel]:
    """Trace both files' columns to views, first among what the model reads and what it read when audited.

    Raises for a file that keeps no column names.
    """
    traced = [trace_model(file, settings, project, mlflow_of(project.store), audited) for file in files]
    for version in traced:
        if version.inspection.columns is None and version.inspection.width:
            raise FeatcostError(f"{version.file.source} keeps no column names to feed it by. {_INSTEAD}")
    return traced


def compare_saved(
    name: str, traced: Sequence[TracedModel], raw: pd.DataFrame, settings: ModelSettings, project: Project
) -> Comparison:
    """Load both models, which runs a pickle's code, retrieve their features, and have them predict."""
    reads = (version.inputs if version.inspection.columns else version.declared for version in traced)
    reader = Consumer("model", name, merged(read for some in reads for read in some))
    versions = [_loaded(version, reader, settings, [*map(str, raw.columns)]) for version in traced]
    is_known = all(version.layout.columns for version in versions)
    inputs = sorted({name for version in versions for name in version.layout.label_columns})
    changes = {"model": None, "estimator": Recipe("", None, Layout()), "labels": raw, "evidence": False}
    changes |= objective_settings(versions[0].estimator, settings) | ({"inputs": inputs} if is_known else {})
    data = _retrieved(reader, settings.model_copy(update=changes), project)
    before, after = (transform_of(calibration_of(version, data), data) for version in versions)
    if before != after:
        raise FeatcostError(
            f"{versions[0].source} predicts {on_scale(before, settings.target)}, and {versions[1].source} "
            f"predicts {on_scale(after, settings.target)}. Give tables of both models' predictions of "
            f"{settings.target} instead."
        )
    data = transformed(data, before)
    table = whole_table(data)
    sides = [Predictions(_as_saved(version, table), _retrained(version, table)) for version in versions]
    notes = [
        f"{version.source} cannot be retrained, so it was scored as it is. If it was trained on these rows, "
        "give predictions for rows that it never saw instead."
        for version, side in zip(versions, sides, strict=True)
        if not side.retrained
    ]
    if notes:  # A model as it is cannot be held against a copy, which has had fewer rows.
        sides = [replace(side, retrained=()) for side in sides]
    if before:
        notes.append(f"Both models predict {on_scale(before, settings.target)}, and were scored on that.")
    metrics, _ = choose_metrics(data.settings.metric, data.labels)
    return Comparison(table.folds["test"], metrics, sides[0], sides[1], notes)


def _loaded(
    traced: TracedModel, reader: Consumer, settings: ModelSettings, label_columns: list[str]
) -> Recipe:
    """Load a saved model with the layout of its columns, or raise if it cannot be asked to predict."""
    source, model = traced.file.source, load_model(traced.file, traced.inspection)
    if not hasattr(model, "predict"):
        raise FeatcostError(f"{source} holds no model with a `predict` method. {_INSTEAD}")
    try:
        return Recipe(source, model, layout_of(traced, model, reader, settings, label_columns))
    except UnknownColumnsError as error:
        raise FeatcostError(f"{source} cannot be given its columns: {error}. {_INSTEAD}") from None


def _retrieved(reader: Consumer, settings: ModelSettings, project: Project) -> TrainingData:
    """Return the labels with this reader's features, or raise why they cannot be had."""
    catalog = replace(project.catalog, model_readers={reader.name: reader})
    config = project.config.model_copy(update={"models": {reader.name: settings}})
    (data,) = load_training_data(
        replace(project, catalog=catalog, config=config), None, implied_task, lambda _: ()
    )
    if data.failure or data.thin or data.doubts or not data.features:
        faults = f"it cannot read {', '.join(data.doubts)}" if data.doubts else "there are too few labels"
        raise FeatcostError(
            f"featcost cannot score the models: {(data.failure or faults).rstrip('.')}. "
            f"Run `featcost doctor` for the details. {_INSTEAD}"
        )
    return data


def _as_saved(version: Recipe, table: RefitTable) -> list[np.ndarray]:
    """Predict each fold's rows with a model as it was saved, without retraining it.

    Raises if it cannot predict from the features as Feast returns them.
    """
    batches = [fold.holdout.rows for fold in table.folds["test"]]
    try:
        return predict_as_saved(version, table.features, table.labels.classes, batches)
    except EstimatorError as error:
        raise FeatcostError(
            f"{version.source} cannot predict from the features as Feast returns them: "
            f"{error.reason}. {_INSTEAD}"
        ) from None


def _retrained(version: Recipe, table: RefitTable) -> list[list[np.ndarray]]:
    """Return what copies of the model predict when trained forward in time. Empty if it cannot be copied."""
    try:
        recipe, by_fold = Recipe(version.source, unfitted(version.estimator), version.layout), []
        for fold in table.folds["test"]:
            parts = [read_raw(feature, fold.holdout.rows) for feature in table.features]
            fits = (
                fit_estimator(
                    version.source, recipe, table, table.columns, seed_rows(table, fold, seed)[0], seed
                )
                for seed in range(SEEDS)
            )
            by_fold.append([predict(parts) for _, predict in fits])
    except (EstimatorError, TypeError, AttributeError, RuntimeError):  # `clone` raises the last three.
        _log.debug("%s cannot be retrained", version.source, exc_info=True)
        return []
    return by_fold
