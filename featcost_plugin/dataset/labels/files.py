"""Read Parquet, Excel and CSV, told apart by their first bytes and not by their names."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from featcost_plugin.dataset import duck
from featcost_plugin.dataset.labels.cells import fold, to_frame
from featcost_plugin.dataset.parquet_parts import open_parts
from featcost_plugin.errors import FeatcostError, cause, suggest

DELIMITERS = ",;\t|"
TITLE_LINES = 50
"""How far down the header may be."""
LINES_ABOVE = "lines_above"
"""In the `attrs` of a sheet or CSV: how many lines come before its first row."""

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_Place = tuple[int, str]  # A row's number, and its sheet or delimiter.


class NoHeaderError(FeatcostError):
    """Raised when no row of a sheet or CSV names any of the expected columns."""


def read_file(path: Path, headings: Collection[str], what: str = "labels") -> pd.DataFrame:
    """Read a Parquet file or folder, or else a sheet or CSV whose header is the row with `headings`.

    Raises if it is missing or unreadable.
    """
    try:
        if not path.exists():
            beside = [neighbour.name for neighbour in path.parent.glob("*")]
            raise FeatcostError(
                f"There is no label file {path}. Paths are relative to the repo. "
                + (suggest(path.name, beside) if beside else "Check `labels`.")
            )
        if path.is_dir():
            return _read_folder(path, what)
        content = path.read_bytes()
        if codec := next((name for start, name in _CODECS.items() if content.startswith(start)), None):
            content = pa.input_stream(pa.py_buffer(content), codec).read()
        if content.startswith(b"PAR1"):
            return to_frame(pq.read_table(pa.BufferReader(content)))
        return (_read_workbook if content.startswith(_WORKBOOKS) else _read_csv)(content, headings, path)
    except (OSError, pa.ArrowException, csv.Error, CalamineError) as error:
        raise FeatcostError(
            f"Cannot read the {what} in {path}: {cause(error)}. Give CSV, Excel, or a Parquet file or folder."
        ) from None


def with_row_numbers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Index what `read_file` gave by the file's own lines or rows, so that errors can name them."""
    above = table.attrs.get(LINES_ABOVE, 0)
    name = f"{'line' if above else 'row'} # of {path.name}"
    return table.set_axis(pd.RangeIndex(above, above + len(table), name=name))


def _read_folder(path: Path, what: str) -> pd.DataFrame:
    """Read a folder of Parquet files into one frame, or raise an error that names the folder."""
    try:
        return to_frame(open_parts(path).read())
    except FeatcostError as error:
        raise FeatcostError(f"Cannot read the {what} in {path}: {error}.") from None


def _header_rows(rows: dict[_Place, list], headings: Collection[str], path: Path) -> list[_Place]:
    """Find the rows that name the most headings, or raise `NoHeaderError` if there is no header.

    DuckDB's sniffer cannot do it: it dropped all 5 good rows above 3 ragged ones.
    """
    named = {place: len({*map(fold, headings)} & {*map(fold, row)}) for place, row in rows.items()}
    if not (most := max(named.values(), default=0)):
        raise NoHeaderError(
            f"{path} has no header with {' or '.join(headings)}, in cells or between commas, semicolons or "
            "tabs. Add one, or set `target` and `timestamp` to the names that it has."
        )
    return [place for place, count in named.items() if count == most]


def _read_workbook(content: bytes, headings: Collection[str], path: Path) -> pd.DataFrame:
    """Read the rows below a workbook's header, and raise if more than one sheet has that header."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    tops = {(at, name): row for name, rows in sheets.items() for at, row in enumerate(rows[:TITLE_LINES])}
    (position, name), *rest = _header_rows(tops, headings, path)
    if other := next((other for _, other in rest if other != name), None):
        raise FeatcostError(
            f"{path} has a table on both the sheets {name} and {other}. Keep the rows on one."
        )
    header, *rows = ([*map(_clean_cell, row)] for row in sheets[name][position:])
    names = ["" if heading is None else str(heading) for heading in header]
    return _with_header_line(position, pd.DataFrame(rows, columns=names, dtype=object))


def _with_header_line(header: int, rows: pd.DataFrame) -> pd.DataFrame:
    """Record on a frame how many lines come before its first row, so that errors can name a line."""
    rows.attrs[LINES_ABOVE] = header + 1
    return rows


def _clean_cell(value: object) -> object:
    """Trim a cell's text, and restore whole numbers, since a workbook holds every number as a float."""
    if isinstance(value, str):
        return value.strip() or None
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _read_csv(content: bytes, headings: Collection[str], path: Path) -> pd.DataFrame:
    """Read every cell of a CSV as text: guessing types here would cost keys their leading zeros.

    Raises if the file is not text, or its rows do not parse.
    """
    import duckdb
    from charset_normalizer import from_bytes

    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise FeatcostError(f"{path} is not Parquet, Excel or text. Save it as Parquet or UTF-8 CSV.")
    # DuckDB takes one kind of line end, and a line of spaces for a row.
    text = re.sub(r"\n[ \t]+(?=\n|\Z)", "\n", io.StringIO(str(decoded), newline=None).read())
    lines = (text + "\n").split("\n", TITLE_LINES)
    tops = {
        (at, mark): next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
        for at, line in enumerate(lines[:-1])
        for mark in DELIMITERS
    }
    position, delimiter = _header_rows(tops, headings, path)[0]
    names = [name.strip() for name in tops[position, delimiter]]
    # In silence, Arrow reads 2 rows as 1 after a quote that is never closed, and pandas pads a short row.
    with TemporaryDirectory() as folder, duck.connect() as db:
        # Empty lines stand in for the title and the header, so that an error has the file's own line number.
        rows = Path(folder, "rows.csv")
        rows.write_bytes("\n".join([""] * (position + 1) + lines[position + 1 :]).encode())
        form = """auto_detect=false, header=false, quote='"', escape='"'"""
        columns = {f"c{number}": "VARCHAR" for number in range(len(names))}
        try:
            table = pa.table(
                db.sql(
                    f"FROM read_csv(?, delim=?, columns=?, {form})", params=[str(rows), delimiter, columns]
                )
            )
        except (duckdb.Error, OSError) as error:
            line = re.search(r"CSV Error on Line: (\d+)", str(error))
            misfit = line and f"line {line[1]} does not fit the header's {len(names)} columns"
            raise FeatcostError(
                f"Cannot read {path}: {misfit or cause(error)}. "
                f"Look there for a missing or extra {delimiter!r}, or a stray quote."
            ) from None
    return _with_header_line(
        position, to_frame(pa.table(list(map(pc.utf8_trim_whitespace, table.columns)), names))
    )
