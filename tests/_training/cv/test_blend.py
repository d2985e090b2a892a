import numpy as np
import pytest
from numpy.testing import assert_allclose

from orboost import ORBoostCV
from orboost._training.cv.blend import blend_weights
from orboost._training.held_out.scores import HeldOut


def weights_for(potentials, truth):
    n = len(truth)
    ranks = np.digitize(truth + np.random.default_rng(1).logistic(size=n), [-1, 1])
    held_out = HeldOut(np.arange(n), np.zeros(n, int), ranks, np.ones(n), np.bincount(ranks), 1.0)
    return blend_weights(potentials, held_out)[0]


def test_the_weights_recover_the_true_mixture_and_drop_noise():
    z = np.random.default_rng(0).normal(size=(3, 15_000)) * [[1], [5], [1]]
    weights = weights_for(z, 2 * z[0] + 0.2 * z[1])
    assert_allclose(weights, [2 / 2.2, 0.2 / 2.2, 0], atol=0.01)


@pytest.mark.parametrize("suited", ["stump", "sigmoid"])
def test_the_family_that_suits_the_data_takes_most_of_the_blend(suited):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    truth = X.sum(axis=1) if suited == "sigmoid" else 3 * (np.floor(3 * X[:, 0]) % 2)
    y = np.digitize(truth + 0.5 * rng.normal(size=2000), [0, 1.5, 3])
    assert ORBoostCV(weak_learners=["stump", "sigmoid"]).fit(X, y).blend_[suited] > 0.8
