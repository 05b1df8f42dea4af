"""Look a view's rows up through Feast's offline store, and check that each asked row comes back."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureView, FileSource

from featcost_plugin.dataset.joined import Joined
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.feast_compat import can_join
from featcost_plugin.stores import jobs
from featcost_plugin.stores.counting.sql_tables import SqlTable
from featcost_plugin.stores.declared_types import as_declared, is_collection
from featcost_plugin.stores.dialects import dialect_of
from featcost_plugin.stores.joining import asof
from featcost_plugin.stores.joining.lookups import Lookup, ParquetLookup, declared_types
from featcost_plugin.stores.joining.shared import SharedRead
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_reader import StoreReader, ViewColumns
from featcost_plugin.stores.parquet import NEVER, ParquetSource, microseconds, on_disk

TIMESTAMP = "event_timestamp"
ROW_ID = "featcost_row"
LONGEST_NAME = 63  # PostgreSQL cuts a longer column name short.
WIDTH_SAMPLE = 500  # rows


@dataclass
class StoreLookup(StoreReader):
    """Looks rows up through Feast's offline store."""

    upload: SharedRead = field(default_factory=SharedRead)
    """Of the views that are joined to the same spine in one retrieval. Its requests are `ViewColumns`."""
    values_only: bool = False
    """Whether to do without the rows' times where those would take a download."""
    _null_shares: dict[tuple[datetime, datetime], float] = field(default_factory=dict)  # of each download

    def __call__(self, spine: Spine, filter_by_created_timestamp: bool = False) -> Joined:
        """Join each key to its latest row through the offline store, and cast to the declared types."""
        joined = self._join(spine, filter_by_created_timestamp and self.has_created_time)
        return replace(joined, values=self._typed(joined.values))

    def may_have_late_rows(self, latest: Joined, spine: Spine, share: float) -> bool:
        """Return whether over this share of rows was created after its label, or may be for all we know."""
        if latest.created is None or latest.written is None:
            return self.has_created_time
        is_late = (latest.index >= 0) & ~np.isnat(latest.written) & ~(latest.created <= spine.times)
        return is_late.mean() > share

    def null_key_or_time_share(self, spine: Spine) -> float:
        """Return the share of the source's rows that lack a key or a time, by SQL, files or a download."""
        source, period = self.definition.batch_source, self._period(spine.times)
        if self.store.config.offline_store.type != "remote":  # It runs no SQL of ours, and hides its files.
            if self._joins_in_sql:
                (time,), (start, end) = self.stored([source.timestamp_field]), period
                return SqlTable(self.store, source, time, self.max_scan_gb).null_key_or_time_share(
                    self.stored(spine.keys), (int(start.timestamp()), int(end.timestamp()))
                )
            if type(source) is FileSource:
                try:
                    files = ParquetLookup.of(self.store, self.read, self.definition)
                    return files.null_key_or_time_share(spine)
                except Exception:  # DuckDB reads paths that Arrow cannot, such as a glob in S3.
                    logging.getLogger(__name__).debug("Arrow cannot read %s.", source.name, exc_info=True)
        return self._null_shares.get(period, 0)  # Feast leaves the rows without a time out of a download.

    def with_ttl(self, ttl: timedelta | None) -> "StoreLookup":
        """Return a lookup of a copy of the view with this ttl, which shares no retrieval with others."""
        definition = copy(self.definition)
        definition.ttl = ttl
        return replace(self, definition=definition, upload=SharedRead())

    def downloads(self, by_created: bool) -> bool:
        """Return whether a lookup downloads every entity's rows, for their times or to join them here."""
        by_created &= self.has_created_time
        is_dated_apart = isinstance(self.definition, FeatureView) and not self._joins_in_sql
        return is_dated_apart or not can_join(self.store.provider.offline_store, by_created)

    @property
    def _joins_in_sql(self) -> bool:
        """Whether Feast joins it with a SQL template, which selects any column named as a feature."""
        return dialect_of(self.definition.batch_source) is not None

    @property
    def _list_columns(self) -> list[str]:
        """The columns being read that the view declares as lists or sets."""
        types = declared_types(self.definition)
        return [name for name in self.read.columns if is_collection(types.get(name, ""))]

    def _typed(self, values: pa.Table) -> pa.Table:
        """Convert the values to the view's declared types, and raise `DoubtError` if some do not fit."""
        return as_declared(self.read.view, values, declared_types(self.definition))

    def _join(self, spine: Spine, by_created: bool) -> Joined:
        """Return each key's latest row, by the store's own join if that is sound, or else by a download."""
        columns = self.read.columns
        self.require_within_limits(spine.times, len({*spine.keys, *columns}) + 1)
        self._check_widths(spine)
        if not can_join(self.store.provider.offline_store, by_created):
            return self._join_download(spine, by_created, columns)
        is_label_view = not isinstance(self.definition, FeatureView)
        if is_label_view or (self.values_only and not self._joins_in_sql):
            return self._feast_join(spine, by_created, columns)
        if not self._joins_in_sql:
            dated = self._join_download(spine, by_created, ())
            joined = self._feast_join(spine, by_created, columns)
            return replace(joined, written=dated.written, created=dated.created)
        return self._feast_join_with_times(spine, by_created)

    def _check_widths(self, spine: Spine) -> None:
        """Raise if a sample shows the list columns to be too large to audit, before all are fetched."""
        if self._list_columns and len(spine) > 20 * WIDTH_SAMPLE:
            rows = np.arange(0, len(spine), len(spine) // WIDTH_SAMPLE)
            sample = self._feast_join(spine.take(rows), False, self._list_columns)
            asof.ListSizes(len(spine), len(spine)).add(self._typed(sample.values))

    def _feast_join_with_times(self, spine: Spine, by_created: bool) -> Joined:
        """Join through Feast, also selecting the source's times and a key, and return the dated rows.

        The extra columns tell a row that was not found from one of zeros.
        """
        source, columns = self.definition.batch_source, list(self.read.columns)
        times_and_key = self._times_and_key(list(spine.keys))
        together = self._full_names_fit([*columns, *times_and_key])
        dated = self._feast_join(spine, by_created, list(dict.fromkeys(times_and_key + columns * together)))
        joined = dated if together else self._feast_join(spine, by_created, columns)

        def dates(name: str) -> np.ndarray:
            return np.append(microseconds(dated.values[name], name), NEVER)[dated.index]

        # ClickHouse fills a miss with 0, '' and 1970. A static table may be dated 1970, but then has its key.
        missed = dates(source.timestamp_field) <= 0
        for name in list(spine.keys)[:1]:
            key = dated.values[name].to_pandas().astype(object)
            missed &= np.append(key.isna() | key.isin([0, "", b""]), True)[dated.index]
        written, created = (
            np.where(missed, NEVER, dates(name)).view("M8[us]") if name else None
            for name in (source.timestamp_field, source.created_timestamp_column)
        )
        index = np.where(missed, -1, joined.index)
        return Joined(joined.view, joined.values.select(columns), index, written=written, created=created)

    def _times_and_key(self, keys: Sequence[str]) -> list[str]:
        """Return the source's event time column, any created time column, and the first of these keys."""
        source = self.definition.batch_source
        return [*filter(None, [source.timestamp_field, source.created_timestamp_column]), *keys[:1]]

    def shareable_columns(self, keys: Sequence[str]) -> list[str]:
        """Return the columns that a lookup selects, or none if it cannot share a retrieval with others."""
        if self._list_columns or not keys or not self._joins_in_sql or self.read.version is not None:
            return []
        columns = list(dict.fromkeys([*self._times_and_key(keys), *self.read.columns]))
        return columns if self._full_names_fit(columns) else []

    def _full_names_fit(self, columns: Sequence[str]) -> bool:
        """Return whether every `view__column` is short enough for a store to take as a column's name."""
        return all(len(f"{self.read.view}__{name}") <= LONGEST_NAME for name in columns)

    def _feast_join(self, spine: Spine, by_created: bool, columns: Sequence[str]) -> Joined:
        """Have Feast join these columns, and return its answer in the order of the asked rows.

        Feast drops repeats, reorders rows and matches null keys, so it gets only distinct, whole rows.
        """
        view, times = self.read.view, pd.to_datetime(spine.times, utc=True).floor("us").as_unit("ns")
        whole = without_null_keys(spine.keys.assign(**{TIMESTAMP: times}))
        distinct, index = whole.drop_duplicates().reset_index(drop=True), np.full(len(spine), -1)
        if distinct.empty:
            return Joined(view, pa.table({column: pa.nulls(0) for column in columns}), index)
        distinct[ROW_ID], row_ids = np.arange(len(distinct)), whole.groupby(list(whole), sort=False).ngroup()
        full_names = self._full_names_fit(columns)  # They keep a feature apart from Feast's own columns.

        def join_all(views: list[ViewColumns]) -> list[pa.Table]:
            return [self.fetch(self._retrieval(views, distinct, True, by_created))] * len(views)

        answer = self.upload.take((view, *columns), (spine, by_created), join_all)
        if answer is None:
            answer = self.fetch(self.job(distinct, columns, full_names, by_created))
        index[whole.index] = _positions_in(answer, distinct)[row_ids]
        values = {name: jobs.column_of(answer, f"{view}__{name}" if full_names else name) for name in columns}
        return Joined(view, pa.table(values), index)

    def _join_download(self, spine: Spine, by_created: bool, columns: Sequence[str]) -> Joined:
        """Download the source's rows within reach and join them here, where the store's join will not do."""
        source = self.definition.batch_source
        with on_disk(self.download(spine.keys, spine.times, columns)) as rows:
            read = replace(self.read, columns=tuple(columns) or (source.timestamp_field,))
            look_up = ParquetLookup(read, ParquetSource.of(rows, source), self.definition.ttl, {})
            self._null_shares[self._period(spine.times)] = look_up.null_key_or_time_share(spine)
            return look_up(spine, by_created)


def values_only(look_up: Lookup) -> Lookup:
    """Return the lookup for a check that needs no times, and so should download no rows but its own."""
    return replace(look_up, values_only=True) if isinstance(look_up, StoreLookup) else look_up


def downloads(look_up: Lookup, by_created: bool) -> bool:
    """Return whether each call of this lookup downloads the rows of every entity."""
    return isinstance(look_up, StoreLookup) and look_up.downloads(by_created)


def without_null_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that hold a null, and make nullable integers plain ones, which every store uploads."""
    whole = rows.dropna()
    return whole.astype({name: "int64" for name in whole if pd.api.types.is_integer_dtype(whole[name])})


def _positions_in(answer: pa.Table, asked: pd.DataFrame) -> np.ndarray:
    """Return where each asked row is in Feast's answer, and raise unless each is there once and intact.

    Rows are matched by their id, since some stores keep times only to the millisecond or the second.
    """
    echoed = pd.DataFrame({name: jobs.column_of(answer, name).to_pandas() for name in asked})
    echoed[TIMESTAMP] = pd.to_datetime(echoed[TIMESTAMP], utc=True)
    positions = np.argsort(echoed[ROW_ID].astype("int64").to_numpy())
    echoed = echoed.astype(asked.dtypes).iloc[positions].reset_index(drop=True)
    has_same_keys = echoed.drop(columns=TIMESTAMP).equals(asked.drop(columns=TIMESTAMP))
    if not (has_same_keys and (echoed[TIMESTAMP] - asked[TIMESTAMP]).abs().max() < timedelta(seconds=1)):
        raise FeatcostError(
            f"Feast's {len(echoed):,} rows are not the {len(asked):,} keys and times asked for"
        )
    return positions
