"""What a worker needs for any refit of one model: labels, features, and the rows to train and score."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy import sparse

from featcost_plugin.dataset.encode import Feature
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.splits import (
    PERIOD_INFORMATIVE,
    PROBE_ROWS,
    YEAR,
    in_blocks,
    informative_sample,
    period_numbers,
    periods,
    sample,
)
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.refit.holdout import Holdout
from featcost_plugin.refit.linear import Scaling
from featcost_plugin.refit.memo import Memo
from featcost_plugin.refit.metrics import Metric
from featcost_plugin.refit.weights import TrainingWeights

Phase = Literal["choice", "valid", "test", "year", "unpruned"]
"""The search chooses on `choice`. `test` confirms, `year` and `unpruned` may veto, and `valid` explains."""

PARTS = 4  # of the entities, where each is scored by a model of the others
PLENTY_ROWS, PLENTY_INFORMATIVE = 10_000, 400  # With these, two parts are enough to choose on.
AMPLE_ROWS, AMPLE_INFORMATIVE = 40_000, 4_000  # With these, two are enough for the veto too.
SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 8_000_000  # The search and the evidence sample down to this...
YEAR_ROWS, YEAR_INFORMATIVE = 250_000, 10_000  # ...and the veto to this. Test is never sampled.
FEW_PERIODS = 7
CALENDAR = 0.6  # A column tells the time if this share of its variance lies between periods.
BLOCK_ROWS = 16_384  # are hashed at a time
NULL_ROW = -1
"""After the label rows, a feature holds its stale rows, and last one row of nulls."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows that train a model, and those that score it."""

    train: np.ndarray
    holdout: Holdout
    probed: Holdout | None = None  # the rows on which the evidence shuffles or ages a view's values
    crossed: bool = False  # whether it trains on the same periods as it scores, with other entities


@dataclass(frozen=True, eq=False)
class RefitTable:
    """One version of a model's data, with its folds. It is sent to each worker once."""

    labels: LabelArrays
    features: Sequence[Feature]
    metrics: Sequence[Metric]
    vetoes: Sequence[Metric]
    """Where the user names no metric, those in which a clear loss fails a plan too."""
    folds: Mapping[Phase, Sequence[Fold]]
    clock: Feature | None
    """Each row's period. A crossed fold reads it, or any column that hints at the date would look useful."""
    calendar_shares: Mapping[str, float] = field(default_factory=dict)
    """For each view, how far it follows the calendar: the most of a column's variance between periods."""
    memo: Memo = field(default_factory=Memo, init=False)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The features' names in order, each once."""
        return tuple(dict.fromkeys(feature.name for feature in self.features))

    @cached_property
    def width(self) -> float:
        """How many columns' worth of work all the features are to fit on."""
        return sum(feature.width for feature in self.features)

    @cached_property
    def tests_every_season(self) -> bool:
        """Whether the forward test spans a year or more."""
        first, last = self.folds["test"][0].holdout.rows[0], self.folds["test"][-1].holdout.rows[-1]
        return bool(self.labels.time[last] - self.labels.time[first] >= YEAR)

    @property
    def _with_clock(self) -> list[Feature]:
        """The features, followed by the one that numbers the periods if there is one."""
        return [*self.features, *filter(None, [self.clock])]

    def scaling(self, feature: Feature, fold: Fold, clips: bool) -> Scaling:
        """Return how the linear learner prepares a feature, as fitted on the fold's training rows."""
        return self.memo.keep(
            "scalings", (feature, fold, clips), partial(Scaling.of, feature, fold.train, clips)
        ).result()

    def training_weights(self, fold: Fold) -> TrainingWeights:
        """Return the weights that a built-in learner trains on in this fold."""
        fit = partial(TrainingWeights.fit, self.labels, fold.train, self.metrics[0].objective == "balanced")
        return self.memo.keep("weights", fold, fit, most=PARTS).result()

    def digest(self, phase: Phase, number: int = 0) -> str:
        """Return a hash of all that a refit of this fold can see. Later labels do not change it."""
        fold = self.folds[phase][number]
        end = int(max(fold.train.max(), fold.holdout.rows.max())) + 1
        blocks = [
            self._block_digest(start, min(start + BLOCK_ROWS, end)) for start in range(0, end, BLOCK_ROWS)
        ]
        probed = [fold.probed.rows, *fold.probed.cells] if fold.probed else []
        aged = self._stale_values(None) if phase == "test" and fold.probed else []
        held = [fold.holdout.rows, len(fold.holdout.periods), *fold.holdout.cells]
        queue = (
            fold.holdout.period_rows if any("precision_at@" in each.name for each in self.metrics) else None
        )
        return _hash([self._description, *blocks, fold.train, *held, *probed, *aged, queue])

    @cached_property
    def _description(self) -> str:
        """A hash of the metrics, the task and the features' names, and of any raw values in full."""
        parts: list[object] = [self.metrics, self.vetoes, self.labels.task, self.labels.classes]
        for feature in self._with_clock:
            parts.append((feature.name, feature.heading, feature.categorical, feature.values.shape[1]))
            if feature.raw is not None:
                batches = pa.table([feature.raw], ["raw"]).to_batches()
                coded = [each for each in feature.raw.chunks if hasattr(each, "dictionary")]
                parts += [feature.raw.type, feature.index, [each.dictionary.to_pylist() for each in coded]]
                parts += [batch.serialize() for batch in batches]
        return _hash(parts)

    def _block_digest(self, start: int, end: int) -> str:
        """Return a hash of these label rows. Folds begin with the same rows, which are so hashed once."""

        def digest() -> str:
            """Hash the labels, the features and the stale values of these rows."""
            labels, rows = self.labels, slice(start, end)
            columns = (labels.entity, labels.target, labels.weight, labels.group, labels.crossed)
            arrays = [None if values is None else values[rows] for values in columns]
            arrays += [feature.values[rows] for feature in self._with_clock]
            return _hash(chain(arrays, self._stale_values(rows)))

        return self.memo.keep("digests", (start, end), digest).result()

    def _stale_values(self, rows: slice | None) -> Iterator[object]:
        """Yield, to be hashed, each age and the values of that age at these label rows.

        With None, yield those that were looked up only for the evidence's sample.
        """
        for feature in self.features:
            for age, stale in feature.stale.items():
                if (len(stale) < len(self.labels)) == (rows is None):
                    yield from (age, feature.values[stale if rows is None else stale[rows]])


