"""Tell from a repo's Python files and notebooks which kind of model they train. Nothing is run."""

import re
from collections.abc import Collection
from pathlib import Path

from featcost_plugin.models.inspection import StandIn, stand_in_for
from featcost_plugin.scaffold.saved_files import PREDICTOR
from featcost_plugin.usage.code.files import Tree

_CALL = re.compile(
    rf"\b({PREDICTOR}|Ridge\w*|Lasso\w*|ElasticNet\w*)\(|\b(lgbm?|lightgbm|xgb|xgboost)\.train\("
)
_NETWORK = re.compile(r"\b(?:import|from) (?:torch|tensorflow|keras|jax)\b")


class TrainingCode:
    """The files that make a model, each with the built-in learners that are like its models."""

    def __init__(self, repo: Path) -> None:
        tree = Tree(repo)
        texts = {file: tree.text(file) for file in tree.files if file.endswith((".py", ".ipynb"))}
        self._kinds = {file: kinds for file, text in texts.items() if (kinds := _kinds_in(text))}
        self._texts = {file: texts[file] for file in self._kinds}

    def learner(self, words: Collection[str] | None, file: str = "") -> tuple[StandIn, str] | None:
        """Return the one kind of model, and where it is made, in `file` and the files that hold such a word.

        With None for `words`, every file counts. Where they make several kinds, any may be the deployed one.
        """
        files = [
            name
            for name, text in self._texts.items()
            if words is None or name == file or not {*re.findall(r"\w+", text)}.isdisjoint(words)
        ]
        kinds = {kind for name in files for kind in self._kinds[name]}
        return (kind, files[0]) if len(kinds) == 1 and (kind := kinds.pop()) else None


def _kinds_in(text: str) -> set[StandIn | None]:
    """Return the stand-in for each model that some code makes. None is for one that has none."""
    code = re.sub(r"(?m)#.*$", "", text)
    names = [name or "lightgbm" for name, _ in _CALL.findall(code) if not name.startswith("Dummy")]
    return {*map(stand_in_for, names), *([None] if _NETWORK.search(code) else [])}
