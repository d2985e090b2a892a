"""How time and memory grow with the rows and the words of a rating log."""

import argparse
import time

import numpy as np
import pandas as pd
from report import in_own_process, peak_bytes, publish

from orboost import ORBoost, ORBoostCV


def ratings(n: int, n_words: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A user for every ten ratings, and an item for every hundred. A few items take most."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(0, n // 10, n), (rng.random(n) ** 3 * (n // 100)).astype(int)
    X = pd.DataFrame(
        {"user": pd.Categorical(users), "item": pd.Categorical(items), "day": rng.random(n)}
    )
    score = rng.normal(size=n // 10)[users] + rng.normal(size=n // 100)[items] + X.day.to_numpy()
    if n_words:
        words, moods = (
            np.array([f"{k:x}word" for k in range(20_000)], object),
            rng.normal(size=20_000),
        )
        texts = []
        for rows in np.array_split(np.arange(n), 100):
            drawn = (20_000 ** rng.random((len(rows), n_words))).astype(int)  # Zipf's law
            score[rows] += moods[drawn].sum(axis=1) / np.sqrt(n_words)
            texts += map(" ".join, words[drawn].tolist())
        X["review"] = pd.Series(texts, dtype=object)
    return X, np.digitize(score + rng.normal(size=n), [-1.5, 0, 1, 2.5])


def measure(model: ORBoost | ORBoostCV, n: int, n_words: int) -> tuple[float, float]:
    X, y = ratings(n, n_words)
    start = time.process_time()
    return peak_bytes(lambda: model.fit(X, y)) / n, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the smaller size")
    n = parser.parse_args().rows
    one_round = ORBoost(n_estimators=1, text_features="auto", n_jobs=1)
    cases = {
        "`ORBoostCV()`, users and items": (ORBoostCV(n_jobs=1), (n, 0), (10 * n, 0)),
        "Their effects alone": (one_round, (n, 0), (10 * n, 0)),
        "The effects with reviews of 10 words, on a tenth of the rows": (
            one_round,
            (n // 10, 10),
            (n, 10),
        ),
        "A tenth of the rows, with 10 words and then 100": (
            one_round,
            (n // 10, 10),
            (n // 10, 100),
        ),
    }
    table = {}
    for name, (model, *sizes) in cases.items():
        (small_bytes, small), (large_bytes, large) = (
            in_own_process(measure, model, *s) for s in sizes
        )
        table[name] = {
            f"{n:,} rows": f"{small:.0f} s, {small_bytes:.0f} bytes a row",
            "Ten times as large": f"{large:.0f} s, {large_bytes:.0f} bytes a row",
            "The larger's time over the smaller's": f"{large / small:.1f}×",
        }
        print(name, table[name], flush=True)
    publish("speed.md", "ratings", pd.DataFrame(table).T)


if __name__ == "__main__":
    main()
