"""The data of a fit, as its driver sees it: summaries whose size does not grow with the rows."""

from typing import Generic, TypeVar

import numpy as np

from ..._inputs.features import Features
from ..._inputs.schema import Schema
from ..._inputs.table import concatenate
from ..._model.effects import Effects
from ..._utils.math import Array
from ..._utils.record import record
from .partition import Partition, Partitions, RankedPartition
from .repeats import Repeats, RowFolds

SAMPLE_ROWS = 2**17
_SAMPLE_CELLS = 2**23


Ranked = TypeVar("Ranked", bound=RankedPartition, covariant=True)


@record
class Subset(Generic[Ranked]):
    """The training rows or the held-out ones, once their ranks and weights are settled."""

    partitions: Partitions[Ranked]
    n_rows: int
    totals: Array  # the weight of each rank
    weight_scale: float  # what a weight of 1 has been scaled to


@record
class Totals:
    """What the training rows of all the workers add up to."""

    n_rows: int
    by_rank: Array  # their weight


@record
class Sample:
    """A bounded sample of some rows, which does not depend on how they are divided."""

    features: Features
    ranks: Array
    weights: Array | None


@record
class Dataset:
    """All that a fit knows of its data."""

    train: Subset[Partition]
    held_out: Subset[Partition] | None
    classes: Array
    schema: Schema
    prose: dict[int, bool]  # the columns to read as words, and whether the user named each
    repeats: Repeats
    owner: str  # the estimator's name, for messages
    effects: Effects

    @property
    def n_columns(self) -> int:
        """The user's and the derived ones."""
        return self.effects.width

    @property
    def totals(self) -> Totals:
        return Totals(self.train.n_rows, self.train.totals)

    @property
    def sample_share(self) -> float:
        return sample_share(self.train.n_rows, self.schema.n_features)

    def row_folds(self, seed: int, groups: Array | None = None) -> RowFolds:
        """Folds by hash do not depend on the rows' order, and treat a weight as they do copies."""
        return RowFolds(seed, self.repeats in (Repeats.NONE, Repeats.COPIES), groups)

    def sample(self, whole: bool = False) -> Sample:
        return self._sample(self.train, 1.0 if whole else self.sample_share)

    def held_out_sample(self) -> Sample:
        assert self.held_out is not None
        return self._sample(
            self.held_out, sample_share(self.held_out.n_rows, self.schema.n_features)
        )

    def _sample(self, rows: Subset[Partition], share: float) -> Sample:
        pieces = rows.partitions.map(Partition.sample, share)
        tables, ranks, weights, derived = zip(*pieces, strict=True)
        columns = [np.concatenate(pieces) for pieces in zip(*derived, strict=True)]
        return Sample(
            Features(concatenate(tables), self.schema, self.owner).with_derived(columns),
            np.concatenate(ranks),
            None if weights[0] is None else np.concatenate(weights),
        )


def sample_share(n_rows: int, n_features: int) -> float:
    return max(min(SAMPLE_ROWS, _SAMPLE_CELLS // n_features), SAMPLE_ROWS // 16) / n_rows
