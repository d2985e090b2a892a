"""How often the intervals of inspection.treatment_effect hold the truth, in simulations."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from report import publish

from orboost import ORBoostCV, inspection

CUTS = np.array([-2, -0.7, 0.7, 2])
# Rows, the effect on the log-odds, how far the arm is swayed, and rows in a cluster. A cluster shares
# one arm, unless the arm is swayed. It is then a site in X, whose own level sways its rows' arms.
DESIGNS = {
    "Randomised, 400 rows": (400, 0.5, 0.0, 1),
    "Confounded, 800 rows": (800, 0.5, 0.8, 1),
    "Randomised by cluster, 60 of 10 rows": (600, 0.5, 0.0, 10),
    "Confounded by site, 30 of 40 rows": (1200, 0.5, 1.2, 40),
    "No effect, randomised, 400 rows": (400, 0.0, 0.0, 1),
    "No effect, confounded, 400 rows": (400, 0.0, 0.8, 1),
}


def untreated(n: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Five columns, the log-odds without the treatment, and the part of those that is a cluster's."""
    X = rng.normal(size=(n, 5))
    scores = 1.3 * X[:, 0] + np.abs(X[:, 1]) - 0.8 + 0.6 * X[:, 2] * (X[:, 3] > 0)
    levels = np.repeat(rng.normal(0, 0.7, n // size), size) if size > 1 else np.zeros(n)
    return X, scores + levels, levels


def truth(effect: float, size: int) -> np.ndarray:
    scores = untreated(2_000_000, size, np.random.default_rng(0))[1][:, None]
    F0, F1 = ((1 / (1 + np.exp(scores + shift - CUTS))).mean(axis=0) for shift in (0, effect))
    p0, p1 = (np.diff(F, prepend=0, append=1) for F in (F0, F1))
    win = (np.outer(p1, p0) * (np.tri(5, k=-1) + np.eye(5) / 2)).sum()
    return np.array([(F0 - F1).sum(), win, np.log(F0 * (1 - F1) / (F1 * (1 - F0))).mean()])


def simulate(design: tuple[int, float, float, int], seed: int) -> np.ndarray:
    """The three measures' intervals, and then the unadjusted one for the mean rank."""
    (n, effect, sway, size), rng = design, np.random.default_rng(seed + 1)
    X, scores, levels = untreated(n, size, rng)
    arms = np.repeat(rng.logistic(size=n // size), size) + sway * X[:, 0] > 0
    has_sites = size > 1 and sway > 0
    if has_sites:
        arms = rng.logistic(size=n) + sway * levels > 0
    y = np.digitize(scores + effect * arms + rng.logistic(size=n), CUTS)
    groups = np.arange(n) // size if size > 1 else None
    table = pd.DataFrame(X).add_prefix("x").assign(arm=arms)[["arm", *(f"x{j}" for j in range(5))]]
    if has_sites:
        table["site"] = [f"site {group}" for group in groups]
    measures = inspection.treatment_effect(ORBoostCV(n_jobs=1), table, y, "arm", groups=groups)
    shared = 1 if has_sites else size
    treated, others = (y[rows].reshape(-1, shared).mean(axis=1) for rows in (arms, ~arms))
    half = 1.96 * np.sqrt(treated.var(ddof=1) / len(treated) + others.var(ddof=1) / len(others))
    return np.array([*measures.values(), treated.mean() - others.mean() + half * np.r_[0, -1, 1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--processes", type=int, default=2)
    arguments, table = parser.parse_args(), {}
    for name, design in DESIGNS.items():
        with ProcessPoolExecutor(arguments.processes) as pool:
            runs = list(pool.map(partial(simulate, design), range(arguments.simulations)))
        (estimates, lows, highs), true = np.moveaxis(runs, 2, 0), truth(design[1], design[3])
        covered = ((lows[:, :3] <= true) & (true <= highs[:, :3])).mean(axis=0)
        widths = (highs - lows).mean(axis=0)
        table[name] = {
            "True difference in mean rank": f"{true[0]:.3f}",
            "Estimated": f"{estimates[:, 0].mean():.3f}",
            "Unadjusted": f"{estimates[:, 3].mean():.3f}",
            "Coverage of the three measures": ", ".join(f"{share:.3f}" for share in covered),
            "Width over the unadjusted": f"{widths[0] / widths[3]:.2f}",
        }
        print(name, table[name], flush=True)
    publish("accuracy.md", "treatment", pd.DataFrame(table).T)


if __name__ == "__main__":
    main()
