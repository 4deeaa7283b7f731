"""A result in words. Each step of execution has one function here, which takes the result and the step's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

from fhirqa.qa.execution.amounts import implied
from fhirqa.qa.execution.derived import Ending, Period
from fhirqa.qa.execution.measurements import parse_measure
from fhirqa.qa.execution.operators.aggregates import counted_once
from fhirqa.qa.execution.operators.cultures import tests_of
from fhirqa.qa.execution.operators.series import Series
from fhirqa.qa.execution.operators.values import Condition, Events, Pick, Window
from fhirqa.qa.execution.results import Duration, Entry, Listing, Number, Result, Texts, Time, Verdict
from fhirqa.qa.phrasing import records as words
from fhirqa.qa.phrasing import sets
from fhirqa.qa.phrasing.records import counted, describe, happened, joined, length_words, listed, on, sentence, title
from fhirqa.qa.phrasing.sets import aside, no_record, picked, predicate, size, values_of, words_for
from fhirqa.records.model.chart import RESULTS, Event, Kind
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_CLAUSES: dict[str, Callable[..., str]] = {}
_Function = TypeVar("_Function", bound=Callable[..., str])
_FIELD_LEADS = {
    "instructions": "the instructions are",
    "reaction": "the recorded reaction is",
    "reason": "the recorded reason is",
    "end_reason": "the recorded reason for stopping is",
    "clinician": "the recorded clinician is",
    "organism": "what grew is",
}
# Each relation where it holds, and where it does not.
_RELATIONS = {
    "is_above": ("more than {}", "not more than {}"),
    "is_below": ("less than {}", "not less than {}"),
    "is_at_least": ("at least {}", "less than {}"),
    "is_at_most": ("at most {}", "more than {}"),
    "is_exactly": ("exactly {}", "not {}"),
    "is_between": ("between {} and {}", "not between {} and {}"),
    "is_greater": ("more than {}", "not more than {}"),
    "is_less": ("less than {}", "not less than {}"),
    "is_equal": ("the same as {}", "not the same as {}"),
}
_DRUG_TESTS = ("tested_against", "is_resistant", "is_susceptible")
_LISTED_AT_MOST = 30


def sentence_for(result: Result) -> str:
    if not isinstance(result, Verdict) or result.step.name == "value" or (result.is_from_silence and not result.truth):
        return sentence(clause(result))
    return sentence(f"{'Yes' if result.truth else 'No'}: {'there is ' * result.is_from_silence}{clause(result)}")


def clause(result: Result) -> str:
    """What the result is and rests on, with no capital, and without its "Yes" or "No"."""
    return _CLAUSES[result.step.name](result, *result.step.inputs).rstrip(".")


def _tells(*steps: str) -> Callable[[_Function], _Function]:
    def declare(function: _Function) -> _Function:
        _CLAUSES.update(dict.fromkeys(steps, function))
        return function

    return declare


def in_turn(*clauses: str) -> str:
    return " ".join((clauses[0].rstrip(".") + ".", *map(sentence, clauses[1:])))


def shown(number: Number | Duration) -> str:
    if isinstance(number, Duration):
        return length_words(number)
    is_read_off = number.step.name == "value" and number.records[0].parts
    return words.result(number.records[0]) if is_read_off else str(number.quantity)


def text_of(text: str | Event) -> str:
    return text if isinstance(text, str) else f"{'end of ' * isinstance(text, Ending)}{words.name(text)}"


# One record


@_tells("value")
def _value(_: Result, pick: Pick) -> str:
    return picked(pick) + "; another result is beyond the range of the test" * bool(pick.bound)


@_tells("reading")
def _reading(number: Number) -> str:
    return describe(number.records[0])


@_tells("record")
def _record(_: Texts, pick: Pick) -> str:
    event = pick.event
    reasons = [f"for {listed([one.name for one in event.reasons])}"] if event.reasons else []
    return "; ".join((picked(pick), *reasons, *event.sites, *(one.strip() for one in event.details)))


@_tells("name")
def _name(_: Texts, pick: Pick) -> str:
    if len({words.name(one) for one in pick.events}) == 1:
        return picked(pick)
    return _every_record(pick.among, pick.events[::-1]) if pick.selector == "each" else tied(pick, pick.events)


def tied(pick: Pick, records: Sequence[Event]) -> str:
    told = listed([describe(one, with_clock=pick.selector == "closest") for one in records])
    if pick.selector == "each":
        return f"there are several: {told}"
    return f"{counted(len(records), 'record')} tie as the {sets.adjective(pick)}: {told}"


@_tells("ties")
def _ties(_: Listing, pick: Pick, records: Sequence[Event]) -> str:
    return tied(pick, records)


@_tells("field")
def _field(result: Texts, pick: Pick, field: str) -> str:
    told = listed([text_of(one) for one in result.texts], _LISTED_AT_MOST)
    if field == "organism" and len(pick.events) == 1 and pick.event.value is None:
        return picked(pick)
    if pick.selector == "each" and pick.events[1:]:
        source = f"from {words_for(pick.among).counted(size(pick.among))}"
        return f"{_FIELD_LEADS.get(field, f'the {field} is').replace('_', ' ')} {told}, {source}"
    return f"{_FIELD_LEADS.get(field, f'the {field} is').replace('_', ' ')} {told}: {picked(pick)}"


@_tells("time")
def _time(_: Time, pick: Pick) -> str:
    return describe(pick.event, with_clock=True) + aside(pick)


@_tells("end_time")
def _end_time(result: Time, pick: Pick) -> str:
    return f"{title(pick.event)} ended {on(result.moment, with_clock=True)}; it {happened(pick.event)}{aside(pick)}"


@_tells("age_at")
def _age_at(result: Number, pick: Pick) -> str:
    age = f"{'at least ' * bool(result.quantity.comparator)}{counted(int(result.quantity.value), 'year')}"
    return f"the patient was {age} old when {title(pick.event)} {happened(pick.event)}"


@_tells("age_on")
def _age_on(result: Number, pick: Pick, day: Window) -> str:
    age = f"{'at least ' * bool(result.quantity.comparator)}{counted(int(result.quantity.value), 'year')}"
    return f"that is {age} {day.text}, counted from {title(pick.event).lower()} {on(pick.event.time)}"


@_tells("dose")
def _dose(result: Number, pick: Pick) -> str:
    return f"the dose is {result.quantity}: {picked(pick)}"


@_tells("strength")
def _strength(_: Result, pick: Pick, number: Quantity | None, strengths: list[Quantity]) -> str:
    lead = f"the dose is {number} of" if number else "no dose is recorded, only"
    return f"{lead} the product's strength, {' / '.join(map(str, strengths))}: {picked(pick)}"


@_tells("condition")
def _condition(result: Verdict, pick: Pick, condition: Condition) -> str:
    if condition.name in _DRUG_TESTS and (tests := tests_of(pick.events, condition.arguments[0])):
        return susceptibilities(tests)
    told = listed([describe(one) for one in pick.events]) + ("" if pick.selector == "each" else aside(pick))
    subject = "These are" if len(counted_once(pick.events)) > 1 else "It is"
    said = f"{'' if result.truth else 'not '}{predicate(condition, pick.among)}"
    return f"{told}. {subject} {said.replace('not still', 'no longer')}"


@_tells("order")
def _order(result: Texts, which: str) -> str:
    winner, other = result.records
    with_clock = bool(winner.time and other.time and winner.time.date == other.time.date)
    told = ", and ".join(describe(one, with_clock) for one in result.records)
    return f"{'the end of ' * isinstance(winner, Ending)}{title(winner)} came {which}: {told}"


# Cultures


@_tells("grew")
def _grew(result: Verdict, pick: Pick) -> str:
    return picked(pick) if result.truth else f"no record of an organism: {picked(pick)}"


def susceptibilities(tests: Sequence[Entry]) -> str:
    by_organism: dict[Event | None, dict[str, list[str]]] = {}
    for test in tests:
        response = "of unknown response" if test.value is None else str(test.value).lower()
        by_organism.setdefault(test.owner, {}).setdefault(response, []).append(words.name(test.record))

    def told(germ: Event, drugs: dict[str, list[str]]) -> str:
        parts = [f"{response} to {joined(names, 'and', _LISTED_AT_MOST)}" for response, names in drugs.items()]
        return f"{words.name(germ)}, grown {on(germ.time)}, was {'; '.join(parts)}"

    return in_turn(*(told(germ, drugs) for germ, drugs in by_organism.items() if germ))


@_tells("susceptibility")
def _susceptibility(result: Listing) -> str:
    return susceptibilities(result.entries)


@_tells("drugs_by_response")
def _drugs_by_response(_: Listing, response: str, tests: list[Entry], found: list[Entry]) -> str:
    return susceptibilities(found) if found else f"no test came back {response}: {susceptibilities(tests)}"


# Sets


def _of_the_few(events: Events) -> str | None:
    """ "none of the last 3 results for A1c is above 8 %: ...", with all three."""
    source, filters = events.source, sets.filters_of(events)
    if not (source and source.sure and filters and len(events.conditions) == len(filters) + 1) or events.unsure:
        return None
    if not (whole := words_for(source)).end:
        return None
    number, said = size(events), " and ".join(predicate(one, events) for one in filters)
    told = values_of(counted_once(source.sure), whole, at_most=12)
    if size(source) == 1:
        return f"{whole.counted(1)} is {'' if number else 'not '}{said}: {told}"
    return f"{number or 'none'} of {whole.counted(size(source))} {'are' if number > 1 else 'is'} {said}: {told}"


def _every_record(events: Events, records: Sequence[Event], out_of: str = "") -> str:
    whole, found = words_for(events), counted_once(records)
    names = list(dict.fromkeys(words.name(one) for one in reversed(found)))
    verb, counted_words = "are" if found[1:] else "is", whole.counted(len(found))
    if whole.end:
        return f"{counted_words} {verb} {values_of(found, whole, at_most=12)}"
    # Of many drugs or diagnoses the names matter most; of results and visits, the values and dates.
    if names[1:] and len(found) > 6 and found[-1].kind not in (*RESULTS, Kind.ENCOUNTER):
        under = f", under {len(names)} names" * (len(names) < len(found))
        return f"there are {counted_words}{out_of}{under}: {listed(names, _LISTED_AT_MOST)}"
    at_most = 12 if names[1:] or isinstance(found[0], Period) else 6
    return f"there {verb} {counted_words}{out_of}: {values_of(found, whole, at_most)}"


def _set_apart(events: Events) -> str:
    if not events.unsure:
        return ""
    doubt = predicate(next(iter(events.unsure.values()))[-1])
    they = "they are" if len(events.unsure) > 1 else "it is"
    return f". Of {counted(len(events.unsure), 'other record')}, the chart does not say whether {they} {doubt}"


@_tells("no_record")
def _no_record(result: Verdict, events: Events) -> str:
    return no_record(events) if result.is_from_silence else _of_the_few(events) or no_record(events)


@_tells("exists")
def _exists(_: Verdict, events: Events) -> str:
    return _of_the_few(events) or picked(Pick(events.sure[-1:], events, "latest"))


@_tells("every")
def _every(_: Verdict, tested: Events, last: Condition, exceptions: tuple[Event, ...]) -> str:
    whole, number, said = words_for(tested), size(tested), predicate(last, tested)
    failing = len(counted_once(exceptions))
    told = values_of(counted_once(tested.sure if whole.end else exceptions or tested.sure), whole)
    if last.pool and tested.conditions == (last,):
        return f"{whole.counted(number)}: {told}"
    if number == 1:
        return f"{whole.the(1)} is {'not ' * failing}{said}: {told}"
    if not exceptions:
        return f"each of {whole.the(number)} is {said}: {told}"
    return f"{failing} of {whole.counted(number)} {'are' if failing > 1 else 'is'} not {said}: {told}"


@_tells("share")
def _share(result: Number, tested: Events, last: Condition, part: int, whole: int) -> str:
    among = f"{part} of {words_for(tested).counted(whole)}"
    return f"{result.quantity}: {among} {'is' if part == 1 else 'are'} {predicate(last, tested)}"


@_tells("count")
def _count(_: Number, events: Events) -> str:
    if few := _of_the_few(events):
        return few
    if not events.sure:
        return no_record(events)
    in_all = len(counted_once((*events.sure, *events.passed_over)))
    return _every_record(events, events.sure, f", out of {in_all} in all" * (in_all > size(events)))


@_tells("count_distinct")
def _count_distinct(_: Number, events: Events, names: list[str]) -> str:
    if not names:
        return no_record(events)
    told = listed([words.plain(one) for one in names], _LISTED_AT_MOST)
    lead = f"there {'are' if names[1:] else 'is'} {counted(len(names), 'different name')}"
    return f"{lead} in {words_for(events).counted(size(events))}: {told}"


@_tells("sum", "mean", "median")
def _aggregate(result: Number, events: Events, number: int) -> str:
    whole, what = words_for(events), "total" if result.step.name == "sum" else result.step.name
    told = f" ({values_of(events.sure, whole)})" if events.is_cut else ""
    return f"the {what} of {whole.counted(number)} is {result.quantity}{told}"


@_tells("sum_ordered")
def _sum_ordered(result: Number, events: Events) -> str:
    undosed, orders = len(events.sure) - len(result.records), words_for(events).counted(len(result.records))
    left_out = f"; {undosed} more {'state' if undosed > 1 else 'states'} no dose" * bool(undosed)
    return f"the doses on {orders} add up to {result.quantity}, counting each once{left_out}"


@_tells("summary")
def _summary(_: Listing, events: Events) -> str:
    return _every_record(events, events.sure) + _set_apart(events)


@_tells("durations")
def _durations(_: Listing, events: Events, lengths: Sequence[Duration]) -> str:
    told = [length_words(one) for one in reversed(lengths)]
    return f"{words_for(events).counted(len(lengths))} lasted {listed(told, _LISTED_AT_MOST)}"


@_tells("times")
def _times(result: Listing, events: Events) -> str:
    whole, dated = words_for(events), [one.record for one in reversed(result.entries)]
    undated = len(result.records) - len(dated)
    with_name = len({words.name(one) for one in dated}) > 1
    told = [f"{f'{words.name(one)} ' * with_name}{on(one.time, with_clock=True)}" for one in dated]
    left_out = f"; and {undated} with no date" * bool(undated)
    lead = f"the {'times' if dated[1:] else 'time'} of {whole.counted(len(result.records))}"
    return f"{lead}: {listed(told, _LISTED_AT_MOST)}{left_out}{_set_apart(events)}"


def _course(series: Series) -> str:
    def point(event: Event, number: Quantity) -> str:
        return f"{words.result(event) if event.parts else number} {on(event.time)}"

    before = f"; the reading before the last was {point(*series[-2])}" if len(series) > 2 else ""
    span = f"from {point(*series[0])} to {point(*series[-1])}"
    return f"{title(series[-1][0])} went {span}, over {counted(len(series), 'reading')}{before}"


@_tells("trend")
def _trend(_: Listing, series: Series) -> str:
    return _course(series) if series[1:] else f"there is only one reading, so no trend: {describe(series[0][0])}"


@_tells("direction")
def _direction(result: Verdict, series: Series, upward: bool, lately: bool | None) -> str:
    moved, move = ("rose", "rise") if upward else ("fell", "fall")
    if result.truth and not lately:
        return f"{_course(series)}. It {moved} overall, though not at the last reading"
    turned = f". It did not {move} overall, though it did at the last reading" if lately and not result.truth else ""
    return _course(series) + turned


# Lengths of time


@_tells("time_since")
def _time_since(result: Duration, pick: Pick) -> str:
    return f"it is {length_words(result)} since {title(pick.event)} {happened(pick.event)}{aside(pick)}"


@_tells("time_since_end")
def _time_since_end(result: Duration, pick: Pick) -> str:
    return f"it is {length_words(result)} since {title(pick.event)} ended {on(pick.event.end)}{aside(pick)}"


@_tells("time_between")
def _time_between(result: Duration, is_ordered: bool) -> str:
    with_clock = result.days < 2
    first, second = (f"{title(one)} {happened(one, with_clock)}" for one in result.records)
    if not is_ordered:
        return f"{first} and {second}, {length_words(result)} apart"
    return f"{first}, and {length_words(result)} later {second}"


@_tells("duration")
def _duration(result: Duration, pick: Pick, start: Moment, end: Moment, until: str) -> str:
    event, length = pick.event, length_words(result)
    since = f"{'first recorded' if event.time_is_entry else 'from'} {start.date}"
    others = aside(replace(pick, argument=None) if pick.selector in ("longest", "shortest") else pick)
    if until == "now":
        return f"{title(event)} has lasted {length} so far, {since} and still active{others}"
    ended = f"until death {on(end)}" if until == "death" else f"to {end.date}"
    return f"{title(event)} lasted {length}, {since} {ended}{others}"


@_tells("combined_length")
def _combined_length(result: Duration, events: Events, lengths: list[Duration], is_mean: bool) -> str:
    text = f"{words_for(events).counted(len(lengths))} lasted {length_words(result)}"
    text += (" on average" if is_mean else " in all") * (len(lengths) > 1)
    spans = [one.step.inputs[1:] for one in lengths]
    if going := sum(until == "now" for _, _, until in spans):
        text += f", counting {going} still going on up to now"
    overlaps = any(later[0].instant < earlier[1].instant for earlier, later in pairwise(spans))
    if unknown := len(events.sure) - len(lengths):
        text += f"; of {unknown} more the chart does not give the length"
    return text + "; some overlap, and each is counted whole" * (overlaps and not is_mean)


# Numbers against numbers


def _sources(*numbers: Result) -> str:
    if all(one.step.name in ("value", "reading") for one in numbers):
        times = {one.records[0].time.date for one in numbers if one.records[0].time}
        return ", and ".join(describe(one.records[0], len(times) < len(numbers)) for one in numbers)
    return in_turn(*map(clause, numbers))


def _with_scale(limit: str, number: Number | Duration) -> str:
    """A bare limit for a temperature, with the scale in which it was read."""
    if isinstance(number, Duration) or number.is_difference:
        return limit
    given = parse_measure(limit)[0]
    return limit if (read := implied(given, number.quantity)) is given else str(read)


@_tells("limit")
def _limit(result: Verdict, number: Number | Duration, relation: str, limits: tuple[str, ...]) -> str:
    said = _RELATIONS[relation][not result.truth].format(*(_with_scale(one, number) for one in limits))
    return in_turn(f"{shown(number)} is {said}", clause(number))


@_tells("comparison")
def _comparison(result: Verdict, relation: str, first: Number | Duration, second: Number | Duration) -> str:
    said = _RELATIONS[relation][not result.truth].format(shown(second))
    return in_turn(f"{shown(first)} is {said}", _sources(first, second))


@_tells("change", "spread")
def _change(result: Number | Duration, first: Result, second: Result) -> str:
    lead = (
        "the difference is " if result.step.name == "spread" else "the change is " + "+" * (result.quantity.value > 0)
    )
    return in_turn(lead + shown(result), _sources(first, second))


@_tells("fall")
def _fall(result: Number | Duration, change: Number | Duration) -> str:
    lead = (
        f"the fall is {shown(result)}"
        if result.quantity.value >= 0
        else f"it did not fall, but rose by {shown(change)}"
    )
    while change.step.name in ("in_unit", "fall"):
        change = change.step.inputs[0]
    return in_turn(lead, _sources(*change.step.inputs))


@_tells("in_unit")
def _in_unit(result: Result, original: Any, unit: str) -> str:
    if isinstance(result, Number):
        return f"{clause(original)}. {shown(original)} is {shown(result)}"
    assert isinstance(result, Listing)
    told = [f"{one.value} {on(one.record.time)}" for one in reversed(result.entries) if one.value is not None]
    return f"{title(result.records[0])} in {unit}: {listed(told, at_most=12)}"


@_tells("joined")
def _joined(_: Verdict, *deciding: Verdict) -> str:
    return in_turn(*map(clause, deciding))
