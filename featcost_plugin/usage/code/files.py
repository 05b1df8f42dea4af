"""List the files to search, and read those that are text."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from json import detect_encoding
from pathlib import Path

from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import SkipReason
from featcost_plugin.registry.git import git, git_root

IGNORE_FILE = ".featcostignore"
LARGEST = 256 * 2**20  # A larger file is data.
_HEAD = 2**13  # This many bytes tell text from binary data.
_MOST_CONTROL_CHARACTERS = 16  # In the head of a text file. Damage leaves a few, and binary data hundreds.
_NOT_CONTROLS = b"\b\t\n\v\f\r\x1b" + bytes(range(32, 256))
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_BATCH = 2**24  # The characters that are matched in one call.
_CACHES = {".git", ".featcost", ".ipynb_checkpoints", "__pycache__"}
_INSTALLED = {"site-packages", "dist-packages", "node_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def path_matcher(globs: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for these files, folders and `file:line`s. A `*` crosses folders too."""
    patterns = [
        re.escape(posixpath.normpath(glob.replace("\\", "/")).lstrip("/"))
        .replace(r"\*\*/", "(.*/)?")
        .replace(r"\*", ".*")
        for glob in globs
    ]
    return re.compile(f"({'|'.join(patterns) or '(?!)'})($|[/:])")


def relative_path(path: Path | str, start: Path) -> str:
    """Return the way from a folder to a path, with forward slashes. It may begin with `..`."""
    return Path(os.path.relpath(path, start)).as_posix()


class Tree:
    """The files of the work tree around a Feast repo, and of `readers`. Paths are relative to the repo."""

    def __init__(self, repo: Path, readers: Iterable[Path] = (), dismissed: Iterable[str] = ()) -> None:
        self._repo = repo
        self._skipped: defaultdict[SkipReason, set[str]] = defaultdict(set)
        is_wanted: dict[str, bool] = {}
        from_repo = cache(lambda folder: relative_path(folder, repo))
        # The repo is listed by itself too, since git may ignore it.
        roots = [git_root(repo), repo, *((repo / path.expanduser()).resolve() for path in readers)]
        for root in dict.fromkeys(roots):
            if not root.exists():
                raise FeatcostError(
                    f"readers: there is no {root}. Check it out, or take it out of `readers`."
                )
            unwanted = path_matcher(_ignore_lines(root / IGNORE_FILE))
            for name, is_listed in _entries(root) if root.is_dir() else [("", True)]:
                folder, file = os.path.split(f"{root}/{name}".rstrip("/"))
                path = f"{from_repo(folder)}/{file}".removeprefix("./")
                if is_listed:
                    is_wanted.setdefault(path, not unwanted.match(name))
                else:
                    self._skipped["ignored"].add(path)
        for path in [*self._skipped["ignored"]]:
            if (repo / path).resolve() in roots:
                self._skipped["ignored"].remove(path)
        self.dismisses = path_matcher(dismissed).match
        self.files = sorted(file for file, wanted in is_wanted.items() if wanted and not self.dismisses(file))

    @property
    def skipped(self) -> dict[SkipReason, list[str]]:
        """The files and folders that were left out so far, other than those that the user dismissed."""
        return {reason: sorted(paths) for reason, paths in sorted(self._skipped.items()) if paths}

    def text(self, file: str) -> str:
        """Return a file's text.

        It is empty for what is binary, too large, deleted or no regular file. Raises if the file cannot be
        read.
        """
        path = f"{self._repo}/{file}"
        if not os.path.isfile(path):  # noqa: PTH113  A Path for each of many files is slow.
            return ""
        try:
            with open(path, "rb") as stream:  # noqa: PTH123
                head = stream.read(_HEAD)
                encoding = detect_encoding(head)
                controls = head.decode(encoding, "replace").encode().translate(None, _NOT_CONTROLS)
                if len(controls) > _MOST_CONTROL_CHARACTERS:
                    self._skipped["binary"].add(file)
                elif os.fstat(stream.fileno()).st_size > LARGEST:
                    self._skipped["too_large"].add(file)
                else:
                    text = (head + stream.read()).decode(encoding, "replace")
                    return _COLOUR.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
        except OSError as error:
            raise FeatcostError(
                f"Cannot search {path} for readers: {error.strerror}. "
                "Allow reading it, or add its path to `ignore_consumers`."
            ) from None
        return ""

    def matching(self, files: Iterable[str], *patterns: str) -> Iterator[tuple[str, str, list[bool]]]:
        """Yield each file that matches the first pattern, its text, and whether it matches each other one.

        The patterns are RE2's. Its speed does not fall with the number of alternatives, as that of `re` does.
        """
        import pyarrow as pa
        from pyarrow.compute import match_substring_regex

        for batch in self._batches(files):
            texts = pa.array(batch.values(), pa.large_string())
            is_hit = match_substring_regex(texts, patterns[0])
            hits = [file for file, hit in zip(batch, is_hit.to_pylist(), strict=True) if hit]
            texts = texts.filter(is_hit)
            others = [match_substring_regex(texts, pattern).to_pylist() for pattern in patterns[1:]]
            for file, *matches in zip(hits, *others, strict=True):
                yield file, batch[file], matches

    def _batches(self, files: Iterable[str]) -> Iterator[dict[str, str]]:
        """Yield the files' texts by name, in batches of a bounded size."""
        batch: dict[str, str] = {}
        size = 0
        for file in files:
            batch[file] = self.text(file)
            size += len(batch[file])
            if size > _BATCH:
                yield batch
                batch, size = {}, 0
        yield batch


