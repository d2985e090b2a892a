import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import BAD, GOOD, parts_of, reviews

from orboost import ORBoost, ORBoostCV
from orboost._inputs.text import as_read, as_written
from orboost.inspection import words
from orboost.inspection._words import _parts


@pytest.fixture(scope="module")
def model():
    return ORBoostCV(n_estimators=80).fit(*reviews(2500)[:2])


def test_the_words_sum_to_the_columns_contribution_and_hold_most_of_it(model):
    X = reviews(200, seed=1)[0]
    rows, totals = words(model, X, "text"), model.predict_contributions(X)[:, 2]
    assert_allclose([sum(move for _, move in row) for row in rows], totals, atol=1e-12)
    assert np.std([row[-1][1] for row in rows]) < 0.3 * totals.std()
    for row, text in zip(rows, X.text, strict=True):
        sizes = [abs(move) for _, move in row[:-1]]
        assert row[-1][0] is None and sizes == sorted(sizes, reverse=True)
        assert set(row[0][0].split()) & set(GOOD if row[0][1] > 0 else BAD)
        assert all(written in text for written, _ in row[:-1])
    assert words(model, X[7:8], 2) == rows[7:8]


def test_words_come_back_once_and_as_written(model):
    good, bad = GOOD[0].upper(), BAD[0].title()
    X = reviews(3)[0].assign(text=[f"İİ {good}  {bad} zzz {good.lower()} zzz", None, "zzz"])
    first, blank, unknown = words(model, X, "text")
    assert dict(first)[good] > 0 > dict(first)[bad]
    assert set(dict(first)) <= {good, bad, f"{good}  {bad}", None}
    assert [row[0][0] for row in (blank, unknown)] == [None, None]
    assert words(model, X[:0], "text") == []


def test_the_parts_sum_to_the_texts_score(model):
    text, cells = parts_of(model, "text")[0], reviews(50, seed=2)[0].text.tolist()
    sums = [sum(part for _, part in _parts(text, cell)) + text.intercept for cell in cells]
    assert_allclose(sums, text.score(text.vocabulary.terms(cells)), atol=1e-9)


def test_lower_case_never_moves_a_words_ends():
    text = "a".join(c for c in map(chr, range(0x20000)) if c.lower() != c)
    assert len(as_written(text)) == len(as_written(as_read(text))) > 50


def test_a_single_run_in_a_pipeline_has_words_too():
    pipeline = pytest.importorskip("sklearn.pipeline")
    X, y, _ = reviews(800)
    run = ORBoost(n_estimators=30, text_features=["text"])
    assert words(pipeline.make_pipeline(run).fit(X, y), X[:1], "text")[0][0][0] in (*GOOD, *BAD)


def test_a_column_with_no_words_is_refused(model):
    with pytest.raises(ValueError, match="'price' was not read as prose"):
        words(model, reviews(3)[0], "price")
