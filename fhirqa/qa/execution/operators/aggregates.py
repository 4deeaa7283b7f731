"""Operators on a whole set of records."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import fsum

from fhirqa.errors import FormError
from fhirqa.qa.execution.amounts import blood_pressure, has_result, on_one_scale
from fhirqa.qa.execution.derived import Period
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.selection import select
from fhirqa.qa.execution.operators.values import Events, Scope
from fhirqa.qa.execution.results import Entry, Listing, Number, Step, Verdict
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.quantity import Quantity

# Real charts hold results with no range and orders with no reason or end. They must not hide the rest of a list.
_OFTEN_UNSTATED = frozenset({"is_abnormal", "is_high", "is_low", "has_reason", "at_discharge", "is_current", "is_open"})


@operator("delta", "exists", in_paper=("delta",))
def exists(events: Events) -> Verdict:
    if events.sure or events.complete():
        return Verdict(Step("exists", events), events.sure[::-1], True)
    # The last few results, all seen and all failing, are no silence.
    is_silence = not (events.passed_over and events.source and events.source.is_cut)
    return Verdict(Step("no_record", events), events.passed_over[::-1], False, is_from_silence=is_silence)


def _tested(events: Events, scope: Scope) -> Events:
    """The records that meet every condition but the last."""
    if not events.conditions:
        raise FormError("every and share test the last condition of a λ; write λx.among(x, ...) ^ condition")
    return select(events.conditions[:-1], scope) if events.conditions[1:] else events


@operator(in_paper=("delta",))
def every(events: Events, *, scope: Scope) -> Verdict:
    """Whether the set's last condition holds of every record that meets the others."""
    tested = _tested(events, scope)
    last = events.conditions[-1]
    if exceptions := tuple(one for one in tested.sure if one not in events.membership):
        return Verdict(Step("every", tested, last, exceptions), exceptions[::-1], False)
    # A record that may not belong matters only if it may fail.
    doubts = {**events.unsure, **tested.unsure}
    if open_ones := {one: own for one, own in doubts.items() if not (tested.sure and last.test(one))}:
        raise replace(tested, unsure=open_ones).undecided()
    if not tested.sure:
        raise NoAnswer(Reason.NO_RECORD, (), tested)
    return Verdict(Step("every", tested, last, ()), tested.sure[::-1], True)


@operator(in_paper=())
def share(events: Events, *, scope: Scope) -> Number:
    """The percentage that meet the last condition, of the records that meet the others."""
    tested = _tested(events, scope)
    whole, part = counted_once(tested.some()), counted_once(events.complete())
    step = Step("share", tested, events.conditions[-1], len(part), len(whole))
    records = tuple(dict.fromkeys((*part[::-1], *whole[::-1])))
    return Number(step, records, Quantity(round(100 * len(part) / len(whole), 6), "%"))


def counted_once(events: Iterable[Event]) -> tuple[Event, ...]:
    """A panel and its own components are one record."""

    def identity(event: Event) -> object:
        is_apart = (
            "ward" in event.flags
            or ("contained" in event.flags and not event.is_component)
            or isinstance(event, Period)
        )
        return event if is_apart else (event.reference, event.relative and event.concept)

    return tuple({identity(event): event for event in events}.values())


@operator()
def count(events: Events) -> Number:
    found = counted_once(events.complete())
    return Number(Step("count", events), found[::-1], Quantity(len(found)), is_count=True)


@operator(in_paper=("count",))
def count_distinct(events: Events) -> Number:
    """Of names. A mixture with no code of its own counts as its ingredients."""
    concepts = dict.fromkeys(event.concept for event in events.complete())
    names = {part.casefold(): part for one in concepts for part in one.ingredients or (one.name,)}
    step = Step("count_distinct", events, sorted(names.values()))
    return Number(step, events.sure[::-1], Quantity(len(names)), is_count=True)


def _aggregate(name: str, events: Events, combine: Callable[[list[float]], float]) -> Number:
    measured = on_one_scale(events.some())
    exact = {event for event, number in measured if not number.comparator and not blood_pressure(event)}
    # A test with no result at all is left out.
    if unusable := [
        one for one in events.sure if one not in exact and (has_result(one) or one.kind != Kind.OBSERVATION)
    ]:
        raise NoAnswer(Reason.NO_EXACT_NUMBER, tuple(reversed(unusable)))
    number = replace(measured[-1][1], value=round(combine([one.value for _, one in measured]), 6))
    return Number(Step(name, events, len(measured)), events.sure[::-1], number)


@operator("sum")
def total(events: Events) -> Number:
    to_be_taken = (Kind.PRESCRIPTION, Kind.MEDICATION_STATEMENT, Kind.DISPENSE)
    if orders := [event for event in events.some() if event.kind in to_be_taken]:
        raise NoAnswer(Reason.ONLY_ORDERED, tuple(reversed(orders)))
    return _aggregate("sum", events, fsum)


@operator(in_paper=("sum",))
def sum_ordered(events: Events) -> Number:
    """One dose for each order, which is not what was given."""
    dosed = replace(events, sure=tuple(event for event in events.some() if event.dose) or events.sure)
    return replace(_aggregate("sum", dosed, fsum), step=Step("sum_ordered", events))


@operator()
def mean(events: Events) -> Number:
    return _aggregate("mean", events, statistics.fmean)


@operator(in_paper=("mean",))
def median(events: Events) -> Number:
    return _aggregate("median", events, statistics.median)


def entries_of(event: Event) -> list[Entry]:
    """A panel gives one for each part."""
    if "organism" in event.flags:
        return [Entry(event, None)]
    if event.value is None and event.parts and event.kind is not Kind.ENCOUNTER:
        return [one for part in event.parts for one in entries_of(part)]
    return [Entry(event, event.value)]


def _listable(events: Events) -> tuple[Event, ...]:
    is_apart = all(any(one.name in _OFTEN_UNSTATED for one in own) for own in events.unsure.values())
    return events.sure if events.sure and is_apart else events.some()


@operator("summary")
def listing(events: Events) -> Listing:
    """Every record. A form that is only a set means this."""
    found = _listable(events)
    return Listing(Step("summary", events), found[::-1], tuple(one for event in found for one in entries_of(event)))


@operator(in_paper=("time",))
def times(events: Events) -> Listing:
    found = counted_once(_listable(events))
    if not (entries := tuple(Entry(one, one.time) for one in found if one.time)):
        raise NoAnswer(Reason.NOT_STATED, found[::-1], "date")
    return Listing(Step("times", events), found[::-1], entries)
