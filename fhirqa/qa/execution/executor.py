"""Runs a logical form over a chart."""

import re
from dataclasses import dataclass, replace
from typing import Any

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text
from fhirqa.grammar.types import check, is_simple
from fhirqa.qa.answer import Abstention, Answer, Status
from fhirqa.qa.execution.measurements import parse_measure
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.execution.operators.aggregates import listing, yes_or_no
from fhirqa.qa.execution.operators.comparisons import amount
from fhirqa.qa.execution.operators.conditions import has_concept, kinds_named, of_kind
from fhirqa.qa.execution.operators.projections import value
from fhirqa.qa.execution.operators.registry import Operator
from fhirqa.qa.execution.operators.scopes import CLASSES, in_class
from fhirqa.qa.execution.operators.values import Events, Measure, Pick, Scope, Truth, Wanted, Window
from fhirqa.qa.execution.timeframes import interval_of
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import code_of

CUI = re.compile(r"C?\d{7}")


def execute(form: Form, scope: Scope) -> Answer:
    """Raises FormError for a form that cannot run, and Abstention where the chart gives no answer."""
    check(form, SIGNATURES)
    if is_simple(form):
        raise FormError(
            "a simple form names no concept, so it cannot run; write λx.has_concept(x, ...) for lambda(concept)"
        )
    result = _evaluate(form, scope)
    answer: Answer = (
        listing(result) if isinstance(result, Events) else value(result) if isinstance(result, Pick) else result
    )
    return answer


@dataclass(frozen=True, slots=True)
class _Bound:
    """An operator with every argument but the first."""

    operator: Operator
    arguments: tuple[Any, ...]
    keywords: dict[str, Scope]

    def __call__(self, first: Event | Events | Pick) -> Any:
        return self.operator.function(first, *self.arguments, **self.keywords)

    @property
    def says(self) -> str:
        return self.operator.says.format(*self.arguments)


def _bind(call: Call, scope: Scope) -> _Bound:
    operator = OPERATORS[call.operator]
    pairs = zip(call.arguments[1:], operator.annotations[1:], strict=False)
    arguments = tuple(_argument(argument, annotation, scope) for argument, annotation in pairs)
    return _Bound(operator, arguments, {"scope": scope} if operator.takes_scope else {})


def _argument(form: Form, annotation: object, scope: Scope) -> Any:
    if isinstance(form, Call | Lambda):
        return _evaluate(form, replace(scope, label=""))
    if isinstance(form, Codes) or annotation is Wanted:
        return _wanted(form, scope)
    if annotation is Window:
        return Window(form.text.strip(), interval_of(form.text, scope.now, scope.chart.patient.is_in_us))
    return Measure(form.text, parse_measure(form.text)) if annotation is Measure else form.text


def _wanted(form: Codes | Name | Text, scope: Scope) -> Wanted:
    members = sorted(form.codes) if isinstance(form, Codes) else [form.text]
    codes: set[str] = set()
    for member in members:
        system, bar, code = (f"umls|{member}" if CUI.fullmatch(member) else member).partition("|")
        codes |= {code_of(system, code)} if bar else scope.link(member)
    _check_systems(codes, scope)
    return Wanted(frozenset(codes), " or ".join(_name_of(member, scope) for member in members))


def _name_of(code: str, scope: Scope) -> str:
    names = (concept.name for concept, _ in scope.index.by_code.get(code, ()))
    return phrasing.plain(next(names, code))


def _check_systems(codes: set[str], scope: Scope) -> None:
    """A chart that is not coded in a system is silent about its codes, whatever the patient has."""
    systems = tuple(sorted({code.partition("|")[0] + "|" for code in codes}))
    if not systems or "text|" in systems:
        return
    coded = 0
    if not scope.index.by_code.keys().isdisjoint(codes):
        return
    for event in scope.chart.events:
        own = [code for concept in (*event.concepts, *event.clinicians) for code in concept.codes]
        if not codes.isdisjoint(own):
            return
        coded += any(code.startswith(systems) for code in own)
    # Other systems serve one kind of record. UMLS serves all, so a few of its codes prove nothing.
    if coded <= (len(scope.chart.events) / 2 if systems == ("umls|",) else 0):
        named = " or ".join(system.rstrip("|") for system in systems)
        raise Abstention(Status.UNSUPPORTED, f"This chart is not coded in {named}; name the concept in quotes instead.")


def _evaluate(form: Form, scope: Scope) -> Any:
    if isinstance(form, Lambda):
        return _select(form, scope)
    assert isinstance(form, Call)
    bound = _bind(form, scope)
    first = _evaluate(form.arguments[0], scope)
    return _decide(bound, first) if bound.operator.annotations[0] is Event else bound(first)


