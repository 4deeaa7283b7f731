"""Whether an annotation is sound. The Annotate page and `qa corpus validate` both ask here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Form, Text, nodes
from fhirqa.grammar.types import Type
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.execution.operators.values import Measure
from fhirqa.qa.execution.timeframes import interval_of, parse_now
from fhirqa.qa.parsing.shapes import shape_of
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.training.annotating import answer_records, completed, shape_in
from fhirqa.qa.training.concept_codes import asked_for, code_of, is_known_apart
from fhirqa.qa.training.tagging import tags_in
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Event, Kind
from fhirqa.records.model.time import Interval

_NUMBER = re.compile(r"(?<![\w.])\d*\.?\d+")
_RECORDS_NAMED = 3


@dataclass(frozen=True)
class Check:
    annotation: Annotation  # completed, if it has no faults
    faults: tuple[str, ...] = ()  # what it lacks
    mismatch: str = ""  # how its parts disagree
    result: Answer | None = None  # of executing its form

    @property
    def problems(self) -> list[str]:
        return [*self.faults, *filter(None, [self.mismatch])]


def checked(
    annotation: Annotation, data: Dataset | None, now: datetime | str | None = None, engine: Engine | None = None
) -> Check:
    """The paper's three checks and, given data, a fourth: that executing the form gives exactly the labelled answer."""
    faults = list(_lacks(annotation))
    try:
        whole = completed(replace(annotation, origin=""), data)
        if faults or not data or annotation.answer_kind is AnswerKind.UNANSWERABLE:
            return Check(annotation if faults else whole, tuple(faults))
        chart = data.chart(whole.patient)
        records = answer_records(whole, chart)
        if absent := set(whole.answer) - {one.reference for one in records}:
            raise DataError(f"not among this patient's records: {', '.join(sorted(absent)[:5])}")
        if not whole.form:
            raise DataError("the form has a condition that the question's words do not give; write the full form")
        result = (engine or Engine()).run(whole.form, chart, whole.asked_at or now)
    except FhirqaError as error:
        return Check(annotation, (*faults, str(error)))
    mismatch = _other_question(whole, parse_now(result.as_of)) or _other_answer(whole, records, result)
    return Check(whole, (), mismatch or _rival_tests(whole, records) or _other_code(annotation, whole), result)


def _lacks(annotation: Annotation) -> Iterator[str]:
    if annotation.answer_kind is AnswerKind.UNANSWERABLE:
        if annotation.form or annotation.simple_form:
            yield "a question that cannot be answered has no form"
        return
    if not annotation.has_answer:
        yield "no resource is chosen as the answer"
    if not annotation.concepts:
        yield "no concept is marked; put it in [square brackets]"


def finds_no_record(answer: Answer) -> bool:
    """A yes or no, or a count, may rest on there being none, though it shows the records that came close."""
    is_silent = not answer.records or (answer.is_from_silence and answer.type is not AnswerType.LIST)
    return answer.status is Status.NOT_FOUND or (answer.status is Status.ANSWERED and is_silent)


def gives(answer: Answer, annotation: Annotation) -> bool:
    """Exactly its answer. An abstention's candidates are no answer."""
    if annotation.answer_kind is AnswerKind.NO_RECORD:
        return finds_no_record(answer)
    return answer.status is Status.ANSWERED and set(answer.evidence) == set(annotation.answer)


def takes_one_record(annotation: Annotation) -> bool:
    """Whether its form chooses one record, as `latest` does."""
    try:
        shape = shape_in(annotation)
    except FhirqaError:
        return False
    return shape.is_flat and any(SIGNATURES[one].returns is Type.EVENT for one in shape.chain)


def described(records: Sequence[Event]) -> str:
    """By their names, values and dates."""
    texts = ["the patient's details" if one.kind is Kind.PERSON else _brief(one) for one in records]
    more = f"; and {len(texts) - _RECORDS_NAMED:,} more" * (len(texts) > _RECORDS_NAMED)
    return "; ".join(texts[:_RECORDS_NAMED]) + more


def _brief(record: Event) -> str:
    return " ".join(filter(None, (phrasing.name(record), phrasing.result(record), phrasing.on(record.time, True))))


