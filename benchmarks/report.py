"""Timing, and putting the results into the manual."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def times_in_turn(functions: dict[Any, Callable[[], Any]], repeats: int) -> list[dict[Any, float]]:
    """They take turns, so that a slow spell of the machine hits all alike."""
    return [{name: timed(call)[0] for name, call in functions.items()} for _ in range(repeats)]


def best_times(functions: dict[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    tries = times_in_turn(functions, repeats)
    return {name: min(times[name] for times in tries) for name in functions}


def in_own_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_bytes(function: Callable[[], Any]) -> int:
    """The most resident memory that a call adds, on Linux. Use a fresh process for each."""

    def kilobytes(name: str) -> int:
        return int(Path("/proc/self/status").read_text().split(name)[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = kilobytes("VmRSS:")
    function()
    return (kilobytes("VmHWM:") - before) * 1024


def publish(page: str, name: str, table: pd.DataFrame) -> None:
    """Print a table, and write it between its markers in a page of the manual."""
    rows = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[label, *row] for label, row in table.fillna("").iterrows()]
    text = "".join("| " + " | ".join(map(str, row)) + " |\n" for row in rows)
    print(text, flush=True)
    path = DOCS / "background" / page
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    path.write_text(pattern.sub(lambda m: m[1] + text + m[2], path.read_text("utf-8")), "utf-8")
