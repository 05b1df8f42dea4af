"""The working tree with edits made in memory, and their unified diff."""

import ast
import difflib
import io
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import libcst as cst

from featcost_plugin.registry.catalog import Variable
from featcost_plugin.registry.git import git_root
from featcost_plugin.usage.code.files import relative_path


@dataclass(frozen=True)
class EditedTree:
    """A repo's Python files, with edits that are held in memory."""

    repo: Path
    code: Mapping[str, bytes]
    """The Python files as they are on disk, by their path in the repo."""
    modules: Mapping[str, cst.Module] = field(default_factory=dict)
    """The syntax trees of the files that have been edited."""

    @classmethod
    def read(cls, repo: Path, files: Sequence[Path]) -> Self:
        """Read these files of the repo from disk."""
        return cls(repo, {path.relative_to(repo).as_posix(): path.read_bytes() for path in files})

    def module(self, file: str) -> cst.Module:
        """Return a file's syntax tree, with any edits made so far."""
        return self.modules.get(file) or cst.parse_module(self.code[file])

    def with_module(self, file: str, module: cst.Module | None) -> Self | None:
        """Return the tree with one file edited, or None if the edit could not be made."""
        return replace(self, modules={**self.modules, file: module}) if module else None

    @property
    def edited(self) -> dict[str, bytes]:
        """The content of each edited file, by its path."""
        return {file: module.bytes for file, module in self.modules.items()}

    def _mentioning(self, word: str) -> list[str]:
        """Return the files that had this word before any edit."""
        return [file for file, code in self.code.items() if re.search(rb"\b%b\b" % word.encode(), code)]

    def may_use(self, variable: Variable) -> list[str]:
        """Return the files that may use this variable, and do not just have one of their own by that name."""
        files = self._mentioning(variable.name)
        return [
            file for file in files if file == variable.file or variable.name in _names(self.code[file], False)
        ]

    def users(self, variables: Collection[Variable]) -> dict[Variable, str]:
        """Return those of the variables that the edited code still uses, each with a file that does."""
        code = {**self.code, **self.edited} if variables else {}
        return {
            variable: file
            for variable in variables
            for file in self.may_use(variable)
            if variable.name in _names(code[file], True)
        }


@lru_cache(maxsize=64)
def _names(code: bytes, with_assigned: bool) -> set[str]:
    """Return the names that code imports, takes from a module or uses; optionally those it assigns too."""
    try:
        nodes = [*ast.walk(ast.parse(code))]
    except (SyntaxError, ValueError):  # Such a file fails `feast apply` whatever is edited.
        return set()
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {
        *({node.id for node in nodes if isinstance(node, ast.Name)} - (set() if with_assigned else assigned)),
        *(node.attr for node in nodes if isinstance(node, ast.Attribute)),
        *(node.name for node in nodes if isinstance(node, ast.alias)),
    }


def unified_diff(repo: Path, files: Mapping[str, bytes]) -> bytes:
    """Return a patch for `git apply` that gives these files their new contents."""
    return b"".join(
        line for file in sorted(files) for line in _diff_lines(repo, (repo / file).resolve(), files[file])
    )


def _diff_lines(repo: Path, path: Path, new: bytes) -> Iterator[bytes]:
    """Yield the lines of one file's patch, with its path from the git root."""
    name = os.fsencode(relative_path(path, git_root(repo)))
    before, after = io.BytesIO(path.read_bytes()).readlines(), io.BytesIO(new).readlines()
    if before != after:
        yield b"diff --git a/%b b/%b\n" % (name, name)
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + name, b"b/" + name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
