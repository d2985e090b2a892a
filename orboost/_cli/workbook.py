"""Excel and OpenDocument workbooks, which calamine reads."""

import datetime
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from .._inputs.schema import shortlist
from .header import HEAD_ROWS, find_header
from .layout import table_in, without_blanks
from .rows import FileRows, Request, Row


def read(path: Path, request: Request) -> Iterator[FileRows]:
    with open(path, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if request.sheet not in (None, *book.sheet_names):
        raise ValueError(
            f"--sheet is {request.sheet!r}, but the sheets are {shortlist(book.sheet_names)}."
        )
    visible = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    names = [request.sheet] if request.sheet else book.sheet_names
    sheets = {name: _rows(book.get_sheet_by_name(name)) for name in names}
    headers = {name: find_header(rows[:HEAD_ROWS], request) for name, rows in sheets.items()}
    # A hidden sheet is read only if no visible one has any of the columns.
    merits = {name: (one.merit[0] > 0, name in visible, one.merit) for name, one in headers.items()}
    best, *others = sorted(merits, key=merits.__getitem__, reverse=True)
    if others and merits[best][0] and merits[others[0]] == merits[best]:
        raise ValueError(
            f"The sheets {best!r} and {others[0]!r} would both do. Choose one with --sheet."
        )
    if _may_lack_results(path):
        _check_formulas(path, book.get_sheet_by_name(best))
    return table_in(lambda: iter(sheets[best]), headers[best], request, None)


def _rows(sheet: Any) -> list[Row]:
    """A merged cell's value is in each of its cells, unless it starts a row, as a title does."""
    grid = [list(map(_plain, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    margin = sheet.start[1] if grid else 0
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for cells in grid[top : bottom + 1]:
            for j in range(left, min(left + 1 if left == margin else right + 1, len(cells))):
                cells[j] = grid[top][left]
    return list(without_blanks(enumerate((cells[margin:] for cells in grid), 1)))


def _plain(cell: Any) -> Any:
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _may_lack_results(path: Path) -> bool:
    """Whether an xlsx file has formulas, and lacks the record that Excel keeps of calculating them."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        is_calculated = "xl/calcChain.xml" in archive.namelist()
        return not is_calculated and any(b"</f>" in archive.read(name) for name in sheets)


def _check_formulas(path: Path, sheet: Any) -> None:
    """Programs that write formulas save nothing, or zero, as the result of every one."""
    grid = sheet.to_python(skip_empty_area=False)
    filled = {(i, j) for i, row in enumerate(grid, 1) for j, one in enumerate(row, 1) if one}
    first = None
    with open(path, "rb") as file:
        for cells in openpyxl.load_workbook(file, read_only=True)[sheet.name].iter_rows():
            for cell in (cell for cell in cells if cell.data_type == "f"):
                if (cell.row, cell.column) in filled:
                    return
                first = first or cell.coordinate
    if first:
        raise ValueError(
            f"The formulas of sheet {sheet.name!r}, such as that in {first}, were never calculated. Open the "
            "workbook in a spreadsheet program, and save it."
        )
