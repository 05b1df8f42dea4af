"""Compute the values that a view declares, with its aggregations and its code, from its source."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from feast.types import from_feast_to_pyarrow_type

from featcost_plugin.registry.catalog import Aggregation, View
from featcost_plugin.stores.dialects import dialect_of
from featcost_plugin.stores.jobs import spelling_in
from featcost_plugin.stores.joining.doubts import keyless_rows
from featcost_plugin.stores.joining.lookups import Lookup, ParquetLookup, declared_types, lacking_parts
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import StoreLookup
from featcost_plugin.stores.online.served import now
from featcost_plugin.stores.parquet import ParquetSource, on_disk
from featcost_plugin.stores.windows.events import EventSource, FileEvents, StoreEvents
from featcost_plugin.stores.windows.lookup import LIFETIME, WindowLookup, input_columns
from featcost_plugin.stores.windows.transforms import code_of, transformed, words_of
from featcost_plugin.stores.windows.window_sql import FUNCTIONS
from featcost_plugin.verdict.finding import DoubtError, Finding

DEFAULT_HOP = timedelta(minutes=5)  # of Feast's tiling

CodeResults = tuple[ParquetSource, tuple[Finding, ...]]
RunCode = Callable[[ExitStack], CodeResults]
"""Runs a view's code on its source, and writes the results to a file that the stack removes."""


