"""Compare the names of tables, which each tool quotes, capitalises and qualifies in its own way."""

import re
from collections import defaultdict
from collections.abc import Iterable

TableName = tuple[str, ...]
"""The parts of a name, unquoted and in lower case. The last is the table's own."""


def table_name(*texts: str | None) -> TableName:
    """Parse a name such as `"db"."Marts".orders` or `project:dataset.orders`, given whole or in parts."""
    parts = (part.strip(' "`[]') for text in texts for part in re.split(r"[.:]", text or ""))
    return tuple(part.casefold() for part in parts if part)


def may_be_same(name: TableName, other: TableName) -> bool:
    """Return whether two names agree in every part that both have."""
    return bool(name and other) and all(a == b for a, b in zip(name[::-1], other[::-1], strict=False))


class TableIndex:
    """Finds the jobs that write a table, however fully its name is given."""

    def __init__(self, tables: Iterable[tuple[TableName, str]]) -> None:
        self._by_last_part = defaultdict(list)
        for table, job in tables:
            self._by_last_part[table[-1:]].append((table, job))

    def find(self, table: TableName) -> list[str]:
        """Return the jobs whose table may be this one."""
        return [job for other, job in self._by_last_part.get(table[-1:], ()) if may_be_same(table, other)]
