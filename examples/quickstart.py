"""Train ORBoostCV on three quarters of the rows, and report on the rest.

With no arguments it uses generated data.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from csv_table import as_number, read_csv, tidy

from orboost import ORBoostCV, metrics
from orboost.datasets import make_ordinal


def load_rows(path: Path, label: str) -> tuple[np.ndarray, np.ndarray]:
    columns, labels, lines = read_csv(path, label)
    if None in labels:
        raise ValueError(
            f"Line {lines[labels.index(None)]} has no {label!r}. Remove it or fill it in."
        )
    X = np.empty(len(labels), dtype=[(name, object) for name in sorted(columns, key=str.casefold)])
    for name, values in columns.items():
        X[name] = values
    y = np.array(labels)
    is_whole = y.dtype.kind == "f" and (np.abs(y) < 2**53).all() and (y % 1 == 0).all()
    return X, y.astype(np.int64) if is_whole else y


def report(X: np.ndarray, y: np.ndarray, ranks: list | None) -> ORBoostCV:
    if len(y) < 4:
        raise ValueError(f"There are {len(y)} rows. Training and testing need at least 4.")
    # Every fourth row of each rank, so that even a rare rank is trained on.
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    is_first = np.append(True, y[order][1:] != y[order][:-1])
    test = order[~is_first][1::4] if (~is_first).sum() > 1 else order[-1:]
    train = np.setdiff1d(order, test)

    model = ORBoostCV(ranks=ranks, verbose=sys.stderr.isatty()).fit(X[train], y[train])

    scale, true, predicted = model.classes_, y[test], model.predict(X[test])
    place = {label: rank for rank, label in enumerate(scale)}
    median = sorted(y[train], key=place.__getitem__)[len(train) // 2]
    low, high = np.vectorize(place.get)(model.predict_interval(X[test])).T
    places = np.array([place[label] for label in true])
    print(f"Trained on {len(train)} rows and tested on {len(test)}.")
    print("Ranks:", " < ".join(map(str, scale)))
    for name, value in {
        "mean absolute error": metrics.mae(true, predicted, ranks=scale),
        "  of always the median": metrics.mae(true, np.full(len(test), median), ranks=scale),
        "error rate": metrics.error_rate(true, predicted, ranks=scale),
        "quadratic weighted kappa": metrics.qwk(true, predicted, ranks=scale),
        "inside the 90% interval": np.mean((low <= places) & (places <= high)),
    }.items():
        print(f"{name:26}{value:6.3f}")
    names = X.dtype.names or [f"feature {j}" for j in range(X.shape[1])]
    shares = model.feature_importances_
    print(
        "Most important:", ", ".join(f"{names[j]} {shares[j]:.0%}" for j in np.argsort(-shares)[:5])
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, help="a CSV file with a header")
    parser.add_argument("label", nargs="?", help="the name of its label column")
    parser.add_argument("--ranks", help="the labels, lowest first, such as low,medium,high")
    parser.add_argument("--save", type=Path, help="where to write the model")
    arguments = parser.parse_args()
    if arguments.csv and not arguments.label:
        parser.error("name the label column after the file")
    warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
    try:
        X, y = load_rows(arguments.csv, arguments.label) if arguments.csv else make_ordinal(4000)
        ranks = arguments.ranks and [tidy(rank) for rank in arguments.ranks.split(",")]
        if ranks and y.dtype.kind in "if":
            ranks = [rank if (number := as_number(rank, ".")) is None else number for rank in ranks]
        model = report(X, y, ranks or None)
        if arguments.save:
            model.save(arguments.save)
    except (ImportError, OSError, ValueError) as error:
        message = str(error).replace("ranks=[...]", "--ranks a,b,c")
        sys.exit("error: " + message.replace(", or an ordered Categorical", ""))


if __name__ == "__main__":
    main()
