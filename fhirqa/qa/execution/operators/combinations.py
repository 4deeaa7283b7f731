"""Operators on two records or two answers, and on an answer's unit."""

from dataclasses import replace

from fhirqa.errors import FormError
from fhirqa.qa.answer import Abstention, Answer, AnswerType, Item, Status
from fhirqa.qa.execution.operators.aggregates import yes_or_no
from fhirqa.qa.execution.operators.comparisons import exceeds, on_one_scale
from fhirqa.qa.execution.operators.projections import quantity_answer
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Pick
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event
from fhirqa.records.model.quantity import Quantity


def _numbers(first: Event, second: Event) -> tuple[Quantity, Quantity, str]:
    told = f"{phrasing.describe(first)}, and {phrasing.describe(second)}"
    measured = on_one_scale([first, second])
    if len(measured) < 2:
        raise Abstention(Status.NOT_FOUND, f"No record of a number for both: {told}.", (first, second))
    return measured[0][1], measured[1][1], told


def _one(pick: Pick) -> Event:
    if len({phrasing.result(event) for event in pick.events}) > 1:
        told = phrasing.listed([phrasing.describe(event) for event in pick.events])
        raise Abstention(Status.AMBIGUOUS, f"The {pick.adjective} records share one time: {told}.", pick.events)
    return pick.event


def _compared(first: Pick, second: Pick, upward: bool) -> Answer:
    records = _one(first), _one(second)
    one, other, told = _numbers(*records)
    if (truth := exceeds(one, other, upward, "")) is None or other.comparator:
        raise Abstention(Status.AMBIGUOUS, f"The readings are not exact enough to tell: {told}.", records)
    return yes_or_no(truth, f"{'Yes' if truth else 'No'}: {told}", records)


@operator(in_paper=(), yes_or_no=True)
def is_greater(first: Pick, second: Pick) -> Answer:
    return _compared(first, second, upward=True)


@operator(in_paper=(), yes_or_no=True)
def is_less(first: Pick, second: Pick) -> Answer:
    return _compared(first, second, upward=False)


def _difference(earlier: Event, later: Event) -> Answer:
    start, end, told = _numbers(earlier, later)
    if start.comparator or end.comparator or phrasing.blood_pressure(later):
        raise Abstention(Status.AMBIGUOUS, f"These have no single exact number to subtract: {told}.", (later, earlier))
    number = replace(end, value=round(end.value - start.value, 6))
    return quantity_answer(number, f"The change is {'+' * (number.value > 0)}{number}: {told}", (later, earlier))


@operator(in_paper=())
def difference(first: Pick, second: Pick) -> Answer:
    """The later result less the earlier."""
    return _difference(*sorted((_one(first), _one(second)), key=lambda event: event.order))


@operator(in_paper=())
def spread(first: Pick, second: Pick) -> Answer:
    """The higher result less the lower."""
    answer = _difference(first.event, second.event)
    if isinstance(answer.value, int | float) and answer.value < 0:
        answer = _difference(second.event, first.event)
    return replace(answer, text=answer.text.replace("The change is +", "The difference is "))


@operator(in_paper=("trend",))
def change(events: Events) -> Answer:
    """The last result less the first."""
    series = [event for event, _ in on_one_scale([one for one in events.some() if one.time] or events.sure)]
    if len(series) < 2:
        raise Abstention(
            Status.NOT_FOUND, f"No record of a second reading: {phrasing.describe(series[0])}.", tuple(series)
        )
    return _difference(series[0], series[-1])


def _truths(*answers: Answer) -> list[bool]:
    if any(one.type is not AnswerType.BOOLEAN for one in answers):
        raise FormError("either, both and negation take a yes or no")
    return [one.value is True for one in answers]


def _joined(truth: bool, answers: tuple[Answer, ...]) -> Answer:
    deciding = [one for one in answers if one.value is truth]
    text = " ".join(phrasing.sentence(one.text.removeprefix("Yes: ")) for one in deciding)
    return yes_or_no(
        truth, f"Yes: {text}" if truth else text, tuple(record for one in deciding for record in one.records)
    )


@operator(in_paper=(), yes_or_no=True)
def either(first: Answer, second: Answer) -> Answer:
    return _joined(any(_truths(first, second)), (first, second))


@operator(in_paper=(), yes_or_no=True)
def both(first: Answer, second: Answer) -> Answer:
    return _joined(all(_truths(first, second)), (first, second))


@operator(in_paper=(), yes_or_no=True)
def negation(answer: Answer) -> Answer:
    return replace(answer, value=not _truths(answer)[0], text=answer.text.replace("Yes: ", "No: ", 1))


@operator(in_paper=())
def together(first: Answer, second: Answer) -> Answer:
    """Two answers as one list."""

    def items(answer: Answer) -> tuple[Item, ...]:
        if isinstance(answer.value, tuple):
            return answer.value
        time, label = (
            (answer.records[0].time, phrasing.name(answer.records[0])) if answer.records else (None, answer.text)
        )
        return (Item(answer.value, answer.unit, time.text if time else None, label, answer.comparator),)

    return Answer(
        Status.ANSWERED,
        f"{first.text} {second.text}",
        AnswerType.LIST,
        items(first) + items(second),
        records=first.records + second.records,
    )


@operator(in_paper=())
def in_unit(answer: Answer, unit: str) -> Answer:
    recorded = next(
        (one.value for one in answer.records if isinstance(one.value, Quantity) and one.value.unit == answer.unit), None
    )
    number = None
    if answer.type is AnswerType.QUANTITY and isinstance(answer.value, int | float):
        given = Quantity(answer.value, answer.unit or "", recorded.ucum if recorded else "", answer.comparator)
        # A difference of temperatures does not convert as a temperature does.
        is_offset = given.scale in ("Cel", "[degF]") and answer.text.startswith("The change")
        number = None if is_offset else given.in_unit_of(Quantity(1, unit), answer.records[0].concept.name)
    if number is None:
        raise Abstention(Status.UNSUPPORTED, f"This cannot be given in {unit}. {answer.text}", answer.records)
    return replace(answer, value=number.value, unit=unit, text=f"{number}. {answer.text}")
