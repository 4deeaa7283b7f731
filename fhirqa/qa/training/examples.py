"""An annotation as the parser sees it, given its concept. Nothing here depends on another annotation."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import orjson

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FormError
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.models.inventory import Inventory, plain
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.execution.views import View
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.concepts.site_terms import SiteTerms
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.parsing.masking import Wording
from fhirqa.qa.parsing.reading.marks import Mark, Marking, Stretch
from fhirqa.qa.parsing.reading.network import Reader, Scores
from fhirqa.qa.parsing.readings import Reading, readings
from fhirqa.qa.parsing.reshaping import strays
from fhirqa.qa.parsing.roles import ASIDE, BEYOND, UNANSWERABLE, UNMARKED, Sort
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.parsing.taught_parser import TaughtParser
from fhirqa.qa.parsing.taught_readings import ReadQuestion
from fhirqa.qa.parsing.taught_spans import name_role
from fhirqa.qa.training.annotating import frame_of, shape_in
from fhirqa.qa.training.tagging import corrected_spans
from fhirqa.records.model.chart import Event, Patient, Section

Phrases = tuple[tuple[str, str], ...]  # each with its role
_AT_LOCATION = "at_location"
_MUCH_LESS = 0.3
_SURE = 0.7  # with a margin, as a whole chart gives a reading more rivals


def corpus_hash(annotations: Sequence[Annotation]) -> str:
    return hashlib.sha256(b"\n".join(orjson.dumps(one.to_json()) for one in annotations)).hexdigest()


def _outcome(reading: Reading) -> Shape | None:
    """In place of its answer, which the stand-in chart cannot give."""
    return shape_of(reading.form) if reading.form else None


class RememberingReader(Reader):
    """Training parses each question many times."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.weights, reader.encoder)
        self._read = cache(reader.read)

    def read(self, question: str) -> Scores:
        return self._read(question)


@dataclass(frozen=True)
class Attempt:
    """An example under some phrase lessons, and no others."""

    is_right: bool  # as `qa ask` would read it
    read: ReadQuestion  # with the words that are not understood passed over
    wording: Wording
    shapes: frozenset[Shape]  # of all its readings, in the paper's language


