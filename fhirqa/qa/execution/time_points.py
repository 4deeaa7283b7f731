"""The points that time expressions are built from: "2020", "5/24", "Tuesday morning", "4am", "3 days ago".

Each rule is a pattern, over the spelling that `respelled` gives, and a function that reads its match.
"""

import calendar
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from enum import IntEnum
from functools import lru_cache, partial

from dateutil.relativedelta import relativedelta

from fhirqa.errors import UsageError
from fhirqa.qa.execution.lengths import ago, amount_of, length_of, start_of, whole
from fhirqa.qa.execution.time_words import LENGTH, MONTH, MONTHS, TIMES, WEEKDAYS, WORDS, YEAR
from fhirqa.qa.execution.wording import RULES, TIME_UNIT, any_of
from fhirqa.records.model.time import TICK, Interval


class Standing(IntEnum):
    """What it takes for words in running text to be a time."""

    ALONE = 0
    LED = 1  # a preposition
    CLOSING = 2  # a preposition that is mostly of time, and no noun after them
    MARKED = 3  # that something else has marked them as one


@dataclass(frozen=True, slots=True)
class Setting:
    wall: datetime  # now
    zone: tzinfo | None
    month_first: bool
    latest: datetime  # "March" or "4am" is the last one up to this, which in a range is set by the other end


Reader = Callable[[re.Match[str], Setting], Interval]


@dataclass(frozen=True, slots=True)
class Point:
    read: Callable[[Setting], Interval]
    standing: Standing = Standing.ALONE
    cycle: timedelta | None = None  # how often it comes round, if the words do not say which one is meant
    is_clock: bool = False


@dataclass(frozen=True, slots=True)
class _Rule:
    pattern: str  # a group named `of` is another point, whose cycle this one takes
    read: Reader
    standing: Standing
    cycle: timedelta | None
    is_clock: bool


POINT_RULES: list[_Rule] = []
_DAILY, _WEEKLY, _MONTHLY, _YEARLY = (timedelta(days=days) for days in (1, 7, 31, 365))


def _rule(
    *patterns: str, standing: Standing = Standing.ALONE, cycle: timedelta | None = None, is_clock: bool = False
) -> Callable[[Reader], Reader]:
    def add(read: Reader) -> Reader:
        POINT_RULES.extend(_Rule(pattern, read, standing, cycle, is_clock) for pattern in patterns)
        return read

    return add


@lru_cache(maxsize=4096)
def point_of(text: str) -> Point | None:
    """By the first rule that fits. A date that does not exist still fits, and raises ValueError when it is read."""
    for pattern, rule in zip(_compiled(), POINT_RULES, strict=True):
        if not (match := pattern.fullmatch(text)):
            continue
        point = Point(partial(rule.read, match), rule.standing, rule.cycle, rule.is_clock)
        if "of" not in pattern.groupindex:
            return point
        needs_a_day = pattern.groupindex.keys() & {"part", "clock"}
        if (inner := point_of(match["of"])) and not (needs_a_day and inner.is_clock):
            return Point(point.read, max(rule.standing, inner.standing), inner.cycle, rule.is_clock or inner.is_clock)
    return None


@lru_cache(maxsize=1)
def _compiled() -> list[re.Pattern[str]]:
    return [re.compile(rule.pattern) for rule in POINT_RULES]


def _inner(match: re.Match[str], at: Setting) -> Interval:
    point = point_of(match["of"])
    assert point
    return point.read(at)


# Years, and their parts

_WHICH = rf"(?:{WORDS['this']}|{WORDS['last']})"
_NAMED_YEAR = rf"{_WHICH} (?:calendar )?year"
_IN_YEAR = rf",? (?:of |in )?(?P<year>{YEAR}|'\d\d|{_NAMED_YEAR})"


def _is_last(which: str) -> bool:
    return bool(re.match(WORDS["last"], which))


