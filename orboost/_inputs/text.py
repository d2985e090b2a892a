"""Reading prose as a set of words and pairs of words."""

import functools
import itertools
import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._utils.math import Array, log, run_starts, starts_of
from .._utils.record import record
from .._utils.steps import numbered

STEM_LENGTH = 5  # a word's stem is its first characters, which joins "bored" and "boredom"
MAX_WORDS = 2**16  # and as many stems
MAX_PAIRS = 2**18
_SUMMED_TEXTS = 2**14  # at a time, which bounds the memory
_SAMPLE_CHARACTERS = 2**25  # the vocabulary comes from about this much text

# Ranges of code points, written out so that no version of Unicode or of a regex engine changes them.
_SPACES = "0-20 7f-a0 2000-200b 2028-202f 3000-3000 feff-feff"
_PUNCTUATION = "21-2f 3a-40 5b-5e 60-60 7b-7e a1-bf 60c-60c 61b-61f 964-965 2010-2bff 1f000-1faff"
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words.
_UNSPACED = "e00-109f 1780-17ff 2e00-9fff f900-faff fe00-fe6f ff00-ffef 20000-3ffff"


def _ranges(ranges: str, escape: str) -> str:
    return re.sub(r"\w+", lambda point: escape % int(point[0], 16), ranges).replace(" ", "")


def word_pattern(escape: str) -> str:
    """A run of letters and digits, or any other single character but a space.

    `escape` formats a code point for the regex engine.
    """
    breaks = _ranges(f"{_SPACES} {_PUNCTUATION} {_UNSPACED}", escape)
    return f"[^{breaks}]+|[^{_ranges(_SPACES, escape)}]"


@functools.cache
def _word_regex() -> re.Pattern[str]:
    return re.compile(word_pattern(r"\U%08x"))


def count_spaced_words(texts: Sequence[str]) -> float:
    """Count what lies between spaces. In a script without them, four characters are a word."""
    unspaced = re.compile("[" + _ranges(_UNSPACED, r"\U%08x") + "]")
    return sum(len(text.split()) + len(unspaced.findall(text)) / 4 for text in texts)


def as_written(text: str) -> list[re.Match[str]]:
    """The same words that are read from a text, in their own case and with their places."""
    return list(_word_regex().finditer(unicodedata.normalize("NFC", text)))


def as_read(text: str) -> str:
    """A text as its words are read from it: normalised and in lower case."""
    return unicodedata.normalize("NFC", text).lower()


@functools.cache
def _space_regex() -> re.Pattern[str]:
    return re.compile("[" + _ranges(_SPACES, r"\U%08x") + "]+")


def without_spaces(text: str) -> str:
    return _space_regex().sub("", text)


def hashed_share(texts: Sequence[str], share: float) -> Sequence[str]:
    """A sample that does not depend on the order of the texts."""
    if share >= 1:
        return texts
    limit = share * 2**32
    return [text for text in texts if zlib.crc32(text.encode("utf-8", "replace")) < limit]


@record
class _Words:
    """The words of some texts, one text after another."""

    distinct: list[str]
    indices: Array  # of each word in `distinct`
    texts: Array  # the text that each is in
    lengths: Array  # of each text

    @classmethod
    def of(cls, texts: Sequence[str]) -> "_Words":
        find = _word_regex().findall
        by_text = [find(as_read(text)) for text in texts]
        words = list(itertools.chain.from_iterable(by_text))
        indices = dict(zip(dict.fromkeys(words), itertools.count()))
        lengths = np.fromiter(map(len, by_text), np.intp, len(by_text))
        return cls(
            list(indices),
            np.fromiter(map(indices.__getitem__, words), np.intp, len(words)),
            np.repeat(np.arange(len(texts)), lengths),
            lengths,
        )

    def look_up(self, numbers: dict[str, int], length: int | None = None) -> Array:
        """The number of each word, or of its first characters; -1 if it has none."""
        keys = self.distinct if length is None else [word[:length] for word in self.distinct]
        looked_up = map(numbers.get, keys, itertools.repeat(-1))
        return np.fromiter(looked_up, np.int64, len(keys))[self.indices]

    def pairs(self, stems: Array, n_stems: int) -> tuple[Array, Array]:
        """Of each two known stems that are neighbours, the first one's place, and their key."""
        known = (stems[:-1] >= 0) & (stems[1:] >= 0) & (self.texts[:-1] == self.texts[1:])
        return np.flatnonzero(known), (stems[:-1] * n_stems + stems[1:])[known]


def _once_a_text(texts: Array, terms: Array) -> tuple[Array, Array]:
    """Without repeats and unknown terms, sorted by text and then by term."""
    size = int(terms.max(initial=0)) + 1
    keys = np.sort((texts * size + terms)[terms >= 0])
    return np.divmod(keys[run_starts(keys)], size)


def words_by_text(texts: Sequence[str]) -> tuple[Array, Array]:
    """List each text's distinct words, as the number of the text and a number for the word."""
    words = _Words.of(texts)
    return _once_a_text(words.texts, words.indices)


