"""Why a form has no value."""

from enum import Enum, auto
from typing import Any

from fhirqa.records.model.chart import Event


class Reason(Enum):
    """Each comment lists what a `NoAnswer` of that reason is `about`."""

    NO_RECORD = auto()  # the empty set
    NOT_STATED = auto()  # the name of the field, and the pick if there is one
    NO_PART = auto()  # the failures of both parts
    ONLY_ORDERED = auto()
    ONE_READING = auto()
    TOO_FEW = auto()  # the set, the selector, the number wanted and the number of times that there are

    UNSURE_MEMBER = auto()  # the set
    UNTESTABLE = auto()  # the pick and the condition
    TIED = auto()  # the pick
    SEVERAL_DATES = auto()  # the set
    MIXED_UNITS = auto()
    BARE_NUMBER = auto()  # the measure
    NO_EXACT_NUMBER = auto()
    TOO_INEXACT = auto()  # what was compared
    ORDER_UNKNOWN = auto()
    LENGTH_UNKNOWN = auto()
    PERIOD_UNKNOWN = auto()  # day, month or year
    COURSE_UNKNOWN = auto()
    DATE_UNKNOWN = auto()

    NOT_A_NUMBER = auto()  # the result
    CANNOT_CONVERT = auto()  # the result and the unit
    NOT_CODED = auto()  # the code systems

    @property
    def finds_nothing(self) -> bool:
        """The chart lacks what was asked for, as against leaving it in doubt."""
        return self in _LACKS


_LACKS = {Reason.NO_RECORD, Reason.NOT_STATED, Reason.NO_PART, Reason.ONLY_ORDERED, Reason.ONE_READING, Reason.TOO_FEW}


class NoAnswer(Exception):
    """Raised where any value would be a guess. `records` show why, the most telling first."""

    def __init__(
        self, reason: Reason, records: tuple[Event, ...] = (), *about: Any, choices: tuple[str, ...] = ()
    ) -> None:
        super().__init__(reason.name)
        self.reason, self.records, self.about, self.choices = reason, records, about, choices
