"""The bytes that one entity takes in each online store, from the store's layout of Feast's records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from math import ceil
from statistics import fmean
from typing import NamedTuple

from featcost_plugin.pricing.measurements import Cell, Row, Sample, Words

SQLITE_PAGE = 4096
# Keys written in no order leave SQLite's index pages about 0.88 full, and text keys written in descending
# order far less. Which it will be depends on the offline store and on how its threads run.
SQLITE_INDEX_FILL = 0.81
POSTGRES_PAGE = 8192
POSTGRES_INDEX_FILL = 0.65  # Feast writes keys in no order, so pages split in half and slowly refill.
PENDING_LIST = 4 * 2**20  # gin_pending_list_limit
TOAST_THRESHOLD = 2032
TOAST_CHUNK = 1996
LISTPACK_FIELDS = 512
LISTPACK_VALUE = 64
DYNAMODB_ITEM_OVERHEAD = 100
WRITE_UNIT, READ_UNIT = 1024, 4096  # Bytes. DynamoDB rounds each request up to whole units.


class EntitySize(NamedTuple):
    """The mean size of one of a view's entities, in each store and in request units."""

    sample: Sample
    stored: Mapping[str, float]
    serialized: float
    write_units: float
    read_units: float
    shares: Mapping[str, float]
    """Each column's share of the bytes."""

    @classmethod
    def of(cls, sample: Sample, entities: int, project: str, view: str) -> "EntitySize":
        """Measure an entity's average size in an online store from a sample of rows."""
        sizes: Counter[str] = Counter()
        for row in sample.rows:
            for cell in row.cells:
                sizes[cell.name] += len(cell.name) + cell.value
        items, whole = list(map(_item_bytes, sample.rows)), sizes.total()
        return cls(
            sample,
            stored_bytes(sample, entities, project, view),
            fmean(row.key + sum(cell.value for cell in row.cells) for row in sample.rows),
            fmean(ceil(size / WRITE_UNIT) for size in items),
            fmean(ceil(size / READ_UNIT) for size in items),
            {name: size / whole for name, size in sizes.items()},
        )


def stored_bytes(sample: Sample, entities: int, project: str, view: str) -> dict[str, float]:
    """Return the mean bytes of an entity in each online store, by its `type` in feature_store.yaml."""
    redis = cache(lambda row: _redis(row, project, view))  # Most rows have the same sizes.
    return {
        "sqlite": _sqlite(sample),
        "postgres": _postgres(sample) + (_text_index(sample.words, entities) if sample.words else 0),
        "redis": fmean(map(redis, sample.rows)),
        "dynamodb": fmean(map(_item_bytes, sample.rows)) + DYNAMODB_ITEM_OVERHEAD,
    }


def _item_bytes(row: Row) -> int:
    """Size a DynamoDB item: a 32-character hash of the key, the time as text, and a map of features."""
    fixed = len("entity_id") + 32 + len("event_ts") + 25 + len("values") + 3
    return fixed + sum(1 + len(cell.name) + cell.value for cell in row.cells)


def _rounded_up(size: float, multiple: int) -> int:
    return ceil(size / multiple) * multiple


def _paged(records: Iterable[int], page: int, header: int) -> int:
    """Return the bytes of the pages that these records fill. One that does not fit starts a page."""
    full, used = 0, header
    for size in records:
        if used + size > page:
            full, used = full + page, header
        used += size
    return full + used


def _sqlite(sample: Sample) -> float:
    """Size an entity in SQLite: a row for each feature, and two indexes.

    https://www.sqlite.org/fileformat2.html#b_tree_pages
    """
    usable, least = SQLITE_PAGE - 4, 489
    cells, rest = [], 0.0
    for key, features in sample.rows:
        for name, value, text, _ in features:
            payload = 8 + key + len(name) + value + text + 4 * (1 + sample.has_created_time)
            local = payload
            if payload > SQLITE_PAGE - 35:
                local = least + (payload - least) % usable
                local = local if local <= SQLITE_PAGE - 35 else least
            cells.append(local + 6)
            rest += ceil((payload - local) / usable) * SQLITE_PAGE
            rest += ((key + len(name) + 9) + (key + 8)) / SQLITE_INDEX_FILL
    return (_paged(cells, SQLITE_PAGE, 8) + rest) / len(sample.rows)


def _varlena(size: int) -> int:
    """Return the bytes that PostgreSQL takes for a variable-length value, with its header."""
    return size + (1 if size < 127 else 4)


