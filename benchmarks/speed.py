"""Speed and memory against LightGBM, XGBoost and CatBoost as regressors, on two threads each."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from large_tables import TABLES
from report import best_times, in_own_process, peak_bytes, publish, timed

from orboost import ORBoost, ORBoostCV, RankBoost, fit_thresholds, metrics
from orboost._training.data.partition import Given, read_partition
from orboost._training.data.partition_set import LocalPartitions, in_process
from orboost._training.data.prepare import prepare
from orboost.datasets import make_ordinal

PAGE = "speed.md"
MILLION = 1_000_000
# The peers give no calibrated probabilities, so single runs make no trials either.
UNSAMPLED = {"subsample": 1, "max_features": 1, "calibrate": False, "n_jobs": 2}
TREES = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1, **UNSAMPLED}
STUMPS = {"n_estimators": 200, "weak_learner": "stump", **UNSAMPLED}


def rows(n: int, n_features: int = 32, n_ranks: int = 10, seed: int = 0) -> tuple[Any, Any]:
    X, y = make_ordinal(n, n_features, n_ranks, random_state=seed)
    return X.astype(np.float32), y


def tree_models(rounds: int = 100) -> dict[str, Any]:
    import catboost
    import lightgbm
    import xgboost

    same = {"n_estimators": rounds, "max_depth": 6, "learning_rate": 0.1}
    return {
        "orboost": ORBoost(**TREES | same),
        "LightGBM": lightgbm.LGBMRegressor(num_leaves=64, n_jobs=2, verbose=-1, **same),
        "XGBoost": xgboost.XGBRegressor(n_jobs=2, **same),
        "CatBoost": catboost.CatBoostRegressor(
            thread_count=2, bootstrap_type="No", verbose=0, allow_writing_files=False, **same
        ),
    }


def fit_times(models: dict[str, Any], X: Any, y: Any, repeats: int) -> dict[str, float]:
    return best_times({name: partial(model.fit, X, y) for name, model in models.items()}, repeats)


def fastest_calls(models: dict[str, Any], n_threads: int) -> dict[str, Callable[[Any], Any]]:
    """Each peer's own quickest way to predict, past its scikit-learn wrapper."""
    booster = models["XGBoost"].get_booster()
    booster.set_param("nthread", n_threads)
    return {
        "orboost": models["orboost"].predict,
        "LightGBM": partial(models["LightGBM"].booster_.predict, num_threads=n_threads),
        "XGBoost": booster.inplace_predict,
        "CatBoost": partial(models["CatBoost"].predict, thread_count=n_threads),
    }


def line(times: dict[str, float], unit: str) -> dict[str, str]:
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    cells = {name: f"{seconds * scale:.3g} {unit}" for name, seconds in times.items()}
    fastest = min(seconds for name, seconds in times.items() if name != "orboost")
    return cells | {"Speed-up": f"{fastest / times['orboost']:.1f}×"}


def peers(repeats: int) -> None:
    (X, y), (test_X, test_y) = rows(MILLION), rows(200_000, seed=1)
    models, table = tree_models(), {}
    table["100 trees of depth 6"] = line(fit_times(models, X, y, repeats), "s")
    stumps = {
        "orboost": ORBoost(**STUMPS),
        "LightGBM": tree_models(200)["LightGBM"].set_params(num_leaves=2),
    }
    table["200 stumps"] = line(fit_times(stumps, X, y, repeats), "s")
    calls = {name: partial(call, test_X) for name, call in fastest_calls(models, 2).items()}
    table["Predict 200,000 rows"] = line(best_times(calls, 10), "ms")
    errors = {
        name: np.abs(np.clip(np.rint(call()), 1, 10) - test_y).mean()
        for name, call in calls.items()
    }
    singles = [test_X[i : i + 1] for i in range(500)]
    calls = {
        name: partial(lambda f: [f(x) for x in singles], f)
        for name, f in fastest_calls(models, 1).items()
    }
    table["Predict one row"] = line(
        {name: t / 500 for name, t in best_times(calls, 10).items()}, "µs"
    )
    wide = fit_times(tree_models(20), *rows(20_000, 2000), 1)
    table["20 trees, 20,000 rows by 2,000 features"] = line(wide, "s")
    table["Test MAE of the 100 trees"] = {name: f"{error:.3f}" for name, error in errors.items()}
    publish(PAGE, "peers", pd.DataFrame(table).T)


def default_fit(table: str, is_ours: bool, *size: int) -> tuple[float, float, float, float]:
    """A default model's seconds, its bytes a row beyond the input, and its test MAE and RPS."""
    from lightgbm import LGBMRegressor

    (X, y), (test_X, test_y) = TABLES[table](*size)
    model = ORBoostCV(n_jobs=2) if is_ours else LGBMRegressor(n_jobs=2, verbose=-1)
    if not is_ours and hasattr(X, "iloc"):
        texts = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
        X, test_X = X.astype(texts), test_X.astype(texts)
    seconds, peak = timed(peak_bytes, partial(model.fit, X, y))
    error = np.abs(np.rint(model.predict(test_X)).clip(1, y.max()) - test_y).mean()
    rps = metrics.rps(test_y, model.predict_proba(test_X)) if is_ours else np.nan
    return seconds, peak / len(y), error, rps


