"""A progress bar that redraws one line of standard error, as terminals and notebooks both allow."""

import sys
import time

_WIDTH = 20
_REDRAW_SECONDS = 0.2


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        if minutes >= 60
        else f"{minutes}:{seconds:02}"
    )


class ProgressBar:
    """A context in which `update` draws the bar, if it is `shown`."""

    def __init__(self, title: str, shown: bool) -> None:
        self.title = title
        self.shown = shown and sys.stderr is not None
        self.started = time.monotonic()
        self.drawn = -_REDRAW_SECONDS
        self.length = 0
        self.note = ""

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._draw(1.0, f"took {_clock(self.elapsed)}")
        if self.length:
            print(file=sys.stderr, flush=True)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def rounds_a_redraw(self, rounds_done: int) -> int:
        return min(rounds_done, int(rounds_done * _REDRAW_SECONDS / max(self.elapsed, 1e-3))) + 1

    def update(self, done: float, note: str) -> None:
        """`done` is a fraction of the work."""
        self.note = note
        if done > 0 and self.elapsed - self.drawn >= _REDRAW_SECONDS:
            self.drawn = self.elapsed
            self._draw(done, f"{_clock(self.elapsed * (1 - done) / done)} left")

    def _draw(self, done: float, timing: str) -> None:
        if self.shown:
            line = f"{self.title} [{'#' * int(done * _WIDTH):-<{_WIDTH}}] {self.note}, {timing}"
            print("\r" + line.ljust(self.length), end="", file=sys.stderr, flush=True)
            self.length = len(line)
