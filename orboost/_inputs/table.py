"""The X that a user passes, as a matrix of numbers or a list of columns. It is never written to."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.checks import is_sequence
from .._utils.math import Array
from .._utils.record import record
from .columns import (
    CATEGORY,
    EXACT_INTEGERS,
    NUMBER,
    Coded,
    Column,
    library_of,
    object_array,
    read_column,
)
from .pairing import check_index_gaps, index_gaps


@record
class Table:
    """The user's rows, whichever library held them."""

    n_rows: int
    n_columns: int
    names: list[Any] | None = None  # all text, or all integers
    matrix: Any = None  # a real NumPy array or a SciPy CSR matrix; otherwise there are columns
    columns: Sequence[Column] = ()
    # If the rows came as records, the first row that lacks each key that only some of them have.
    absent_keys: Mapping[str, int] | None = None

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "tocsc")

    @property
    def kinds(self) -> list[str | None]:
        return [column.kind for column in self.columns] or [NUMBER] * self.n_columns

    def in_order(self, names: list[Any]) -> "Table":
        """With its columns in the order of these, which must be its own names."""
        indices = {name: j for j, name in enumerate(self.names or ())}
        return replace(self, names=names, columns=[self.columns[indices[name]] for name in names])

    def with_constant(self, j: int, row: int) -> "Table":
        """With one row's value of a column in every row."""
        column = self.column(j).take(np.full(self.n_rows, row))
        if self.matrix is None:
            return replace(self, columns=[*self.columns[:j], column, *self.columns[j + 1 :]])
        if not self.is_sparse:
            matrix = self.matrix.copy()
            matrix[:, j] = column.data
            return replace(self, matrix=matrix)
        indices = np.arange(self.n_rows), np.full(self.n_rows, j)
        alone = type(self.matrix)((column.data, indices), self.matrix.shape)
        others = self.matrix.astype(np.float64)
        others.data[others.indices == j] = 0
        return replace(self, matrix=others + alone)

    def with_blank(self, name: Any) -> "Table":
        """With one more column of that name, in which every value is missing."""
        columns = [
            *map(self.column, range(self.n_columns)),
            Column(None, np.full(self.n_rows, np.nan)),
        ]
        names = [*(self.names or ()), name]
        return Table(self.n_rows, len(columns), names, None, columns, self.absent_keys)

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def column(self, j: int) -> Column:
        if self.matrix is None:
            return self.columns[j]
        if not self.is_sparse:
            return Column(NUMBER, self.matrix[:, j])
        stored = slice(*self._by_column.indptr[j : j + 2])
        rows = self._by_column.indices[stored]
        values = self._by_column.data[stored]
        return Column(NUMBER, np.bincount(rows, values.astype(np.float64), self.n_rows) * 1.0)

    def take(self, rows: Array) -> "Table":
        """Some of the rows, in the order given."""
        if len(rows) == self.n_rows and (np.diff(rows) > 0).all():
            return self
        matrix = None if self.matrix is None else self.matrix[rows]
        columns = [column.take(rows) for column in self.columns]
        return replace(self, n_rows=len(rows), matrix=matrix, columns=columns)


def describe(names: Sequence[Any] | None, j: int) -> str:
    return f"Column {j if names is None else names[j]!r}"


def read_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    library = library_of(X)
    if library == "dask":
        raise TypeError("X is a Dask collection. Compute it, or use an estimator of orboost.dask.")
    if library == "scipy" and hasattr(X, "tocsr"):
        return _read_sparse(X)
    if library == "polars" and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    if library == "pandas" and hasattr(X, "columns"):
        return _read_columns(len(X), list(X.columns), [series for _, series in X.items()])
    if library == "polars" and hasattr(X, "get_columns"):
        return _read_columns(len(X), X.columns, X.get_columns())
    if library == "pyarrow" and hasattr(X, "column_names"):
        return _read_columns(X.num_rows, X.column_names, X.columns)
    if library == "pandas" and hasattr(X, "iloc") and X.index.inferred_type == "string":
        return _read_columns(1, list(X.index), [object_array([value]) for value in X])
    if isinstance(X, Mapping):
        return _read_dict(X)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return _read_records(X)
    if library is None and hasattr(X, "columns"):
        return _read_foreign(X)
    return _read_array(X)


def _read_records(rows: Sequence[Mapping[Any, Any]]) -> Table:
    """Rows by column name. The key that a record lacks is read as a missing value, and noted."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [object_array([row.get(name) for row in rows]) for name in names]
    absent_keys: dict[str, int] = {}
    for number, row in enumerate(rows):
        if len(row) < len(names):
            absent_keys = {str(name): number for name in names if name not in row} | absent_keys
    return replace(_read_columns(len(rows), names, columns), absent_keys=absent_keys)


def _read_foreign(X: Any) -> Table:
    """Read any other library's frame with its names. Narwhals wraps a frame that may be known."""
    if hasattr(X, "to_native") and library_of(X.to_native()):
        return read_table(X.to_native())
    table = _read_array(X)
    names = list(X.columns)
    if table.n_columns != len({name for name in names if isinstance(name, str)}):
        return table
    return Table(table.n_rows, len(names), names, columns=[*map(table.column, range(len(names)))])


