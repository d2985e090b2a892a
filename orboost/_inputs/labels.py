"""Labels, their order, and their ranks 0 to K - 1."""

import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.errors import CUT_OR_PASS_RANKS, PASS_ORDER, PASS_RANKS, InputError
from .._utils.math import Array, midpoints, slices
from .._utils.record import record
from .columns import (
    Coded,
    factorize,
    is_missing,
    is_number,
    library_of,
    object_array,
    parses_as_number,
    plain,
    unwrap,
)
from .schema import shortlist
from .table import as_array

MAX_RANKS = 1000
_FOR_WIDE_LABELS = (
    " For several targets, use sklearn.multioutput.MultiOutputClassifier. For each rank's "
    "probability or count, repeat each row once for each rank, and pass those as sample_weight."
)
_ROUNDING_ERROR = 1e-6  # relative; a few times that of single precision


@record
class LabelSet:
    """The labels that occur, without the rows."""

    counts: dict[Any, int]  # the rows of each
    order: list[Any] | None  # that of an ordered category
    dtype: Any  # None unless the labels came in a NumPy type

    @property
    def seen(self) -> list[Any]:
        return list(self.counts)

    @property
    def n_rows(self) -> int:
        return sum(self.counts.values())


@record
class Labels:
    """Each row's label, as a code. `what` names the argument in messages."""

    coded: Coded
    dtype: Any
    what: str

    def __len__(self) -> int:
        return len(self.coded.codes)

    def take(self, rows: Array) -> "Labels":
        coded = Coded(self.coded.codes[rows], self.coded.levels, ordered=self.coded.ordered)
        return Labels(coded, self.dtype, self.what)

    def summary(self) -> LabelSet:
        levels = self.coded.levels
        totals = np.zeros(len(self.coded.levels), np.int64)
        for rows in slices(len(self)):
            totals += np.bincount(self.coded.codes[rows], minlength=len(levels))
        counts = {levels[code]: int(totals[code]) for code in np.flatnonzero(totals).tolist()}
        return LabelSet(counts, levels if self.coded.ordered else None, self.dtype)

    def ranks(self, classes: Array, allow_strays: bool = False) -> Array:
        """The place of each label in `classes`; -1 for a stray, if those are allowed."""
        known = label_list(classes)
        ranks = places_among(self.coded.levels, known)[self.coded.codes]
        if ranks.min(initial=0) < 0 and not allow_strays:
            stray = self.coded.levels[self.coded.codes[ranks < 0].min()]
            hint = suggestion(stray, known) or "Correct it, or list every label in ranks=[...]."
            raise ValueError(
                f"{self.what} holds the label {stray!r}, which is not among the ranks "
                f"({shortlist(known)}). {hint}"
            )
        return ranks


def label_list(classes: Any) -> list[Any]:
    return [plain(label) for label in classes]


def places_among(labels: Sequence[Any], known: Sequence[Any]) -> Array:
    """The place of each label, or of the number that is a rounding error from it; or else -1."""
    by_label = {label: place for place, label in enumerate(known)}
    indices = np.array([by_label.get(label, -1) for label in labels], np.int16)
    strays = [i for i in np.flatnonzero(indices < 0).tolist() if is_number(labels[i])]
    if strays and all(map(is_number, known)):
        order = np.argsort(np.array(known, float))
        rising = np.array(known, float)[order]
        values = np.array([labels[i] for i in strays], float)
        nearest = midpoints(rising[:-1], rising[1:]).searchsorted(values)
        is_same = _are_rounding_errors(values, rising[nearest], rising[-1] - rising[0])
        indices[strays] = np.where(is_same, order[nearest], -1)
    return indices


def _are_rounding_errors(first: Array, second: Array, span: float) -> Array:
    """Whether numbers differ by a tiny part both of themselves and of the span of the labels."""
    size = np.maximum(np.abs(second), _ROUNDING_ERROR * span)
    with np.errstate(invalid="ignore", over="ignore"):
        are_whole = (first % 1 == 0) & (second % 1 == 0)
        return ~are_whole & (np.abs(first - second) < _ROUNDING_ERROR * np.minimum(size, span))


