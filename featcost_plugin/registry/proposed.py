"""The project as `feast apply` would leave it. Nothing is applied."""

import inspect
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from feast import FeatureStore, FeatureView, StreamFeatureView
from feast.inference import (
    update_data_sources_with_inferred_event_timestamp_col,
    update_feature_views_with_inferred_features_and_entities,
)

from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import Catalog, Consumer, View
from featcost_plugin.registry.definitions import Definitions, read_definitions, repo_files, with_definitions
from featcost_plugin.registry.differences import Difference, differences
from featcost_plugin.registry.feast_compat import code_text, list_views, pending_references
from featcost_plugin.registry.read import read_registry
from featcost_plugin.registry.scripts import named_in_scripts
from featcost_plugin.registry.specs import spec_of, view_spec
from featcost_plugin.registry.stored_code import normalized
from featcost_plugin.registry.used_code import UsedCode

_DEFINED = ("feature service", "label view", "push source")  # `feast apply` leaves other consumers alone.


class _Overlay:
    """Acts as another object, except for the given attributes."""

    def __init__(self, under: Any, **attributes: Any) -> None:
        vars(self).update(attributes, _under=under)

    def __getattr__(self, name: str) -> Any:
        """Pass every other attribute on to the object underneath."""
        return getattr(self._under, name)


@dataclass(frozen=True)
class Sides:
    """The project before and after `feast apply`."""

    applied: Catalog
    proposed: Catalog
    store: Any
    """The store, with a registry that lists the proposed views and sources, so that they can be measured."""
    differences: dict[tuple[str, str], list[Difference]]
    """The fields that differ and that the catalogs lack, by `view`, `service` or `store`, and name."""
    missing_columns: dict[str, list[str]]
    """By view, the columns that it newly declares and that its source does not have."""
    failures: dict[str, str]
    """The files that cannot be imported, each with the cause."""
    scripted: dict[str, str]
    """The views and services that only a script may define, each with its file. They are taken as applied."""


def read_sides(store: FeatureStore) -> Sides:
    """Read the project as it is registered, and as `feast apply` would leave it.

    Raises if no file of the repo defines a feature view.
    """
    repo, registered = Path(store.repo_path), read_registry(store)
    old = {view.name: view for view in list_views(store, store.project)}
    definitions = read_definitions(repo, registered, partial(_infer, store))
    defined, new = definitions.catalog, {view.name: view for view in definitions.views}
    missing = {*registered.views, *registered.services} - {*defined.views, *defined.services}
    scripted = named_in_scripts(missing, repo_files(repo))
    if not (new or defined.sources or scripted or definitions.failures):
        raise FeatcostError(
            f"No file under {repo} defines a feature view, so there is nothing to compare. "
            "Run featcost where you run `feast apply`, or name that folder with -c DIR."
        )
    for name in new.keys() & old.keys():
        _keep_inferred(new[name], old[name])
    applied = replace(with_definitions(registered, definitions), consumers=registered.consumers)
    views = {name: _as_applied(view, applied.views.get(name)) for name, view in defined.views.items()}
    # The registry does not keep a stream view's `offline`.
    views |= {
        name: replace(views[name], offline=False) for name in new if isinstance(new[name], StreamFeatureView)
    }
    views |= {name: view for name, view in applied.views.items() if name in scripted and name not in views}
    untouched = (
        reader for reader in registered.consumers if reader.kind not in _DEFINED or reader.name in scripted
    )
    proposed = replace(
        defined,
        views=dict(sorted(views.items())),
        consumers=(*defined.consumers, *untouched),
        sources=tuple(sorted({*defined.sources, *(registered.sources if scripted else ())})),
    )
    differing = {
        **dict(_view_differences(store, old, definitions)),
        **dict(_service_differences(store, registered, definitions)),
        ("store", "permissions"): _permission_differences(store, definitions),
    }
    missing_columns = {
        name: _missing_columns(store, new[name], added)
        for name, view in defined.views.items()
        if view.is_plain and view.source
        if (added := [c for c in view.columns if name not in old or c not in applied.views[name].columns])
    }
    return Sides(
        applied,
        proposed,
        _proposed_store(store, definitions, [(old | new)[name] for name in views]),
        differing,
        {name: columns for name, columns in missing_columns.items() if columns},
        definitions.failures,
        {name: path.relative_to(repo).as_posix() for name, path in scripted.items()},
    )


def _infer(store: FeatureStore, views: Sequence[Any], entities: Sequence[Any]) -> None:
    """Have Feast fill in, from its source, the keys, columns and time column that a definition omits."""
    known = [*store.registry.list_entities(store.project), *entities]
    for view in views:
        if isinstance(view, FeatureView):
            try:
                sources = [view.batch_source] if view.batch_source else []
                update_data_sources_with_inferred_event_timestamp_col(sources, store.config)
                update_feature_views_with_inferred_features_and_entities(
                    store.provider, [view], known, store.config
                )
            except Exception:  # A source that cannot be read leaves them as they are registered.
                logging.getLogger(__name__).debug("Nothing is inferred for %s.", view.name, exc_info=True)


