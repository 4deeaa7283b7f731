"""When a record's fact happened, when it was written down, and when a course of treatment runs out."""

from datetime import timedelta
from typing import Any

from fhirqa.records.fhir import texts
from fhirqa.records.fhir.datatypes import MalformedError, bounds, moment, quantity
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, strings, walk
from fhirqa.records.model.chart import Ages
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

Paths = dict[str, list[str]]
_DAYS_IN = TABLE["days_in"]
_LONGEST_DAYS = 150 * 365
_TAKES_EFFECT_WITHIN = 24 * 60 * 60


def happened(resource: Resource, paths: Paths) -> Moment | None:
    time = moment(resource, paths.get("time", [])) or written_date(resource, paths.get("time_text", []))
    if "start" not in paths or "encounter" not in paths or not time or time.precision != "time":
        return time
    # An order in hospital is for some hours of a visit, and its times are those of the medication chart.
    start = moment(resource, paths["start"])
    is_soon = start and start.precision == "time" and abs(start.instant - time.instant) < _TAKES_EFFECT_WITHIN
    return start if is_soon else time


def written_date(resource: Resource, paths: list[str]) -> Moment | None:
    return next(filter(None, map(texts.date, strings(resource, *paths))), None) if paths else None


def noted(resource: Resource, paths: Paths) -> Moment | None:
    """When it was written down. No fact depends on that, so one that cannot be read is passed over."""
    try:
        return moment(resource, paths.get("entry_time", []))
    except MalformedError:
        return None


def ages(resource: Resource, paths: Paths) -> Ages | None:
    """From an Age, a Range of ages, or words such as "age 8"."""
    found = [texts.age(text) for text in strings(resource, *paths.get("time_text", []))]
    for node in walk(resource, paths.get("age", [])):
        found += [quantity(node)] if not isinstance(node, dict) or "value" in node else bounds(node)
    known = [_in_plain_unit(one) for one in found if one and not one.comparator and _days(one) is not None]
    return (known[0], known[-1]) if known and len(known) == len(found) else None


def _in_plain_unit(length: Quantity) -> Quantity:
    name = TABLE["time_units"][length.scale.lower().removesuffix("s")]
    return Quantity(length.value, name)


def _days(length: Quantity | None) -> float | None:
    name = TABLE["time_units"].get(length.scale.lower().removesuffix("s")) if length else None
    days = length.value * _DAYS_IN[name] if length and name else None
    return days if days is not None and 0 <= days < _LONGEST_DAYS else None


def course_end(resource: Resource, paths: Paths, start: Moment) -> Moment | None:
    """The last day of a course of a stated length. It has none while a step is open or a refill is allowed."""
    steps = [_days_of(dosage) for dosage in walk(resource, paths.get("dosage", []))]
    if not steps or not all(steps) or any(walk(resource, TABLE["dosage"]["refills"])):
        return None
    first_day = max(start.last, (moment(resource, paths.get("start", [])) or start).last)
    if first_day.year > 9000:
        return None
    return Moment.parse((first_day + timedelta(min(sum(filter(None, steps)), _LONGEST_DAYS))).date().isoformat())


def _days_of(dosage: Any) -> float | None:
    for node in walk(dosage, TABLE["dosage"]["length"]):
        return _days(quantity(node))
    for repeat in walk(dosage, ["timing.repeat"]):
        count, frequency, period = (
            quantity({"value": next(iter(walk(repeat, [key])), None)}) for key in ("count", "frequency", "period")
        )
        if count and period and not walk(dosage, TABLE["dosage"]["as_needed"]):
            periods = count.value / max(frequency.value if frequency else 1, 1)
            return _days(Quantity(periods * period.value, "".join(strings(repeat, "periodUnit", "periodUnits"))))
    return _days(texts.course(" ".join(strings(dosage, "text"))))
