"""eval_metric, against the public metrics of models that stop at each round; and X_val."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import ORBoost, RankBoost, metrics
from orboost.datasets import make_ordinal

X, y = make_ordinal(700, 5, 4, noise=4)
TRAIN, HELD_OUT = (X[:400], y[:400]), (X[400:], y[400:], 1 + np.arange(300) % 3)


def measure(name, model):
    return abs(metrics.scorer(name)(model, *HELD_OUT))


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"scorer", "ndcg"}))
@pytest.mark.parametrize(("kind", "cost"), [(ORBoost, None), (ORBoost, "qwk"), (RankBoost, "mae")])
def test_each_round_records_what_a_run_that_ended_there_would_score(kind, cost, name):
    def fit(n, **own):
        return kind(n_estimators=n, cost=cost, **own).fit(*TRAIN, eval_set=HELD_OUT)

    recorded = fit(6, eval_metric=name).history_["eval_metric"]
    # RankBoost's final probabilities also lean a little on the training rows.
    tolerance = 0.01 if kind is RankBoost and name in ("rps", "log_loss") else 1e-9
    assert_allclose(recorded[[1, 5]], [measure(name, fit(n)) for n in (2, 6)], rtol=tolerance)


@pytest.mark.parametrize(("name", "best"), [("qwk", np.argmax), ("mae", np.argmin)])
def test_early_stopping_keeps_the_first_best_round_of_the_metric(name, best):
    seen, model = [], ORBoost(n_estimators=150, learning_rate=0.3, eval_metric=name)
    whole = model.fit(*TRAIN, eval_set=HELD_OUT).history_["eval_metric"]
    end = next(n for n in range(1, 150) if n - 1 - best(whole[:n]) == 8)
    model.set_params(early_stopping_rounds=8)
    for callback in (None, lambda _, history: seen.append(history["eval_metric"][-1])):
        model.fit(*TRAIN, eval_set=HELD_OUT, callback=callback)
        assert_array_equal(model.history_["eval_metric"], whole[: end - 8])
    assert_array_equal(seen, whole[:end])
    assert_array_equal(pickle.loads(pickle.dumps(model)).history_["eval_metric"], whole[: end - 8])


def test_a_warm_start_goes_on_with_the_record():
    whole = ORBoost(n_estimators=8, eval_metric="qwk").fit(*TRAIN, eval_set=HELD_OUT)
    model = ORBoost(n_estimators=5, eval_metric="qwk", warm_start=True).fit(
        *TRAIN, eval_set=HELD_OUT
    )
    model.set_params(n_estimators=8).fit(*TRAIN, eval_set=HELD_OUT)
    np.testing.assert_equal(model.history_, whole.history_)
    model.set_params(n_estimators=9, eval_metric="mae").fit(*TRAIN, eval_set=HELD_OUT)
    assert_allclose(model.history_["eval_metric"], [np.nan] * 8 + [measure("mae", model)])


def test_x_val_is_eval_set_and_a_pipeline_transforms_it():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    spelled = dict(zip(("X_val", "y_val", "sample_weight_val"), HELD_OUT, strict=True))
    model = ORBoost(early_stopping_rounds=5, eval_metric="qwk")
    expected = model.fit(-TRAIN[0], TRAIN[1], eval_set=(-HELD_OUT[0], *HELD_OUT[1:])).history_
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(**dict.fromkeys(spelled, True))
        steps = [("negate", FunctionTransformer(np.negative)), ("model", model)]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(*TRAIN, **spelled)
    np.testing.assert_equal(pipeline[-1].history_, expected)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"eval_metric": "kappa"}, {"eval_set": HELD_OUT}, "eval_metric must be .*'qwk'"),
        ({"eval_metric": "qwk"}, {}, "eval_metric needs held-out rows"),
        ({}, {"eval_set": HELD_OUT, "X_val": X, "y_val": y}, "only one"),
        ({}, {"X_val": X}, "y_val is missing"),
    ],
)
def test_mistakes_are_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        ORBoost(**parameters).fit(*TRAIN, **arguments)
