"""A question's wording, without what changes from one use of it to the next: its concept, person, times and numbers."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fhirqa.normalizer.text.words import words
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.roles import CUES, LIMITS, NAMES, PEOPLE
from fhirqa.qa.parsing.wording import is_plural

PERSON = re.compile(r"(?i)\b(?:s?he|her|hi[sm]|they|their|them|(?:(?:the|this) )?patient(?:['’]s)?)\b")
_MASKS = dict.fromkeys(LIMITS, "MEASUREMENT") | dict.fromkeys(PEOPLE, "") | {"date": "TIME"}


@dataclass(frozen=True)
class Wording:
    words: tuple[str, ...]
    concept: str

    def __str__(self) -> str:
        return " ".join(self.words)

    @cached_property
    def grams(self) -> list[str]:
        """Its words and word pairs."""
        sequence = ["^", *self.words, "$"]
        return list(
            dict.fromkeys([*sequence, *["PLURAL"] * is_plural(self.concept), *map(" ".join, pairwise(sequence))])
        )

    def features(self, family: str) -> list[str]:
        """`family` is that of the records asked about."""
        return [
            *self.grams,
            *(f"{family}&{one}" for one in self.grams),
            *(f"concept={one}" for one in words(self.concept)),
        ]


def concepts_in(marking: Marking) -> list[Mark]:
    """In "any allergies?", the kind of record is all the concept that there is."""
    return marking.of(*NAMES) or marking.of(*CUES)


def wording_of(question: str, marking: Marking, concept: Mark | None) -> Wording:
    found, at = list[str](), 0
    for mark in sorted(marking.marks, key=lambda one: one.start):
        if (mask := "CONCEPT" if mark == concept else _MASKS.get(mark.role)) is not None:
            found += [*_plain(question[at : mark.start]), *mask.split()]
            at = mark.end
    return Wording((*found, *_plain(question[at:])), concept.text if concept else "")


def _plain(text: str) -> list[str]:
    return ["NUMBER" if one.isdecimal() else one for one in re.findall(r"\w+", PERSON.sub(" ", text).lower())]
