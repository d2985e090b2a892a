import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import cells, error_in, in_own_folder, loans, pd, refusal, run, write  # noqa: F401
from numpy.testing import assert_array_equal
from problems import reviews, timed_log

import orboost
from orboost import ORBoostCV, inspection, load
from orboost._cli.holdout import hold_out
from orboost._inputs.table import read_table
from orboost._training.data.partition import Given
from orboost._training.parameters import Parameters


def fit(table, *flags, label="grade"):
    return run("fit", write(table.to_csv(index=False)), label, *flags)


def read_as(path="m"):
    return dict(zip(*map(inspection.columns(load(path)).get, ("feature", "read_as")), strict=True))


def test_the_saved_model_is_the_librarys_on_all_the_rows():
    table = loans().drop(columns="code")
    done = fit(table, "--save", "m", "--cost", "qwk")
    X = table[["amount", "member", "opened", "rate", "town"]]
    expected = ORBoostCV(cost="qwk").fit(X, table.grade)
    assert_array_equal(load("m").predict_potential(X), expected.predict_potential(X))
    assert_array_equal(load("m").thresholds_, expected.thresholds_)
    assert done.said == "" and "opened  time" in done.out
    assert error_in(done.out) < 0.6 * error_in(done.out, "the median")
    assert "200 rows" in run(*shlex.split(done.out.splitlines()[-1])[1:]).out


def test_without_save_the_next_command_saves():
    run(*shlex.split(fit(loans(40), "--ignore", "code").out.splitlines()[-1])[1:])
    assert "code" not in read_as("model.json")


def test_flags_say_how_columns_are_read():
    X, y, _ = reviews(400)
    table = X.assign(zone=np.arange(400) % 3, w=1 + np.arange(400) % 2, junk=0, grade=y)
    flags = "--categorical ZONE --text text --groups user --weight w --ignore junk,item --save m"
    assert "It is named in --groups" in fit(table, *flags.split()).out
    assert read_as() == {"price": "number", "text": "prose", "zone": "category"}
    X = table[["price", "text", "zone"]].astype({"zone": str})
    expected = ORBoostCV(categorical_features=["zone"], text_features=["text"])
    expected.fit(X, y, table.w, groups=table.user)
    assert_array_equal(load("m").predict_potential(X), expected.predict_potential(X))


def test_groups_and_later_times_are_held_out_whole():
    rng = np.random.default_rng(0)
    table, ranks = read_table(rng.random((600, 2))), rng.integers(0, 3, 600)
    groups, times = rng.integers(0, 40, 600), rng.integers(0, 30, 600)
    for given in [(groups, None), (None, times), (groups, times)]:
        split = hold_out(Given(table, ranks, None, given[0]), ranks, given[1], Parameters())
        train, test = split.train.rows, split.test.rows
        assert given[0] is None or not set(groups[train]) & set(groups[test])
        assert given[1] is None or times[train].max() < times[test].min()
        share = 1 / 16 if given[0] is not None and given[1] is not None else 1 / 4
        assert len(test) / 600 == pytest.approx(share, abs=0.03)


def test_the_counts_of_a_table_are_shared_between_training_and_testing():
    X, y = np.arange(6).repeat(4)[:, None], np.tile(np.arange(4), 6)
    counts = np.random.default_rng(0).integers(200, 900, 24)
    split = hold_out(Given(X, y, counts), y, None, Parameters())
    assert_array_equal(split.train.weights + split.test.weights, counts)
    assert split.test.weights / counts == pytest.approx(0.25, abs=0.06)
    assert not (split.test.weights % 1).any()


def test_the_error_is_honest_about_new_groups():
    rng, patient = np.random.default_rng(0), np.arange(600) // 6
    table = pd.DataFrame({"patient": patient, "x": rng.random(600), "day": rng.random(600)})
    table["grade"] = rng.integers(0, 4, 100)[patient]
    assert error_in(fit(table, "--groups", "patient").out) > 2 * error_in(fit(table).out)


def test_a_fit_in_time_may_have_groups():
    X, y = timed_log(600)[:2]
    done = fit(X.assign(grade=y), "--time", "day", "--groups", "item", "--save", "m")
    assert "the latest rows of whole groups" in done.out and load("m").time_feature == "day"