@dataclass
class DeclaredValues:
    """Makes the lookup of what one view's aggregations and code give."""

    view: View
    raw: ParquetLookup | StoreLookup  # of the source's own values
    definition: Any
    spine: Spine
    files: ExitStack  # holds the results of its code, and downloads
    share_results: Callable[[object, RunCode], CodeResults | None]  # with other models, on equal conditions
    is_tumbling: bool = False
    is_download: bool = False  # whether the rows were fetched for these times, and so serve no others
    doubts: tuple[Finding, ...] = ()  # about the source, as `lookup` has read it

    def download_again(self, ttl: timedelta | None) -> Lookup:
        """Return a lookup of the view's computed values under a longer ttl, from a new download."""
        raw = self.raw.with_ttl(ttl)
        assert isinstance(raw, StoreLookup)
        return replace(self, raw=raw, definition=raw.definition).lookup()

    def slide(self, aggregation: Aggregation) -> timedelta | None:
        """Return the step by which a window slides, or None if it has none but its own length."""
        if getattr(self.definition, "enable_tiling", False):
            return self.definition.tiling_hop_size or DEFAULT_HOP
        return None if aggregation.slide == aggregation.window else aggregation.slide

    @cached_property
    def aggregations(self) -> list[Aggregation]:
        """Return the aggregations behind the columns read, which a schema may name by their input alone.

        Raises `DoubtError` if none fits, or several could be one column.
        """
        declared = self.view.aggregations
        names = [(f"{aggregation.function}_{aggregation.column}", aggregation) for aggregation in declared]
        if not self.view.columns.keys() & {*(aggregation.feature for aggregation in declared), *dict(names)}:
            names = [(aggregation.column, aggregation) for aggregation in declared]
        counts = Counter(name for name, _ in names)
        named = {name: aggregation for name, aggregation in names if counts[name] == 1}
        named |= {aggregation.feature: aggregation for aggregation in declared}
        if declared and not self.view.columns.keys() & named.keys():
            raise self._not_computed(f"its schema has none of their columns, such as {declared[0].feature}")
        for name in counts.keys() - named.keys():
            if name in self.raw.read.columns:
                raise self._not_computed(f"several of them could be its column {name}")
        return [replace(named[name], feature=name) for name in self.raw.read.columns if name in named]

    def _not_computed(self, why: str) -> DoubtError:
        """Return the error that blocks a view whose aggregations cannot be computed, with the reason."""
        return DoubtError(Finding("aggregated", view=self.view.name, detail=why))

    def lookup(self) -> Lookup:
        """Return the lookup of what the view's aggregations and code give.

        Raises `DoubtError` if featcost cannot compute that.
        """
        view, read, ttl = self.view, self.raw.read, self.definition.ttl
        if view.kind == "derived":
            why = "reads other views, and its sink may not hold the results"
            raise DoubtError(Finding("transformed", view=view.name, detail=why))
        aggregations = [
            replace(aggregation, slide=aggregation.window if self.is_tumbling else self.slide(aggregation))
            for aggregation in self.aggregations
        ]
        if unknown := [
            aggregation.function
            for aggregation in aggregations
            if aggregation.function.lower() not in FUNCTIONS
        ]:
            raise self._not_computed(f"featcost has no function {unknown[0]}")
        inputs, named = input_columns(aggregations), {aggregation.feature for aggregation in aggregations}
        rest = replace(read, columns=tuple(name for name in read.columns if name not in named))
        results = self._code_results([*inputs, *rest.columns]) if view.transformed else None
        latest = (
            ParquetLookup(rest, results, ttl, declared_types(self.definition))
            if results
            else replace(self.raw, read=rest)
        )
        if not aggregations:
            return latest
        events = FileEvents(results, list(self.spine.keys), inputs) if results else self._events(inputs)
        types = {field.name: field.dtype for field in self.definition.features if field.name in named}
        arrow = {name: from_feast_to_pyarrow_type(kind) for name, kind in types.items()}
        return WindowLookup(read, aggregations, events, arrow, ttl, latest if rest.columns else None)

    @cached_property
    def _columns(self) -> dict[str, str]:
        """The source's columns by their names in the view, with the store's names for their types."""
        source, rows = self.definition.batch_source, self.raw
        if isinstance(rows, ParquetLookup):
            stored = dict.fromkeys(rows.source.parts.names, "")
        else:
            stored = dict(source.get_table_column_names_and_types(rows.store.config))
        return {source.field_mapping.get(name, name): str(kind) for name, kind in stored.items()}

    def source_has(self, name: str) -> bool:
        """Return whether the view's source has this column, in any spelling."""
        rows = self.raw
        if isinstance(rows, ParquetLookup):
            return rows.source.parts.has(rows.source.stored(name))
        return spelling_in(self._columns, name) in self._columns

    def _events(self, columns: Sequence[str]) -> EventSource:
        """Return the events to aggregate, in a SQL store or as files. Raise if a column is missing."""
        if missing := [name for name in columns if not self.source_has(name)]:
            raise self._not_computed(f"its source has no column {', '.join(missing)}")
        dialect = dialect_of(self.definition.batch_source)
        if (
            dialect
            and isinstance(self.raw, StoreLookup)
            and self.raw.store.config.offline_store.type != "remote"
        ):
            return StoreEvents(
                self.raw, dialect, {name: self._columns[spelling_in(self._columns, name)] for name in columns}
            )
        return FileEvents(self._as_parquet(columns), list(self.spine.keys), columns)

    def _as_parquet(self, columns: Sequence[str]) -> ParquetSource:
        """Return the source as Parquet, downloading from a store the rows that the labels can reach."""
        rows, ttl = self.raw, self.definition.ttl
        if isinstance(rows, ParquetLookup):
            return rows.source
        windows = [aggregation.window or LIFETIME for aggregation in self.view.aggregations]
        reach = ttl and ttl + 2 * max(windows, default=timedelta(0))
        rows, times = rows.with_ttl(reach), np.append(self.spine.times, now())
        table, self.is_download = rows.download(self.spine.keys, times, columns), True
        # Rows without a key are in the download, where the code may drop them. Those without a time are not.
        keyless = Spine(pd.DataFrame(index=range(len(times))), times)
        if undated := keyless_rows(rows.null_key_or_time_share(keyless), ()):
            self.doubts += (undated,)
        return ParquetSource.of(self.files.enter_context(on_disk(table)), self.definition.batch_source)

    def _code_results(self, columns: Sequence[str]) -> ParquetSource:
        """Run the view's code on its source, and return these columns of the result."""
        code = code_of(self.view.name, self.definition)
        source = self._as_parquet(list(self._columns))

        def run(files: ExitStack) -> CodeResults:
            """Return the code's results as a temporary source, and doubts on files that lack a column."""
            rows = source.batches(list(self._columns)).read_pandas()
            used = self._columns.keys() & {*words_of(code), *columns}
            row_ids = [source.timestamp, *filter(None, [source.created]), *self.spine.keys]
            dataset = files.enter_context(on_disk(transformed(self.view.name, code, rows, row_ids, columns)))
            lacking = lacking_parts(source, sorted(used), np.arange(len(rows)))
            return replace(source, dataset=dataset, field_mapping={}), lacking

        shared = None if self.is_download else self.share_results((source, columns), run)
        results, lacking = shared or run(self.files)
        self.doubts += lacking
        return results
