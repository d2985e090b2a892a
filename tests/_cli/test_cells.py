from datetime import datetime, timedelta

import numpy as np
import pytest
from commands import pd

from orboost import ORBoost
from orboost._cli.cells import tidy
from orboost._cli.dates import DAY_FIRST, MONTH_FIRST, ORDERS, as_duration, as_time
from orboost._cli.numbers import COMMA, POINT, as_amount, as_number, plain_numbers


@pytest.mark.parametrize(
    ("cell", "with_point", "with_comma"),
    [
        ("1,200", 1200, 1.2),
        ("0,125", None, 0.125),
        ("1.234,5", None, 1234.5),
        ("1\xa0234.5", 1234.5, None),
        ("12,34,567", 1234567, None),
        ("−５", -5, -5),
        ("(1.5)", -1.5, None),
        ("1.5-", -1.5, None),
        ("$1,200", 1200, None),
        ("-€3", -3, -3),
        ("7.1%", 0.071, None),
        ("-Infinity", -np.inf, -np.inf),
        ("1e-3", 0.001, 0.001),
        ("9007199254740993", 2**53 + 1, 2**53 + 1),
        *((text, None, None) for text in ["2024_01", "1-2", "(-3)", "%", "()", "nan", "1.2.3"]),
    ],
)
def test_numbers(cell, with_point, with_comma):
    assert [as_number(tidy(cell), way) for way in (POINT, COMMA)] == [with_point, with_comma]


@pytest.mark.parametrize(
    "cell",
    ["2018-01-07", "2018/1/7", "7.1.2018", "07.01.18", "7-Jan-18", "07JAN2018", "Jan 7, 2018",
     "Sunday, 7th January 2018", "2018-01-07T01:00+01:00", "Jan 7, 2018 12:00 AM",
     "6 Jan 2018 19:00:00 -0500", "2018/01/06 4:00:00 PM PST", "2018/01/07 1:00:00 AM GMT+1",
     "Sun Jan 07 00:00:00 +0000 2018", "Sonntag, 7. Januar 2018 um 00:00:00", "7 janv. 2018",
     "7 de enero de 2018", "7 января 2018 г.", "2018年1月7日", "2018년 1월 7일", "7. 1. 2018",
     "January 7, 2018 at 12:00 a.m.", "20180107T0000",
     "Sun Jan 07 2018 01:00:00 GMT+0100 (Central European Standard Time)", "2018-Jan-07"],
)  # fmt: skip
def test_a_date_that_has_one_reading(cell):
    assert {as_time(cell, order) for order in ORDERS} == {datetime(2018, 1, 7)}


def test_dates_that_have_several_readings_or_none():
    assert as_time("1/2/55 1:05 pm", DAY_FIRST) == datetime(1955, 2, 1, 13, 5)
    assert as_time("1/2/2024", MONTH_FIRST) == datetime(2024, 1, 2)
    assert [as_time("01-02-03", order).year for order in ORDERS] == [2003, 2003, 2001]
    for cell in ["1.2.10", "31/02/2024", "May", "12 Angry 57", "1/2/345", "0001-01-01T00:00+09:00"]:
        assert {as_time(cell, order) for order in ORDERS} == {None}


@pytest.mark.parametrize(
    "form", ["%m/%Y", "%Y/%m", "%b %Y", "%b-%y", "%B %Y", "%Y-%b", "%Y年%m月", "%YQ{}", "Q{} %Y"]
)
def test_a_period_that_the_library_refuses_is_read_as_its_first_day(form):
    days = pd.date_range("2001-01-01", periods=40, freq="QS")
    texts = [day.strftime(form.format(day.quarter)) for day in days]
    with pytest.raises(ValueError, match="not in ISO form"):
        ORBoost().fit({"month": texts}, np.arange(40) % 2)
    assert [as_time(text, MONTH_FIRST) for text in texts] == list(days)


def test_a_time_of_day_has_one_value():
    times = ["21:05", "21:05:00", "9:05 PM", "9:05:00 p.m."]
    assert set(map(as_duration, times)) == {timedelta(hours=21, minutes=5)}
    assert [as_duration(text) for text in ("3:1", "25:00", "noon")] == [None] * 3


def test_a_unit_is_set_apart_from_its_number():
    cells = ["70.5 kg", "3years", "1 year", "-4 °C", "80 m²", "USD 12", "5 mmol/L", "1e3"]
    assert [as_amount(tidy(cell), POINT) for cell in cells] == [
        (70.5, "kg"), (3, "year"), (1, "year"), (-4, "°C"), (80, "m2"), (12, "USD"), (5, "mmol/L"), (1000, ""),
    ]  # fmt: skip


@pytest.mark.parametrize("way", [POINT, COMMA])
def test_casting_a_column_gives_what_parsing_its_cells_does(way):
    rng = np.random.default_rng(0)
    cast = 0
    for text in map("".join, rng.choice([*"0123456789.,-+e "], (3000, 5))):
        if (numbers := plain_numbers(np.array([text], object), way)) is not None:
            assert numbers[0] == as_number(tidy(text), way) or np.isnan(numbers[0]), text
            cast += 1
    assert cast > 300