@pytest.mark.parametrize("has_identifier", [False, True])
def test_copies_are_held_out_together(has_identifier):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((150, 3))).add_prefix("x").assign(grade=rng.integers(0, 4, 150))
    table = table.sample(600, replace=True, random_state=0)
    done = fit(table.assign(id=range(600)) if has_identifier else table)
    assert error_in(done.out) > 0.8 and "like rows" in done.out and not done.said


def test_rows_that_are_equal_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 8, (2000, 2))
    y = (X[:, 0] + rng.integers(0, 4, 2000)) // 3
    assert hold_out(Given(X, y), y, None, Parameters()).how == "rows at random"


def test_rows_with_no_label_are_skipped_and_counted():
    table = loans(60).astype({"grade": str})
    gaps = table.assign(
        grade=table.grade.mask(table.index % 5 == 1, "").mask(table.index == 2, "NA")
    )
    done = fit(gaps)
    assert "13 of the 60 rows have no 'grade'" in done.said and "line 3" in done.said
    assert done.out == fit(table[gaps.grade.str.isdigit()]).out


def test_ranks_may_hold_commas_and_look_missing():
    bands = np.array(["-", "Under $20,000", "None", "$60,000 or more"])
    table = loans(60)
    table["grade"] = bands[table.grade - 1]
    done = fit(table, "--ranks", ", ".join(f'"{band}"' for band in bands))
    assert " < ".join(bands) in done.out and done.said == ""


def test_whole_numbers_that_name_raters_get_their_effects():
    X, y, _ = reviews(2000)
    fit(pd.DataFrame({"user": X.user.str[1:], "price": X.price, "grade": y}), "--save", "m")
    assert read_as()["user"] == "levels"


@pytest.mark.parametrize("form", ["%d-%b-%y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%B %d, %Y"])
def test_dates_as_people_write_them_give_the_same_model(form):
    table = loans(80)
    expected = fit(table).out.split("Trained")[1]
    assert (
        fit(table.assign(opened=table.opened.dt.strftime(form))).out.split("Trained")[1] == expected
    )


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        ([f"{i} {['kg', 'lb'][i % 2]}" for i in range(60)], "numbers as text such as '0 kg'"),
        ([f"{i % 12 + 1}/{i // 12 + 1}/18" for i in range(60)], "day or the month first"),
    ],
    ids=["two-units", "short-dates"],
)
def test_a_column_that_would_be_lost_is_refused(column, fault):
    path = write(loans(60).assign(a=column).to_csv(index=False))
    line = refusal("fit", path, "grade")
    assert fault in line and "--categorical" in line
    run("fit", path, "grade", "--categorical", "a")


def test_a_stray_word_among_numbers_is_a_missing_value():
    column = [f"{i}.5" for i in range(59)]
    printed = []
    for last in ("about 7", ""):
        assert fit(loans(60).assign(a=[*column, last]), "--save", "m").said == ""
        printed.append(
            [row.split(",")[8:] for row in run("predict", "m", "data.csv").out.split("\n")]
        )
    assert printed[0] == printed[1]
    done = run("predict", "m", write(loans(60).assign(a=[*column, "about 7"]).to_csv(index=False)))
    assert [row.split(",")[8:] for row in done.out.split("\n")] == printed[
        0
    ] and "words" in done.said


@pytest.mark.parametrize("form", ["{:.2f} kg", "${:,.2f}", "{:.2f}"])
def test_units_and_codes_among_numbers_leave_them_numbers(form):
    table = loans(120).drop(columns="code")
    is_coded = table.index % 15 == 7
    codes = np.array(["UNK", "NASK"])[table.index % 2]
    fit(table.assign(amount=table.amount.mask(is_coded)), "--save", "tidy")
    done = fit(
        table.assign(amount=table.amount.map(form.format).mask(is_coded, codes)), "--save", "m"
    )
    assert "words as missing values" in done.out and not done.said
    assert run("predict", "m", "data.csv").out == run("predict", "tidy", "data.csv").out


@pytest.mark.parametrize(("then", "now"), [("kg", "lb"), ("k", ""), ("", "M")])
def test_a_change_of_unit_is_refused(then, now):
    table = loans(40)
    fit(table.assign(amount=table.amount.astype(str) + then), "--save", "m")
    write(table.assign(amount=table.amount.astype(str) + now).to_csv())
    assert f"'amount' is in {now or 'no unit'}" in refusal("predict", "m", "data.csv")


