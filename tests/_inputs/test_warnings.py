"""Where only the user can know, one warning names the cause and the way out."""

import warnings

import numpy as np
import pytest

from orboost import DataWarning, ORBoostCV, RankBoost

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")


def warning_of(call, *args, **kwargs):
    with pytest.warns(DataWarning) as caught:
        call(*args, **kwargs)
    (only,) = caught
    assert only.filename == __file__
    return str(only.message)


def test_an_eval_set_that_is_tiny_or_lacks_ranks(make_run, data):
    X, y = data
    for rows, fault in [(y < 3, "lacks the ranks 3, 4"), (np.argsort(y)[::14], "has only 15 rows")]:
        assert fault in warning_of(make_run().fit, X, y, eval_set=(X[rows], y[rows]))


def test_no_benchmark_set_draws_a_warning(suite):
    told = []
    for own in (suite, type(suite)(suite.folder / "varied")):
        for name in own.manifest.index:
            split = own.split(name, 0)
            X, y = split.X[:5000], split.y[:5000]
            halves = [np.array_split(np.arange(len(y)), 2)]
            for model in (RankBoost(), ORBoostCV(cv=halves, weak_learners=["stump"])):
                with warnings.catch_warnings(record=True, action="always") as caught:
                    model.set_params(n_estimators=1).fit(X, y).predict(split.test_X[:2000])
                told += [(name, type(model), str(warning.message)[:30]) for warning in caught]
    assert told == []
