"""The core's elementary functions, against NumPy's."""

import numpy as np
from numpy.testing import assert_allclose

from orboost._utils import math as _math


def test_exp_and_log_agree_with_numpy():
    x = np.random.default_rng(0).uniform(-690, 690, 10000)
    assert_allclose(_math.exp(x), np.exp(x), rtol=1e-15)
    for values in (np.exp(x), 1 + x / 1000):
        assert_allclose(_math.log(values), np.log(values), rtol=2e-15)
