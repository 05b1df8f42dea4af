"""Pair two tables of predictions with a model's labels, row by row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from featcost_plugin.config.labels import LabelSettings
from featcost_plugin.config.models import ModelSettings
from featcost_plugin.dataset.build import arranged_labels
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.labels.cells import fold, parse_numbers
from featcost_plugin.dataset.labels.files import NoHeaderError, read_file
from featcost_plugin.dataset.labels.target import read_target, type_target
from featcost_plugin.dataset.labels.tidy import tidy_labels
from featcost_plugin.dataset.labels.times import parse_times
from featcost_plugin.dataset.splits import periods
from featcost_plugin.errors import FeatcostError
from featcost_plugin.refit.holdout import Holdout
from featcost_plugin.refit.metrics import Metric, choose_metrics, implied_task
from featcost_plugin.refit.table import Fold
from featcost_plugin.verification.comparison import Comparison, Predictions

PREDICTION = "prediction"
_FILLED = "featcost row"  # stands for the target where only the rows' keys and times are wanted
_ROW = "row #"  # How errors name a row. They name the file once, before it.


def compare_tables(
    before: Path, after: Path, raw: pd.DataFrame, keys: Mapping[str, str], settings: ModelSettings
) -> Comparison:
    """Return both tables' predictions for the label rows that they name, which must be the same rows.

    Raises if the rows cannot be told apart, or none has a label yet.
    """
    frame, labels, _ = arranged_labels(raw, settings, keys, {}, None, implied_task(settings))
    metrics, _ = choose_metrics(settings.metric, labels)
    tables = [_read(path, settings) for path in (before, after)]
    # Label rows that share their keys and time may be told apart by a group or an entity.
    held = [{fold(column) for column in table.columns} for table in tables]
    extra = [
        name
        for name in (settings.group, settings.entity)
        if name and all(fold(name) in some for some in held)
    ]
    keys = {**dict.fromkeys(extra, "String"), **keys}
    label_ids = _row_ids(raw, keys, settings, "the labels")
    ids = [
        _row_ids(table, keys, settings, str(path))
        for table, path in zip(tables, (before, after), strict=True)
    ]
    _require_pairs(label_ids, [(before, ids[0]), (after, ids[1])])

    is_predicted = label_ids.isin(ids[0])
    is_shared = label_ids.duplicated(keep=False) & is_predicted
    if 2 * is_shared.sum() > is_predicted.sum():
        raise FeatcostError(
            f"Most of these label rows share their {_listed(keys, settings)} with another, so they "
            "cannot be paired. Give the labels and both tables a column that tells them apart, as `entity`."
        )
    rows = np.flatnonzero(frame.index.isin(label_ids.index[is_predicted & ~is_shared]))
    if not len(rows):
        raise FeatcostError(
            "None of the predicted rows has its label yet. Give predictions for earlier rows."
        )
    wanted, sides = label_ids[frame.index[rows]], []
    for table, table_ids, path in zip(tables, ids, (before, after), strict=True):
        position = pd.Series(table_ids.index, table_ids.to_numpy())[lambda rows: ~rows.index.duplicated()]
        paired = table.iloc[position[wanted.to_numpy()].to_numpy()]
        sides.append(_predictions(paired, path, frame[settings.target], labels, metrics, settings))
    segments = {name: np.flatnonzero(mask[rows]) for name, mask in labels.segments.items()}
    holdout = Holdout(labels, rows, periods(labels, rows), segments)
    left_out = {
        "share their keys and time with another label row": int(is_shared.sum()),
        "have no label yet": int((is_predicted & ~is_shared).sum()) - len(rows),
    }
    notes = [
        f"{count:,} predicted rows were left out: they {why}." for why, count in left_out.items() if count
    ]
    notes += ["Both tables hold the same predictions."] * np.array_equal(sides[0], sides[1])
    return Comparison(
        [Fold(rows[:0], holdout)], metrics, Predictions(sides[:1]), Predictions(sides[1:]), notes
    )


@contextmanager
def _naming(table: Path | str) -> Iterator[None]:
    """Put the table's name before any error that the block raises about it."""
    try:
        yield
    except FeatcostError as error:
        raise FeatcostError(f"In {table}: {error}") from None


def _read(path: Path, settings: LabelSettings) -> pd.DataFrame:
    """Read a file of predictions, or raise if it is no such table."""
    try:
        table = read_file(path, [PREDICTION, settings.timestamp], "predictions").rename_axis(_ROW)
    except NoHeaderError:
        raise FeatcostError(
            f"{path} is neither a saved model that featcost reads nor a table with the join keys, "
            f"{settings.timestamp} and {PREDICTION}. For any other model, give its predictions."
        ) from None
    folded = table.columns.map(fold)
    is_time = folded == fold(settings.timestamp)
    if len(repeated := folded[folded.duplicated() & (is_time | folded.str.startswith(PREDICTION))]):
        raise FeatcostError(f"{path} has more than one column named {repeated[0]}. Keep one.")
    for name in table.columns[is_time]:
        with _naming(path):
            table[name] = _parsed(parse_times, table[name], settings.timestamp_format)
    return table


def _parsed(parse: Callable[..., pd.Series], column: pd.Series, labels_form: str | None) -> pd.Series:
    """Parse a column in the labels' form if that fits, and otherwise in its own.

    Predictions come from a program, even where the labels come from a spreadsheet.
    """
    with suppress(FeatcostError):
        return parse(column, labels_form)
    return parse(column, None)


