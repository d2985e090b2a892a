"""An additive model as a table of points."""

import itertools
from typing import Any

import numpy as np

from .._estimators.base import ThresholdedEnsemble
from .._inputs.columns import DURATION, TIME, object_array
from .._inputs.features import Features
from .._inputs.labels import label_list
from .._inputs.schema import PARSED, shortlist
from .._model.model import Model
from .._utils.display import element, html_table
from .._utils.math import Array
from .._utils.pipelines import best_of
from .._utils.warn import warn
from ._dialects import dialect_named, time_text
from ._models import feature_names
from ._sql import select
from ._steps import Steps, as_steps, reachable_ranks


class Scorecard:
    """A row's potential is `base` plus the points of its bin of each feature.

    Attributes
    ----------
    table : dict of arrays
        "feature", "bin" and "points", which a data frame's constructor takes as it is. If the card was
        made with rows, also each bin's "share" of them.
    base : float
    thresholds : ndarray of shape (K - 1,)
        A row's rank is the number of them that its potential has reached.
    """

    table: dict[str, Array]
    base: float
    thresholds: Array

    def __init__(self, estimator: ThresholdedEnsemble) -> None:
        model: Model = estimator._settled
        self._estimator = estimator._with_model(model)  # a later fit does not reach this copy
        self.base, by_feature = as_steps(model)
        self.thresholds = model.thresholds.copy()
        self._notice = _notice(model, reachable_ranks(self.base, by_feature, model.thresholds))
        names = feature_names(None, model.schema)
        kinds = model.schema.kinds
        self._features = list(zip(by_feature, names, kinds, strict=True))
        rows = [(name, *row) for steps, name, kind in self._features for row in _rows(steps, kind)]
        features, bins, points = zip(*rows, strict=True)
        self.table = {
            "feature": object_array(features),
            "bin": object_array(bins),
            "points": np.array(points),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return scorecard, (self._estimator,), {"table": self.table}

    def _count(self, X: Any) -> None:
        """Add each bin's share of these rows to the table."""
        features = self._estimator._features(X)
        if not features.n_rows:
            raise ValueError("X has no rows, so the bins have no shares.")
        counts = [_counts(steps, features, j) for j, (steps, _, _) in enumerate(self._features)]
        self.table["share"] = np.concatenate(counts) / features.n_rows

    def to_sql(self, table: str | tuple[str, ...], *, dialect: str | None = None) -> str:
        """A SELECT of each row's label, then its potential, then the table's own columns.

        `table` is a name, or a tuple such as ``("schema", "name")``. Its columns have the features'
        names, or x0, x1, ... if those had none.

        `dialect` is "sqlite", "duckdb", "postgres", "mysql", "spark", "databricks", "tsql", "bigquery",
        "snowflake" or "trino", and needs the "sql" extra. With None, the query is one that both SQLite and DuckDB run.
        """
        used = [feature for feature in self._features if _matters(feature[0])]
        schema = self._estimator._schema
        for j, (steps, name, kind) in enumerate(self._features):
            if schema.has(j, PARSED) and _matters(steps):
                raise ValueError(
                    f"Column {name!r} held its {kind}s as text, which databases do not parse alike. "
                    f"Convert it to {kind}s, in the table too, and refit."
                )
        labels = label_list(self._estimator.classes_)
        return select(dialect_named(dialect), table, self.base, used, self.thresholds, labels)

    def _lines(self) -> list[list[str]]:
        """The cells to show: a feature, a bin, its points and any share."""
        labels = label_list(self._estimator.classes_)
        bins = [
            [feature, bin, f"{points:+.3f}", *(f"{share:.1%}" for share in shares)]
            for feature, bin, points, *shares in zip(*self.table.values(), strict=True)
        ]
        starts = zip(labels[1:], self.thresholds, strict=True)
        cuts = [["threshold", f"{label} from", f"{cut:+.3f}"] for label, cut in starts]
        return [["base", "", f"{self.base:+.3f}"], *bins, *cuts]

    def __repr__(self) -> str:
        lines = self._lines()
        first, second = (min(max(len(line[i]) for line in lines), 40) for i in (0, 1))
        rows = [
            f"{a:<{first}}  {b:<{second}}" + "".join(f"  {figure:>8}" for figure in figures)
            for a, b, *figures in lines
        ]
        return "\n".join([*rows, self._notice]).rstrip()

    def _repr_html_(self) -> str:
        table = html_table(list(self.table), self._lines())
        return table + (element("p", self._notice) if self._notice else "")


def scorecard(model: Any, X: Any = None) -> Scorecard:
    """One short table of points for each feature of an additive model, and the same as SQL.

    Fit it with ``interaction_cst="no_interactions"``. `max_bins` bounds a numeric feature's rows, and
    `min_samples_leaf` raises the least weight of a bin. Neighbours with equal points are merged.
    With X, the table also has each bin's share of its rows.
    """
    model = best_of(model)
    if not isinstance(model, ThresholdedEnsemble):
        raise TypeError(
            f"scorecard takes an ORBoost, RankBoost or ORBoostCV, not {type(model).__name__}. For a "
            "pipeline, pass its last step; the tables are then of the columns that this step sees."
        )
    card = Scorecard(model)
    if X is not None:
        card._count(X)
    if card._notice:
        warn(card._notice)
    return card


def _notice(model: Model, is_reachable: Array) -> str:
    """Say which ranks the card does not give, if there are any."""
    is_given = is_reachable
    if (held_out := model.calibration.held_out) is not None:
        ranks = model.thresholds.searchsorted(held_out.cells()[0], "right")
        is_given = np.bincount(ranks, minlength=len(model.classes)) > 0
    faults = [
        words.format(shortlist(label_list(model.classes[is_absent])))
        for words, is_absent in [
            ("never gives the ranks {}", ~is_reachable),
            ("gave the ranks {} to none of the held-out rows", is_reachable & ~is_given),
        ]
        if is_absent.any()
    ]
    if not faults:
        return ""
    return (
        f"This card {', and '.join(faults)}. A rare rank is seldom any row's best guess. If it must "
        'be given, pass cost="qwk", a cost matrix or class_weight="balanced".'
    )


def _matters(steps: Steps) -> bool:
    return bool(steps.missing or steps.points.any())


def _counts(steps: Steps, features: Features, j: int) -> Array:
    """The rows in each of a feature's bins, in the order of `_rows`."""
    if not _matters(steps):
        return np.array([features.n_rows])
    n = len(steps.points)
    if steps.levels is None:
        values = features.column(j).astype(np.float64)
        bins = np.where(np.isnan(values), n, steps.cuts.searchsorted(values))
        return np.bincount(bins, minlength=n + 1)
    missing = n if steps.unseen == steps.missing else n + 1
    by_code = np.append(np.full(features.schema.unseen_code(j) + 1, n), missing)
    for place, levels in enumerate(steps.levels):
        by_code[[features.schema.codes[j][level] for level in levels]] = place
    return np.bincount(by_code[features.level_codes(j)], minlength=missing + 1)


def _rows(steps: Steps, kind: str | None) -> list[tuple[str, float]]:
    if not _matters(steps):
        return [("any value, or missing", 0.0)]
    if steps.levels is not None:
        bins = [
            ", ".join(f'"{v}"' if isinstance(v, str) else str(v) for v in levels)
            for levels in steps.levels
        ]
        others = [("unseen", steps.unseen), ("missing", steps.missing)]
        if steps.unseen == steps.missing:
            others = [("missing or unseen", steps.missing)]
        return [*zip(bins, steps.points.tolist(), strict=True), *others]
    unit = " s" if kind == DURATION else ""
    cuts = [
        time_text(cut) if kind == TIME else repr(cut).removesuffix(".0") + unit
        for cut in steps.cuts.tolist()
    ]
    bins = ["any value"]
    if cuts:
        bins = [
            f"<= {cuts[0]}",
            *(f"({a}, {b}]" for a, b in itertools.pairwise(cuts)),
            f"> {cuts[-1]}",
        ]
    return [*zip(bins, steps.points.tolist(), strict=True), ("missing", steps.missing)]
