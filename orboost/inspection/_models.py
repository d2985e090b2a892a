"""Finding the fitted estimator in what the user passed."""

from typing import Any

from .._estimators.base import ThresholdedEnsemble
from .._inputs.schema import Schema
from .._utils.pipelines import best_of, last_step


def estimator_in(model: Any, X: Any, method: str = "_features") -> tuple[ThresholdedEnsemble, Any]:
    """The estimator, alone or at the end of a pipeline or a search, and X as it sees it.

    A user's own wrapper will do, if it has the method that is needed.
    """
    estimator, X = last_step(model, X, method)
    if not hasattr(estimator, method):
        raise TypeError(
            "model must be an ORBoost, RankBoost or ORBoostCV, or a pipeline that ends in one, "
            f"not {type(estimator).__name__}."
        )
    return estimator, X


def feature_names(model: Any, schema: Schema) -> list[str]:
    """Of the estimator's columns. A pipeline may know names that its last step was not told."""
    model = best_of(model)
    steps = [
        step for _, step in getattr(model, "steps", [])[:-1] if step not in (None, "passthrough")
    ]
    if schema.names is None and steps and all(hasattr(s, "get_feature_names_out") for s in steps):
        return list(map(str, model[:-1].get_feature_names_out()))
    return list(map(str, schema.names or (f"x{j}" for j in range(schema.n_features))))