class Example:
    """`records` are the chart's records of the answer's concept, which stand in for the whole chart."""

    def __init__(self, annotation: Annotation, model: Model, records: Sequence[Event] = ()) -> None:
        self.annotation, self.is_answerable = annotation, annotation.answer_kind is not AnswerKind.UNANSWERABLE
        self.frame, self.corrected = frame_of(annotation) if self.is_answerable else "", corrected_spans(annotation)
        try:
            self._kind = min(kinds_named(annotation.kind), default=None)
        except FormError as error:
            raise annotation.error(error) from None
        self._records, self._model, self._text = records, model, f" {plain(annotation.question)} "
        self._view = View(Section(Patient(annotation.patient), tuple(records)))
        self._attempt, self._is_right = cache(self._attempted), cache(self._is_read_right)
        self._wording = cache(self._worded)
        self._read_by = cache(lambda reader: Example(annotation, replace(model, reader=reader), records))

    def read_by(self, model: Model) -> "Example":
        return self if model.reader is self._model.reader else self._read_by(model.reader)

    @cached_property
    def shape(self) -> Shape:
        """Of one that is answerable."""
        return shape_in(self.annotation)

    @cached_property
    def places(self) -> list[Stretch]:
        is_asked = self.is_answerable and _AT_LOCATION in self.shape.filters
        return [(one.start, one.end, UNMARKED) for one in self.annotation.tags if is_asked and one.role == "location"]

    @cached_property
    def wanted(self) -> Shape:
        """What the grammar should make of it. The paper's `at_location` is one of the given spans."""
        return Shape.of(self.shape.chain, self.shape.filters - {_AT_LOCATION}) if self.places else self.shape

    @cached_property
    def scores(self) -> Scores:
        return self._model.reader.read(self.annotation.question)

    @cached_property
    def given(self) -> list[Stretch]:
        spans = [(one.start, one.end) for one in self.annotation.concepts]
        kind, corrected = self._kind if len(spans) == 1 else None, {one[:2]: one[2] for one in self.corrected}
        return [*((*span, corrected.get(span) or name_role(self.scores, *span, kind)) for span in spans), *self.places]

    @cached_property
    def _terms(self) -> SiteTerms | None:
        """Its phrases, taught firmly."""
        own = self.annotation
        pairs = [(plain(own.text_of(one)), one.code) for one in own.concepts if self._records and one.code]
        return SiteTerms(pairs * 2, Inventory([]), None) if pairs else None

    def has(self, phrase: str) -> bool:
        return f" {phrase} " in self._text

    def _own(self, phrases: Mapping[str, str]) -> Phrases:
        return tuple(sorted(one for one in phrases.items() if self.has(one[0])))

    def is_right(self, phrases: Mapping[str, str]) -> bool:
        return self._is_right(self._own(phrases))[0]

    def is_roughly_right(self, phrases: Mapping[str, str]) -> bool:
        """With the words that are not understood passed over."""
        shape = self.attempt(phrases).read.shape
        return shape is not None and shape.agrees_with(self.wanted)

    def attempt(self, phrases: Mapping[str, str]) -> Attempt:
        return self._attempt(self._own(phrases))

    def wording(self, phrases: Mapping[str, str]) -> Wording:
        """As `qa ask` sees it, with no span given."""
        return self._wording(self._own(phrases))

    def _worded(self, phrases: Phrases) -> Wording:
        read = self._unaided(replace(self._model, lessons=Lessons(dict(phrases)))).as_read(self._view, None)
        return read.wording(read.concept)

    def has_corrected_roles(self, model: Model) -> bool:
        """Whether the model reads each corrected word as the annotator did. An aside is as good as no role."""
        marks = self._unaided(model).answerable_markings(self._view)[0].marks
        return all(
            {one.role for one in marks if one.start < end and start < one.end} == {role} - {UNMARKED, ASIDE}
            for start, end, role in self.corrected
        )

    def corrected_marking(self) -> Marking:
        given = [*self.corrected, *self.given]
        parser = TaughtParser.corrected(self.scores, self._model, load_encoder(self._model.encoder), given)
        return parser.answerable_markings(self._view)[0]

    def _unaided(self, model: Model) -> TaughtParser:
        return TaughtParser(self.annotation.question, model, load_encoder(model.encoder))

    def parsed(self, lessons: Lessons) -> Shape | None:
        """Its shape in the paper's language, with the words that are not understood passed over."""
        read = self.attempt(lessons.phrases).read
        taught = read.taught(lessons)
        shape = shape_of(taught[0].form) if taught and taught[0].form else read.shape
        if shape and self.places:
            return Shape.of(shape.in_paper.chain, shape.in_paper.filters | {_AT_LOCATION})
        return shape and shape.in_paper

    def as_asked(self, model: Model) -> Shape | None:
        """Its shape as `qa ask` reads it, with no span given."""
        form = self._unaided(model).parse(self._view, _outcome, checks_absence=False).form
        return shape_of(form) if form else None

    def right_reading(self, lessons: Lessons) -> Reading | None:
        """One that the grammar makes of its marks as they stand, though perhaps under another sort."""
        is_right, reading = self._is_right(self._own(lessons.phrases))
        if is_right:
            return reading
        marking = self.attempt(lessons.phrases).read.marking
        linker = self._parser(()).linker(self._view, marking)
        sorts = (one for one in Sort if one not in UNANSWERABLE | {Sort.SAME})
        found = (readings([replace(marking, sort=one)], linker)[0] for one in (marking.sort, *sorts))
        return next((one for one in found if one.form and shape_of(one.form).agrees_with(self.wanted)), None)

    def _parser(self, phrases: Phrases) -> TaughtParser:
        model = replace(self._model, lessons=Lessons(dict(phrases)), terms=self._terms)
        return TaughtParser(self.annotation.question, model, load_encoder(model.encoder), given=self.given)

    def _is_read_right(self, phrases: Phrases) -> tuple[bool, Reading | None]:
        parse = self._parser(phrases).parse(self._view, _outcome, checks_absence=False)
        if not parse.form:
            return False, None
        is_sure = parse.confidence >= _SURE and not self._strays(parse.reading.marking)
        return is_sure and shape_of(parse.form).agrees_with(self.wanted), parse.reading

    def _attempted(self, phrases: Phrases) -> Attempt:
        (is_right, reading), parser = self._is_right(phrases), self._parser(phrases)
        markings = parser.answerable_markings(self._view)
        linker = parser.linker(self._view, markings[0])
        found = [one for one in readings(markings, linker) if one.form]
        best = reading or next(iter(found), None)
        if not best or best.mass < _MUCH_LESS * markings[0].probability or self._strays(best.marking):
            shortened = (own for one in self._passing_over(markings[0]) for own in readings([one], linker)[:1])
            best = next((one for one in shortened if one.form), best)
        reading = best
        read = parser.as_read(self._view, reading, markings[0])
        concept = next((one for one in read.concepts if one and self._is_given(one)), read.concepts[0])
        shapes = frozenset(shape_of(one.form).in_paper for one in (*found, reading) if one and one.form)
        return Attempt(is_right, read, read.wording(concept), shapes)

    def _is_given(self, mark: Mark) -> bool:
        return any(one.start < mark.end and mark.start < one.end for one in self.annotation.concepts)

    def _strays(self, marking: Marking) -> list[Mark]:
        return strays(marking, list(filter(self._is_given, marking.marks))) if self.annotation.concepts else []

    def _passing_over(self, marking: Marking) -> Iterator[Marking]:
        """With fewer and fewer of its marks. The concept and the time go last."""
        marks = [one for one in marking.marks if one.role != BEYOND and one not in self._strays(marking)]
        needed = [one for one in marks if self._is_given(one) or one.role == "date"]
        others = [one for one in reversed(marks) if one not in needed]
        choices = [marks, *([one for one in marks if one != dropped] for dropped in others)]
        choices += [[one for one in marks if one in needed or one == kept] for kept in others]
        for kept in (*choices, needed, list(filter(self._is_given, marks))):
            yield replace(marking, marks=tuple(kept))
