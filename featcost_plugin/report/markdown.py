"""Lay out blocks as Markdown, short enough for a GitHub issue or comment."""

import html
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from featcost_plugin.phrases import first_few
from featcost_plugin.report import text
from featcost_plugin.report.blocks import (
    Alert,
    Block,
    Code,
    Document,
    Headline,
    Instruction,
    Paragraphs,
    Section,
    TextTable,
)

MAX_LENGTH = 62_000
"""GitHub takes 65,536 characters. The rest is for what a workflow adds."""

# The most rows of a table and the most lines of a list, tried in turn until the document fits.
_CUTS = [(sys.maxsize, sys.maxsize), (400, 100), (400, 50), (400, 20), (200, 10), (100, 5), (20, 2)]
_ALERTS = {"alarm": "CAUTION", "fail": "CAUTION", "warning": "WARNING", "wait": "WARNING", "note": "NOTE"}
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word is no emphasis, so view names stay as typed.
    r"|:(?=\S)|(?<=www)\."  # GitHub makes links and emoji of bare text.
)
_LIST_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_MENTION = re.compile(r"(?<!\w)@")


def render(document: Document) -> str:
    """Return the document as Markdown. To fit, it loses its folds first, then lines, and then rows."""
    for rows, lines in _CUTS:
        layout = _Layout(
            min(rows, document.longest_list), min(lines, document.longest_list), document.rest_is
        )
        body = _join(map(layout.block, document.blocks))
        if len(body) <= MAX_LENGTH:
            break
    for section in filter(None, document.folds):
        title, inside = html.escape(text.plain(section.title)), layout.section(replace(section, title=""))
        fold = f"\n\n<details><summary>{title}</summary>\n\n{inside}\n\n</details>"
        if len(body) + len(fold) > MAX_LENGTH:
            return f"{body[:MAX_LENGTH]}\n\nThe rest of the detail is {document.rest_is}.\n"
        body += fold
    return body + "\n"


def escape(words: str) -> str:
    """Escape text so that it reads the same once rendered, in a paragraph or a cell, and notifies nobody."""
    escaped = _LIST_START.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", text.plain(words)))
    return _MENTION.sub("@&#8288;", escaped)


@dataclass(frozen=True)
class _Layout:
    """Lays out blocks with their tables and lists cut to a given length."""

    most_rows: int
    most_lines: int
    rest_is: str

    def block(self, block: Block) -> str:
        """Render one block of a document as Markdown."""
        match block:
            case Headline():
                return _join(
                    [f"## {_sentence(block.text)}", block.context and f"<sub>{escape(block.context)}</sub>"]
                )
            case Paragraphs(is_aside=True):
                return f"<sub>{_sentence(' '.join(block.lines))}</sub>" if block.lines else ""
            case Paragraphs():
                return _join(map(_sentence, block.lines))
            case Alert():
                body = "\n>\n> ".join(map(_sentence, self._cut(block.lines)))
                label = "**Plan:** " * (block.kind == "plan")
                return body and f"> [!{_ALERTS.get(block.kind, 'IMPORTANT')}]\n> {label}{body}"
            case Code():
                return text.indented(block.text, 4)  # Indented code has no fence for a name to close.
            case Instruction():
                code = "\n\n<!-- -->\n\n".join(self.block(Code(snippet)) for snippet in block.code)
                undo = block.undo and f"Undo: {_sentence(block.undo)}"
                return _join([f"### {escape(block.title)}", *map(_sentence, block.sentences), code, undo])
            case TextTable():
                return self._table(block)
            case Section():
                return self.section(block)

    def section(self, section: Section) -> str:
        """Render a section's title, list and tables as Markdown."""
        if not section:
            return ""
        items = [
            f"{'1.' if section.is_numbered else '-'} {_sentence(line)}"
            + (f"\n\n{text.indented(section.commands[line], 7)}\n" if line in section.commands else "")
            for line in self._cut(section.lines)
        ]
        title = section.title and f"### {escape(section.title)}"
        return _join([title, "\n".join(items), *map(self._table, section.tables)])

    def _table(self, table: TextTable) -> str:
        """Render a table as Markdown, and say how many rows were cut."""
        if not table:
            return ""
        # tabulate pads cells, so 200 views take 56% more of the characters that GitHub allows.
        lines = [
            map(escape, table.header),
            ("--:" if index in table.right else "---" for index in range(len(table.header))),
            *(map(escape, row) for row in table.rows[: self.most_rows]),
        ]
        left_out = len(table.rows) - self.most_rows
        rest = f"{left_out:,} more rows are {self.rest_is}." if left_out > 0 else ""
        return _join(["\n".join(f"| {' | '.join(cells)} |" for cells in lines), rest])

    def _cut(self, lines: Sequence[str]) -> list[str]:
        """Return the lines that there is room for, and then one that counts the rest."""
        return first_few(lines, self.most_lines, f"{{}} more are {self.rest_is}.")


def _sentence(sentence: str) -> str:
    """Escape a sentence, but keep its code spans."""
    return "".join(
        piece.replace(piece.strip(), f"`{text.plain(piece)}`" if is_code else escape(piece), 1)
        for piece, is_code in text.spans(sentence)
    )


def _join(parts: Iterable[str]) -> str:
    """Join the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))
