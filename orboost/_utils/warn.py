"""The one class of warning that orboost gives."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class DataWarning(UserWarning):
    """The data was accepted, but may not mean what you intend. The message names the way out."""


def warn(message: str) -> None:
    """On behalf of the first caller outside the package, so that Python shows it once a line."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)
