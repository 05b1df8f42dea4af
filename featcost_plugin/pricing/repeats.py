"""Work that gives nothing new: rows that are read again, and columns that are kept twice."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.costs import LIFETIME
from featcost_plugin.pricing.measurements import OVERLAP
from featcost_plugin.pricing.prices import Prices
from featcost_plugin.pricing.work import ViewWorkload
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.result.cost import Stops

AS_OFTEN = 1.1  # Recorded cadences that are this close are the same schedule.


def rereading_job(work: ViewWorkload) -> Stops | None:
    """Return which job, Feast's or the upstream one, needlessly reads everything at each run, if any does."""
    view, measured, settings = work.view, work.measured, work.settings
    if view.kind != "batch" or not view.is_plain:
        return None
    if settings.reads and settings.window == LIFETIME and not settings.distinct:
        return "upstream"
    if measured.window or measured.schedule.full_share <= 0.5 or not (work.is_pulled and measured.sample):
        return None
    # Such runs miss rows that are revised or come later than the overlap, and renew no key that expires.
    lag = max(end for _, end in view.materializations) - measured.feeds[0].end
    loses_rows = lag >= min(measured.schedule.every, OVERLAP) or measured.sample.has_created_time
    return None if loses_rows or work.online.key_ttl_seconds else "materialization"


def duplicates(
    catalog: Catalog, prices: Prices, cadences: Mapping[str, timedelta | None], kept: Collection[FeatureRef]
) -> dict[FeatureRef, FeatureRef]:
    """Map each column that repeats another to the one to read instead. The `kept` columns never give way.

    An older version of a view gives way to a newer, or else the less read view, or else the dearer. Readers
    in code are not counted, since a price list may not have looked for them.
    """
    groups = defaultdict(list)
    for view in catalog.views.values():
        for feature in view.features:
            if view.enabled and (digest := prices.digests.get(feature)):
                groups[digest, view.ttl, view.feed].append(feature)
    alike = [group for group in groups.values() if len(group) > 1]
    names = {feature.view for group in alike for feature in group}
    readers = {name: sum(not reader.is_code for reader in catalog.readers(name)) for name in names}
    left_without = {name: prices.total({name}) for name in names}

    def can_stand_in(other: str, name: str) -> bool:
        """Return whether `other` can replace the view `name`: as fresh, as served and used, and no older."""
        is_served = catalog.views[other].online >= catalog.views[name].online
        is_in_use = readers[other] or not readers[name] or _succeeds(other, name)
        is_alike = is_as_fresh(cadences[other], cadences[name]) and is_served
        return bool(is_alike and is_in_use) and not _succeeds(name, other)

    originals: dict[FeatureRef, FeatureRef] = {}
    for group in alike:
        # The columns to keep come first, and the last ones are the first to go.
        successors = {old.view: sum(_succeeds(new.view, old.view) for new in group) for old in group}
        group.sort(
            key=lambda feature: (
                successors[feature.view],
                -readers[feature.view],
                -left_without[feature.view],
            )
        )
        chosen = set(kept)
        for copy in reversed(group):
            others = (other for other in group if other != copy and other not in originals)
            original = next((other for other in others if can_stand_in(other.view, copy.view)), None)
            if original and copy not in chosen:
                originals[copy] = original
                chosen.add(original)
    return originals


def is_as_fresh(cadence: timedelta | None, needed: timedelta | None) -> bool:
    """Return whether a view that runs at `cadence` is as fresh as one at `needed`. None is never run."""
    return needed is None or (cadence is not None and cadence <= needed * AS_OFTEN)


def _succeeds(new: str, old: str) -> bool:
    """Return whether the names say that one view replaces the other, as `clicks_v2` does `clicks[_v1]`."""
    (new_stem, new_version), (old_stem, old_version) = (
        (match[1], int(match[2])) if (match := re.fullmatch(r"(.*?)_?[vV](\d+)", name)) else (name, 1)
        for name in (new, old)
    )
    return new_stem == old_stem and new_version > old_version
