"""A fingerprint of many fitted models, to compare builds, compilers and processors."""

import hashlib

import numpy as np

from orboost import ORBoost, ORBoostCV, RankBoost, _core

# Every platform must fit these bits. A commit that changes them on purpose says why.
EXPECTED = "cc11735cd771e9dbc6097afe60c120c6eee1cfc83288494e2e1ceea640e827e2"


def fingerprint():
    # Only integers and exact arithmetic, so that the data is the same everywhere too.
    X = _core.hash_rows(0, 0, 4200).reshape(700, 6) / 2.0**32
    y = np.floor(3 * X[:, 0] * X[:, 1] + 2 * X[:, 2] + X[:, 3])
    weights = 0.5 + X[:, 4]
    X[::9, 0], X[:, 5] = np.nan, np.floor(X[:, 5] * 7)
    models = [ORBoostCV(), ORBoost(weak_learner="stump", max_bins=None)]
    for learner in ("tree", "stump", "perceptron", "sigmoid"):
        models += [ORBoost(weak_learner=learner, loss=loss) for loss in ("all", "lr", "logit")]
        models.append(RankBoost(weak_learner=learner))
    digest = hashlib.sha256()
    for model in models:
        model.set_params(n_estimators=40, subsample=0.8, categorical_features=[5])
        for own in (None, weights):
            model.fit(X, y, own)
            for values in (model.predict_potential(X), model.predict_proba(X), model.thresholds_):
                digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    print(_core.KERNELS, fingerprint())