def test_two_digit_years_and_serial_numbers_lie_among_the_models_dates():
    born = pd.Series(pd.date_range("1925-01-01", "2005-01-01", 200).normalize())
    table = pd.DataFrame({"born": born, "x": 1, "grade": np.arange(200) // 50})
    short = table.assign(born=born.dt.strftime("%d-%b-%y"))
    ORBoostCV().fit(table[["born", "x"]], table.grade).save("python")
    fit(short, "--save", "m")
    for model in ("m", "python"):
        expected = load(model).predict(table[["born", "x"]]).tolist()
        assert np.mean(expected == table.grade) > 0.95
        for rows in (
            short,
            short[:1],
            table.assign(born=(born - pd.Timestamp("1899-12-30")).dt.days),
        ):
            header, *found = cells(run("predict", model, write(rows.to_csv())).out)
            assert [int(row[header.index("predicted")]) for row in found] == expected[: len(rows)]


@pytest.mark.parametrize(
    ("scale", "flags", "ranks", "n_skipped"),
    [
        (["-", "+", "++", "+++"], "--ranks -,+,++,+++", "- < + < ++ < +++", 0),
        (["(2)", "(3)", "(4)", "(5)"], "--ranks 2,3,4,5", "2 < 3 < 4 < 5", 0),
        (["no", "so-so", "yes", "I don't know"], "--ranks no,so-so,yes", "no < so-so < yes", 20),
        ([0, 8, 9, 10], "--missing 0", "8 < 9 < 10", 20),
        ([0, 1, 2, "Refused"], "", "0 < 1 < 2", 20),
        ([1, 2, -9, "99.0"], "--missing -9,99", "1 < 2", 40),
    ],
)
def test_a_label_is_skipped_only_if_it_means_no_value(scale, flags, ranks, n_skipped):
    table = loans(80).assign(grade=scale * 20)
    done = fit(table, *flags.split())
    assert f"Ranks: {ranks}\n" in done.out and f": {80 - n_skipped} rows" in done.out
    assert f"{n_skipped} of the 80 rows" in done.said if n_skipped else not done.said
    if scale[0] != 0:
        assert "--ranks" in refusal("fit", "data.csv", "grade")


def test_labels_with_commas_get_the_advice_to_quote_them():
    path = write(loans(40).assign(grade=["No, never", "Yes"] * 20).to_csv())
    assert "quote a label" in refusal("fit", path, "grade", "--ranks", "No, never,Yes")


def test_a_column_that_gives_the_label_away_is_named_and_a_pattern_leaves_it_out():
    table = loans(160).drop(columns="code").rename(columns={"grade": "q_grade"})
    table = table.assign(**{f"q_{k}": table.q_grade * 1.5 + k for k in range(22)})
    assert "gives the label away: 'q_0', 'q_1'" in fit(table, label="q_grade").out
    out = fit(table, "--ignore", "Q_*", label="q_grade").out
    assert "away" not in out and re.search("22 columns +left out", out)
    fit(table, "--features", "r*,town", "--save", "m", label="q_grade")
    assert list(read_as()) == ["rate", "town"]


def test_a_model_that_is_no_better_than_the_median_says_so_first():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["Yes", "No"], (300, 6))).add_prefix("q")
    out = fit(table.assign(grade=rng.choice(3, 300, p=[0.25, 0.5, 0.25]))).out
    assert out.index("no better than") < out.index("Column") and "Most important" not in out


def test_the_table_of_columns_is_aligned_and_folds_plain_numbers():
    long = "How satisfied were you with the service that you got today?"
    table = loans(40).rename(columns={"town": long, "member": "会员"})
    lines = fit(table.assign(**{f"x{k}": table.rate + k for k in range(30)})).out.splitlines()
    start = next(line for line in lines if line.startswith("Column")).index("Read as")
    assert lines[lines.index(long) + 1].index("category") == start
    assert f"{'会员':{start - 2}}ordered" in "".join(lines)
    assert f"{'33 columns':{start}}number" in "".join(lines) and len(lines) < 25


