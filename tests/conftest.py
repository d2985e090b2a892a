import os
import sys
from pathlib import Path

import numpy as np
import pytest

from orboost import ORBoost, ORBoostCV, RankBoost
from orboost._training.engine import process
from orboost.datasets import make_ordinal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("MPLBACKEND", "Agg")
sys.path.insert(0, str(Path(__file__).parent))

LEARNERS = ["tree", "stump", "perceptron", "sigmoid"]
SHARED = Path(os.environ.get("ORBOOST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def factory(kind, learner, rounds=20):
    def make(**parameters):
        if kind is not ORBoostCV:
            parameters.setdefault("weak_learner", learner)
        elif learner != "auto":
            parameters.setdefault("weak_learners", [learner])
        return kind(**{"n_estimators": rounds, **parameters})

    return make


KINDS = [(kind, learner) for kind in (ORBoost, RankBoost, ORBoostCV) for learner in LEARNERS]
KINDS += [(ORBoostCV, "linear"), (ORBoostCV, "auto")]


def _fixture(kinds):
    return pytest.fixture(params=kinds, ids=lambda p: f"{p[0].__name__}-{p[1]}")


@_fixture(KINDS)
def make(request):
    """Makes each estimator, with each weak learner."""
    return factory(*request.param)


@_fixture([pair for pair in KINDS if pair[0] is not ORBoostCV])
def make_run(request):
    """The same, for single boosting runs."""
    return factory(*request.param)


@_fixture([(ORBoost, "tree"), (RankBoost, "sigmoid"), (ORBoostCV, "auto")])
def make_each(request):
    """Each estimator once."""
    return factory(*request.param)


@pytest.fixture
def data():
    return make_ordinal(200, 5, 4)


@pytest.fixture
def frame():
    """Numbers, missing values, text and booleans, with text labels."""
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    n = 300
    X = pd.DataFrame({
        "size": rng.normal(size=n),
        "age": np.where(rng.random(n) < 0.2, np.nan, rng.random(n)),
        "town": rng.choice(["Åre", "東京", "Oslo", "Lima", "Kyiv"], n),
        "new": rng.random(n) < 0.5,
    })  # fmt: skip
    score = X["size"] + X.age.fillna(1.5) + 1.5 * X.town.isin(["Oslo", "東京"]) + X.new
    ranks = np.digitize(score + 0.3 * rng.normal(size=n), [1.2, 2.6])
    return X, pd.Series(pd.Categorical.from_codes(ranks, ["low", "medium", "high"], ordered=True))


@pytest.fixture
def threads_for_small_data(monkeypatch):
    """Lets small data use threads, and more of them than there are cores."""
    monkeypatch.setattr("orboost._utils.threads.usable_cores", lambda: 64)
    monkeypatch.setattr(process, "CELLS_A_THREAD", 16)


@pytest.fixture
def small_is_large(monkeypatch):
    """Lets a few thousand rows take the paths of millions: samples, hashed folds and shared runs."""
    import orboost._training.cv.fit  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("orboost._training") and hasattr(module, "SAMPLE_ROWS"):
            monkeypatch.setattr(module, "SAMPLE_ROWS", 1500)
    monkeypatch.setattr("orboost._training.data.dataset._FEWEST_SAMPLE_ROWS", 100)
    monkeypatch.setattr("orboost._training.settings._FEW_ROWS", 100)
    monkeypatch.setattr("orboost._training.held_out.search._FEWEST_ROWS", 600)
    monkeypatch.setattr("orboost._training.cv.race._FEWEST_SAMPLE_ROWS", 450)


@pytest.fixture(scope="session")
def suite():
    if not (SHARED / "manifest.csv").exists():
        pytest.skip("the benchmark data is not here; set ORBOOST_DATA to its folder")
    pytest.importorskip("pandas")
    sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
    from suite import Suite

    return Suite(SHARED)
