"""The label columns that a model reads beside its views, or may read."""

from collections.abc import Collection
from contextlib import suppress

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from featcost_plugin.config.models import AuditSettings
from featcost_plugin.dataset.labels.amounts import looks_like_amounts, parse_amounts
from featcost_plugin.dataset.labels.cells import fold, parse_numbers, trimmed_text
from featcost_plugin.dataset.labels.times import parse_times
from featcost_plugin.errors import FeatcostError, suggest

MOSTLY = 0.9  # A column with this share of numbers holds numbers, and a few words for "unknown".


def read_inputs(
    raw: pd.DataFrame, rows: pd.Index, settings: AuditSettings, taken: Collection[str]
) -> dict[str, pa.ChunkedArray]:
    """Read the `inputs` columns at these row positions; where it is unset, all that have no other role.

    Raises if a named column is missing, or is the target.
    """
    position = {fold(name): number for number, name in enumerate(raw.columns)}
    names = settings.inputs
    if names is None:
        roles = [settings.target, settings.timestamp, settings.entity, settings.weight, settings.group]
        others = position.keys() - set(map(fold, [*taken, *roles, ""]))
        names = [str(raw.columns[position[name]]) for name in others if "index_level_" not in name]
    columns, headings = {}, [*map(str, raw.columns)]
    if missing := [
        f"The labels have no column '{name}', which is one of the `inputs`. {suggest(name, headings)}"
        for name in sorted(names)
        if fold(name) not in position
    ]:
        raise FeatcostError("\n".join(missing))
    for name in sorted(names):
        if fold(name) == fold(settings.target):
            raise FeatcostError(f"{name} cannot be both the `target` and one of the `inputs`.")
        column = raw.iloc[rows, position[fold(name)]].reset_index(drop=True)
        columns[name] = pa.chunked_array([_typed(column, settings)])
    return columns


def _typed(column: pd.Series, settings: AuditSettings) -> pa.Array:
    """Convert a column to Arrow. Every cell of a CSV is text, so text is tried as numbers and times."""
    if infer_dtype(column) != "string":
        with suppress(pa.ArrowException):
            return pa.array(column, from_pandas=True)
    text = trimmed_text(column)
    with suppress(FeatcostError):
        return pa.array(parse_numbers(text, settings.decimal), from_pandas=True)
    with suppress(FeatcostError):
        if looks_like_amounts(text):
            return pa.array(parse_amounts(text, settings.decimal), from_pandas=True)
    if (plain := pd.to_numeric(text, errors="coerce")).count() >= MOSTLY * text.count():
        return pa.array(plain.astype("Float64"))
    with suppress(FeatcostError):
        return pa.array(parse_times(text, None))
    return pa.array(text.astype(object), pa.string(), from_pandas=True)
