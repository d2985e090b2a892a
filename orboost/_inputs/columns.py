"""One column of anything, as numbers or as distinct values with codes.

pandas, polars and pyarrow are recognised by their classes, and never imported.
"""

import datetime
import decimal
import enum
import numbers
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.math import Array, run_starts
from .._utils.record import record
from .._utils.steps import in_steps, numbered

NUMBER = "number"
CATEGORY = "category"
TIME = "time"
DURATION = "duration"
EXACT_INTEGERS = 2**53  # a double holds every integer up to this
_CODED_AT_ONCE = 2**18  # rows
ORDERED = "ordered"  # in a schema, categories that are read as their places in an order


def library_of(value: Any) -> str | None:
    for base in type(value).__mro__:
        name = base.__module__.partition(".")[0]
        if name in ("pandas", "polars", "pyarrow", "scipy", "dask"):
            return name
    return None


def is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    return isinstance(value, float | np.generic) and bool(value != value)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(
        value, np.timedelta64
    )


def are_exact_numbers(values: list[Any]) -> bool:
    """Whether all are plain numbers, and so small that doubles tell any two whole ones apart."""
    return (
        set(map(type, values)) <= {int, float} and max(map(abs, values), default=0) < EXACT_INTEGERS
    )


def parses_as_number(text: Any) -> bool:
    try:
        return not np.isnan(float(text))
    except (TypeError, ValueError):
        return False


def plain(value: Any) -> Any:
    """A NumPy scalar as a Python one, unless it is a time."""
    is_scalar = isinstance(value, np.generic) and value.dtype.kind not in "mM"
    return value.item() if is_scalar else value


def enum_value(value: Any) -> Any:
    """A member of an IntEnum or a StrEnum as the number or text that it equals."""
    return value.value if isinstance(value, enum.Enum) and value == value.value else value


def object_array(values: Any) -> Array:
    return np.fromiter(values, dtype=object, count=len(values))


@record
class Coded:
    """Row i holds levels[codes[i]], or nothing if its code is -1."""

    codes: Array
    levels: list[Any]
    declared: bool = False  # the column's type says that these are categories
    ordered: bool = False  # and that the levels are in order

    def translate(self, by_level: Any, missing: Any = np.nan) -> Array:
        return np.append(by_level, missing)[self.codes]

    def sorted_codes(self) -> Array:
        """Codes that depend on the values alone, and not on the library that held them."""
        return self.translate(np.argsort(np.argsort([str(level) for level in self.levels])), -1)


def factorize(values: Array, what: str) -> Coded:
    if values.dtype.kind in "biuf":
        return _factorize_numbers(values)
    items = list(values) if values.dtype.kind in "mM" else values.tolist()
    try:
        indices = numbered(list(dict.fromkeys(in_steps(items))))
    except TypeError as error:
        raise TypeError(
            f"{what} holds a value that cannot be used: each argument must be a string, a number "
            f"or a date ({error}). Spread a list or a vector over columns, or join its parts as a|b|c."
        ) from None
    codes = np.fromiter(map(indices.__getitem__, in_steps(items)), np.int32, len(items))
    return _without_missing(Coded(codes, list(indices)))


def _factorize_numbers(values: Array) -> Coded:
    most = max(len(values), 2**16)  # entries in a table that is quicker than sorting
    if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < most:
        present = np.bincount(values.astype(np.intp, copy=False)) > 0
        indices = (np.cumsum(present) - 1).astype(np.int32)
        return Coded(indices[values], np.flatnonzero(present).tolist())
    # Each step is short, so that Ctrl-C is heard. np.unique would take seconds.
    levels = np.sort(values)
    levels = levels[run_starts(levels)]
    codes = np.empty(len(values), np.int32)
    if levels.dtype.kind == "f":
        levels = levels[~np.isnan(levels)]
    for start in range(0, len(values), _CODED_AT_ONCE):
        some = values[start : start + _CODED_AT_ONCE]
        order = np.argsort(some)  # a search in order stays in the cache
        codes[start + order] = levels.searchsorted(some[order])
    codes[codes == len(levels)] = -1
    return Coded(codes, levels.tolist())


def _without_missing(coded: Coded) -> Coded:
    if set(map(type, coded.levels)) <= {str, int, bool}:
        return coded
    kept = [type(level) is str or not is_missing(level) for level in coded.levels]
    levels = [plain(level) for level, keep in zip(coded.levels, kept, strict=True) if keep]
    if len(levels) == len(kept):
        return replace(coded, levels=levels)
    indices = np.where(kept, np.cumsum(kept) - 1, -1)
    return replace(coded, codes=coded.translate(indices, -1), levels=levels)


