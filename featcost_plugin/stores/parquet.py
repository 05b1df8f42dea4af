"""Open a file source and read its times, for pricing and retrieval alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from feast import FileSource
from feast.data_format import DeltaFormat, ParquetFormat

from featcost_plugin.dataset.arrow import is_integer_or_float
from featcost_plugin.dataset.parquet_parts import Parts
from featcost_plugin.errors import FeatcostError, OutageError
from featcost_plugin.registry.feast_compat import delta_table, filesystem_and_path

NEVER = np.iinfo(np.int64).min
SOURCE_CHANGED = "its source changed while it was being read. Audit again"
_LARGEST_EPOCH_SECOND = 1e11


@dataclass(frozen=True)
class ParquetSource:
    """Parquet files as they were when opened. Columns go by their names after Feast's field mapping."""

    dataset: ds.Dataset = field(compare=False)
    field_mapping: Mapping[str, str] = field(hash=False)
    timestamp: str
    created: str | None
    _files: tuple[tuple[str, int, int], ...] = field(init=False)

    def __post_init__(self) -> None:
        """Record the files' sizes and times, by which `unchanged` notices a rewrite."""
        object.__setattr__(self, "_files", self._stat_files())

    @classmethod
    def of(cls, dataset: ds.Dataset, declared: Any) -> "ParquetSource":
        """Read a dataset by the time columns and the field mapping that one of Feast's sources declares."""
        created = declared.created_timestamp_column or None
        return cls(dataset, declared.field_mapping, declared.timestamp_field, created)

    @cached_property
    def parts(self) -> Parts:
        """The dataset's files, read as one table even where their columns differ."""
        return Parts(self.dataset)

    def _stat_files(self) -> tuple[tuple[str, int, int], ...]:
        """Return each file's path, size and time of last change."""
        files = self.dataset.filesystem.get_file_info(self.dataset.files)
        return tuple((file.path, file.size, file.mtime_ns) for file in files)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise after the block if a file was rewritten, which may give other rows or any error."""
        try:
            yield
        finally:
            if self._stat_files() != self._files:
                raise FeatcostError(SOURCE_CHANGED)

    def stored(self, name: str) -> str:
        """Return the name that the files have for a view's column."""
        mapped = (old for old, new in self.field_mapping.items() if new == name and self.parts.has(old))
        return next(mapped, name)

    def batches(self, columns: Sequence[str]) -> "pa.RecordBatchReader":
        """Stream these columns under the names that the view has for them, or raise if one is missing."""
        if missing := [name for name in columns if not self.parts.has(self.stored(name))]:
            raise FeatcostError(f"its source has no column {', '.join(missing)}")
        reader = self.parts.batches([self.stored(name) for name in columns])
        schema = pa.schema(zip(columns, reader.schema.types, strict=True))
        return pa.RecordBatchReader.from_batches(
            schema, (batch.rename_columns([*columns]) for batch in reader)
        )


@contextmanager
def on_disk(rows: pa.Table) -> Iterator[ds.Dataset]:
    """Hold the rows in a temporary Parquet file until the block ends."""
    with TemporaryDirectory() as folder:
        pq.write_table(rows, path := Path(folder, "rows.parquet"))
        yield ds.dataset(path)


def is_local_parquet(source: Any) -> bool:
    """Return whether a source is Parquet on this machine's disk, and no subclass of `FileSource`."""
    is_parquet = type(source) is FileSource and isinstance(source.file_format, ParquetFormat | None)
    return is_parquet and "://" not in source.path


def open_dataset(source: FileSource, repo: Path) -> ds.Dataset:
    """Open a file source, be it a file, a folder, a glob, a Delta table or in an object store.

    Raises `OutageError` if there is no file.
    """
    uri = FileSource.get_uri_for_file_path(repo, source.path.removeprefix("file://"))
    if isinstance(source.file_format, DeltaFormat):
        return delta_table(source, uri).to_pyarrow_dataset()
    filesystem, path = filesystem_and_path(source, uri)
    if "://" in uri or Path(path).exists():
        return ds.dataset(path, format="parquet", filesystem=filesystem, partitioning="hive")
    if files := sorted(glob(path, recursive=True)):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        return ds.dataset(files, format="parquet", partitioning="hive")
    raise OutageError(f"there is no file at {source.path}")


def microseconds(column: pa.Array | pa.ChunkedArray, name: str) -> np.ndarray:
    """Return times as microseconds since 1970, and a null as `NEVER`.

    A time without a zone is UTC, and a number is seconds, as in Feast.

    Raises for numbers that are too large to be seconds since 1970.
    """
    if is_integer_or_float(column.type):
        if (pc.max(pc.abs(column)).as_py() or 0) > _LARGEST_EPOCH_SECOND:
            raise FeatcostError(
                f"its source's {name} holds numbers that are too large for seconds since 1970, "
                "which is how Feast reads them. Store the column as a timestamp"
            )
        column = pa.array(pd.to_datetime(column.to_pandas(), unit="s"))
    elif not pa.types.is_temporal(column.type):
        column = pa.array(pd.to_datetime(column.to_pandas().astype(object), utc=True, format="ISO8601"))
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":  # NumPy divides faster than Arrow.
        ticks = np.asarray(column.cast(pa.int64()).fill_null(NEVER))
        return np.where(ticks == NEVER, NEVER, ticks // 1000)
    return np.asarray(column.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).fill_null(NEVER))
