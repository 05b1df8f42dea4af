"""Make and run Feast's jobs that join or download a view's source, within the limits on their size."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureStore, FeatureView
from feast.feature_view import DUMMY_ENTITY_ID

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.costs import MAX_SCAN_GB
from featcost_plugin.dataset.limits import MAX_CELLS
from featcost_plugin.errors import FeatcostError, OutageError
from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.feast_compat import rewritten
from featcost_plugin.stores import jobs
from featcost_plugin.stores.dialects import dialect_of

VALUE_BYTES = 8  # What a scan is taken to read of each value.

ViewColumns = tuple[FeatureView, Sequence[str]]


@dataclass
class StoreReader:
    """Reads one view's source through Feast's offline store."""

    store: FeatureStore
    read: Input
    definition: Any
    max_scan_gb: float = MAX_SCAN_GB
    days: Sequence[tuple[int, int, int]] = ()
    """The source's counts, as in `DailyRows`. Without them, no read is refused beforehand."""

    def require_within_limits(self, times: np.ndarray, columns: int, is_download: bool = False) -> None:
        """Raise if the counts show that reading this many columns for these times is past a limit."""
        start, end = (moment.timestamp() for moment in self._period(times))
        rows = sum(rows for first, last, rows in self.days if start <= first and last < end)
        size = f"{rows:,} rows of {columns:,} columns"
        if rows * columns * VALUE_BYTES > self.max_scan_gb * 1e9:
            raise OutageError(
                f"a query would scan {size}, which is more than {self.max_scan_gb:g} GB. "
                "Raise `pricing.max_scan_gb` to allow it"
            )
        if is_download and rows * columns > MAX_CELLS:
            raise FeatcostError(
                f"it would take a download of {size}, and the limit is {MAX_CELLS:,} values. "
                "Give labels for a shorter period, or give the view a ttl"
            )

    @property
    def has_created_time(self) -> bool:
        """Whether the view's source names a column for the time at which each row was created."""
        return bool(getattr(self.definition.batch_source, "created_timestamp_column", None))

    def job(self, entity_df: pd.DataFrame, columns: Sequence[str], full_names: bool, by_created: bool) -> Any:
        """Return Feast's job that joins these columns of the view's source, declared or not.

        Raises for a pinned version in a remote offline store.
        """
        store, view = self.store, self.definition
        if store.config.offline_store.type == "remote" and self.read.version is not None:
            current = store.registry.get_any_feature_view(view.name, store.project, allow_cache=True)
            if (current.current_version_number or 0) != self.read.version:
                raise FeatcostError("a remote offline store reads only its latest version. Unpin it")
        if not isinstance(view, FeatureView):
            references = _references([(view, columns)])
            options = {"features": references, "full_feature_names": full_names, **_options(by_created)}
            return jobs.join_job(store, entity_df, partial(store.get_historical_features, **options))
        view = copy(view)
        view.projection = copy(view.projection)
        view.projection.version_tag = None  # The stores disagree on a version's full names.
        if [key.name for key in view.entity_columns] == [DUMMY_ENTITY_ID]:
            view.entities, view.entity_columns = [], []
        return self._retrieval([(view, columns)], entity_df, full_names, by_created)

    def _retrieval(
        self, views: Sequence[ViewColumns], entity_df: pd.DataFrame, full_names: bool, by_created: bool
    ) -> Any:
        """Ask the provider for a join, since `FeatureStore` takes no column that a view does not declare."""
        store, definitions = self.store, list[Any](view for view, _ in views)
        join = partial(store.provider.get_historical_features, store.config, definitions, _references(views))
        where = (store.registry, store.project, full_names)
        job = jobs.join_job(store, entity_df, lambda rows: join(rows, *where, **_options(by_created)))
        dialect = dialect_of(self.definition.batch_source)
        is_here = store.config.offline_store.type != "remote"
        return rewritten(job, dialect.repaired) if dialect and dialect.join_repairs and is_here else job

    def fetch(self, job: Any) -> pa.Table:
        """Run a retrieval job within the cap on scans, and return its rows."""
        return jobs.fetch(job, self.max_scan_gb)

    def download(self, key_names: Iterable[str], times: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """Return every row of the source that these times can reach, or raise if they are too many."""
        self.require_within_limits(times, len({*key_names, *columns}) + 1, is_download=True)
        return self.fetch(self.download_job(key_names, times, columns))

    def download_job(self, key_names: Iterable[str], times: np.ndarray, columns: Sequence[str]) -> Any:
        """Return Feast's job that selects every row of the source that these times can reach."""
        source, keys = self.definition.batch_source, list(key_names)
        self.require_within_limits(times, len({*keys, *columns}) + 1)
        dates = [source.timestamp_field, source.created_timestamp_column]
        timestamp, created = self.stored(dates)
        start, end = self._period(times)
        return self.store.provider.offline_store.pull_all_from_table_or_query(
            config=self.store.config,
            data_source=source,
            join_key_columns=self.stored(keys),
            feature_name_columns=self.stored(name for name in columns if name not in [*dates, *keys]),
            timestamp_field=timestamp,
            created_timestamp_column=created or None,
            start_date=start,
            end_date=end,
        )

    def _period(self, times: np.ndarray) -> tuple[datetime, datetime]:
        """Return the period whose rows these times can get, given the ttl."""
        first, last = pd.to_datetime([times.min(), times.max()], utc=True).floor("s").to_pydatetime()
        reach = min(self.definition.ttl or timedelta.max, first - datetime.fromtimestamp(0, UTC))
        return first - reach, last + timedelta(seconds=1)

    def stored(self, names: Iterable[str]) -> list[str]:
        """Return the names that the source has for these columns of the view."""
        return [jobs.stored_name(self.definition.batch_source, name) for name in names]


def _references(views: Sequence[ViewColumns]) -> list[str]:
    """Return `view:column` for each of these views' columns."""
    return [str(FeatureRef(view.name, column)) for view, columns in views for column in columns]


def _options(by_created: bool) -> dict[str, Any]:
    """Return the options of a join. An older Feast does not take this one, even as False."""
    return {"filter_by_created_timestamp": True} if by_created else {}
