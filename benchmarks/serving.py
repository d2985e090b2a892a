"""The default model beside a default CatBoost one: prediction, contributions and size, on one thread."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor, Pool
from report import best_times, publish
from suite import Suite, command_line, geometric_mean

from orboost import ORBoostCV

SETS = ["california", "computer", "skillcraft", "wine_white", "boston", "retinopathy"]


def measure(suite: Suite, name: str) -> dict[str, float]:
    split = suite.split(name, 0)
    X, test_X = (rows.select_dtypes("number") for rows in (split.X, split.test_X))
    ours = ORBoostCV(n_jobs=1).fit(X, split.y)
    peer = CatBoostRegressor(thread_count=1, verbose=0, allow_writing_files=False).fit(X, split.y)
    many = test_X.iloc[np.arange(10_000) % len(test_X)]
    singles, predict = [many[i : i + 1] for i in range(50)], partial(peer.predict, thread_count=1)
    pairs = {
        "10,000 rows": (lambda: ours.predict(many), lambda: predict(many)),
        "One row of a frame": (
            lambda: [*map(ours.predict, singles)],
            lambda: [*map(predict, singles)],
        ),
        "`predict_interval` over `predict`": (
            lambda: [*map(ours.predict_interval, singles)],
            lambda: [*map(ours.predict, singles)],
        ),
        "300 rows' contributions": (
            lambda: ours.predict_contributions(many[:300]),
            lambda: peer.get_feature_importance(Pool(many[:300]), "ShapValues", thread_count=1),
        ),
    }
    ratios = {}
    for what, calls in pairs.items():
        times = best_times(dict(enumerate(calls)), 2 if "contributions" in what else 7)
        ratios[what] = times[0] / times[1]
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "ours"), Path(folder, "peer")
        ours.save(paths[0])
        peer.save_model(paths[1])
        ratios["Size of the file"] = paths[0].stat().st_size / paths[1].stat().st_size
    return ratios


def main() -> None:
    plain = command_line(__doc__).parse_args().data
    varied = Suite(plain.folder / "varied")
    table = pd.DataFrame(
        {n: measure(plain if n in plain.manifest.index else varied, n) for n in SETS}
    ).T
    table.loc["**Geometric mean**"] = table.apply(geometric_mean)
    publish("speed.md", "serving", table.map("{:.2f}".format))


if __name__ == "__main__":
    main()
