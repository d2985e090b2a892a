"""The model file on disk: its header, its size limit and its atomic replacement."""

import contextlib
import os
import stat
from typing import Any

from .._model.model import Model
from .fields import Fields
from .format import write_model
from .json import dumps, loads
from .upgrade import FORMAT_VERSION, upgrade

MAX_BYTES = 2**30


def write_file(
    path: str | os.PathLike[str], estimator: str, parameters: dict[str, Any], model: Model
) -> None:
    """`estimator` is the name of the class that will load it."""
    header = {"format": "orboost", "format_version": FORMAT_VERSION, "estimator": estimator}
    data = dumps(header | {"parameters": parameters, "model": write_model(model)})
    if len(data) > MAX_BYTES:
        raise ValueError(
            f"The model needs {len(data):,} bytes, and a file's limit is {MAX_BYTES:,}."
        )
    _write_atomically(os.path.realpath(os.fsdecode(path)), data)


def _write_atomically(path: str, data: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{path!r} is not a regular file, so a model cannot be saved there.")
    temporary = os.path.join(os.path.dirname(path), f".orboost-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise


def read_file(path: str | os.PathLike[str]) -> bytes:
    with open(os.fspath(path), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_BYTES:
            data = file.read(size or MAX_BYTES + 1)  # a pipe has no size
    if size > MAX_BYTES or len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    return data


def parse_file(data: bytes) -> Fields:
    document = loads(data)
    Fields(document).choice("format", ("orboost",))
    return upgrade(document)
