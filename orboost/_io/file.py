"""The model file on disk: its header, its size limit and its atomic replacement."""

import io
import os
from typing import IO, Any, TypeAlias

from .._model.model import Model
from .._utils.atomic import replacing
from .._utils.fields import Fields
from .._version import __version__
from .format import write_model
from .json import check_sum, dumps, loads
from .upgrade import FORMAT_VERSION, upgrade

Place: TypeAlias = str | os.PathLike[str] | IO[Any]  # a path, or an open file

MAX_BYTES = 2**30
_TOO_LARGE = f"it is larger than the limit of {MAX_BYTES:,} bytes"


def file_bytes(estimator: str, parameters: dict[str, Any], model: Model) -> bytes:
    """`estimator` is the name of the class that will load it."""
    header = {
        "format": "orboost",
        "format_version": FORMAT_VERSION,
        "estimator": estimator,
        "written_by": __version__,
    }
    data = dumps(header | {"parameters": parameters, "model": write_model(model)})
    if len(data) > MAX_BYTES:
        raise ValueError(
            f"The model needs {len(data):,} bytes, and a file's limit is {MAX_BYTES:,}."
        )
    return data


def checksum_in(data: bytes) -> str:
    return Fields(loads(data)).get("checksum", str)


def write_file(path: Place, data: bytes) -> None:
    if isinstance(path, str | bytes | os.PathLike):
        with replacing(path) as file:
            file.write(data)
    elif hasattr(path, "write"):
        path.write(data.decode() if isinstance(path, io.TextIOBase) else data)
    else:
        raise TypeError(f"path must be a path or an open file, not {path!r}.")


def read_file(path: Place) -> bytes:
    if isinstance(path, str | bytes | os.PathLike):
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ValueError(_TOO_LARGE)
            return read_file(file)
    if not hasattr(path, "read"):
        raise TypeError(f"path must be a path or an open file, not {path!r}.")
    data = bytearray()
    while piece := path.read(2**20):
        data += piece.encode() if isinstance(piece, str) else piece
        if len(data) > MAX_BYTES:
            raise ValueError(_TOO_LARGE)
    return bytes(data)


def parse_file(data: bytes) -> Fields:
    document = loads(data)
    Fields(document).choice("format", ("orboost",))
    return upgrade(document)


def verify_file(data: bytes, document: Fields) -> None:
    """Comes after the checks of the fields, which can say more of what is wrong."""
    if document.get("format_version", int) > 1 or "checksum" in document.as_dict():
        check_sum(data, document.get("checksum", str))
