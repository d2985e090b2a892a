"""DaskORBoost on a LocalCluster of processes: its speed, what it sends, and what it costs the client."""

import argparse
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
from report import best_times, publish, timed, times_in_turn
from speed import MILLION, TREES, rows

from orboost import ORBoost
from orboost._distributed.links import WorkerLinks
from orboost.dask import DaskORBoost

SETTINGS = TREES | {"n_estimators": 50, "n_jobs": 1}


@contextmanager
def workers(n_workers: int) -> Iterator[distributed.Client]:
    """The scheduler runs in this process, beside the client."""
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def collection(n_rows: int, size: int = MILLION // 2) -> tuple[Any, Any]:
    blocks = [dask.delayed(rows, nout=2)(size, seed=seed) for seed in range(n_rows // size)]
    X = da.concatenate([da.from_delayed(X, (size, 32), np.float32) for X, _ in blocks])
    y = da.concatenate([da.from_delayed(y, (size,), np.int64) for _, y in blocks])
    persisted = dask.persist(X, y)
    distributed.wait(persisted)
    return persisted


def ratings(seed: int, size: int = 250_000) -> pd.DataFrame:
    """A part of a log of 100,000 users and 10,000 items."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    users, items = rng.integers(0, 100_000, size), rng.integers(0, 10_000, size)
    score = (
        fixed.normal(size=100_000)[users] + fixed.normal(size=10_000)[items] + rng.normal(size=size)
    )
    return pd.DataFrame({"user": users, "item": items, "stars": np.digitize(score, [-2, -1, 0, 1])})


def client_peak(X: Any, y: Any, **parameters: Any) -> str:
    tracemalloc.start()
    DaskORBoost(**SETTINGS | {"n_estimators": 2} | parameters).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def log_peak(n_parts: int) -> str:
    log = dd.from_map(ratings, range(n_parts), meta=ratings(0, 0))
    return client_peak(log[["user", "item"]], log.stars, categorical_features=["user", "item"])


def cores_at_rest() -> float:
    """What this process and the workers take while they have nothing to do."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def spent() -> float:
        return sum(sum(own.cpu_times()[:2]) for own in processes)

    start, seconds = spent(), timed(time.sleep, 10)[0]
    return (spent() - start) / seconds


def two_workers() -> dict[str, str]:
    with workers(2):
        small_peak = client_peak(*collection(MILLION))
        X, y = collection(10 * MILLION)
        large_peak, local = client_peak(X, y), dask.compute(X, y)
        spread, alone = DaskORBoost(**SETTINGS), ORBoost(**SETTINGS)
        fits = {"workers": partial(spread.fit, X, y), "alone": partial(alone.fit, *local)}
        fits["threads"] = partial(ORBoost(**SETTINGS | {"n_jobs": 2}).fit, *local)
        times, idle = pd.DataFrame(times_in_turn(fits, 5)), cores_at_rest()
    same = np.array_equal(*(own.predict_potential(local[0][:MILLION]) for own in (spread, alone)))

    def speed(name: str) -> str:
        ratios = times.alone / times[name]
        return f"{ratios.median():.2f}× as fast ({ratios.min():.2f} to {ratios.max():.2f})"

    return {
        "One local thread": f"{times.alone.median():.1f} s",
        "Two one-thread workers": speed("workers"),
        "Two local threads, beside the idle cluster": speed("threads"),
        "The idle cluster's own CPU": f"{idle:.2f} of a core",
        "The same potentials": str(same),
        "The client's peak memory, at one and at ten million rows": f"{small_peak} and {large_peak}",
    }


def rating_log() -> dict[str, str]:
    """With one tree, so that it is nearly all the effects of levels."""
    parameters = SETTINGS | {"n_estimators": 1, "categorical_features": ["user", "item"]}
    with workers(2):
        peaks = [log_peak(n) for n in (4, 40)]
        log = dd.from_map(ratings, range(40), meta=ratings(0, 0)).persist()
        fits = {
            kind: partial(kind(**parameters).fit, own[["user", "item"]], own.stars)
            for kind, own in [(DaskORBoost, log), (ORBoost, log.compute())]
        }
        times = best_times(fits, 2)
    return {
        "Ten million rows on one local thread": f"{times[ORBoost]:.0f} s",
        "Two one-thread workers": f"{times[ORBoost] / times[DaskORBoost]:.2f}× as fast",
        "The client's peak memory, at one and at ten million rows": " and ".join(peaks),
    }


def count_messages(dask_worker: Any) -> None:
    """On a worker: keep the size of each message that it sends."""
    dask_worker.sent, send = [], WorkerLinks.send

    def counted(links: WorkerLinks, place: int, message: bytes, channel: int) -> None:
        dask_worker.sent.append(len(message))
        send(links, place, message, channel)

    WorkerLinks.send = counted


def a_round(client: distributed.Client, X: Any, y: Any, **options: Any) -> np.ndarray:
    """Seconds of this process's CPU and of the clock, and each worker's messages and bytes."""

    def totals(n_rounds: int) -> np.ndarray:
        client.run(lambda dask_worker: dask_worker.sent.clear())
        start, model = time.process_time(), DaskORBoost(**SETTINGS | {"n_estimators": n_rounds})
        seconds, cpu = timed(model.fit, X, y, **options)[0], time.process_time() - start
        sent = client.run(lambda dask_worker: (len(dask_worker.sent), sum(dask_worker.sent)))
        return np.array([cpu, seconds, *np.mean(list(sent.values()), axis=0)])

    totals(1)
    return (totals(144) - totals(16)) / 128


def eight_workers() -> dict[str, str]:
    with workers(8) as client:
        client.run(count_messages)
        X, y = collection(80_000, 10_000)
        start, seconds = time.process_time(), timed(time.sleep, 10)[0]
        idle = (time.process_time() - start) / seconds
        plain, watched = a_round(client, X, y), a_round(client, X, y, callback=lambda *_: None)
        managed = []

        def note_memory(*_: object) -> None:
            managed.append(sum(own.nbytes for own in client.cluster.scheduler.workers.values()))

        DaskORBoost(**SETTINGS | {"n_estimators": 2}).fit(X, y, callback=note_memory)
        local = dask.compute(X, y)  # only now, since it leaves replicas for a while
    times = best_times(
        {n: partial(ORBoost(**SETTINGS | {"n_estimators": n}).fit, *local) for n in (16, 144)}, 3
    )
    alone = (times[144] - times[16]) / 128
    spent = [
        f"{own[0] * 1e3:.1f} ms, against {idle * own[1] * 1e3:.1f} idle" for own in (plain, watched)
    ]
    return {
        "A local round on one thread": f"{alone * 1e3:.1f} ms",
        "The client's and scheduler's CPU in a round, and in as long a rest": spent[0],
        "The same with a callback, which hears of every round": spent[1],
        "Dask's managed memory, over the persisted data": f"{max(managed) / (X.nbytes + y.nbytes):.2f}",
        "Sent by each worker in a round": f"{plain[3] / 1e6:.1f} MB in {plain[2]:.0f} messages",
    }


def latency() -> dict[str, str]:
    """Rounds on so few rows and bins that they are nearly all waiting."""
    with workers(2) as client:
        client.run(count_messages)
        X, y = collection(200, 100)
        _, seconds, n_messages, _ = a_round(client, X[:, 2:4].round(), y)
        _, whole, _, size = a_round(client, *collection(4000, 2000))
    each = seconds / n_messages
    return {
        "One exchange of a small message between two workers": f"{each * 1e3:.2f} ms",
        "A round of two workers on 4,000 rows": f"{whole * 1e3:.0f} ms, {size / 1e6:.1f} MB each",
    }


if __name__ == "__main__":
    tables = {
        "rounds": lambda: eight_workers() | latency(),
        "cluster": two_workers,
        "log": rating_log,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    for name in [only] if only else tables:
        publish("cluster.md", name, pd.DataFrame({"Measured": tables[name]()}))
