"""Conditions that compare a record's number with the question's."""

from dataclasses import replace

from fhirqa.qa.execution.amounts import amount, blood_pressure, dose_of, exceeds, goes_beyond, has_result, strengths
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Measure
from fhirqa.qa.execution.truth import Truth, all_true, any_true
from fhirqa.records.model.chart import MEDICATIONS, Event


def lies_beyond(event: Event, measure: Measure, upward: bool, or_equal: bool) -> Truth:
    pair = blood_pressure(event)
    if len(measure.quantities) == 2 and not pair:
        return None
    if event.spread:
        return goes_beyond(event, measure.quantities[0], upward, or_equal)
    values = [amount(part) for part in pair] if pair else [amount(event)]
    if values[0] is None:
        return None if has_result(event) or event.kind in MEDICATIONS else False
    answers = [
        exceeds(value, limit, upward, event.concept.name, or_equal) if value else None
        for value, limit in zip(values, measure.quantities, strict=False)
    ]
    # A pressure is above 140/90 when either number is, and below it when both are.
    return any_true(*answers) if upward else all_true(*answers)


@operator()
def greater_than(event: Event, measure: Measure) -> Truth:
    return lies_beyond(event, measure, upward=True, or_equal=False)


@operator()
def less_than(event: Event, measure: Measure) -> Truth:
    return lies_beyond(event, measure, upward=False, or_equal=False)


@operator(in_paper=("greater_than",))
def at_least(event: Event, measure: Measure) -> Truth:
    return lies_beyond(event, measure, upward=True, or_equal=True)


@operator(in_paper=("less_than",))
def at_most(event: Event, measure: Measure) -> Truth:
    return lies_beyond(event, measure, upward=False, or_equal=True)


@operator(in_paper=("greater_than", "less_than"))
def between(event: Event, low: Measure, high: Measure) -> Truth:
    inside = all_true(at_least(event, low), at_most(event, high))
    return None if inside and "sampled" in event.flags else inside  # the samples may lie on both sides


@operator(in_paper=())
def equal_to(event: Event, measure: Measure) -> Truth:
    if (pair := blood_pressure(event)) and len(measure.quantities) == 2:
        limits = (replace(measure, quantities=(one,)) for one in measure.quantities)
        return all_true(*map(equal_to, pair, limits))
    return between(event, measure, measure)


@operator(in_paper=())
def has_dose(event: Event, measure: Measure) -> Truth:
    """The dose, or the strength of the product."""
    known = [number.in_unit_of(measure.quantities[0]) for number in (dose_of(event), *strengths(event)) if number]
    values = [number.value for number in known if number]
    return measure.quantities[0].value in values if values else None