def _year(text: str, at: Setting) -> int:
    """Two digits are the latest such year."""
    digits = text.lstrip("'")
    if not digits.isdecimal():
        return at.wall.year - _is_last(text)
    return int(digits) if len(digits) == 4 else at.wall.year - (at.wall.year - int(digits)) % 100


@_rule(r"(?P<year>'\d\d)", standing=Standing.LED)
@_rule(rf"(?:(?:the )?(?:calendar year|calendar|year) (?:of )?|cy ?)?(?P<year>{YEAR})")
def _a_year(match: re.Match[str], at: Setting) -> Interval:
    return whole(datetime(_year(match["year"], at), 1, 1), "years")


@_rule(r"the (?P<tens>(?:19|2[0-2])\d)0'?s")
def _a_decade(match: re.Match[str], at: Setting) -> Interval:
    year = int(match["tens"]) * 10
    return Interval(datetime(year, 1, 1), datetime(year + 10, 1, 1) - TICK)


@_rule(
    rf"(?P<part>q|h)(?P<n>[1-4])(?:,? (?:of )?|[-/])(?P<year>{YEAR}|'\d\d|{_NAMED_YEAR})",
    rf"(?P<year>{YEAR})[ -]?(?P<part>q|h)(?P<n>[1-4])",
    rf"(?:the )?(?:(?P<n>[1-4])(?:st|nd|rd|th)|last|final|latter) (?P<part>quarter|half){_IN_YEAR}",
)
def _a_quarter_or_half(match: re.Match[str], at: Setting) -> Interval:
    months = 3 if match["part"].startswith("q") else 6
    first = datetime(_year(match["year"], at), (int(match["n"] or 12 // months) - 1) * months + 1, 1)
    return Interval(first, first + relativedelta(months=months) - TICK)


@_rule(rf"(?P<which>{WORDS['this']}|last|the previous|the prior) (?:calendar )?(?P<unit>year|quarter|month|week)")
@_rule(rf"(?P<which>{WORDS['last']}) calendar (?P<unit>year|quarter|month|week)")
@_rule(r"(?P<which>previous|prior) (?P<unit>year|quarter|month)", standing=Standing.MARKED)
def _this_or_last(match: re.Match[str], at: Setting) -> Interval:
    this = whole(at.wall, match["unit"] + "s", at.zone)
    return whole(this.first - TICK, match["unit"] + "s", at.zone) if _is_last(match["which"]) else this


# Months


def _month(text: str) -> int:
    return int(text) if text.isdecimal() else [name[:3] for name in MONTHS].index(text[:3]) + 1


@_rule(
    rf"(?P<month>{MONTH}){_IN_YEAR}",
    rf"(?P<month>{MONTH})[-/](?P<year>{YEAR})",
    rf"(?P<month>\d\d?)/(?P<year>{YEAR}|{_NAMED_YEAR})",
    rf"(?P<year>{YEAR})-(?P<month>0\d|1[0-2])",
)
def _a_month(match: re.Match[str], at: Setting) -> Interval:
    return whole(datetime(_year(match["year"], at), _month(match["month"]), 1), "months")


@_rule(rf"(?P<month>{MONTH})", standing=Standing.LED, cycle=_YEARLY)
@_rule(rf"(?P<month>{any_of(month for month in MONTHS if month != 'may')})", cycle=_YEARLY)
def _the_latest_month(match: re.Match[str], at: Setting) -> Interval:
    month = _month(match["month"])
    return whole(datetime(at.latest.year - (month > at.latest.month), month, 1), "months")


@_rule(rf"(?P<which>this|last|this past) (?P<month>{any_of(MONTHS)})")
def _this_or_last_month(match: re.Match[str], at: Setting) -> Interval:
    month = _month(match["month"])
    return whole(datetime(at.wall.year - (match["which"] != "this" and month >= at.wall.month), month, 1), "months")


# Days

_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WRITTEN = (rf"(?P<month>{MONTH}) (?:the )?{_DAY}", rf"(?:the )?{_DAY} (?:of )?(?P<month>{MONTH})")
_UP_TO_31 = r"(?:0?[1-9]|[12]\d|3[01])"
NUMERIC_DATES = (
    rf"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.](?P<year>{YEAR})",
    rf"(?P<a>\d\d?)/(?P<b>\d\d?)(?:/|,? (?:of |in )?)(?P<year>{_NAMED_YEAR})",
    r"(?P<a>\d\d?)(?P<mark>[-/])(?P<b>\d\d?)(?P=mark)(?P<year>\d\d)",
    rf"(?P<a>{_UP_TO_31})/(?P<b>{_UP_TO_31})",
)


def _a_day(month: int, day: int, match: re.Match[str], at: Setting) -> datetime:
    """In the year that the match has, or else the latest such day."""
    if year := match.groupdict().get("year"):
        return datetime(_year(year, at), month, day)
    return _latest_of(((at.latest.year - back, month, day) for back in range(9)), at)  # 29 February may be 8 years back


def _latest_of(dates: Iterator[tuple[int, int, int]], at: Setting) -> datetime:
    for date in dates:
        with suppress(ValueError):
            if (day := datetime(*date)) <= at.latest:
                return day
    raise ValueError("no such day")


@_rule(rf"(?P<year>{YEAR})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)")
def _a_year_first_date(match: re.Match[str], at: Setting) -> Interval:
    return whole(_a_day(int(match["month"]), int(match["day"]), match, at), "days")


def could_be_swapped(match: re.Match[str]) -> bool:
    a, b = int(match["a"]), int(match["b"])
    return 0 < min(a, b) < max(a, b) <= 12


def day_in_words(month: str, day: str) -> str:
    return f"{int(day)} {calendar.month_name[int(month)]}"


@_rule(NUMERIC_DATES[-1], standing=Standing.CLOSING, cycle=_YEARLY)
@_rule(*NUMERIC_DATES[:-1])
def _a_numeric_date(match: re.Match[str], at: Setting) -> Interval:
    a, b = match["a"], match["b"]
    if could_be_swapped(match) and not at.month_first:
        raise UsageError(f"{match[0]} could be {day_in_words(a, b)} or {day_in_words(b, a)}; write it as YYYY-MM-DD")
    month, day = (a, b) if int(a) <= 12 else (b, a)
    return whole(_a_day(int(month), int(day), match, at), "days")


@_rule(*_WRITTEN, cycle=_YEARLY)
@_rule(*(written + _IN_YEAR for written in _WRITTEN), rf"{_DAY}[-/]?(?P<month>{MONTH})[-/]?(?P<year>{YEAR}|\d\d)")
def _a_written_date(match: re.Match[str], at: Setting) -> Interval:
    return whole(_a_day(*_month_and_day(f"{match['month']} {match['day']}"), match, at), "days")


@lru_cache(maxsize=1024)
def _month_and_day(written: str) -> tuple[int, int]:
    from dateparser.date import DateDataParser  # it takes a while to load

    # In a leap year, which has every day.
    found = DateDataParser(languages=["en"], settings={"STRICT_PARSING": True}).get_date_data(f"{written}, 2000")
    if found.date_obj is None:
        raise ValueError(written)
    return found.date_obj.month, found.date_obj.day


@_rule(rf"(?:the |day )?{_DAY} (?:day )?of (?P<which>{_WHICH}) month", r"(?P<which>this|last) month/(?P<day>\d\d?)")
def _a_day_of_this_or_last_month(match: re.Match[str], at: Setting) -> Interval:
    month = at.wall - relativedelta(months=_is_last(match["which"]))
    return whole(month.replace(day=int(match["day"])), "days")


@_rule(rf"the (?P<day>{_UP_TO_31})(?:st|nd|rd|th)", standing=Standing.CLOSING, cycle=_MONTHLY)
def _a_day_of_the_month(match: re.Match[str], at: Setting) -> Interval:
    months = (at.latest - relativedelta(months=back) for back in range(3))
    return whole(_latest_of(((month.year, month.month, int(match["day"])) for month in months), at), "days")


def _weekday(name: str, which: str | None, at: Setting) -> datetime:
    wall = at.wall if which else at.latest
    back = (wall.weekday() - WEEKDAYS.index(name)) % 7 or (7 if which in ("last", "this past") else 0)
    return start_of(wall - timedelta(days=back), "days")


@_rule(rf"(?P<day>{any_of(WEEKDAYS)})", cycle=_WEEKLY)
@_rule(rf"(?P<which>this|last|this past) (?P<day>{any_of(WEEKDAYS)})")
def _a_weekday(match: re.Match[str], at: Setting) -> Interval:
    return whole(_weekday(match["day"], match.groupdict().get("which"), at), "days", at.zone)


@_rule(r"(?:the )?weekend", standing=Standing.LED)
@_rule(r"(?P<which>this|last|this past|the past) weekend")
def _a_weekend(match: re.Match[str], at: Setting) -> Interval:
    is_over = match.groupdict().get("which", "this") != "this"
    first = _weekday("sunday", "last", at) - _DAILY if is_over else _weekday("saturday", "this", at)
    return Interval(first, first + 2 * _DAILY - TICK, at.zone)


# Parts of a day


def _hours(day: datetime, hours: list[int], zone: tzinfo | None) -> Interval:
    first, last = (start_of(day, "days") + timedelta(hours=hour) for hour in hours)
    return Interval(first, last - TICK, zone)


def _at_most_a_day(interval: Interval) -> Interval:
    if interval.last - interval.first >= _DAILY:
        raise ValueError("not a day")
    return interval


@_rule(any_of(RULES["day_parts"]))
def _a_named_part(match: re.Match[str], at: Setting) -> Interval:
    return _hours(at.wall, RULES["day_parts"][match[0]], at.zone)


@_rule("am", standing=Standing.MARKED)
def _this_morning(match: re.Match[str], at: Setting) -> Interval:
    return _hours(at.wall, TIMES["parts_of_a_day"]["am"], at.zone)


_PART = rf"(?P<part>{any_of(TIMES['parts_of_a_day'])})"


@_rule(rf"(?P<of>.+) {_PART}", rf"(?:the )?{_PART} of (?P<of>.+)")
def _a_part_of_a_day(match: re.Match[str], at: Setting) -> Interval:
    day = _at_most_a_day(_inner(match, at))
    return _hours(day.first, TIMES["parts_of_a_day"][match["part"]], day.zone)


# Clock times

_WITH_HALF = r"(?:0?[1-9]|1[0-2])(?::?[0-5]\d)? ?(?:am|pm)"
_EXACT = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?"
_SURE_CLOCK = rf"{_EXACT}|(?:[1-9]|1[0-2])[ap]|midnight|noon|0\d[0-5]\d"
_MILITARY = r"(?:[01]\d|2[0-3])[0-5]\d"
_HOUR = r"(?:[1-9]|1[0-2])(?: o'clock)?"
_CLOCK = rf"(?P<clock>{_WITH_HALF}|{_SURE_CLOCK}|{_MILITARY}|{_HOUR})"


def _times_of_day(clock: str) -> list[timedelta]:
    """Two for an hour that does not say which half of the day it is in."""
    if clock in ("midnight", "noon"):
        return [timedelta(hours=12 * (clock == "noon"))]
    parts = re.match(r"(\d\d??):?(\d\d)?(?!\d)[:\d ]*([ap])?", clock)
    assert parts
    hour, minutes = int(parts[1]), int(parts[2] or 0)
    halves = {"a": [0], "p": [12]}.get(parts[3], [] if parts[2] else [0, 12])
    return [timedelta(hours=one, minutes=minutes) for one in [hour % 12 + half for half in halves] or [hour]]


def _the_latest_time(clock: str, at: Setting) -> Interval:
    stamp = max(at.latest - (at.latest - start_of(at.latest, "days") - time) % _DAILY for time in _times_of_day(clock))
    return Interval(stamp, stamp, at.zone)


def as_clock(text: str) -> Point | None:
    """For where the words around it show that "6" or "1900" is a time of day."""
    if not re.fullmatch(rf"{_MILITARY}|{_HOUR}", text):
        return None
    cycle = _DAILY / len(_times_of_day(text))
    return Point(partial(_the_latest_time, text), Standing.MARKED, cycle, is_clock=True)


@_rule(_MILITARY, standing=Standing.CLOSING, cycle=_DAILY, is_clock=True)
@_rule(_SURE_CLOCK, standing=Standing.LED, cycle=_DAILY, is_clock=True)
@_rule(_WITH_HALF, cycle=_DAILY, is_clock=True)
def _a_clock_time(match: re.Match[str], at: Setting) -> Interval:
    return _the_latest_time(match[0], at)


@_rule(rf"(?P<of>.*[\d/]{{2}})(?:t|,? (?:at )?)(?P<clock>{_EXACT})")
def _a_stamp(match: re.Match[str], at: Setting) -> Interval:
    """Written so fully, it is copied from a record, and means that minute."""
    stamp = _a_time_of_a_day(match, at)
    return whole(stamp.first, "minutes", stamp.zone)


@_rule(rf"{_CLOCK} (?P<of>(?:this|last|yesterday) {_PART}|tonight)", standing=Standing.LED, is_clock=True)
@_rule(
    rf"(?P<clock>{_WITH_HALF}|{_SURE_CLOCK}),? (?:on )?(?P<of>.+)",
    rf"(?P<of>.+?),? (?:at )?(?P<clock>{_WITH_HALF}|{_SURE_CLOCK})",
    rf"(?P<of>.+?),? at (?P<clock>{_MILITARY})",
    rf"(?!{YEAR})(?P<clock>{_MILITARY}) (?:on )?(?P<of>.+)",
    is_clock=True,
)
def _a_time_of_a_day(match: re.Match[str], at: Setting) -> Interval:
    day = _at_most_a_day(_inner(match, at))
    midnight = start_of(day.first, "days")
    stamps = [midnight + later * _DAILY + time for later in (0, 1) for time in _times_of_day(match["clock"])]
    inside = [stamp for stamp in stamps if day.first <= stamp <= day.last]
    # Midnight on Tuesday could be either end of it.
    if len(inside) != 1 or (
        match["clock"] == "midnight" and inside == [midnight] and midnight.date() != at.wall.date()
    ):
        raise ValueError(match[0])
    return Interval(inside[0], inside[0], day.zone)


# Counted from now, or from the ends of another point

_AGO = rf"(?:this time )?(?P<length>{LENGTH}) (?:ago|back)"


def moment_ago(text: str, at: Setting) -> Interval | None:
    """Where "since 2 years ago" starts, though "2 years ago" alone is that whole year."""
    match = re.fullmatch(rf"(?:the (?:start|beginning) of )?{_AGO}", text)
    return Interval(moment := ago(match["length"], at.wall), moment, at.zone) if match else None


@_rule(_AGO)
def _some_time_ago(match: re.Match[str], at: Setting) -> Interval:
    return whole(ago(match["length"], at.wall), amount_of(match["length"])[1], at.zone)


@_rule(r"(?:the )?(?P<end>start|beginning|end) of (?P<of>.+)", standing=Standing.LED)
def _an_end(match: re.Match[str], at: Setting) -> Interval:
    """Its first or last day."""
    outer = _inner(match, at)
    day = whole(outer.last if match["end"] == "end" else outer.first, "days")
    return Interval(max(day.first, outer.first), min(day.last, outer.last), outer.zone)


@_rule(rf"(?:the )?(?P<end>1st|last|final) (?P<length>{LENGTH}|{TIME_UNIT}) of (?P<of>.+)")
def _the_first_or_last_stretch(match: re.Match[str], at: Setting) -> Interval:
    outer, length = _inner(match, at), length_of(match["length"])
    if match["end"] == "1st":
        return replace(outer, last=min(outer.last, outer.first + length - TICK))
    return replace(outer, first=max(outer.first, outer.last + TICK - length))
