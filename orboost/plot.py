"""Pictures of a fitted model. Each function draws on `ax`, or on a new figure, and returns the axes.

The model may be the last step of a pipeline.
"""

from typing import Any

import numpy as np

from ._inputs.columns import ORDERED, TIME
from ._inputs.labels import true_ranks
from ._inputs.pairing import check_rows_pair_up
from ._inputs.weights import read_weights, relative_weights
from ._model.measures import calibration_points, confusion_counts
from ._utils.checks import check, one_of
from ._utils.display import printable, shortened
from ._utils.math import Array
from ._utils.optional import require
from ._utils.pipelines import last_step
from .inspection._effects import Dial, find_dial, sweep
from .inspection._models import estimator_in

__all__ = [
    "calibration", "confusion_matrix", "feature_effect", "learning_curve", "margins", "potentials",
]  # fmt: skip

_matplotlib = require("matplotlib", "plot")
_MOST_TICKS = 20
_NAME_WIDTH = 42  # characters
_LABEL_WIDTH = 21  # characters
_SCALES = {
    "potential": "mean potential",
    "log_odds": "log-odds of a higher rank",
    "proba": "probability",
    "mean_rank": "mean rank, counted from 0",
}


def _axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _text(value: Any, width: int = _NAME_WIDTH) -> str:
    """A user's text, short enough to leave room for the picture, and not read as mathematics."""
    return shortened(printable(value), width).replace("$", r"\$")


def _texts(labels: Any) -> list[str]:
    """Labels for ticks or a legend. If they are alike once shortened, each gets its number."""
    texts = [_text(label, _LABEL_WIDTH) for label in labels]
    if len(set(texts)) < len(set(map(str, labels))):
        return [f"{number}: {text}" for number, text in enumerate(texts, 1)]
    return texts


def _tick(axis: Any, labels: Any) -> None:
    indices = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    texts = _texts(labels)[:: indices.step]
    is_crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 45
    axis.set_ticks(list(indices), texts, **({"rotation": 45, "ha": "right"} if is_crowded else {}))


def _colours(n: int) -> Array:
    return _matplotlib.colormaps["viridis"](np.linspace(0, 0.9, n))


