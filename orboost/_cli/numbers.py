"""Numbers as people write them: with either decimal mark, grouped thousands, a currency or a unit."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._inputs.parsing import CURRENCY
from .._utils.math import Array
from .cells import GAPS

# The two ways to read a number. The model file holds these names.
POINT = "decimal point"
COMMA = "decimal comma"
MARKS = {POINT: (".", ","), COMMA: (",", ".")}  # the decimal mark, and the one between thousands

_PATTERNS = {
    way: re.compile(
        rf"(?P<open>[-+(]?)(?P<currency>{CURRENCY})? ?(?P<sign>[-+]?)(?=[{point}]?\d|[Ii]nf(inity)?$)"
        rf"(?P<digits>[Ii]nf(inity)?|([1-9]\d{{0,2}}(([ '’{group}]\d{{3}})+|([{group}]\d\d)+[{group}]\d{{3}})|\d*)"
        rf"([{point}]\d*)?)(?P<exponent>[eE][-+]?\d{{1,3}})?"
        rf" ?(?P<unit>{CURRENCY}|%|(°|[^\W\d_])[^\s\d)-]{{0,9}}[23]?)?(?P<close>[-)]?)"
    )
    for way, (point, group) in MARKS.items()
}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}  # accountants write (12) or 12- for a debt
_USUAL_GAPS = pa.array({case(gap) for gap in GAPS for case in (str, str.upper, str.title)})
_EXACT_DIGITS = 15  # a double could round a whole number that has more


def as_amount(cell: str, way: str) -> tuple[float | None, str]:
    """A tidy cell's number, if it is one, and its currency or unit. 7% is 0.07, with no unit."""
    match = _PATTERNS[way].fullmatch(cell.replace("−", "-"))
    sign = match and _SIGNS.get(match["open"] + match["sign"] + match["close"])
    if not match or not sign or (way == COMMA and match["currency"] in ("$", "£")):
        return None, ""
    digits = re.sub(f"[ '’{MARKS[way][1]}]", "", match["digits"]).replace(",", ".")
    exponent = match["exponent"] or ""
    unit = (match["currency"] or "") + (match["unit"] or "")
    if unit == "%":  # this makes 7.1% the double nearest to 0.071
        return sign * float(f"{digits}e{int(exponent[1:] or 0) - 2}"), ""
    is_long = _EXACT_DIGITS < len(digits) < 100 and (digits + exponent).isdigit()
    value = int(digits) if is_long else float(digits + exponent)
    return sign * value, re.sub("(?<=[a-z]{3})s$", "", unit)  # 1 year and 2 years have one unit


def as_number(cell: str, way: str) -> float | None:
    """A tidy cell's number, unless a word follows it."""
    value, unit = as_amount(cell, way)
    return value if re.fullmatch(f"{CURRENCY}?", unit) else None


def is_number(cell: str) -> bool:
    return any(as_number(cell, way) is not None for way in MARKS)


def plain_numbers(texts: Array, way: str) -> Array | None:
    """Cast a whole column at once, if it needs no reading beyond its decimal mark."""
    point, group = MARKS[way]
    if group in "".join(texts[:100]):
        return None
    with contextlib.suppress(ValueError):
        cells = pa.array(texts).cast(pa.large_string())
        cells = pc.if_else(pc.is_in(cells, _USUAL_GAPS), None, cells)
        if way == COMMA:
            cells = pc.replace_substring(pc.replace_substring(cells, group, "x"), point, ".")
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return None if (np.abs(numbers) >= 10**_EXACT_DIGITS).any() else numbers
    return None
