import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost

WORDS = ["low", "medium", "high", "top"]


@pytest.mark.parametrize(
    "labels",
    [[-2, -1, 0, 2], [1.0, 2.0, 3.0, 4.0], [0.5, 1.0, 1.5, 5.0], ["2", "3", "10", "11"],
     np.array([1, 2, 3, 200], np.uint8), np.arange(4).astype("M8[D]")],
    ids=str,
)  # fmt: skip
def test_any_ordered_labels_give_the_same_model(make_each, data, labels):
    X, y = data
    labels = np.array(labels)
    model, reference = make_each().fit(X, labels[y - 1]), make_each().fit(X, y)
    assert_array_equal(model.predict(X), labels[reference.predict(X) - 1], strict=True)


@pytest.mark.parametrize("labels", [[False, True], ["no", "yes"]])
def test_two_ranks_have_one_threshold(make, data, labels):
    X, y = data
    model = make().fit(X, np.array(labels)[(y > 2) * 1])
    assert model.thresholds_.shape == (1,)
    assert model.classes_.tolist() == labels


@pytest.mark.parametrize("source", ["pandas", "polars", "pyarrow", "ranks", "both"])
def test_a_declared_order_is_followed(make_each, data, source):
    X, y = data
    words, ranks = np.array(WORDS)[y - 1], WORDS if source in ("ranks", "both") else None
    if source in ("pandas", "both"):
        order = WORDS[::-1] if source == "both" else WORDS
        words = pytest.importorskip("pandas").Categorical(words, order, ordered=True)
    elif source == "polars":
        pl = pytest.importorskip("polars")
        words = pl.Series(words, dtype=pl.Enum(WORDS))
    elif source == "pyarrow":
        words = pytest.importorskip("pyarrow").DictionaryArray.from_arrays(
            y - 1, WORDS, ordered=True
        )
    expected = np.array(WORDS)[make_each().fit(X, y).predict(X) - 1]
    assert list(make_each(ranks=ranks).fit(X, words).predict(X)) == list(expected)


def test_integers_can_be_given_another_order(data):
    X, y = data
    order = np.array([2, 0, 1, 3])
    model = ORBoost(n_estimators=5, ranks=order).fit(X, order[y - 1])
    assert_array_equal(model.thresholds_, ORBoost(n_estimators=5).fit(X, y).thresholds_)


def test_text_without_an_order_is_an_error(make_each, data):
    X, y = data
    words = np.array(WORDS)[y - 1]
    for labels in (words, pytest.importorskip("pandas").Categorical(words)):
        with pytest.raises(ValueError, match=r"'high', 'low'.*ranks=\[...\], lowest first"):
            make_each().fit(X, labels)


@pytest.mark.parametrize("stray", ["High ", "HIGH", "hihg"])
def test_a_stray_label_is_named_with_the_near_one(data, stray):
    X, y = data
    with pytest.raises(ValueError, match=f"{stray!r}.*Did you mean 'high'"):
        ORBoost(ranks=WORDS).fit(X, [stray] + [WORDS[k - 1] for k in y[1:]])


def test_unseen_ranks_have_no_probability_and_are_never_predicted(make, data):
    X, y = data
    model = make(ranks=range(7)).fit(X, np.array([0, 1, 2, 4, 5])[y])
    chances = model.predict_proba(np.vstack([X, X * 100]))
    assert chances.shape == (400, 7)
    assert_allclose(chances.sum(axis=1), 1)
    assert chances[:, [0, 3, 6]].max() < 1e-9
    assert set(model.predict(np.vstack([X, X * 100, -X]))) <= {1, 2, 4, 5}
    assert np.isfinite(model.thresholds_).all()


def test_a_rank_with_one_row_fits(make, data):
    X, y = data
    y[0] = 5
    chances = make().fit(X, y).predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert 0 < chances[:, 4].mean() < 0.05


def test_a_held_out_set_may_lack_ranks_or_have_more(make_run, data):
    X, y = data
    is_first = np.arange(200) < 120
    for train, held_out in [(is_first, ~is_first & (y == 2)), (is_first & (y > 1), ~is_first)]:
        model = make_run(ranks=[1, 2, 3, 4]).fit(
            X[train], y[train], eval_set=(X[held_out], y[held_out])
        )
        assert np.isfinite(model.history_["eval_loss"]).all()
        assert model.predict_proba(X).mean(axis=0).min() > 1e-4


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([3] * 2000, "only one rank"),
        ([1.0, 2.0, np.nan, 1.0] * 500, "missing label.*row 2"),
        ([1, None, 2, 1] * 500, "missing label.*row 1"),
        (range(2000), "2,000 ranks.*1,000"),
        (np.linspace(0, 1, 2000), "continuous.*ranks="),
        (["1", "1.0", "2", "3"] * 500, "spells one number"),
        (np.ones((2000, 2)), "shape"),
        ([1, 2], "2000 rows.*2 labels"),
        (None, "y is None"),
    ],
)
def test_bad_labels_are_named(make_each, y, message):
    with pytest.raises(ValueError, match=message):
        make_each().fit(np.zeros((2000, 1)), y)


def test_a_thousand_ranks_fit(make_each):
    y = np.arange(2000) // 2
    model = make_each(n_estimators=10).fit(y[:, None], y)
    assert np.abs(model.predict(y[:, None]) - y).mean() < 150


@pytest.mark.filterwarnings("ignore:A column-vector")
def test_one_column_is_read_as_a_vector(data):
    X, y = data
    columns = [y[:, None], pytest.importorskip("pandas").DataFrame({"y": y})]
    columns += [
        pytest.importorskip("polars").DataFrame({"y": y}),
        pytest.importorskip("pyarrow").table({"y": y}),
    ]
    for column in columns:
        assert_array_equal(*(ORBoost(n_estimators=3).fit(X, v).predict(X) for v in (y, column)))
