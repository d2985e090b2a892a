"""The rows of a report, which all its sections read."""

from typing import Any

from .._estimators.base import ThresholdedEnsemble
from .._model.prediction import Prediction
from .._utils.math import Array
from .._utils.record import record
from ._errors import Sampling

COVERAGE = 0.9  # of the intervals that a report checks


@record
class ReportRows:
    """The rows of the report, with what the model says of them."""

    model: Any  # as it was given, perhaps a pipeline
    X: Any
    estimator: ThresholdedEnsemble
    seen: Any  # X, as the estimator sees it
    prediction: Prediction
    ranks: Array
    sampling: Sampling
    names: list[str]
    labels: list[Any]

    @property
    def weights(self) -> Array:
        return self.sampling.weights

    def are_covered(self, by_rank: bool = False) -> Array:
        low, high = self.prediction.intervals(COVERAGE, by_rank).T
        return (low <= self.ranks) & (self.ranks <= high)
