"""Join only the rows created by each label's time, in a SQL store whose join in Feast cannot.

That is Snowflake, and every store before Feast 0.66. The query runs in the store and returns a row a label.
"""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.dataset.joined import Joined
from featcost_plugin.stores.dialects import dialect_of
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import StoreLookup
from featcost_plugin.stores.parquet import NEVER
from featcost_plugin.stores.windows import window_sql
from featcost_plugin.stores.windows.events import StoreEvents
from featcost_plugin.stores.windows.lookup import LIFETIME


class CutoffLookup(StoreLookup):
    """Looks rows up through Feast, but filters by created time with a query of its own."""

    def downloads(self, by_created: bool) -> bool:
        """Return whether a lookup downloads every entity's rows. In a SQL store, the filter does not."""
        return super().downloads(by_created and not dialect_of(self.definition.batch_source))

    def __call__(self, spine: Spine, filter_by_created_timestamp: bool = False) -> Joined:
        """Return each key's latest row. The filter by created time, where asked for, is our own SQL."""
        dialect, columns = dialect_of(self.definition.batch_source), self.read.columns
        is_keyed = spine.keys.notna().all(axis="columns").any()
        if not (filter_by_created_timestamp and self.has_created_time and dialect and is_keyed):
            return super().__call__(spine, filter_by_created_timestamp)
        reach = min(self.definition.ttl or LIFETIME, LIFETIME)
        keys, run = StoreEvents(self, dialect, dict.fromkeys(columns, "")).open(spine, reach)
        asked = keys.assign(pos=spine.times[keys.index].astype("M8[us]").view("int64"))
        asked["id"] = asked.groupby(list(asked), sort=False).ngroup()
        sql = window_sql.latest_created(list(keys), len(columns), reach // timedelta(microseconds=1))
        ids, written, created, *values = run(sql, asked.drop_duplicates()).columns
        index = np.full(len(spine), -1)
        index[keys.index] = pd.Index(np.asarray(ids, "int64")).get_indexer(asked["id"])

        def times(microseconds: pa.ChunkedArray) -> np.ndarray:
            return np.append(np.asarray(microseconds, "int64"), NEVER)[index].view("M8[us]")

        table = self._typed(pa.table(values, list(columns)))
        return Joined(self.read.view, table, index, written=times(written), created=times(created))
