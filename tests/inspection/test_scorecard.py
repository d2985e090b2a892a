"""Scorecards: the table, read as a person would read it, and the SQL, in real databases."""

import itertools
import pickle
import re
import warnings
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import intercepts_of, reviews

from orboost import ORBoost, ORBoostCV, RankBoost, metrics
from orboost.datasets import make_ordinal
from orboost.inspection import scorecard
from orboost.inspection._steps import Steps, reachable_ranks

sqlite3 = pytest.importorskip("sqlite3")

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:.*that fit did not see")
ADDITIVE = {"interaction_cst": "no_interactions", "max_bins": 10}
TABLE = 'my "table"; --'


def in_sqlite(query, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(TABLE, database, index=False)
        return database.execute(query).fetchall()


def in_duckdb(query, X):
    """Through Arrow, which keeps NaN apart from NULL."""
    arrow = pytest.importorskip("pyarrow")
    columns = {n: arrow.array(own, from_pandas=own.dtype.kind != "f") for n, own in X.items()}
    with pytest.importorskip("duckdb").connect() as database:
        return database.register(TABLE, arrow.table(columns)).execute(query).fetchall()


def assert_sql_agrees(model, X):
    for run in (in_sqlite, in_duckdb):
        labels, potentials, *_ = zip(*run(scorecard(model).to_sql(TABLE), X), strict=True)
        assert list(labels) == model.predict(X).tolist()
        np.testing.assert_allclose(potentials, model.predict_potential(X), rtol=0, atol=1e-14)


def holds(bin_, value):
    if pd.isna(value) or "missing" in bin_:
        return bin_.startswith("any value,") or (pd.isna(value) and "missing" in bin_)
    if isinstance(value, str | bool):
        return f'"{value}"' in bin_ or str(value) in bin_.split(", ")
    ends = [float(own) for own in re.findall(r"-?[\d.]+(?:e[-+]\d+)?", bin_)]
    low, high = {"<": [-np.inf, *ends], ">": [*ends, np.inf], "(": ends}[bin_[0]]
    return low < value <= high


@pytest.mark.parametrize(
    "model",
    [ORBoostCV(**ADDITIVE), RankBoost(**ADDITIVE), ORBoost(weak_learner="stump", n_estimators=30)],
    ids=repr,
)
def test_adding_up_a_rows_bins_gives_its_potential(model, frame):
    X, y = frame
    card = scorecard(model.fit(X, y))
    table = pd.DataFrame(card.table)
    assert list(table) == ["feature", "bin", "points"]
    for row, potential in zip(
        X[:40].to_dict("records"), model.predict_potential(X[:40]), strict=True
    ):
        own = table[[holds(b, row[f]) for f, b in zip(table.feature, table.bin, strict=True)]]
        assert own.feature.tolist() == list(X)
        assert card.base + own.points.sum() == potential
    assert_array_equal(card.thresholds, model.thresholds_)
    assert table[table.feature == "town"].bin.iloc[-1].startswith("missing")
    assert np.diff(table[table.feature == "size"].points[:-1]).all()  # equal neighbours are merged
    assert_sql_agrees(model, X)


def test_every_bin_has_the_least_weight_and_rare_levels_count_as_unseen():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": rng.exponential(size=2000),
            "kind": rng.choice(list("abc"), 2000, p=[0.6, 0.37, 0.03]),
        }
    )
    y = np.digitize(
        X.x**2 + 5 * (X.kind == "c") + (X.kind == "b") + rng.normal(size=2000), [0, 2, 5, 20]
    )
    for least, bins in [(100, ['"a"', '"b"']), (1, ['"a"', '"b"', '"c"'])]:
        model = ORBoost(interaction_cst="no_interactions", min_samples_leaf=least, n_estimators=200)
        table = pd.DataFrame(scorecard(model.fit(X, y)).table)
        sizes = [
            sum(holds(own, value) for value in X.x) for own in table[table.feature == "x"].bin[:-1]
        ]
        assert max(least, 20) <= min(sizes) < 2 * max(least, 20)
        assert {
            level for own in table[table.feature == "kind"].bin[:-1] for level in own.split(", ")
        } >= set(bins)
        rare, unseen = (model.predict_potential(X[:1].assign(kind=own)) for own in "cz")
        assert (rare == unseen) == (least == 100)


