"""From a model file to an estimator."""

import os
from collections.abc import Sequence
from typing import TypeVar

from .._io.file import Place, parse_file, read_file, verify_file
from .._io.format import read_model
from .base import ThresholdedEnsemble

Estimator = TypeVar("Estimator", bound=ThresholdedEnsemble)


def from_file(path: Place, classes: Sequence[type[Estimator]]) -> Estimator:
    """An instance of whichever of `classes` the file names."""
    try:
        return from_bytes(read_file(path), classes)
    except ValueError as error:
        name = repr(os.fspath(path)) if isinstance(path, str | os.PathLike) else "The file"
        raise ValueError(f"{name} is not a usable orboost model: {error}.") from None


def from_bytes(data: bytes, classes: Sequence[type[Estimator]]) -> Estimator:
    document = parse_file(data)
    by_name = {cls._saved_as: cls for cls in classes}
    estimator = by_name[document.choice("estimator", tuple(by_name))]()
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
    verify_file(data, document)
    vars(estimator._fitted)["_checksum"] = document.as_dict().get("checksum")
    return estimator
