"""Read the parts of a Parquet folder alike, whatever the spelling, order or type of their columns.

Arrow gives every part the first one's schema, and silently fills a column of another spelling with nulls.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from featcost_plugin.dataset.arrow import is_instant, is_text
from featcost_plugin.errors import FeatcostError

BATCH_ROWS = 65_536
LIST_BATCH_ROWS = 2_048  # A list may hold thousands of values.
_BUFFER = 2**20  # bytes; without one, a column's whole row group is read at once


def open_parts(path: Path) -> "Parts":
    """Open a Parquet file, or a folder with its `name=value` subfolders."""
    return Parts(ds.dataset(path, format="parquet", partitioning="hive"))


class Parts:
    """The files of a Parquet dataset, read as one table."""

    def __init__(self, dataset: ds.Dataset) -> None:
        self.files = list(dataset.get_fragments())
        self._schemas = [_with_folder_columns(file, dataset.schema) for file in self.files]
        self._schemas = self._schemas or [dataset.schema]
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(name for schema in self._schemas for name in schema.names):
            self._spellings[_fold(name)].append(name)
        # Two spellings that one part has both of are two columns.
        self._ambiguous = {
            folded
            for folded, names in self._spellings.items()
            if any(len(set(names) & set(schema.names)) > 1 for schema in self._schemas if names[1:])
        }

    @property
    def names(self) -> list[str]:
        """Each column once, as it is first spelled."""
        groups = self._spellings.items()
        return [
            name for folded, names in groups for name in names[: None if folded in self._ambiguous else 1]
        ]

    @property
    def are_alike(self) -> bool:
        """Whether all parts have the same column names, in the same order."""
        return all(schema.names == self._schemas[0].names for schema in self._schemas)

    def has(self, name: str) -> bool:
        """Return whether any part has this column, in any spelling."""
        return any(self._stored_name(name, schema) for schema in self._schemas)

    def lacks(self, name: str, positions: np.ndarray) -> np.ndarray:
        """Return, for each of these row positions, whether its part has no such column."""
        without = np.array([self._stored_name(name, schema) is None for schema in self._schemas])
        if not without.any():
            return np.zeros(len(positions), bool)
        ends = np.cumsum([file.count_rows() for file in self.files])
        return without[np.searchsorted(ends, positions, side="right")]

    def read(self) -> pa.Table:
        """Read every column of every part into one table."""
        return self.batches(self.names).read_all().replace_schema_metadata(self._schemas[0].metadata)

    def batches(self, names: Sequence[str]) -> pa.RecordBatchReader:
        """Stream these columns in the parts' order. A column that a part lacks is null."""
        schema = pa.schema((name, self._common_type(name)) for name in names)
        rows = LIST_BATCH_ROWS if any(map(pa.types.is_nested, schema.types)) else BATCH_ROWS

        def converted_batches() -> Iterator[pa.RecordBatch]:
            """Yield each file's batches with their columns cast to the types that all parts share."""
            for file, part_schema in zip(self.files, self._schemas, strict=False):
                stored = [self._stored_name(name, part_schema) for name in names]
                for columns in _read(file, stored, rows):
                    pairs = zip(columns, schema, strict=True)
                    yield pa.record_batch([_convert(*pair, file.path) for pair in pairs], schema)

        return pa.RecordBatchReader.from_batches(schema, converted_batches())

    def _stored_name(self, name: str, schema: pa.Schema) -> str | None:
        """Return how a part with this schema spells the column, or None if it lacks it."""
        options = [name] if _fold(name) in self._ambiguous else self._spellings.get(_fold(name), [])
        return next((option for option in options if option in schema.names), None)

    def _common_type(self, name: str) -> pa.DataType:
        """Return a type that holds the column's values in every part, or raise if there is none."""
        types = {
            schema.field(stored).type
            for schema in self._schemas
            if (stored := self._stored_name(name, schema))
        }
        if len(types) == 1:
            return types.pop()
        kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types} - {pa.null()}
        # Text beside numbers or times is the same numbers or times, written out.
        kinds = {kind for kind in kinds if not is_text(kind)} or kinds or {pa.null()}
        if all(map(is_instant, kinds)):
            return pa.timestamp("us", "UTC" if any(getattr(kind, "tz", None) for kind in kinds) else None)
        if kinds != {pa.bool_()}:
            kinds = {pa.int8() if kind == pa.bool_() else kind for kind in kinds}
        try:
            schemas = [pa.schema([(name, kind)]) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            raise FeatcostError(
                f"its parts store {name} as {' and '.join(sorted(map(str, types)))}. Give it one type"
            ) from None


def _fold(name: str) -> str:
    """Normalise a column's name, so that letter case, spaces, hyphens and underscores do not matter."""
    return re.sub(r"[\s_-]", "", name.casefold())


def _with_folder_columns(file: ds.Fragment, whole: pa.Schema) -> pa.Schema:
    """Return a file's schema with the columns that its `name=value` folders add."""
    schema = file.physical_schema
    for name in ds.get_partition_keys(file.partition_expression):
        schema = schema if name in schema.names else schema.append(whole.field(name))
    return schema


def _read(file: ds.Fragment, names: Sequence[str | None], rows: int) -> Iterator[list[pa.Array]]:
    """Yield batches of a file's columns, taken from its folder's name or null where it lacks them."""
    folders, inside = ds.get_partition_keys(file.partition_expression), set(file.physical_schema.names)
    with file.open() as stream:
        part = pq.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
        for batch in part.iter_batches(rows, columns=list(inside.intersection(names))):
            yield [
                batch[name] if name in inside else pa.repeat(folders.get(name), len(batch)) for name in names
            ]


def _convert(column: pa.Array, field: pa.Field, path: str) -> pa.Array:
    """Cast one part's column to the type that the parts share, or raise if its values do not fit."""
    if column.type == field.type:
        return column
    try:
        if pa.types.is_timestamp(field.type) and is_text(column.type):
            column = pa.array(pd.to_datetime(column.to_pandas(), utc=True, format="ISO8601"))
        return column.cast(field.type, safe=not pa.types.is_timestamp(field.type))
    except (pa.ArrowException, ValueError):
        raise FeatcostError(
            f"its part {Path(path).name} stores {field.name} as {column.type}, with values that do not fit "
            f"the other parts' {field.type}. Give it one type"
        ) from None
