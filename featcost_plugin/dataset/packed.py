"""Lists of numbers that are mostly zeros, held without their zeros."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from featcost_plugin.dataset.arrow import as_numbers, is_integer_or_float, is_list

SPARSE_BELOW = 0.1  # of the items are not 0
_FIELDS = ["list_length", "item_positions", "item_values"]


def is_packed(kind: pa.DataType) -> bool:
    """Return whether this is the struct type that `pack` makes."""
    return pa.types.is_struct(kind) and [field.name for field in kind] == _FIELDS


def is_sparse(column: pa.Array | pa.ChunkedArray) -> bool:
    """Return whether a column holds lists of numbers that are mostly zeros."""
    if not (is_list(column.type) and is_integer_or_float(column.type.value_type)):
        return False
    items = pc.list_flatten(column)
    return bool(np.count_nonzero(items) < SPARSE_BELOW * len(items))


def pack(lists: pa.Array) -> pa.StructArray:
    """Store each list as its length, and the positions and values of the items that are not 0."""
    lengths, items = _lengths(lists), lists.flatten()
    starts, filled = np.append(0, lengths.cumsum()), np.flatnonzero(np.asarray(items) != 0)
    offsets = np.searchsorted(filled, starts).astype(np.int32)
    positions = (filled - np.repeat(starts[:-1], np.diff(offsets))).astype(np.int32)
    nonzero = (pa.ListArray.from_arrays(offsets, part) for part in (positions, items.take(filled)))
    return pa.StructArray.from_arrays([pa.array(lengths), *nonzero], _FIELDS, mask=lists.is_null())


def unpack(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Restore the lists of a packed column. Any other column stays as it is."""
    if not is_packed(column.type):
        return column
    lengths, counts, positions, values = _parts(column)
    starts = np.append(0, lengths.cumsum())
    # Position 0 of the choices is the zero, and the values follow.
    choice = np.zeros(starts[-1], np.int32)
    choice[np.repeat(starts[:-1], counts) + positions] = np.arange(1, len(values) + 1)
    items = pa.concat_arrays([pa.array([0]).cast(values.type), values]).take(choice)
    missing = pa.array(np.asarray(column.is_null()))
    return pa.chunked_array([pa.ListArray.from_arrays(starts.astype(np.int32), items, mask=missing)])


def unpack_table(table: pa.Table) -> pa.Table:
    """Return the table with each of its packed columns restored."""
    return (
        pa.table([unpack(column) for column in table.columns], table.column_names) if table.columns else table
    )


def as_block(column: pa.ChunkedArray) -> sparse.csr_matrix | None:
    """Return a packed column as a sparse matrix, or None where its lists differ in length."""
    lengths, counts, positions, values = _parts(column)
    if len(widths := np.unique(lengths[lengths > 0])) != 1:
        return None
    starts = np.append(0, counts.cumsum())
    return sparse.csr_matrix((as_numbers(values), positions, starts), (len(column), widths[0]))


def _lengths(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the length of each list, and 0 for a null."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def _parts(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray, pa.Array]:
    """Return each list's length and count of nonzero items, and those items' positions and values."""
    lengths, positions, values = column.combine_chunks().flatten()
    return (
        np.asarray(lengths.fill_null(0)),
        _lengths(positions),
        np.asarray(positions.flatten()),
        values.flatten(),
    )
