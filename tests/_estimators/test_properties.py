"""What must hold for any shape, type, labels and weights."""

import pickle

import numpy as np
import pytest
from conftest import KINDS, factory
from numpy.testing import assert_allclose, assert_array_equal

from orboost import RankBoost

hypothesis = pytest.importorskip("hypothesis")

from hypothesis import strategies as st  # noqa: E402
from hypothesis.extra import numpy as arrays  # noqa: E402


@st.composite
def problems(draw):
    n, width = draw(st.integers(2, 40)), draw(st.integers(1, 5))
    dtype = draw(st.sampled_from(["f8", "f8", "f4", "f2", ">f8", "i1", "u8", "?"]))
    X = draw(arrays.arrays(dtype, (n, width)))
    labels = draw(st.lists(st.integers(-(2**40), 2**40), min_size=2, max_size=6, unique=True))
    y = np.array(
        labels[:2] + draw(st.lists(st.sampled_from(labels), min_size=n - 2, max_size=n - 2))
    )
    weights = draw(
        st.none() | arrays.arrays(float, n, elements=st.floats(0, 1e300) | st.floats(0, 3))
    )
    if weights is not None:
        weights[:2] += 1e-9
    model = factory(*draw(st.sampled_from(KINDS)))(
        n_estimators=draw(st.integers(1, 40)),
        learning_rate=draw(st.sampled_from(["auto", 1])),
        subsample=draw(st.sampled_from(["auto", 0.05, 1])),
        max_bins=draw(st.sampled_from([2, 255, None])),
        l2_regularization=draw(st.sampled_from([0, 3])),
        min_samples_leaf=draw(st.sampled_from([0, 1, 5])),
        ranks=sorted(set(y)),
        cost=draw(st.sampled_from([None, "qwk", "amae"])),
        class_weight=draw(st.sampled_from([None, "balanced"])),
        categorical_features=draw(st.sampled_from([None, [0]])),
    )
    if not isinstance(model, RankBoost):
        model.set_params(loss=draw(st.sampled_from(["all", "lr", "logit"])))
    return model, np.asarray(X, order=draw(st.sampled_from("CF"))), y, weights


@hypothesis.settings(max_examples=200, deadline=None, derandomize=True, database=None,
                     suppress_health_check=list(hypothesis.HealthCheck))  # fmt: skip
@hypothesis.given(problems())
def test_any_valid_problem_gives_a_sound_model(problem):
    model, X, y, weights = problem
    potential = model.fit(X, y, weights).predict_potential(X)
    assert np.isfinite(potential).all()
    assert np.isfinite(model.thresholds_).all()
    assert (np.diff(model.thresholds_) >= 0).all()
    assert_array_equal(
        model.predict(X), model.classes_[np.searchsorted(model.thresholds_, potential, "right")]
    )
    chances = model.predict_proba(X)
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1)
    assert (np.diff(model.predict_interval(X)) >= 0).all()
    assert_allclose(model.predict_contributions(X).sum(axis=1), potential, atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), chances)
