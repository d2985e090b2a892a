"""A default fit does not depend on where its rows are cut. No cluster is needed to show that."""

from contextlib import nullcontext

import numpy as np
import pytest
from default_fits import PROBLEMS, QUICK, assert_took_its_stages, cut, file_of
from numpy.testing import assert_array_equal

from orboost import ORBoostCV
from orboost._training.data.partition import Given, read_partition
from orboost._training.data.partition_set import LocalPartitions
from orboost._training.engine.backend import LocalBackend

BOUNDS = (0.001, 0.3, 0.3, 0.37, 0.9)  # one partition is empty


class UnevenBackend(LocalBackend):
    def __init__(self, given, n_jobs):
        super().__init__(given, None, n_jobs)
        by_field = [[None] * 6 if field is None else cut(field, BOUNDS) for field in given]
        self.pieces = [Given(*fields) for fields in zip(*by_field, strict=True)]
        self.train = LocalPartitions(
            *(read_partition(piece, False, index) for index, piece in enumerate(self.pieces))
        )

    def with_given_rows(self, partitions, function):
        return partitions.map(lambda rows: function(rows, self.pieces[rows.index].X))


class UnevenCV(ORBoostCV):
    def _backend(self, train, held_out):
        return nullcontext(UnevenBackend(train, self.n_jobs))

    def _keep_out_of_fold(self, pieces):
        self.pieces = pieces


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_model_and_its_out_of_fold_values_keep_their_bits(problem, is_large, request):
    if is_large:
        request.getfixturevalue("small_is_large")
        request.getfixturevalue("threads_for_small_data")
    X, y, arguments, parameters = problem()
    whole = ORBoostCV(**QUICK | parameters, n_jobs=1).fit(X, y, **arguments)
    pieces = UnevenCV(**QUICK | parameters, n_jobs=2).fit(X, y, **arguments)
    assert_took_its_stages(problem, whole)
    assert file_of(pieces.set_params(n_jobs=1)) == file_of(whole)
    potential = np.concatenate([piece.potential for piece in pieces.pieces])
    probabilities = np.vstack([piece.all_probabilities(pieces._model) for piece in pieces.pieces])
    assert_array_equal(potential, whole.oof_potential_)
    assert_array_equal(probabilities, whole.oof_proba_)
