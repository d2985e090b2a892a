"""How often 1.96 standard errors of inspection.levels hold a level's true effect, in simulations."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from report import publish

from orboost import ORBoostCV, inspection

CUTS = np.array([-2, -0.7, 0.7, 2])
N_USERS = 300
DESIGNS = {
    "Users alone, 20 rows each": "alone",
    "Users alone, 4 rows each": "thin",
    "Crossed with 100 items": "crossed",
    "Each user differs among three sites": "pairs",
    "Five columns that differ between users": "five",
    "Forty such columns": "forty",
    "In time, with a drift of all the users": "drift",
}


def simulate(design: str, seed: int) -> float:
    rng = np.random.default_rng(seed)
    n = N_USERS * (4 if design == "thin" else 20)
    user, truth = rng.integers(0, N_USERS, n), rng.normal(size=N_USERS)
    X, scores = pd.DataFrame({"user": [f"u{i}" for i in user]}), truth[user]
    if design == "crossed":
        item = rng.integers(0, 100, n)
        X["item"] = [f"i{i}" for i in item]
        scores += rng.normal(size=100)[item]
    elif design == "pairs":
        site = rng.integers(0, 3, n)
        X["site"] = [f"s{i}" for i in site]
        scores += 1.5 * rng.normal(size=(N_USERS, 3))[user, site]
    elif design in ("five", "forty"):
        width, slope = (5, 0.4) if design == "five" else (40, 0.12)
        Z = 0.5 * rng.normal(size=N_USERS)[user, None] + rng.normal(size=(n, width))
        X = X.join(pd.DataFrame(Z).add_prefix("z"))
        scores += slope * Z.sum(axis=1)
    elif design == "drift":
        X["time"] = np.arange(n)
        scores += np.linspace(-1, 1, n)
    model = ORBoostCV(
        weak_learners=["linear"], time_feature="time" if "time" in X else None, n_jobs=1
    )
    table = inspection.levels(
        model.fit(X, np.digitize(scores + rng.logistic(size=n), CUTS)), "user"
    )
    true = truth[[int(level[1:]) for level in table["level"]]]
    return np.mean(np.abs(table["effect"] - true + true.mean()) < 1.96 * table["standard_error"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10)
    parser.add_argument("--processes", type=int, default=2)
    arguments, table = parser.parse_args(), {}
    for name, design in DESIGNS.items():
        with ProcessPoolExecutor(arguments.processes) as pool:
            shares = list(pool.map(partial(simulate, design), range(arguments.simulations)))
        table[name] = {"True effects that are covered": f"{np.mean(shares):.3f}"}
    publish("levels-and-prose.md", "levels", pd.DataFrame(table).T)


if __name__ == "__main__":
    main()
