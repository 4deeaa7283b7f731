"""Operators that choose one record of a set, or a few."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, timedelta
from itertools import chain, groupby

from fhirqa.errors import FormError
from fhirqa.qa.execution.amounts import may_hold_a_number, on_one_scale, reading
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick, Window
from fhirqa.qa.execution.results import Step
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.time import Interval, Moment

_UNDATED = float("-inf")


def _best(events: Events, rank: Callable[[Moment], float]) -> list[Event]:
    """Those whose time ranks highest."""

    def own_rank(event: Event) -> float:
        return rank(event.time) if event.time else _UNDATED

    ranks = {event: own_rank(event) for event in events.sure or events.some()}
    best = max(ranks.values())
    # A record that may not belong matters only if it would have been chosen.
    if any(own_rank(event) > best for event in events.unsure):
        raise events.undecided()
    ties = [event for event, own in ranks.items() if own == best]
    # A result with no date may be the first or the last.
    undated = (one for one in ranks if one.time is None and one.kind is Kind.OBSERVATION and one.value is not None)
    if best > _UNDATED and (rival := next((one for one in undated if reading(one) != reading(ties[0])), None)):
        raise NoAnswer(Reason.ORDER_UNKNOWN, (ties[0], rival))
    return sorted(
        ties, key=lambda event: (event.value is None and not event.parts, event.current is False, event.is_only_noted)
    )


@operator()
def latest(events: Events) -> Pick:
    return Pick(tuple(_best(events, lambda time: time.instant)), events, "latest")


@operator()
def earliest(events: Events) -> Pick:
    return Pick(tuple(_best(events, lambda time: -time.instant)), events, "earliest")


def _gap(time: Moment, target: Interval) -> float:
    first, last = time.bounds(target.zone)
    return max(first - target.last, target.first - last, timedelta()).total_seconds()


def _closest(events: Events, gap: Callable[[Moment], float], target: Pick | Window) -> Pick:
    pick = Pick(tuple(_best(events, lambda time: -gap(time))), events, "closest", target)
    if pick.unanimous().time is None:
        raise pick.lacks("date")
    return pick


@operator(in_paper=())
def closest(events: Events, landmark: Pick) -> Pick:
    if not (moments := [one.time for one in landmark.landmarks if one.time]):
        raise landmark.lacks("date")

    def gap(time: Moment) -> float:
        zones = (UTC if time.precision == one.precision == "time" else None for one in moments)
        return min(_gap(time, Interval(*one.bounds(zone), zone)) for one, zone in zip(moments, zones, strict=True))

    others = tuple(one for one in events.sure if one not in landmark.landmarks)
    if events.sure and not others and not events.unsure:
        raise NoAnswer(Reason.ONE_READING, events.sure)
    return _closest(replace(events, sure=others), gap, landmark)


@operator(in_paper=())
def closest_to(events: Events, date: Window) -> Pick:
    return _closest(events, lambda time: _gap(time, date.interval), date)


def _by_amount(events: Events, sign: int, selector: str) -> Pick:
    # A range or a run of samples ranks by its outer end.
    ends = {replace(one, value=one.spread[sign > 0]) if one.spread else one: one for one in events.some()}
    measured = on_one_scale(list(ends))
    if untold := tuple(one for one in reversed(ends) if may_hold_a_number(one, sign > 0)):
        raise NoAnswer(Reason.NO_EXACT_NUMBER, untold)
    outward = ">" if sign > 0 else "<"

    def rank(comparator: str | None, value: float) -> tuple[float, int]:
        return sign * value, 0 if not comparator else 1 if comparator.startswith(outward) else -1

    best = max(rank(number.comparator, number.value) for _, number in measured)
    ties = [event for event, number in reversed(measured) if rank(number.comparator, number.value) == best]
    if inexact := tuple(ends[one] for one in ties if one.spread and "sampled" not in one.flags):
        raise NoAnswer(Reason.NO_EXACT_NUMBER, inexact)
    open_ended = any(rank(number.comparator, number.value)[1] > 0 for _, number in measured)
    return Pick(tuple(ties), events, selector, bound=f"{outward}=" if open_ended and best[1] == 0 else None)


@operator("max")
def highest(events: Events) -> Pick:
    """Blood pressures rank by the systolic, and drugs by dose."""
    return _by_amount(events, 1, "max")


@operator("min")
def lowest(events: Events) -> Pick:
    return _by_amount(events, -1, "min")


@operator(in_paper=("max",))
def first_max(events: Events) -> Pick:
    """Of those that tie, the earliest comes first."""
    pick = highest(events)
    return replace(pick, events=pick.events[::-1])


@operator(in_paper=("min",))
def first_min(events: Events) -> Pick:
    pick = lowest(events)
    return replace(pick, events=pick.events[::-1])


def _whole_number(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text[:7]) < 10**6:
        raise FormError(f"{text} is not a whole number from 1 up")
    return int(text)


def _leading(events: Events, count: int, direction: int) -> list[tuple[Event, ...]]:
    """The records of the first `count` times, from the start or (-1) from the end."""
    dated = sorted((one for one in events.sure if one.time), key=lambda one: one.order[0])
    moments = [tuple(own) for _, own in groupby(dated, lambda one: one.order[0])][::direction][:count]
    limit = direction * moments[-1][0].order[0] if len(moments) == count else float("inf")
    if any(one.time is None or direction * one.order[0] <= limit for one in events.unsure):
        raise events.undecided()
    if events.sure and not moments:
        raise NoAnswer(Reason.NOT_STATED, events.sure[::-1], "date")
    return moments


def _nth(events: Events, number: str, direction: int, selector: str) -> Pick:
    count = _whole_number(number)
    if not (moments := _leading(events, count, direction)):
        raise NoAnswer(Reason.NO_RECORD, (), events)
    if len(moments) < count:
        raise NoAnswer(Reason.TOO_FEW, events.sure[::-1], events, selector, count, len(moments))
    return Pick(moments[-1], events, selector, count)


@operator(in_paper=("earliest",))
def nth(events: Events, number: str) -> Pick:
    return _nth(events, number, 1, "nth")


@operator(in_paper=("latest",))
def nth_last(events: Events, number: str) -> Pick:
    return _nth(events, number, -1, "nth_last")


@operator(in_paper=())
def first(events: Events, number: str) -> Events:
    return Events(tuple(chain(*_leading(events, _whole_number(number), 1))), step=Step("first", events))


@operator(in_paper=())
def last(events: Events, number: str) -> Events:
    return Events(tuple(chain(*_leading(events, _whole_number(number), -1)[::-1])), step=Step("last", events))


@operator(in_paper=("latest",))
def each(events: Events) -> Pick:
    """Every record, the latest first: for what is read off them all, or as a landmark that any of them may be."""
    return Pick(events.some()[::-1], events, "each")


@operator(in_paper=("latest",))
def only(events: Events) -> Pick:
    """The one that is meant, where there is no choice."""
    days = tuple(dict.fromkeys(one.time.date if one.time else "no date" for one in events.some()))
    if len(days) > 1:
        raise NoAnswer(Reason.SEVERAL_DATES, events.sure[::-1], events, choices=days)
    return earliest(events)
