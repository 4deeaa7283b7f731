"""Operators that join sets or results, and that give a result in another unit."""

from dataclasses import replace

from fhirqa.qa.execution.amounts import converted
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.aggregates import listing
from fhirqa.qa.execution.operators.arithmetic import analyte_of
from fhirqa.qa.execution.operators.durations import in_time_unit
from fhirqa.qa.execution.operators.projections import value
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Anything, Events, Outcome, Pick
from fhirqa.qa.execution.results import DAYS_IN, Duration, Listing, Number, Result, Several, Step, Verdict
from fhirqa.qa.execution.truth import Truth, all_true, any_true, opposite
from fhirqa.records.model.chart import Event
from fhirqa.records.model.quantity import Quantity


def as_result(given: Anything) -> Result:
    """A set stands for its list, and a record for its value. Raises the doubt of a yes or no that has one."""
    if isinstance(given, Verdict) and given.doubt:
        raise given.doubt
    return listing(given) if isinstance(given, Events) else value(given) if isinstance(given, Pick) else given


def _joined(truth: Truth, *sides: Verdict) -> Verdict:
    deciding = [one for one in sides if one.truth is truth]
    records = tuple(record for one in deciding for record in one.records)
    is_from_silence = all(one.is_from_silence for one in deciding)
    return Verdict(Step("joined", *deciding), records, truth, is_from_silence=is_from_silence, doubt=deciding[0].doubt)


@operator(in_paper=(), combine=any_true)
def either(first: Verdict, second: Verdict) -> Verdict:
    return _joined(any_true(first.truth, second.truth), first, second)


@operator(in_paper=(), combine=all_true)
def both(first: Verdict, second: Verdict) -> Verdict:
    return _joined(all_true(first.truth, second.truth), first, second)


@operator(in_paper=(), combine=opposite)
def negation(verdict: Verdict) -> Verdict:
    return replace(verdict, step=Step("joined", verdict), truth=opposite(verdict.truth))


@operator(in_paper=())
def union(first: Events, second: Events) -> Events:
    def in_order(events: set[Event]) -> tuple[Event, ...]:
        listed = dict.fromkeys((*first.members, *second.members, *first.passed_over, *second.passed_over))
        return tuple(sorted((one for one in listed if one in events), key=lambda one: one.order))

    sure, doubts = {*first.sure, *second.sure}, {**second.unsure, **first.unsure}
    unsure = {one: doubts[one] for one in in_order(doubts.keys() - sure)}
    passed_over = in_order({*first.passed_over, *second.passed_over} - sure - doubts.keys())
    return Events(in_order(sure), unsure, passed_over, step=Step("union", first, second))


def _part(outcome: Outcome) -> Result | NoAnswer:
    """A part that finds nothing is told as such. One that is in doubt leaves the whole in doubt."""
    try:
        if isinstance(outcome, NoAnswer):
            raise outcome
        return as_result(outcome)
    except NoAnswer as failure:
        if not failure.reason.finds_nothing:
            raise
        return failure


@operator(in_paper=())
def together(first: Outcome, second: Outcome) -> Several:
    """Two answers as one list."""
    parts = _part(first), _part(second)
    if all(isinstance(one, NoAnswer) for one in parts):
        raise NoAnswer(Reason.NO_PART, (*parts[0].records, *parts[1].records), *parts)
    records = tuple(record for one in parts if isinstance(one, Result) for record in one.records)
    return Several(Step("together"), records, parts)


@operator(in_paper=())
def in_unit(given: Anything, unit: str) -> Result:
    result = as_result(given)
    step = Step("in_unit", result, unit)

    def moved(number: Quantity, analyte: str, is_difference: bool = False) -> Quantity:
        if (found := converted(number, Quantity(1, unit), analyte, is_difference)) is None:
            raise NoAnswer(Reason.CANNOT_CONVERT, result.records, result, unit)
        return found

    match result:
        case Number(is_count=False):
            return replace(result, step=step, quantity=moved(result.quantity, analyte_of(result), result.is_difference))
        case Duration() if (plural := unit.removesuffix("s") + "s") in DAYS_IN:
            return in_time_unit(result, plural)
        case Listing() if any(isinstance(one.value, Quantity) for one in result.entries):
            entries = (
                replace(one, value=moved(one.value, one.record.concept.name))
                if isinstance(one.value, Quantity)
                else one
                for one in result.entries
            )
            return replace(result, step=step, entries=tuple(entries))
        case Several():
            return replace(
                result, parts=tuple(in_unit(one, unit) if isinstance(one, Result) else one for one in result.parts)
            )
    raise NoAnswer(Reason.CANNOT_CONVERT, result.records, result, unit)
