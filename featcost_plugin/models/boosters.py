"""Open the files of LightGBM, XGBoost and CatBoost, which hold data and no code."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from featcost_plugin.models.files import Format

LIBRARIES = ("lightgbm", "xgboost", "catboost")

# What describes the machine, the data or the run's end, and not the model.
_LIGHTGBM_SKIPS = re.compile(
    r"num_iterations|num_threads|num_class|metric|eval_at|verbosity|categorical_feature|\w*seed|"
    r"early_stopping\w+|device_type|gpu_\w+|tree_learner|\w*machine\w*|\w+_column|force_\w+_wise"
)
_XGBOOST_PARAMETERS = (
    *("learning_rate", "max_depth", "max_leaves", "grow_policy", "min_child_weight", "gamma", "max_bin"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode", "reg_alpha", "reg_lambda"),
    *("max_delta_step", "max_cat_to_onehot", "max_cat_threshold"),
    *("monotone_constraints", "interaction_constraints"),
)
_CATBOOST_SKIPS = re.compile(
    r"iterations|n_estimators|num_boost_round|num_trees|eta|od_\w+|early_stopping_rounds|use_best_model|"
    r"verbose\w*|silent|logging_level|train_dir|\w*snapshot\w*|task_type|devices|cat_features|class_names"
)


def open_booster(format: Format, content: bytes) -> Any:
    """Return the library's own object for a booster's file."""
    if format == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_str=content.decode())
    if format == "xgboost":
        import xgboost

        return xgboost.Booster(model_file=bytearray(content))
    import catboost

    with TemporaryDirectory() as folder:  # From bytes, CatBoost leaves the training parameters out.
        path = Path(folder, "model")
        path.write_bytes(content)
        return catboost.CatBoost().load_model(str(path), "json" if format == "catboost json" else "cbm")


def library_of(model: Any) -> str | None:
    """Return which of `LIBRARIES` a loaded model, or a class that it inherits from, belongs to."""
    packages = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((package for package in packages if package in LIBRARIES), None)


def _booster_of(model: Any) -> Any:
    """Return the booster inside a scikit-learn wrapper, or the model itself if it is one."""
    return vars(model).get("_Booster") or model


def booster_columns(model: Any) -> tuple[list[str], bool]:
    """Return a booster's column names in order, and whether they are real ones and not made up."""
    booster = _booster_of(model)
    match library_of(model):
        case "lightgbm":
            names, made_up = booster.feature_name(), "Column_{}"
        case "xgboost":
            names, made_up = booster.feature_names or [*map(str, range(booster.num_features()))], "{}"
        case _:
            names, made_up = booster.feature_names_, "{}"
    return list(names), any(name != made_up.format(position) for position, name in enumerate(names))


