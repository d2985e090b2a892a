"""Finding a table's header among a file's first rows, and naming the columns by it.

A header may have two rows. The upper one then has a heading over the first of several columns, as
survey tools and merged cells write it, and the lower one names each of them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from .._inputs.schema import FEW_LEVELS
from .._utils.record import record
from .cells import is_gap, tidy
from .dates import ORDERS, as_time
from .numbers import is_number
from .rows import Request, Row

HEAD_ROWS = 1000  # by which the header and the notes under it are judged
_MOST_TITLES = 100
_MOST_NOTES = 4
_RESPONSE = re.compile(r"(open-ended )?response", re.IGNORECASE)  # SurveyMonkey's filler
_QUESTION = re.compile(rf"{_RESPONSE.pattern}|.*\?|(\S+ ){{3}}.*", re.IGNORECASE)


@record
class Header:
    """Some of a file's first rows, as its header."""

    top: int  # the index of the first
    n_rows: int
    names: list[list[str]]  # each column's name, and then the others that it answers to
    merit: tuple[int, ...]  # first, how many of the wanted names it has


def find_header(head: list[Row], request: Request) -> Header:
    """The first row, or else pair of rows, that has the most wanted names; with none, the widest."""
    texts = [list(map(tidy, cells)) for _, cells in head[:_MOST_TITLES]] or [[]]
    if request.header:
        n_fitting = sum(len(row) == len(request.header) for row in texts)
        return Header(0, 0, [[tidy(name)] for name in request.header], (n_fitting > 0, n_fitting))
    wanted = {tidy(name).casefold() for name in request.names} - {""}
    widths = [len(set(row) - {""}) for row in texts]
    # Whether each row has one with several cells just above it.
    is_under = [
        i > 0 and head[i - 1][0] == head[i][0] - 1 and widths[i - 1] > 1 for i in range(len(texts))
    ]

    def header(top: int, n_rows: int) -> Header:
        names = _names(*texts[top : top + 2]) if n_rows == 2 else [[text] for text in texts[top]]
        n_named = len(wanted.intersection(name.casefold() for own in names for name in own))
        # A name is inside a table in a sheet that explains the columns.
        is_inside = is_under[top] and widths[top - 1] >= widths[top]
        merit = (
            (n_named, min(widths[top], 2), not is_inside) if n_named else (0, width_of(texts[top]))
        )
        return Header(top, n_rows, names, merit)

    best = max((header(top, 1) for top in range(len(texts))), key=lambda one: one.merit)
    if best.merit[0] < len(wanted):
        pairs = (header(i - 1, 2) for i in range(len(texts)) if is_under[i])
        if (pair := max([best, *pairs], key=lambda one: one.merit[0])) is not best:
            return pair
    top = best.top
    if top + 1 < len(texts) and _is_lower_row(texts[top], head[top + 1 :]):
        return header(top, 2)
    has_doubles = widths[top] < sum(map(bool, texts[top]))
    if is_under[top] and (has_doubles or ("" in texts[top] and widths[top - 1] > 2)):
        return header(top - 1, 2)
    return best


def width_of(texts: Sequence[str]) -> int:
    return max((j + 1 for j, text in enumerate(texts) if text), default=0)


def _without_repeats(upper: list[str]) -> list[str]:
    return ["" if text == before else text for before, text in itertools.pairwise(["", *upper])]


def _names(upper: list[str], lower: list[str]) -> list[list[str]]:
    """A column under a heading is "Heading: Part", unless the lower row alone tells it apart."""
    pairs = list(itertools.zip_longest(_without_repeats(upper), lower, fillvalue=""))
    headings = [pairs[0][0]]
    for own, _ in pairs[1:]:
        headings.append(own or headings[-1])
    spans = Counter(headings)
    parts = Counter(part for own, part in pairs if own or part)
    is_plain = not any(not part or _RESPONSE.fullmatch(part) for part in parts)
    names = []
    for (own, part), heading in zip(pairs, headings, strict=True):
        full = f"{heading}: {part}" if heading and part and heading != part else own or part
        name = part if is_plain and parts[part] == 1 else own if own and spans[own] == 1 else full
        names.append([name, full, own, part])
    return names


def _is_lower_row(upper: list[str], body: list[Row]) -> bool:
    """Whether the next row names columns that a row leaves blank, and is no data in the others."""
    cells = list(zip(_without_repeats(upper), map(tidy, body[0][1]), strict=False))
    first = next((j for j, text in enumerate(upper) if text), 0)
    filled = [j for j, (own, part) in enumerate(cells) if j > first and part and not own]
    shared = {*filled, *(j - 1 for j in filled)}  # the columns that share a heading
    if not shared:
        return False
    fits = _compare(body, 0)[0]
    alone = [j for j, (own, _) in enumerate(cells) if own and j not in shared]
    is_blank = bool(alone) and all(_RESPONSE.fullmatch(cells[j][1] or "response") for j in alone)
    return not any(map(fits.get, alone)) and (is_blank or False in fits.values())


def count_notes(body: list[Row]) -> int:
    """How many rows under the header are not data, as survey tools put questions and codes there.

    A note fits no column. Since a row may well hold new categories, it must also have a question, or
    a word where there are numbers.
    """
    for row in range(min(len(body), _MOST_NOTES)):
        fits, numeric = _compare(body, row)
        is_sure = numeric or any(_QUESTION.fullmatch(tidy(body[row][1][j])) for j in fits)
        is_alone = sum(not is_gap(cell) for cell in body[row][1]) == 1 < len(body[row][1])
        if len(fits) < (1 if is_alone else 2) or any(fits.values()) or not is_sure:
            return row
    return min(len(body), _MOST_NOTES)


def _compare(body: list[Row], row: int) -> tuple[dict[int, bool], bool]:
    """Whether each of a row's cells is like the rest of its column, and if any is among numbers.

    Only columns of numbers, of dates or of few categories can tell.
    """
    fits = {}
    has_numbers = False
    for j, cell in enumerate(body[row][1]):
        column = [cells[j] for _, cells in body[:HEAD_ROWS] if j < len(cells)]
        later = [] if is_gap(cell) else list(dict.fromkeys(column[_MOST_NOTES:]))[: 2 * FEW_LEVELS]
        texts = [tidy(one) for one in later if not is_gap(one)]
        is_numeric = 2 * sum(map(is_value, texts)) > len(texts)
        if is_numeric or 0 < len(texts) <= min(FEW_LEVELS, len(column) / 5):
            fits[j] = column.count(cell) > 1 or (is_numeric and is_value(tidy(cell)))
            has_numbers |= is_numeric
    return fits, has_numbers


def is_value(text: str) -> bool:
    return is_number(text) or any(as_time(text, order) for order in ORDERS[:2])


def is_data(names: Sequence[str], label: int, body: list[Row]) -> bool:
    """Whether a header is in truth a row. Numbers in even steps, such as years, are names."""
    if all(name.isdecimal() for name in names if name) and len(names) > 2:
        steps = {int(b) - int(a) for a, b in itertools.pairwise(filter(None, names))}
        if len(steps) == 1 and min(steps) > 0:
            return False
    recurs = any(
        list(map(tidy, cells[label : label + 1])) == [names[label]] for _, cells in body[:HEAD_ROWS]
    )
    return recurs or all(map(is_value, filter(None, names)))
