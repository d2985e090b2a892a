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
from ..._inputs.schema import CASELESS, NAMED, TAGS
from ..._inputs.text import Terms, as_read, join_terms, learn_vocabulary
from ..._model.effects import Effects
from ..._model.effects.base import rows_of
from ..._model.effects.text import TERM_GRID, TEXT_LENGTH, TEXT_SCORE, TextScore, text_norms
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset, Totals
from ..data.partition import Partition
from ..engine.backend import Backend
from ..engine.ridge import CrossRidge, Share
from .cross_fit import ALL_ROWS, CrossFit
from .fitting import Fitting

_PENALTIES = (12.0, 6.0, 3.0, 1.5, 0.75, 0.4, 0.2, 0.1)  # tried in turn, for texts of unit length
_PRIOR_TEXTS = 5.0  # a term's lean is its texts' mean target, as if this many more had none
_LEAST_LEAN = 0.2  # is added, so that a term with no lean on its own may still serve with others
_LEAST_EVIDENCE = 2.5  # standard errors of the held-out correlation


@record
class TokenisedPartition(Partition):
    """Rows with the terms of one column."""

    terms: Terms


def fit_texts(fitting: Fitting) -> Fitting:
    """Give the dataset each text's score and length, if the score is of use on held-out rows.

    The mixed model then has them as covariates. A warm start keeps the earlier words. Those have seen
    the labels of any rows that come again, so to that extent its batch is cross-fitted afresh.
    """
    data = fitting.data
    earlier = fitting.earlier
    if earlier is None:
        for j in data.prose:
            scored, evidence = fit_text(data, fitting.backend, fitting.fits, j)
            if evidence >= _LEAST_EVIDENCE:
                data = _with_caseless_levels(scored, j)
        return replace(fitting, data=data)
    texts = earlier.effects.of_kind(TextScore)
    for text in texts:
        data = fit_text(data, fitting.backend, fitting.fits, text.feature)[0]
        data = data.apply(_with_earlier_scores, text, 1 - earlier.overlap.repeated)
    return replace(fitting, data=replace(data, effects=replace(data.effects, parts=tuple(texts))))


def _with_earlier_scores(partition: Partition, text: TextScore, share: float) -> Partition:
    key = TEXT_SCORE, text.feature
    fresh = partition.views[key]
    earlier = text.transform(rows_of(partition.features))[key]
    return partition.with_views(partition.views | {key: fresh + share * (earlier - fresh)})


def _with_caseless_levels(data: Dataset, j: int) -> Dataset:
    """Match a column's whole texts as its words are read. The commonest spelling names each level."""
    schema = data.schema
    if schema.has_few_levels(j):
        return data
    spelt: dict[str, Any] = {}
    for level in schema.levels[j]:
        spelt.setdefault(as_read(str(level)), level)
    schema = replace(
        schema,
        levels=schema.levels | {j: list(spelt.values())},
        traits=schema.traits | {j: schema.traits[j] | {CASELESS}},
    )
    return replace(data.apply(Partition.under, schema), schema=schema)


def fit_text(data: Dataset, backend: Backend, fits: CrossFit, j: int) -> tuple[Dataset, float]:
    """The dataset with column j's score, and its held-out correlation in standard errors."""
    texts = {text for block in data.sample().features.texts(j) for text in block}
    # A term must be in two texts, and one text that was saved in two ways does not count.
    by_words = {" ".join(text.casefold().split()): text for text in sorted(texts)}
    vocabulary, squares = learn_vocabulary(sorted(by_words.values()))
    is_tags = data.schema.has(j, TAGS) and not data.schema.has(j, NAMED)
    blank = TextScore(
        feature=j, is_tags=is_tags, vocabulary=vocabulary, squares=squares,
        coefficients=np.zeros(len(vocabulary)), intercept=0.0,
    )  # fmt: skip
    data = data.apply(_tokenise, blank)
    size = data.train.partitions.sum(_count_terms) / data.train.n_rows, len(vocabulary)
    table, evidence = backend.on_workers(data, partial(_fit, blank, fits, data.totals), size)
    coefficients = (np.rint(table[:-1, ALL_ROWS] * TERM_GRID) / TERM_GRID).astype(np.float32)
    text = replace(blank, coefficients=coefficients, intercept=float(table[-1, ALL_ROWS]))
    effects = data.effects.with_another(text)
    return replace(data.apply(_with_scores, effects, table, fits), effects=effects), evidence


