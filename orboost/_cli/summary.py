"""What `orboost fit` prints: how each column was read, and how the model did on held-out rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from .. import ORBoostCV
from .._inputs.columns import read_column
from .._inputs.schema import shortlist
from .._inputs.weights import effective_size, relative_weights
from .._model.column_notes import column_notes
from .._model.measures import Pairs
from .._utils.display import printable
from .._utils.math import Array, quantile_indices
from .holdout import Holdout
from .messages import flag_for
from .training_rows import TrainingRows

_MOST_ALIKE = 10  # columns that are read alike; more are folded into one line
_NAME_WIDTH = 30  # a longer name gets a line to itself
_MAIN_FEATURES = 5
_LEAK = 0.1  # of the median's error, that is left by a column which gives the label away


def summary(
    tested: ORBoostCV, final: ORBoostCV, data: TrainingRows, ranks: Array, split: Holdout
) -> list[str]:
    X, _, weights, _ = data.take(split.test)
    prediction = tested._prediction(X)
    true = ranks[split.test.rows]
    pairs = Pairs(true, prediction.ranks(), relative_weights(weights, len(true)))
    earlier = relative_weights(split.train.weights, len(split.train.rows))
    median_errors = np.abs(
        true - quantile_indices(np.bincount(ranks[split.train.rows], earlier), 0.5)
    )
    gains = median_errors - pairs.distances
    # A gain within one standard error is luck.
    is_better = pairs.mean(gains) > np.sqrt(gains.var() / effective_size(pairs.weights))
    lines = [""]
    if not is_better:
        lines += [
            "On the held-out rows, the model is no better than always giving the median rank.",
            "",
        ]
    if leaks := [
        name for name in X if _error_by(data, name, ranks, split) < _LEAK * median_errors.mean()
    ]:
        lines += [f"One column alone all but gives the label away: {shortlist(leaks)}.",
                  "If it is not known before the label is, it is a leak. Leave it out with --ignore.", ""]  # fmt: skip
    lines += [
        *_columns(final, data),
        "",
        f"Trained on {len(split.train.rows)} rows and tested on {len(true)}.",
    ]
    lines.append("Ranks: " + " < ".join(map(str, tested.classes_)))
    low, high = prediction.intervals(0.9, False).T
    scores = {
        "mean absolute error": pairs.mae(),
        "  of always the median": pairs.mean(median_errors),
        "error rate": pairs.error_rate(),
        "quadratic weighted kappa": pairs.qwk(),
        "inside the 90% interval": pairs.mean((low <= true) & (true <= high)),
    }
    lines += [f"{name:26}{value:6.3f}" for name, value in scores.items()]
    shares = sorted(zip(X, tested.feature_importances_, strict=True), key=lambda pair: -pair[1])
    if is_better:
        lines.append(
            "Most important: " + ", ".join(f"{n} {s:.0%}" for n, s in shares[:_MAIN_FEATURES])
        )
    return list(map(printable, lines))


def _error_by(data: TrainingRows, name: str, ranks: Array, split: Holdout) -> float:
    """The error of giving each held-out row the rank of the training row next to it in one column."""
    column = read_column(data.X[name], name)
    values = column.data if isinstance(column.data, np.ndarray) else column.data.codes
    train = split.train.rows[np.argsort(values[split.train.rows], kind="stable")]
    starts, ends = (
        values[train].searchsorted(values[split.test.rows], side) for side in ("left", "right")
    )
    if not isinstance(column.data, np.ndarray) and np.mean(starts == ends) > _LEAK:
        return np.inf  # the codes of new categories follow the file's order, and say nothing
    nearest = train[np.minimum((starts + ends) // 2, len(train) - 1)]
    return float(np.abs(ranks[nearest] - ranks[split.test.rows]).mean())


def _columns(model: ORBoostCV, data: TrainingRows) -> Iterator[str]:
    lines = [("Column", "Read as", "Why")]
    for name, (read_as, why) in zip(data.X, column_notes(model._settled, flag_for), strict=True):
        form = re.sub(r"decimal point(, )?|(, )?years from \d+", "", data.forms.get(name, ""))
        lines.append((name, read_as, f"{why} Their form: {form}." if form else why))
    lines += [(name, "left out", f"It is {why}.") for name, why in data.left_out.items()]
    for note, n in Counter(line[1:] for line in lines).items():
        if n > _MOST_ALIKE and note[0] in ("number", "left out"):
            first, *_, last = (line[0] for line in lines if line[1:] == note)
            lines = [line for line in lines if line[1:] != note]
            lines.append(
                (
                    f"{n:,} columns",
                    note[0],
                    f"Each{note[1].removeprefix('It')} The first is {first}, and the last {last}.",
                )
            )
    width = max(_width(name) for name, _, _ in lines if _width(name) <= _NAME_WIDTH)
    for name, read_as, why in lines:
        yield from [name] * (_width(name) > width)
        start = " " * width if _width(name) > width else name + " " * (width - _width(name))
        yield f"{start}  {read_as:8}  {why}"


def _width(text: str) -> int:
    """On a terminal, where a Chinese character takes two cells."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
