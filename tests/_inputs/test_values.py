"""Categories are matched by value, however they are spelt or held."""

import datetime
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import reviews

from orboost import ORBoost, load

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")

Y = np.arange(90) % 3
TIMES = pd.date_range("2024-03-01", periods=4, tz="UTC")
SPELLINGS = {
    "intervals": [pd.interval_range(0, 3), pd.interval_range(0.0, 3.0), ["(0.0, 1.0]", "(1, 2]", "(2.0, 3]"]],
    "zones": [TIMES[:3], TIMES[:3].tz_convert("Asia/Tokyo"), TIMES[:3].date, TIMES[:3].tz_convert(None)],
    "periods of time": [pd.IntervalIndex.from_breaks(own) for own in (TIMES, TIMES.tz_convert("Etc/GMT+5"))],
    "durations": [pd.to_timedelta([0.5, 1, 30], "h"), ["0:30:00", "1:00:00", str(datetime.timedelta(hours=30))]],
    "accents": [["Åre", "é", "o"], ["A\u030are", "e\u0301", "o"]],
    "precision": [[0.1, 0.2, 3], np.array([0.1, 0.2, 3], np.float32), [Decimal("0.1"), Decimal("0.20"), Decimal(3)]],
}  # fmt: skip


@pytest.mark.parametrize("kind", SPELLINGS)
def test_equal_values_that_print_differently_are_one_category(kind, tmp_path):
    frames = [pd.DataFrame({"x": pd.Categorical.from_codes(Y, own)}) for own in SPELLINGS[kind]]
    for train in frames[:2]:
        ORBoost(n_estimators=30).fit(train, Y).save(tmp_path / "m")
        for frame in frames:
            assert_array_equal(load(tmp_path / "m").predict(frame), Y)


def identifiers(form, holed):
    values = [None if holed and i == 0 else 2**60 + int(k) for i, k in enumerate(Y)]
    return {
        "pandas": lambda: pd.DataFrame({"shop": pd.array(values, "Int64")}),
        "unsigned": lambda: pd.DataFrame({"shop": pd.array(values, "UInt64")}),
        "arrow-backed": lambda: pd.DataFrame({"shop": pd.array(values, "int64[pyarrow]")}),
        "polars": lambda: pl.DataFrame({"shop": values}),
        "decimal": lambda: pl.DataFrame({"shop": values}).cast(pl.Decimal(30, 0)),
        "pyarrow": lambda: pa.table({"shop": values}),
        "masked": lambda: np.ma.masked_equal([[v or 0] for v in values], 0),
        "lists": lambda: [[np.nan if v is None else v] for v in values],
        "dicts": lambda: [{"shop": v} for v in values],
    }[form]()


@pytest.mark.parametrize(
    "form",
    [
        "pandas",
        "unsigned",
        "arrow-backed",
        "polars",
        "decimal",
        "pyarrow",
        "masked",
        "lists",
        "dicts",
    ],
)
@pytest.mark.parametrize("holed_in_fit", [False, True])
def test_large_identifiers_survive_a_null(form, holed_in_fit):
    model = ORBoost(categorical_features=[0], n_estimators=30).fit(
        identifiers(form, holed_in_fit), Y
    )
    assert_array_equal(model.predict(identifiers(form, not holed_in_fit))[1:], Y[1:])


def test_a_rounded_identifier_matches_only_where_it_is_clear_which_it_was():
    ids = 2**60 + 2**20 * Y[:, None] + 1
    model = ORBoost(categorical_features=[0], n_estimators=30).fit(ids, Y)
    assert_array_equal(model.predict(ids.astype(float)), Y)
    assert len(set(model.predict_potential(ids + 1))) == 1


def test_dicts_are_rows_or_columns(make_each, frame):
    X, y = frame
    model, rows = make_each().fit(X, y), X.to_dict("records")
    expected = model.predict_potential(X)
    assert_array_equal(make_each().fit(rows, y).predict_potential(X.to_dict("list")), expected)
    for row, own in zip(rows[:20], expected, strict=False):
        assert model.predict_potential(dict(reversed(row.items()))) == [own]
    with pytest.raises(ValueError, match="lacks the columns 'age'"):
        model.predict({"size": 1, "town": "Oslo", "new": True})
    with pytest.raises(ValueError, match="columns of one length"):
        model.predict({"size": [1, 2], "age": [1]})


@pytest.mark.parametrize("n", [8, 16, 40, 250])
def test_a_text_identifier_does_no_harm_at_any_size(make_each, data, n):
    X, y = np.resize(data[0], (n, 5)) + np.arange(n)[:, None] / 1e4, np.resize(data[1], n)
    frame = pd.DataFrame(X).add_prefix("x").assign(id=[f"u{i}x" for i in range(n)])
    model = make_each().fit(frame, y)
    assert model.feature_importances_[-1] == 0
    assert_array_equal(
        model.predict_potential(frame), model.predict_potential(frame.assign(id="new"))
    )


def test_the_short_way_for_a_few_rows_gives_the_full_readers_bits(make_each):
    X, y, _ = reviews(1000)
    X = X.drop(columns="text").assign(
        count=np.arange(1000), new=y > 2, kind=np.array([*"abc"])[y % 3]
    )
    X.loc[:3, "price"], X.loc[2:5, "user"] = np.nan, None
    for own in (X, X[["price", "count"]]):
        model = make_each().fit(own, y)
        expected = model.predict_potential(own)[:8]
        for form in (own[:8], pl.from_pandas(own[:8]), own[:8].to_dict("records")):
            assert model._model.quick_block(form) is not None
            assert_array_equal(model.predict_potential(form), expected)
    for odd in ({"price": "dear", "count": 1}, {"price": [1], "count": 1}, {"price": 1}):
        with pytest.raises((ValueError, TypeError), match="'price'|'count'"):
            model.predict(odd)
