"""The default on rating logs, against the best specialist on each. `accuracy.py` runs this too."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from report import publish
from suite import command_line, resumable, score

from orboost import ORBoostCV, metrics

PAGE = "accuracy.md"
TRAIN_SHARE = 0.8
PERIODS = {"daily": 86_400, "each": 1}  # in seconds, between updates


def read(folder: Path, name: str, by_time: bool) -> tuple[pd.DataFrame, np.ndarray, int]:
    """A log's rows in the order of its split, their ranks, and the number that are for training."""
    X = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""])
    X = X.iloc[np.random.RandomState(0).permutation(len(X))]
    if by_time:
        X = X.sort_values("time", kind="stable")
    return X.drop(columns="rank"), X["rank"].to_numpy(), int(TRAIN_SHARE * len(X))


def answers(model: ORBoostCV, X: pd.DataFrame) -> np.ndarray:
    """For each row: its rank, the ends of its interval, and its probabilities."""
    return np.column_stack([model.predict(X), model.predict_interval(X), model.predict_proba(X)])


def serve(model: ORBoostCV, X: pd.DataFrame, y: np.ndarray, periods: pd.Series) -> np.ndarray:
    """Predict each period's rows, and then update the model with them."""
    starts, pieces = np.flatnonzero(periods.diff() != 0), []
    for rows in map(slice, starts, [*starts[1:], len(y)]):
        pieces.append(answers(model, X[rows]))
        model.update(X[rows], y[rows])
    return np.vstack(pieces)


def measure(folder: Path, name: str, split: str) -> dict[str, float]:
    X, y, n = read(folder, name, by_time=split != "random")
    start = time.process_time()
    model = ORBoostCV(time_feature=None if split == "random" else "time", n_jobs=1).fit(
        X[:n], y[:n]
    )
    seconds, truth = time.process_time() - start, y[n:]
    if split in PERIODS:
        predicted, low, high, *chances = serve(model, X[n:], truth, X.time[n:] // PERIODS[split]).T
    else:
        predicted, low, high, *chances = answers(model, X[n:]).T
    is_covered, is_new = (low <= truth) & (truth <= high), ~X.user[n:].isin(X.user[:n]).to_numpy()
    return {
        "mae": metrics.mae(truth, predicted),
        "rps": metrics.rps(truth, np.column_stack(chances), ranks=list(model.classes_)),
        "coverage": is_covered.mean(),
        "new_coverage": is_covered[is_new].mean() if is_new.sum() >= 100 else np.nan,
        "width": np.mean(high - low + 1),
        "seconds": seconds,
    }


def report_logs(arguments: argparse.Namespace) -> None:
    folder = arguments.data.folder / "logs"
    peers = pd.read_csv(folder / "peers.csv", index_col="peer").groupby(["name", "split"])
    jobs = list(peers.groups)
    path = arguments.results / "logs.jsonl"
    ours = resumable(path, partial(measure, folder), jobs, arguments.processes)
    ratios = (ours[["mae", "rps"]] + 0.02) / (peers[["mae", "rps"]].min().loc[jobs].values + 0.02)
    table = pd.DataFrame({
        "Best peer": peers.mae.idxmin().loc[jobs].values, "Our MAE": ours.mae,
        "MAE ratio": ratios.mae, "RPS ratio": ratios.rps, "90% coverage": ours.coverage,
        "For new users": ours.new_coverage, "Width (ranks)": ours.width,
    })  # fmt: skip
    for split, rows in table.groupby(level=1, sort=False):
        rows = rows.droplevel(1)
        rows.loc["**score**"] = rows[["MAE ratio", "RPS ratio"]].apply(score)
        cells = rows.map(lambda v: f"{v:.3f}" if isinstance(v, float) else v, "ignore")
        publish(PAGE, f"logs {split}", cells)


if __name__ == "__main__":
    report_logs(command_line(__doc__).parse_args())
