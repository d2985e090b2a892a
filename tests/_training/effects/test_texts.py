"""Prose, and what levels and prose must both work with."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import partition_of, reviews

from orboost import ORBoost, ORBoostCV, inspection, load, metrics
from orboost._inputs import text
from orboost._io import format_schema
from orboost._training.data.partition import Given
from orboost._training.data.prepare import prepare
from orboost._training.effects.cross_fit import CrossFit
from orboost._training.effects.text import fit_text
from orboost._training.engine.backend import LocalBackend
from orboost._training.held_out.splits import split
from orboost._training.parameters import Parameters

pd = pytest.importorskip("pandas")


def terms_of(vocabulary, sentence):
    pairs = [
        tuple(vocabulary.stems[k] for k in divmod(key, len(vocabulary.stems)))
        for key in vocabulary.pairs
    ]
    names = [*vocabulary.words, *(stem + "-" for stem in vocabulary.stems), *pairs]
    return [names[number] for number in vocabulary.terms([sentence]).numbers]


def test_a_text_is_its_known_words_stems_and_pairs_once_each():
    vocabulary, squares = text.learn_vocabulary(["Not BORING!", "not boringly long", "long!"])
    assert terms_of(vocabulary, "NOT boringest, not boring long! rare") == [
        "!", "long", "not", "!-", "borin-", "long-", "not-", ("not", "borin"),
    ]  # fmt: skip
    assert_allclose(squares, (1 + np.log(4 / 3)) ** 2, atol=1e-3)


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("Cafe\u0301 CRÈME, s'il", ["café", "crème", ",", "s", "'", "il"]),
        ("बहुत अच्छी फ़िल्म।", ["बहुत", "अच्छी", "फ़िल्म", "।"]),
        ("Очень хорошо—да", ["очень", "хорошо", "—", "да"]),
        ("很好看。ok👍", ["很", "好", "看", "。", "ok", "👍"]),
    ],
)
def test_words_in_any_script(sentence, words):
    assert text._Words.of([sentence]).distinct == words


def test_the_vocabulary_keeps_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(text, "MAX_WORDS", 2)
    monkeypatch.setattr(text, "MAX_PAIRS", 1)
    vocabulary = text.learn_vocabulary(["c b a", "c b a z", "b c z", "c b"])[0]
    assert terms_of(vocabulary, "a b c b z") == ["b", "c", "b-", "c-", ("c", "b")]


def test_pairs_of_words_tell_what_single_ones_cannot():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(0, 2, 400), rng.integers(0, 50, 400)
    phrases = np.array(["not good but bad", "not bad but good"])[y]
    X = pd.DataFrame({"review": [f"{p} w{n}" for p, n in zip(phrases, filler, strict=True)]})
    new = pd.DataFrame({"review": ["Not good, I say", "really not bad"]})
    assert ORBoostCV().fit(X, y).predict(new).tolist() == [0, 1]


def test_a_script_without_spaces_is_found_and_read():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(0, 2, 600), rng.choice(list("这部电影的故事和演员我们觉得"), (600, 14))
    X = [
        ["".join(own[:7]) + ["很难看", "很好看"][k] + "".join(own[7:])]
        for own, k in zip(filler, y, strict=True)
    ]
    assert ORBoostCV().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


def test_every_estimator_reads_prose(make):
    (X, y, _), (new_X, new_y, _) = reviews(1000), reviews(500, seed=1)
    errors = [
        metrics.mae(new_y, make(n_estimators=80, text_features=own).fit(X, y).predict(new_X))
        for own in (["text"], [])
    ]
    assert errors[0] < 0.7 * errors[1]


def test_prose_is_found_and_categories_are_left_alone(make_each):
    X, y, _ = reviews(300)

    def read_as(rows, **parameters):
        return inspection.columns(make_each(n_estimators=1, **parameters).fit(rows, y))["read_as"][
            2
        ]

    assert read_as(X) == "prose"
    assert (
        read_as(X.assign(text=[f"I agree with statement {i % 20}" for i in range(300)])) != "prose"
    )
    assert read_as(X.astype({"text": "category"})) != "prose"
    assert read_as(X, categorical_features=["text"]) != "prose"
    assert read_as(X, text_features=None) != "prose"


def test_prose_that_says_nothing_is_dropped_and_not_saved():
    X, y, _ = reviews(1000)
    model = ORBoostCV(n_estimators=10).fit(X.assign(text=X.text.to_numpy()[::-1]), y)
    assert model.feature_importances_[2] == 0
    assert b"acting" not in pickle.dumps(model)


def test_a_long_text_is_read_to_its_end():
    X, y, _ = reviews(300)
    model = ORBoostCV(n_estimators=5).fit(X, y)
    padded = X[:5].assign(text=" " * 200_000 + X.text)
    assert_array_equal(model.predict_potential(padded), model.predict_potential(X[:5]))


@pytest.mark.parametrize("value", [["price"], ["txt"], "text", [True], 3])
def test_bad_text_features_are_named(value):
    with pytest.raises(ValueError, match="text_features"):
        ORBoost(text_features=value).fit(*reviews(50)[:2])


@pytest.fixture
def rated():
    X, y, parts = reviews(1500)
    X.loc[::17, "text"], X.loc[::19, "user"] = None, None
    return X, y, parts


def test_contributions_and_importances_go_to_the_users_columns(make_each, rated):
    X, y, parts = rated
    model = make_each(n_estimators=100, text_features="auto").fit(X, y)
    shares = model.predict_contributions(X)
    assert_allclose(shares.sum(axis=1), model.predict_potential(X), atol=1e-8)
    agreement = np.corrcoef(shares[:, :4].T, parts.T)[:4, 4:]
    assert agreement.diagonal().min() > 0.75
    assert np.abs(agreement - np.diag(agreement.diagonal())).max() < 0.35
    assert_allclose(model.feature_importances_.sum(), 1)
    assert set(np.argsort(model.feature_importances_)[2:]) == {0, 2}


def test_a_constraint_holds_beside_effects(make_each, rated):
    X, y, _ = rated
    model = make_each(text_features="auto", monotonic_cst={"price": -1}).fit(X, y)
    steps = np.diff(
        [model.predict_potential(X[:50].assign(price=p)) for p in np.linspace(-3, 3, 9)], axis=0
    )
    assert steps.max() <= 0


@pytest.mark.parametrize("longest_plain", [5, 2**16])
def test_effects_come_back_from_a_file(make_each, rated, tmp_path, monkeypatch, longest_plain):
    monkeypatch.setattr(format_schema, "_LONGEST_PLAIN_LIST", longest_plain)
    X, y, _ = rated
    X["item"] = pd.Categorical(X.item.str[1:].astype(int) + 2**60)
    model = make_each(text_features="auto").fit(X, y)
    model.save(tmp_path / "m")
    for twin in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_contributions(X), model.predict_contributions(X))
        assert_array_equal(twin.predict_proba(X[:1]), model.predict_proba(X)[:1])
        assert twin.predict(X[:0]).shape == (0,)


def test_threads_and_frame_libraries_give_the_same_bits(make_each, rated, threads_for_small_data):
    X, y, _ = rated
    weights = np.random.default_rng(0).exponential(size=len(y))
    forms = [(X, 1), (X, 3), (pytest.importorskip("polars").from_pandas(X), 2)]
    first, *others = (
        make_each(text_features="auto", n_jobs=n).fit(own, y, weights).predict_proba(X)
        for own, n in forms
    )
    for other in others:
        assert_array_equal(other, first)


def test_held_out_rows_are_scored_as_new_rows(rated):
    X, y, _ = rated
    model = ORBoost(loss="logit", n_estimators=30, text_features=["text"])
    model.fit(X[:1000], y[:1000], eval_set=(X[1000:], y[1000:]))
    at_most = 1 / (1 + np.exp(2 * (model.predict_potential(X[1000:])[:, None] - model.thresholds_)))
    chances = np.diff(at_most, prepend=0, append=1)
    assert_allclose(model.history_["eval_loss"][-1], metrics.log_loss(y[1000:], chances))


def test_a_warm_start_keeps_the_effects_and_gives_the_bits_of_one_fit(rated):
    X, y, _ = rated
    X["noise"] = [f"k{i % 50}" for i in range(len(y))]
    warm = ORBoost(n_estimators=10, text_features="auto", warm_start=True).fit(X, y)
    cold = ORBoost(n_estimators=40, text_features="auto").fit(X, y)
    assert_array_equal(
        warm.set_params(n_estimators=40).fit(X, y).predict_proba(X), cold.predict_proba(X)
    )
    warm.set_params(n_estimators=45).fit(X[:40], y[:40])
    assert_array_equal(list(warm.staged_predict_potential(X))[39], cold.predict_potential(X))


def test_a_folds_scores_do_not_fall_as_its_own_labels_rise():
    """The fold holds the high ranks. Uncentred, its scores would have its training rows' low mean."""
    X, y, _ = reviews(1500)
    is_high = (y >= 3) & (np.arange(1500) % 2 == 0)
    cv = [(np.flatnonzero(~is_high), np.flatnonzero(is_high))]
    backend = LocalBackend(Given(X[["text"]], y, None), None, 1)
    data = prepare(backend.train, None, Parameters(text_features="auto"), "")
    data, folds = split(data, cv, Given(X, y), 0)
    data = fit_text(data, backend, CrossFit.of(folds, folds), 0)[0]
    assert ((y[~is_high] - y.mean()) / y.std()).mean() < -0.2
    assert abs(partition_of(data).views["text_score", 0][1][~is_high].mean()) < 0.03


def test_texts_that_repeat_get_the_terms_that_each_would_alone():
    texts = ["good film", "", "bad bad film", "good plot, bad film"]
    vocabulary = text.learn_vocabulary(texts)[0]
    order = np.random.default_rng(0).integers(0, 4, 50)
    together = vocabulary.terms([texts[i] for i in order])
    alone = text.join_terms([vocabulary.terms([texts[i]]) for i in order])
    for name, values in vars(alone).items():
        assert_array_equal(getattr(together, name), values)
