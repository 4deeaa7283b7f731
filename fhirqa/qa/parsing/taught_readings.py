"""Where a site's corpus gives a question's wording another shape, or a time frame."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

from fhirqa.grammar.tree import Call, Form, Lambda, Name
from fhirqa.normalizer.text.words import TOKEN
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.parsing.masking import Wording, concepts_in, wording_of
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.readings import Reading
from fhirqa.qa.parsing.reshaping import reshaped, strays
from fhirqa.qa.parsing.roles import NAMES, STAYS
from fhirqa.qa.parsing.shapes import Shape, shape_of

_OF_A_TAUGHT_WORDING = 0.95
_MOST_TRIMMED = 2
_SURE_OF_FRAME = 0.9
_SAY_WHEN = STAYS | {"ever", "date", "aged", "before", "after", "during", "arrival", "at_discharge"}


class ReadQuestion:
    """One question as the parser read it, for lessons to be applied to.

    `marking` is its likeliest, were it answerable, and `reading` the parser's choice if there is one.
    """

    def __init__(self, question: str, marking: Marking, reading: Reading | None, linker: Linker) -> None:
        self._question, self.marking, self.reading, self._linker = question, marking, reading, linker
        self.shape = shape_of(reading.form) if reading and reading.form else None
        self._reshaped, self.wording = cache(self._with_shape), cache(self._wording)

    @cached_property
    def concepts(self) -> list[Mark | None]:
        return [*concepts_in(self.marking)] or [None]

    @cached_property
    def concept(self) -> Mark | None:
        """The first that the reading uses."""
        starts = {one.start for one in self.reading.marking.marks} if self.reading else set()
        return next((one for one in self.concepts if one and one.start in starts), self.concepts[0])

    def _with(self, concept: Mark | None) -> Marking:
        """With the concept in place of the mark that holds it."""
        marks = (concept if concept and one.start <= concept.start < one.end else one for one in self.marking.marks)
        return replace(self.marking, marks=tuple(marks))

    def _wording(self, concept: Mark | None) -> Wording:
        return wording_of(self._question, self._with(concept), concept, self.reading.subjects if self.reading else ())

    def _with_shape(self, shape: Shape, concept: Mark | None) -> Reading | None:
        if self.reading and self.shape and self.shape.agrees_with(shape) and self._is_about(self.reading, concept):
            return self.reading
        return reshaped(
            self._with(concept) if concept or not self.reading else self.reading.marking, shape, self._linker, concept
        )

    def _is_about(self, reading: Reading, concept: Mark | None) -> bool:
        """Whether it has no other name in the concept's place, or beside it, that the chart lacks."""
        is_same = concept is None or (concept in self.concepts and not strays(reading.marking, [concept]))
        return is_same or not any(one.is_absent for one in reading.subjects)

    def taught(self, lessons: Lessons) -> tuple[Reading, float] | None:
        """The reading that the site means, and how sure that is. None where the lessons have nothing to say."""
        found = ((self._reshaped(shape, concept), chance) for shape, concept, chance in self._shapes(lessons))
        return next(((reading, chance) for reading, chance in found if reading), None)

    def _shapes(self, lessons: Lessons) -> Iterator[tuple[Shape, Mark | None, float]]:
        for concept in (*self.concepts, *(own for one in self.marking.of(*NAMES) for own in _trimmed(one))):
            if shape := lessons.shape_of_wording(self.wording(concept)):
                yield shape, concept, _OF_A_TAUGHT_WORDING
        if not (self.reading and self.shape and self.shape.in_paper.is_flat):
            return
        names = self.reading.marking.of(*NAMES)
        if not names[1:] and (found := lessons.corrected(self.shape, self.wording(self.concept))):
            yield found[0], None, found[1]


def _trimmed(name: Mark) -> Iterator[Mark]:
    """Without words at its ends, as the reader takes a strange word beside a name for part of it."""
    spans = [one.span() for one in TOKEN.finditer(name.text)]
    for (start, _), (_, end) in product(spans[: _MOST_TRIMMED + 1], spans[-_MOST_TRIMMED - 1 :]):
        if 0 < end - start < len(name.text):
            yield replace(name, text=name.text[start:end], start=name.start + start, end=name.start + end)


def in_time_frame(question: str, reading: Reading, lessons: Lessons) -> Reading:
    """Asked of the time since the last admission, where the site's questions mean that and this one names no time."""
    marking = reading.marking
    if not (lessons.frames and reading.form) or marking.of(*_SAY_WHEN):
        return reading
    frame, chance = lessons.frame(
        wording_of(question, marking, next(iter(concepts_in(marking)), None), reading.subjects)
    )
    if frame != "visit" or chance < _SURE_OF_FRAME or (form := _within_visit(reading.form)) == reading.form:
        return reading
    return replace(
        reading, form=form, remark=f" (Since the last admission, as this site's questions mean.){reading.remark}"
    )


def _within_visit(form: Form) -> Form:
    if isinstance(form, Call) and form.operator == "has_concept":
        return replace(form, arguments=(*form.arguments[:2], Name("visit")))
    if isinstance(form, Call):
        return replace(form, arguments=tuple(map(_within_visit, form.arguments)))
    if isinstance(form, Lambda):
        return replace(form, conditions=tuple(map(_within_visit, form.conditions)))  # type: ignore[arg-type]
    return form
