"""Operators that hold a number against a limit or against another number."""

from dataclasses import replace

from dateutil.relativedelta import relativedelta

from fhirqa.errors import FormError
from fhirqa.qa.execution.amounts import amount, blood_pressure, converted, exceeds
from fhirqa.qa.execution.derived import Period
from fhirqa.qa.execution.lengths import length_of
from fhirqa.qa.execution.measurements import parse_measure
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.comparisons import equal_to, lies_beyond
from fhirqa.qa.execution.operators.durations import lasts_beyond
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Measure, Operand, Pick
from fhirqa.qa.execution.results import Duration, Listing, Number, Result, Step, Verdict
from fhirqa.qa.execution.truth import Truth, all_true
from fhirqa.records.model.chart import Event
from fhirqa.records.model.quantity import Quantity

Amount = Number | Duration


def _amount_in(event: Event, step: Step, bound: str | None = None) -> Number:
    if (number := amount(event)) is None:
        raise NoAnswer(Reason.NOT_STATED, (event,), "number")
    number = replace(number, comparator=number.comparator or bound)
    return Number(step, (event,), number, is_count=isinstance(event, Period) and event.is_count)


def _amount_of(operand: Operand) -> Amount:
    if isinstance(operand, Pick):
        return _amount_in(operand.unanimous(), Step("value", operand), operand.bound)
    if isinstance(operand, Number | Duration):
        return operand
    if isinstance(operand, Listing) and len(operand.records) == 1 and blood_pressure(operand.records[0]):
        return _amount_in(operand.records[0], operand.step)
    raise NoAnswer(Reason.NOT_A_NUMBER, operand.records, operand)


def pressure_in(number: Amount) -> Event | None:
    """The blood pressure whose systolic number this is."""
    is_read_off = number.step.name in ("value", "reading")
    return number.records[0] if is_read_off and blood_pressure(number.records[0]) else None


def analyte_of(result: Result) -> str:
    return result.records[0].concept.name if result.records else ""


def _limit_length(length: Duration, limit: str) -> relativedelta:
    return length_of(limit if limit[-1:].isalpha() else f"{limit} {length.unit}")


def _lies_beyond(number: Amount, limit: str, upward: bool, or_equal: bool) -> Truth:
    if isinstance(number, Duration):
        return lasts_beyond(number, _limit_length(number, limit), upward, or_equal)
    own, limits = number.quantity, parse_measure(limit)
    if pressure := pressure_in(number):
        return lies_beyond(pressure, Measure(limit, limits), upward, or_equal)
    bound: Quantity | None = limits[0]
    if limits[0].scale and not number.is_count:
        bound = converted(limits[0], own, analyte_of(number), number.is_difference)
    if bound is None or limits[1:]:
        raise NoAnswer(Reason.CANNOT_CONVERT, number.records, number, limits[0].unit or limit)
    if number.is_count or number.is_difference:  # neither is a temperature, whose scale a bare limit would imply
        own, bound = Quantity(own.value, comparator=own.comparator), Quantity(bound.value)
    return exceeds(own, bound, upward, "", or_equal)


def _against_limits(relation: str, number: Amount, truth: Truth, *limits: str) -> Verdict:
    if truth is None:
        raise NoAnswer(Reason.TOO_INEXACT, number.records, number)
    return Verdict(Step("limit", number, relation, limits), number.records, truth)


def _against(relation: str, operand: Operand, limit: str, upward: bool, or_equal: bool) -> Verdict:
    number = _amount_of(operand)
    return _against_limits(relation, number, _lies_beyond(number, limit, upward, or_equal), limit)


@operator(in_paper=())
def is_above(operand: Operand, limit: str) -> Verdict:
    return _against("is_above", operand, limit, upward=True, or_equal=False)


@operator(in_paper=())
def is_below(operand: Operand, limit: str) -> Verdict:
    return _against("is_below", operand, limit, upward=False, or_equal=False)


@operator(in_paper=())
def is_at_least(operand: Operand, limit: str) -> Verdict:
    return _against("is_at_least", operand, limit, upward=True, or_equal=True)


@operator(in_paper=())
def is_at_most(operand: Operand, limit: str) -> Verdict:
    return _against("is_at_most", operand, limit, upward=False, or_equal=True)


def _lies_between(number: Amount, low: str, high: str) -> Truth:
    return all_true(_lies_beyond(number, low, True, or_equal=True), _lies_beyond(number, high, False, or_equal=True))


