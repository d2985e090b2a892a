"""Finding and splitting the table in a file."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from commands import in_own_folder, pd, write  # noqa: F401

from orboost import DataWarning
from orboost._cli.files import read_blocks, read_whole
from orboost._cli.rows import Request

pytestmark = pytest.mark.filterwarnings("error::orboost.DataWarning")
BODY = "".join(f"{i},{i % 7},word {i}\n" for i in range(30))


def read(content, name="data.csv"):
    rows = read_whole(write(content, name), Request(["y"], "y"))
    return rows.names, np.column_stack(rows.columns).tolist(), rows.lines.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_cells_and_lines_are_those_of_the_csv_module(seed, monkeypatch):
    monkeypatch.setattr("orboost._cli.rows._BLOCK_CELLS", 1)
    rng, text = np.random.default_rng(seed), io.StringIO(newline="")
    separator, ending, width = ",;\t|"[seed % 4], ["\n", "\r\n", "\r"][seed % 3], 2 + seed**2 // 2
    pieces = np.array([*'ab"é,;\t|\n', "\r\n", "x y", "\n\n"])
    table = [
        [f"r{i}", *map("".join, pieces[rng.integers(0, 12, (width - 1, 2))])] for i in range(1300)
    ]
    names, starts = ["y", *(f"c{j}" for j in range(1, width))], []
    for row in [names, *table]:
        starts.append(
            len(io.StringIO(text.getvalue(), newline="").readlines()) + 1 if len(starts) < 40 else 0
        )
        line = io.StringIO(newline="")
        csv.writer(line, delimiter=separator).writerow(row)
        text.write(line.getvalue()[:-2] + ending * rng.choice([1, 1, 1, 4]))
    blocks = list(read_blocks(write(text.getvalue()), Request(names, is_streamed=True)))
    assert len(blocks) > 1 and blocks[0].names == names
    assert np.vstack([np.column_stack(rows.columns) for rows in blocks]).tolist() == table
    assert blocks[0].lines[:39].tolist() == starts[1:40]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (f"Survey, spring, 2024, final, v2\n\nx,y,t\n{BODY}", None),
        (f"\ufeffx,y,t\n{BODY[:44]}\ufeffx,y,t\n{BODY[44:]}", None),
        (f"x,y,t\n{BODY}".replace("\n", ",,\n"), None),
        (f"x,y,t\n{BODY[:-1]}{',' * 40}\n", None),
        (f"x,y,t\nHow old?,How good?,Why?\n{BODY}", "notes .* skipped: 2"),
        (f"x,y,t\n(kg),,\n{BODY}", "notes .* skipped: 2"),
        (f"x,y,t\n{BODY}Total,85,\nAverage,2.8,\n", "totals .* skipped: 32, 33"),
        (f"x,y,t\n{BODY}\nSource: a survey, 2024\nAll rights reserved\n", "skipped: 33, 34"),
        (f"x,y,t\n{BODY}Source: a survey,,\n", "skipped: 32"),
    ],
    ids=[
        "title",
        "joined",
        "empty-cells",
        "one-long-row",
        "notes",
        "units",
        "totals",
        "footers",
        "padded",
    ],
)
def test_what_is_around_the_table_is_left_out(content, warning, recwarn):
    assert read(content)[:2] == read(f"x,y,t\n{BODY}")[:2]
    assert len(recwarn) == bool(warning)
    if warning:
        with pytest.warns(DataWarning, match=warning):
            read(content)


def test_a_last_row_that_is_data_stays():
    assert read("t,y,x\n" + "fine,1,2\ntotal,1,2\n" * 5)[1][-1] == ["total", "1", "2"]
    assert read("t,y,x\n" + "fine,1,2\n" * 5 + "a remark,,\n")[1][-1] == ["a remark", "", ""]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("later", ["word 9", '"Quoted" twice', 'a 5" nail'])
def test_a_stray_quote_swallows_no_row(separator, later):
    content = f"x,y,t\n{BODY}".replace("word 3\n", '"Best ever\n').replace("word 9", later)
    with pytest.warns(DataWarning, match="Line 5 has a quote mark"):
        _, rows, _ = read(content.replace(",", separator))
    assert (len(rows), rows[3][2], rows[9][2]) == (30, '"Best ever', later)


def test_a_stray_quote_among_true_ones_is_named():
    content = f"x,y,t\n{BODY}".replace("word 1\n", '"a, b"\n').replace("word 3\n", '"Best\n')
    with pytest.raises(ValueError, match="Line 5 opens a quote that is never closed"):
        read(content)
    with pytest.raises(ValueError, match="Line 5 opens a quote that runs over lines"):
        read(content.replace("word 9", '"ok"'))


def test_quoted_lines_that_happen_to_look_regular_stay_one_cell():
    assert read('t,y\n"Great,\nreally",5\nbad,1\n')[1] == [["Great,\nreally", "5"], ["bad", "1"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"x,y,t\n{BODY}7,1\n", "Line 32 has 2 cells"),
        (f"x,y,t\n{BODY * 20}7,1,a,b,c,d,e\n{BODY}", "Line 602 has 7 cells"),
        (f"x,y,t,\n{BODY}".replace("word 3\n", "word,3,\n"), "Line 5 has 5 cells"),
        ("", "empty"),
        ("x,y\n", "no rows"),
        (b"PAR1\x15\0\0", "damaged"),
        (b"\x1f\x8b\0\0", "not a text file"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_grids_columns_are_named_by_their_second_row():
    content = "id,Rate each,,,y\n,Food,Staff,Price,Response\n" + "7,1,2,3,4\n8,2,3,4,5\n" * 9
    assert read(content)[0] == [
        "id",
        "Rate each: Food",
        "Rate each: Staff",
        "Rate each: Price",
        "y",
    ]


def test_a_code_page_draws_a_warning_that_names_the_flag():
    content = "город;y\nМосква;1\n".encode("cp1251")
    with pytest.warns(DataWarning, match="--encoding"):
        read(content)
    assert read_whole(write(content), Request(["y"], "y", encoding="cp1251")).names == [
        "город",
        "y",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("size", [100, 101])
def test_a_streamed_files_encoding_is_named_from_its_start(encoding, size, monkeypatch):
    monkeypatch.setattr("orboost._cli.files._SAMPLE_BYTES", size)
    mark = "\ufeff" if encoding.endswith("be") else ""
    path = write((mark + "y,t\n" + "1,Москва\n" * 50).encode(encoding))
    (rows,) = read_blocks(path, Request(["y"], is_streamed=True))
    assert set(rows.columns[1]) == {"Москва"}


def test_the_sheet_that_names_the_label_is_read():
    pytest.importorskip("openpyxl"), pytest.importorskip("python_calamine")
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="Notes")
        table = pd.DataFrame({"x": [1.5, 2], "y": ["007", "b"]})
        table.to_excel(book, sheet_name="Data", startrow=3, index=False)
    rows = read_whole(Path("book.xlsx"), Request(["y"], "y"))
    assert (rows.lines.tolist(), rows.columns[1].tolist()) == ([5, 6], ["007", "b"])


def test_two_sheets_that_would_both_do_need_a_choice():
    pytest.importorskip("openpyxl"), pytest.importorskip("python_calamine")
    with pd.ExcelWriter("book.xlsx") as book:
        for year in (2024, 2025):
            pd.DataFrame({"x": [year], "y": [1]}).to_excel(book, sheet_name=str(year), index=False)
    for sheet, message in [(None, "'2024' and '2025'.*--sheet"), ("2023", "sheets are '2024'")]:
        with pytest.raises(ValueError, match=message):
            read_whole(Path("book.xlsx"), Request(["y"], "y", sheet=sheet))
    assert read_whole(Path("book.xlsx"), Request(["y"], "y", sheet="2025")).columns[0] == [2025]
