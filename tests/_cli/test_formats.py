"""Each format as its own library writes it."""

import datetime
import decimal
import gzip
import json
import re
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pytest
from commands import cells, error_in, in_own_folder, loans, pd, refusal, run, write  # noqa: F401

from orboost import ORBoost, load

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
openpyxl = pytest.importorskip("openpyxl")
pyreadstat = pytest.importorskip("pyreadstat")
THIRDS = np.arange(120) // 40


def learnt(X, y=THIRDS):
    """Save a model that gets these rows right, and give its labels."""
    model = ORBoost(n_estimators=30).fit(X, y)
    model.save("m")
    assert np.mean(model.predict(X) == y) > 0.9
    return model.predict(X).astype(str).tolist()


def predicted(path, *flags):
    header, *rows = cells(run("predict", "m", path, *flags).out)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def scores(path, *flags):
    return run("fit", path, "grade", *flags).out.split("Trained")[1].split("Nothing")[0]


def test_packed_files_and_json_lines_give_the_model_of_the_csv_file():
    table = loans(80)
    text = table.to_csv(index=False)
    write(gzip.compress(text.encode()), "a.csv.gz")
    table.to_excel("a.xlsx", index=False)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.xlsx", "folder/a.xlsx")
        archive.writestr("__MACOSX/._a.xlsx", "")
    table.to_json("a.jsonl.gz", orient="records", lines=True, date_format="iso")
    assert {scores(name) for name in ("a.csv.gz", "a.zip", "a.jsonl.gz")} == {scores(write(text))}


def test_json_keys_may_be_nested_or_come_late():
    expected = learnt({"style.size": THIRDS + 0.5})
    records = [{"style": {"size": k + 0.5}, "tags": ["é"]} for k in THIRDS.tolist()]
    records[-1]["vote"] = 3
    found = predicted(write("\n".join(map(json.dumps, records)), "a.json"))
    assert (found["predicted"], found["vote"][-2:], found["tags"][0]) == (
        expected,
        ["", "3"],
        '["é"]',
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"grade": 1}]', "CSV, TSV, JSON Lines, Excel"),
        ("<html><table></table></html>", "CSV, TSV, JSON Lines, Excel"),
        (b"%PDF-1.4\n\0\1", "CSV, TSV, JSON Lines, Excel"),
        ('{"grade": 1}\n[2]', "Line 2 is not one JSON object"),
    ],
    ids=range(4),
)
def test_another_format_is_refused_with_those_that_are_read(content, message):
    assert message in refusal("fit", write(content, "a.xls"), "grade")


def test_an_archive_that_is_cut_short_is_refused():
    path = write(gzip.compress(b"a,grade\n1,2\n" * 99, mtime=0)[:-9], "a.csv.gz")
    assert "damaged" in refusal("fit", path, "grade")


def test_an_archive_of_two_files_is_refused():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, "x,grade\n1,2\n")
    assert "'train.csv', 'test.csv'" in refusal("fit", "a.zip", "grade")


@pytest.mark.parametrize(
    ("towns", "encoding"),
    [("Москва Казань Пермь", "cp1251"), ("Orléans Besançon €5", "cp1252"), ("£5 “é” 20°", "cp1252"),
     ("東京 大阪 さいたま", "cp932"), ("Köln Århus Nîmes", "utf-8")],
)  # fmt: skip
def test_the_encoding_is_found_and_named_whatever_a_cell_says(towns, encoding):
    table = pd.DataFrame({"town": np.array(towns.split())[THIRDS]})
    expected = learnt(table)
    path = write(table.assign(mail="text/plain; charset=koi8-r").to_csv().encode(encoding))
    found = predicted(path)
    assert (found["town"], found["predicted"]) == (table.town.tolist(), expected)
    assert (encoding in run("predict", "m", path).said) == (encoding != "utf-8")


def test_a_merged_cell_is_the_value_of_each_of_its_rows():
    table = pd.DataFrame(
        {"region": np.array(["north", "south", "east"])[THIRDS], "shop": np.arange(120) % 40}
    )
    expected = learnt(table)
    table.assign(note="open").set_index(["region", "shop"]).to_excel("a.xlsx", startcol=2)
    assert predicted("a.xlsx")["predicted"] == expected


def test_hidden_sheets_and_glossaries_are_passed_over():
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Column": ["rate", "grade"], "Is": ["A rate", "Ours"]}).to_excel(
            book, sheet_name="About", index=False
        )
        loans(40).to_excel(book, sheet_name="Draft", index=False)
        loans(60).to_excel(book, sheet_name="Final", index=False)
        book.book["Draft"].sheet_state = "hidden"
    assert "60 rows" in run("fit", "a.xlsx", "grade").out
    assert "40 rows" in run("fit", "a.xlsx", "grade", "--sheet", "Draft").out


def test_formulas_are_read_by_their_saved_results_or_refused():
    learnt({"x": THIRDS})
    pd.DataFrame({"x": ["=1+1"], "id": [7]}).to_excel("a.xlsx", index=False, engine="openpyxl")
    assert "A2, were never calculated" in refusal("predict", "m", "a.xlsx")
    with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", old.read(name)))
    assert predicted("b.xlsx")["predicted"] == ["2"]


@pytest.mark.parametrize("is_from_python", [False, True])
def test_a_time_of_day_is_the_same_in_text_and_in_a_workbook(is_from_python):
    table = pd.DataFrame({"at": [f"{7 * k + 2:02d}:00" for k in THIRDS], "grade": THIRDS})
    if is_from_python:
        learnt(table[["at"]])
    else:
        run("fit", write(table.to_csv(index=False)), "grade", "--save", "m")
    book = openpyxl.Workbook()
    for row in [["at", "id"], *([datetime.time(7 * k + 2), k] for k in range(3))]:
        book.active.append(row)
    book.save("a.xlsx")
    assert predicted("a.xlsx")["predicted"] == ["0", "1", "2"]