def test_names_levels_and_labels_stay_text_in_sql():
    rng = np.random.default_rng(0)
    levels = ["O'Brien", "x'); DROP TABLE t; --", 'a "b"', "%s ? :1 \\", "東京\n", "NULL", ""]
    codes, number = rng.integers(0, 7, 700), rng.normal(size=700)
    X = pd.DataFrame(
        {
            'a"; DELETE --': np.array(levels, object)[codes],
            "select": number,
            "orboost_potential": codes % 2,
        }
    )
    labels = ["it's low", "mid'); --", "<b>high</b>"]
    y = np.array(labels)[np.digitize(codes / 2 + number, [1, 2.5])]
    model = ORBoost(**ADDITIVE, ranks=labels, n_estimators=40).fit(X, y)
    X.iloc[:2, 0] = ["unseen", None]
    assert_sql_agrees(model, X)
    assert "<b>high" not in scorecard(model)._repr_html_()
    with pytest.raises(sqlite3.OperationalError, match="no such column"):  # and not a string
        in_sqlite(scorecard(model).to_sql(TABLE), X.drop(columns="select"))


def test_sql_agrees_on_cuts_infinities_times_and_many_levels():
    X, y, _ = reviews(3000, 60, 40)
    X = X.assign(item=X.item.str[1:].astype(int), single=X.price.astype("f4") + y / 3).drop(
        columns="text"
    )
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((y + np.arange(3000) % 5) * 1.7, "h")
    X["band"] = pd.cut(X.price + y % 2, 3, labels=["c", "a", "b"])
    X["only"] = np.where((y > 2) & (np.arange(3000) % 2 == 0), np.nan, 1.0)
    X.loc[(y == 0) & (np.arange(3000) % 2 == 0), "price"] = -np.inf
    model = ORBoostCV(**ADDITIVE, categorical_features=["item"], cv=2).fit(X, y / 2)
    table, trees = pd.DataFrame(scorecard(model).table), model._model.ensemble.trees
    assert 3 < (table.feature == "user").sum() <= 11
    cuts = np.unique(trees.cut[trees.feature == 2])
    odd = [*cuts, *np.nextafter(cuts, np.inf), np.inf, -np.inf, np.nan, 1e300]
    X.loc[: len(odd) - 1, "price"] = odd
    X.loc[:3, "user"], X.loc[2:5, "item"], X.loc[4:7, "day"] = "new", 99, pd.NaT
    assert_sql_agrees(model, X)


def test_sql_for_a_thousand_unnamed_features_and_for_none():
    X, y = make_ordinal(300, 5, 3)
    model = ORBoost(weak_learner="stump", n_estimators=2000, max_features=0.001)
    wide = np.tile(X, 360)
    assert len(set(model.fit(wide, y)._model.ensemble.trees.feature)) > 1000
    found = in_sqlite(scorecard(model).to_sql(TABLE), pd.DataFrame(wide[:20]).add_prefix("x"))
    assert [row[0] for row in found] == model.predict(wide[:20]).tolist()
    constant = pd.DataFrame({"a": np.ones(300)})
    assert_sql_agrees(ORBoost(**ADDITIVE).fit(constant, y), constant)


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (ORBoost(n_estimators=5), "features interact"),
        (ORBoostCV(weak_learners=["linear"], **ADDITIVE), "linear or smooth"),
    ],
)
def test_other_models_are_told_how_to_be_additive(model, fault, data):
    with pytest.raises(ValueError, match=f'{fault}.*interaction_cst="no_interactions"'):
        scorecard(model.fit(*data))


def test_prose_and_durations_are_named():
    X, y, _ = reviews(400)
    with pytest.raises(ValueError, match="'text' is prose"):
        scorecard(ORBoostCV(**ADDITIVE, cv=2).fit(X, y))
    card = scorecard(ORBoost(**ADDITIVE).fit(pd.DataFrame({"wait": pd.to_timedelta(y, "m")}), y))
    assert card.table["bin"][0] == "<= 30 s"
    with pytest.raises(ValueError, match="'wait' holds durations"):
        card.to_sql("t")


def test_a_scorecard_outlives_a_refit_and_pickles(data):
    model = ORBoost(**ADDITIVE, n_estimators=9).fit(*data)
    card, query = scorecard(model), scorecard(model).to_sql(("main", "t"))
    model.fit(data[0], -data[1])
    assert 'FROM "main"."t"' in query
    assert pickle.loads(pickle.dumps(card)).to_sql(("main", "t")) == query


