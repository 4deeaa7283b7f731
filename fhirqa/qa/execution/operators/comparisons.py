"""Conditions that compare a record's number with the question's."""

import re
from collections.abc import Sequence

from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Measure, Truth, all_true, any_true
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import MEDICATIONS, Event
from fhirqa.records.model.quantity import Quantity

_STRENGTH = re.compile(r"(\d+(?:\.\d+)?) ?((?:mg|mcg|g|unt|units?|meq|iu)(?:/[a-z]+)?)\b", re.IGNORECASE)
_COUNTED_UNITS = re.compile(r"(?i)|1|tab.*|cap.*|puffs?|\{.*\}")
# No body is this warm in Celsius or this cold in Fahrenheit.
_TEMPERATURE_DIVIDE = 50


def strengths(event: Event) -> list[Quantity]:
    """The strength of each ingredient, as the drug's name gives it."""
    found = _STRENGTH.findall(event.concept.name)
    return [Quantity(float(number), unit.lower().replace("ml", "mL").replace("unt", "units")) for number, unit in found]


def dose_of(event: Event) -> Quantity | None:
    """The amount taken at a time. "2 tablets" of a 10 mg tablet is 20 mg."""
    each = strengths(event)
    if event.dose and _COUNTED_UNITS.fullmatch(event.dose.unit) and len(each) == 1 and "/" not in each[0].unit:
        return Quantity(event.dose.value * each[0].value, each[0].unit)
    return event.dose


def amount(event: Event) -> Quantity | None:
    """The number by which a record is compared: its value, its systolic pressure or its dose."""
    if isinstance(event.value, Quantity):
        return event.value
    if pair := phrasing.blood_pressure(event):
        return amount(pair[0])
    if len(event.parts) == 1:
        return amount(event.parts[0])
    return dose_of(event) if event.kind in MEDICATIONS else None


def on_one_scale(events: Sequence[Event]) -> list[tuple[Event, Quantity]]:
    """The records that have a number, each in the unit of the latest."""
    measured = [(event, number) for event in events if (number := amount(event))]
    if not measured:
        text = f"No number is recorded for this: {phrasing.describe(events[-1])}."
        raise Abstention(Status.NOT_FOUND, text, tuple(reversed(events)))
    scale = measured[-1][1]
    converted = [(event, number.in_unit_of(scale, event.concept.name)) for event, number in measured]
    if any(number is None for _, number in converted):
        units = tuple(dict.fromkeys(number.unit or "no unit" for _, number in measured))
        text = f"The records of {phrasing.name(events[-1])} are in units that cannot be compared: {', '.join(units)}."
        raise Abstention(Status.AMBIGUOUS, text, tuple(event for event, _ in reversed(measured)), units)
    return [(event, number) for event, number in converted if number]


def exceeds(value: Quantity, limit: Quantity, upward: bool, analyte: str, or_equal: bool = False) -> Truth:
    """Whether the value lies beyond the limit. "<0.04" is not above 0.1, and may or may not be above 0.01."""
    if not limit.scale and value.scale in ("Cel", "[degF]"):
        limit = Quantity(limit.value, "Cel" if limit.value < _TEMPERATURE_DIVIDE else "[degF]")
    converted = limit.in_unit_of(value, analyte) if limit.scale else limit
    if converted is None:
        return None
    gap = (value.value - converted.value) * (1 if upward else -1)
    beyond = gap > 0 or (gap == 0 and or_equal)
    if not value.comparator:
        return beyond
    strict = "=" not in value.comparator
    if value.comparator.startswith(">") == upward:
        return True if beyond or (gap == 0 and strict) else None
    return False if not beyond or (gap == 0 and strict) else None


def _compare(event: Event, measure: Measure, upward: bool, or_equal: bool) -> Truth:
    pair = phrasing.blood_pressure(event)
    if len(measure.quantities) == 2 and not pair:
        return None
    values = [amount(part) for part in pair] if pair else [amount(event)]
    if values[0] is None:
        return None if phrasing.result(event) or event.kind in MEDICATIONS else False
    answers = [
        exceeds(value, limit, upward, event.concept.name, or_equal) if value else None
        for value, limit in zip(values, measure.quantities, strict=False)
    ]
    # A pressure is above 140/90 when either number is, and below it when both are.
    return any_true(*answers) if upward else all_true(*answers)


@operator(says="above {}")
def greater_than(event: Event, measure: Measure) -> Truth:
    return _compare(event, measure, upward=True, or_equal=False)


@operator(says="below {}")
def less_than(event: Event, measure: Measure) -> Truth:
    return _compare(event, measure, upward=False, or_equal=False)


@operator(says="at or above {}", in_paper=("greater_than",))
def at_least(event: Event, measure: Measure) -> Truth:
    return _compare(event, measure, upward=True, or_equal=True)


@operator(says="at or below {}", in_paper=("less_than",))
def at_most(event: Event, measure: Measure) -> Truth:
    return _compare(event, measure, upward=False, or_equal=True)


@operator(says="between {} and {}", in_paper=("greater_than", "less_than"))
def between(event: Event, low: Measure, high: Measure) -> Truth:
    return all_true(at_least(event, low), at_most(event, high))


@operator(says="at {}", in_paper=())
def has_dose(event: Event, measure: Measure) -> Truth:
    """The dose, or the strength of the product."""
    known = [number.in_unit_of(measure.quantities[0]) for number in (dose_of(event), *strengths(event)) if number]
    values = [number.value for number in known if number]
    return measure.quantities[0].value in values if values else None
