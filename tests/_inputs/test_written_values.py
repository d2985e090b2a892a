"""Numbers, times and vectors that are held as text are read as those, or refused."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import draw

from orboost import ORBoost, ORBoostCV, inspection

pd = pytest.importorskip("pandas")
N = 600
SCORE = np.random.default_rng(0).normal(size=N)
Y = draw(2 * SCORE, np.random.default_rng(1))
TIMES = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta((SCORE * 2e7).round(), "s"))


def fit(column, y=Y, **parameters):
    return ORBoost(n_estimators=10, **parameters).fit(pd.DataFrame({"a": column}), y)


def read_as(column, y=Y):
    return inspection.columns(fit(column, y))["read_as"][0]


def assert_read_alike(written, clean, make=ORBoost):
    frames = [pd.DataFrame({"a": column}) for column in (written, clean)]
    model, expected = (make(n_estimators=10).fit(X, Y) for X in frames)
    for X in frames:
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(X), expected.predict_proba(frames[1])
        )


@pytest.mark.parametrize("stray", ["?", "", "N/A", "not measured"])
@pytest.mark.parametrize("write", [str, " {} ".format, float], ids=["text", "padded", "mixed"])
@pytest.mark.parametrize(
    "numbers",
    [SCORE.round(3), (40 + 10 * SCORE).round(), (5e4 + 1e4 * SCORE).round()],
    ids=["decimals", "ages", "incomes"],
)
def test_numbers_as_text_give_the_model_of_the_numbers(numbers, write, stray):
    is_stray = np.arange(N) % 50 == 0
    written = pd.Series(map(write, numbers), dtype=object).mask(is_stray, stray)
    assert_read_alike(written, np.where(is_stray, np.nan, numbers))


def test_a_few_years_or_a_few_numbers_with_blanks_are_numbers_too():
    assert_read_alike((2020 + Y).astype(str), 2020 + Y)
    assert_read_alike(np.where(Y == 2, "?", Y.astype(str)), np.where(Y == 2, np.nan, Y))


@pytest.mark.parametrize("make", [ORBoost, ORBoostCV])
@pytest.mark.parametrize(
    ("clean", "write"),
    [
        (TIMES, str),
        (TIMES, lambda time: time.isoformat() + "Z"),
        (TIMES, lambda time: time.tz_localize("UTC").tz_convert("Asia/Tokyo").isoformat()),
        (TIMES.dt.to_period("Y").dt.start_time, lambda time: str(time.date())),
        (TIMES.dt.to_period("M").dt.start_time, lambda time: time.strftime("%Y-%m")),
        (TIMES - TIMES.min(), str),
        (TIMES - TIMES.min(), pd.Timedelta.isoformat),
    ],
    ids=["plain", "z", "zone", "few", "months", "durations", "iso durations"],
)
def test_iso_times_give_the_model_of_the_times(make, clean, write):
    assert_read_alike([write(value) for value in clean], clean, make)


def test_a_json_request_writes_its_times_as_text():
    X = pd.DataFrame({"when": TIMES, "for": TIMES - TIMES.min(), "x": SCORE})
    X.loc[0, ["when", "for"]] = pd.NaT
    model = ORBoost(n_estimators=20).fit(X, Y)
    records = json.loads(X.to_json(orient="records", date_format="iso", double_precision=15))
    assert_array_equal(model.predict(records), model.predict(X))
    assert_array_equal([model.predict(row)[0] for row in records[:9]], model.predict(X[:9]))
    for text in ("01/02/2024", "yesterday"):
        with pytest.raises(ValueError, match=f"'when' holds times, but {text!r} is not an ISO"):
            model.predict(records[1] | {"when": text})


def test_text_can_be_the_time_feature_or_be_constrained():
    X = pd.DataFrame({"when": TIMES, "x": SCORE.round(2)})
    model, expected = (
        ORBoostCV(n_estimators=5, time_feature="when", monotonic_cst={"x": 1}).fit(rows, Y)
        for rows in (X.astype(str), X)
    )
    assert_array_equal(model.predict_potential(X), expected.predict_potential(X))


@pytest.mark.parametrize("form", ["{}", "{:05}", "{}.0"])
def test_codes_in_digits_keep_their_levels(form):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 60, N)
    y, column = draw(2 * rng.normal(size=60)[codes], rng), [form.format(37 * i) for i in codes]
    X = pd.DataFrame({"a": column})
    declared = fit(column, y, categorical_features=["a"])
    assert_array_equal(fit(column, y).predict_potential(X), declared.predict_potential(X))


@pytest.mark.parametrize(
    "column",
    [
        np.argsort(np.argsort(Y)).astype(str),  # the rows' numbers, in a file sorted by label
        [str(5550000000 + 7919 * i) for i in range(N)],
        [f"555 {100 + i} {999 - i}" for i in range(N)],
        [f"{i % 30}{'abcdef'[i % 7 % 6]}" for i in range(N)],
        [f"V{i}" if i % 20 == 0 else f"{250 + i % 90}.{i % 3}" for i in range(N)],
        [f"10.{i % 7}.{i % 200}.{i % 13}" for i in range(N)],
        [f"v1.{i % 5}.{i % 9}" for i in range(N)],
        [f"({i % 20}, {i % 20 + 1}]" for i in range(N)],
        np.array(["2", "3", "4", "5more", "more"])[Y],
        np.array(["Jan 2024", "Feb 2024", "Mar 2024", "Apr 2024", "May 2024"])[Y],
        np.array(["$5", "$10", "$20", "$50", "$100"])[Y],
        Y.astype(str),
    ],
    ids=lambda column: str(column[1]),
)
def test_codes_and_short_lists_are_not_amounts(column):
    assert read_as(column) in ("category", "levels", "tags", "prose", "ignored")


@pytest.mark.parametrize("form", ["${:.2f}", "{:,.1f}", "{:.1f}%", "{:.0f} kg", "{:.0f},5"])
def test_numbers_in_other_forms_are_refused(form):
    column = [form.format(3000 + 900 * value) for value in SCORE]
    with pytest.raises(ValueError, match="'a' holds numbers as text.*Convert it.*categorical_f"):
        fit(column)
    assert fit(column, categorical_features=["a"]).n_features_in_ == 1
    assert fit(pd.Categorical(column)).n_features_in_ == 1


@pytest.mark.parametrize("odd", ["3,5", "1,200", "<5", "12 kg"])
def test_one_number_in_another_form_is_refused_in_fit_and_later(odd):
    column = SCORE.round(3).astype(str).tolist()
    with pytest.raises(ValueError, match=f"{odd!r} is not a plain number"):
        fit([odd, *column[1:]])
    with pytest.raises(ValueError, match=f"{odd!r} is not a plain number"):
        fit(column).predict({"a": odd})


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%y", "%m/%d/%y %H:%M", "%d-%b-%Y %H:%M:%S", "%b %d, %Y", "%d %B %Y", "%Y/%m",
        "%d.%m.%y", "%b-%y", "%B %Y", "%m/%Y", "%A, %B %d, %Y", "%d%b%Y", "%a %b %d %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S GMT", "%Y-W%W", "%Y%m%dT%H%M%S", "%I:%M %p", "%Y年%m月%d日",
    ],
)  # fmt: skip
def test_dates_in_other_forms_are_refused(form):
    with pytest.raises(ValueError, match="'a' holds dates or times as text.*to_datetime"):
        fit([time.strftime(form) for time in TIMES])


def test_a_few_days_in_another_form_are_refused_too():
    with pytest.raises(ValueError, match="holds dates"):
        fit([f"15/0{1 + rank}/2024" for rank in Y])


@pytest.mark.parametrize("width", [2, 300])
@pytest.mark.parametrize("cell", [tuple, list, str, lambda vector: str(vector.tolist())])
def test_vectors_in_cells_are_refused_with_the_way_out(cell, width):
    vectors = np.random.default_rng(0).normal(size=(60, width))
    with pytest.raises((TypeError, ValueError), match="'a'.*vector.*over columns"):
        fit(pd.Series(map(cell, vectors)), Y[:60])


def test_sql_refuses_a_column_that_was_parsed():
    card = inspection.scorecard(fit(SCORE.astype(str), interaction_cst="no_interactions"))
    with pytest.raises(ValueError, match="'a' held its numbers as text"):
        card.to_sql("t")
