"""Read an export of BigQuery's or Snowflake's job history: who writes each table, and who reads it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featcost_plugin.dataset.labels.cells import TEXT, fold, parse_numbers, refuse_cells, trimmed_text
from featcost_plugin.dataset.labels.files import NoHeaderError, read_file, with_row_numbers
from featcost_plugin.dataset.labels.times import parse_times
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.jobs import JobRuns, Meter

QUERIES = Path(__file__).with_name("queries")
ROUTINE = (
    r"_feast_row|__entity_row_unique_id|AS source_rows|dbt_internal_test"
    r"|SELECT .+\n {12}FROM (.|\n)+\n {12}WHERE "  # Feast's plain pull has no mark but its layout.
)
"""Matches the queries of Feast, of featcost and of dbt's tests, which all end with the view or the model."""
OLDEST = timedelta(days=45)  # A monthly export may be this old. An older one may lack today's readers.
_FIX = f"Export it with bigquery.sql or snowflake.sql in {QUERIES}, and keep the names of the columns."
# Each field under BigQuery's name, and then Snowflake's.
_COLUMNS = {
    "time": ("creation_time", "start_time", "query_start_time"),
    "writes": ("destination_table", "objects_modified"),
    "reads": ("referenced_tables", "base_objects_accessed", "direct_objects_accessed"),
    "cost": ("total_bytes_billed", "credits_attributed_compute"),
    "id": ("job_id", "query_id"),
    "user": ("user_email", "user_name"),
    "statement": ("statement_type", "query_type"),
    "text": ("query", "query_text"),
}
_REQUIRED = ("time", "writes", "reads", "cost")
_METERS: tuple[Meter, ...] = ("bytes", "slot_hours", "credits")
_STAGING = re.compile(r"(?i)__dbt_(tmp|backup)\w*$")  # dbt builds a table through these.


@dataclass(frozen=True)
class Writer:
    """The job that writes one table."""

    runs: JobRuns
    usage: Mapping[Meter, float]
    """What the warehouse metered for the mean run."""
    reads: frozenset[str]
    rebuilds: bool
    is_load: bool
    """Whether it brings data in, as it has no table that most of its runs read."""


@dataclass(frozen=True)
class JobHistory:
    writers: Mapping[str, Writer]
    """The job that writes each table, by the table's name."""
    users: Mapping[str, set[str]]
    """For each table, the accounts that query it without writing a table."""
    span: timedelta


def read_job_history(path: Path, ignored_users: Sequence[str], now: datetime) -> JobHistory:
    """Read an export of a warehouse's jobs, or raise if it is too old or short to show what runs today."""
    rows = _read(path)
    start, end = rows["time"].min(), rows["time"].max()
    if now - end > OLDEST:
        raise FeatcostError(
            f"The job history {path} is out of date: it ends on {end:%Y-%m-%d}, so it may lack today's "
            "readers. Export it again."
        )
    if end - start < timedelta(days=1):
        raise FeatcostError(f"The job history {path} covers less than a day. Export a month or more.")
    ignored = [
        user
        for user in set(rows["user"])
        if any(fnmatchcase(user.casefold(), pattern.casefold()) for pattern in ignored_users)
    ]
    rows = rows[~rows["is_routine"] | rows["statement"].str.contains("INSERT|MERGE|CREATE")]
    is_query = rows["writes"].map(len) == 0
    users = defaultdict(set)
    for user, tables in set(
        rows[is_query & ~rows["user"].isin(ignored)][["user", "reads"]].itertuples(False)
    ):
        for table in tables:
            users[_final(table)].add(user)
    writes = rows[~is_query].assign(share=lambda rows: 1 / rows["writes"].map(len)).explode("writes")
    by_table = defaultdict(list)
    for write in writes.sort_values("time").itertuples(index=False):
        by_table[_final(write.writes)].append(write)
    writers = {table: _writer(table, statements, start, end) for table, statements in by_table.items()}
    return JobHistory(writers, users, end - start)


def _final(table: str) -> str:
    """Return a table's name without the part that marks a staging copy of it."""
    return _STAGING.sub("", table)


def _writer(table: str, statements: Sequence[Any], start: datetime, end: datetime) -> Writer:
    """Sum up the statements that write one table. A run may have several, so the commonest marks the runs."""
    by_kind = defaultdict(list)
    for statement in statements:
        by_kind[statement.statement, statement.writes].append(statement.time)
    starts = max(by_kind.values(), key=len)
    gaps = [later - earlier for earlier, later in pairwise(starts) if later > earlier]
    # Runs that all fall within one day of a longer history are one backfill, and no schedule.
    is_once = not gaps or (starts[-1] - starts[0] < timedelta(days=1) < end - starts[-1])
    every = end - start if is_once else sum(gaps, timedelta(0)) / len(gaps)
    last = statements[-1].time
    # The end of an export is ragged: Snowflake's views lag by hours.
    has_stopped = not is_once and end - last > max(2 * every, 1.5 * max(gaps), timedelta(hours=12))
    count = 1 if is_once else len(gaps) + 1
    usage = {meter: sum(getattr(row, meter) * row.share for row in statements) / count for meter in _METERS}
    readings = pd.Series([_final(read) for row in statements for read in row.reads], dtype=object)
    inputs = readings[readings != table].value_counts()
    return Writer(
        JobRuns(pd.Timedelta(every).to_pytimedelta(), last.to_pydatetime(warn=False), has_stopped),
        {meter: amount for meter, amount in usage.items() if amount},
        frozenset(inputs.index),
        rebuilds=all(kind == "CREATE_TABLE_AS_SELECT" for kind, _ in by_kind),
        is_load=not (inputs > len(starts) / 2).any(),
    )