def _has_large_integers(values: Array) -> bool:
    """Whether doubles would merge some of them."""
    is_whole = values.dtype.kind in "iu" and len(values) > 0
    return is_whole and max(-int(values.min()), int(values.max())) > EXACT_INTEGERS


def unwrap(values: Any, what: str) -> Array | Coded:
    """A series, an Arrow array or a one-dimensional array, as NumPy numbers and times or as codes."""
    library = library_of(values)
    if library == "pandas":
        values = _from_pandas(values)
    elif library == "polars":
        values = _from_polars(values)
    elif library == "pyarrow":
        values = _from_arrow(values)
    if isinstance(values, Coded):
        return _without_missing(values)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if np.ma.is_masked(values):
        present = values.compressed()
        if values.dtype.kind in "iuf" and not _has_large_integers(present):
            return np.ma.filled(values.astype(np.float64), np.nan)
        coded = factorize(present, what)
        codes = np.full(len(values), -1)
        codes[~np.ma.getmaskarray(values)] = coded.codes
        return replace(coded, codes=codes)
    values = np.asarray(values)
    return values if values.dtype.kind in "iufmM" else factorize(values, what)


def _from_pandas(values: Any) -> Array | Coded:
    values = getattr(values, "array", values)
    dtype = values.dtype
    if hasattr(dtype, "categories"):
        levels = dtype.categories.tolist()
        return Coded(np.asarray(values.codes), levels, True, bool(dtype.ordered))
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(values.__arrow_array__())
    if hasattr(values, "to_timestamp"):
        return np.asarray(values.to_timestamp())
    if getattr(dtype, "tz", None) is not None:
        return np.asarray(values.tz_convert(None))
    if dtype.kind in "iuf" and type(values).__name__ not in ("NumpyExtensionArray", "PandasArray"):
        if values.isna().any() and hasattr(dtype, "numpy_dtype"):
            return np.ma.array(values.to_numpy(dtype.numpy_dtype, na_value=0), mask=values.isna())
        if values.isna().any():
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(values, dtype=getattr(dtype, "numpy_dtype", None))
    if dtype.kind in "iufmMc":
        return np.asarray(values)
    try:
        codes, uniques = values.factorize()
    except TypeError:
        return np.asarray(values)
    return Coded(codes, np.asarray(uniques, dtype=object).tolist())


def _from_polars(values: Any) -> Array | Coded:
    polars = sys.modules["polars"]
    dtype = values.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        ordered = dtype == polars.Enum
        text = values.cast(polars.String)
        levels = dtype.categories if ordered else text.drop_nulls().unique()
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
        return Coded(codes.to_numpy(), levels.to_list(), dtype != polars.String, ordered)
    is_wide = str(dtype).endswith("Int128") or (dtype.is_decimal() and dtype.scale == 0)
    if is_wide or dtype.is_nested() or dtype in (polars.Time, polars.Object):
        return object_array(values.to_list())
    if dtype.is_decimal():
        values = values.cast(polars.Float64)
    if dtype.is_integer() and values.null_count():
        return np.ma.array(values.fill_null(0).to_numpy(), mask=values.is_null().to_numpy())
    return values.to_numpy()


def _from_arrow(values: Any) -> Array | Coded:
    types = sys.modules["pyarrow"].types
    if hasattr(values, "combine_chunks"):
        values = values.combine_chunks()
    declared = types.is_dictionary(values.type)
    if types.is_string(values.type) or types.is_large_string(values.type):
        values = values.dictionary_encode()
    if types.is_integer(values.type) and values.null_count:
        mask = values.is_null().to_numpy(zero_copy_only=False)
        return np.ma.array(values.fill_null(0).to_numpy(), mask=mask)
    if not types.is_dictionary(values.type):
        return values.to_numpy(zero_copy_only=False)
    codes = values.indices.cast("int32").fill_null(-1).to_numpy()
    return Coded(codes, values.dictionary.to_pylist(), declared, values.type.ordered)


