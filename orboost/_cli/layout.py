"""Finding the table in a grid of cells: past titles, and without notes, totals and repeated headers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from .._utils.warn import warn
from .cells import GAPS, as_text, is_number, is_value, tidy
from .rows import FileRows, Grid

# The most rows above the header, just under it, and below the table.
_MOST_TITLES = 100
_MOST_NOTES = 4
_MOST_FOOTERS = 50
_JUDGED_ROWS = 1000
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def find_header(grid: Grid, wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best row serves as the header, and its line.

    It is the first that has the most of the wanted names, beside others if it can. If no row has any,
    it is the first of the longest.
    """
    names = {tidy(name).casefold() for name in wanted} - {""}
    best = ((0, 0), 0)
    filled = _without_blanks(grid)[:_MOST_TITLES]
    for row in range(len(filled)):
        texts = filled.texts(row)
        n_named = len(names.intersection(map(str.casefold, texts)))
        merit = (n_named, min(sum(map(bool, texts)), 2) if n_named else _width(texts))
        if merit > best[0]:
            best = merit, int(filled.lines[row])
    return best


def table_in(
    grids: Iterable[Grid], header_line: int, separator: str | None, is_labelled: bool
) -> Iterator[FileRows]:
    """The rows under a header, in one or more blocks. The first grid must hold the header."""
    grids = iter(grids)
    first = _without_blanks(next(grids))
    top = int(first.lines.searchsorted(header_line))
    header = first[top : top + 1]
    texts = first.texts(top)
    body = _without_copies(first[top + 1 :], texts)
    n_notes = _count_notes(body[:_JUDGED_ROWS], is_labelled)
    _warn_of_skipped(body[:n_notes], "notes", separator)
    is_touching = top > 0 and first.lines[top - 1] == header_line - 1
    above = first.texts(top - 1) if is_touching else []
    below = body.texts(0) if n_notes else []
    names = _names(texts[: header.lengths[0]], above, below)
    body = body[n_notes:]
    width = _width(names)
    unnamed = range(width, len(names))
    n_columns = max([width, *(j + 1 for j in unnamed if any(map(_is_filled, body.cells[:, j])))])
    written = [as_text(cell) for cell in header.cells[0, :n_columns]]
    written = [cell if texts[j] else names[j] for j, cell in enumerate(written)]

    def as_rows(grid: Grid) -> FileRows:
        _check_lengths(grid, width, n_columns, header.lengths[0], separator)
        return FileRows(
            written, names[:n_columns], list(grid.cells.T[:n_columns]), grid.lines, separator
        )

    for grid in grids:
        if len(ready := body[: -2 * _MOST_FOOTERS]):
            yield as_rows(ready)
        body = body[len(ready) :] + _without_copies(_without_blanks(grid), texts)
    yield as_rows(_without_footers(body, width, separator))


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _width(texts: list[str]) -> int:
    return max((j + 1 for j, text in enumerate(texts) if text), default=0)


def _without_blanks(grid: Grid) -> Grid:
    is_kept = np.fromiter(map(_is_filled, grid.cells[:, 0]), bool, len(grid))
    for row in np.flatnonzero(~is_kept).tolist():
        is_kept[row] = any(map(_is_filled, grid.cells[row]))
    return grid if is_kept.all() else grid[is_kept]


def _without_copies(grid: Grid, header: list[str]) -> Grid:
    """Files that were joined repeat their header. With one column, that cannot be told from a row."""
    j = _width(header) - 1
    name = header[j].split()[0]
    suspects = [i for i, cell in enumerate(grid.cells[:, j]) if type(cell) is str and name in cell]
    copies = [i for i in suspects if j and grid.texts(i) == header]
    return grid[np.delete(np.arange(len(grid)), copies)] if copies else grid


