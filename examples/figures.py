"""Draw the manual's pictures: the paper's opening figure, and the gallery of plots."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from orboost import ORBoost, plot
from orboost.datasets import make_ordinal

DOCS = Path(__file__).parents[1] / "docs"
ROUNDS = 500


def target(X: np.ndarray) -> np.ndarray:
    return np.digitize(X[:, 0] + X[:, 1], [0.45, 1.0, 1.15, 1.3])


def regress(X: np.ndarray, y: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Least-squares boosting of stumps."""
    fitted, result = np.full(len(X), y.mean()), np.full(len(grid), y.mean())
    features, cuts = np.repeat([0, 1], len(X)), X.T.ravel()
    sides = (X[:, features] > cuts) - (X[:, features] > cuts).mean(axis=0)
    sizes = (sides**2).sum(axis=0) + 1e-9
    for _ in range(ROUNDS):
        steps = (y - fitted) @ sides / sizes
        best = np.argmax(steps**2 * sizes)
        fitted += steps[best] * sides[:, best]
        share = (X[:, features[best]] > cuts[best]).mean()
        result += steps[best] * ((grid[:, features[best]] > cuts[best]) - share)
    return result


def opening() -> None:
    X = np.random.default_rng(0).random((500, 2))
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 300)] * 2), axis=-1).reshape(-1, 2)
    model = ORBoost(weak_learner="stump", n_estimators=ROUNDS).fit(X, target(X))
    panels = {
        "target": target(grid),
        "rounded regression": np.clip(np.rint(regress(X, target(X), grid)), 0, 4),
        "thresholded ensemble": model.predict(grid),
    }
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
    for (title, ranks), ax in zip(panels.items(), axes, strict=True):
        error = np.abs(ranks - target(grid)).mean()
        ax.imshow(ranks.reshape(300, 300), origin="lower", vmin=0, vmax=4)
        ax.set(title=f"{title}, error {error:.2f}" if error else title, xticks=[], yticks=[])
    figure.savefig(DOCS / "opening.png", dpi=85)


def gallery() -> None:
    grades = np.array(["low", "medium", "high", "severe"])
    X, y = make_ordinal(3000, n_ranks=4, noise=2)
    train, test = (X[:2000], grades[y[:2000] - 1]), (X[2000:], grades[y[2000:] - 1])
    model = ORBoost(ranks=grades, early_stopping_rounds=50).fit(*train, eval_set=test)
    figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
    plot.potentials(model, *test, ax=axes[0, 0])
    plot.learning_curve(model, ax=axes[0, 1])
    plot.margins(model, *test, ax=axes[0, 2])
    plot.feature_effect(model, X, 2, ax=axes[1, 0])
    plot.calibration(model, *test, ax=axes[1, 1])
    plot.confusion_matrix(model, *test, ax=axes[1, 2])
    figure.savefig(DOCS / "plots.png", dpi=80)


if __name__ == "__main__":
    opening()
    gallery()
