"""The values of an answer's concept over time."""

from datetime import UTC, datetime

from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Lambda, Text
from fhirqa.grammar.types import Type
from fhirqa.pages import Axis, Plot, Point
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.execution.amounts import amount, blood_pressure, on_one_scale
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.execution.timeframes import interval_of
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.training.annotating import code_of
from fhirqa.records.model.chart import Chart, Event
from fhirqa.records.model.quantity import Quantity

_DOTS_AT_MOST = 150


def deciding(answer: Answer) -> Event | None:
    """None where all the evidence counts alike, as in a mean."""
    if answer.status is not Status.ANSWERED or not answer.records:
        return None
    is_picked = any(SIGNATURES[one.operator].returns is Type.EVENT for one in _calls(answer))
    return answer.records[0] if is_picked or answer.type is AnswerType.BOOLEAN or answer.is_trend else None


def plot_of(answer: Answer, chart: Chart, now: datetime) -> Plot | None:
    """None unless there are two numbers of one thing, in units that can be compared."""
    codes = frozenset(code_of(one.concept) for one in answer.records)
    if not codes or (len(codes) > 1 and not answer.is_trend):
        return None
    kinds = frozenset(one.kind for one in answer.records)
    events = [
        one
        for one in chart.section(kinds).events
        if one.concept.is_in(codes) and one.time and not one.time.is_after(now) and amount(one)
    ]
    if len(events) < 2:
        return None
    try:
        measured = on_one_scale(events)
    except NoAnswer:
        return None
    evidence, decider, scale = set(answer.evidence), deciding(answer), measured[-1][1]
    series: dict[str, list[Point]] = {}
    for event, number in measured:
        assert event.time
        is_marked = decider is not None and event.reference == decider.reference
        for name, own in _numbers(event, number):
            label = f"{own} {phrasing.on(event.time)}" if is_marked or len(events) <= _DOTS_AT_MOST else ""
            point = Point(event.time.instant, own.value, label, is_marked, is_faint=event.reference not in evidence)
            series.setdefault(name, []).append(point)
    points = [point for own in series.values() for point in own]
    unit = str(Quantity(0, scale.unit)).removeprefix("0").strip()
    title = ", ".join(filter(None, (phrasing.name(events[-1]), unit)))
    time = Axis.over_time([one.x for one in points])
    return Plot(time, Axis.over(title, [one.y for one in points]), series, _window(answer, now, time))


def _calls(answer: Answer) -> list[Call]:
    """Those on the question's own records, and not on a sub-question's."""
    calls, form = [], parse(answer.logical_form) if answer.logical_form else None
    while isinstance(form, Call):
        calls.append(form)
        form = form.arguments[0]
    return calls + [one for one in form.conditions if isinstance(one, Call)] if isinstance(form, Lambda) else calls


def _window(answer: Answer, now: datetime, axis: Axis) -> tuple[float, float] | None:
    """The time that was asked about, where there is just one."""
    match [one.arguments[1] for one in _calls(answer) if one.operator == "time_within"]:
        case [Text(text)]:
            interval = interval_of(text, now)
            first, last = (
                one.replace(tzinfo=interval.zone or UTC).timestamp() for one in (interval.first, interval.last)
            )
            return (max(first, axis.low), min(last, axis.high)) if first < axis.high and last > axis.low else None
    return None


def _numbers(event: Event, number: Quantity) -> list[tuple[str, Quantity]]:
    if not (pair := blood_pressure(event)):
        return [("", number)]
    lower = (own := amount(pair[1])) and own.in_unit_of(number)
    return [("Systolic", number), *([("Diastolic", lower)] if lower else [])]
