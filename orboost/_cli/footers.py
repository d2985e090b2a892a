"""The rows under a table that are not data: totals that add up, and remarks that stand apart."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from .cells import is_gap, texts_of, tidy
from .header import HEAD_ROWS, is_value
from .numbers import MARKS, as_number, is_number, plain_numbers
from .rows import FileRows, Request, Row

MOST_FOOTERS = 50
_TOTAL = re.compile(
    r"(?i)(\w+ )?(totals?|totale|totaal|sum|summe|summa|gesamt|итого|合計|合计|mean|average):?"
)


def find_footers(
    rows: list[Row], width: int, request: Request, above: Callable[[int], Iterator[FileRows]]
) -> tuple[int, str]:
    """Where the footers start among the last rows, and what they are.

    `above` gives all the table's rows above some line.
    """
    end = len(rows)
    totals = []
    for i in range(len(rows) - 1, max(len(rows) - MOST_FOOTERS, 0), -1):
        line, cells = rows[i]
        texts = list(map(tidy, cells))
        word = next(filter(None, texts), "")
        is_alone = width > 1 and not any(texts[1:])
        is_short = len(cells) < width
        is_total = _TOTAL.fullmatch(word) and not is_alone and word not in request.levels
        is_apart = (is_alone and is_short) or line > rows[i - 1][0] + 1
        firsts = (other[0] for _, other in rows[:i][-HEAD_ROWS:])
        if is_total and sum(cells[texts.index(word)] in other for _, other in rows) == 1:
            totals.append(i)
        elif totals or not (is_alone or is_short) or is_value(texts[0]):
            break
        elif is_apart or (is_alone and all(is_gap(one) or is_value(tidy(one)) for one in firsts)):
            end = i
    while totals and not all(_adds_up(rows[i], above(rows[totals[-1]][0])) for i in totals):
        totals.pop()  # the highest may be data, above true totals
    return min([end, *totals]), "totals" if totals else "notes"


def _adds_up(row: Row, blocks: Iterator[FileRows]) -> bool:
    """Whether most of a row's numbers are their columns' sums, means or counts, but for rounding."""
    texts = {j: text for j, text in enumerate(map(tidy, row[1])) if is_number(text)}
    stated = {(j, way): as_number(texts[j], way) for j in texts for way in MARKS}
    sums = {key: np.zeros(2) for key in stated if stated[key] is not None}
    for rows in blocks:
        for j, way in (key for key in sums if key[0] < len(rows.columns)):
            cells = texts_of(rows.columns[j])
            if (numbers := plain_numbers(cells, way)) is None:
                numbers = np.array([as_number(tidy(cell), way) for cell in cells], float)
            sums[j, way] += np.nansum(numbers), np.isfinite(numbers).sum()
    fitting = set()
    for (j, way), (total, count) in sums.items():
        decimals = re.sub(r"\D", "", texts[j].partition(MARKS[way][0])[2]) + "00" * (
            "%" in texts[j]
        )
        expected = np.array([total, total / max(count, 1), count])
        errors = np.abs(expected - (stated[j, way] or 0)) - 1e-4 * np.abs(expected)
        if count > 1 and errors.min() < 0.51 * 0.1 ** len(decimals):
            fitting.add(j)
    return 2 * len(fitting) > len(texts)
