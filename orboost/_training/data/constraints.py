"""`monotonic_cst` and `interaction_cst`, as rules for the columns that the weak learners read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._inputs.schema import Schema
from ..._inputs.table import describe
from ..._utils.math import Array
from ..._utils.record import record
from ..parameters import Parameters
from .dataset import Dataset

_MOST_FEATURES = {"no_interactions": 1, "pairwise": 2}
# In an additive model a bin holds this share of the weight, or this many rows if that is less.
_LEAST_BIN_SHARE = 0.01
_LEAST_BIN_ROWS = 50


@record
class Interactions:
    """The columns of one term, or of one path in a tree, all lie in one group."""

    feature_of: Array  # each column: the user's feature that it is, or is derived from
    groups: Array  # (columns, groups), of bytes. A column that is in none is not used
    most_features: int  # that one term may combine; 0 is any number

    def allow(self, columns: Array) -> bool:
        n_features = len(set(self.feature_of[columns].tolist()))
        in_one_group = self.groups[columns].all(axis=0).any()
        return bool(in_one_group and n_features <= (self.most_features or n_features))


@record
class Constraints:
    """Each array has an entry for each column."""

    monotonic: Array  # -1, 0 or 1
    is_read: Array  # the times are not: only the columns that are derived from them are
    interactions: Interactions | None = None
    least_bin_share: float = 0.0  # of the weight; above 0 only in an additive model

    @property
    def usable(self) -> Array:
        limits = self.interactions
        return self.is_read if limits is None else self.is_read & limits.groups.any(axis=1)

    def of_columns(self, columns: Array) -> "Constraints":
        limits = self.interactions
        limits = limits and Interactions(
            limits.feature_of[columns], limits.groups[columns], limits.most_features
        )
        return Constraints(
            self.monotonic[columns], self.is_read[columns], limits, self.least_bin_share
        )

    def with_potential(self) -> "Constraints":
        """For the potential as one more column. It moves with every constrained feature, so it is
        constrained too; and it mixes all the features, so it is in no group."""
        limits = self.interactions
        limits = limits and Interactions(
            np.pad(limits.feature_of, (0, 1)),
            np.pad(limits.groups, ((0, 1), (0, 0))),
            limits.most_features,
        )
        monotonic = np.append(self.monotonic, np.int32(self.monotonic.any()))
        return Constraints(monotonic, np.append(self.is_read, True), limits, self.least_bin_share)


def is_additive(parameters: Parameters) -> bool:
    return isinstance(limits := parameters.interaction_cst, str) and limits == "no_interactions"


def _is_stumps(parameters: Parameters) -> bool:
    """Whether every term is one split, as in a stump or a tree of one level."""
    names = parameters.weak_learners if len(parameters.weak_learners) else [parameters.weak_learner]
    shallow = {"stump", "tree", "deep_tree"} if parameters.max_depth == 1 else {"stump"}
    return not isinstance(names, str) and set(names) <= shallow


def may_interact(parameters: Parameters, constraints: Constraints, a: int, b: int) -> bool:
    """Whether the model may combine two features."""
    if _is_stumps(parameters):
        return False
    return constraints.interactions is None or constraints.interactions.allow(np.array([a, b]))


def is_additive_model(parameters: Parameters, constraints: Constraints) -> bool:
    """Whether the user has kept every two features apart, as a scorecard needs."""
    if (limits := constraints.interactions) is None:
        return not may_interact(parameters, constraints, 0, 0)
    return limits.most_features == 1 or limits.groups.sum(axis=0).max() <= 1


def read_constraints(parameters: Parameters, data: Dataset) -> Constraints:
    size = data.train.size
    least = max(parameters.min_samples_leaf / size, min(_LEAST_BIN_SHARE, _LEAST_BIN_ROWS / size))
    is_read = np.arange(data.n_columns) != data.time_feature
    if _is_stumps(parameters):  # a split on the sum would make its columns interact
        is_read[[column.index for column in data.effects.columns if column.is_sum]] = False
    return Constraints(
        monotonic=_read_monotonic(parameters.monotonic_cst, data),
        is_read=is_read,
        interactions=_read_interactions(parameters, data),
        least_bin_share=least if is_additive(parameters) else 0.0,
    )


def _read_monotonic(monotonic_cst: Any, data: Dataset) -> Array:
    """-1, 0 or 1 for each column. The derived ones are free."""
    schema = data.schema
    constraints = np.zeros(data.n_columns, np.int32)
    if monotonic_cst is None:
        return constraints
    if not isinstance(monotonic_cst, Mapping):
        if len(monotonic_cst) != schema.n_features:
            raise ValueError(
                f"monotonic_cst has {len(monotonic_cst)} values, "
                f"but X has {schema.n_features} features."
            )
        monotonic_cst = dict(enumerate(monotonic_cst))
    for column, constraint in monotonic_cst.items():
        j = schema.locate(column, "monotonic_cst")
        what = describe(schema.names, j).replace("Column", "column", 1)
        if np.ndim(constraint) or constraint not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must be -1, 0 or 1, but for {what} is {constraint!r}.")
        if constraint and schema.categorical[j]:
            raise ValueError(
                f"monotonic_cst constrains {what}, which is categorical and has no order. "
                "Make it an ordered category or numbers, or drop the constraint."
            )
        if constraint and j == data.time_feature:
            raise ValueError(f"monotonic_cst cannot constrain {what}, which is the time_feature.")
        constraints[j] = constraint
    return constraints


def _read_interactions(parameters: Parameters, data: Dataset) -> Interactions | None:
    given = parameters.interaction_cst
    schema = data.schema
    effects = data.effects
    if given is None:
        return None
    is_named = isinstance(given, str)
    by_feature = np.ones((schema.n_features, 1), bool) if is_named else _read_groups(given, schema)
    groups = np.pad(by_feature, ((0, len(effects.columns)), (0, 0)))
    for column in effects.columns:
        # A column that comes from several is an interaction of them all.
        if len(column.features) == 1 or not is_named:
            groups[column.index] = by_feature[list(column.features)].all(axis=0)
        # An additive model sees a level through its effect alone, so its table has a row a bin.
        if column.is_count and is_additive(parameters):
            groups[[column.index, *column.features]] = False
    if is_named and not is_additive(parameters):  # a pair's columns combine only with its own two
        for pair in {c.features for c in effects.columns if len(c.features) == 2 and not c.is_sum}:
            in_pair = [set(column.features) <= set(pair) for column in effects.columns]
            group = np.append(np.isin(np.arange(schema.n_features), pair), in_pair)
            groups = np.column_stack([groups, group])
    most_features = _MOST_FEATURES[given] if is_named else 0
    return Interactions(effects.feature_of, groups.astype(np.uint8), most_features)


def _read_groups(given: Any, schema: Schema) -> Array:
    """As in scikit-learn, the features that no group names make one more group."""
    groups = np.zeros((schema.n_features, len(given) + 1), bool)
    for place, group in enumerate(given):
        groups[[schema.locate(column, "interaction_cst") for column in group], place] = True
    groups[:, -1] = ~groups.any(axis=1)
    return groups
