"""How a fitted model reads each column, and why, in words."""

from collections.abc import Callable

from .._inputs import schema as traits
from .._inputs.columns import DURATION, NUMBER, ORDERED, TIME
from .model import Model

_PLAIN = {
    None: ("ignored", "It had no values in training."),
    NUMBER: ("number", "It holds numbers."),
    TIME: ("time", "It holds dates, which are read as seconds since 1970 in UTC."),
    DURATION: ("time", "It holds durations, which are read as seconds."),
    ORDERED: ("ordered", "It holds true and false, or categories that have an order."),
}
_REMARKS = {
    traits.DECLARED: "It is named in {categorical_features}.",
    traits.PARSED: "They were written as text, in which a word counts as a missing value.",
    traits.NUMBERED: "They are whole numbers whose order says nothing, as identifiers are.",
    traits.MIXED: "A value is the same whether it comes as a number or as text.",
}
_WHY_WORDS = {
    traits.NAMED: "It is named in {text_features}",
    traits.PROSE: "It holds sentences that seldom repeat",
    traits.TAGS: "It holds lists whose parts recur",
    traits.SENTENCES: "Apart from a few common values, it holds sentences that seldom repeat",
    traits.WORDS: "Its texts seldom repeat but their words do",
}


_ARGUMENTS = "categorical_features", "text_features", "time_feature"


def column_notes(model: Model, spell: Callable[[str], str] = str) -> list[tuple[str, str]]:
    """For each column, what it is read as and a note that says why.

    `spell` gives the name by which the reader knows an argument of the estimator.
    """
    arguments = {argument: spell(argument) for argument in _ARGUMENTS}
    notes = []
    for j in range(model.schema.n_features):
        uses = dict.fromkeys(use for part in model.parts for use in part.describe(j))
        read_as, note = _note(model, j, " and ".join(uses))
        notes.append((read_as, note.format_map(arguments)))
    return notes


def plainest_last(by_column: list[tuple[str, str]], most: int) -> list[int]:
    """Choose the columns to show, in their order. Plain numbers are the first to be left out."""
    return sorted(sorted(range(len(by_column)), key=lambda j: by_column[j][0] == "number")[:most])


def _note(model: Model, j: int, uses: str) -> tuple[str, str]:
    """`uses` says what each of the column's levels has in the model, if anything."""
    schema = model.schema
    kind = schema.kinds[j]
    if j == model.effects.time_feature:
        return "time", "It is named in {time_feature}, and puts the rows in order."
    if j in schema.identifiers or (kind == ORDERED and uses and _has_many_levels(model, j)):
        also = "a number" if kind == NUMBER else "ordered"
        return "levels", (
            f"Held-out rows show that its values differ as identifiers do, so each of its "
            f"{len(schema.all_levels[j]):,} levels has {uses}. It is also read as {also}."
        )
    why = next((words for trait, words in _WHY_WORDS.items() if schema.has(j, trait)), None)
    if j in model.effects.word_features:
        read_as = model.effects.read_as[j]
        parts = "parts" if read_as == "tags" else "words"
        note = f"{why}, and its {parts} help to predict held-out rows."
        if uses:
            note += f" Whole texts are also read as levels, each with {uses}."
    elif kind in _PLAIN:
        read_as, note = _PLAIN[kind]
        note += f" Each also has {uses}." if uses else ""
    else:
        read_as, note = _of_categories(model, j, uses)
        if why:
            note += f" {why}, but its words were not read, or did not help on held-out rows."
    remarks = [words for trait, words in _REMARKS.items() if schema.has(j, trait)]
    return read_as, " ".join([note, *remarks])


def _has_many_levels(model: Model, j: int) -> bool:
    return len(model.schema.levels[j]) > traits.FEW_LEVELS


def _of_categories(model: Model, j: int, uses: str) -> tuple[str, str]:
    schema = model.schema
    n_levels = len(schema.levels[j])
    n_split = schema.n_split[j]
    if n_split and not (uses and _has_many_levels(model, j)):
        also = f" Each also has {uses}." if uses else ""
        held = f"{n_levels:,} categories with no order" if n_levels > 1 else "only one category"
        return "category", f"It has {held}.{also}"
    if uses and n_levels > 1:
        also = f" Trees also split on the {n_split} commonest." if n_split else ""
        return "levels", f"It has {n_levels:,} levels, and each has {uses}.{also}"
    if uses:
        return "levels", "Its values hardly repeat, so the model only uses whether one is missing."
    if schema.has(j, traits.DISTINCT):
        return "ignored", "No value repeats, so it is taken for an identifier of rows."
    return "ignored", "Its levels did not differ by more than chance on held-out rows."
