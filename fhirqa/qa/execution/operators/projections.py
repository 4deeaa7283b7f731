"""Operators that read something off one record."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum

from fhirqa.errors import FormError
from fhirqa.normalizer.linking.verify import RIVALS, SITES
from fhirqa.normalizer.text.words import stem
from fhirqa.qa.answer import Abstention, Answer, AnswerType, Item, Scalar, Status
from fhirqa.qa.execution.operators.comparisons import dose_of, strengths
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick, Scope
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.phrasing.records import describe, happened, name, on, sentence
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.snapshot import age_between
from fhirqa.records.model.time import Moment

_DAYS = {"minutes": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
# An order is often renewed once a year, and the old one closed without a date.
_RENEWAL = timedelta(days=400)
_AN_AMOUNT = re.compile(r"(?i)\b(\d+\b|\d+[a-z]|half|one|two|three|four)")
_FOR_SOME_DAYS = re.compile(r"(?i)(\bfor|x) ?\d+ ?(d|days?|wks?|weeks?)\b")  # such an order is often never closed


def _answered(pick: Pick, text: str, kind: AnswerType, value: Scalar | tuple[Item, ...]) -> Answer:
    return Answer(Status.ANSWERED, sentence(text), kind, value, records=pick.events)


def quantity_answer(number: Quantity, text: str, records: tuple[Event, ...]) -> Answer:
    unit = number.unit or None
    return Answer(Status.ANSWERED, sentence(text), AnswerType.QUANTITY, number.value, unit, number.comparator, records)


def _silent(pick: Pick, what: str) -> Abstention:
    return Abstention(Status.NOT_FOUND, f"No record of {what}: {describe(pick.event)}{pick.aside}.", pick.events)


def texts(pick: Pick, found: list[str], what: str, says: str) -> Answer:
    if not (found := list(dict.fromkeys(found))):
        raise _silent(pick, what)
    text = f"{says} {'; '.join(found)}: {describe(pick.event)}{pick.aside}"
    if len(found) == 1:
        return _answered(pick, text, AnswerType.TEXT, found[0])
    time = pick.event.time.text if pick.event.time else None
    return _answered(pick, text, AnswerType.LIST, tuple(Item(one, None, time, name(pick.event)) for one in found))


@operator(in_paper=())
def value(pick: Pick) -> Answer:
    """The result of a test, or what any other record says. A form that ends in a selector means this."""
    event = pick.event
    told = [one for one in pick.events if phrasing.result(one)] if event.kind in RESULTS else pick.events
    by_time = pick.adjective in ("latest", "earliest")
    if by_time and len({(name(one), phrasing.result(one)) if event.value is None else one.value for one in told}) > 1:
        text = f"The {pick.adjective} records share one time: {phrasing.listed([describe(one) for one in told])}"
        return _answered(pick, text, AnswerType.LIST, tuple(item for one in told for item in phrasing.items(one)))
    text = describe(event) + pick.aside
    match event.value:
        case Quantity():
            beyond = "; another result is beyond the range of the test" if pick.bound else ""
            number = replace(event.value, comparator=event.value.comparator or pick.bound)
            return quantity_answer(number, text + beyond, pick.events)
        case Moment():
            return _answered(pick, text, AnswerType.TIME, event.value.text)
        case bool():
            return _answered(pick, text, AnswerType.BOOLEAN, event.value)
        case str():
            return _answered(pick, text, AnswerType.TEXT, event.value)
    if event.parts:
        parts = phrasing.blood_pressure(event) or event.parts
        return _answered(pick, text, AnswerType.LIST, tuple(item for part in parts for item in phrasing.items(part)))
    if event.kind in MEDICATIONS and not by_time:
        return dose(pick)
    if event.kind in RESULTS and not event.details:
        raise _silent(pick, "a result")
    extras = [f"for {phrasing.listed([one.name for one in event.reasons])}"] if event.reasons else []
    text += "".join(f"; {extra}" for extra in (*extras, *event.sites, *event.details))
    return _answered(pick, text, AnswerType.TEXT, "; ".join(event.details) if event.kind in RESULTS else name(event))


@operator(in_paper=())
def result(pick: Pick) -> Answer:
    """Its value, where it has one of its own."""
    if pick.event.value is None and not pick.event.parts:
        raise _silent(pick, "a result")
    return value(pick)


@operator(in_paper=())
def reaction(pick: Pick) -> Answer:
    return texts(
        pick, [one.name for event in pick.events for one in event.reactions], "a reaction", "The recorded reaction is"
    )


@operator(in_paper=())
def status(pick: Pick) -> Answer:
    event = pick.event
    if event.kind in RESULTS or event.kind is Kind.PERSON:
        return value(pick)
    return texts(pick, list(filter(None, [event.status or phrasing.state(event)])), "a status", "The status is")


@operator()
def time(pick: Pick) -> Answer:
    """When it happened or began."""
    event = pick.event
    if event.time is None:
        raise _silent(pick, "a date")
    said = f"{name(event)} {happened(event)}" if event.parts or event.kind is Kind.PERSON else describe(event)
    if event.time.precision == "time":
        said = said.replace(on(event.time), f"{on(event.time)} at {event.time.first:%H:%M}", 1)
    return _answered(pick, said + pick.aside, AnswerType.TIME, event.time.text)


@operator(in_paper=("time",))
def end_time(pick: Pick) -> Answer:
    event = pick.event
    if event.end is None or any(tie.current for tie in pick.events):
        raise _silent(pick, "an end date")
    text = f"{name(event)} ended {on(event.end)}; it {happened(event)}{pick.aside}"
    return _answered(pick, text, AnswerType.TIME, event.end.text)


def _elapsed(pick: Pick, start: Moment, end: Moment, unit: str, says: str, scope: Scope) -> Answer:
    """`says` has {} for the length. With a partial date the value is the least that it can be."""
    if unit not in _DAYS:
        raise FormError(f"unknown unit of time {unit}; the units are {', '.join(_DAYS)}")
    ends: list[datetime] = [bound for moment in (start, end) for bound in moment.bounds(scope.now.tzinfo)]
    coarse = {start.precision, end.precision} - {"time"}
    if coarse:
        ends = [
            datetime.combine(bound, datetime.min.time()) for moment in (start, end) for bound in moment.bounds(None)
        ]
    if ends[3] < ends[0] or (coarse and _DAYS[unit] < 1):
        raise _silent(pick, "times that give a length" if ends[3] < ends[0] else "the time of day")
    days = max((ends[2] - ends[1]) / timedelta(days=1), 0)
    length = round(days / _DAYS[unit], 4)
    partial = bool(coarse - {"day"})
    shown = f"{'at least ' if partial else ''}{round(length, 2):g} {unit.removesuffix('s') if length == 1 else unit}"
    if unit == "days" and days > 2 * _DAYS["years"]:
        shown += f" ({days / _DAYS['years']:.1f} years)"
    answer = _answered(
        pick,
        says.replace("{}", shown, 1) + pick.aside,
        AnswerType.DURATION,
        int(length) if length.is_integer() else length,
    )
    return replace(answer, unit=unit, comparator=">=" if partial else None)


@operator(in_paper=("duration",))
def time_since(pick: Pick, unit: str = "days", *, scope: Scope) -> Answer:
    if pick.event.time is None:
        raise _silent(pick, "a date")
    says = f"It is {{}} since {name(pick.event)} {happened(pick.event)}"
    return _elapsed(pick, pick.event.time, Moment.parse(scope.now.isoformat()), unit, says, scope)


@operator(in_paper=("duration",))
def time_since_end(pick: Pick, unit: str = "days", *, scope: Scope) -> Answer:
    if pick.event.end is None:
        raise _silent(pick, "an end date")
    says = f"It is {{}} since {name(pick.event)} ended {on(pick.event.end)}"
    return _elapsed(pick, pick.event.end, Moment.parse(scope.now.isoformat()), unit, says, scope)


@operator()
def duration(pick: Pick, unit: str = "days", *, scope: Scope) -> Answer:
    """From start to end, or so far. For a vaccine or a test it is the time since, as in the paper."""
    event = pick.event
    if event.kind in (Kind.IMMUNIZATION, Kind.PERSON, *RESULTS) and event.end is None:
        return time_since(pick, unit, scope=scope)
    if event.kind in MEDICATIONS & LASTING and pick.adjective == "latest":
        pick = _course(pick)
    start = pick.events[-1].time
    if start is None:
        raise _silent(pick, "a start date")
    since = f"{'first recorded' if event.time_is_entry else 'from'} {start.date}"
    if event.end:
        return _elapsed(
            pick, start, event.end, unit, f"It lasted {{}}: {name(event)}, {since} to {event.end.date}", scope
        )
    if not event.current or _FOR_SOME_DAYS.search(event.instructions):
        raise _silent(pick, "an end date")
    death = next((fact.time for fact in scope.chart.events if fact.kind is Kind.PERSON and "death" in fact.flags), None)
    if death and death.instant >= start.instant:
        return _elapsed(
            pick, start, death, unit, f"It lasted {{}}: {name(event)}, {since} until death {on(death)}", scope
        )
    says = f"It has lasted {{}} so far: {name(event)}, {since} and still active"
    return _elapsed(pick, start, Moment.parse(scope.now.isoformat()), unit, says, scope)


def _lengths(events: Events, unit: str, scope: Scope, is_mean: bool) -> Answer:
    answers = [duration(Pick((one,), events, "only"), unit, scope=scope) for one in events.some()]
    total = fsum(one.value for one in answers if isinstance(one.value, int | float))
    length = round(total / len(answers) if is_mean else total, 4)
    records, how = phrasing.counted(len(answers), "record"), "on average" if is_mean else "in all"
    text = (
        f"{records} of {events.label} lasted {round(length, 2):g} {unit} {how}, each from its start to its end or now"
    )
    least = next(filter(None, (one.comparator for one in answers)), None)
    return Answer(Status.ANSWERED, sentence(text), AnswerType.DURATION, length, unit, least, events.sure[::-1])


@operator(in_paper=("duration",))
def total_duration(events: Events, unit: str = "days", *, scope: Scope) -> Answer:
    return _lengths(events, unit, scope, is_mean=False)


@operator(in_paper=("duration",))
def mean_duration(events: Events, unit: str = "days", *, scope: Scope) -> Answer:
    return _lengths(events, unit, scope, is_mean=True)


@operator(in_paper=())
def age_at(pick: Pick, *, scope: Scope) -> Answer:
    birth, then = scope.chart.patient.birth, pick.event.time
    if not (birth and then):
        raise _silent(pick, "a date" if birth else "a date of birth")
    age = age_between(birth, then.first, then.last)
    return quantity_answer(
        age, f"The patient was {age} old when {name(pick.event)} {happened(pick.event)}", pick.events
    )


def _course(pick: Pick) -> Pick:
    """The latest order with the earlier ones that lead up to it without a break."""
    course = list(pick.events)
    for earlier in reversed([event for event in pick.among.sure if event not in course]):
        began = course[-1].time
        if not (began and earlier.time):
            break
        if earlier.current or (earlier.end and earlier.end.last + timedelta(days=1) >= began.first):
            course.append(earlier)
        elif (
            earlier.end is None
            and began.first - earlier.time.last < _RENEWAL
            and (pick.event.current or pick.event.end)
        ):
            first = pick.among.sure[0]
            text = (
                f"The chart does not say whether {name(pick.event)} was taken without a break: "
                f"the first order {happened(first)}, and the last {on(pick.event.time)}."
            )
            raise Abstention(Status.AMBIGUOUS, text, tuple(reversed(pick.among.sure)))
        else:
            break
    return replace(pick, events=tuple(course))


@operator()
def dose(pick: Pick) -> Answer:
    """The amount at a time; failing that, the instructions or the product's strength, named as such."""
    event = pick.event
    told = describe(event) + pick.aside
    doses = {number: one for one in reversed(pick.events) if (number := dose_of(one))}
    if len(doses) > 1:
        parts = tuple(phrasing.item(number, one) for number, one in doses.items())
        return _answered(
            pick,
            f"Several doses share one time: {phrasing.listed([describe(one) for one in doses.values()])}",
            AnswerType.LIST,
            parts,
        )
    number, each = dose_of(event), strengths(event)
    if number and (number.unit or not each):
        return quantity_answer(number, f"The dose is {number}: {told}", pick.events)
    if re.search(r"\d ?(mg|mcg|g|units?|ml)\b", event.instructions, re.IGNORECASE) or (
        _AN_AMOUNT.search(event.instructions) and not each
    ):
        return texts(pick, [event.instructions], "a dose", "The instructions are")
    if not each:
        raise _silent(pick, "a dose")
    lead = f"The dose is {number} of" if number else "No dose is recorded, only"
    text = f"{lead} the product's strength, {' / '.join(map(str, each))}: {told}"
    if len(each) == 1:
        return quantity_answer(each[0], text, pick.events)
    parts = tuple(phrasing.item(one, event) for one in each)
    return _answered(pick, text, AnswerType.LIST, parts)