def _tokenise(partition: Partition, text: TextScore) -> TokenisedPartition:
    blocks = map(text.vocabulary.terms, partition.features.texts(text.feature))
    return TokenisedPartition(**vars(partition), terms=join_terms(list(blocks)))


def _count_terms(partition: Any) -> int:
    return len(partition.terms.numbers)


def _design(terms: Terms, squares: Array) -> tuple[_core.Design, Array]:
    """The texts as rows of unit length, and each row's entry. A term's weight is in its penalty."""
    values = (1 / text_norms(terms, squares)).astype(np.float32)
    no_dense = np.zeros((len(values), 0), np.float32)
    return _core.Design(no_dense, len(squares), terms.starts, terms.numbers, None, values), values


def _fit(
    text: TextScore,
    fits: CrossFit,
    totals: Totals,
    comm: _core.Communicator,
    ranges: Sequence[tuple[Any, int, int]],
) -> tuple[Array, float]:
    """Each fit's coefficients, and how many standard errors above 0 the held-out correlation is."""
    share = Share.of(comm, ranges, totals)
    tables = []
    terms = join_terms([partition.terms.between(start, stop) for partition, start, stop in ranges])
    design, values = _design(terms, text.squares)
    for number, trains in enumerate(fits.passes):
        ridge = CrossRidge(share, design, trains)
        penalties, means = _penalties(ridge, text.squares, values)
        if number == 0:
            factor, correlation = ridge.search(fits.tests, penalties, _PENALTIES, give_up=0)
        else:
            ridge.solve(factor * penalties)
        tables.append(ridge.coefficients)
        # Each fit's scores are centred, or a fold's would fall as its own labels rise.
        tables[-1][-1] -= means
    n_held_out = share.n_rows * share.mean(np.take(fits.tests.any(axis=0), share.blocks))
    return np.hstack(tables), correlation * math.sqrt(n_held_out / share.mean(share.weights))


def _penalties(ridge: CrossRidge, squares: Array, values: Array) -> tuple[Array, Array]:
    """Each fit's penalty on each term, from its own rows; and each fit's mean target."""
    ones = np.ones(len(values))
    target = ridge.share.target
    n_texts = ridge.column_sums(ones / values)
    sums = ridge.column_sums(target / values)
    n_rows = ridge.column_sums(ones)[-1] + 1e-9  # the last column is the intercept
    means = ridge.column_sums(target)[-1] / n_rows
    leans = _LEAST_LEAN + np.abs(sums - means * n_texts) / (n_texts + _PRIOR_TEXTS)
    prior_variances = np.append(squares, 1)[:, None] * leans**2
    squared_length = (prior_variances * ridge.column_sums(ones, squared=True))[:-1].sum(axis=0)
    return (squared_length / n_rows + 1e-9) / prior_variances, means


def _with_scores(partition: Any, effects: Effects, table: Array, fits: CrossFit) -> Partition:
    """Give tokenised rows the columns of the last of the texts, and drop their terms."""
    text = effects.of_kind(TextScore)[-1]
    served_by = fits.views[:, partition.row_blocks()]
    design = _design(partition.terms, text.squares)[0]
    scores = np.zeros(served_by.shape)
    table = np.pad(table, ((0, 0), (0, _core.FITS - 1)))
    for first in range(0, len(fits.trains), _core.FITS):
        in_pass = np.ascontiguousarray(table[:, first : first + _core.FITS])
        for fit, view in zip(served_by - first, scores, strict=True):
            bits = np.packbits(fit[:, None] == np.arange(_core.FITS), axis=1, bitorder="little")
            design.add_predictions(in_pass, bits.ravel(), view)
    plain = Partition(**{name: value for name, value in vars(partition).items() if name != "terms"})
    views = {TEXT_SCORE: scores, TEXT_LENGTH: partition.terms.lengths[None]}
    return plain.with_effects(effects, {(role, text.feature): views[role] for role in views})
