"""Operators on how a set's numbers go over time."""

from collections.abc import Callable
from dataclasses import replace

from fhirqa.errors import FormError
from fhirqa.qa.execution.amounts import blood_pressure, exceeds, on_one_scale
from fhirqa.qa.execution.derived import Period
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators import aggregates, selectors
from fhirqa.qa.execution.operators.arithmetic import change_between
from fhirqa.qa.execution.operators.projections import value
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events
from fhirqa.qa.execution.results import Entry, Listing, Number, Result, Step, Verdict
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

Series = list[tuple[Event, Quantity]]

BY_PERIOD: dict[str, Callable[[Events], Result]] = {
    "count": aggregates.count,
    "count_distinct": aggregates.count_distinct,
    "sum": aggregates.total,
    "mean": aggregates.mean,
    "median": aggregates.median,
    "max": lambda events: value(selectors.highest(events)),
    "min": lambda events: value(selectors.lowest(events)),
}
_PERIODS = {"day": 10, "month": 7, "year": 4}  # the length of each in a date


def _series(events: Events, at_least_two: bool = False) -> Series:
    series = on_one_scale([event for event in events.some() if event.time] or events.sure)
    if at_least_two and len(series) < 2:
        raise NoAnswer(Reason.ONE_READING, _records(series))
    return series


def _records(series: Series) -> tuple[Event, ...]:
    return tuple(event for event, _ in reversed(series))


@operator()
def trend(events: Events) -> Listing:
    if not any(isinstance(event.value, Quantity) or event.dose or blood_pressure(event) for event in events.some()):
        return aggregates.listing(events)
    series = _series(events)
    entries: list[Entry] = []
    for event, number in series:
        entries += [Entry(part, part.value) for part in blood_pressure(event) or ()] or [Entry(event, number)]
    return Listing(Step("trend", series), _records(series), tuple(entries), is_trend=True)


def _moves(events: Events, upward: bool) -> Verdict:
    series = _series(events, at_least_two=True)
    overall, lately = (exceeds(series[-1][1], earlier, upward, "") for _, earlier in (series[0], series[-2]))
    if overall is None or series[0][1].comparator:
        raise NoAnswer(Reason.TOO_INEXACT, _records(series), series[0][0], series[-1][0])
    return Verdict(Step("direction", series, upward, lately), _records(series), overall)


@operator()
def is_increasing(events: Events) -> Verdict:
    """The last reading is above the first."""
    return _moves(events, upward=True)


@operator()
def is_decreasing(events: Events) -> Verdict:
    return _moves(events, upward=False)


@operator(in_paper=("trend",))
def change(events: Events) -> Result:
    """The last result less the first."""
    series = _series(events, at_least_two=True)
    return change_between(series[0][0], series[-1][0])


@operator(in_paper=())
def periods(events: Events, aggregate: str, length: str) -> Events:
    """One record for each day, month or year that has any, with their aggregate as its value."""
    if aggregate not in BY_PERIOD or length not in _PERIODS:
        raise FormError(f"a period takes one of {', '.join(BY_PERIOD)}, and one of {', '.join(_PERIODS)}")
    groups: dict[str, list[Event]] = {}
    for event in reversed(events.complete()):
        if not event.time or len(event.time.text) < _PERIODS[length]:
            raise NoAnswer(Reason.PERIOD_UNKNOWN, (event,), length)
        groups.setdefault(event.time.text[: _PERIODS[length]], []).append(event)
    is_one_thing = len({event.concept.name for event in events.sure}) == 1

    def period(date: str, members: tuple[Event, ...]) -> Period:
        if not isinstance(number := BY_PERIOD[aggregate](replace(events, sure=members)), Number):
            raise NoAnswer(Reason.NO_EXACT_NUMBER, members[::-1])
        return Period(
            members[-1].reference,
            Kind.OBSERVATION,
            members[-1].concept if is_one_thing else Concept(),
            time=Moment.parse(date),
            value=number.quantity,
            members=members,
            aggregate=aggregate,
            length=length,
        )

    found = tuple(period(date, tuple(reversed(own))) for date, own in sorted(groups.items()))
    return Events(found, step=Step("periods", events, aggregate, length))


@operator(in_paper=("trend",))
def by_period(events: Events, aggregate: str, length: str) -> Listing:
    return replace(aggregates.listing(periods(events, aggregate, length)), is_trend=True)
