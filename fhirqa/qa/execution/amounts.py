"""The number that a record holds, and how numbers compare."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.truth import Truth, agreed, any_true
from fhirqa.records.model.chart import MEDICATIONS, Event, Kind
from fhirqa.records.model.pressures import side_of
from fhirqa.records.model.quantity import Quantity

_TEMPERATURES = ("Cel", "[degF]")
_STRENGTH = re.compile(r"(\d+(?:\.\d+)?) ?((?:mg|mcg|g|unt|units?|meq|iu)(?:/[a-z]+)?)\b", re.IGNORECASE)
_COUNTED_UNITS = re.compile(r"(?i)|1|tab.*|cap.*|puffs?|\{.*\}")
_NO_RESULT = re.compile(
    r"(?i)^[\W_]*$|^(n/?a|qns|tnp|error|pending)\b|ha?emoly[sz]|clotted"
    r"|cancel|insufficient|unable to|not (done|performed)"
)
# No body is this warm in Celsius or this cold in Fahrenheit.
_TEMPERATURE_DIVIDE = 50


def blood_pressure(event: Event) -> tuple[Event, Event] | None:
    """The systolic and diastolic parts of a reading."""
    found = [
        next((part for part in event.parts if side == side_of(part.concept) or side in part.concept.name.lower()), None)
        for side in ("systolic", "diastolic")
    ]
    if (
        found[0]
        and found[1]
        and (side_of(found[0].concept) or "pressure" in (event.concept.name + found[0].concept.name).lower())
        and len(event.parts) <= 3
    ):
        return found[0], found[1]
    return None


def has_result(event: Event) -> bool:
    """Whether it has a value, parts or a dosage."""
    has_dosage = event.instructions or (event.dose and event.dose.unit)
    return bool(event.value not in (None, "") or event.parts or has_dosage)


def reading(event: Event) -> Hashable:
    """What the record says. It is equal for records that say the same."""
    if isinstance(event.value, Quantity):
        return event.value.value, event.value.scale, event.value.comparator
    if event.value is not None:
        return event.value
    return event.concept.name, tuple(map(reading, event.parts)), event.dose, event.instructions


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
    if pair := blood_pressure(event):
        return amount(pair[0])
    if len(event.parts) == 1 and side_of(event.parts[0].concept) != "diastolic":
        return amount(event.parts[0])
    return dose_of(event) if event.kind in MEDICATIONS else None


def on_one_scale(events: Sequence[Event]) -> list[tuple[Event, Quantity]]:
    """The records that have a number, each in the unit of the latest."""
    measured = [(event, number) for event in events if (number := amount(event))]
    if not measured:
        raise NoAnswer(Reason.NOT_STATED, tuple(reversed(events)), "number")
    scale = measured[-1][1]
    scaled = [(event, number.in_unit_of(scale, event.concept.name)) for event, number in measured]
    if any(number is None for _, number in scaled):
        units = tuple(dict.fromkeys(number.unit or "no unit" for _, number in measured))
        raise NoAnswer(Reason.MIXED_UNITS, tuple(event for event, _ in reversed(measured)), choices=units)
    return [(event, number) for event, number in scaled if number]


def units_in_use(events: Iterable[Event]) -> dict[str, str]:
    """Each scale with its spelling, but for temperatures, where a bare number shows which is meant."""
    numbers = (number for event in events if (number := amount(event)))
    return {number.scale.lower(): number.unit for number in numbers if number.scale not in (*_TEMPERATURES, "")}


def converted(number: Quantity, scale: Quantity, analyte: str, is_difference: bool = False) -> Quantity | None:
    """The number in the unit of `scale`. A difference leaves out the offset between the two zeros."""
    moved = number.in_unit_of(scale, analyte)
    zero = replace(number, value=0).in_unit_of(scale, analyte) if is_difference else None
    return replace(moved, value=round(moved.value - zero.value, 9)) if moved and zero else moved


def implied(limit: Quantity, value: Quantity) -> Quantity:
    """A bare limit for a temperature shows its scale by its size."""
    if limit.scale or value.scale not in _TEMPERATURES:
        return limit
    return Quantity(limit.value, "Cel" if limit.value < _TEMPERATURE_DIVIDE else "[degF]")


def goes_beyond(event: Event, limit: Quantity, upward: bool, or_equal: bool) -> Truth:
    """A range does if all of it does, and a run of samples if any does."""
    truths = (
        exceeds(one, limit, upward, event.concept.name, or_equal) if one else None
        for one in event.spread or [amount(event)]
    )
    return any_true(*truths) if "sampled" in event.flags else agreed(*truths)


def may_hold_a_number(event: Event, upward: bool) -> bool:
    """Whether a result in words may be the highest, or the lowest. "Hemolyzed" is neither."""
    if event.kind is not Kind.OBSERVATION or not isinstance(event.value, str) or _NO_RESULT.search(event.value):
        return False
    return event.flags.isdisjoint(("negative", "small", "low") if upward else ("large", "high"))


def exceeds(value: Quantity, limit: Quantity, upward: bool, analyte: str, or_equal: bool = False) -> Truth:
    """Whether the value lies beyond the limit. "<0.04" is not above 0.1, and may or may not be above 0.01."""
    limit = implied(limit, value)
    if (bound := limit.in_unit_of(value, analyte) if limit.scale else limit) is None:
        return None
    gap = (value.value - bound.value) * (1 if upward else -1)
    beyond = gap > 0 or (gap == 0 and or_equal)
    if not value.comparator:
        return beyond
    strict = "=" not in value.comparator
    if value.comparator.startswith(">") == upward:
        return True if beyond or (gap == 0 and strict) else None
    return False if not beyond or (gap == 0 and strict) else None
