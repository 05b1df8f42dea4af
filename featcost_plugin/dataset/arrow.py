"""Tell Arrow's types apart, and read its columns plainly."""

import numpy as np
import pyarrow as pa
from pyarrow import types


def is_number(kind: pa.DataType) -> bool:
    """Return whether values of this type cast to floats, as booleans and all-null columns also do."""
    return (
        is_integer_or_float(kind) or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind)
    )


def is_integer_or_float(kind: pa.DataType) -> bool:
    """Return whether this is one of Arrow's integer or floating-point types."""
    return types.is_integer(kind) or types.is_floating(kind)


def is_text(kind: pa.DataType) -> bool:
    """Return whether this is one of Arrow's string types."""
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_instant(kind: pa.DataType) -> bool:
    """Return whether this is one of Arrow's timestamp or date types."""
    return types.is_timestamp(kind) or types.is_date(kind)


def is_list(kind: pa.DataType) -> bool:
    """Return whether this is one of Arrow's list types."""
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a dictionary column as its plain values. Any other column stays as it is."""
    return column.cast(column.type.value_type) if types.is_dictionary(column.type) else column


def as_numbers(column: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """Cast a numeric column to float64, with NaN for null."""
    return np.asarray(column.cast(pa.float64(), safe=False))
