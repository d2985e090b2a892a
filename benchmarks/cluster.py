"""DaskORBoost on two one-thread workers against one local thread, and what a round sends."""

import tracemalloc
from typing import Any
from unittest import mock

import dask
import dask.array as da
import distributed
import numpy as np
import pandas as pd
from report import publish, timed
from speed import MILLION, TREES, rows

from orboost import ORBoost
from orboost.dask import DaskORBoost

SETTINGS = TREES | {"n_estimators": 50, "n_jobs": 1}


def collection(n_rows: int) -> tuple[Any, Any]:
    size = MILLION // 2
    blocks = [dask.delayed(rows, nout=2)(size, seed=seed) for seed in range(n_rows // size)]
    X = da.concatenate([da.from_delayed(X, (size, 32), np.float32) for X, _ in blocks])
    y = da.concatenate([da.from_delayed(y, (size,), np.int64) for _, y in blocks])
    persisted = dask.persist(X, y)
    distributed.wait(persisted)
    return persisted


def client_peak(X: Any, y: Any) -> float:
    tracemalloc.start()
    DaskORBoost(**SETTINGS | {"n_estimators": 2}).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def exchanges(rounds: int) -> np.ndarray:
    """The bytes and the seconds of each exchange, on so few rows that little else takes time."""
    found, call = [], DaskBackend.call

    def watched(cluster: DaskBackend, method: str, *args: Any) -> Any:
        seconds, result = timed(call, cluster, method, *args)
        if method == "answer":
            found.append((args[0].nbytes, seconds))
        return result

    with mock.patch.object(DaskBackend, "call", watched):
        DaskORBoost(**SETTINGS | {"n_estimators": rounds}).fit(
            *(da.from_array(a, 2000) for a in rows(4000))
        )
    return np.array(found)


def main() -> None:
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
    ):
        sizes, seconds = exchanges(20).T
        small_peak = client_peak(*collection(MILLION))
        X, y = collection(10 * MILLION)
        large_peak = client_peak(X, y)
        spread, model = timed(DaskORBoost(**SETTINGS).fit, X, y)
        X, y = dask.compute(X, y)
    alone, local = timed(ORBoost(**SETTINGS).fit, X, y)
    same = np.array_equal(
        model.predict_potential(X[:MILLION]), local.predict_potential(X[:MILLION])
    )
    table = {
        "One local thread": f"{alone:.1f} s",
        "Two one-thread workers": f"{spread:.1f} s, {alone / spread:.2f}× as fast",
        "The same potentials": str(same),
        "The client's peak memory, at one and at ten million rows": f"{small_peak:.0f} MB and {large_peak:.0f} MB",
        "Exchanges a round": f"{len(sizes) // 20}",
        "Sent by each worker in a round": f"{sizes.sum() / 20e6:.1f} MB",
        "The quickest exchanges (first decile)": f"{np.quantile(seconds, 0.1) * 1e3:.1f} ms",
        "All the exchanges of a round": f"{seconds.sum() / 20 * 1e3:.0f} ms",
    }
    publish("dask.md", "cluster", pd.DataFrame({"Measured": table}))


if __name__ == "__main__":
    main()