def default(repeats: int) -> None:
    lines = {}
    for table in TABLES:
        tries = [
            [in_own_process(default_fit, table, is_ours) for is_ours in (True, False)]
            for _ in range(repeats)
        ]
        (seconds, size, error, rps), peer = np.min(tries, axis=0)
        lines[f"`{table}`"] = {
            "Fit": f"{seconds:.1f} s",
            "Over LightGBM's": f"{seconds / peer[0]:.2f}",
            "Bytes a row, ours and LightGBM's": f"{size:.0f} and {peer[1]:.0f}",
            "MAE over LightGBM's": f"{error / peer[2]:.2f}",
            "RPS": f"{rps:.4f}",
        }
    publish(PAGE, "default", pd.DataFrame(lines).T)


def default_growth(_: int) -> None:
    small, large = (
        in_own_process(default_fit, "friedman", True, n) for n in (MILLION, 10 * MILLION)
    )
    line = {
        "Time over a million rows'": f"{large[0] / small[0]:.1f}×",
        "Bytes a row": f"{large[1]:.0f}",
    }
    publish(PAGE, "default growth", pd.DataFrame(line, ["`friedman`, ten million rows"]))


def peak_bytes_a_row(parameters: dict[str, Any]) -> float:
    generator = np.random.default_rng(0)
    X, y = generator.random((MILLION, 32), np.float32), generator.integers(0, 10, MILLION)
    return peak_bytes(lambda: ORBoost(**parameters).fit(X, y)) / MILLION


def growth(repeats: int) -> None:
    small, large, table = rows(MILLION), rows(10 * MILLION), {}
    few, many = rows(MILLION, n_ranks=5), rows(MILLION, n_ranks=100)
    for name, settings in {"Trees": TREES, "Stumps": STUMPS}.items():
        fit, pairwise = ORBoost(**settings).fit, RankBoost(**settings).fit
        times = best_times(
            {
                "two": partial(fit, *small),
                "one": partial(ORBoost(**settings | {"n_jobs": 1}).fit, *small),
                "few": partial(fit, *few),
                "many": partial(fit, *many),
                "large": partial(fit, *large),
                "pairwise": partial(pairwise, *small),
            },
            repeats,
        )
        memory = in_own_process(peak_bytes_a_row, settings)
        table[name] = {
            "Speed of two threads over one": f"{times['one'] / times['two']:.2f}×",
            "Time of ten million rows over one million": f"{times['large'] / times['two']:.1f}×",
            "Time of 100 ranks over 5": f"{times['many'] / times['few']:.2f}×",
            "Peak memory beyond the input, bytes a row": f"{memory:.0f}",
            "Time of `RankBoost` over `ORBoost`": f"{times['pairwise'] / times['two']:.2f}×",
            "`RankBoost`, ten million rows over one million": f"{timed(pairwise, *large)[0] / times['pairwise']:.1f}×",
        }
    publish(PAGE, "growth", pd.DataFrame(table))


def text_frame(n: int) -> tuple[pd.DataFrame, Any]:
    X, y = make_ordinal(n, 10, 5)
    frame = pd.DataFrame(X).add_prefix("x")
    for j, n_levels in enumerate((5, 50, 1000, 100_000)):
        words = np.array([f"level {k}" for k in range(n_levels)], dtype=object)
        frame[f"x{j}"] = words[(X[:, j] * n_levels).astype(int)]
    return frame, y


def encode(X: Any, y: Any) -> None:
    partitions = LocalPartitions(read_partition(Given(X, y, None)))
    data = prepare(partitions, None, ORBoost()._checked_parameters(), "")
    features = in_process(data.train.partitions)[0].features
    for start in range(0, features.n_rows, features.block_rows):
        features.block(start, min(start + features.block_rows, features.n_rows))


def parts(repeats: int) -> None:
    table = {}
    X, y = rows(4 * MILLION)
    calls = {
        n: partial(ORBoost(**STUMPS | {"n_estimators": n, "n_jobs": 1}).fit, X, y) for n in (1, 41)
    }
    times = best_times(calls | {"read": X.view(np.int64).sum}, repeats)
    a_round, bandwidth = (times[41] - times[1]) / 40, X.nbytes / times["read"]
    rate = len(X) * 40 / a_round
    table["A whole stump round on one thread, 4 million rows"] = (
        f"{a_round / X.size * 1e9:.2f} ns a cell"
    )
    table["Its rate through the bins and gradients (40 bytes a row)"] = (
        f"{rate / 1e9:.1f} GB/s, {rate / bandwidth:.0%} of a plain read's {bandwidth / 1e9:.1f}"
    )
    scores = y[:MILLION] + 2 * np.random.default_rng(0).normal(size=MILLION)
    times = best_times(
        {"sort": scores.argsort, "kappa": partial(fit_thresholds, scores, y[:MILLION], cost="qwk")},
        5,
    )
    table["Exact kappa thresholds, a million scores and ten ranks"] = (
        f"{times['kappa'] / times['sort']:.1f}× `np.argsort`"
    )
    frames = {n: text_frame(n) for n in (MILLION // 10, MILLION, 10 * MILLION)}
    times = best_times({n: partial(encode, *frame) for n, frame in frames.items()}, repeats)
    share = times[MILLION] / timed(ORBoost().fit, *frames[MILLION])[0]
    table["Encoding a million rows with four text columns of ten"] = (
        f"{share:.0%} of a default `ORBoost` fit"
    )
    table["Encoding ten times the rows, from 100,000 and from a million"] = (
        f"{times[MILLION] / times[MILLION // 10]:.1f}× and {times[10 * MILLION] / times[MILLION]:.1f}× the time"
    )
    publish(PAGE, "parts", pd.DataFrame({"Measured": table}))


if __name__ == "__main__":
    sections = {
        section.__name__: section for section in (default, default_growth, peers, growth, parts)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sections)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else sections:
        sections[name](arguments.repeats)
