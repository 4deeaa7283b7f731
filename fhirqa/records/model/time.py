"""Times as records give them (partial, with offsets) and as questions ask for them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal, Self

from dateutil.relativedelta import relativedelta

Precision = Literal["year", "month", "day", "time"]

_PARTIAL_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")
TICK = timedelta(microseconds=1)
STEPS: dict[Precision, relativedelta] = {
    "year": relativedelta(years=1),
    "month": relativedelta(months=1),
    "day": relativedelta(days=1),
    "time": relativedelta(microseconds=1),
}


@dataclass(frozen=True, slots=True)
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
        if match := _PARTIAL_DATE.fullmatch(text):
            year, month, day = match.groups()
            precision: Precision = "day" if day else "month" if month else "year"
            first = datetime(int(year), int(month or 1), int(day or 1))
            last = datetime.max if first.year == datetime.max.year else first + STEPS[precision] - TICK
            return cls(text, precision, first, last)
        # fromisoformat takes any separator, and would read the offset of 2020-01-01+02:00 as a time.
        if not _PARTIAL_DATE.fullmatch(text[:10]) or text[10:11] not in ("T", " "):
            raise ValueError(text)
        stamp = datetime.fromisoformat(re.sub(r"(T\d\d:\d\d):60", r"\1:59", text))  # FHIR allows leap seconds
        wall = stamp.replace(tzinfo=None)
        return cls(text, "time", wall, wall, stamp.utcoffset())

    @property
    def instant(self) -> float:
        """Seconds since the epoch, for ordering. A time with no offset is taken as UTC."""
        return self.first.replace(tzinfo=timezone(self.offset) if self.offset else UTC).timestamp()

    def bounds(self, zone: tzinfo | None) -> tuple[datetime, datetime]:
        """First and last on the clock of `zone`, or as recorded when there is no zone or no offset."""
        if zone is None or self.offset is None or not datetime.min.year < self.first.year < datetime.max.year:
            return self.first, self.last
        wall = self.first.replace(tzinfo=timezone(self.offset)).astimezone(zone).replace(tzinfo=None)
        return wall, wall

    def is_after(self, now: datetime) -> bool:
        return self.bounds(now.tzinfo)[0] > now.replace(tzinfo=None)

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
