"""Compare what featcost joins with what the online store serves, for a sample of the labels' entities.

A served row carries its event time, so it is compared with the source as of then: being behind is no fault.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureStore, ValueType
from feast.feature_view import DUMMY_ENTITY_ID, DUMMY_ENTITY_VAL
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import feast_value_type_to_python_type

from featcost_plugin.dataset.joined import NEGLIGIBLE, Joined
from featcost_plugin.errors import OutageError, explained
from featcost_plugin.registry.catalog import Catalog, Input, View
from featcost_plugin.registry.feast_compat import columns_to_proto_values
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import downloads, values_only
from featcost_plugin.verdict.finding import Finding

MOST_DIFFERENT = 0.01  # of those that the online store has
ROUNDING = 1e-6  # relative, as from float64 to float32
RESIDUE = 1e-9  # what a running sum may keep of the events that it has subtracted
_TICK, _SECOND = np.timedelta64(1, "us"), np.timedelta64(1, "s")
_WIDEST_ZONE = np.timedelta64(14, "h")

Row = dict[str, Any]
Ask = Callable[[Spine, bool], Joined]  # as a `Lookup` is called
Attempt = tuple[Ask, np.ndarray, bool]
"""A lookup, a time for each sampled entity, and whether to filter by created time."""


@dataclass(frozen=True)
class Served:
    """What the online store holds for a sample of entities."""

    keys: pd.DataFrame
    at: np.ndarray  # each one's event time
    rows: dict[int, Row]  # by position in `keys`, for those that it has
    types: list[tuple[str, Any]]
    ttl: timedelta | None
    outage: Finding | None = None  # why there are no rows, if the store cannot be read

    def until(self, time: np.datetime64) -> "Served":
        """Return only the rows whose event time is at or before this time."""
        return replace(
            self, rows={number: row for number, row in self.rows.items() if self.at[number] <= time}
        )

    def drop_matches(
        self,
        different: dict[int, str],
        look_up: Ask,
        when: np.ndarray,
        filter_by_created_timestamp: bool = False,
    ) -> pd.DataFrame:
        """Take out of `different` each entity whose looked-up row is the served one.

        Returns the event time and the created time of each row that was looked up.
        """
        rows = np.array(list(different), int)
        if not len(rows):
            return pd.DataFrame({"written": self.at[:0], "created": self.at[:0]})
        joined = look_up(Spine(self.keys, when).take(rows), filter_by_created_timestamp)
        for number, row in zip(rows[joined.has_value], _as_served(joined, self.types), strict=True):
            wrong = [name for name, value in self.rows[number].items() if not _same(value, row.get(name))]
            different[number] = different[number] or "".join(wrong[:1])
            if not wrong:
                del different[number]
        return pd.DataFrame({"written": joined.written, "created": joined.created}, rows).astype("M8[us]")

    def equals(self, look_up: Ask) -> bool:
        """Return whether the online store holds the rows that are looked up, with no allowance made."""
        different = dict.fromkeys(self.rows, "")
        for when in (self.at + _SECOND - _TICK, self.at):
            self.drop_matches(different, look_up, when)
        return bool(self.rows) and len(different) <= MOST_DIFFERENT * len(self.rows)


def read_served(store: FeatureStore, catalog: Catalog, read: Input, definition: Any, spine: Spine) -> Served:
    """Read what the online store holds for a sample of the entities that the labels ask for."""
    view = catalog.views[read.view].at(read.version)
    sample = spine.sampled_entities
    is_served = view.online and view.kind != "label" and len(sample)
    answers, outage = [], None
    try:
        answers = _read_online(store, catalog, view, read, definition, sample) if is_served else []
    except OutageError as error:
        outage = _outage_finding(view, catalog, str(error))
    rows = {
        number: row for number, (_, values) in enumerate(answers) if (row := _non_null_values(values, read))
    }
    at = pd.to_datetime([time for time, _ in answers], utc=True).tz_localize(None).to_numpy("M8[us]")
    if view.ttl:  # A row that expired before the labels begin may have been purged from the source.
        expired = at + np.timedelta64(view.ttl) < spine.times.min()
        rows = {number: row for number, row in rows.items() if not expired[number]}
    types = [(feature.name, _compared_as(feature.dtype.to_value_type())) for feature in definition.features]
    return Served(sample, np.where(np.isnat(at), now(), at), rows, types, view.ttl, outage)


def _outage_finding(view: View, catalog: Catalog, why: str) -> Finding:
    """Return what an unreadable online store means for a view: little, if it only copies its source."""
    if view.kind != "batch" or view.aggregations or view.transformed:
        return Finding("served_unseen", detail=why)
    if places := catalog.online_writes.get(view.name):
        return Finding("written_online", names=tuple(places), detail=why)
    return Finding("online_unread", detail=why)


def served_age_limit(store: FeatureStore, catalog: Catalog, view: View, served: Served) -> timedelta | None:
    """Return how old a value the online store may serve, or None if there is no limit.

    Feast's online reads return a value that is older than the view's ttl, and only change its status.
    So the ttl is the limit only for a view that is not served, or in a store that deletes by it.
    """
    config = store.config.online_store
    if config is None or config.type == "scylladb" or not (served.rows or _is_fed(view, catalog)):
        return view.ttl
    # Redis keeps all the views of an entity under one key, which a write to any of them renews.
    is_renewed = config.type == "redis" and any(
        _is_fed(other, catalog) and other.name != view.name and other.keys.keys() == view.keys.keys()
        for other in catalog.views.values()
    )
    seconds = getattr(config, "key_ttl_seconds", None)
    return timedelta(seconds=seconds) if seconds and not is_renewed else None


def now() -> np.datetime64:
    """Return the present time in UTC, without a zone, as the spine's times are."""
    return np.datetime64(datetime.now(UTC).replace(tzinfo=None), "us")


