"""Run Feast's retrieval jobs under a cap on what they scan, and tell an outage from other errors."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
from feast import FeatureStore
from feast.type_map import pg_type_code_to_arrow

from featcost_plugin.errors import FeatcostError, OutageError, explained
from featcost_plugin.registry.feast_compat import config_of, postgres_session, query_of
from featcost_plugin.stores import leftovers, trino

_OVER_THE_CAP = ("bytesBilledLimitExceeded", "limit for bytes billed", "TOO_MANY_BYTES")
# Each driver has its own errors, and most drivers are not installed. So they go by name.
_KINDS = re.compile(
    r"OSError|IOException|OperationalError|InterfaceError|Connection|Timeout|TimedOut|Unavailable"
    r"|Unauth|Forbidden|Credentials|InsufficientPrivilege|UndefinedTable|^NotFound$|FileNotFound"
)
_MESSAGES = re.compile(
    r"(?i)authentication failed|incorrect username or password|not authorized|failed to connect"
    r"|unknown.table|no such file|no files found|parquet magic bytes|parquet file size"
    r"|(table|schema|catalog)_not_found|permission_denied"
)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Raise `OutageError` in place of an error that shows that `what` cannot be read at all."""
    try:
        yield
    except FeatcostError:
        raise
    except Exception as error:
        if _is_outage(error):
            raise OutageError(f"{what} cannot be read: {explained(error).rstrip('.')}") from None
        raise


def _is_outage(error: BaseException | None) -> bool:
    """Return whether an error or any of its causes shows, by type or message, that a store is unreadable."""
    return error is not None and (
        any(_KINDS.search(kind.__name__) for kind in type(error).__mro__)
        or bool(_MESSAGES.search(str(error)))
        or _is_outage(error.__cause__)
    )


@contextmanager
def capped(job: Any, max_gb: float) -> Iterator[None]:
    """Have BigQuery or ClickHouse refuse a job in this block that scans too much, and raise `OutageError`."""
    try:
        with _cap(job, int(max_gb * 1e9)):
            yield
    except Exception as error:  # Each driver raises its own kind.
        if any(sign in str(error) for sign in _OVER_THE_CAP):
            raise OutageError(
                f"a query would scan more than {max_gb:g} GB. Raise `pricing.max_scan_gb` to allow it"
            ) from None
        raise


def _cap(job: Any, limit: int) -> ExitStack:
    """Set the limit on bytes scanned on the job's client, and return what undoes that."""
    undo = ExitStack()
    if type(job).__name__ == "BigQueryRetrievalJob":
        from google.cloud.bigquery import QueryJobConfig

        job.client.default_query_job_config = QueryJobConfig(maximum_bytes_billed=limit)
    elif type(job).__name__ == "ClickhouseRetrievalJob":
        from feast.infra.utils.clickhouse.connection_utils import get_client

        client, name = get_client(job.config.offline_store), "max_bytes_to_read"
        if not client.server_settings[name].readonly:  # A read-only user has the limit that its profile sets.
            current = int(client.get_client_setting(name) or client.server_settings[name].value)
            client.set_client_setting(name, min(limit, current or limit))
            undo.callback(client.set_client_setting, name, current)  # Feast shares the client.
    return undo


def fetch(job: Any, max_gb: float) -> pa.Table:
    """Run a job that joins or downloads rows, and return them."""
    with capped(job, max_gb):
        return run(job, is_join=True)


def run(job: Any, is_join: bool = False) -> pa.Table:
    """Run any job, return its rows, and remove the tables and files that it made."""
    kind = type(job).__name__
    with leftovers.removed(job):
        if kind == "TrinoRetrievalJob":
            return trino.run(config_of(job), query_of(job))
        if kind == "SparkRetrievalJob":
            # Feast's `to_arrow` leaves files in `staging_location`, or else goes through pandas, where
            # integers with a null among them become floats.
            return job.to_spark_df().toArrow()
        if kind == "SnowflakeRetrievalJob":
            return _with_wide_integers(job.to_arrow())
        return _fetch_from_postgres(job) if is_join and kind == "PostgreSQLRetrievalJob" else job.to_arrow()


def _with_wide_integers(answer: pa.Table) -> pa.Table:
    """Cast integers to 64 bits. Snowflake sends as few as an answer needs, and arithmetic would overflow."""
    fields = [
        field.with_type(pa.int64()) if pa.types.is_integer(field.type) else field for field in answer.schema
    ]
    return answer.cast(pa.schema(fields))


def join_job(store: FeatureStore, entity_df: pd.DataFrame, join: Callable[[Any], Any]) -> Any:
    """Return the job that Feast's `join` makes for these labels. To Trino, they are uploaded by us."""
    if type(store.provider.offline_store).__name__ == "TrinoOfflineStore":
        return trino.TrinoJoin(store.config, entity_df, join)
    return join(entity_df)


def stored_name(source: Any, name: str) -> str:
    """Return the name that one of Feast's sources has for a column, which its field mapping may rename."""
    return {new: old for old, new in source.field_mapping.items()}.get(name, name)


def spelling_in(names: Collection[str], name: str) -> str:
    """Return a name as these have it. Athena, Redshift and Trino put the names of columns in lower case."""
    return name.lower() if name not in names and name.lower() in names else name


def column_of(answer: pa.Table, name: str) -> pa.ChunkedArray:
    """Return the column of a store's answer that was selected under this name."""
    return answer[spelling_in(answer.column_names, name)]


def _fetch_from_postgres(job: Any) -> pa.Table:
    """Run the job's SQL with nested loops discouraged, so that it finishes.

    The planner takes the query's subqueries for a row or two each and nests loops over them, so the time
    grows with the square of the labels or faster. Feast has no setting for a session's options.
    """
    sql, session = postgres_session(job)
    with sql as query, session as connection:
        connection.read_only = True
        connection.execute("SET enable_nestloop = off")
        cursor = connection.execute(query)
        schema = pa.schema(
            (column.name, pg_type_code_to_arrow(column.type_code)) for column in cursor.description or ()
        )
        columns = [pa.array(column) for column in zip(*cursor.fetchall(), strict=True)]
        return pa.Table.from_arrays(columns, schema=schema) if columns else schema.empty_table()
