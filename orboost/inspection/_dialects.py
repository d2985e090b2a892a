"""How each database must be asked, for its comparisons to be Python's. Users' text is always quoted."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._inputs.columns import enum_value, is_number, plain
from .._inputs.spellings import EXPORTED_SPACES
from .._utils.optional import require
from ._steps import Steps

# One way to compare a column of times: when it applies, the value to compare, and a cut's literal.
TimeForm = tuple[str | None, str, Callable[[float], str]]

_SINGLE_ERROR = 2e-5  # relative, of a single-precision number that is printed with six digits
_LARGEST = repr(sys.float_info.max)
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql"}


def time_text(seconds: float) -> str:
    """The last microsecond that is not after it, written as databases write times."""
    seconds = float(seconds)
    whole = math.floor(seconds)
    near = whole * 10**6 + round((seconds - whole) * 1e6)
    near -= near // 10**6 + near % 10**6 / 1e6 > seconds
    return str(np.datetime64(near, "us")).replace("T", " ").removesuffix(".000000")


def _in_utc(seconds: float) -> str:
    return f"'{time_text(seconds)}+00:00'"


def _to_the_millisecond(seconds: float) -> str:
    whole, _, fraction = time_text(seconds).partition(".")
    return f"'{whole}.{fraction[:3]:0<3}'"


def _number(value: float) -> str:
    """With an exponent, without which some databases would read a decimal."""
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else text + "e0"


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the null character in {text!r}.")
    return text


def case(tests: Sequence[str], results: Sequence[str], otherwise: str, indent: int) -> str:
    if not tests:
        return otherwise
    lines = [f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True)]
    return ("\n" + " " * indent).join(["CASE", *lines, f"ELSE {otherwise} END"])


class Standard:
    """One query that both SQLite and DuckDB run. The other dialects change what they must."""

    barrier = ""  # ends the subquery, so that its sum is not copied into each use of it

    def name(self, text: str) -> str:
        return '"' + _without_nul(text).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        return "'" + _without_nul(text).replace("'", "''") + "'"

    def double(self, value: float) -> str:
        return _number(value)

    def literal(self, value: Any) -> str:
        value = plain(enum_value(value))
        if isinstance(value, int):
            return str(value).upper()
        return self.double(value) if is_number(value) else self.text(str(value))

    def is_number(self, column: str) -> str:
        """Where a database has NaN, it is the largest number, and still is when negated."""
        return f"({column} <= 0 OR -1e0 * {column} < 0)"

    def at_most(self, column: str, cut: float) -> str:
        return f"{column} <= {_number(cut)}" if cut > -np.inf else f"{column} < -{_LARGEST}"

    def ranges(self, column: str, steps: Steps) -> str:
        """The points of a column of numbers."""
        tests = [self.at_most(column, cut) for cut in steps.cuts] + [self.is_number(column)]
        return case(tests, list(map(self.double, steps.points)), self.double(steps.missing), 6)

    def among(self, column: str, levels: Sequence[Any], types: set[type]) -> str:
        """Whether a column holds one of these levels. `types` are those of all its levels."""
        if str in types:
            return self._among_texts(self._as_text(column), list(map(str, levels)))
        return self._among_numbers(column, levels, types)

    def among_folded(self, column: str, keys: list[str]) -> str:
        """The same for text in lower case, and without its spaces and leading zeros."""
        value = f"LOWER({self._as_text(column)})"
        for space in EXPORTED_SPACES:
            value = f"REPLACE({value}, {self.text(space)}, '')"
        return self._among_texts(self._without_leading_zeros(value), keys)

    def _among_numbers(self, column: str, levels: Sequence[Any], types: set[type]) -> str:
        return f"{column} IN ({', '.join(map(self.literal, levels))})"

    def _among_texts(self, value: str, texts: list[str]) -> str:
        return f"{value} IN ({', '.join(map(self.text, texts))})"

    def _as_text(self, column: str) -> str:
        """A column as text that is compared exactly, whatever collation it was declared with."""
        return f'CAST({column} AS TEXT) COLLATE "binary"'

    def _without_leading_zeros(self, value: str) -> str:
        return f"LTRIM({value}, '0')"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        """SQLite's times are text in many forms. COALESCE widens DuckDB's dates and whole seconds."""
        in_sqlite = f"strftime('%Y-%m-%d %H:%M:%f', {column})"
        return [
            (f"typeof({column}) = 'text'", in_sqlite, _to_the_millisecond),
            (None, f"COALESCE({column}, CAST(NULL AS TIMESTAMP))", _in_utc),
        ]


class Named(Standard):
    """A dialect whose names, text and types sqlglot spells."""

    def __init__(self, dialect: str) -> None:
        self._sqlglot = require("sqlglot", "sql")
        self._dialect = self._sqlglot.Dialect.get_or_raise(dialect)
        self._generator = self._dialect.generator()
        self._integer = self._sqlglot.exp.DataType.build("INT").sql(dialect)

    def _quoted(self, node: Any, text: str) -> str:
        """Write a name or a text, and check that it reads back as one token that holds just that."""
        quoted = self._generator.sql(node)
        try:
            tokens = [token.text for token in self._dialect.tokenize(quoted)]
        except self._sqlglot.errors.TokenError:
            tokens = []
        if tokens != [text]:
            raise ValueError(f"This dialect cannot quote {text!r}. Rename it, and refit.")
        return quoted

    def name(self, text: str) -> str:
        return self._quoted(self._sqlglot.exp.to_identifier(_without_nul(text), quoted=True), text)

    def text(self, text: str) -> str:
        return self._quoted(self._sqlglot.exp.Literal.string(_without_nul(text)), text)

    def _among_numbers(self, column: str, levels: Sequence[Any], types: set[type]) -> str:
        if types == {bool}:  # which may be stored as booleans or as integers
            column = f"CAST({column} AS {self._integer})"
            levels = list(map(int, levels))
        if float not in types:
            return super()._among_numbers(column, levels, types)
        finite = ", ".join(_number(level) for level in levels if abs(level) < np.inf)
        tests = [f"{self._as_read(column)} IN ({finite})"] if finite else []
        if -np.inf in levels:
            tests.append(f"{column} < -{_LARGEST}")
        if np.inf in levels:
            tests.append(f"-1e0 * {column} < -{_LARGEST}")
        return " OR ".join(tests)

    def _as_read(self, column: str) -> str:
        """A number as a client reads it."""
        return column


class SQLite(Named):
    """Its times are text in many forms."""

    barrier = "LIMIT -1 OFFSET 0"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        return [(None, *super().times(column, name, table)[0][1:])]


class DuckDB(Named):
    """Its times have a type."""

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        return super().times(column, name, table)[1:]


def _first_single_above(cut: float) -> float:
    """The least single-precision number that is above the cut as it is printed."""
    with np.errstate(over="ignore"):
        single = np.float32(cut)
        return float(
            single if float(str(single)) > cut else np.nextafter(single, np.float32(np.inf))
        )


class Postgres(Named):
    """Its numbers are decimals unless they are cast, and its CHAR(n) ignores trailing spaces.

    It compares a REAL 0.1 as 0.10000000149, but gives it to a client as 0.1.
    """

    barrier = "OFFSET 0"

    def _as_read(self, column: str) -> str:
        return f"{column}::text::float8"

    def ranges(self, column: str, steps: Steps) -> str:
        """Search the ranges' lowest values. A long CASE would take seconds to compile."""

        def array(values: Any) -> str:
            return f"'{{{', '.join(repr(float(value)) for value in values)}}}'::float8[]"

        singles = array([*map(_first_single_above, steps.cuts.tolist()), np.nan])
        doubles = array([*np.nextafter(steps.cuts, np.inf), np.nan])  # NaN is the largest
        lowest = case([f"pg_typeof({column}) = 'real'::regtype"], [singles], doubles, 8)
        place = f"1 + width_bucket({column}::float8, {lowest})"
        points = array([*steps.points, steps.missing])
        return f"COALESCE(({points})[\n      {place}], {self.double(steps.missing)})"

    def double(self, value: float) -> str:
        return f"{_number(value)}::float8" if value >= 0 else f"({_number(value)})::float8"

    def among(self, column: str, levels: Sequence[Any], types: set[type]) -> str:
        if any(isinstance(level, str) and level.endswith(" ") for level in levels):
            padded = f'CONCAT({column}) COLLATE "C"'  # a cast would strip CHAR(n)'s padding
            return f"{column} IS NOT NULL AND {self._among_texts(padded, list(map(str, levels)))}"
        return super().among(column, levels, types)

    def _as_text(self, column: str) -> str:
        return f'CAST({column} AS TEXT) COLLATE "C"'

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        """The literal takes the column's type, and keeps its zone only if that has one."""
        return [(None, column, _in_utc)]


