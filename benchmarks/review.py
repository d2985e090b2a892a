"""What varying thresholds, an additive model and intervals by rank cost and gain, over the default."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from report import publish, timed
from suite import Suite, command_line, resumable

from orboost import ORBoostCV, inspection, metrics

SCORECARD_SETS = ["loan_grade", "nhanes_health", "credit_rating", "computer", "california"]
SHOWN_GAIN = 0.98  # a set is listed if its RPS or its log loss falls to this
FEWEST_ROWS = 100  # of a rank, for its coverage to count


def measure(suite: Suite, name: str, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    split = suite.split(name, seed)
    X, y, found = split.test_X, split.test_y, {}

    def fit(title: str, **parameters: Any) -> ORBoostCV:
        model = ORBoostCV(ranks=split.ranks, n_jobs=1, **parameters)
        found[f"{title} time"] = timed(model.fit, split.X, split.y)[0]
        found[f"{title} MAE"] = metrics.mae(y, model.predict(X))
        for key, loss in [("RPS", metrics.rps), ("log loss", metrics.log_loss)]:
            found[f"{title} {key}"] = loss(y, model.predict_proba(X), ranks=split.ranks)
        low, high = model.predict_interval(X).T
        found[f"{title} coverage"] = np.mean((low <= y) & (y <= high))
        return model

    model, counts = fit("default"), np.bincount(y)
    for title, by_rank in [("plain", False), ("by rank", True)]:
        low, high = model.predict_interval(X, by_rank=by_rank).T
        covered = np.bincount(y, (low <= y) & (y <= high))
        found[f"{title} width"] = np.mean(high - low + 1)
        found |= {
            f"{title} {k}": covered[k] / counts[k] for k in np.flatnonzero(counts >= FEWEST_ROWS)
        }
    if seed == 0:
        found["varies"] = float(fit("varying", varying_thresholds=True)._model.varying is not None)
    if name in SCORECARD_SETS:
        card = inspection.scorecard(fit("additive", interaction_cst="no_interactions", max_bins=10))
        found["rows a feature"] = len(card.table["bin"]) / X.shape[1]
    return found


def report_varying(first: pd.DataFrame) -> None:
    keys = ["MAE", "RPS", "log loss"]
    ratios = pd.DataFrame(
        {k: (first[f"varying {k}"] + 1e-3) / (first[f"default {k}"] + 1e-3) for k in keys}
    )
    is_shown = ratios[keys[1:]].min(axis=1) <= SHOWN_GAIN
    table, kept = ratios[is_shown].sort_values("log loss"), first[first.varies > 0]
    table.loc[f"The worst of all {len(first)} sets"] = ratios.max()
    publish("accuracy.md", "varying", table.map("{:.3f}".format))
    facts = {
        "Sets on which they were kept": f"{len(kept)} of {len(first)}",
        "Time of all the fits, over the default's": f"{first['varying time'].sum() / first['default time'].sum():.2f}",
        "Mean coverage of 90% intervals, where kept": f"{kept['varying coverage'].mean():.3f}",
    }
    publish("accuracy.md", "varying cost", pd.DataFrame({"Measured": facts}))


def report_additive(means: pd.DataFrame) -> None:
    own = means.loc[SCORECARD_SETS]
    table = {
        "MAE over the default's": (own["additive MAE"] / own["default MAE"]).map("{:.3f}".format),
        "Lines of the card for each feature": own["rows a feature"].map("{:.1f}".format),
    }
    publish("accuracy.md", "additive", pd.DataFrame(table))


def report_coverage(means: pd.DataFrame) -> None:
    table = {}
    for title, name in [("plain", "The default"), ("by rank", "`by_rank=True`")]:
        coverage = means.filter(regex=rf"^{title} \d").stack().dropna()
        table[name] = {
            "The worst rank": f"{coverage.min():.3f} ({coverage.idxmin()[0]})",
            "Ranks with coverage under 0.86": f"{(coverage < 0.86).sum()} of {len(coverage)}",
            "Mean width, in ranks": f"{means[f'{title} width'].mean():.2f}",
        }
    publish("calibration.md", "by rank", pd.DataFrame(table).T)


def main() -> None:
    arguments, found = command_line(__doc__).parse_args(), []
    for title, suite in [
        ("plain", arguments.data),
        ("varied", Suite(arguments.data.folder / "varied")),
    ]:
        jobs = [(name, seed) for name in suite.manifest.index for seed in suite.seeds(name)]
        path = arguments.results / f"review-{title}.jsonl"
        found.append(resumable(path, partial(measure, suite), jobs, arguments.processes))
    results = pd.concat(found)
    means = results.groupby(level=0, sort=False).mean()
    report_varying(results.xs(0, level=1))
    report_additive(means)
    report_coverage(means)


if __name__ == "__main__":
    main()
