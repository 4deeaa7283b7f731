"""Time expressions: where they stand in a question, and which interval they mean at a given `now`.

The rules are patterns rather than a Lark grammar, since a third of them took 50 ms to load as LALR tables and 1.5 ms an
expression with Earley.
"""

import re
from bisect import bisect_right
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache

from fhirqa.errors import UsageError
from fhirqa.qa.execution.time_points import NUMERIC_DATES, Setting, could_be_swapped, day_in_words
from fhirqa.qa.execution.time_windows import window_of
from fhirqa.qa.execution.time_words import respelled
from fhirqa.records.model.chart import Section
from fhirqa.records.model.time import Interval, Moment

_LONGEST = 200  # characters; points nest, and reading them recurses


def interval_of(expression: str, now: datetime, month_first: bool = False) -> Interval:
    """Raises UsageError for an expression that cannot be read, or that could mean two things."""
    wall = now.replace(tzinfo=None)
    if len(expression) <= _LONGEST and (window := window_of(respelled(expression))):
        with suppress(ValueError, OverflowError):
            return window.read(Setting(wall, now.tzinfo, month_first, latest=wall))
    raise UsageError(f"cannot read the time {expression!r}; write one such as 'in 2017' or 'past 2 years'")


def read_month_first(expression: str) -> str:
    """The date in it that could also be read with the day first, in words; or nothing."""
    for pattern in NUMERIC_DATES:
        # Not the "2/12" of "past 2/12", which is a length.
        for match in re.finditer(rf"(?<![\d/.])(?<!past |last ){pattern}(?![\d/])", respelled(expression)):
            if could_be_swapped(match):
                year = match.groupdict().get("year", "")
                year = f"'{year}" if len(year) == 2 else year
                return f"{day_in_words(match['a'], match['b'])} {year}".strip()
    return ""


def on_chart_clock(now: datetime, given: datetime | str | None, section: Section) -> datetime:
    """A date alone ends when that day does where the records were made."""
    if not isinstance(given, str) or Moment.parse(given.strip()).precision == "time":
        return now
    days, offsets = _offsets_by_day(section)
    return now.replace(tzinfo=timezone(offsets[max(bisect_right(days, now.date()) - 1, 0)])) if days else now


@lru_cache(maxsize=256)
def _offsets_by_day(section: Section) -> tuple[list[date], list[timedelta]]:
    """Of several on one day, that in which the day ends last."""
    found = {
        (one.time.first.date(), one.time.offset) for one in section.events if one.time and one.time.offset is not None
    }
    by_day = dict(sorted(found, key=lambda pair: (pair[0], -pair[1])))
    return list(by_day), list(by_day.values())


def day_after_shifted(
    first: datetime | None, last: datetime | None, death: Moment | None, this_year: int
) -> datetime | None:
    """The end of the day after a chart's last date, its patient's death included, if all lie in the future."""
    last = max(last, death.last) if last and death else last
    if not (first and last) or first.year <= this_year or last.year >= 2999:
        return None
    return parse_now(f"{last + timedelta(days=1):%Y-%m-%d}")


def parse_now(given: datetime | str | None) -> datetime:
    """An aware time. With no offset it is UTC; a date alone is the end of that day; None is the clock."""
    if given is None:
        return datetime.now().astimezone()
    if isinstance(given, datetime):
        given = given.isoformat()
    try:
        moment = Moment.parse(given.strip())
    except ValueError:
        raise UsageError(f"cannot read the time {given!r}; write it as 2024-06-15 or 2024-06-15T12:00:00Z") from None
    if not 1800 < moment.last.year < 3000:
        raise UsageError(f"the time {given!r} is not between the years 1800 and 3000")
    return moment.last.replace(tzinfo=timezone(moment.offset or timedelta()))
