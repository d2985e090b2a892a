"""The default model on a cluster: of processes, and of threads where a test must reach inside."""

import itertools
import os
import pickle

import numpy as np
import pytest
from clusters import KILL, cluster_of, holds_nothing, resize, wait_until
from default_fits import (
    PROBLEMS,
    QUICK,
    assert_took_its_stages,
    cut,
    file_of,
    log,
    prose,
    table,
    varying,
)
from numpy.testing import assert_allclose, assert_array_equal
from problems import rating_log

from orboost import ORBoostCV, inspection

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from orboost._distributed import cluster, links  # noqa: E402
from orboost._distributed.collectives import Peers  # noqa: E402
from orboost.dask import DaskORBoostCV  # noqa: E402

pytestmark = pytest.mark.xdist_group("default on dask")
METHODS = [
    "predict", "predict_potential", "predict_proba", "predict_cumulative_proba", "predict_interval",
    "predict_thresholds", "predict_contributions",
]  # fmt: skip


def spread(values, bounds=(0.01, 0.3, 0.37, 0.9)):
    pieces = cut(values, bounds)
    if hasattr(values, "iloc"):
        return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=pieces[0][:0])
    return da.concatenate([da.from_array(piece, -1) for piece in pieces if len(piece)])


def both(problem, *size, **more):
    """The rows, the local model, and a function that fits on the cluster. Each argument is cut apart."""
    X, y, arguments, parameters = problem(*size)
    parameters = QUICK | parameters | more

    def fit():
        lazy = {name: spread(values, (0.6,)) for name, values in arguments.items()}
        return DaskORBoostCV(**parameters).fit(spread(X), spread(y, (0.2, 0.5)), **lazy)

    return X, y, ORBoostCV(**parameters).fit(X, y, **arguments), fit


def assert_same(model, local):
    assert type(model.to_local()) is ORBoostCV
    assert file_of(model.to_local()) == file_of(local)
    assert_array_equal(model.oof_potential_.compute(), local.oof_potential_)
    assert_array_equal(model.oof_proba_.compute(), local.oof_proba_)


def fewer_rounds(problem):
    """A shared round on few rows is nearly all waiting for messages."""
    return (
        {"cv": 2, "n_estimators": 20, "max_depth": 2, "learning_rate": 0.3}
        if problem is varying
        else {"cv": 2, "n_estimators": 2}
    )


@pytest.fixture(scope="module")
def processes():
    with cluster_of(2) as client:
        yield client


@pytest.fixture
def client(processes):
    resize(processes, 2)
    with processes.as_current():
        yield processes


@pytest.fixture
def threads(small_is_large):
    with cluster_of(2, processes=False) as client:
        yield client


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_gives_one_machines_model(client, n_workers):
    resize(client, n_workers)
    # The table has enough rows for the workers to share every run.
    for problem, size in [(table, 35_000), (log, 5000), (prose, 2000)]:
        _, _, local, fit = both(problem, size, n_estimators=3, cv=2)
        assert_same(fit(), local)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_stage_is_shared_to_the_same_bits(threads, problem):
    _, _, local, fit = both(problem, **fewer_rounds(problem))
    assert_took_its_stages(problem, local)
    assert_same(fit(), local)


@pytest.mark.parametrize("problem", [log, varying])
def test_lazy_predictions_have_the_scales_the_widening_and_the_shifts(client, problem):
    _, _, local, fit = both(problem)
    model = fit()
    new, labels = (values[::-1][:900] for values in problem(1000)[:2])
    if problem is log:
        new = new.assign(user=new["user"].where(np.arange(900) % 50 > 0, "new"))
    for method in METHODS:
        lazy = getattr(model, method)(spread(new))
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy.compute(), getattr(local, method)(new))
    assert model.score(spread(new), spread(labels)) == local.score(new, labels)
    if problem is varying:  # those rows are the first of its training rows
        new = new + 0.001
    again = model.recalibrate(spread(new), spread(labels))
    assert file_of(again.to_local()) == file_of(local.recalibrate(new, labels))
    assert_array_equal(again.oof_proba_.compute(), local.oof_proba_)


def test_the_local_copy_is_updated_and_explained_and_no_copy_holds_the_rows(client):
    X, y, local, fit = both(log)
    model = fit()
    for copy in (model.to_local(), pickle.loads(pickle.dumps(model))):
        with pytest.raises(AttributeError, match="cluster's model"):
            copy.oof_potential_  # noqa: B018
    updated = model.to_local().update(X[:50], y[:50])
    assert_array_equal(updated.predict_proba(X), local.update(X[:50], y[:50]).predict_proba(X))
    assert_allclose(updated.predict_contributions(X).sum(axis=1), updated.predict_potential(X))
    assert len(inspection.levels(updated, "user")["level"]) == 100