def potentials(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Each row's potential by its true rank, with the thresholds."""
    check_rows_pair_up(X=X, y=y)
    model, X = estimator_in(model, X, "predict_potential")
    potential = model.predict_potential(X)
    ranks = true_ranks(y, model.classes_, len(potential))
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
    """The training loss, and any held-out loss and eval_metric, after each round."""
    model, _ = last_step(model, None, "staged_predict_potential")
    if not hasattr(model, "staged_predict_potential"):
        raise TypeError(f"{type(model).__name__} has no rounds to plot. Use ORBoost or RankBoost.")
    history = model.history_
    ax = _axes(ax, "round", "loss")
    rounds = np.arange(1, len(history["train_loss"]) + 1)
    lines: list[Any] = []
    for name, label in [("train_loss", "training"), ("eval_loss", "held out")]:
        lines += ax.plot(rounds, history[name], label=label) if name in history else []
    if "eval_metric" in history:
        right = ax.twinx()
        metric = model._history.metric if hasattr(model, "_history") else "eval_metric"
        right.set_ylabel(metric)
        lines += right.plot(rounds, history["eval_metric"], color="C2", label=f"held-out {metric}")
    ax.legend(handles=lines)
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The cumulative distribution of the normalised margins. Those up to zero are errors."""
    check_rows_pair_up(X=X, y=y)
    model, X = estimator_in(model, X, "margins")
    values = np.sort(model.margins(X, y), axis=None)
    ax = _axes(ax, "normalised margin", "share of margins up to this")
    ax.step(values, np.arange(1, len(values) + 1) / len(values), where="post")
    ax.axvline(0, color="0.3", linestyle="--", linewidth=1)
    return ax


def feature_effect(
    model: Any, X: Any, feature: int | str, *, scale: str = "potential", ax: Any = None
) -> Any:
    """The mean prediction for X's rows as one feature, given by name or number, is varied.

    `scale` is "potential", or one of `inspection.effects`' "log_odds", "proba" and "mean_rank". Grey
    bars show where the rows lie.
    """
    check("scale", scale, one_of(*_SCALES))
    dial = find_dial(model, X, feature)
    swept = sweep(dial, _MOST_TICKS)
    ax = _axes(ax, _text(dial.name), _SCALES[scale])
    values = swept["value"]
    curves = swept[scale].reshape(len(swept["rows"]), -1)
    if dial.levels is not None:
        positions = np.arange(len(values))
        style = "o-" if dial.kind == ORDERED else "o"
        _tick(ax.xaxis, ["(missing)" if value is None else value for value in values])
    else:
        positions = values[~np.isnan(values)]
        style = "o-" if len(values) <= _MOST_TICKS else "-"
    if dial.levels is None and dial.kind != TIME:
        ax.locator_params("x", nbins=5)
    colours = _colours(curves.shape[1]) if scale == "proba" else ["C0"]
    lines = [ax.plot(positions, curve, style, markersize=4, color=colour)[0]
             for curve, colour in zip(curves[: len(positions)].T, colours, strict=True)]  # fmt: skip
    if scale == "proba":
        step = -(-len(lines) // 10)
        labels = estimator_in(model, X)[0].classes_
        ax.legend(
            lines[::step],
            [f" {text}" for text in _texts(labels)[::step]],  # or one that starts with _ is hidden
            loc="upper left",
            bbox_to_anchor=(1, 1),
            fontsize="small",
        )
    elif len(positions) < len(values):
        ax.legend([ax.axhline(curves[-1, 0], color="C0", linestyle=":")], ["missing"])
    _show_rows(ax, dial, positions, swept["rows"][: len(positions)])
    return ax


def _show_rows(ax: Any, dial: Dial, positions: Array, counts: Array) -> None:
    """Bars along the foot of the axes, which leave its limits alone."""
    positions = np.asarray(ax.convert_xunits(positions), np.float64)
    widths = 0.6
    if dial.levels is None and len(positions) > 1:
        widths = (positions[-1] - positions[0]) / 30
        if len(positions) > _MOST_TICKS:
            column = dial.column[np.isfinite(dial.column)]
            low, high = np.quantile(column, [0.01, 0.99])
            counts = np.histogram(column, 30, (low, high))[0]
            positions = positions[0] + widths * (np.arange(30) + 0.5)
    low, high = ax.get_ylim()
    heights = 0.14 * counts / max(counts.max(), 1)
    ax.bar(positions, heights, widths, color="0.82", transform=ax.get_xaxis_transform(), zorder=0)
    ax.set_ylim(low - 0.17 * (high - low), high)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])


def calibration(model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Any = None) -> Any:
    """Predicted against observed P(y <= k), for each k, in ten groups of rows."""
    check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
    model, X = estimator_in(model, X, "predict_cumulative_proba")
    probabilities = model.predict_cumulative_proba(X)
    ranks = true_ranks(y, model.classes_, len(probabilities))
    weights = relative_weights(sample_weight, len(ranks))
    ax = _axes(ax, "predicted probability", "observed share")
    ax.plot([0, 1], [0, 1], color="0.3", linestyle="--", linewidth=1)
    n_cuts = probabilities.shape[1]
    labels = _texts(model.classes_)
    for k in range(0, n_cuts, -(-n_cuts // 10)):
        points = calibration_points(probabilities[:, k], ranks <= k, weights)
        label = f"at most {labels[k]}"
        ax.plot(*points, "o-", markersize=4, color=_colours(n_cuts)[k], label=label)
    ax.legend(fontsize="small")
    return ax


def confusion_matrix(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Any = None
) -> Any:
    """How many rows of each true rank were given each rank."""
    check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
    model, X = estimator_in(model, X, "_ranks_of")  # a ReductionClassifier has ranks too
    predicted = model._ranks_of(X)
    n = len(model.classes_)
    ranks = true_ranks(y, model.classes_, len(predicted))
    counts = confusion_counts(ranks, predicted, read_weights(sample_weight, len(ranks)), n)
    ax = _axes(ax, "predicted rank", "true rank")
    ax.imshow(counts, cmap="Blues", vmin=0)
    if n <= _MOST_TICKS:
        for (true, given), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            text = f"{count:.0f}" if count >= 10 else f"{count:.2g}"
            ax.text(
                given, true, text, ha="center", va="center", color=colour, size=min(10, 110 / n)
            )
    _tick(ax.xaxis, model.classes_)
    _tick(ax.yaxis, model.classes_)
    return ax
