"""What a report says, section by section."""

import base64
import io
import itertools
import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import plot
from .._inputs.labels import label_list, true_ranks
from .._inputs.pairing import check_rows_pair_up
from .._inputs.weights import read_weights, relative_weights
from .._model.column_notes import column_notes, plainest_last
from .._model.measures import Pairs, calibration_points, confusion_counts
from .._training.data.weighing import as_observations
from .._utils.display import element, html_table
from .._utils.math import Array
from .._utils.optional import require
from .._version import __version__
from ._bootstrap import MEASURES, N_RESAMPLES, OF_ORDER, measures_of_order, measures_with_intervals
from ._boundaries import boundaries
from ._drift import drift_section
from ._effects import NothingToVary, effects
from ._errors import Sampling, read_groups
from ._models import estimator_in, feature_names
from ._one_score import LEAST_GAP, LEVEL, departures
from ._page import Report, Section, by_column, figures, number, span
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
_KEYS = {"MAE": "mae", "Coverage": "coverage", "With by_rank": "coverage_by_rank"}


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
    if y is None:
        if reference is None or any(one is not None for one in (sample_weight, groups, by)):
            raise ValueError(
                "Without labels, a report shows drift alone. It needs a reference, and takes "
                "no weights, groups or subgroups."
            )
        opening: list[Any] = [
            element("p", _checksum(estimator)),
            {"rows": estimator._features(seen).n_rows},
        ]
        parts = itertools.chain(opening, drift_section(model, X, reference))
        return Report(f"Drift report: {type(estimator).__name__}", parts)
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
        () if reference is None else drift_section(model, X, reference, rows.weights > 0),
        _one_score(rows),
        _features(rows),
        _columns(rows),
    ]
    title = f"Validation report: {type(estimator).__name__}"
    return Report(title, (part for section in sections for part in section))


def _opening(rows: ReportRows, weights: Array | None, hashes: Array, remark: str) -> Section:
    weighted = "" if weights is None else f", weighted, and worth {rows.weights.sum():,.0f}"
    yield element(
        "p",
        f"{len(rows.ranks):,} rows{weighted}; {len(rows.names):,} features; {len(rows.labels)} ranks. "
        f"The model is {textwrap.shorten(repr(rows.estimator), 400)}, in orboost {__version__}.",
    )
    yield {
        "rows": len(rows.ranks),
        "weight": rows.weights.sum(),
        "features": len(rows.names),
        "ranks": rows.labels,
    }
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


def _measures(rows: ReportRows) -> Section:
    measured = measures_with_intervals(rows.prediction, rows.ranks, rows.sampling)
    by_name = dict(zip(MEASURES, measured, strict=True))
    by_name |= measures_of_order(rows.prediction.potential, rows.ranks, rows.sampling)
    yield {"metrics": {name: four[:3] for name, four in by_name.items()}}
    yield {"baseline": {name: four[3] for name, four in by_name.items()}}
    lines = [
        ((MEASURES | OF_ORDER)[name], number(value), span(low, high), number(baseline))
        for name, (value, low, high, baseline) in by_name.items()
    ]
    how = "take the rows as independent"
    if (groups := rows.sampling.groups) is not None:
        how = f"keep each of the {len(np.unique(groups[rows.weights > 0])):,} groups whole"
    yield element("h2", "Metrics")
    yield html_table(["Measure", "Model", "95% interval", "Baseline"], lines)
    yield element(
        "p",
        "Distances are counted in ranks. Higher is better for kappa, the share within one rank, "
        "concordance and NDCG, and lower is better for the rest. The baseline gives every row the "
        "median rank, with the ranks' shares in these rows as its probabilities. The intervals "
        f"{how}. Those of concordance and NDCG are normal approximations, and the others come from "
        f"{N_RESAMPLES} bootstrap resamples.",
    )


def _weights(rows: ReportRows, weights: Array | None) -> Section:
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


