"""The parser with a site's lessons: taught spans before the grammar, and taught shapes and time frames after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.models.inventory import plain
from fhirqa.normalizer.text.words import stem
from fhirqa.qa.answer import Abstention
from fhirqa.qa.execution.views import View
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.masking import unmasked
from fhirqa.qa.parsing.parser import Parse, QuestionParser, explanation_of
from fhirqa.qa.parsing.reading.decoding import NAME, markings, without_sorts
from fhirqa.qa.parsing.reading.marks import Marking, Stretch
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.readings import Reading, refusal
from fhirqa.qa.parsing.roles import UNANSWERABLE, UNMARKED, Sort
from fhirqa.qa.parsing.taught_readings import ReadQuestion, in_time_frame
from fhirqa.qa.parsing.taught_spans import reread, taught_spans


class TaughtParser(QuestionParser):
    """With no lessons, it parses as its base does. `given` spans are an annotator's."""

    def __init__(
        self,
        question: str | Scores,
        model: Model,
        encoder: Encoder,
        earlier: Understood | None = None,
        given: Sequence[Stretch] = (),
    ) -> None:
        if idle := [one for one, role in model.lessons.phrases.items() if role == UNMARKED]:
            familiar = model.ranker.familiar.union(map(stem, " ".join(idle).split()))
            model = replace(model, ranker=replace(model.ranker, familiar=familiar))
        super().__init__(question, model, encoder, earlier)
        self._scores, self._annotated = reread(self._scores, model.lessons.phrases, model.terms, model.reader), given

    @classmethod
    def corrected(cls, scores: Scores, model: Model, encoder: Encoder, given: Sequence[Stretch]) -> Self:
        """As it will parse once these roles are learned, and the question is known to be about the chart."""
        phrases = {plain(scores.question[start:end]): role for start, end, role in given if role != NAME}
        lessons = replace(model.lessons, phrases={**model.lessons.phrases, **phrases}, refused=frozenset())
        if any(role != NAME for _, _, role in given):
            lessons = replace(lessons, wordings={}, corrections={})
        parser = cls(scores, replace(model, lessons=lessons), encoder, given=given)
        parser._scores = without_sorts(parser._scores, UNANSWERABLE)
        return parser

    def given_spans(self, catalogue: Catalogue | None) -> list[Stretch]:
        taught = taught_spans(self._scores, self._model.lessons.phrases, self._model.terms, catalogue)
        return [*self._annotated, *taught, *super().given_spans(catalogue)]

    def answerable_markings(self, view: View) -> list[Marking]:
        """As they would be if the question were known to be about the chart."""
        return markings(without_sorts(self._scores, UNANSWERABLE), self.given_spans(view.catalogue))

    def as_read(self, view: View, reading: Reading | None, marking: Marking | None = None) -> ReadQuestion:
        marking = marking or self.answerable_markings(view)[0]
        return ReadQuestion(self._scores.question, marking, reading, self.linker(view, marking))

    def _is_refused(self, view: View) -> bool:
        read = self.as_read(view, None)
        wordings = unmasked(self._scores.question), *(str(read.wording(one)) for one in read.concepts)
        return not self._model.lessons.refused.isdisjoint(wordings)

    def parse(self, view: View, outcome: Callable[[Reading], object], checks_absence: bool = True) -> Parse:
        parse, lessons = super().parse(view, outcome, checks_absence), self._model.lessons
        reading, confidence = parse.reading if parse.form else None, parse.confidence
        if lessons.refused and self._is_refused(view):
            return Parse(None, refusal("taught"), parse.explanation, Reading(parse.reading.marking, 1))
        continues = self._earlier and parse.reading.marking.sort is Sort.SAME
        if (lessons.wordings or lessons.corrections) and not continues:
            reading, confidence = self.as_read(view, reading).taught(lessons) or (reading, confidence)
        if reading is None:
            return parse
        if (reading := in_time_frame(self._scores.question, reading, lessons)) is parse.reading and parse.form:
            return replace(parse, confidence=max(confidence, parse.confidence))
        explanation = explanation_of(reading, [(parse.reading, parse.confidence)] * bool(parse.form))
        try:
            remark = self._remark(reading, view, checks_absence) if reading.form else ""
        except Abstention as abstention:
            return Parse(None, abstention, explanation, reading)
        return Parse(reading.form, reading.refusal, explanation, reading, remark, confidence)
