"""The constants that one module imports from another, worked out from the other's syntax tree."""

import logging
import posixpath
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.usage.code.files import Tree
from featcost_plugin.usage.code.python import UNREADABLE, Evaluator
from featcost_plugin.usage.code.strings import UNKNOWN
from featcost_plugin.usage.code.values import Value

_MOST_HOPS = 3


class Modules:
    """The Python modules of a tree."""

    def __init__(self, repo: Path, tree: Tree, catalog: Catalog) -> None:
        self._repo, self._tree, self._catalog = repo.as_posix(), tree, catalog
        self._by_name: dict[str, list[tuple[str, str]]] = {}
        self._variables: dict[tuple[str, int], Mapping[str, Value]] = {}
        for file in tree.files:
            if file.endswith(".py"):
                module = self._absolute(file.removesuffix(".py").removesuffix("/__init__"))
                self._by_name.setdefault(posixpath.basename(module), []).append((module, file))

    def evaluator(self, file: str, is_definitions: bool = False, hops: int = _MOST_HOPS) -> Evaluator:
        """Return an evaluator for this file, which follows imports through this many modules."""
        return Evaluator(self._catalog, is_definitions, partial(self._imported, file, hops))

    def variables(self, file: str, hops: int = _MOST_HOPS) -> Mapping[str, Value]:
        """Return the values of a module's variables. Raises one of `UNREADABLE` if it cannot be read."""
        evaluator, source = self.evaluator(file, hops=hops), self._tree.text(file)
        evaluator.read(source, range(1, source.count("\n") + 2))
        return evaluator.variables

    def _absolute(self, *parts: str) -> str:
        """Join these parts to the repo's path, and resolve any `..`."""
        return posixpath.normpath(posixpath.join(self._repo, *parts))

    def _imported(self, importer: str, hops: int, dotted: str) -> Value:
        """Return the value of `package.module.NAME`, where exactly one file can be that module."""
        dots = len(dotted) - len(dotted.lstrip("."))
        path, _, name = dotted[dots:].replace(".", "/").rpartition("/")
        ending = self._absolute(importer, *[".."] * dots, path) if dots else f"/{path}"
        named = self._by_name.get(posixpath.basename(ending), [])
        files = [file for module, file in named if module.endswith(ending)]
        if len(files) != 1 or not hops:
            return UNKNOWN
        if (files[0], hops) not in self._variables:
            self._variables[files[0], hops] = {}
            try:
                self._variables[files[0], hops] = self.variables(files[0], hops - 1)
            except UNREADABLE:
                logging.getLogger(__name__).debug("The constants of %s are unknown", files[0], exc_info=True)
        return self._variables[files[0], hops].get(name, UNKNOWN)
