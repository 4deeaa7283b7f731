"""Time expressions: where they stand in a question, and which interval they mean at a given `now`."""

import calendar
import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache

from dateutil.relativedelta import relativedelta

from fhirqa.errors import UsageError
from fhirqa.qa.execution.wording import RULES, TIME_UNIT, TIME_UNITS, any_of
from fhirqa.records.model.time import STEPS, TICK, Interval, Moment

__all__ = [
    "AMOUNT",
    "RULES",
    "TIME_UNIT",
    "any_of",
    "find_timeframes",
    "interval_of",
    "length_of",
    "parse_now",
    "read_month_first",
]

_MULTIPLES = {"decades": ("years", 10), "fortnights": ("weeks", 2)}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

_COUNT = rf"(?:\d+(?:\.\d+)?|{any_of(RULES['numbers'])}(?=[\s-]))"
AMOUNT = rf"{_COUNT}[\s-]*{TIME_UNIT}\b"
_MONTH = any_of([*_MONTHS, *(month[:3] for month in _MONTHS), "sept"]) + r"\b\.?"
_YEAR = r"(?:19|2[0-2])\d\d(?!\d|\.\d|\s*(?:mg|mcg|ml|units?|iu|g)\b)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"(?:{_YEAR}[-/]\d\d?[-/]\d\d?|{_YEAR}-(?:0\d|1[0-2])(?!\d)|\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/{_YEAR}"
    rf"|{_MONTH}\s+{_DAY}\b(?:,?\s+{_YEAR})?|(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}(?:,?\s+{_YEAR})?"
    rf"|{_MONTH},?\s+(?:of\s+)?{_YEAR}|(?:(?:the\s+)?(?:calendar\s+)?year\s+(?:of\s+)?)?{_YEAR})"
)
_CLOCK = r"(?:\d\d?(?::\d\d)?\s*[ap]m|\d\d?:\d\d|midnight|noon)"
_THIS_OR_LAST = r"(?:this|last|(?:the\s+)?(?:current|present))"
_NAMED = (
    rf"(?:{any_of(RULES['day_parts'])}|{_THIS_OR_LAST}\s+(?:calendar\s+)?(?:year|month|week)"
    rf"|(?:(?:last|this)\s+)?{any_of(_WEEKDAYS)}|(?:last|this)\s+{any_of(_MONTHS)}|{AMOUNT}\s+(?:ago|back)|the\s+{_YEAR}'?s)"
)
# "04/last year" and "this month/02"
_SLASHED = r"\d\d?(?:/\d\d?)?/(?:this|last)\s+year|(?:this|last)\s+month/\d\d?"
_WHICH_YEAR = rf"(?:,?\s+(?:of\s+|in\s+)?(?:{_THIS_OR_LAST}|the\s+(?:last|previous|prior))\s+(?:calendar\s+)?year)"
_WHICH_MONTH = rf"(?:{_THIS_OR_LAST}|the\s+(?:last|previous|prior))\s+month"
_DAY_OF_MONTH = rf"(?:the\s+|day\s+)(\d\d?)(?:st|nd|rd|th)?\s+(?:day\s+)?of\s+({_WHICH_MONTH})"
_IN_A_YEAR = rf"(?:{_MONTH}\s+{_DAY}|(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}|{_MONTH}|\d\d?/\d\d?){_WHICH_YEAR}"
_STAMP = rf"{_YEAR}-\d\d-\d\d(?:t|,?\s+(?:at\s+)?)\d\d?:\d\d(?::\d\d)?(?!\s*[ap]m)"
_POINT = (
    rf"(?:{_STAMP}|{_SLASHED}|{_IN_A_YEAR}|{_DAY_OF_MONTH}|the\s+(?:previous|prior)\s+(?:calendar\s+)?(?:year|month)"
    rf"|this\s+time\s+(?:last\s+(?:year|month|week)|{AMOUNT}\s+ago)|{_NAMED}|{_DATE}|{_MONTH}|{_CLOCK})"
)
_RECENT = (
    rf"(?:past|last|previous|preceding|prior)\s+{AMOUNT}|last\s+decade"
    rf"|(?:the\s+(?:last|previous(?!\s+(?:year|month))|preceding)|past|this\s+past|(?<=in\s)last)\s+{TIME_UNIT}\b"
)
_ONWARD = (
    r"(?:on|onwards?|(?:going\s+)?forwards?|(?:or|and)\s+(?:later|after(?:wards?)?|beyond|onwards?)"
    r"|(?:up\s+)?(?:to|until|till|through)\s+(?:now|today|date|the\s+present|present))"
)
_SINCE = (
    r"(?:(?:in|for|over|during)\s+the\s+(?:time|period)\s+)?"
    r"(?:(?:ever\s+)?since(?:\s+back\s+in)?|(?:on|in)\s+or\s+after|(?:going|dating|looking)\s+back\s+(?:to|as\s+far\s+as)"
    r"|(?:starting|beginning)(?:\s+(?:in|from|on|with))?|(?:counting|looking)\s+from)"
)
_START_OF = r"(?:the\s+(?:start|beginning)\s+of\s+)?"
_SHAPES = {
    "between": rf"(?:between|from)\s+(?P<a>{_POINT})\s*(?:and|to|through|until|till|-|–)\s*(?P<b>{_POINT})",
    "years": rf"(?:(?:in|during|for|over|from)\s+)?(?P<a>{_YEAR})\s*(?:-|–|to|through)\s*(?P<b>{_YEAR})",
    "recent": rf"(?:(?:(?:looking\s+back\s+)?over|in|within|for|during|from|since|across|throughout|of)\s+)?"
    rf"(?:the\s+)?(?P<a>{_RECENT})",
    "within": rf"(?:within|during|in)\s+(?P<a>{AMOUNT})(?!\s+(?:of|ago|back|after|before))",
    "onward": rf"(?:(?:from|in|{_SINCE})\s+)?{_START_OF}(?P<a>{_POINT})\s+(?!on\s+\w){_ONWARD}",
    "since": rf"{_SINCE}\s+{_START_OF}(?P<a>{_POINT})",
    "to now": rf"between\s+{_START_OF}(?P<a>{_POINT})\s+and\s+(?:now|today|the\s+present)",
    "after": rf"(?:after|later\s+than)\s+(?P<a>{_POINT})",
    "before": rf"(?:before|prior\s+to|earlier\s+than)\s+(?P<a>{_POINT})",
    "until": rf"(?:up\s+to|up\s+until|until|till|through|as\s+of|on\s+or\s+before|by)"
    rf"\s+(?:the\s+end\s+of\s+)?(?P<a>{_POINT})",
    "in": rf"(?:back\s+[io]n|in|on|during|throughout|within|across|over|for|from|of)\s+"
    rf"(?:the\s+(?:whole|month|course)\s+of\s+)?(?!{_CLOCK})(?P<a>{_POINT})",
    "bare": rf"(?:at\s+(?={_STAMP}))?(?P<a>{_STAMP}|{_SLASHED}|{_IN_A_YEAR}|{_NAMED}|{_DATE}"
    rf"|{any_of(month for month in _MONTHS if month != 'may')})",
}
_NUMERIC = re.compile(r"(?<![\d/.-])(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_PATTERNS = {name: re.compile(rf"(?<![\w/.-]){shape}(?![\w/]|-\d)", re.IGNORECASE) for name, shape in _SHAPES.items()}


def find_timeframes(text: str) -> list[tuple[int, int]]:
    """The spans of the time expressions, without overlaps; the longest wins."""
    spans = [match.span() for pattern in _PATTERNS.values() for match in pattern.finditer(text)]
    chosen: list[tuple[int, int]] = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        if all(end <= first or start >= last for first, last in chosen):
            chosen.append((start, end))
    return sorted(chosen)


def interval_of(expression: str, now: datetime, month_first: bool = False) -> Interval:
    """Raises UsageError for an expression that cannot be read, or that could mean two things."""
    text = " ".join(expression.lower().split())
    text = _spelled_out(text, now)
    text = re.sub(_SLASHED, lambda match: _unslashed(match[0], now), text)
    text = _NUMERIC.sub(
        lambda match: f"{match[3]}-{match[1]}-{match[2]}" if month_first and int(match[1]) <= 12 else match[0], text
    )
    text = f"past {text}" if re.fullmatch(AMOUNT, text) else text
    for shape, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            try:
                return _interval(shape, match, now)
            except (ValueError, OverflowError):
                break
    raise UsageError(f"cannot read the time {expression!r}; write one such as 'in 2017' or 'past 2 years'")


def _spelled_out(text: str, now: datetime) -> str:
    """With one spelling for each way of counting from now."""

    def back(which: str) -> int:
        return 0 if re.search("this|current|present", which) else 1

    text = re.sub(_DAY_OF_MONTH, lambda one: f"{now - relativedelta(months=back(one[2])):%Y-%m}-{one[1]}", text)
    if re.search(_IN_A_YEAR, text):
        joint = "/" if re.search(rf"/\d+{_WHICH_YEAR}", text) else " "
        text = re.sub(_WHICH_YEAR, lambda one: f"{joint}{now.year - back(one[0])}", text)
    text = re.sub(r"this time last (\w+)", r"1 \1 ago", text).replace("this time ", "")
    text = re.sub(r"(?:the )?(?:current|present)(?= (?:calendar|year|month|week))", "this", text)
    return re.sub(r"the (?:previous|prior) (?:calendar )?(year|month)", r"last calendar \1", text)


def _unslashed(text: str, now: datetime) -> str:
    back, numbers = "last" in text, re.findall(r"\d+", text)
    if "month" in text:
        return f"{now - relativedelta(months=back):%Y-%m}-{numbers[0]}"
    return "/".join([*numbers, str(now.year - back)])


def read_month_first(expression: str) -> str:
    """The date in it that could also be read with the day first, in words; or nothing."""
    for match in _NUMERIC.finditer(expression):
        if (
            int(match[1]) != int(match[2])
            and 0 < min(int(match[1]), int(match[2])) <= max(int(match[1]), int(match[2])) <= 12
        ):
            return f"{int(match[2])} {calendar.month_name[int(match[1])]} {match[3]}"
    return ""


def _interval(shape: str, match: re.Match[str], now: datetime) -> Interval:
    if shape in ("recent", "within"):
        return Interval(_ago(match["a"], now), zone=now.tzinfo)
    if shape in ("between", "years"):
        last = _point(match["b"], now)
        # "Between March and June 2020": the first month is the one before the second.
        anchor = last.last.replace(tzinfo=now.tzinfo) if re.fullmatch(rf"{_MONTH}(\s+{_DAY})?", match["a"]) else now
        first = _point(match["a"], anchor)
        return Interval(min(first.first, last.first), max(first.last, last.last), first.zone or last.zone)
    point = _point(match["a"], now)
    if shape in ("since", "onward", "to now", "after", "before") and re.search(r"ago|back", match["a"]):
        point = Interval(_ago(match["a"], now), _ago(match["a"], now), now.tzinfo)
    match shape:
        case "since" | "onward" | "to now":
            return Interval(point.first, zone=point.zone)
        case "after":
            return Interval(point.last + TICK, zone=point.zone)
        case "before":
            return Interval(last=point.first - TICK, zone=point.zone)
        case "until":
            return Interval(last=point.last, zone=point.zone)
    return point


def _amount(text: str) -> tuple[float, str]:
    match = re.search(rf"(?:\b({_COUNT})[\s-]*|\b)({TIME_UNIT})\b(?:\s+(?:ago|back))?$", text)
    if not match:
        raise ValueError(text)
    count = float(RULES["numbers"].get(match[1]) or match[1] or 1)
    unit, factor = _MULTIPLES.get(TIME_UNITS[match[2]], (TIME_UNITS[match[2]], 1))
    return count * factor, unit


@lru_cache(maxsize=256)
def length_of(text: str) -> relativedelta:
    """Of "2 days" and the like."""
    try:
        count, unit = _amount(" ".join(text.lower().split()))
        months = count * (12 if unit == "years" else unit == "months")
        length = _months(months)
        length += timedelta() if months else timedelta(**{unit: count})
        datetime(1800, 1, 1) - length  # no chart is so long that this overflows
    except (ValueError, OverflowError):
        raise UsageError(f"cannot read the length of time {text!r}; write one such as '2 days'") from None
    return length


def _months(count: float) -> relativedelta:
    return relativedelta(months=int(count), days=round(count % 1 * 30))


def _ago(text: str, now: datetime) -> datetime:
    """For spans of a month or more, the start of that day, so that a record with only a date is in or out."""
    count, unit = _amount(text)
    wall = now.replace(tzinfo=None)
    if unit in ("minutes", "hours"):
        return wall - timedelta(**{unit: count})
    if unit in ("days", "weeks"):
        return _start_of(wall - timedelta(**{unit: count}), "days")
    months = count * (12 if unit == "years" else 1)
    if months > 12 * (wall.year - 2):
        return datetime.min
    return _start_of(wall - _months(months), "days")


def _start_of(wall: datetime, unit: str) -> datetime:
    day = wall.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "minutes": wall.replace(second=0, microsecond=0),
        "hours": wall.replace(minute=0, second=0, microsecond=0),
        "days": day,
        "weeks": day - timedelta(days=day.weekday()),
        "months": day.replace(day=1),
        "years": day.replace(month=1, day=1),
    }[unit]


