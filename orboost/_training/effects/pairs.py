"""The pairs of columns of levels that are crossed, and a level for each of their pairs that recurs.

The rows are in this process. Only so many pairs of columns are tried for each column, the strongest
columns' first, so the cost does not grow as the square of their number.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import _core
from ..._inputs.schema import FEW_LEVELS
from ..._model.effects.table import Pairs
from ..._utils.math import run_starts
from ..engine.backend import LocalBackend
from ..engine.ridge import Share
from .cross_fit import ALL_ROWS
from .fitting import Fitting
from .mixed_model import Factor
from .selection import evidence

_TRIED_A_COLUMN = 8  # so up to 17 columns, every pair is tried
MOST_PAIRS = 3  # of columns that get pair levels, and as many that get factors
LEAST_EVIDENCE = 4.0  # standard errors, for one of the many pairs that are tried
# A table of pairs can be as long as the rows, so it must lower the squared error by about this share.
# That is its evidence squared, over the rows.
_LEAST_PAIR_GAIN = 0.002
# A column nested in another has about as many levels as they have pairs, and needs nothing more.
_LEAST_PAIRS_A_LEVEL = 1.05


class PairSearch:
    """The training rows, and what the mixed model has left unexplained of them."""

    def __init__(self, fitting: Fitting) -> None:
        data = fitting.data
        fits = fitting.fits
        fit = fitting.mixed
        assert fit is not None
        assert fitting.search is not None
        assert isinstance(fitting.backend, LocalBackend)
        self.backend = fitting.backend
        self.fits = fits
        self.schema = data.schema
        self.allows = fitting.search.allows
        self.columns = fit.candidates
        self.features = data.partition.features
        self.comm = _core.Communicator(fitting.backend.cancellation)
        self.share = Share.of(self.comm, [(data.partition, 0, data.train.n_rows)], data.totals)
        self.target = self.share.target.copy()
        for covariate, effects in fit.covariates.items():
            self.target -= effects[covariate.codes_in(self.features)]
        # The fit that holds each row out, of those that the first pass has, or else ALL_ROWS.
        self.judge = fits.tests.argmax(axis=0).astype(np.uint8)[self.share.blocks]
        self.residuals = self.target.astype(np.float32)
        self.held_out_effects = {}
        self.share = replace(self.share, target=self.target)
        self.strength: dict[tuple[int, ...], float] = {}
        for column in fit.levels:
            codes = column.codes(self.features)
            key = column.for_new_rows.features
            self.residuals -= column.effects[codes, ALL_ROWS]
            self.held_out_effects[key] = column.effects[codes, self.judge]
            self.strength[key] = column.for_new_rows.variance

    def _candidates(
        self, columns: list[int], partners: list[int]
    ) -> Iterator[tuple[int, int, Pairs]]:
        """Yield pairs of columns that are crossed, one of them from `columns`, with their pairs."""
        order = sorted([*columns, *partners], key=lambda j: -self.strength.get((j,), 0))
        pairs = ((a, b) for place, b in enumerate(order) for a in order[:place])
        allowed = (sorted(pair) for pair in pairs if {*pair} & {*columns} and self.allows(*pair))
        for a, b in itertools.islice(allowed, _TRIED_A_COLUMN * len(order)):
            first = self.features.level_codes(a)
            second = self.features.level_codes(b)
            radix = self.schema.n_codes(b)
            is_known = (first != self.schema.unseen_code(a)) & (
                second != self.schema.unseen_code(b)
            )
            keys = np.sort((first.astype(np.int64) * radix + second)[is_known])
            keys = keys[run_starts(keys)]
            n_levels = max(np.count_nonzero(np.bincount(part)) for part in np.divmod(keys, radix))
            if len(keys) > _LEAST_PAIRS_A_LEVEL * n_levels:
                yield a, b, Pairs(keys, radix)

    def pair_levels(self) -> list[Factor]:
        """The factors for pairs of columns whose rows agree more than their levels explain."""
        few = [j for j, n_split in self.schema.n_split.items() if 1 < n_split <= FEW_LEVELS]
        best: list[tuple[float, Factor]] = []
        for a, b, pairs in self._candidates(self.columns, few):
            factor = Factor((a, b), len(pairs.keys), pairs=pairs, keeps_missing=False)
            if factor.n_levels < self.share.n_rows:
                codes = factor.codes_in(self.features)
                best.append((evidence(self.share, self.residuals, codes, factor.n_levels), factor))
                best = sorted(best, key=lambda entry: -entry[0])[:MOST_PAIRS]
        least = max(LEAST_EVIDENCE, math.sqrt(_LEAST_PAIR_GAIN * self.share.n_rows))
        return [factor for score, factor in best if score > least]
