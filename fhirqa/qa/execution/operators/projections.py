"""Operators that read something off one record."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from fhirqa.normalizer.linking.verify import RIVALS, SITES
from fhirqa.normalizer.text.words import stem
from fhirqa.qa.execution.amounts import blood_pressure, dose_of, has_result, reading, strengths
from fhirqa.qa.execution.derived import Period
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.aggregates import entries_of, listing, times
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Pick, Scope, Window
from fhirqa.qa.execution.results import Entry, Listing, Number, Result, Step, Texts, Time, Verdict
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Event, Kind
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.snapshot import age_between
from fhirqa.records.model.time import Moment

_AN_AMOUNT = re.compile(r"(?i)\b(\d+\b|\d+[a-z]|half|one|two|three|four)")
_A_DOSE = re.compile(r"(?i)\d ?(mg|mcg|g|units?|ml)\b")


def field_of(pick: Pick, field: str, texts: Iterable[str | Event]) -> Texts:
    if not (found := tuple(dict.fromkeys(filter(None, texts)))):
        raise pick.lacks(field)
    return Texts(Step("field", pick, field), pick.events, found)


@operator(in_paper=())
def value(pick: Pick) -> Result:
    """The result of a test, or what any other record says. A form that ends in a selector means this."""
    event, is_by_amount = pick.event, pick.selector in ("max", "min")
    told = [one for one in pick.events if has_result(one)] if event.kind in RESULTS else pick.events
    if pick.selector == "each" and pick.events[1:]:
        return listing(pick.among)
    if "organism" in event.flags:
        return name(pick)
    if not is_by_amount and len(set(map(reading, told))) > 1:
        return Listing(Step("ties", pick, told), pick.events, tuple(one for own in told for one in entries_of(own)))
    return _own_value(pick) or _in_place_of_a_value(pick)


def _own_value(pick: Pick) -> Result | None:
    event, step = pick.event, Step("value", pick)
    match event.value:
        case Quantity():
            number = replace(event.value, comparator=event.value.comparator or pick.bound)
            return Number(step, pick.events, number, is_count=isinstance(event, Period) and event.is_count)
        case Moment():
            return Time(step, pick.events, event.value)
        case bool():
            return Verdict(step, pick.events, event.value)
        case str():
            return Texts(step, pick.events, (event.value,))
    return None


def _in_place_of_a_value(pick: Pick) -> Result:
    """Its parts, its dose, its details or the record itself."""
    event = pick.event
    if event.parts and event.kind is not Kind.ENCOUNTER:
        parts = blood_pressure(event) or event.parts
        return Listing(Step("value", pick), pick.events, tuple(one for part in parts for one in entries_of(part)))
    if event.kind in MEDICATIONS and pick.selector in ("max", "min", "nth", "nth_last"):
        return dose(pick)
    if event.kind in RESULTS and not event.details:
        raise pick.lacks("result")
    return Texts(Step("record", pick), pick.events, ("; ".join(event.details) if event.kind in RESULTS else event,))


@operator(in_paper=())
def result(pick: Pick) -> Result:
    """Its value, where it has one of its own."""
    if pick.event.value is None and not pick.event.parts:
        raise pick.lacks("result")
    return value(pick)


@operator(in_paper=())
def name(pick: Pick) -> Texts:
    return Texts(Step("name", pick), pick.events, pick.events)


@operator(in_paper=())
def status(pick: Pick) -> Result:
    event = pick.event
    if event.kind in RESULTS or event.kind is Kind.PERSON:
        return value(pick)
    implied = "ended" if event.current is False else "unconfirmed" if event.uncertain else ""
    return field_of(pick, "status", [event.status or implied])


@operator()
def time(pick: Pick) -> Result:
    """When it happened or began."""
    if pick.selector == "each" and pick.events[1:]:
        return times(replace(pick.among, sure=pick.events[::-1]))
    if pick.event.ages:
        raise NoAnswer(Reason.DATE_UNKNOWN, pick.events)
    moment = pick.moment()
    if pick.selector == "closest" and any(one.time != moment for one in pick.events):
        raise NoAnswer(Reason.TIED, pick.events, pick)
    return Time(Step("time", pick), pick.events, moment)


@operator(in_paper=("time",))
def end_time(pick: Pick) -> Time:
    if pick.event.end is None or any(tie.current for tie in pick.events):
        raise pick.lacks("end")
    return Time(Step("end_time", pick), pick.events, pick.event.end)


@operator(in_paper=())
def age_at(pick: Pick, *, scope: Scope) -> Number:
    if (ages := pick.event.ages) and ages[0].unit == "years":
        return Number(
            Step("age_at", pick), pick.events, replace(ages[0], comparator=None if ages[0] == ages[1] else ">=")
        )
    if not (birth := scope.chart.patient.birth):
        raise pick.lacks("birth")
    then = pick.moment()
    return Number(Step("age_at", pick), pick.events, age_between(birth, then.first, then.last))


@operator(in_paper=())
def age_on(pick: Pick, day: Window) -> Number:
    """The whole years from a record, such as the birth, to a day."""
    first, last = day.interval.first, day.interval.last
    if not pick.event.time:
        raise pick.lacks("date")
    if first == datetime.min or last == datetime.max:
        first = last = first if last == datetime.max else last  # "as of" a day
    return Number(Step("age_on", pick, day), pick.events, age_between(pick.event.time, first, last))


@operator()
def dose(pick: Pick) -> Result:
    """The amount at a time; failing that, the instructions or the product's strength, named as such."""
    event = pick.event
    doses = {number: one for one in reversed(pick.events) if (number := dose_of(one))}
    if len(doses) > 1:
        entries = tuple(Entry(one, number) for number, one in doses.items())
        return Listing(Step("ties", pick, tuple(doses.values())), pick.events, entries)
    number, each = dose_of(event), strengths(event)
    if number and (number.unit or not each):
        return Number(Step("dose", pick), pick.events, number)
    if _A_DOSE.search(event.instructions) or (_AN_AMOUNT.search(event.instructions) and not each):
        return field_of(pick, "instructions", [event.instructions])
    if not each:
        raise pick.lacks("dose")
    step = Step("strength", pick, number, each)
    if len(each) == 1:
        return Number(step, pick.events, each[0])
    return Listing(step, pick.events, tuple(Entry(event, one) for one in each))


