"""Plain JSON for values that it has no type for, exact to the bit. The manual's page on the model file has the tags."""

import base64
import datetime
import decimal
import json
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._inputs.columns import EXACT_INTEGERS, enum_value, library_of, object_array, plain
from .packing import pack, unpack

MAX_NESTING = 32
MAX_VALUES = 2**24
MAX_PACKED_VALUES = 2**27  # in all, since a few bytes can stand for very many
_FEWEST_PACKED_BYTES = 256
_MAX_TEXT_BYTES = 2**28
_DTYPES = {
    np.dtype(code).newbyteorder("<").str
    for code in [*"?bBhHiIqQefd"]
    + [f"{kind}8[{unit}]" for kind in "Mm" for unit in "Y M W D h m s ms us ns".split()]  # noqa: SIM905
}


def encode(value: Any) -> Any:
    value = plain(enum_value(value))
    if type(value) is int and abs(value) > EXACT_INTEGERS:
        return {"$int": str(value)}
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": repr(value)}
    if isinstance(value, np.ndarray | np.generic):
        return _encode_array(np.asarray(value))
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": [encode(item) for item in value]}
    if isinstance(value, set | frozenset):
        return {"$set": sorted(map(encode, value), key=repr)}
    if isinstance(value, bytes):
        return {"$bytes": value.decode("latin-1")}
    if type(value) in (decimal.Decimal, datetime.date, datetime.datetime):
        return {f"${type(value).__name__.lower()}": str(value)}
    if library_of(value) == "pandas" and type(value).__name__ == "Interval":
        return {"$interval": [encode(value.left), encode(value.right), value.closed]}
    if library_of(value) and hasattr(value, "__len__"):
        return encode(np.asarray(value))
    raise TypeError(
        f"A model file cannot hold {value!r}, of type {type(value).__name__}. "
        "Use numbers or text as labels, or pickle the model."
    )


def _encode_array(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.kind == "T":  # NumPy's text of any length
        array = array.astype(object)
    if array.dtype.kind in "OUS" and array.ndim != 1:
        return encode(array.tolist())
    if array.dtype.kind in "OUS":
        return {"$objects" if array.dtype.kind == "O" else "$texts": encode(array.tolist())}
    dtype = array.dtype.newbyteorder("<")
    if dtype.str not in _DTYPES:
        raise TypeError(f"A model file cannot hold values of type {array.dtype}.")
    is_packed = array.dtype.kind in "biuf" and array.nbytes >= _FEWEST_PACKED_BYTES
    if is_packed and (packed := pack(array)):
        rule = packed[0] if isinstance(packed[0], int) else _encode_array(packed[0])
        return {
            "$packed": [dtype.str, list(array.shape), base64.b64encode(packed[1]).decode(), rule]
        }
    data = base64.b64encode(array.astype(dtype, copy=False).tobytes()).decode()
    return {"$array": [dtype.str, list(array.shape), data]}


def _check_layout(dtype: Any, shape: Any) -> None:
    if dtype not in _DTYPES or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array has an unknown type or a bad shape")


def _decode_packed(items: list[Any]) -> Any:
    dtype, shape, data, rule = items
    _check_layout(dtype, shape)
    native = np.dtype(dtype).newbyteorder("=")
    return unpack(rule, base64.b64decode(data, validate=True), math.prod(shape), native).reshape(
        shape
    )


def _decode_array(items: list[Any]) -> Any:
    dtype, shape, data = items
    _check_layout(dtype, shape)
    array = np.frombuffer(
        base64.b64decode(data, validate=True), np.uint8 if dtype == "|b1" else dtype
    )
    return array.astype(np.dtype(dtype).newbyteorder("=")).reshape(shape)[()]


def _decode_texts(texts: list[Any]) -> Any:
    if set(map(type, texts)) not in ({str}, {bytes}):
        raise ValueError("an array of text holds something else")
    if 4 * len(texts) * max(map(len, texts)) > _MAX_TEXT_BYTES:
        raise ValueError("an array of text is too large")
    return np.array(texts)


def _decode_interval(items: list[Any]) -> Any:
    try:
        import pandas
    except ImportError:
        raise ValueError("its labels are pandas intervals, and pandas is not installed") from None
    return pandas.Interval(*items)


_DECODERS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "$array": (list, _decode_array),
    "$packed": (list, _decode_packed),
    "$texts": (list, _decode_texts),
    "$objects": (list, object_array),
    "$dict": (list, dict),
    "$tuple": (list, tuple),
    "$set": (list, set),
    "$interval": (list, _decode_interval),
    "$float": (str, float),
    "$int": (str, int),
    "$bytes": (str, lambda text: text.encode("latin-1")),
    "$decimal": (str, decimal.Decimal),
    "$date": (str, datetime.date.fromisoformat),
    "$datetime": (str, datetime.datetime.fromisoformat),
}


