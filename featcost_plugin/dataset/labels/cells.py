"""Numbers, keys and truth values, however they were written.

Each reader takes a column that is named, and indexed by row position, so that its errors can point at a cell.
The index's name, if it has one, says where that is, with # for the number.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_bool_dtype, is_float_dtype, is_integer_dtype, is_numeric_dtype

from featcost_plugin.errors import FeatcostError

TEXT = pd.StringDtype("pyarrow")
TRUE, FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]
TRUTH = {word: word in TRUE for word in TRUE + FALSE}
BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"]
"""How spreadsheets, R, pandas and databases write a missing value."""
GROUP_MARKS = " '’\u00a0\u202f"
"""What separates thousands, besides a point or a comma."""
NUMBER = rf"[.,]?\d[\d.,{GROUP_MARKS}]*(?:[eE][-+]?\d+)?"
"""Matches a number without its sign, whichever marks it is written with."""

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.string(): TEXT}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table to pandas, with a saved index as a column.

    Integers are nullable, since floats would round large keys.
    """
    return table.to_pandas(types_mapper=_NULLABLE.get, ignore_metadata=True, date_as_object=False)


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a user's frame with each named level of its index as a column, unless it has such a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def fold(name: object) -> str:
    """Normalise a column's name, so that letter case, spaces, hyphens and underscores do not matter."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def refuse_cells(column: pd.Series, bad: pd.Series, problem: str) -> None:
    """Raise for the first bad cell, if there is one."""
    rows = column.index[bad.to_numpy(dtype=bool, na_value=False)]
    if len(rows):
        value = column[rows[0]]
        shown = "empty" if pd.isna(value) or value == "" else repr(str(value)[:60])
        others = f" (one of {len(rows):,} such rows)" if len(rows) > 1 else ""
        where = str(column.index.name or "row # of the labels").replace("#", f"{rows[0] + 1:,}", 1)
        raise FeatcostError(f"In {where}, {column.name} is {shown}{others}: {problem}")


def _text(column: pd.Series) -> pd.Series:
    """Convert a column to text, or raise if it holds bytes that are not text."""
    try:
        return column.astype(TEXT)
    except UnicodeError:
        raise FeatcostError(
            f"The labels' {column.name} holds bytes that are not text. Save it as text."
        ) from None


def trimmed_text(column: pd.Series) -> pd.Series:
    """Return the cells as trimmed text, null where they spell a missing value."""
    text = _text(column).str.strip()
    return text.mask(text.str.lower().isin(BLANKS))


def only_reading(text: pd.Series, readings: Mapping[str, pd.Series], unreadable: str) -> pd.Series:
    """Return the one reading that fits every cell, and raise if none does or two disagree.

    Each of `readings` is keyed by the setting that would pick it.
    """
    (setting, best), *others = sorted(readings.items(), key=lambda item: -item[1].count())
    refuse_cells(text, text.notna() & best.isna(), unreadable)
    for rival, reading in others:
        if reading.count() == best.count():
            problem = f"it can be read in two ways. Set `{setting}` or `{rival}`."
            refuse_cells(text, best.notna() & (reading != best), problem)
    return best


def _number_readings(text: pd.Series, decimal: str | None) -> dict[str, pd.Series]:
    """Parse text as numbers once for each decimal mark that it may have, with NaN where a cell misfits."""
    readings = {}
    for mark in decimal or ".,":
        groups = f"[{'.,'.replace(mark, '')}{GROUP_MARKS}]"
        lakhs = rf"[1-9]\d?({groups}\d\d)+{groups}\d{{3}}"  # as in India: 12,34,567
        whole = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+|{lakhs})"
        pattern = rf"[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
        plain = text.where(text.str.fullmatch(pattern)).str.replace(groups, "", regex=True)
        plain = plain.str.replace(mark, ".").str.replace("−", "-")
        readings[f'decimal: "{mark}"'] = plain.astype("float64[pyarrow]").astype("float64")
    return readings


def holds_numbers(column: pd.Series) -> bool:
    """Return whether a column's cells are numbers or booleans already, and not text."""
    kinds = ("integer", "floating", "decimal", "mixed-integer-float", "boolean")
    return is_numeric_dtype(column) or infer_dtype(column) in kinds


def parse_numbers(column: pd.Series, decimal: str | None) -> pd.Series:
    """Read a column as floats, whichever decimal and thousands marks it is written with."""
    if holds_numbers(column):
        return column.where(column.notna(), None).astype("Float64").astype("float64")
    text = trimmed_text(column)
    return only_reading(text, _number_readings(text, decimal), "that is not a number like those around it.")


def parse_booleans(column: pd.Series) -> pd.Series:
    """Read a column as booleans, from words such as yes, F or 1."""
    text = trimmed_text(column)
    values = text.str.lower().str.removesuffix(".0").map(TRUTH)
    refuse_cells(text, text.notna() & values.isna(), "that is neither true nor false.")
    return values.astype("boolean")


_ROUNDED = "it was saved as a float, which loses the last digits of so large a number. Save it as text."
_TOO_LARGE = "that is too large for Feast's Int64."
_INT64 = range(-(2**63), 2**63)
_EXPONENT = r"\d([.,]\d+)?[eE]\+\d+"


def parse_integers(column: pd.Series) -> pd.Series:
    """Read a column as exact 64-bit integers, and raise where a cell may have lost digits."""
    if is_float_dtype(column):
        exact_below = 2.0 ** (np.finfo(getattr(column.dtype, "numpy_dtype", column.dtype)).nmant + 1)
        values = parse_numbers(column, None)
        refuse_cells(column, values.abs() >= exact_below, _ROUNDED)
        refuse_cells(column, values % 1 > 0, "Feast expects a whole number.")
        return values.astype("Int64")
    if is_integer_dtype(column) or is_bool_dtype(column):
        refuse_cells(column, column > _INT64[-1], _TOO_LARGE)
        return column.astype("Int64")
    text = trimmed_text(column)
    refuse_cells(text, text.str.fullmatch(_EXPONENT), _ROUNDED)
    # 1.000 may be one or a thousand.
    whole = text.str.fullmatch(r"[-+]?\d+([.,]0+)?") & ~text.str.fullmatch(r"[-+]?\d{1,3}[.,]000")
    refuse_cells(text, ~whole, "Feast expects a whole number, in plain digits.")
    digits = text.str.replace(r"^\+|[.,]0+$", "", regex=True)
    long = digits[digits.str.len() > 18]
    refuse_cells(long, long.map(lambda cell: int(cell) not in _INT64), _TOO_LARGE)
    # pandas.to_numeric goes by way of floats beside a null, and reads 9007199254740993 as ...992.
    values = digits.astype("int64[pyarrow]").astype("Int64")
    refuse_cells(text, text.str.contains(".", regex=False) & (values.abs() >= 2**53), _ROUNDED)
    return values


def parse_strings(column: pd.Series) -> pd.Series:
    """Read a column as text, leading zeros and the country NA included. Only an empty cell is null."""
    text = _text(parse_integers(column) if is_float_dtype(column) else column)
    text = text.mask(text == "")
    refuse_cells(text, text.str.fullmatch(_EXPONENT), _ROUNDED)
    # Whole numbers become floats in pandas as soon as one is missing, and are then saved as 1001.0.
    if text.str.fullmatch(r"-?(0|[1-9]\d*)\.0").all():
        text = parse_integers(column).astype(TEXT)
    return text.astype(object).where(text.notna(), None)
