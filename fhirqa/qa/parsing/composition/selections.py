"""From a query to the records that it is about: a set, or one chosen from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.execution.operators.scopes import ROUTES
from fhirqa.qa.parsing.composition.queries import LANDMARKS, ORDERS, Misfit, Query
from fhirqa.qa.parsing.concepts.subjects import Subject, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import EXTREMES, OPERATOR_OF, SLICES
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

_Form = TypeVar("_Form", bound=Form)


def call(operator: str, *arguments: Form) -> Call:
    return Call(operator, arguments)


def joined(operator: str, forms: Sequence[_Form]) -> _Form | Call:
    """With an operator that takes two."""
    return forms[0] if len(forms) == 1 else call(operator, joined(operator, forms[:-1]), forms[-1])


def records_where(*conditions: Call) -> Lambda:
    return Lambda(X.text, conditions)


def asked_of(condition: Call, record: Form) -> Call:
    """A condition on x as a yes or no about one record."""
    if condition.arguments[0] == X:
        return call(condition.operator, record, *condition.arguments[1:])
    return call(condition.operator, *(asked_of(one, record) for one in condition.arguments if isinstance(one, Call)))


def number_in(mark: Mark) -> Name:
    if not (number := whole_number(mark.text)):
        raise Misfit(mark)
    return Name(str(number))


@dataclass(frozen=True, slots=True)
class Condition:
    call: Call
    place: int  # of its first word
    is_of_value: bool = False  # and not of when or where


@dataclass(frozen=True)
class Selection:
    """A query whose subject is linked and whose conditions are built."""

    query: Query
    subject: Subject
    conditions: tuple[Condition, ...]
    source: Form | None = None  # a set that stands for the subject: a union, or a set of periods
    closest: Call | None = None  # the selector, without its set

    @property
    def is_chosen(self) -> bool:
        return self.query.is_chosen

    @property
    def is_scoped(self) -> bool:
        return (
            self.query.has("date", "length")
            or bool(self.query.modified(LANDMARKS))
            or any(one.is_condition for one in self.query.groups)
        )

    @property
    def is_results(self) -> bool:
        return self.subject.kinds <= RESULTS

    def predicate(self, of_value: bool = False) -> Condition | None:
        """What the question says of its records, as against what says which they are: the last such condition."""
        head = self.query.head
        said = [one for one in self.conditions if not head or one.place > head.first]
        valued = [one for one in said if one.is_of_value] or [one for one in self.conditions if one.is_of_value]
        return max(valued or ([] if of_value else said), key=lambda one: one.place, default=None)

    def without(self, condition: Condition) -> "Selection":
        return replace(self, conditions=tuple(one for one in self.conditions if one is not condition))

    def where(self, *conditions: Call) -> "Selection":
        new = (Condition(one, -1) for one in conditions if all(one != own.call for own in self.conditions))
        return replace(self, conditions=(*self.conditions, *new))

    def records(self, tested: Condition | None = None) -> Form:
        """`tested` is the last condition, and applies after "the last three" are taken."""
        inner = [one.call for one in sorted(self.conditions, key=lambda one: one.is_of_value) if one is not tested]
        last = [tested.call] if tested else []
        own = [call("among", X, self.source)] if self.source else list(self.subject.conditions)
        if not (slices := self.query.of(SLICES)):
            return self.source if self.source and not inner + last else records_where(*own, *inner, *last)
        some: Form = records_where(*own, *inner)
        for mark in reversed(slices):  # "the first 2 of the last 5"
            some = call(OPERATOR_OF[mark.role], some, number_in(mark))
        return records_where(call("among", X, some), *last) if last else some

    def record(self, default: str = "latest") -> Call:
        records, query = self.records(), self.query
        orders, extremes = query.of(ORDERS), query.of(EXTREMES)
        if len({one.role for one in extremes}) > 1 or (self.closest and (orders or extremes)):
            raise Misfit(*orders, *extremes)
        if self.closest:
            return call(self.closest.operator, records, *self.closest.arguments)
        return self._extreme(records, extremes) if extremes else self._by_order(records, default)

    def _extreme(self, records: Form, extremes: list[Mark]) -> Call:
        if others := self.query.of(ORDERS - {"first", "last"}):
            raise Misfit(*others, *extremes)
        name = OPERATOR_OF[extremes[0].role]
        if self.subject.kinds == {Kind.ENCOUNTER} or self.query.has("how_long"):
            name = {"max": "longest", "min": "shortest"}.get(name, name)
        return call(f"first_{name}" if self.query.has("first") and name in ("max", "min") else name, records)

    def _by_order(self, records: Form, default: str) -> Call:
        query = self.query
        if numbered := query.of("nth", "nth_last"):
            return call("nth_last" if query.has("last") else numbered[0].role, records, number_in(numbered[0]))
        if query.has("previous"):
            if self.subject.within in ("admission", "icu"):
                return call("latest", self.where(call("is_healed", X)).records())
            return call("nth_last", records, Name("2"))
        if query.has("next") and not query.modified("after", "since"):
            raise Misfit(*query.of(ORDERS))
        return call("latest" if query.has("last") else "earliest" if query.has(ORDERS, "arrival") else default, records)

    def beginning(self) -> str:
        """The selector for when it happened, where no word says which record."""
        subject, starts = self.subject, self.query.of("start")
        # A lasting disease that is coded again at each visit began with the first, as does a series of doses.
        is_unbroken = all(one.kind is Kind.CONDITION and one.current is not False for one in subject.records)
        if subject.kinds == {Kind.CONDITION}:
            is_begun = bool(starts) and is_unbroken
            return "earliest" if (subject.is_chronic and is_unbroken) or is_begun else "latest"
        is_course = subject.kinds <= MEDICATIONS or any(has_word(one.text, "beginnings") for one in starts)
        return "earliest" if starts and is_course and Kind.ENCOUNTER not in subject.kinds else "latest"

    def window_operator(self, is_about_the_start: bool) -> str:
        """Whether a time takes in the records that began in it, ended in it, or went on in it."""
        subject, query = self.subject, self.query
        if query.has("end", "discharge"):
            return "ended_within"
        if query.has("discharged_to"):
            return "active_during"
        is_begun = is_about_the_start or query.has("start", "prescribed", "any_order", "first", "last")
        if is_begun or subject.is_flow or subject.kinds & RESULTS or (subject.thing and not subject.records):
            return "time_within"
        if subject.within == "ward":
            return "active_during"
        # A stroke is seldom closed in a chart, yet nobody "had a stroke" in each year since.
        goes_on = (
            subject.kinds <= MEDICATIONS | LASTING - {Kind.CONDITION, Kind.DEVICE, Kind.GOAL} or subject.is_chronic
        )
        have_ended = bool(subject.records) and all(one.end for one in subject.records)
        return "active_during" if goes_on or have_ended else "time_within"


def route_in(mark: Mark, in_chart: frozenset[str]) -> Text:
    """The route's own name, without "via the" and "route"."""
    said = [word for word in mark.plain.replace("-", " ").split() if not has_word(word, "around_a_route")]
    is_a_route = has_word(mark.text, ("route",)) or not {*said, " ".join(said)}.isdisjoint({*ROUTES, *in_chart})
    if not said or not is_a_route:
        raise Misfit(mark)
    return Text(" ".join(said))
