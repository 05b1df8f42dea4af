"""Tell from a saved model's own predictions what it was trained for: the target, a transform, or neither."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from featcost_plugin.dataset.splits import informative_sample
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.models.boosters import class_count, task_of
from featcost_plugin.models.recipe import Recipe, last_step
from featcost_plugin.models.retraining import SavedModelSettings, knows_positive, quantile_trained_for
from featcost_plugin.refit.estimator import EstimatorError, predict_as_saved, read_raw
from featcost_plugin.refit.table import model_features
from featcost_plugin.verdict.finding import Finding

log = logging.getLogger(__name__)

# A script that takes one of these of an amount with refunds has set them to 0.
TRANSFORMS: Mapping[str, Callable[[np.ndarray], np.ndarray]] = {
    "log1p({})": lambda target: np.log1p(target.clip(0)),
    "log({})": np.log,
    "log10({})": np.log10,
    "log10(1 + {})": lambda target: np.log10(1 + target.clip(0)),
    "sqrt({})": lambda target: np.sqrt(target.clip(0)),
}
WITH_ZEROS = {"log({})": "log1p({})", "log10({})": "log10(1 + {})"}
ROWS, FEWEST_ROWS, BINS = 20_000, 200, 10
NEAR = 0.25  # Predictions that miss by under this share fit a scale.
FAR = 0.75  # No drift explains a level that is off by this share of the larger, which is four times.
CLEAR = 3  # standard errors
SURE = 0.3  # Predictions that vary by this share of the target's spread claim to know it.
RARE = 0.05  # Classes with no more than this share may be missing from the model, or from the labels.
BENT = 0.1  # No change of unit leaves this share of the bins' variance off a straight line.


@dataclass(frozen=True)
class Calibration:
    """Predictions beside their target, in order of time, and compared in bins of like predictions."""

    predicted: np.ndarray
    target: np.ndarray
    quantile: float | None = None
    """The quantile that the model may aim at, in place of the mean."""

    def transform(self) -> str | None:
        """Return the transform that the predictions plainly fit, where the target in no unit fits as well."""
        if self._gap() <= NEAR:
            return None
        predicted, misses = self._binned(self.predicted)[0], {}

        def miss(centres: np.ndarray) -> float:
            return float(np.linalg.norm(centres - predicted) / (np.linalg.norm(predicted) or np.nan))

        for name, transform in TRANSFORMS.items():
            if name not in WITH_ZEROS or self.target.min() > 0:
                misses[name] = min(map(miss, self._binned(transform(self.target))))
        in_any_unit = min(
            miss(centres * (centres @ predicted) / (centres @ centres or 1))
            for centres in self._binned(self.target)
        )
        best = min(misses, key=misses.__getitem__)
        # Far from the target's level, a transform that has the right one gets the benefit of the doubt.
        return best if misses[best] < min(NEAR, in_any_unit * (2 if self._gap() > FAR else 1)) else None

    def is_off_scale(self, may_change_unit: bool) -> bool:
        """Return whether the predictions are far from the target, and are not the target in another unit."""
        if self._gap() <= FAR:
            return False
        if not may_change_unit or not self._is_related():
            return True
        intercept = np.polyfit(self.predicted, self.target, 1)[1]
        predicted, centres = self._binned(self.predicted)[0], self._binned(self.target)[-1]
        off_line = np.var(centres - np.polyval(np.polyfit(predicted, centres, 1), predicted))
        noise = CLEAR * BINS * self.target.var() / len(self.target)
        is_proportional = abs(intercept) < NEAR * np.abs(self.target).mean()
        return not is_proportional and off_line > BENT * centres.var() + noise

    def is_backwards(self) -> bool:
        """Return whether the predictions clearly fall as the target rises, and not by a weak model's luck."""
        return max(self._correlations()) < -CLEAR and (self._claimed() > SURE or self._gap() > FAR)

    def is_unrelated(self) -> bool:
        """Return whether the predictions vary as a good model's do, and yet never follow the target."""
        return self._claimed() > max(SURE, 5 * CLEAR / len(self.target) ** 0.5) and not self._is_related()

    def _claimed(self) -> float:
        """Return the correlation with the target that calibrated predictions of this spread would have."""
        return min(self.predicted.std() / self.target.std(), 1)

    def _is_related(self) -> bool:
        """Return whether the predictions clearly rise with the target, as a stale model's once did."""
        return max(self._correlations()) > CLEAR

    def _correlations(self) -> list[float]:
        """Return the rank correlation in standard errors, for all the rows and for each third of them."""
        pairs = np.column_stack([self.predicted, self.target])
        return [
            np.corrcoef(rankdata(part, axis=0).T)[0, 1] * len(part) ** 0.5
            if np.ptp(part, axis=0).all()
            else 0
            for part in (pairs, *np.array_split(pairs, 3))
        ]

    def _binned(self, values: np.ndarray) -> list[np.ndarray]:
        """Return what a model of these values may predict for each bin.

        That is the point on their straight line, all that a linear model gets right; their mean; and their
        quantile, if it may aim at one.
        """
        bins = np.array_split(np.argsort(self.predicted, kind="stable"), BINS)
        offsets = self.predicted - self.predicted.mean()
        line = values.mean() + offsets * (offsets @ (values - values.mean())) / (offsets @ offsets or 1)
        centres = [np.array([series[rows].mean() for rows in bins]) for series in (line, values)]
        if self.quantile:
            centres.append(np.array([np.quantile(values[rows], self.quantile) for rows in bins]))
        return centres

    def _gap(self) -> float:
        """Return how far the predictions' level is from the target's, as a share of the larger."""
        level = self.predicted.mean()
        cancelled = np.abs(self.target).mean() - abs(self.target.mean())  # Gains and losses average about 0.
        return min(
            abs(level - centres.mean()) / (max(abs(level), abs(centres.mean()), cancelled) or 1)
            for centres in self._binned(self.target)
        )


