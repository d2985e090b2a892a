"""The examples and the manual's code, run as a user would run them."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from orboost import load

ROOT = Path(__file__).parents[1]
ROWS = [["size", "town", "grade"]] + [
    [f"{size:.2f}", "Åre" if i % 2 else "Köln", ["low", "mid", "high"][int(size / 5 + i % 2)]]
    for i, size in enumerate(np.random.default_rng(0).uniform(0, 9.9, 80))
]
ARGUMENTS = ["grade", "--ranks", "low,mid,high"]


def text(separator=",", rows=ROWS):
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(*arguments, script="quickstart.py", content=None):
        if content is not None:
            for package in ("pandas", "pyarrow", "charset_normalizer"):
                pytest.importorskip(package)
            (tmp_path / "data.csv").write_bytes(content)
            arguments = (tmp_path / "data.csv", *arguments)
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        shown, run.errors = capsys.readouterr()
        return shown

    return run


def test_the_quickstart_learns_generated_data(run, tmp_path):
    ours, median = map(
        float, re.findall(r"(?:absolute error|median) +(\S+)", run("--save", tmp_path / "m"))
    )
    assert ours < 0.4 * median
    assert list(load(tmp_path / "m").classes_) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "content",
    [
        text(";").replace(".", ",").encode(),
        text("\t").encode("utf-16"),
        text("|").encode("utf-8-sig"),
        text().replace("\n", "\r\n").encode("cp1252"),
        text().replace("Köln", "Kö\x81ln").encode("latin-1"),
        text().replace("\n", "\n\n,,\n").encode(),
        ("Grades, spring\ngrade\n\n" + text(", ")).encode(),
        text(rows=[[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS]).encode(),
    ],
    ids=["decimal-comma", "utf-16", "mark", "windows", "latin-1", "empty-rows", "title", "quoted"],
)
def test_the_quickstart_reads_a_file_however_it_was_saved(run, content):
    expected = run(*ARGUMENTS, content=text().encode())
    assert "low < mid < high" in expected
    assert run(*ARGUMENTS, content=content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;grade\n1,200;1\n2,500;2\n", "Line 2, column 'a': '1,200' could be 1200 or 1.2"),
        ("a,grade\n1,5,1\n", "Line 2 has 3 cells"),
        ("a,grade\n01/02/2024,1\n", "day or the month first"),
        ("a,b\n1,2\n", "No line names a column 'grade'"),
        ("a,grade\n1,1\n2,\n3,2\n", "There are 2 rows"),
        ("a,a,grade\n1,2,3\n", "2 columns 'a'"),
        ("PK\3\4\0\0", "not a text file"),
        (text(), "no order. Pass --ranks"),
    ],
)
def test_the_quickstart_names_what_is_wrong_with_a_file(run, content, message):
    with pytest.raises(SystemExit, match=message):
        run("grade", content=content.encode())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_quickstart_keeps_accents_and_symbols(run, encoding):
    content = text().replace("low", "très bas").replace("high", "€5").encode(encoding)
    assert "très bas < mid < €5" in run("grade", "--ranks", "très bas,mid,€5", content=content)


def test_the_quickstart_skips_and_names_a_survey_exports_notes(run):
    notes = [
        ["How big is it?", "Where is it?", "Your grade"],
        [f"{{ImportId:Q{i}}}" for i in range(3)],
    ]
    expected = run(*ARGUMENTS, content=text().encode())
    content = text(rows=ROWS[:1] + notes + ROWS[1:]).encode()
    assert run(*ARGUMENTS, content=content) == expected
    assert "are skipped: 2, 3." in run.errors


def test_the_quickstart_skips_and_names_a_last_row_of_totals(run):
    expected = run(*ARGUMENTS, content=text().encode())
    content = text(rows=[*ROWS, ["Total", *ROWS[-1][1:]]]).encode()
    assert run(*ARGUMENTS, content=content) == expected
    assert f"Line {len(ROWS) + 1} holds totals" in run.errors


def test_the_host_library_example(run):
    own, boosted = (float(line.split()[-1]) for line in run(script="host_library.py").splitlines())
    assert 0.6 < own < boosted


OPTIONAL = {"pandas", "sklearn", "matplotlib", "onnxruntime", "distributed", "shap"}
PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if p.exists()]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    needs = re.sub(r"\b(plot|report)\b", "matplotlib", code)
    for package in OPTIONAL & set(re.findall(r"\w+", needs)):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(code, page.name, "exec"), names)
    assert any(hasattr(value, "classes_") for value in names.values())
