"""The one class of warning that orboost gives."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_given: ContextVar[set[str] | None] = ContextVar("given", default=None)


class DataWarning(UserWarning):
    """The result is right, but there is something in the data that you may want to know."""


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """Drop repeated warnings, in a call that reads the same rows many times."""
    token = _given.set(set() if (outer := _given.get()) is None else outer)
    try:
        yield
    finally:
        _given.reset(token)


def warn(message: str) -> None:
    """Warn on behalf of the first caller outside the package, so that Python shows it once a line."""
    if (given := _given.get()) is not None:
        if message in given:
            return
        given.add(message)
    level = 2
    frame = sys._getframe(1)
    inside = (_PACKAGE, contextlib.__file__)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inside):
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)
