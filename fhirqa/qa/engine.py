"""Answers questions and runs forms over charts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property, lru_cache, partial
from os import PathLike
from time import perf_counter
from typing import TYPE_CHECKING

from fhirqa.controls import controls
from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.grammar.tree import Form, operators_in
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.qa.answer import Answer, Answers, Cohort, Status
from fhirqa.qa.batch import Questions, requests_in
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.execution.timeframes import day_after_shifted, on_chart_clock, parse_now
from fhirqa.qa.execution.views import View, view_of
from fhirqa.qa.fetch_plan import FetchPlan, is_found, is_settled, plan_for, with_gaps
from fhirqa.qa.from_notes.asking import with_notes
from fhirqa.qa.model import Model, starter_model
from fhirqa.qa.parsing.concepts import linking
from fhirqa.qa.parsing.parser import LEAST_CONFIDENCE, Parse, QuestionParser, labels_of
from fhirqa.qa.parsing.reading.evidence import named_patient
from fhirqa.qa.parsing.reading.marks import Stretch
from fhirqa.qa.parsing.reading.sorts import is_about_many, is_bare_criterion
from fhirqa.qa.parsing.readings import Reading, refusal
from fhirqa.qa.parsing.roles import Sort
from fhirqa.qa.parsing.taught_parser import TaughtParser
from fhirqa.qa.partial_charts import despite_gaps, unless_partial
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.phrasing.answers import answer_to
from fhirqa.qa.summary.values import Summary
from fhirqa.records.census import member_of
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import EVERY_KIND, Chart, Kind, Section
from fhirqa.records.model.values import making_many

if TYPE_CHECKING:
    from fhirqa.qa.population.asking import PopulationAsker

MAX_QUESTION_LENGTH = 500
_READINGS_KEPT = 256
_WINDOWS = {"time_within", "ended_within", "active_during"}


class Engine:
    """A model, its encoder and vocabularies. With no arguments, the starter model and the default vocabulary.

    Without `notes`, only the codes answer.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model | None = None,
        encoder: str | PathLike[str] | None = None,
        vocab: Paths = (),
        extend_vocab: Paths = (),
        notes: bool = True,
    ) -> None:
        self._uses_notes = notes
        self._sources = VocabularySources.of(vocab, extend_vocab)
        self._sources.given  # noqa: B018  (a file that cannot be read is named now, and not at some later question)
        named = str(encoder or "")
        self._model = model if isinstance(model, Model) else Model.load(model, named) if model else starter_model(named)
        self._encoder = load_encoder(named or self._model.encoder)
        self._read = lru_cache(_READINGS_KEPT)(self._model.reader.read)

    @cached_property
    def _asker(self) -> "PopulationAsker":
        from fhirqa.qa.population.asking import PopulationAsker

        return PopulationAsker(self._model, self._encoder, self._sources, self._uses_notes)

    def is_about_population(self, question: str, if_bare: bool = True) -> bool:
        """`if_bare` is the answer for bare criteria such as "K > 6 ever", which one patient can be asked as well."""
        if not is_about_many(scores := self._read(_checked(question))) or named_patient(question):
            return False
        return if_bare or not is_bare_criterion(scores)

    @making_many()
    def ask_population(
        self, question: str, data: Dataset, now: datetime | str | None = None, follows: Answer | None = None
    ) -> Answer:
        """Answer a question about all the patients. Bare criteria, such as "depression", ask who meets them."""
        started = perf_counter()
        parse_now(now)
        answer = self._asker.ask(self._read(_checked(question)), data, now, follows.plan if follows else None)
        return _timed(answer, started)

    def notes_may_answer(self, question: str, data: Dataset) -> bool:
        """Whether anyone's notes may answer a question about one patient that the codes refuse."""
        return self._uses_notes and self._asker.notes_may_answer(self._read(_checked(question)), data)

    def cohort(self, question: str, data: Dataset, now: datetime | str | None = None) -> Cohort:
        """The patients who meet a question's criteria. Raises UsageError if it is not understood, or has none."""
        lead = "" if self.is_about_population(question) else "Patients with "
        answer = self.ask_population(lead + question, data, now)
        if not (answer.population and answer.plan):
            raise UsageError(f"cannot tell who is in the cohort {question!r}: {answer.text}")
        if answer.plan.measure or answer.plan.tested:
            raise UsageError(
                f'a cohort is given by criteria alone, as in "adults with asthma", and not by {question!r}'
            )
        return Cohort(tuple(one.patient for one in answer.population.members), answer.undecided, answer)

    @making_many()
    def ask(
        self, question: str, chart: Chart | Dataset, now: datetime | str | None = None, follows: Answer | None = None
    ) -> Answer:
        """Answer a question as of `now`, which defaults to the clock. Abstaining is a status, not an exception.

        A question such as "and before that?" continues the one whose answer it `follows`.
        A Dataset takes questions about all its patients, and others if it has one patient or the question names one.
        Raises DataError where a part of the chart that matters could not be read.
        """
        if isinstance(chart, Chart):
            return self._ask_chart(_checked(question), chart, now, follows)
        if self.is_about_population(question) and self.is_about_population(question, if_bare=not _has_one(chart)):
            return self.ask_population(question, chart, now, follows)
        who = named_patient(question) or chart.default_patient
        return self._ask_chart(question, chart.chart(who), now, follows)

    def _ask_chart(self, question: str, chart: Chart, now: datetime | str | None, follows: Answer | None) -> Answer:
        started, moment, patient = perf_counter(), parse_now(now), chart.patient
        if (named := named_patient(question)) and named not in (patient.id, *patient.identifiers):
            raise UsageError(f"the question is about patient {named}, and this is the chart of {patient.id}")
        earlier = follows.understood if follows else None
        parser = TaughtParser(self._read(question), self._model, self._encoder, earlier)
        plan = plan_for((*parser.markings()[0].marks, *(earlier.query.everything() if earlier else ())), self._encoder)
        shifted = _end_of_shifted(chart, plan, moment) if now is None else None
        moment = shifted or on_chart_clock(moment, now, chart.section(plan.likely))
        # The likely kinds of record are read first. Only the whole chart can show that there is no record.
        for kinds in dict.fromkeys((plan.likely, EVERY_KIND)):
            section = chart.section(kinds)
            view = view_of(section, moment, self._sources)
            answer, parse = _answer(parser, view, moment, checks_absence=kinds == EVERY_KIND)
            if _asks_for_summary(question, parse):
                return _timed(self._summary_as_answer(chart, now, parse), started)
            is_whole = not any(one.is_absent for one in parse.reading.subjects)
            if kinds == EVERY_KIND and not is_found(answer) and Kind.CONDITION in plan.usual:
                answer = _unless_mentioned(answer, parse, parser, view, moment)
            again = partial(self._ask_again, parser, moment, kinds == EVERY_KIND)
            status = answer.status
            answer = unless_partial(with_gaps(answer, parse.form, section, plan), parse.form, section, plan, again)
            if (is_whole and is_settled(answer, plan)) or not parse.reading.marking.marks:
                break
        if answer.status is status or parse.reading.notes:  # a note does not make up for a chart that is not whole
            answer = self._with_notes(question, answer, parse, view, chart, moment)
        remark = (
            f" (As of {moment:%Y-%m-%d}, as the chart's dates lie in the future.)"
            if shifted
            else _later_records(answer, section, moment)
        )
        return _signed(replace(answer, text=answer.text + remark), chart, moment, started)

    def _summary_as_answer(self, chart: Chart, now: datetime | str | None, parse: Parse) -> Answer:
        from fhirqa.qa.summary.making import as_answer

        answer = as_answer(self.summarize(chart, now))
        return replace(answer, confidence=round(parse.reading.mass, 3), explanation=parse.explanation)

    def _with_notes(
        self, question: str, answer: Answer, parse: Parse, view: View, chart: Chart, now: datetime
    ) -> Answer:
        if self._uses_notes:
            return with_notes(question, answer, parse, view, chart, now, self._sources)
        return replace(refusal("no_notes").answer, explanation=answer.explanation) if parse.reading.notes else answer

    def _ask_again(
        self, parser: QuestionParser, now: datetime, checks_absence: bool, section: Section
    ) -> tuple[Answer, Form | None, View]:
        view = view_of(section, now, self._sources)
        answer, parse = _answer(parser, view, now, checks_absence)
        return answer, parse.form, view

    def ask_batch(
        self, file: Questions, data: Dataset, patient: str | None = None, now: datetime | str | None = None
    ) -> Answers:
        """One answer for each line of a batch file, or each of any strings and mappings, in order.

        A line that fails gets the status `error`.
        """
        return Answers(self._answers(file, data, patient, now))

    def _answers(
        self, file: Questions, data: Dataset, patient: str | None, now: datetime | str | None
    ) -> Iterator[Answer]:
        parse_now(now)
        answer, who, when = None, patient, now
        is_broken = False
        for number, request in requests_in(file):
            is_broken = bool(request.fault) or (is_broken and request.follows)
            try:
                if is_broken:
                    raise DataError(request.fault or "it follows a line that could not be read")
                named = named_patient(request.question)
                # A follow-up is about the same patient and time, unless it says otherwise.
                who = request.patient or (named or who if request.follows else patient or named)
                when = request.now or (when if request.follows else now)
                answer = self.ask(
                    request.question, data.chart(who) if who else data, when, answer if request.follows else None
                )
            except FhirqaError as error:
                answer = Answer(Status.ERROR, f"Line {number}: {error}")
            yield replace(answer, id=request.id, question=request.question or None)

    def run(self, form: Form | str, chart: Chart | Dataset, now: datetime | str | None = None) -> Answer:
        """Execute a logical form. Raises FormError for one that does not parse or type-check."""
        from fhirqa.grammar.syntax import parse
        from fhirqa.qa.population.plan import is_of_a_population

        started = perf_counter()
        form = parse(form) if isinstance(form, str) else form
        if is_of_a_population(form):
            if isinstance(chart, Chart):
                raise UsageError("that form is about many patients, and one patient is chosen")
            return _timed(self._asker.run(form, chart, now), started)
        chart = chart if isinstance(chart, Chart) else chart.chart(chart.default_patient)
        moment, _ = time_of_asking(chart, now)

        def run(section: Section) -> tuple[Answer, Form, View]:
            view = view_of(section, moment, self._sources)
            scope = Scope(view.index, moment, partial(linking.codes_in_form, form, view.catalogue))
            return answer_to(form, scope), form, view

        answer = despite_gaps(run, chart.section(EVERY_KIND), FetchPlan())
        return _signed(replace(answer, confidence=1.0), chart, moment, started)

    def parse(
        self, question: str, section: Section, now: datetime | str | None, given: Sequence[Stretch] | None = None
    ) -> Parse:
        """How a question is read. An annotator who has `given` roles, if only none, has said that it is answerable."""
        scores, moment = self._read(_checked(question)), parse_now(now)
        parser = TaughtParser(scores, self._model, self._encoder)
        if given is not None:
            parser = TaughtParser.corrected(scores, self._model, self._encoder, given)
        return _answer(parser, view_of(section, moment, self._sources), moment, checks_absence=True)[1]

    def summarize(self, chart: Chart, now: datetime | str | None = None) -> Summary:
        """One page about the patient, as of `now`. A part that could not be read whole says so."""
        from fhirqa.qa.summary.making import summary_of

        moment, is_shifted = time_of_asking(chart, now)
        view = view_of(section := chart.section(EVERY_KIND), moment, self._sources)
        later = sum(one.time.is_after(moment) for one in section.events if one.time and "planned" not in one.flags)
        note = f"Left out, as they are dated later: {phrasing.counted(later, 'record')}." if later else ""
        note = "As of the chart's last day, as its dates lie in the future." if is_shifted else note
        return summary_of(Scope(view.index, moment, lambda _: frozenset()), note)


