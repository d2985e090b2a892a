"""The algorithms in plain NumPy, written from the formulas and with no regard for speed."""

import itertools
import math

import numpy as np


def margin_weights(y, n_ranks, loss):
    """W[n, k], and whether row n lies above threshold k. Ranks count from 0."""
    k = np.arange(n_ranks - 1)
    above = y[:, None] > k
    return (
        np.ones(above.shape) if loss == "all" else (y[:, None] == k) | (y[:, None] == k + 1)
    ), above


def margin_thresholds(H, y, s, n_ranks, loss):
    W, above = margin_weights(y, n_ranks, loss)
    P, Q = (s * np.exp(H)) @ (W * ~above), (s * np.exp(-H)) @ (W * above)
    pools = []
    for p, q in zip(P, Q, strict=True):
        pools.append([p, q, 1])
        while len(pools) > 1 and pools[-1][0] / pools[-1][1] < pools[-2][0] / pools[-2][1]:
            pools[-2:] = [list(np.add(*pools[-2:]))]
    return np.array([0.5 * np.log(p / q) for p, q, size in pools for _ in range(int(size))])


def gradient_halves(H, y, s, n_ranks, loss):
    """up and down."""
    if loss == "pairs":
        terms = (y[:, None] < y) * np.outer(s, s) * np.exp(H[:, None] - H)
        return terms.sum(axis=0), terms.sum(axis=1)
    W, above = margin_weights(y, n_ranks, loss)
    gaps = margin_thresholds(H, y, s, n_ranks, loss) - H[:, None]
    return s * (W * above * np.exp(gaps)).sum(1), s * (W * ~above * np.exp(-gaps)).sum(1)


def step(up, down, h, loss):
    if loss == "pairs":
        Z, r = up.sum(), 0.5 * (up - down) @ h
        return 0.25 * np.log((Z + r) / (Z - r))
    plus, minus = np.maximum(h, 0), np.maximum(-h, 0)
    return 0.5 * np.log((up @ plus + down @ minus) / (up @ minus + down @ plus))


def partitions(X):
    """Every way in which a cut can send rows right, with missing values on either side."""
    for column in X.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for right in (
                [column > value, (column > value) | missing] if missing.any() else [column > value]
            ):
                if right.any():
                    yield right


def boost_stumps(X, y, s, n_ranks, loss, rounds):
    H, stumps = np.zeros(len(y)), 2.0 * np.array(list(partitions(X))) - 1
    for _ in range(rounds):
        up, down = gradient_halves(H, y, s, n_ranks, loss)
        h = stumps[np.argmax(np.abs(stumps @ (up - down)))]
        H = H + step(up, down, h, loss) * h
    return H


def symmetric_tree(X, neg_gradient, hessian, depth, ridge):
    """Each row's Newton leaf."""

    def sums(leaf):
        return np.bincount(leaf, neg_gradient), np.bincount(leaf, hessian) + ridge

    def gain(leaf):
        G, C = sums(leaf)
        return (G**2 / C).sum()

    leaf = np.zeros(len(X), int)
    for _ in range(depth):
        leaf = max((2 * leaf + right for right in partitions(X)), key=gain)
    G, C = sums(leaf)
    return (G / C)[leaf]


def logit_losses(H, y, thresholds):
    F = np.pad(
        1 / (1 + np.exp(-2 * (thresholds - H[:, None]))), ((0, 0), (1, 1)), constant_values=(0, 1)
    )
    return -np.log(np.diff(F)[np.arange(len(y)), y])


def assignments(scores, n_ranks):
    """Every way in which ordered thresholds can rank the scores."""
    groups = np.unique(scores, return_inverse=True)[1]
    for ranks in itertools.combinations_with_replacement(range(n_ranks), groups.max() + 1):
        yield np.array(ranks)[groups]


def total_cost(cost, y, predicted, s):
    distance = np.abs(y - predicted)
    if not isinstance(cost, str):
        return s @ cost[y, predicted]
    if cost == "amae":
        return np.mean([np.average(distance[y == k], weights=s[y == k]) for k in np.unique(y)])
    if cost == "qwk":
        return s @ distance**2 / (s @ (y[:, None] - predicted) ** 2 @ s / s.sum())
    return s @ {"mae": distance, "mse": distance**2, "error_rate": distance > 0}[cost]


def nested_trees(trees):
    """Each tree as nested (feature, test, left, right) tuples, with (value, weight) leaves."""
    split = leaf = 0
    mask_of = np.cumsum(trees.rule == 2) - 1

    def test_of(s):
        if trees.rule[s] == 2:
            bits = np.unpackbits(trees.masks[mask_of[s]], bitorder="little")
            return lambda x: bits[0 if np.isnan(x) else int(x) + 1]
        return lambda x: trees.rule[s] == 1 if np.isnan(x) else x > trees.cut[s]

    def leaf_at(number):
        return trees.values[leaf + number], trees.weights[leaf + number]

    def symmetric(level, path):
        if level == n:
            return leaf_at(path)
        sides = [symmetric(level + 1, 2 * path + side) for side in (0, 1)]
        return trees.feature[split + level], test_of(split + level), *sides

    def free(at):
        if at < 0:
            return leaf_at(~at)
        return (
            trees.feature[split + at],
            test_of(split + at),
            *map(free, trees.children[split + at].tolist()),
        )

    for n, is_symmetric in zip(trees.n_splits.tolist(), trees.symmetric, strict=True):
        yield symmetric(0, 0) if is_symmetric or n == 0 else free(0)
        split, leaf = split + n, leaf + (2**n if is_symmetric else n + 1)


def weight_of(node):
    return node[1] if len(node) == 2 else weight_of(node[2]) + weight_of(node[3])


def expectation(node, x, known):
    """The tree's value when only some features are known."""
    if len(node) == 2:
        return node[0]
    feature, test, left, right = node
    if feature in known:
        return expectation(right if test(x[feature]) else left, x, known)
    share = weight_of(left) / weight_of(node) if weight_of(node) else 0.5
    return share * expectation(left, x, known) + (1 - share) * expectation(right, x, known)


def shapley(trees, x):
    m = len(x)
    subsets = [
        frozenset(c) for size in range(m + 1) for c in itertools.combinations(range(m), size)
    ]
    worth = {known: sum(expectation(tree, x, known) for tree in trees) for known in subsets}
    shares = [
        sum(
            (worth[S | {j}] - worth[S]) / (m * math.comb(m - 1, len(S)))
            for S in subsets
            if j not in S
        )
        for j in range(m)
    ]
    return np.array([*shares, worth[frozenset()]])


def standardised(spec, X):
    raw = X[:, spec["feature"]]
    value = np.where(
        spec["level"] == -1, raw, np.where(spec["level"] == -2, np.isnan(raw), raw == spec["level"])
    )
    z = np.clip(
        np.nan_to_num((value - spec["center"]) / spec["scale"]), -spec["limit"], spec["limit"]
    )
    return np.rint(np.clip(z / np.sqrt(1 + spec["squash"] * z**2), -8, 8) * 4096) / 4096


def linear_outputs(linear, X):
    """h of each row and term."""
    u = standardised(linear.inputs, X) @ linear.directions[:, :-1].T + linear.directions[:, -1]
    return np.where(linear.slopes == 0, np.where(u > 0, 1, -1), np.tanh(linear.slopes * u))
