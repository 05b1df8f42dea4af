"""Find the columns that give the target away, with no model fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from featcost_plugin.dataset.encode import Feature
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.splits import sample
from featcost_plugin.verdict.finding import Finding

LEAK_AUC = 0.975
LEAK_R2 = 0.98  # of the target's ranks, so that neither heavy tails nor a few odd rows can hide a leak
LEAK_COPIED = 0.8  # of the rows of each kind: at the target's commonest value, and off it
LEAK_PARTS = 4  # A leak may begin or end at any time, so each quarter of the rows is tried by itself too.
LEAK_FILLED = 0.2  # A column that is filled in this share of the rows is tried on those alone too.
_LEAK_ROWS = 16_000
_LEAST_ROWS, _LEAST_INFORMATIVE = 100, 40
BINS = 64
_ALL_BUT = 0.99  # Rounding to 32 bits may merge a few values.
_RAREST = 0.002  # A column of a sparse block that is filled in fewer rows cannot give the target away...
_FULLEST = 64  # ...and only the fullest are looked at.


def find_leaks(labels: LabelArrays, features: Sequence[Feature]) -> dict[str, Finding]:
    """Return a finding, by name, for each feature that all but gives the target away.

    For a list, one position that does so is enough.

    The code is `target_copy` where a column is the target in every row, in another form at most.
    """
    rows = sample(labels, np.arange(len(labels)), _LEAK_ROWS, 0, 10 * _LEAST_INFORMATIVE)
    target = labels.target[rows]
    outcome = (
        np.eye(labels.classes)[target] if labels.classes else pd.Series(target).rank().to_numpy()[:, None]
    )
    informative = np.isin(rows, labels.informative(rows))
    parts = [np.arange(len(rows)), *np.array_split(np.arange(len(rows)), LEAK_PARTS)]
    measure, limit = ("ROC AUC", LEAK_AUC) if labels.classes else ("rank R²", LEAK_R2)

    def leak(feature: Feature, values: np.ndarray, categorical: bool) -> Iterator[Finding]:
        """Yield each way in which one numeric column gives the target away, in all rows or in a part."""
        finding = Finding("leak", view=feature.view or "", column=feature.column)
        if _is_copy(values, target, categorical or labels.classes > 0):
            yield replace(finding, code="target_copy")
        filled = np.flatnonzero(~np.isnan(values))
        for part in [*parts, filled] if LEAK_FILLED < len(filled) / len(rows) < 1 else parts:
            is_informative = informative[part]
            if len(part) < _LEAST_ROWS or min(is_informative.sum(), len(part) - 1) < _LEAST_INFORMATIVE:
                continue
            same = values[part] == target[part].astype(np.float32)
            copied = min(same[kind].mean() for kind in (is_informative, ~is_informative) if kind.any())
            if labels.classes != 2 and copied >= LEAK_COPIED:
                yield replace(finding, detail="share of rows equal to it", share=same.mean())
            bins = binned(values[part], 256 if categorical else min(BINS, len(part) // 12))
            if (score := _score_alone(bins, outcome[part], labels.classes)) >= limit:
                yield replace(finding, detail=measure, share=score)

    leaks = (
        (feature.name, finding)
        for feature in features
        for number, values in enumerate(plain_columns(feature, rows))
        if (finding := next(leak(feature, values, feature.categorical and not number), None))
    )
    return dict(sorted(leaks, key=lambda pair: pair[1].code == "target_copy"))


def _is_copy(values: np.ndarray, target: np.ndarray, in_any_order: bool) -> bool:
    """Return whether a column is the target renamed, or rises or falls with it in every row."""
    some = slice(None, None, len(values) // _LEAST_ROWS + 1)
    for rows in (some, slice(None)):  # Nearly every column is told from the target by a few rows.
        column, truth = np.nan_to_num(values[rows].astype(float), nan=-np.inf), target[rows]
        pairs = len(np.unique(np.column_stack([column, truth]), axis=0))
        is_renamed = in_any_order and len(np.unique(truth)) == pairs
        is_monotone = any((np.diff(truth[np.lexsort([truth, way * column])]) >= 0).all() for way in (1, -1))
        if len(np.unique(column)) < _ALL_BUT * pairs or not (is_renamed or is_monotone):
            return False
    return pairs > 1


def _score_alone(bins: np.ndarray, outcome: np.ndarray, classes: int) -> float:
    """Score a column as the only predictor, by ROC AUC or R².

    The prediction is each bin's mean outcome, and each half of the rows predicts the other.
    """
    half, count = np.arange(len(bins)) % 2, bins.max() + 1
    cells = half * count + bins
    sizes = np.bincount(cells, minlength=2 * count)
    sums = np.column_stack([np.bincount(cells, column, 2 * count) for column in outcome.T])
    rival_sizes, rival_sums = np.roll(sizes, count), np.roll(sums, count, axis=0)
    seen = rival_sizes > 0  # A row whose value the other half lacks says nothing, for a leak or against.
    if sizes[seen].sum() < len(bins) / 2:
        return 0.0
    guesses = rival_sums / rival_sizes.clip(1)[:, None]
    if not classes:
        truth, guess = outcome[seen[cells]], guesses[cells[seen[cells]]]
        return 1 - ((truth - guess) ** 2).mean() / (truth.var() or np.nan)
    by_class = zip(guesses[seen].T, sums[seen].T, strict=True)
    return float(
        np.mean([_roc_auc(guess, hits, sizes[seen] - hits) for guess, hits in by_class if hits.any()])
    )


def _roc_auc(guess: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> float:
    """Compute the area under the ROC curve from each cell's guess and counts. A tie counts half."""
    level = np.unique(guess, return_inverse=True)[1]
    hits, misses = np.bincount(level, hits), np.bincount(level, misses)
    return hits @ (misses.cumsum() - misses / 2) / max(hits.sum() * misses.sum(), 1)


def plain_columns(feature: Feature, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each of a feature's numeric columns at these rows; of a sparse block, only the fullest."""
    values = feature.values[rows]
    if isinstance(values, sparse.csr_matrix):
        filled = values.getnnz(axis=0)
        fullest = np.argsort(-filled, kind="stable")[:_FULLEST]
        values = values[:, fullest[filled[fullest] >= _RAREST * len(rows)]].toarray(order="F")
    yield from values.T


def binned(values: np.ndarray, most: int) -> np.ndarray:
    """Return each value's bin, where bin 0 holds the nulls.

    The edges are about `most` quantiles, finer in the tails for the sake of rare targets.
    """
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known)
    if len(edges) > most:
        tails = np.geomspace(0.001, 1 / most, 5)
        shares = np.concatenate([np.linspace(0, 1, most, endpoint=False), tails, 1 - tails])
        edges = np.unique(known[(shares * len(known)).astype(int)])
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values, "left"))
