"""The blocks in which every command says what it has to say, and which every format can lay out.

Nothing in a block is escaped: that is each renderer's job. In sentences, backticks mark code.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias


@dataclass(frozen=True)
class Headline:
    text: str
    context: str = ""
    """Small print to go right under it."""


@dataclass(frozen=True)
class Paragraphs:
    lines: Sequence[str]
    is_aside: bool = False
    """Whether they are small print, such as the legend of a table."""


@dataclass(frozen=True)
class Alert:
    """Sentences that must stand out."""

    kind: Literal["alarm", "fail", "warning", "plan", "wait", "by hand", "note"]
    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Code or commands to copy, which are never wrapped."""

    text: str


@dataclass(frozen=True)
class Instruction:
    """One step that the reader is to take, with its code and the way to undo it."""

    title: str
    sentences: Sequence[str] = ()
    code: Sequence[str] = ()
    undo: str = ""


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()
    """The positions of the columns that hold numbers."""
    can_narrow: bool = True
    """Whether a narrow terminal may leave out its last columns."""

    @classmethod
    def of(
        cls, rows: Sequence[Mapping[str, str]], right: Sequence[int] = (), can_narrow: bool = True
    ) -> Self:
        """Build a table from rows that give each cell under its heading."""
        return cls(list(rows[0]) if rows else [], [list(row.values()) for row in rows], right, can_narrow)

    def __bool__(self) -> bool:
        """Return whether the table has any rows."""
        return bool(self.rows)


@dataclass(frozen=True)
class Section:
    """A list of sentences, then tables, under a title. A section with neither is left out."""

    title: str
    lines: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    commands: Mapping[str, str] = field(default_factory=dict)
    """For some of the lines, a command that is ready to copy."""
    is_numbered: bool = False

    @classmethod
    def of_steps(cls, title: str, steps: "Steps", is_numbered: bool = False) -> Self:
        """Build a section from sentences and their commands. A repeated sentence is given once."""
        lines = dict(steps)
        return cls(title, [*lines], (), {line: shell for line, shell in lines.items() if shell}, is_numbered)

    def __bool__(self) -> bool:
        """Return whether the section has any lines, or a table with rows."""
        return bool(self.lines) or any(self.tables)


Steps: TypeAlias = Iterable[tuple[str, str]]
"""Each is a sentence, and its command if it has one."""
Block: TypeAlias = Headline | Paragraphs | Alert | Code | Instruction | TextTable | Section


@dataclass(frozen=True)
class Document:
    """All that one command prints."""

    blocks: Sequence[Block]
    folds: Sequence[Section] = ()
    """Detail for the end, which Markdown folds away."""
    rest_is: str = "in the JSON"
    """Where to find what Markdown has no room for."""
    longest_list: int = sys.maxsize
    """The most lines or rows that Markdown gives of any one list or table."""
