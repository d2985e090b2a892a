"""Record a saved and a pickled model of each kind. Those already recorded are left as they are."""

import json
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
from least_squares import LeastSquares
from problems import rating_log, reviews

from orboost import ORBoost, ORBoostCV, RankBoost
from orboost._io.upgrade import FORMAT_VERSION
from orboost.datasets import make_ordinal
from orboost.reduction import ReductionClassifier

numbers, ranks = make_ordinal(60, 4, 3)
words = ["low", "medium", "high"]
X = [[a, None if b < 0.2 else b, "abc"[int(c * 3)], d] for a, b, c, d in numbers.tolist()]
y = np.array(words)[ranks - 1]
small = {"n_estimators": 2, "max_depth": 3, "ranks": words}
models = {
    f"{kind.__name__}-{learner}": kind(weak_learner=learner, **small).fit(X, y, eval_set=eval_set)
    for kind, eval_set in [(ORBoost, None), (RankBoost, (X[:20], y[:20]))]
    for learner in ("tree", "stump", "perceptron", "sigmoid")
}
# The last has levels, prose and an order. Both blends keep every family.
rated, stars, _ = reviews(300, 20, 20)
rated["dear"] = rated.price > 0
even = mock.patch(
    "orboost._training.cv.blend._penalised_weights", lambda p, *_: np.full(len(p), 1 / len(p))
)
with even:
    models["ORBoostCV"] = ORBoostCV(cv=2, **small).fit(X, y)
    models["reviews"] = ORBoostCV(cv=2, n_estimators=2, max_depth=3).fit(rated, stars)
wide = np.arange(400) % 2  # one group is spread over the ranks, and the other is not
spread = [[*row[:2], "ab"[i], row[3]] for row, i in zip(X * 7, wide, strict=False)]
grades = np.array(words)[np.where(wide, np.arange(400) % 4 - 1, 1)]
models["varying"] = ORBoostCV(cv=2, varying_thresholds=True, cost="qwk", **small).fit(
    spread, grades
)
models["additive"] = ORBoost(interaction_cst=[{0}, {1}, {2}], eval_metric="qwk", **small)
models["additive"].fit(X, y, eval_set=(X, y))

# These have factors and raters' scales. One has numbered users and pairs, and the other times.
log, ratings = rating_log(2500, n_users=40, n_items=20, taste=2)
log["user"], log["site"] = log.user.str[1:].astype(int), np.resize(["a", "b", "c"], 2500)
log["day"] = np.arange(2500) // 10
ratings = np.where((log.item + log.site).map(lambda pair: sum(pair.encode()) % 7) == 0, 4, ratings)
for name, time_feature in [("log", None), ("timed", "day")]:
    models[name] = ORBoostCV(cv=2, n_estimators=3, max_depth=3, time_feature=time_feature)
    models[name].fit(log, ratings).update(log[:9].assign(user=99), ratings[:9])

folder = Path(__file__).parent / "saved" / f"format-{FORMAT_VERSION}"
folder.mkdir(parents=True, exist_ok=True)
expected = {"rows": [X[:8], numbers[:8].tolist(), rated[:8].to_dict("records")]}
expected["rows"].append(log[:8].assign(user=[99, 98, *log.user[2:8]], day=260).to_dict("records"))
if (folder / "expected.txt").exists():
    expected = json.loads((folder / "expected.txt").read_text())
models = {name: model for name, model in models.items() if name not in expected}
for name, model in models.items():
    model.save(folder / f"{name}.json")
    methods = ("predict", "predict_potential", "predict_proba", "predict_interval")
    rows = expected["rows"][{"reviews": 2, "log": 3, "timed": 3}.get(name, 0)]
    expected[name] = {method: getattr(model, method)(rows).tolist() for method in methods}
if "Reduction" not in expected:
    models["Reduction"] = ReductionClassifier(LeastSquares()).fit(numbers, ranks)
    expected["Reduction"] = {"predict": models["Reduction"].predict(numbers[:8]).tolist()}
for name, model in models.items():
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
(folder / "expected.txt").write_text(json.dumps(expected))
