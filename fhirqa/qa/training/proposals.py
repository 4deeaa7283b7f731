"""Fills in what an annotator has left open: the concepts, the form, and the answer."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FhirqaError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Codes, Form, Text, with_leaves
from fhirqa.grammar.types import is_simple
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.parsing.parser import Parse
from fhirqa.qa.parsing.reading.decoding import NAME
from fhirqa.qa.parsing.reading.marks import Marking, Stretch
from fhirqa.qa.parsing.readings import Reading
from fhirqa.qa.parsing.roles import CUES, NAMES
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.annotating import answer_records, chained, flat_form, shape_in, subject_named
from fhirqa.qa.training.checks import finds_no_record, gives
from fhirqa.qa.training.concept_codes import concepts_of, subject_of, with_concept_of
from fhirqa.qa.training.tagging import corrected_spans
from fhirqa.records.model.chart import EVERY_KIND, Chart, Section

_FACTS = ("age", "aged", "death", "alive", "female", "male", "specimen", "organism")


@dataclass(frozen=True)
class Proposal:
    annotation: Annotation
    marking: Marking  # with the annotator's corrections
    asked: Answer  # what `qa ask` says
    is_the_parsers: bool  # whether the form and the answer are those of `asked`


def proposal(typed: Annotation, is_answer_open: bool, chart: Chart, engine: Engine) -> Proposal:
    """`typed.simple_form` may be a full form, or empty. Raises FhirqaError for a question that cannot be asked."""
    asked = engine.ask(typed.question, chart, typed.asked_at or None)
    proposer = _Proposer(replace(typed, asked_at=asked.as_of or ""), chart, engine)
    annotation = proposer.annotation
    if is_answer_open and (proposer.is_overruled or _is_from_the_codes(asked)):
        annotation = proposer.answered(annotation)
    is_same = _is_from_the_codes(asked) and annotation.form == asked.logical_form and gives(asked, annotation)
    return Proposal(annotation, proposer.parse.reading.marking, asked, is_same)


def _is_from_the_codes(answer: Answer) -> bool:
    return answer.status in (Status.ANSWERED, Status.NOT_FOUND) and answer.source == "codes"


def _mentions_in(marking: Marking) -> tuple[Mention, ...]:
    """Its names. With none, a kind of record is all the concept that there is, or else a word such as "how old"."""
    kinds = sorted(marking.of(*CUES), key=lambda one: not (CUES[one.role].label or CUES[one.role].within))
    return tuple(Mention(one.start, one.end) for one in marking.of(*NAMES) or kinds[:1] or marking.of(*_FACTS)[:1])


class _Proposer:
    def __init__(self, typed: Annotation, chart: Chart, engine: Engine) -> None:
        self._typed, self._chart, self._engine = typed, chart, engine
        self._corrected = corrected_spans(typed)
        self._records = answer_records(typed, chart)
        # A corrected role overrules the brackets round its words.
        self._bracketed = [
            one
            for one in typed.concepts
            if all(end <= one.start or one.end <= start for start, end, _ in self._corrected)
        ]
        self._given: list[Stretch] = list(self._corrected)
        self.parse = self._parsed(chart.section(EVERY_KIND))
        if self._bracketed and not set(self._bracketed) <= set(_mentions_in(self.parse.reading.marking)):
            self._given += [(one.start, one.end, NAME) for one in self._bracketed]
            self.parse = self._parsed(chart.section(EVERY_KIND))

    def _parsed(self, section: Section) -> Parse:
        asking = partial(self._engine.parse, self._typed.question, section, self._typed.asked_at)
        if self._given:
            return asking(self._given)
        is_answerable = self._typed.simple_form or self._typed.answer or self._typed.answer_kind is AnswerKind.NO_RECORD
        found = asking()
        return asking(()) if is_answerable and not found.reading.marking.marks else found

    @property
    def is_overruled(self) -> bool:
        return bool(self._given or self._typed.simple_form)

    @cached_property
    def _marked(self) -> Annotation:
        named = [Mention(start, end) for start, end, role in self._corrected if role in NAMES]
        own = sorted({*self._bracketed, *named}, key=lambda one: one.start)
        return replace(
            self._typed, concepts=tuple(own) if self._bracketed else _mentions_in(self.parse.reading.marking)
        )

    @cached_property
    def _reading(self) -> Reading:
        """A name that could mean several things is clear among the chosen records alone."""
        if self.parse.reading.form or not self._records:
            return self.parse.reading
        return self._parsed(
            Section(self._chart.patient, tuple(sorted(self._records, key=lambda one: one.order)))
        ).reading

    @cached_property
    def annotation(self) -> Annotation:
        marked = self._marked
        if marked.answer_kind is AnswerKind.UNANSWERABLE:
            return replace(self._typed, concepts=tuple(self._bracketed), simple_form="")
        try:
            shape = shape_in(marked) if marked.simple_form else None
        except FhirqaError:  # the check says why
            return marked
        if shape and not is_simple(written := parse(marked.simple_form)):
            return replace(marked, simple_form=str(shape), form=str(written))
        if not (form := self._in_shape(shape) if shape else self._reading.form):
            return marked
        return replace(marked, simple_form=str(shape_of(form)), form=str(self._fitted(form)))

    def _in_shape(self, shape: Shape) -> Form | None:
        """As much of the parser's form as fits, for its links and its landmarks."""
        form = self._reading.form
        if form and shape_of(form) == shape:
            return form
        while isinstance(form, Call):
            form = form.arguments[0]
        if form and (own := chained(self._marked, shape, form)) and shape_of(own) == shape:
            return own
        subjects = [one.conditions for one in self._reading.subjects]
        subject = subjects[0] if subjects else subject_of(self._records) if self._records else ()
        return flat_form(self._marked, shape, subject or subject_named(self._marked))

    def _fitted(self, form: Form) -> Form:
        """Where the parser's links do not give the annotator's answer, they may be the mistake."""
        if not self._typed.has_answer or not (result := self._run(form)) or gives(result, self._typed):
            return form
        if self._records:
            return with_concept_of(form, self._records)
        # The annotator has ruled out the records that the phrase might mean, so it is taken to the letter.
        phrases = {one: Codes(frozenset({f"text|{one.text}"})) for one in concepts_of(form) if isinstance(one, Text)}
        is_in_doubt = result.status is Status.AMBIGUOUS and not result.records
        return with_leaves(form, lambda one: phrases.get(one, one)) if is_in_doubt else form  # type: ignore[arg-type]

    def _run(self, form: Form | str) -> Answer | None:
        with suppress(FhirqaError):  # the check says why
            return self._engine.run(form, self._chart, self._typed.asked_at)
        return None

    def answered(self, annotation: Annotation) -> Annotation:
        """With its form's answer. "No record" is a claim, and is proposed only where the parser would make it."""
        if not (result := annotation.form and self._run(annotation.form)):
            return annotation
        if finds_no_record(result):
            return replace(annotation, answer_kind=AnswerKind.NO_RECORD) if self.parse.form else annotation
        is_meant = result.status is Status.ANSWERED and (self.parse.form or self._typed.simple_form)
        if not is_meant:
            return annotation
        form = parse(annotation.form)
        if self._reading.form is None and all(isinstance(one, Text) for one in concepts_of(form)):
            form = with_concept_of(form, result.records)
        return replace(annotation, form=str(form), answer=result.evidence)
