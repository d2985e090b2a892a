"""Pictures of a fitted model. Each function draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

import numpy as np

from ._inputs.columns import ORDERED, TIME
from ._inputs.features import Features
from ._inputs.labels import read_labels
from ._inputs.table import read_table
from ._utils.math import Array
from ._utils.optional import require

__all__ = [
    "calibration", "confusion_matrix", "feature_effect", "learning_curve", "margins", "potentials",
]  # fmt: skip

_matplotlib = require("matplotlib", "plot")
_MOST_TICKS = 20
_EFFECT_ROWS = 500


def _axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _text(value: Any) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(value).replace("$", r"\$")


def _tick(axis: Any, labels: Any) -> None:
    places = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    texts = [_text(labels[place]) for place in places]
    is_crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 45
    axis.set_ticks(list(places), texts, **({"rotation": 45, "ha": "right"} if is_crowded else {}))


def _colours(n: int) -> Array:
    return _matplotlib.colormaps["viridis"](np.linspace(0, 0.9, n))


def _true_ranks(model: Any, y: Any, n_rows: int) -> Array:
    ranks = read_labels(y).ranks(model.classes_)
    if len(ranks) != n_rows or not n_rows:
        raise ValueError(f"X has {n_rows} rows, and y has {len(ranks)} labels.")
    return ranks


def potentials(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Each row's potential by its true rank, with the thresholds."""
    potential = model.predict_potential(X)
    ranks = _true_ranks(model, y, len(potential))
    ax = _axes(ax, "potential (dashed: thresholds)", "true rank")
    heights = ranks + np.random.default_rng(0).uniform(-0.3, 0.3, len(ranks))
    ax.scatter(potential, heights, c=_colours(len(model.classes_))[ranks], s=8, alpha=0.5, lw=0)
    limits = ax.get_xlim()  # the threshold of an absent rank lies far outside
    for threshold in model.thresholds_:
        ax.axvline(threshold, color="0.3", linestyle="--", linewidth=1)
    ax.set_xlim(limits)
    _tick(ax.yaxis, model.classes_)
    return ax


def learning_curve(model: Any, *, ax: Any = None) -> Any:
    """The training loss, and the held-out loss if there is one, after each round."""
    if not hasattr(model, "staged_predict_potential"):
        raise TypeError(f"{type(model).__name__} has no rounds to plot. Use ORBoost or RankBoost.")
    history, ax = model.history_, _axes(ax, "round", "loss")
    for name, losses in history.items():
        label = "training" if name == "train_loss" else "held out"
        ax.plot(np.arange(1, len(losses) + 1), losses, label=label)
    ax.legend()
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The cumulative distribution of the normalised margins. Those up to zero are errors."""
    values = np.sort(model.margins(X, y), axis=None)
    ax = _axes(ax, "normalised margin", "share of margins up to this")
    ax.step(values, np.arange(1, len(values) + 1) / len(values), where="post")
    ax.axvline(0, color="0.3", linestyle="--", linewidth=1)
    return ax


def feature_effect(model: Any, X: Any, feature: int | str, *, ax: Any = None) -> Any:
    """The mean potential of X's rows as one feature, given by name or number, is varied."""
    fitted, table = model._model, read_table(X)
    schema, owner = fitted.schema, type(model).__name__
    j = schema.locate(feature, "feature")
    features = Features(table, schema, owner)
    if j in schema.levels:
        column = features.level_codes(j)
        column = column[column < len(schema.levels[j])]
    else:
        column = features.column(j)
        column = column[np.isfinite(column)]
    if not len(column) or any(text.feature == j for text in fitted.effects.texts):
        raise ValueError(f"X has no value of the feature {feature!r} that can be varied.")
    if j in schema.levels:
        grid = np.arange(
            len(schema.levels[j])
            if schema.kinds[j] == ORDERED
            else min(len(schema.levels[j]), _MOST_TICKS)
        )
    else:
        grid = np.unique(np.quantile(column, np.linspace(0.01, 0.99, 60), method="nearest"))
    rows = np.sort(np.random.default_rng(0).permutation(table.n_rows)[:_EFFECT_ROWS])
    some = Features(table.take(rows), schema, owner)
    effect = [
        fitted.ensemble.potential(fitted.effects.extend(some.with_value(j, value))).mean()
        for value in grid.astype(np.float64)
    ]
    ax = _axes(ax, _text(schema.names[j]) if schema.names else f"feature {j}", "mean potential")
    if j in schema.levels:
        ax.plot(grid, effect, "o")
        _tick(ax.xaxis, schema.levels[j][: len(grid)])
    else:
        ax.plot((grid * 1e6).astype("M8[us]") if schema.kinds[j] == TIME else grid, effect)
    return ax


def calibration(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Predicted against observed P(y <= k), for each k, in ten groups of rows."""
    chances = model.predict_cumulative_proba(X)
    ranks = _true_ranks(model, y, len(chances))
    ax = _axes(ax, "predicted probability", "observed share")
    ax.plot([0, 1], [0, 1], color="0.3", linestyle="--", linewidth=1)
    n_cuts = chances.shape[1]
    for k in range(0, n_cuts, -(-n_cuts // 10)):
        groups = np.array_split(np.argsort(chances[:, k]), min(10, len(ranks)))
        points = np.array([(chances[rows, k].mean(), (ranks[rows] <= k).mean()) for rows in groups])
        label = f"at most {_text(model.classes_[k])}"
        ax.plot(*points.T, "o-", markersize=4, color=_colours(n_cuts)[k], label=label)
    ax.legend()
    return ax


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """How many rows of each true rank were given each rank."""
    predicted, n = model._ranks_of(X), len(model.classes_)
    cells = _true_ranks(model, y, len(predicted)).astype(np.intp) * n + predicted
    counts = np.bincount(cells, minlength=n * n).reshape(n, n)
    ax = _axes(ax, "predicted rank", "true rank")
    ax.imshow(counts, cmap="Blues", vmin=0)
    if n <= _MOST_TICKS:
        for (true, given), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            ax.text(
                given, true, count, ha="center", va="center", color=colour, size=min(10, 110 / n)
            )
    _tick(ax.xaxis, model.classes_)
    _tick(ax.yaxis, model.classes_)
    return ax
