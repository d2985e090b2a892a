import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import cells, in_own_folder, loans, pd, refusal, run, write  # noqa: F401
from numpy.testing import assert_array_equal
from problems import reviews, timed_log

from orboost import ORBoost, ORBoostCV, load
from orboost._cli import serve

NEW = loans(30, seed=1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model of a file with decimal commas and the day first."""
    folder = tmp_path_factory.mktemp("model")
    loans().to_csv(folder / "a.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    run("fit", folder / "a.csv", "grade", "--save", folder / "m")
    return folder / "m"


@pytest.fixture
def model(saved, in_own_folder):  # noqa: F811
    return load(shutil.copy(saved, "m"))


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr("orboost._cli.rows._BLOCK_CELLS", 1)


def chances(path):
    table = pd.read_csv(io.StringIO(run("predict", "m", path).out), float_precision="round_trip")
    return table.filter(like="probability").to_numpy()


def features(table):
    return table.drop(columns="grade").astype({"code": int})


def test_the_output_is_the_files_cells_and_then_the_models_answers(model):
    text = NEW.assign(note=' a,\r\n"b" ', low="1.50").to_csv(index=False)
    done = run("predict", "m", write(text))
    header, *rows = cells(done.out)
    assert [row[:9] for row in (header, *rows)] == cells(text)
    assert header[9:] == ["predicted", "low_2", "high", *(f"probability_{k}" for k in "1234")]
    X = features(NEW)
    expected = np.column_stack(
        [model.predict(X), model.predict_interval(X), model.predict_proba(X)]
    )
    assert_array_equal([list(map(float, row[9:])) for row in rows], expected)
    assert "its own column 'low'" in done.said


@pytest.mark.parametrize(
    ("name", "save", "needs"),
    [
        ("a.tsv", lambda path: NEW.to_csv(path, sep="\t", encoding="utf-16"), "pandas"),
        ("a.csv", lambda path: NEW.iloc[:, ::-1].rename(columns=str.upper).to_csv(path), "pandas"),
        ("a.csv", lambda path: NEW.to_csv(path, sep="|", date_format="%m/%d/%Y"), "pandas"),
        ("a.xlsx", NEW.to_excel, "python_calamine"),
        ("a.parquet", NEW.astype({"town": "category"}).to_parquet, "pyarrow"),
        ("a.dta", lambda path: NEW.to_stata(path, version=118), "pyreadstat"),
    ],
)
def test_any_format_gives_the_same_predictions(model, name, save, needs):
    pytest.importorskip(needs)
    save(name)
    assert_array_equal(chances(name), model.predict_proba(features(NEW)))


def test_what_one_row_cannot_tell_is_read_as_in_the_fit(model):
    row = features(NEW[:1]).assign(amount=50, rate=1.2, opened=pd.Timestamp("2023-12-01"))
    expected, text = model.predict_proba(row), row.assign(rate="1,200", opened="01/12/2023")
    assert_array_equal(chances(write(text.to_csv(sep="\t"))), expected)
    # Another column shows that this file has changed the mark.
    assert_array_equal(
        chances(write(text.assign(rate="1.200", amount="50.0").to_csv(sep=";"))), expected
    )
    assert "could be 1.2 or 1200" in refusal(
        "predict", "m", write(text.assign(rate="1.200").to_csv(sep=";"))
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_blocks_give_what_the_whole_file_does(model, in_blocks, suffix, monkeypatch):
    table, sizes, predict = loans(3000, seed=2), [], ORBoostCV._prediction
    table.loc[:1500, "town"] = None
    getattr(table, f"to_{suffix}")(f"a.{suffix}", index=False)
    expected = model.predict_proba(features(table))
    monkeypatch.setattr(
        ORBoostCV, "_prediction", lambda self, X: sizes.append(len(X["rate"])) or predict(self, X)
    )
    run("predict", "m", f"a.{suffix}", "--output", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert_array_equal(written.filter(like="probability"), expected)
    assert written.code.tolist() == table.code.tolist() and max(sizes) < 1400


def test_a_fault_in_a_late_block_leaves_the_old_output(model, in_blocks):
    table = loans(3000).assign(opened="01/02/2024")
    table.loc[2900, "opened"] = "01/31/2024"
    write("old", "out.csv")
    line = refusal("predict", "m", write(table.to_csv(index=False)), "--output", "out.csv")
    assert "Line 2902, column 'opened': '01/31/2024' is not a date like those above" in line


def test_ctrl_c_leaves_no_output(model, monkeypatch):
    monkeypatch.setattr(serve, "_header", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    assert "Interrupted" in refusal("predict", "m", write(NEW.to_csv()), "--output", "out.csv")


NOTES = [
    "=1+1",
    "+cmd|x",
    "-2+3",
    "@SUM(A1)",
    " =x",
    "\t=x",
    "a\r=b",
    "-5",
    "+1,5",
    "-1e3",
    "-",
    "a=b",
]


def test_no_text_becomes_a_formula_in_csv(model):
    table = NEW[:12].assign(**{"=name": NOTES})
    header, *rows = cells(run("predict", "m", write(table.to_csv(index=False, quoting=1))).out)
    assert header[7] == "'=name"
    assert [row[7] for row in rows] == [f"'{note}" for note in NOTES[:6]] + NOTES[6:]


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(model):
    openpyxl = pytest.importorskip("openpyxl")
    notes = [*NOTES[:5], "#N/A", "a\x01_x0041_"]
    write(NEW[:7].assign(code="007", note=notes).to_csv(index=False, quoting=1))
    run("predict", "m", "data.csv", "--output", "out.xlsx")
    columns = {c[0].value: c[1:] for c in openpyxl.load_workbook("out.xlsx").active.columns}
    assert {cell.data_type for name in ("code", "note") for cell in columns[name]} == {"s"}
    assert [cell.value for cell in columns["amount"]] == NEW.amount[:7].tolist()
    written = pd.read_excel("out.xlsx", engine="calamine", dtype=object, na_filter=False)
    assert written.note.tolist()[:6] == notes[:6] and set(written.code) == {"007"}
    assert openpyxl.utils.escape.unescape(columns["note"][6].value) == notes[6]
    assert_array_equal(chances("out.xlsx")[:, 4:], chances("data.csv"))


def test_a_model_from_python_is_served_by_its_columns_kinds():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame({
        "zip": rng.choice(["007", "7", "NA", " x"], n),
        "shop": pd.Categorical(rng.choice([10, 20, 2**60, 2**60 + 1], n)),
        "size": pd.Categorical(rng.choice(["S", "L"], n), ["S", "L"], True),
        "wait": pd.to_timedelta(rng.integers(0, 9999, n), "min"),
        "paid": rng.random(n) < 0.5,
        "empty": np.nan,
    })  # fmt: skip
    score = sum(pd.factorize(X[name])[0] for name in ("zip", "shop", "size", "paid"))
    y = np.array(["=a", "b", "c"])[np.digitize(score + X.wait.dt.days / 3, [4, 6])]
    model = ORBoost(n_estimators=30, ranks=["=a", "b", "c"]).fit(X, y)
    model.save("m")
    path = write(X.drop(columns="empty").to_csv(index=False))
    assert_array_equal(chances(path), model.predict_proba(X))
    assert {row[5] for row in cells(run("predict", "m", path).out)[1:]} == {"'=a", "b", "c"}
    assert "Only an ORBoostCV" in refusal("update", "m", path, "y")


def test_a_model_with_no_names_takes_columns_by_place():
    X = np.random.default_rng(0).random((50, 2))
    model = ORBoost(n_estimators=5).fit(X, X[:, 0] > 0.5)
    model.save("m")
    for table in (
        pd.DataFrame(X, columns=["a", "b"]),
        pd.DataFrame({"x1": X[:, 1], "x0": X[:, 0]}),
    ):
        assert_array_equal(chances(write(table.to_csv())), model.predict_proba(X))
    assert "needs a header" in refusal(
        "predict", "m", write(pd.DataFrame(X).to_csv(header=False, index=False))
    )


def test_a_file_of_one_column_or_no_rows_is_predicted():
    X, y, _ = reviews(300)
    model = ORBoostCV(n_estimators=5).fit(X[["text"]], y)
    model.save("m")
    assert_array_equal(chances(write(X.text.to_csv(index=False))), model.predict_proba(X[["text"]]))
    assert len(cells(run("predict", "m", write("text\n")).out)) == 1


def test_update_is_the_librarys_and_keeps_the_forms():
    X, y = timed_log(900)[:2]
    table = X.assign(day=pd.to_datetime(X.day, unit="D"), y=y / 2, w=2)
    write(table[:800].to_csv(index=False, date_format="%m/%d/%Y"))
    run("fit", "data.csv", "y", "--time", "day", "--ignore", "w", "--save", "m")
    new, before = table[800:], Path("m").read_bytes()
    expected = load("m").update(new[list(X)], new.y, new.w).predict_proba(new[list(X)])
    write(new.to_csv(index=False, sep=";", decimal=",", date_format="%m/%d/%Y"))
    run("update", "m", "data.csv", "y", "--weight", "w", "--save", "other")
    assert Path("m").read_bytes() == before
    run("update", "m", "data.csv", "y", "--weight", "w")
    assert_array_equal(chances("data.csv"), expected)
    assert Path("m").read_bytes() == Path("other").read_bytes()
    assert len(chances(write(new.drop(columns="day").to_csv()))) == 100
    assert "'9' is not among the ranks" in refusal(
        "update", "m", write(new.assign(y=9).to_csv()), "y"
    )


@pytest.fixture
def log(in_own_folder):  # noqa: F811
    """Leaves a model that can be updated in m, and rows for it in data.csv."""
    X, y = timed_log(900)[:2]
    write(X.assign(grade=y)[800:].to_csv())
    ORBoostCV(n_estimators=5).fit(X[:800], y[:800]).save("m")


def test_update_keeps_each_model_that_it_replaces(log):
    os.chmod("m", 0o600)
    versions = []
    for _ in range(2):
        versions.append(Path("m").read_bytes())
        done = run("update", "m", "data.csv", "grade")
    assert [Path(f"m.{n}.bak").read_bytes() for n in (1, 2)] == versions and "m.2.bak" in done.out
    assert os.stat("m.1.bak").st_mode == os.stat("m").st_mode


def test_update_saves_nothing_over_a_model_that_changed_meanwhile(log, monkeypatch):
    model = load("m")
    update = ORBoostCV.update
    monkeypatch.setattr(ORBoostCV, "update", lambda *given: write("newer", "m") and update(*given))
    assert "m changed while" in run("update", "m", "data.csv", "grade", fails=True).said
    assert Path("m").read_text() == "newer" and sorted(os.listdir()) == ["data.csv", "m"]
    monkeypatch.setattr(ORBoostCV, "update", update)
    model.save("m")
    write("", "m.lock")
    assert "Another command is saving" in refusal("update", "m", "data.csv", "grade")


def test_reasons_are_the_largest_contributions_with_their_signs(model):
    rows = cells(run("predict", "m", write(NEW.to_csv()), "--reasons", 7).out)
    assert rows[0][-7:] == [f"reason_{k}" for k in range(1, 8)]
    for row, shares in zip(rows[1:], model.predict_contributions(features(NEW)), strict=True):
        pairs = sorted(zip(model.feature_names_in_, shares, strict=False), key=lambda p: -abs(p[1]))
        expected = [f"{name} ({'+' if share > 0 else '-'})" for name, share in pairs if share]
        assert row[-7:] == expected + [""] * (7 - len(expected))


def test_a_report_with_no_label_shows_drift_alone(model):
    new = write(NEW.drop(columns="grade").to_csv(), "new.csv")
    assert "--reference" in refusal("report", "m", new, "--output", "page.html")
    run("report", "m", new, "--reference", write(loans().to_csv()), "--output", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "200 reference rows" in page and "Metrics" not in page


def test_a_report_on_the_training_rows_is_refused(model):
    path = write(loans().to_csv())
    assert "fitted on many" in refusal("report", "m", path, "grade", "--output", "page.html")


def test_the_report_has_subgroups_drift_and_the_files_checksum(model):
    pytest.importorskip("matplotlib")
    table = loans(90, seed=3).assign(sex=["<b>", "f", ""] * 30, home=np.arange(90) // 3, w=1.5)
    flags = "--by sex --groups home --weight w --output page.html --reference"
    run("report", "m", write(table.to_csv()), "grade", *flags.split(), write(NEW.to_csv(), "old"))
    page, checksum = (
        Path("page.html").read_text("utf-8"),
        json.loads(Path("m").read_text())["checksum"],
    )
    for part in ("by sex", "&lt;b&gt;", "30 groups", "30 reference rows", "weighted", checksum):
        assert part in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict m data.csv --output data.csv", "would overwrite the file"),
        ("predict m data.csv --output link", "would overwrite the file"),
        ("predict m data.csv --output m", "would overwrite the model"),
        ("predict m data.csv --output a.sav", "writes .csv, .tsv, .xlsx or .parquet"),
        ("predict data.csv m", "not a usable orboost model"),
        ("predict m short.csv", "no column 'amount', which the model needs"),
        ("predict m bad.csv", "Line 2, column 'rate': 'high' is not a number"),
        ("update m data.csv grade --save data.csv", "would overwrite the file"),
        ("report m data.csv grade", "required: --output"),
        ("report m data.csv grade --reference bad.csv --output bad.csv", "overwrite --reference"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(model, words, message):
    os.link(write(NEW.to_csv()), "link")
    write(NEW.drop(columns="amount").to_csv(), "short.csv")
    write(NEW.assign(rate="high").to_csv(), "bad.csv")
    assert message in refusal(*words.split())
