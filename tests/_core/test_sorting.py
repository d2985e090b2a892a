"""Putting rows in order, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import _core


@pytest.mark.parametrize("n", [0, 1, 1000])
def test_sorted_places_are_those_of_a_stable_sort(n):
    segments = np.random.default_rng(n).choice(np.array([0, 2, 3, 7], np.int16), n)
    starts, places = _core.sorted_places(segments, 9)
    assert_array_equal(np.argsort(places), np.argsort(segments, kind="stable"))
    assert_array_equal(starts, np.searchsorted(np.sort(segments), np.arange(10)))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_scatter_is_an_assignment_to_places(dtype):
    rng = np.random.default_rng(0)
    source = rng.integers(1, 256, (3, 50), dtype)
    places = rng.permutation(90)[:40].astype(np.uint32)
    found, expected = np.zeros((2, 3, 90), dtype)
    _core.scatter(source, places, found)
    expected[:, places] = source[:, :40]
    assert_array_equal(found, expected)
