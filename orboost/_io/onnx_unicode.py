"""Unicode's NFC and lower case in an ONNX graph, which has an operator for neither.

Each step cuts texts into pieces, replaces some pieces from a table, and joins them again. It is
skipped if no text needs it. The tables come from this Python, so the graph agrees with it.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from .._model.graph import END
from .onnx_graph import ML, RUNTIME, Graph, tensor
from .onnx_strings import any_match, blank_column, joined, lowered_ascii

_LAST_CHARACTER = 0x2FA1D  # that either step changes
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # too many to list, unless the model knows them
_HANGUL_ENDINGS = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]  # vowels and last consonants
_MOST_REORDERED_MARKS = 4
# A capital sigma becomes a final one after a cased letter and before none. These do not count.
_CASED = r"[\p{Lu}\p{Ll}\p{Lt}]"
_IGNORED = r"[\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:·‘’]*"

_composed = functools.partial(unicodedata.normalize, "NFC")
_decomposed = functools.partial(unicodedata.normalize, "NFD")


def tokenised(graph: Graph, strings: str, pattern: str) -> str:
    """The pieces of each string that match a pattern, on a new last axis that is padded with ""."""
    return graph(
        "Tokenizer", strings, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", tokenexp=pattern
    )


@functools.cache
def _characters() -> list[str]:
    """Those beyond ASCII that have a lower case, a decomposition, or a place among marks."""
    points = (p for p in range(0x80, _LAST_CHARACTER + 1) if p not in _HANGUL_SYLLABLES)
    return [
        c
        for c in map(chr, points)
        if c.lower() != c or _decomposed(c) != c or unicodedata.combining(c)
    ]


@functools.cache
def _marks() -> list[str]:
    """The characters that NFC may join to the one before them, or reorder."""
    marks = {c for c in _characters() if unicodedata.combining(c)}
    marks.update(*(_decomposed(c)[1:] for c in _characters() if _composed(c) == c))
    return sorted(marks | set(map(chr, _HANGUL_ENDINGS)))


def _character_class(characters: Iterable[str]) -> str:
    """What goes between the brackets of a regular expression, as ranges."""
    points = sorted(map(ord, characters))
    runs = (
        [point for _, point in run]
        for _, run in itertools.groupby(enumerate(points), lambda pair: pair[1] - pair[0])
    )
    return "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs)


def _spellings(cluster: str) -> Iterator[str]:
    """The ways to write one character with its marks, which NFC makes the same."""
    base, *marks = list(_decomposed(cluster))
    is_short = len(marks) <= _MOST_REORDERED_MARKS
    for order in itertools.permutations(marks) if is_short else [tuple(marks)]:
        text = base + "".join(order)
        for cut in range(1, len(text) + 1):
            if _composed(form := _composed(text[:cut]) + text[cut:]) == _composed(cluster):
                yield form


def _compositions(known_texts: Iterable[str]) -> dict[str, str]:
    """The NFC of every composed character's other spellings, and of those that a model can meet.

    Any further character with marks is in no word that the model knows, however it is written.
    """
    cluster = re.compile(f"(?s).[{''.join(_marks())}]*")
    texts = (text for text in known_texts if not text.isascii())
    known = {found for text in texts for found in cluster.findall(text)}
    clusters = {*_characters(), *known, *map(str.upper, known)}
    return {
        form: composed
        for original in sorted(clusters)
        for form in _spellings(original)
        if (composed := _composed(form)) != form
    }


def _replaced(graph: Graph, pieces: str, table: dict[str, str]) -> str:
    replacements = graph(
        "LabelEncoder",
        pieces,
        domain=ML,
        keys_tensor=tensor(list(table), object),
        values_tensor=tensor(list(table.values()), object),
        default_tensor=tensor([""], object),
    )
    return graph("Where", graph("Equal", replacements, np.array("", object)), pieces, replacements)


def _with_final_sigmas(graph: Graph, pieces: str) -> str:
    """Two pieces on each side say whether a sigma ends its word."""
    blank = blank_column(graph, pieces)
    padded = graph("Concat", blank, blank, pieces, blank, blank, axis=1)
    before = graph("StringConcat", graph.slice(padded, 0, -4, 1), graph.slice(padded, 1, -3, 1))
    after = graph("StringConcat", graph.slice(padded, 3, -1, 1), graph.slice(padded, 4, END, 1))
    is_inside = graph("RegexFullMatch", before, pattern=f"(?s).*{_CASED}{_IGNORED}")
    goes_on = graph("RegexFullMatch", after, pattern=f"(?s){_IGNORED}{_CASED}.*")
    is_sigma = graph("Equal", pieces, np.array("Σ", object))
    is_final = graph("And", is_sigma, graph("And", is_inside, graph("Not", goes_on)))
    return graph("Where", is_final, np.array("ς", object), pieces)


def as_read(graph: Graph, texts: str, known_texts: Iterable[str]) -> str:
    """As the function of that name in _inputs/text.py, for a model that knows these texts."""
    aliases = {c: _decomposed(c) for c in _characters() if _composed(c) != c}
    capitals = {c: c.lower() for c in _characters() if c.lower() != c}

    def rewritten(strings: str, table: dict[str, str]) -> str:
        """Replace single characters. The runs between them stay whole."""
        special = _character_class(table)

        def rewrite(current: str) -> str:
            pieces = tokenised(graph, current, f"[^{special}]+|[{special}]")
            if table is capitals:
                pieces = _with_final_sigmas(graph, pieces)
            return joined(graph, _replaced(graph, pieces, table))

        return graph.when(any_match(graph, strings, f".*[{special}].*"), strings, rewrite)

    def composed(current: str) -> str:
        clusters = tokenised(graph, current, f"(?s).[{_character_class(_marks())}]*")
        return joined(graph, _replaced(graph, clusters, _compositions(known_texts)))

    def beyond_ascii(current: str) -> str:
        current = rewritten(current, aliases)
        has_marks = any_match(graph, current, f".*[{_character_class(_marks())}].*")
        return rewritten(graph.when(has_marks, current, composed), capitals)

    needs_more = any_match(graph, texts, r".*[^\x00-\x7f].*")
    return lowered_ascii(graph, graph.when(needs_more, texts, beyond_ascii))
