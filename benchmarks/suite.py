"""The benchmark data: a folder with NAME.csv for each set, manifest.csv and peers.csv."""

import argparse
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

SPECIAL_PEERS = "original_|svm_tuned"  # run on the paper's sets alone, and outside the score
LEAST_RATIO = 0.9  # so that no single set can carry a score


@dataclass
class Split:
    X: pd.DataFrame
    y: np.ndarray
    test_X: pd.DataFrame
    test_y: np.ndarray
    ranks: list[int]


class Suite:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = pd.read_csv(self.folder / "manifest.csv", index_col="name")
        self.peers = pd.read_csv(self.folder / "peers.csv")
        self.paper_sets = list(self.manifest.index[self.manifest.group == "paper"])

    def seeds(self, name: str) -> range:
        return range(self.manifest.n_splits[name])

    def split(self, name: str, seed: int, one_hot: bool = False) -> Split:
        X = pd.read_csv(self.folder / f"{name}.csv", keep_default_na=False, na_values=[""])
        y = X.pop("rank").to_numpy()
        if one_hot:
            X = pd.get_dummies(X).astype(float)
        order = np.random.RandomState(seed).permutation(len(y))
        train, test = np.split(order, [self.manifest.n_train[name]])
        ranks = list(range(1, self.manifest.ranks[name] + 1))
        return Split(X.iloc[train], y[train], X.iloc[test], y[test], ranks)

    def peer_means(self, measure: str) -> pd.DataFrame:
        general = self.peers[~self.peers.peer.str.match(SPECIAL_PEERS)]
        return general.pivot_table(index="name", columns="peer", values=measure)

    def ratios(self, ours: pd.Series, measure: str) -> pd.Series:
        """Each set's ratio to its best general peer."""
        return (ours + 0.02) / (self.peer_means(measure).min(axis=1)[ours.index] + 0.02)


def geometric_mean(values: pd.Series | list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def score(ratios: pd.Series) -> float:
    """A loss counts in full, and a win up to 10%."""
    return geometric_mean(ratios.clip(lower=LEAST_RATIO))


def resumable(
    path: Path, measure: Callable[..., dict[str, float]], jobs: Iterable[tuple], processes: int
) -> pd.DataFrame:
    """One row of measurements for each job. Those already recorded in the file are not run again."""
    jobs = list(jobs)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().split("\n")[:-1] if path.exists() else []  # the last may be cut short
    path.write_text("".join(line + "\n" for line in lines))
    done = {tuple(job): found for job, found in map(json.loads, lines)}
    waiting = [job for job in jobs if job not in done]
    with ProcessPoolExecutor(processes) as pool, path.open("a") as file:
        for job, future in [(job, pool.submit(measure, *job)) for job in waiting]:
            done[job] = future.result()
            print(json.dumps([job, done[job]]), file=file, flush=True)
    return pd.DataFrame([done[job] for job in jobs], pd.MultiIndex.from_tuples(jobs))


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Suite, help="the folder of the benchmark data")
    parser.add_argument("--processes", type=int, default=1, help="fits to run at once")
    parser.add_argument(
        "--results", type=Path, default=Path(__file__).parent / "results",
        help="where finished fits are recorded; empty it to measure new code",
    )  # fmt: skip
    return parser
