"""CSV and TSV files. charset-normalizer names the encoding, and pandas splits the cells.

pandas pads a short row without a word, and does not tell a row's line. So each line gets two more
cells on its way in: a mark, whose place then gives the row's length, and the line's number.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from .._utils.math import Array
from .._utils.optional import require
from .._utils.record import record
from .._utils.warn import warn
from .cells import is_number
from .rows import Grid

SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_STREAM_SAMPLE = 2**23  # bytes, from which the encoding of a streamed file is named
_HEAD_LINES = 500
_FIRST_WINDOW = 16
_MARK = "\x1e"
_CLOSER = _MARK + '"'  # a last line, which ends any quote that is still open


def encoding_of(path: Path, is_streamed: bool) -> str:
    with open(path, "rb") as file:
        sample = file.read(_STREAM_SAMPLE if is_streamed else -1) + file.readline()
        if file.read(1):  # the line's end may be half of a character of UTF-16
            sample = sample[: len(sample) // 2 * 2]
    # The first encoding that fits is taken. Judged as prose, a table's few accents mislead it.
    best = (
        require("charset_normalizer", "cli")
        .from_bytes(sample, steps=1, chunk_size=1, threshold=99, cp_isolation=_ENCODINGS)
        .best()
    )
    if best is None or "\0" in str(best):
        raise ValueError(
            "This is not a text file, nor an Excel, Parquet, Stata or SPSS one: it holds null or "
            "stray bytes. Save it as CSV in UTF-8, or pass --encoding."
        )
    if best.encoding in _ENCODINGS[2:] and (word := re.search(r"\w*[^\0-\x7f]+\w*", str(best))):
        warn(
            f"The file is not in UTF-8, so it is read as {best.encoding}, which gives {word[0][:30]!r}. "
            "If that is wrong, pass --encoding, such as --encoding cp1251."
        )
    return best.encoding


class _Feed(io.TextIOBase):
    """Lines, as a file that pandas can read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def read(self, size: int | None = -1) -> str:
        text = "".join(itertools.islice(self._lines, 1000))
        if "\0" in text:
            raise ValueError("The file holds null bytes, so it is damaged or needs --encoding.")
        return text


