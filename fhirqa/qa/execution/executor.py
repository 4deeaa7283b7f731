"""Runs a logical form over a chart."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text
from fhirqa.grammar.types import check, is_simple
from fhirqa.qa.execution.lengths import length_of
from fhirqa.qa.execution.measurements import parse_measure
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.execution.operators.combinations import as_result
from fhirqa.qa.execution.operators.selection import select
from fhirqa.qa.execution.operators.values import (
    Condition,
    Events,
    Length,
    Measure,
    Outcome,
    Pick,
    Scope,
    Wanted,
    Window,
)
from fhirqa.qa.execution.results import Result, Step, Verdict
from fhirqa.qa.execution.timeframes import interval_of
from fhirqa.qa.execution.truth import agreed
from fhirqa.records.model.chart import Event
from fhirqa.records.model.concept import code_of

CUI = re.compile(r"C?\d{7}")


def execute(form: Form, scope: Scope) -> Result:
    """Raises FormError for a form that cannot run, and NoAnswer where the chart gives no value."""
    check(form, SIGNATURES)
    if is_simple(form):
        raise FormError(
            "a simple form names no concept, so it cannot run; write λx.has_concept(x, ...) for lambda(concept)"
        )
    return as_result(evaluate(form, scope))


def records_of(form: Form, scope: Scope) -> Events:
    """The members of a λ, with those that cannot tell whether they belong."""
    found: Events = evaluate(form, scope)
    return found


def evaluate(form: Form, scope: Scope) -> Any:
    """Of a form that has been checked: a result, a record or a set."""
    if isinstance(form, Call) and OPERATORS[form.operator].yes_or_no:
        return _verdict(form, scope)
    return _apply(form, scope)


def _apply(form: Form, scope: Scope) -> Any:
    if isinstance(form, Lambda):
        return select(tuple(_condition(one, scope) for one in form.conditions), scope)
    assert isinstance(form, Call)
    operator = OPERATORS[form.operator]
    if operator.annotations[0] is Event:
        condition = _condition(form, scope)
        return _ask_about(evaluate(form.arguments[0], scope), condition)
    arguments = _arguments(form.arguments, operator.annotations, scope)
    return operator.function(*arguments, **({"scope": scope} if operator.takes_scope else {}))


def _verdict(form: Form, scope: Scope) -> Verdict:
    """A yes or no always has a value: false where there is no record, and None where the chart cannot tell."""
    try:
        verdict = as_result(_apply(form, scope))
    except NoAnswer as failure:
        if failure.reason is Reason.NO_RECORD:
            return Verdict(Step("no_record", *failure.about), (), False, is_from_silence=True)
        return Verdict(Step("cannot_tell"), failure.records, None, doubt=failure)
    if not isinstance(verdict, Verdict):
        raise FormError(f"either, both and negation take a yes or no, which {form} is not")
    return verdict


def _ask_about(pick: Pick, condition: Condition) -> Verdict:
    if (truth := agreed(*map(condition.test, pick.events))) is None:
        raise NoAnswer(Reason.UNTESTABLE, pick.events, pick, condition)
    return Verdict(Step("condition", pick, condition), pick.events, truth)


def _condition(call: Form, scope: Scope) -> Condition:
    assert isinstance(call, Call)
    operator = OPERATORS[call.operator]
    if combine := operator.combine:
        parts = tuple(_condition(one, scope) for one in call.arguments)
        is_subject = len(parts) > 1 and all(one.pool for one in parts)
        pool = partial(_joint_pool, parts) if is_subject else None
        return Condition(call.operator, parts, lambda event: combine(*(one.test(event) for one in parts)), scope, pool)
    arguments = _arguments(call.arguments[1:], operator.annotations[1:], scope)
    function = partial(operator.function, scope=scope) if operator.takes_scope else operator.function
    pool = partial(operator.pool, scope, *arguments) if operator.pool else None
    return Condition(operator.function.__name__, arguments, lambda event: function(event, *arguments), scope, pool)


def _joint_pool(subjects: tuple[Condition, ...]) -> Sequence[Event]:
    return sorted(dict.fromkeys(event for one in subjects if one.pool for event in one.pool()), key=lambda e: e.order)


def _arguments(forms: Sequence[Form], annotations: Sequence[object], scope: Scope) -> tuple[Any, ...]:
    return tuple(_argument(form, annotation, scope) for form, annotation in zip(forms, annotations, strict=False))


def _argument(form: Form, annotation: object, scope: Scope) -> Any:
    if isinstance(form, Call | Lambda):
        try:
            return _verdict(form, scope) if annotation is Verdict else evaluate(form, scope)
        except NoAnswer as failure:
            if annotation != Outcome:
                raise
            return failure
    if isinstance(form, Codes) or annotation is Wanted:
        return wanted_by(form, scope)
    if annotation is Window:
        return Window(form.text.strip(), interval_of(form.text, scope.now, scope.chart.patient.is_in_us))
    if annotation in (Length, Length | None):
        return Length(form.text, length_of(form.text))
    return Measure(form.text, parse_measure(form.text)) if annotation is Measure else form.text


def wanted_by(form: Codes | Name | Text, scope: Scope) -> Wanted:
    members = sorted(form.codes) if isinstance(form, Codes) else [form.text]
    codes: set[str] = set()
    for member in members:
        system, bar, code = (f"umls|{member}" if CUI.fullmatch(member) else member).partition("|")
        codes |= {code_of(system, code)} if bar else scope.link(member)
    if scope.is_whole:
        _check_systems(codes, scope)
    return Wanted(frozenset(codes), tuple(_name_of(member, scope) for member in members), scope.labels.get(form, ""))


def _name_of(code: str, scope: Scope) -> str:
    return next((concept.name for concept, _ in scope.index.by_code.get(code, ())), code.removeprefix("text|"))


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
        raise NoAnswer(Reason.NOT_CODED, (), *(system.rstrip("|") for system in systems))
