"""How another library can build on orboost: to grade its own scores, or to learn grades outright."""

import numpy as np

from orboost import (
    ORBoost,
    fit_thresholds,
    metrics,
)  # or, vendored: from ._vendor.orboost import ...
from orboost.datasets import make_ordinal


class Grader:
    """Turns the host's own scores into the grades with the highest kappa."""

    def __init__(self, scores: np.ndarray, grades: np.ndarray) -> None:
        self.grades = np.unique(grades)
        self.cuts = fit_thresholds(scores, grades, cost="qwk")

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.grades[np.searchsorted(self.cuts, scores, side="right")]


def learn_grades(features: np.ndarray, grades: np.ndarray) -> ORBoost:
    """With n_jobs=1 no thread is started, so the host stays in charge of its cores."""
    return ORBoost(n_jobs=1).fit(features, grades)


if __name__ == "__main__":
    X, y = make_ordinal(2000)
    own_scores = X @ np.linalg.lstsq(X[:1000], y[:1000], rcond=None)[0]
    graded = Grader(own_scores[:1000], y[:1000])(own_scores[1000:])
    learnt = learn_grades(X[:1000], y[:1000]).predict(X[1000:])
    print(f"kappa of the host's scores {metrics.qwk(y[1000:], graded):.2f}")
    print(f"kappa of ORBoost {metrics.qwk(y[1000:], learnt):.2f}")