def _read(path: Path) -> pd.DataFrame:
    """Read a job history into a row for each statement, or raise if it is missing, empty or unknown."""
    if not path.exists():
        raise FeatcostError(f"There is no job history at {path}. `pipelines.jobs` is relative to the repo.")
    try:
        raw = read_file(path, [name for field in _REQUIRED for name in _COLUMNS[field]], "job history")
    except NoHeaderError:
        raise FeatcostError(f"The job history {path} has no header that featcost knows. {_FIX}") from None
    raw = with_row_numbers(raw, path).dropna(how="all").rename(columns=fold)
    raw = raw.loc[:, ~raw.columns.duplicated()]
    parts = [f"destination_table.{part}_id" for part in ("project", "dataset", "table")]
    if set(parts) <= set(raw):  # The console spreads a record over columns.
        project, dataset, table = (trimmed_text(raw[part]) for part in parts)
        raw["destination_table"] = project + "." + dataset + "." + table

    def column(field: str) -> pd.Series:
        """Return a field's column under any vendor's name: null if it is missing, unless that must raise."""
        name = next((name for name in _COLUMNS.get(field, [field]) if name in raw), None)
        if not name and field in _REQUIRED:
            names = " or ".join(_COLUMNS[field][:2])
            raise FeatcostError(f"The job history {path} has no column {names}. {_FIX}")
        return raw[name] if name else pd.Series(None, raw.index, TEXT, field)

    def amounts(field: str) -> pd.Series:
        parsed = parse_numbers(column(field), None).astype(float).fillna(0)
        refuse_cells(column(field), ~np.isfinite(parsed) | (parsed < 0), "that is no amount of work.")
        return parsed

    time, cost = parse_times(column("time"), None), amounts("cost")
    refuse_cells(column("time"), time.isna(), "every job needs one.")
    is_snowflake = column("cost").name == "credits_attributed_compute"
    # Under a reservation, BigQuery bills for slots and not for bytes.
    is_reserved = trimmed_text(column("reservation_id")).notna() & ("total_slot_ms" in raw)
    is_marked = trimmed_text(column("is_routine").astype(TEXT)).str.lower().isin(["true", "1"])
    rows = pd.DataFrame(
        {
            "time": time,
            "user": trimmed_text(column("user")).fillna("an unnamed account"),
            "statement": trimmed_text(column("statement")).fillna("").str.upper(),
            "writes": _tables(column("writes")),
            "reads": _tables(column("reads")),
            "bytes": cost * (~is_reserved & (not is_snowflake)),
            "slot_hours": amounts("total_slot_ms") * is_reserved / 3.6e6,
            "credits": cost * is_snowflake,
            "is_routine": is_marked | column("text").fillna("").map(re.compile(ROUTINE).search).notna(),
        }
    )
    ids = trimmed_text(column("id").astype(TEXT))
    # A script's row repeats the cost of its statements, and two exports that were joined may overlap.
    rows = rows[(rows["statement"] != "SCRIPT") & ~(ids.notna() & ids.duplicated())]
    if rows.empty:
        raise FeatcostError(f"The job history {path} has no jobs. {_FIX}")
    return rows


def _tables(cells: pd.Series) -> pd.Series:
    """Parse each cell, be it a list, JSON or plain names, into the tables that it names."""

    @cache
    def in_text(cell: str) -> tuple[str, ...] | None:
        """Return the tables in a cell of text, or None if it cannot be parsed."""
        try:
            is_json = cell.lstrip().startswith(("[", "{", "null"))
            return tuple(_names(json.loads(cell) if is_json else re.split(r"[,;\s]+", cell)))
        except ValueError:
            return None

    tables = [in_text(cell) if isinstance(cell, str) else tuple(_names(cell)) for cell in cells]
    names = pd.Series(tables, cells.index, object)
    refuse_cells(cells, names.isna(), "that is not JSON. A spreadsheet may have cut it short.")
    return names


def _names(value: Any) -> Iterator[str]:
    """Yield the tables in a vendor's record or list, without stages, functions and cached results."""
    if isinstance(value, str):
        # BigQuery keeps the result of a plain query in a hidden dataset, whose name starts with `_`.
        if "." in value and not value.split(".")[-2].startswith("_"):
            yield value
    elif isinstance(value, Mapping):
        record = {key.lower().replace("_", ""): item for key, item in value.items()}
        if record.get("tableid"):
            yield from _names(
                ".".join(str(record.get(f"{part}id")) for part in ("project", "dataset", "table"))
            )
        elif re.search("(?i)table|view|stream", str(record.get("objectdomain", "table"))):
            yield from _names(record.get("objectname") or record.get("referencedtables"))
    elif isinstance(value, list | np.ndarray):
        for item in value:
            yield from _names(item)
