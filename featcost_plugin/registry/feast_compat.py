"""The one module that uses Feast's private names, and that knows how its releases differ.

It asks for the release rather than for the name, so that a rename is an error and never a silent fallback.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import feast
import pyarrow as pa
from feast import FileSource, ValueType, utils
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.infra.online_stores.online_store import OnlineStore
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values

from featcost_plugin.errors import FeatcostError

RELEASE = tuple(map(int, version("feast").split(".")[:2]))
OLDEST = (0, 58)

if RELEASE < OLDEST:
    raise FeatcostError(
        f"featcost cannot run beside Feast {version('feast')}: it needs 0.58 or later. "
        "Install it in an environment of its own, with pipx or uvx, from where it reads your registry too."
    )

if RELEASE >= (0, 64):
    from feast.labeling.label_view import LabelView
else:
    LabelView = type("LabelView", (), {})  # type: ignore[assignment,misc]


class FeatureStore(feast.FeatureStore):
    if RELEASE < (0, 60):
        provider = property(lambda store: store._get_provider())


# Registry objects

WITHOUT_CODE: dict[str, Any] = {"skip_udf": True} if RELEASE >= (0, 64) else {}
"""The argument that lists views without loading their stored code. An older Feast always loads it."""


def list_views(store: feast.FeatureStore, project: str) -> list[Any]:
    """List the views of every kind. `list_feature_views` omits some, and a server omits label views."""
    views = store.registry.list_all_feature_views(project, **WITHOUT_CODE)
    lacks_labels = store.config.registry.registry_type == "remote" and RELEASE >= (0, 64)
    return [*views, *(store.registry.list_label_views(project) if lacks_labels else ())]


def can_disable(store: feast.FeatureStore) -> bool:
    """Return whether the Feast that applies the repo, which may be older than ours, knows `enabled`.

    No registry names its writer, but one before 0.62 gives no view a version.
    """
    if RELEASE < (0, 64) or store.config.registry.registry_type not in ("file", "sql"):
        return RELEASE >= (0, 64)
    kept = store.registry.proto()
    views: list[Any] = [*kept.feature_views, *kept.stream_feature_views, *kept.on_demand_feature_views]
    return any(view.spec.version for view in views if view.spec.project == store.project)


def can_search(store: feast.FeatureStore) -> bool:
    """Return whether the online store implements a search by vector or keyword. It is not connected to."""
    if not store.config.online_store:
        return False
    kind = type(get_online_store_from_config(store.config.online_store))
    searches = ("retrieve_online_documents", "retrieve_online_documents_v2")
    return any(getattr(kind, search) is not getattr(OnlineStore, search) for search in searches)


def has_unloaded_code(view: Any) -> bool:
    """Return whether the view has code that Feast was told not to load."""
    return bool(getattr(view, "_raw_udf_proto", None))


def code_text(view: Any) -> str:
    """Return the source of a view's transformation, loaded or not, or an empty string if it has none."""
    if isinstance(view, feast.StreamFeatureView):  # The registry keeps only this of a stream view's code.
        return view.udf_string or ""
    if unloaded := getattr(view, "_raw_feature_transformation_proto", None):
        return unloaded.user_defined_function.body_text
    return getattr(getattr(view, "feature_transformation", None), "udf_string", None) or ""


def is_materializing(view: Any) -> bool:
    """Return whether Feast marks the view as being materialized now, as it does from 0.64."""
    state = getattr(view, "state", None)
    return RELEASE >= (0, 64) and state == feast.feature_view.FeatureViewState.MATERIALIZING


def pinned_version(projection: Any) -> int | None:
    """Return the version of a view that a service pins, which it can from Feast 0.62."""
    return projection.version_tag if RELEASE >= (0, 62) else None


def aggregated_name(aggregation: Any) -> str:
    """Return the name of the column that an aggregation gives."""
    window = aggregation.time_window or None
    if RELEASE >= (0, 61):
        return aggregation.resolved_name(window)
    return f"{aggregation.function}_{aggregation.column}" + (
        f"_{int(window.total_seconds())}s" if window else ""
    )


def pending_references(service: Any) -> list[str]:
    """Return the `view:column` strings of a service that has not been applied yet."""
    return service._pending_feature_refs if RELEASE >= (0, 67) else []


def spec_message(feast_object: Any) -> Any:
    """Return an object's specification, less its string references and its code, which would be pickled."""
    left_out = {
        "udf",
        "feature_transformation",
        "_raw_udf_proto",
        "_raw_feature_transformation_proto",
        "_pending_feature_refs",
    }
    bare = object.__new__(type(feast_object))
    vars(bare).update(
        {name: None if name in left_out else value for name, value in vars(feast_object).items()}
    )
    return bare.to_proto().spec


def precomputes(service: Any) -> bool:
    """Return whether a service sets `precompute_online`, which it can from Feast 0.64."""
    return RELEASE >= (0, 64) and service.precompute_online


def omits_names(service: Any) -> bool:
    """Return whether a service sets `precompute_omit_names`, which it can from Feast 0.68."""
    return RELEASE >= (0, 68) and service.precompute_omit_names