def test_out_of_fold_values_notice_rows_that_have_changed(client):
    X, y, _, _ = table(600)
    shaken = spread(X).map_blocks(lambda block: block + np.random.default_rng().random())
    model = DaskORBoostCV(**QUICK).fit(shaken, spread(y))
    wait_until(lambda: not client.cluster.scheduler.tasks)
    with pytest.raises(RuntimeError, match="no longer has the rows"):
        model.oof_potential_.compute()


def test_what_is_not_covered_is_named(client):
    X, y, _, _ = table(200)
    lazy = spread(X), spread(y)
    for parameters, arguments, groups, message in [
        ({"time_feature": 0}, lazy, None, "cannot take a time_feature: .* sorts all the rows"),
        ({"cv": [([0, 1], [2])]}, lazy, None, "number of folds .* pass groups"),
        ({"weak_learners": ["stump"], "max_bins": None}, lazy, None, "exact stumps"),
        ({}, (X, y), None, "For data in memory, use ORBoostCV"),
        ({}, lazy, spread(y[:7]), "200 rows, but groups has 7"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            DaskORBoostCV(**parameters).fit(*arguments, groups=groups)


def watch_commands(monkeypatch, on_command):
    call = cluster.Cluster.call

    def watched(self, method, *args):
        on_command(method, args)
        return call(self, method, *args)

    monkeypatch.setattr(cluster.Cluster, "call", watched)


@pytest.mark.parametrize("stage", ["run_alone", "advance", "pool"])
def test_a_worker_that_is_killed_changes_nothing(client, stage, monkeypatch):
    _, _, local, fit = both(log, weak_learners=["tree", "linear"])
    victims = [min(client.run(os.getpid).values())]

    def kill(method, args):
        name = args[1].function.__name__ if method == "reduce" else method
        if name == stage and victims:
            os.kill(victims.pop(), KILL)

    watch_commands(monkeypatch, kill)
    assert_same(fit(), local)
    assert not victims


@pytest.mark.parametrize(("problem", "period"), [(log, 9), (varying, 3)])
def test_the_workers_may_lose_everything_at_any_command(threads, problem, period, monkeypatch):
    """Only the fit's own commands are counted, and not those that rebuild the workers' state."""
    _, _, local, fit = both(problem, **fewer_rounds(problem))
    numbers, losses, pending = itertools.count(1), [], []

    def lose(method, args):
        if pending:
            if method == pending[0][0] and args[:1] == pending[0][1] and method != "start":
                pending.clear()
        elif method not in ("read", "start") and next(numbers) % period == 0:
            losses.append(method)
            pending.append((method, args[:1]))
            raise links.Lost

    monkeypatch.setattr("orboost._distributed.client.time.sleep", lambda _: None)
    watch_commands(monkeypatch, lose)
    assert_same(fit(), local)
    assert {"apply", "reduce", "advance"} <= set(losses)
    wait_until(holds_nothing)


def test_factors_that_cannot_fit_on_one_worker_are_refused_before_any_fitting(threads, monkeypatch):
    _, _, _, fit = both(log)
    methods = []
    watch_commands(monkeypatch, lambda method, _: methods.append(method))
    monkeypatch.setattr("orboost._training.effects.factors.BYTES_A_ROW", 2**40)
    with pytest.raises(
        MemoryError, match="'user' and 'item' are fitted on one worker.* larger worker"
    ):
        fit()
    assert not {"run", "run_alone", "start"} & set(methods)


def test_no_message_of_the_client_grows_with_the_rows(threads, monkeypatch):
    sizes, call = [], cluster.Cluster.call

    def measured(self, method, *args):
        answer = call(self, method, *args)
        sizes.append(max(len(cluster.dask_internals.dumps(part)) for part in (args, answer)))
        return answer

    monkeypatch.setattr(cluster.Cluster, "call", measured)
    monkeypatch.setattr("orboost._training.data.like_rows._PROBED_ROWS", 1000)
    largest = []
    for n in (20_000, 200_000):
        X, y = rating_log(n, n_users=30, n_items=20)
        model = DaskORBoostCV(n_estimators=2, cv=2, weak_learners=["tree", "linear"], max_depth=2)
        model.fit(spread(X), spread(y), groups=spread(X["x"].round(2)))
        largest.append(max(sizes))
        sizes.clear()
    assert largest[1] < min(1.2 * largest[0], 2 * n)


def test_a_deep_tree_takes_tens_of_exchanges(threads, monkeypatch):
    X, y, _, _ = table(20_000)
    counts, allreduce = [0], Peers.allreduce

    def counted(self, *args):
        counts[0] += self.place == 0
        allreduce(self, *args)

    monkeypatch.setattr(Peers, "allreduce", counted)
    model = DaskORBoostCV(weak_learners=["deep_tree"], n_estimators=5, cv=2).fit(
        spread(X), spread(y)
    )
    assert model._model.ensemble.trees.n_splits.min() > 100
    assert 10 < counts[0] / 10 < 45
