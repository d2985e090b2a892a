"""A user's text, made fit to draw or to put in a page."""

import re
import unicodedata
from typing import Any

# XML cannot hold these, even as entities, and UTF-8 cannot hold half of a surrogate pair.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(value: Any) -> str:
    return _UNPRINTABLE.sub(" ", str(value))


def shortened(text: str, width: int) -> str:
    """Cut out the middle of a long text. Capitals and wide characters, as in Chinese, count twice."""
    start = text[:width]
    is_wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in start)
    is_wide |= 2 * sum(map(str.isupper, start)) > len(start)
    most = width // 2 if is_wide else width
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[1 - most // 3 :]}"
