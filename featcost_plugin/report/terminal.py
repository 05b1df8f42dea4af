"""Lay out blocks as text, for a terminal or a pipe."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product, repeat
from textwrap import TextWrapper

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from tabulate import tabulate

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
from featcost_plugin.signature import OUTPUT_MARKS, SIGNATURE

MAX_WIDTH = 100
GAP = 2
ESSENTIAL_COLUMNS = 3
"""The name, the verdict and the saving stay whole however narrow the terminal is."""

_VERDICT_STYLES = {
    "retire": "bold green",
    "planned": "green",
    "keep": "blue",
    "inconclusive": "yellow",
    "blocked": "red",
    "unclaimed": "magenta",
}
_ALERTS = {  # The marker and the style.
    "alarm": ("ALARM: ", "bold red"),
    "fail": ("FAIL: ", "bold red"),
    "warning": ("Warning: ", "bold red"),
    "plan": ("Plan: ", ""),
    "wait": ("WAIT: ", "yellow"),
    "by hand": ("BY HAND: ", "yellow"),
    "note": ("Note: ", "yellow"),
}
_CODE = re.compile("`[^`]+`")
_GLUE = "\0"  # Holds a command on one line while wrapping. `text.plain` lets none through.


def print_document(document: Document, stderr: bool = False, is_signed: bool = False) -> None:
    """Print the document's blocks with a blank line between them, in colour if this is a terminal.

    With `is_signed`, text for a file or a pipe always shows that featcost wrote it.
    """
    console = Console(soft_wrap=True, force_jupyter=False, stderr=stderr)
    blocks = ([*_block(block, _width(stderr))] for block in (*document.blocks, *document.folds))
    output = Text("\n\n").join(Text("\n").join(lines) for lines in blocks if lines)
    if is_signed and output and not (console.is_terminal or OUTPUT_MARKS.search(output.plain)):
        output.append(f"\n\n{SIGNATURE}")
    console.print(output)


def _narrowed(table: TextTable) -> TextTable:
    """Leave out the last columns of a table until it fits the terminal. No cell is ever cut or folded."""
    widths, room = _cells(table)[2], _width()
    while table.can_narrow and len(widths) > ESSENTIAL_COLUMNS and sum(widths) + GAP * len(widths[1:]) > room:
        widths.pop()
    return replace(table, header=table.header[: len(widths)], rows=[row[: len(widths)] for row in table.rows])


def _width(stderr: bool = False) -> int:
    """Return the width to print at: the terminal's, up to `MAX_WIDTH`."""
    return min(Console(force_jupyter=False, stderr=stderr).width, MAX_WIDTH)


def _block(block: Block, width: int) -> Iterator[Text]:
    """Yield the lines of one block."""
    match block:
        case Headline():
            yield _wrap(block.text, width, "bold")
            yield from [_wrap(block.context, width, "dim")] * bool(block.context)
        case Paragraphs():
            yield from (_wrap(line, width, "dim" * block.is_aside) for line in block.lines)
        case Alert():
            marker, style = _ALERTS[block.kind]
            yield from (_wrap(line, width, style, marker) for line in block.lines)
        case Code():
            yield _code(block.text, 4)
        case Instruction():
            yield Text(text.plain(block.title), "bold")
            yield from (_wrap(sentence, width, marker="    ") for sentence in block.sentences)
            yield from (Text("\n") + _code(snippet, 8) for snippet in block.code)
            if block.undo:
                yield Text("\n" * bool(block.code)) + _wrap(block.undo, width, marker="    Undo: ")
        case TextTable():
            yield from _table(block)
        case Section() if block:
            yield from _section(block, width)


def _wrap(sentence: str, width: int, style: str = "", marker: str = "") -> Text:
    """Fold a sentence between words, hanging from its marker. A code span stays on one line."""
    glued = _CODE.sub(lambda code: code[0].replace(" ", _GLUE), text.plain(sentence))
    wrapper = TextWrapper(width, marker, " " * len(marker), break_long_words=False, break_on_hyphens=False)
    line = Text(wrapper.fill(glued).replace(_GLUE, " "), style)
    line.highlight_regex(_CODE.pattern, "cyan")
    return line


def _code(code: str, indent: int) -> Text:
    """Return code indented and coloured for the terminal."""
    return Text(text.indented(code, indent), "cyan")


def _section(section: Section, width: int) -> Iterator[Text]:
    """Yield the lines of a section: its title, its list with any commands, and its tables."""
    if section.title:
        yield Text(text.plain(section.title), "bold")
    for number, line in enumerate(section.lines, 1):
        yield _wrap(line, width, marker=f"{number}. " if section.is_numbered else "- ")
        if line in section.commands:
            yield _code(section.commands[line], 5)
    for index, table in enumerate(section.tables):
        yield from [Text()] * bool(index) + _table(table)


def _cells(table: TextTable) -> tuple[list[tuple[str, ...]], list[list[str]], list[int]]:
    """Return the lines of a table's header, its rows as plain text, and each column's width."""
    rows = [[text.plain(cell) for cell in row] for row in table.rows]
    whole = tuple(map(text.plain, table.header))
    widths = [max(map(cell_len, column)) for column in zip(whole, *rows, strict=True)]
    if sum(widths) + GAP * len(widths[1:]) <= _width():
        return [whole], rows, widths
    # A heading's last word goes on a line of its own, so that it does not widen its column.
    halves = [heading.rpartition(" ")[::2] for heading in whole]
    header = [line for line in zip(*halves, strict=True) if any(line)]
    return header, rows, [max(map(cell_len, column)) for column in zip(*header, *rows, strict=True)]


def _table(table: TextTable) -> list[Text]:
    """Return the lines of a table that fits the terminal, with each verdict in its colour."""
    if not table:
        return []
    header, rows, widths = _cells(_narrowed(table))
    cells: list[Sequence[str]] = [*header, ["-" * room for room in widths], *rows]
    sides = ["right" if index in table.right else "left" for index in range(len(widths))]
    aligned = tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)
    lines = list(map(Text, aligned.split("\n"), chain(["bold"] * len(header), ["dim"], repeat(""))))
    for line, (verdict, style) in product(lines, _VERDICT_STYLES.items()):
        line.highlight_regex(f"(?<=  ){verdict}(?=  |$)", style)
    return lines
