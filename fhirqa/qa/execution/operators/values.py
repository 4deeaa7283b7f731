"""What operators take: the chart, sets of its records, and the literals of a form."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

from dateutil.relativedelta import relativedelta

from fhirqa.grammar.tree import Form
from fhirqa.qa.execution.amounts import reading
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.results import Result, Step
from fhirqa.qa.execution.truth import Truth
from fhirqa.records.model.chart import Event, Kind, Section
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Interval, Moment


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
    def arrivals(self) -> dict[Event, Moment | None]:
        """When each stay began, counting a visit that is part of it, such as one to the emergency department."""
        visits = [one for one in self.among(lambda one: one.kind is Kind.ENCOUNTER) if one.time and one.encounter]
        own = ([stay, *(one for one in visits if one.encounter == stay.reference)] for stay in self.stays if stay.time)
        return {parts[0]: min(parts, key=lambda one: one.order).time for parts in own}

    @cached_property
    def routes(self) -> frozenset[str]:
        return frozenset(event.route.casefold() for event in self.chart.events)

    @cached_property
    def discharge_orders(self) -> list[Event]:
        return [one for one in self.among(lambda one: one.kind is Kind.PRESCRIPTION) if "discharge" in one.flags]

    @cached_property
    def death(self) -> Event | None:
        return next((one for one in self.among(lambda one: one.kind is Kind.PERSON) if "death" in one.flags), None)


@dataclass(frozen=True, slots=True)
class Scope:
    index: Index
    now: datetime
    link: Callable[[str], frozenset[str]]  # a phrase's codes in this chart
    labels: Mapping[Form, str] = field(default_factory=dict)  # the question's words for each concept argument
    is_whole: bool = True  # or else the chart holds only the records that the form names

    @property
    def chart(self) -> Section:
        return self.index.chart


@dataclass(frozen=True, slots=True)
class Wanted:
    """A concept argument."""

    codes: frozenset[str]
    names: tuple[str, ...]
    asked: str  # in the question's words, if they are known


@dataclass(frozen=True, slots=True)
class Window:
    text: str
    interval: Interval


@dataclass(frozen=True, slots=True)
class Measure:
    text: str
    quantities: tuple[Quantity, ...]


@dataclass(frozen=True, slots=True)
class Length:
    text: str
    delta: relativedelta


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    """An operator with every argument but the record. The arguments of a connective are conditions."""

    name: str
    arguments: tuple[Any, ...]
    test: Callable[[Event], Truth]
    scope: Scope
    # A subject says what the records are, and can list those that it may hold of. Other conditions filter them.
    pool: Callable[[], Sequence[Event]] | None = None

    def leaves(self) -> Iterator["Condition"]:
        """Itself or, of a connective, the conditions that it joins, at any depth."""
        inner = [one for one in self.arguments if isinstance(one, Condition)]
        return chain.from_iterable(one.leaves() for one in inner) if inner else iter([self])


@dataclass(frozen=True, eq=False)
class Events:
    """A set of records, oldest first. It is made by a λ's `conditions`, or by a `step` from other sets."""

    sure: tuple[Event, ...]
    unsure: Mapping[Event, tuple[Condition, ...]] = field(default_factory=dict)  # with what it cannot be tested on
    passed_over: tuple[Event, ...] = ()  # the right subject, but a filter failed
    conditions: tuple[Condition, ...] = ()
    step: Step | None = None

    @cached_property
    def membership(self) -> dict[Event, Truth]:
        return {**dict.fromkeys(self.unsure), **dict.fromkeys(self.sure, True)}

    @property
    def members(self) -> Sequence[Event]:
        """The sure and the unsure."""
        return sorted(self.membership, key=lambda one: one.order) if self.unsure else self.sure

    @property
    def source(self) -> "Events | None":
        """The set that this one filters again."""
        return next((one.arguments[0] for one in self.conditions if one.name == "among"), None)

    @property
    def is_cut(self) -> bool:
        """Whether it is the first or last few of a set, or a part of those."""
        return self.step.name in ("first", "last") if self.step else self.source is not None and self.source.is_cut

    def complete(self) -> tuple[Event, ...]:
        """For answers that every record affects."""
        if self.unsure:
            raise self.undecided()
        return self.sure

    def some(self) -> tuple[Event, ...]:
        if not self.complete():
            raise NoAnswer(Reason.NO_RECORD, (), self)
        return self.sure

    def undecided(self) -> NoAnswer:
        return NoAnswer(Reason.UNSURE_MEMBER, tuple(self.unsure)[::-1], self)


@dataclass(frozen=True, slots=True)
class Pick:
    """The record that a selector chose, and after it any that tie."""

    events: tuple[Event, ...]
    among: Events
    selector: str
    argument: Any = None  # the selector's number or landmark, or the length that won
    bound: str | None = None  # the true extreme may lie beyond the value, on this side

    @property
    def event(self) -> Event:
        return self.events[0]

    @property
    def landmarks(self) -> tuple[Event, ...]:
        """The records that a condition counts from."""
        return self.events if self.selector == "each" else self.events[:1]

    def unanimous(self) -> Event:
        """The record, where those that tie with it say the same."""
        if self.selector not in ("max", "min") and len(set(map(reading, self.events))) > 1:
            raise NoAnswer(Reason.TIED, self.events, self)
        return self.event

    def moment(self) -> Moment:
        """When the record's fact happened or began. When it was written down does not stand in for that."""
        if self.event.time is None:
            raise self.lacks("date")
        if self.event.is_only_noted or {"no start", "admission"} <= self.event.flags:
            raise NoAnswer(Reason.DATE_UNKNOWN, self.events)
        return self.event.time

    def lacks(self, field: str) -> NoAnswer:
        return NoAnswer(Reason.NOT_STATED, self.events, field, self)


Operand = Result | Pick  # a record stands for its value
Anything = Result | Pick | Events  # and a set for its list
Outcome = Result | Pick | Events | NoAnswer