def _predict_sample(fitted: Recipe, data: TrainingData, classes: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a sample of the label rows and a saved model's predictions for them.

    Return None if it cannot predict, or the labels tell nothing.
    """
    labels = data.labels
    if data.failure or data.doubts or not data.features:
        return None
    features = model_features(data, with_inputs=True)
    sample = informative_sample(labels, np.flatnonzero(labels.weight), ROWS)
    is_whole = np.all([np.asarray(read_raw(feature, sample).is_valid()) for feature in features], axis=0)
    for rows in (sample, sample[is_whole]):  # Its script may fill the nulls in.
        if len(rows) < FEWEST_ROWS or not np.ptp(labels.target[rows]):
            break
        try:
            (predicted,) = predict_as_saved(fitted, features, classes, [rows])
        except EstimatorError:
            log.debug("%s cannot predict", fitted.source, exc_info=True)
            continue
        if len(predicted) == len(rows) and np.isfinite(predicted).all():
            return rows, predicted
    return None


def calibration_of(fitted: Recipe, data: TrainingData) -> Calibration | None:
    """Return a saved model's predictions of an amount or of two classes beside the labels, if it has any."""
    labels = data.labels
    if labels.task in ("regression", "binary") and (sample := _predict_sample(fitted, data, labels.classes)):
        rows, predicted = sample
        return Calibration(predicted, labels.target[rows], quantile_trained_for(fitted.estimator))
    return None


def _class_count(fitted: Recipe) -> int:
    """Return how many classes a saved model tells apart, which is 0 unless it is a classifier."""
    last = last_step(fitted.estimator)
    return len(fitted.layout.classes) or (class_count(last) if task_of(last) == "classifier" else 0)


def _multiclass_fault(fitted: Recipe, data: TrainingData) -> Finding | None:
    """Return a finding if a classifier has more or fewer classes than the labels, or most match none.

    Names are not compared: a model of the same classes under other names or codes needs the same features.
    """
    if not (count := _class_count(fitted)) or not (sample := _predict_sample(fitted, data, count)):
        return None
    rows, chances = sample
    chances = chances if count > 2 else np.column_stack([1 - chances, chances])
    outcomes = np.eye(data.labels.classes)[data.labels.target[rows]]
    if max(_share_beyond(chances, data.labels.classes), _share_beyond(outcomes, count)) > RARE:
        return Finding("other_classes", count=count, total=data.labels.classes)
    likest = ((chances - chances.mean(axis=0)).T @ outcomes / (outcomes.std(axis=0) + 1e-9)).argmax(axis=1)
    pairs = map(Calibration, chances.T, outcomes.T[likest])
    is_unrelated = np.average([pair.is_unrelated() for pair in pairs], weights=chances.mean(axis=0)) > 0.5
    return Finding("unrelated_target") if is_unrelated and fitted.layout.is_named else None


def _share_beyond(chances: np.ndarray, classes: int) -> float:
    """Return the share that falls outside this many of the commonest classes, in every third of the rows."""
    return min(np.sort(part.mean(axis=0))[:-classes].sum() for part in np.array_split(chances, 3))


def _ranking_fault(fitted: Recipe, data: TrainingData) -> Finding | None:
    """Return a finding unless a model clearly puts the relevant rows of a group first, or once did."""
    labels, classes = data.labels, 2 if len(fitted.layout.classes) == 2 else 0
    if labels.group is None or not (sample := _predict_sample(fitted, data, classes)):
        return None
    rows, scores = sample
    groups = pd.DataFrame({"score": scores, "relevance": labels.target[rows]}).groupby(labels.group[rows])
    offsets = groups.rank() - groups.rank(ascending=False)  # From the middle of the group.
    agreement = (offsets["score"] * offsets["relevance"]).to_numpy()
    if data.settings.positive is not None and not knows_positive(fitted.layout, data.settings.positive):
        agreement = agreement * np.sign(agreement.sum())
    parts = (agreement, *np.array_split(agreement, 3))
    is_related = any(part.sum() > CLEAR * np.linalg.norm(part) for part in parts)
    return Finding("unrelated_target") if not is_related and fitted.layout.is_named else None


def _calibration_fault(calibration: Calibration, fitted: Recipe, data: TrainingData) -> Finding | None:
    """Return a finding if predictions of an amount or of two classes run backwards, or fit another target."""
    is_binary, code = bool(data.labels.classes), None
    if calibration.is_backwards():
        if not is_binary or knows_positive(fitted.layout, data.settings.positive):
            code = "classes_reversed" if is_binary else "other_target"
    elif (not is_binary and calibration.is_off_scale(may_change_unit=not fitted.layout.classes)) or (
        fitted.layout.is_named and calibration.is_unrelated()  # An array's columns may be in another order.
    ):
        code = "other_target"
    return (
        Finding(code, share=calibration.predicted.mean(), total=calibration.target.mean()) if code else None
    )


def transform_of(calibration: Calibration | None, data: TrainingData) -> str | None:
    """Return the transform of an amount that a model was trained on, if any."""
    if not calibration or data.labels.task != "regression":
        return None
    name = calibration.transform()
    has_zeros = data.labels.target.min() <= 0  # The sample may have missed them.
    return WITH_ZEROS.get(name, name) if name and has_zeros else name


def on_scale(name: str | None, target: str) -> str:
    """Write a transform of the target as a formula, such as `log1p(spend)`."""
    return name.format(target) if name else target


def transformed(data: TrainingData, name: str | None) -> TrainingData:
    """Return the data with this transform of its target, if one is named."""
    target = TRANSFORMS[name](data.labels.target) if name else None
    return data if target is None else replace(data, labels=replace(data.labels, target=target))


def as_trained(data: TrainingData) -> TrainingData:
    """Return the data with the target that its saved model was trained on, or with a fault if it has none."""
    settings = data.settings
    if not isinstance(settings, SavedModelSettings) or not (fitted := settings.fitted):
        return data
    calibration = calibration_of(fitted, data)
    name = None if fitted.layout.classes else transform_of(calibration, data)
    saved = settings.saved.model_copy(update={"target": name and on_scale(name, settings.target)})
    data = replace(data, settings=settings.model_copy(update={"saved": saved, "fitted": None}))
    if name or settings.leave_out:  # Without some inputs, it may predict anything.
        return transformed(data, name)
    if calibration:
        fault = _calibration_fault(calibration, fitted, data)
    elif data.labels.task == "ranking":
        fault = _ranking_fault(fitted, data)
    else:  # With `positive`, one class of a model's several is the target.
        fault = _multiclass_fault(fitted, data) if data.labels.classes and settings.positive is None else None
    return replace(data, mismatch=fault and replace(fault, column=settings.target, detail=fitted.source))