@record
class Delimited:
    """A text file, and how its cells are parted."""

    path: Path
    encoding: str
    separator: str
    has_quoting: bool = True
    has_padding: bool = True  # spaces after a separator are not part of the cell

    def lines(self) -> Iterator[str]:
        try:
            with open(self.path, encoding=self.encoding, newline="") as file:
                yield file.readline().removeprefix("\ufeff")
                yield from file
        except UnicodeError as error:
            raise ValueError(
                f"The file is not all in {self.encoding} ({error}). Pass --encoding, such as "
                "--encoding cp1252."
            ) from None

    def head(self) -> Grid:
        """The first rows, with room for the longest."""
        lines = list(itertools.islice(self.lines(), _HEAD_LINES))
        window = _FIRST_WINDOW
        while True:
            grid = next(self._split(lines, window, window, None))
            if grid.lengths.max(initial=0) < window:
                return grid
            window *= 4

    def grids(self, window: int, width: int, n_rows: int | None) -> Iterator[Grid]:
        """All the rows, a block at a time. Most have `width` cells, and `window` are kept."""
        for grid in self._split(self.lines(), window, window - width, n_rows):
            if (grid.lengths < 0).any():
                row = (grid.lengths < 0).argmax()
                raise ValueError(
                    f"Line {grid.lines[row]} opens a quote that is never closed. Close it, or put the "
                    'cell in quotes and write its own as "".'
                )
            yield grid

    def with_quoting_found(self, header_line: int) -> "Delimited":
        """Many dumps quote nothing, and a text that starts with a quote mark would swallow rows.

        Such a file has as many separators in every line, and quote marks that do not pair up.
        """
        with open(self.path, "rb") as file:
            if not any(b'"' in piece for piece in iter(partial(file.read, 2**20), b"")):
                return replace(self, has_padding=False)
        separator = re.escape(self.separator)
        padded = re.compile(f'(^|{separator}) +"(?!"[^{separator}])')
        unpaired = re.compile(f'(^|{separator}) *"(?!([^"]|"")*+" *({separator}|\r|$))')
        counts = set()
        has_padding = False
        first = 0
        for number, line in enumerate(self.lines(), 1):
            if number >= header_line and not line.isspace():
                counts.add(line.count(self.separator))
            if '"' in line and number >= header_line:
                has_padding = has_padding or bool(padded.search(line))
                if number == header_line:
                    counts.add(-1)  # a program that quotes the names quotes the cells too
                elif not first and len(counts) == 1 and unpaired.search(line):
                    first = number
        if not first or len(counts) > 1 or (self.separator != "\t" and self._quotes_pair_up()):
            return replace(self, has_padding=has_padding)
        warn(
            f"Line {first} has a quote mark that does not enclose a cell, so all are read as text."
        )
        return replace(self, has_quoting=False, has_padding=False)

    def _quotes_pair_up(self) -> bool:
        rows = csv.reader(
            self.lines(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            return sum(1 for _ in rows) > 0
        except csv.Error:
            return False

    def _split(
        self, lines: Iterable[str], window: int, padding: int, n_rows: int | None
    ) -> Iterator[Grid]:
        """pandas can fail where it must pad many rows, so all get `padding` more cells here."""
        separator = self.separator
        newline = "\n"
        mark = f"{separator}{_MARK}{separator}"
        pad = separator * padding

        def marked() -> Iterator[str]:
            yield separator.join(map(str, range(window + 2))) + "\n"
            for number, line in enumerate(lines, 1):
                text = line.rstrip("\r\n")
                yield f"{text}{mark}{number}{pad}{line[len(text) :] or newline}" if text else line
            yield f"{_CLOSER}{mark}0{separator * window}\n"

        frames = require("pandas", "cli").read_csv(
            _Feed(marked()), sep=separator, usecols=range(window + 2), index_col=False, dtype=object,
            na_filter=False, skipinitialspace=self.has_padding, chunksize=n_rows or 2**62,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE, engine="c",
        )  # fmt: skip
        last_line = 0
        for frame in frames:
            cells = frame.to_numpy(copy=True)
            grid, last_line = self._unmarked(cells[cells[:, 0] != _CLOSER], last_line)
            yield grid

    def _unmarked(self, cells: Array, last_line: int) -> tuple[Grid, int]:
        """A grid, and the line on which it ends. A row in which a quote stays open has length -1."""
        window = cells.shape[1] - 2
        rows = np.arange(len(cells))
        is_mark = cells[:, :-1] == _MARK
        is_whole = is_mark.any(axis=1)
        lengths = np.where(is_whole, is_mark.argmax(axis=1), window + 1)
        rows = rows[is_whole]
        indices = lengths[is_whole]
        ends = np.zeros(len(cells), np.int64)
        ends[rows] = cells[rows, indices + 1].astype(np.int64)
        cells[rows, indices] = cells[rows, indices + 1] = ""
        for row in np.flatnonzero(~is_whole).tolist():
            ends[row] = (ends[row - 1] if row else last_line) + 1
        grid = Grid(cells[:, :window], lengths, ends.copy())
        for row in np.flatnonzero((np.diff(ends, prepend=last_line) != 1) | ~is_whole).tolist():
            self._join_lines(grid, row)
        return grid, int(ends[-1]) if len(ends) else last_line

    def _join_lines(self, grid: Grid, row: int) -> None:
        """Take the marks out of quoted cells that span lines, and note where their row starts."""
        separator = re.escape(self.separator)
        cells = grid.cells[row]
        marks = re.compile(rf"{separator}{_MARK}{separator}(\d+){separator}*")
        for j in reversed(range(len(cells))):
            if _MARK in cells[j] and (first := marks.search(cells[j])):
                grid.lines[row] = int(first[1])
                cells[j] = marks.sub("", cells[j])
                if cells[j].endswith(_MARK):
                    grid.lengths[row] = -1

    def refuse_swallowed_rows(self, grid: Grid) -> None:
        """Refuse a quoted cell that holds a line with numbers in just the same cells as its own row."""
        for row in np.flatnonzero(np.diff(grid.lines, append=2**62) > 1):
            cells = grid.cells[row, : grid.lengths[row]].tolist()
            inner = [line.split(self.separator) for c in cells for line in c.splitlines()[1:]]
            inner = [parts for parts in inner if len(parts) == len(cells)]
            pattern = list(map(is_number, cells)) if inner else []
            if any(pattern) and any(list(map(is_number, parts)) == pattern for parts in inner):
                raise ValueError(
                    f"Line {grid.lines[row]} opens a quote that runs over lines that look like rows. "
                    "If they are rows, remove the quote mark. If they are one cell, save the table as "
                    "a workbook or as Parquet."
                )
