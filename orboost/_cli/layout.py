"""The table under a header: without notes, repeated headers, totals and remarks."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pandas.arrays import ArrowExtensionArray

from .._inputs.columns import object_array
from .._inputs.labels import suggestion
from .._utils.warn import warn
from .cells import as_text, tidy
from .footers import MOST_FOOTERS, find_footers
from .header import HEAD_ROWS, Header, count_notes, is_data, width_of
from .rows import FileRows, Request, Row

_NAME_THE_COLUMNS = "If the file has no header, name its columns with --header a,b,c."


def without_blanks(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(_is_filled, row[1])))


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def table_in(
    source: Callable[[], Iterator[Row]], header: Header, request: Request, separator: str | None
) -> Iterator[FileRows]:
    """The table, in one or more blocks. `source` gives the file's rows anew at each call."""
    names = [own[0] for own in header.names]
    head = list(itertools.islice(without_blanks(source()), HEAD_ROWS))
    if not head:
        raise ValueError("The file is empty.")
    start = header.top + header.n_rows
    copies = [cells for _, cells in head[header.top : start]] or [names]
    tails = [cells[1:] for cells in copies if cells[1:]]
    firsts = {tidy(cells[0]) for cells in copies}

    def body(skipped: int = 0) -> Iterator[Row]:
        rows = itertools.islice(without_blanks(source()), start, None)
        # Files that were joined repeat their header. With one column, that cannot be told from a row.
        kept = (row for row in rows if row[1][1:] not in tails or tidy(row[1][0]) not in firsts)
        return itertools.islice(kept, skipped, None)

    first = list(itertools.islice(body(), HEAD_ROWS))
    n_notes = count_notes(first)
    written = list(map(as_text, copies[0])) if header.n_rows == 1 else names
    table = FileRows(written, names, [], np.zeros(0), separator, header.names)
    _check_header(table, header, first[n_notes:], request)
    _warn_of_skipped(first[:n_notes], "notes", separator)
    width = max(width_of(names), 1)
    table = _with_unnamed_columns(table, width, first[n_notes:])
    size = request.block_rows(len(names))

    def blocks(rows: Iterator[Row]) -> Iterator[list[Row]]:
        return iter(lambda: list(itertools.islice(rows, size)), [])

    def above(line: int) -> Iterator[FileRows]:
        rows = itertools.takewhile(lambda row: row[0] < line, body(n_notes))
        return (_with_rows(table, block, width, len(names)) for block in blocks(rows))

    last: list[Row] = []
    for block in blocks(body(n_notes)):
        if last[:-MOST_FOOTERS]:
            yield _with_rows(table, last[:-MOST_FOOTERS], width, len(names))
        last = last[-MOST_FOOTERS:] + block
    end, what = find_footers(last, width, request, above)
    _warn_of_skipped(last[end:], what, separator)
    yield _with_rows(table, last[:end], width, len(names))


def _check_header(table: FileRows, header: Header, body: list[Row], request: Request) -> None:
    if request.header and not header.merit[0]:
        raise ValueError(f"--header names {len(request.header)} columns, and no row has so many.")
    if request.label is None or request.header:
        return
    if (label := table.find(request.label)) is None:
        start = f"{_NAME_THE_COLUMNS} It begins {table.names[:8]}."
        hint = suggestion(request.label, table.names) or start
        raise ValueError(f"No line names a column {request.label!r}. {hint}")
    if header.n_rows == 1 and is_data(table.names, label, body):
        raise ValueError(
            f"The row that holds {request.label!r} looks like data. {_NAME_THE_COLUMNS}"
        )


def _with_unnamed_columns(table: FileRows, width: int, body: list[Row]) -> FileRows:
    """Call a filled column with no name by its position, unless it comes first and names the rows."""
    names = list(table.names)
    for j in [j for j, name in enumerate(names) if not name]:
        texts = [tidy(cells[j]) for _, cells in body if j < len(cells)]
        has_fractions = re.search(r"\d[.,]\d", " ".join(texts))
        is_index = j == 0 and len(set(texts)) == len(texts) and not has_fractions
        if any(texts) and not is_index:
            names[j] = f"column {j + 1}"
        width = max(width, j + 1) if any(texts) else width
    return replace(table, header=table.header[:width], names=names[:width])


def _with_rows(table: FileRows, rows: list[Row], width: int, n_header: int) -> FileRows:
    """A row needs a cell for each of the `width` names, and may have more only if they are empty."""
    n = len(table.names)
    for line, cells in (row for row in rows if len(row[1]) != n):
        extra = cells[width if len(cells) > n_header else n :]
        if len(cells) < width or any(map(_is_filled, extra)):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, and the header {width}. Remove notes from the "
                f"rows, and quote any cell that holds {table.separator!r} or starts with a quote mark."
            )
    even = (cells if len(cells) == n else (cells + [""] * n)[:n] for _, cells in rows)
    flat = list(itertools.chain.from_iterable(even))
    is_text = table.separator is not None  # for Arrow, which casts and writes whole columns
    grid = ArrowExtensionArray(pa.array(flat, pa.large_string())) if is_text else object_array(flat)
    columns = [grid[np.arange(j, len(flat), n)] for j in range(n)]
    return replace(table, columns=columns, lines=np.array([line for line, _ in rows], int))


def _warn_of_skipped(rows: list[Row], what: str, separator: str | None) -> None:
    unit = "line" if separator else "row"
    if len(rows) == 1 and what == "totals":
        warn(f"{unit.title()} {rows[0][0]} holds totals and not data, and is skipped.")
    elif listed := ", ".join(str(line) for line, _ in rows):
        warn(f"These {unit}s hold {what} and not data, and are skipped: {listed}.")
