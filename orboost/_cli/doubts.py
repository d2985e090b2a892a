"""A warning of categories that differ only in their spelling."""

from typing import Any

import numpy as np

from .._inputs.schema import FEW_LEVELS
from .._utils.warn import warn

_MOST_TEXTS = 2000  # distinct ones; a column with more holds names or prose


def warn_of_spellings(name: str, values: Any) -> None:
    if not isinstance(values, np.ndarray) or values.dtype != object:
        return
    texts = sorted({value for value in values if isinstance(value, str)})
    is_prose = len(texts) > FEW_LEVELS and sum(text.count(" ") for text in texts) >= 2 * len(texts)
    if is_prose or len(texts) > _MOST_TEXTS:
        return
    firsts: dict[str, str] = {}
    for text in texts:
        if (first := firsts.setdefault(text.casefold().rstrip("."), text)) != text:
            warn(
                f"Column {name!r} holds {first!r} and {text!r}, read as two categories. If they are "
                "one, spell them alike."
            )
            return
