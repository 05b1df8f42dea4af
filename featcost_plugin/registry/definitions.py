"""The repo's definitions, which show what the registry drops and what has not been applied yet."""

import importlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feast import Entity, FeatureService
from feast.base_feature_view import BaseFeatureView
from feast.data_source import DataSource
from feast.permissions.permission import Permission
from feast.repo_operations import get_repo_files

from featcost_plugin.errors import cause
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, Variable, View
from featcost_plugin.registry.edited import as_edited
from featcost_plugin.registry.objects import to_catalog
from featcost_plugin.registry.scripts import defining

_REGISTERED = (BaseFeatureView, FeatureService, DataSource, Entity, Permission)


@dataclass(frozen=True)
class Definitions:
    """What the repo's files define, as a catalog and as Feast's own objects."""

    catalog: Catalog
    """What `feast apply` would register. It lacks whatever the `failures` define."""
    failures: dict[str, str]
    """Each file that cannot be imported, with the cause."""
    views: Sequence[Any] = ()
    sources: Sequence[Any] = ()
    services: Sequence[Any] = ()
    entities: Sequence[Any] = ()
    permissions: Sequence[Any] = ()


def repo_files(repo: Path) -> list[Path]:
    """Return the files that `feast apply` imports."""
    paths = get_repo_files(repo)
    return [path for path in paths if "site-packages" not in path.parts and path.is_relative_to(repo)]


def read_definitions(
    repo: Path,
    registered: Catalog,
    infer: Callable[[Sequence[Any], Sequence[Any]], None] | None = None,
    edited: Mapping[str, bytes] | None = None,
) -> Definitions:
    """Import the files as `feast plan` does, inside `open_store`. `edited` replaces the code of some.

    Inferred columns are the registry's, unless `infer` fills them in, given the views and the entities.
    """
    files = {
        ".".join(path.relative_to(repo).with_suffix("").parts): path.relative_to(repo).as_posix()
        for path in defining(repo_files(repo))
    }
    failures = {}
    with (
        _imported_afresh([*files, *(path.stem for path in repo.glob("*.py"))]),
        as_edited(repo, edited or {}),
    ):
        for module, file in files.items():
            try:
                importlib.import_module(module)
            except (Exception, SystemExit) as error:  # The repo's code may raise anything.
                logging.getLogger(__name__).debug("%s cannot be imported.", file, exc_info=True)
                failures[file] = cause(error)
        # A module is listed once it has finished loading, so an object is met first where it is defined.
        located: dict[int, tuple[Any, Variable]] = {}
        for module in [name for name in sys.modules if name in files]:
            for name, value in vars(sys.modules[module]).items():
                if issubclass(type(value), _REGISTERED):
                    _, first = located.setdefault(id(value), (value, Variable(files[module], name)))
                    if name == value.name and first.file == files[module]:  # Not a loop's variable.
                        located[id(value)] = value, Variable(first.file, name)

    def objects(kind: type) -> list[Any]:
        return [value for value, _ in located.values() if isinstance(value, kind)]

    def variables(kind: type[Any]) -> dict[str, Variable]:
        return {value.name: variable for value, variable in located.values() if isinstance(value, kind)}

    views, services = objects(BaseFeatureView), objects(FeatureService)
    if infer:
        infer(views, objects(Entity))
    sources = _with_inner_sources([*views, *objects(DataSource)])
    catalog = replace(
        to_catalog(registered.project, views, services, sources, inferred=registered.views),
        view_variables=variables(BaseFeatureView),
        service_variables=variables(FeatureService),
    )
    return Definitions(catalog, failures, views, sources, services, objects(Entity), objects(Permission))


def _with_inner_sources(objects: Sequence[Any]) -> list[Any]:
    """Return the sources among these objects and inside them, all of which Feast registers."""
    inner = [getattr(item, name, None) for item in objects for name in ("batch_source", "stream_source")]
    return [*{item.name: item for item in [*inner, *objects] if isinstance(item, DataSource)}.values()]


@contextmanager
def _imported_afresh(modules: Sequence[str]) -> Iterator[None]:
    """Have the block import these modules afresh, and afterwards restore what was loaded before."""
    packages = {name.partition(".")[0] for name in modules}
    packages -= {*sys.stdlib_module_names, "feast", "featcost_plugin", "__main__"}

    def unload() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in [*sys.modules] if name.partition(".")[0] in packages}

    before, no_bytecode = unload(), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        unload()
        sys.modules.update(before)
        sys.dont_write_bytecode = no_bytecode


def with_definitions(registered: Catalog, definitions: Definitions) -> Catalog:
    """Add to the registry's catalog what only the definitions show: aggregations, code and readers."""
    defined = definitions.catalog
    unread = [
        registered.unknown_readers("unreadable file", *failure) for failure in definitions.failures.items()
    ]
    return replace(
        registered,
        views={name: _declared(view, defined.views.get(name)) for name, view in registered.views.items()},
        consumers=(*registered.consumers, *_unapplied(registered, defined), *unread),
        view_variables=defined.view_variables,
        service_variables=defined.service_variables,
    )


def _declared(view: View, defined: View | None) -> View:
    """Return a registered view with the aggregations and code that its definition declares."""
    if defined is None:
        return view
    return replace(
        view,
        aggregations=view.aggregations or defined.aggregations,
        transformed=view.transformed or defined.transformed,
        needs_definition=False,
    )


def _unapplied(registered: Catalog, defined: Catalog) -> Iterator[Consumer]:
    """Yield a consumer for each definition that reads a view or column which it does not in the registry."""
    applied = _reads(registered)
    for (kind, name), inputs in _reads(defined).items():
        known = {subject for read in applied.get((kind, name), ()) for subject in (read.view, *read.features)}
        new = tuple(
            read for read in inputs if read.view in registered.views and {read.view, *read.features} - known
        )
        if new:
            yield Consumer("unapplied definition", name, new, doubt=kind)


def _reads(catalog: Catalog) -> dict[tuple[str, str], tuple[Input, ...]]:
    """Return the inputs of every view and consumer, by its kind and name."""
    views: dict[tuple[str, str], tuple[Input, ...]] = {
        ("view", view.name): view.inputs for view in catalog.views.values()
    }
    return views | {(consumer.kind, consumer.name): consumer.inputs for consumer in catalog.consumers}