def likely_slips(annotation: Annotation, chart: Chart, asked: Answer) -> list[Mention]:
    """The phrases that are known names for something other than their answer. `asked` is the parser's answer."""
    records = {code_of(one.concept): one for one in answer_records(annotation, chart)}
    linked = {code_of(one.concept) for one in asked.records}
    coded = (one for one in annotation.concepts if one.code in records.keys() - linked)
    return [one for one in coded if is_known_apart(annotation.text_of(one), records[one.code])]


def labelled_answer(annotation: Annotation, chart: Chart) -> str:
    if annotation.answer_kind is not AnswerKind.RECORDS:
        return annotation.answer_kind.capitalize()
    return described(answer_records(annotation, chart)) or ", ".join(annotation.answer[:_RECORDS_NAMED])


def _other_answer(annotation: Annotation, chosen: Sequence[Event], result: Answer) -> str:
    if gives(result, annotation):
        return ""
    if finds_no_record(result):
        return f"the form finds no record, and the answer is {described(chosen)}. {result.text}"
    if result.status is not Status.ANSWERED:
        return f"the form gives no answer. {result.text}"
    given = {one.reference: one for one in reversed(result.records) if one.reference not in annotation.answer}
    missed = [one for one in chosen if one.reference not in result.evidence]
    sides = {"gives what the answer lacks": [*given.values()][::-1], "does not give": missed}
    if not chosen:
        sides = {"finds a record": [*given.values()][::-1]}
    return "the form " + ". It ".join(f"{verb}: {described(own)}" for verb, own in sides.items() if own) + "."


def _other_question(annotation: Annotation, now: datetime) -> str:
    """A form that was written for another question may give this one's answer by chance."""
    form, tags = parse(annotation.form), tags_in(annotation)
    if shape_of(form).in_paper != shape_in(annotation).in_paper:
        return f"the simple form is not that of the full form, which is {shape_of(form)}."
    limits, times = ([annotation.text_of(one) for one in tags if one.role == own] for own in ("measurement", "time"))
    asked, used = numbers_in(limits), numbers_in(limits_in(form))
    if asked - used and used - asked:
        return f"the question says {' and '.join(limits)}, and the form has {' and '.join(limits_in(form))}."
    windows = [one for one in windows_in(form) if one.casefold() not in annotation.question.casefold()]
    meant = [one for one in intervals(times, now) if isinstance(one, Interval)]
    if len(meant) == len(times) == len(windows) == 1 and intervals(windows, now) != meant:
        return f"the question says {times[0]}, and the form has {windows[0]}."
    return ""


def _rival_tests(annotation: Annotation, chosen: Sequence[Event]) -> str:
    """Two tests of one sample tie as the latest, and only one of them is what was asked for. Cultures go together."""
    tests = {
        code_of(one.concept): one for one in chosen if one.kind is Kind.OBSERVATION and "microbiology" not in one.flags
    }
    if len(tests) > 1 and takes_one_record(annotation) and len({*asked_for(parse(annotation.form))}) == 1:
        return f"it asks for one result, and the answer has different tests: {described([*tests.values()])}."
    return ""


def _other_code(saved: Annotation, whole: Annotation) -> str:
    """Where one concept has been given another's code."""
    for given, own in zip(saved.concepts, whole.concepts, strict=True):
        if given.code != own.code and (others := [one for one in whole.concepts if one.code == given.code != ""]):
            return f'"{saved.text_of(given)}" has the code of "{saved.text_of(others[0])}".'
    return ""


def numbers_in(texts: Iterable[str]) -> set[float]:
    return {float(number) for text in texts for number in _NUMBER.findall(text.replace(",", ""))}


def limits_in(form: Form) -> list[str]:
    return [
        argument.text
        for call in nodes(form)
        if isinstance(call, Call)
        for argument, wanted in zip(call.arguments, OPERATORS[call.operator].annotations, strict=False)
        if wanted is Measure and isinstance(argument, Text)
    ]


def windows_in(form: Form) -> list[str]:
    calls = (one for one in nodes(form) if isinstance(one, Call) and one.operator == "time_within")
    return [own.text for one in calls for own in one.arguments[1:2] if isinstance(own, Text)]


def intervals(windows: Iterable[str], now: datetime) -> list[Interval | str]:
    """One that cannot be read stays text."""

    def read(window: str) -> Interval | str:
        try:
            return interval_of(window, now)
        except UsageError:
            return window

    return list(map(read, windows))