@record
class Column:
    """A feature. Times and durations are in seconds. `kind` is None if every value is missing."""

    kind: str | None
    data: Array | Coded
    exact: Coded | None = None  # of numbers that are too large for `data`, in case they are names

    def take(self, rows: Any) -> "Column":
        if isinstance(self.data, Coded) and self.data.ordered:
            return Column(self.kind, replace(self.data, codes=self.data.codes[rows]))
        if isinstance(self.data, Coded):
            used, codes = np.unique(np.append(-1, self.data.codes[rows]), return_inverse=True)
            levels = [self.data.levels[code] for code in used[1:].tolist()]
            codes = (codes[1:] - 1).astype(np.int32)
            return Column(self.kind, replace(self.data, codes=codes, levels=levels))
        exact = self.exact and replace(self.exact, codes=self.exact.codes[rows])
        return Column(self.kind, self.data[rows], exact)

    @property
    def order(self) -> list[Any] | None:
        """Its categories, lowest first, or [] if they have no order. None if it has no values."""
        if not isinstance(self.data, Coded):
            return None if self.kind is None or not len(self.data) else []
        if self.data.ordered:
            return list(dict.fromkeys(self.data.levels))
        if not self.data.levels:
            return None
        return [False, True] if all(type(level) is bool for level in self.data.levels) else []

    @property
    def is_declared(self) -> bool:
        """Whether its type says that it holds categories."""
        return isinstance(self.data, Coded) and self.data.declared

    def coded(self) -> Coded:
        if isinstance(self.data, Coded):
            return self.data
        return self.exact or _factorize_numbers(self.data)


def read_column(values: Any, what: str) -> Column:
    data = unwrap(values, what)
    if not isinstance(data, Coded):
        if data.dtype.kind in "mM":
            return Column(TIME if data.dtype.kind == "M" else DURATION, _seconds(data, what))
        is_empty = data.dtype.kind == "f" and np.isnan(data[:1]).all() and np.isnan(data).all()
        return Column(None if is_empty else NUMBER, data)
    levels = data.levels
    if not levels:
        return Column(None, np.full(len(data.codes), np.nan))
    types = set(map(type, levels))
    if types == {str} or (types == {int} and data.declared):
        return Column(CATEGORY, data)
    if any(issubclass(kind, complex) for kind in types):
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if not data.declared and types != {bool}:
        if all(map(is_number, levels)):
            floats = np.array([as_float(level) for level in levels])
            is_large = np.abs(floats).max() >= EXACT_INTEGERS
            exact = replace(data, levels=list(map(_as_level, levels))) if is_large else None
            return Column(NUMBER, data.translate(floats), exact)
        for kind, accepted in _TIME_TYPES.items():
            if all(issubclass(value_type, accepted) for value_type in types):
                seconds = [_seconds(_as_time(level), what)[0] for level in levels]
                return Column(kind, data.translate(seconds))
    return Column(CATEGORY, replace(data, levels=[_as_level(level) for level in levels]))


_TIME_TYPES: dict[str, tuple[type, ...]] = {
    TIME: (datetime.date, np.datetime64),
    DURATION: (datetime.timedelta, datetime.time, np.timedelta64),
}


def as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf


def _as_level(value: Any) -> Any:
    """A category as text, a number or a boolean, which a model file can hold."""
    if type(value) in (bool, int):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, str):
        return str.__str__(value)
    if not is_number(value):
        return str(value)
    is_whole = (
        not isinstance(value, float) and abs(as_float(value)) < np.inf and value == int(value)
    )
    return int(value) if is_whole else as_float(value)


def _as_time(value: Any) -> Array:
    if hasattr(value, "asm8"):  # pandas keeps nanoseconds, and gives them in UTC
        value = value.asm8
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    elif isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_time = isinstance(value, _TIME_TYPES[TIME])
    return np.array([np.datetime64(value) if is_time else np.timedelta64(value)])


def _seconds(times: Array, what: str) -> Array:
    """Whole seconds and their fraction are converted apart, so the unit does not change the bits."""
    unit = np.datetime_data(times.dtype)[0]
    if times.dtype.kind == "m" and unit in ("Y", "M"):
        raise ValueError(f"{what} holds durations in months or years. Convert them to days.")
    per_second = 1000 ** {"ms": 1, "us": 2, "ns": 3, "ps": 4, "fs": 5, "as": 6}.get(unit, 0)
    ticks = times.astype(f"{times.dtype.kind}8[{unit if per_second > 1 else 's'}]").view(np.int64)
    whole, fraction = np.divmod(ticks, per_second)
    return np.where(np.isnat(times), np.nan, whole + fraction / per_second)
