from datetime import datetime

import pytest

from fhirqa import UsageError
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.execution.timeframes import interval_of, parse_now

NOW = parse_now("2024-06-15T12:00:00Z")
OPEN = None


@pytest.mark.parametrize(
    ("expression", "first", "last"),
    [
        ("overnight", "2024-06-14 18:00", "2024-06-15 07:59"),
        ("yesterday", "2024-06-14 00:00", "2024-06-14 23:59"),
        ("in 2017", "2017-01-01 00:00", "2017-12-31 23:59"),
        ("since March", "2024-03-01 00:00", OPEN),
        ("since September", "2023-09-01 00:00", OPEN),
        ("past 4 decades", "1984-06-15 00:00", OPEN),
        ("in the last six hours", "2024-06-15 06:00", OPEN),
        ("last year", "2023-01-01 00:00", "2023-12-31 23:59"),
        ("in the last year", "2023-06-15 00:00", OPEN),
        ("between 2015 and 2018", "2015-01-01 00:00", "2018-12-31 23:59"),
        ("between March and June 2020", "2020-03-01 00:00", "2020-06-30 23:59"),
        ("after 2010", "2011-01-01 00:00", OPEN),
        ("before May 3rd, 2020", OPEN, "2020-05-02 23:59"),
        ("on 25/12/2020", "2020-12-25 00:00", "2020-12-25 23:59"),
        ("on Monday", "2024-06-10 00:00", "2024-06-10 23:59"),
    ],
)
def test_time(expression, first, last):
    question = f"Any fever {expression}?"
    assert [question[start:end] for start, end in find_timeframes(question)] == [expression]
    interval = interval_of(expression, NOW)
    bounds = [
        OPEN if one in (datetime.min, datetime.max) else f"{one:%Y-%m-%d %H:%M}"
        for one in (interval.first, interval.last)
    ]
    assert bounds == [first, last]


@pytest.mark.parametrize("expression", ["on 2020-13-01", "on February 30, 2020", "on 03/04/2020", "whenever"])
def test_unreadable_time(expression):
    with pytest.raises(UsageError):
        interval_of(expression, NOW)


def test_a_date_as_now_is_the_end_of_that_day():
    assert f"{parse_now('2024-06-15'):%F %T %z}" == "2024-06-15 23:59:59 +0000"
