"""CSV and TSV files, whose cells the csv module splits."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from .._utils.record import record
from .._utils.warn import warn
from .header import HEAD_ROWS, find_header
from .layout import table_in, without_blanks
from .numbers import is_number
from .rows import FileRows, Request, Row

_SEPARATORS = ",;\t|"
_END = "\0"  # a last line, which no file holds, and which a quote that is still open takes in


def read(path: Path, request: Request) -> Iterator[FileRows]:
    csv.field_size_limit(2**31 - 1)
    files = [_Delimited(path, request, separator) for separator in _SEPARATORS]
    lines = list(itertools.islice(text_lines(path, request), HEAD_ROWS))
    heads = {file: list(without_blanks(file.split(lines))) for file in files}
    headers = {file: find_header(head, request) for file, head in heads.items()}
    best = max(files, key=lambda file: headers[file].merit)
    file = best.with_quoting_found(heads[best][headers[best].top][0] if heads[best] else 0)
    return table_in(file.rows, headers[best], request, file.separator)


def text_lines(path: Path, request: Request) -> Iterator[str]:
    try:
        with open(path, encoding=request.encoding, newline="") as file:
            lines = [file.readline().removeprefix("\ufeff")]
            while lines:
                if _END in "".join(lines):
                    raise ValueError(
                        "The file holds null bytes, so it is damaged or needs --encoding."
                    )
                yield from lines
                lines = file.readlines(2**16)
    except UnicodeError as error:
        raise ValueError(
            f"The file is not all in {request.encoding} ({error}). Pass --encoding, such as --encoding cp1252."
        ) from None


@record
class _Delimited:
    """A text file, and how its cells are parted."""

    path: Path
    request: Request
    separator: str
    has_quoting: bool = True
    has_padding: bool = True  # spaces after a separator are not part of the cell

    def split(self, lines: Iterable[str], is_strict: bool = False) -> Iterator[Row]:
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.has_padding, strict=is_strict,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
        )  # fmt: skip
        start = 1
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1

    def rows(self) -> Iterator[Row]:
        rows = self.split(itertools.chain(text_lines(self.path, self.request), [_END]))
        row = next(rows)
        for following in rows:
            if following[0] > row[0] + 1:
                self._refuse_swallowed_rows(*row)
            yield row
            row = following
        if row[1] != [_END]:
            raise ValueError(
                f"Line {row[0]} opens a quote that is never closed. Close it, or put the cell in "
                'quotes and write its own as "".'
            )

    def _refuse_swallowed_rows(self, line: int, cells: list[str]) -> None:
        """Refuse a quoted cell that holds a line with numbers in just the same cells as its own row."""
        inner = [text.split(self.separator) for cell in cells for text in cell.splitlines()[1:]]
        patterns = [list(map(is_number, parts)) for parts in inner if len(parts) == len(cells)]
        if any(any(pattern) and pattern == list(map(is_number, cells)) for pattern in patterns):
            raise ValueError(
                f"Line {line} opens a quote that runs over lines that look like rows. If they are rows, "
                "remove the quote mark. If they are one cell, save the table as a workbook or as Parquet."
            )

    def with_quoting_found(self, header_line: int) -> "_Delimited":
        """Many dumps quote nothing, and a text that starts with a quote mark would swallow rows.

        Such a file has as many separators in every line, and quote marks that do not pair up.
        """
        separator = re.escape(self.separator)
        padded = re.compile(f'(^|{separator}) +"(?!"[^{separator}])')
        unpaired = re.compile(f'(^|{separator}) *"(?!([^"]|"")*+" *({separator}|\r|$))')
        counts = set()
        has_padding = False
        first = 0
        for number, line in enumerate(text_lines(self.path, self.request), 1):
            if number >= header_line and not line.isspace():
                counts.add(line.count(self.separator))
            if '"' in line and number >= header_line:
                has_padding = has_padding or bool(padded.search(line))
                if number == header_line and not self.request.header:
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
        try:
            return all(self.split(text_lines(self.path, self.request), is_strict=True))
        except csv.Error:
            return False