def _without_rounding_errors(labels: list[Any]) -> list[Any]:
    """Of rising numbers that are a rounding error apart, keep the one that is written shortest."""
    if len(labels) < 2 or not all(map(is_number, labels)) or all(v % 1 == 0 for v in labels):
        return labels
    values = np.array(labels, float)
    is_new = ~_are_rounding_errors(values[:-1], values[1:], np.ptp(values))
    starts = [0, *(np.flatnonzero(is_new) + 1).tolist(), len(labels)]
    return [
        min(labels[start:stop], key=lambda label: len(str(label)))
        for start, stop in itertools.pairwise(starts)
    ]


def suggestion(stray: Any, known: Sequence[Any]) -> str:
    """A question that offers the known value that is spelt most like a stray one, if any is."""
    import difflib

    spellings = {str(label).strip().casefold(): label for label in known}
    near = difflib.get_close_matches(str(stray).strip().casefold(), spellings, n=1, cutoff=0.75)
    return f"Did you mean {spellings[near[0]]!r}?" if near else ""


def one_column(values: Any, what: str) -> Any:
    """A series or a one-dimensional array, from those or from anything with one column."""
    library = library_of(values)
    if library in ("pandas", "polars", "pyarrow"):
        if len(getattr(values, "shape", ())) < 2:
            return values
        if values.shape[1] == 1 and library == "pandas":
            return values.iloc[:, 0]
        if values.shape[1] == 1:
            return values.to_series() if library == "polars" else values.column(0)
    elif library is None:
        values = as_array(values, what)
        if values.ndim == 1 or values.shape[1:] == (1,):
            return values.reshape(-1)
    raise ValueError(
        f"{what} should be a 1d array with one value a row, but it is a {type(values).__name__} "
        f"of shape {getattr(values, 'shape', ())}.{_FOR_WIDE_LABELS if what == 'y' else ''}"
    )


def read_labels(y: Any, what: str = "y") -> Labels:
    if y is None:
        raise ValueError(f"This requires y to be passed, but the target {what} is None.")
    _warn_of_column_vector(y)
    values = one_column(y, what)
    data = unwrap(values, what)
    dtype = values.dtype if isinstance(values, np.ndarray) and values.dtype.kind in "US" else None
    if not isinstance(data, Coded):
        dtype = data.dtype.newbyteorder("=")
        data = factorize(data, what)
    if len(data.codes) and data.codes.min() < 0:
        raise ValueError(
            f"{what} has a missing label (NaN or None) in row {int(data.codes.argmin())}. "
            "Drop the rows that have no label."
        )
    codes = data.codes.astype(np.min_scalar_type(len(data.levels)))  # a fit keeps them to its end
    return Labels(replace(data, codes=codes), dtype, what)


def true_ranks(y: Any, classes: Array, n_rows: int) -> Array:
    """The ranks of the labels of X's rows, of which there must be some."""
    ranks = read_labels(y).ranks(classes)
    if len(ranks) != n_rows or not n_rows:
        raise ValueError(f"X has {n_rows} rows, and y has {len(ranks)} labels.")
    return ranks.astype(int)


def _warn_of_column_vector(y: Any) -> None:
    """scikit-learn's contract asks for this warning."""
    exceptions = sys.modules.get("sklearn.exceptions")
    if exceptions is not None and isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = (
            "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
        )
        warnings.warn(message, exceptions.DataConversionWarning, stacklevel=2)


def declared_classes(ranks: Any) -> Array:
    if isinstance(ranks, str | bytes | set | frozenset | dict) or not hasattr(ranks, "__len__"):
        raise TypeError(f"ranks must be a list of the labels, lowest first, not {ranks!r}.")
    labels = label_list(ranks.to_pylist() if library_of(ranks) == "pyarrow" else ranks)
    if any(map(is_missing, labels)):
        raise InputError("ranks", "holds a missing value (NaN or None).")
    seen = set()
    for label in labels:
        if not getattr(label, "__hash__", None) or label in seen:
            raise InputError("ranks", f"must list each label once, but it holds {label!r}.")
        seen.add(label)
    _check_count(len(labels), "ranks", labels)
    return _label_array(labels)