def _pictures(rows: ReportRows, y: Any, weights: Array | None) -> Section:
    n_ranks = len(rows.labels)
    shares = relative_weights(weights, len(rows.ranks))
    curves = [
        calibration_points(p, rows.ranks <= k, shares)
        for k, p in enumerate(rows.prediction.cumulative().T)
    ]
    yield {
        "confusion_matrix": confusion_counts(rows.ranks, rows.prediction.ranks(), weights, n_ranks)
    }
    yield {"calibration": by_column(["predicted", "observed"], curves)}
    yield element("h2", "Confusion matrix and calibration")
    yield figures(
        _image(name, partial(draw, rows.estimator, rows.seen, y, sample_weight=weights), 4.2)
        for name, draw in [
            ("Confusion matrix", plot.confusion_matrix),
            ("Calibration", plot.calibration),
        ]
    )
    yield element("p", "If the probabilities are calibrated, each curve follows the dashed line.")


def _by_rank(rows: ReportRows) -> Section:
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
    table = {"rank": [*rows.labels, None], "rows": [*counts, len(ranks)]}
    for name, values in columns.items():
        sums = np.bincount(ranks, rows.weights * values, n_ranks)
        means = np.append(sums / np.where(totals, totals, np.nan), sums.sum() / totals.sum())
        table[_KEYS[name]] = list(means)
        cells.append([number(mean, ".3f" if name == "MAE" else ".0%") for mean in means])
    sizes = [f"{n:,}" for n in table["rows"]]
    yield {"by_rank": table}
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


def _one_score(rows: ReportRows) -> Section:
    yield element("h2", "Is one score enough?")
    if len(rows.labels) == 2:
        yield element("p", "Yes: with two ranks, one score always is.")
        return
    tested = np.argsort(-rows.estimator.feature_importances_, kind="stable")[:_TESTED].tolist()
    features = rows.estimator._features(rows.seen)
    cumulative = rows.prediction.cumulative()
    tests = departures(features, tested, cumulative, rows.ranks, rows.weights)
    found = [
        (
            rows.names[test.feature],
            f"{rows.labels[test.boundary]} | {rows.labels[test.boundary + 1]}",
            test.gap,
            test.p_value,
        )
        for test in tests or ()
    ]
    yield {"departures": by_column(["feature", "boundary", "gap", "p_value"], found)}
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
            (name, boundary, f"{gap:.0%}", f"{p_value:.1g}" if p_value >= 1e-6 else "< 1e-06")
            for name, boundary, gap, p_value in found[:_NAMED]
        ]
        yield html_table(["Feature", "Boundary", "Gap", "p-value"], lines)
    yield element(
        "p",
        "One score moves the odds of passing every boundary alike (proportional odds). Each feature is "
        "cut into parts, and the gap is how far one part's share of rows below a boundary strays from "
        f"what such a move allows. A feature is named if that is {LEAST_GAP:.0%} or more, with p under "
        f"{LEVEL} after allowing for all the tests.",
    )


def _features(rows: ReportRows) -> Section:
    shares = rows.estimator.feature_importances_
    main = [j for j in np.argsort(-shares, kind="stable")[:_LISTED].tolist() if shares[j] >= 0.0005]
    yield {"importances": {"feature": [rows.names[j] for j in main], "importance": shares[main]}}
    yield element("h2", "Main features and their effects")
    yield html_table(["Feature", "Importance"], [(rows.names[j], f"{shares[j]:.1%}") for j in main])
    yield element(
        "p",
        "Importance is a feature's share of the variance of the score's terms. An effect is the mean "
        "prediction when every row is given one value, without weights. Grey bars show where the rows lie.",
    )
    curves = {}
    for j in main[:_DRAWN]:
        name = rows.names[j]
        feature = j if rows.seen is rows.X else rows.names[j]
        yield element("h3", name)
        try:
            curves[name] = effects(rows.model, rows.X, feature)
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
    yield {"effects": curves}


def _columns(rows: ReportRows) -> Section:
    notes = column_notes(rows.estimator._settled)
    lines = [(rows.names[j], *notes[j]) for j in plainest_last(notes, _DESCRIBED)]
    yield {"columns": by_column(["feature", "read_as", "note"], lines)}
    yield element("h2", "How each column was read")
    yield html_table(["Column", "Read as", "Why"], lines, "words")
    if n_more := len(notes) - len(lines):
        yield element("p", f"inspection.columns(model) lists {n_more:,} more.")