def _hash(parts: Iterable[object]) -> str:
    """Return one SHA-256 of arrays, sparse matrices and buffers by content, and the rest by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, sparse.csr_matrix):
            digest.update(_hash([part.data, part.indices, part.indptr]).encode())
        elif isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(part if isinstance(part, pa.Buffer) else repr(part).encode())
    return digest.hexdigest()


def model_features(data: TrainingData, with_inputs: bool) -> list[Feature]:
    """Return a model's features in a fixed order, with or without those that come from the label columns."""
    inputs = data.inputs if with_inputs else []
    names = {feature.name for feature in inputs}
    compared = [feature for name, feature in data.comparisons if name in names]
    of_views = sorted([*data.features, *compared], key=lambda feature: (feature.view, feature.heading))
    return _with_short_headings([*of_views, *inputs])


def build_table(
    data: TrainingData, features: Sequence[Feature], metrics: Sequence[Metric], vetoes: Sequence[Metric] = ()
) -> RefitTable:
    """Lay out the folds of every phase for a model that has these features and metrics."""
    folds = _folds(data, min(SAMPLE_ROWS, SAMPLE_CELLS / sum(feature.width for feature in features)))
    if not any(metric.ranks or metric.identity for metric in metrics):  # Those compare a period's rows.
        folds["test"] = _in_finer_blocks(folds["test"])
    clock = period_feature(data.labels)
    shares = _calendar_shares(data.features, clock)
    tells_time = max(shares.values(), default=0) > CALENDAR  # A clock would hide what that view adds.
    return RefitTable(data.labels, features, metrics, vetoes, folds, None if tells_time else clock, shares)


