"""Operators on lengths of time."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum, inf

from dateutil.relativedelta import relativedelta

from fhirqa.errors import FormError
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.landmarks import precedes
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Length, Pick, Scope
from fhirqa.qa.execution.results import DAYS_IN, Duration, Entry, Listing, Step
from fhirqa.qa.execution.truth import Truth, agreed
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind
from fhirqa.records.model.time import Moment

_DAY = timedelta(days=1)
# An order is often renewed once a year, and the old one closed without a date.
_RENEWAL = timedelta(days=400)
_FOR_SOME_DAYS = re.compile(r"(?i)(\bfor|x) ?\d+ ?(d|days?|wks?|weeks?)\b")  # such an order is often never closed


def in_time_unit(length: Duration, unit: str) -> Duration:
    if unit not in DAYS_IN:
        raise FormError(f"unknown unit of time {unit}; the units are {', '.join(DAYS_IN)}")
    if length.is_by_date and DAYS_IN[unit] < 1:
        raise NoAnswer(Reason.NOT_STATED, length.records, "time_of_day")
    return replace(length, unit=unit)


def _elapsed(step: Step, records: tuple[Event, ...], start: Moment, end: Moment, scope: Scope) -> Duration:
    is_by_date = {start.precision, end.precision} != {"time"}
    zone = None if is_by_date else scope.now.tzinfo
    bounds = [bound for moment in (start, end) for bound in moment.bounds(zone)]
    if is_by_date:
        bounds = [datetime.combine(bound, datetime.min.time()) for bound in bounds]
    least, most = (bounds[2] - bounds[1]) / _DAY, (bounds[3] - bounds[0]) / _DAY
    if most < 0:
        raise NoAnswer(Reason.NOT_STATED, records, "length")
    return Duration(step, records, max(least, 0), most, "days", start=bounds[1], is_by_date=is_by_date)


def _now(scope: Scope) -> Moment:
    return Moment.parse(scope.now.isoformat())


def lasts_beyond(length: Duration, limit: relativedelta, upward: bool, or_equal: bool) -> Truth:
    """Months and years go by the calendar, where the length has a start."""
    if length.start and length.start.year + limit.years < datetime.max.year - 1:
        days = (length.start + limit - length.start) / _DAY
    else:
        days = fsum(getattr(limit, unit) * size for unit, size in DAYS_IN.items() if unit != "weeks")
    gaps = (round(own - days, 9) * (1 if upward else -1) for own in (length.days, length.most_days))
    return agreed(*(gap > 0 or (gap == 0 and or_equal) for gap in gaps))


@operator(in_paper=("duration",))
def time_since(pick: Pick, unit: str = "days", *, scope: Scope) -> Duration:
    return in_time_unit(_elapsed(Step("time_since", pick), pick.events, pick.moment(), _now(scope), scope), unit)


@operator(in_paper=("duration",))
def time_since_end(pick: Pick, unit: str = "days", *, scope: Scope) -> Duration:
    if pick.event.end is None:
        raise pick.lacks("end")
    return in_time_unit(_elapsed(Step("time_since_end", pick), pick.events, pick.event.end, _now(scope), scope), unit)


@operator(in_paper=("duration",))
def time_between(first: Pick, second: Pick, unit: str = "days", *, scope: Scope) -> Duration:
    if precedes(second.event.time, first.event.time):
        first, second = second, first
    start, end = first.moment(), second.moment()
    step = Step("time_between", precedes(start, end) is True)
    return in_time_unit(_elapsed(step, (first.event, second.event), start, end, scope), unit)


def _lasted(records: tuple[Event, ...], start: Moment | None, scope: Scope, pick: Pick | None = None) -> Duration:
    """From `start` to the end of the first record, or else to death or to now."""
    event, death = records[0], scope.index.death.time if scope.index.death else None
    if any("no start" in one.flags for one in records):
        start = None
    if start and records[-1].is_only_noted:
        raise NoAnswer(Reason.DATE_UNKNOWN, records[::-1])
    if start is None or not (event.end or (event.current and not _FOR_SOME_DAYS.search(event.instructions))):
        raise NoAnswer(Reason.NOT_STATED, records, "end" if start else "start", pick)
    if event.end:
        until, end = "end", event.end
    else:
        until, end = ("death", death) if death and death.instant >= start.instant else ("now", _now(scope))
    return _elapsed(Step("duration", pick, start, end, until), records, start, end, scope)


def _own_length(event: Event, scope: Scope) -> Duration | None:
    try:
        return _lasted((event,), event.time, scope)
    except NoAnswer:
        return None


@operator()
def duration(pick: Pick, unit: str = "days", *, scope: Scope) -> Duration:
    """From start to end, or so far. For a vaccine or a test it is the time since, as in the paper."""
    event = pick.event
    if event.kind in (Kind.IMMUNIZATION, Kind.PERSON, *RESULTS) and event.end is None:
        return time_since(pick, unit, scope=scope)
    if event.kind in MEDICATIONS & LASTING and pick.selector in ("latest", "each"):
        course = _course(pick)
        return in_time_unit(_lasted(course, course[-1].time, scope, pick), unit)
    return in_time_unit(_lasted(pick.events, event.time, scope, pick), unit)


def _course(pick: Pick) -> tuple[Event, ...]:
    """The latest order with the earlier ones that lead up to it without a break."""
    course = list(pick.events if pick.selector == "latest" else pick.events[:1])
    for earlier in reversed([event for event in pick.among.sure if event not in course]):
        began = course[-1].time
        if not (began and earlier.time):
            break
        may_be_renewed = earlier.end is None and began.first - earlier.time.last < _RENEWAL
        if earlier.current or (earlier.end and earlier.end.last + _DAY >= began.first):
            course.append(earlier)
        elif may_be_renewed and (pick.event.current or pick.event.end):
            raise NoAnswer(Reason.COURSE_UNKNOWN, pick.among.sure[::-1])
        else:
            break
    return tuple(course)


def _combined_length(events: Events, unit: str, scope: Scope, is_mean: bool) -> Duration:
    """Records that do not say how long they lasted are left out, so that a total is the least that it can be."""
    if not (lengths := [length for one in events.some() if (length := _own_length(one, scope))]):
        raise NoAnswer(Reason.NOT_STATED, events.sure[::-1], "length")
    divisor = len(lengths) if is_mean else 1
    least, most = fsum(one.days for one in lengths) / divisor, fsum(one.most_days for one in lengths) / divisor
    most = most if is_mean or len(lengths) == len(events.sure) else inf
    step, is_by_date = Step("combined_length", events, lengths, is_mean), any(one.is_by_date for one in lengths)
    return in_time_unit(Duration(step, events.sure[::-1], least, most, "days", is_by_date=is_by_date), unit)


@operator(in_paper=("duration",))
def total_duration(events: Events, unit: str = "days", *, scope: Scope) -> Duration:
    return _combined_length(events, unit, scope, is_mean=False)


@operator(in_paper=("duration",))
def mean_duration(events: Events, unit: str = "days", *, scope: Scope) -> Duration:
    return _combined_length(events, unit, scope, is_mean=True)


@operator(in_paper=("duration",))
def durations(events: Events, unit: str = "days", *, scope: Scope) -> Listing:
    """How long each lasted."""
    lengths = {one: in_time_unit(_lasted((one,), one.time, scope), unit) for one in events.some()}
    entries = tuple(Entry(one, length.quantity) for one, length in lengths.items())
    return Listing(Step("durations", events, list(lengths.values())), events.sure[::-1], entries)


def _by_length(events: Events, sign: int, selector: str, scope: Scope) -> Pick:
    lengths = {one: length for one in reversed(events.some()) if (length := _own_length(one, scope))}
    if not lengths:
        raise NoAnswer(Reason.NOT_STATED, events.sure[::-1], "length")
    best = max(lengths.values(), key=lambda length: sign * length.days)
    ties = tuple(one for one, own in lengths.items() if (own.days, own.most_days) == (best.days, best.most_days))

    def may_win(event: Event) -> bool:
        if (own := lengths.get(event)) is None:
            return True
        return own.most_days > best.days if sign > 0 else own.days < best.most_days

    if rivals := tuple(one for one in reversed(events.sure) if one not in ties and may_win(one)):
        raise NoAnswer(Reason.LENGTH_UNKNOWN, rivals)
    return Pick(ties, events, selector, best)


@operator(in_paper=("max",))
def longest(events: Events, *, scope: Scope) -> Pick:
    return _by_length(events, 1, "longest", scope)


@operator(in_paper=("min",))
def shortest(events: Events, *, scope: Scope) -> Pick:
    return _by_length(events, -1, "shortest", scope)


def _lasts(event: Event, limit: Length, scope: Scope, upward: bool, or_equal: bool) -> Truth:
    length = _own_length(event, scope)
    return lasts_beyond(length, limit.delta, upward, or_equal) if length else None


@operator(in_paper=())
def longer_than(event: Event, limit: Length, *, scope: Scope) -> Truth:
    return _lasts(event, limit, scope, upward=True, or_equal=False)


@operator(in_paper=())
def shorter_than(event: Event, limit: Length, *, scope: Scope) -> Truth:
    return _lasts(event, limit, scope, upward=False, or_equal=False)


@operator(in_paper=())
def lasts_at_least(event: Event, limit: Length, *, scope: Scope) -> Truth:
    return _lasts(event, limit, scope, upward=True, or_equal=True)


@operator(in_paper=())
def lasts_at_most(event: Event, limit: Length, *, scope: Scope) -> Truth:
    return _lasts(event, limit, scope, upward=False, or_equal=True)