def test_two_spellings_of_a_category_draw_one_warning_unless_they_are_prose():
    said = fit(loans(60).assign(a=["Rome", "rome", "Oslo", "OSLO"] * 15), "--save", "m").said
    assert said.count("warning") == 1 and "'OSLO' and 'Oslo'" in said
    prose = [f"{'Ii'[i % 2]}t was fine on day {i // 2}" for i in range(60)]
    assert fit(loans(60).assign(a=prose)).said == ""


def test_a_column_with_no_name_is_used_unless_it_names_the_rows():
    table = loans(60)
    run("fit", write(table.rename(columns={"town": ""}).to_csv()), "grade", "--save", "m")
    assert read_as()["column 6"] == "category" and len(read_as()) == 6
    fit(table[["rate", "town", "grade"]].rename(columns={"rate": ""}), "--save", "m")
    assert read_as() == {"column 1": "number", "town": "category"}
    assert not fit(table.assign(**{"": ["check this", *[""] * 59]}), "--save", "m").said
    assert "column 8" in read_as()


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_give_the_ranks_and_their_order(suffix):
    write_file = getattr(pytest.importorskip("pyreadstat"), f"write_{suffix}")
    table = loans(120)[["amount", "rate", "grade"]].assign(age=np.arange(120) % 80 + 20)
    words = {1: "poor", 2: "fair", 3: "good", 4: "Don't know"}
    write_file(table, f"a.{suffix}", variable_value_labels={"grade": words, "age": {99: "Refused"}})
    assert "Don't know" in refusal("fit", f"a.{suffix}", "grade")
    words[4] = "excellent"
    write_file(table, f"a.{suffix}", variable_value_labels={"grade": words, "age": {99: "Refused"}})
    assert "poor < fair < good < excellent" in run("fit", f"a.{suffix}", "grade", "--save", "m").out
    assert read_as()["age"] == "number"
    from_text = run("predict", "m", write(table.to_csv(index=False))).out.splitlines()
    from_typed = run("predict", "m", f"a.{suffix}").out.splitlines()
    assert [row.split(",")[4:] for row in from_text] == [row.split(",")[4:] for row in from_typed]


def test_the_report_of_a_fit_names_the_saved_model():
    pytest.importorskip("matplotlib")
    fit(loans(80), "--save", "m", "--report", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert json.loads(Path("m").read_text())["checksum"] in page and "Drift" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit data.csv", "name the label"),
        ("fit none.csv grade", "none.csv: No such file"),
        ("fit y.csv grade", "error: y.csv: No such file"),
        ("fit data.csv stars", "No line names a column 'stars'"),
        ("fit data.csv town", "no order. Pass --ranks a,b,c, lowest first."),
        ("fit data.csv grade --ranks 1,2,3", "column 'grade': '4' is not among the ranks"),
        ("fit data.csv grade --ignore size", "no column 'size', which --ignore names"),
        ("fit data.csv grade --text grade", "both a feature and the label"),
        ("fit data.csv grade --weight town", "column 'town': .* is not a number"),
        ("fit data.csv grade --weight rate", "--weight must not be negative"),
        ("fit data.csv grade --time town", "--time needs dates or numbers"),
        ("fit data.csv grade --cost best", "invalid choice"),
        ("fit data.csv grade --encoding klingon", "Unknown encoding"),
        ("fit data.csv grade --encoding ascii", "not all in ascii"),
        ("fit data.csv grade --save ./data.csv", "would overwrite the file"),
        ("fit data.csv grade --save m --report m", "would overwrite --report"),
        ("fit data.csv grade --save none/m", "folder that exists"),
        ("fit --groups a", "names a column of a file"),
        ("train", "invalid choice"),
    ],
)
def test_a_failure_is_one_line(words, message):
    write(loans(40).to_csv(index=False))
    assert pd.Series([refusal(*words.split())]).str.contains(message).all()


def test_without_the_extra_the_command_says_what_to_install():
    program = f"""
import runpy, sys
sys.path.insert(0, {str(Path(orboost.__file__).parents[1])!r})
sys.modules["pandas"] = None
runpy.run_module("orboost", run_name="__main__")
"""
    words = [sys.executable, "-c", program, "fit", write("a,b\n1,2\n"), "b"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "orboost[cli]" in done.stderr
