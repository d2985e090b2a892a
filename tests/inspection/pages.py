"""A report, read back with an HTML parser, and rows to report on."""

import base64
from html.parser import HTMLParser
from unittest import mock

import numpy as np

from orboost.inspection import report


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.images, self.rows, self.text = set(), [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] if tag == "tr" else []
        if source := dict(attributes).get("src"):
            self.images.append(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))

    def handle_data(self, data):
        self.text += data
        if self.lasttag == "td" and data.strip():
            self.rows[-1].append(data)

    def row(self, name):
        return next(row[1:] for row in self.rows if row[:1] == [name])


def page(*arguments, **options):
    """A report without its pictures, which take most of its time."""
    with mock.patch("orboost.inspection._report._image", lambda description, *_: (description, "")):
        return Page(report(*arguments, **options)._repr_html_())


def rows(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n), rng.integers(0, 2, n)])
    return X, np.digitize(X[:, 0] + spread ** X[:, 1] * rng.logistic(size=n), [-1.5, 0, 1.5])
