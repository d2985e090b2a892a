"""Opening a file of any format, which its suffix tells, or else chardet."""

import gzip
import importlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import chardet

from .._inputs.schema import shortlist
from .._utils.warn import warn
from .arguments import FORMATS
from .rows import FileRows, Request

_SAMPLE_BYTES = 2**23  # of a streamed file
# A table has too little prose to tell apart two code pages of one script, so each has one.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += [
    "latin-1",
    "cp1252",
    "cp1251",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp932",
    "cp949",
    "gb18030",
]
# The module that reads a binary file, by the end of its name or of its media type.
_READERS = {
    "statistical": (".dta", ".sav", ".zsav"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", "sheet"),
    "parquet": (".parquet", ".pq"),
}
_OTHER_TEXT = re.compile(r"(?i)<[?!]|<html|<table|\[\s*[{\[]|\{\s*\n|@relation")


def read_whole(path: Path, request: Request) -> FileRows:
    (rows,) = read_blocks(path, request)
    if not len(rows):
        raise ValueError("The file has a header and no rows.")
    return rows


def read_blocks(path: Path, request: Request) -> Iterator[FileRows]:
    """One block of rows, or more if the request is streamed and the format allows it."""
    try:
        yield from _open("parquet", path, request) if path.is_dir() else _read_file(path, request)
    except Exception as error:  # the libraries have classes of their own for a damaged file
        is_damage = type(error).__module__ != "builtins" or isinstance(error, EOFError)
        if isinstance(error, Warning) or not is_damage:
            raise
        raise ValueError(
            f"By its name or its content this is not a text file, but it is damaged or of another "
            f"kind ({error}). The formats that can be read are {FORMATS}."
        ) from None


def _open(module: str, path: Path, request: Request) -> Iterator[FileRows]:
    """A format's library is imported only for a file that needs it."""
    if request.header and module not in ("delimited", "workbook"):
        raise ValueError("--header is for a file that has none, and this one names its columns.")
    return importlib.import_module(f".{module}", __package__).read(path, request)


def _read_file(path: Path, request: Request) -> Iterator[FileRows]:
    with open(path, "rb") as file:
        if not file.seekable():  # a pipe, which cannot be read twice
            yield from _from_copy(file, path.name, request)
            return
        sample = file.read(_SAMPLE_BYTES if request.is_streamed else -1)
    found = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=_ENCODINGS,
        prefer_superset=False,
        compat_names=False,
    )
    kind = found["mime_type"] or ""
    # Many programs give the suffix .xls to text.
    suffix = "" if found["encoding"] and path.suffix.lower() == ".xls" else path.suffix.lower()
    if modules := [
        name for name, ends in _READERS.items() if suffix in ends or kind.endswith(ends)
    ]:
        yield from _open(modules[0], path, request)
    elif suffix == ".gz" or kind == "application/gzip":
        with gzip.open(path) as packed:
            yield from _from_copy(packed, path.stem, request)
    elif suffix == ".zip" or kind == "application/zip":
        with zipfile.ZipFile(path) as archive, archive.open(name := _member(archive)) as member:
            yield from _from_copy(member, Path(name).name, request)
    else:
        yield from _read_text(path, sample, found["encoding"], request)


def _read_text(
    path: Path, sample: bytes, found: str | None, request: Request
) -> Iterator[FileRows]:
    encoding = request.encoding or ("utf-8" if found == "ascii" else found)
    start = sample[:1000].decode(encoding or "utf-8", "ignore").lstrip("\ufeff \r\n")
    if not encoding or _OTHER_TEXT.match(start):
        raise ValueError(f"The file is in none of the formats that can be read: {FORMATS}.")
    if not request.encoding and not encoding.startswith("utf"):
        warn(
            f"The file is not in UTF-8, and is read as {encoding}. If that is wrong, pass --encoding."
        )
    module = "json_lines" if re.match(r'\{ *"', start) else "delimited"
    return _open(module, path, replace(request, encoding=encoding))


def _member(archive: zipfile.ZipFile) -> str:
    names = [one.filename for one in archive.infolist() if not one.is_dir()]
    names = [name for name in names if not Path(name).name.startswith(".")]  # such as macOS adds
    if len(names) != 1:
        raise ValueError(
            f"The archive must hold one file, and holds {shortlist(names) or 'none'}. Unpack it."
        )
    return names[0]


def _from_copy(source: Any, name: str, request: Request) -> Iterator[FileRows]:
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, name), "wb") as copy:
            shutil.copyfileobj(source, copy)
        yield from read_blocks(Path(folder, name), request)