def check_served(served: Served, look_up: Lookup, spine: Spine) -> Finding | None:
    """Return a finding if the online store's values are not the source's, and otherwise None.

    It allows for a source that lags behind the online store.
    """
    if downloads(look_up, False) and served.equals(values_only(look_up)):
        return None
    if not (mismatch := served_otherwise(served, look_up)):
        return None
    latest = look_up.with_ttl(None)(Spine(served.keys, np.maximum(served.at, now())))
    if latest.written is None or np.isnat(newest := np.fmax.reduce(latest.written)):
        return mismatch
    return served_otherwise(served.until(newest), look_up) or served_ahead(mismatch, newest, spine)


def served_ahead(mismatch: Finding, newest: np.datetime64, spine: Spine) -> Finding | None:
    """Return a finding, or None, for served rows that differ only in being newer than the whole source.

    It is None if hardly any label is that late, the mismatch itself if most are, and otherwise a suspicion of
    the later ones.

    It is nothing to the labels up to then, and makes the later ones suspect. If those are most, it stands.
    """
    later = (spine.times > newest).mean()
    if later <= NEGLIGIBLE:
        return None
    return mismatch if later > 0.5 else Finding("served_ahead", until=str(newest.astype("M8[D]")))


def served_otherwise(served: Served, look_up: Ask, also: Iterable[Attempt] = ()) -> Finding | None:
    """Return a finding if too many values in the online store differ from those looked up offline.

    Values that match one of the further lookups in `also` do not count as different.
    """
    if not served.rows:
        return None
    different = dict.fromkeys(served.rows, "")  # with a column that differs, where the source has the entity
    at, compare = served.at, partial(served.drop_matches, different, look_up)

    def excuse(entities: pd.Index) -> None:
        for number in entities:
            different.pop(number, None)

    then = compare(at + _SECOND - _TICK)  # Some stores keep whole seconds.
    compare(at)
    for other in also:
        served.drop_matches(different, *other)
    compare(at + _WIDEST_ZONE)  # Some write a UTC time as if it were local.
    if len(different) <= MOST_DIFFERENT * len(served.rows):  # What follows may take a download.
        return None
    for later in (np.maximum(at, now()), *([at + np.timedelta64(served.ttl)] if served.ttl else [])):
        # A table that keeps only its newest rows no longer has the one that is served.
        excuse(compare(later)["written"].dropna().index.intersection(then.index[then["written"].isna()]))
    # A correction may not have been materialized yet. The row that it corrects was known just before it.
    created = then["created"].reindex(range(len(at))).to_numpy()
    if not np.isnat(created[list(different)]).all():
        before = compare(np.fmax(created - _TICK, at), filter_by_created_timestamp=True)
        excuse(before.index[before["written"] >= at[before.index] + _SECOND])
    if len(different) <= MOST_DIFFERENT * len(served.rows):
        return None
    columns = list(different.values())
    return Finding(
        "served_otherwise", column=max(columns, key=columns.count), count=len(columns), total=len(served.rows)
    )


def _compared_as(declared: ValueType) -> ValueType:
    """Return the type to compare a feature in. Decimals are joined as floats."""
    return ValueType[declared.name.replace("DECIMAL", "DOUBLE")]


def _is_fed(view: View, catalog: Catalog) -> bool:
    """Return whether the registry or the code shows that values are written to the view's online store."""
    is_pushed = view.kind in ("push", "stream") or view.name in catalog.online_writes
    return view.online and (is_pushed or bool(view.materializations))