def test_a_short_scorecard_of_loans_is_nearly_as_good_as_the_default(suite):
    split = suite.split("loan_grade", 0)
    model = ORBoostCV(**ADDITIVE).fit(split.X, split.y)
    ours, default = (
        metrics.mae(split.test_y, own.predict(split.test_X))
        for own in (model, ORBoostCV().fit(split.X, split.y))
    )
    assert ours < 1.07 * default
    assert len(scorecard(model).table["bin"]) <= 12 * split.X.shape[1]
    assert_sql_agrees(model, split.test_X)


def test_each_features_points_average_zero_over_the_training_rows():
    X, y = make_ordinal(2000, 5, 4)
    y = np.minimum(y, 3)  # so that the potential's mean is far from zero
    model = RankBoost(weak_learner="stump", n_estimators=30).fit(X**3, y)
    table = pd.DataFrame(scorecard(model).table)
    for j, (_, rows) in enumerate(table.groupby("feature", sort=False)):
        points = [rows.points[[holds(bin_, x) for bin_ in rows.bin]].sum() for x in X[:400, j] ** 3]
        assert abs(np.mean(points)) <= 0.15 * np.std(points)
    assert scorecard(model).base == pytest.approx(model.predict_potential(X**3).mean(), abs=1e-6)


@pytest.mark.parametrize("as_text", [True, False])
def test_an_unseen_level_and_a_missing_one_have_a_row_each(as_text):
    rng = np.random.default_rng(0)
    user, is_guest = rng.integers(0, 40, 2000), rng.random(2000) < 0.2
    y = np.digitize(
        np.where(is_guest, -4, rng.normal(size=40)[user]) + rng.logistic(size=2000), [-1, 1]
    )
    X = pd.DataFrame({"user": np.append(user, 99)}).astype(str if as_text else float)
    X = X.mask(np.append(is_guest, False)[:, None])
    model = ORBoostCV(categorical_features=[0], **ADDITIVE).fit(X[:-1], y)
    points = dict(zip(*map(scorecard(model).table.get, ("bin", "points")), strict=True))
    assert points["missing"] < points["unseen"] - 0.5
    assert_sql_agrees(model, X)


@pytest.mark.parametrize(
    "model",
    [
        ORBoost(weak_learner="stump", n_estimators=30),
        RankBoost(max_depth=1, n_estimators=30),
        ORBoostCV(weak_learners=["stump"], n_estimators=30),
    ],
    ids=repr,
)
def test_stumps_on_two_columns_of_levels_are_additive(model):
    X, y, _ = reviews(1500, 30, 30)
    assert len(intercepts_of(model.fit(X[["user", "item"]], y))) == 2
    assert_sql_agrees(model, X[["user", "item"]])


