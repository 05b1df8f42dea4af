"""Find the values that a view's ttl hides from training, though the online store serves them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from featcost_plugin.dataset.arrow import is_list
from featcost_plugin.dataset.joined import NEGLIGIBLE, Joined
from featcost_plugin.dataset.packed import is_packed, pack
from featcost_plugin.stores.joining.spine import Spine


def add_hidden_values(
    joined: Joined, spine: Spine, look_up_older: Callable[[Spine], Joined], smallest_share: float
) -> Joined:
    """Return the join with `without_ttl` set to the values that it would have with no ttl, if they differ.

    Only the rows that found nothing within the ttl are looked up again.

    Where the spine pools several models' rows, `smallest_share` is the smallest model's share of them.
    """
    is_miss = ~joined.has_value if joined.written is None else np.isnat(joined.written)
    misses = np.flatnonzero(is_miss & spine.keys.notna().all(axis="columns").to_numpy())
    if len(misses) <= NEGLIGIBLE * smallest_share * joined.has_value.sum():
        return joined
    older = look_up_older(spine.take(misses))
    if not older.has_value.any():
        return joined

    def filled(within_ttl: np.ndarray | None, beyond_ttl: np.ndarray | None) -> np.ndarray | None:
        """Return the times found within the ttl, with those found beyond it put in for the misses."""
        if within_ttl is None or beyond_ttl is None:
            return None
        both = within_ttl.copy()
        both[misses] = beyond_ttl
        return both

    index = joined.index.copy()
    index[misses] = np.where(older.index >= 0, older.index + len(joined.values), -1)
    without_ttl = Joined(
        joined.view,
        _concat(joined.values, older.values),
        index,
        written=filled(joined.written, older.written),
        created=filled(joined.created, older.created),
    )
    return replace(joined, without_ttl=without_ttl)


def _concat(first: pa.Table, second: pa.Table) -> pa.Table:
    """Stack two answers of one lookup. A column's type follows its values, so the two may differ."""

    def conformed(table: pa.Table, other: pa.Table) -> pa.Table:
        """Return the table with its lists packed and its codes as text, where the other's are so."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name, column in columns.items():
            if is_list(column.type) and is_packed(other[name].type):
                columns[name] = pack(column.combine_chunks())
            elif pa.types.is_string(other[name].type):  # Codes declared as text, of which some are not whole.
                columns[name] = column.cast(pa.string())
        return pa.table(columns)

    return pa.concat_tables(
        [conformed(first, second), conformed(second, first)], promote_options="permissive"
    )
