"""Draw the manual's pictures: the paper's opening figure, the gallery of plots, and a report."""

import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from orboost import ORBoost, ORBoostCV, inspection, plot
from orboost.datasets import make_ordinal

IMAGES = Path(__file__).parents[1] / "docs" / "images"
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
    figure.savefig(IMAGES / "opening.png", dpi=85)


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
    figure.savefig(IMAGES / "plots.png", dpi=80)


def report() -> None:
    """Needs Chromium. It shows the page at a desktop's width and at a phone's."""
    rng, n = np.random.default_rng(0), 6000
    X = {
        "debt": rng.random(n),
        "age": rng.integers(20, 70, n),
        "home": rng.choice(["own", "rent"], n),
    }
    risk = (
        5 * X["debt"]
        - X["age"] / 25
        + np.where(X["home"] == "rent", 1.6, 0.7) * rng.logistic(size=n)
    )
    y = np.array(list("ABCD"))[np.digitize(risk, [-0.5, 1.2, 4])]
    train, test = (
        {name: own[rows] for name, own in X.items()} for rows in np.split(np.arange(n), 2)
    )
    model = ORBoostCV(ranks=list("ABCD")).fit(train, y[: n // 2])
    with tempfile.TemporaryDirectory() as folder:
        inspection.report(model, test, y[n // 2 :]).save(Path(folder, "report.html"))
        frames = "".join(
            f'<iframe src="report.html" width={width} height=1580 scrolling=no></iframe> '
            for width in (820, 375)
        )
        Path(folder, "both.html").write_text(frames)
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1240,1690"]
        picture = f"--screenshot={IMAGES / 'report.png'}"
        subprocess.run(
            ["chromium", *options, picture, Path(folder, "both.html").as_uri()], check=True
        )


if __name__ == "__main__":
    opening()
    gallery()
    report()