def category_positions(model: Any) -> list[int]:
    """Return the positions of the columns that a booster splits as categories."""
    booster = _booster_of(model)
    match library_of(model):
        case "lightgbm":
            # An entry is a number's range in brackets, a category's codes, or `none` if it is unused.
            entries = re.findall(r"(?m)^feature_infos=(.*)$", booster.model_to_string(1))[0].split()
            declared = _lightgbm_parameters(booster).get("categorical_feature") or []
            used = [position for position, entry in enumerate(entries) if entry[0] not in "[n"]
            return sorted({*used, *(position for position in declared if isinstance(position, int))})
        case "xgboost":
            return [position for position, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    return list(booster.get_cat_feature_indices())


def objective_of(model: Any) -> tuple[str, float | None]:
    """Return the name of a model's loss, or else of its class, and any quantile or Tweedie power."""
    booster = _booster_of(model)
    match library_of(model):
        case None:  # scikit-learn's
            parameters = vars(model)
            name = str(parameters.get("loss") or parameters.get("criterion") or type(model).__name__)
            is_quantile = name in ("quantile", "QuantileRegressor")
            return name, (parameters.get("quantile") or parameters.get("alpha")) if is_quantile else None
        case "lightgbm":
            name = booster.dump_model(1).get("objective", "custom").split()[0]
            key = {"quantile": "alpha", "tweedie": "tweedie_variance_power"}.get(name, "")
            return name, _lightgbm_parameters(booster).get(key)
        case "xgboost":
            name, parameters = _xgboost_objective(booster)
            number = parameters.get("quantile_alpha", parameters.get("tweedie_variance_power"))
            return name, float(np.ravel(number)[0]) if number else None
    name, _, options = booster.get_all_params()["loss_function"].lower().partition(":")
    written = re.search(r"(?:alpha|variance_power)=([\d.]+)", options)
    return name, float(written[1]) if written else None


def class_count(booster: Any) -> int:
    """Return how many classes a classifier from LightGBM's or XGBoost's own file tells apart."""
    if library_of(booster) == "lightgbm":
        return max(booster.num_model_per_iteration(), 2)
    return max(int(json.loads(booster.save_config())["learner"]["learner_model_param"]["num_class"]), 2)


def task_of(model: Any) -> str:
    """Return "classifier", "ranker" or "regressor", or nothing for an estimator that does not show which."""
    if not library_of(model):
        bases = {base.__name__ for base in type(model).__mro__}
        return (
            "classifier" if hasattr(model, "classes_") else "regressor" if "RegressorMixin" in bases else ""
        )
    objective = objective_of(model)[0]
    if re.search(r"rank|^pairlogit|^query|^lambdamart", objective):
        return "ranker"
    is_classifier = re.match(r"binary|multi:|multiclass|logloss|crossentropy", objective)
    return "classifier" if is_classifier else "regressor"


@dataclass(frozen=True)
class AsEstimator:
    """A booster from its own file, with the one method of a scikit-learn estimator that gives its scores."""

    booster: Any

    def __getattr__(self, name: str) -> Any:
        """Offer `predict_proba` for a classifier and `predict` for any other booster, but never both."""
        if name != ("predict_proba" if task_of(self.booster) == "classifier" else "predict"):
            raise AttributeError(name)
        return self._chances if name == "predict_proba" else self._scores

    def _scores(self, frame: Any) -> np.ndarray:
        """Return the booster's own predictions, from XGBoost's best round where it stopped early."""
        if library_of(self.booster) == "xgboost":
            return self.booster.inplace_predict(frame, iteration_range=(0, _xgboost_rounds(self.booster)))
        return self.booster.predict(frame)

    def _chances(self, frame: Any) -> np.ndarray:
        """Return a probability for each row and class, in two columns for a binary booster."""
        if library_of(self.booster) == "catboost":
            return self.booster.predict(frame, prediction_type="Probability")
        chances = self._scores(frame)
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])


def unfitted_booster(model: Any) -> tuple[Any, dict[str, float]]:
    """Return a scikit-learn estimator that trains as this booster did, and the parameters read off its trees.

    It grows as many trees as the saved one kept, since early stopping would need the team's own holdout.
    """
    library, booster = library_of(model), _booster_of(model)
    if library == "catboost":
        return _unfitted_catboost(model), {}
    if booster is model:
        return _lightgbm_from_file(booster) if library == "lightgbm" else _xgboost_from_file(booster)
    parameters = {key: value for key, value in model.get_params().items() if "early_stop" not in key}
    if library == "lightgbm":
        rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
        aliases = (
            r"num_(iteration|tree|round|boost_round|thread)s?|n_iter\w*|nrounds|max_iter|verbosity|device\w*"
        )
        parameters = {key: value for key, value in parameters.items() if not re.fullmatch(aliases, key)}
        return type(model)(**parameters | {"n_estimators": rounds, "verbose": -1}), {}
    if not type(model).__name__.startswith("XGBRF"):  # Its `n_estimators` are the trees of one round.
        parameters["n_estimators"] = _xgboost_rounds(booster)
    return type(model)(**parameters | {"callbacks": None, "device": None, "verbosity": 0}), {}


def _lightgbm_parameters(booster: Any) -> dict[str, Any]:
    """Return the parameters at the end of the model's text, which have their full names and no aliases."""
    return dict(open_booster("lightgbm", booster.model_to_string(1).encode()).params)


def _lightgbm_from_file(booster: Any) -> tuple[Any, dict[str, float]]:
    """Rebuild an unfitted LightGBM estimator from a booster, with the parameters guessed from its trees.

    Raises TypeError if its objective was a function.
    """
    import lightgbm

    objective, saved = objective_of(booster)[0], _lightgbm_parameters(booster)
    if objective == "custom":
        raise TypeError("its objective is a function, which the file does not hold")
    parameters = {key: value for key, value in saved.items() if not _LIGHTGBM_SKIPS.fullmatch(key)}
    parameters["objective"] = objective
    inferred = {}
    if not saved:
        trees = booster.dump_model()["tree_info"]
        inferred = {
            "num_leaves": max(2, *(tree["num_leaves"] for tree in trees)),
            "learning_rate": trees[-1]["shrinkage"],
        }
    estimator = getattr(lightgbm, f"LGBM{task_of(booster).title()}")
    return estimator(n_estimators=booster.current_iteration(), verbose=-1, **parameters | inferred), inferred