def _decide(condition: _Bound, pick: Pick) -> Answer:
    """A condition asked about one record."""
    truths: set[Truth] = {condition(event) for event in pick.events}
    told = phrasing.listed([phrasing.describe(event) for event in pick.events]) + pick.aside
    if truths not in ({True}, {False}):
        wondered = condition.says.removeprefix("that ") or "is a match"
        wondered = wondered if wondered.startswith(("is ", "has ")) else f"is {wondered}"
        raise Abstention(Status.AMBIGUOUS, f"The chart does not say whether this {wondered}: {told}.", pick.events)
    return yes_or_no(True in truths, f"{'Yes' if True in truths else 'No'}: {told}", pick.events)


def _pool(subjects: list[_Bound], scope: Scope) -> list[Event]:
    """The records that the first condition may hold of."""
    first = subjects[0] if subjects else None
    if first and first.operator.function is has_concept:
        return scope.index.with_codes(first.arguments[0].codes)
    if first and first.operator.function is of_kind:
        kinds = kinds_named(first.arguments[0])
        return scope.index.among(lambda one: one.kind in kinds)
    if first and first.operator.function is in_class:
        return scope.index.among(lambda one: one.kind in CLASSES.get(first.arguments[0], Kind))
    return list(scope.chart.events)


def _select(form: Lambda, scope: Scope) -> Events:
    conditions = [_bind(condition, scope) for condition in form.conditions if isinstance(condition, Call)]
    # Conditions without words say what the records are; the others filter them.
    subjects = [condition for condition in conditions if not condition.says]
    filters = [condition for condition in conditions if condition.says]
    pool = _pool(subjects, scope)
    doubts: dict[Event, str] = {}
    passed_over: list[Event] = []
    exceptions: list[Event] = []
    for condition in (*subjects, *filters):
        truths = list(map(condition, pool))
        says = re.sub(r"^that (is )?(has )?", "", condition.says) or "confirmed"
        doubts = {event: says for event, truth in zip(pool, truths, strict=True) if truth is None} | doubts
        exceptions = (
            [event for event, truth in zip(pool, truths, strict=True) if truth is False] if condition.says else []
        )
        passed_over += exceptions
        pool = [event for event, truth in zip(pool, truths, strict=True) if truth is not False]
    passed_over.sort(key=scope.index.places.__getitem__)
    sure, unsure = [one for one in pool if one not in doubts], [(one, doubts[one]) for one in pool if one in doubts]
    found = pool + passed_over
    _check_units(filters, found)
    wording = tuple(_with_unit(condition, found) for condition in filters)
    return Events(
        tuple(sure),
        tuple(unsure),
        tuple(passed_over),
        _subject(subjects, found, scope),
        wording,
        tuple(exceptions),
        scope.label,
    )


def _subject(subjects: list[_Bound], found: list[Event], scope: Scope) -> str:
    wanted = [argument for subject in subjects for argument in subject.arguments if isinstance(argument, Wanted)]
    names = (
        {phrasing.name(event) for event in {(one.concept, one.relative): one for one in found}.values()}
        if wanted
        else set()
    )
    if wanted:
        return names.pop() if len(names) == 1 else scope.label or phrasing.listed(sorted(names)) or str(wanted[0])
    return scope.label or " ".join(str(subject.arguments[0]).replace("_", " ") for subject in subjects) or "anything"


def _lacks_unit(condition: _Bound) -> bool:
    return any(isinstance(argument, Measure) and not argument.quantities[0].unit for argument in condition.arguments)


def _scales(events: list[Event]) -> dict[str, str]:
    """The units in use, but for temperatures, where the number shows which is meant."""
    numbers = (number for event in events if (number := amount(event)))
    return {number.scale.lower(): number.unit for number in numbers if number.scale not in ("Cel", "[degF]", "")}


def _check_units(filters: list[_Bound], events: list[Event]) -> None:
    for condition in filter(_lacks_unit, filters):
        numbers = {number.scale: (number, event) for event in events if (number := amount(event))}
        samples = [pair for scale, pair in numbers.items() if scale.lower() in _scales(events)]
        for number, event in samples[1:]:
            same = number.in_unit_of(samples[0][0], event.concept.name)
            if same is None or same.value != number.value:
                units = tuple(_scales(events).values())
                text = f"{phrasing.name(event)} is in {' and '.join(units)}; give {condition.arguments[0]} a unit."
                raise Abstention(Status.AMBIGUOUS, text, choices=units)


def _with_unit(condition: _Bound, events: list[Event]) -> str:
    """A bare number was read in the records' unit, and the answer says so."""
    units = list(_scales(events).values()) if _lacks_unit(condition) else []
    return f"{condition.says} {units[0]}" if units else condition.says