def _decode_object(values_by_key: dict[str, Any]) -> Any:
    tag = next(iter(values_by_key), "")
    if not tag.startswith("$"):
        return values_by_key
    if (
        len(values_by_key) > 1
        or tag not in _DECODERS
        or type(values_by_key[tag]) is not _DECODERS[tag][0]
    ):
        raise ValueError(f"the value tagged {tag[:20]!r} is not understood")
    try:
        return _DECODERS[tag][1](values_by_key[tag])
    except (ArithmeticError, TypeError) as error:
        raise ValueError(f"a value tagged {tag} is malformed ({error})") from None


def _check_shape(data: bytes) -> None:
    """Bound the nesting and the number of values before the parser recurses or allocates."""
    if data.count(b'"') + data.count(b",") + data.count(b"[") + data.count(b"{") > MAX_VALUES:
        raise ValueError(f"it holds more than {MAX_VALUES:,} quotes, commas and brackets")
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(
        unescaped.translate(None, bytes(set(range(256)) - set(b'"[{]}'))), np.uint8
    )
    if len(marks) > 2 * MAX_VALUES:
        raise ValueError("its brackets do not match")
    outside = np.cumsum(marks == ord('"'), dtype=np.int32) % 2 == 0
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    if np.cumsum(steps * outside, dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")


def _checksum(text: str) -> str:
    """Of the values and not their spelling, so that a file survives any JSON library's rewriting."""
    values = json.loads(text, parse_int=float, object_hook=_counting(dict))
    values.pop("checksum", None)
    canonical = json.dumps(values, sort_keys=True)
    return f"{zlib.crc32(canonical.encode()):08x}"


def dumps(document: dict[str, Any]) -> bytes:
    values = encode(document)
    values["checksum"] = _checksum(json.dumps(values))
    data = json.dumps(values, allow_nan=False, separators=(",", ":")).encode()
    _check_shape(data)
    return data


def check_sum(data: bytes, expected: str) -> None:
    """For data that `loads` has read as an object."""
    if _checksum(data.decode("utf-8-sig")) != expected:
        raise ValueError("its checksum is wrong, so it has been damaged or edited")


def _counting(decode: Callable[[dict[str, Any]], Any]) -> Callable[[dict[str, Any]], Any]:
    """A hook for the parser that refuses packed arrays past the limit, before they are unpacked."""
    total = 0

    def hook(values_by_key: dict[str, Any]) -> Any:
        nonlocal total
        match values_by_key.get("$packed"):
            case [_, list(shape), *_] if all(type(size) is int for size in shape):
                total += abs(math.prod(shape))
        if total > MAX_PACKED_VALUES:
            raise ValueError(f"its arrays hold more than {MAX_PACKED_VALUES:,} values")
        return decode(values_by_key)

    return hook


def loads(data: bytes) -> Any:
    _check_shape(data)
    try:
        return json.loads(data.decode("utf-8-sig"), object_hook=_counting(_decode_object))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not JSON, or is cut short ({error})") from None
