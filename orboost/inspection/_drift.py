"""How far some rows have moved from earlier ones.

The population stability index (PSI) is the sum over some bins of (p - q) * log(p / q), where p and q
are a bin's shares of the two sets of rows.
"""

import itertools
from typing import Any

import numpy as np

from .._inputs.columns import ORDERED, object_array
from .._inputs.features import Features
from .._model.effects.text import TEXT_SCORE
from .._model.model import Model
from .._utils.display import element, html_table
from .._utils.math import Array, log
from ._models import estimator_in, feature_names
from ._page import Section, number

_BINS = 10  # of numbers
_LEVELS = 20  # of categories, beyond which the rarer are pooled
_MOST_COLUMNS = 500  # that a report compares: the most important
_VERDICTS = {0.25: "large", 0.1: "moderate"}  # the customary limits
_NORMAL_99 = 2.326


def drift(model: Any, X: Any, reference: Any) -> dict[str, Array]:
    """How far the rows of X have moved from earlier ones, such as the training rows. It needs no labels.

    The result is a dict of arrays, with an entry for each feature and a last one for the potential:

    - "feature": the column's name, or None for the potential.
    - "psi": the population stability index. By custom, over 0.1 is moderate and over 0.25 is large.
    - "psi_by_chance": the index that rows which have not drifted pass once in a hundred times. With
      few rows it is large, so compare "psi" with this first.

    The model may be the last step of a pipeline, whose features are then those that it sees.
    """
    return _compare(model, X, reference, slice(None), None)[0]


def _compare(
    model: Any, X: Any, reference: Any, kept: Array | slice, most: int | None
) -> tuple[dict[str, Array], int]:
    """The drift of X's `kept` rows in the `most` important columns, and the reference's number of rows."""
    estimator, seen = estimator_in(model, X)
    now = estimator._features(seen)
    try:
        earlier = estimator_in(model, reference)[1]
        then = estimator._features(earlier)
    except (TypeError, ValueError) as error:
        raise type(error)(f"reference must have the columns of X. {error}") from None
    if not (then.n_rows and now.n_rows):
        raise ValueError(f"{'X' if then.n_rows else 'reference'} has no rows.")
    columns = np.sort(np.argsort(-estimator.feature_importances_, kind="stable")[:most]).tolist()
    bins = itertools.chain(
        (_of_column(estimator._model, then, now, j) for j in columns),
        [_of_numbers(estimator.predict_potential(earlier), estimator.predict_potential(seen))],
    )
    psi, by_chance = np.transpose([_stability(old, new[kept]) for old, new in bins])
    names = feature_names(model, estimator._schema)
    features = object_array([*(names[j] for j in columns), None])
    return {"feature": features, "psi": psi, "psi_by_chance": by_chance}, then.n_rows


def drift_section(model: Any, X: Any, reference: Any, kept: Array | slice = slice(None)) -> Section:
    found, n_earlier = _compare(model, X, reference, kept, _MOST_COLUMNS)
    yield {"drift": found, "reference_rows": n_earlier}
    *by_feature, (_, *of_potential) = zip(*found.values(), strict=True)
    lines = [("The potential", *of_potential), *sorted(by_feature, key=lambda line: -line[1])]
    yield element("h2", "Drift")
    yield html_table(
        ["Column", "PSI", "By chance, up to", "Drift"],
        [(name, number(psi), number(most), _verdict(psi, most)) for name, psi, most in lines],
    )
    yield element(
        "p",
        f"The population stability index (PSI) compares these rows with {n_earlier:,} reference "
        "rows, without weights. Numbers are cut at the reference's deciles, and prose by its words' "
        f"score. Categories keep their {_LEVELS} commonest levels. Missing and unseen values have "
        "bins of their own. By custom, over 0.1 is moderate and over 0.25 is large. Independent rows "
        "that have not drifted pass the figure for chance once in a hundred times.",
    )
    if len(by_feature) < estimator_in(model, None)[0].n_features_in_:
        yield element("p", f"Only the {len(by_feature)} most important columns were compared.")


def _of_column(model: Model, then: Features, now: Features, j: int) -> tuple[Array, Array]:
    """The bins of the earlier rows, and of the present ones."""
    if j in model.effects.word_features or j not in model.schema.levels:
        index = model.effects.indices.get((TEXT_SCORE, j), j)
        return _of_numbers(then.column(index), now.column(index))
    codes = (then.level_codes(j), now.level_codes(j))
    unseen = model.schema.unseen_code(j)
    if model.schema.kinds[j] == ORDERED and unseen > _LEVELS:
        return _of_numbers(then.column(j), now.column(j))
    commonest = np.arange(min(unseen, _LEVELS))  # they have the lowest codes
    unpooled = np.union1d(commonest, [unseen, unseen + 1])
    by_code = np.full(max(unseen + 1, *map(np.max, codes)) + 1, len(unpooled))
    by_code[unpooled] = np.arange(len(unpooled))
    return by_code[codes[0]], by_code[codes[1]]


def _of_numbers(then: Array, now: Array) -> tuple[Array, Array]:
    """Values that are tied with a cut get a bin of their own, so a mostly zero column keeps its tail."""
    with np.errstate(over="ignore"):
        if np.float32 in (then.dtype, now.dtype):  # or a value could miss its own bin
            then = then.astype(np.float32)
            now = now.astype(np.float32)
    known = np.sort(then[~np.isnan(then)])
    cuts = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS]) if len(known) else known
    is_tied = known.searchsorted(cuts, "right") - known.searchsorted(cuts) > len(known) / _BINS

    def bins(values: Array) -> Array:
        indices = cuts.searchsorted(values) + cuts[is_tied].searchsorted(values, "right")
        return np.where(np.isnan(values), 2 * _BINS, indices)

    return bins(then), bins(now)


def _stability(then: Array, now: Array) -> tuple[float, float]:
    """The PSI of two sets of bins, and its 99th percentile if nothing has moved."""
    size = max(then.max(), now.max()) + 1
    counts = np.array([np.bincount(bins, minlength=size) for bins in (then, now)])
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)  # half a row keeps the log finite
    p, q = counts / counts.sum(axis=1, keepdims=True)
    # It is then a chi-squared value times 1 / n + 1 / m. The quantile is Wilson and Hilferty's.
    degrees = max(len(p) - 1, 1)
    quantile = degrees * (1 - 2 / (9 * degrees) + _NORMAL_99 * np.sqrt(2 / (9 * degrees))) ** 3
    return float(((p - q) * log(p / q)).sum()), quantile * (1 / len(then) + 1 / len(now))


def _verdict(psi: float, by_chance: float) -> str:
    if psi <= by_chance:
        return "none shown"
    return next((word for limit, word in _VERDICTS.items() if psi > limit), "small")