def _folds(data: TrainingData, size: float) -> dict[Phase, list[Fold]]:
    """Return the folds of each phase. The search and the evidence use about `size` rows."""
    labels, splits = data.labels, data.splits
    period_rows = len(splits.test) / sum(len(periods(labels, each.scored)) for each in splits.origins)

    def holdout(
        rows: np.ndarray, cells: Mapping[str, np.ndarray] | None = None, whole: bool = False
    ) -> Holdout:
        """Return these rows as a holdout that is scored by period, or by `cells`, and by segment."""
        segments = {name: np.flatnonzero(mask[rows]) for name, mask in labels.segments.items()}
        return Holdout(labels, rows, cells or periods(labels, rows), segments, None if whole else period_rows)

    def crossed(
        rows: np.ndarray, scored: np.ndarray, cells: Mapping[str, np.ndarray], count: int
    ) -> list[Fold]:
        """Return folds in which each part of the entities is scored by a model of the others."""
        folds = []
        for part in np.unique(labels.part(scored, count)):
            held = labels.part(scored, count) == part
            own = {name: (held.cumsum() - 1)[cell[held[cell]]] for name, cell in cells.items()}
            folds.append(
                Fold(rows[labels.part(rows, count) != part], holdout(scored[held], own), crossed=True)
            )
        return folds

    def parts(rows: np.ndarray, least: int, informative: int) -> int:
        return 2 if len(rows) >= least and len(labels.informative(rows)) >= informative else PARTS

    train, valid, choosing = (
        informative_sample(labels, rows, size) for rows in (splits.train, splits.valid, splits.choosing)
    )
    forward = [
        Fold(
            train,
            holdout(valid, whole=len(valid) == len(splits.valid)),
            holdout(informative_sample(labels, train, PROBE_ROWS)),
        )
    ]
    test = [Fold(each.train, holdout(each.scored, whole=True)) for each in splits.origins]
    test[-1] = replace(test[-1], probed=holdout(data.deployed))
    everything = sample(labels, np.arange(len(labels)), YEAR_ROWS, 0, YEAR_INFORMATIVE)
    year = everything[everything >= splits.year[0]]
    year_folds = crossed(
        everything,
        year,
        periods(labels, year, 2 * PERIOD_INFORMATIVE, PARTS),
        parts(everything, AMPLE_ROWS, AMPLE_INFORMATIVE),
    )
    return {
        "choice": forward
        if data.settings.split
        else crossed(
            choosing,
            choosing,
            {"all": np.arange(len(choosing))},
            parts(choosing, PLENTY_ROWS, PLENTY_INFORMATIVE),
        ),
        "valid": forward,
        "test": test,
        "year": year_folds,
        "unpruned": year_folds[:1],
    }


def _in_finer_blocks(test: list[Fold]) -> list[Fold]:
    """Return the test folds with each period in parts, if the periods are few and their rows are many.

    Three months say too little of how a loss varies over time for a bound to pass.
    """
    period_count = sum(len(fold.holdout.periods) for fold in test)
    for parts in (4, 2) if period_count < FEW_PERIODS else ():
        blocks = [in_blocks(fold.holdout.labels, fold.holdout.rows, parts) for fold in test]
        if all(blocks):
            return [
                replace(fold, holdout=replace(fold.holdout, periods=own, blocks=parts))
                for fold, own in zip(test, filter(None, blocks), strict=True)
            ]
    return test


def period_feature(labels: LabelArrays) -> Feature | None:
    """Return a feature that numbers each row's period, unless there is only one."""
    period = np.unique(period_numbers(labels.time), return_inverse=True)[1]
    return Feature(None, "", "", period.astype(np.float32)[:, None]) if period.any() else None


def _calendar_shares(features: Sequence[Feature], clock: Feature | None) -> dict[str, float]:
    """Return, for each view, the largest share of a column's variance that lies between periods."""
    if clock is None:
        return {}
    rows = np.arange(0, clock.values.shape[0], clock.values.shape[0] // 20_000 + 1)
    period = clock.values[rows, 0].astype(int)
    sizes, shares = np.bincount(period).clip(1), dict[str, float]()
    for feature in features:
        if feature.view and isinstance(feature.values, np.ndarray) and feature.values.shape[1] <= 3:
            values = feature.values[rows, 0].astype(float)
            is_known = np.isfinite(values)
            values[~is_known] = np.median(values[is_known]) if is_known.any() else 0
            share = (np.bincount(period, values) / sizes)[period].var() / (values.var() + 1e-12)
            shares[feature.view] = max(shares.get(feature.view, 0), share)
    return shares


def _with_short_headings(features: Sequence[Feature]) -> list[Feature]:
    """Head each feature with Feast's short name where that is unique, and with its full name where not."""
    uses = Counter(feature.column for feature in features)
    return [
        replace(feature, heading=feature.column) if uses[feature.column] == 1 else feature
        for feature in features
    ]
