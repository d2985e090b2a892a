"""Reading the table in a file of any format. The format is told by the file's first bytes."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._inputs.schema import shortlist
from .._utils.optional import require
from .._utils.record import record
from .cells import as_text, tidy
from .delimited import SEPARATORS, Delimited, encoding_of
from .layout import find_header, table_in
from .rows import FileRows, Grid

_BLOCK_CELLS = 2**19  # that a streamed file is read by
_FEWEST_BLOCK_ROWS = 1200  # since the header must be in the first block
_PANDAS_INDEX = "__index_level_0__"


@record
class Request:
    """What is asked of a file."""

    names: Sequence[str]  # by which its header is found
    label: str | None  # the one of them that it must have
    encoding: str | None
    sheet: str | None = None
    is_streamed: bool = False


def read_whole(path: Path, request: Request) -> FileRows:
    (rows,) = read_blocks(path, request)
    if not len(rows):
        raise ValueError("The file has a header and no rows.")
    return rows


def read_blocks(path: Path, request: Request) -> Iterator[FileRows]:
    """One block of rows, or more if the request is streamed and the format allows it."""
    require("pandas", "cli")
    with open(path, "rb") as file, contextlib.ExitStack() as stack:
        if not file.seekable():  # a pipe, which cannot be read twice
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
            with open(path, "wb") as copy:
                shutil.copyfileobj(file, copy)
            file = stack.enter_context(open(path, "rb"))
        start = file.read(16)
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            yield from _workbook(path, request)
        elif start.startswith(b"PAR1") and not start[4:5].isalnum():
            yield from _parquet(path, request)
        elif start.startswith((b"$FL2", b"$FL3")):
            yield _labelled(path, "read_sav", request)
        elif start.startswith(b"<stata_dta>") or (path.suffix.lower() == ".dta" and b"\0" in start):
            yield _labelled(path, "read_dta", request)
        else:
            yield from _text(path, request)


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    """The libraries raise errors of many classes for a damaged file."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"This is not a text file, and cannot be read as {what}: {error}"
        ) from None


def _block_rows(width: int, request: Request) -> int | None:
    return max(_BLOCK_CELLS // max(width, 1), _FEWEST_BLOCK_ROWS) if request.is_streamed else None


def _text(path: Path, request: Request) -> Iterator[FileRows]:
    encoding = request.encoding or encoding_of(path, request.is_streamed)
    files = [Delimited(path, encoding, separator) for separator in SEPARATORS]
    heads = [file.head() for file in files]
    headers = [find_header(head, request.names) for head in heads]
    best = max(range(len(files)), key=lambda place: headers[place][0])
    (n_named, n_cells), line = headers[best]
    if not n_cells:
        raise ValueError("The file is empty.")
    if request.label and not n_named:
        start = next(line for line in files[0].lines() if line.strip())
        raise ValueError(
            f"No line names a column {request.label!r} beside others, parted by commas, semicolons, "
            f"tabs or bars. The file begins {start.strip()[:200]!r}."
        )
    file = files[best].with_quoting_found(line)
    lengths = heads[best].lengths
    width = max(int(lengths[heads[best].lines == line][0]), 1)
    window = max(width, int(lengths.max())) + 1

    def grids() -> Iterator[Grid]:
        for grid in file.grids(window, width - 1, _block_rows(window, request)):
            file.refuse_swallowed_rows(grid)
            yield grid

    yield from table_in(grids(), line, file.separator, request.label is not None)


def _workbook(path: Path, request: Request) -> Iterator[FileRows]:
    require("python_calamine", "cli")
    with _reading("an Excel workbook"), open(path, "rb") as file:
        sheets = require("pandas", "cli").read_excel(
            file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    grids = {
        name: Grid(sheet.to_numpy(), np.full(len(sheet), sheet.shape[1]), np.arange(len(sheet)) + 1)
        for name, sheet in sheets.items()
        if sheet.size
    }
    if request.sheet is not None:
        if request.sheet not in sheets:
            raise ValueError(
                f"--sheet is {request.sheet!r}, but the sheets are {shortlist(list(sheets))}."
            )
        grids = {name: grid for name, grid in grids.items() if name == request.sheet}
    if not grids:
        raise ValueError("The workbook is empty.")
    headers = {name: find_header(grid, request.names) for name, grid in grids.items()}
    best, *others = sorted(headers, key=lambda name: headers[name][0], reverse=True)
    merit, line = headers[best]
    if not merit[1] or (request.label and not merit[0]):
        raise ValueError(f"No row of any sheet names a column {request.names[0]!r}.")
    if alike := [name for name in others if headers[name][0] == merit]:
        raise ValueError(
            f"The sheets {best!r} and {alike[0]!r} would both do. Choose one with --sheet."
        )
    yield from table_in([grids[best]], line, None, request.label is not None)


def _parquet(path: Path, request: Request) -> Iterator[FileRows]:
    pandas = require("pandas", "cli")
    parquet = require("pyarrow.parquet", "cli")
    with _reading("Parquet"), open(path, "rb") as source:
        file = parquet.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
        done = 0
        header = file.schema_arrow.names
        names = ["" if name == _PANDAS_INDEX else tidy(name) for name in header]
        size = _block_rows(len(header), request)
        for batch in file.iter_batches(size) if size and file.metadata.num_rows else [file.read()]:
            columns = [pandas.arrays.ArrowExtensionArray(column) for column in batch.columns]
            yield FileRows(header, names, columns, done + 1 + np.arange(batch.num_rows))
            done += batch.num_rows


def _labelled(path: Path, reader: str, request: Request) -> FileRows:
    """A Stata or SPSS file. Values are shown by their labels, in the order of their codes."""
    pandas = require("pandas", "cli")
    read = getattr(require("pyreadstat", "cli"), reader)
    with _reading("a Stata or SPSS file"):
        frame, details = read(str(path), encoding=request.encoding)
    columns: list[Any] = [column.array for _, column in frame.items()]
    codes = {}
    for j, name in enumerate(frame.columns):
        labels = details.variable_value_labels.get(name)
        if labels and frame[name].dtype.kind in "if":
            codes[j] = frame[name].to_numpy(float)
            values = sorted(set(frame[name].dropna()))
            texts = {value: tidy(labels.get(value, "")) or as_text(value) for value in values}
            order = list(dict.fromkeys(texts.values()))
            columns[j] = pandas.Categorical(frame[name].map(texts), order, ordered=True)
    header = list(frame.columns)
    return FileRows(
        header, list(map(tidy, header)), columns, np.arange(len(frame)) + 1, codes=codes
    )
