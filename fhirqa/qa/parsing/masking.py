"""A question's wording, without what changes from one use of it to the next: its concept, person, times and numbers."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fhirqa.normalizer.text.words import stem, words
from fhirqa.qa.parsing.concepts.linking import family_of
from fhirqa.qa.parsing.concepts.subjects import Subject
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.roles import CUES, LIMITS, NAMES, PEOPLE
from fhirqa.qa.parsing.wording import is_plural

PERSON = re.compile(r"(?i)\b(?:s?he|her|hi[sm]|they|their|them|(?:(?:the|this) )?patient(?: \d+)?(?:['’]s)?)\b")
_MASKS = dict.fromkeys(LIMITS, "MEASUREMENT") | dict.fromkeys(PEOPLE, "") | {"date": "TIME"}


@dataclass(frozen=True)
class Wording:
    words: tuple[str, ...]
    concept: str
    family: str  # of the records that are asked about
    roles: frozenset[str]  # of the words that are not masked

    def __str__(self) -> str:
        return " ".join(self.words)

    @cached_property
    def _grams(self) -> list[str]:
        sequence, plural = ["^", *self.words, "$"], ["PLURAL"] * is_plural(self.concept)
        return list(dict.fromkeys([*sequence, *plural, *map(" ".join, pairwise(sequence))]))

    @cached_property
    def features(self) -> list[str]:
        """For the time frame."""
        named = (f"concept={one}" for one in dict.fromkeys(words(self.concept)))
        return [*self._grams, *(f"{self.family}&{one}" for one in self._grams), *named]

    @cached_property
    def cues(self) -> list[str]:
        """For a correction."""
        stems = (f"stem={one}" for one in dict.fromkeys(map(stem, self.words)))
        return [*self._grams, *stems, f"family={self.family}", *(f"role={one}" for one in sorted(self.roles))]


def concepts_in(marking: Marking) -> list[Mark]:
    """In "any allergies?", the kind of record is all the concept that there is."""
    return marking.of(*NAMES) or marking.of(*CUES)


def wording_of(question: str, marking: Marking, concept: Mark | None, subjects: tuple[Subject, ...]) -> Wording:
    found, at = list[str](), 0
    for mark in marking.marks:
        if (mask := "CONCEPT" if mark == concept and mark.role in NAMES else _MASKS.get(mark.role)) is not None:
            found += [*_plain(question[at : mark.start]), *mask.split()]
            at = mark.end
    named = (one for one in subjects if concept and one.thing and one.thing.typed == concept.text)
    subject = next(named, subjects[0] if subjects else None)
    return Wording(
        (*found, *_plain(question[at:])),
        concept.text if concept else "",
        family_of(min(subject.kinds)) if subject else "",
        frozenset(one.role for one in marking.marks if one != concept and one.role not in _MASKS),
    )


def unmasked(question: str) -> str:
    """Its wording with its concept, times and numbers."""
    return " ".join(_plain(question))


def _plain(text: str) -> list[str]:
    return re.findall(r"\w+", PERSON.sub(" ", text).lower())
