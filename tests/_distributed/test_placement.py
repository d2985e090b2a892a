"""A fit keeps to the workers that dask.annotate names."""

import numpy as np
import pytest
from clusters import assert_same, cluster_of, dask, ordinal_arrays

from orboost import ORBoost
from orboost._distributed import cluster, session
from orboost.dask import DaskORBoost


@pytest.fixture(scope="module")
def client():
    with cluster_of(3, processes=False) as client:
        worker = client.cluster.workers[2]
        client.sync(worker.set_resources, big=1)
        yield client


@pytest.mark.parametrize(
    ("annotate", "expected"),
    [
        (lambda at: {"workers": at[1]}, [1]),
        (lambda at: {"workers": [at[0], at[2]]}, [0, 2]),
        (lambda at: {"workers": (0, 1)}, [0, 1]),
        (lambda at: {"workers": "127.0.0.1"}, [0, 1, 2]),
        (lambda at: {"workers": [at[0]], "allow_other_workers": True}, [0]),
        (lambda at: {"workers": ["gone"], "allow_other_workers": True}, [0, 1, 2]),
        (lambda at: {"resources": {"big": 1}}, [2]),
    ],
)
def test_only_the_annotated_workers_hold_rows_or_run_tasks(client, annotate, expected):
    workers, used = client.cluster.workers, set()
    addresses, (X, y) = [workers[i].address for i in range(3)], ordinal_arrays(1200, 6)
    before = [workers[i].state.executed_count for i in range(3)]

    def look(*_):
        used.update(address for _, address in session._sessions)

    with dask.annotate(**(annotations := annotate(addresses))):
        model = DaskORBoost(n_estimators=3).fit(X + 0, y, callback=look)
    assert used == {addresses[i] for i in expected}
    if "allow_other_workers" not in annotations:
        busy = [workers[i].state.executed_count > before[i] for i in range(3)]
        assert np.flatnonzero(busy).tolist() == expected
    X, y = dask.compute(X, y)
    assert_same(model, ORBoost(n_estimators=3).fit(X, y), X)


def test_an_annotation_that_no_worker_meets_is_named(client, monkeypatch):
    monkeypatch.setattr(cluster, "_WAIT_FOR_WORKERS", 0.1)
    with dask.annotate(workers=["gone"]), pytest.raises(RuntimeError, match="dask.annotate"):
        DaskORBoost(n_estimators=1).fit(*ordinal_arrays(200, 2))


@pytest.mark.parametrize("name", ["workers", "resources"])
def test_a_function_in_an_annotation_is_refused(client, name):
    arrays = ordinal_arrays(200, 2)
    with dask.annotate(**{name: lambda key: {}}), pytest.raises(ValueError, match="dask.annotate"):
        DaskORBoost(n_estimators=1).fit(*arrays)
