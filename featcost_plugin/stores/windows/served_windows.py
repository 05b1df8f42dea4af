"""Compare a view's declared values with the served ones, allowing for how jobs date their windows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from featcost_plugin.dataset.arrow import is_integer_or_float
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.registry.catalog import View
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.online.served import Ask, Attempt, Served, served_ahead, served_otherwise
from featcost_plugin.stores.windows.lookup import WindowLookup, floored
from featcost_plugin.verdict.finding import DoubtError, Finding

UNEXPLAINED = 0.25  # of the served rows
_TICK = np.timedelta64(1, "us")


def served_mismatch(view: View, served: Served, declared: Lookup) -> Finding | None:
    """Return a finding if the served values differ from those that the definition would compute."""
    if not isinstance(declared, WindowLookup):
        return served_otherwise(served, declared)
    return served_otherwise(served, _zero_filled(declared), _other_window_ends(view, served.at, declared))


def _other_window_ends(view: View, at: np.ndarray, declared: WindowLookup) -> Iterator[Attempt]:
    """Yield the other times at which a job may have ended the windows that it serves.

    A job may date a row by its window's end, its run or its last event, and may leave the end out.
    """
    unrounded = [replace(aggregation, slide=None) for aggregation in declared.aggregations]
    exact = _zero_filled(replace(declared, aggregations=unrounded))
    steps = sorted({aggregation.slide for aggregation in declared.aggregations if aggregation.slide})
    ends = [at, *(floored(at, step) + np.timedelta64(step) for step in steps)]
    if view.materializations:
        last_run = max(end for _, end in view.materializations).replace(tzinfo=None)
        ends.append(np.maximum(at, np.datetime64(last_run, "us")))
    for end in ends:
        yield from ((exact, end, False), (exact, end - _TICK, False))
    yield exact, at, True


def explain_by_stream(
    view: View, served: Served, declared: Lookup, mismatch: Finding, spine: Spine
) -> Finding | None:
    """Raise `DoubtError` unless a mismatch is explained by streamed events that the batch source lacks.

    If it is, return the finding on the labels that are later than the source, or None.
    """
    written = declared(Spine(served.keys, served.at)).written
    assert written is not None
    newest, rows = np.fmax.reduce(written), list(served.rows)
    active = (written[rows] >= newest - (served.at[rows].max() - newest)).mean()  # in as long a span
    is_explained = mismatch.count / mismatch.total <= 2 * active + UNEXPLAINED
    if not (view.feed and is_explained) or served_mismatch(view, served.until(newest), declared):
        raise DoubtError(replace(mismatch, code="served_undeclared", view=view.name))
    return served_ahead(mismatch, newest, spine)


def _zero_filled(look_up: Lookup) -> Ask:
    """Wrap a lookup to give 0 for a null number, as Feast's tiles do for the mean of no events."""

    def ask(spine: Spine, filter_by_created_timestamp: bool) -> Joined:
        """Look the spine up, and give 0 for every null number, also where no row was found."""
        joined = look_up(spine, filter_by_created_timestamp)
        rows = joined.aligned()
        filled = [
            column.fill_null(0) if is_integer_or_float(column.type) else column for column in rows.columns
        ]
        return Joined(joined.view, pa.table(filled, rows.column_names), np.arange(len(rows)))

    return ask
