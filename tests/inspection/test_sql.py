"""A scorecard's query gives what predict gives for the values read back, in real databases."""

import datetime
import decimal
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from databases import connected

from orboost import ORBoost
from orboost._training.encoding import encoders
from orboost.inspection import scorecard

sqlglot = pytest.importorskip("sqlglot")
pytestmark = [pytest.mark.xdist_group("sql"), pytest.mark.filterwarnings("ignore::UserWarning")]
NAMES = ["sqlite", "duckdb", "postgres", "mariadb", "spark"]
TABLE, COLUMN = "my \"t`able'; --", "a\"b`c'\\ -- %s"
LABELS = ["it's low", "back\\", "mid'); --", "高"]

START = datetime.datetime(2024, 3, 9, 20)  # New York's clocks move that night
HOURS = [START + datetime.timedelta(hours=i) for i in range(12)]
SECONDS = [START + datetime.timedelta(seconds=i) for i in range(12)]
MOMENTS = [START + datetime.timedelta(milliseconds=7 * i) for i in range(12)]
ZONES = [datetime.timezone(datetime.timedelta(hours=i % 5 - 2)) for i in range(12)]
TENTHS = [i / 10 for i in range(-3, 9)]
ALIKE = ["a", "A", "a ", "á", "ss", "ß", "😀", "😁", "", "NULL", "o'b\\", "x'); --"]
# The values, and the type that holds them in each database; one type serves them all.
COLUMNS = {
    "integers": (range(-5, 7), "INTEGER"),
    "large integers": ([2**62 + i for i in range(12)], "BIGINT"),
    "doubles": (TENTHS, "DOUBLE PRECISION"),
    "singles in doubles": (np.float32(TENTHS).tolist(), "DOUBLE PRECISION"),
    "singles": (TENTHS, ["REAL", "FLOAT", "REAL", "FLOAT"]),
    "long singles": ([1 + i / 300_000 for i in range(12)], ["REAL", "FLOAT", "REAL", "FLOAT"]),
    "decimals": ([str(value) for value in TENTHS], "DECIMAL(8, 2)"),
    "infinities": ([-np.inf, 0.0, 1e300, np.inf, np.nan], [*["DOUBLE PRECISION"] * 3, None]),
    "booleans": ([False, True], "BOOLEAN"),
    "text": (ALIKE, ["TEXT COLLATE NOCASE", "TEXT COLLATE NOCASE", "TEXT", "TEXT"]),
    "padded text": (["a", "A", "ab", "abcd"], "CHAR(4)"),
    "latin text": (["a", "A", "á", "ß"], [None, None, None, "TEXT CHARACTER SET latin1"]),
    "many levels": ([f"{i}" for i in range(40)], "VARCHAR(9)"),
    "dates": ([START.date() + datetime.timedelta(i) for i in range(12)], "DATE"),
    "times": (HOURS, ["TEXT", "TIMESTAMP", "TIMESTAMP", "DATETIME"]),
    "seconds": (SECONDS, ["TEXT", "TIMESTAMP_S", "TIMESTAMP(0)", "DATETIME"]),
    "moments": (MOMENTS, ["TEXT", "TIMESTAMP", "TIMESTAMP", "DATETIME(6)"]),
    "instants": (
        [t.replace(tzinfo=datetime.UTC).astimezone(z) for t, z in zip(HOURS, ZONES, strict=True)],
        ["TEXT", "TIMESTAMPTZ", "TIMESTAMPTZ", None],
    ),
    "instants shown locally": (HOURS, [None, None, None, "TIMESTAMP NULL"]),
}
SPARK_TYPES = {
    "doubles": "DOUBLE", "singles in doubles": "DOUBLE", "singles": "FLOAT", "long singles": "FLOAT",
    "infinities": "DOUBLE", "text": "STRING COLLATE UNICODE_CI_AI", "times": "TIMESTAMP_NTZ",
    "moments": "TIMESTAMP_NTZ", "instants": "TIMESTAMP",
}  # fmt: skip


@pytest.fixture(scope="module", params=NAMES)
def database(request):
    with connected(request.param) as connection:
        yield connection


def as_rows(values):
    return {COLUMN: np.fromiter(values, object, len(values))}


def fitted(values, **parameters):
    """A model that gives every value points of its own."""
    ranks = np.arange(len(values)) * 3 % 4 if len(values) > 4 else np.arange(len(values))
    model = ORBoost(interaction_cst="no_interactions", n_estimators=40, ranks=LABELS, **parameters)
    return model.fit(as_rows(list(values) * 100), np.tile(np.take(LABELS, ranks), 100))


def assert_agrees(database, model, read):
    expected = model.predict_potential(as_rows(read))
    assert len(set(expected)) > 1
    for dialect in [database.name] if database.is_server else [database.name, None]:
        query = scorecard(model).to_sql(TABLE, dialect=dialect)
        rows = database.rows(
            f"SELECT orboost_label, orboost_potential FROM ({query}) q ORDER BY place"
        )
        labels, potentials = zip(*rows, strict=True)
        assert set(map(type, potentials)) == {float}
        np.testing.assert_allclose(potentials, expected, rtol=0, atol=1e-13)
        assert list(labels) == model.predict(as_rows(read)).tolist()