@operator()
def reason(pick: Pick) -> Answer:
    return texts(
        pick, [one.name for event in pick.events for one in event.reasons], "a reason", "The recorded reason is"
    )


@operator(in_paper=("reason",))
def end_reason(pick: Pick) -> Answer:
    """Why it was stopped."""
    reasons = [one for event in pick.events for one in event.end_reasons]
    return texts(pick, reasons, "a reason for stopping", "The recorded reason for stopping is")


@operator()
def location(pick: Pick) -> Answer:
    """The body site, from its own field or else from the name; for a visit, the place."""
    found = [place for event in pick.events for place in event.sites or event.places or _site_in_name(event)]
    return texts(pick, found, "a site or place", "The location is")


def _site_in_name(event: Event) -> list[str]:
    positions = frozenset().union(*RIVALS[:2])
    said = [word for word in re.findall(r"[a-z]+", event.concept.name.lower()) if stem(word) in SITES | positions]
    return [" ".join(said)] if any(stem(word) in SITES for word in said) and event.kind is not Kind.ENCOUNTER else []


@operator(in_paper=())
def clinician(pick: Pick) -> Answer:
    return texts(
        pick, [one.name for one in pick.event.clinicians if one.names], "a clinician", "The recorded clinician is"
    )


@operator(in_paper=("dose",))
def instructions(pick: Pick) -> Answer:
    """How and how often a drug is to be taken."""
    return texts(
        pick,
        [event.instructions for event in pick.events if event.instructions],
        "instructions",
        "The instructions are",
    )
