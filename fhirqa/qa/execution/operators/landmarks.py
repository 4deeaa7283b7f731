"""Conditions that place a record before, after or alongside another, and operators that order two records."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import lru_cache

from fhirqa.qa.execution.derived import Ending
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Length, Pick
from fhirqa.qa.execution.results import Step, Texts
from fhirqa.qa.execution.truth import Truth, all_true, any_true, opposite
from fhirqa.records.model.chart import LASTING, Event, Kind
from fhirqa.records.model.time import Interval, Moment


def precedes(earlier: Moment | None, later: Moment | None) -> Truth:
    if earlier is None or later is None:
        return None
    if earlier.precision == later.precision == "time":
        return earlier.first < later.first if earlier.offset == later.offset else earlier.instant < later.instant
    return True if earlier.last < later.first else False if earlier.first > later.last else None


def is_near(time: Moment | None, moment: Moment | None, length: Length, back: bool, on: bool) -> Truth:
    """Whether the time lies in the stretch that goes `back` from the moment, or `on` from it, or both."""
    if time is None or moment is None:
        return None
    widest, narrowest = _stretches(
        moment, length, back, on, UTC if time.precision == moment.precision == "time" else None
    )
    return widest.contains(time) and (narrowest.contains(time) or None)


@lru_cache(maxsize=1024)
def _stretches(moment: Moment, length: Length, back: bool, on: bool, zone: tzinfo | None) -> tuple[Interval, Interval]:
    """A landmark with only a date may have been at any time of that day, so there is a widest and a narrowest."""
    (first, last), behind, ahead = moment.bounds(zone), length.delta * back, length.delta * on
    return Interval(first - behind, last + ahead, zone), Interval(last - behind, first + ahead, zone)


def for_any(landmark: Pick, test: Callable[[Event], Truth]) -> Truth:
    found: Truth = False
    for truth in map(test, landmark.landmarks):
        if truth:
            return True
        found = None if truth is None else found
    return found


def for_any_other(event: Event, landmark: Pick, test: Callable[[Event], Truth]) -> Truth:
    """A record is not before, after or near itself, nor those that tie with it as the landmark."""
    if landmark.selector != "each" and event in landmark.events:
        return False
    return for_any(landmark, lambda one: one is not event and test(one))


def _is_momentary(event: Event) -> bool:
    """Whether it happened at one time, and so ended when it began."""
    goes_on = event.kind in LASTING or event.kind is Kind.ENCOUNTER or event.current
    return isinstance(event, Ending) or not (event.end or goes_on)


@operator(in_paper=())
def ending(pick: Pick) -> Pick:
    """A record that stands at this one's end."""
    ended = [one for one in pick.events if one.end or not one.current]
    ends = tuple(Ending.of(one, one.time if _is_momentary(one) else one.end) for one in ended)
    if not any(one.time for one in ends) or (pick.selector != "each" and len(ended) < len(pick.events)):
        raise pick.lacks("end")
    return replace(pick, events=ends)


@operator(in_paper=())
def before(event: Event, landmark: Pick) -> Truth:
    return for_any_other(event, landmark, lambda one: precedes(event.possible_time, one.possible_time))


@operator(in_paper=())
def after(event: Event, landmark: Pick) -> Truth:
    return for_any_other(event, landmark, lambda one: precedes(one.possible_time, event.possible_time))


def _with_end(landmark: Pick) -> Pick:
    if not any(one.end for one in landmark.landmarks):
        raise landmark.lacks("end")
    return landmark


@operator(in_paper=())
def before_end(event: Event, landmark: Pick) -> Truth:
    return for_any(
        _with_end(landmark), lambda one: precedes(event.possible_time, one.end) if one.end else one.current or None
    )


@operator(in_paper=())
def after_end(event: Event, landmark: Pick) -> Truth:
    return for_any(
        _with_end(landmark), lambda one: not (one.current and not one.end) and precedes(one.end, event.possible_time)
    )


@operator(in_paper=())
def soon_after(event: Event, landmark: Pick, length: Length) -> Truth:
    return for_any_other(
        event, landmark, lambda one: is_near(event.possible_time, one.known_time, length, back=False, on=True)
    )


@operator(in_paper=())
def soon_before(event: Event, landmark: Pick, length: Length) -> Truth:
    return for_any_other(
        event, landmark, lambda one: is_near(event.possible_time, one.known_time, length, back=True, on=False)
    )


@operator(in_paper=())
def near(event: Event, landmark: Pick, length: Length) -> Truth:
    return for_any_other(
        event, landmark, lambda one: is_near(event.possible_time, one.known_time, length, back=True, on=True)
    )


def _is_long_before(earlier: Event, later: Event, length: Length) -> Truth:
    is_soon = is_near(later.possible_time, earlier.known_time, length, back=True, on=True)
    return all_true(precedes(earlier.possible_time, later.possible_time), opposite(is_soon))


@operator(in_paper=())
def long_after(event: Event, landmark: Pick, length: Length) -> Truth:
    return for_any_other(event, landmark, lambda one: _is_long_before(one, event, length))


@operator(in_paper=())
def long_before(event: Event, landmark: Pick, length: Length) -> Truth:
    return for_any_other(event, landmark, lambda one: _is_long_before(event, one, length))


@operator(in_paper=())
def same_day(event: Event, landmark: Pick) -> Truth:
    def shares_day(other: Event) -> Truth:
        if not (event.possible_time and other.known_time) or other.known_time.precision in ("year", "month"):
            return None
        day = Moment.parse(other.known_time.date)
        return Interval(day.first, day.last).contains(event.possible_time)

    return for_any_other(event, landmark, shares_day)


def _is_over_by(event: Event, moment: Moment | None) -> Truth:
    if event.end or _is_momentary(event):
        return precedes(event.end or event.time, moment)
    return False if event.current or precedes(event.time, moment) is False else None


def _overlap(event: Event, other: Event) -> Truth:
    begins_later = _is_over_by(other, event.time)
    # A condition may have begun long before it was written down.
    if begins_later and event.time_is_entry and event.kind is Kind.CONDITION:
        begins_later = None
    return opposite(any_true(begins_later, _is_over_by(event, other.time))) if event.time and other.time else None


@operator(in_paper=())
def active_at(event: Event, landmark: Pick) -> Truth:
    """It was going on when the landmark happened or began."""
    return for_any_other(event, landmark, lambda one: _overlap(event, Ending.of(one, one.time)))


@operator(in_paper=())
def active_while(event: Event, landmark: Pick) -> Truth:
    return for_any_other(event, landmark, lambda one: _overlap(event, one))


def _in_order(first: Pick, second: Pick) -> tuple[Event, Event]:
    for one, other in ((first, second), (second, first)):
        if one.event.time is None:
            raise one.lacks("date")
        if precedes(one.event.time, other.event.time):
            return one.event, other.event
    raise NoAnswer(Reason.ORDER_UNKNOWN, (first.event, second.event))


@operator(in_paper=())
def came_first(first: Pick, second: Pick) -> Texts:
    earlier, later = _in_order(first, second)
    return Texts(Step("order", "first"), (earlier, later), (earlier,))


@operator(in_paper=())
def came_last(first: Pick, second: Pick) -> Texts:
    earlier, later = _in_order(first, second)
    return Texts(Step("order", "last"), (later, earlier), (later,))
