"""The folds of ORBoostCV, and the effects that are fitted within them: at random, or forward in time."""

import numbers
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._utils.math import Array
from ..._utils.record import record
from ..data.constraints import Constraints, is_additive_model, may_interact
from ..data.dataset import Dataset
from ..data.partition import Given, Partition
from ..effects.column_roles import with_identifiers
from ..effects.cross_fit import CrossFit
from ..effects.cutoffs import draw_cutoffs
from ..effects.fit import fit_effects
from ..effects.fitting import Fitting, Search
from ..effects.value_sample import ByRow
from ..engine.backend import Backend
from ..held_out.folds import Folds, hashed_folds
from ..held_out.forward import forward_folds
from ..held_out.splits import split
from ..parameters import Parameters


@record
class EffectsInFolds:
    """What either way needs, beside the rows."""

    backend: Backend
    parameters: Parameters
    limits: Constraints
    seed: int

    def at_random(self, data: Dataset, folds: Folds, may_wait: Array) -> tuple[Fitting, Folds]:
        """Fit the derived columns within folds that are drawn. Weak numbers that `may_wait` get none."""
        if not len(folds):
            data, effect_folds, _ = hashed_folds(data, self.seed, 1)
            fitting = Fitting(data, self.backend, CrossFit.of(effect_folds, None))
            return fit_effects(fitting), effect_folds.where(slice(0))
        by_block = folds.where(slice(None, None, 2)).is_tested
        if by_block[folds.sizes > 0].all():  # as under repeated folds
            by_block = folds.tests[0]
        data, search = self._search(data, partial(_halves_by_block, by_block), may_wait)
        return fit_effects(Fitting(data, self.backend, CrossFit.of(folds, folds), search)), folds

    def in_time(self, data: Dataset, given: Given) -> tuple[Fitting, Folds]:
        """Derive each row's columns from earlier rows. The folds go forward, unless they are the user's."""
        cv = self.parameters.cv
        has_splitter = not isinstance(cv, numbers.Integral)
        if given.groups is not None and not has_splitter:
            raise ValueError(
                "groups cannot stay whole in folds that go by time. Pass groups or time_feature, or with "
                "both a splitter as cv."
            )
        folds = forward_folds(data, cv)
        halves = partial(_random_halves, self.seed)
        data, search = self._search(data, halves, np.zeros(data.n_columns, bool))
        j = data.time_feature
        assert j is not None
        cutoffs = data.train.partitions.in_one_piece(
            lambda rows: draw_cutoffs(rows.features.column(j), self.seed)
        )
        search = replace(search, cutoffs=cutoffs)
        fitted = fit_effects(Fitting(data, self.backend, CrossFit.forward(folds), search))
        if has_splitter or not len(folds):  # as when all the rows have one time
            data, folds = split(fitted.data, cv, given, self.seed)
            fitted = replace(fitted, data=data)
        return fitted, folds

    def _search(self, data: Dataset, halves: ByRow, may_wait: Array) -> tuple[Dataset, Search]:
        """Read numbers as levels where the constraints allow."""
        limits = self.limits
        is_free = limits.is_read & (limits.monotonic == 0)
        is_free &= not is_additive_model(self.parameters, limits)
        data, roles = with_identifiers(data, halves, is_free, may_wait)
        return data, Search(roles, partial(may_interact, self.parameters, limits))


def _halves_by_block(by_block: Array, partition: Partition, rows: Array) -> Array:
    return by_block[partition.row_blocks(rows)]


def _random_halves(seed: int, partition: Partition, rows: Array) -> Array:
    return _core.hash_rows(seed, partition.first_row, partition.n_rows)[rows] % 2
