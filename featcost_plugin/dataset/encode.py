"""Turn a feature column of any type into numbers that a booster can split on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from featcost_plugin.changes import FeatureRef
from featcost_plugin.dataset.arrow import as_numbers, decoded, is_instant, is_list, is_number, is_text
from featcost_plugin.dataset.documents import fields_of, is_document
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.packed import as_block, is_packed, is_sparse, pack, unpack
from featcost_plugin.dataset.target_means import target_means

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix

MAX_LEVELS = 254  # scikit-learn's booster takes no more categories.
FEW_LEVELS = 32  # Above this, a booster's own handling of categories misses much of their signal.
MAX_TOKENS = 2048
_DAY = 86_400e9
_FLOAT32_WHOLE = 2**24


class UnreadableError(Exception):
    """Raised for a column that the built-in learners would see nothing in, and so call useless."""


@dataclass(frozen=True)
class Encoded:
    """The numbers that one column was turned into."""

    values: Matrix  # float32, a row for each of `Placement.index`
    categorical: bool = False  # whether the first column holds category codes
    levels: np.ndarray | None = None  # for text with many levels, a number for each, and -1 for null


@dataclass(frozen=True, eq=False)
class Feature:
    """One column as a learner reads it. It has the label rows, then stale rows, and last a row of nulls."""

    view: str | None  # None for a column of the labels
    column: str
    heading: str  # its name in the frame that a user's estimator gets
    values: Matrix
    categorical: bool = False
    levels: np.ndarray | None = None  # as `Encoded.levels`
    stale: Mapping[timedelta, np.ndarray] = field(default_factory=dict)
    """The rows that a schedule of each interval serves: for every label row, or for those of the evidence."""
    raw: pa.ChunkedArray | None = None  # for a user's estimator: the values as retrieved...
    index: np.ndarray | None = None  # ...and which of them each row has, or -1
    is_opaque: bool = False  # whether only that estimator can read it, and `values` are all 0

    @property
    def ref(self) -> FeatureRef | None:
        """The view's column that it comes from. None for a column of the labels."""
        return FeatureRef(self.view, self.column) if self.view else None

    @property
    def name(self) -> str:
        """Its key in a table of refits. A view that is read under two aliases has each name twice."""
        return str(self.ref or self.column)

    @property
    def width(self) -> float:
        """How many columns' worth of work it is to fit on."""
        rows, columns = self.values.shape
        return 1 + self.values.nnz / rows if isinstance(self.values, sparse.csr_matrix) else columns

    def label_rows(self, count: int) -> np.ndarray:
        """Return, for each row of `values`, one of the `count` label rows that it is served to."""
        rows = np.arange(self.values.shape[0]).clip(max=count - 1)
        for served in self.stale.values():
            if len(served) == count:
                rows[served[served >= count]] = np.flatnonzero(served >= count)
        return rows


