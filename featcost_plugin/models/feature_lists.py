"""Read the list that `features_from` names, from Python, YAML or JSON. No code is run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from featcost_plugin.config.document import read_document
from featcost_plugin.errors import FeatcostError, cause, suggest
from featcost_plugin.models.files import split_key
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.usage.code.files import Tree, relative_path
from featcost_plugin.usage.code.modules import Modules
from featcost_plugin.usage.code.python import UNREADABLE
from featcost_plugin.usage.code.strings import GAP


def read_feature_list(source: str, repo: Path, catalog: Catalog) -> list[str]:
    """Return the strings of `train.py:FEATURES`, `params.yaml:train.features`, or a file that is a list.

    Raises if the file is missing, or the list cannot be read without running code.
    """
    path, key = split_key(source, repo)
    if not path.is_file():
        raise FeatcostError(
            f"There is no file {path}. Write it like ml/train.py:FEATURES, with a path from the repo."
        )
    value = _variables(path, repo, catalog) if path.suffix == ".py" else read_data(path)
    is_top = isinstance(value, Mapping) and key in value
    steps = [] if not key else [key] if is_top else key.split(".")
    for step in steps:
        known = value if isinstance(value, Mapping) else {}
        if step not in known:
            raise FeatcostError(f"{path.name} has no '{step}'. {suggest(step, known)}")
        value = known[step]
    if isinstance(value, Mapping):
        raise FeatcostError(f"{source} is no list. Add the list's name, as in {path.name}:FEATURES.")
    if type(value) not in (list, tuple) or not all(
        isinstance(name, str) and GAP not in name for name in value
    ):
        raise FeatcostError(
            f"{source} is not a list of names that can be read without running code. "
            "Spell the list out there, or give `features`."
        )
    if not value:
        raise FeatcostError(f"{source} is empty. Name the list of all that the model reads.")
    return [*map(str, value)]


def read_data(path: Path) -> Any:
    """Return what a JSON or YAML file holds, or raise if it is not valid."""
    try:
        return json.loads(path.read_bytes()) if path.suffix.lower() == ".json" else read_document(path).values
    except ValueError as error:
        raise FeatcostError(f"{path.name} is not valid JSON: {error}.") from None


def _variables(path: Path, repo: Path, catalog: Catalog) -> Mapping[str, Any]:
    """Return the values of a module's variables, as far as its syntax tree and its imports show them.

    Raises if the module cannot be parsed.
    """
    try:
        return Modules(repo, Tree(repo), catalog).variables(relative_path(path, repo))
    except UNREADABLE as error:
        raise FeatcostError(
            f"Cannot read {path.name}: {cause(error)}. Mend it, or give `features`."
        ) from None
