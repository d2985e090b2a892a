"""What a report says, section by section."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import plot
from .._inputs.labels import label_list, true_ranks
from .._inputs.pairing import check_rows_pair_up
from .._inputs.weights import read_weights
from .._model.column_notes import column_notes, plainest_last
from .._model.measures import Pairs
from .._training.data.weighing import as_observations
from .._utils.display import element, html_table
from .._utils.math import Array
from .._utils.optional import require
from .._version import __version__
from ._bootstrap import MEASURES, N_RESAMPLES, measures_with_intervals
from ._boundaries import boundaries
from ._drift import drift
from ._effects import NothingToVary
from ._errors import Sampling, read_groups
from ._models import estimator_in, feature_names
from ._one_score import LEAST_GAP, LEVEL, departures
from ._page import Report, figures, number
from ._rows import COVERAGE, ReportRows
from ._subgroups import subgroups

# The numbers of features that each section has.
_LISTED = 15
_DRAWN = 4
_TESTED = 100
_NAMED = 5
_DESCRIBED = 100
# So many rows may be training rows if their error is under this share of that on held-out rows.
_SUSPECT_RATIO = 0.7
_SUSPECT_ROWS = 100


def write_report(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    by: Any = None,
    reference: Any = None,
    remark: str = "",
) -> Report:
    check_rows_pair_up(X=X, y=y, sample_weight=sample_weight, groups=groups, by=by)
    estimator, seen = estimator_in(model, X)
    prediction = estimator._prediction(seen)
    fitted = estimator._model
    ranks = true_ranks(y, fitted.classes, len(prediction.potential))
    hashes = estimator._hashes(seen)
    counts, is_counted = as_observations(sample_weight, ranks, hashes, fitted.schema)
    rows = ReportRows(
        model=model, X=X, estimator=estimator, seen=seen, prediction=prediction, ranks=ranks,
        sampling=Sampling(counts, read_groups(groups, len(ranks)), is_counted),
        names=feature_names(model, fitted.schema), labels=label_list(fitted.classes),
    )  # fmt: skip
    weights = read_weights(sample_weight, len(ranks))
    sections = [
        _opening(rows, weights, hashes, remark),
        _measures(rows),
        _weights(rows, weights),
        _pictures(rows, y, weights),
        _by_rank(rows),
        boundaries(rows),
        () if by is None else subgroups(rows, by),
        () if reference is None else drift(rows, reference),
        _one_score(rows),
        _features(rows),
        _columns(rows),
    ]
    title = f"Validation report: {type(estimator).__name__}"
    return Report(title, (part for section in sections for part in section))


def _opening(rows: ReportRows, weights: Array | None, hashes: Array, remark: str) -> Iterator[str]:
    weighted = "" if weights is None else f", weighted, and worth {rows.weights.sum():,.0f}"
    yield element(
        "p",
        f"{len(rows.ranks):,} rows{weighted}; {len(rows.names):,} features; {len(rows.labels)} ranks. "
        f"The model is {textwrap.shorten(repr(rows.estimator), 400)}, in orboost {__version__}.",
    )
    yield element("p", f"{_checksum(rows.estimator)} {remark}".strip())
    notice = (
        "This report needs held-out rows, which the model has not seen: not in training, early "
        "stopping or recalibration. On its training rows, every figure here is too good."
    )
    fitted = rows.prediction.model
    if fitted.sketch is not None and fitted.sketch.recognises(hashes, rows.ranks):
        notice += " Many of these are such rows: the model recognises them."
    elif fitted.calibration.held_out is not None and len(rows.ranks) >= _SUSPECT_ROWS:
        then, now = (
            Pairs(ranks, fitted.thresholds.searchsorted(potentials, "right"), weights).mae()
            for potentials, ranks, weights in [
                fitted.calibration.held_out.cells(),
                (rows.prediction.potential, rows.ranks, rows.weights),
            ]
        )
        if now + 0.02 < _SUSPECT_RATIO * then:
            notice += " These may be such rows: the model does far better on them than on its own held-out ones."
    yield element("p", notice, "notice")


def _checksum(estimator: Any) -> str:
    try:
        return f"The model file's checksum is {estimator._checksum()}."
    except (
        AttributeError,
        TypeError,
        ValueError,
    ):  # a user's wrapper, or labels that no file holds
        return "This model cannot be saved as a file, so it has no checksum."


def _measures(rows: ReportRows) -> Iterator[str]:
    measured = measures_with_intervals(rows.prediction, rows.ranks, rows.sampling)
    lines = [
        (name, number(value), f"{number(low)} to {number(high)}", number(baseline))
        for name, (value, low, high, baseline) in zip(MEASURES.values(), measured, strict=True)
    ]
    how = "take the rows as independent"
    if (groups := rows.sampling.groups) is not None:
        how = f"keep each of the {len(np.unique(groups[rows.weights > 0])):,} groups whole"
    yield element("h2", "Metrics")
    yield html_table(["Measure", "Model", "95% interval", "Baseline"], lines)
    yield element(
        "p",
        "Distances are in ranks. Lower is better, but for kappa and the share within one rank. The "
        "constant baseline gives every row the median rank and the ranks' shares in these rows. The "
        f"intervals are from {N_RESAMPLES} bootstrap resamples, which {how}.",
    )


def _weights(rows: ReportRows, weights: Array | None) -> Iterator[str]:
    if weights is None or (weights[weights > 0] == 1).all() or rows.sampling.groups is not None:
        return
    if rows.sampling.is_counted:
        meaning = "counts: each row stands for that many separate observations"
    else:
        meaning = "survey or importance weights: each row is one observation"
    yield element("p", f"The weights were taken for {meaning}.")


def _image(description: str, draw: Callable[..., Any], height: float) -> tuple[str, str]:
    """Its text is left for the browser to draw, which has fonts for every script."""
    figure = require("matplotlib.figure", "plot").Figure((4.8, height), layout="constrained")
    file = io.BytesIO()
    style = {"svg.fonttype": "none", "svg.hashsalt": "orboost"}
    with require("matplotlib", "plot").rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support")
        draw(ax=figure.subplots())
        figure.savefig(file, format="svg", metadata={"Date": None})
    return description, base64.b64encode(file.getvalue()).decode()


def _pictures(rows: ReportRows, y: Any, weights: Array | None) -> Iterator[str]:
    yield element("h2", "Confusion matrix and calibration")
    yield figures(
        _image(name, partial(draw, rows.estimator, rows.seen, y, sample_weight=weights), 4.2)
        for name, draw in [
            ("Confusion matrix", plot.confusion_matrix),
            ("Calibration", plot.calibration),
        ]
    )
    yield element("p", "If the probabilities are calibrated, each curve follows the dashed line.")


def _by_rank(rows: ReportRows) -> Iterator[str]:
    prediction = rows.prediction
    ranks = rows.ranks
    n_ranks = len(rows.labels)
    columns = {"MAE": np.abs(prediction.ranks() - ranks)}
    for name, by_rank in [("Coverage", False), ("With by_rank", True)]:
        if not by_rank or prediction.model.calibration.held_out is not None:
            columns[name] = rows.are_covered(by_rank)
    totals = np.bincount(ranks, rows.weights, n_ranks)
    counts = np.bincount(ranks, minlength=n_ranks)
    cells = []
    for name, values in columns.items():
        sums = np.bincount(ranks, rows.weights * values, n_ranks)
        means = np.append(sums / np.where(totals, totals, np.nan), sums.sum() / totals.sum())
        cells.append([number(mean, ".3f" if name == "MAE" else ".0%") for mean in means])
    sizes = [f"{n:,}" for n in (*counts, len(ranks))]
    yield element("h2", "Error and coverage by rank")
    yield html_table(
        ["True rank", "Rows", *columns],
        zip([*rows.labels, "All ranks"], sizes, *cells, strict=True),
    )
    yield element(
        "p",
        f"Coverage is the share of rows whose {COVERAGE:.0%} interval holds their true rank. It is "
        "promised over all the rows, and a rare rank may get much less. "
        "predict_interval(X, by_rank=True) promises it for each rank, with wider intervals.",
    )


def _one_score(rows: ReportRows) -> Iterator[str]:
    yield element("h2", "Is one score enough?")
    if len(rows.labels) == 2:
        yield element("p", "Yes: with two ranks, one score always is.")
        return
    tested = np.argsort(-rows.estimator.feature_importances_, kind="stable")[:_TESTED].tolist()
    features = rows.estimator._features(rows.seen)
    cumulative = rows.prediction.cumulative()
    tests = departures(features, tested, cumulative, rows.ranks, rows.weights)
    varies = rows.prediction.shifts is not None
    if tests is None:
        yield element("p", "These rows are too few, or too surely predicted, to tell.")
    elif not tests and varies:
        yield element(
            "p", "This model has varying_thresholds, and these rows show nothing that it misses."
        )
    elif not tests:
        yield element(
            "p",
            "These rows show no sign against it, so varying_thresholds=True should change little.",
        )
    else:
        advice = "This model has varying_thresholds, but they do not capture it all."
        advice = advice if varies else "Try ORBoostCV(varying_thresholds=True)."
        yield element(
            "p", f"No: these features move some boundaries more than others. {advice}", "notice"
        )
        lines = [
            (rows.names[test.feature], f"{rows.labels[test.boundary]} | {rows.labels[test.boundary + 1]}",
             f"{test.gap:.0%}", f"{test.p_value:.1g}" if test.p_value >= 1e-6 else "< 1e-06")
            for test in tests[:_NAMED]
        ]  # fmt: skip
        yield html_table(["Feature", "Boundary", "Gap", "p-value"], lines)
    yield element(
        "p",
        "One score moves the odds of passing every boundary alike (proportional odds). Each feature is "
        "cut into parts, and the gap is how far one part's share of rows below a boundary strays from "
        f"what such a move allows. A feature is named if that is {LEAST_GAP:.0%} or more, with p under "
        f"{LEVEL} after allowing for all the tests.",
    )


def _features(rows: ReportRows) -> Iterator[str]:
    shares = rows.estimator.feature_importances_
    main = [j for j in np.argsort(-shares, kind="stable")[:_LISTED].tolist() if shares[j] >= 0.0005]
    yield element("h2", "Main features and their effects")
    yield html_table(["Feature", "Importance"], [(rows.names[j], f"{shares[j]:.1%}") for j in main])
    yield element(
        "p",
        "Importance is a feature's share of the variance of the score's terms. An effect is the mean "
        "prediction when every row is given one value, without weights. Grey bars show where the rows lie.",
    )
    for j in main[:_DRAWN]:
        name = rows.names[j]
        feature = j if rows.seen is rows.X else rows.names[j]
        yield element("h3", name)
        try:
            draw = partial(plot.feature_effect, rows.model, rows.X, feature)
            yield figures(
                _image(f"The effect of {name} on {what}", partial(draw, scale=scale), 3.2)
                for scale, what in [
                    ("log_odds", "the log-odds"),
                    ("proba", "each rank's probability"),
                ]
            )
        except NothingToVary as error:
            yield element("p", error)


def _columns(rows: ReportRows) -> Iterator[str]:
    by_column = column_notes(rows.estimator._settled)
    shown = plainest_last(by_column, _DESCRIBED)
    yield element("h2", "How each column was read")
    lines = [(rows.names[j], *by_column[j]) for j in shown]
    yield html_table(["Column", "Read as", "Why"], lines, "words")
    if n_more := len(by_column) - len(shown):
        yield element("p", f"inspection.columns(model) lists {n_more:,} more.")