def _names(header: list[str], above: list[str], below: list[str]) -> list[str]:
    """Name the columns. A survey's grid has its question over its first column, and its parts below."""
    names = list(header)
    question = ""
    has_upper_row = sum(map(bool, above)) > 2  # and not a title, or a line such as "Date, today"
    for j, name in enumerate(header):
        question = name or question
        if not name and below and below[j]:
            names[j] = f"{question}: {below[j]}" if question else below[j]
        elif not name and has_upper_row:
            names[j] = above[j]
    return names


def _count_notes(grid: Grid, is_labelled: bool) -> int:
    """How many rows under the header are not data, as survey tools put questions and codes there.

    A note fits under half of the columns that hold numbers, or a few categories, further down. Rows
    to be predicted may well hold new categories, so among them a note must also miss some number.
    """
    tests: list[tuple[int, Callable[[str], bool]]] = []
    for j, cells in enumerate(grid.cells[_MOST_NOTES:].T):
        values = {text for c in set(cells) if (text := tidy(as_text(c))).lower() not in GAPS}
        if values and all(map(is_number, values)):
            tests.append((j, is_number))
        elif values and len(values) <= len(cells) / 5 and not any(map(is_value, values)):
            tests.append((j, values.__contains__))
    for row in range(min(len(grid), _MOST_NOTES)):
        texts = grid.texts(row)
        tried = [(test, test(texts[j])) for j, test in tests if texts[j].lower() not in GAPS]
        failed = [test for test, fits in tried if not fits]
        if len(failed) < max(2, len(tried) / 2 + 0.5) or not (is_labelled or is_number in failed):
            return row
    return min(len(grid), _MOST_NOTES)


def _without_footers(grid: Grid, width: int, separator: str | None) -> Grid:
    """Drop last rows of totals, and remarks that stand apart from the table."""
    firsts = [tidy(as_text(cell)) for cell in grid.cells[-_JUDGED_ROWS:, 0]]
    end = len(grid)
    for back in range(1, min(len(grid), _MOST_FOOTERS + 1)):
        row = len(grid) - back
        texts = grid.texts(-back)
        is_alone = width > 1 and not any(texts[1:])
        is_short = grid.lengths[row] < width
        if _TOTAL.fullmatch(texts[0] or texts[min(width - 1, 1)]) and width > 1:
            column = grid.cells[:, 0 if texts[0] else 1]
            if np.count_nonzero(column == column[row]) > 1:
                break  # it is a category
            end = row
        elif not (is_alone or is_short) or is_value(texts[0]):
            break
        else:
            is_apart = grid.lines[row] > grid.lines[row - 1] + 1 or (is_alone and is_short)
            if is_apart or (is_alone and all(map(is_value, filter(None, firsts[:-back])))):
                end = row
    is_total = end < len(grid) and any(map(_TOTAL.fullmatch, grid.texts(end)[:2]))
    _warn_of_skipped(grid[end:], "totals" if is_total else "notes", separator)
    return grid[:end]


def _warn_of_skipped(grid: Grid, what: str, separator: str | None) -> None:
    unit = "line" if separator else "row"
    if len(grid) == 1 and what == "totals":
        warn(f"{unit.title()} {grid.lines[0]} holds totals and not data, and is skipped.")
    elif len(grid):
        listed = ", ".join(map(str, grid.lines))
        warn(f"These {unit}s hold {what} and not data, and are skipped: {listed}.")


def _check_lengths(
    grid: Grid, width: int, n_columns: int, n_header: int, separator: str | None
) -> None:
    """A row needs a cell for each of the `width` names, and may have more only if they are empty."""
    is_wrong = grid.lengths < width
    for row in np.flatnonzero(grid.lengths > n_columns).tolist():
        start = width if grid.lengths[row] > n_header else n_columns
        is_wrong[row] = any(map(_is_filled, grid.cells[row, start:]))
    if is_wrong.any():
        row = int(is_wrong.argmax())
        n = grid.lengths[row]
        raise ValueError(
            f"Line {grid.lines[row]} has {n}{' or more' if n > grid.cells.shape[1] else ''} cells, and "
            f"the header {width}. Remove notes from the rows, and quote any cell that holds "
            f"{separator!r} or starts with a quote mark."
        )
