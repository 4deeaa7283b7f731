"""What still goes on, where a record's own status is out of date or another record disagrees."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from fhirqa.records.fhir.layout import TABLE
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.time import TICK, Moment
from fhirqa.records.model.values import changed

_RULES = TABLE["currency"]
_ACUTE, _CHRONIC = (re.compile(_RULES[name], re.IGNORECASE | re.VERBOSE) for name in ("acute", "chronic"))
_DRUG_LISTS = MEDICATIONS & LASTING
_WEIGHED = _DRUG_LISTS | {Kind.CONDITION, Kind.ALLERGY}
_DAY = 24 * 60 * 60


def lapses_at(event: Event) -> datetime | None:
    """When time alone changes what the record says, on the wall clock."""
    if event.end:
        return event.end.last + TICK if "runs out" in event.flags and event.end.last < datetime.max else None
    if "visit diagnosis" not in event.flags or event.current is False or not event.time or event.time.last.year > 9000:
        return None
    course = course_of(event.concept)
    if course == "chronic" or (event.current and course != "acute"):
        return None
    return event.time.last + timedelta(_RULES["days"][course])


@lru_cache(maxsize=1 << 12)
def course_of(diagnosis: Concept) -> str:
    names = " ".join(diagnosis.names)
    return "chronic" if _CHRONIC.search(names) else "acute" if _ACUTE.search(names) else "other"


@lru_cache(maxsize=1 << 14)
def _keys(concept: Concept) -> tuple[str, ...]:
    """Records are of one thing when they share a code or a name."""
    return tuple(
        "; ".join((key, *concept.qualifiers))
        for key in (*concept.codes, *(one.casefold() for one in concept.names[:1]))
    )


def reconciled(events: list[Event], now: datetime, denials: Sequence[Event] = ()) -> list[Event]:
    """`events` are as of `now`, oldest first."""
    listed = [one for one in events if one.kind in _WEIGHED]
    stops, revised = _stops_by_key(listed, now), {}
    for event in listed:
        if event.current is not False:
            own = [stop for key in _keys(event.concept) for stop in stops.get(key, ())]
            revised[event] = _after_stops(_after_visit(event, now), own) if own else _after_visit(event, now)
    if against := _statements_against(listed, denials, now):
        revised |= {key: _disputed(one, against) for key, one in revised.items() if one.kind in _DRUG_LISTS}
    revised |= dict(_against_doses(events, revised))
    kept = _with_devices_once(events)
    return list(map(revised.get, kept, kept)) if revised else kept


def _stops_by_key(events: list[Event], now: datetime) -> dict[str, list[Event]]:
    stops: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        if event.current is False and (told := _stopped_by(event)) and not told.is_after(now):
            for key in _keys(event.concept):
                stops[key].append(event)
    return stops


def _statements_against(events: list[Event], denials: Sequence[Event], now: datetime) -> list[Event]:
    """Those that, by `now`, have a drug as not taken or as stopped."""
    statement = Kind.MEDICATION_STATEMENT
    ended = (one for one in events if one.kind is statement and one.status in _RULES["stopped"])
    against = [*(changed(one, status="not taken") for one in denials), *(one for one in ended if _stopped_by(one))]
    return [one for one in against if not ((told := _stopped_by(one)) and told.is_after(now))]


def _with_devices_once(events: list[Event]) -> list[Event]:
    """A statement of use stands for the Device that it refers to."""
    device = Kind.DEVICE
    used = {one.concept for one in events if one.kind is device and not one.reference.startswith("Device/")}
    if not used:
        return events
    return [one for one in events if not (one.reference.startswith("Device/") and one.concept in used)]


def _after_visit(event: Event, now: datetime) -> Event:
    if event.kind is not Kind.CONDITION or not (lapse := lapses_at(event)) or now.replace(tzinfo=None) < lapse:
        return event
    remark = f"{event.concept.name} is the diagnosis of a past visit, and that record does not show that it lasts"
    if course_of(event.concept) == "acute":
        return changed(event, current=False, status="past", remark=remark)
    return changed(event, flags=event.flags | {"may be over"}, remark=remark)


def _stopped_by(stop: Event) -> Moment | None:
    return stop.end or stop.noted or stop.time


def _last_affirmed(event: Event) -> Moment | None:
    return max(filter(None, (event.time, event.noted)), key=lambda one: one.instant, default=None)


def _later_stops(event: Event, stops: list[Event]) -> list[tuple[Event, Moment]]:
    """Those of its sort that were told on a later day than it was last affirmed, the latest first."""
    affirmed = _last_affirmed(event)
    if not affirmed or event.current is False:
        return []
    instant, kinds = affirmed.instant, _DRUG_LISTS if event.kind in _DRUG_LISTS else {event.kind}
    alike = ((stop, _stopped_by(stop)) for stop in dict.fromkeys(stops) if stop.kind in kinds)
    later = [(stop, told) for stop, told in alike if told and instant < told.instant and affirmed.date != told.date]
    return sorted(later, key=lambda pair: pair[0].order, reverse=True)


def _after_stops(event: Event, stops: list[Event]) -> Event:
    for stop, told in _later_stops(event, stops):
        if event.time and stop.time and stop.time.date == event.time.date:
            is_ended = True  # the same course, told again
        elif event.kind in _DRUG_LISTS:
            # An earlier order gave way to this one, and a course that was finished says nothing of another.
            if stop.status not in _RULES["stopped"] or (stop.kind is Kind.PRESCRIPTION and stop.order < event.order):
                continue
            # Each hospital stay orders and stops a patient's usual drugs.
            is_ended = stop.kind is not Kind.PRESCRIPTION or stop.encounter in ("", event.encounter)
        elif event.status and (stop.order < event.order or event.encounter != stop.encounter):
            continue  # another episode
        else:
            is_ended = True
        remark = (
            f"{event.reference} has {event.concept.name} as {event.status or 'not ended'}, "
            f"but {stop.reference} has it as {stop.status or 'ended'} by {told.date}"
        )
        if is_ended:
            return changed(event, current=False, status=stop.status, end=stop.end, planned_end=None, remark=remark)
        return changed(event, remark=remark)
    return event


def _disputed(drug: Event, statements: list[Event]) -> Event:
    """In doubt, where a later statement has it as not taken, or has a drug of much the same name as stopped."""
    affirmed = _last_affirmed(drug)
    for statement in statements if drug.current is not False else ():
        told = _stopped_by(statement)
        if told and affirmed and (told.instant < affirmed.instant or told.date == affirmed.date):
            continue
        fewer, more = sorted((_words(drug.concept), _words(statement.concept)), key=len)
        if (fewer and fewer <= more) or not set(_keys(drug.concept)).isdisjoint(_keys(statement.concept)):
            remark = (
                f"the sources conflict: {drug.reference} has {drug.concept.name} as {drug.status or 'not ended'}, "
                f"but {statement.reference} has it as {statement.status}" + (f" by {told.date}" if told else "")
            )
            return changed(drug, current=None, status="", remark=remark)
    return drug


@lru_cache(maxsize=1 << 12)
def _words(drug: Concept) -> frozenset[str]:
    return frozenset(re.findall(r"\w+(?:\.\d+)?", "".join(drug.names[:1]).casefold()))


def _last_of_each(events: list[Event], kind: Kind) -> dict[str, Event]:
    return {key: one for one in events if one.kind is kind for key in _keys(one.concept)}


def _against_doses(events: list[Event], revised: dict[Event, Event]) -> Iterator[tuple[Event, Event]]:
    """The last order of each drug, where the last dose given does not fit it."""
    orders = _last_of_each(events, Kind.PRESCRIPTION)
    doses = _last_of_each(events, Kind.ADMINISTRATION) if orders else {}
    for key, dose in doses.items():
        if key not in orders or not dose.time or dose.order < orders[key].order:
            continue
        order = revised.get(orders[key], orders[key])
        # Only in one unit: loading the tables of units takes a second.
        given = dose.dose if dose.dose and order.dose and dose.dose.scale == order.dose.scale != "" else None
        if order.end and dose.time.instant > order.end.instant + _DAY:
            remark = f"the order ended on {order.end.date}, but a dose was given on {dose.time.date}"
        elif order.current and given and order.dose and round(given.value - order.dose.value, 6):
            remark = f"the order is for {order.dose}, but the last dose given, on {dose.time.date}, was {dose.dose}"
        else:
            continue
        yield orders[key], changed(order, remark=f"{remark} ({dose.reference})")
