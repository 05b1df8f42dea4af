"""What differs between the registry and the working tree. What only describes an object does not count."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from featcost_plugin.changes import SlowRefresh
from featcost_plugin.config.proposal import Proposal
from featcost_plugin.registry.catalog import Catalog, Consumer, View
from featcost_plugin.registry.differences import Difference
from featcost_plugin.retirement.diff.compatible import is_cosmetic
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.services import served_features
from featcost_plugin.selection.schedules import SLOWER

_VIEW_FIELDS = (
    "kind",
    "columns",
    "keys",
    "ttl",
    "online",
    "offline",
    "enabled",
    "request_columns",
)


@dataclass(frozen=True)
class ChangedView:
    """One view on both sides. It is None on the side that lacks it."""

    name: str
    old: View | None
    new: View | None
    differences: tuple[Difference, ...] = ()
    slowed: SlowRefresh | None = None
    """The slower schedule that the change takes up."""

    @property
    def lost_columns(self) -> set[str]:
        """The columns that are dropped or change type. All of them, if the view's keys change."""
        if not self.old or not self.new:
            return set()
        rekeyed = self.old.keys.keys() != self.new.keys.keys() and self.new.kind != "on_demand"
        return {name for name, _ in self.old.columns.items() - ({} if rekeyed else self.new.columns).items()}

    @property
    def switched_off(self) -> set[str]:
        """The view's flags, such as `online`, that become False.

        An on-demand view that is no longer stored is still served.
        """
        if not self.old or not self.new:
            return set()
        flags = ("enabled",) if self.new.kind == "on_demand" else ("online", "offline", "enabled")
        return {flag for flag in flags if getattr(self.old, flag) and not getattr(self.new, flag)}

    @property
    def shortened(self) -> bool:
        """Whether its ttl gets shorter. A view with no ttl keeps its rows for ever."""
        return bool(self.old and self.new and self.new.ttl and self.new.ttl < (self.old.ttl or timedelta.max))


@dataclass(frozen=True)
class ChangedService:
    """One feature service on both sides. It is None on the side that lacks it."""

    name: str
    old: Consumer | None
    new: Consumer | None
    differences: tuple[Difference, ...] = ()


def changed_views(proposal: Proposal, evidence: RecordedEvidence) -> dict[str, ChangedView]:
    """Return the views that are added, removed or defined differently, or whose schedule is slowed."""
    before, after = proposal.applied.catalog.views, proposal.proposed.catalog.views
    changed = {}
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if not old or not new:
            changed[name] = ChangedView(name, old, new)
            continue
        differing = [*_in_the_catalog(old, new), *proposal.differences.get(("view", name), ())]
        if slowed := _slower_schedule(old, new, proposal, evidence):
            differing.append(Difference(("every",), proposal.schedules_before.get(name), slowed.every))
        if material := tuple(difference for difference in differing if not is_cosmetic(difference)):
            changed[name] = ChangedView(name, old, new, material, slowed)
    return changed


def _in_the_catalog(old: View, new: View) -> Iterator[Difference]:
    """Yield the differences between two versions of a view in the fields that the catalog holds."""
    for field in _VIEW_FIELDS:
        # An on-demand view has the keys of its parents, and the registry holds only some of them.
        if getattr(old, field) != getattr(new, field) and (field, new.kind) != ("keys", "on_demand"):
            yield Difference((field,), getattr(old, field), getattr(new, field))
    # A parent that is read whole may gain a column, which the view's code does not know of.
    same_views = {parent.view for parent in old.parents} == {parent.view for parent in new.parents}
    if not same_views or served_features(old.parents) - served_features(new.parents):
        yield Difference(("parents",), old.parents, new.parents)


def _slower_schedule(
    old: View, new: View, proposal: Proposal, evidence: RecordedEvidence
) -> SlowRefresh | None:
    """Return the slower refresh that a change to this view adopts, or None if it adopts none.

    The change may be to `every`, or to the ttl or the stream that go with an advised schedule.
    """
    every, before = evidence.config.settings_of(old.name).every, proposal.schedules_before.get(old.name)
    if not every:
        return None
    schedules = (change for change in evidence.trim_with if isinstance(change, SlowRefresh))
    advised = next((schedule for schedule in schedules if schedule.view == old.name), None)
    if advised and every / SLOWER < advised.every < every * SLOWER:
        is_taken_up = before != every or old.ttl != new.ttl or (old.feed and not new.feed)
        return advised if is_taken_up else None
    if not before or every <= before:
        return None
    return advised if advised and every < advised.every else SlowRefresh(old.name, every)


def changed_services(proposal: Proposal) -> Iterator[ChangedService]:
    """Yield the feature services that are added or removed, or get other features or settings."""
    before, after = proposal.applied.catalog.services, proposal.proposed.catalog.services
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        differing = tuple(proposal.differences.get(("service", name), ()))
        if differing or not old or not new or served_features(old.inputs) != served_features(new.inputs):
            yield ChangedService(name, old, new, differing)


def to_measure(catalog: Catalog, changed: Collection[str]) -> Catalog:
    """Return a catalog of only the views whose counts may change, and of those they are computed from."""
    names = catalog.upstream(catalog.downstream(changed))
    return replace(catalog, views={name: view for name, view in catalog.views.items() if name in names})


def duplicates(view: View, catalog: Catalog, old: Collection[str]) -> list[str]:
    """Return the columns of `old` views with this view's values: the same data, keys and aggregations."""
    data = catalog.same_data(view.source)
    return [
        str(feature)
        for other in catalog.views.values()
        if other.name in old and other.source in data and other.keys.keys() == view.keys.keys()
        if not (view.transformed or other.transformed) and other.aggregations == view.aggregations
        for feature in other.features
        if feature.column in view.columns
    ]
