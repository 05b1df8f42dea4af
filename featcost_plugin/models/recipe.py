"""How to train a saved model again: an unfitted copy of it, and the frame of columns that it takes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featcost_plugin.models.boosters import (
    LIBRARIES,
    booster_columns,
    category_positions,
    library_of,
    unfitted_booster,
)
from featcost_plugin.models.matching import normalised

# Where one of these is set, the estimator depends on the number or the positions of its columns.
_PER_COLUMN = {
    *("monotonic_cst", "monotone_constraints", "monotone_constraint", "mc", "interaction_cst"),
    *("interaction_constraints", "feature_types", "feature_weights", "feature_contri", "ignored_features"),
    *("categorical_features", "categorical_feature", "cat_features", "text_features", "embedding_features"),
    *("categories", "n_components", "k", "n_features_to_select", "func", "transformer_weights"),
}


@dataclass(frozen=True)
class Layout:
    """The table that a saved model takes."""

    columns: Mapping[str, str | None] | None = None
    """The model's name for each column, in order, with where it comes from: a `view:column`, an alias's
    `alias__column` or a label column. None there is a column of zeros. With no mapping, all columns go in."""
    label_columns: tuple[str, ...] = ()
    """Which of those sources are columns of the labels."""
    is_named: bool = True
    """False if it was trained on an array."""
    categories: tuple[str, ...] = ()
    library: str | None = None
    """That of its booster, which says what a category looks like."""
    classes: tuple[Any, ...] = ()
    """A classifier's own label for each of the audit's class codes."""

    def frame(self, values: Mapping[str, pd.Series], levels: dict[str, pd.Index]) -> Any:
        """Arrange columns as the model takes them. `levels` keeps the categories of the first call."""
        assert self.columns is not None
        index = next(iter(values.values())).index
        frame = pd.DataFrame(
            {
                name: self._typed(name, values[source], levels) if source and source in values else 0.0
                for name, source in self.columns.items()
            },
            index,
        )
        return frame if self.is_named or self.categories else frame.to_numpy()

    def _typed(self, name: str, column: pd.Series, levels: dict[str, pd.Index]) -> Any:
        """Give a column the type that the model's library expects, with the same categories on every call."""
        if name not in self.categories:
            is_truth = self.library and pd.api.types.infer_dtype(column) == "boolean"
            return column.astype(float) if is_truth else column  # With nulls, booleans arrive as objects.
        # Whole numbers arrive as floats wherever some are null, and must be the same categories either way.
        column = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
        column = column.convert_dtypes()
        if self.library == "catboost":
            return column.astype("string").fillna("None").astype(object)
        if not pd.api.types.is_integer_dtype(column):
            column = column.astype("string")
        known = levels.setdefault(name, pd.Index(sorted(column.dropna().unique().tolist())))
        return pd.Categorical.from_codes(known.get_indexer(column.astype(object)), known)


@dataclass(frozen=True)
class Recipe:
    """A saved model, ready to be trained on other rows and fewer columns."""

    source: str
    estimator: Any = field(repr=False)
    layout: Layout

    def without(self, dropped: Collection[str]) -> "Recipe":
        """Return the recipe that lacks these columns, as the team would retrain it.

        Where the estimator counts on their positions, it is returned as it is, and gets them as constants.
        That is the same for most models, but not for a forest, which draws a number of columns at each split.
        """
        columns = self.layout.columns or {}
        gone = {name for name, source in columns.items() if source in dropped}
        if not gone or (estimator := _without_columns(self.estimator, gone, [*columns])) is None:
            return self
        kept = {name: source for name, source in columns.items() if name not in gone}
        return replace(self, estimator=estimator, layout=replace(self.layout, columns=kept))


def parts_of(model: Any) -> Iterator[Any]:
    """Yield an estimator and each estimator among its parameters, at any depth."""
    yield model
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    yield from (value for value in parameters.values() if hasattr(value, "fit"))


def last_step(model: Any) -> Any:
    """Return the fitted estimator that makes the predictions, inside any pipeline or search."""
    inner = vars(model).get("best_estimator_") or vars(model).get("regressor_")
    if inner is None and hasattr(model, "steps"):
        inner = model.steps[-1][1]
    return model if inner is None else last_step(inner)


def category_names(model: Any, names: list[str]) -> tuple[str, ...]:
    """Return which of a fitted model's input columns its last step takes as categories."""
    last = last_step(model)
    if library_of(last):
        (inner, is_named), positions = booster_columns(last), category_positions(last)
    else:  # scikit-learn's own booster
        inner, is_named = [*getattr(last, "feature_names_in_", ())], hasattr(last, "feature_names_in_")
        positions = np.flatnonzero(getattr(last, "is_categorical_", ())).tolist()
    if last is vars(model).get("best_estimator_", model):
        return tuple(names[position] for position in positions)
    # Behind other steps, a column is known by its name, to which a ColumnTransformer adds a prefix.
    passed = {normalised(inner[position]) for position in positions if is_named}
    passed |= {name.partition("__")[2] for name in passed}
    return tuple(name for name in names if normalised(name) in passed)