def _postgres(sample: Sample) -> float:
    """Size an entity in PostgreSQL: a row for each feature, and two indexes.

    https://www.postgresql.org/docs/current/storage-page-layout.html
    """
    tuples, chunks, index = [], list[int](), 0.0
    for key, cells in sample.rows:
        for cell in cells:
            in_table, moved, in_index = _postgres_row(key, cell, sample.has_created_time)
            tuples.append(in_table)
            chunks += moved
            index += in_index
        # The index on the key alone keeps it once, with a list of its rows.
        index += (
            _rounded_up(8 + _varlena(key), 8) + 4 + (_rounded_up(6 * len(cells), 8) if len(cells) > 1 else 0)
        )
    heap = _paged(tuples, POSTGRES_PAGE, 24) + _paged(chunks, POSTGRES_PAGE, 24)
    return (heap + index / POSTGRES_INDEX_FILL) / len(sample.rows)


@lru_cache(1024)
def _postgres_row(key: int, cell: Cell, has_created_time: bool) -> tuple[int, tuple[int, ...], int]:
    """Return the bytes of one feature's row, of each chunk that moves out, and of its index entry."""
    names = _varlena(key) + _varlena(len(cell.name))
    fixed = 24 + names + 8 * (1 + has_created_time)
    inline, moved = _toast(cell, TOAST_THRESHOLD - fixed)
    return _rounded_up(fixed + inline, 8) + 4, tuple(_chunks(moved)), _rounded_up(8 + names, 8) + 4


def _text_index(words: Words, entities: int) -> float:
    """Size an entity's words in a GIN index.

    It lists each word as it comes. Once that list is full, a common word shrinks to a pointer.
    """
    entry = _rounded_up(8 + _varlena(round(words.length)), 8) + 4
    if words.per_entity * entry * entities <= PENDING_LIST:
        return words.per_entity * entry
    merged = words.rare_share * (entry + 8) + (1 - words.rare_share) * 2
    return words.per_entity * merged / POSTGRES_INDEX_FILL + PENDING_LIST / entities


def _toast(cell: Cell, room: int) -> tuple[int, list[int]]:
    """Return the bytes that stay in the row, and the values that move out. Long ones are compressed."""
    kept, moved = [cell.value, *([cell.text] if cell.text else [])], []
    # LZ4 stands in for PostgreSQL's pglz, which spends 3 bytes on each 273 at best, and gives up under 25%.
    ratio = cell.compressed / max(cell.value, 1) + 3 / 273
    for n, size in enumerate(kept):
        if sum(map(_varlena, kept)) > room and ratio < 0.75:
            kept[n] = round(size * ratio) + 4
    for n, size in enumerate(kept):
        if sum(map(_varlena, kept)) > room:
            moved.append(size)
            kept[n] = 17
    return sum(map(_varlena, kept)), moved


def _chunks(values: Iterable[int]) -> Iterator[int]:
    """Yield the size of each chunk that values which moved out are cut into, as rows of another table."""
    for size in values:
        for start in range(0, size, TOAST_CHUNK):
            yield _rounded_up(36 + min(size - start, TOAST_CHUNK), 8) + 4


def _allocated(size: int) -> int:
    """Round a size up to one of jemalloc's classes, of which there are four to each doubling."""
    return _rounded_up(size, 8 if size <= 8 else max(16, 2 ** ((size - 1).bit_length() - 3)))


def _string(size: int) -> int:
    """Return the bytes that Redis allocates for a string of this size, with its header."""
    return _allocated(size + (2 if size < 32 else 4 if size < 256 else 6))


def _redis(row: Row, project: str, view: str) -> int:
    """Size an entity's hash in Redis: a 4-byte field for each feature, and one for the view's time."""
    fields = [(4, cell.value) for cell in row.cells] + [(len(f"_ts:{view}"), 6)]
    # The key's entry, its share of the buckets, its object and its name.
    key = 32 + 12 + 16 + _string(row.key + len(project))
    if len(fields) <= LISTPACK_FIELDS and max(map(max, fields)) <= LISTPACK_VALUE:
        return key + _allocated(7 + sum(name + value + 4 for name, value in fields))
    buckets = 8 * max(4, 2 ** (len(fields) - 1).bit_length())
    return key + 64 + buckets + sum(32 + _string(name) + _string(value) for name, value in fields)
