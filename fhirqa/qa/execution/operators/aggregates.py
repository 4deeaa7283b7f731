"""Operators on a whole set of records."""

from dataclasses import replace
from math import fsum

from fhirqa.errors import FormError
from fhirqa.qa.answer import Abstention, Answer, AnswerType, Item, Status
from fhirqa.qa.execution.operators.comparisons import exceeds, on_one_scale
from fhirqa.qa.execution.operators.projections import quantity_answer, value
from fhirqa.qa.execution.operators.registry import OPERATORS, operator
from fhirqa.qa.execution.operators.states import STILL_ACTIVE
from fhirqa.qa.execution.operators.values import Events, Pick
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.phrasing.records import counted, describe, name, on, sentence
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.quantity import Quantity

BY_PERIOD = ("count", "count_distinct", "sum", "mean", "max", "min")
_PERIODS = {"day": 10, "month": 7, "year": 4}  # the length of each in a date


def yes_or_no(truth: bool, text: str, records: tuple[Event, ...]) -> Answer:
    return Answer(Status.ANSWERED, sentence(text), AnswerType.BOOLEAN, truth, records=records)


@operator("delta", "exists", in_paper=("delta",), yes_or_no=True)
def exists(events: Events) -> Answer:
    if not events.sure:
        events.complete()
        text = events.no_record()
        if events.conditions == (STILL_ACTIVE,) and events.passed_over:
            text = f"No: {describe(events.passed_over[-1])}, and there is no record of one {STILL_ACTIVE}"
        return yes_or_no(False, text, events.passed_over[::-1])
    among = f", the latest of {len(events.sure)} records" if len(events.sure) > 1 else ""
    conditions = events.qualified if among else ""
    return yes_or_no(True, f"Yes: {describe(events.sure[-1])}{among}{conditions}", events.sure[::-1])


@operator(in_paper=("delta",), yes_or_no=True)
def every(events: Events) -> Answer:
    """Whether the set's last condition holds of every record that meets the others."""
    if events.exceptions:
        tested = len(events.exceptions) + len(events.sure) + len(events.unsure)
        text = f"No, not in {len(events.exceptions)} of {counted(tested, 'record')}"
        return yes_or_no(
            False, f"{text}; on the latest of them, {describe(events.exceptions[-1])}", events.exceptions[::-1]
        )
    return yes_or_no(
        True, f"Yes: {counted(len(events.some()), 'record')} of {events.label}, and no other", events.sure[::-1]
    )


@operator()
def count(events: Events) -> Answer:
    # A panel and its own components are one record.
    counted_once = {
        (event.reference, event.relative and event.concept, "ward" in event.flags and event): event
        for event in events.complete()
    }
    found = tuple(counted_once.values())
    if not found:
        return Answer(Status.ANSWERED, events.no_record(), AnswerType.COUNT, 0)
    text = f"{counted(len(found), 'record')} of {events.label}, {'the latest ' * (len(found) > 1)}{on(found[-1].time)}"
    return Answer(Status.ANSWERED, sentence(text), AnswerType.COUNT, len(found), records=found[::-1])


@operator(in_paper=("count",))
def count_distinct(events: Events) -> Answer:
    """Of names. A mixture with no code of its own counts as its ingredients."""
    found = events.complete()
    concepts = {event.concept for event in found}
    names = {part.casefold(): part for one in concepts for part in one.ingredients or (one.name,)}
    told = phrasing.listed(sorted(names.values()))
    text = f"{len(names)} different, in {counted(len(found), 'record')} of {events.label}: {told}"
    return Answer(
        Status.ANSWERED,
        sentence(text) if found else events.no_record(),
        AnswerType.COUNT,
        len(names),
        records=found[::-1],
    )


def _exact_amounts(events: Events) -> list[Quantity]:
    measured = on_one_scale(events.some())
    exact = {event for event, number in measured if not number.comparator and not phrasing.blood_pressure(event)}
    if unusable := [
        event
        for event in events.sure
        if event not in exact and (phrasing.result(event) or event.kind is not Kind.OBSERVATION)
    ]:
        text = f"These cannot be added up, because one has no single exact number: {describe(unusable[-1])}."
        raise Abstention(Status.AMBIGUOUS, text, tuple(reversed(unusable)))
    return [number for _, number in measured]


@operator("sum")
def total(events: Events) -> Answer:
    if orders := [
        event for event in events.some() if event.kind in (Kind.PRESCRIPTION, Kind.MEDICATION_STATEMENT, Kind.DISPENSE)
    ]:
        text = f"No record of the amounts given, only of what was to be taken: {describe(orders[-1])}."
        raise Abstention(Status.NOT_FOUND, text, tuple(reversed(orders)))
    amounts = _exact_amounts(events)
    number = replace(amounts[-1], value=round(fsum(one.value for one in amounts), 6))
    return quantity_answer(
        number, f"The total of {events.label} is {number}, from {counted(len(amounts), 'record')}", events.sure[::-1]
    )


@operator(in_paper=("sum",))
def sum_ordered(events: Events) -> Answer:
    """One dose for each order, which is not what was given."""
    dosed = replace(events, sure=tuple(event for event in events.some() if event.dose) or events.sure)
    amounts = _exact_amounts(dosed)
    number = replace(amounts[-1], value=round(fsum(one.value for one in amounts), 6))
    undosed = len(events.sure) - len(amounts)
    text = f"The doses on {counted(len(amounts), 'order')} of {events.label} add up to {number}, counting each once"
    return quantity_answer(number, text + f"; {undosed} more state no dose" * bool(undosed), dosed.sure[::-1])


