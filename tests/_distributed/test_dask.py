import numpy as np
import pytest
from clusters import assert_same, cluster_of, killer, resize
from numpy.testing import assert_array_equal
from problems import intercepts_of, reviews

from orboost import ORBoost, load
from orboost._utils import threads as _threads
from orboost.datasets import make_ordinal

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402
import pandas as pd  # noqa: E402

from orboost._distributed import session  # noqa: E402
from orboost.dask import DaskORBoost  # noqa: E402

pytestmark = pytest.mark.xdist_group("dask")
SAMPLED = {"n_estimators": 6, "max_depth": 3, "subsample": 0.6, "max_features": 0.8}
UNEVEN = (10, 0, 700, 90, 1, 399)


@pytest.fixture(scope="module")
def shared_client():
    with cluster_of(2) as client:
        yield client


@pytest.fixture
def client(shared_client):
    resize(shared_client, 2)
    return shared_client


@pytest.fixture
def rows():
    """Sorted by rank, so that partitions lack some."""
    X, y = make_ordinal(1200, 5, 4)
    X[::9, 0] = np.nan
    return X[np.argsort(y)], np.sort(y)


def spread(X, y, chunks=UNEVEN):
    return da.from_array(X, (chunks, 3)), da.from_array(y, (chunks,))


@pytest.mark.parametrize("n_workers", [1, 3, 2])
def test_any_number_of_workers_gives_one_machines_model(shared_client, rows, n_workers):
    resize(shared_client, n_workers)
    assert_same(DaskORBoost(**SAMPLED).fit(*spread(*rows)), ORBoost(**SAMPLED).fit(*rows), rows[0])
    assert not any(shared_client.run(lambda: len(session._sessions)).values())


@pytest.mark.parametrize(
    ("loss", "learner"), [("lr", "tree"), ("logit", "stump"), ("all", "stump")]
)
def test_weights_costs_and_early_stopping_agree(client, rows, loss, learner):
    X, y = rows
    weights = np.random.default_rng(0).exponential(size=1200) * (np.arange(1200) % 11 > 0) / 50
    noisy = np.random.default_rng(1).permutation(y[::4])
    parameters = SAMPLED | {
        "loss": loss,
        "weak_learner": learner,
        "class_weight": "balanced",
        "cost": "qwk",
    }
    parameters |= {"n_estimators": 40, "early_stopping_rounds": 3}
    model = DaskORBoost(**parameters)
    model.fit(
        *spread(X, y), da.from_array(weights, 500), eval_set=spread(X[::4], noisy, (100, 200))
    )
    assert_same(model, ORBoost(**parameters).fit(X, y, weights, eval_set=(X[::4], noisy)), X)
    assert model.n_estimators_ < 40


def test_the_sample_behind_the_bin_edges_ignores_partitions(client):
    X, y = make_ordinal(200_000, 3, 3)
    parameters = {"n_estimators": 2, "cost": "mse"}
    model = DaskORBoost(**parameters).fit(*spread(X, y, (150_001, 49_999)))
    assert_same(model, ORBoost(**parameters).fit(X, y), X[:1000])


def test_frames_whose_partitions_lack_categories(client, frame, tmp_path):
    X, y = frame
    table = X.assign(grade=y).sort_values(["town", "age"]).reset_index(drop=True)
    pieces = [dask.delayed(table[a:b]) for a, b in [(0, 0), (0, 40), (40, 41), (41, 300)]]
    parted = dd.from_delayed(pieces, meta=table[:0])
    model = DaskORBoost(**SAMPLED).fit(parted[list(X)], parted.grade)
    expected = ORBoost(**SAMPLED).fit(table[list(X)], table.grade)
    assert_same(model, expected, X)
    for method in ("predict", "predict_proba", "predict_contributions"):
        lazy = getattr(model, method)(parted[list(X)])
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy.compute(), getattr(expected, method)(table[list(X)]))
    assert model.score(parted[list(X)], parted.grade) == expected.score(table[list(X)], table.grade)
    model.save(tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict(X), expected.predict(X))


@pytest.mark.parametrize("loss", ["all", "logit"])
def test_a_killed_worker_changes_nothing(client, rows, loss):
    parameters = SAMPLED | {"n_estimators": 40, "max_depth": 2, "loss": loss}
    before = set(client.nthreads())
    model = DaskORBoost(**parameters).fit(*spread(*rows), callback=killer(client, 35))
    assert before - set(client.nthreads())
    assert_same(model, ORBoost(**parameters).fit(*rows), rows[0])


def test_data_that_cannot_be_rebuilt_is_an_error(client, rows):
    X, y = rows
    everyone = list(client.nthreads())
    scattered = da.from_delayed(dask.delayed(client.scatter(X)), X.shape, X.dtype)
    model = DaskORBoost(**SAMPLED)
    with pytest.raises(RuntimeError, match="cannot be rebuilt"):
        model.fit(scattered, da.from_array(y), callback=killer(client, 2, everyone))
    assert not hasattr(model, "classes_")


def test_data_that_comes_back_different_is_an_error(client, rows):
    X, y = spread(*rows, (300,) * 4)
    shaken = X.map_blocks(lambda block: block + np.random.default_rng().random())
    with pytest.raises(RuntimeError, match="other rows"):
        DaskORBoost(**SAMPLED).fit(shaken, y, callback=killer(client, 2, list(client.nthreads())))


@pytest.mark.parametrize("learner", ["perceptron", "sigmoid"])
def test_linear_terms_agree_too(client, rows, learner):
    parameters = {"weak_learner": learner, "n_estimators": 4}
    assert_same(
        DaskORBoost(**parameters).fit(*spread(*rows)), ORBoost(**parameters).fit(*rows), rows[0]
    )


