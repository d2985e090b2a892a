"""The default on graded relevance, against the best of seven rankers on each set. `accuracy.py` runs this too."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from report import publish
from suite import command_line, geometric_mean, resumable

from orboost import ORBoostCV, metrics

TRAIN_SHARE = 0.7  # of the queries


def measure(folder: Path, name: str, seed: int) -> dict[str, float]:
    X = pd.read_csv(folder / f"{name}.csv.gz")
    query = X.pop("query")
    y = X.pop("rank")
    order = np.random.RandomState(seed).permutation(np.unique(query))
    train = query.isin(order[: int(TRAIN_SHARE * len(order))])
    test = ~train
    ranks = list(range(1, y.max() + 1))
    model = ORBoostCV(ranks=ranks, n_jobs=1).fit(X[train], y[train], groups=query[train])
    potential = model.predict_potential(X[test])
    return {
        "ndcg": metrics.ndcg(y[test], potential, groups=query[test], ranks=ranks),
        "mae": metrics.mae(y[test], model.predict(X[test])),
    }


def report_queries(arguments: argparse.Namespace) -> None:
    folder = arguments.data.folder / "queries"
    runs = pd.read_csv(folder / "peers.csv")
    jobs = [(name, int(seed)) for name, seed in runs.groupby(["name", "seed"]).groups]
    path = arguments.results / "queries.jsonl"
    ours = (
        resumable(path, partial(measure, folder), jobs, arguments.processes).groupby(level=0).mean()
    )
    ndcg, mae = (
        runs.pivot_table(index="name", columns="peer", values=one) for one in ("ndcg", "mae")
    )
    best = ndcg.mean().idxmax()
    table = pd.DataFrame({
        "Our NDCG@10": ours.ndcg,
        f"Less `{best}`'s": ours.ndcg - ndcg[best],
        "Less that of the set's best peer": ours.ndcg - ndcg.max(axis=1),
        "Our MAE": ours.mae,
        f"Over `{mae.mean().idxmin()}`'s": ours.mae / mae[mae.mean().idxmin()],
        "Over that of the set's best peer": ours.mae / mae.min(axis=1),
    })  # fmt: skip
    means = [
        geometric_mean(one) if name.startswith("Over") else one.mean()
        for name, one in table.items()
    ]
    table.loc["**mean**"] = means
    publish("accuracy.md", "queries", table.map("{:.4f}".format))


if __name__ == "__main__":
    report_queries(command_line(__doc__).parse_args())
