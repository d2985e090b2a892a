"""What a column of text holds, judged on a sample. Every guess at a column's kind starts here.

A guess is a set of traits, which the schema keeps. Where they allow two readings, the fit tries
both, and held-out rows decide: see _training/effects/readings.py.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._utils.math import Array, agreement
from .._utils.warn import warn
from .columns import parses_as_number
from .schema import DATES, DISTINCT, FEW_LEVELS, NUMBERS, PROSE, SENTENCES, TAGS, VECTORS, WORDS
from .text import count_spaced_words, hashed_share, words_by_text

_JUDGED_VALUES, _JUDGED_LENGTH = 1000, 200  # distinct values, and characters of each
_TESTED_TEXTS = 5000  # for whether their words tell the rank
_FEWEST_IDENTIFIERS = 5
# Prose has so many words on average. Its texts have few rows each, or else are very many.
_SENTENCE_WORDS, _FEW_ROWS, _MANY_TEXTS = 3, 10, 1000
_LEAST_WORD_EVIDENCE = 4.0  # standard errors; words that always go together inflate it
# Tags: this share of the distinct values are lists, and a part is in so many of them on average.
_TAG_SEPARATOR, _LEAST_LIST_SHARE, _LEAST_TAG_USES = re.compile("[|;,]"), 0.3, 2
_DISGUISED_ROWS, _DISGUISED_VALUES = 0.8, 0.9  # either share makes a column "nearly all" of a kind

_YEAR, _MONTH, _DAY = r"(1[89]|2[01])\d\d", r"(0?[1-9]|1[0-2])", r"([0-2]?\d|3[01])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY, _CLOCK = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?", r"\d\d?:[0-5]\d(:\d\d[.\d]*)?"
_DATE_FORMS = [
    r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?",  # 2024-01-31
    r"\d\d?(?P<b>[-/.])\d\d?(?P=b)\d{4}",  # 31.01.2024
    rf"{_DAY}(?P<c>[-/]){_DAY}(?P=c)\d\d|[0-3]\d\.[01]\d\.\d\d",  # 1/31/24, but no version 1.2.10
    rf"{_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}",  # 2024-01
    rf"{_DAY}(st|nd|rd|th|\.)?[-/ ]?{_MONTH_NAME}[-/, ]*(\d\d|{_YEAR})",  # 31-Jan-2024
    rf"{_MONTH_NAME}[-/ ]+({_DAY}(st|nd|rd|th)?[-/, ]+)?({_CLOCK} )?(\d\d|{_YEAR})",  # Jan 31, 2024
    rf"{_YEAR}[-/ ]{_MONTH_NAME}([-/ ]{_DAY})?",  # 2024-Jan-31
    rf"{_YEAR}[- ]?(Q[1-4]|W\d\d)|Q[1-4][- ]{_YEAR}",  # 2024Q1
    rf"{_YEAR}\d{{4}}T\d{{4,6}}Z?",  # 20240131T1200
    rf"{_YEAR}[年년] ?{_MONTH}[月월]( ?{_DAY}[日일])?",
    rf"{_CLOCK}( ?[ap]m)?",
]
_ELEMENT = r"(np\.\w+\()?([-+]?[.\d]+(e[-+]?\d+)?|nan|\.\.\.)\)?"
_DISGUISES = {
    DATES: rf"{_WEEKDAY}({'|'.join(_DATE_FORMS)})(,?( at)?[ T_]+\d.*| [A-Z]{{3,4}})?",
    NUMBERS: r"[-+−$€£]?\s*[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[%€]?",
    # Only its start is judged, so it may be cut short. An interval, (30, 45], is not one.
    VECTORS: rf"[(\[]\s*({_ELEMENT}[,\s]+){{2}}.*|\(({_ELEMENT}), {_ELEMENT}\)|\[{_ELEMENT},? +{_ELEMENT}\]",
}
# Three months, or a few tuples, lose nothing by being categories.
_FEWEST_DISGUISED = {DATES: 5, NUMBERS: 1, VECTORS: FEW_LEVELS + 1}


def judge(
    values: list[Any], rows: Array, mean_ranks: Array, is_plain: bool, is_alone: bool
) -> set[str]:
    """Find the traits of a column, from its distinct values with the rows and mean rank of each.

    A column `is_plain` if neither its type nor the user has said what it holds.
    """
    traits = _disguises(values, rows) if is_plain else set()
    # With very few rows, or with no other column, distinct values are still worth learning.
    if len(values) > (FEW_LEVELS if is_alone else _FEWEST_IDENTIFIERS) and rows.max() == 1:
        traits.add(DISTINCT)
    if len(values) <= FEW_LEVELS or traits & {NUMBERS, VECTORS} or set(map(type, values)) != {str}:
        return traits
    texts = [text[:_JUDGED_LENGTH] for text in hashed_share(values, _JUDGED_VALUES / len(values))]
    is_wordy = is_plain and count_spaced_words(texts) >= _SENTENCE_WORDS * len(texts)
    if is_wordy and DATES not in traits and len(values) >= min(rows.sum() / _FEW_ROWS, _MANY_TEXTS):
        return traits | {PROSE}
    if DATES not in traits and _are_tags(texts):
        traits.add(TAGS)
    # The median, because one value may fill most rows, as a blank does in a box for comments.
    if is_plain and np.median(rows) <= _FEW_ROWS:
        if is_wordy:
            traits.add(SENTENCES)
        if _words_tell_the_rank(dict(zip(values, mean_ranks.tolist(), strict=True))):
            traits.add(WORDS)
    return traits


def _are_tags(texts: Sequence[str]) -> bool:
    """Whether distinct texts are often lists, such as a|b|c, whose parts recur."""
    lists = [[part.strip() for part in _TAG_SEPARATOR.split(text)] for text in texts]
    parts = list(itertools.chain.from_iterable(lists))
    has_lists = sum(len(tags) > 1 for tags in lists) > _LEAST_LIST_SHARE * len(lists)
    return has_lists and len(parts) >= _LEAST_TAG_USES * len(set(parts))


def _words_tell_the_rank(mean_ranks: dict[str, float]) -> bool:
    """Whether different texts that share a word have ranks more alike than chance would make them."""
    texts = sorted(hashed_share(list(mean_ranks), _TESTED_TEXTS / len(mean_ranks)))
    owners, words = words_by_text([text[:_JUDGED_LENGTH] for text in texts])
    means = np.array([mean_ranks[text] for text in texts])
    terms = (means - means.mean())[owners]
    powers = np.ones(len(terms)), terms, terms**2, (terms**2) ** 2
    return agreement(*(np.bincount(words, power) for power in powers)) > _LEAST_WORD_EVIDENCE


def _disguises(values: list[Any], rows: Array) -> set[str]:
    """Find whether text is nearly all dates, numbers or vectors."""
    if not any(isinstance(value, str) for value in values):
        return set()
    places = np.argsort(_core.hash_rows(0, 0, len(values)))[: 2 * _JUDGED_VALUES]
    texts = [str(values[place]).strip()[:_JUDGED_LENGTH] for place in places.tolist()]
    for trait, pattern in _DISGUISES.items():
        if len(values) < _FEWEST_DISGUISED[trait]:
            continue
        matches = map(re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch, texts)
        fits = np.array([match is not None for match in matches])
        if np.average(fits, weights=rows[places]) >= _DISGUISED_ROWS:
            return {trait}
        if fits.mean() >= _DISGUISED_VALUES:
            return {trait}
    return set()


def warn_of_disguise(column: str, traits: set[str], values: list[Any]) -> None:
    if VECTORS in traits:
        warn(
            f"{column} holds several numbers in each cell, and is being read as categories. Spread "
            "it over columns, one for each number, or name it in categorical_features."
        )
    for kind in traits & {DATES, NUMBERS}:
        texts = sorted(value for value in values if isinstance(value, str))
        example = next((text for text in texts if not parses_as_number(text)), texts[0])
        warn(
            f"{column} is nearly all {kind} but holds text such as {example!r}, so it is being "
            f"read as categories. Convert it to {kind}, or name it in categorical_features.",
            cause=("disguise", column),
        )
