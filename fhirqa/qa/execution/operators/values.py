"""What operators take and give."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain

from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event, Kind, Section
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Interval

Truth = bool | None  # None: the record cannot tell


def any_true(*truths: Truth) -> Truth:
    return True if True in truths else None if None in truths else False


def opposite(truth: Truth) -> Truth:
    return None if truth is None else not truth


def all_true(*truths: Truth) -> Truth:
    return opposite(any_true(*map(opposite, truths)))


@dataclass(frozen=True, eq=False)
class Index:
    """A chart as of now, with what is slow to find in a large one."""

    chart: Section

    @cached_property
    def groups(self) -> dict[tuple[Kind, Concept, tuple[Concept, ...]], list[Event]]:
        """The events that are about the same thing."""
        groups = defaultdict(list)
        for event in self.chart.events:
            groups[event.kind, event.concept, event.categories].append(event)
        return dict(groups)

    @cached_property
    def places(self) -> dict[Event, int]:
        return {event: place for place, event in enumerate(self.chart.events)}

    @cached_property
    def by_code(self) -> dict[str, list[tuple[Concept, list[Event]]]]:
        """The groups that have a code, each with its concept that does."""
        found = defaultdict(list)
        for own in self.groups.values():
            for concept in own[0].concepts:
                for code in (*concept.codes, concept.text_code):
                    found[code].append((concept, own))
        return dict(found)

    def among(self, test: Callable[[Event], bool]) -> list[Event]:
        """In the chart's order. `test` may look only at an event's kind and concepts."""
        return self._in_order(own for own in self.groups.values() if test(own[0]))

    def with_codes(self, codes: frozenset[str]) -> list[Event]:
        return self._in_order({id(own): own for code in codes for _, own in self.by_code.get(code, ())}.values())

    def _in_order(self, groups: Iterable[list[Event]]) -> list[Event]:
        return sorted(chain.from_iterable(groups), key=self.places.__getitem__)

    @cached_property
    def stays(self) -> list[Event]:
        return [event for event in self.among(lambda one: one.kind is Kind.ENCOUNTER) if "admission" in event.flags]

    @cached_property
    def part_of(self) -> dict[str, str]:
        return {
            one.reference: one.encounter for one in self.among(lambda one: one.kind is Kind.ENCOUNTER) if one.encounter
        }

    @cached_property
    def routes(self) -> frozenset[str]:
        return frozenset(event.route.casefold() for event in self.chart.events)


@dataclass(frozen=True, slots=True)
class Scope:
    index: Index
    now: datetime
    link: Callable[[str], frozenset[str]]  # a phrase's codes in this chart
    label: str = ""  # what the question called its concept

    @property
    def chart(self) -> Section:
        return self.index.chart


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

    def __str__(self) -> str:
        return phrasing.STAYS.get(self.subject, self.subject) + self.qualified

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

    def __str__(self) -> str:
        """As a landmark."""
        event = self.event
        what = next(
            (f"the {name}" for flag, name in phrasing.STAYS.items() if flag in event.flags), phrasing.name(event)
        )
        days = dict.fromkeys(moment.date for moment in (event.time, event.end) if moment)
        return f"{what} ({' to '.join(days) or 'no date'})"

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