def encoded_names(model: Any) -> frozenset[str]:
    """Return the columns that a fitted pipeline's first step hands to an encoder of categories."""
    model = vars(model).get("best_estimator_", model)
    first = model.steps[0][1] if hasattr(model, "steps") else None
    return frozenset(
        name
        for step in getattr(first, "named_transformers_", {}).values()
        if any(type(part).__name__.endswith("Encoder") for part in parts_of(step))
        for name in getattr(step, "feature_names_in_", ())
    )


def unfitted(model: Any) -> Any:
    """Return a copy of a fitted model that has learned nothing, and trains as it did.

    Raises TypeError unless it is a scikit-learn estimator all of whose parts would be trained again.
    """
    from sklearn.base import clone
    from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
    from sklearn.pipeline import Pipeline

    if model is None or isinstance(model, str):  # A step may be "passthrough".
        return model
    if "best_estimator_" in vars(model):  # The parameters that a search chose are the deployed ones.
        return unfitted(model.best_estimator_)
    if library_of(model):
        return unfitted_booster(model)[0]
    if isinstance(model, Pipeline):
        return type(model)([(name, unfitted(step)) for name, step in model.steps])
    if not hasattr(model, "get_params"):
        raise TypeError(f"{type(model).__name__} is not a scikit-learn estimator")
    if any(
        type(part).__name__ == "FrozenEstimator" or vars(part).get("cv") == "prefit"
        for part in parts_of(model)
    ):
        raise TypeError("a part of it was trained beforehand, and would not be trained again")
    copy = clone(model)
    if isinstance(model, TransformedTargetRegressor):
        copy.regressor = unfitted(model.regressor_)
    if isinstance(model, ColumnTransformer):
        copy.transformers = list(_as_fitted(model))
    # The rows of a refit may lack a rare category that the team's own training rows had.
    if type(model).__name__ == "OneHotEncoder" and model.handle_unknown == "error":
        copy.handle_unknown = "ignore"
    if type(model).__name__ == "OrdinalEncoder" and model.handle_unknown == "error":
        copy.handle_unknown, copy.unknown_value = "use_encoded_value", -1
    return copy


def _as_fitted(transformer: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield a ColumnTransformer's steps, each with the very columns that it was given in training.

    A selector by type would pass over a column that Feast returns in another type, which would look useless.
    """
    names = getattr(transformer, "feature_names_in_", None)
    for name, step, selection in transformer.transformers:
        positions = transformer._transformer_to_input_indices[name]
        if names is not None and (step == "drop" or not positions):
            continue
        columns = positions if names is None else [str(names[position]) for position in positions]
        fitted = step if isinstance(step, str) else transformer.named_transformers_[name]
        yield name, unfitted(fitted), columns[0] if np.isscalar(selection) else columns


def _without_columns(estimator: Any, gone: set[str], names: list[str]) -> Any:
    """Return the estimator for a table that lacks these columns, or None if it could not take one."""
    from sklearn.base import clone
    from sklearn.compose import ColumnTransformer

    if library_of(estimator) == "catboost" and (categories := estimator.get_params().get("cat_features")):
        kept = [name for name in names if name not in gone]
        moved = tuple(kept.index(names[position]) for position in categories if names[position] in kept)
        rest = {key: value for key, value in estimator.get_params().items() if key != "cat_features"}
        if _counts_columns(type(estimator)(**rest)):
            return None
        return type(estimator)(**rest, cat_features=moved or None)
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else None
    parts = list(parts_of(estimator))
    if any(
        _counts_columns(part) or (isinstance(part, ColumnTransformer) and part is not first) for part in parts
    ):
        return None
    if not isinstance(first, ColumnTransformer):
        return estimator
    selections = [
        (name, step, np.atleast_1d(columns).tolist(), columns) for name, step, columns in first.transformers
    ]
    if not all(isinstance(column, str) for _, _, listed, _ in selections for column in listed):
        return None
    pruned = clone(estimator)
    pruned.steps[0][1].transformers = [
        (name, step, columns if isinstance(columns, str) else kept)
        for name, step, listed, columns in selections
        if (kept := [column for column in listed if column not in gone])
    ]
    return pruned


def _counts_columns(part: Any) -> bool:
    """Return whether an estimator may depend on having each of its columns, as any of the team's own may."""
    if type(part).__module__.partition(".")[0] not in ("sklearn", *LIBRARIES):
        return True
    parameters = part.get_params(deep=False)
    is_set = (
        value is not None and not (isinstance(value, str) and value in ("auto", "from_dtype", "warn"))
        for key, value in parameters.items()
        if key in _PER_COLUMN
    )
    return any(is_set) or type(parameters.get("max_features")) is int
