"""A text's contribution, shared among its words.

A text's score is a sum over its terms, but the trees bend that score. So each term gets its part of
the score times the row's slope: how far the words moved the potential, over how far they moved the
score.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from .._inputs.features import Features
from .._inputs.schema import NAMED, PROSE, SENTENCES, TAGS, WORDS
from .._inputs.table import describe
from .._inputs.text import as_written
from .._model.effects.text import TEXT_SCORE, TextScore
from .._model.explain import contributions_by_feature
from .._model.model import Model
from .._utils.math import Array
from ._models import estimator_in, feature_names

# Where the words nearly cancel, the slope is taken over this step of the score, to either side.
_STEP = 0.25


def words_by_row(model: Any, X: Any, feature: int | str) -> list[list[tuple[str | None, float]]]:
    estimator, seen = estimator_in(model, X)
    fitted = estimator._settled
    names = feature_names(model, fitted.schema)
    j = names.index(feature) if feature in names else fitted.schema.locate(feature, "feature")
    text = next((text for text in fitted.effects.of_kind(TextScore) if text.feature == j), None)
    if text is None and not fitted.schema.has(j, NAMED, PROSE, SENTENCES, TAGS, WORDS):
        raise ValueError(
            f"{describe(fitted.schema.names, j)} was not read as prose or tags, so it has no words. "
            "inspection.columns(model) says why; text_features has a column read so."
        )
    features = estimator._features(seen, fitted)
    totals = contributions_by_feature(fitted, features, estimator.n_jobs)[:, j].tolist()
    if text is None:  # its words did not help, so none moved any row
        return [[(None, total)] for total in totals]
    slopes = _slopes(fitted, features, text, estimator.n_jobs).tolist()
    cells = (cell for block in features.texts(j) for cell in block)
    rows: list[list[tuple[str | None, float]]] = []
    for cell, slope, total in zip(cells, slopes, totals, strict=True):
        moves = [(words, slope * part) for words, part in _parts(text, cell) if slope * part]
        moves.sort(key=lambda move: -abs(move[1]))
        rows.append([*moves, (None, total - sum(move for _, move in moves))])
    return rows


def _slopes(model: Model, features: Features, text: TextScore, n_jobs: int | None) -> Array:
    index = model.effects.indices[TEXT_SCORE, text.feature]
    scores = features.column(index)

    def potential(values: Any) -> Array:
        derived = list(features.derived)
        derived[index - model.effects.n_features] = np.broadcast_to(values, len(scores))
        return model.ensemble.potential(features.with_derived(derived), n_jobs)

    moves = scores - text.intercept
    rises = potential(scores) - potential(text.intercept)
    across = potential(text.intercept + _STEP) - potential(text.intercept - _STEP)
    # Least squares through both. The score follows the rank, so a fall is only the trees' noise.
    return np.maximum((moves * rises + _STEP * across / 2) / (moves**2 + _STEP**2), 0)


def _parts(text: TextScore, cell: str) -> list[tuple[str, float]]:
    """Each word and pair as it was first written, with its part of the score. Words share a stem's."""
    words = as_written(cell)
    holders = defaultdict[int, set[str]](set)
    spellings: dict[str, str] = {}
    for place, terms in enumerate(text.vocabulary.terms_by_word(cell).tolist()):
        for term, last in zip(terms, (place, place, place + 1), strict=True):
            if term >= 0:
                written = words[place].string[words[place].start() : words[last].end()]
                holders[term].add(spellings.setdefault(written.lower(), written))
    norm = max(float(text.squares[list(holders)].sum(dtype=np.float64)), 1.0) ** 0.5
    parts = dict.fromkeys(spellings.values(), 0.0)
    for term, written_as in holders.items():
        for written in written_as:
            parts[written] += float(text.coefficients[term]) / norm / len(written_as)
    return list(parts.items())