def type_in(database, name):
    kinds = COLUMNS[name][1]
    if database.name == "spark" and name in SPARK_TYPES:
        return SPARK_TYPES[name]
    return kinds if isinstance(kinds, str) else [*kinds, None][NAMES.index(database.name)]


def stored(database, name, more=()):
    values = COLUMNS[name][0]
    read = database.store(TABLE, COLUMN, type_in(database, name), [*values, *more, None])
    if database.name == "sqlite" and isinstance(values[0], datetime.date):
        return [text and datetime.datetime.fromisoformat(text) for text in read]
    return read


def test_every_type_of_column(database):
    for name, (values, _) in COLUMNS.items():
        if type_in(database, name) is None:
            continue
        read = stored(database, name)
        originals = [decimal.Decimal(v) for v in values] if name == "decimals" else values
        for trained_on in [read] if name == "padded text" else [read, [*originals, None]]:
            if name != "large integers":
                assert_agrees(database, fitted(trained_on), read)
            if not isinstance(values[0], datetime.date):
                assert_agrees(database, fitted(trained_on, categorical_features=[0]), read)


@pytest.mark.parametrize("name", ["singles", "long singles", "singles in doubles", "decimals"])
def test_an_older_cards_cuts_that_sit_on_values(database, name, monkeypatch):
    monkeypatch.setattr(encoders, "round_cuts", lambda values, places: values[places])
    model = fitted([float(value) for value in COLUMNS[name][0]])
    assert_agrees(database, model, stored(database, name))


def test_other_spellings_of_a_level_and_unseen_ones(database):
    known = [*COLUMNS["many levels"][0], "é", "New York", "Köln", "aa", "AA", None]
    respelt = ["3.0", "03", "00", " 7\t", "new", unicodedata.normalize("NFD", "é"), "É", "newyork "]
    respelt += ["KÖLN", "Aa", "aa ", " ", "100"]
    model = fitted(known, categorical_features=[0])
    assert_agrees(database, model, stored(database, "many levels", respelt))


def test_a_backslash_is_text_in_any_mode_of_mariadb(database):
    if database.name != "mariadb":
        pytest.skip("only MySQL has such a mode")
    read = stored(database, "text")
    database.cursor.execute("SET sql_mode = 'NO_BACKSLASH_ESCAPES'")
    try:
        assert_agrees(database, fitted(read), read)
    finally:
        database.cursor.execute("SET sql_mode = DEFAULT")


def test_sparks_times_with_no_zone_are_in_utc_when_duckdb_stands_in_for_it(database):
    if database.name != "duckdb":
        pytest.skip("one stand-in is enough")
    for name in ("times", "instants", "dates"):
        read = stored(database, name)
        model = fitted(read)
        (query,) = sqlglot.transpile(
            scorecard(model).to_sql(TABLE, dialect="spark"), "spark", "duckdb"
        )
        query = query.replace("TIMESTAMPLTZ", "TIMESTAMPTZ")  # which sqlglot 26 does not translate
        labels = database.rows(f"SELECT orboost_label FROM ({query}) q ORDER BY place")
        assert [label for (label,) in labels] == model.predict(as_rows(read)).tolist()


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [0.1, 0.2, 0.3, 1.5]])
def test_numeric_labels_come_back_as_they_are(database, labels):
    read, model = stored(database, "integers"), fitted(range(12))
    model = model._with_model(replace(model._model, classes=np.array(labels)))
    assert_agrees(database, model, read)


@pytest.mark.parametrize(
    "dialect", ["spark", "bigquery", "snowflake", "trino", "databricks", "tsql"]
)
@pytest.mark.parametrize("values", [ALIKE, HOURS, TENTHS, [False, True]])
def test_names_parse_as_identifiers_and_levels_as_text(dialect, values):
    card = scorecard(fitted(values))
    if values is HOURS and dialect in ("bigquery", "snowflake", "trino"):
        with pytest.raises(ValueError, match="holds times.*session's zone"):
            card.to_sql("t", dialect=dialect)
        return
    query = card.to_sql(("s", TABLE), dialect=dialect)
    (tree,) = sqlglot.parse(query, dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {
        COLUMN, "*", "orboost_potential",
    }  # fmt: skip
    assert [(table.db, table.name) for table in tree.find_all(sqlglot.exp.Table)] == [("s", TABLE)]
    texts = {node.this for node in tree.find_all(sqlglot.exp.Literal) if node.is_string}
    if dialect == "tsql":  # which would narrow any text with no N to its code page
        texts = {node.name for node in tree.find_all(sqlglot.exp.National)}
    assert texts >= {*LABELS, *(ALIKE if values is ALIKE else [])}
    assert COLUMN not in texts


def test_a_dialect_that_is_unknown_or_lacks_its_package(monkeypatch):
    card = scorecard(fitted(range(4)))
    for name in ("postgress", "oracle"):
        with pytest.raises(ValueError, match=f"one of sqlite, duckdb, .* not '{name}'"):
            card.to_sql("t", dialect=name)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"orboost\[sql\]"):
        card.to_sql("t", dialect="postgres")
    assert card.to_sql("t").startswith("SELECT")
