"""The state of the fitting of a model's effects, which each kind's stage adds to."""

from collections.abc import Callable
from dataclasses import replace

from ..._model.effects.base import ByRole, Effect, Effects
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..engine.backend import Backend
from .cross_fit import CrossFit
from .mixed_model import MixedFit, Overlap

Allows = Callable[[int, int], bool]  # whether two of the user's columns may interact
# Gives a partition's derived columns, each with a row for each view. A cluster must pickle it.
Views = Callable[[Partition], ByRole]


@record
class WarmStart:
    """The effects that a warm start goes on from, and how its batch stands to their rows."""

    effects: Effects
    overlap: Overlap
    others: Array  # the weight of each rank in the earlier rows that the batch does not repeat


@record
class Search:
    """What ORBoostCV tries beyond a single run. Its rows are in this process."""

    more: list[int]  # further columns of levels, such as numbers that are identifiers
    allows: Allows
    cutoffs: Array | None = None  # in time, how many earlier rows each row knows


@record
class Fitting:
    """The rows and their folds, and what the stages so far have found."""

    data: Dataset
    backend: Backend
    fits: CrossFit
    search: Search | None = None
    earlier: WarmStart | None = None
    mixed: MixedFit | None = None  # the mixed model, once it is fitted
    pending: tuple[Effect, ...] = ()  # the effects that the dataset does not have yet
    views: tuple[Views, ...] = ()  # of those effects
    variance: Array | None = None  # in a search, the posterior variance of each row in each view

    @property
    def cutoffs(self) -> Array | None:
        return None if self.search is None else self.search.cutoffs

    def with_effect(self, effect: Effect, views: Views) -> "Fitting":
        return replace(self, pending=(*self.pending, effect), views=(*self.views, views))


def fixed(views: ByRole) -> Views:
    """Views that are already made, of rows that are all in this process."""
    return lambda _: views
