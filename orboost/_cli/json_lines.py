"""JSON Lines: an object on each line. Its values are read as the cells of a CSV file are."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .cells import tidy
from .delimited import text_lines
from .header import Header
from .layout import table_in
from .rows import FileRows, Request, Row


def read(path: Path, request: Request) -> Iterator[FileRows]:
    def records() -> Iterator[tuple[int, dict[str, str]]]:
        for number, line in enumerate(text_lines(path, request), 1):
            try:
                yield number, dict(_cells(json.loads(line.strip() or "{}"), ""))
            except (ValueError, AttributeError):
                raise ValueError(
                    f"Line {number} is not one JSON object, as in JSON Lines."
                ) from None

    # A key may first come on the last line, so the file is read twice.
    keys = list(dict.fromkeys(key for _, record in records() for key in record))

    def rows() -> Iterator[Row]:
        return ((number, [record.get(key, "") for key in keys]) for number, record in records())

    return table_in(rows, Header(0, 0, [[tidy(key)] for key in keys], (1,)), request, ",")


def _cells(record: Any, prefix: str) -> Iterator[tuple[str, str]]:
    """The keys of an inner object become columns such as "style.size"."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        elif value is not None:
            yield (
                prefix + key,
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )
        else:
            yield prefix + key, ""
