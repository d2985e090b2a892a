"""The state of the fitting of a model's effects, which each kind's stage adds to."""

from collections.abc import Callable
from dataclasses import replace

from ..._model.effects.base import ByRole, Effect, Effects
from ..._utils.math import Array
from ..._utils.record import record
from ..data.dataset import Dataset
from ..data.partition import Partition
from ..engine.backend import Backend
from .column_roles import NumberRoles
from .cross_fit import CrossFit
from .mixed_model import MixedFit, Overlap

Allows = Callable[[int, int], bool]  # whether two of the user's columns may interact
# Gives a partition's derived columns, each with a row for each view. A cluster must pickle it.
Views = Callable[[Partition], ByRole]
# A role among those that is no column. It is how unsure each row's effect is, which widens its logits.
VARIANCE = "variance"


@record
class WarmStart:
    """The effects that a warm start goes on from, and how its batch stands to their rows."""

    effects: Effects
    overlap: Overlap
    others: Array  # the weight of each rank in the earlier rows that the batch does not repeat


@record
class Search:
    """What ORBoostCV tries beyond a single run."""

    numbers: NumberRoles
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
    has_variance: bool = False  # some of those views have that role

    @property
    def cutoffs(self) -> Array | None:
        return None if self.search is None else self.search.cutoffs

    def with_effect(self, effect: Effect, views: Views, has_variance: bool = False) -> "Fitting":
        return replace(
            self, pending=(*self.pending, effect), views=(*self.views, views),
            has_variance=self.has_variance or has_variance,
        )  # fmt: skip


def fixed(views: ByRole) -> Views:
    """Views that are already made, as in time, where the rows are one partition."""
    return lambda _: views
