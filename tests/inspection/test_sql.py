"""A scorecard's query gives what predict gives for the values read back, in four real databases."""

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
NAMES = ["sqlite", "duckdb", "postgres", "mariadb"]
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
    is_plain = database.is_server or "NOCASE" in database.kind
    for dialect in [database.name] if is_plain else [database.name, None]:
        query = scorecard(model).to_sql(TABLE, dialect=dialect)
        rows = database.rows(
            f"SELECT orboost_label, orboost_potential FROM ({query}) q ORDER BY place"
        )
        labels, potentials = zip(*rows, strict=True)
        assert set(map(type, potentials)) == {float}
        np.testing.assert_allclose(potentials, expected, rtol=0, atol=1e-13)
        assert list(labels) == model.predict(as_rows(read)).tolist()


def stored(database, name, more=()):
    values, kinds = COLUMNS[name]
    database.kind = kinds if isinstance(kinds, str) else kinds[NAMES.index(database.name)]
    read = database.store(TABLE, COLUMN, database.kind, [*values, *more, None])
    if database.name == "sqlite" and isinstance(values[0], datetime.date):
        return [text and datetime.datetime.fromisoformat(text) for text in read]
    return read


def test_every_type_of_column(database):
    for name, (values, kinds) in COLUMNS.items():
        if not isinstance(kinds, str) and kinds[NAMES.index(database.name)] is None:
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
    model = fitted([*COLUMNS["many levels"][0], "é", None], categorical_features=[0])
    respelt = ["3.0", "03", "new", unicodedata.normalize("NFD", "é")]
    assert_agrees(database, model, stored(database, "many levels", respelt))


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
    query = scorecard(fitted(values)).to_sql(("s", TABLE), dialect=dialect)
    (tree,) = sqlglot.parse(query, dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {
        COLUMN, "*", "orboost_potential",
    }  # fmt: skip
    assert [(table.db, table.name) for table in tree.find_all(sqlglot.exp.Table)] == [("s", TABLE)]
    texts = {node.this for node in tree.find_all(sqlglot.exp.Literal) if node.is_string}
    assert texts >= {*LABELS, *(ALIKE if values is ALIKE else [])}
    assert COLUMN not in texts


def test_a_dialect_that_is_unknown_or_lacks_its_package(monkeypatch):
    card = scorecard(fitted(range(4)))
    with pytest.raises(ValueError, match="postgress"):
        card.to_sql("t", dialect="postgress")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"orboost\[sql\]"):
        card.to_sql("t", dialect="postgres")
    assert card.to_sql("t").startswith("SELECT")
