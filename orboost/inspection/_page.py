"""A report's HTML. Whatever passes through here as text is escaped, and the page has no script."""

import copy
import html
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._utils.atomic import replacing
from .._utils.display import element, printable

# What a section of a report yields: its HTML, and the figures in that by name.
Section = Iterator[str | dict[str, Any]]

_STYLE = """
.orboost { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 60rem;
  margin: auto; padding: 1rem; overflow-wrap: break-word }
.orboost h1 { font-size: 1.6rem; margin: 0 }
.orboost h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #d5dae1 }
.orboost h3 { font-size: 1rem; margin: 1rem 0 0 }
.orboost .notice { background: #fff6dd; border-left: 4px solid #d9a400; padding: .6rem .9rem }
.orboost .scroll { overflow-x: auto }
.orboost table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .95em }
.orboost th, .orboost td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #e6e9ee }
.orboost th { vertical-align: bottom }
.orboost td + td { white-space: nowrap }
.orboost .of-words :is(th, td) { text-align: left; white-space: normal; vertical-align: top }
.orboost tr > :first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere; min-width: 6em }
.orboost .figures { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)) }
.orboost img { width: 100%; height: auto }
@media (max-width: 30rem) {
  .orboost { font-size: 15px; padding: .75rem }
  .orboost table { font-size: .85em }
  .orboost th, .orboost td { padding: .3rem }
}
@media print {
  .orboost { font-size: 10pt; padding: 0 }
  .orboost :is(h2, h3) { break-after: avoid }
  .orboost :is(tr, p, .figures) { break-inside: avoid }
  .orboost .scroll { overflow: visible }
  .orboost th, .orboost td { padding: .2rem .5rem }
  .orboost .figures { grid-template-columns: 1fr 1fr }
}
"""


class Report:
    """What `report` returns: a page that shows itself in a notebook, and the figures on it."""

    def __init__(self, title: str, parts: Iterable[str | dict[str, Any]]) -> None:
        parts = list(parts)
        texts = [part for part in parts if isinstance(part, str)]
        self._title = title
        self._body = "\n".join(['<div class="orboost">', element("h1", title), *texts, "</div>"])
        self._figures = {
            name: _plain(value)
            for part in parts
            if isinstance(part, dict)
            for name, value in part.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Every figure on the page, unrounded, as plain values that `json.dumps` takes.

        "metrics" maps each name in `orboost.metrics` to ``[value, low, high]``, with a 95% interval.
        "ndcg" is there only if the report has `groups`. "baseline" has the same measures of always
        giving the median. Each table is a dict of columns: "by_rank", "boundaries", "subgroups",
        "drift", "departures", "importances" and "columns". The pictures' numbers are in
        "confusion_matrix", "calibration" and "effects". A figure that is undefined is None.
        """
        return copy.deepcopy(self._figures)

    def __repr__(self) -> str:
        return f"<{self._title}. Call save(path) to write it as HTML.>"

    def _repr_html_(self) -> str:
        return f"<style>{_STYLE}</style>\n{self._body}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, which needs nothing beside it and no network.

        An earlier file at the path is replaced atomically.
        """
        with replacing(path) as file:
            file.write(self._page().encode())

    def _page(self) -> str:
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"{element('title', self._title)}\n<style>body {{ margin: 0 }}{_STYLE}</style>\n</head>\n"
            f"<body>\n{self._body}\n</body>\n</html>\n"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(one) for name, one in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(one) for one in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if value is None or type(value) in (bool, int) else str(value)


def by_column(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> dict[str, list[Any]]:
    """A table's rows as a dict of its columns."""
    listed = list(map(list, rows))
    return {name: [row[j] for row in listed] for j, name in enumerate(names)}


def span(low: float, high: float, style: str = ".3f") -> str:
    return "–" if np.isnan(low + high) else f"{number(low, style)} to {number(high, style)}"


def number(value: float, style: str = ".3f") -> str:
    return "–" if np.isnan(value) else format(round(value, 9) + 0.0, style)


def figures(images: Iterable[tuple[str, str]]) -> str:
    """Each is a description, and an SVG in base64."""
    tags = (
        f'<img alt="{html.escape(printable(description))}" src="data:image/svg+xml;base64,{data}">'
        for description, data in images
    )
    return f'<div class="figures">{"".join(tags)}</div>'
