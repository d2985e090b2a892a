"""`orboost fit` on one table, however it was saved."""

import numpy as np
import pytest
from commands import error_in, in_own_folder, refusal, run, write  # noqa: F401

from orboost import load

ROWS = [["size", "town", "grade"]] + [
    [f"{size:.2f}", "Åre" if i % 2 else "Köln", ["low", "mid", "high"][int(size / 5 + i % 2)]]
    for i, size in enumerate(np.random.default_rng(0).uniform(0, 9.9, 80))
]


def text(separator=",", rows=ROWS):
    return "".join(separator.join(row) + "\n" for row in rows)


def fit(content, ranks="low,mid,high"):
    return run("fit", write(content), "grade", "--ranks", ranks)


def scores(content):
    return fit(content).out.split("Trained")[1]


def test_with_no_file_fit_learns_generated_data():
    out = run("fit", "--save", "m").out
    assert error_in(out) < 0.4 * error_in(out, "the median")
    assert list(load("m").classes_) == [1, 2, 3, 4, 5]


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
def test_fit_reads_a_file_however_it_was_saved(content):
    expected = scores(text().encode())
    assert "low < mid < high" in expected
    assert scores(content) == expected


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
def test_fit_names_what_is_wrong_with_a_file(content, message):
    assert message in refusal("fit", write(content), "grade")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_fit_keeps_accents_and_symbols(encoding):
    content = text().replace("low", "très bas").replace("high", "€5").encode(encoding)
    assert "très bas < mid < €5" in fit(content, "très bas,mid,€5").out


def test_fit_skips_and_names_a_survey_exports_notes():
    notes = [
        ["How big is it?", "Where is it?", "Your grade"],
        [f"{{ImportId:Q{i}}}" for i in range(3)],
    ]
    expected = scores(text().encode())
    content = text(rows=ROWS[:1] + notes + ROWS[1:]).encode()
    assert scores(content) == expected
    assert "are skipped: 2, 3." in fit(content).said


def test_fit_skips_and_names_a_last_row_of_totals():
    expected = scores(text().encode())
    content = text(
        rows=[[town, size, grade] for size, town, grade in ROWS]
        + [["Total", f"{sum(float(row[0]) for row in ROWS[1:]):.1f}", ""]]
    ).encode()
    assert scores(content) == expected
    assert f"Line {len(ROWS) + 1} holds totals" in fit(content).said
