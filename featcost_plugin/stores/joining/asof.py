"""Feast's point-in-time join for local parquet sources, without its cross product.

Feast's file and DuckDB stores pair every label with every row of its entity and then filter. This sorts
instead. Property tests hold the answers equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featcost_plugin.dataset.arrow import decoded, is_integer_or_float, is_text
from featcost_plugin.dataset.limits import check_size
from featcost_plugin.dataset.packed import SPARSE_BELOW, is_sparse, pack
from featcost_plugin.errors import FeatcostError
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.parquet import NEVER, ParquetSource, microseconds

FEWEST_ROWS = 100  # to judge the width of a list column by
_FOREVER = 2**61  # microseconds: longer than any ttl, and safe to subtract from a time


@dataclass(frozen=True)
class Match:
    """For each asked row, its position in the source (or -1) and that row's event and created times."""

    position: np.ndarray
    written: np.ndarray
    created: np.ndarray


@dataclass(frozen=True)
class Matches:
    latest: Match
    created_by_then: Match
    """Among the rows created by the asked time, where the source says when that was."""
    null_key_or_time_share: float
    """The share of the source's rows that nothing can match, since a key or the time is null."""


def match(source: ParquetSource, spine: Spine, ttl: timedelta | None) -> Matches:
    """Return the position and times of each asked key's latest row at its time, within the ttl.

    It gives both the latest row and the latest that was created by then. Of two rows with one time, the one
    created last wins.
    """
    keys, asked = spine.keys, spine.times.astype("datetime64[us]").view("int64")
    reach = ttl // timedelta(microseconds=1) if ttl else _FOREVER
    (written, created, position), row_keys = _candidates(source, list(keys), asked.min() - reach, asked.max())
    is_unmatchable = written == NEVER
    for name in keys:
        is_unmatchable |= np.asarray(row_keys[name].is_null(nan_is_null=True))
    asked_key, key = key_codes(spine, row_keys)
    order = np.flatnonzero((key >= 0) & ~is_unmatchable)
    order = order[np.lexsort([created[order], written[order]] if source.created else [written[order]])]
    # From here on a row goes by its rank in that order. The last, -1, is no row.
    key, position = key[order], np.append(position[order], -1)
    written, created = np.append(written[order], NEVER), np.append(created[order], NEVER)

    def matched(rank: np.ndarray) -> Match:
        rank = np.where(written[rank] >= asked - reach, rank, -1)
        return Match(position[rank], written[rank].view("M8[us]"), created[rank].view("M8[us]"))

    created_by_then = newest = matched(_last_by(key, written[:-1], asked_key, asked))
    if source.created:
        dated = np.flatnonzero(created != NEVER)
        known = np.maximum(written, created)
        dated = dated[np.argsort(known[dated], kind="stable")]
        best = np.append(pd.Series(dated).groupby(key[dated]).cummax(), -1)
        created_by_then = matched(best[_last_by(key[dated], known[dated], asked_key, asked)])
    return Matches(newest, created_by_then, is_unmatchable.sum() / max(len(is_unmatchable), 1))


