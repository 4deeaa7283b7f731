"""Why there is no answer, in words."""

from fhirqa.qa.answer import Status
from fhirqa.qa.execution.no_answer import NoAnswer, Reason
from fhirqa.qa.execution.operators.cultures import tests_of
from fhirqa.qa.phrasing import sets
from fhirqa.qa.phrasing.records import counted, describe, happened, joined, listed, name, on, sentence
from fhirqa.qa.phrasing.sentences import clause, in_turn, susceptibilities, tied
from fhirqa.records.model.chart import Event

_FIELDS = {
    "birth": "a date of birth",
    "start": "a start date",
    "end": "an end date",
    "length": "times that give a length",
    "time_of_day": "the time of day",
    "instructions": "instructions",
    "end_reason": "a reason for stopping",
    "location": "a site or place",
    "organism": "an organism",
    "susceptibility": "susceptibilities",
    "susceptibility_to_drug": "a test against that drug",
    **{field: f"a {field}" for field in ("date", "number", "result", "status", "dose", "route", "reaction", "reason")},
}


def status_of(failure: NoAnswer) -> Status:
    if failure.reason.finds_nothing:
        return Status.NOT_FOUND
    is_beyond = failure.reason in (Reason.NOT_A_NUMBER, Reason.CANNOT_CONVERT, Reason.NOT_CODED)
    return Status.UNSUPPORTED if is_beyond else Status.AMBIGUOUS


def why(failure: NoAnswer) -> str:
    return sentence(_clause(failure))


def _clause(failure: NoAnswer) -> str:
    said = _of_a_lack(failure) or _of_which_record(failure) or _of_numbers(failure) or _of_times(failure)
    assert said, failure.reason
    return said


def _of_a_lack(failure: NoAnswer) -> str | None:
    about, record = failure.about, _first(failure)
    match failure.reason:
        case Reason.NO_RECORD:
            return sets.no_record(about[0])
        case Reason.NOT_STATED:
            field, pick = about[0], about[1] if about[1:] else None
            what = _FIELDS.get(field, f"the {field.replace('_', ' ')}")
            return f"no record of {what}: {sets.picked(pick) if pick else record}"
        case Reason.NO_PART:
            return in_turn(*map(_clause, about))
        case Reason.ONLY_ORDERED:
            return f"no record of the amounts given, only of what was to be taken: {record}"
        case Reason.ONE_READING:
            return f"no record of a second one to compare with: {record}"
        case Reason.TOO_FEW:
            events, selector, wanted, times = about
            has = sets.words_for(events).counted(sets.size(events))
            has += f", at {counted(times, 'time')}" * (times < sets.size(events))
            return f"no record of a {sets.nth_words(selector, wanted)} one: the chart has {has}"
        case Reason.NOT_CODED:
            return f"this chart is not coded in {' or '.join(about)}; name the concept in quotes instead"
    return None


def _of_which_record(failure: NoAnswer) -> str | None:
    records, about = failure.records, failure.about
    match failure.reason:
        case Reason.UNSURE_MEMBER:
            doubt = about[0].unsure[records[0]][0]
            wondered = "confirmed" if doubt.name == "has_concept" else sets.predicate(doubt)
            return f"the chart does not say whether this is {wondered}: {_first(failure)}"
        case Reason.UNTESTABLE:
            pick, condition = about
            is_of_a_culture = condition.name in ("is_resistant", "is_susceptible")
            tests = tests_of(records, condition.arguments[0]) if is_of_a_culture else []
            told = susceptibilities(tests) if tests else listed([describe(one) for one in records]) + sets.aside(pick)
            return f"the chart does not say whether this is {sets.predicate(condition)}: {told}"
        case Reason.TIED:
            return tied(about[0], records)
        case Reason.SEVERAL_DATES:
            things, days = sets.words_for(about[0]).head(2), failure.choices
            return f"there are {things} on {len(days)} dates; say the first or the last: {listed(days)}"
    return None


def _of_numbers(failure: NoAnswer) -> str | None:
    records, about = failure.records, failure.about
    match failure.reason:
        case Reason.MIXED_UNITS:
            return f"these are in units that cannot be compared: {joined(failure.choices, 'and')}"
        case Reason.BARE_NUMBER:
            return f"{name(records[0])} is in {joined(failure.choices, 'and')}; give {about[0].text} a unit"
        case Reason.NO_EXACT_NUMBER:
            return f"this cannot be worked out, as one record has no single exact number: {_first(failure)}"
        case Reason.TOO_INEXACT:
            compared = (describe(one) if isinstance(one, Event) else clause(one) for one in about)
            return in_turn("the chart is not exact enough to tell", *compared)
        case Reason.NOT_A_NUMBER:
            return "only one number or one length of time can be compared, and this is neither"
        case Reason.CANNOT_CONVERT:
            return in_turn(f"this cannot be given in {about[1]}", clause(about[0]))
    return None


def _of_times(failure: NoAnswer) -> str | None:
    records, record = failure.records, _first(failure)
    match failure.reason:
        case Reason.ORDER_UNKNOWN:
            told = ", and ".join(describe(one, with_clock=True) for one in records)
            return f"the chart does not say which came first: {told}"
        case Reason.LENGTH_UNKNOWN:
            return f"the chart does not say how long this lasted: {record}"
        case Reason.PERIOD_UNKNOWN:
            return f"the chart does not give the {failure.about[0]} of this: {record}"
        case Reason.DATE_UNKNOWN:
            return f"the chart does not give the date on which this happened or began: {record}"
        case Reason.COURSE_UNKNOWN:
            orders = f"the first order {happened(records[-1])}, and the last {on(records[0].time)}"
            return f"the chart does not say whether {name(records[0])} was taken without a break: {orders}"
    return None


def _first(failure: NoAnswer) -> str:
    return describe(failure.records[0]) if failure.records else ""
