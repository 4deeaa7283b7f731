from datetime import datetime

import pytest

from fhirqa import UsageError
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.execution.timeframes import interval_of, parse_now, read_month_first

NOW = parse_now("2024-06-12T14:20:00-04:00")  # a Wednesday

# Expression = first .. last. A day alone is all of it, and a year left out is 2024.
FOUND = """
yday = 06-11 .. 06-11
o/n = 06-11 18:00 .. 06-12 07:59
the night before last = 06-10 18:00 .. 06-11 07:59
x24h = 06-11 14:20 ..
past 48 = 06-10 14:20 ..
in the last 24 = 06-11 14:20 ..
past 2/52 = 05-29 ..
since 0600 = 06-12 06:00 ..
since 7p = 06-11 19:00 ..
since midnight = 06-12 ..
since seven this morning = 06-12 07:00 ..
at 4am = 06-12 03:30 .. 06-12 04:29
at 1900 = 06-11 18:30 .. 06-11 19:29
yesterday at 4:30 pm = 06-11 16:00 .. 06-11 16:59
at 2am last night = 06-12 01:30 .. 06-12 02:29
on 2020-03-04 at 10:15 = 2020-03-04 10:15 .. 2020-03-04 10:15
on 5/24 = 05-24 .. 05-24
on 24/5 = 05-24 .. 05-24
on 7/4 = 2023-07-04 .. 2023-07-04
on 5/24/19 = 2019-05-24 .. 2019-05-24
on 5/24/98 = 1998-05-24 .. 1998-05-24
in March '21 = 2021-03-01 .. 2021-03-31
15-Mar-2018 = 2018-03-15 .. 2018-03-15
on the twenty-third of May = 05-23 .. 05-23
on the 31st = 05-31 .. 05-31
since Christmas = 2023-12-25 ..
Q3 2020 = 2020-07-01 .. 2020-09-30
last quarter = 01-01 .. 03-31
in the last quarter = 03-12 ..
in the last quarter of 2020 = 2020-10-01 .. 2020-12-31
first half of 2021 = 2021-01-01 .. 2021-06-30
in the first week of May = 05-01 .. 05-07
in the last 3 months of 2020 = 2020-10-01 .. 2020-12-31
at the end of 2022 = .. 2022-12-31
before the end of March = .. 03-31
since the end of March = 03-31 ..
as of 2021-02-03 = .. 2021-02-03
past couple of weeks = 05-29 ..
in the past seventy-two hours = 06-09 14:20 ..
since twenty nineteen = 2019-01-01 ..
on Tuesday morning = 06-11 .. 06-11 11:59
over the weekend = 06-08 .. 06-09
a week ago = 06-03 .. 06-09
since a week ago = 06-05 ..
more than five years ago = .. 2019-06-11
within the year = 2023-06-12 ..
YTD = 01-01 .. 12-31
last year to date = 2023-01-01 ..
3/1-3/5 = 03-01 .. 03-05
12/28-1/3 = 2023-12-28 .. 01-03
March 3-5, 2020 = 2020-03-03 .. 2020-03-05
from March to June 2020 = 2020-03-01 .. 2020-06-30
from March 2020 to June = 2020-03-01 .. 2020-06-30
between 2018-05-28 and 2018-10-31 = 2018-05-28 .. 2018-10-31
between Monday and Thursday = 06-03 .. 06-06
between midnight and 6 = 06-12 .. 06-12 06:00
btwn 2200 and 0600 = 06-11 22:00 .. 06-12 06:00
from 2 to 4pm yesterday = 06-11 14:00 .. 06-11 16:00
from yesterday at 9am to 11am = 06-11 09:00 .. 06-11 11:00
"""
# In running text these could be something else.
MARKED = """
5/24 = 05-24 .. 05-24
0600 = 06-12 05:30 .. 06-12 06:29
since six = 06-12 06:00 ..
24h = 06-11 14:20 ..
last sat = 06-08 .. 06-08
end of 2020 = 2020-12-31 .. 2020-12-31
yesterday's = 06-11 .. 06-11
"""


def rows(table):
    return [line.split(" = ") for line in table.strip().splitlines()]


def shown(bound, whole_day):
    return (
        "" if bound in (datetime.min, datetime.max) else f"{bound:%F %R}".removeprefix("2024-").removesuffix(whole_day)
    )


@pytest.mark.parametrize(("expression", "window"), rows(FOUND) + rows(MARKED))
def test_interval(expression, window):
    interval = interval_of(expression, NOW, month_first=True)
    assert f"{shown(interval.first, ' 00:00')} .. {shown(interval.last, ' 23:59')}".strip() == window


@pytest.mark.parametrize("expression", [expression for expression, _ in rows(FOUND)])
def test_found(expression):
    assert find_timeframes(f"Any fever {expression}?") == [(10, 10 + len(expression))]


@pytest.mark.parametrize(
    "text",
    [
        *("pain of 7/10", "is he on 1/2 normal saline", "BP of 90/60", "on the 3rd visit", "last 24 readings"),
        *("last sat?", "which one may be high", "from 1000 to 1500", "up to 1000", "on 2000 units", "morphine q4"),
        *("between the first and the second", "within 2 days of surgery", "patient 10023456"),
    ],
)
def test_not_a_time(text):
    assert find_timeframes(text) == []


@pytest.mark.parametrize(
    "expression",
    [
        *("this shift", "last summer", "this season", "recently", "a while ago", "past few days", "early 2020"),
        *("the past year or so", "FY 2019", "in the last year of the record", "past 12", "from 6am", "around March"),
        *("on 3/4", "on 3/4/20", "on 2/30", "on 13/13", "third half of 2020", "midnight on Monday", "3pm this morning"),
        *("6", "", "end of " * 2000 + "2020"),
    ],
    ids=lambda expression: expression[:30],
)
def test_unreadable(expression):
    with pytest.raises(UsageError):
        interval_of(expression, NOW)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("on 03/04/2020", "4 March 2020"),
        ("on 3/4/20", "4 March '20"),
        ("3/15-4/2", "2 April"),
        *((expression, "") for expression in ("5/24", "4/4", "2020-03-04", "2020/3/4", "3/2020", "past 2/12")),
    ],
)
def test_a_date_read_month_first_is_named(expression, words):
    assert read_month_first(expression) == words