@operator(in_paper=())
def is_between(operand: Operand, low: str, high: str) -> Verdict:
    number = _amount_of(operand)
    return _against_limits("is_between", number, _lies_between(number, low, high), low, high)


@operator(in_paper=())
def is_exactly(operand: Operand, limit: str) -> Verdict:
    number = _amount_of(operand)
    pressure = pressure_in(number)
    truth = (
        equal_to(pressure, Measure(limit, parse_measure(limit))) if pressure else _lies_between(number, limit, limit)
    )
    return _against_limits("is_exactly", number, truth, limit)


def _on_one_scale(first: Amount, second: Amount) -> tuple[Quantity, Quantity]:
    """Both in the unit of the second, or in days."""
    one, other = (
        Quantity(round(own.days, 9), "days", comparator=own.quantity.comparator)
        if isinstance(own, Duration)
        else own.quantity
        for own in (first, second)
    )
    if (moved := converted(one, other, analyte_of(first), first.is_difference)) is None:
        units = (one.unit or "no unit", other.unit or "no unit")
        raise NoAnswer(Reason.MIXED_UNITS, (*second.records, *first.records), choices=units)
    return moved, other


def _compared(relation: str, first: Operand, second: Operand) -> Verdict:
    numbers = _amount_of(first), _amount_of(second)
    one, other = _on_one_scale(*numbers)
    records, pressures = (*numbers[0].records, *numbers[1].records), list(filter(None, map(pressure_in, numbers)))
    if other.comparator and not one.comparator:
        one, other, upward = other, one, relation != "is_greater"
    else:
        upward = relation == "is_greater"
    if relation == "is_equal":
        truth = all_true(exceeds(one, other, True, "", or_equal=True), exceeds(one, other, False, "", or_equal=True))
        truth = truth and len({amount(pair[1]) for own in pressures if (pair := blood_pressure(own))}) < 2
    else:
        truth = exceeds(one, other, upward, "")
    if truth is None or other.comparator:
        raise NoAnswer(Reason.TOO_INEXACT, records, *numbers)
    return Verdict(Step("comparison", relation, *numbers), records, truth)


@operator(in_paper=())
def is_greater(first: Operand, second: Operand) -> Verdict:
    return _compared("is_greater", first, second)


@operator(in_paper=())
def is_less(first: Operand, second: Operand) -> Verdict:
    return _compared("is_less", first, second)


@operator(in_paper=())
def is_equal(first: Operand, second: Operand) -> Verdict:
    return _compared("is_equal", first, second)


def _subtracted(name: str, first: Amount, second: Amount) -> Amount:
    start, end = _on_one_scale(first, second)
    step, records = Step(name, first, second), (*second.records, *first.records)
    if start.comparator or end.comparator or pressure_in(first) or pressure_in(second):
        is_first = start.comparator or pressure_in(first)
        raise NoAnswer(Reason.NO_EXACT_NUMBER, (*first.records, *second.records) if is_first else records)
    gap = round(end.value - start.value, 6)
    if isinstance(second, Duration):
        return Duration(step, records, gap, gap, second.unit, is_by_date=second.is_by_date, is_difference=True)
    return Number(step, records, replace(end, value=gap), is_count=second.is_count, is_difference=True)


def change_between(earlier: Event, later: Event) -> Amount:
    return _subtracted("change", *(_amount_in(one, Step("reading")) for one in (earlier, later)))


@operator(in_paper=())
def difference(first: Operand, second: Operand) -> Result:
    """Of records, the later less the earlier. Of results, the second less the first."""
    if isinstance(first, Pick) and isinstance(second, Pick):
        return change_between(*sorted((first.unanimous(), second.unanimous()), key=lambda event: event.order))
    return _subtracted("change", _amount_of(first), _amount_of(second))


@operator(in_paper=())
def spread(first: Operand, second: Operand) -> Result:
    """The higher less the lower."""
    one, other = _amount_of(first), _amount_of(second)
    gap = _subtracted("spread", one, other)
    return _subtracted("spread", other, one) if gap.quantity.value < 0 else gap


@operator(in_paper=())
def fall(change: Operand) -> Result:
    """A change with its sign turned."""
    if not (isinstance(change, Number | Duration) and change.is_difference):
        raise FormError("fall takes a change, such as change(...) or difference(..., ...)")
    step = Step("fall", change)
    if isinstance(change, Duration):
        return replace(change, step=step, days=0 - change.days, most_days=0 - change.days)
    return replace(change, step=step, quantity=replace(change.quantity, value=0 - change.quantity.value))
