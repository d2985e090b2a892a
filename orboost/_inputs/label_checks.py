"""Labels that can be sorted, but of which some have no place on the scale.

Each is an error, which `ranks` overrides.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._utils.errors import CUT_OR_PASS_RANKS, DROP_OR_PASS_RANKS, InputError
from .columns import is_number, parses_as_number
from .schema import shortlist

# Surveys write "no answer" as a number such as 99, 997 or 88.
SPECIAL_CODE = re.compile(r"9+[6-9]|8{2,}|7{2,}")
_MOST_CODES = 3  # at one end of the scale, as in -9, -8 and -7
# A number that looks like a code is one if the gap before it is so many times as wide as the rest
# of the scale. Any other number must lie much further from a scale of even steps.
_CODE_GAP = 2
_OUTLIER_GAP = 10
# A label with so many rows shows that the gap beside it is no accident of a small sample.
COMMON_LABEL_ROWS = 5
_PAIRS_IN_ORDER = [("no", "yes"), ("n", "y"), ("false", "true")]

_NON_ANSWER = re.compile(
    r"(-?\d+\W+)?(I(.d| would)? )?((do ?n.?t|do not|does ?n.?t|does not|did ?n.?t|did not) (know|apply|answer|remember)"
    r"|(can.?t|cannot|can not) (say|choose|tell)|refus|declined? to|prefer not|rather not"
    r"|no (answer|response|opinion|reply)|not (applicable|asked|answered|sure|stated|ascertained|rated)"
    r"|(unknown|unsure|missing|skipped|inapplicable|undecided|n/?a|dk|iap|dk/\w+)$)",
    re.IGNORECASE,
)
_RANGE = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?: ?(?:[-–]|to) ?([0-9]+(?:\.[0-9]+)?))?")


def check_scale(labels: Sequence[Any], counts: Mapping[Any, int]) -> None:
    """Refuse what has no place among labels in rank order. `counts` has the rows of each."""
    seen = [label for label in labels if label in counts]
    if non_answers := _non_answers(seen):
        fault = (
            f"has {shortlist(non_answers)} at an end of its ordered categories, where it would be "
            "learnt as a rank."
        )
        raise InputError("y", fault, DROP_OR_PASS_RANKS)
    if codes := _special_codes(seen, counts):
        fault = (
            f"holds {shortlist(codes)}, which lies apart from the other labels as a code for "
            '"no answer" does.'
        )
        raise InputError("y", fault, DROP_OR_PASS_RANKS)
    if overlaps := _overlaps(labels):
        low, high = overlaps[0]
        fault = f"has the labels {low} and {high}, which overlap and so have no clear order."
        raise InputError("y", fault, CUT_OR_PASS_RANKS)


def is_non_answer(label: Any) -> bool:
    """Whether a label is a survey's way to say that there is no answer, such as "Don't know"."""
    return isinstance(label, str) and bool(_NON_ANSWER.match(label.strip()))


def _non_answers(labels: Sequence[Any]) -> list[Any]:
    """Statistics packages store them as the lowest or highest values of a scale."""
    lowest = itertools.takewhile(is_non_answer, labels)
    highest = itertools.takewhile(is_non_answer, reversed(labels))
    return list(dict.fromkeys([*lowest, *highest]))


def _special_codes(labels: Sequence[Any], counts: Mapping[Any, int]) -> list[Any]:
    """Find the numbers at either end that stand for a missing answer."""
    if not all(map(parses_as_number, labels)):
        return []
    values = [float(label) for label in labels]
    if values != sorted(set(values)):  # an order of the user's own
        return []
    for n in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        for end, rest in [(slice(-n, None), slice(-n)), (slice(n), slice(n, None))]:
            n_rows = sum(counts[label] for label in labels[end])
            if _are_codes(values[end], values[rest], n_rows):
                return list(labels[end])
    return []


def _are_codes(codes: list[float], scale: list[float], n_rows: int) -> bool:
    """Whether some values, which `n_rows` have, stand apart from a scale at one of its ends."""
    if any(code % 1 for code in codes):
        return False
    gap = max(codes[0] - scale[-1], scale[0] - codes[-1])
    width = scale[-1] - scale[0]
    steps = {high - low for low, high in itertools.pairwise(scale)}
    is_mirror = codes == [-value for value in reversed(scale)]  # as in -2, -1, 1 and 2
    are_negative = codes[0] >= -9 and codes[-1] < 0 <= scale[0] and not is_mirror
    are_nines = all(SPECIAL_CODE.fullmatch(f"{abs(code):.0f}") for code in codes)
    if (are_negative or are_nines) and gap > _CODE_GAP * width:
        return True
    if len(steps) == 1 and len(scale) > 3 and gap > _OUTLIER_GAP * width:
        return True
    if steps != {1} or scale[0] not in (0, 1) or n_rows < COMMON_LABEL_ROWS:
        return False
    # A short scale has short codes: -1 beside 1 to 5, or 8 and 9 beside it.
    ends_in_nine = codes[0] >= 7 and codes[-1] == 9
    return (are_negative and gap > 1) or (ends_in_nine and gap > 2)


def _ends(label: Any) -> tuple[Any, Any] | None:
    """The two ends of a label that is a range: a pair of numbers, or text such as "3-5" or "4"."""
    if isinstance(label, str) and (match := _RANGE.fullmatch(label.strip())):
        label = float(match[1]), float(match[2] or match[1])
    is_pair = isinstance(label, tuple) and len(label) == 2 and all(map(is_number, label))
    return label if is_pair and label[0] <= label[1] else None


def _overlaps(labels: Sequence[Any]) -> list[tuple[Any, Any]]:
    if all(type(label).__name__ == "Interval" and hasattr(label, "overlaps") for label in labels):
        return [pair for pair in itertools.pairwise(sorted(labels)) if pair[0].overlaps(pair[1])]
    ends = {label: pair for label in labels if (pair := _ends(label))}
    if len(ends) < len(labels):
        return []
    # (0, 5) and (5, 10) only touch. But (3, 3) is one of the values of (3, 5).
    return [
        (low, high)
        for low, high in itertools.pairwise(sorted(labels, key=ends.__getitem__))
        if ends[high][0] < ends[low][1]
        or (ends[high][0] == ends[low][0] and ends[high] != ends[low])
    ]


def is_alphabetical(labels: Sequence[Any]) -> bool:
    """Whether two labels were put in order only by their spelling, which may be the wrong one."""
    if len(labels) != 2 or tuple(str(label).lower() for label in labels) in _PAIRS_IN_ORDER:
        return False
    return any(isinstance(label, str | bytes) and not parses_as_number(label) for label in labels)
