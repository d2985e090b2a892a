"""Reading the fields of an untrusted document, each checked for its type, shape and range."""

from typing import Any

import numpy as np

from .._utils.math import Array

LARGEST = 1e30  # far above any real model's numbers, and far below where their products overflow


def write_fields(record: Any, keys: str) -> Any:
    """Some of a record's fields. They are spelt out, so that a rename cannot change the format."""
    return None if record is None else {key: getattr(record, key) for key in keys.split()}


class Fields:
    """One object of a document. A fault is a ValueError that gives the path of the field."""

    def __init__(self, values_by_key: Any, path: str = "") -> None:
        if type(values_by_key) is not dict:
            raise ValueError(f"{path.rstrip('.') or 'the document'} must be an object")
        self._values = values_by_key
        self._path = path

    def require(self, condition: Any, name: str, fault: str) -> None:
        if not condition:
            raise ValueError(f"{self._path}{name} {fault}")

    def get(self, name: str, *types: type) -> Any:
        self.require(name in self._values, name, "is missing")
        value = self._values[name]
        if isinstance(value, np.memmap):  # as joblib can load arrays
            value = np.asarray(value)
        self.require(type(value) in types, name, f"must not be of type {type(value).__name__}")
        return value

    def is_null(self, name: str) -> bool:
        self.require(name in self._values, name, "is missing")
        return self._values[name] is None

    def has(self, name: str) -> bool:
        """For a field that may be left out."""
        return self._values.get(name) is not None

    def section(self, name: str) -> "Fields":
        return Fields(self.get(name, dict), f"{self._path}{name}.")

    def sections(self, name: str) -> list["Fields"]:
        items = enumerate(self.get(name, list))
        return [Fields(item, f"{self._path}{name}[{place}].") for place, item in items]

    def as_dict(self) -> dict[str, Any]:
        return self._values

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        self.require(self.get(name, str) in choices, name, f"must be one of {choices}")
        return self.get(name, str)

    def number(self, name: str, kind: type, low: float, high: float = LARGEST) -> Any:
        value = self.get(name, int, kind)
        self.require(low <= value <= high, name, f"must be from {low} to {high}")
        return kind(value)

    def items(self, name: str, length: int | None, *types: type) -> list[Any]:
        values = self.get(name, list)
        self.require(length in (None, len(values)), name, f"must have {length} items")
        self.require(set(map(type, values)) <= set(types), name, "holds an item of the wrong type")
        return values

    def array(
        self,
        name: str,
        dtype: Any,
        shape: tuple[int | None, ...],
        within: tuple[float, float] | None = (-LARGEST, LARGEST),
    ) -> Array:
        """A private copy. None in `shape` is any length; NaN is never within a range."""
        array = self.get(name, np.ndarray)
        fits = array.dtype.newbyteorder("=") == np.dtype(dtype)
        self.require(fits, name, f"must be of type {np.dtype(dtype)}")
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        self.require(fits, name, f"has shape {array.shape}, where {shape} is expected")
        if within is not None and array.size:
            inside = within[0] <= float(array.min()) and float(array.max()) <= within[1]
            self.require(inside, name, f"must be from {within[0]} to {within[1]}")
        if array.dtype.kind == "b":
            return array.view(np.uint8) != 0
        return np.array(array, dtype=dtype, order="C")

    def rising(self, name: str, shape: tuple[int | None, ...], strictly: bool = False) -> Array:
        array = self.array(name, np.float64, shape)
        gaps = np.diff(array)
        self.require(
            (gaps > 1e-100 if strictly else gaps >= 0).all(), name, "must be in rising order"
        )
        return array
