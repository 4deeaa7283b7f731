"""What operators take and give."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from fhirqa.qa import phrasing
from fhirqa.qa.answer import Abstention, Status
from fhirqa.records.chart import Event, Section
from fhirqa.records.quantity import Quantity
from fhirqa.records.time import Interval

Truth = bool | None  # None: the record cannot tell


@dataclass(frozen=True, slots=True)
class Scope:
    chart: Section  # as of now
    now: datetime
    link: Callable[[str], frozenset[str]]  # a phrase's codes in this chart
    label: str = ""  # what the question called its concept


@dataclass(frozen=True, slots=True)
class Wanted:
    """A concept argument."""

    codes: frozenset[str]
    label: str

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True, slots=True)
class Window:
    text: str
    interval: Interval

    def __str__(self) -> str:
        needs_article = self.text.lower().startswith(("past ", "previous ")) or self.text[0].isdigit()
        return f"in {'' if self.text[0].isdigit() else 'the '}{self.text}" if needs_article else self.text


@dataclass(frozen=True, slots=True)
class Measure:
    text: str
    quantities: tuple[Quantity, ...]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Events:
    """A set of records, oldest first."""

    sure: tuple[Event, ...]
    unsure: tuple[tuple[Event, str], ...]  # each with the condition that it cannot be tested on
    passed_over: tuple[Event, ...]  # the right concept, but a condition failed
    subject: str
    conditions: tuple[str, ...]
    exceptions: tuple[Event, ...] = ()  # passed over for the last condition alone
    asked: str = ""  # the subject in the question's words

    @property
    def label(self) -> str:
        return self.subject + self.qualified

    @property
    def qualified(self) -> str:
        """The conditions, as they follow "record" or "records"."""
        text = "".join(f" {condition}" for condition in self.conditions)
        return text if len(self.sure) == 1 else text.replace("that is ", "that are ").replace("that has ", "that have ")

    def complete(self) -> tuple[Event, ...]:
        """For answers that every record affects."""
        if self.unsure:
            raise self.undecided()
        return self.sure

    def some(self) -> tuple[Event, ...]:
        if not self.complete():
            raise Abstention(Status.NOT_FOUND, self.no_record())
        return self.sure

    def undecided(self) -> Abstention:
        event, condition = self.unsure[-1]
        text = f"The chart does not say whether this is {condition}: {phrasing.describe(event)}."
        return Abstention(Status.AMBIGUOUS, text, tuple(event for event, _ in reversed(self.unsure)))

    def no_record(self) -> str:
        if not self.passed_over:
            return f"No record of {self.subject}."
        which = f"The latest of {len(self.passed_over)} records" if len(self.passed_over) > 1 else "The only record"
        wanted = " ".join((self.asked or self.subject, *self.conditions))
        return f"No record of {wanted}. {which}: {phrasing.describe(self.passed_over[-1])}."


@dataclass(frozen=True, slots=True)
class Pick:
    """The record that a selector chose, and after it any that tie."""

    events: tuple[Event, ...]
    among: Events
    adjective: str
    bound: str | None = None  # the true extreme may lie beyond the value, on this side

    @property
    def event(self) -> Event:
        return self.events[0]

    @property
    def aside(self) -> str:
        """ " (the latest of 3 records in 2020)", so that a reader knows that there are others."""
        conditions = self.among.qualified
        if len(self.among.sure) == 1:
            return f", the only record{conditions}" if conditions else ""
        return f", the {self.adjective} of {len(self.among.sure)} records{conditions}"