@pytest.mark.parametrize("fitted_in", ["f4", "f8"])
@pytest.mark.parametrize("step", [1, 0.1, 0.01, 0.25, 1e-5, 1 / 3, 1000.1])
def test_no_cut_sits_on_a_value_in_either_precision(step, fitted_in):
    rng = np.random.default_rng(0)
    grid = np.round(np.arange(-20, 40) * step, 9)
    codes = rng.choice(np.flatnonzero(np.arange(60) % 3), 3000)  # a third are first met later
    X = np.where(codes > 57, np.inf, grid[codes])[:, None].astype(fitted_in)
    model = ORBoost(interaction_cst="no_interactions", n_estimators=100).fit(X, codes // 2)
    cuts = np.setdiff1d(model._model.ensemble.trees.cut, np.inf)
    assert len(set(cuts)) > 15
    assert not np.isin(cuts, [*X.ravel(), *X.ravel().astype("f4")]).any()
    single, double = (model.predict_potential(grid[:, None].astype(kind)) for kind in ("f4", "f8"))
    assert_array_equal(single, double)


@pytest.mark.parametrize(
    "model",
    [
        ORBoost(n_estimators=100, **ADDITIVE),
        ORBoostCV(weak_learners=["tree"], cv=2, **ADDITIVE),
        ORBoostCV(weak_learners=["deep_tree"], cv=2, **ADDITIVE),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kind", ["number", "flag", "missing category", "rare category"])
def test_a_bin_of_few_rows_gets_few_points_and_one_of_many_keeps_its_own(model, kind):
    rng = np.random.default_rng(0)
    v = rng.random(2000)
    column = {"number": v, "flag": np.rint(v)}.get(kind, np.where(v > 0.5, "high", "low"))
    odd, shares = "odd" if kind == "rare category" else None, []
    for n_odd in (0, 1, 300):
        X = pd.DataFrame({"v": [odd] * n_odd + column[n_odd:].tolist()})
        y = np.digitize(5 * v + rng.logistic(size=2000), [1, 2, 3, 4])
        y[:n_odd] = 4
        usual = model.fit(X, y).predict_potential(X[n_odd:])
        gap = model.predict_potential([{"v": odd}])[0] - usual.mean()
        shares.append(gap / np.ptp(usual) * 2)
        np.testing.assert_allclose(
            model.predict_contributions(X).sum(axis=1), model.predict_potential(X), atol=1e-9
        )
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert abs(shares[0]) < 1e-6
    assert abs(shares[1]) < 0.3
    assert shares[2] > 1


@pytest.mark.parametrize("kind", [ORBoost, ORBoostCV])
@pytest.mark.parametrize(
    ("cuts", "absent"), [([-1, 1, 6], 3), ([-1, -0.99, 1], 1), ([-1, 0, 1], None)]
)
@pytest.mark.parametrize("width", [1, 4])
def test_the_card_says_when_it_does_not_give_a_rank(kind, cuts, absent, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, width)) / np.sqrt(width)
    model = kind(**ADDITIVE).fit(X, np.digitize(X.sum(axis=1) + rng.logistic(size=2000), cuts))
    with warnings.catch_warnings(record=True, action="always") as caught:
        card = scorecard(model)
    if absent in (None, *model.predict(X)):
        assert not caught
    else:
        for text in (str(caught[0].message), repr(card), card._repr_html_()):
            assert re.search(f"the ranks {absent}.* cost", text)


def test_the_reachable_ranks_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(50):
        tables = [Steps(rng.integers(-9, 9, 2) * 1.0, 0.0, np.zeros(1)) for _ in range(3)]
        thresholds = np.sort(rng.integers(-12, 12, 8))
        sums = [1 + sum(one) for one in itertools.product(*([*t.points, 0] for t in tables))]
        expected = np.isin(np.arange(9), thresholds.searchsorted(sums, "right"))
        assert_array_equal(reachable_ranks(1.0, tables, thresholds), expected)


def test_with_rows_each_bin_has_its_share():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    X = pd.DataFrame({
        "size": rng.choice([1, 2, np.nan], 2000, p=[0.5, 0.3, 0.2]),
        "town": rng.choice(["a", "b", None], 2000),
        "user": [f"u{i}" for i in rng.integers(0, 40, 2000)],
        "fixed": 1.0,
    })  # fmt: skip
    score = X["size"].fillna(4) + 2 * (X.town == "a") + X.user.str.len() + rng.normal(size=2000)
    model = ORBoostCV(interaction_cst="no_interactions").fit(X, np.digitize(score, [4.5, 6.5]))
    new = X[:500].assign(user=["new"] * 100 + [None] * 50 + list(X.user[150:500]))
    card = scorecard(model, new)
    table = pd.DataFrame(card.table)
    by_feature = table.groupby("feature").share
    np.testing.assert_allclose(by_feature.sum(), 1)
    sizes = new["size"].value_counts(dropna=False, normalize=True).sort_index()
    np.testing.assert_allclose(by_feature.get_group("size"), sizes)
    assert table.set_index("bin").share['"a"'] == (new.town == "a").mean()
    assert table[table.feature.eq("user") & ~table.bin.str.contains('"')].share.sum() > 0.299
    mean = card.base + table.points @ table.share
    assert mean == pytest.approx(model.predict_potential(new).mean())
    assert repr(pickle.loads(pickle.dumps(card))) == repr(card) and "100.0%" in repr(card)
    assert "share" not in scorecard(model).table


def test_new_and_rare_levels_do_not_get_the_points_of_a_telling_missing_value():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b", "rare", None], 2000, p=[0.4, 0.397, 0.003, 0.2])
    y = np.digitize(5 * pd.isna(kind) + (kind == "b") + rng.logistic(size=2000), [0, 2, 4])
    model = ORBoost(n_estimators=100, **ADDITIVE).fit(pd.DataFrame({"kind": kind}), y)
    rows = pd.DataFrame({"kind": ["a", "b", "rare", "new", None]})
    *known, rare, new, missing = model.predict_potential(rows)
    assert rare == new and new in known and missing > max(known) + 1
    assert_sql_agrees(model, rows)