def _xgboost_rounds(booster: Any) -> int:
    """Return how many rounds an XGBoost booster predicts with: up to its best, or else all."""
    best = booster.attr("best_iteration")
    return booster.num_boosted_rounds() if best is None else int(best) + 1


def _typed(text: str) -> Any:
    """Read a number, or a list of numbers, from XGBoost's configuration, where all values are text."""
    return json.loads(text) if re.fullmatch(r"\[?-?\d[\d.eE+-]*\]?", text) else text


def _xgboost_objective(booster: Any) -> tuple[str, dict[str, Any]]:
    """Return the name of an XGBoost booster's objective, and that objective's parameters."""
    objective = json.loads(booster.save_config())["learner"]["objective"]
    groups = (group for group in objective.values() if isinstance(group, dict))
    return objective["name"], {key: _typed(text) for group in groups for key, text in group.items()}


def _xgboost_from_file(booster: Any) -> tuple[Any, dict[str, float]]:
    """Rebuild an unfitted XGBoost estimator from a booster, with the parameters guessed from its trees.

    Raises TypeError for a kind of booster whose file lacks them.
    """
    import xgboost

    def tree_parameters(of: Any) -> dict[str, Any]:
        """Return the tree parameters that are set in a booster's configuration."""
        saved = json.loads(of.save_config())["learner"]["gradient_booster"].get("tree_train_param", {})
        return {
            key: _typed(saved[key]) for key in _XGBOOST_PARAMETERS if saved.get(key, "") not in ("", "()")
        }

    raw = booster.save_raw("json")
    learner = json.loads(raw)["learner"]["gradient_booster"]
    if learner["name"] != "gbtree":
        raise TypeError(f"the file of a {learner['name']} booster does not hold its parameters")
    # A pickled booster keeps its parameters. One from XGBoost's own file shows the defaults in their place.
    parameters = tree_parameters(booster)
    is_lost = parameters == tree_parameters(open_booster("xgboost", raw))
    inferred = _inferred_from_trees(learner["model"]["trees"]) if is_lost else {}
    objective, of_objective = _xgboost_objective(booster)
    of_objective.pop("num_class", None)
    estimator = getattr(xgboost, f"XGB{task_of(booster).title()}")(
        objective=objective,
        n_estimators=_xgboost_rounds(booster),
        num_parallel_tree=int(learner["model"]["gbtree_model_param"]["num_parallel_tree"]),
        enable_categorical=True,
        verbosity=0,
        **parameters | inferred | of_objective,
    )
    return estimator, inferred


def _inferred_from_trees(trees: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the depth, the smallest leaf and the learning rate that XGBoost's trees show."""
    depths, leaves, rates = [1], list[float](), list[float]()
    for tree in trees:
        depth = {0: 0}
        for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
            if left > 0:
                depth[left] = depth[right] = depth.get(node, 0) + 1
            elif depth.get(node):
                leaves.append(tree["sum_hessian"][node])
        depths.append(max(depth.values()))
        rates += _learning_rates(tree)
    inferred = {"max_depth": max(depths), "min_child_weight": min(leaves, default=1)}
    return inferred | ({"learning_rate": float(np.clip(np.median(rates), 1e-3, 1))} if rates else {})


def _learning_rates(tree: Mapping[str, Any]) -> Iterator[float]:
    """Yield the rate that each split into two leaves implies.

    A node's weight is −G / (H + λ), a leaf's value is that times the rate, and the leaves' G add up to their
    parent's (Chen and Guestrin, 2016, equation 5). λ is taken to be its default, 1.
    """
    left, right, hessian = tree["left_children"], tree["right_children"], tree["sum_hessian"]
    for node, children in enumerate(zip(left, right, strict=True)):
        gradient = tree["base_weights"][node] * (hessian[node] + 1)
        if gradient and all(child > 0 and left[child] < 0 for child in children):
            yield sum(tree["split_conditions"][child] * (hessian[child] + 1) for child in children) / gradient


def _unfitted_catboost(model: Any) -> Any:
    """Return an unfitted, silent, single-threaded CatBoost estimator with this model's parameters."""
    import catboost

    parameters = {
        key: value for key, value in model.get_params().items() if not _CATBOOST_SKIPS.fullmatch(key)
    }
    parameters |= {
        "iterations": model.tree_count_,
        "learning_rate": model.learning_rate_,  # Unless it is given, CatBoost derives it from the iterations.
        "cat_features": tuple(category_positions(model)) or None,
        "thread_count": 1,
        "logging_level": "Silent",
        "allow_writing_files": False,
    }
    return getattr(catboost, f"CatBoost{task_of(model).title()}")(**parameters)