@operator()
def mean(events: Events) -> Answer:
    amounts = _exact_amounts(events)
    number = replace(amounts[-1], value=round(fsum(one.value for one in amounts) / len(amounts), 6))
    return quantity_answer(
        number, f"The mean of {events.label} is {number}, from {counted(len(amounts), 'record')}", events.sure[::-1]
    )


@operator("summary")
def listing(events: Events) -> Answer:
    """Every record. A form that is only a set means this."""
    untold = ""
    # Real charts hold results with no range, which must not hide those that are flagged.
    if events.sure and {doubt for _, doubt in events.unsure} <= {"abnormal", "high", "low"} and events.unsure:
        untold = f". Of {counted(len(events.unsure), 'other record')} the chart does not say"
        events = replace(events, unsure=())
    found = events.some()
    if {name(event) for event in found} != {events.subject}:
        told = phrasing.listed([name(event) for event in reversed(found)], at_most=30)
    else:
        told = phrasing.listed(
            [describe(event).removeprefix(name(event)).strip().removeprefix("was ") for event in reversed(found)]
        )
    items = tuple(item for event in found for item in phrasing.items(event))
    text = f"{counted(len(found), 'record')} of {events.label}: {told}{untold}"
    return Answer(Status.ANSWERED, sentence(text), AnswerType.LIST, items, records=found[::-1])


def _series(events: Events) -> list[tuple[Event, Quantity]]:
    return on_one_scale([event for event in events.some() if event.time] or events.sure)


def _change(series: list[tuple[Event, Quantity]]) -> str:
    def shown(point: tuple[Event, Quantity]) -> str:
        return f"{phrasing.result(point[0]) if point[0].parts else point[1]} {on(point[0].time)}"

    before = f"; the reading before the last was {shown(series[-2])}" if len(series) > 2 else ""
    span = f"from {shown(series[0])} to {shown(series[-1])}"
    return f"{name(series[-1][0])} went {span}, over {counted(len(series), 'reading')}{before}"


@operator()
def trend(events: Events) -> Answer:
    if not any(
        isinstance(event.value, Quantity) or event.dose or phrasing.blood_pressure(event) for event in events.some()
    ):
        return listing(events)
    series = _series(events)
    items: list[Item] = []
    for event, number in series:
        point = phrasing.item(number, event)
        items += [item for part in phrasing.blood_pressure(event) or () for item in phrasing.items(part)] or [point]
    text = _change(series) if len(series) > 1 else f"There is only one reading, so no trend: {describe(series[0][0])}"
    records = tuple(event for event, _ in reversed(series))
    return Answer(Status.ANSWERED, sentence(text), AnswerType.LIST, tuple(items), records=records, is_trend=True)


def _moves(events: Events, upward: bool) -> Answer:
    series = _series(events)
    records = tuple(event for event, _ in reversed(series))
    if len(series) < 2:
        raise Abstention(
            Status.NOT_FOUND, f"No record of a second reading to compare with: {describe(records[0])}.", records
        )
    last = series[-1][1]
    overall, lately = (exceeds(last, earlier, upward, "") for _, earlier in (series[0], series[-2]))
    if overall is None or series[0][1].comparator:
        raise Abstention(
            Status.AMBIGUOUS, sentence(f"The readings are not exact enough to tell: {_change(series)}"), records
        )
    turned = ", overall, though not at the last reading" if overall and not lately else ""
    if not overall and lately:
        turned = ", not overall, though it did at the last reading"
    return yes_or_no(overall, f"{'Yes' if overall else 'No'}{turned}: {_change(series)}", records)


@operator(yes_or_no=True)
def is_increasing(events: Events) -> Answer:
    """The last reading is above the first."""
    return _moves(events, upward=True)


@operator(yes_or_no=True)
def is_decreasing(events: Events) -> Answer:
    return _moves(events, upward=False)


@operator(in_paper=("trend",))
def by_period(events: Events, aggregate: str, period: str) -> Answer:
    """A count, sum, mean, max or min for each day, month or year that has records."""
    if aggregate not in BY_PERIOD or period not in _PERIODS:
        raise FormError(f"by_period takes one of {', '.join(BY_PERIOD)}, and one of {', '.join(_PERIODS)}")
    length = _PERIODS[period]
    if vague := [one for one in events.some() if not one.time or len(one.time.text) < length]:
        raise Abstention(
            Status.AMBIGUOUS, f"The chart does not give the {period} of this: {describe(vague[-1])}.", tuple(vague)
        )
    groups: dict[str, list[Event]] = {}
    for event in events.sure:
        groups.setdefault(event.time.text[:length] if event.time else "", []).append(event)
    items = []
    for key, own in sorted(groups.items()):
        result = OPERATORS[aggregate].function(replace(events, sure=tuple(own)))
        answer = value(result) if isinstance(result, Pick) else result
        if isinstance(answer.value, tuple):
            raise Abstention(
                Status.AMBIGUOUS, f"This has several numbers; ask about one: {describe(own[-1])}.", tuple(own)
            )
        items.append(Item(answer.value, answer.unit, key, f"{aggregate} of {events.subject}", answer.comparator))
    told = phrasing.listed(
        [f"{one.time}: {one.value:g} {one.unit or ''}".strip() for one in reversed(items)], at_most=12
    )
    text = f"The {aggregate} of {events.label} by {period}: {told}"
    return Answer(
        Status.ANSWERED, sentence(text), AnswerType.LIST, tuple(items), records=events.sure[::-1], is_trend=True
    )
