"""Find the columns that would tell a model more as categories, such as postcodes stored as integers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from featcost_plugin.dataset.encode import FEW_LEVELS, Feature, commonest_levels
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.splits import period_numbers
from featcost_plugin.dataset.target_means import target_means
from featcost_plugin.dataset.training_data import TrainingData

FALSE_ALARMS = 0.25  # The chance of naming any column where none is a category, which costs only some fits.
ROWS_PER_LEVEL = 100  # With fewer, splits on the levels are mostly noise, so only mean targets are used.
STATIC = 0.9  # A column belongs to the entity if it keeps its value in this share of the entity's rows.
RISES = 30  # Codes would not change upwards this often, and never downwards.


def possible_categories(
    data: TrainingData, features: Sequence[Feature], rows: np.ndarray
) -> dict[Feature, np.ndarray]:
    """Return the columns that a model might read as categories, each with a code for every row.

    Integers count, but for running totals, unless `categorical` says which are categories. So does text with
    many levels, whose usual encoding leaves out what an entity's own earlier labels tell.
    """
    settings, coded = data.settings, {}
    for feature in features:
        levels = feature.levels
        if levels is None and settings.categorical is None:
            levels = _integer_levels(feature, rows, data.labels)
        if levels is not None and not (feature.view and settings.vouches_for(feature.view, feature.column)):
            coded[feature] = levels
    return coded


def likely_categories(
    data: TrainingData, coded: Mapping[Feature, np.ndarray], rows: np.ndarray, residuals: np.ndarray
) -> Iterator[Feature]:
    """Yield, encoded as categories, each column whose codes explain what a model missed in these rows."""
    labels, settings = data.labels, data.settings
    train, horizon = data.splits.choosing, np.timedelta64(settings.horizon)
    for feature, levels in coded.items():
        if ndtr(-_clustering(levels[rows], labels.entity[rows], residuals)) < FALSE_ALARMS / len(coded):
            means = target_means(levels, feature.label_rows(len(labels)), labels, train, horizon, True)
            counts = np.bincount(levels[train] + 1, minlength=levels.max() + 2)[1:]
            is_native = len(train) >= ROWS_PER_LEVEL * int(np.count_nonzero(counts))
            parts = [commonest_levels(levels, counts), means] if is_native else [means]
            yield replace(feature, values=np.hstack(parts, dtype=np.float32), categorical=is_native)


def residuals_of(labels: LabelArrays, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return what the predictions miss, as rows × classes, less what all rows of a time or a group share."""
    truth = np.eye(labels.classes)[labels.target[rows]] if labels.classes > 2 else labels.target[rows]
    missed = pd.DataFrame(truth - predictions)
    missed = (
        missed.clip(missed.quantile(0.01), missed.quantile(0.99), axis=1) if not labels.classes else missed
    )
    shared = period_numbers(labels.time)[rows] if labels.group is None else labels.group[rows]
    return (missed - missed.groupby(shared).transform("mean")).to_numpy()


def _integer_levels(feature: Feature, rows: np.ndarray, labels: LabelArrays) -> np.ndarray | None:
    """Return a code for each row, if the feature is whole numbers of more values than trees tell apart."""
    values = feature.values
    if feature.categorical or not isinstance(values, np.ndarray) or values.shape[1] > 1:
        return None
    known = np.nan_to_num(values[rows, 0])
    if (known != known.round()).any() or len(np.unique(known)) <= FEW_LEVELS // 4:
        return None
    return None if _is_running_total(values[: len(labels), 0], labels) else pd.factorize(values[:, 0])[0]


def _is_running_total(values: np.ndarray, labels: LabelArrays) -> bool:
    """Return whether each entity's value only ever rises, as a lifetime count does."""
    keys = [key for key in (labels.entity, labels.crossed) if key is not None]
    steps = (pd.Series(values).groupby(key).diff() for key in keys)
    return any((step > 0).sum() >= RISES and not (step < 0).any() for step in steps)


def _clustering(levels: np.ndarray, entity: np.ndarray, residuals: np.ndarray) -> float:
    """Return how alike the residuals of each level are, in standard errors: a score test for a random effect.

    An entity's own rows are alike for other reasons, so only pairs of entities count; unless the column
    stays with the entity, when a model could learn just that from it.
    """
    pairs = pd.factorize(levels.astype(np.int64) * (entity.max() + 1) + entity)[0]
    commonest = pd.Series(np.bincount(pairs)[pairs]).groupby(entity).max().sum()
    unit = np.arange(len(levels)) if commonest >= STATIC * len(levels) else pairs
    level = np.empty(unit.max() + 1, int)
    level[unit] = levels + 1
    alike = variance = 0.0
    for column in residuals.T:
        sums = np.bincount(unit, column)
        alike += (np.bincount(level, sums) ** 2).sum() - (sums**2).sum()
        variance += 2 * ((np.bincount(level, sums**2) ** 2).sum() - (sums**4).sum())
    return alike / np.sqrt(variance) if variance > 0 else 0.0
