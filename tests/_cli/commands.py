"""Running the command line in this process, on files in the working folder."""

import csv
import io
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from orboost._cli.main import main

pd = pytest.importorskip("pandas")
pytest.importorskip("chardet")
pytest.importorskip("pyarrow")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, fails=False):
    """What a command printed, and what it said on standard error."""
    out, said = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(said):
        try:
            main(list(map(str, words)))
            status = 0
        except SystemExit as stop:
            status = stop.code
    out.flush()
    text = said.getvalue() + (status if isinstance(status, str) else "")
    assert bool(status) == fails, text
    return SimpleNamespace(out=out.buffer.getvalue().decode(), said=text)


def refusal(*words):
    """A failure's one line. It must leave every file as it was."""
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    (line,) = [s for s in run(*words, fails=True).said.splitlines() if not s.startswith("warning")]
    assert line.startswith("error: ")
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
    return line


def write(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def loans(n=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({
        "code": [f"{i:03d}" for i in rng.integers(0, 999, n)],
        "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, n), "D"),
        "amount": rng.uniform(100, 9000, n).round(2),
        "rate": rng.normal(size=n).round(3),
        "town": rng.choice(["Köln", "Åre", "New York"], n),
        "member": rng.random(n) < 0.5,
    })  # fmt: skip
    score = table.amount / 3000 + table.rate + table.town.eq("Åre") + table.member
    score += 1.5 * (table.opened > "2023-08-01") + rng.normal(0, 0.3, n)
    return table.assign(grade=np.digitize(score, [2, 3, 4]) + 1)


def error_in(out, name="mean absolute error"):
    return float(out.split(name)[1].split()[0])
