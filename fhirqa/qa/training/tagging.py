"""The persons, times, measurements and locations in an annotated question."""

from collections.abc import Iterator

from fhirqa.corpus.annotations import Annotation, Tag
from fhirqa.qa.model import starter_model
from fhirqa.qa.parsing.composition.queries import is_bare_comparison
from fhirqa.qa.parsing.masking import PERSON
from fhirqa.qa.parsing.reading.decoding import NAME, markings, without_sorts
from fhirqa.qa.parsing.reading.evidence import known_spans
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LIMITS, PEOPLE, UNANSWERABLE

_TAGS = (
    dict.fromkeys(LIMITS, "measurement")
    | dict.fromkeys(PEOPLE, "person")
    | {"date": "time", "icu": "location", "ward": "location"}
)


def marks_in(annotation: Annotation) -> tuple[Mark, ...]:
    scores = without_sorts(starter_model().reader.read(annotation.question), UNANSWERABLE)
    given = [*((one.start, one.end, NAME) for one in annotation.concepts), *known_spans(scores)]
    return markings(scores, given)[0].marks


def tags_in(annotation: Annotation) -> tuple[Tag, ...]:
    return tuple(sorted(_tags(annotation), key=lambda one: one.start))


def _tags(annotation: Annotation) -> Iterator[Tag]:
    marks = marks_in(annotation)
    yield from (
        Tag(one.start, one.end, _TAGS[one.role]) for one in marks if one.role in _TAGS and not is_bare_comparison(one)
    )
    for match in PERSON.finditer(annotation.question):
        if not any(one.start <= match.start() < one.end for one in marks):
            yield Tag(*match.span(), "person")
