"""`orboost predict` on a large file, beside reading, predicting and writing it with pandas."""

import argparse
import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from report import best_times, in_own_process, peak_bytes, publish

from orboost import load
from orboost._cli.main import main as command
from orboost.datasets import make_ordinal

MILLION = 1_000_000


def table(n: int) -> pd.DataFrame:
    """Eight columns of numbers, a date, a category and a label."""
    X, y = make_ordinal(n, 10)
    frame = pd.DataFrame(X[:, :8].round(4)).add_prefix("x")
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((1000 * X[:, 8]).round(), "D")
    return frame.assign(town=np.array(["Oslo", "Rome", "Lima"])[(3 * X[:, 9]).astype(int)], y=y)


def run(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        command(list(map(str, words)))


def with_pandas(model_path: Path, source: Path, target: Path, is_full: bool) -> None:
    model, frame = load(model_path), pd.read_csv(source, parse_dates=["day"])
    X = frame[model.feature_names_in_]
    frame["predicted"] = model.predict(X)
    if is_full:
        frame[["low", "high"]] = model.predict_interval(X)
        frame[[f"probability_{label}" for label in model.classes_]] = model.predict_proba(X)
    frame.to_csv(target, index=False)


def peak(*words: object) -> int:
    return peak_bytes(partial(run, *words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="as many rows, for the memory")
    times = parser.parse_args().times
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), table(MILLION)
        model, source, target = folder / "model.json", folder / "1.csv", folder / "out.csv"
        rows[:5000].to_csv(source, index=False)
        run("fit", source, "y", "--save", model)
        rows.to_csv(source, index=False)
        calls = {full: partial(with_pandas, model, source, target, full) for full in (True, False)}
        seconds = best_times(
            calls | {"ours": partial(run, "predict", model, source, "--output", target)}, 2
        )
        results = {
            "A million rows of CSV": f"{seconds['ours']:.1f} s",
            "Over pandas, with the same columns": f"{seconds['ours'] / seconds[True]:.2f}×",
            "Over pandas, with only the label": f"{seconds['ours'] / seconds[False]:.2f}×",
        }
        header, body = source.read_bytes().split(b"\n", 1)
        with open(folder / f"{times}.csv", "wb") as file:
            file.writelines([header, b"\n", *[body] * times])
        for n in (1, times):
            pd.concat([rows] * n).to_parquet(folder / f"{n}.parquet", index=False)
        for kind in ("CSV", "Parquet"):
            paths = [folder / f"{stem}.{kind.lower()}" for stem in (1, times, "out")]
            peaks = [
                in_own_process(peak, "predict", model, p, "--output", paths[2]) for p in paths[:2]
            ]
            results[f"Peak memory, {kind}: 1 and {times} million rows"] = " and ".join(
                f"{size / 1e6:.0f} MB" for size in peaks
            )
    publish("speed.md", "command line", pd.DataFrame({"Measured": results}))


if __name__ == "__main__":
    main()
