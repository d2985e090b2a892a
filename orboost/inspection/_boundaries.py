"""A report's table of how well the model orders the rows, at each boundary between ranks."""

import numpy as np

from .._model.measures import Pairs
from .._utils.display import element, html_table
from .._utils.math import Array, log, logistic
from ._errors import Sampling
from ._page import Section, by_column, number, span
from ._rows import ReportRows


def boundaries(rows: ReportRows) -> Section:
    prediction = rows.prediction
    lines = []
    indices = np.unique(prediction.potential, return_inverse=True)[1]
    at_most = None if prediction.shifts is None else prediction.cumulative()
    for k in range(len(rows.labels) - 1):
        if at_most is not None:
            indices = np.unique(-at_most[:, k], return_inverse=True)[1]
        area, low, high = _area(indices, rows.ranks > k, rows.sampling)
        lines.append((f"{rows.labels[k]} | {rows.labels[k + 1]}", area, low, high, 2 * area - 1))
    yield {"boundaries": by_column(["boundary", "concordance", "low", "high", "gini"], lines)}
    overall = Pairs(rows.ranks, prediction.potential, rows.weights).concordance()
    lines.append(("All pairs of ranks", overall, np.nan, np.nan, 2 * overall - 1))
    cells = [
        (name, number(area), span(low, high), number(gini)) for name, area, low, high, gini in lines
    ]
    yield element("h2", "Concordance and Gini at each boundary")
    yield html_table(["Boundary", "Concordance", "95% interval", "Gini"], cells)
    yield element(
        "p",
        "Concordance is the chance that a row above the boundary is scored higher than a row below "
        "it, which is the area under the ROC curve. Gini is twice that, less 1.",
    )


def _area(indices: Array, is_above: Array, sampling: Sampling) -> tuple[float, float, float]:
    """The area under the ROC curve of scores given by their order, and DeLong's interval for it."""
    below, above = (np.bincount(indices, sampling.weights * side) for side in (~is_above, is_above))
    if not (below.any() and above.any()):
        return np.nan, np.nan, np.nan
    share = sampling.mean(is_above)
    beats = (np.cumsum(below) - below / 2) / below.sum()  # the share of the lower rows
    beaten_by = 1 - (np.cumsum(above) - above / 2) / above.sum()  # and of the higher
    area = float((above * beats).sum() / above.sum())
    if not 1e-9 < area < 1 - 1e-9 or min(is_above.sum(), (~is_above).sum()) < 2:
        return area, np.nan, np.nan
    influences = np.where(
        is_above, (beats[indices] - area) / share, (beaten_by[indices] - area) / (1 - share)
    )
    reach = sampling.half_width(influences) / (area * (1 - area))  # in log-odds, to stay under 1
    if np.isnan(reach):
        return area, np.nan, np.nan
    low, high = logistic(log(area / (1 - area)) + np.array([-reach, reach])).tolist()
    return area, low, high
