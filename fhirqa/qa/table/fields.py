"""The questions of a form, and what can be found wrong with them before any chart is asked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike

from fhirqa.controls import controls
from fhirqa.errors import DataError, UsageError
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.batch import Questions, Request, requests_in
from fhirqa.qa.engine import MAX_QUESTION_LENGTH, Engine
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.parsing.reading.evidence import named_patient
from fhirqa.qa.table.values import headings_for
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Event, Patient, Section

_LAST_DAY = "2999-12-31"  # by which every record has happened


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    question: str
    now: str | None
    follows: bool
    line: int


@dataclass(frozen=True)
class Questionnaire:
    fields: tuple[Field, ...]
    file: str = ""
    has_lines: bool = True  # whether its user knows the questions by their numbers

    @classmethod
    def read(cls, questions: Questions, now: str | None, has_lines: bool = True) -> "Questionnaire":
        requests, fields = list(requests_in(questions)), list[Field]()
        for line, request in requests:
            when = request.now or (fields[-1].now if request.follows and fields else now)
            fields.append(
                Field(request.name or request.question.strip(), request.question, when, request.follows, line)
            )
        form = cls(tuple(fields), str(questions) if isinstance(questions, str | PathLike) else "", has_lines)
        if not fields:
            raise UsageError("there is no question")
        headings = Counter(heading.casefold() for heading in headings_for(one.name for one in fields))
        form.refuse((one, _fault(request, one, headings)) for one, (_, request) in zip(fields, requests, strict=True))
        return form

    def check_wording(self, engine: Engine) -> None:
        """What needs no data, which may take long to load."""
        many = f"it is about many patients, and a column is about each one; {controls().cohort} chooses who gets a row"
        self.refuse((one, many * engine.is_about_population(one.question, if_bare=False)) for one in self.fields)

    def check_meaning(self, engine: Engine, data: Dataset) -> None:
        """A name that the terms do not know may be the site's own, so it is sought in all concepts and notes."""
        if not any(fault for _, fault in self._faults(engine, _chart_of(Patient("", is_in_us=True), ()))):
            return
        census = data.census
        somebody = census.members[0].patient if census.members else Patient("")
        faults = self._faults(engine, _chart_of(Patient("", is_in_us=somebody.is_in_us), census.topics))
        self.refuse((one, fault) for one, fault in faults if fault and not _is_for_notes(one, engine, data))

    def _faults(self, engine: Engine, chart: Chart) -> Iterator[tuple[Field, str]]:
        answer = None
        for field in self.fields:
            try:
                answer = engine.ask(field.question, chart, _LAST_DAY, answer if field.follows else None)
                yield field, _why_not(answer)
            except UsageError as error:
                answer = None
                yield field, str(error)

    def refuse(self, faults: Iterable[tuple[Field, str]]) -> None:
        """Names every question at fault."""
        named = ((f"line {one.line}, " * self.has_lines, one.question[:80], fault) for one, fault in faults if fault)
        if found := [f'\n  {place}"{question}": {fault}' for place, question, fault in named]:
            lead = f"{'this question' if len(found) == 1 else 'these questions'} cannot be a column:" + "".join(found)
            raise DataError(f"{self.file}: {lead}") if self.file else UsageError(lead)


def _fault(request: Request, field: Field, headings: Counter[str]) -> str:
    if request.fault or not field.question.strip():
        return request.fault or "the question is empty"
    if len(field.question) > MAX_QUESTION_LENGTH:
        return f"the question is longer than {MAX_QUESTION_LENGTH} characters"
    if who := request.patient or named_patient(field.question):
        return f"it names patient {who}, and a table asks every patient"
    if headings[field.name.casefold()] > 1:
        return f'two columns would be headed "{field.name}"; give it another name'
    try:
        parse_now(field.now)
    except UsageError as error:
        return str(error)
    return ""


def _is_for_notes(field: Field, engine: Engine, data: Dataset) -> bool:
    try:
        return engine.notes_may_answer(field.question, data)
    except UsageError:
        return False


def _why_not(answer: Answer) -> str:
    if answer.summary:
        return "a summary does not fit in a cell; `qa summary` gives one"
    # One that has a form was understood, whatever these records then made of it.
    return answer.text if answer.status is Status.UNSUPPORTED and not answer.logical_form else ""


def _chart_of(patient: Patient, events: Sequence[Event]) -> Chart:
    ordered = sorted(events, key=lambda one: one.order)
    return Chart(patient, cache(lambda kinds: Section(patient, tuple(one for one in ordered if one.kind in kinds))))
