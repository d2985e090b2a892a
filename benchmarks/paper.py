"""Lin and Li's experiment: three algorithms by three weak learners, 2,000 rounds, on eight sets."""

import itertools
import time
import warnings
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from report import DOCS, best_times, publish, timed
from suite import SPECIAL_PEERS, Suite, command_line, geometric_mean, resumable

from orboost import ORBoost, RankBoost, metrics
from orboost.reduction import ReductionClassifier

PAGE = "paper.md"
ROUNDS = 2000
CHECKS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000]
LEARNERS = ["stump", "perceptron", "sigmoid"]
METHODS = [f"{a}_{w}" for w in LEARNERS for a in ("all", "lr", "rankboost_ae")]
METHODS += ["thresholded_perceptron", "thresholded_svm"]


def make(method: str) -> Any:
    algorithm, _, learner = method.rpartition("_")
    if algorithm == "thresholded":
        from sklearn import linear_model, pipeline, preprocessing, svm

        inner = svm.LinearSVC(random_state=0) if learner == "svm" else linear_model.Perceptron()
        return pipeline.make_pipeline(preprocessing.StandardScaler(), ReductionClassifier(inner))
    model = RankBoost() if algorithm == "rankboost_ae" else ORBoost(loss=algorithm)
    # The authors' program has no probabilities, so it makes no trial runs to calibrate them.
    return model.set_params(
        weak_learner=learner, n_estimators=ROUNDS, max_bins=None, calibrate=False, n_jobs=1
    )


def measure(suite: Suite, method: str, name: str, seed: int) -> dict[str, float]:
    warnings.filterwarnings("ignore", message=".*converge")
    split = suite.split(name, seed, one_hot=True)
    model, start = make(method), time.process_time()
    model.fit(split.X, split.y)
    seconds = time.process_time() - start
    predicted = model.predict(split.test_X)
    found = {
        "mae": metrics.mae(split.test_y, predicted),
        "error_rate": metrics.error_rate(split.test_y, predicted),
        "cpu_seconds": seconds,
    }
    if method.startswith("all_"):
        for done, labels in enumerate(model.staged_predict(split.test_X.to_numpy()), 1):
            if done in CHECKS:
                found[str(done)] = metrics.mae(split.test_y, labels)
    return found


def error_table(results: pd.DataFrame, measure: str, names: list[str]) -> pd.DataFrame:
    groups = results[measure].groupby(level=[0, 1], sort=False)
    cells = groups.mean().map("{:.3f}".format) + groups.sem().map(
        " ± {:.3f}".format, "ignore"
    ).fillna("")
    table = cells.unstack(sort=False)[names]
    means = groups.mean().unstack(sort=False).dropna().apply(geometric_mean, axis=1)
    return table.assign(**{"geometric mean": means.map("{:.3f}".format)})


def draw(ours: pd.DataFrame, names: list[str]) -> None:
    figure, axes = plt.subplots(2, 4, figsize=(11, 5), sharex=True, layout="constrained")
    curves = ours[[str(n) for n in CHECKS]].groupby(level=[0, 1]).mean()
    for name, ax in zip(names, axes.flat, strict=True):
        for learner in LEARNERS:
            ax.semilogx(CHECKS[2:], curves.loc[f"all_{learner}", name][2:], label=learner)
        ax.set_title(name)
    axes[0, 0].legend()
    figure.supxlabel("rounds of ORBoost-All")
    figure.supylabel("test mean absolute error")
    figure.savefig(DOCS / "images" / "paper-rounds.png", dpi=85)


def race(suite: Suite, learner: str, name: str, peer_rounds: int) -> dict[str, float]:
    """Seconds a round, ours and the authors'."""
    from skordinal.classifiers import ORBoost as Authors

    split = suite.split(name, 0, one_hot=True)
    X = split.X.to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = Authors(n_estimators=peer_rounds, loss_form="full", base_learner=learner)
    ours = best_times({"": lambda: make(f"all_{learner}").fit(X, split.y)}, 3)[""]
    return {"ours": ours / ROUNDS, "authors": timed(peer.fit, X, split.y)[0] / peer_rounds}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--no-timing", action="store_true", help="skip the race against skordinal")
    parser.add_argument("--peer-perceptron-rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    suite, names, run = (
        arguments.data,
        arguments.data.paper_sets,
        partial(resumable, processes=arguments.processes),
    )
    jobs = [(m, n, seed) for m, n in itertools.product(METHODS, names) for seed in suite.seeds(n)]
    ours = run(arguments.results / "paper.jsonl", partial(measure, suite), jobs)
    peers = suite.peers[suite.peers.peer.str.match(SPECIAL_PEERS)].set_index(
        ["peer", "name", "seed"]
    )
    results = pd.concat([ours, peers.sort_index().rename_axis([None] * 3)])
    publish(PAGE, "mae", error_table(results, "mae", names))
    publish(PAGE, "error_rate", error_table(results, "error_rate", names))
    seconds = (
        results.cpu_seconds.groupby(level=[0, 1], sort=False).mean().unstack(sort=False)[names]
    )
    publish(
        PAGE,
        "seconds",
        seconds.map(
            lambda v: np.format_float_positional(v, 2, fractional=False, trim="-"), "ignore"
        ),
    )
    agreement = {}
    for learner in LEARNERS:
        theirs = peers.mae[f"original_all_{learner}"]
        own = ours.mae[f"all_{learner}"][theirs.index]
        ratios = own.groupby(level=0).mean() / theirs.groupby(level=0).mean()
        agreement[learner] = {
            "Sets": len(ratios),
            "Our MAE over theirs": f"{geometric_mean(ratios):.3f}",
        }
    publish(PAGE, "agreement", pd.DataFrame(agreement).T)
    draw(ours, names)
    if not arguments.no_timing:
        rounds = {"stump": ROUNDS, "perceptron": arguments.peer_perceptron_rounds}
        jobs = [(learner, name, rounds[learner]) for learner in rounds for name in names[3:]]
        times = run(arguments.results / "rounds.jsonl", partial(race, suite), jobs).droplevel(2)
        cells = times.apply(lambda t: f"{t.authors / t.ours:.0f}× ({t.ours * 1e6:.0f} µs)", axis=1)
        publish(PAGE, "race", cells.unstack(sort=False))


if __name__ == "__main__":
    main()
