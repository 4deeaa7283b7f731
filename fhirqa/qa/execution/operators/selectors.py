"""Operators that choose one record of a set."""

from dataclasses import replace
from itertools import chain, groupby

from fhirqa.errors import FormError
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.comparisons import on_one_scale
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event


def _by_time(events: Events, sign: int, adjective: str) -> Pick:
    def rank(event: Event) -> tuple[bool, float]:
        return (True, sign * event.time.instant) if event.time else (False, 0)

    best = max(map(rank, events.sure or events.some()))
    # A record that may not belong matters only if it would have been chosen.
    if any(rank(event) > best for event, _ in events.unsure):
        raise events.undecided()
    ties = [event for event in events.sure if rank(event) == best]
    ties.sort(key=lambda event: (event.value is None and not event.parts, event.current is False))
    return Pick(tuple(ties), events, adjective)


def _by_amount(events: Events, sign: int, adjective: str) -> Pick:
    measured = on_one_scale(events.some())
    outward = ">" if sign > 0 else "<"

    def rank(comparator: str | None, value: float) -> tuple[float, int]:
        return sign * value, 0 if not comparator else 1 if comparator.startswith(outward) else -1

    best = max(rank(number.comparator, number.value) for _, number in measured)
    ties = [event for event, number in reversed(measured) if rank(number.comparator, number.value) == best]
    open_ended = any(rank(number.comparator, number.value)[1] > 0 for _, number in measured)
    return Pick(tuple(ties), events, adjective, f"{outward}=" if open_ended and best[1] == 0 else None)


@operator()
def latest(events: Events) -> Pick:
    return _by_time(events, 1, "latest")


@operator()
def earliest(events: Events) -> Pick:
    return _by_time(events, -1, "earliest")


@operator("max")
def highest(events: Events) -> Pick:
    """Blood pressures rank by the systolic, and drugs by dose."""
    return _by_amount(events, 1, "highest")


@operator("min")
def lowest(events: Events) -> Pick:
    return _by_amount(events, -1, "lowest")


@operator(in_paper=("max",))
def first_max(events: Events) -> Pick:
    """Of those that tie, the earliest comes first."""
    pick = highest(events)
    return replace(pick, events=pick.events[::-1])


@operator(in_paper=("min",))
def first_min(events: Events) -> Pick:
    pick = lowest(events)
    return replace(pick, events=pick.events[::-1])


def _by_moment(events: Events, number: str) -> tuple[list[tuple[Event, ...]], int]:
    """The dated records, with those of one time together."""
    if not number.isdecimal() or not 0 < int(number[:7]) < 10**6:
        raise FormError(f"{number} is not a whole number from 1 up")
    dated = groupby((one for one in events.some() if one.time), lambda one: one.order[0])
    return [tuple(own) for _, own in dated], int(number)


def _nth(events: Events, number: str, step: int, adjective: str) -> Pick:
    moments, count = _by_moment(events, number)
    if count > len(moments):
        text = (
            f"No record of a {adjective} one: the chart has {events.label} at {phrasing.counted(len(moments), 'time')}."
        )
        raise Abstention(Status.NOT_FOUND, text, events.sure[::-1])
    return Pick(moments[::step][count - 1], events, adjective)


@operator(in_paper=("earliest",))
def nth(events: Events, number: str) -> Pick:
    return _nth(events, number, 1, phrasing.ordinal(number))


@operator(in_paper=("latest",))
def nth_last(events: Events, number: str) -> Pick:
    return _nth(events, number, -1, f"{phrasing.ordinal(number)} latest")


@operator(in_paper=())
def first(events: Events, number: str) -> Events:
    moments, count = _by_moment(events, number)
    return replace(events, sure=tuple(chain(*moments[:count])), conditions=(*events.conditions, f"(the first {count})"))


@operator(in_paper=())
def last(events: Events, number: str) -> Events:
    moments, count = _by_moment(events, number)
    return replace(events, sure=tuple(chain(*moments[-count:])), conditions=(*events.conditions, f"(the last {count})"))


@operator(in_paper=("latest",))
def each(events: Events) -> Pick:
    """Every record, the latest first, for what is read off them all."""
    return Pick(events.some()[::-1], events, "latest")


@operator(in_paper=("latest",))
def only(events: Events) -> Pick:
    """The one that is meant, where there is no choice."""
    days = tuple(dict.fromkeys(one.time.date if one.time else "no date" for one in events.some()))
    if len(days) > 1:
        text = f"There are {len(days)} dates for {events.label}; say the first or the last: {phrasing.listed(days)}."
        raise Abstention(Status.AMBIGUOUS, text, events.sure[::-1], days)
    return earliest(events)