def test_parquets_old_times_views_and_uuids_are_what_they_stand_for():
    ends = np.array(["2024-01-01", "2025-01-01", "9999-12-31"], "M8[us]")[THIRDS]
    expected = learnt({"ends": ends})
    ids = [uuid.UUID(int=2**126 + i) for i in range(120)]
    table = pa.table({"ends": ends, "id": pa.array([one.bytes for one in ids], pa.uuid())})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    found = predicted("a.parquet")
    assert (found["predicted"], found["id"]) == (expected, list(map(str, ids)))
    towns = np.array(["Leeds", "York", "Bath"])[THIRDS].tolist()
    expected = learnt({"town": towns})
    pq.write_table(pa.table({"town": pa.array(towns, pa.string_view())}), "a.parquet")
    assert predicted("a.parquet")["predicted"] == expected


@pytest.mark.parametrize("name", [None, "__null_dask_index__"])
def test_an_unnamed_index_is_no_feature(name):
    table = pd.DataFrame({"x": np.random.default_rng(0).random(120), "grade": THIRDS})
    table.set_axis(pd.Index(list(range(120)), name=name)).to_parquet("a.parquet", index=True)
    assert error_in(scores("a.parquet")) > 0.4


def test_a_named_range_index_comes_out_with_the_predictions(monkeypatch):
    monkeypatch.setattr("orboost._cli.rows._BLOCK_CELLS", 1)
    learnt({"x": THIRDS})
    pd.DataFrame({"x": 1}, pd.RangeIndex(7, 5007, 2, name="loan")).to_parquet("a.parquet")
    assert predicted("a.parquet")["loan"] == list(map(str, range(7, 5007, 2)))


def test_a_folder_of_parts_is_one_table_in_their_order():
    table = loans(120).drop(columns="code").sort_values("member", kind="stable")
    table["member"] = table.member.astype(int)
    for member, rows in table.groupby("member"):
        (folder := Path(f"parts/member={member}")).mkdir(parents=True)
        for k, some in enumerate(np.array_split(np.arange(len(rows)), 12)):
            rows.iloc[some].drop(columns="member").to_parquet(
                folder / f"part.{k}.parquet", index=False
            )
    write("", "parts/_SUCCESS")
    assert scores("parts") == scores(write(table.to_csv(index=False)))
    run("fit", "parts", "grade", "--save", "m")
    assert predicted("parts")["predicted"] == predicted("data.csv")["predicted"]
    assert (
        "would overwrite"
        in run("predict", "m", "parts", "--output", "parts/a.parquet", fails=True).said
    )


def test_an_order_of_labels_is_taken_only_if_the_file_holds_it():
    grade = pd.Categorical.from_codes((THIRDS + 1) % 3, ["low", "mid", "high"], ordered=True)
    table = pd.DataFrame({"x": THIRDS, "grade": grade})
    table.to_parquet("a.parquet")
    assert "low < mid < high" in scores("a.parquet")
    table.to_parquet("a.parquet", use_dictionary=False)
    assert "--ranks" in refusal("fit", "a.parquet", "grade")


def test_a_long_decimal_keeps_its_digits_in_a_workbook():
    learnt({"x": THIRDS})
    numbers = {"id": 10**17 + 1, "price": "12.50"}
    pq.write_table(
        pa.table({"x": [1], **{k: [decimal.Decimal(v)] for k, v in numbers.items()}}), "a.parquet"
    )
    run("predict", "m", "a.parquet", "--output", "out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2][1:3]] == [
        str(10**17 + 1),
        12.5,
    ]


def test_stata_keeps_its_labels_beside_a_gap_in_any_encoding():
    names = {1: "école", 2: "collège", 3: "lycée"}
    expected = learnt({"school": [names[k + 1] for k in THIRDS]})
    table = pd.DataFrame({"school": pd.array([*(THIRDS + 1), None], "Int8")})
    table.to_stata("a.dta", write_index=False, value_labels={"school": names}, version=114)
    assert predicted("a.dta", "--encoding", "latin-1")["predicted"][:-1] == expected


@pytest.mark.parametrize(
    ("form", "value"),
    [("%tdnn/dd/CCYY", 22006), ("%tm", 723), ("%tq", 241), ("%tcDDmonCCYY", 22006 * 864e5)],
)
def test_a_stata_date_is_read_however_it_is_displayed(form, value):
    learnt({"x": THIRDS})
    pyreadstat.write_dta(
        pd.DataFrame({"x": 1.0, "on": [value, np.nan]}), "a.dta", variable_format={"on": form}
    )
    assert predicted("a.dta")["on"] == ["2020-04-01", ""]


def test_a_value_that_is_declared_missing_is_read_so_and_written_out():
    table = pd.DataFrame(
        {"age": np.r_[99.0, 20 + 20 * THIRDS[1:]], "grade": np.r_[THIRDS[:-1], 9.0]}
    )
    labels = {"age": {99: "Refused"}, "grade": {0: "low", 1: "mid", 2: "high", 9: "No answer"}}
    pyreadstat.write_sav(
        table, "a.sav", missing_ranges={"age": [99], "grade": [9]}, variable_value_labels=labels
    )
    assert "1 of the 120 rows" in run("fit", "a.sav", "grade", "--save", "m").said
    found = predicted("a.sav")
    assert (found["age"][:2], found["grade"][-1]) == (["Refused", "20"], "No answer")
    assert float(found["probability_low"][0]) == load("m").predict_proba({"age": [np.nan]})[0, 0]
