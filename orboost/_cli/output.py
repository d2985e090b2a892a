"""Writing rows as CSV, Excel or Parquet, a block at a time. No text becomes a formula."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from .._inputs.columns import is_missing, object_array
from .._utils.atomic import replacing
from .._utils.optional import require
from .cells import as_text, is_number, tidy
from .column_forms import by_distinct, texts_of

Block = tuple[list[str], list[Any]]  # the header, and the columns

_UNWRITTEN = (".xls", ".xlsb", ".xlsm", ".ods", ".dta", ".sav", ".gz", ".zip", ".json")
_FORMULA = re.compile(r"\s*[=@]|\s*[-+].|[\t\r]", re.DOTALL)
_MAYBE_FORMULA = (
    r"^([\pZ\pC=@]|[-+][\d.]*([^\d.]|\.\d*\.))"  # in Arrow's syntax, as a quick first look
)
# The limits of an Excel sheet and of its cells.
_MOST_ROWS = 2**20
_MOST_COLUMNS = 2**14
_MOST_CHARACTERS = 2**15 - 1
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_format(path: Path) -> None:
    if path.suffix.lower() in _UNWRITTEN:
        raise ValueError(f"--output writes .csv, .tsv, .xlsx or .parquet, and not {path.suffix}.")


def write_blocks(path: Path | None, blocks: Iterable[Block]) -> None:
    """With no path, write CSV to standard output."""
    if path is None:
        _write_text(sys.stdout.buffer, blocks, ",")
        return
    with replacing(path) as file:
        suffix = path.suffix.lower()
        if suffix == ".xlsx":
            _write_workbook(file, blocks)
        elif suffix in (".parquet", ".pq"):
            _write_parquet(file, blocks)
        else:
            _write_text(file, blocks, "\t" if suffix in (".tsv", ".tab") else ",")


def _defused(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not is_number(tidy(text)) else text


def _write_text(file: IO[bytes], blocks: Iterable[Block], separator: str) -> None:
    arrow = require("pyarrow", "cli")
    arrow_csv = require("pyarrow.csv", "cli")
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none"
    )
    for number, (header, columns) in enumerate(blocks):
        if not number:
            file.write(_quoted([list(map(_defused, header))], separator))
        texts = list(map(_as_texts, columns))
        buffer = arrow.BufferOutputStream()
        try:  # Arrow is many times as fast, but would quote every text if it quoted one
            arrow_csv.write_csv(arrow.table(texts, header), buffer, options)
            file.write(buffer.getvalue())
        except arrow.ArrowInvalid:
            file.write(_quoted([*zip(*(t.to_pylist() for t in texts), strict=True)], separator))


def _as_texts(column: Any) -> Any:
    """A column as Arrow's text, with an apostrophe before all that looks like a formula."""
    arrow = require("pyarrow", "cli")
    compute = require("pyarrow.compute", "cli")
    if column.dtype.kind in "iuf":
        return arrow.array(column, from_pandas=True).cast(arrow.string())
    texts = arrow.array(cells := texts_of(column), arrow.string())
    if compute.any(compute.match_substring_regex(texts, _MAYBE_FORMULA)).as_py():
        return arrow.array(by_distinct(cells, _defused), arrow.string())
    return texts


def _quoted(rows: list[Any], separator: str) -> bytes:
    """The writer quotes a cell for the characters of its line ending, so it is given both."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerows(rows)
    return "".join(f"{line[:-2]}\n" for line in lines).encode()


def _write_parquet(file: IO[bytes], blocks: Iterable[Block]) -> None:
    arrow = require("pyarrow", "cli")
    parquet = require("pyarrow.parquet", "cli")

    def as_array(column: Any) -> Any:
        if isinstance(column, np.ndarray) and column.dtype == object:
            if set(map(type, column)) <= {str}:
                return arrow.array(column, arrow.string())
            column = object_array([None if cell == "" else cell for cell in column])  # a workbook's
        try:
            return arrow.array(column, from_pandas=True)
        except (arrow.ArrowException, OverflowError):  # its cells are of several types
            return arrow.array(texts_of(column), arrow.string())

    tables = (arrow.table(list(map(as_array, columns)), header) for header, columns in blocks)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_workbook(file: IO[bytes], blocks: Iterable[Block]) -> None:
    openpyxl = require("openpyxl", "cli")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if len(value) > _MOST_CHARACTERS:
            raise ValueError(f"An Excel cell holds {_MOST_CHARACTERS:,} characters. Write CSV.")
        cell = openpyxl.cell.WriteOnlyCell(sheet)
        cell.value = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell.data_type = "s"
        return cell

    try:
        for number, row in enumerate(_sheet_rows(blocks)):
            if number >= _MOST_ROWS or len(row) > _MOST_COLUMNS:
                raise ValueError("The table is too large for an Excel sheet. Write CSV or Parquet.")
            sheet.append(list(map(as_cell, row)))
    except BaseException:
        sheet.close()
        raise
    book.save(file)


def _sheet_rows(blocks: Iterable[Block]) -> Iterator[Any]:
    for number, (header, columns) in enumerate(blocks):
        if not number:
            yield header
        yield from zip(*map(_for_sheet, columns), strict=True)


def _for_sheet(column: Any) -> list[Any]:
    """A column's cells. Text becomes numbers if Excel would show every one as it was written."""
    cells = [
        None if is_missing(c) or (isinstance(c, str) and not c) else c for c in column.tolist()
    ]
    if all(cell is None or _shows_as_written(cell) for cell in cells):
        return [cell and float(cell) for cell in cells]
    return [cell if _fits_a_sheet(cell) else as_text(cell) for cell in cells]


def _shows_as_written(cell: Any) -> bool:
    is_plain = isinstance(cell, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell) and cell != "-0"
    return bool(is_plain) and f"{float(cell):.15g}" == cell


def _fits_a_sheet(cell: Any) -> bool:
    if isinstance(cell, int | float):
        return abs(cell) < (10**15 if isinstance(cell, int) else np.inf)
    is_time = type(cell).__name__ in ("date", "time", "datetime", "Timestamp", "timedelta")
    is_shown = not getattr(cell, "tzinfo", None) and getattr(cell, "year", 2000) > 1900
    return cell is None or type(cell).__name__ == "Decimal" or (is_time and is_shown)
