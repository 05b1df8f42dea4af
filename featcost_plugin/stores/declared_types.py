"""Read each column as the type that its view declares, in whatever form the store returns it.

Snowflake returns a list as JSON text, for one. A learner would take that for a category, and find it useless.
"""

import json
import re
from collections.abc import Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featcost_plugin.dataset.arrow import as_numbers, decoded, is_instant, is_list, is_number, is_text
from featcost_plugin.dataset.packed import is_packed
from featcost_plugin.errors import FeatcostError
from featcost_plugin.stores.parquet import NEVER, microseconds
from featcost_plugin.verdict.finding import DoubtError, Finding

PARSED_AT_ONCE = 2_048  # rows of JSON, which takes many times its size as Python objects
_COLLECTION = re.compile(r"(?:Array|Set)\((.*)\)", re.DOTALL)
_DOCUMENT = re.compile(r"((Array|Set)\()*(Map|ScalarMap|Struct|Json)")
_STRING_OR_UNDEFINED = re.compile(r'("(?:\\.|[^"\\])*")|undefined')  # Snowflake's word for a null item
_NULL_TEXTS = pa.array(["", "null", "none", "nan", "nat", "<na>"])
_FALSE_THEN_TRUE = pa.array(["false", "true", "f", "t", "0", "1", "0.0", "1.0", "no", "yes", "n", "y"])


def is_collection(declared: str) -> bool:
    """Return whether Feast's name for a type, such as `Array(Float64)`, is that of a list or a set."""
    return bool(_COLLECTION.fullmatch(declared))


def as_declared(view: str, table: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Convert each column to its type in `types`, and raise `DoubtError` for one whose values do not fit.

    `types` holds Feast's names. A column that already has a fitting type is not copied.
    """
    for position, name in enumerate(table.column_names):
        try:
            table = table.set_column(position, name, _convert(table[name], types.get(name, "")))
        except (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError, FeatcostError):
            arrived = "list" if is_packed(table[name].type) else str(table[name].type)
            raise DoubtError(
                Finding("type_mismatch", view=view, column=name, names=(types[name],), detail=arrived)
            ) from None
    return table


def _convert(column: pa.ChunkedArray, declared: str) -> pa.ChunkedArray:
    """Convert a column to one declared type, and raise if its values do not fit."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        is_ready = declared == "String" and is_text(kind.value_type)
        return column if is_ready else _convert(decoded(column), declared)
    if pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return column
    if _DOCUMENT.match(declared):
        if is_number(kind) or pa.types.is_temporal(kind):
            raise TypeError
        # As plain text, a document would pass for a category.
        return column.cast(pa.string()).cast(pa.json_()) if is_text(kind) else column
    if collection := _COLLECTION.fullmatch(declared):
        return _to_lists(column, collection[1])
    if declared not in _SCALARS:
        return column
    if pa.types.is_nested(kind) or (is_instant(kind) and _SCALARS[declared] in (_to_floats, _to_integers)):
        raise TypeError
    return _SCALARS[declared](column)


def _to_lists(column: pa.ChunkedArray, item_type: str) -> pa.ChunkedArray:
    """Return lists, or JSON arrays in text, as lists whose items have the declared type.

    Raises TypeError for a column that holds neither.
    """
    if is_packed(column.type):
        return column
    if is_list(column.type):
        items = pc.list_flatten(column)
        if (converted := _convert(items, item_type)).type == items.type:
            return column
        lengths = pc.list_value_length(column)
    elif _is_text_or_bytes(column.type):
        converted, lengths = _parse_lists(_trimmed(column), item_type)
    else:
        raise TypeError
    offsets = np.append(0, np.asarray(lengths.fill_null(0)).cumsum())
    is_null = pa.array(np.asarray(lengths.is_null()), pa.bool_())
    lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), converted.combine_chunks(), mask=is_null)
    return pa.chunked_array([lists])


