"""Clusters on loopback, and ways to disturb them."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from numpy.testing import assert_array_equal, assert_equal

from orboost import ORBoost
from orboost.datasets import make_ordinal

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)

if "forkserver" in multiprocessing.get_all_start_methods():  # or each worker imports for seconds
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    distributed.utils.get_mp_context()
    multiprocessing.set_forkserver_preload(["distributed", "dask.array", "dask.dataframe"])


@contextmanager
def cluster_of(n_workers, n_threads=1, processes=True, **scheduler):
    """Its client. Workers that are not `processes` start quickly, and can be patched."""
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = scheduler | {"dashboard_address": "127.0.0.1:0"}
    with (
        # Or a worker that is killed again just then would not be restarted.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=n_workers, threads_per_worker=n_threads, processes=processes, **options
        ) as local,
        distributed.Client(local) as client,
    ):
        yield client


def resize(client, n_workers):
    client.cluster.scale(n_workers)
    client.cluster.sync(client.cluster._correct_state)
    client.wait_for_workers(n_workers, timeout=60)
    assert len(client.nthreads()) == n_workers


def ordinal_arrays(n=2400, pieces=8):
    return [da.from_array(own, (n // pieces, -1)[: own.ndim]) for own in make_ordinal(n)]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def holds_nothing():
    """Whether this process has no rows, thread or session of any fit."""
    from orboost._distributed import session, worker

    kept = [own for own in gc.get_objects() if type(own) is worker.WorkerState]
    threads = [own for own in threading.enumerate() if own.name == "orboost"]
    return not (session._sessions or kept or threads)


def killer(client, at_round, addresses=None):
    """A callback that kills the workers, or by default one of them."""

    def callback(round_, _):
        if round_ == at_round:
            pids = client.run(os.getpid)
            for address in addresses or [max(pids)]:
                os.kill(pids[address], KILL)

    return callback


def assert_same(model, expected, X):
    local = model.to_local()
    assert type(local) is ORBoost
    for method in ("predict_potential", "predict_proba", "predict_interval"):
        assert_array_equal(getattr(local, method)(X), getattr(expected, method)(X))
    assert_array_equal(local.thresholds_, expected.thresholds_)
    assert_equal(local.history_, expected.history_)
