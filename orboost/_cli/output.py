"""Writing rows as CSV, Excel or Parquet, a block at a time. No text becomes a formula."""

import re
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._inputs.columns import is_missing, object_array
from .._utils.atomic import replacing
from .cells import as_text, by_distinct, texts_of, tidy
from .numbers import is_number

Block = tuple[list[str], list[Any]]  # the header, and the columns

_UNWRITTEN = (".xls", ".xlsb", ".xlsm", ".ods", ".dta", ".sav", ".gz", ".zip", ".json", ".jsonl")
_FORMULA = re.compile(r"\s*[=@]|\s*[-+].|[\t\r]", re.DOTALL)
# A quick first look, in Arrow's syntax.
_MAYBE_FORMULA = r"^([\pZ\pC=@]|[-+][\d.]*([^\d.]|\.\d*\.))"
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


def _write_text(file: IO[bytes], blocks: Iterable[Block], separator: str) -> None:
    """Arrow's own writer would quote every text, and the csv module's takes several times as long."""
    for number, (header, columns) in enumerate(blocks):
        names = [object_array([name]) for name in header]
        for table in (columns,) if number else (names, columns):
            cells = (_as_cells(column, separator) for column in table)
            lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
            file.write("\n".join([*lines.to_numpy(zero_copy_only=False), ""]).encode())


def _as_cells(column: Any, separator: str) -> Any:
    """A column's text, in quotes where it needs them, and with an apostrophe before a formula."""
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.string())
    texts = texts_of(column)
    cells = pa.array(texts).cast(pa.string())
    special = f'["{separator}\r\n]'
    if not pc.any(pc.match_substring_regex(cells, f"{_MAYBE_FORMULA}|{special}")).as_py():
        return cells

    def as_cell(text: str) -> str:
        text = f"'{text}" if _FORMULA.match(text) and not is_number(tidy(text)) else text
        return '"{}"'.format(text.replace('"', '""')) if re.search(special, text) else text

    return pa.array(by_distinct(texts, as_cell), pa.string())


def _write_parquet(file: IO[bytes], blocks: Iterable[Block]) -> None:
    def as_array(column: Any) -> Any:
        if isinstance(column, np.ndarray) and column.dtype == object:
            if set(map(type, column)) <= {str}:
                return pa.array(column, pa.string())
            column = object_array([None if cell == "" else cell for cell in column])  # a workbook's
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # its cells are of several types
            return pa.array(texts_of(column), pa.string())

    tables = (pa.table(list(map(as_array, columns)), header) for header, columns in blocks)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def _write_workbook(file: IO[bytes], blocks: Iterable[Block]) -> None:
    import openpyxl  # which is slow to import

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
    if isinstance(cell, Decimal):
        return Decimal(f"{cell:.15g}") == cell and abs(cell) < 10**15
    if isinstance(cell, int | float):
        return abs(cell) < (10**15 if isinstance(cell, int) else np.inf)
    is_time = type(cell).__name__ in ("date", "time", "datetime", "Timestamp", "timedelta")
    is_shown = not getattr(cell, "tzinfo", None) and getattr(cell, "year", 2000) > 1900
    return cell is None or (is_time and is_shown)
