"""Warnings of labels that can be ordered, but perhaps not as the user means."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.warn import warn
from .columns import is_number, parses_as_number
from .schema import shortlist

_NON_ANSWER = re.compile(
    r"(-?\d+\W+)?((do ?n.?t|do not|does ?n.?t|does not|did ?n.?t|did not) (know|apply|answer|remember)"
    r"|(can.?t|cannot|can not) (say|choose|tell)|refus|declined? to|prefer not|rather not"
    r"|no (answer|response|opinion|reply)|not (applicable|asked|answered|sure|stated|ascertained|rated)"
    r"|(unknown|unsure|missing|skipped|inapplicable|undecided|n/?a|dk|iap|dk/\w+)$)",
    re.IGNORECASE,
)
_RANGE = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?: ?(?:[-–]|to) ?([0-9]+(?:\.[0-9]+)?))?")


def warn_of_non_answers(labels: Sequence[Any]) -> None:
    """Statistics packages store them as the lowest or highest values of a scale."""

    def is_one(label: Any) -> bool:
        return isinstance(label, str) and bool(_NON_ANSWER.match(label.strip()))

    at_ends = [
        label for order in (labels, labels[::-1]) for label in itertools.takewhile(is_one, order)
    ]
    if at_ends:
        warn(
            f"y's ordered categories have {shortlist(list(dict.fromkeys(at_ends)))} at an end of the "
            "scale, so that is being learnt as a rank. Drop those rows and categories, or pass "
            "ranks=[...] to confirm the order."
        )


def warn_of_rounding(labels: Sequence[Any]) -> None:
    """The labels are in rising order."""
    if not all(map(is_number, labels)) or all(label % 1 == 0 for label in labels):
        return
    values = np.array([float(label) for label in labels])
    is_close = np.diff(values) < 1e-6 * np.ptp(values)
    is_close &= np.diff(values) < 1e-6 * np.maximum(np.abs(values[1:]), 1e-6 * np.ptp(values))
    if is_close.any():
        first = int(is_close.argmax())
        warn(
            f"y holds {labels[first]!r} and {labels[first + 1]!r}, which are a rounding error apart "
            "and are being learnt as two ranks. Round the labels, as with np.round(y, 6)."
        )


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


def warn_of_overlap(labels: Sequence[Any]) -> None:
    for low, high in _overlaps(labels)[:1]:
        warn(
            f"y's labels {low} and {high} overlap, so they have no clear order. Cut all the rows "
            "at the same points, or pass ranks=[...], lowest first."
        )


def is_alphabetical(labels: Sequence[Any]) -> bool:
    """Whether two labels were put in order only by their spelling."""
    return len(labels) == 2 and any(
        isinstance(label, str | bytes) and not parses_as_number(label) for label in labels
    )
