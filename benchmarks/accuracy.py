"""The default estimators on every set and split, against the best of six peers on each set.

It scores the folder that it is given, and the folders "varied", "logs" and "queries" inside it.
"""

import argparse
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from logs import report_logs
from queries import report_queries
from report import DOCS, publish, timed
from suite import Split, Suite, command_line, resumable, score

import orboost
from orboost import metrics

PAGE = "accuracy.md"


def measure(suite: Suite, estimator: str, name: str, seed: int) -> dict[str, float]:
    split = suite.split(name, seed)
    model = getattr(orboost, estimator)(ranks=split.ranks, n_jobs=1).fit(split.X, split.y)
    low, high = model.predict_interval(split.test_X).T
    gaps = np.subtract.outer(split.ranks, split.ranks)
    cost = np.where(gaps > 0, 10 * gaps, -gaps)
    careful = model.with_cost(cost) if estimator == "ORBoostCV" else model
    predicted = model.predict(split.test_X)
    return {
        "mae": metrics.mae(split.test_y, predicted),
        "rps": metrics.rps(split.test_y, model.predict_proba(split.test_X), ranks=split.ranks),
        "coverage": np.mean((low <= split.test_y) & (split.test_y <= high)),
        "width": np.mean(high - low + 1),
        "default_cost": cost[split.test_y - 1, predicted - 1].mean(),
        "careful_cost": cost[split.test_y - 1, careful.predict(split.test_X) - 1].mean(),
    }


def race(split: Split) -> dict[str, float]:
    from catboost import CatBoostRegressor

    texts = list(split.X.select_dtypes(exclude="number"))
    X, test_X = (rows.fillna(dict.fromkeys(texts, "")) for rows in (split.X, split.test_X))
    peer = CatBoostRegressor(
        thread_count=1, cat_features=texts, verbose=0, allow_writing_files=False
    )
    ours = orboost.ORBoostCV(n_jobs=1)
    return {
        "ours": timed(lambda: ours.fit(split.X, split.y).predict(split.test_X))[0],
        "catboost": timed(lambda: peer.fit(X, split.y).predict(test_X, thread_count=1))[0],
    }


def race_first_split(suite: Suite, name: str) -> dict[str, float]:
    return race(suite.split(name, 0))


def draw(by_suite: dict[str, pd.DataFrame]) -> None:
    figure, axes = plt.subplots(1, len(by_suite), figsize=(12, 7), layout="constrained")
    for (title, ratios), ax in zip(by_suite.items(), axes, strict=True):
        ratios = ratios.sort_values("ORBoostCV MAE", ascending=False).clip(0.8, 1.3)
        for (name, values), marker in zip(ratios.items(), "osx", strict=True):
            ax.plot(values, ratios.index, marker, label=name, markersize=5)
        ax.axvline(1, color="0.3", linewidth=1)
        ax.set(title=f"The {title} sets", xlabel="ratio to the best peer, held within 0.8 and 1.3")
        ax.grid(axis="y", color="0.92")
    axes[0].legend()
    figure.savefig(DOCS / "images" / "accuracy.png", dpi=80)


def score_table(suite: Suite, ours: dict[str, pd.DataFrame]) -> pd.DataFrame:
    peers = suite.peers.groupby(["peer", "name"])[["mae", "rps"]].mean()
    rows = {}
    for name, results in (
        ours | {peer: peers.loc[peer] for peer in suite.peer_means("mae")}
    ).items():
        ratios = suite.ratios(results.mae, "mae")
        rows[f"`{name}`"] = {
            "MAE score": f"{score(ratios):.3f}",
            "RPS score": f"{score(suite.ratios(results.rps, 'rps')):.3f}"
            if results.rps.any()
            else "",
            "Median MAE ratio": f"{ratios.median():.3f}",
            "Worst": f"{ratios.max():.3f}",
            "Sets lost": f"{(ratios > 1).sum()} of {len(ratios)}" if name in ours else "",
        }
    return pd.DataFrame(rows).T.sort_values("MAE score")


def report(title: str, suite: Suite, arguments: argparse.Namespace) -> pd.DataFrame:
    """Publish one folder's tables, and return its ratios."""
    names = list(suite.manifest.index)
    jobs = [
        (e, n, seed) for e in ("ORBoostCV", "ORBoost") for n in names for seed in suite.seeds(n)
    ]
    path = arguments.results / f"accuracy-{title}.jsonl"
    measured = resumable(path, partial(measure, suite), jobs, arguments.processes)
    means = measured.groupby(level=[0, 1], sort=False).mean()
    blend, single = means.loc["ORBoostCV"], means.loc["ORBoost"]
    publish(
        PAGE, f"{title} scores", score_table(suite, {"ORBoostCV()": blend, "ORBoost()": single})
    )
    ratios = pd.DataFrame({
        "ORBoostCV MAE": suite.ratios(blend.mae, "mae"),
        "ORBoostCV RPS": suite.ratios(blend.rps, "rps"),
        "ORBoost MAE": suite.ratios(single.mae, "mae"),
    })  # fmt: skip
    best_peers = suite.peer_means("mae").idxmin(axis=1)[names]
    table = pd.DataFrame({"Best peer": best_peers, "Our MAE": blend.mae})
    table = table.join(ratios.add_suffix(" ratio")).assign(**{
        "90% coverage": blend.coverage, "Width (ranks)": blend.width,
        "Cost ratio": (blend.careful_cost + 0.02) / (blend.default_cost + 0.02),
    })  # fmt: skip
    table.loc["**mean**"] = table[["90% coverage", "Width (ranks)", "Cost ratio"]].mean()
    cells = table.map(lambda v: f"{v:.3f}" if isinstance(v, float) else v, "ignore")
    publish(PAGE, f"{title} sets", cells)
    return ratios


def report_time(suite: Suite, arguments: argparse.Namespace) -> None:
    jobs, path = [(name,) for name in suite.manifest.index], arguments.results / "race.jsonl"
    times = resumable(path, partial(race_first_split, suite), jobs, arguments.processes)
    ratio = times.ours / times.catboost
    row = {
        "`ORBoostCV`": f"{times.ours.sum():.0f} s", "CatBoost": f"{times.catboost.sum():.0f} s",
        "Ratio": f"{times.ours.sum() / times.catboost.sum():.2f}",
        "Worst set": f"{ratio.idxmax()[0]}, {ratio.max():.1f}",
    }  # fmt: skip
    publish(PAGE, "time", pd.DataFrame(row, index=["Fit and predict, first splits"]))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--no-timing", action="store_true", help="skip the race against CatBoost")
    arguments = parser.parse_args()
    suites = {"plain": arguments.data, "varied": Suite(arguments.data.folder / "varied")}
    draw({title: report(title, suite, arguments) for title, suite in suites.items()})
    report_logs(arguments)
    report_queries(arguments)
    if not arguments.no_timing:
        report_time(arguments.data, arguments)


if __name__ == "__main__":
    main()