def _keep_inferred(view: Any, registered: Any) -> None:
    """Fill in a source's time column from the registered view, where the definition leaves it out."""
    source, old = getattr(view, "batch_source", None), getattr(registered, "batch_source", None)
    if source and old and not source.timestamp_field:
        source.timestamp_field = old.timestamp_field


def _as_applied(view: View, registered: View | None) -> View:
    """Add to a defined view what the registry keeps across an apply, and keys that were not inferred."""
    if registered is None:
        return view
    keys = view.keys or (registered.keys if view.source == registered.source else {})
    return replace(view, keys=keys, materializations=registered.materializations, created=registered.created)


def _view_differences(
    store: FeatureStore, old: Mapping[str, Any], definitions: Definitions
) -> Iterator[tuple[tuple[str, str], list[Difference]]]:
    """Compare each view that both sides have: its code, and its fields with those of its entities."""
    repo = Path(store.repo_path)
    registered = {entity.name: entity for entity in store.registry.list_entities(store.project)}
    defined = {entity.name: entity for entity in definitions.entities}
    scripted = named_in_scripts(registered.keys() - defined.keys(), repo_files(repo))
    entities = {**{name: registered[name] for name in scripted}, **defined}
    used = UsedCode(repo)
    for view in definitions.views:
        if before := old.get(view.name):
            specs = view_spec(before, registered, repo), view_spec(view, entities, repo)
            yield ("view", view.name), [*differences(*specs), *_code_differences(view, before, used)]


def _code_differences(view: Any, registered: Any, used: UsedCode) -> Iterator[Difference]:
    """Yield any change to a view's transformation, or to anything in the repo that it uses."""
    code, before, helpers = normalized(code_text(view)), normalized(code_text(registered)), {}
    transformation = getattr(view, "feature_transformation", None)
    function: Any = getattr(view, "udf", None) or getattr(transformation, "udf", None)
    if inspect.isfunction(function := inspect.unwrap(function)):
        # A function that is passed as `udf` may be registered with any text, or with none.
        is_registered = f"def {function.__name__}(" in code
        helpers = used.changes(
            Path(function.__code__.co_filename), code if is_registered else function.__name__
        )
    if helpers or code != before:
        yield Difference(("code",), before, (code, helpers))


def _service_differences(
    store: FeatureStore, registered: Catalog, definitions: Definitions
) -> Iterator[tuple[tuple[str, str], list[Difference]]]:
    """Compare each service that both sides have: its settings, and the order of the columns that it keeps."""
    old = {service.name: service for service in store.registry.list_feature_services(store.project)}
    for service in definitions.services:
        if service.name not in old:
            continue
        before, after = spec_of(old[service.name]), spec_of(service)
        if not pending_references(service):  # Only applying these gives them their places.
            sides = (side.services[service.name] for side in (registered, definitions.catalog))
            before["order"], after["order"] = _orders(*sides)
        yield ("service", service.name), [*differences(before, after)]


def _orders(old: Consumer, new: Consumer) -> tuple[list[Any], list[Any]]:
    """Return the columns that a service keeps, in the order in which it serves them before and after."""
    was, now = (
        [(read.view, read.alias or "", column) for read in service.inputs for column in read.columns]
        for service in (old, new)
    )
    kept = {*was} & {*now}
    if kept == {*was} == {*now}:  # `feast apply` then ignores a new order of the views.
        was, now = (sorted(columns, key=itemgetter(0, 1)) for columns in (was, now))
    return [column for column in was if column in kept], [column for column in now if column in kept]


def _permission_differences(store: FeatureStore, definitions: Definitions) -> list[Difference]:
    """Compare the permissions, where Feast enforces any. One more, beside others, only grants more."""
    if store.config.auth_config.type == "no_auth":
        return []
    before, after = (
        {permission.name: spec_of(permission) for permission in permissions}
        for permissions in (store.registry.list_permissions(store.project), definitions.permissions)
    )
    return [
        *differences(before, {name: spec for name, spec in after.items() if name in before or not before})
    ]


def _missing_columns(store: FeatureStore, view: Any, columns: Collection[str]) -> list[str]:
    """Return those of a view's columns that its source does not have. None, if the source cannot be read."""
    source = view.batch_source
    try:
        stored = [name for name, _ in source.get_table_column_names_and_types(store.config)]
    except Exception:  # Each store and driver raises its own kinds. The price then says what is wrong.
        logging.getLogger(__name__).debug("The columns of %s cannot be listed.", source.name, exc_info=True)
        return []
    known = {name.casefold() for name in (*stored, *(source.field_mapping or {}).values())}
    return [column for column in columns if column.casefold() not in known]


def _proposed_store(store: FeatureStore, definitions: Definitions, views: list[Any]) -> Any:
    """Return the store as it would be if its registry listed these views and their sources."""
    sources = [*store.registry.list_data_sources(store.project), *definitions.sources]
    registry = _Overlay(
        store.registry,
        list_all_feature_views=lambda *_, **__: views,
        list_data_sources=lambda *_, **__: [*{source.name: source for source in sources}.values()],
    )
    return _Overlay(store, registry=registry)
