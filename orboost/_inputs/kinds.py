"""Whether a column of text holds prose, tags or identifiers, judged on a sample.

A guess is a set of traits, which the schema keeps. Where they allow two readings, the fit tries
both, and held-out rows decide: see _training/effects/readings.py.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.math import Array, agreement
from .schema import DISTINCT, FEW_LEVELS, PROSE, SENTENCES, TAGS, WORDS
from .text import count_spaced_words, hashed_share, words_by_text

_JUDGED_VALUES = 1000  # distinct ones
_JUDGED_LENGTH = 200  # characters of each
_TESTED_TEXTS = 5000  # for whether their words tell the rank
_FEWEST_IDENTIFIERS = 5
# Prose has so many words on average. Its texts have few rows each, or else are very many.
_SENTENCE_WORDS = 3
_FEW_ROWS = 10
_MANY_TEXTS = 1000
_LEAST_WORD_EVIDENCE = 4.0  # standard errors; words that always go together inflate it
# Tags: this share of the distinct values are lists, and a part is in so many of them on average.
_TAG_SEPARATOR = re.compile("[|;,]")
_LEAST_LIST_SHARE = 0.3
_LEAST_TAG_USES = 2


def judge(
    values: list[Any], rows: Array, mean_ranks: Array, is_plain: bool, is_alone: bool
) -> set[str]:
    """Find the traits of a column, from its distinct values with the rows and mean rank of each.

    A column `is_plain` if neither its type nor the user has said what it holds.
    """
    traits = set()
    # With very few rows, or with no other column, distinct values are still worth learning.
    if len(values) > (FEW_LEVELS if is_alone else _FEWEST_IDENTIFIERS) and rows.max() == 1:
        traits.add(DISTINCT)
    if len(values) <= FEW_LEVELS or set(map(type, values)) != {str}:
        return traits
    texts = [text[:_JUDGED_LENGTH] for text in hashed_share(values, _JUDGED_VALUES / len(values))]
    is_wordy = is_plain and count_spaced_words(texts) >= _SENTENCE_WORDS * len(texts)
    if is_wordy and len(values) >= min(rows.sum() / _FEW_ROWS, _MANY_TEXTS):
        return traits | {PROSE}
    if _are_tags(texts):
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
