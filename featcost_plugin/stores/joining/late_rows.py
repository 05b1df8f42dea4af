"""Find the source rows that came late: after their labels, or while the source was being read."""

from dataclasses import replace

import numpy as np

from featcost_plugin.dataset.joined import Joined, differ
from featcost_plugin.errors import FeatcostError
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import downloads
from featcost_plugin.stores.parquet import SOURCE_CHANGED
from featcost_plugin.verdict.finding import Finding

LATE_ROWS_MATTER = 0.02  # of the label rows
SAMPLE = 2_000  # label rows that are asked for twice


def without_late_rows(look_up: Lookup, spine: Spine, latest: Joined) -> Joined | None:
    """Return the join without rows created after their labels, or None if few values would change.

    Such rows may hold the future, which makes every other view look useless; or they may be ordinary
    late data, without which this view looks useless. So both are tested. A bulk load replaces nothing.
    """
    if not look_up.may_have_late_rows(latest, spine, LATE_ROWS_MATTER):
        return None
    # A download for a sample would be as large as the one for all the labels.
    rows = np.arange(len(spine)) if downloads(look_up, True) else _sample(len(spine))
    then = look_up(spine.take(rows), True)
    now = replace(latest, index=latest.index[rows])
    if (share := (then.has_value & differ(now.aligned(), then.aligned())).mean()) <= LATE_ROWS_MATTER:
        return None
    doubt = Finding("late_rows", view=latest.view, share=float(share))
    return replace(
        then if len(rows) == len(spine) else look_up(spine, True), keys=spine.keys, doubts=(doubt,)
    )


def _sample(rows: int) -> np.ndarray:
    """Return up to `SAMPLE` of this many row positions, at random but the same on every run, in order."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, SAMPLE), replace=False))


def require_unchanged(look_up: Lookup, spine: Spine, joined: Joined, by_created: bool) -> None:
    """Look a sample up again, and raise if it gets other rows, which shows that the source has changed."""
    rows = _sample(len(spine))
    again = look_up(spine.take(rows), by_created).written
    if again is None or joined.written is None:
        return
    if not np.array_equal(again, joined.written[rows], equal_nan=True):
        raise FeatcostError(SOURCE_CHANGED)
