"""An error whose parts are kept apart, so that the command line can word it in its own terms."""

# The ways out that name something in Python. The command line has its own sentence for each.
PASS_RANKS = "Pass ranks=[...], lowest first."
PASS_ORDER = "Pass ranks=[...], lowest first, or an ordered Categorical."
DROP_OR_PASS_RANKS = (
    "Drop those rows, or pass ranks=[...], lowest first, if they do belong on the scale."
)
CUT_OR_PASS_RANKS = (
    "Cut all the rows into ranks at the same points, or pass ranks=[...], lowest first, if each "
    "value really is one."
)
CONVERT_VALUE = "Convert it, with NaN or None for missing values."
CONVERT_TIMES = "Convert it, as with pandas.to_datetime."
_OR_DECLARE = "or name it in categorical_features to read each text as a category."
CONVERT_TO_DATES = f"Convert it to dates, as with pandas.to_datetime, {_OR_DECLARE}"
CONVERT_TO_NUMBERS = f"Convert it to numbers, {_OR_DECLARE}"
SPREAD_VECTORS = f"Spread it over columns, one for each number, {_OR_DECLARE}"


class InputError(ValueError):
    """Something is wrong with an argument or a column, whose name starts the message."""

    def __init__(self, argument: str, fault: str = "", way_out: str = "") -> None:
        super().__init__(argument, fault, way_out)
        self.argument = argument
        self.fault = fault
        self.way_out = way_out

    def __str__(self) -> str:
        return " ".join(filter(None, self.args))
