"""Saving and loading model files."""

import contextlib
import numbers
import os
import stat
from typing import Any

from ._boosting import ORBoost, RankBoost
from ._cv import ORBoostCV
from ._document import FORMAT_VERSION, check_version, read_model, write_model
from ._fields import Fields

MAX_BYTES = 2**30
_ESTIMATORS = {kind.__name__: kind for kind in (ORBoost, ORBoostCV, RankBoost)}


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    from ._json import dumps

    name, kind = next((n, k) for n, k in _ESTIMATORS.items() if isinstance(estimator, k))
    parameters = {key: getattr(estimator, key, value) for key, value in kind().get_params().items()}
    # Splitters and generators are objects with code, which a file must not hold.
    if not isinstance(parameters.get("cv", 5), numbers.Integral):
        parameters["cv"] = max(int(estimator.cv_results_["fold"].max()) + 1, 2)
    if not isinstance(parameters["random_state"], numbers.Integral):
        parameters["random_state"] = None
    header = {"format": "orboost", "format_version": FORMAT_VERSION, "estimator": name}
    data = dumps(header | {"parameters": parameters, "model": write_model(estimator._model)})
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


def load(path: str | os.PathLike[str]) -> ORBoost | ORBoostCV | RankBoost:
    """Read a model that `save` wrote. The file is checked in full, and no code in it is run."""
    with open(os.fspath(path), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            if size <= MAX_BYTES:
                data = file.read(size or MAX_BYTES + 1)  # a pipe has no size
            if size > MAX_BYTES or len(data) > MAX_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
            return from_bytes(data)
        except ValueError as error:
            raise ValueError(
                f"{os.fspath(path)!r} is not a usable orboost model: {error}."
            ) from None


def from_bytes(data: bytes) -> ORBoost | ORBoostCV | RankBoost:
    from ._json import loads

    document = Fields(loads(data))
    document.choice("format", ("orboost",))
    check_version(document)
    estimator: Any = _ESTIMATORS[document.choice("estimator", tuple(_ESTIMATORS))]()
    parameters = document.get("parameters", dict)
    known = estimator.get_params()
    document.require(
        all(name in known for name in parameters), "parameters", "holds an unknown name"
    )
    estimator.set_params(**parameters)
    try:
        estimator._checked_parameters()
    except TypeError as error:
        raise ValueError(f"parameters holds a value of the wrong type ({error})") from None
    estimator._fitted = read_model(document.section("model"), estimator._is_blend)
    return estimator
