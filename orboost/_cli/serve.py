"""`orboost predict`, `update` and `report`: the commands that use a saved model."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .. import ORBoostCV, load
from .._estimators.base import ThresholdedEnsemble
from .._inputs.labels import label_list
from .._utils.optional import require
from .._utils.warn import warn
from .cells import as_text
from .column_forms import Reader, Wanted
from .features import FeatureReader, names_of
from .files import Request, read_blocks, read_whole
from .output import Block, check_format, write_blocks
from .roles import among_ranks, column_for, labelled, read_role
from .rows import FileRows

_COVERAGE = 0.9


def predict(arguments: Namespace) -> None:
    if arguments.output:
        check_format(arguments.output)
    model = load(arguments.model)
    n_rows = 0
    request = Request(
        names_of(model._schema), None, arguments.encoding, arguments.sheet, is_streamed=True
    )

    def blocks() -> Iterator[Block]:
        nonlocal n_rows
        reader = None
        header = []
        for rows in read_blocks(arguments.file, request):
            if reader is None:
                reader = FeatureReader(model._model, rows, set())
                header = _header(model, rows)
            prediction = model._prediction(reader.read(rows))
            n_rows = n_rows + len(rows)
            ranks = [prediction.ranks(), *prediction.intervals(_COVERAGE, False).T]
            labels = [model.classes_[indices] for indices in ranks]
            yield header, [*rows.columns, *labels, *prediction.probabilities().T]

    write_blocks(arguments.output, blocks())
    if arguments.output:
        print(f"Wrote {n_rows:,} rows to {arguments.output}.")


def _header(model: ThresholdedEnsemble, rows: FileRows) -> list[str]:
    """The file's own names, and then ours, which give way to them."""
    added = ["predicted", "low", "high"]
    added += [f"probability_{as_text(label)}" for label in label_list(model.classes_)]
    taken = {name.casefold() for name in rows.names}
    names = []
    for name in added:
        spellings = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        names.append(next(spelling for spelling in spellings if spelling.casefold() not in taken))
        taken.add(names[-1].casefold())
    if added != names:
        old, new = next(pair for pair in zip(added, names, strict=True) if pair[0] != pair[1])
        warn(
            f"The file has its own column {old!r}, so the new one is {new!r}, and so on for others."
        )
    return [*rows.header, *names]


def _labelled_rows(model: ThresholdedEnsemble, arguments: Namespace) -> tuple[FileRows, Any, Any]:
    """A file's rows that have a label, with their X and y."""
    names = [arguments.label, *names_of(model._schema)]
    rows = read_whole(
        arguments.file, Request(names, arguments.label, arguments.encoding, arguments.sheet)
    )
    (label,) = rows.locate([arguments.label], "is the label")
    ranks = label_list(model.classes_)
    rows = labelled(rows, label, ranks)
    others = {column_for(rows, vars(arguments).get(f), f"--{f}") for f in ("weight", "groups")}
    X = FeatureReader(model._model, rows, {label, *others}).read(rows)
    return rows, X, among_ranks(rows, label, ranks)


def update(arguments: Namespace) -> None:
    model = load(arguments.model)
    if not isinstance(model, ORBoostCV):
        raise ValueError(
            f"Only an ORBoostCV can be updated, and this is {type(model).__name__}. Use orboost fit."
        )
    rows, X, y = _labelled_rows(model, arguments)
    path = arguments.save or arguments.model
    model.update(X, y, read_role(rows, arguments.weight, "--weight")).save(path)
    print(f"Took in {len(rows):,} rows, and saved the model to {path}.")


def report(arguments: Namespace) -> None:
    require("matplotlib", "cli")
    from ..inspection._report import write_report

    model = load(arguments.model)
    by = None
    reference = None
    rows, X, y = _labelled_rows(model, arguments)
    if (j := column_for(rows, arguments.by, "--by")) is not None:
        values = X[rows.names[j]] if rows.names[j] in X else Reader({j: Wanted()}).read(rows)[j]
        by = require("pandas", "cli").Series(values, name=rows.names[j], dtype=values.dtype)
    if arguments.reference:
        request = Request(names_of(model._schema), None, arguments.encoding)
        try:
            earlier = read_whole(arguments.reference, request)
            others = {earlier.find(arguments.label)}
            reference = FeatureReader(model._model, earlier, others).read(earlier)
        except ValueError as error:
            raise ValueError(f"In --reference: {error}") from None
    page = write_report(
        model, X, y, sample_weight=read_role(rows, arguments.weight, "--weight"),
        groups=read_role(rows, arguments.groups, "--groups"), by=by, reference=reference,
    )  # fmt: skip
    page.save(arguments.output)
    print(f"Wrote the report on {len(rows):,} rows to {arguments.output}.")
