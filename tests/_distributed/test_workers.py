"""What the workers do in a fit. They are in this process here, but they talk over loopback."""

import gc
import threading

import numpy as np
import pytest
from clusters import cluster_of, holds_nothing, ordinal_arrays, wait_until
from numpy.testing import assert_array_equal
from problems import reviews

from orboost import ORBoost

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from orboost._distributed import cluster, session, worker  # noqa: E402
from orboost.dask import DaskORBoost  # noqa: E402

pytestmark = pytest.mark.xdist_group("managed")
SMALL = {"n_estimators": 4, "max_depth": 4}


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_failure_frees_the_workers_and_keeps_its_cause(error, monkeypatch):
    def fail(*_):
        raise error

    with cluster_of(3, processes=False) as client:
        last, start = max(client.nthreads()), worker.WorkerState.start
        if error is ZeroDivisionError:  # on one worker, while the others wait for it
            monkeypatch.setattr(
                worker.WorkerState,
                "start",
                lambda own, *args: (fail if own.worker.address == last else start)(own, *args),
            )
        with pytest.raises(error):
            DaskORBoost(**SMALL).fit(*ordinal_arrays(), callback=fail)
        wait_until(holds_nothing)


@pytest.mark.parametrize("as_frame", [False, True])
def test_dask_counts_the_data_once_even_if_it_all_lies_on_one_worker(as_frame):
    with cluster_of(3, processes=False) as client:
        scheduler, (X, y), seen = client.cluster.scheduler, ordinal_arrays(24000), []
        if as_frame:
            table = dd.from_dask_array(X).add_prefix("x").assign(rank=dd.from_dask_array(y))
            table = client.persist(table, workers=min(client.nthreads()))
            X, y = table.drop(columns="rank"), table["rank"]
        else:
            X, y = client.persist([X, y], workers=min(client.nthreads()))
        distributed.wait(table if as_frame else [X, y])

        def managed():
            return sum(own.nbytes for own in scheduler.workers.values())

        def look(*_):
            wait_until(lambda: managed() <= 1.05 * 24000 * 11 * 8)
            seen.append(len(session._sessions))

        DaskORBoost(**SMALL).fit(X, y, callback=look)
        assert seen == [3] * 4


def test_workers_use_their_threads_and_give_the_same_bits(threads_for_small_data, monkeypatch):
    monkeypatch.setattr(worker, "usable_cores", lambda: 64)
    monkeypatch.setattr("orboost._training.settings._PACKED_ROWS", (0, 2**24))
    X, y, _ = reviews(1600, 40, 30)
    X = X.drop(columns="text")
    table = dd.from_pandas(X.assign(rank=y), npartitions=8)
    parameters = SMALL | {"interaction_cst": [{"user", "item"}, {"item", "price"}]}
    expected = ORBoost(**parameters).fit(X, y)
    with cluster_of(1, 3, processes=False) as client:
        for n_workers in (1, 3):
            client.cluster.scale(n_workers)
            client.wait_for_workers(n_workers)
            sizes = []

            def count(*_, sizes=sizes):
                states = [own for own in gc.get_objects() if type(own) is worker.WorkerState]
                sizes.extend(len(own.runs[0].workers) for own in states)

            model = DaskORBoost(**parameters, n_jobs=2 if n_workers > 1 else None)
            model.fit(
                table[list(X)], table["rank"], callback=lambda r, _, count=count: r == 1 and count()
            )
            assert sizes == [2 if n_workers > 1 else 3] * n_workers
            assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_workers_with_only_held_out_rows_and_with_no_rows():
    (X, y), (held_X, held_y) = ordinal_arrays(600, 1), ordinal_arrays(300, 3)
    parameters = SMALL | {"eval_metric": "qwk"}
    expected = ORBoost(**parameters).fit(*dask.compute(X, y), eval_set=dask.compute(held_X, held_y))
    with cluster_of(5, processes=False):
        model = DaskORBoost(**parameters).fit(X, y, X_val=held_X, y_val=held_y)
        np.testing.assert_equal(model.history_, expected.history_)
        fresh = model.recalibrate(X + 1e-9, y)
        local = expected.recalibrate(*dask.compute(X + 1e-9, y))
        for method, options in [
            ("predict_interval", {"by_rank": True}),
            ("predict_thresholds", {}),
        ]:
            lazy = getattr(fresh.with_cost("qwk"), method)(X, **options)
            assert_array_equal(
                lazy.compute(), getattr(local.with_cost("qwk"), method)(X.compute(), **options)
            )


def test_a_link_that_is_cut_between_living_workers_changes_nothing(monkeypatch):
    accept, cut = session._accept, []

    async def hang_up_once(comm, **greeting):
        if cut:
            return await accept(comm, **greeting)
        cut.append(comm.abort())

    monkeypatch.setattr(session, "_accept", hang_up_once)
    X, y = ordinal_arrays()
    with cluster_of(2, processes=False):
        model = DaskORBoost(**SMALL).fit(X, y)
        assert cut
        np.testing.assert_equal(model.history_, ORBoost(**SMALL).fit(*dask.compute(X, y)).history_)


@pytest.mark.parametrize(("busy_for", "n_taking_part"), [((1.5, 1.6), 2), ((0.5, 60), 1)])
def test_a_fit_waits_for_a_busy_cluster_but_not_for_its_last_worker(
    busy_for, n_taking_part, monkeypatch
):
    open_, seen, done = cluster.Cluster._open, [], threading.Event()
    monkeypatch.setattr(cluster, "_WAIT_FOR_WORKERS", 0.1)
    monkeypatch.setattr(cluster, "_WAIT_FOR_TASKS", 1.0)
    monkeypatch.setattr(cluster, "done", done, raising=False)  # an Event does not pickle

    def open_when_busy(own):
        for address, seconds in zip(own.client.nthreads(), busy_for, strict=True):
            task = own.client.submit(lambda s: cluster.done.wait(s), seconds, workers=[address])
            distributed.fire_and_forget(task)
        wait_until(lambda: all(w.state.executing for w in own.client.cluster.workers.values()))
        return open_(own)

    monkeypatch.setattr(cluster.Cluster, "_open", open_when_busy)
    with cluster_of(2, processes=False):
        DaskORBoost(**SMALL).fit(
            *ordinal_arrays(), callback=lambda *_: seen.append(len(session._sessions))
        )
        done.set()
    assert seen == [n_taking_part] * 4
