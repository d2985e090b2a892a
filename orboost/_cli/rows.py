"""What is asked of a file, and the rows that it gives."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

from .._inputs.labels import suggestion
from .._inputs.schema import shortlist
from .._utils.math import Array
from .._utils.record import record
from .cells import tidy

Row = tuple[int, list[Any]]  # the line on which it starts, from 1, and its cells

_BLOCK_CELLS = 2**19  # that a streamed file is read by
_FEWEST_BLOCK_ROWS = 1000


@record
class Request:
    """What is asked of a file. The last three fields are flags."""

    names: Sequence[str]  # by which its header is found
    label: str | None = None  # the one of them that it must have
    is_streamed: bool = False
    levels: Collection[Any] = ()  # the categories that a model knows
    encoding: str | None = None
    sheet: str | None = None
    header: Sequence[str] | None = None

    def block_rows(self, width: int) -> int | None:
        return max(_BLOCK_CELLS // max(width, 1), _FEWEST_BLOCK_ROWS) if self.is_streamed else None


@record
class FileRows:
    """Some of a table's rows. A column is an array of cells, or a pandas array from a typed file."""

    header: list[str]  # as it was written
    names: list[str]  # tidy; empty for a column that is empty, or that only names the rows
    columns: list[Any]
    lines: Array
    separator: str | None = None  # if the file is text
    aliases: Sequence[Sequence[str]] = ()  # each column's other names, under a header of two rows
    codes: dict[int, Array] = field(default_factory=dict)  # behind Stata's and SPSS's value labels
    shown: dict[int, Any] = field(default_factory=dict)  # columns that are written out otherwise

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, rows: Array) -> "FileRows":
        columns = [column[rows] for column in self.columns]
        codes = {j: codes[rows] for j, codes in self.codes.items()}
        return replace(self, columns=columns, lines=self.lines[rows], codes=codes, shown={})

    def place(self, row: int, j: int) -> str:
        return f"{'Line' if self.separator else 'Row'} {self.lines[row]}, column {self.names[j]!r}"

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = defaultdict(list)
        for j, name in enumerate(self.names):
            for key in {
                one.casefold() for one in (name, *(self.aliases[j] if self.aliases else ()))
            }:
                indices[key] += [j] * bool(key)
        return indices

    def find(self, name: str) -> int | None:
        """The column of that name, or else the one that has it in another case or as an alias."""
        indices = self._by_name.get(tidy(name).casefold(), [])
        indices = [j for j in indices if self.names[j] == tidy(name)] or indices
        if len(indices) > 1:
            named = shortlist([self.names[j] for j in indices])
            raise ValueError(
                f"The header names {len(indices)} columns {name!r}: {named}. Rename or drop one."
            )
        return indices[0] if indices else None

    def locate(self, names: Sequence[str], purpose: str) -> list[int]:
        indices = [self.find(name) for name in names]
        if absent := [name for name, j in zip(names, indices, strict=True) if j is None]:
            known = list(filter(None, self.names))
            hint = suggestion(absent[0], known) or f"Its columns are {shortlist(known, 20)}."
            raise ValueError(f"The file has no column {shortlist(absent)}, which {purpose}. {hint}")
        return [j for j in indices if j is not None]
