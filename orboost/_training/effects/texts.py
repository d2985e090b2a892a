"""The score of a column of prose: a ridge regression of the rank on the terms that a text holds.

A term counts once, weighted by its inverse document frequency, and a text has unit length. The
penalty is lighter on terms whose texts lean one way, as in Wang and Manning's NBSVM.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._inputs.text import Terms, join_terms, learn_vocabulary
from ..._model.effects import TERM_GRID, TextEffects, read_terms, text_norms
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset, Totals
from ..data.partition import Partition
from ..engine.backend import Backend
from ..engine.ridge import Share
from .folds import ALL_ROWS, CrossFolds

_PENALTIES = (12.0, 6.0, 3.0, 1.5, 0.75, 0.4, 0.2, 0.1)  # for texts of unit length
_PRIOR_TEXTS = 5.0  # a term's lean is its texts' mean target, as if this many more had none
_LEAST_LEAN = 0.2
_LEAST_EVIDENCE = 2.5  # standard errors of the held-out correlation


@record
class TokenisedPartition(Partition):
    """Rows with the terms of one column."""

    terms: Terms


def fit_text(
    data: Dataset, backend: Backend, folds: CrossFolds, j: int, always: bool
) -> TextEffects | None:
    """Add column j's score and length to the training rows, `always` or if the score is of use."""
    texts = {text for block in data.sample().features.texts(j) for text in block}
    vocabulary, squares = learn_vocabulary(sorted(texts))
    blank = TextEffects(j, data.prose[j], vocabulary, squares, np.zeros(len(vocabulary)), 0.0)
    partitions = data.train.partitions.apply(_tokenise, blank)
    task = partial(_fit, blank, folds, data.totals)
    table, evidence = backend.on_workers(task, partitions.sum(_count_terms), len(vocabulary))
    if evidence < _LEAST_EVIDENCE and not always:
        partitions.apply(_with_columns, [])
        return None
    partitions.apply(_with_scores, blank, table, folds)
    coefficients = (np.rint(table[:-1, ALL_ROWS] * TERM_GRID) / TERM_GRID).astype(np.float32)
    return replace(blank, coefficients=coefficients, intercept=float(table[-1, ALL_ROWS]))


def _tokenise(partition: Partition, text: TextEffects) -> TokenisedPartition:
    blocks = read_terms(partition.features, text.feature, text.vocabulary, text.is_named)
    return TokenisedPartition(**vars(partition), terms=join_terms(list(blocks)))


def _count_terms(partition: TokenisedPartition) -> int:
    return len(partition.terms.numbers)


def _design(terms: Terms, squares: Array) -> tuple[_core.Design, Array]:
    """A term's own weight is left out of the design, and divides its penalty instead."""
    values = (1 / text_norms(terms, squares)).astype(np.float32)
    no_dense = np.zeros((len(values), 0), np.float32)
    return _core.Design(no_dense, len(squares), terms.starts, terms.numbers, None, values), values


def _fit(
    text: TextEffects,
    folds: CrossFolds,
    totals: Totals,
    comm: _core.Communicator,
    ranges: Sequence[tuple[Any, int, int]],
) -> tuple[Array, float]:
    """The table of coefficients, and how many standard errors above 0 its held-out correlation is."""
    share = Share.of(comm, ranges, totals)
    terms = join_terms([own.terms.between(start, stop) for own, start, stop in ranges])
    design, values = _design(terms, text.squares)
    ridge = folds.ridge(share, design, ranges)
    counts, sums = (ridge.column_sums(v / values)[0] for v in (np.ones(len(values)), share.target))
    by_fit = ridge.column_sums(np.ones(len(values)))[0, -1] + 1e-9
    means = ridge.column_sums(share.target)[0, -1] / by_fit
    leans = _LEAST_LEAN + np.abs(sums - means * counts) / (counts + _PRIOR_TEXTS)
    priors = np.append(text.squares, 1)[:, None] * leans**2
    lengths = (priors * ridge.column_sums(np.ones(len(values)), True)[0])[:-1].sum(axis=0) / by_fit
    correlation = ridge.search((lengths + 1e-9) / priors, _PENALTIES, give_up=0)[1]
    table = ridge.coefficients[0]
    table[-1] -= means  # or a fold's scores would fall as its own labels rise
    effective_rows = share.n_rows / share.mean(share.weights)
    return table, correlation * math.sqrt(effective_rows)


def _with_scores(
    partition: TokenisedPartition, text: TextEffects, table: Array, folds: CrossFolds
) -> Partition:
    scores, fits = np.zeros(partition.n_rows), np.uint8(1) << folds.of(partition)
    _design(partition.terms, text.squares)[0].add_predictions(table, fits, scores)
    return _with_columns(partition, [scores, partition.terms.lengths])


def _with_columns(partition: TokenisedPartition, columns: list[Array]) -> Partition:
    plain = Partition(**{name: value for name, value in vars(partition).items() if name != "terms"})
    return plain.with_more_columns(columns)
