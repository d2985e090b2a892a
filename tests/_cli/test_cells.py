from datetime import datetime

import pytest

from orboost._cli.cells import (
    COMMA,
    DAY_FIRST,
    MONTH_FIRST,
    ORDERS,
    POINT,
    as_number,
    as_time,
    tidy,
)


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
     "6 Jan 2018 19:00:00 -0500"],
)  # fmt: skip
def test_a_date_that_has_one_reading(cell):
    assert {as_time(cell, order) for order in ORDERS} == {datetime(2018, 1, 7)}


def test_dates_that_have_several_readings_or_none():
    assert as_time("1/2/55 1:05 pm", DAY_FIRST) == datetime(1955, 2, 1, 13, 5)
    assert as_time("1/2/2024", MONTH_FIRST) == datetime(2024, 1, 2)
    assert [as_time("01-02-03", order).year for order in ORDERS] == [2003, 2003, 2001]
    for cell in ["1.2.10", "31/02/2024", "May", "12 Angry 57", "1/2/345", "0001-01-01T00:00+09:00"]:
        assert {as_time(cell, order) for order in ORDERS} == {None}
