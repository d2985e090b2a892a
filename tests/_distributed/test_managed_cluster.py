"""A fit on a cluster of processes that times out, scales, or loses a worker or its client."""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from clusters import (
    assert_same,
    cluster_of,
    holds_nothing,
    killer,
    ordinal_arrays,
    resize,
    wait_until,
)
from problems import intercepts_of, reviews

from orboost import ORBoost, ORBoostCV
from orboost.datasets import make_ordinal

distributed = pytest.importorskip("distributed")

import dask.dataframe as dd  # noqa: E402

from orboost._distributed import cluster  # noqa: E402
from orboost.dask import DaskORBoost, DaskORBoostCV  # noqa: E402

pytestmark = pytest.mark.xdist_group("managed")
SMALL = {"n_estimators": 4, "max_depth": 4}


def assert_fits_as_one_machine(callback):
    X, y = make_ordinal(2400)
    model = DaskORBoost(**SMALL).fit(*ordinal_arrays(), callback=callback)
    assert_same(model, ORBoost(**SMALL).fit(X, y), X)


def test_a_fit_outlives_an_idle_timeout_of_five_seconds():
    with cluster_of(2) as client:
        scheduler = client.cluster.scheduler

        def dawdle(round_, _):
            if round_ == 1:
                time.sleep(7)

        # Set only now, since starting the workers may itself take five seconds.
        scheduler.idle_since, scheduler.idle_timeout = None, 5
        assert_fits_as_one_machine(dawdle)
        wait_until(lambda: scheduler.idle_since)  # the time runs again
        scheduler.idle_timeout = None


def test_an_adaptive_cluster_keeps_its_workers_until_the_fit_ends():
    with cluster_of(4) as client:
        before, seen = set(client.nthreads()), []

        def adapt(round_, _):
            if round_ == 1:
                client.cluster.adapt(minimum=1, maximum=4, interval="50ms", wait_count=1)
            time.sleep(0.3)
            seen.append(set(client.nthreads()))

        assert_fits_as_one_machine(adapt)
        assert seen == [before] * 4
        wait_until(lambda: len(client.nthreads()) == 1)


def test_an_adaptive_cluster_keeps_its_workers_for_the_default_too(monkeypatch):
    call, seen = cluster.Cluster.call, []

    def adapt(self, method, *args):
        if method == "advance":
            if not seen:
                client.cluster.adapt(minimum=1, maximum=2, interval="50ms", wait_count=1)
            time.sleep(0.3)
            seen.append(len(client.nthreads()))
        return call(self, method, *args)

    monkeypatch.setattr(cluster.Cluster, "call", adapt)
    with cluster_of(2) as client:
        model = DaskORBoostCV(**SMALL).fit(*ordinal_arrays())
        assert seen == [2] * 3  # though the second worker has no part in runs on so few rows
        wait_until(lambda: len(client.nthreads()) == 1)
    assert model.blend_ == ORBoostCV(**SMALL).fit(*make_ordinal(2400)).blend_


KILLED = """
import sys, dask.array as da, distributed
from orboost._distributed.client import ClusterRuns
from orboost import dask
from orboost.datasets import make_ordinal
distributed.Client(sys.argv[1])
X, y = (da.from_array(own, 20_000) for own in make_ordinal(40_000))
report = ClusterRuns.report
ClusterRuns.report = lambda *args: (report(*args), print(flush=True))[0]
getattr(dask, sys.argv[2])(n_estimators=10**6).fit(X, y)
"""


@pytest.mark.parametrize("estimator", ["DaskORBoost", "DaskORBoostCV"])
def test_after_the_client_is_killed_the_workers_hold_nothing(estimator):
    def is_clear(dask_worker):
        return holds_nothing() and not dask_worker.state.tasks and not dask_worker.data

    with cluster_of(2) as client:
        command = [sys.executable, "-c", KILLED, client.scheduler.address, estimator]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
            try:
                other.stdout.readline()
                assert not any(client.run(holds_nothing).values())
            finally:
                other.kill()
        wait_until(lambda: all(client.run(is_clear).values()))
        assert not client.cluster.scheduler.tasks


def test_a_worker_with_another_orboost_or_none_is_named_and_lives():
    def install(package):
        for name in [name for name in sys.modules if name.startswith("orboost.")]:
            del sys.modules[name]
        sys.modules["orboost"] = package

    with cluster_of(2) as client:
        pids = client.run(os.getpid)
        stale = max(pids)
        for package, found in [
            (SimpleNamespace(__version__="0.0.1"), "orboost 0.0.1"),
            (None, "no orboost"),
        ]:
            client.run(install, package, workers=[stale])
            with pytest.raises(RuntimeError, match=f"worker at {stale} has {found},"):
                DaskORBoost(**SMALL).fit(*ordinal_arrays())
            assert client.run(os.getpid) == pids


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="a process cannot be frozen here")
def test_a_frozen_worker_is_lost_once_the_scheduler_gives_it_up():
    with cluster_of(2, worker_ttl="1s") as client:
        address, pid = min(client.run(os.getpid).items())  # the one that the client talks to

        def freeze(round_, _):
            if round_ == 2:
                os.kill(pid, signal.SIGSTOP)

        assert_fits_as_one_machine(freeze)
        assert address not in client.nthreads()


def test_one_to_five_workers_give_the_same_bits_with_levels_sampling_and_a_killed_worker():
    X, y, _ = reviews(1600, 40, 30)
    X = X.drop(columns="text")
    table = dd.from_pandas(X.assign(rank=y), npartitions=8)
    parameters = SMALL | {"subsample": 0.6, "max_features": 0.8}
    expected = ORBoost(**parameters).fit(X, y)
    assert len(intercepts_of(expected)) == 2
    with cluster_of(5) as client:
        for n_workers in (5, 3, 1):
            resize(client, n_workers)
            callback = killer(client, 2) if n_workers == 3 else None
            model = DaskORBoost(**parameters).fit(table[list(X)], table["rank"], callback=callback)
            assert_same(model, expected, X)
