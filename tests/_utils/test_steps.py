"""Long work on Python objects gives a signal's handler its turn."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost._inputs import columns
from orboost._utils import steps


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(steps, "_STEP", 32)
    monkeypatch.setattr(columns, "_CODED_AT_ONCE", 32)


def test_python_runs_between_the_steps_of_a_built_in():
    turns = []
    sys.setprofile(lambda frame, event, _: turns.append(event))
    numbers = steps.numbered(range(1000, 2000))
    sys.setprofile(None)
    assert numbers == {1000 + i: i for i in range(1000)}
    assert turns.count("call") > 1000 // 32


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("n", [0, 5, 1000])
def test_places_are_sorted_as_sorted_would(kind, n):
    values = list(map(kind, np.random.default_rng(0).integers(0, 300, n)))
    assert steps.sorted_places([*range(n)], values) == sorted(range(n), key=values.__getitem__)


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8"])
def test_large_identifiers_get_the_codes_of_np_unique(dtype):
    values = (2**40 + np.random.default_rng(0).integers(0, 300, 1000)).astype(dtype)
    levels, codes = np.unique(values, return_inverse=True)
    coded = columns.factorize(values, "X")
    assert coded.levels == levels.tolist()
    assert_array_equal(coded.codes, codes)