def _ignore_lines(path: Path) -> list[str]:
    """Return the patterns in an ignore file without its comments, or none if the file is missing."""
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    return [line for line in map(str.strip, lines) if line and not line.startswith("#")]


def _entries(folder: Path) -> Iterator[tuple[str, bool]]:
    """Yield each file under a folder with True, and each file or folder that is left out with False."""
    for name, is_listed in _known_to_git(folder) or _walk(folder):
        parts, path = name.split("/"), f"{folder}/{name}"
        if not _CACHES.isdisjoint(parts):
            continue
        if not _INSTALLED.isdisjoint(parts):
            yield "/".join(parts[: min(map(parts.index, _INSTALLED.intersection(parts))) + 1]), False
        elif not is_listed or not os.path.isdir(path):  # noqa: PTH112
            yield name, is_listed
        elif Path(path).is_symlink():
            yield name, False
        else:  # A submodule, or a clone inside this one.
            yield from ((posixpath.join(name, inner), listed) for inner, listed in _entries(Path(path)))


def _known_to_git(folder: Path) -> list[tuple[str, bool]]:
    """Return the tracked and new files, and what git ignores. Empty where git cannot list the folder."""

    def listed(*options: str) -> list[str]:
        names = git(folder, "ls-files", "-z", "--others", "--exclude-standard", *options) or b""
        return [name for name in os.fsdecode(names).split("\0") if name not in ("", "./")]

    files = [(name, True) for name in listed("--cached")]
    return files and files + [(name, False) for name in listed("--ignored", "--directory")]


def _walk(root: Path) -> Iterator[tuple[str, bool]]:
    """Yield the entries of a folder that git does not know. Python environments are left out."""
    for folder, folders, files in os.walk(root):
        inside = f"{Path(folder).relative_to(root).as_posix()}/".removeprefix("./")
        if inside and not _ENVIRONMENT_MARKS.isdisjoint([*folders, *files]):
            folders.clear()
            yield inside, False
            continue
        left_out = {
            name for name in folders if name in _CACHES | _INSTALLED or Path(folder, name).is_symlink()
        }
        folders[:] = [name for name in folders if name not in left_out]
        yield from ((inside + name, name not in left_out) for name in [*files, *left_out])