def _whole(wall: datetime, unit: str, now: datetime) -> Interval:
    first = _start_of(wall, unit)
    zone = None if unit in ("months", "years") else now.tzinfo
    return Interval(first, first + relativedelta(**{unit: 1}) - TICK, zone)  # type: ignore[arg-type]


def _point(text: str, now: datetime) -> Interval:
    wall = now.replace(tzinfo=None)
    if hours := RULES["day_parts"].get(text):
        first, last = (_start_of(wall, "days") + timedelta(hours=hour) for hour in hours)
        return Interval(first, last - TICK, now.tzinfo)
    if match := re.fullmatch(r"(this|last) (?:calendar )?(year|month|week)", text):
        this = _whole(wall, match[2] + "s", now)
        return this if match[1] == "this" else _whole(this.first - TICK, match[2] + "s", now)
    if re.fullmatch(_STAMP, text):
        year, month, day, hour, minute = map(int, re.findall(r"\d+", text)[:5])
        return Interval(first := datetime(year, month, day, hour, minute), first + timedelta(minutes=1) - TICK)
    if text.endswith(("ago", "back")):
        return _whole(_ago(text, now), _amount(text)[1], now)
    if match := re.fullmatch(r"the (\d{3})0'?s", text):
        return Interval(datetime(int(match[1]) * 10, 1, 1), datetime(int(match[1]) * 10 + 10, 1, 1) - TICK)
    if match := re.fullmatch(rf"(?:(?:the )?(?:calendar )?year (?:of )?)?({_YEAR})", text):
        return _whole(datetime(int(match[1]), 1, 1), "years", now)
    which, _, name = text.rpartition(" ")
    if name in _WEEKDAYS:
        days_back = (wall.weekday() - _WEEKDAYS.index(name)) % 7 or (7 if which == "last" else 0)
        return _whole(wall - timedelta(days=days_back), "days", now)
    if match := re.fullmatch(rf"(?:(this|last) )?({_MONTH})(?: (\d{{4}}))?", text):
        month = next(number for number, name in enumerate(_MONTHS, 1) if name[:3] == match[2][:3])
        to_come = month > wall.month or (month == wall.month and match[1] == "last")
        return _whole(datetime(int(match[3] or wall.year - (to_come and match[1] != "this")), month, 1), "months", now)
    return _written_date(text, now)