def _label_array(labels: list[Any], dtype: Any = None) -> Array:
    types = set(map(type, labels))
    if dtype is not None:
        return np.array(labels, dtype=dtype)
    if types in ({bool}, {float}) or (types <= {int, float} and max(map(abs, labels)) < 2**53):
        return np.array(labels)
    return object_array(labels)


def _check_count(n: int, argument: str, labels: list[Any]) -> None:
    if n < 2:
        held = f"only one rank (one class), {labels[0]!r}" if n else "no ranks"
        raise InputError(argument, f"holds {held}.", "At least two are needed.")
    if n > MAX_RANKS:
        fault = f"holds {n:,} ranks, and the limit is {MAX_RANKS:,}."
        raise InputError(argument, fault, "Group the labels into fewer.")


def find_classes(sets: Sequence[LabelSet], ranks: Any, needs_direction: str = "") -> Array:
    """The labels in rank order. `needs_direction` names an argument that a reversal would upset."""
    from .label_checks import check_scale, is_alphabetical

    if ranks is not None:
        return declared_classes(ranks)
    sets = [part for part in sets if part.n_rows] or sets
    counts = sum((Counter(part.counts) for part in sets), Counter[Any]())
    if sets[0].order is not None:
        if any(part.order != sets[0].order for part in sets):
            raise ValueError("The partitions of y order their categories differently. Pass ranks.")
        classes = declared_classes(_without_rounding_errors(sets[0].order))
        check_scale(label_list(classes), counts)
        return classes
    ordered = _natural_order(list(counts), counts.total())
    _check_count(len(ordered), "y", ordered)
    check_scale(ordered, counts)
    if needs_direction and is_alphabetical(ordered):
        fault = (
            f"holds the text labels {ordered[0]!r} and {ordered[1]!r}, and {needs_direction} "
            "depends on which is the higher."
        )
        raise InputError("y", fault, PASS_RANKS)
    dtype = sets[0].dtype if all(part.dtype == sets[0].dtype for part in sets) else None
    return _label_array(ordered, dtype)


def _natural_order(labels: list[Any], n_rows: int) -> list[Any]:
    if all(is_number(label) or parses_as_number(label) for label in labels):
        values = [label if is_number(label) else float(label) for label in labels]
        if any(abs(value) == np.inf for value in values):
            raise InputError("y", "holds an infinite label.", "Drop or replace it.")
        by_value = dict(zip(values, labels, strict=True))
        if len(by_value) < len(labels):
            twin, value = next(
                p for p in zip(labels, values, strict=True) if by_value[p[1]] is not p[0]
            )
            raise InputError(
                "y", f"spells one number as {twin!r} and as {by_value[value]!r}. Use one."
            )
        labels = _without_rounding_errors([by_value[value] for value in sorted(by_value)])
        if len(labels) > max(n_rows / 2, 1) and any(value % 1 for value in values):
            fault = f"looks continuous: {len(labels):,} of its {n_rows:,} labels are distinct."
            raise InputError("y", fault, CUT_OR_PASS_RANKS)
        return labels
    if not any(isinstance(label, str | bytes) for label in labels):
        try:
            return sorted(labels)
        except TypeError:
            pass
    labels = sorted(labels, key=lambda v: v.decode("latin-1") if isinstance(v, bytes) else str(v))
    if len(labels) > 2:
        raise InputError("y", f"holds text labels ({shortlist(labels)}) with no order.", PASS_ORDER)
    return labels


def check_two_ranks(totals: Array, classes: Array) -> None:
    labels = label_list(classes[totals > 0])
    _check_count(len(labels), "y", labels)