@record
class Terms:
    """Text i holds the terms numbers[starts[i]:starts[i + 1]], each once."""

    starts: Array
    numbers: Array
    lengths: Array  # in words, known or not

    def between(self, start: int, stop: int) -> "Terms":
        starts = self.starts[start : stop + 1]
        return Terms(
            starts - starts[0], self.numbers[starts[0] : starts[-1]], self.lengths[start:stop]
        )

    def take(self, texts: Array) -> "Terms":
        sizes = np.diff(self.starts)[texts]
        starts = starts_of(sizes)
        entries = np.arange(starts[-1]) + np.repeat(self.starts[texts] - starts[:-1], sizes)
        return Terms(starts, self.numbers[entries], self.lengths[texts])

    def sums(self, by_term: Array) -> Array:
        """By text. They are exact for values on a grid."""
        sums = np.zeros(len(self.lengths))
        for start in range(0, len(sums), _SUMMED_TEXTS):
            block = self.between(start, start + _SUMMED_TEXTS)
            texts = np.repeat(np.arange(len(block.lengths)), np.diff(block.starts))
            sums[start:][:_SUMMED_TEXTS] = np.bincount(
                texts, by_term[block.numbers], len(block.lengths)
            )
        return sums


def join_terms(pieces: Sequence[Terms]) -> Terms:
    if len(pieces) == 1:
        return pieces[0]
    none = np.zeros(0, np.int32)
    return Terms(
        starts_of(np.concatenate([none, *(np.diff(piece.starts) for piece in pieces)])),
        np.concatenate([none, *(piece.numbers for piece in pieces)]),
        np.concatenate([none, *(piece.lengths for piece in pieces)]),
    )


@record
class Vocabulary:
    """The terms that a model knows, numbered in this order: words, stems, and pairs of stems."""

    words: list[str]
    stems: list[str]
    pairs: Array  # first * len(stems) + second, rising

    def __len__(self) -> int:
        return len(self.words) + len(self.stems) + len(self.pairs)

    @cached_property
    def _numbers(self) -> tuple[dict[str, int], dict[str, int]]:
        return numbered(self.words), numbered(self.stems)

    def _look_up(self, words: _Words) -> Array:
        first_pair = len(self.words) + len(self.stems)
        numbers = np.full((3, len(words.indices)), -1, np.int64)
        stems = words.look_up(self._numbers[1], STEM_LENGTH)
        firsts, keys = words.pairs(stems, len(self.stems))
        order = np.argsort(keys)
        indices = np.empty(len(keys), np.intp)
        indices[order] = np.searchsorted(self.pairs, keys[order])  # far quicker in order
        is_known = indices < len(self.pairs)
        is_known[is_known] = self.pairs[indices[is_known]] == keys[is_known]
        numbers[0] = words.look_up(self._numbers[0])
        numbers[1] = np.where(stems >= 0, len(self.words) + stems, -1)
        numbers[2, firsts] = np.where(is_known, first_pair + indices, -1)
        return numbers

    def terms_by_word(self, text: str) -> Array:
        """For each word, the term of itself, of its stem and of the pair that it starts, or -1."""
        return self._look_up(_Words.of([text])).T

    def terms(self, texts: Sequence[str]) -> Terms:
        distinct = numbered(list(dict.fromkeys(texts))) if len(texts) > 1 else {}
        if 0 < 2 * len(distinct) <= len(texts):  # as with tags, each of which many rows have
            indices = np.fromiter(map(distinct.__getitem__, texts), np.intp, len(texts))
            return self.terms(list(distinct)).take(indices)
        words = _Words.of(texts)
        owners, terms = _once_a_text(words.texts, self._look_up(words))
        starts = starts_of(np.bincount(owners, minlength=len(texts)))
        return Terms(starts, terms.astype(np.int32), words.lengths)


def learn_vocabulary(texts: Sequence[str]) -> tuple[Vocabulary, Array]:
    """The commonest terms of those in two or more distinct texts, and the square of each one's
    inverse document frequency, as a whole number of 1 / 1024."""
    size = sum(map(len, texts))
    texts = hashed_share(texts, _SAMPLE_CHARACTERS / max(size, 1))
    words = _Words.of(texts)
    counts = []

    def commonest(owners: Array, keys: Array, most: int) -> Array:
        keys, n_texts = np.unique(_once_a_text(owners, keys)[1], return_counts=True)
        kept = np.sort(np.argsort(-n_texts, kind="stable")[: min(most, (n_texts > 1).sum())])
        counts.append(n_texts[kept])
        return keys[kept]

    def common_words(length: int | None) -> list[str]:
        every = sorted({word[:length] for word in words.distinct})
        numbers = words.look_up(numbered(every), length)
        return [every[place] for place in commonest(words.texts, numbers, MAX_WORDS).tolist()]

    whole = common_words(None)
    stems = common_words(STEM_LENGTH)
    known_stems = words.look_up(numbered(stems), STEM_LENGTH)
    firsts, keys = words.pairs(known_stems, len(stems))
    pairs = commonest(words.texts[firsts], keys, MAX_PAIRS)
    rarity = 1 + log((1 + len(texts)) / (1 + np.concatenate(counts)))
    return Vocabulary(whole, stems, pairs), (np.rint(rarity**2 * 1024) / 1024).astype(np.float32)
