"""A file's rows: as a grid of cells with all that is around the table, and as the table's columns."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from .._inputs.schema import shortlist
from .._utils.math import Array
from .._utils.record import record
from .cells import as_text, tidy


@record
class Grid:
    """Rows of cells, padded with empty text. A workbook's cells may also be numbers and dates."""

    cells: Array
    lengths: Array  # before the padding
    lines: Array  # where each row starts in the file, from 1

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "Grid":
        return Grid(self.cells[rows], self.lengths[rows], self.lines[rows])

    def __add__(self, other: "Grid") -> "Grid":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Grid(*map(np.concatenate, pairs))

    def texts(self, row: int) -> list[str]:
        return [tidy(as_text(cell)) for cell in self.cells[row]]


@record
class FileRows:
    """Some of a table's rows. A column is an array of cells, or a pandas array from a typed file."""

    header: list[str]  # as it was written
    names: list[str]  # tidy; empty for a column that has none
    columns: list[Any]
    lines: Array
    separator: str | None = None  # if the file is text
    codes: dict[int, Array] = field(default_factory=dict)  # behind Stata's and SPSS's value labels

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, rows: Array) -> "FileRows":
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            lines=self.lines[rows],
            codes={j: codes[rows] for j, codes in self.codes.items()},
        )

    def place(self, row: int, j: int) -> str:
        return f"{'Line' if self.separator else 'Row'} {self.lines[row]}, column {self.names[j]!r}"

    def find(self, name: str) -> int | None:
        """The column of that name, or else of that name in another case."""
        name = tidy(name)
        indices = [j for j, other in enumerate(self.names) if other == name]
        indices = indices or [
            j for j, n in enumerate(self.names) if n.casefold() == name.casefold()
        ]
        if len(indices) > 1 and name:
            raise ValueError(
                f"The header names {len(indices)} columns {name!r}. Rename or drop one."
            )
        return indices[0] if indices and name else None

    def locate(self, names: Sequence[str], purpose: str) -> list[int]:
        indices = [self.find(name) for name in names]
        if absent := [name for name, j in zip(names, indices, strict=True) if j is None]:
            raise ValueError(
                f"The file has no column {shortlist(absent)}, which {purpose}. Its columns are "
                f"{shortlist(list(filter(None, self.names)), 20)}."
            )
        return [j for j in indices if j is not None]
