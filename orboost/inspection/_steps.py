"""An additive model as a step function of each feature. Every sum here is exact."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.columns import ORDERED
from .._inputs.table import describe
from .._model.additive import SEVERAL, evaluate, owners_of
from .._model.model import Model
from .._model.part import Rows
from .._model.trees import Trees
from .._utils.math import Array, on_grid
from .._utils.record import record

_MOST_RANGES = 256
_WAY_OUT = 'Fit trees with interaction_cst="no_interactions", and max_bins=10 for short tables.'


@record
class Steps:
    """One feature's points: in the ranges between `cuts`, or else for each list of levels."""

    points: Array
    missing: float  # the points of a missing value
    cuts: Array  # rising; a value on a cut is in the range below it
    levels: list[list[Any]] | None = None
    other_spellings: Sequence[list[Any]] = ()  # that match the levels of each list
    foldings: Sequence[list[str]] = ()  # the same for text that a database has folded
    unseen: float = np.nan  # the points of a level that is in no list

    @property
    def all_points(self) -> Array:
        return np.unique([*self.points, self.missing, *[self.unseen] * (self.levels is not None)])


def as_steps(model: Model) -> tuple[float, list[Steps]]:
    """The base, and each feature's steps, which average about 0 over the training rows."""
    trees = model.ensemble.trees
    n_features = model.schema.n_features
    owners = _owners(model)
    firsts = trees.leaf_starts[:-1]
    means = np.add.reduceat(trees.values * trees.weights, firsts)
    means = on_grid(means / np.maximum(np.add.reduceat(trees.weights, firsts), 1e-300))
    means[owners < 0] = trees.values[firsts[owners < 0]]
    centred = replace(trees, values=trees.values - np.repeat(means, np.diff(trees.leaf_starts)))
    return float(means.sum()), [
        _steps(model, centred.where(owners == j), j) for j in range(n_features)
    ]


def reachable_ranks(base: float, by_feature: list[Steps], thresholds: Array) -> Array:
    """Whether some choice of bins gives each rank. Among very many sums, near ones count as a range."""
    lows = highs = np.array([base])
    for steps in by_feature:
        lows, highs = (np.add.outer(steps.all_points, ends).ravel() for ends in (lows, highs))
        order = np.argsort(lows, kind="stable")
        lows = lows[order]
        highs = np.maximum.accumulate(highs[order])
        gaps = lows[1:] - highs[:-1]
        widest = np.sort(np.argsort(-gaps)[: min(_MOST_RANGES, np.count_nonzero(gaps > 0))])
        lows = lows[np.append(0, widest + 1)]
        highs = highs[np.append(widest, -1)]
    first, last = (thresholds.searchsorted(ends, "right")[:, None] for ends in (lows, highs))
    ranks = np.arange(len(thresholds) + 1)
    has_room = np.diff(thresholds, prepend=-np.inf, append=np.inf) > 0
    return ((first <= ranks) & (ranks <= last)).any(axis=0) & has_room


def _owners(model: Model) -> Array:
    """The one feature that each tree reads, or -1 if it reads none."""
    trees = model.ensemble.trees
    schema = model.schema
    if model.varying is not None:
        raise ValueError(
            f"A scorecard has one set of thresholds, and this model's vary. {_WAY_OUT} "
            "Leave varying_thresholds off."
        )
    if model.effects.time_feature is not None:
        raise ValueError(
            "A scorecard is fixed, and a model with a time_feature follows the time since each "
            "level's last row. Fit without time_feature."
        )
    if model.movers or model.schema.identifiers:
        raise ValueError(
            "A scorecard has one table for each feature, and this model reads raters' scales or "
            f"numbers as levels. {_WAY_OUT}"
        )
    if len(trees) < len(model.ensemble) or not len(trees):
        raise ValueError(
            f"A scorecard needs steps, and this model has linear or smooth terms. {_WAY_OUT}"
        )
    owners = owners_of(trees, model.effects.feature_of)
    if SEVERAL in owners or (owners >= schema.n_features).any():
        raise ValueError(
            f"A scorecard needs an additive model, and this one's features interact. {_WAY_OUT}"
        )
    for j in model.effects.word_features:
        if j in owners:
            raise ValueError(
                f"{describe(schema.names, j)} is prose, which no table can list. Fit without it."
            )
    return owners


def _steps(model: Model, trees: Trees, j: int) -> Steps:
    schema = model.schema
    if j not in schema.levels:
        cuts = np.unique(trees.cut[trees.cut < np.inf])
        points = evaluate(trees, {j: np.append(cuts, [np.inf, np.nan])})
        changes = np.flatnonzero(np.diff(points[:-1]))
        return Steps(points[np.append(changes, len(cuts))], float(points[-1]), cuts[changes])
    levels = schema.levels[j]
    codes = np.arange(len(schema.levels[j]) + 2)
    columns = {j: np.where(codes < schema.n_split.get(j, len(levels)), codes, np.nan)}
    if j in schema.typical:
        columns[j][schema.unseen_code(j)] = schema.typical[j]
    rows = Rows(np.zeros, lambda other: codes if other == j else 0 * codes)
    for effect in model.effects:
        if any(table.features == (j,) for table in effect.tables):
            for (role, *features), values in effect.transform(rows).items():
                if features == [j]:
                    columns[model.effects.indices[role, j]] = values
    *by_level, unseen, missing = evaluate(trees, columns).tolist()
    if schema.kinds[j] == ORDERED:  # only neighbours merge
        groups = np.split(codes[:-2], np.flatnonzero(np.diff(by_level)) + 1)
    else:
        order = np.argsort(by_level, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(np.take(by_level, order))) + 1)
    has_levels = len(trees) and schema.keeps_levels(j)
    groups = [group for group in groups if len(group) and has_levels]
    points = np.array([by_level[group[0]] for group in groups])
    listed = [[levels[code] for code in group.tolist()] for group in groups]
    spellings = schema.spellings(j)
    others = [[form for code in group for form in spellings.others(code)] for group in groups]
    by_code: dict[int, list[str]] = {}
    for key, code in spellings.exported_foldings.items():
        by_code.setdefault(code, []).append(key)
    foldings = [[key for code in group for key in by_code.get(code, ())] for group in groups]
    return Steps(
        points=points, missing=missing, cuts=np.zeros(0), levels=listed, other_spellings=others,
        foldings=foldings, unseen=unseen,
    )  # fmt: skip