def _last_by(key: np.ndarray, time: np.ndarray, asked_key: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return, of rows in order of time, each asked key's last one by its time, or -1.

    `merge_asof` does this in three times as long. Key and row make one number, so that one search finds both.
    """
    stride = len(key) + 1
    rows = np.append(-2 * stride, np.sort(key * stride + np.arange(len(key))))
    nearest = rows[np.searchsorted(rows, asked_key * stride + np.searchsorted(time, asked, "right")) - 1]
    row = nearest - asked_key * stride
    return np.where(row >= 0, row, -1)


def take(source: ParquetSource, columns: Sequence[str], positions: np.ndarray) -> tuple[pa.Table, np.ndarray]:
    """Return the source's rows at these positions, each once, and where each position is among them."""
    wanted = np.zeros(positions.max(initial=-1) + 2, bool)
    wanted[positions] = True
    wanted[-1] = False
    reader, batches, start = source.batches(columns), [], 0
    index = np.full(len(wanted), -1)
    kept, sizes = 0, ListSizes(len(positions), int(wanted.sum()))
    for batch in reader:
        if start >= len(wanted) - 1:
            break
        mask = wanted[start : min(start + len(batch), len(wanted) - 1)]
        # A batch that is mostly wanted stays whole: filtering would copy it to save little.
        whole = mask.sum() > len(batch) / 2
        offsets = np.arange(len(mask)) if whole else np.flatnonzero(mask)
        index[start + offsets] = kept + np.arange(len(offsets))
        rows = batch.slice(0, len(mask)) if whole else batch.take(offsets)
        sizes.add(rows)
        if not kept:
            packed = [is_sparse(column) for column in rows.columns]
        if len(rows):
            arrays = [
                pack(column) if is_packed else column
                for column, is_packed in zip(rows.columns, packed, strict=True)
            ]
            batches.append(pa.record_batch(arrays, rows.schema.names))
        kept, start = kept + len(offsets), start + len(batch)
    return pa.Table.from_batches(batches, None if batches else reader.schema), index[positions]


def _candidates(source: ParquetSource, keys: list[str], first: int, last: int) -> tuple[np.ndarray, pa.Table]:
    """Read the times, created times, positions and keys of the rows in this range or without a time."""
    reader = source.batches(list(dict.fromkeys([*keys, source.timestamp, *filter(None, [source.created])])))
    parts, batches, start = [np.empty((3, 0), np.int64)], [], 0
    for batch in reader:
        time = microseconds(batch[source.timestamp], source.timestamp)
        created = microseconds(batch[source.created], source.created) if source.created else time
        inside = np.flatnonzero((time >= first) & (time <= last) | (time == NEVER))
        parts.append(np.stack([time[inside], created[inside], start + inside]))
        batches.append(batch if len(inside) == len(batch) else batch.take(inside))
        start += len(batch)
    return np.hstack(parts), pa.Table.from_batches(batches, reader.schema)


def require_exact(keys: pd.Series, whose: str) -> None:
    """Raise if the keys are floats that are too large to tell one entity from the next."""
    if keys.dtype.kind == "f" and (keys.abs() >= 2.0 ** (np.finfo(keys.dtype).nmant + 1)).any():
        raise FeatcostError(
            f"{whose} are floats, too large to tell one entity from the next. Store them as integers or text"
        )


def key_codes(asked: Spine, stored: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return integer codes for the asked keys and for the stored keys, equal where they match.

    A null or unasked key is -1.
    """
    codes = np.zeros(len(asked) + len(stored), np.int64)
    for number, (name, asked_codes, levels) in enumerate(asked.factorized_keys):
        stored_keys = decoded(stored[name])
        if pa.types.is_floating(stored_keys.type):
            require_exact(floats := stored_keys.to_pandas(), f"its source's {name} values")
            stored_keys = pa.chunked_array([pa.array(floats)])  # NaN becomes null.
        wanted = levels
        if is_text(stored_keys.type):
            wanted = _respelled(wanted.cast(pa.string()), stored_keys)
        elif pa.types.is_string(wanted.type):
            wanted = wanted.cast(stored_keys.type)
        else:
            stored_keys = stored_keys.cast(wanted.type)
        # Two spellings of one key ("7" and "007" against integers) share the first one's number.
        asked_codes = np.append(np.asarray(pc.index_in(wanted, wanted)), -1)[asked_codes]
        column = np.concatenate([asked_codes, np.asarray(pc.index_in(stored_keys, wanted).fill_null(-1))])
        if number:
            valid = (codes >= 0) & (column >= 0)
            column = np.where(valid, pd.factorize(codes * len(levels) + column)[0], -1)
        codes = column
    return codes[: len(asked)], codes[len(asked) :]


def _respelled(wanted: pa.Array, stored: pa.ChunkedArray) -> pa.Array:
    """Return the wanted keys as the source spells them, such as "007" for "7", where that is unambiguous."""
    have = pc.unique(stored).drop_null().cast(pa.string())
    lost, spare = pc.invert(pc.is_in(wanted, have)), pc.invert(pc.is_in(have, wanted))
    if not pc.any(lost).as_py():
        return wanted

    def bare(keys: pa.Array) -> pd.Series:
        return pc.replace_substring_regex(keys, r"^0*(\d+?)(\.0)?$", r"\1").to_pandas()

    stored_bare, wanted_bare = bare(have), bare(wanted)
    alone = ~stored_bare.duplicated(keep=False) & np.asarray(spare)
    spelling = pd.Series(np.asarray(have)[alone], stored_bare[alone])
    respelled = wanted_bare.map(spelling).where(np.asarray(lost) & ~wanted_bare.duplicated(keep=False))
    return pc.coalesce(pa.array(respelled.astype(object), pa.string(), from_pandas=True), wanted)


@dataclass
class ListSizes:
    """Refuses list columns that are too wide, from their first rows and before the rest are read."""

    asked: int  # rows that the learner gets, for which a list that is mostly zeros is held sparse
    held: int  # distinct source rows, which are read whole
    _rows: int = 0
    _items: int = 0
    _nonzero: int = 0

    def add(self, rows: pa.RecordBatch | pa.Table) -> None:
        """Count the list items of more rows, and raise if all the rows would pass the limit on values."""
        self._rows += len(rows)
        for batch in pa.table(rows).to_batches():
            for column in batch.columns:
                column = getattr(column, "storage", column)
                if hasattr(column.type, "value_field"):
                    items = column.flatten()
                    self._items += len(items)
                    is_number = is_integer_or_float(items.type)
                    self._nonzero += int(np.count_nonzero(items)) if is_number else len(items)
        if self._items and self._rows >= FEWEST_ROWS:
            is_sparse = self._nonzero < SPARSE_BELOW * self._items
            check_size(self.asked, 0, (self._nonzero if is_sparse else self._items) / self._rows)
            check_size(self.held, 0, self._items / self._rows)
