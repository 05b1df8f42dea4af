"""What the registry says is served, and what must be materialized for it."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from math import ceil

from featcost_plugin.config import Config
from featcost_plugin.pricing.measurements import DAY, OVERLAP
from featcost_plugin.registry.catalog import Catalog, View
from featcost_plugin.result.plan import Scheduled
from featcost_plugin.selection.schedules import SCHEDULES, SLOWER
from featcost_plugin.stores.schedule import schedule, usual_run
from featcost_plugin.verdict.finding import Finding

_TIME = "%Y-%m-%dT%H:%M:%S"


def is_stopped(view: View) -> bool:
    """Return whether a stored view has been switched off, so that materialization writes it nowhere."""
    return _is_frozen(view) and not view.offline


def _is_frozen(view: View) -> bool:
    """Return whether a view is no longer written online, which never holds for an on-demand or label view."""
    return not view.online and view.kind not in ("on_demand", "label")


def alarms(catalog: Catalog, retiring: Collection[str] = ()) -> list[Finding]:
    """Return what the registry shows to be wrong in production now.

    For the `retiring` views, `online=False` is known to mean stopped.
    """
    clients = defaultdict(list)
    for client in catalog.clients:
        views = _requested(catalog, client.views)
        # Views that were never online and are read only among themselves serve training or batch scoring.
        is_served = any(view.online or view.materializations for view in views)
        for view in views:
            if not view.enabled:
                clients["disabled_but_read", view.name].append(str(client))
            elif _is_frozen(view) and (is_served or view.name in retiring):
                clients["stopped_but_read", view.name].append(str(client))
    return [
        *(Finding(code, view=name, names=tuple(names)) for (code, name), names in sorted(clients.items())),
        *(
            Finding("disabled_input", view=parent.view, names=(view.name,))
            for view in catalog.views.values()
            if view.kind == "on_demand" and view.online and view.enabled
            for parent in view.inputs
            if parent.view in catalog.views and not catalog.views[parent.view].enabled
        ),
    ]


def _requested(catalog: Catalog, names: Collection[str]) -> list[View]:
    """Return the views that an online read of these needs: they, and the inputs of the on-demand ones."""
    views = [catalog.views[name] for name in names if name in catalog.views]
    inputs = {parent.view for view in views if view.kind == "on_demand" for parent in view.parents}
    return [view for name, view in catalog.views.items() if name in names or name in inputs]


def running_views(catalog: Catalog) -> list[str]:
    """Return the views to materialize. One runs until it is stopped, since a model may read it until then."""
    return [view.name for view in catalog.views.values() if view.materialized and view.kind != "label"]


def materialize_command(
    catalog: Catalog,
    names: Collection[str] = (),
    slowed: Mapping[str, timedelta] | None = None,
    overlapping: Collection[str] = (),
) -> str | None:
    """Return the command that materializes these views, or all that must run. None if there are none.

    A view whose runs read old rows again goes on doing so, since that is how it gets rows that land late.
    The `overlapping` views are those that the plan moves from full runs to overlapping ones.
    """
    groups: dict[str | None, list[str]] = {}
    for name in names or running_views(catalog):
        start = _start_of_run(catalog.views[name], (slowed or {}).get(name), name in overlapping)
        groups.setdefault(start, []).extend(["--views", name])
    commands = [
        f"feast materialize {shlex.join(views)} {start} {_time_ago()}"
        if start
        else f"feast materialize-incremental {shlex.join(views)} {_time_ago()}"
        for start, views in groups.items()
    ]
    return " && ".join(commands) or None  # Without --views, Feast would run them all.


def _start_of_run(view: View, every: timedelta | None, is_overlapping: bool) -> str | None:
    """Return the start of a run's range as a word of the shell, or None if it is the last run's end."""
    usual = usual_run(view.materializations, datetime.now(UTC))
    if is_overlapping:
        return _time_ago((every or usual.every) + OVERLAP)
    if usual.full_from and usual.full_share > 0.5:
        return f"{usual.full_from:{_TIME}}"
    if usual.lookback and usual.lookback > usual.every:
        return _time_ago((every or usual.every) + usual.lookback - usual.every)
    return None


def _time_ago(age: timedelta | None = None) -> str:
    """Return the shell code that gives the UTC time now, or `age` ago rounded up to whole hours."""
    earlier = f" -d '{ceil(age / timedelta(hours=1))} hours ago'" if age else ""
    return f'"$(date -u{earlier} +{_TIME})"'


def current_cadence(view: View, catalog: Catalog, config: Config) -> timedelta | None:
    """Return the time between a view's runs. None for a stream, or if it is only assumed."""
    known = schedule(view, catalog, config, datetime.now(UTC))
    return None if view.feed or known.basis == "assumed" else known.every


def materialize_schedules(
    catalog: Catalog, config: Config, slowed: Mapping[str, timedelta], overlapping: Collection[str]
) -> list[Scheduled]:
    """Group the running views by how often they are to run. Return nothing if one command serves them all."""
    groups: dict[float | None, list[str]] = {}
    for name in running_views(catalog):
        now = current_cadence(catalog.views[name], catalog, config)
        usual = next((every for every in SCHEDULES if now and every / SLOWER < now < every * SLOWER), None)
        every = slowed.get(name, usual)
        groups.setdefault(every / DAY if every else None, []).append(name)
    return [
        Scheduled(
            every_days=days,
            views=names,
            materialize=materialize_command(catalog, names, slowed, overlapping) or "",
        )
        for days, names in sorted(groups.items(), key=lambda group: group[0] or 0)
        if slowed or len(groups.keys() - {None}) > 1
    ]