def _read_online(
    store: FeatureStore, catalog: Catalog, view: View, read: Input, definition: Any, sample: pd.DataFrame
) -> list[tuple[datetime | None, Any]]:
    """Read the entities through the provider, which counts no read and gives each row's event time.

    Raises `OutageError` if the online store is missing or unreadable.
    """
    config = store.config.online_store
    if config is None:
        return []
    is_sqlite = config.type == "sqlite" or config.type.endswith("SqliteOnlineStore")
    if is_sqlite and not Path(store.repo_path, config.path).is_file():  # Feast would create it.
        if _is_fed(view, catalog):
            raise OutageError(f"there is no file at {config.path}")
        return []
    # Any view can be written to directly, but a store that shows no sign of use may not exist.
    if not is_sqlite and not any(_is_fed(other, catalog) for other in catalog.views.values()):
        return []
    table = copy(definition)
    table.projection = copy(definition.projection)
    table.projection.version_tag = read.version
    entities = _entity_keys(definition, sample)
    step = 1 if config.type == "remote" else len(entities)  # A remote store gives one time for a whole batch.
    try:
        return [
            answer
            for start in range(0, len(entities), step)
            for answer in store.provider.online_read(
                store.config, table, entities[start : start + step], list(read.columns)
            )
        ]
    except Exception as error:  # Each store and driver raises its own kinds.
        logging.getLogger(__name__).debug("%s cannot be read online.", view.name, exc_info=True)
        if not _is_fed(view, catalog):
            return []
        raise OutageError(explained(error).rstrip(".")) from None


def _entity_keys(definition: Any, sample: pd.DataFrame) -> list[EntityKey]:
    """Convert each row of keys to Feast's `EntityKey`. A view with no entity gets the one dummy key."""
    if sample.columns.empty:
        return [EntityKey(join_keys=[DUMMY_ENTITY_ID], entity_values=[Value(string_val=DUMMY_ENTITY_VAL)])]
    types = [(key.name, key.dtype.to_value_type()) for key in definition.entity_columns]
    values = columns_to_proto_values(pa.RecordBatch.from_pandas(sample), types)
    return [EntityKey(join_keys=values, entity_values=row) for row in zip(*values.values(), strict=True)]


def _as_served(joined: Joined, types: list[tuple[str, Any]]) -> list[Row]:
    """Return the joined rows after the conversion that materialization puts them through."""
    rows: list[Row] = []
    for batch in (
        joined.values_at(np.flatnonzero(joined.has_value)).to_batches() if joined.has_value.any() else ()
    ):
        columns = columns_to_proto_values(batch, types, allow_missing=True)
        for row in zip(*columns.values(), strict=True):
            rows.append(dict(zip(columns, map(feast_value_type_to_python_type, row), strict=True)))
    return rows


def _non_null_values(values: dict[str, Value] | None, read: Input) -> Row:
    """Decode the served values that are not null. A null may only mean a column added since the last run."""
    row = {name: feast_value_type_to_python_type(value) for name, value in (values or {}).items()}
    return {name: value for name, value in row.items() if name in read.columns and not _is_null(value)}


def _is_null(value: Any) -> bool:
    """Return whether a value is None, NaN or an empty list."""
    return value is None or value != value or value == []


def _same(served: Any, joined: Any) -> bool:
    """Return whether a served value is the joined one, but for rounding."""
    if served == joined or (_is_null(served) and _is_null(joined)):
        return True
    if isinstance(served, set) and isinstance(joined, set):
        served, joined = sorted(served), sorted(joined)
    if isinstance(served, str) and isinstance(joined, str):
        # Feast writes the code 7 as 7.0 if some row has none.
        return bool(re.fullmatch(rf"{re.escape(joined)}\.0*", served)) and joined.lstrip("-").isdigit()
    if isinstance(served, Decimal):
        served = float(served)
    if isinstance(served, list) and isinstance(joined, list):
        return len(served) == len(joined) and all(map(_same, served, joined))
    if isinstance(served, dict) and isinstance(joined, dict):
        return all(_same(served.get(name), joined.get(name)) for name in served | joined)
    return isinstance(served, int | float) and isinstance(joined, int | float) and _is_close(served, joined)


def _is_close(one: float, other: float) -> bool:
    """Return whether two numbers, at least one of them a float, differ only by rounding."""
    return (isinstance(one, float) or isinstance(other, float)) and math.isclose(
        one, other, rel_tol=ROUNDING, abs_tol=RESIDUE
    )
