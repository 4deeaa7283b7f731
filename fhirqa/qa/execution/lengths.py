"""Lengths of time, and the arithmetic of the calendar."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from dateutil.relativedelta import relativedelta

from fhirqa.errors import UsageError
from fhirqa.qa.execution.wording import RULES, TIME_UNIT, TIME_UNITS, any_of, plain
from fhirqa.records.model.time import TICK, Interval

_MULTIPLES = {"decades": ("years", 10), "fortnights": ("weeks", 2)}
_COUNT = rf"(?:\d+(?:\.\d+)?|{any_of(RULES['numbers'])}(?=[\s-]))"


def amount_of(text: str) -> tuple[float, str]:
    """The count and the plural unit that the text ends with. A unit alone is one of it."""
    match = re.search(rf"(?:\b({_COUNT})[\s-]*|\b)({TIME_UNIT})$", text)
    if not match:
        raise ValueError(text)
    count = float(RULES["numbers"].get(match[1]) or match[1] or 1)
    unit, factor = _MULTIPLES.get(TIME_UNITS[match[2]], (TIME_UNITS[match[2]], 1))
    return count * factor, unit


@lru_cache(maxsize=256)
def length_of(text: str) -> relativedelta:
    """Of "2 days" and the like."""
    try:
        length = _length(*amount_of(plain(text)))
        datetime(1800, 1, 1) - length  # no chart is so long that this overflows
    except (ValueError, OverflowError):
        raise UsageError(f"cannot read the length of time {text!r}; write one such as '2 days'") from None
    return length


def _length(count: float, unit: str) -> relativedelta:
    if unit not in ("months", "years"):
        return relativedelta() + timedelta(**{unit: count})
    months = count * (12 if unit == "years" else 1)
    return relativedelta(months=int(months), days=round(months % 1 * 30))


def ago(amount: str, wall: datetime) -> datetime:
    """For a day or more, the start of that day, so that a record with only a date is in or out."""
    count, unit = amount_of(amount)
    length = _length(count, unit)
    if length.years > wall.year - 2:
        return datetime.min
    return wall - length if unit in ("minutes", "hours") else start_of(wall - length, "days")


def start_of(wall: datetime, unit: str) -> datetime:
    day = wall.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "minutes": wall.replace(second=0, microsecond=0),
        "hours": wall.replace(minute=0, second=0, microsecond=0),
        "days": day,
        "weeks": day - timedelta(days=day.weekday()),
        "months": day.replace(day=1),
        "quarters": day.replace(month=day.month - (day.month - 1) % 3, day=1),
        "years": day.replace(month=1, day=1),
    }[unit]


def whole(wall: datetime, unit: str, zone: tzinfo | None = None) -> Interval:
    """The day, month or other unit that holds this time. A month or more is of the calendar, and has no zone."""
    first = start_of(wall, unit)
    length = _length(3, "months") if unit == "quarters" else _length(1, unit)
    return Interval(first, first + length - TICK, None if unit in ("months", "quarters", "years") else zone)
