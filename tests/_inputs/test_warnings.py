"""Ordinary data draws no warning."""

import warnings

import numpy as np
import pytest

from orboost import ORBoostCV, RankBoost

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")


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
