"""The out-of-fold potentials and probabilities, for the rows in the order in which they were given."""

from typing import Any

import numpy as np

from ..._inputs.table import read_table
from ..._model.model import Model
from ..._model.prediction import Prediction
from ..._utils.math import Array, as_means, means_by_row, slices
from ..._utils.record import record
from .scoring import ScoredPartition, Scorer


@record
class OutOfFold:
    """What the fold models that did not see it say of each given row. NaN if no fold held it out."""

    potential: Array
    factors: Array | None = None  # on its logits, if those alone set them apart from the link's
    probabilities: Array | None = None  # if they follow from neither

    def all_probabilities(self, model: Model) -> Array:
        """`model` must have the link that the fit gave it."""
        if self.probabilities is not None:
            return self.probabilities.copy()
        is_known = ~np.isnan(self.potential)
        known = Prediction(model, np.where(is_known, self.potential, 0), factors=self.factors)
        return np.where(is_known[:, None], known.probabilities(), np.nan)


def by_given_row(
    model: Model, scorer: Scorer, owner: str, n_threads: int, partition: ScoredPartition, X: Any
) -> OutOfFold:
    """Average each row's values over the folds that held it out. None saw a row of weight zero."""
    parts = [Prediction(model, **vars(scorer.scores(partition)))]
    rows = partition.entries.rows
    if partition.kept is not None:
        dropped = np.delete(np.arange(partition.n_given), partition.kept)
        features = model.features(read_table(X).take(dropped), owner)
        parts.append(Prediction.of(model, features, n_threads))
        rows = np.append(partition.kept[rows], dropped)
    potentials = np.concatenate([part.potential for part in parts])
    potential = means_by_row(potentials, rows, partition.n_given, absent=np.nan)
    if all(part.offsets is None and part.shifts is None for part in parts):
        if all(part.factors is None for part in parts):
            return OutOfFold(potential)
        by_part = [
            np.ones((len(p.potential), 1)) if p.factors is None else p.factors for p in parts
        ]
        return OutOfFold(potential, means_by_row(np.vstack(by_part), rows, partition.n_given, 1.0))
    sums = np.zeros((partition.n_given, len(model.classes)))
    for part, indices in zip(parts, np.split(rows, [len(parts[0].potential)]), strict=False):
        for some in slices(len(indices)):
            np.add.at(sums, indices[some], part.where(some).probabilities())
    return OutOfFold(potential, probabilities=as_means(sums, rows, absent=np.nan))
