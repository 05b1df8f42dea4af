"""Read labels that Feast holds: a saved dataset, a label view, or the rows that it logged to MLflow."""

from datetime import UTC, datetime
from functools import partial

import pandas as pd
import pyarrow.parquet as pq
from feast import FeatureStore, FileSource
from feast.data_format import DeltaFormat
from feast.data_source import DataSource

from featcost_plugin.config.labels import FeastLabels, LabelSettings
from featcost_plugin.dataset.labels.cells import to_frame
from featcost_plugin.errors import FeatcostError, cause, explain_import
from featcost_plugin.models.registered import mlflow_of
from featcost_plugin.registry.catalog import inputs_from_refs
from featcost_plugin.registry.feast_compat import WITHOUT_CODE
from featcost_plugin.stores import jobs

_SINCE = datetime(1970, 1, 1, tzinfo=UTC)
"""With no bound at all, Feast's PostgreSQL store writes a WHERE with nothing after it."""


def read_feast_labels(store: FeatureStore, settings: LabelSettings) -> pd.DataFrame:
    """Read all the rows of the saved dataset or label view that `settings.labels` names.

    Raises if Feast cannot read them.
    """
    if isinstance(settings.labels, FeastLabels) and settings.labels.mlflow:
        return _logged_labels(store, settings.labels.mlflow)
    name = str(settings.feast_source)
    read = _label_view if settings.labels == FeastLabels(label_view=name) else _saved_dataset
    try:
        return read(store, name, settings)
    except Exception as error:  # Each store and driver raises its own kinds.
        fix = (
            explain_import(error)
            or "Check that its storage exists, and has the columns that the model names."
        )
        raise FeatcostError(f"Feast cannot read the labels in {name}: {cause(error)}. {fix}") from None


def _logged_labels(store: FeatureStore, model: str) -> pd.DataFrame:
    """Download the labels that Feast logged to MLflow in a registered model's training run.

    Raises if the run has none.
    """
    mlflow = mlflow_of(store)
    if (uri := mlflow.logged_labels(model)) is None:
        raise FeatcostError(
            f"MLflow has no labels for {model}. Feast logs them where `auto_log_entity_df` is on and "
            "there are at most `entity_df_max_rows`. Name a file or a query under `labels` instead."
        )
    with mlflow.download(uri) as file:
        return to_frame(pq.read_table(file))


def _pull(
    store: FeatureStore, source: DataSource, keys: list[str], columns: list[str], time: str
) -> pd.DataFrame:
    """Download these columns of all the rows of a source. They come under the source's own names."""
    stored = partial(jobs.stored_name, source)
    job = store.provider.offline_store.pull_all_from_table_or_query(
        config=store.config,
        data_source=source,
        join_key_columns=[*map(stored, keys)],
        feature_name_columns=[stored(name) for name in dict.fromkeys(columns) if name not in (*keys, time)],
        timestamp_field=stored(time),
        start_date=_SINCE,
    )
    return to_frame(jobs.run(job))


def _saved_dataset(store: FeatureStore, name: str, settings: LabelSettings) -> pd.DataFrame:
    """Read a saved dataset from its storage, since Feast's reader leaves the target out."""
    dataset = store.registry.get_saved_dataset(name, store.project)
    source = dataset.storage.to_data_source()
    if isinstance(source, FileSource) and not isinstance(source.file_format, DeltaFormat):
        filesystem, path = FileSource.create_filesystem_and_path(
            source.path, source.s3_endpoint_override or ""
        )
        return to_frame(pq.read_table(path, filesystem=filesystem))
    views = {read.view for read in inputs_from_refs(dataset.features)}
    request = [
        column
        for view in store.registry.list_on_demand_feature_views(store.project, **WITHOUT_CODE)
        if view.name in views
        for column in view.get_request_data_schema()
    ]
    columns = [
        settings.target,
        settings.entity,
        settings.weight,
        settings.group,
        *settings.segments,
        *request,
    ]
    return _pull(store, source, dataset.join_keys, list(filter(None, columns)), settings.timestamp)


def _label_view(store: FeatureStore, name: str, settings: LabelSettings) -> pd.DataFrame:
    """Read a label view's history, settling labels of one moment by its conflict policy.

    Raises if it has no batch source.
    """
    from feast.labeling import resolve_conflicts  # Feast has label views from 0.64.

    view = store.registry.get_label_view(name, store.project)
    source = view.batch_source
    if source is None:
        raise FeatcostError("it has no batch source, and so no history")
    renamed = source.field_mapping
    columns = [field.name for field in view.features]
    time = renamed.get(source.timestamp_field, source.timestamp_field)
    written = renamed.get(source.created_timestamp_column, source.created_timestamp_column) or time
    rows = _pull(store, source, view.join_keys, [*columns, written], time).rename(columns=renamed)
    # Feast would keep one label an entity. An audit needs the history, so only labels of one moment conflict.
    moment = [*view.join_keys, time]
    disputed = rows.duplicated(moment, keep=False)
    if disputed.any():
        # Sorted, so that a tie has the same winner in whatever order the store returns its rows.
        rivals = rows[disputed].sort_values(columns, key=lambda column: column.astype(str))
        settled = resolve_conflicts(
            rivals, moment, columns, written, view.labeler_field, view.conflict_policy
        )
        rows = pd.concat([rows[~disputed], settled], ignore_index=True)
    return rows if settings.timestamp in columns else rows.rename(columns={time: settings.timestamp})
