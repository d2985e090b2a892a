"""Headers of two rows or of none, and rows that only look like notes or totals."""

import numpy as np
import pytest
from commands import cells, in_own_folder, pd, refusal, run, write  # noqa: F401

from orboost import ORBoostCV, load

RNG = np.random.default_rng(0)
NUMBERS = RNG.integers(1, 4, (120, 5))
WORDS = np.array(["", "Never", "Sometimes", "Often"])[NUMBERS]
SPREAD = [
    [i, "Bus" * (a == 1), "Tram" * (a > 1), "Yes" * (b == 1), "No" * (b > 1), y]
    for i, (a, b, y) in enumerate(NUMBERS[:, :3].tolist())
]


def text(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "body", "labels", "names"),
    [
        (
            "Use,,,Age,Overall\nBus,Tram,Ferry,Response,Response",
            WORDS,
            ["Overall"],
            ["Age", "Use: Bus", "Use: Ferry", "Use: Tram"],
        ),
        (
            "Age,Hotel,,Flight,\nResponse,Price,Staff,Price,Staff",
            NUMBERS,
            ["Flight: Staff"],
            ["Age", "Flight: Price", "Hotel: Price", "Hotel: Staff"],
        ),
        (
            "Before,,After,,Outcome\npain,heat,pain,heat,grade",
            NUMBERS,
            ["grade", "Outcome", "outcome: grade"],
            ["After: heat", "After: pain", "Before: heat", "Before: pain"],
        ),
        (
            "Before,Before,After,After,grade\npain,heat,pain,heat,",
            NUMBERS,
            ["grade"],
            ["After: heat", "After: pain", "Before: heat", "Before: pain"],
        ),
        (
            "Id,Mode,,Car,,Score\n,Bus,Tram,Yes,No,",
            SPREAD,
            ["Score"],
            ["Car: No", "Car: Yes", "Id", "Mode: Bus", "Mode: Tram"],
        ),
        (
            "Q1,Q2,Q3,Q4,Q5\nBus?,Tram?,Ferry?,Car?,Overall?",
            WORDS,
            ["Q5"],
            ["Q1", "Q2", "Q3", "Q4"],
        ),
    ],
    ids=["text-survey", "grid", "headings", "repeated-headings", "expanded", "questions"],
)
def test_fit_and_predict_read_a_header_of_two_rows_alike(header, body, labels, names):
    ranks = "Never,Sometimes,Often" if body is WORDS else "1,2,3"
    path = write(f"A survey\n{header}\n{text(*body)}")
    for label in labels:
        assert "120 rows" in run("fit", path, label, "--ranks", ranks, "--save", "m").out
        assert list(load("m").feature_names_in_) == names
    whole = cells(run("predict", "m", path).out)
    assert len(whole) == 121
    if "?" not in header:
        assert cells(run("predict", "m", write(f"{header}\n{text(body[0])}")).out) == whole[:2]


def test_a_file_with_no_header_needs_the_flag():
    path = write(text(*(NUMBERS * [10, 20, 1, 30, 40]), separator="\t"), "u.data")
    for label in ("3", "stars"):
        assert "--header" in refusal("fit", path, label)
    assert "names 2 columns" in refusal("fit", path, "b", "--header", "a,b")
    done = run("fit", path, "stars", "--header", "a,b,stars,c,d", "--save", "m")
    assert "120 rows" in done.out and "--header a,b,stars,c,d" in done.out
    header, *rows = cells(run("predict", "m", path, "--header", "a,b,stars,c,d").out)
    assert header[2] == "stars" and [int(row[2]) for row in rows] == NUMBERS[:, 2].tolist()


def test_numbers_in_even_steps_are_a_header():
    assert "120 rows" in run("fit", write(pd.DataFrame(NUMBERS).to_csv(index=False)), "3").out


def test_a_mistyped_name_gets_the_right_one():
    path = write(text(["Consider this " * 20, "a", "b", "c", "satisfaction"], *NUMBERS))
    assert "Did you mean 'satisfaction'?" in refusal("fit", path, "satisfation")


@pytest.mark.parametrize(
    ("last", "n_rows"),
    [("Total,4500", 3000), ("Grand total,4500.0", 3000), ("Mean,1.5", 3000), ("Total,4400", 3001),
     ("Average,1.5", 3001), ("Sum,2\nTotal,4502", 3001)],
)  # fmt: skip
def test_a_last_row_is_skipped_only_if_it_adds_up_and_is_no_known_category(
    last, n_rows, monkeypatch
):
    monkeypatch.setattr("orboost._cli.rows._BLOCK_CELLS", 1)
    X = {"state": np.array(["Poor", "Average", "Good"])[NUMBERS[:, 0] - 1], "age": NUMBERS[:, 1]}
    ORBoostCV(n_estimators=3).fit(X, NUMBERS[:, 0]).save("m")
    path = write("state,age\n" + "Good,1\nPoor,2\n" * 1500 + last)
    assert len(cells(run("predict", "m", path).out)) == 1 + n_rows


def test_a_first_row_of_new_categories_is_no_note():
    X = pd.DataFrame(WORDS[:, :3], columns=[*"abc"])
    ORBoostCV(n_estimators=3).fit(X, NUMBERS[:, 0]).save("m")
    assert len(cells(run("predict", "m", write(text("abc", "xyz", *WORDS[:, :3]))).out)) == 122
