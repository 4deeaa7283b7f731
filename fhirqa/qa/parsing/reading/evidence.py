"""Spans that rules know better than the reader: persons, times, and names that a chart spells out."""

import re
from collections.abc import Iterator

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.qa.execution.timeframes import find_timeframes
from fhirqa.qa.parsing.reading.decoding import NAME, likeliest_roles
from fhirqa.qa.parsing.reading.marks import Stretch
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.roles import UNMARKED

_PATIENT = re.compile(
    r"(?i)(?<![\w/-])(?:patient|pt|subject)(?:\s+(?:id|number|no\.?|mrn))?\s*[#:]?\s*"
    r"(?P<id>(?=[\w-]*\d)[a-z\d][\w-]{2,})(?![\w/])"
)
# A record called "History of gout" or "Latex allergy" does not make those words a name in every question.
_NEVER_AT_AN_EDGE = {"ever", "family", "relative", "any_allergy", "any_plan", "any_vaccine", "any_goal"}


def named_patient(question: str) -> str | None:
    """The id in "patient 10014729"."""
    match = _PATIENT.search(question)
    return match["id"] if match else None


def known_spans(scores: Scores, catalogue: Catalogue | None = None) -> Iterator[Stretch]:
    question, roles = scores.question, likeliest_roles(scores)

    def read_as(start: int, end: int) -> list[str]:
        return [role for word, role in zip(scores.words, roles, strict=True) if start <= word.start < end]

    yield from ((*match.span(), UNMARKED) for match in _PATIENT.finditer(question))
    for start, end in catalogue.names_in(question) if catalogue else ():
        end += question.count("(", start, end) > question.count(")", start, end) and question[end : end + 1] == ")"
        inside = read_as(start, end)
        is_mostly_name = 2 * inside.count(NAME) >= len(inside) > 0
        if is_mostly_name and _NEVER_AT_AN_EDGE.isdisjoint({inside[0], inside[-1]}):
            yield _widened(scores, roles, start, end, NAME)
    for start, end in find_timeframes(question):
        if set(read_as(start, end)) <= {"date", UNMARKED}:
            yield _widened(scores, roles, start, end, "date")


def _widened(scores: Scores, roles: list[str], start: int, end: int, role: str) -> Stretch:
    """With the words beside it that the reader takes for the same span, which must not be cut off and lost."""
    words = scores.words
    inside = [at for at, word in enumerate(words) if start <= word.start < end]
    first, last = inside[0], inside[-1]
    while first and roles[first - 1] == role and scores.opens[first] < 1 / 2:
        first -= 1
    while last + 1 < len(words) and roles[last + 1] == role and scores.opens[last + 1] < 1 / 2:
        last += 1
    return words[first].start, words[last].end, role
