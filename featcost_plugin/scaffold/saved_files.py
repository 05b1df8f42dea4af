"""Find the saved models around a repo. None of them is loaded."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.files import HEAD_BYTES, PICKLE_SUFFIXES, ModelFile, format_of, read_model_file
from featcost_plugin.models.inspection import Inspection, inspect_model, outline_of, reading, stand_in_for
from featcost_plugin.models.mlflow import LOCAL_FOLDERS, Mlflow
from featcost_plugin.models.outline import Outline
from featcost_plugin.registry.git import git_root
from featcost_plugin.usage.code.files import relative_path

_DEEPEST = 5  # folders below the top of the work tree
_LARGEST = 2**30
_BOOSTER_SUFFIXES = (".txt", ".json", ".ubj", ".cbm", ".lgb", ".xgb", ".bst", ".model", ".bin")
_NOT_OURS = re.compile(rf"\..*|__pycache__|site-packages|node_modules|{'|'.join(LOCAL_FOLDERS)}")
PREDICTOR = r"[A-Z]\w*(?:Classifier|Regressor|Regression|Ranker|NB)\w*|(?:Nu|Linear)?SV[CR]"
"""Matches the classes that predict, as opposed to a scaler or an encoder that was saved beside one."""


@dataclass(frozen=True)
class SavedFile:
    """A file, or an entry of a saved dict, that holds a model."""

    source: str
    """What to write after `model:`."""
    inspection: Inspection


def find_saved_files(repo: Path) -> Iterator[SavedFile]:
    """Yield the models in the work tree, also those that git ignores, as it mostly does."""
    for path in filter(_may_be_model, paths_around(repo)):
        source = relative_path(path, repo)
        try:
            for file in _entries(read_model_file(source, repo, Mlflow())):
                inspection = inspect_model(file)
                if stand_in_for(inspection.kind) or re.fullmatch(PREDICTOR, inspection.kind or ""):
                    yield SavedFile(file.source, inspection)
        except FeatcostError:  # Only a guess, so no reason to fail.
            logging.getLogger(__name__).debug("%s is not taken for a model", source, exc_info=True)


def paths_around(repo: Path) -> Iterator[Path]:
    """Yield the files and folders of the work tree, skipping environments and deeply nested folders."""
    root = git_root(repo)
    for folder, folders, files in os.walk(root):
        is_environment = Path(folder) != root and ("pyvenv.cfg" in files or "conda-meta" in folders)
        is_last = is_environment or len(Path(folder).relative_to(root).parts) >= _DEEPEST
        folders[:] = [] if is_last else sorted(name for name in folders if not _NOT_OURS.fullmatch(name))
        yield from (Path(folder, name) for name in [*sorted(files), *folders] if not is_environment)


def _may_be_model(path: Path) -> bool:
    """Return whether a file's name, size and first bytes are those of a saved model."""
    is_object = not {*PICKLE_SUFFIXES, ".skops"}.isdisjoint(path.suffixes)
    if not (is_object or path.suffix in _BOOSTER_SUFFIXES) or not (
        path.is_file() and os.access(path, os.R_OK)
    ):
        return False
    with path.open("rb") as stream:
        return path.stat().st_size <= _LARGEST and (
            is_object or format_of(stream.read(HEAD_BYTES)) is not None
        )


def _entries(file: ModelFile) -> list[ModelFile]:
    """Return the file itself or, if it holds a dict, each of its entries that is an object."""
    with reading(file):
        saved = outline_of(file) if file.format in ("pickle", "skops") else None
    if not isinstance(saved, Mapping):
        return [file]
    keys = (str(key) for key, value in saved.items() if isinstance(value, Outline))
    return [replace(file, source=f"{file.source}:{key}", key=key) for key in keys]