class MySQL(Named):
    """Its usual collations ignore case, accents and trailing spaces, so bytes are compared.

    It gives a client six digits of a FLOAT, but compares all that it holds.
    """

    barrier = f"LIMIT {2**64 - 1}"

    def _as_read(self, column: str) -> str:
        return f"CAST(CAST({column} AS CHAR) AS DOUBLE)"

    def at_most(self, column: str, cut: float) -> str:
        """Only a value near the cut takes the slow way through text."""
        if not 0 < abs(cut) < float(np.finfo(np.float32).max):
            return super().at_most(column, cut)
        low, high = (f"{cut + side * _SINGLE_ERROR * abs(cut):.7g}" for side in (-1, 1))
        exactly = super().at_most(self._as_read(column), cut)
        return f"{column} <= {high} AND ({column} <= {low} OR {exactly})"

    def text(self, text: str) -> str:
        """A backslash is read by the session's mode, so text that needs one is written as bytes."""
        quoted = super().text(text)
        return f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)" if "\\" in quoted else quoted

    def _as_text(self, column: str) -> str:
        return f"CONVERT({column} USING utf8mb4)"

    def _among_texts(self, value: str, texts: list[str]) -> str:
        literals = (
            self.text(text) if text.isascii() else f"CONVERT({self.text(text)} USING utf8mb4)"
            for text in texts
        )
        return f"CAST({value} AS BINARY) IN ({', '.join(literals)})"

    def _without_leading_zeros(self, value: str) -> str:
        return f"TRIM(LEADING '0' FROM {value})"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        """A TIMESTAMP shows in the connection's zone, and only the catalogue tells it from a DATETIME."""
        schema = self.text(table[-2]) if len(table) > 1 else "DATABASE()"
        is_instant = (
            f"EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = {schema} "
            f"AND table_name = {self.text(table[-1])} AND column_name = {self.text(name)} "
            "AND data_type = 'timestamp')"
        )
        return [
            (is_instant, f"UNIX_TIMESTAMP({column})", _number),
            (None, f"CAST({column} AS DATETIME(6))", lambda cut: f"'{time_text(cut)}'"),
        ]


