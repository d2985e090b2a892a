"""ORBOOST_CTRL_C_TRIES=500 repeats these, at other moments each time."""

import os
import random
import signal
import threading
import weakref

import pytest

from orboost import ORBoostCV, _core
from orboost._utils.threads import thread_map
from orboost.datasets import make_ordinal

TRIES = int(os.environ.get("ORBOOST_CTRL_C_TRIES", "3"))


@pytest.fixture(autouse=True)
def default_handler():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def interrupt(call, delay):
    before = set(threading.enumerate())
    ready = (
        threading.Lock()
    )  # an interrupt inside the timer's own start() would be the test's fault
    ready.acquire()
    timer = threading.Timer(delay, lambda: ready.acquire() and signal.raise_signal(signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            ready.release()
            call()
    finally:
        timer.join()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("n_jobs", [1, 10])
def test_ctrl_c_stops_an_endless_fit_and_leaves_no_thread(
    make_each, n_jobs, threads_for_small_data
):
    X, y = make_ordinal(2000, 10, 5)
    make_each(n_estimators=1).fit(X, y)  # so that no import is interrupted
    model, moments = make_each(n_estimators=10**9, n_jobs=n_jobs), random.Random(0)
    if isinstance(model, ORBoostCV):
        model.set_params(early_stopping_rounds=10**9)
    for _ in range(TRIES):
        interrupt(lambda: model.fit(X, y), moments.uniform(0, 0.1))
    assert not hasattr(model, "classes_")


def test_ctrl_c_while_nested_threads_start_and_end():
    def churn():
        cancellation = _core.Cancellation()
        check = _core.Communicator(cancellation).check
        while True:
            thread_map(
                lambda _: thread_map(lambda _: check(), "ab", 2, cancellation),
                "abc",
                3,
                cancellation,
            )

    moments = random.Random(0)
    for _ in range(TRIES):
        interrupt(churn, moments.uniform(0, 0.01))


@pytest.mark.parametrize("launched", [False, True])
def test_an_interrupt_inside_start_leaves_no_thread(launched, monkeypatch):
    start, cancellation, before = (
        threading.Thread.start,
        _core.Cancellation(),
        threading.active_count(),
    )

    def interrupted_start(thread):
        if launched:
            start(thread)
        raise KeyboardInterrupt

    def work(_):
        while True:
            _core.Communicator(cancellation).check()

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt):
        thread_map(work, "ab", 2, cancellation)
    assert threading.active_count() == before


def test_the_cause_is_raised_though_a_cancelled_thread_reports_first():
    cancellation = _core.Cancellation()

    def work(item):
        if item == "cause":
            cancellation.set()
            for thread in threading.enumerate():
                if thread.name == "orboost":
                    thread.join()
            raise KeyboardInterrupt
        while True:
            _core.Communicator(cancellation).check()

    with pytest.raises(KeyboardInterrupt):
        thread_map(work, ["cause", "other"], 2, cancellation)


def test_no_thread_is_freed_where_a_ctrl_c_would_be_dropped():
    freed_by = []

    def work(_):
        if threading.current_thread() is not threading.main_thread():
            weakref.finalize(
                threading.current_thread(), lambda: freed_by.append(threading.get_ident())
            )

    for _ in range(3):
        thread_map(work, "ab", 2)
    assert len(freed_by) == 2
    assert threading.get_ident() not in freed_by
