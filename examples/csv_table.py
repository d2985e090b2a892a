"""Read a CSV file as people and spreadsheets save it."""

import contextlib
import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
MOST_NOTES = 4
SEPARATORS = ",;\t|"
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "?", "-"}
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"]
DAYS += ["%d %B %Y", "%B %d, %Y"]
DATE_FORMS = ["ISO"] + [day + time for day in DAYS for time in ("", " %H:%M", " %H:%M:%S")]

Row = tuple[int, list[str]]  # a line number and its cells
Value = float | str | datetime | None


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes  # the "examples" extra; generated data needs none

    # The first encoding that fits is taken. Judged as prose, a table's few accents mislead it.
    text = str(from_bytes(data, steps=1, chunk_size=1, threshold=99, cp_isolation=ENCODINGS).best())
    if "\0" in text:
        raise ValueError("This is not a text file. Save it as CSV, in UTF-8.")
    return text


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(cell.split()))


def split(text: str, separator: str) -> list[Row]:
    """The rows that are not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} cannot be read: {error}.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def find_header(text: str, label: str) -> tuple[str, list[str], list[Row]]:
    """The header is the first line that names the label column and another; titles may precede it."""
    for separator in SEPARATORS:
        rows = split(text, separator)
        for place, (_, cells) in enumerate(rows[:100]):
            if label.casefold() in map(str.casefold, cells) and sum(map(bool, cells)) > 1:
                return separator, cells, [row for row in rows[place + 1 :] if row[1] != cells]
    raise ValueError(
        f"No line names a column {label!r} beside others, parted by commas, semicolons, tabs or "
        f"bars. The file begins {text[:200]!r}."
    )


def as_number(cell: str, point: str) -> float | None:
    """The cell's value if `point` is the decimal mark. Thousands may be grouped."""
    cell = cell.replace("−", "-")
    group = "[ '’" + ("," if point == "." else ".") + "]"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{point}]\d*)?", cell):
        cell = re.sub(group, "", cell)
    if re.fullmatch(rf"(?i)[-+]?((\d+[{point}]?\d*|[{point}]\d+)(e[-+]?\d+)?|inf)", cell):
        return float(cell.replace(",", "."))
    return None


def as_time(cell: str, form: str) -> datetime:
    time = datetime.fromisoformat(cell) if form == "ISO" else datetime.strptime(cell, form)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def as_times(name: str, cells: list[str]) -> list[Value] | None:
    """The column as dates, if one form fits all its cells."""
    found: list[list[Value]] = []
    for form in DATE_FORMS:
        with contextlib.suppress(ValueError):
            found.append([None if c.lower() in MISSING else as_time(c, form) for c in cells])
    if any(times != found[0] for times in found):
        raise ValueError(
            f"Column {name!r}: dates such as {max(cells, key=len)!r} could have the day or the "
            "month first. Write them as 2024-01-31."
        )
    return found[0] if found else None


def as_texts(name: str, cells: list[str]) -> list[Value]:
    spellings: dict[str, str] = {}
    for cell in sorted(set(cells)):
        if (first := spellings.setdefault(cell.casefold().rstrip("."), cell)) != cell:
            message = f"Column {name!r} holds {first!r} and {cell!r}, read as two categories."
            warnings.warn(message, stacklevel=2)
    return [None if cell.lower() in MISSING else cell for cell in cells]


def readings(cells: list[str]) -> dict[str, list[float | None]]:
    """The column as numbers, under each decimal mark that fits all its cells."""
    found = {}
    for point in ".,":
        numbers = {
            cell: as_number(cell, point) for cell in set(cells) if cell.lower() not in MISSING
        }
        if None not in numbers.values():
            found[point] = [numbers.get(cell) for cell in cells]
    return found


def convert(
    columns: dict[str, list[str]], lines: list[int], separator: str
) -> dict[str, list[Value]]:
    """Numbers where a column holds nothing else. One that reads both ways follows the others."""
    options = {name: readings(cells) for name, cells in columns.items()}
    marks = {next(iter(found)) for found in options.values() if len(found) == 1}
    table: dict[str, list[Value]] = {}
    for name, found in options.items():
        cells = columns[name]
        if len(found) == 2 and found["."] != found[","]:
            row = next(i for i, (a, b) in enumerate(zip(*found.values(), strict=True)) if a != b)
            if len(marks) != 1 and (separator != "," or "," in cells[row]):
                raise ValueError(
                    f"Line {lines[row]}, column {name!r}: {cells[row]!r} could be "
                    f"{found['.'][row]:g} or {found[','][row]:g}. Save the file with decimal points, "
                    "commas between columns and no thousands separators."
                )
            found = {point: found[point] for point in (marks if len(marks) == 1 else ".")}
        if found:
            table[name] = list(next(iter(found.values())))
        else:
            table[name] = as_times(name, cells) or as_texts(name, cells)
    return table


def count_notes(rows: list[list[str]]) -> int:
    """How many rows under the header are not data, as survey tools put questions and codes there.

    A note fits under half of the columns that hold numbers, or a few categories, further down.
    """
    tests: list[tuple[int, Callable[[str], object]]] = []
    for j, cells in enumerate(zip(*rows[MOST_NOTES:], strict=False)):
        values = {cell for cell in cells if cell.lower() not in MISSING}
        if values and readings(list(values)):
            tests.append((j, lambda cell: readings([cell])))
        elif values and len(values) <= len(cells) / 5:
            tests.append((j, values.__contains__))
    for place, cells in enumerate(rows[:MOST_NOTES]):
        fits = [bool(test(cells[j])) for j, test in tests if cells[j].lower() not in MISSING]
        if fits.count(False) < max(2, len(fits) / 2 + 0.5):
            return place
    return min(len(rows), MOST_NOTES)


def read_csv(path: Path, label: str) -> tuple[dict[str, list[Value]], list[Value], list[int]]:
    """The feature columns by name, the labels, and each row's line number."""
    separator, header, rows = find_header(decode(path.read_bytes()), tidy(label))
    if not rows:
        raise ValueError("The file has a header and no rows.")
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise ValueError(f"The header names {count} columns {name!r}. Rename or drop one.")
    width = max(place for place, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, and the header {width}. Remove notes from the "
                f"rows, and quote any cell that holds {separator!r}."
            )
    if n_notes := count_notes([cells[:width] for _, cells in rows]):
        skipped = ", ".join(str(line) for line, _ in rows[:n_notes])
        warnings.warn(
            f"These lines hold notes and not data, and are skipped: {skipped}.", stacklevel=2
        )
        rows = rows[n_notes:]
    totals = [line for line, cells in rows if TOTAL.fullmatch(cells[0])]
    if rows and totals == [rows[-1][0]]:
        warnings.warn(f"Line {totals[0]} holds totals and not data, and is skipped.", stacklevel=2)
        rows = rows[:-1]
    # A column with no name is an index that a program added.
    columns = {name: [cells[j] for _, cells in rows] for j, name in enumerate(header) if name}
    lines = [line for line, _ in rows]
    table = convert(columns, lines, separator)
    labels = table.pop(next(name for name in table if name.casefold() == tidy(label).casefold()))
    return table, labels, lines
