"""The commands and their flags."""

import argparse
import codecs
import csv
import itertools
import os
from pathlib import Path
from typing import NoReturn

from .._model.thresholds import COST_NAMES
from .._utils.display import printable
from .._version import __version__

FORMATS = (
    "CSV, TSV, JSON Lines, Excel, OpenDocument, Parquet, Stata or SPSS, perhaps in gzip or zip"
)
_DATA = f"a table as {FORMATS}"
_COLUMNS = {
    "--weight": "a column of weights, such as counts or a survey's sampling weights",
    "--groups": "a column whose rows belong together, such as a patient's",
    "--time": "a column that says when each row happened; the latest rows are held out",
    "--by": "a column whose subgroups are compared",
}


class _Parser(argparse.ArgumentParser):
    """Its errors are one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)}. See {self.prog} --help.\n")


def _items(text: str) -> list[str]:
    """A list as one line of CSV, so that quotes protect commas."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


def as_list(items: list[str] | None) -> str:
    """A list as it is typed."""
    return ",".join(
        '"{}"'.format(s.replace('"', '""')) if "," in s or '"' in s else s for s in items or ()
    )


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 1000):
        raise argparse.ArgumentTypeError(f"It must be a whole number from 1 to 1000, not {text!r}")
    return int(text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"Unknown encoding {name!r}. Use a name such as cp1252"
        ) from None
    return codecs.lookup(name).name


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="orboost", description="Predict ratings, grades and severities from a file."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    fit, predict, update, report = (
        commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        for name, text in [
            ("fit", "train a model on a file, or on generated data, and test it on held-out rows"),
            (
                "predict",
                "add the predicted rank, its interval and the probabilities to a file's rows",
            ),
            ("update", "take new labelled rows into what a model knows of each user or item"),
            ("report", "write a validation report on rows that a model has not seen"),
        ]
    )
    fit.add_argument("file", nargs="?", type=Path, help=_DATA)
    fit.add_argument("label", nargs="?", help="the name of its column of labels")
    for command in (predict, update, report):
        command.add_argument("model", type=Path, help="a saved model")
        command.add_argument("file", type=Path, help=_DATA)
    update.add_argument("label", help="the name of its column of labels")
    report.add_argument(
        "label", nargs="?", help="its column of labels; without one, only drift is shown"
    )

    fit.add_argument("--ranks", type=_items, metavar="a,b,c", help="the labels, lowest first")
    fit.add_argument(
        "--save",
        type=Path,
        metavar="MODEL",
        help="then fit on all the rows, and save that model here",
    )
    for flag, text in [
        ("--categorical", "columns to read as categories, even if they hold numbers"),
        ("--text", "columns to read as prose"),
        ("--ignore", "columns to leave out; a name may be a pattern, such as 'q_*'"),
        ("--features", "the only columns to use; a name may be a pattern"),
    ]:
        fit.add_argument(flag, type=_items, action="extend", metavar="a,b", help=text)
    for command, flags in [
        (fit, ["--time", "--groups", "--weight"]),
        (update, ["--weight"]),
        (report, ["--by", "--groups", "--weight"]),
    ]:
        for flag in flags:
            command.add_argument(flag, metavar="COLUMN", help=_COLUMNS[flag])
    fit.add_argument(
        "--cost",
        choices=COST_NAMES,
        help="the measure that the predicted ranks should do best on; by default, mae",
    )
    fit.add_argument(
        "--report", type=Path, metavar="PAGE", help="write an HTML report on the held-out rows"
    )
    predict.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="a .csv, .tsv, .xlsx or .parquet file; without one, the rows are printed",
    )
    predict.add_argument(
        "--reasons",
        type=_count,
        default=0,
        metavar="N",
        help="add the N columns that moved each row most",
    )
    update.add_argument(
        "--save",
        type=Path,
        metavar="MODEL",
        help="where to save it; by default it replaces the model, of which a copy is kept",
    )
    report.add_argument(
        "--output", type=Path, metavar="PAGE", required=True, help="the HTML file to write"
    )
    report.add_argument(
        "--reference",
        type=Path,
        metavar="FILE",
        help="a file of earlier rows, from which drift is measured",
    )
    for command in (fit, predict, update, report):
        command.add_argument(
            "--encoding",
            type=_encoding,
            metavar="NAME",
            help="the encoding of a text file, such as cp1251",
        )
        command.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook to read")
        command.add_argument(
            "--header",
            type=_items,
            metavar="a,b,c",
            help="the columns' names, if the file has none",
        )
        command.add_argument(
            "--missing",
            type=_items,
            metavar="a,b",
            help="skip the rows with these labels, such as 99",
        )
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    joined: list[str] = []
    for word in words:  # argparse would take a list such as -2,-1,0 or -,+,++ for a flag
        is_list = joined[-1:] in (["--ranks"], ["--missing"]) and not word.startswith("--")
        joined.append(f"{joined.pop()}={word}" if is_list else word)
    arguments, extra = parser.parse_known_args(joined)
    if getattr(arguments, "label", "") is None and arguments.file:
        if len(extra) == 1 and not extra[0].startswith("--"):
            arguments.label = extra.pop()  # it came after a flag
        elif arguments.command == "fit":
            parser.error("name the label column after the file")
        elif not arguments.reference:
            parser.error("name the label column after the file, or pass --reference to show drift")
    if extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.words = words
    return arguments


def check_paths(arguments: argparse.Namespace) -> None:
    """Before any work, refuse to write over what is read, or where nothing can be written."""
    paths = {name: path for name, path in vars(arguments).items() if isinstance(path, Path)}
    written = [name for name in ("save", "report", "output") if name in paths]
    for name, other in itertools.product(written, paths):
        is_update = (name, other) == ("save", "model")
        if name != other and not is_update and _is_same(paths[name], paths[other]):
            role = f"--{other}" if other in (*written, "reference") else f"the {other}"
            raise ValueError(
                f"--{name} would overwrite {role}, {paths[other]}. Choose another name."
            )
    for name in written:
        if paths[name].is_dir() or not paths[name].resolve().parent.is_dir():
            raise ValueError(
                f"--{name} must name a file in a folder that exists, not {paths[name]}."
            )


def _is_same(first: Path, second: Path) -> bool:
    """Whether a path is the second, or lies in that folder."""
    is_link = first.exists() and second.exists() and os.path.samefile(first, second)
    return is_link or first.resolve().is_relative_to(second.resolve())
