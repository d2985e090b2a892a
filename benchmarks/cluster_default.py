"""DaskORBoostCV on a LocalCluster of processes: its speed and memory, and what each stage sends."""

import argparse
import collections
import importlib
import pickle
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
from cluster import collection, count_messages, workers
from report import in_own_process, peak_bytes, publish, timed
from speed import MILLION, rows

from orboost import ORBoostCV
from orboost._distributed import cluster, dask_internals
from orboost.dask import DaskORBoostCV

# The function that takes each stage, in the module that calls it.
STAGES = {
    "Labels, weights and levels": ("cv.fit", "prepare"),
    "Folds": ("cv.fit", "split"),
    "Numbers as levels": ("cv.folded", "with_identifiers"),
    "Effects of levels": ("effects.intercepts", "fit_levels"),
    "Pairs of levels": ("effects.intercepts", "pair_levels"),
    "Latent factors": ("effects.factors", "_on_pair"),
    "The linear family": ("cv.race", "fit_linear"),
    "Boosting": ("cv.race", "boost_family"),
    "Response styles and calibration": ("cv.fit", "conclude"),
}
FAMILIES = {"tree": "Symmetric trees", "deep_tree": "Deep trees", "smooth": "Sigmoids"}


def resident(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(name)[1].split()[0])


def on_two_workers(n_rows: int) -> dict[str, Any]:
    with workers(2) as client:
        X, y = collection(n_rows)
        client.run(lambda: Path("/proc/self/clear_refs").write_text("5"))
        before = client.run(resident, "VmRSS:")
        seconds, model = timed(DaskORBoostCV().fit, X, y)
        added = max(
            value - before[worker] for worker, value in client.run(resident, "VmHWM:").items()
        )
        # Tracing slows the client and the scheduler, so it has a fit of its own.
        tracemalloc.start()
        DaskORBoostCV().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return {
        "seconds": seconds,
        "client": peak,
        "added": added,
        "bits": model.predict_proba(rows(1000)[0]),
    }


def on_one_thread(n_rows: int) -> dict[str, Any]:
    X, y = map(
        np.concatenate,
        zip(*(rows(MILLION // 2, seed=i) for i in range(2 * n_rows // MILLION)), strict=True),
    )
    model = ORBoostCV(n_jobs=1)
    seconds, added = timed(peak_bytes, partial(model.fit, X, y))
    return {"seconds": seconds, "added": added, "bits": model.predict_proba(rows(1000)[0])}


def table() -> None:
    small, spread = (in_own_process(on_two_workers, n) for n in (MILLION, 10 * MILLION))
    local = in_own_process(on_one_thread, 10 * MILLION)
    lines = {
        "One local thread": f"{local['seconds']:.0f} s",
        "Two one-thread workers": f"{local['seconds'] / spread['seconds']:.2f}× as fast",
        "The same probabilities": str(np.array_equal(local["bits"], spread["bits"])),
        "The client's peak memory, at one and at ten million rows": " and ".join(
            f"{fit['client'] / 1e6:.0f} MB" for fit in (small, spread)
        ),
        "A worker's memory beyond its partitions, over a local fit's for as many rows": (
            f"{2 * spread['added'] / local['added']:.2f}×"
        ),
    }
    publish("cluster.md", "default", pd.DataFrame({"Measured": lines}))


def ratings(seed: int, size: int = 20_000) -> pd.DataFrame:
    """A part of a log of 2,000 users and 500 items, with tastes and with habits."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    users, items = rng.integers(0, 2000, size), rng.integers(0, 500, size)
    by_user, by_item = fixed.normal(size=(2000, 3))[users], fixed.normal(size=(500, 3))[items]
    price = rng.normal(size=size)
    score = by_user[:, 0] + by_item[:, 0] + (by_user * by_item)[:, 1:].sum(axis=1) + price
    stars = np.digitize((score + rng.logistic(size=size)) * (1 + users % 3), [-4, -1, 1, 4])
    return pd.DataFrame({"user": users, "item": items, "price": price, "stars": stars})


def sent_by_stage(n_workers: int) -> tuple[pd.DataFrame, Any]:
    """By stage: the messages and bytes of the mean worker, and those of the client in both directions."""
    totals: dict[str, Any] = collections.defaultdict(lambda: np.zeros(4))
    of_client = np.zeros(2)
    call = cluster.Cluster.call

    def counted_call(self: Any, *args: Any) -> Any:
        answer = call(self, *args)
        of_client[:] += 2, len(dask_internals.dumps(args)) + len(pickle.dumps(answer))
        return answer

    def so_far() -> Any:
        sent = client.run(lambda dask_worker: (len(dask_worker.sent), sum(dask_worker.sent)))
        return np.append(np.mean(list(sent.values()), axis=0), of_client)

    def counted(stage: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before = so_far()
        result = function(*args, **kwargs)
        totals[FAMILIES[args[0].settings.learner] if stage == "Boosting" else stage] += (
            so_far() - before
        )
        return result

    with workers(n_workers) as client, ExitStack() as patches:
        client.run(count_messages)
        patches.enter_context(mock.patch.object(cluster.Cluster, "call", counted_call))
        for stage, (path, name) in STAGES.items():
            module = importlib.import_module(f"orboost._training.{path}")
            patches.enter_context(
                mock.patch.object(module, name, partial(counted, stage, getattr(module, name)))
            )
        (log,) = dask.persist(dd.from_map(ratings, range(8), meta=ratings(0, 0)))
        distributed.wait(log)
        model = DaskORBoostCV().fit(log.drop(columns="stars"), log.stars)
        totals["Samples, bins and the rest"] = so_far() - sum(totals.values())
    return pd.DataFrame(totals).T, model.cv_results_


def traffic() -> None:
    (two, results), (eight, _) = sent_by_stage(2), sent_by_stage(8)
    print(pd.DataFrame(results))

    def cells(counts: pd.DataFrame, first: int) -> list[str]:
        return [
            f"{size / 1e6:,.1f} MB in {n:,.0f}" for n, size in counts[[first, first + 1]].to_numpy()
        ]

    columns = {
        "From each of two workers": cells(two, 0),
        "From each of eight": cells(eight, 0),
        "To and from the client": cells(eight, 2),
    }
    publish("cluster.md", "traffic", pd.DataFrame(columns, two.index))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["table", "traffic"])
    only = parser.parse_args().only
    for part in (table, traffic):
        if only in (None, part.__name__):
            part()
