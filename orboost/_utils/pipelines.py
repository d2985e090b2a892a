"""Reaching the estimator inside scikit-learn's pipelines and searches, without importing it."""

from typing import Any


def best_of(estimator: Any) -> Any:
    """What a search has found, or else the estimator itself."""
    return getattr(estimator, "best_estimator_", estimator)


def last_step(estimator: Any, X: Any, method: str) -> tuple[Any, Any]:
    """They pass only a few methods on. Returns the outermost object that has this one, or else the
    innermost, and X as that sees it. X may be None."""
    if hasattr(estimator, method):
        return estimator, X
    if (best := best_of(estimator)) is not estimator:
        return last_step(best, X, method)
    if not hasattr(estimator, "steps"):
        return estimator, X
    if X is not None and len(estimator) > 1:
        X = estimator[:-1].transform(X)
    return last_step(estimator[-1], X, method)
