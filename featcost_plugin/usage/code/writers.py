"""Find the views that code writes straight to the online store, and so past their offline history."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from featcost_plugin.usage.code.text import without_comments

ONLINE_WRITE = r"(?:write_to_online_store|online_write_batch)(?:_async)?\(|/write-to-online-store"
"""A call of Feast's that writes rows online, or the feature server's path for it."""

_WITH_VIEW = re.compile(
    rf"""(?:{ONLINE_WRITE})(?:\s*(?:feature_view_name\s*=\s*)?\\?["']([\w-]+)\\?["']\s*,)?"""
)


class OnlineWrite(NamedTuple):
    """A place in code that writes to the online store."""

    file: str
    line: int
    view: str | None  # None unless the call spells the name out


def online_writes_in(file: str, text: str) -> Iterator[OnlineWrite]:
    """Yield each write to the online store in a file of code, outside its comments."""
    code = without_comments(text, file) if _WITH_VIEW.search(text) else ""
    for call in _WITH_VIEW.finditer(code):
        yield OnlineWrite(file, code.count("\n", 0, call.start()) + 1, call[1])


def written_views(
    writes: Iterable[OnlineWrite], view_names: Collection[tuple[str, int, str]]
) -> dict[str, list[tuple[str, int]]]:
    """Return, for each view that may be written online, the files and lines that write it.

    `view_names` holds the file, line and text of each string that is a view's name. A write that does not
    spell its view out may be given any that its file names or, if that names none, any that other code names.
    """
    lines = defaultdict(list)
    for file, line, view in writes:
        in_file = {name for other, _, name in view_names if other == file}
        for name in [view] if view else in_file or {name for _, _, name in view_names}:
            lines[name].append((file, line))
    return lines
