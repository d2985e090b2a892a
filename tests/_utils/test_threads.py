import hashlib
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import golden
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orboost import ORBoost, ORBoostCV, _core
from orboost._model import ensemble as _ensemble
from orboost._utils import threads as _threads
from orboost.datasets import make_ordinal


def test_any_number_of_threads_gives_the_same_bits(make, threads_for_small_data, monkeypatch):
    monkeypatch.setattr(_ensemble, "_STEPS_A_THREAD", 100)
    X, y = make_ordinal(500, 6, 5)
    X[::9, 0], X[:, 5] = np.nan, np.floor(X[:, 5] * 7)
    order = np.argsort(y)  # so that each thread lacks some ranks
    X, y, weights = X[order], y[order], np.random.default_rng(0).exponential(size=500)
    parameters = {
        "subsample": 0.6,
        "max_features": 0.7,
        "categorical_features": [5],
        "n_estimators": 35,
    }
    if isinstance(make(), ORBoostCV):
        parameters["cv"] = 2
    first, *others = (
        make(n_jobs=n, **parameters).fit(X, y, weights).predict_proba(X) for n in (1, 2, 5)
    )
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("loss", ["all", "lr", "logit"])
def test_threads_agree_on_losses_and_on_when_to_stop(loss, threads_for_small_data):
    X, y = make_ordinal(400, 5, 4, noise=4)
    first, second = (
        ORBoost(loss=loss, n_jobs=n, early_stopping_rounds=5, learning_rate=0.3)
        .fit(X[:300], y[:300], eval_set=(X[300:], y[300:]))
        .history_
        for n in (1, 3)
    )
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("kernels", sorted(set(_core.AVAILABLE) - {_core.KERNELS}))
def test_every_other_build_fits_the_pinned_bits(kernels):
    result = subprocess.run(
        [sys.executable, golden.__file__],
        env=os.environ | {"ORBOOST_KERNELS": kernels, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True, text=True, check=True,
    )  # fmt: skip
    assert result.stdout.split() == [kernels, golden.EXPECTED]


def test_one_job_starts_no_thread(make_each, data, threads_for_small_data, monkeypatch):
    monkeypatch.setattr(threading, "Thread", None)
    assert len(make_each(n_jobs=1).fit(*data).predict(np.zeros((100_000, 5)))) == 100_000


def test_the_default_respects_the_environment(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(_threads, "_cgroup_limits", list)
    for setting, expected in [("", 6), ("3,2", 3), ("64", 6), ("many", 6), ("0", 6)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert _threads.resolve_jobs(None) == _threads.resolve_jobs(-1) == expected
    monkeypatch.setattr(_threads, "_cgroup_limits", lambda: [2])
    assert [_threads.resolve_jobs(n) for n in (None, 9, -2, -5)] == [2, 2, 1, 1]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, []),
        ({"cpu.max": "150000 100000"}, [2]),
        ({"own": "0::/a/b", "a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_container_quotas_are_read(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _threads._cgroup_limits(str(tmp_path), str(tmp_path / "own")) == expected


def threaded_fit():
    X, y = make_ordinal(30_000, 10, 5)
    return hashlib.sha256(
        ORBoost(n_estimators=5, n_jobs=2).fit(X, y).predict_potential(X)
    ).hexdigest()


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_after_a_threaded_fit_can_fit():
    expected = threaded_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_fit).get(120) == expected


def test_many_threads_can_predict_at_once(make_each, data):
    X, y = data
    expected, fresh = make_each().fit(X, y).predict_proba(X), make_each().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(fresh.predict_proba, [X] * 64):
            assert_array_equal(result, expected)


@pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="needs a limit on address space"
)
def test_running_out_of_memory_is_a_memory_error():
    program = """
import resource, numpy as np, orboost
X, y = np.random.default_rng(0).random((1_000_000, 4), np.float32), np.arange(1_000_000) % 3
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for megabytes in range(10, 500, 20):
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, -1))
    try:
        orboost.ORBoost(n_estimators=1, n_jobs=2).fit(X, y)
        print("fitted")
        break
    except MemoryError:
        print("short")
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("short")
