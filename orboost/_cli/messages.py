"""The library's arguments and ways out, in the command line's terms."""

from .._utils import errors

_FLAGS = {
    "y": "The label column",
    "ranks": "--ranks",
    "sample_weight": "--weight",
    "categorical_features": "--categorical",
    "text_features": "--text",
    "time_feature": "--time",
}
_LIST_RANKS = "--ranks a,b,c, lowest first"
_OR_DECLARE = "or name it in --categorical to read each text as a category."
_WAYS_OUT = {
    errors.PASS_RANKS: f"Pass {_LIST_RANKS}.",
    errors.PASS_ORDER: f"Pass {_LIST_RANKS}. Name any that mean no value in --missing.",
    errors.DROP_OR_PASS_RANKS: f"Skip those rows with --missing, or keep them with {_LIST_RANKS}.",
    errors.CUT_OR_PASS_RANKS: f"Cut all the rows at the same points, or pass {_LIST_RANKS}.",
    errors.CONVERT_VALUE: "Correct it, or leave it empty.",
    errors.CONVERT_TIMES: "Write its dates as 2024-01-31.",
    errors.CONVERT_TO_DATES: f"Write all its dates in one way, {_OR_DECLARE}",
    errors.CONVERT_TO_NUMBERS: f"Write all its numbers in one way and one unit, {_OR_DECLARE}",
    errors.SPREAD_VECTORS: f"Give each number its own column, {_OR_DECLARE}",
}


def flag_for(argument: str) -> str:
    return _FLAGS.get(argument, argument)


def reworded(error: errors.InputError) -> str:
    way_out = _WAYS_OUT.get(error.way_out, error.way_out)
    return f"{flag_for(error.argument)} {error.fault} {way_out}".strip()
