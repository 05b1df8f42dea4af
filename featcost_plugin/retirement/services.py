"""The feature service that replaces a model's old one: what it reads, its name, and whether it exists."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count

from featcost_plugin.changes import ChangeSet, FeatureRef
from featcost_plugin.config import Config
from featcost_plugin.registry.catalog import Catalog, Consumer, Input
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.advised import advised_changes
from featcost_plugin.retirement.history.what_if import without_what_ifs

ServedFeature = tuple[FeatureRef, int | None, str | None, frozenset[tuple[str, str]]]
"""A column, with the version, the alias and the map of join keys under which it is read."""


def served_features(inputs: Iterable[Input]) -> set[ServedFeature]:
    """Return what these inputs read, in a form that does not depend on how they are grouped or ordered."""
    return {
        (feature, read.version, read.alias, frozenset(read.key_map.items()))
        for read in inputs
        for feature in read.features
    }


def remaining_inputs(service: Consumer, changes: ChangeSet) -> list[Input]:
    """Return what a service would read without the views and columns that the changes remove."""
    remaining = []
    for read in service.inputs:
        columns = tuple(feature.column for feature in read.features if not changes.removes(feature))
        if columns or not (read.columns or changes.removes(read.view)):
            remaining.append(replace(read, columns=columns))
    return remaining


def _stem_and_version(name: str) -> tuple[str, int]:
    """Split `ranker_v2` into `ranker` and 2. A name with no such ending is version 1."""
    versioned = re.fullmatch(r"(.*)_v([0-9]+)", name)
    return (versioned[1], int(versioned[2])) if versioned else (name, 1)


def next_name(name: str, taken: Collection[str] = ()) -> str:
    """Return the next free version of a name: `ranker_v1` gives `ranker_v2`, and so does `ranker`."""
    stem, version = _stem_and_version(name)
    return next(free for number in count(version + 1) if (free := f"{stem}_v{number}") not in taken)


def find_replacement(old: Consumer, changes: ChangeSet, candidates: Iterable[Consumer]) -> Consumer | None:
    """Return the candidate that reads exactly what the old service will read after the changes.

    Where several do, a later version of the old name is preferred, and then one with the old settings.
    """
    wanted, stem = served_features(remaining_inputs(old, changes)), _stem_and_version(old.name)[0]
    return min(
        (service for service in candidates if served_features(service.inputs) == wanted),
        key=lambda service: (_stem_and_version(service.name)[0] != stem, service.settings != old.settings),
        default=None,
    )


def name_replacements(old: Iterable[Consumer], changes: ChangeSet, catalog: Catalog) -> dict[str, str]:
    """Return, for each old service's name, the name of a registered replacement or else a free name.

    Services that would end up alike, in features, settings and the stem of the name, share a replacement.
    """
    names, services = {}, dict(catalog.services)
    for service in sorted(old, key=str):
        stem = _stem_and_version(service.name)[0]
        candidates = (
            other
            for name, other in services.items()
            if name in catalog.services
            or (_stem_and_version(name)[0] == stem and other.settings == service.settings)
        )
        inputs = tuple(remaining_inputs(service, changes))
        new = find_replacement(service, changes, candidates) or replace(
            service, name=next_name(service.name, services), inputs=inputs
        )
        names[service.name], services[new.name] = new.name, new
    return names


def replacement_services(catalog: Catalog, config: Config, runs: Sequence[Run]) -> dict[str, frozenset[str]]:
    """Find the models that have both an old and a new service registered, as they do during a retirement.

    Return the service of each pair that the model is not on, with the views that both services read.
    """
    services, unused = catalog.services, {}
    for run in without_what_ifs(runs):
        known = {consumer for view in run.report.views for consumer in view.consumers}
        added = [service for service in services.values() if str(service) not in known]
        advised = advised_changes(run.report)
        for model in run.report.models:
            old, settings = services.get(model.feature_service or ""), config.models.get(model.name)
            if not old or not settings:
                continue
            for changes in (ChangeSet.of(advised.views), advised):  # The trims may not have been followed.
                if remaining_inputs(old, changes) == [*old.inputs]:
                    continue
                new = find_replacement(old, changes, added)
                if new and (reader := settings.reader(model.name, catalog)) in (old, new):
                    other = new if reader == old else old
                    unused[str(other)] = catalog.upstream(new.views)
    return unused
