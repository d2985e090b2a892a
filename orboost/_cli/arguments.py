"""The commands and their flags."""

import argparse
import codecs
import csv
import itertools
import os
from pathlib import Path
from typing import Any, NoReturn

from .._model.thresholds import COST_NAMES
from .._utils.display import printable
from .._version import __version__

FORMATS = (
    "CSV, TSV, JSON Lines, Excel, OpenDocument, Parquet, Stata or SPSS, perhaps in gzip or zip"
)
_ALL = "fit predict update report"
_COMMANDS = {
    "fit": "train a model on a file, or on generated data, and test it on held-out rows",
    "predict": "add the predicted rank, its interval and the probabilities to a file's rows",
    "update": "take new labelled rows into what a model knows of each user or item",
    "report": "write a validation report on rows that a model has not seen",
}
# Each flag with the kind of its value, the commands that have it, and its help.
_FLAGS = [
    ("--ranks a,b", "fit", "the labels, lowest first"),
    ("--save MODEL", "fit", "then fit on all the rows, and save that model here"),
    (
        "--save MODEL",
        "update",
        "where to save it; by default over the model, of which a copy is kept",
    ),
    ("--features a,b", "fit", "the only columns to use; a name may be a pattern, such as 'q_*'"),
    ("--ignore a,b", "fit", "columns to leave out; a name may be a pattern"),
    ("--categorical a,b", "fit", "columns to read as categories, even if they hold numbers"),
    ("--text a,b", "fit", "columns to read as prose"),
    ("--time COLUMN", "fit", "says when each row happened; the latest rows are held out"),
    ("--groups COLUMN", "fit report", "says which rows belong together, such as a patient's"),
    ("--weight COLUMN", "fit update report", "each row's count, or its sampling weight"),
    ("--by COLUMN", "report", "names the subgroups that are compared"),
    ("--cost COST", "fit", f"what the ranks should do best on: one of {', '.join(COST_NAMES)}"),
    ("--report FILE", "fit", "write an HTML report on the held-out rows"),
    (
        "--output FILE",
        "predict",
        "a .csv, .tsv, .xlsx or .parquet file; by default, print the rows",
    ),
    ("--reasons N", "predict", "add the N columns that moved each row most"),
    ("--output PAGE", "report", "the HTML file to write"),
    ("--reference FILE", "report", "a file of earlier rows, from which drift is measured"),
    ("--missing a,b", _ALL, "skip the rows that have these labels, such as 99"),
    ("--header a,b", _ALL, "the columns' names, if the file has none"),
    ("--sheet NAME", _ALL, "the sheet of a workbook to read"),
    ("--encoding ENCODING", _ALL, "the encoding of a text file, such as cp1251"),
]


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
    kinds: dict[str, dict[str, Any]] = {
        "a,b": {"type": _items, "action": "extend"},
        "MODEL": {"type": Path},
        "FILE": {"type": Path},
        "PAGE": {"type": Path, "required": True},
        "COST": {"choices": COST_NAMES},
        "N": {"type": _count, "default": 0},
        "ENCODING": {"type": _encoding},
    }
    for name, text in _COMMANDS.items():
        command = commands.add_parser(name, help=text, description=f"{text.capitalize()}.")
        if name != "fit":
            command.add_argument("model", type=Path, help="a saved model")
        optional = "?" if name == "fit" else None
        command.add_argument("file", nargs=optional, type=Path, help=f"a table as {FORMATS}")
        if name != "predict":
            optional = None if name == "update" else "?"
            without = "; without one, only drift is shown" if name == "report" else ""
            command.add_argument("label", nargs=optional, help=f"its column of labels{without}")
        for usage, _, meaning in (entry for entry in _FLAGS if name in entry[1].split()):
            flag, kind = usage.split()
            command.add_argument(flag, metavar=kind, help=meaning, **kinds.get(kind, {}))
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