def _written_date(text: str, now: datetime) -> Interval:
    numeric = _NUMERIC.fullmatch(text)
    if numeric and int(numeric[1]) != int(numeric[2]) and max(int(numeric[1]), int(numeric[2])) <= 12:
        readings = " or ".join(f"{int(numeric[day])} {calendar.month_name[int(numeric[3 - day])]}" for day in (2, 1))
        raise UsageError(f"{text} could be {readings}; write it as YYYY-MM-DD")
    # The commonest spellings need no library, which takes a while to load.
    if plain := re.fullmatch(r"(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)", text) or re.fullmatch(
        r"(?P<month>\d\d?)/(?P<year>\d{4})", text
    ):
        first = datetime(**{"day": 1} | {key: int(number) for key, number in plain.groupdict().items()})  # type: ignore[arg-type]
        return Interval(first, first + STEPS["day" if "day" in plain.groupdict() else "month"] - TICK)
    stamp, period = _dateparse(text.removeprefix("the "), now.replace(tzinfo=None))
    if re.fullmatch(_CLOCK, text):
        return Interval(stamp, stamp, now.tzinfo)
    first = _start_of(stamp, period + "s")
    return Interval(first, first + STEPS["month" if period == "month" else "day"] - TICK)


@lru_cache(maxsize=1024)
def _dateparse(text: str, wall: datetime) -> tuple[datetime, str]:
    from dateparser.date import DateDataParser

    order = "YMD" if re.match(r"\d{4}", text) else "MDY"
    settings = {"RELATIVE_BASE": wall, "PREFER_DATES_FROM": "past", "PREFER_DAY_OF_MONTH": "first", "DATE_ORDER": order}
    found = DateDataParser(languages=["en"], settings=settings).get_date_data(text)
    if found.date_obj is None or (order == "YMD" and found.date_obj.month != int(re.split(r"\D", text)[1])):
        raise ValueError(text)
    return found.date_obj.replace(tzinfo=None), "month" if found.period == "month" else "day"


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
