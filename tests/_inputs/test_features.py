import datetime
import warnings
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoost, load
from orboost._inputs.columns import factorize
from orboost._inputs.features import Features
from orboost._inputs.schema import Schema
from orboost._inputs.table import read_table

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
sparse = pytest.importorskip("scipy.sparse")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    copy = np.frombuffer(bytearray(X.nbytes + 1), X.dtype, offset=1).reshape(X.shape)
    copy[:] = X
    return copy


def named(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def with_holes(X, hole):
    return np.where(np.isnan(X), np.array(hole, dtype=object), X.astype(object))


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=99).astype(int), mask=np.isnan(X)),
    "lists": lambda X: with_holes(X, None).tolist(),
    "pd.NA": lambda X: with_holes(X, pd.NA),
    "pandas": lambda X: pd.DataFrame(named(X)),
    "nullable": lambda X: pd.DataFrame(named(X)).astype("Int64"),
    "arrow-backed": lambda X: pd.DataFrame(named(X)).astype("int64[pyarrow]"),
    "decimal": lambda X: pd.DataFrame(named(X)).map(Decimal),
    "polars": lambda X: pl.DataFrame(named(X)).fill_nan(None).cast(pl.Int32),
    "polars-decimal": lambda X: pl.DataFrame(named(X)).fill_nan(None).cast(pl.Decimal(9, 2)),
    "pyarrow": lambda X: pa.Table.from_pandas(pd.DataFrame(named(X))),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "csc": sparse.csc_array,
}


@pytest.fixture
def counts(data):
    X = np.floor(data[0] * 9) - 2
    X[::7, 3] = np.nan
    return X, data[1]


def test_every_container_gives_the_same_model(make_each, counts):
    X, y = counts
    expected = make_each(n_estimators=5).fit(X, y).predict_potential(X)
    for name, form in FORMS.items():
        given = form(X)
        assert_array_equal(
            make_each(n_estimators=5).fit(given, y).predict_potential(given), expected, name
        )


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, bool, ">i4"])
def test_whole_numbers_of_any_type(data, dtype):
    X, y = (data[0] * 2).astype(dtype), data[1]
    assert_array_equal(
        *(ORBoost(n_estimators=5).fit(x, y).predict_proba(x) for x in (X, X.astype(float)))
    )


def test_the_input_is_never_written_to(make, counts):
    X, y = read_only(counts[0]), read_only(counts[1])
    make(categorical_features=[0]).fit(X, y, read_only(y * 0.1)).predict_contributions(X)
    assert_array_equal(X, counts[0])


def test_sparse_input_is_never_made_dense_as_a_whole(monkeypatch):
    X = sparse.random(3000, 1000, 0.002, "csr", random_state=0)
    sizes, toarray = [], type(X).toarray
    monkeypatch.setattr(
        type(X), "toarray", lambda self: sizes.append(self.shape[0]) or toarray(self)
    )
    ORBoost(n_estimators=2).fit(X, np.arange(3000) % 3).predict(X)
    assert 0 < max(sizes) < 1100


def test_being_missing_can_decide_the_rank(make):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[::2, 0], X[:, 1] = np.nan, np.nan
    y = np.isnan(X[:, 0])
    assert_array_equal(make().fit(X, y).predict(X), y)


def test_a_missing_value_first_seen_at_prediction_is_a_typical_one(make):
    X, y = np.arange(300.0)[:, None], np.arange(300) // 100
    assert make().fit(X, y).predict([[None], [np.nan], [pd.NA]]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("extreme", [np.inf, 1e300, 1.7e308])
def test_extreme_values_are_ordinary(make, extreme):
    X = np.concatenate([np.full(40, -extreme), np.linspace(0, 1, 40), np.full(40, extreme)])[
        :, None
    ]
    y = np.arange(120) // 40
    assert_array_equal(make(n_estimators=60).fit(X, y).predict(X), y)


def test_large_offsets_do_not_blur_values(make, tmp_path):
    X = np.random.default_rng(0).integers(0, 3600, (300, 1)).astype(float)
    y = X[:, 0] // 900
    make().fit(X + 1.7e9, y).save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X + 1.7e9), make().fit(X, y).predict(X))


