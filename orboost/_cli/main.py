"""The entry point, where every warning and every failure becomes one line."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from .._utils.display import printable
from .._utils.errors import InputError
from .._utils.warn import DataWarning, each_warning_once
from .arguments import check_paths, parse
from .messages import reworded

# The shell's statuses for these signals.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(words: Sequence[str] | None = None) -> None:
    """Run a command."""
    arguments = parse(list(sys.argv[1:] if words is None else words))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _warnings_as_lines(), _ending_cleanly(), _collecting_seldom():
            check_paths(arguments)
            from . import fit, serve

            getattr(fit if arguments.command == "fit" else serve, arguments.command)(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    except KeyboardInterrupt:
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except Exception as error:
        sys.exit(f"error: {printable(_described(error)).strip()}")


def _described(error: Exception) -> str:
    if isinstance(error, InputError):
        return reworded(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ModuleNotFoundError):
        return f'{error}. Install orboost with its "cli" extra: pip install "orboost[cli]".'
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    if isinstance(error, ImportError | TypeError | ValueError):
        return str(error)
    return f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _warnings_as_lines() -> Iterator[None]:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        print(f"warning: {printable(message)}", file=sys.stderr)

    with warnings.catch_warnings(), each_warning_once():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Take a request to end for Ctrl-C, so that a half-written file is removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Each row is a list, and the garbage collector would spend a third of the time on them."""
    earlier = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*earlier)
