"""The library's messages name Python's ways out. Here they get the command line's."""

import re

from .._utils.display import printable

_REWORDINGS = {
    r"ranks=\[\.\.\.\]": "--ranks a,b,c",
    r", or an ordered Categorical|, as with (pandas\.to_datetime|np\.round\(y, 6\))": "",
    r"(?<!')\b(categorical|text)_features\b": r"--\1",
    r"(?<!')\b(the )?time_feature\b": "--time",
    r"(?<!')\bsample_weight\b": "--weight",
    r"^y\b": "The label column",
    r"Convert it to (dates|numbers),": "Correct such cells,",
    r"Convert it, with NaN or None for missing values": "Correct it, or leave it empty",
    r", or pass None": ", or leave them empty",
}


def for_command_line(message: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    text = printable(message).strip()
    for pattern, words in _REWORDINGS.items():
        text = re.sub(pattern, words, text)
    return text