def test_categories_are_matched_by_value_in_any_container(make_each, frame):
    (X, y), make = frame, make_each
    expected = make().fit(X, y).predict_potential(X)
    reversed_codes = X.assign(
        town=pd.Categorical(X.town, ["x", *sorted(set(X.town), reverse=True)])
    )
    forms = [
        reversed_codes, X.astype({"town": object, "new": "boolean"}), X.to_numpy(object),
        X.convert_dtypes(dtype_backend="pyarrow"), pl.from_pandas(X), pl.from_pandas(reversed_codes),
        pa.Table.from_pandas(X), pa.Table.from_pandas(reversed_codes), X.to_records(index=False),
    ]  # fmt: skip
    for form in forms:
        assert_array_equal(make().fit(form, y).predict_potential(X), expected)
    assert_array_equal(make().fit(X, y).predict_potential(reversed_codes[:1]), expected[:1])


def test_an_unseen_level_is_read_as_one_of_the_known_ones(make, frame):
    X, y = frame
    model = make().fit(X, y)
    new, *known = (model.predict_potential(X.assign(town=t)) for t in ["Bern", *set(X.town)])
    assert any((new == own).all() for own in known)


def test_common_levels_are_learnt_beside_many_rare_ones():
    n = 110_000
    y = np.arange(n) % 2
    ids = [f"id {i}" if i < 100_000 else f"common {y[i]}" for i in range(n)]
    X = pd.DataFrame({"id": ids})
    model = ORBoost(n_estimators=20).fit(X, y)
    assert_array_equal(model.predict(X[100_000:]), y[100_000:])


def test_the_same_instant_gives_the_same_result():
    times = pd.Series(pd.date_range("2024-03-01", periods=200, freq="90061001ms", tz="UTC"))
    times[5] = pd.NaT
    X, y = pd.DataFrame({"t": times, "d": times - times[0]}), np.arange(200) // 50
    model = ORBoost(weak_learner="sigmoid", n_estimators=20).fit(X, y)
    assert model.score(X, y) > 0.8
    tokyo = X.assign(t=X.t.dt.tz_convert("Asia/Tokyo").dt.as_unit("ns"), d=X.d.dt.as_unit("ms"))
    objects = [
        [None, None] if t is pd.NaT else [t.to_pydatetime(), d.to_pytimedelta()]
        for t, d in tokyo.values
    ]
    for form in (
        tokyo,
        tokyo.astype(object),
        objects,
        pl.from_pandas(tokyo),
        pa.Table.from_pandas(tokyo),
    ):
        assert_array_equal(model.predict_potential(form), model.predict_potential(X))
    day = [datetime.date(2024, 5, 1), np.datetime64("2024-05-01T00"), pd.Timestamp("2024-05-01")]
    assert len({model.predict_potential([[t, None]])[0] for t in day}) == 1
    with pytest.raises(ValueError, match="'t' held times in training, but now holds numbers"):
        model.predict(X.assign(t=1.0))