def upstream_views(source: Any) -> list[str]:
    """Return the views that a push source says it is computed from."""
    return (
        source.upstream_feature_view_names
        if RELEASE >= (0, 68) and isinstance(source, feast.PushSource)
        else []
    )


# Stores


def columns_to_proto_values(
    batch: pa.RecordBatch, types: Sequence[tuple[str, ValueType]], allow_missing: bool = False
) -> dict[str, list[Value]]:
    """Convert columns to the values that materialization would write online."""
    if RELEASE >= (0, 61):
        return utils._columns_to_proto_values(batch, list(types), allow_missing)
    return {
        name: python_values_to_proto_values(batch[name].to_numpy(zero_copy_only=False), kind)
        for name, kind in types
        if name in batch.column_names or not allow_missing
    }


def searchable_text(value: Value) -> str:
    """Return the text that a SQL online store writes beside a value."""
    if RELEASE < (0, 66):
        return value.string_val
    from feast.infra.online_stores.helpers import extract_text_and_num

    return extract_text_and_num(value, False)[0] or ""


def can_join(offline_store: Any, filter_by_created_timestamp: bool) -> bool:
    """Return whether the store's join is whole and, if asked, leaves out rows that were created later."""
    # The first may drop the rows that miss, and the second drops any column whose name ends in `_y`.
    if RELEASE < (0, 69) and type(offline_store).__name__ in ("DaskOfflineStore", "DuckDBOfflineStore"):
        return False
    return not filter_by_created_timestamp or (
        RELEASE >= (0, 66) and offline_store.supports_filter_by_created_timestamp
    )


def filesystem_and_path(source: FileSource, uri: str) -> tuple[Any, str]:
    """Return Arrow's filesystem for a file source, and the path in it."""
    credentials = [source.resolve_credentials()] if RELEASE >= (0, 66) else []
    return FileSource.create_filesystem_and_path(uri, source.s3_endpoint_override or "", *credentials)


def delta_table(source: FileSource, uri: str) -> Any:
    """Open a file source as a Delta table."""
    if RELEASE < (0, 69):
        from deltalake import DeltaTable

        endpoint = {"AWS_ENDPOINT_URL": source.s3_endpoint_override} if source.s3_endpoint_override else {}
        credentials = source.resolve_credentials() if RELEASE >= (0, 66) else None
        return DeltaTable(uri, storage_options=endpoint | (credentials or {}))
    from feast.infra.offline_stores.dask import _read_delta_table  # It loads Dask, which is slow.

    return _read_delta_table(source, uri)


def postgres_session(job: Any) -> tuple[Any, Any]:
    """Return two context managers: one for the job's SQL, and one for a connection to run it on."""
    from feast.infra.utils.postgres.connection_utils import _get_conn  # Its driver is an extra.

    return job._query_generator(), _get_conn(job.config.offline_store)


def athena_session(job: Any) -> tuple[Any, Any, Any]:
    """Return a job's Athena client, its S3 resource and the offline store's settings."""
    return job._athena_client, job._s3_resource, job._config.offline_store


def redshift_session(job: Any) -> tuple[Any, Any, Any, str]:
    """Return a job's Data API client, its S3 resource, the store's settings and the folder of its answer."""
    return job._redshift_client, job._s3_resource, job._config.offline_store, job._s3_path


def trino_cursor(config: feast.RepoConfig) -> Any:
    """Return a cursor on a new connection to the repo's Trino, with Feast's settings and credentials."""
    from feast.infra.offline_stores.contrib.trino_offline_store.trino import _get_trino_client

    return _get_trino_client(config)._get_cursor()


def config_of(job: Any) -> feast.RepoConfig:
    """Return the repo's settings, as one of Feast's retrieval jobs holds them."""
    return job._config


def keeping_signal_handlers() -> AbstractContextManager[None]:
    """Keep Feast's Trino client, if it is loaded, from taking over Ctrl-C and SIGTERM for good.

    An interrupted query is cancelled all the same, since the client closes its cursor.
    """
    queries = sys.modules.get("feast.infra.offline_stores.contrib.trino_offline_store.trino_queries")
    inert = SimpleNamespace(signal=lambda *_: None, SIGINT=None, SIGTERM=None)
    return replaced(queries, "signal", inert) if queries else nullcontext()


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute of a module or an object until the block ends."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def query_of(job: Any) -> str:
    """Return the SQL of one of Feast's retrieval jobs."""
    if not hasattr(job, "_query_generator"):
        return job._query if hasattr(job, "_query") else job.query
    with job._query_generator() as query:
        return query


def rewritten(job: Any, rewrite: Callable[[str], str]) -> Any:
    """Rewrite the SQL of a retrieval job in place, since Feast has no public way to run a query."""
    if hasattr(job, "_query_generator"):
        original = job._query_generator

        @contextmanager
        def generator() -> Iterator[str]:
            with original() as query:  # Any table that Feast uploads lasts this long.
                yield rewrite(query)

        job._query_generator = generator
    else:
        name = "_query" if hasattr(job, "_query") else "query"
        setattr(job, name, rewrite(getattr(job, name)))
    return job
