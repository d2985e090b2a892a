"""Reading a fitted model: its columns, the effects of features and levels, a scorecard, and a report."""

from typing import Any as _Any

from ._columns import columns
from ._effects import effects
from ._levels import levels
from ._page import Report
from ._scorecard import Scorecard, scorecard

__all__ = ["Report", "Scorecard", "columns", "effects", "levels", "report", "scorecard"]


def report(model: _Any, X: _Any, y: _Any, *, sample_weight: _Any = None) -> Report:
    """A validation report: one self-contained HTML page. It needs the "plot" extra.

    Give it rows that the model has not seen. It shows itself in a notebook, and `save(path)` writes
    it. The model may be the last step of a pipeline.
    """
    from ._report import write_report

    return write_report(model, X, y, sample_weight)


# Pickles name these by their module.
for _public in (Report, Scorecard, columns, effects, levels, scorecard):
    _public.__module__ = __name__
