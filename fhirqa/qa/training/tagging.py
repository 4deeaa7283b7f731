"""The persons, times, measurements and locations in an annotated question."""

from collections.abc import Iterator
from functools import lru_cache

from fhirqa.corpus.annotations import Annotation, Tag
from fhirqa.qa.model import starter_model
from fhirqa.qa.parsing.composition.queries import is_bare_comparison
from fhirqa.qa.parsing.masking import PERSON
from fhirqa.qa.parsing.reading.decoding import NAME, markings, without_sorts
from fhirqa.qa.parsing.reading.evidence import known_spans
from fhirqa.qa.parsing.reading.marks import Mark, Stretch
from fhirqa.qa.parsing.roles import LIMITS, PEOPLE, ROLES, UNANSWERABLE, UNMARKED

NO_ROLE = "none"  # as a corpus writes it
_TAGS = (
    dict.fromkeys(LIMITS, "measurement")
    | dict.fromkeys(PEOPLE, "person")
    | {"date": "time", "icu": "location", "ward": "location"}
)


def corrected_spans(annotation: Annotation) -> list[Stretch]:
    """Raises DataError for a role that the parser does not have."""
    if unknown := [one.role for one in annotation.corrected_roles if one.role not in (NO_ROLE, *ROLES)]:
        raise annotation.error(f"unknown role {unknown[0]!r} among its corrected roles")
    return [(one.start, one.end, UNMARKED if one.role == NO_ROLE else one.role) for one in annotation.corrected_roles]


def marks_in(annotation: Annotation) -> tuple[Mark, ...]:
    names = ((one.start, one.end, NAME) for one in annotation.concepts)
    return _marks(annotation.question, (*corrected_spans(annotation), *names))


@lru_cache(maxsize=16)
def _marks(question: str, given: tuple[Stretch, ...]) -> tuple[Mark, ...]:
    scores = without_sorts(starter_model().reader.read(question), UNANSWERABLE)
    return markings(scores, [*given, *known_spans(scores)])[0].marks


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
