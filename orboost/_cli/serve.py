"""`orboost predict`, `update` and `report`: the commands that use a saved model."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import ORBoostCV, load
from .._estimators.base import ThresholdedEnsemble
from .._inputs.labels import label_list, read_labels
from .._utils.atomic import revising
from .._utils.math import Array
from .._utils.warn import warn
from .cells import as_text
from .column_forms import Reader
from .column_values import Wanted
from .features import FeatureReader, names_of
from .files import read_blocks, read_whole
from .output import Block, check_format, write_blocks
from .roles import among_ranks, column_for, labelled_rows, read_role, request_for
from .rows import FileRows

_COVERAGE = 0.9


def predict(arguments: Namespace) -> None:
    if arguments.output:
        check_format(arguments.output)
    model = load(arguments.model)
    n_rows = 0
    levels = {level for own in model._schema.levels.values() for level in own}
    request = request_for(arguments, names_of(model._schema), is_streamed=True, levels=levels)

    def blocks() -> Iterator[Block]:
        nonlocal n_rows
        reader = None
        header = []
        for rows in read_blocks(arguments.file, request):
            if reader is None:
                reader = FeatureReader(model._model, rows, set())
                header = _header(model, rows, arguments.reasons)
            X = reader.read(rows)
            prediction = model._prediction(X)
            n_rows += len(rows)
            ranks = [prediction.ranks(), *prediction.intervals(_COVERAGE, False).T]
            labels = [model.classes_[indices] for indices in ranks]
            columns = [rows.shown.get(j, column) for j, column in enumerate(rows.columns)]
            reasons = _reasons(model, X, arguments.reasons) if arguments.reasons else []
            yield header, [*columns, *labels, *prediction.probabilities().T, *reasons]

    write_blocks(arguments.output, blocks())
    if arguments.output:
        print(f"Wrote {n_rows:,} rows to {arguments.output}.")


def _reasons(model: ThresholdedEnsemble, X: Any, n: int) -> list[Array]:
    """The columns with the largest contributions, as "income (+)". One that has none is no reason."""
    shares = np.pad(model.predict_contributions(X)[:, :-1], [(0, 0), (0, n)])
    names = [*names_of(model._schema), *[""] * n]
    texts = np.array([[f"{name} (-)", "", f"{name} (+)"] for name in names], object)
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :n]
    return list(texts[order, 1 + np.sign(np.take_along_axis(shares, order, 1)).astype(int)].T)


def _header(model: ThresholdedEnsemble, rows: FileRows, n_reasons: int) -> list[str]:
    """The file's own names, and then ours, which give way to them."""
    added = ["predicted", "low", "high"]
    added += [f"probability_{as_text(label)}" for label in label_list(model.classes_)]
    added += [f"reason_{k + 1}" for k in range(n_reasons)]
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
    ranks = label_list(model.classes_)
    rows, label = labelled_rows(arguments, names_of(model._schema), ranks)
    others = {column_for(rows, arguments, flag) for flag in ("weight", "groups")}
    X = FeatureReader(model._model, rows, {label, *others}).read(rows)
    return rows, X, among_ranks(rows, label, ranks)


def update(arguments: Namespace) -> None:
    path = arguments.save or arguments.model
    with revising(path) as revision:
        model = load(arguments.model)
        if not isinstance(model, ORBoostCV):
            raise ValueError(
                f"Only an ORBoostCV can be updated, and this is {type(model).__name__}. Use orboost fit."
            )
        rows, X, y = _labelled_rows(model, arguments)
        model.update(X, y, read_role(rows, arguments, "weight")).save(revision.content)
    kept = f" The earlier one is in {revision.backup}." if revision.backup else ""
    print(f"Took in {len(rows):,} rows, and saved the model to {path}.{kept}")


def report(arguments: Namespace) -> None:
    from ..inspection._report import write_report

    model = load(arguments.model)
    options: dict[str, Any] = {}
    if arguments.label is None:
        rows, X = _unlabelled_rows(model, arguments.file, arguments, arguments.sheet)
        y = None
    else:
        rows, X, y = _labelled_rows(model, arguments)
        sketch = model._model.sketch
        if sketch and sketch.recognises(model._hashes(X), read_labels(y).ranks(model.classes_)):
            raise ValueError(
                "The model was fitted on many of these rows, so every figure would be too good. Give "
                "it new rows, or use orboost fit --report, which holds some out."
            )
    if (j := column_for(rows, arguments, "by")) is not None:
        values = X[rows.names[j]] if rows.names[j] in X else Reader({j: Wanted()}).read(rows)[j]
        options["by"] = pd.Series(values, name=rows.names[j], dtype=values.dtype)
    try:
        if arguments.reference:
            options["reference"] = _unlabelled_rows(model, arguments.reference, arguments, None)[1]
    except ValueError as error:
        raise ValueError(f"In --reference: {error}") from None
    weights, groups = (read_role(rows, arguments, flag) for flag in ("weight", "groups"))
    write_report(model, X, y, sample_weight=weights, groups=groups, **options).save(
        arguments.output
    )
    print(f"Wrote the report on {len(rows):,} rows to {arguments.output}.")


def _unlabelled_rows(
    model: ThresholdedEnsemble, path: Path, arguments: Namespace, sheet: str | None
) -> tuple[FileRows, Any]:
    rows = read_whole(path, request_for(arguments, names_of(model._schema), sheet=sheet))
    return rows, FeatureReader(model._model, rows, {rows.find(arguments.label or "")}).read(rows)