class Spark(Named):
    """Its TIMESTAMP is an instant. A TIMESTAMP_NTZ or a DATE would be cast in the session's zone."""

    def _as_text(self, column: str) -> str:
        return f"CAST({column} AS STRING)"  # which drops any collation

    def _without_leading_zeros(self, value: str) -> str:
        return f"TRIM(LEADING '0' FROM {value})"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        is_instant = f"typeof({column}) = typeof(CAST(NULL AS TIMESTAMP_LTZ))"
        return [
            (
                is_instant,
                f"CAST({column} AS TIMESTAMP_LTZ)",
                lambda cut: f"CAST({_in_utc(cut)} AS TIMESTAMP_LTZ)",
            ),
            (
                None,
                f"CAST({column} AS TIMESTAMP_NTZ)",
                lambda cut: f"CAST('{time_text(cut)}' AS TIMESTAMP_NTZ)",
            ),
        ]


class SQLServer(Named):
    """It narrows a text with no N before it to a code page, and ignores case and trailing spaces."""

    def text(self, text: str) -> str:
        return f"N{super().text(text)}"

    def literal(self, value: Any) -> str:
        return super().literal(int(value) if isinstance(value, bool) else value)

    def _as_text(self, column: str) -> str:
        return f"CAST({column} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2"

    def _among_texts(self, value: str, texts: list[str]) -> str:
        """Even a binary collation ignores trailing spaces, so the lengths must agree too."""
        by_length: dict[int, list[str]] = {}
        for text in texts:
            by_length.setdefault(len(text.encode("utf-16-le")), []).append(text)
        among = super()._among_texts
        return " OR ".join(
            f"DATALENGTH({value}) = {length} AND {among(value, some)}"
            for length, some in by_length.items()
        )

    def _without_leading_zeros(self, value: str) -> str:
        """The value has no spaces left, and before 2022 LTRIM takes off nothing else."""
        return f"REPLACE(LTRIM(REPLACE({value}, '0', ' ')), ' ', '0')"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        """The cast gives a time with no zone the offset +00:00."""

        def cast(value: str) -> str:
            return f"CAST({value} AS DATETIMEOFFSET)"

        return [(None, cast(column), lambda cut: cast(_in_utc(cut)))]


class Warehouse(Named):
    """BigQuery and Snowflake, in which an empty collation compares text exactly."""

    def _as_text(self, column: str) -> str:
        return f"COLLATE(CAST({column} AS STRING), '')"

    def times(self, column: str, name: str, table: Sequence[str]) -> list[TimeForm]:
        raise ValueError(
            f"Column {name!r} holds times, which this dialect may read in the session's zone. "
            "Convert it to a number of days or seconds, in the table too, and refit."
        )


class Trino(Warehouse):
    """It has no collations."""

    def _as_text(self, column: str) -> str:
        return f"CAST({column} AS VARCHAR)"


_DIALECTS = {
    "sqlite": SQLite, "duckdb": DuckDB, "postgres": Postgres, "mysql": MySQL, "spark": Spark,
    "databricks": Spark, "tsql": SQLServer, "bigquery": Warehouse, "snowflake": Warehouse,
    "trino": Trino,
}  # fmt: skip


def dialect_named(name: Any) -> Standard:
    if name is None:
        return Standard()
    if not isinstance(name, str):
        raise TypeError(f'dialect must be None or a name such as "postgres", not {name!r}.')
    name = _ALIASES.get(name.lower(), name.lower())
    if name not in _DIALECTS:
        raise ValueError(f"dialect must be None or one of {', '.join(_DIALECTS)}, not {name!r}.")
    return _DIALECTS[name](name)
