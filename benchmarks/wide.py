"""ORBoostCV() beside a default LightGBM regressor on wide data, on one thread."""

from typing import Any

import numpy as np
import pandas as pd
from report import in_own_process, peak_bytes, publish, timed
from scipy import sparse

from orboost import ORBoostCV


def rows(n: int, width: int, n_words: int, seed: int) -> tuple[Any, np.ndarray]:
    """Twenty columns add up, and two more interact. Words follow Zipf's law."""
    rng = np.random.default_rng(seed)
    if n_words:
        words = (width ** rng.random(n * n_words)).astype(int)
        X = sparse.csr_matrix(
            (np.ones(len(words)), (np.arange(len(words)) // n_words, words)), (n, width)
        )
    else:
        X = rng.normal(size=(n, width))
    z = X[:, 10:32].toarray() if n_words else X[:, 10:32]
    score = z[:, :20] @ (0.8 ** np.arange(20) * (-1) ** np.arange(20)) + z[:, 0] * z[:, 1] / 2
    score += rng.normal(0, 0.5, n)
    return X, np.digitize(score, np.quantile(score, [0.2, 0.4, 0.6, 0.8]))


def measure(n: int, width: int, n_words: int) -> dict[str, str]:
    from lightgbm import LGBMRegressor

    (X, y), (test_X, test_y) = rows(n, width, n_words, 0), rows(1000, width, n_words, 1)
    ours, peer = ORBoostCV(n_jobs=1), LGBMRegressor(n_jobs=1, verbose=-1)
    seconds, peak = timed(peak_bytes, lambda: ours.fit(X, y))
    peer_seconds = timed(peer.fit, X, y)[0]
    errors = [
        np.abs(np.rint(own.predict(test_X)).clip(0, 4) - test_y).mean() for own in (ours, peer)
    ]
    return {
        "Fit": f"{seconds:.1f} s",
        "Over LightGBM's": f"{seconds / peer_seconds:.1f}×",
        "Memory beyond the input": f"{peak / 1e6:.0f} MB",
        "MAE over LightGBM's": f"{errors[0] / errors[1]:.2f}",
    }


if __name__ == "__main__":
    shapes = {
        "Sparse, 5,000 × 100,000, 100 words a row": (5000, 100_000, 100),
        "Ten times the rows": (50_000, 100_000, 100),
        "Dense, 2,000 × 384": (2000, 384, 0),
        "Dense, 200 × 20,000": (200, 20_000, 0),
    }
    table = {name: in_own_process(measure, *shape) for name, shape in shapes.items()}
    publish("speed.md", "wide", pd.DataFrame(table).T)
