"""A dict, a Series and a row of a batch are read alike."""

import pickle

import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoost

pd = pytest.importorskip("pandas")


@pytest.fixture
def fitted(frame):
    return ORBoost(n_estimators=10).fit(*frame), frame[0]


def test_a_series_is_one_row(fitted):
    model, X = fitted
    expected = model.predict_proba(X)
    for row in range(10):
        assert_array_equal(model.predict_proba(X.iloc[row].iloc[::-1]), expected[[row]])
    with pytest.raises(ValueError, match="two dimensions"):
        model.predict(X["size"])


def test_a_key_that_training_always_had_is_needed_alone_and_in_a_batch(fitted):
    model, X = fitted
    whole = X.iloc[0].to_dict()
    partial = {name: value for name, value in whole.items() if name != "town"}
    for records in (partial, [partial], [whole, partial], [whole] * 20 + [partial]):
        with pytest.raises(ValueError, match="lacks the columns 'town'"):
            model.predict(records)


def test_a_key_that_training_records_lacked_is_a_missing_value(frame):
    X, y = frame
    records = [row.dropna().to_dict() for _, row in X.iterrows()]
    model = pickle.loads(pickle.dumps(ORBoost(n_estimators=10).fit(records, y)))
    expected = model.predict_potential(X)
    assert_array_equal(model.predict_potential(records), expected)
    assert_array_equal([model.predict_potential(row)[0] for row in records[:30]], expected[:30])
    with pytest.raises(ValueError, match="lacks the columns 'age'"):
        model.predict(X.drop(columns="age"))


@pytest.mark.parametrize("value", [{"name": "Oslo"}, ["Oslo"], {"Oslo"}])
def test_a_nested_value_names_its_column(fitted, value):
    model, X = fitted
    request = X.iloc[0].to_dict() | {"town": value}
    for records in (request, [request, request]):
        with pytest.raises(TypeError, match="Column 'town'"):
            model.predict(records)
