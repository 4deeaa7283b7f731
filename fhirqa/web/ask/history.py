"""The values of an answer's concepts over time, on the clock that they were recorded on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Codes, Lambda, Text, nodes
from fhirqa.grammar.types import Type
from fhirqa.pages import Axis, Plot, Point, wall_seconds
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.execution.amounts import amount, blood_pressure
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.execution.timeframes import interval_of
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event, Section
from fhirqa.records.model.quantity import Quantity

_Measured = list[tuple[Event, Quantity]]
_Stretch = tuple[float, float]

_OTHER_DOTS_AT_MOST = 150
_PLOTS_AT_MOST = 12
_CLOSE_UP = 10  # a stretch that is this many times shorter than the whole fills the plot


def deciding(answer: Answer) -> Event | None:
    """None where all the evidence counts alike, as in a mean."""
    if answer.status is not Status.ANSWERED or not answer.records:
        return None
    is_picked = any(SIGNATURES[one.operator].returns is Type.EVENT for one in _calls(answer))
    return answer.records[0] if is_picked or answer.type is AnswerType.BOOLEAN or answer.is_trend else None


def plots_of(answer: Answer, section: Section, now: datetime) -> list[Plot]:
    """One for each thing in the evidence that has two numbers, and for each unit that cannot be converted."""
    used = [one for one in answer.records if one.time and amount(one)]
    is_a_table = answer.type is AnswerType.LIST and not answer.is_trend
    if is_a_table and len({phrasing.name(one) for one in used}) > 1:
        return []
    evidence, window = {_key(one) for one in used}, _window(answer, now, section.patient.is_in_us)
    scales = (own for events in _things(answer, used, section) for own in _by_scale(events))
    plotted = [own for own in scales if own[1:] and any(_key(event) in evidence for event, _ in own)]
    return [_plot(own, evidence, deciding(answer), window) for own in plotted[:_PLOTS_AT_MOST]]


def _key(event: Event) -> tuple[str, str]:
    return event.reference, event.concept.name


def _things(answer: Answer, used: Sequence[Event], section: Section) -> Iterable[list[Event]]:
    """Names that the form took as one thing go together, unless the answer tells of each apart."""
    form = parse(answer.logical_form) if answer.logical_form and answer.type is not AnswerType.LIST else None
    pools = [one.codes for one in nodes(form) if isinstance(one, Codes)] if form else []

    def thing(event: Event) -> object:
        return event.kind, next((codes for codes in pools if event.concept.is_in(codes)), phrasing.name(event))

    things: dict[object, dict[tuple[str, str], Event]] = defaultdict(dict)
    for event in used:
        things[thing(event)][_key(event)] = event
    samples = {(one.kind, one.concept): one for one in section.events}
    wanted = {sample: thing(one) for sample, one in samples.items() if thing(one) in things}
    for event in section.events:
        if (own := wanted.get((event.kind, event.concept))) and event.time:
            things[own].setdefault(_key(event), event)
    return (sorted(own.values(), key=_place) for own in things.values())


def _place(event: Event) -> float:
    assert event.time
    return wall_seconds(event.time.first)


def _by_scale(events: Sequence[Event]) -> list[_Measured]:
    """Each in the unit of the latest that it can be converted to."""
    scales: list[_Measured] = []
    for event, number in ((one, own) for one in reversed(events) if (own := amount(one))):
        for scale in scales:
            if converted := number.in_unit_of(scale[0][1], event.concept.name):
                scale.append((event, converted))
                break
        else:
            scales.append([(event, number)])
    return [scale[::-1] for scale in scales]


def _plot(measured: _Measured, evidence: set[tuple[str, str]], decider: Event | None, window: _Stretch | None) -> Plot:
    measured = _close_up(measured, [_place(event) for event, _ in measured if _key(event) in evidence], window)
    series: dict[str, list[Point]] = defaultdict(list)
    for event, number in measured:
        is_marked, is_used = decider is not None and _key(event) == _key(decider), _key(event) in evidence
        for name, own in _numbers(event, number):
            label = f"{own} {phrasing.on(event.time, with_clock=True)}"
            has_dot = is_used or len(measured) <= _OTHER_DOTS_AT_MOST
            series[name].append(Point(_place(event), own.value, label * has_dot, is_marked, not is_used))
    points = [point for own in series.values() for point in own]
    names = phrasing.joined(list(dict.fromkeys(phrasing.name(event) for event, _ in reversed(measured))), "and", 2)
    unit = str(Quantity(0, measured[-1][1].unit)).removeprefix("0").strip()
    time = Axis.over_time([one.x for one in points])
    values = Axis.over(", ".join(filter(None, (names, unit))), [one.y for one in points])
    return Plot(time, values, dict(series), _within(window, time))


def _close_up(measured: _Measured, used: Sequence[float], window: _Stretch | None) -> _Measured:
    """A day's records would be one blot among those of years."""
    first, last = min((*used, *(window or ())[:1])), max((*used, *(window or ())[1:]))
    near = [one for one in measured if 2 * first - last <= _place(one[0]) <= 2 * last - first]
    is_brief = 0 < (last - first) * _CLOSE_UP < _place(measured[-1][0]) - _place(measured[0][0])
    return near if is_brief and len(near) > 2 else measured


def _within(window: _Stretch | None, axis: Axis) -> _Stretch | None:
    if window and window[0] < axis.high and window[1] > axis.low:
        return max(window[0], axis.low), min(window[1], axis.high)
    return None


def _calls(answer: Answer) -> list[Call]:
    """Those on the question's own records, and not on a sub-question's."""
    calls, form = [], parse(answer.logical_form) if answer.logical_form else None
    while isinstance(form, Call):
        calls.append(form)
        form = form.arguments[0]
    return calls + [one for one in form.conditions if isinstance(one, Call)] if isinstance(form, Lambda) else calls


def _window(answer: Answer, now: datetime, month_first: bool) -> _Stretch | None:
    """The time that was asked about, where there is just one."""
    match [one.arguments[1] for one in _calls(answer) if one.operator == "time_within"]:
        case [Text(text)] if answer.status is Status.ANSWERED:
            interval = interval_of(text, now, month_first)
            # A time that is counted from now is on now's clock, which may not be the records'.
            ahead = _ahead_of(now, answer.records)
            shift, end = ahead if interval.zone else 0, wall_seconds(now) + ahead
            return wall_seconds(interval.first) + shift, min(wall_seconds(interval.last) + shift, end)
    return None


def _ahead_of(now: datetime, records: Sequence[Event]) -> float:
    """By how many seconds the records' clock is."""
    offset = next((one.time.offset for one in records if one.time), None)
    return 0 if offset is None else (offset - (now.utcoffset() or timedelta())).total_seconds()


def _numbers(event: Event, number: Quantity) -> list[tuple[str, Quantity]]:
    if not (pair := blood_pressure(event)):
        return [("", number)]
    lower = (own := amount(pair[1])) and own.in_unit_of(number)
    return [("Systolic", number), *([("Diastolic", lower)] if lower else [])]