def _read_dict(X: Mapping[Any, Any]) -> Table:
    """One row by column name, or else whole columns."""
    if not X or not all(map(is_sequence, X.values())):
        return _read_records([X])
    check_index_gaps([index_gaps({f"X[{name!r}]": column for name, column in X.items()})])
    columns = [column if library_of(column) else as_array(column, "X") for column in X.values()]
    shapes = {
        name: getattr(column, "shape", None) or (len(column),)
        for name, column in zip(X, columns, strict=True)
    }
    for name, shape in shapes.items():
        if shape != next(iter(shapes.values()))[:1]:
            raise ValueError(
                "A dict as X must hold one value for each name, or columns of one length, but "
                f"{name!r} has the shape {shape}."
            )
    return _read_columns(len(columns[0]), list(X), columns)


def _read_array(X: Any) -> Table:
    array = as_array(X, "X")
    if array.dtype.names and array.ndim == 1:
        return _read_columns(len(array), array.dtype.names, [array[n] for n in array.dtype.names])
    if array.shape == (0,):
        return Table(0, 0)
    _check_two_dimensions(array, X)
    if array.dtype.kind == "b":
        array = array.astype(np.uint8)
    if array.dtype.kind in "iuf" and not np.ma.is_masked(array):
        return Table(len(array), array.shape[1], matrix=np.asarray(array))
    return _read_columns(len(array), None, list(array.T))


def as_array(values: Any, what: str) -> Array:
    """Like np.asarray, but it keeps masks and numbers beside text, and large integers beside floats."""
    if isinstance(values, np.ndarray):
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {what} must all have the same length ({error})") from None
    is_rounded = (
        array.dtype.kind == "f"
        and isinstance(values, list | tuple)
        and (np.abs(array) >= EXACT_INTEGERS).any()
    )
    return np.asarray(values, dtype=object) if array.dtype.kind in "SU" or is_rounded else array


def _check_two_dimensions(array: Any, X: Any) -> None:
    if array.ndim == 0:
        raise TypeError(
            f"X must be a data frame or a two-dimensional array, not {type(X).__name__}."
        )
    if array.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, rows by features, but its shape is {array.shape}. Reshape "
            "your data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )


def _read_sparse(X: Any) -> Table:
    _check_two_dimensions(X, X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    return Table(X.shape[0], X.shape[1], matrix=X.tocsr())


def _read_columns(n_rows: int, labels: Sequence[Any] | None, series: Sequence[Any]) -> Table:
    names: list[Any] | None = None
    if labels is not None:
        is_numbered = all(isinstance(label, int | np.integer) for label in labels)
        names = [int(label) if is_numbered else str(label) for label in labels]
        doubled = [name for name, count in Counter(names).items() if count > 1]
        if doubled:
            raise ValueError(
                f"X has more than one column named {doubled[0]!r}. Rename or drop one."
            )
    columns = [read_column(values, describe(names, j)) for j, values in enumerate(series)]
    return Table(n_rows, len(columns), names, columns=columns)


def concatenate(tables: Sequence[Table]) -> Table:
    """The rows of several tables that have the same columns."""
    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    matrices = [table.matrix for table in tables]
    n_rows = sum(table.n_rows for table in tables)
    if all(table.is_sparse for table in tables):
        return replace(
            first, n_rows=n_rows, matrix=sys.modules["scipy.sparse"].vstack(matrices, "csr")
        )
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return replace(first, n_rows=n_rows, matrix=np.concatenate(matrices))
    columns = [_join([table.column(j) for table in tables]) for j in range(first.n_columns)]
    return Table(n_rows, first.n_columns, first.names, None, columns)


def _join(pieces: list[Column]) -> Column:
    kinds = [piece.kind for piece in pieces if piece.kind is not None]
    if CATEGORY not in kinds and not any(piece.exact for piece in pieces):
        numbers = np.concatenate([np.asarray(piece.data) for piece in pieces])
        return Column(kinds[0] if kinds else None, numbers)
    indices: dict[Any, int] = {}
    codes = [
        coded.translate([indices.setdefault(level, len(indices)) for level in coded.levels], -1)
        for coded in map(Column.coded, pieces)
    ]
    declared = any(piece.is_declared for piece in pieces)
    joined = Coded(np.concatenate(codes).astype(np.int32), list(indices), declared)
    if CATEGORY not in kinds:
        return Column(NUMBER, np.concatenate([np.asarray(piece.data) for piece in pieces]), joined)
    return Column(CATEGORY, joined)
