"""A user's text, made fit to draw or to put in a page."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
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


def element(tag: str, text: Any, kind: str = "") -> str:
    """Some text, escaped, as an element of HTML with that class."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{html.escape(printable(text))}</{tag}>"


def html_table(header: Sequence[str], rows: Iterable[Sequence[Any]], kind: str = "figures") -> str:
    """A table of "figures" or of "words", which a report's style sheet sets apart. The header may be empty."""
    # A notebook has no such sheet, and would set words to the right.
    start = '<td style="text-align:left">' if kind == "words" else "<td>"
    lines = [
        "<tr>" + "".join(f"{start}{html.escape(printable(cell))}</td>" for cell in row) + "</tr>"
        for row in rows
    ]
    if len(header):  # which each printed page repeats
        lines.insert(
            0, f"<thead><tr>{''.join(element('th', cell) for cell in header)}</tr></thead>"
        )
    body = "\n".join(lines)
    return f'<div class="scroll"><table class="of-{kind}">\n{body}\n</table></div>'