@dataclass(frozen=True)
class Placement:
    """Where a column's values go: the label rows come first in `index`, and -1 stands for null."""

    index: np.ndarray
    rows: np.ndarray  # the label row that each stands for
    labels: LabelArrays
    train: np.ndarray
    horizon: np.timedelta64

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Return the value at each position of `index`, with NaN for null."""
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan, values.dtype)])[self.index]


def encode(column: pa.ChunkedArray, place: Placement, is_category: bool = False) -> Encoded:
    """Encode a column by its type.

    With `is_category`, its numbers are taken for names. Raises `UnreadableError` for a type that the built-in
    learners cannot take.
    """
    column = decoded(column)
    kind = column.type
    if is_number(kind) and is_category:
        return _encode_text(column.cast(pa.string()), place)
    if is_number(kind):
        return Encoded(_to_float32(place.spread(as_numbers(column)))[:, None])
    if is_instant(kind):
        moment = place.spread(_nanoseconds(column))
        age = place.labels.time[place.rows].astype(float) - moment
        parts = (age / _DAY, moment / _DAY, moment % (7 * _DAY))
        return Encoded(np.column_stack([_to_float32(part) for part in parts]))
    if pa.types.is_duration(kind):
        return encode(column.cast(pa.int64()), place)
    if is_text(kind):
        return _encode_text(column, place)
    if is_sparse(column):
        return encode(pa.chunked_array([pack(chunk) for chunk in column.chunks]), place)
    if is_packed(kind):
        block = as_block(column)
        return (
            _encode_number_lists(unpack(column), place)
            if block is None
            else Encoded(_sparse_rows(block, column, place))
        )
    if is_list(kind):
        if is_number(kind.value_type):
            return _encode_number_lists(column, place)
        if is_text(kind.value_type):
            return Encoded(_sparse_rows(_item_counts(column), column, place))
    if is_document(kind):
        return _encode_documents(column, place)
    raise UnreadableError(f"values of type {kind}")


def _encode_documents(column: pa.ChunkedArray, place: Placement) -> Encoded:
    """Encode maps, structs or JSON as their fields side by side, and whether there is a document at all.

    Raises `UnreadableError` if any field cannot be read: without it, a needed view may look useless.
    """
    try:
        fields = fields_of(column)
    except ValueError as error:
        raise UnreadableError(f"documents that cannot be taken apart ({error})") from None
    blocks = []
    for part in (encode(values, place) for values in [column.is_valid(), *fields]):
        if part.categorical:  # Only a feature's first column can hold categories, so each gets a flag.
            codes = part.values[:, :1]
            blocks.append(codes == np.arange(min(np.nanmax(codes, initial=0) + 1, FEW_LEVELS)))
        blocks.append(part.values)
    if any(map(sparse.issparse, blocks)):
        return Encoded(sparse.hstack(list(map(sparse.csr_matrix, blocks)), "csr", np.float32))
    return Encoded(np.hstack(blocks, dtype=np.float32))


def _nanoseconds(column: pa.ChunkedArray) -> np.ndarray:
    """Convert a column of times to float nanoseconds since 1970, with NaN for null."""
    return as_numbers(column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) * 1e3


def _to_float32(values: np.ndarray) -> np.ndarray:
    """Cast values to float32. Where that would blur them, subtract the smallest first, or use ranks.

    Trees see only the order, but to a linear model ranks are another column than the one it is served.
    """
    known = ~np.isnan(values)
    size = np.abs(values[known]).max(initial=0)
    if size > _FLOAT32_WHOLE or 0 < size < 1 / _FLOAT32_WHOLE:
        levels, ranks = np.unique(values[known], return_inverse=True)
        with np.errstate(all="ignore"):
            forms = (form.astype(np.float32) for form in (levels, levels - levels[0]))
            faithful = next(filter(_is_faithful, forms), np.arange(len(levels)))
        values = values.copy()
        values[known] = faithful[ranks]
    return values.astype(np.float32)


def _is_faithful(levels: np.ndarray) -> bool:
    """Return whether nearly all of these sorted values still differ, and float32 can hold their squares."""
    steps = np.count_nonzero(np.diff(levels))
    return bool(1e-15 < np.abs(levels).max() < 1e15 and steps >= 0.95 * (len(levels) - 1))


def _encode_text(column: pa.ChunkedArray, place: Placement) -> Encoded:
    """Encode the commonest levels as categories; with many levels, add the mean target of each.

    Raises `UnreadableError` for free text.
    """
    codes, levels = pd.factorize(column.to_pandas(), sort=True)
    codes = np.append(codes, -1)[place.index]
    counts = np.bincount(codes[place.train] + 1, minlength=len(levels) + 1)[1:]
    if len(levels) > MAX_LEVELS and (counts == 1).sum() > counts.sum() / 2 and _is_free_text(levels):
        raise UnreadableError("free text")
    category = commonest_levels(codes, counts)
    if len(levels) <= FEW_LEVELS:
        return Encoded(category, categorical=True)
    means = target_means(codes, place.rows, place.labels, place.train, place.horizon)
    return Encoded(np.hstack([category, means], dtype=np.float32), True, codes.astype(np.int32))


def commonest_levels(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a column that numbers the levels from the commonest. The rarest share the last number."""
    rank = np.argsort(np.argsort(-counts, kind="stable")).clip(max=MAX_LEVELS - 1)
    return np.append(rank, np.nan)[codes].astype(np.float32)[:, None]