def test_what_is_not_covered_is_named(client, rows):
    X, y = spread(*rows)
    for parameters, arguments, message in [
        ({"weak_learner": "stump", "max_bins": None}, (X, y), "exact stumps"),
        ({}, rows, "must be a Dask"),
        ({}, (X, y[:5]), "1200 rows, but y has 5"),
        ({}, (X, y * np.nan), "missing label"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            DaskORBoost(**parameters).fit(*arguments)


def test_a_fit_inside_a_task_takes_one_thread(client):
    assert client.submit(_threads.resolve_jobs, None).result() == 1


def test_fits_that_are_tasks_and_fill_the_cluster_leave_room_for_their_own(client, rows):
    def fit():
        return DaskORBoost(**SAMPLED).fit(*spread(*rows))

    def fit_after_seceding():
        with distributed.worker_client():
            return fit()

    tasks = [client.submit(own, pure=False) for own in (fit, fit, fit, fit_after_seceding)]
    for task in tasks:
        assert_same(task.result(timeout=60), ORBoost(**SAMPLED).fit(*rows), rows[0])


@pytest.mark.parametrize("kill", [False, True])
def test_levels_and_prose_give_one_machines_model(client, kill):
    X, y, _ = reviews(900)
    table = X.assign(rank=y, weight=1 + y % 2 / 3, cheap=X.price < 0).sort_values(
        "user", ignore_index=True
    )
    pieces = [dask.delayed(table[a:b]) for a, b in [(0, 0), (0, 400), (400, 401), (401, 900)]]
    parted, names = dd.from_delayed(pieces, meta=table[:0]), [*X, "cheap"]
    parameters = SAMPLED | {"text_features": ["text"], "monotonic_cst": {"cheap": -1}}
    model, expected = (
        kind(**parameters).fit(
            rows[names],
            rows["rank"],
            rows.weight,
            eval_set=(rows[names], rows["rank"]),
            callback=callback,
        )
        for kind, rows, callback in [
            (DaskORBoost, parted, killer(client, 3 * kill)),
            (ORBoost, table, None),
        ]
    )
    assert len(intercepts_of(expected)) == 2
    assert_same(model, expected, table[names])


STEPS = {
    "sort": lambda rows, _: rows.sort_values("shop"),
    "index": lambda rows, _: rows.set_index("shop"),
    "merge": lambda rows, shops: rows.merge(shops, on="shop"),
    "distinct": lambda rows, _: rows.drop_duplicates("x0"),
    "filter": lambda rows, _: rows[rows.x1 > 0.3].astype({"town": "category"}),
}


@pytest.mark.parametrize("step", STEPS)
def test_after_lazy_steps_each_row_keeps_its_label_and_weight(client, step, tmp_path):
    X, y = make_ordinal(2000, 6, 4)
    table = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(shop=np.arange(2000) * 7 % 50, rank=y, weight=y % 2 + 1)
    )
    table["town"] = np.where(X[:, 3] > 0.5, "Oslo", "Lima")
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    shops = dd.from_pandas(pd.DataFrame({"shop": range(50), "size": range(50)}), npartitions=3)
    lazy = STEPS[step](dd.read_parquet(tmp_path), shops)
    names, computed = [own for own in lazy.columns if own not in ("rank", "weight")], lazy.compute()
    model, expected = (
        kind(n_estimators=3, subsample=1).fit(rows[names], rows["rank"], rows.weight)
        for kind, rows in [(DaskORBoost, lazy), (ORBoost, computed)]
    )
    assert_same(model, expected, computed[names])
    scores = [
        m.score(r[names], r["rank"], r.weight) for m, r in [(model, lazy), (expected, computed)]
    ]
    assert scores[0] == scores[1]
    found = model.predict_potential(lazy[names]).compute()
    assert_array_equal(np.sort(found), np.sort(expected.predict_potential(computed[names])))


def test_arrays_from_separate_shuffles_are_refused(client):
    table = pd.DataFrame(make_ordinal(400)[0]).add_prefix("x").assign(rank=np.arange(400) % 3)
    rows = dd.from_pandas(table, npartitions=4).shuffle("x0")
    with pytest.raises(ValueError, match="separate shuffles"):
        DaskORBoost(n_estimators=1).fit(rows[["x1", "x2"]].values, rows["rank"].values)


def test_labels_whose_index_is_in_another_order_across_partitions_are_refused(client, frame):
    X, y = frame
    lazy, reversed_y = dd.from_pandas(X, 3), dd.from_pandas(y[::-1], 2, sort=False)
    model = DaskORBoost(n_estimators=1).fit(lazy, dd.from_pandas(y, 2))
    for call in (model.fit, model.score, model.recalibrate):
        with pytest.raises(ValueError, match="y has the index of X in another order"):
            call(lazy, reversed_y)


def test_partitions_are_matched_by_the_names_of_their_columns(client, frame):
    X, y = frame
    pieces = [dask.delayed(own) for own in (X[:100], X[100:][X.columns[::-1]])]
    parted = dd.from_delayed(pieces, meta=X[:0], verify_meta=False)
    assert_same(DaskORBoost(**SAMPLED).fit(parted, y), ORBoost(**SAMPLED).fit(X, y), X)


@pytest.mark.parametrize("counts", [False, True])
def test_automatic_rounds_and_tables_of_counts_agree_with_one_machine(client, counts):
    X, y = make_ordinal(150, 3, 3, noise=30)
    weights = np.arange(150) % 7 + 1
    if counts:
        X, y = X[:50].repeat(3, axis=0), np.arange(150) % 3
    model = DaskORBoost(max_depth=1, learning_rate=0.5).fit(*spread(X, y, (40, 0, 110)), weights)
    assert_same(model, ORBoost(max_depth=1, learning_rate=0.5).fit(X, y, weights), X)
