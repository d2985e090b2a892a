"""The default estimators on every set and split, against the best of six peers on each set."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from report import DOCS, publish, timed
from suite import Split, Suite, command_line, geometric_mean, resumable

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


def draw(ratios: pd.DataFrame) -> None:
    ratios = ratios.sort_values("ORBoostCV MAE", ascending=False)
    figure, ax = plt.subplots(figsize=(7, 7), layout="constrained")
    for (name, values), marker in zip(ratios.items(), "osx", strict=True):
        ax.plot(values, ratios.index, marker, label=name, markersize=5)
    ax.axvline(1, color="0.3", linewidth=1)
    ax.set_xlabel("ratio to the set's best peer (left is better)")
    ax.grid(axis="y", color="0.92")
    ax.legend()
    figure.savefig(DOCS / "accuracy.png", dpi=90)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--no-timing", action="store_true", help="skip the race against CatBoost")
    arguments = parser.parse_args()
    suite, names = arguments.data, list(arguments.data.manifest.index)
    jobs = [
        (e, n, seed) for e in ("ORBoostCV", "ORBoost") for n in names for seed in suite.seeds(n)
    ]
    found = resumable(
        arguments.results / "accuracy.jsonl", partial(measure, suite), jobs, arguments.processes
    )
    means = found.groupby(level=[0, 1], sort=False).mean()
    blend, single = means.loc["ORBoostCV"], means.loc["ORBoost"]
    ratios = pd.DataFrame({
        "ORBoostCV MAE": suite.ratios(blend.mae, "mae"),
        "ORBoostCV RPS": suite.ratios(blend.rps, "rps"),
        "ORBoost MAE": suite.ratios(single.mae, "mae"),
    })  # fmt: skip
    draw(ratios)
    scores = {
        "ORBoostCV()": blend, "ORBoost()": single,
        **{peer: own.groupby("name")[["mae", "rps"]].mean() for peer, own in suite.peers.groupby("peer")
           if peer in suite.peer_means("mae")},
    }  # fmt: skip
    summary = {
        f"`{name}`": {
            "MAE score": f"{geometric_mean(suite.ratios(own.mae, 'mae')):.3f}",
            "RPS score": f"{geometric_mean(suite.ratios(own.rps, 'rps')):.3f}"
            if own.rps.any()
            else "",
            "Worst MAE ratio": f"{suite.ratios(own.mae, 'mae').max():.3f}",
        }
        for name, own in scores.items()
    }
    publish(PAGE, "scores", pd.DataFrame(summary).T.sort_values("MAE score"))
    table = pd.DataFrame(
        {"Best peer": suite.peer_means("mae").idxmin(axis=1)[names], "Our MAE": blend.mae}
    )
    table = table.join(ratios.add_suffix(" ratio")).assign(**{
        "90% coverage": blend.coverage, "Width (ranks)": blend.width,
        "Cost ratio": (blend.careful_cost + 0.02) / (blend.default_cost + 0.02),
    })  # fmt: skip
    table.loc["**mean**"] = table.mean(numeric_only=True).drop("Our MAE")
    table.loc["**mean**", ratios.columns + " ratio"] = ratios.apply(geometric_mean).to_numpy()
    publish(PAGE, "sets", table.map(lambda v: f"{v:.3f}" if isinstance(v, float) else v, "ignore"))
    if not arguments.no_timing:
        jobs = [(name,) for name in names]
        times = resumable(
            arguments.results / "race.jsonl",
            partial(race_first_split, suite),
            jobs,
            arguments.processes,
        )
        ratio = times.ours / times.catboost
        row = {
            "`ORBoostCV`": f"{times.ours.sum():.0f} s", "CatBoost": f"{times.catboost.sum():.0f} s",
            "Ratio": f"{times.ours.sum() / times.catboost.sum():.2f}",
            "Worst set": f"{ratio.idxmax()[0]}, {ratio.max():.1f}",
        }  # fmt: skip
        publish(PAGE, "time", pd.DataFrame(row, index=["Fit and predict, first splits"]))


if __name__ == "__main__":
    main()
