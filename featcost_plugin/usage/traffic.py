"""What both sources of usage report, and how much of it known consumers can account for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from featcost_plugin.registry.catalog import Catalog, Consumer

IN_FLIGHT_SHARE = 0.001  # A scrape can fall between the views of one request.


@dataclass(frozen=True)
class Traffic:
    """The reads that the feature servers recorded in one period."""

    counts: Mapping[str, float]
    """The reads of each view that the source has a count for."""
    unexplained: Mapping[str, float]
    """The reads of each view that no known consumer could have made."""
    complete: bool
    """Whether the servers were recording for the whole period."""
    may_hide_searches: bool
    """Whether a search by keyword could have read a view's text without a record."""


def values_per_entity(consumer: Consumer, catalog: Catalog) -> Counter[str]:
    """Return what Feast's counter adds to each view when this consumer asks for one entity."""
    fetched: set[tuple[str, str | None, str]] = set()
    for read in consumer.inputs:
        view = catalog.views.get(read.view)
        for stored in view.parents if view and view.is_computed_on_read else [read]:
            fetched |= {(stored.view, stored.alias, column) for column in stored.columns}
    return Counter(name for name, _, _ in fetched)


def unexplained_values(counts: Mapping[str, float], catalog: Catalog) -> dict[str, float]:
    """Return, for each view, the fewest values that someone besides the known consumers must have read.

    The counter does not name the service, but a service reads all its views in fixed proportions. So the
    most that consumers can explain of view v is the largest (Ax)[v] with Ax <= counts and x >= 0, where A
    holds the values per entity and x the entities that each consumer asked for.
    """
    import numpy as np
    from scipy.optimize import linprog  # Slow to import, and most audits have no usage evidence.

    shapes = [
        values_per_entity(client, catalog)
        for client in catalog.clients
        if not client.settings.precompute_online
    ]
    names = sorted(counts)
    matrix = np.array([[shape[name] for shape in shapes] for name in names])
    scale = max([1.0, *counts.values()]) ** 0.5  # Keeps both a trillion and one within the solver's range.
    limits = [counts[name] / scale for name in names]
    unexplained = {}
    for name, row in zip(names, matrix, strict=True):
        explained = 0.0
        if counts[name] and row.any():
            explained = -linprog(-row, A_ub=matrix, b_ub=limits).fun * scale
        excess = round(counts[name] - explained)
        unexplained[name] = float(excess) if excess > IN_FLIGHT_SHARE * counts[name] else 0.0
    return unexplained
