import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost._inputs.row_hashes import row_hashes
from orboost._inputs.table import read_table


def test_hashes_are_equal_just_where_rows_are_and_ignore_the_container():
    X = np.random.default_rng(0).choice([0, -0.0, 1, 2, np.nan], (2000, 4))
    keys = row_hashes(read_table(X))
    truth = np.unique(np.nan_to_num(X, nan=9) + 0.0, axis=0, return_inverse=True)[1].ravel()
    assert len(set(keys)) == len(set(truth)) == len(set(zip(keys, truth, strict=True)))
    frame = pytest.importorskip("pandas").DataFrame(X).astype({1: "category", 2: "Int8"})
    for form in (X.astype("f2"), pytest.importorskip("scipy.sparse").csc_array(X), frame):
        assert_array_equal(row_hashes(read_table(form)), keys)
