"""Which data sources hold the same data, whatever they are called."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any


@dataclass(frozen=True)
class Location:
    """Where the rows of a source are: in a path, in a table, or in whatever a query names."""

    path: str = ""
    table: str = ""  # without its schema, which the store's settings may supply
    words: frozenset[str] = frozenset()  # of the query, or the table's name
    sql: str = ""  # the table's full name, or the query in brackets
    dbt_model: str = ""  # as `feast dbt import` tags it

    def overlaps_path(self, path: str) -> bool:
        """Return whether this location is that file or folder, around it or inside it."""
        other = Location(path.rstrip("/"))
        return self.reads(other) or other.reads(self)

    def reads(self, other: "Location") -> bool:
        """Return whether this location holds or selects from the other."""
        if self.path and other.path:
            return f"{other.path}/".startswith(f"{self.path}/") or (
                "*" in self.path and fnmatchcase(other.path, self.path)
            )
        return other.table in self.words


def overlaps(sources: Mapping[str, Any], logs: Mapping[str, Any] | None = None) -> dict[str, frozenset[str]]:
    """Map each source to all that share its data: itself, its file or table, a folder or a query on it.

    A log is listed only for the sources that read all of it: its folder often holds other files too.
    """
    locations = {name: locate(source) for name, source in sources.items()}
    logged = {name: locate(source) for name, source in (logs or {}).items()}
    return {
        name: frozenset(
            [
                name,
                *(other for other, there in locations.items() if here.reads(there) or there.reads(here)),
                *(log for log, there in logged.items() if here.reads(there)),
            ]
        )
        for name, here in locations.items()
    }


def table_query(source: Any) -> str | None:
    """Return the table or the query that Feast selects a source's rows from, or None if it names neither."""
    try:
        return source.get_table_query_string()
    except Exception:  # Only some kinds of source have this, and Spark's starts a session.
        logging.getLogger(__name__).debug("%s names no table.", source.name, exc_info=True)
        return None


def locate(source: Any) -> Location:
    """Return a source's normalised path, or else its table, or else the words of its query."""
    model = (source.tags or {}).get("dbt.model", "")
    if path := getattr(source, "path", None):
        path = str(path).removeprefix("file://")
        return Location(path=path.rstrip("/") if "://" in path else os.path.realpath(path), dbt_model=model)
    query, table = getattr(source, "query", None), getattr(source, "table", None)
    text = f"({query})" if query else table or table_query(source)
    words = re.findall(r"[\w$]+", str(text or "").casefold())
    if not words or str(text).startswith("("):
        return Location(words=frozenset(words), sql=str(text or ""), dbt_model=model)
    # Some sources keep the qualifiers apart from the table's own name.
    qualifiers = (getattr(source, part, None) for part in ("database", "schema") if "." not in str(text))
    full_name = ".".join([*(part for part in qualifiers if part and isinstance(part, str)), str(text)])
    return Location(table=words[-1], words=frozenset(words[-1:]), sql=full_name, dbt_model=model)
