"""Encode a model's joined views, and the label columns that it may read, as features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.models import AuditSettings
from featcost_plugin.dataset.arrow import is_number
from featcost_plugin.dataset.encode import Encoded, Feature, Placement, UnreadableError, encode, same_text
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.dataset.label_arrays import LabelArrays
from featcost_plugin.dataset.leaks import find_leaks
from featcost_plugin.dataset.lookups import LookupPlan
from featcost_plugin.dataset.packed import is_packed, unpack
from featcost_plugin.dataset.rhythm import worst_served
from featcost_plugin.dataset.splits import Splits
from featcost_plugin.errors import FeatcostError


@dataclass(frozen=True)
class EncodedView:
    """The features that one view's columns were turned into."""

    features: list[Feature]
    comparisons: list[tuple[str, Feature]]  # whether a column's text equals that of the named label column
    unencoded: list[FeatureRef]  # the columns that the model's learner cannot read


@dataclass(frozen=True)
class FeatureEncoder:
    """Makes the features of one model."""

    settings: AuditSettings
    labels: LabelArrays
    splits: Splits
    lookups: LookupPlan
    label_columns: Mapping[str, pa.ChunkedArray]

    def encode_view(self, joined: Joined, alias: str | None) -> EncodedView:
        """Encode each column of a view, at the labels' times and at every age that was looked up."""
        positions, place = self._place_view(joined)
        lookups, encoded = self.lookups, EncodedView([], [], [])
        oldest = {age: self._aged_rows(joined, positions, age) for age in lookups.aged}

        def with_stale_rows(feature: Feature) -> Feature:
            """Return the feature with the row that each slower schedule would serve each label, at worst."""
            stale = dict(oldest)
            for interval, part in lookups.within.items():
                asked = part.start + np.flatnonzero(~self._before_history(joined, part))
                sampled, served, run_times = lookups.rows[asked], positions[asked], lookups.times[asked]
                stale[interval] = worst_served(
                    feature.values, oldest[interval], sampled, served, run_times, interval
                )
            return replace(feature, stale=stale)

        for name, column in zip(joined.values.column_names, joined.values.columns, strict=True):
            try:
                feature = with_stale_rows(self._encode(joined.view, name, column, place))
            except UnreadableError:
                encoded.unencoded.append(FeatureRef(joined.view, name))
                continue
            encoded.features.append(replace(feature, heading=f"{alias or joined.view}__{name}"))
            for other, values in self.label_columns.items():
                if not self.settings.has_own_model and (same := same_text(column, values, place)):
                    compared = replace(feature, values=same.values, categorical=False, levels=None)
                    encoded.comparisons.append((other, compared))
        return encoded

    def encode_inputs(self, view_features: list[Feature]) -> list[Feature]:
        """Encode the label columns that `inputs` names or, where it is unset, those that may be read.

        Raises if a named input has a type that the built-in learners cannot read.
        """
        are_named, features = self.settings.inputs is not None, []
        place = self._place(np.arange(len(self.labels)), np.arange(len(self.labels)))
        for name, column in self.label_columns.items():
            try:
                features.append(self._encode(None, name, column, place))
            except UnreadableError as reason:
                if are_named:
                    raise FeatcostError(
                        f"The input {name} holds {reason}, which the built-in learners cannot read. "
                        "Set `estimator` to the model's own pipeline."
                    ) from None
        if are_named:
            return features
        # A copy of the target, or of a view's column, would make the trial with these columns pass anything.
        copies = {
            name for name, leak in find_leaks(self.labels, features).items() if leak.code == "target_copy"
        }
        return [
            feature
            for feature in features
            if feature.name not in copies and self._adds_information(feature, view_features)
        ]

    def _adds_information(self, feature: Feature, view_features: list[Feature]) -> bool:
        """Return whether a label column varies, and is not a view's column as a saved dataset repeats it."""
        if not isinstance(feature.values, np.ndarray):
            return True
        values = np.nan_to_num(feature.values[: len(self.labels)])
        namesakes = (
            candidate.values
            for candidate in view_features
            if feature.column in (candidate.column, candidate.heading)
        )
        return bool(np.ptp(values, axis=0).any()) and not any(
            isinstance(other, np.ndarray) and np.array_equal(values, np.nan_to_num(other[: len(values)]))
            for other in namesakes
        )

    def _encode(self, view: str | None, name: str, column: pa.ChunkedArray, place: Placement) -> Feature:
        """Encode one column. For a team's own or saved model, also keep its raw values, readable or not."""
        has_own_model = self.settings.has_own_model
        is_category = str(FeatureRef(view, name) if view else name) in (self.settings.categorical or ())
        try:
            encoded, is_opaque = encode(column, place, is_category), False
        except UnreadableError:
            if not has_own_model:
                raise
            encoded, is_opaque = Encoded(np.zeros((len(place.index), 1), np.float32)), True
        feature = Feature(view, name, name, encoded.values, encoded.categorical, encoded.levels)
        return (
            replace(feature, raw=unpack(column), index=place.index, is_opaque=is_opaque)
            if has_own_model or self.settings.saved_model
            else feature
        )

    def _place(self, index: np.ndarray, rows: np.ndarray) -> Placement:
        """Return which retrieved value and label row each row of a feature has, plus a last row for null."""
        rows, horizon = np.append(rows, len(self.labels) - 1), np.timedelta64(self.settings.horizon)
        return Placement(np.append(index, -1), rows, self.labels, self.splits.choosing, horizon)

    def _place_view(self, joined: Joined) -> tuple[np.ndarray, Placement]:
        """Return the row of the features that holds each lookup's values, and where those rows come from.

        An earlier number that some row holds already is not held again. Text and times are, since they are
        encoded as seen from their label's row.
        """
        count, holder = len(self.labels), np.arange(len(self.lookups.rows))
        types = [getattr(kind, "value_type", kind) for kind in joined.values.schema.types]
        if all(is_number(kind) or is_packed(kind) for kind in types):
            first = np.full(len(joined.values) + 1, len(holder))
            np.minimum.at(first, joined.index, holder)
            holder[count:] = first[joined.index[count:]]
        is_held = holder == np.arange(len(holder))
        positions = (is_held.cumsum() - 1)[holder].astype(np.int32)
        return positions, self._place(joined.index[is_held], self.lookups.rows[is_held])

    def _aged_rows(self, joined: Joined, positions: np.ndarray, age: timedelta) -> np.ndarray:
        """Return the feature's rows that hold each sampled label's values as they were `age` earlier.

        Where that is before the view's first value, a label outside the test keeps its fresh values.
        """
        part = self.lookups.aged[age]
        rows = self.lookups.rows[part]
        stays_fresh = self._before_history(joined, part) & ~np.isin(rows, self.splits.test, kind="table")
        return np.where(stays_fresh, positions[rows], positions[part])

    def _before_history(self, joined: Joined, part: slice) -> np.ndarray:
        """Return which of these lookups come before the view's first value."""
        times = self.lookups.times
        return times[part] < times[part][joined.has_value[part]].min(initial=times[0])
