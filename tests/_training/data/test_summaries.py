"""Summaries that combine across partitions, against plain NumPy on all the rows."""

import functools
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost._training.data.summaries import Tally, summable


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("most", [3, 200, 5000])
def test_tallies_of_any_pieces_add_up_to_the_smallest_keys_with_all_their_rows(seed, most):
    rng = np.random.default_rng(seed)
    distinct = np.sort(rng.integers(0, 2**64, 1000, np.uint64))
    codes = np.append(np.arange(1000), rng.zipf(1.3, 3000) % 1000)[rng.permutation(4000)]
    values = rng.integers(0, 9, (4000, 2)).astype(float)
    pieces = np.split(np.arange(4000), np.sort(rng.integers(0, 4000, 4)))
    total = functools.reduce(
        operator.add, (Tally.of(distinct[codes[i]], values[i], most) for i in pieces)
    )
    assert_array_equal(total.keys, distinct[:most])
    assert_array_equal(
        total.sums, [values[codes == code].sum(axis=0) for code in range(min(most, 1000))]
    )
    if most > 3:
        assert total.n_distinct == pytest.approx(1000, rel=0.2 if most < 1000 else 0)


def test_summable_values_add_up_alike_in_any_order():
    values = np.random.default_rng(0).lognormal(0, 5, 5000) * (-1) ** np.arange(5000)
    rounded = summable(values, np.abs(values).sum())
    assert sum(values) != sum(values[::-1])
    assert sum(rounded) == sum(rounded[::-1]) == math.fsum(rounded) == pytest.approx(values.sum())