def _listed(keys: Mapping[str, str], settings: LabelSettings) -> str:
    """Name the columns that identify a row, for a message: the join keys and the time."""
    return f"{', '.join(keys)} and {settings.timestamp}" if keys else settings.timestamp


def _row_ids(table: pd.DataFrame, keys: Mapping[str, str], settings: LabelSettings, name: str) -> pd.Series:
    """Return each row's keys and time as one text, indexed by its position.

    They are typed as labels are. Raises if one of these columns is missing or cannot be read.
    """
    times = LabelSettings(
        target=_FILLED, timestamp=settings.timestamp, timestamp_format=settings.timestamp_format
    )
    missing = [column for column in [*keys, times.timestamp] if fold(column) not in map(fold, table)]
    if missing or table.empty:
        lack = f"has no column {', '.join(missing)}" if missing else "has no rows"
        raise FeatcostError(f"{name} {lack}. It needs {_listed(keys, settings)}, and {PREDICTION}.")
    filled = table.assign(**{_FILLED: np.where(table.isna().all(axis=1), np.nan, 0)})
    with _naming(name):
        frame = tidy_labels(filled, times, keys, {}, None, "regression", _ROW).frame
    ids = frame[times.timestamp].astype("datetime64[us, UTC]").map(pd.Timestamp.isoformat)
    for key in reversed(list(keys)):
        ids = frame[key].convert_dtypes().astype(str) + ", " + ids
    return ids


def _require_pairs(label_ids: pd.Series, tables: Iterable[tuple[Path, pd.Series]]) -> None:
    """Raise unless both tables have the same rows, and the labels have each of them as often."""
    counts = [(path, ids.value_counts()) for path, ids in tables]
    labelled = label_ids.value_counts()
    for path, count in counts:
        surplus = count - labelled.reindex(count.index, fill_value=0)
        if len(unpaired := surplus[surplus > 0]):
            fault = (
                "is there more often than in the labels"
                if unpaired.index[0] in labelled
                else "is not in the labels"
            )
            raise FeatcostError(
                f"{unpaired.sum():,} of the {count.sum():,} rows of {path} pair up with no label: "
                f"({unpaired.index[0]}) {fault}. Give each label row once, with its keys and time. For "
                "later rows, first add them to the model's `labels`."
            )
    first, second = (count for _, count in counts)
    if len(unpaired := first.sub(second, fill_value=0).loc[lambda difference: difference != 0]):
        raise FeatcostError(
            f"The rows of --before and --after do not pair up: {unpaired.abs().sum():,.0f} are in only one, "
            f"such as ({unpaired.index[0]}). Have both models predict the same label rows."
        )


def _predictions(
    table: pd.DataFrame,
    path: Path,
    target: pd.Series,
    labels: LabelArrays,
    metrics: list[Metric],
    settings: LabelSettings,
) -> np.ndarray:
    """Return a number for each row or, with more than two classes, a chance for each class.

    Raises if a prediction is missing, or does not suit the metric.
    """
    columns = {fold(name): name for name in table.columns}
    # In the order of the audit's codes.
    classes = sorted(target.unique()) if labels.classes > 2 else []
    names = [f"{PREDICTION}_{name}" for name in classes] or [PREDICTION]
    with _naming(path):
        if all(fold(name) in columns for name in names):
            values = np.column_stack(
                [_parsed(parse_numbers, table[columns[fold(name)]], settings.decimal) for name in names]
            )
        elif classes and PREDICTION in columns:
            values = _from_one_column(table[columns[PREDICTION]], classes, settings)
        else:
            raise FeatcostError(
                f"there is no column {' or '.join(dict.fromkeys([PREDICTION, names[0]]))}. Add it."
            )
    values = values.astype(float) if classes else values.astype(float).ravel()
    if lacking := np.count_nonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1)):
        raise FeatcostError(f"{lacking:,} rows of {path} have no {PREDICTION}. Give one for every row.")
    if (
        labels.classes
        and not all(metric.ranks for metric in metrics)
        and not 0 <= values.min() <= values.max() <= 1
    ):
        raise FeatcostError(
            f"The predictions of {path} run from {values.min():.3g} to {values.max():.3g}, and "
            f"{metrics[0].name} needs chances. Give those, or set a `metric` that ranks, such as roc_auc."
        )
    return values


def _from_one_column(column: pd.Series, classes: list[str], settings: LabelSettings) -> np.ndarray:
    """Return the chances that a column gives, as a list in scikit-learn's order or as one class.

    Raises if a list has not one chance for each class.
    """
    if isinstance(column.iloc[0], list | np.ndarray):
        if any(np.shape(chances) != (len(classes),) for chances in column):
            raise FeatcostError(f"each {PREDICTION} needs a chance for each of the {len(classes)} classes.")
        as_numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
        order = as_numbers.argsort().argsort() if as_numbers.notna().all() else range(len(classes))
        return np.stack(column.to_list())[:, list(order)]
    named = type_target(read_target(column, settings.decimal).dropna(), settings, "multiclass")[0].reindex(
        column.index
    )
    chances = named.str.casefold().to_numpy()[:, None] == np.array(
        [name.casefold() for name in classes], object
    )
    return np.where(chances.any(axis=1, keepdims=True), chances, np.nan)
