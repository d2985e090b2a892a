"""How each column was read."""

from typing import Any

from .._inputs.columns import object_array
from .._model.column_notes import column_notes
from .._utils.math import Array
from ._models import estimator_in, feature_names


def columns(model: Any) -> dict[str, Array]:
    """How a fitted model reads each column, and why. The result is a dict of arrays:

    - "feature": the column's name.
    - "read_as": "number", "time", "ordered", "category", "levels", "tags", "prose" or "ignored".
    - "note": the reason, with any second reading.

    For a pipeline, the columns are those that its last step sees.
    """
    fitted = estimator_in(model, None)[0]._settled
    read_as, notes = zip(*column_notes(fitted), strict=True)
    return {
        "feature": object_array(feature_names(model, fitted.schema)),
        "read_as": object_array(read_as),
        "note": object_array(notes),
    }
