"""Time a scorecard's query on a million rows in PostgreSQL, beside the bare sum of its points.

python benchmarks/postgres.py
"""

import re
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import psycopg

from orboost import ORBoostCV, inspection
from orboost.datasets import make_ordinal

N_ROWS, N_TRAINING_ROWS, N_NUMBERS, N_REPEATS = 1_000_000, 10_000, 10, 3


def seconds(connection: psycopg.Connection, query: str) -> float:
    start = time.perf_counter()
    connection.execute(query).fetchall()
    return time.perf_counter() - start


def main() -> None:
    X, y = make_ordinal(N_TRAINING_ROWS, N_NUMBERS, 10)
    columns = {f"x{j}": X[:, j].round(2) for j in range(N_NUMBERS)}
    columns["town"] = np.array([f"t{i}" for i in (y + np.arange(len(y))) % 8 + y // 3], object)
    model = ORBoostCV(interaction_cst="no_interactions", max_bins=10).fit(columns, y)
    card = inspection.scorecard(model)
    # The bare sum has plain comparisons, in doubles, and gives no label.
    (points,) = re.findall(r"SELECT (\(.*) AS orboost_potential", card.to_sql("t"), re.DOTALL)
    points = re.sub(r"(THEN|ELSE) (\S+)", r"\1 CAST(\2 AS float8)", points)
    whole = card.to_sql("t", dialect="postgres")
    queries = [
        f"SELECT sum({points}) FROM t",
        f"SELECT sum(orboost_label), sum(orboost_potential) FROM ({whole}) AS q",
    ]
    script = Path(__file__).parents[1] / "ci" / "database"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([script, "postgres"], text=True, **pipes) as server:
        socket = server.stdout.readline().strip()
        with psycopg.connect(host=socket, user="orboost", dbname="postgres") as connection:
            for kind in ("float8", "real", "numeric"):
                numbers = [f"round(random()::numeric, 2)::{kind} AS x{j}" for j in range(N_NUMBERS)]
                connection.execute(
                    f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {', '.join(numbers)}, "
                    f"'t' || i % 11 AS town FROM generate_series(1, {N_ROWS}) AS i; ANALYZE t"
                )
                times = [[seconds(connection, q) for q in queries] for _ in range(N_REPEATS)]
                bare, ours = map(statistics.median, zip(*times, strict=True))
                print(
                    f"{kind}: {ours:.2f} s, and the bare sum {bare:.2f} s: {ours / bare:.2f} times"
                )


if __name__ == "__main__":
    main()
