"""Answers questions and runs forms over charts."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from time import perf_counter

from fhirqa.errors import FhirqaError, UsageError
from fhirqa.files.reading import read_lines
from fhirqa.grammar.tree import Call, Form, Lambda, nodes
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.qa.answer import Abstention, Answer, Status
from fhirqa.qa.batch import read_request
from fhirqa.qa.execution.fetch_plan import Reach, is_found, is_settled, reach_of, with_gaps
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.execution.views import View, view_of
from fhirqa.qa.model import Model, starter_model
from fhirqa.qa.parsing import linking
from fhirqa.qa.parsing.clauses import named_patient
from fhirqa.qa.parsing.compound import parse_question
from fhirqa.qa.parsing.parser import QuestionParser
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.phrasing.answers import answer_to
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import EVERY_KIND, Chart, Kind, Section

MAX_QUESTION_LENGTH = 500


class Engine:
    """A model and its encoder. With no arguments, the starter model."""

    def __init__(
        self, model: str | PathLike[str] | Model | None = None, encoder: str | PathLike[str] | None = None
    ) -> None:
        self._model = (
            model if isinstance(model, Model) else Model.load(model, str(encoder or "")) if model else starter_model()
        )
        self._encoder = load_encoder(str(encoder or self._model.encoder))

    def ask(self, question: str, chart: Chart, now: datetime | str | None = None) -> Answer:
        """Answer a question as of `now`, which defaults to the clock. Abstaining is a status, not an exception.

        Raises DataError where a part of the chart that matters could not be read.
        """
        started, moment = perf_counter(), parse_now(now)
        if not question.strip():
            raise UsageError("the question is empty")
        if len(question) > MAX_QUESTION_LENGTH:
            raise UsageError(f"the question is longer than {MAX_QUESTION_LENGTH} characters")
        patient = chart.patient
        if (named := named_patient(question)) and named not in (patient.id, *patient.identifiers):
            raise UsageError(f"the question is about patient {named}, and this is the chart of {patient.id}")
        reach = reach_of(question, self._encoder, chart.patient.names)
        shifted = _end_of_shifted(chart, reach, moment) if now is None else None
        moment = shifted or moment
        # The likely kinds of record are read first. Only the whole chart can show that there is no record.
        for kinds in dict.fromkeys((reach.likely, EVERY_KIND)):
            section = chart.section(kinds)
            view = view_of(section, moment)
            answer = self._answer(question, view, moment)
            if kinds == EVERY_KIND and not is_found(answer) and Kind.CONDITION in reach.usual:
                answer = self._unless_mentioned(answer, question, view, moment)
            answer = with_gaps(answer, section, reach)
            if is_settled(answer, reach):
                break
        remark = (
            f" (As of {moment:%Y-%m-%d}, as the chart's dates lie in the future.)"
            if shifted
            else _later_records(answer, section, moment)
        )
        return replace(answer, text=answer.text + remark, elapsed_ms=_since(started))

    def _unless_mentioned(self, answer: Answer, question: str, view: View, moment: datetime) -> Answer:
        """A condition that is the reason for a visit is no diagnosis, but it rules out "no record"."""
        is_negative = answer.status is Status.NOT_FOUND or (answer.status is Status.ANSWERED and not answer.value)
        is_over = (
            bool(answer.records) and "_within" not in (form := answer.logical_form or "") and "_during" not in form
        )
        if not is_negative or is_over or not view.mentions.section.events:
            return answer
        if not is_found(other := self._answer(question, view.mentions, moment, only_found=True)):
            return answer
        first = other.records[0]
        named = f"{first.concept.name} {phrasing.on(first.time)}"
        text = f"No such diagnosis is recorded, but {first.reference} names {named}."
        return Answer(Status.AMBIGUOUS, text, records=other.records, explanation=answer.explanation)

    def _answer(self, question: str, view: View, moment: datetime, only_found: bool = False) -> Answer:
        parsers = partial(QuestionParser, view=view, model=self._model, encoder=self._encoder)
        parser = parsers(question)
        try:
            parse = parse_question(question, parsers, parser, only_found)
            # The parser has already linked all that can be linked; a phrase left in the form is absent.
            labels = _labels(parse.form, parse.label)
            answer = answer_to(parse.form, Scope(view.index, moment, lambda _: frozenset(), labels))
            if parse.unless_true and answer.value is not True:
                raise parse.unless_true
            answer = replace(answer, text=answer.text + parse.remark, confidence=round(parse.confidence, 3))
        except Abstention as abstention:
            answer = abstention.answer
        except UsageError as error:  # a time or a number in the question that cannot be read
            answer = Answer(Status.UNSUPPORTED, phrasing.sentence(f"Not understood: {error}"))
        return replace(answer, explanation=parser.explanation)

    def ask_batch(
        self, file: str | PathLike[str], data: Dataset, patient: str | None = None, now: datetime | str | None = None
    ) -> Iterator[Answer]:
        """One answer for each line of a JSON Lines file, in order. A line that fails gets the status `error`."""
        parse_now(now)
        for number, line in enumerate(read_lines(Path(file)), 1):
            if not line.strip():
                continue
            try:
                request = read_request(line)
                yield self.ask(
                    request.question,
                    data.chart(request.patient or patient or named_patient(request.question)),
                    request.now or now,
                )
            except FhirqaError as error:
                yield Answer(Status.ERROR, f"Line {number}: {error}")

    def run(self, form: Form | str, chart: Chart, now: datetime | str | None = None) -> Answer:
        """Execute a logical form. Raises FormError for one that does not parse or type-check."""
        from fhirqa.grammar.syntax import parse

        started, moment = perf_counter(), parse_now(now)
        form = parse(form) if isinstance(form, str) else form
        view = view_of(chart.section(EVERY_KIND), moment)
        snapshot, catalogue = view.section, view.catalogue
        answer = answer_to(form, Scope(view.index, moment, partial(linking.codes_in_form, form, catalogue)))
        return replace(with_gaps(answer, snapshot, Reach()), confidence=1.0, elapsed_ms=_since(started))


def _since(started: float) -> float:
    return round((perf_counter() - started) * 1000, 2)


def _labels(form: Form, label: str) -> dict[Form, str]:
    """The parser gives the words of the first concept only."""
    subjects = next((node.conditions for node in nodes(form) if isinstance(node, Lambda)), ())
    return {one.arguments[1]: label for one in subjects[:1] if isinstance(one, Call) and one.arguments[1:]}


def _later_records(answer: Answer, chart: Section, now: datetime) -> str:
    """De-identified charts are often moved into the future, where the clock finds nothing."""
    dated = [event.time for event in chart.events if event.time] if not answer.records else []
    if dated and dated[0].is_after(now):
        return f" Every dated record is later than {now:%Y-%m-%d}; to ask as of a later day, give --now."
    return ""


def _end_of_shifted(chart: Chart, reach: Reach, clock: datetime) -> datetime | None:
    """The end of the last day of a chart that lies wholly in the future."""
    birth, first = chart.patient.birth, next((one.time for one in chart.section(reach.likely).events if one.time), None)
    if not ((birth and birth.is_after(clock)) or (first and first.is_after(clock))):
        return None
    return _last_day(chart.section(EVERY_KIND), clock.year)


@lru_cache(maxsize=256)
def _last_day(section: Section, this_year: int) -> datetime | None:
    years = [one.first for event in section.events for one in (event.time, event.end) if one]
    if not years or min(years).year <= this_year or max(years).year >= 2999:
        return None
    return parse_now(f"{max(years) + timedelta(days=1):%Y-%m-%d}")
