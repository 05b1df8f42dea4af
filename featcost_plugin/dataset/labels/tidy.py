"""Pick the columns that an audit needs from a raw label table, and give each its type."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from math import inf

import numpy as np
import pandas as pd
import yaml

from featcost_plugin.config.labels import LabelSettings
from featcost_plugin.config.models import Task
from featcost_plugin.dataset.labels.amounts import parse_amounts
from featcost_plugin.dataset.labels.cells import (
    fold,
    parse_booleans,
    parse_integers,
    parse_strings,
    refuse_cells,
)
from featcost_plugin.dataset.labels.target import read_target, type_target
from featcost_plugin.dataset.labels.times import parse_times
from featcost_plugin.errors import Failures, FeatcostError, suggest


@dataclass(frozen=True)
class Labels:
    """The labelled rows with each column in its type, and the task that they pose."""

    frame: pd.DataFrame
    """Under the configured names, and indexed by position in the raw table."""
    task: Task
    unlabelled: int
    """The rows left out because they have no label yet."""


def tidy_labels(
    raw: pd.DataFrame,
    settings: LabelSettings,
    keys: Mapping[str, str],
    request_columns: Mapping[str, str],
    as_of: datetime | None,
    task: Task | None,
    place: str | None = None,
) -> Labels:
    """Return the labelled rows with each column in its type, or raise for all the columns that are wrong.

    `keys` and `request_columns` give Feast's name for each column's type, or "" to keep what it has.
    `place` is how errors name a row of a table that is not the labels, with # for its number.
    """
    if not len(raw):
        raise FeatcostError("The labels have no rows. Check `labels`.")
    frame, failures, unlabelled = _select(raw, _roles(settings, keys, request_columns)), Failures(), 0
    frame.index.name = place
    with failures.caught():
        frame[settings.timestamp] = parse_times(frame[settings.timestamp], settings.timestamp_format)
        frame = _until(frame, settings.timestamp, as_of)
    with failures.caught():
        target = read_target(frame[settings.target], settings.decimal).dropna()
        if target.empty:
            raise FeatcostError(f"No row has a value for {settings.target} yet. Check `target` and `labels`.")
        # A row that names no entity and no time, such as an empty one, is not a label to come.
        waiting = frame.drop(target.index)[list({*keys, settings.timestamp})]
        frame, unlabelled = frame.loc[target.index], int(waiting.notna().any(axis=1).sum())
        with failures.caught():
            problem = "a label needs the time of its prediction. Fill it in, or remove the row."
            refuse_cells(frame[settings.timestamp], frame[settings.timestamp].isna(), problem)
        frame[settings.target], task = type_target(target, settings, task)
    readers: dict[str, Callable[[pd.Series], pd.Series]] = {"String": parse_strings, "Bool": parse_booleans}
    readers |= dict.fromkeys(["Int32", "Int64"], parse_integers)
    readers |= dict.fromkeys(["Float32", "Float64"], partial(parse_amounts, decimal=settings.decimal))
    readers["UnixTimestamp"] = partial(parse_times, written_as=settings.timestamp_format)
    if settings.weight:
        with failures.caught():
            frame[settings.weight] = _weights(frame[settings.weight], settings.decimal)
    for name, feast_type in {**request_columns, **keys}.items():
        if name != settings.timestamp and feast_type in readers:
            with failures.caught():
                frame[name] = readers[feast_type](frame[name])
    failures.raise_any()
    assert task is not None
    return Labels(frame, task, unlabelled)


def _until(frame: pd.DataFrame, timestamp: str, as_of: datetime | None) -> pd.DataFrame:
    """Return the rows that are not later than `as_of`, or raise if there are none."""
    if as_of is None:
        return frame
    is_later = frame[timestamp] > pd.to_datetime(as_of, utc=True)
    if is_later.all():
        raise FeatcostError(
            f"All labels are later than {as_of:%Y-%m-%d %H:%M}: the first is at "
            f"{frame[timestamp].min():%Y-%m-%d %H:%M}. Give a later --as-of."
        )
    return frame[~is_later].copy()


def _roles(settings: LabelSettings, keys: Mapping[str, str], request: Mapping[str, str]) -> dict[str, str]:
    """Map each column that the audit needs to its role, and raise if two roles clash."""
    uses = [
        *((name, "a join key") for name in keys),
        *((name, "request data of an on-demand view") for name in request),
        (settings.entity, "the `entity`"),
        (settings.weight, "the `weight`"),
        (settings.group, "the `group`"),
        *((name, "one of the `segments`") for name in settings.segments),
    ]
    timestamp = (settings.timestamp, "the `timestamp`")
    # An on-demand view may well ask for the time of the request.
    not_timestamp = [use for use in uses if use[0] not in request or use[0] in keys]
    target = (settings.target, "the `target`")
    for (name, role), rivals in ((target, [timestamp, *uses]), (timestamp, not_timestamp)):
        for other, other_role in rivals:
            if other and other.casefold() == name.casefold():
                raise FeatcostError(f"{name} cannot be both {role} and {other_role}. Name another column.")
    return {name: role for name, role in [*uses, timestamp, target] if name}


def _select(raw: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """Pick the columns that have a role, whatever their letter case.

    Raises if one is missing, or is there twice.
    """
    headings, columns, missing = list(raw.columns), {}, []
    for name, role in roles.items():
        matches = [heading for heading in headings if heading == name] or [
            heading for heading in headings if fold(heading) == fold(name) and heading not in roles
        ]
        if len(matches) > 1:
            raise FeatcostError(f"The labels have {len(matches)} columns named {name}. Keep one.")
        if matches:
            columns[name] = _uncategorised(pd.Series(raw[matches[0]].array))
        else:
            spare = [str(heading) for heading in headings if heading != "" and heading not in roles]
            hint = suggest(name, spare) + _line_to_add(name, role, spare) if spare else "Add it."
            missing.append(f"The labels have no column '{name}', which is {role}. {hint}")
    if missing:
        raise FeatcostError("\n".join(missing))
    return pd.DataFrame(columns)


def _line_to_add(name: str, role: str, spare: Sequence[str]) -> str:
    """Return a sentence with the line of settings that names a missing column, if one setting does.

    The line suggests a column only where no other is as likely.
    """
    if not (setting := re.fullmatch(r"the `(\w+)`", role)):
        return ""
    likely = get_close_matches(name, spare, n=1) or spare
    line = yaml.safe_dump({setting[1]: "COLUMN" if likely[1:] else likely[0]}, allow_unicode=True, width=inf)
    return f" Name it in the model's settings, with the line `{line.strip()}`."


def _uncategorised(column: pd.Series) -> pd.Series:
    """Turn a categorical column into its plain values, without making floats of its integers."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    categories = column.cat.categories.to_series()
    nullable = categories.convert_dtypes(convert_integer=categories.dtype.kind != "f", convert_floating=False)
    return pd.Series(nullable.array.take(column.cat.codes.to_numpy(), allow_fill=True))


def _weights(column: pd.Series, decimal: str | None) -> pd.Series:
    """Read the row weights, and raise unless they are finite, not negative, and not all 0."""
    weights = parse_amounts(column, decimal)
    refuse_cells(
        column, ~np.isfinite(weights) | (weights < 0), "a weight must be a finite number, 0 or more."
    )
    if not weights.any():
        raise FeatcostError(f"Every weight in {column.name} is 0. Name another `weight`, or none.")
    return weights