def test_columns_are_matched_by_name(make_each, frame):
    X, y = frame
    model = make_each().fit(X, y)
    assert list(model.feature_names_in_) == list(X.columns)
    assert_array_equal(model.predict_potential(X[X.columns[::-1]]), model.predict_potential(X))
    for wrong, message in [
        (X.drop(columns="age"), "lacks the columns 'age'"),
        (X.assign(more=1), "not seen in fit: 'more'"),
        (X[["size", "age", "age", "town", "new"]], "more than one column named 'age'"),
        (X.assign(size="big"), "'size' held numbers.*'big'"),
        (X.assign(town=3), "'town' held text"),
        (X.assign(new="yes"), "'new' held numbers"),
        (np.zeros((2, 3)), "3 features.*expecting 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)


def test_numbered_columns_are_matched_too(data):
    X, y = pd.DataFrame(data[0]), data[1]
    model = ORBoost(n_estimators=5).fit(X, y)
    assert_array_equal(model.predict_potential(X[[3, 1, 0, 2, 4]]), model.predict_potential(X))
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((0, 2)), "no rows"),
        (np.zeros((2, 0)), "no columns"),
        (np.zeros((2, 2), complex), "Complex"),
        (np.zeros(2), "two dimensions"),
        ([[1, 2], [3]], "same length"),
        ([[{}], [{}]], "Column 0"),
        ("data.csv", "X must be a data frame"),
    ],
)
def test_bad_features_are_named(make_each, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_each().fit(X, [1, 2][: len(X)])


def test_no_rows_at_prediction_give_empty_results(make, frame):
    X, y = frame
    model = make().fit(X, y)
    methods = (
        model.predict,
        model.predict_proba,
        model.predict_interval,
        model.predict_contributions,
    )
    assert [method(X[:0]).shape for method in methods] == [(0,), (0, 3), (0, 2), (0, 5)]
    assert model.predict([]).shape == (0,)


def test_constant_columns_predict_the_median_quietly(make):
    X, y = pd.DataFrame({"a": [1.0] * 100, "b": "same"}), np.repeat([1, 2, 3], [40, 25, 35])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = make().fit(X, y)
        assert set(model.predict(X)) == {2}
        assert np.allclose(model.predict_proba(X), [0.4, 0.25, 0.35], atol=0.01)
        assert not model.feature_importances_.any()


SCALE = [f"grade {letter}" for letter in "QWERTYUIOPASDFGHJKLZ"]


def ordered(library, codes):
    if library == "polars":
        return pl.DataFrame({"before": pl.Series([SCALE[c] for c in codes], dtype=pl.Enum(SCALE))})
    if library == "pyarrow":
        return pa.table({"before": pa.DictionaryArray.from_arrays(codes, SCALE, ordered=True)})
    return pd.DataFrame({"before": pd.Categorical.from_codes(codes, SCALE, ordered=True)})


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_ordered_categories_are_their_places_and_can_be_constrained(make_each, library, tmp_path):
    codes, every = np.arange(600) % 19, np.arange(20)  # the highest is declared, but never seen
    y, weights = codes // 4, codes != 7
    make_each(monotonic_cst={"before": 1}).fit(ordered(library, codes), y, weights).save(
        tmp_path / "m"
    )
    expected = make_each(monotonic_cst=[1]).fit(codes[:, None], y, weights)
    for X in (ordered(library, every), pd.DataFrame({"before": SCALE})):
        assert_array_equal(
            load(tmp_path / "m").predict_potential(X), expected.predict_potential(every[:, None])
        )


def test_an_order_is_dropped_where_the_column_is_named_as_categories():
    codes = np.arange(300) % 10
    model = ORBoost(weak_learner="stump", n_estimators=1, categorical_features=["before"])
    assert (
        model.fit(ordered("pandas", codes), codes % 2).score(ordered("pandas", codes), codes % 2)
        == 1
    )


def test_booleans_can_be_constrained(make_each, frame):
    X, y = frame
    for direction in (1, -1):
        model = make_each(monotonic_cst={"new": direction}).fit(X, y)
        rise = np.subtract(*(model.predict_potential(X.assign(new=v)) for v in (True, False)))
        assert (direction * rise >= 0).all()
        assert direction < 0 or rise.mean() > 0.05


@pytest.mark.parametrize(
    ("least", "most"), [(0, 9), (0, 99_999), (0, 100_000), (-1, 9), (0, 2**62)]
)
def test_whole_numbers_are_coded_as_np_unique_would(least, most):
    values = np.append(np.random.default_rng(0).integers(least, most, 99_999), most)
    coded, (levels, codes) = factorize(values, ""), np.unique(values, return_inverse=True)
    assert coded.levels == levels.tolist()
    assert_array_equal(coded.codes, codes)


def test_under_a_new_schema_forgotten_levels_are_unseen():
    table, kinds = read_table(np.tile(np.arange(20), (2, 1)).T), ["category"] * 2
    levels = list(range(19, -1, -1))
    before = Features(table, Schema(None, kinds, {0: levels, 1: levels}, {0: 0, 1: 0}), "")
    after = before.with_schema(Schema(None, kinds, {0: levels, 1: levels[:17]}, {0: 2, 1: 17}))
    assert_array_equal(after.column(0), [np.nan] * 18 + [1, 0])
    assert_array_equal(after.level_codes(0), levels)
    assert_array_equal(after.column(1), [np.nan] * 3 + levels[3:])
    assert_array_equal(before.level_codes(1), levels)


class OtherFrame:
    def __init__(self, frame):
        self.columns, self._values = list(frame.columns), frame.to_numpy()

    def __array__(self, dtype=None, copy=None):
        return self._values


@pytest.mark.parametrize("library", ["narwhals", "another"])
def test_any_librarys_frame_is_matched_by_name(library, frame):
    wrap = OtherFrame if library == "another" else pytest.importorskip(library).from_native
    X, y = frame
    model = ORBoost(n_estimators=10).fit(wrap(X), y)
    expected = model.predict_potential(X)
    assert model.feature_names_in_.tolist() == list(X)
    assert_array_equal(model.predict_potential(wrap(X.iloc[:, ::-1])), expected)
    with pytest.raises(ValueError, match="lacks the columns 'age' .* not seen in fit: 'years'"):
        model.predict(wrap(X.rename(columns={"age": "years"})))
