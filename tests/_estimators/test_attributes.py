"""Fitted attributes cannot be changed by accident, and errors name what the user knows."""

import contextlib
import io
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoostCV, load


def arrays_of(model):
    for name in dir(model):
        value = getattr(model, name, None) if name[0] != "_" and name[-1] == "_" else None
        values = value.values() if isinstance(value, dict) else [value]
        yield from (v for v in values if isinstance(v, np.ndarray) and v.dtype.kind in "if")


def test_writing_into_an_attribute_leaves_the_model_as_it_was(make_each, data):
    X, y = data
    model = make_each().fit(X, y)
    before = [model.predict(X), *map(np.copy, arrays_of(model))]
    assert len(before) > 4
    for array in arrays_of(model):
        with contextlib.suppress(ValueError):
            operator.iadd(array, 1)
    for old, new in zip(before, [model.predict(X), *arrays_of(model)], strict=True):
        assert_array_equal(new, old)
    with pytest.raises(ValueError, match="read-only"):
        model.thresholds_[0] = 0


@pytest.mark.parametrize("method", ["fit", "predict", "predict_interval", "score", "save"])
def test_a_wrong_argument_names_the_public_class(make_each, method):
    model = make_each()
    with pytest.raises(TypeError, match=rf"^{type(model).__name__}\.{method}\(\)"):
        getattr(model, method)(valid_sets=[])


@pytest.mark.parametrize("name", ["oof_potential_", "oof_proba_"])
def test_a_loaded_model_names_the_attribute_that_it_lacks(data, name):
    ORBoostCV(n_estimators=2).fit(*data).save(file := io.BytesIO())
    with pytest.raises(AttributeError, match=f"loaded from a file has no {name}"):
        getattr(load(io.BytesIO(file.getvalue())), name)