def _parse_lists(texts: pa.ChunkedArray, item_type: str) -> tuple[pa.ChunkedArray, pa.Array]:
    """Parse JSON arrays, and return all their items, converted, and each array's length or null."""
    parts, lengths = [], list[int | None]()
    for start in range(0, max(len(texts), 1), PARSED_AT_ONCE):
        lists = [text and _parse_list(text) for text in texts.slice(start, PARSED_AT_ONCE).to_pylist()]
        lengths += [None if items is None else len(items) for items in lists]
        flat = list(chain.from_iterable(filter(None, lists)))
        if str in set(map(type, flat)):  # Some stores quote only the numbers that JSON cannot hold.
            flat = [item if item is None or isinstance(item, str) else json.dumps(item) for item in flat]
        parts.append(pa.table({"items": _convert(pa.chunked_array([pa.array(flat)]), item_type)}))
    return pa.concat_tables(parts, promote_options="permissive")["items"], pa.array(lengths, pa.int64())


def _parse_list(text: str) -> list[object]:
    """Parse a JSON array, reading a bare `undefined` as null. Raise if the text is not an array."""
    if "undefined" in text:
        text = _STRING_OR_UNDEFINED.sub(lambda match: match[1] or "null", text)
    if not isinstance(items := json.loads(text), list):
        raise TypeError
    return items


def _is_text_or_bytes(kind: pa.DataType) -> bool:
    return is_text(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the texts without surrounding spaces, and null for those that are empty or spell a null."""
    texts = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _NULL_TEXTS), None, texts)


def _to_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast text and decimals to float64. Any other column stays as it is."""
    if _is_text_or_bytes(column.type):
        return _trimmed(column).cast(pa.float64())
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def _to_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return whole numbers as integers. Raise ValueError for fractions, which Feast cuts off online only."""
    if _is_text_or_bytes(column.type) or pa.types.is_decimal(column.type):
        texts = pc.replace_substring_regex(_trimmed(column), r"\.0*$", "")
        is_exact = pc.all(pc.match_substring_regex(texts, r"^-?\d+$")).as_py()
        column = texts.cast(pa.int64() if is_exact else pa.float64())
    if not pa.types.is_floating(column.type):
        return column
    if not _are_whole(column):
        raise ValueError
    return pa.chunked_array([pa.array(as_numbers(column).round(), from_pandas=True).cast(pa.int64())])


def _are_whole(column: pa.ChunkedArray) -> bool:
    """Return whether every value that is not null is a whole number, but for rounding."""
    numbers = as_numbers(column)
    return np.allclose(numbers, numbers.round(), rtol=0, atol=1e-6, equal_nan=True)


def _to_booleans(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert numbers or words to booleans, and raise ValueError for any that is neither true nor false."""
    if pa.types.is_boolean(column.type):
        return column
    texts = pc.utf8_lower(_trimmed(_to_integers(column) if is_number(column.type) else column))
    spellings = pc.index_in(texts, _FALSE_THEN_TRUE)
    if spellings.null_count > texts.null_count:
        raise ValueError
    return pc.equal(pc.bit_wise_and(spellings, 1), 1)


def _to_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert text or epoch seconds to UTC timestamps. A column of times stays as it is."""
    if pa.types.is_temporal(column.type):
        return column
    if _is_text_or_bytes(column.type):
        column = _trimmed(column)
        if pc.all(pc.match_substring_regex(column, r"^-?(0|\d{9,})(\.\d*)?$")).as_py():  # seconds, not a date
            column = _to_floats(column)
    elif pa.types.is_int64(column.type):
        column = pc.if_else(pc.equal(column, NEVER), None, column)  # Feast's own null time
    ticks = microseconds(_to_floats(column) if is_number(column.type) else column, "")
    return pa.chunked_array([pa.array(ticks, pa.timestamp("us", "UTC"), mask=ticks == NEVER)])


def _to_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a numeric code as text, so that it is a category. Other values lose nothing as they are."""
    is_code = is_number(column.type) and not pa.types.is_boolean(column.type) and _are_whole(column)
    if is_code and not pa.types.is_integer(column.type):
        column = _to_integers(column)
    return column.cast(pa.string()) if is_code else column


def _to_bytes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a text column to bytes. Any other column stays as it is."""
    return column.cast(pa.binary()) if is_text(column.type) else column


_SCALARS = {
    "Bool": _to_booleans,
    "String": _to_text,
    **dict.fromkeys(["Int32", "Int64"], _to_integers),
    **dict.fromkeys(["Float32", "Float64", "Decimal"], _to_floats),
    **dict.fromkeys(["UnixTimestamp", "ZonedTimestamp"], _to_times),
    **dict.fromkeys(["Bytes", "PdfBytes", "ImageBytes"], _to_bytes),
}
