"""What an update measures new rows against, as the fit did its own."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from ..._utils.fields import LARGEST, Fields
from ..._utils.math import Array
from ..._utils.record import record
from ..declared import EFFECT_RANGE, Field, Known, Number, Numbers, Records


class _Index(Field):
    """Of a column that the ensemble reads. Only the whole model can tell whether there is one."""

    def read(self, section: Fields, name: str, known: Known) -> int:
        return section.number(name, int, 0)


@record
class Covariate:
    """The effects of the bins of a column, which the effects of levels are net of."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "column": _Index(),
        "cuts": Numbers((None,), (-np.inf, np.inf)),
        "effects": Numbers(lambda known: (len(known.cuts) + 2,), EFFECT_RANGE),
    }

    column: int
    cuts: Array
    effects: Array


@record
class Baseline:
    """The part of a row's standardised rank that its levels need not explain, and its weight's scale."""

    FIELDS: ClassVar[dict[str, Field]] = {
        "targets": Numbers(lambda known: (known.n_ranks,)),
        "intercept": Number(EFFECT_RANGE),
        "covariates": Records(Covariate),
        "class_factors": Numbers(lambda known: (known.n_ranks,), (0, 1e100)),
        "weight_scale": Number((0, 1e31)),
        "row_weight": Number((1e-30, LARGEST)),
    }

    targets: Array  # each rank, standardised
    intercept: float
    covariates: tuple[Covariate, ...]
    class_factors: Array  # what class_weight multiplies each rank's rows by
    weight_scale: float  # and what the fit multiplied any sample_weight by
    row_weight: float  # the mean weight of a training row

    def residuals(self, ranks: Array, column: Callable[[int], Array]) -> Array:
        """The standardised ranks, less what the covariates explain. The intercept is still in."""
        residuals = self.targets[ranks]
        for covariate in self.covariates:
            residuals -= covariate.effects[covariate.cuts.searchsorted(column(covariate.column))]
        return residuals