def _has_one(data: Dataset) -> bool:
    return bool(data.default_patient) or len(data.patients) == 1


def _asks_for_summary(question: str, parse: Parse) -> bool:
    """A summary of some stretch of time is not the one that there is."""
    is_meant = parse.reading.marking.sort is Sort.SUMMARY and parse.reading.mass >= LEAST_CONFIDENCE
    return is_meant and not parse.form and not any(find_timeframes(question))


def time_of_asking(chart: Chart, now: datetime | str | None) -> tuple[datetime, bool]:
    """For a whole chart, and whether it is the end of one that lies in the future."""
    moment = parse_now(now)
    shifted = _end_of_shifted(chart, FetchPlan(), moment) if now is None else None
    return shifted or on_chart_clock(moment, now, chart.section(EVERY_KIND)), shifted is not None


def _checked(question: str) -> str:
    if not question.strip():
        raise UsageError("the question is empty")
    if len(question) > MAX_QUESTION_LENGTH:
        raise UsageError(f"the question is longer than {MAX_QUESTION_LENGTH} characters")
    return question


def _answer(parser: QuestionParser, view: View, now: datetime, checks_absence: bool) -> tuple[Answer, Parse]:
    @cache
    def run(reading: Reading) -> Answer:
        assert reading.form
        try:
            # The parser has already linked all that can be linked; a phrase left in the form is absent.
            return answer_to(reading.form, Scope(view.index, now, lambda _: frozenset(), labels_of(reading)))
        except UsageError as error:  # a time or a number in the question that cannot be read
            return Answer(Status.UNSUPPORTED, phrasing.sentence(f"Not understood: {error}"))

    parse = parser.parse(view, lambda one: (run(one).status, run(one).type, run(one).value), checks_absence)
    answer = parse.refusal.answer if parse.refusal else run(parse.reading)
    if answer.status is not Status.UNSUPPORTED:
        answer = replace(answer, text=answer.text + parse.remark, confidence=round(parse.confidence, 3))
        answer = replace(answer, understood=parse.reading.understood)
    return replace(answer, explanation=parse.explanation), parse


