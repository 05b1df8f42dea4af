"""Training data from one DataFrame, with no Feast involved."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.config.models import AuditSettings, Task
from featcost_plugin.config.names import unknown_units
from featcost_plugin.dataset.build import Join, Joiner, start_training_data
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.dataset.labels.cells import with_index_as_columns
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.errors import FeatcostError, cause, suggest
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, View


def frame_catalog(
    frame: pd.DataFrame,
    settings: AuditSettings,
    entity: str | Sequence[str],
    views: Mapping[str, Sequence[str]],
) -> Catalog:
    """Build a catalog of these views, and of one model that reads them all and is named after its target.

    Raises for settings that name an unknown view or column.
    """
    keys = [entity] if isinstance(entity, str) else list(entity)
    views = {
        name: [view_columns] if isinstance(view_columns, str) else list(view_columns)
        for name, view_columns in sorted(views.items())
    }
    _check_views(frame, views, settings.target)
    inputs = tuple(
        Input(view, tuple(sorted(set(map(str, view_columns))))) for view, view_columns in views.items()
    )
    consumer = Consumer("model", settings.target, inputs)
    described = [
        View(read.view, columns=dict.fromkeys(read.columns, ""), keys=dict.fromkeys(keys, ""))
        for read in inputs
    ]
    catalog = Catalog("frame", {view.name: view for view in described}, (consumer,))
    for place, mistake in unknown_units(settings, catalog):
        raise FeatcostError(f"{place[0]}: {mistake}")
    return catalog


def frame_data(
    frame: pd.DataFrame,
    settings: AuditSettings,
    catalog: Catalog,
    as_of: datetime | None = None,
    task: Task | None = None,
    ages: Collection[timedelta] = (),
) -> TrainingData:
    """Build the training data of the one model in `catalog` from a frame of labels and features."""
    [model], keys = catalog.consumers, [*next(iter(catalog.views.values())).keys]
    columns = {str(column): column for column in frame.columns}
    roles = {*keys, *settings.segments, *(settings.inputs or ())}
    roles |= set(filter(None, [settings.timestamp, settings.weight, settings.group, settings.entity]))
    labels = with_index_as_columns(frame).drop(
        columns=[columns[name] for read in model.inputs for name in read.columns if name not in roles]
    )
    joiner = frame_joiner(frame, keys, columns)
    return start_training_data(model.name, model, settings, catalog, labels, joiner, as_of, task, ages)()


def _check_views(frame: pd.DataFrame, views: Mapping[str, Sequence[str]], target: str) -> None:
    """Raise unless each view has a valid name, and columns that the frame has once and that are no target."""
    if not views:
        raise FeatcostError("`views` is empty. Map each view's name to its columns.")
    for view, view_columns in views.items():
        if ":" in view or not view_columns:
            raise FeatcostError(f"The view '{view}' needs a name without a colon, and at least one column.")
        for column in view_columns:
            if column not in frame:
                known = map(str, frame.columns)
                raise FeatcostError(
                    f"The frame has no column '{column}', named in {view}. {suggest(str(column), known)}"
                )
            if column == target:
                raise FeatcostError(f"The target '{target}' is among the columns of {view}. Take it out.")
            if (frame.columns == column).sum() > 1:
                raise FeatcostError(f"The frame has several columns named '{column}'. Keep one.")


def frame_joiner(frame: pd.DataFrame, keys: Sequence[str], columns: Mapping[str, object]) -> Joiner:
    """Return a joiner that takes features from the label rows themselves.

    For a lookup at an earlier time, the entity's latest row by then stands in.
    """

    def joiner(rows: pd.DataFrame, times: np.ndarray) -> Join:
        """Return a join that gives each label its own row, and an earlier time its entity's latest row."""
        entity = rows.groupby(list(keys), dropna=False).ngroup().to_numpy()
        asked = pd.DataFrame({"entity": entity, "time": times, "position": rows.index})
        is_label_row = ~rows.index.duplicated()
        earlier = asked[~is_label_row].sort_values("time", kind="stable")
        latest = pd.merge_asof(
            earlier.drop(columns="position"),
            asked[is_label_row].sort_values("time", kind="stable"),
            on="time",
            by="entity",
        )
        index = rows.index.to_numpy(copy=True)
        index[earlier.index] = latest["position"].fillna(-1)
        written = pd.Series(times[is_label_row], rows.index[is_label_row]).reindex(index).to_numpy()

        def join(read: Input) -> Joined:
            values = pa.table({name: _to_arrow(frame[columns[name]]) for name in read.columns})
            return Joined(read.view, values, index, keys=rows[list(keys)], written=written)

        return join

    return joiner


def _to_arrow(column: pd.Series) -> pa.Array:
    """Convert a column to Arrow, or raise if it mixes types."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise FeatcostError(
            f"its column {column.name} mixes types ({cause(error)}). Give it one type"
        ) from None
