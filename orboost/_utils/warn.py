"""The one class of warning that orboost gives."""

import contextlib
import os
import sys
import warnings
from collections.abc import Hashable, Iterator
from contextvars import ContextVar

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_given: ContextVar[set[Hashable] | None] = ContextVar("given", default=None)


class DataWarning(UserWarning):
    """The data was accepted, but may not mean what you intend. The message names the way out."""


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """Drop repeated warnings, in a call that reads the same rows many times. Also a decorator."""
    token = _given.set(set() if (outer := _given.get()) is None else outer)
    try:
        yield
    finally:
        _given.reset(token)


def warn(message: str, cause: Hashable = None) -> None:
    """Warn on behalf of the first caller outside the package, so that Python shows it once a line.

    `cause` tells a repeat where the messages may differ, as in the value that they quote.
    """
    if (given := _given.get()) is not None:
        if (cause or message) in given:
            return
        given.add(cause or message)
    level, frame, inside = 2, sys._getframe(1), (_PACKAGE, contextlib.__file__)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inside):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)
