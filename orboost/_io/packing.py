"""Arrays of numbers in few bytes, with nothing lost but the sign of a zero.

Each array becomes small unsigned integers. Their lowest bytes are stored together, then the next,
and so on, which zlib compresses well.
"""

import zlib
from typing import Any

import numpy as np

from .._utils.math import Array


def _compress(codes: Array) -> bytes:
    width = max((int(codes.max(initial=0)).bit_length() + 7) // 8, 1)
    planes = codes.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :width].T
    return zlib.compress(planes.tobytes(), 4)


def _expand(data: bytes, size: int) -> Array:
    inflater = zlib.decompressobj()
    try:
        planes = np.frombuffer(inflater.decompress(data, 8 * size + 1), np.uint8)
    except zlib.error as error:
        raise ValueError(f"a packed array is damaged ({error})") from None
    if not inflater.eof or not 0 < size <= len(planes) <= 8 * size or len(planes) % size:
        raise ValueError("a packed array has the wrong length")
    codes = np.zeros((size, 8), np.uint8)
    codes[:, : len(planes) // size] = planes.reshape(-1, size).T
    return codes.view("<u8").ravel()


def _grid_exponent(values: Array) -> int | None:
    """The largest e for which all are whole multiples of 2**e, if those fit 62 bits."""
    if not np.isfinite(values).all():
        return None
    fractions, exponents = np.frexp(values[values != 0].astype(np.float64))
    whole = np.ldexp(fractions, 53).astype(np.int64)
    lowest = (exponents - 54 + np.frexp(whole & -whole)[1]).min(initial=1000)
    return int(lowest) if exponents.max(initial=-1000) - lowest <= 62 else None


def pack(array: Array) -> tuple[int | Array, bytes] | None:
    """How to read the integers, as a power of two or as places in a table, and their bytes."""
    values = array.ravel()
    is_float = values.dtype.kind == "f"
    exponent = _grid_exponent(values) if is_float else 0
    whole = None
    if exponent is not None:
        whole = (np.ldexp(values.astype(np.float64), -exponent) if is_float else values).astype(
            np.int64
        )
    if is_float and (whole is None or np.abs(whole).max() > 2**24):
        table, indices = np.unique(values, return_inverse=True)
        if len(table) < len(values) / 2:
            return table, _compress(indices)
    if whole is None or exponent is None:
        return None
    return exponent, _compress(((whole << 1) ^ (whole >> 63)).view(np.uint64))  # 0, -1, 1, -2, ...


def unpack(rule: Any, data: bytes, size: int, dtype: Any) -> Array:
    codes = _expand(data, size)
    if isinstance(rule, np.ndarray):
        if rule.ndim != 1 or rule.dtype != dtype or codes.max() >= len(rule):
            raise ValueError("a packed array does not match its table")
        return rule[codes.astype(np.intp)]
    if type(rule) is not int or abs(rule) > 1100:
        raise ValueError("a packed array has a bad exponent")
    whole = (codes >> np.uint64(1)).view(np.int64) ^ -(codes & np.uint64(1)).view(np.int64)
    with np.errstate(over="ignore"):
        return (np.ldexp(whole, rule) if dtype.kind == "f" else whole).astype(dtype)
