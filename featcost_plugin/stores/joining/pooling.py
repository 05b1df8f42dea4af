"""Join a view to the labels of several models in one read."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featcost_plugin.dataset.joined import Joined
from featcost_plugin.stores.joining.late_rows import LATE_ROWS_MATTER
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine


def join_pooled(
    look_up: Lookup, join: Callable[[Spine, float], Joined], checks_late_rows: bool, spines: list[Spine]
) -> list[Joined]:
    """Join a view to several models' label rows at once, and return each model's part.

    A check's threshold is a share of one model's rows. So where a check may fail, no part is returned.
    """
    pooled, sizes = Spine.concat(spines), np.array(list(map(len, spines)))
    smallest_share = sizes.min() / sizes.sum()
    joined = join(pooled, smallest_share)
    is_late = checks_late_rows and look_up.may_have_late_rows(
        joined, pooled, smallest_share * LATE_ROWS_MATTER
    )
    if is_late or look_up.null_key_or_time_share(pooled):
        return []
    return [_part(joined, slice(end - size, end)) for size, end in zip(sizes, sizes.cumsum(), strict=True)]


def _part(joined: Joined, rows: slice) -> Joined:
    """Return the part of a join that belongs to this slice of the asked rows."""
    written, created = (None if times is None else times[rows] for times in (joined.written, joined.created))
    without_ttl = joined.without_ttl and _part(joined.without_ttl, rows)
    return replace(
        joined, index=joined.index[rows], written=written, created=created, without_ttl=without_ttl
    )
