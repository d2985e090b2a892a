import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoost, ORBoostCV

sparse = pytest.importorskip("scipy.sparse")


@pytest.fixture
def words():
    columns = (20_000 ** np.random.default_rng(0).random(30_000)).astype(int)
    X = sparse.csr_array((np.ones(30_000), (np.arange(30_000) // 20, columns)), (1500, 20_000))
    return X, np.sign(X[:, [7, 11]].toarray() @ [1, -1])


def test_a_single_run_on_sparse_data_takes_far_less_than_a_byte_a_cell(words):
    tracemalloc.start()
    model = ORBoost(n_estimators=30, max_depth=3, learning_rate=0.5).fit(*words)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.score(*words) > 0.98
    assert peak < 0.3 * 1500 * 20_000


def test_leaving_out_empty_columns_changes_nothing(words, monkeypatch):
    X, y = words[0][:200, :3000], words[1][:200]
    found = ORBoost(weak_learner="stump", n_estimators=20, max_features=0.5).fit(X, y)
    monkeypatch.setattr("orboost._training.encoding.width._WIDE_COLUMNS", 3000)
    expected = ORBoost(**found.get_params()).fit(X, y)
    assert_array_equal(found.predict_potential(X), expected.predict_potential(X))


@pytest.mark.parametrize(
    "model", [ORBoost(weak_learner="sigmoid"), ORBoostCV(weak_learners=["sigmoid"])], ids=repr
)
def test_what_cannot_fit_in_memory_is_refused_with_the_way_out(words, model, monkeypatch):
    monkeypatch.setattr("orboost._training.encoding.width.memory_limit", lambda: 2**26)
    with pytest.raises(MemoryError, match="1,500 rows by 20,000 columns.*linear"):
        model.fit(*words)
