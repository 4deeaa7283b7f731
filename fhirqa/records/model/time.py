"""Times as records give them (partial, with offsets) and as questions ask for them."""

import re
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime, timedelta, timezone, tzinfo
from typing import Literal, Self

from dateutil.relativedelta import relativedelta

from fhirqa.records.model.values import immutable

Precision = Literal["year", "month", "day", "time"]

_PARTIAL_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")
_DAY_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]")
_LEAP_SECOND = re.compile(r"(T\d\d:\d\d):60")  # FHIR allows them
_EPOCH = datetime(1970, 1, 1)
TICK = timedelta(microseconds=1)
STEPS: dict[Precision, relativedelta] = {
    "year": relativedelta(years=1),
    "month": relativedelta(months=1),
    "day": relativedelta(days=1),
    "time": relativedelta(microseconds=1),
}


@immutable()
class Moment:
    """A recorded time. `first` and `last` bound it on the recorder's wall clock: "2015" is a whole year."""

    text: str
    precision: Precision
    first: datetime
    last: datetime
    offset: timedelta | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a FHIR date, dateTime or instant. Raises ValueError for anything else."""
        # fromisoformat takes any separator, and would read the offset of 2020-01-01+02:00 as a time.
        if _DAY_AND_TIME.match(text):
            stamp = datetime.fromisoformat(_LEAP_SECOND.sub(r"\1:59", text) if ":60" in text else text)
            wall = datetime.combine(stamp, stamp.time())  # quicker than `replace`
            return cls(text, "time", wall, wall, stamp.utcoffset())
        if not (match := _PARTIAL_DATE.fullmatch(text)):
            raise ValueError(text)
        year, month, day = match.groups()
        precision: Precision = "day" if day else "month" if month else "year"
        first = datetime(int(year), int(month or 1), int(day or 1))
        if first.year == datetime.max.year:
            return cls(text, precision, first, datetime.max)
        return cls(text, precision, first, first + (timedelta(1) if day else STEPS[precision]) - TICK)

    @property
    def instant(self) -> float:
        """Seconds since the epoch, for ordering. A time with no offset is taken as UTC."""
        return (self.first - _EPOCH - self.offset if self.offset else self.first - _EPOCH).total_seconds()

    def bounds(self, zone: tzinfo | None) -> tuple[datetime, datetime]:
        """First and last on the clock of `zone`, or as recorded when there is no zone or no offset."""
        if zone is None or self.offset is None or not MINYEAR < self.first.year < MAXYEAR:
            return self.first, self.last
        if isinstance(zone, timezone):
            wall = self.first + (zone.utcoffset(None) - self.offset)
        else:
            wall = self.first.replace(tzinfo=timezone(self.offset)).astimezone(zone).replace(tzinfo=None)
        return wall, wall

    def is_after(self, now: datetime) -> bool:
        return self.bounds(now.tzinfo)[0] > datetime.combine(now, now.time())

    @property
    def date(self) -> str:
        return self.text[:10]


@dataclass(frozen=True, slots=True)
class Interval:
    """A closed span of wall-clock time.

    Spans counted from now carry now's zone. Calendar spans carry none, so that "on 1 April" finds what
    was recorded as 1 April, whatever the recorder's offset.
    """

    first: datetime = datetime.min
    last: datetime = datetime.max
    zone: tzinfo | None = None

    def contains(self, moment: Moment) -> bool | None:
        """None when a partial date lies partly inside."""
        first, last = moment.bounds(self.zone)
        if last < self.first or first > self.last:
            return False
        return True if self.first <= first and last <= self.last else None
