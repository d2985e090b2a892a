import numpy as np
import pytest
from numpy.testing import assert_allclose

from orboost import ORBoost, metrics

rng = np.random.default_rng(0)
TRUE, PREDICTED = rng.choice([1, 2, 4, 5], 200), rng.integers(1, 6, 200)
WEIGHTS, CHANCES = rng.random(200), rng.dirichlet(np.ones(5), 200)
WORDS = np.array(["", "e", "d", "c", "b", "a"])


def brute_concordance(scores):
    pairs = (TRUE[:, None] < TRUE) * np.outer(WEIGHTS, WEIGHTS)
    return (pairs * (np.sign(scores - scores[:, None]) + 1) / 2).sum() / pairs.sum()


def expected_values():
    sk = pytest.importorskip("sklearn.metrics")
    both, own = (TRUE, PREDICTED), {"sample_weight": WEIGHTS}
    by_rank = [
        np.average(abs(PREDICTED - k)[k == TRUE], weights=WEIGHTS[k == TRUE]) for k in (1, 2, 4, 5)
    ]
    return {
        "mae": sk.mean_absolute_error(*both, **own),
        "mse": sk.mean_squared_error(*both, **own),
        "error_rate": sk.zero_one_loss(*both, **own),
        "within_one": np.average(abs(TRUE - PREDICTED) <= 1, weights=WEIGHTS),
        "amae": np.mean(by_rank),
        "mmae": max(by_rank),
        "qwk": sk.cohen_kappa_score(*both, weights="quadratic", **own),
        "concordance": brute_concordance(PREDICTED),
        "log_loss": sk.log_loss(TRUE, CHANCES, labels=range(1, 6), **own),
        "rps": sum(
            sk.brier_score_loss(k >= TRUE, CHANCES[:, :k].sum(axis=1), **own) for k in range(1, 5)
        ),
    }


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"scorer", "ndcg"}))
def test_each_measure_agrees_with_an_outside_one_on_any_declared_scale(name):
    expected, measure = expected_values()[name], getattr(metrics, name)
    ordered = pytest.importorskip("pandas").Categorical(WORDS[TRUE], WORDS[1:], ordered=True)
    squares = np.arange(6) ** 2
    for true, labels, ranks in [
        (TRUE, PREDICTED, None),
        (WORDS[TRUE], WORDS[PREDICTED], WORDS[1:]),
        (ordered, WORDS[PREDICTED], None),
        (-squares[TRUE], -squares[PREDICTED], -squares[1:]),
    ]:
        prediction = CHANCES if name in ("rps", "log_loss") else labels
        assert_allclose(measure(true, prediction, ranks=ranks, sample_weight=WEIGHTS), expected)


def test_concordance_takes_scores():
    found = metrics.concordance(WORDS[TRUE], CHANCES[:, 0], ranks=WORDS[1:], sample_weight=WEIGHTS)
    assert_allclose(found, brute_concordance(CHANCES[:, 0]))


def test_integers_count_at_face_value_unless_ranks_are_given():
    assert metrics.mae([2, 7], [3, 2.0]) == 3
    assert metrics.mae([2, 7], [3, 2], ranks=[2, 3, 5, 7]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.mae(["a", "b"], ["a", "a"]), "y_true.*not integers.*ranks="),
        (lambda: metrics.mae([1, 2], [1.5, 2]), "prediction.*not integers"),
        (lambda: metrics.mae([1, 2], [1]), "2 rows.*has 1"),
        (lambda: metrics.mae([1, 2], [1, 9], ranks=[1, 2]), "label 9"),
        (lambda: metrics.rps([1, 2], CHANCES[:2]), "5 columns.*ranks="),
        (lambda: metrics.rps([1, 2], [1, 2]), "probabilities"),
        (lambda: metrics.scorer("kappa"), "'qwk'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_scorer_places_a_label_that_training_lacked_by_its_value(data):
    X, y = data
    model = ORBoost(n_estimators=5).fit(X[y != 2], y[y != 2])
    assert_allclose(-metrics.scorer("mae")(model, X, y), abs(model.predict(X) - y).mean())
    chances = np.insert(model.predict_proba(X), 1, 0, axis=1)
    assert_allclose(-metrics.scorer("rps")(model, X, y), metrics.rps(y, chances))
    with pytest.raises(ValueError, match="label 2"):
        metrics.scorer("mae")(model.set_params(ranks=[3, 1, 4]).fit(X[y != 2], y[y != 2]), X, y)


@pytest.mark.parametrize("k", [1, 3, 10, None])
@pytest.mark.parametrize("seed", range(3))
def test_ndcg_is_scikit_learns_averaged_over_the_queries_that_have_a_gain(seed, k):
    ndcg_score = pytest.importorskip("sklearn.metrics").ndcg_score
    rng = np.random.default_rng(seed)
    query, scores = rng.integers(0, 30, 400), rng.normal(size=400).round(seed)
    place = rng.integers(0, 4, 400) * (query > 3)
    rows = [query == one for one in range(4, 30)]
    expected = np.mean([ndcg_score([2.0 ** place[r] - 1], [scores[r]], k=k) for r in rows])
    words = np.array(["bad", "fair", "good", "best"])
    assert metrics.ndcg(place + 1, scores, groups=query, k=k) == pytest.approx(expected)
    found = metrics.ndcg(words[place], scores, groups=query.astype(str), k=k, ranks=words)
    assert found == pytest.approx(expected)


def test_ndcg_of_one_row_or_no_gain_and_its_refusals():
    assert metrics.ndcg([1, 0, 0], [1, 2, 3], groups=["a", "b", "b"]) == 1
    assert np.isnan(metrics.ndcg([0, 0], [1, 2], groups=[1, 1]))
    for y, options, message in [
        ([10, 20, 30], {"groups": [1, 1, 1]}, "Pass ranks"),
        ([0, 1, 2], {"groups": [1, 1]}, "same number"),
        ([0, 1, 2], {"groups": None}, "enable_metadata_routing"),
        ([0, 1, 2], {"groups": [1, 1, 1], "k": 0}, "k must"),
    ]:
        with pytest.raises(ValueError, match=message):
            metrics.ndcg(y, [0.1, 0.2, 0.3], **options)


def test_a_scorer_takes_one_target_whose_classes_are_a_list():
    model = type("Own", (), {"classes_": [1, 2, 3], "predict": lambda self, X: [1, 3]})()
    assert metrics.scorer("mae")(model, [[0], [0]], [1, 2]) == -0.5
