"""What a model knows of its columns: their names, their kinds and their categories."""

import copy
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.math import Array
from .._utils.record import record
from .._utils.steps import in_steps, numbered
from .columns import CATEGORY, NUMBER
from .spellings import Spellings, folded

FEW_LEVELS = 16  # a column with more gets an effect for each level, and is not split as categories
MAX_LEVELS = 2**22  # of one column; rarer ones count as unseen

# The traits that a column may have. The model file holds these names.
TRAITS = (
    DECLARED := "declared",  # it is named in categorical_features
    NAMED := "named",  # it is named in text_features
    PROSE := "prose",
    SENTENCES := "sentences",  # as prose, but for a few values that fill most rows
    WORDS := "words",  # texts that share a word have like ranks
    TAGS := "tags",
    DISTINCT := "distinct",  # no value repeats
    PARSED := "parsed",  # its numbers, times or durations were written as text
    MIXED := "mixed",  # some values came both as text and as numbers
    CASELESS := "caseless",  # whole texts are matched as their words are read
    NUMBERED := "numbered",  # it holds whole numbers that were found to be mere names
    BLANK := "blank",  # its one level is the empty text, which otherwise only marks it as text
    OPTIONAL := "optional",  # a record may lack its key
)


@record
class Added:
    """The levels that updates have added to a column. Their codes follow that of a missing value.

    Later versions of a model share the dict and add to it, so only its first `n` levels count.
    """

    indices: dict[Any, int]
    n: int
    by_folding: dict[str, int]  # the first of them that folds to each text

    @property
    def levels(self) -> list[Any]:
        return list(self.indices)[: self.n]

    def with_more(self, levels: Sequence[Any]) -> "Added":
        if len(self.indices) != self.n:  # a later version has added its own
            return Added({}, 0, {}).with_more([*self.levels, *levels])
        for place, level in enumerate(levels, self.n):
            self.by_folding.setdefault(folded(level), place)
            self.indices[level] = place
        return Added(self.indices, self.n + len(levels), self.by_folding)

    def place(self, level: Any) -> int | None:
        """Where a value is among the levels, however it is spelt."""
        place = self.indices.get(level, self.n)
        if place >= self.n:
            place = self.by_folding.get(folded(level), self.n)
        return place if place < self.n else None


@record
class Schema:
    """The columns that a model was fitted on."""

    names: list[Any] | None  # all text, or all integers
    kinds: list[str | None]  # None for a column that held only missing values
    levels: dict[int, list[Any]]  # of categories, commonest first; if ordered, lowest first
    # Of each column of unordered categories, how many levels the weak learners can tell apart.
    n_split: dict[int, int]
    # Of columns of whole numbers that are also read as levels, those levels, commonest first.
    identifiers: dict[int, list[Any]] = field(default_factory=dict)
    # Of ordered columns and those with few levels, the code that a new level is read as.
    typical: dict[int, int] = field(default_factory=dict)
    added: dict[int, Added] = field(default_factory=dict)
    traits: dict[int, set[str]] = field(default_factory=dict)  # see kinds.py
    # If the command line fitted the model, how its file wrote each column: see _cli/cells.py.
    forms: list[str] | None = None

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    @property
    def text_names(self) -> list[str] | None:
        return self.names if self.names and isinstance(self.names[0], str) else None

    def has(self, j: int, *traits: str) -> bool:
        """Whether a column has any of these traits."""
        return not self.traits.get(j, set()).isdisjoint(traits)

    @cached_property
    def name_set(self) -> set[Any]:
        return set(self.names or ())

    @cached_property
    def is_numeric(self) -> bool:
        return all(kind == NUMBER for kind in self.kinds)

    @cached_property
    def categorical(self) -> Array:
        return np.array([kind == CATEGORY for kind in self.kinds], dtype=bool)

    @cached_property
    def all_levels(self) -> dict[int, list[Any]]:
        return self.levels | self.identifiers

    def unseen_code(self, j: int) -> int:
        """The code of a level that training lacked. The next, and last, is a missing value's."""
        return len(self.all_levels[j])

    def n_codes(self, j: int) -> int:
        """The length of a table of a column's levels, with its unseen and missing entries."""
        return self.unseen_code(j) + 2

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        return {j: numbered(levels) for j, levels in self.all_levels.items()}

    @cached_property
    def holds_text(self) -> dict[int, set[bool]]:
        """For each column with levels: True if some are text, and False if some are not."""
        return {
            j: {True, False}
            if self.has(j, MIXED)
            else {t is str for t in set(map(type, in_steps(values)))}
            for j, values in self.levels.items()
        }

    @cached_property
    def _spellings(self) -> dict[int, Spellings]:
        return {}

    def has_few_levels(self, j: int) -> bool:
        """Whether a column's levels are a closed set, as a scale or a short list is."""
        return j not in self.n_split or len(self.levels[j]) <= self.n_split[j] <= FEW_LEVELS

    def keeps_levels(self, j: int) -> bool:
        """Whether a column lists any level. A lone empty one only marks it as text."""
        levels = self.all_levels[j]
        is_mark = levels == [""] and self.n_split.get(j) == 0 and not self.has(j, BLANK)
        return bool(levels) and not is_mark

    def spellings(self, j: int) -> Spellings:
        if j not in self._spellings:
            self._spellings[j] = Spellings(self.all_levels[j], self.has(j, CASELESS))
        return self._spellings[j]

    def stray_code(self, j: int, level: Any) -> float:
        """The code of a value that is not among the fit's levels as it is spelt, or NaN."""
        code = self.spellings(j).code(level)
        if code != code and j in self.added and (place := self.added[j].place(level)) is not None:
            return self.unseen_code(j) + 2 + place
        return code

    def with_added(self, j: int, levels: Sequence[Any]) -> "Schema":
        twin = copy.copy(self)  # with all that it has cached, which only the fit's levels decide
        vars(twin)["added"] = self.added | {
            j: self.added.get(j, Added({}, 0, {})).with_more(levels)
        }
        return twin

    def settled(self) -> "Schema":
        """With the levels that updates have added among its own."""

        def longer(by_column: dict[int, list[Any]]) -> dict[int, list[Any]]:
            added = {j: own.levels for j, own in self.added.items()}
            return {j: old + added[j] if j in added else old for j, old in by_column.items()}

        return replace(
            self, levels=longer(self.levels), identifiers=longer(self.identifiers), added={}
        )

    def locate(self, column: Any, parameter: str) -> int:
        """The number of a column that a parameter gives by name or by number."""
        if isinstance(column, str):
            if self.names is not None and column in self.names:
                return self.names.index(column)
        elif isinstance(column, int | np.integer) and 0 <= column < self.n_features:
            return int(column)
        known = (
            f"0 to {self.n_features - 1}" if self.text_names is None else shortlist(self.text_names)
        )
        raise ValueError(f"{parameter} names the column {column!r}, but the columns are {known}.")


def shortlist(values: Sequence[Any], most: int = 8) -> str:
    return ", ".join([repr(v) for v in values[:most]] + ["..."] * (len(values) > most))
