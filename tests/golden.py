"""A fingerprint of many fitted models, to compare builds, compilers and processors."""

import hashlib

import numpy as np

from orboost import ORBoost, ORBoostCV, RankBoost, _core

# Every platform must fit these bits. A commit that changes them on purpose says why.
EXPECTED = "d8d018c8631f5adbaaed9f5bf5d49b60806de358755d8ce5b8340ec4a4074a65"


def uniform(n_rows, n_columns):
    """Only integers and exact arithmetic, so that the data is the same everywhere too."""
    return _core.hash_rows(0, 0, n_rows * n_columns).reshape(n_rows, n_columns) / 2.0**32


def every_learner_and_loss():
    X = uniform(700, 6)
    y = np.floor(3 * X[:, 0] * X[:, 1] + 2 * X[:, 2] + X[:, 3])
    weights = 0.5 + X[:, 4]
    X[::9, 0], X[:, 5] = np.nan, np.floor(X[:, 5] * 7)
    models = [ORBoostCV(), ORBoost(weak_learner="stump", max_bins=None)]
    for learner in ("tree", "stump", "perceptron", "sigmoid"):
        models += [ORBoost(weak_learner=learner, loss=loss) for loss in ("all", "lr", "logit")]
        models.append(RankBoost(weak_learner=learner))
    for model in models:
        model.set_params(n_estimators=40, subsample=0.8, categorical_features=[5])
        for own in (None, weights):
            yield model.fit(X, y, own), X


def levels_prose_wide_tables_and_varying_thresholds():
    X = uniform(1500, 80)
    users, words = (X[:, 0] * 300).astype(int), (X[:, 1:9] * 60).astype(int)
    prose = [" ".join(f"word{word}" for word in row) for row in words]
    reviews = np.array([users, prose, X[:, 9]], dtype=object).T
    stars = np.floor(users % 7 / 3 + 1.5 * X[:, 9] + (words < 10).sum(axis=1) / 2).clip(0, 4)
    for estimator in (ORBoost, ORBoostCV):
        model = estimator(n_estimators=20, categorical_features=[0], text_features=[1])
        yield model.fit(reviews, stars), reviews
    wide, narrow = X[:200], X[:, :4]
    yield ORBoostCV(n_estimators=20).fit(wide, np.floor(sum(wide.T[:40]) / 2)), wide
    spread = np.floor(2.5 + 4.9 * (X[:, 1] - 0.5) * X[:, 0])
    yield ORBoostCV(n_estimators=20, varying_thresholds=True).fit(narrow, spread), narrow


def a_rating_log():
    X = uniform(6000, 4)
    users, items = (X[:, 0] * 60).astype(int), (X[:, 1] * 40).astype(int)
    liking = (users % 3 - 1) * (items % 5 - 2) / 2 + items % 4 / 3 + 2 * X[:, 2]
    stars = np.floor(liking + 0.5).clip(0, 4)
    stars = np.where(users % 4 == 0, 4 * (stars > 1), stars)  # some give only the ends
    log = np.column_stack([users, 2**40 + items, np.floor(500 * X[:, 3])])
    for time_feature in (None, 2):
        model = ORBoostCV(n_estimators=20, time_feature=time_feature).fit(log[:5500], stars[:5500])
        yield model.update(log[5500:], stars[5500:]), log


def fingerprint():
    digest = hashlib.sha256()
    for fits in (
        every_learner_and_loss,
        levels_prose_wide_tables_and_varying_thresholds,
        a_rating_log,
    ):
        for model, X in fits():
            for values in (model.predict_potential(X), model.predict_proba(X), model.thresholds_):
                digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    print(_core.KERNELS, fingerprint())
