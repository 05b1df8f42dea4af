"""What a point-in-time join hands to the audit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.dataset.arrow import is_list
from featcost_plugin.dataset.packed import unpack_table
from featcost_plugin.verdict.finding import Finding

NEGLIGIBLE = 0.005  # of the rows


@dataclass(frozen=True)
class Joined:
    """A view's rows, and which of them each asked row got. A wide row that many labels share is held once."""

    view: str
    values: pa.Table  # in which a list that is mostly zeros may be packed
    index: np.ndarray  # into `values`; -1 where the join found nothing
    parents: tuple["Joined", ...] = ()  # of an on-demand view
    doubts: tuple[Finding, ...] = ()  # why these may not be the served values; `vouch` settles them
    keys: pd.DataFrame | None = None  # the view's join keys for each asked row; None for an on-demand view
    written: np.ndarray | None = None  # the event time of each asked row's source row; NaT for a miss
    created: np.ndarray | None = None  # likewise its created time, where the source has one
    without_ttl: "Joined | None" = None  # what the online store serves, where the ttl hides some of it here
    without_late_rows: "Joined | None" = None  # what was known before backfills; its doubt names them
    other_readings: tuple["Joined", ...] = ()  # of its windows or code, which may be served; each has a doubt

    @cached_property
    def has_value(self) -> np.ndarray:
        """For each asked row, whether any column has a value."""
        filled = np.zeros(len(self.values) + 1, bool)
        for column in self.values.columns:
            filled[:-1] |= ~np.asarray(column.is_null(nan_is_null=True))
        return filled[self.index]

    def alternatives(self, label_count: int) -> Iterator[tuple[Finding, "Joined"]]:
        """Yield each other set of values that the model may be served, paired with the finding that says why.

        They are the values past the ttl, those without late rows, and other readings of its windows or code.
        """
        if self.without_ttl and (skew := self.ttl_skew(label_count)):
            yield skew, self.without_ttl
        for other in filter(None, (self.without_late_rows, *self.other_readings)):
            yield from ((doubt, other) for doubt in other.doubts[:1])

    def meets_any_row(self, label_count: int) -> bool:
        """Return whether any label is known to have met a row of the source, even a row of nulls."""
        is_dated = self.written is not None and not np.isnat(self.written[:label_count]).all()
        return is_dated or bool(self.has_value[:label_count].any())

    def ttl_skew(self, label_count: int) -> Finding | None:
        """Return a finding if the ttl hides served values from the labels, which are the first asked rows."""
        if self.without_ttl is None:
            return None
        if self.parents:  # Its code may fill nulls in, so only a parent shows what is hidden.
            return next(filter(None, (parent.ttl_skew(label_count) for parent in self.parents)), None)
        trained, served = (
            float(joined.has_value[:label_count].mean()) for joined in (self, self.without_ttl)
        )
        if served - trained <= NEGLIGIBLE * trained:
            return None
        return Finding("ttl_skew", view=self.view, share=served - trained)

    @property
    def row_bytes(self) -> float:
        """The bytes of one row of values with its lists unpacked, estimated from 200 rows."""
        sample = unpack_table(self.values.slice(len(self.values) // 2, 200))
        return sample.nbytes / max(len(sample), 1)

    def aligned(self) -> pa.Table:
        """Return a table with one row for each asked row, null where the join found nothing."""
        return unpack_table(self.values.take(pa.array(self.index, mask=self.index < 0)))

    def values_at(self, rows: np.ndarray) -> pa.Table:
        """Return the values at these asked rows, each of which must have found a match."""
        positions, index = np.unique(self.index[rows], return_inverse=True)
        wanted = np.zeros(len(self.values), bool)
        wanted[positions] = True
        return unpack_table(self.values.filter(wanted).take(index))


def differ(first: pa.Table, second: pa.Table) -> np.ndarray:
    """Return, for each row, whether any column differs. Two nulls do not, nor sums in another order."""
    same = np.ones(len(first), bool)
    for one, other in zip(first.columns, second.columns, strict=True):
        if pa.types.is_nested(getattr(one.type, "storage_type", one.type)):
            other = other.cast(one.type) if is_list(one.type) else other  # An unpacked list is a plain one.
            same &= np.array([a == b for a, b in zip(one, other, strict=True)], bool)
        else:
            one, other = np.asarray(one.to_pandas()), np.asarray(other.to_pandas())
            are_floats = one.dtype.kind == other.dtype.kind == "f"
            equal = np.isclose(one, other, rtol=1e-12, atol=0) if are_floats else one == other
            same &= equal | (pd.isna(one) & pd.isna(other))
    return ~same