@operator(in_paper=("dose",))
def instructions(pick: Pick) -> Texts:
    """How and how often a drug is to be taken."""
    return field_of(pick, "instructions", (event.instructions for event in pick.events))


@operator(in_paper=())
def route(pick: Pick) -> Texts:
    return field_of(pick, "route", (event.route for event in pick.events))


@operator(in_paper=())
def reaction(pick: Pick) -> Texts:
    return field_of(pick, "reaction", (one.name for event in pick.events for one in event.reactions))


@operator()
def reason(pick: Pick) -> Texts:
    return field_of(pick, "reason", (one.name for event in pick.events for one in event.reasons))


@operator(in_paper=("reason",))
def end_reason(pick: Pick) -> Texts:
    """Why it was stopped."""
    return field_of(pick, "end_reason", (one for event in pick.events for one in event.end_reasons))


@operator()
def location(pick: Pick) -> Texts:
    """The body site, from its own field or else from the name; for a visit, the place."""
    found = (place for event in pick.events for place in event.sites or event.places or _site_in_name(event))
    return field_of(pick, "location", found)


def _site_in_name(event: Event) -> list[str]:
    positions = frozenset().union(*RIVALS[:2])
    said = [word for word in re.findall(r"[a-z]+", event.concept.name.lower()) if stem(word) in SITES | positions]
    return [" ".join(said)] if any(stem(word) in SITES for word in said) and event.kind is not Kind.ENCOUNTER else []


@operator(in_paper=())
def clinician(pick: Pick) -> Texts:
    return field_of(pick, "clinician", (one.name for event in pick.landmarks for one in event.clinicians if one.names))


def _fact(pick: Pick, key: str) -> Texts:
    return field_of(pick, key, (text for event in pick.events for own, text in event.facts if own == key))


@operator(in_paper=())
def specimen(pick: Pick) -> Texts:
    return _fact(pick, "specimen")


@operator(in_paper=())
def admission_type(pick: Pick) -> Texts:
    """The visit's class and priority."""
    return _fact(pick, "admission_type")


@operator(in_paper=())
def admission_source(pick: Pick) -> Texts:
    return _fact(pick, "admission_source")


@operator(in_paper=())
def discharge_destination(pick: Pick) -> Texts:
    return _fact(pick, "discharge_destination")
