"""The help for the parameters and attributes that the estimators share, written once."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

from .sklearn_compat import default_parameters

Class = TypeVar("Class", bound=type)

# Each entry is a type, and then its meaning. The default is read from the class's signature.
_PARAMETERS = {
    "loss": """{"all", "lr", "logit"}
        What boosting minimises. "all" is the exponential loss of a row's margins at every
        threshold, and suits the absolute error. "lr" counts only the two thresholds around its
        rank, and suits the error rate. "logit" is the log loss of proportional odds.""",
    "weak_learner": """{"tree", "stump", "perceptron", "sigmoid"}
        What each round adds to the potential: a symmetric tree, a single split, or the sign or
        the tanh of a linear function.""",
    "n_estimators": """int or "auto"
        The number of rounds. For trees "auto" is up to 600, and the trial runs of `calibrate`
        choose it. For the other learners it is 500.""",
    "learning_rate": """float or "auto"
        Each term is multiplied by this, which is above 0 and at most 1. For trees, "auto" rises
        from 0.05 to 0.2 with the number of rows. For the other learners it is 1.""",
    "subsample": """float or "auto"
        The fraction of the rows that each round draws. "auto" is 0.7 for trees, and otherwise 1.""",
    "max_features": """float or "auto"
        The fraction of the features that each round draws. For trees, "auto" is 0.7, but at least
        8 features. For the other learners it is 1.""",
    "max_depth": """int or "auto"
        The depth of a tree, up to 12. "auto" is 4 to 6, by the number of rows.""",
    "min_samples_leaf": """float
        A tree's leaf whose rows weigh less than this takes its parent's value.""",
    "l2_regularization": """float
        Shrinks a tree's leaf towards 0, as this many more rows with no gradient would.""",
    "max_bins": """int or None
        The most bins, up to 255, into which trees and stumps cut a numeric feature. None makes
        the search for stumps exact, and means 255 for trees.""",
    "cost": """{"mae", "mse", "error_rate", "amae", "qwk"}, array of shape (K, K) or None
        What the thresholds minimise; a matrix is ``cost[true, predicted]``. It changes neither the
        potential nor the probabilities. None means "mae", except that `ORBoost` keeps the thresholds
        that its loss learnt unless trial runs chose its rounds.""",
    "ranks": """list or None
        The labels, lowest first. None takes the order from numbers or from an ordered category.""",
    "class_weight": """dict, "balanced" or None
        A number for each label, by which the weights of its rows are multiplied.
        "balanced" gives the ranks equal totals.""",
    "categorical_features": """list, "from_dtype" or None
        Names, numbers or a mask of numeric columns to read as categories. Categorical columns
        always are. A column that is named here has no order, and is not prose, numbers or times.""",
    "text_features": """list, "auto" or None
        Names, numbers or a mask of the columns of prose, whose words and pairs of words are then
        scored by a ridge regression. "auto" finds them. None reads each text as a category.""",
    "monotonic_cst": """list, dict or None
        For each feature, or by name or number: 1 if the potential must never fall as it rises,
        -1 if it must never rise, and 0 if it is free.""",
    "interaction_cst": """{"no_interactions", "pairwise"}, list of sets of columns, or None
        Which features may appear together in one term: none, any two, or those of one set. The
        features in no set make one more. "no_interactions" gives an additive model, which
        `orboost.inspection.scorecard` can show as tables.""",
    "early_stopping_rounds": """int or None
        Stop after this many rounds in which `eval_metric`, or else the loss, has not improved on
        `eval_set`, and keep the best round.""",
    "eval_metric": """str or None
        A name from `orboost.metrics` other than "ndcg", to measure on `eval_set` after each round. It is
        what the model would score if it ended at that round, on up to about 131,072 of those rows.""",
    "calibrate": """bool
        If true, a fit with no `eval_set` makes trial runs on folds of its rows, and sets its
        probabilities, intervals and costs on the rows that those held out. False saves that time,
        as in a search; those are then errors until you call `recalibrate`.""",
    "warm_start": """bool
        If true, `fit` adds rounds to the fitted model, up to `n_estimators` in all. New rows
        count for their share of all the weight that the model has seen.""",
    "n_jobs": """int or None
        The number of threads. None or -1 takes as many as the processor affinity, the container's
        quota and OMP_NUM_THREADS allow, and -2 takes one fewer. 1 starts no thread. It never uses
        more threads than there are cores, and the model does not depend on their number.""",
    "random_state": """int, NumPy generator or None
        Seeds every random draw. None takes a fresh seed at each fit.""",
    "verbose": """bool
        Whether to show a progress bar on standard error.""",
}