def _unless_mentioned(answer: Answer, parse: Parse, parser: QuestionParser, view: View, now: datetime) -> Answer:
    """A condition that is the reason for a visit is no diagnosis, but it rules out "no record"."""
    is_negative = answer.status is Status.NOT_FOUND or (answer.status is Status.ANSWERED and not answer.value)
    is_denial = answer.value is True and answer.is_from_silence  # "has she never had it?"
    is_over = bool(answer.records) and _WINDOWS.isdisjoint(operators_in(parse.form))
    if not (is_negative or is_denial) or is_over or not view.mentions.section.events:
        return answer
    other, _ = _answer(parser, view.mentions, now, checks_absence=False)
    if not (other.value is False and other.records if is_denial else is_found(other)):
        return answer
    first = other.records[0]
    text = f"No such diagnosis is recorded, but {first.reference} names {first.concept.name} {phrasing.on(first.time)}."
    return Answer(Status.AMBIGUOUS, text, records=other.records, explanation=answer.explanation)


def _signed(answer: Answer, chart: Chart, now: datetime, started: float) -> Answer:
    """With whose chart was read, as of when, and how long it took."""
    return _timed(replace(answer, patient=chart.patient.id, as_of=now.isoformat(timespec="seconds")), started)


def _timed(answer: Answer, started: float) -> Answer:
    return replace(answer, elapsed_ms=round((perf_counter() - started) * 1000, 2))


def _later_records(answer: Answer, chart: Section, now: datetime) -> str:
    """De-identified charts are often moved into the future, where the clock finds nothing."""
    dated = [event.time for event in chart.events if event.time] if not answer.records else []
    if dated and dated[0].is_after(now):
        return f" Every dated record is later than {now:%Y-%m-%d}; to ask as of a later day, use {controls().now}."
    return ""


def _end_of_shifted(chart: Chart, plan: FetchPlan, clock: datetime) -> datetime | None:
    """The end of the last day of a chart that lies wholly in the future."""
    birth, first = chart.patient.birth, next((one.time for one in chart.section(plan.likely).events if one.time), None)
    if not ((birth and birth.is_after(clock)) or (first and first.is_after(clock))):
        return None
    return day_after_shifted(*(chart.span or _span(chart.section(EVERY_KIND))), chart.patient.death, clock.year)


@lru_cache(maxsize=256)
def _span(section: Section) -> tuple[datetime | None, datetime | None]:
    member = member_of(section)
    return member.first, member.last
