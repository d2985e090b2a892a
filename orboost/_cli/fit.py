"""`orboost fit`: test a model on held-out rows, and then fit the one to keep on all of them."""

import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from .. import ORBoostCV
from .._inputs.labels import find_classes, label_list, read_labels
from .._inputs.table import read_table
from .._training.data.partition import Given
from .._utils.errors import CONVERT_TIMES, InputError
from .._utils.math import Array
from ..inspection._page import Report
from .arguments import as_list
from .holdout import Holdout, Side, hold_out
from .summary import summary
from .training_rows import TrainingRows, from_file, generated


def _tell(text: str) -> None:
    print(text, flush=True)


def fit(arguments: Namespace) -> None:
    data = from_file(arguments) if arguments.file else generated(arguments)
    labels = read_labels(data.y)
    classes = find_classes([labels.summary()], data.ranks)
    ranks = labels.ranks(classes).astype(int)
    source = f"Read {arguments.file}" if arguments.file else "Generated data"
    _tell(f"{source}: {len(ranks):,} rows and {len(data.X):,} features.")

    unfitted = ORBoostCV(ranks=label_list(classes), cost=arguments.cost, **data.parameters)

    def fitted(side: Side) -> ORBoostCV:
        X, y, weights, groups = data.take(side)
        model = ORBoostCV(**unfitted.get_params())
        model.set_params(verbose=sys.stderr.isatty())
        model.fit(X, y, weights, groups=None if arguments.time else groups)
        schema = replace(model._schema, forms=[data.forms.get(name, "") for name in X])
        return model._with_model(replace(model._model, schema=schema)).set_params(verbose=False)

    split = _split(data, ranks, unfitted)
    _tell(f"Fitting, with {split.how} held out...")
    tested = final = fitted(split.train)
    if arguments.save:
        _tell(f"Fitting on all {len(ranks):,} rows...")
        final = fitted(Side(np.arange(len(ranks)), data.weights))
    _tell("\n".join(summary(tested, final, data, ranks, split)))
    page = _page(tested, final, data, split) if arguments.report else None
    if arguments.save:
        final.save(arguments.save)
    if page is not None:
        page.save(arguments.report)
        _tell(f"\nWrote the report on the held-out rows to {arguments.report}.")
    _tell(_next_step(arguments))


def _split(data: TrainingRows, ranks: Array, model: ORBoostCV) -> Holdout:
    table = read_table(data.X)
    times = None
    if name := data.parameters.get("time_feature"):
        column = table.column(list(data.X).index(name))
        times = column.coded().codes
        if not isinstance(column.data, np.ndarray):
            raise InputError(
                "time_feature",
                f"needs dates or numbers, and column {name!r} holds other text.",
                CONVERT_TIMES,
            )
    given = Given(table, data.y, data.weights, data.groups)
    return hold_out(given, ranks, times, model._checked_parameters())


def _page(tested: ORBoostCV, final: ORBoostCV, data: TrainingRows, split: Holdout) -> Report:
    from ..inspection._report import write_report

    remark = f"That model was fitted on {len(split.train.rows):,} rows, with {split.how} held out."
    if final is not tested:
        remark += (
            " The saved model was then fitted in the same way on all the rows, and its checksum is "
            f"{final._checksum()}."
        )
    X, y, weights, groups = data.take(split.test)
    if groups is not None and len(set(groups)) < 2:
        groups = None
        remark = f"{remark} Only one group was held out, so its rows are resampled."
    options: dict[str, Any] = {"sample_weight": weights, "groups": groups, "remark": remark}
    return write_report(tested, X, y, reference=data.take(split.train)[0], **options)


def _next_step(arguments: Namespace) -> str:
    flags = {
        "--encoding": arguments.encoding,
        "--sheet": arguments.sheet,
        "--header": as_list(arguments.header),
    }
    reading = [word for flag, value in flags.items() if value for word in (flag, value)]
    if not arguments.file:
        saved = f"Saved the model to {arguments.save}. " if arguments.save else ""
        words = ["fit", "FILE", "LABEL", "--save", "model.json"]
        lead = f"{saved}Next, fit your own file, and name its column of labels:"
    elif not arguments.save:
        words = [*arguments.words, "--save", "model.json"]
        lead = "Nothing was saved. Next, fit on all the rows and keep the model:"
    else:
        words = ["predict", str(arguments.save), str(arguments.file), *reading]
        words += ["--output", f"{arguments.file.stem}-predictions.csv"]
        lead = f"Saved the model to {arguments.save}. Next, predict this file or another like it:"
    return f"\n{lead}\n  orboost {shlex.join(words)}"