_ATTRIBUTES = {
    "classes_": """ndarray of shape (K,)
        The labels, lowest rank first. It is read-only.""",
    "thresholds_": """ndarray of shape (K - 1,)
        In rising order. A row's rank is the number of them that its potential has reached. It is
        read-only; `with_cost` gives a model with other thresholds.""",
    "n_estimators_": """int
        The number of terms in the ensemble, such as trees. The linear family counts as one.""",
    "n_features_in_": """int
        The number of columns in `fit`.""",
    "feature_names_in_": """ndarray of shape (features,)
        Their names, if those were text.""",
    "feature_importances_": """ndarray of shape (features,)
        Each feature's share of the variance of the terms. They sum to 1, unless all are 0. A run
        that overfits gives a share to noise too, the more so the more distinct values a column has.
        `ORBoostCV` stops early, which limits that.""",
    "history_": """dict of ndarray
        The mean loss after each round: "train_loss", and with an `eval_set` "eval_loss". Also
        "eval_metric", if one is named. The mean is over rows, or over pairs of rows for `RankBoost`.""",
}

# Where ORBoostCV differs from a single run.
CV_HELP = {
    "cv": """int, splitter or list of (train, test) indices
        An integer is the most folds, which are stratified by rank: very small and very large
        data get fewer. Other folds are taken as given.""",
    "weak_learners": """list of str, or "auto"
        The families to blend, from "tree", "deep_tree", "stump", "perceptron", "sigmoid" and
        "linear". The last is a ridge regression, which ignores the parameters of boosting. "auto"
        is all but stumps and perceptrons; under "no_interactions" it is "tree" alone.""",
    "loss": """{"auto", "all", "lr", "logit"}
        What boosting minimises, as in `ORBoost`. "auto" is "logit", which wrong labels disturb least.""",
    "n_estimators": """int or "auto"
        The most rounds that a fold model may take. "auto" is 200 to 1,500, by family.""",
    "learning_rate": """float or "auto"
        Each term is multiplied by this, which is above 0 and at most 1. Under "auto" it starts
        small and rises with the rounds.""",
    "subsample": """float or "auto"
        The fraction of a fold's rows that each round draws. "auto" is 0.7 or 0.8, by family.""",
    "max_depth": """int or "auto"
        The depth of a tree, up to 12. Under "auto", symmetric trees grow from 4 to 7 with the
        rounds, and deep trees may reach 16.""",
    "early_stopping_rounds": """int or None
        How many rounds a family goes on without a gain on the held-out rows. None is 40, or 30%
        of its rounds up to the last gain if that is more.""",
    "time_feature": """str, int or None
        The name or number of the column that says when each row happened, as dates or numbers. The
        model then learns each row from earlier ones, and is judged on later ones. See `update`.""",
    "varying_thresholds": """bool
        If true, each row has its own thresholds (non-proportional odds), which further trees learn.
        They are kept only if they predict the held-out rows better. See `predict_thresholds`.""",
    "blend_": """dict
        Each family's weight in the ensemble. The weights sum to 1.""",
    "cv_results_": """dict of ndarray
        Each fold model's "family", "fold", "rounds" and "held_out_loss", which is its ranked
        probability score after calibration. A family that was ruled out on a sample of the rows has
        0 rounds and NaN.""",
    "oof_potential_": """ndarray of shape (n,)
        Each training row's potential from the fold models that did not see it, or NaN if no fold
        held it out. It is pickled, but is not in the model file.""",
    "oof_proba_": """ndarray of shape (n, K)
        The probabilities that go with `oof_potential_`. They too are pickled, but not saved.""",
}


def _adopt_methods(cls: type) -> None:
    """Give a public class its own copy of each public method that it inherits.

    Python names a function's own class in the error for a wrong argument, and that should be one
    that the user knows.
    """
    for name in dir(cls):
        method = getattr(cls, name) if name[0] != "_" and name not in vars(cls) else None
        if isinstance(method, FunctionType):
            twin = FunctionType(
                method.__code__, method.__globals__, name, method.__defaults__, method.__closure__
            )
            twin.__kwdefaults__ = method.__kwdefaults__
            twin.__annotations__ = method.__annotations__
            twin.__module__ = cls.__module__
            twin.__qualname__ = f"{cls.__name__}.{name}"
            setattr(cls, name, twin)


def documented(**overrides: str) -> Callable[[Class], Class]:
    """Fill in a docstring's {parameters} and {attributes}. `overrides` adds entries, or replaces them."""

    def fill(cls: Class) -> Class:
        _adopt_methods(cls)
        if cls.__doc__ is None:  # under python -OO
            return cls
        parameters = []
        for name, default in default_parameters(cls).items():
            kind, meaning = (_PARAMETERS | overrides)[name].split("\n", 1)
            shown = repr(default).replace("'", '"')
            parameters.append(f"{name} : {kind}, default={shown}\n{meaning}")
        attributes = [
            f"{name} : {entry}"
            for name, entry in (_ATTRIBUTES | overrides).items()
            if name.endswith("_") and (name in overrides or hasattr(cls, name))
        ]
        text = inspect.cleandoc(cls.__doc__)
        for mark, entries in [("{parameters}", parameters), ("{attributes}", attributes)]:
            text = text.replace(mark, "\n".join(entries).replace("\n    ", "\n"))
        cls.__doc__ = text
        return cls

    return fill
