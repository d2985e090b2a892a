"""Reading a model: its columns, effects and words, a scorecard, a report, and a treatment's effect."""

from typing import Any as _Any

from ._columns import columns
from ._drift import drift
from ._effects import effects
from ._levels import levels
from ._page import Report
from ._scorecard import Scorecard, scorecard

__all__ = [
    "Report", "Scorecard", "columns", "drift", "effects", "levels", "report", "scorecard",
    "treatment_effect", "words",
]  # fmt: skip


def report(
    model: _Any,
    X: _Any,
    y: _Any = None,
    *,
    sample_weight: _Any = None,
    groups: _Any = None,
    by: _Any = None,
    reference: _Any = None,
) -> Report:
    """A validation report: one self-contained HTML page. It needs the "plot" extra.

    Give it rows that the model has not seen. It shows itself in a notebook, `save(path)` writes
    it, and `to_dict()` gives its figures. The model may be the last step of a pipeline.

    `groups` has a value for each row, and the intervals keep the rows of a group together. `by` is a
    column's name or a value for each row, and adds a table by subgroup. `reference` is earlier rows,
    with X's columns, against which drift is measured. Without `y`, the page shows that drift alone.
    """
    from ._report import write_report

    return write_report(
        model, X, y, sample_weight=sample_weight, groups=groups, by=by, reference=reference
    )


def treatment_effect(
    estimator: _Any,
    X: _Any,
    y: _Any,
    feature: int | str,
    *,
    groups: _Any = None,
    sample_weight: _Any = None,
) -> dict[str, tuple[float, float, float]]:
    """The effect of a feature of two values: its higher against its lower, averaged over the rows.

    Copies of the estimator are fitted on folds of these rows, so it need not be fitted. Each result
    is (estimate, low, high), at 95%:

    - "mean_rank": the difference in the mean rank.
    - "win_probability": the probability that a row under the higher value outranks one under the lower.
      A tie counts half.
    - "log_odds": the log odds ratio of a higher rank, averaged over the boundaries.

    The effect is causal only if X holds everything that influences both the arm and the rank, and nothing that
    came after the treatment. `groups` are clusters of rows that are not independent. Weights are
    read as in a fit.
    """
    from .. import ORBoostCV
    from ._treatment import estimate_effect

    return estimate_effect((estimator, X, y), feature, groups, sample_weight, ORBoostCV())


def words(model: _Any, X: _Any, feature: int | str) -> list[list[tuple[str | None, float]]]:
    """Which words of a column of prose or tags moved each row's potential.

    Each row gets a list of (word or pair as written, contribution), the largest in size first. Last
    comes (None, the rest), which holds the text's length and what any text adds. They sum to the
    column's entry in `predict_contributions`.
    """
    from ._words import words_by_row

    return words_by_row(model, X, feature)


# Pickles name these by their module.
for _public in (Report, Scorecard, columns, drift, effects, levels, scorecard):
    _public.__module__ = __name__
