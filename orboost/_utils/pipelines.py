"""Reaching the estimator inside scikit-learn's pipelines and searches, without importing it."""

from typing import Any


def last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """They pass only a few methods on. Returns the estimator, and X as it sees it."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not hasattr(estimator, "steps"):
        return estimator, X
    return last_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
