"""Makes the answer to a form: its result, and last its sentence."""

from dataclasses import replace

from fhirqa.grammar.tree import Form
from fhirqa.qa.answer import Abstention, Answer, AnswerType, Item, Scalar, Status
from fhirqa.qa.execution.derived import chart_records
from fhirqa.qa.execution.executor import execute
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators.values import Events, Scope
from fhirqa.qa.execution.results import Duration, Entry, Listing, Number, Result, Several, Texts, Time, Verdict
from fhirqa.qa.phrasing.abstentions import status_of, why
from fhirqa.qa.phrasing.records import name, sentence
from fhirqa.qa.phrasing.sentences import sentence_for, text_of
from fhirqa.qa.phrasing.sets import size, words_for
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_MOST_REMARKS = 2


def answer_to(form: Form, scope: Scope) -> Answer:
    """Abstaining is a status. Raises FormError for a form that cannot run, and UsageError for a bad literal."""
    try:
        result = execute(form, scope)
        answer = replace(_answer(result), is_from_silence=_is_from_silence(result))
    except NoAnswer as failure:
        answer = _answer(failure)
    except Abstention as abstention:  # from `scope.link`
        answer = abstention.answer
    records = tuple(chart_records(answer.records))
    remarks = list(dict.fromkeys(sentence(one.remark) for one in records if one.remark))[:_MOST_REMARKS]
    return replace(answer, text=" ".join((answer.text, *remarks)), records=records, logical_form=str(form))


def _is_from_silence(result: Result | NoAnswer) -> bool:
    if isinstance(result, Several):
        return any(map(_is_from_silence, result.parts))
    if isinstance(result, Number):
        return result.is_count and not result.is_difference and not result.quantity.value
    return isinstance(result, NoAnswer) or (isinstance(result, Verdict) and result.is_from_silence)


def _answer(result: Result | NoAnswer) -> Answer:
    if isinstance(result, NoAnswer):
        return Answer(status_of(result), why(result), records=result.records, choices=result.choices)
    if isinstance(result, Several):
        parts = [_answer(one) for one in result.parts]
        items = tuple(item for one in parts for item in _as_items(one))
        return Answer(
            Status.ANSWERED, " ".join(one.text for one in parts), AnswerType.LIST, items, records=result.records
        )
    answer = Answer(Status.ANSWERED, sentence_for(result), records=result.records)
    match result:
        case Verdict():
            return replace(answer, type=AnswerType.BOOLEAN, value=result.truth)
        case Number() | Duration():
            kind = (
                AnswerType.DURATION
                if isinstance(result, Duration)
                else AnswerType.COUNT
                if result.is_count
                else AnswerType.QUANTITY
            )
            number = result.quantity
            return replace(
                answer, type=kind, value=number.value, unit=number.unit or None, comparator=number.comparator
            )
        case Time():
            return replace(answer, type=AnswerType.TIME, value=result.moment.text)
        case Texts():
            texts = {text_of(one): one if isinstance(one, Event) else result.records[0] for one in result.texts}
            if len(texts) == 1:
                return replace(answer, type=AnswerType.TEXT, value=next(iter(texts)))
            return replace(
                answer, type=AnswerType.LIST, value=tuple(_item(Entry(own, text)) for text, own in texts.items())
            )
    assert isinstance(result, Listing)
    items = tuple(map(_item, result.entries))
    return replace(answer, type=AnswerType.LIST, value=items, is_trend=result.is_trend, title=_title(result))


def _title(listing: Listing) -> str:
    match listing.step.inputs:
        case (Events() as events, *_) if size(events) == len(listing.entries):
            return words_for(events).counted(size(events))
    return ""


def _item(entry: Entry) -> Item:
    record, given = entry.record, entry.value
    time = record.time.text if record.time else None
    label = f"{name(entry.owner)}, {name(record)}" if entry.owner else name(record)
    if isinstance(given, Quantity):
        return Item(given.value, given.unit or None, time, label, given.comparator)
    value: Scalar | None = given.text if isinstance(given, Moment) else given
    is_named = value is None and (record.kind is not Kind.OBSERVATION or "organism" in record.flags)
    return Item(label if is_named else value, None, time, label)


def _as_items(answer: Answer) -> tuple[Item, ...]:
    if isinstance(answer.value, tuple) or answer.value is None:
        return answer.value or ()
    time, label = (answer.records[0].time, name(answer.records[0])) if answer.records else (None, answer.text)
    return (Item(answer.value, answer.unit, time.text if time else None, label, answer.comparator),)
