"""What it means to look a view's rows up for any keys and times, and how to do so in Parquet files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from feast import FeatureStore

from featcost_plugin.dataset.joined import NEGLIGIBLE, Joined
from featcost_plugin.errors import OutageError
from featcost_plugin.registry.catalog import Input
from featcost_plugin.stores.declared_types import as_declared
from featcost_plugin.stores.joining import asof
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.parquet import ParquetSource, open_dataset
from featcost_plugin.verdict.finding import Finding


class Lookup(Protocol):
    """A point-in-time join of one view, to be run for any keys and times."""

    def __call__(self, spine: Spine, filter_by_created_timestamp: bool = False) -> Joined:
        """Return each key's latest row by its time, optionally among the rows created by then."""

    def may_have_late_rows(self, latest: Joined, spine: Spine, share: float) -> bool:
        """Return whether filtering by created time may change over this share of the rows in `latest`."""

    def null_key_or_time_share(self, spine: Spine) -> float:
        """Return the share of the source's rows within the spine's reach that lack a key or a time."""

    def with_ttl(self, ttl: timedelta | None) -> "Lookup":
        """Return the lookup that the view would have with this ttl."""


def declared_types(definition: Any) -> dict[str, str]:
    """Return Feast's name for the type of each feature of one of its views."""
    return {feature.name: str(feature.dtype) for feature in definition.features}


@dataclass(frozen=True)
class ParquetLookup:
    """Looks rows up in Parquet files, with featcost's own join."""

    read: Input
    source: ParquetSource
    ttl: timedelta | None
    types: Mapping[str, str]
    match: Callable[[ParquetSource, Spine, timedelta | None], asof.Matches] = field(
        default_factory=lambda: lru_cache(1)(asof.match)
    )

    @classmethod
    def of(cls, store: FeatureStore, read: Input, definition: Any) -> "ParquetLookup":
        """Open the Parquet files of a view's batch source, and raise an outage if there are none."""
        declared = definition.batch_source
        dataset = open_dataset(declared, store.repo_path)
        if not dataset.files:
            raise OutageError(f"there is no file in {declared.path}")
        return cls(read, ParquetSource.of(dataset, declared), definition.ttl, declared_types(definition))

    def __call__(self, spine: Spine, filter_by_created_timestamp: bool = False) -> Joined:
        """Join each key to its latest row in the Parquet files, and raise if they change meanwhile."""
        view, source = self.read.view, self.source
        with source.unchanged():
            matches = self.match(source, spine, self.ttl)
            match = matches.created_by_then if filter_by_created_timestamp else matches.latest
            values, index = asof.take(source, self.read.columns, match.position)
        return Joined(
            view,
            as_declared(view, values, self.types),
            index,
            doubts=lacking_parts(source, self.read.columns, match.position),
            written=match.written,
            created=match.created if source.created else None,
        )

    def may_have_late_rows(self, latest: Joined, spine: Spine, share: float) -> bool:
        """Return whether filtering by created time gives another row for more than this share of keys."""
        matches = self.match(self.source, spine, self.ttl)
        then, now = matches.created_by_then.position, matches.latest.position
        return ((then >= 0) & (then != now)).mean() > share

    def null_key_or_time_share(self, spine: Spine) -> float:
        """Return the share of the files' rows within the spine's reach that lack a key or a time."""
        return self.match(self.source, spine, self.ttl).null_key_or_time_share

    def with_ttl(self, ttl: timedelta | None) -> "ParquetLookup":
        """Return a lookup of the same files under this ttl."""
        return replace(self, ttl=ttl)


def lacking_parts(
    source: ParquetSource, columns: Iterable[str], positions: np.ndarray
) -> tuple[Finding, ...]:
    """Return a finding for each column that the Parquet files of more than a few of these rows lack."""
    doubts = []
    for name in columns:
        lacking = source.parts.lacks(source.stored(name), positions[positions >= 0])
        if (share := lacking.sum() / max(len(positions), 1)) > NEGLIGIBLE:
            doubts.append(Finding("part_lacks_column", detail=name, share=share))
    return tuple(doubts)
