"""Find the code in the work tree that reads or writes a table or a file, past Feast."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from featcost_plugin.pipelines.tables import TableName, may_be_same, table_name
from featcost_plugin.usage.code.files import Tree
from featcost_plugin.usage.code.formats import is_doc, is_featcosts_own

# Each of these is matched against the code that leads up to the name.
_FIRST_ARGUMENT = r"\(\s*(?:\w+=|(?:Path|str|[\w.]*join)\((?:[^(),]*,)*)*(?:[^(),]|\([^()]*\))*"
_WRITES = re.compile(
    r"(?i)(?:\b(?:into|update|delete\s+from|overwrite|truncate|copy\b[^;]*\bto"
    r"|(?:create|drop|alter|truncate|overwrite)\s[\w\s]*?(?:table|view)(?:\s+if(?:\s+not)?\s+exists)?)\s+[^\s(]*"
    rf"|(?:\b(?:to_|write|sink_|save|insertInto)\w*|\.write\b.*\.\w+){_FIRST_ARGUMENT}"
    r"|\bwrite_\w+\(\w+,[^()]*|\b(?:destination|output)\w*[\"']?\s*[:=]\s*[^\s(]*)\Z"
)
_READS = re.compile(
    r"(?i)(?:\b(?:from|join|using)\s+(?:[\w.\"`]+(?:\s+\w+){0,2}\s*,\s*)*[^\s(]*"
    rf"|\b(?:read_(?!sql\(|sql_query)\w+|(?:scan|load)_?\w*|(?:get_)?table|tbl|\w*dataset|parquet\w*){_FIRST_ARGUMENT}"
    r"|(?:\b(?:cp|scp|rsync|cat)|--input\S*)\s+\S*|\b\w*(?:table|input)\w*[\"']?\s*:\s*\S*)\Z"
)
_DEFINES_SOURCES = re.compile(r"(?s)\b(?:from|import) feast\b.*\wSource\(")
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))(?:#|--\s|//\s).*|/\*\s(?s:.*?)\*/")
_IMPORT = re.compile(r"(?m)^[ \t]*from [\w.]+ import .*")
_ASSIGNED = re.compile(r"(\w+)\s*(?::\s*\w+\s*)?(?:=|<-)[^=\n]*\Z")
_FOLDER = re.compile(r"[\s\"'/=]([\w-]+)/\Z")
_CTE = re.compile(r"(?i)(?:\bwith|,)\s*(\w+)\s+as\s*\(")
_QUALIFIERS = re.compile(r"(?:[\w-]+[\"`\]]?\.[\"`\[]?)+\Z")
_DATA = (".csv", ".tsv", ".jsonl", ".ndjson")
_LEAD = 200  # So many characters before a name tell what is done with it.


@dataclass
class Uses:
    """The `file:line`s that read one table, and the files that write it."""

    readers: list[str] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)


def find_uses(tree: Tree, tables: Mapping[str, Iterable[TableName | str]]) -> dict[str, Uses]:
    """Search for each job's tables and paths. A file that writes one is that job, and not its reader."""
    wanted = defaultdict(list)
    for job, names in tables.items():
        for name in filter(None, names):
            wanted[_path_ending(name) if isinstance(name, str) else name[-1]].append((job, name))
    uses = {job: Uses() for job in tables}
    if not wanted:
        return uses
    words = "|".join(map(re.escape, sorted(wanted, key=len, reverse=True)))
    mention = re.compile(rf"(?i)(?<![\w-])(?:{words})(?![\w-]|[.:]\w)")
    for file, text, _ in tree.matching(tree.files, rf"(?i)\b(?:{words})\b"):
        if (
            file.lower().endswith(_DATA)
            or is_doc(file, text)
            or is_featcosts_own(file, text)
            or _DEFINES_SOURCES.search(text)
        ):
            continue
        code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), _IMPORT.sub("", text))
        if file.endswith(".ipynb"):  # Its code is inside JSON strings.
            code = re.sub(r'\\n",(\n\s*)"', r"\1", code).replace('\\"', '"')
        positions, ctes = defaultdict[str, list[int]](list), {name.casefold() for name in _CTE.findall(code)}
        for match in mention.finditer(code):
            for job, name in wanted.get(match[0].casefold(), ()):
                if (
                    _is_path(name, match, code)
                    if isinstance(name, str)
                    else _is_table(name, match, code, ctes)
                ):
                    positions[job] += [match.start(), *_uses_of_variable(code, match.start())]
        for job, starts in positions.items():
            if any(_WRITES.search(_before(code, start)) for start in starts):
                uses[job].writers.append(file)
            elif reads := [start for start in starts if _READS.search(_before(code, start))]:
                line = code.count("\n", 0, min(reads)) + 1
                if not tree.dismisses(place := f"{file}:{line}"):
                    uses[job].readers.append(place)
    return uses


def _path_ending(path: str) -> str:
    """Return the last part of a path that holds no wildcard: the file's name, or its folder's."""
    return next((part for part in PurePosixPath(path).parts[::-1] if "*" not in part), path).casefold()


def _before(code: str, position: int) -> str:
    """Return the few characters of code that come just before this position."""
    return code[max(position - _LEAD, 0) : position]


def _is_path(path: str, match: re.Match[str], code: str) -> bool:
    """Return whether a name may be this file, as it is not written under another folder."""
    folder = _FOLDER.search(_before(code, match.start()))
    return not folder or f"/{folder[1]}/{match[0]}".casefold() in path.casefold()


def _is_table(table: TableName, match: re.Match[str], code: str, ctes: set[str]) -> bool:
    """Return whether a word is this table, and not one in another schema or a CTE of the same name."""
    if qualifiers := _QUALIFIERS.search(_before(code, match.start())):
        return may_be_same(table_name(qualifiers[0], match[0]), table)
    return match[0].casefold() not in ctes


def _uses_of_variable(code: str, position: int) -> Iterator[int]:
    """Yield where the code uses the variable to which it assigns the name at this position, if it does."""
    lead = _before(code, position)
    if (assigned := _ASSIGNED.search(lead)) and not _READS.search(lead):
        uses = re.finditer(rf"\b{assigned[1]}\b(?!\s*=)", code)
        yield from (use.start() for use in uses if use.start() > position)
