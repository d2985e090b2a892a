"""The benchmark data: a folder with NAME.csv for each set, manifest.csv and peers.csv."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

GENERAL_PEERS = [
    "lightgbm_cv_cuts", "catboost_round", "lightgbm_round",
    "lightgbm_median", "ogboost", "logistic_at",
]  # fmt: skip
DOCS = Path(__file__).parents[1] / "docs"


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
        means = self.peers.pivot_table(index="name", columns="peer", values=measure)
        return means.reindex(columns=GENERAL_PEERS).dropna(axis=1, how="all")

    def ratios(self, ours: pd.Series, measure: str) -> pd.Series:
        """Each set's ratio to its best general peer."""
        return (ours + 0.02) / (self.peer_means(measure).min(axis=1)[ours.index] + 0.02)


def geometric_mean(values: pd.Series | list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def markdown(table: pd.DataFrame) -> str:
    rows = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[name, *row] for name, row in table.fillna("").iterrows()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"
