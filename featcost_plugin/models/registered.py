"""What the tags of Feast's MLflow integration say that a registered model reads."""

from dataclasses import dataclass
from typing import Any

from featcost_plugin.models.matching import match_columns, merged, single_columns
from featcost_plugin.models.mlflow import Mlflow, ModelVersion
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, inputs_from_refs

_CUT = "..."  # ends a tag that was too long to store whole


@dataclass(frozen=True)
class LoggedRetrieval:
    """The last retrieval of a version's training run, which is the only one that Feast keeps."""

    service: Consumer | None
    inputs: tuple[Input, ...] | None
    """Its features. None if the list was cut off and no service has it whole, or if there are no tags."""
    views: tuple[str, ...] | None
    """Its views. None if even that list was cut off."""


def mlflow_of(store: Any) -> Mlflow:
    """Return the MLflow that a repo's feature_store.yaml names."""
    return Mlflow(getattr(getattr(store.config, "mlflow", None), "tracking_uri", None), store.uses_mlflow)


def last_retrieval(version: ModelVersion, catalog: Catalog) -> LoggedRetrieval:
    """Read a version's tags. One that is cut off is never taken for a whole list."""
    service = catalog.services.get(version.tags.get("feast.feature_service", ""))
    # Where a list was retrieved, Feast tags the run with any service that has those features among its own.
    count = version.tags.get("feast.feature_count")
    if service and count and count != str(len(single_columns(service.inputs))):
        service = None
    refs, views = (version.tags.get(f"feast.{name}", "") for name in ("feature_refs", "feature_views"))
    if refs and not refs.endswith(_CUT):
        inputs = inputs_from_refs(refs.split(","))
        # A service's references name a view by its alias.
        aliased = {read.alias: read for read in service.inputs if read.alias} if service else {}
        inputs = tuple(aliased.get(read.view, read) for read in inputs)
        return LoggedRetrieval(service, inputs, tuple(read.view for read in inputs))
    named = None if views.endswith(_CUT) else tuple(read.view for read in inputs_from_refs(views.split(",")))
    return LoggedRetrieval(service, service.inputs if service else None, named)


def registered_readers(mlflow: Mlflow, catalog: Catalog) -> dict[str, tuple[ModelVersion, Consumer]]:
    """Return each version that has an alias and reads this project's views, by its URI, as a reader."""
    readers = {}
    for uri, version in mlflow.aliased_versions().items():
        if version.tags.get("feast.project", catalog.project) != catalog.project:
            continue
        if inputs := tuple(
            read for read in _inputs(uri, version, mlflow, catalog) if read.view in catalog.views
        ):
            readers[uri] = version, Consumer("registered model", uri, inputs)
    return readers


def _inputs(uri: str, version: ModelVersion, mlflow: Mlflow, catalog: Catalog) -> tuple[Input, ...]:
    """Return all that a version may read. Its signature shows what earlier retrievals of the run brought."""
    retrieval = last_retrieval(version, catalog)
    known = retrieval.inputs or ()
    named = match_columns(mlflow.signature(uri) or (), known, catalog)
    views = retrieval.views if retrieval.views is not None else () if known else tuple(catalog.views)
    # Of a view whose columns are not on record, it may read any.
    unlisted = (catalog.views.keys() & views) - {read.view for read in known}
    whole = [Input(name, tuple(catalog.views[name].columns)) for name in unlisted]
    return merged([*known, *whole, *(read for candidates in named.values() for read in candidates)])
