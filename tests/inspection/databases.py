"""Real databases behind one interface. The servers are started by ci/database.

Spark is too large for the test extra, so its tests run only where pyspark is installed.
"""

import contextlib
import datetime
import subprocess
import sys
from pathlib import Path

import pytest

sqlite3 = pytest.importorskip("sqlite3")

SCRIPT = Path(__file__).parents[2] / "ci" / "database"
NOT_INSTALLED = 77


class Database:
    def __init__(self, name, connection):
        self.name, self.cursor = name, connection if name == "duckdb" else connection.cursor()
        self.mark, self.is_server = "`" if name == "mariadb" else '"', name in SERVERS

    def quoted(self, name):
        return self.mark + name.replace(self.mark, 2 * self.mark) + self.mark

    def rows(self, query):
        self.cursor.execute(query)
        return list(self.cursor.fetchall())

    def set_zone(self, is_utc):
        zones = {"duckdb": "America/New_York", "postgres": "Asia/Kolkata", "mariadb": "+05:30"}
        if self.name == "mariadb":
            self.cursor.execute(f"SET time_zone = '{'+00:00' if is_utc else zones[self.name]}'")
        elif self.name in zones:
            self.cursor.execute(f"SET TimeZone = '{'UTC' if is_utc else zones[self.name]}'")

    def store(self, table, name, kind, values):
        """Make a table of one column, and return its values as the driver reads them back."""
        table, mark = self.quoted(table), "%s" if self.is_server else "?"
        self.set_zone(True)
        self.cursor.execute(f"DROP TABLE IF EXISTS {table}")
        self.cursor.execute(f"CREATE TABLE {table} (place INTEGER, {self.quoted(name)} {kind})")
        if self.name == "sqlite":
            values = [v.isoformat() if isinstance(v, datetime.date) else v for v in values]
        insert = f"INSERT INTO {table.replace('%', '%%') if self.is_server else table} VALUES "
        cells = [cell for row in enumerate(values) for cell in row]
        self.cursor.execute(insert + ", ".join([f"({mark}, {mark})"] * len(values)), cells)
        column = self.quoted(name)
        if self.name == "duckdb" and kind == "TIMESTAMPTZ":  # its driver would need pytz
            column = f"CAST({column} AS TIMESTAMP)"
        read = [row[0] for row in self.rows(f"SELECT {column} FROM {table} ORDER BY place")]
        self.set_zone(False)
        return read


class Spark:
    name, is_server = "spark", True

    def __init__(self, session):
        self.session = session

    def rows(self, query):
        return list(map(tuple, self.session.sql(query).collect()))

    def store(self, table, name, kind, values):
        table, column = (f"`{text.replace('`', '``')}`" for text in (table, name))
        cells = ("NULL" if v is None else f"X'{str(v).encode().hex()}'" for v in values)
        rows = ", ".join(f"({place}, CAST({cell} AS STRING))" for place, cell in enumerate(cells))
        self.session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
        self.session.sql(
            f"CREATE OR REPLACE TEMPORARY VIEW {table} AS SELECT place, CAST(cell AS {kind}) AS "
            f"{column} FROM VALUES {rows} AS given(place, cell)"
        )
        read = [row[0] for row in self.rows(f"SELECT {column} FROM {table} ORDER BY place")]
        # The driver gives an instant in this machine's zone.
        return [time and time.astimezone() for time in read] if kind == "TIMESTAMP" else read


@contextlib.contextmanager
def _spark():
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[1]")
    for key in ("spark.driver.bindAddress", "spark.driver.host"):
        builder = builder.config(key, "127.0.0.1")
    with builder.config("spark.ui.enabled", "false").getOrCreate() as session:
        yield Spark(session)


def _postgres(socket):
    driver = pytest.importorskip("psycopg")
    return driver.connect(host=socket, user="orboost", dbname="postgres", autocommit=True)


def _mariadb(socket):
    driver = pytest.importorskip("pymysql")
    connection = driver.connect(unix_socket=socket, user="root", autocommit=True)
    connection.cursor().execute("CREATE DATABASE cards")
    connection.select_db("cards")
    return connection


SERVERS = {"postgres": _postgres, "mariadb": _mariadb}


@contextlib.contextmanager
def connected(name):
    with contextlib.ExitStack() as stack:
        if name == "spark":
            yield stack.enter_context(_spark())
            return
        if name == "sqlite":
            connection = sqlite3.connect(":memory:")
        elif name == "duckdb":
            settings = {"autoinstall_known_extensions": False}
            connection = pytest.importorskip("duckdb").connect(config=settings)
        else:
            if sys.platform == "win32" or not SCRIPT.exists():
                pytest.skip("ci/database cannot be run here")
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            server = stack.enter_context(subprocess.Popen([SCRIPT, name], text=True, **pipes))
            socket = server.stdout.readline().strip()
            if not socket and server.wait() == NOT_INSTALLED:
                pytest.skip(f"{name} is not installed")
            assert socket, f"{name} did not start"
            connection = SERVERS[name](socket)
        yield Database(name, stack.enter_context(contextlib.closing(connection)))
