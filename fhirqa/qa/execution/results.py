"""What operators give, other than records. A result keeps its evidence and how it was reached, and no words."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any

from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.truth import Truth
from fhirqa.records.model.chart import Event, Value
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

DAYS_IN = {"minutes": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}


class Step:
    """What was done, and to which values."""

    __slots__ = ("inputs", "name")

    def __init__(self, name: str, *inputs: Any) -> None:
        self.name, self.inputs = name, inputs


@dataclass(frozen=True, eq=False)
class Result:
    step: Step
    records: tuple[Event, ...]  # the deciding one first


@dataclass(frozen=True, eq=False)
class Number(Result):
    quantity: Quantity
    _: KW_ONLY
    is_count: bool = False
    is_difference: bool = False  # converts by the size of its unit alone: 2 °C more is 3.6 °F more


@dataclass(frozen=True, eq=False)
class Duration(Result):
    days: float  # the least that it can be
    most_days: float  # more than `days` where a date is partial
    unit: str
    _: KW_ONLY
    start: datetime | None = None  # where months and years can be counted by the calendar
    is_by_date: bool = False  # an end has no time of day
    is_difference: bool = False

    @property
    def quantity(self) -> Quantity:
        length = round(float(self.days / DAYS_IN[self.unit]), 4)
        comparator = ">=" if self.most_days > self.days else None
        return Quantity(int(length) if length.is_integer() else length, self.unit, comparator=comparator)


@dataclass(frozen=True, eq=False)
class Time(Result):
    moment: Moment


@dataclass(frozen=True, eq=False)
class Texts(Result):
    """One text or several. A record stands for its name."""

    texts: tuple[str | Event, ...]


@dataclass(frozen=True, slots=True)
class Entry:
    record: Event
    value: Value | None  # None: the record has only its name
    owner: Event | None = None  # the organism of a susceptibility


@dataclass(frozen=True, eq=False)
class Listing(Result):
    entries: tuple[Entry, ...]
    is_trend: bool = False


@dataclass(frozen=True, eq=False)
class Several(Result):
    """The answers to the parts of a question."""

    parts: tuple[Result | NoAnswer, ...]


@dataclass(frozen=True, eq=False)
class Verdict(Result):
    truth: Truth
    _: KW_ONLY
    is_from_silence: bool = False  # it rests on there being no record
    doubt: NoAnswer | None = None  # why the truth is None
