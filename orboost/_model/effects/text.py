"""The score of a column of prose or tags: a ridge regression on its terms, weighted by TF-IDF."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..._inputs.schema import Schema
from ..._inputs.text import MAX_WORDS, Terms, Vocabulary
from ..._utils.fields import Fields, write_fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import EFFECT_RANGE, Feature, Field, Flag, Known, Number, Numbers
from ..graph import Graph, GraphRows
from ..part import Rows
from .base import ByRole, DerivedColumn, Effect

TERM_GRID = 2.0**20  # a term's coefficient is a multiple of 1 / this, so a text's sum is exact
TEXT_SCORE = "text_score"
TEXT_LENGTH = "text_length"


class _Vocabulary(Field):
    """Words, stems, and the keys of pairs of stems."""

    def read(self, section: Fields, name: str, known: Known) -> Vocabulary:
        section = section.section(name)
        words, stems = (section.items(key, None, str) for key in ("words", "stems"))
        for key, terms in [("words", words), ("stems", stems)]:
            fits = len(set(terms)) == len(terms) <= MAX_WORDS
            section.require(fits, key, f"must list up to {MAX_WORDS:,} different texts")
        pairs = section.array("pairs", np.int64, (None,), (0, len(stems) ** 2 - 1))
        section.require((np.diff(pairs) > 0).all(), "pairs", "must be in rising order")
        return Vocabulary(words, stems, pairs)

    def write(self, value: Vocabulary) -> Any:
        return write_fields(value, "words stems pairs")


def _by_term(known: Known) -> tuple[int]:
    return (len(known.vocabulary),)


@record
class TextScore(Effect):
    """What one column's texts say of the rank, and their lengths."""

    KIND = "text"
    FIELDS: ClassVar[dict[str, Field]] = {
        "feature": Feature(has_levels=True),
        "vocabulary": _Vocabulary(),
        "squares": Numbers(_by_term, (0, EFFECT_RANGE[1]), np.float32),
        "coefficients": Numbers(_by_term, EFFECT_RANGE, np.float32),
        "intercept": Number(EFFECT_RANGE),
        "is_tags": Flag(),
    }

    feature: int
    vocabulary: Vocabulary
    squares: Array  # by term: they add up to the square of a text's norm
    coefficients: Array
    intercept: float
    is_tags: bool = False  # the texts are lists such as a|b|c, and not prose

    @property
    def columns(self) -> Sequence[DerivedColumn]:
        own = (self.feature,)
        return [DerivedColumn(TEXT_SCORE, own), DerivedColumn(TEXT_LENGTH, own, is_length=True)]

    def read_as(self, feature: int) -> str:
        return "tags" if self.is_tags else "prose"

    def score(self, terms: Terms) -> Array:
        return terms.sums(self.coefficients) / text_norms(terms, self.squares) + self.intercept

    def transform(self, rows: Rows) -> ByRole:
        assert rows.texts is not None
        blocks = map(self.vocabulary.terms, rows.texts(self.feature))
        by_block = [np.stack([self.score(terms), terms.lengths]) for terms in blocks]
        scores, lengths = np.concatenate([np.zeros((2, 0)), *by_block], axis=1)
        return {(TEXT_SCORE, self.feature): scores, (TEXT_LENGTH, self.feature): lengths}

    def to_onnx(self, graph: Graph, rows: GraphRows, schema: Schema) -> ByRole:
        tables = [self.coefficients, self.squares]
        total, squares, lengths = rows.term_sums(self.feature, self.vocabulary, tables)
        norms = graph("Sqrt", graph("Max", squares, 1.0))
        scores = graph("Add", graph("Div", total, norms), self.intercept)
        return {(TEXT_SCORE, self.feature): scores, (TEXT_LENGTH, self.feature): lengths}


def text_norms(terms: Terms, squares: Array) -> Array:
    return np.sqrt(np.maximum(terms.sums(squares), 1.0))