def same_text(column: pa.ChunkedArray, other: pa.ChunkedArray, place: Placement) -> Encoded | None:
    """Return a flag for the rows where a view's text equals a label column's, or None if it never does.

    Trees cannot learn such a comparison by themselves.
    """
    if not all(is_text(decoded(side[:0]).type) for side in (column, other)):
        return None
    view_text = column.cast(pa.string()).take(pa.array(place.index, mask=place.index < 0))
    same = as_numbers(pc.equal(view_text, other.cast(pa.string()).take(place.rows)))
    return Encoded(same.astype(np.float32)[:, None]) if (same == 1).any() else None


def _is_free_text(levels: pd.Index) -> bool:
    """Return whether most levels hold a space or a comma or begin as JSON does, which codes do not."""
    return bool(levels[:1000].str.contains(r'[ ,]|^\[|^\{"').mean() > 0.5)


def _encode_number_lists(column: pa.ChunkedArray, place: Placement) -> Encoded:
    """Encode lists of one length, such as embeddings, with a column a position, and summarise others."""
    lengths = as_numbers(pc.list_value_length(column))
    full = lengths > 0
    if len(widths := np.unique(lengths[full])) != 1:
        return _encode_ragged_lists(column, lengths, place)
    width = int(widths[0])
    dense = np.full((len(column), width), np.nan, np.float32)
    items = [as_numbers(chunk.flatten()) for chunk in column.chunks]
    dense[full] = np.concatenate(items, dtype=np.float32).reshape(-1, width)
    return Encoded(place.spread(dense))


def _encode_ragged_lists(column: pa.ChunkedArray, lengths: np.ndarray, place: Placement) -> Encoded:
    """Summarise lists by length, moments and ends. Whole numbers may be ids, so each is also counted."""
    items = pd.Series(as_numbers(pc.list_flatten(column)), item_rows(column))
    summary = items.groupby(level=0).agg(["sum", "mean", "std", "min", "max", "first", "last"])
    summary = np.column_stack([lengths, summary.reindex(range(len(column)))])
    dense = np.column_stack([_to_float32(statistic) for statistic in place.spread(summary).T])
    if not pa.types.is_integer(column.type.value_type):
        return Encoded(dense)
    return Encoded(
        sparse.hstack([dense, _sparse_rows(_item_counts(column), column, place)], "csr", np.float32)
    )


def item_rows(column: pa.ChunkedArray) -> np.ndarray:
    """Return, for each item of a list column, the row that it belongs to."""
    return np.repeat(np.arange(len(column)), np.asarray(pc.list_value_length(column).fill_null(0)))


def _item_counts(column: pa.ChunkedArray) -> sparse.csr_matrix:
    """Count, for each list, each of the commonest items, all the others together, and its length."""
    codes, _ = pd.factorize(pc.list_flatten(column).to_pandas(), sort=True, use_na_sentinel=False)
    rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable")).clip(max=MAX_TOKENS)
    shape = (len(column), int(rank.max(initial=0)) + 1)
    counts = sparse.csr_matrix((np.ones(len(codes)), (item_rows(column), rank[codes])), shape)
    return sparse.hstack([counts, counts.sum(axis=1)], "csr")


def _sparse_rows(block: sparse.csr_matrix, column: pa.ChunkedArray, place: Placement) -> sparse.csr_matrix:
    """Spread a sparse block over the rows, with one more column that tells null from all zero."""
    padded = sparse.vstack([block, sparse.csr_matrix((1, block.shape[1]))], "csr")
    null = sparse.csr_matrix(np.append(np.asarray(column.is_null()), True)[:, None])
    return sparse.hstack([padded, null], "csr", np.float32)[place.index]
