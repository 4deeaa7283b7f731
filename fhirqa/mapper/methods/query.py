"""A term as the phrases to look for and the axes that it states."""

from dataclasses import dataclass, field
from enum import IntEnum

from fhirqa.mapper.loinc.lexicon import PROCEDURE, REGION, UNSAID, Words

Guess = tuple[Words, float]  # with how far it can be trusted, up to 1


class Source(IntEnum):
    """Where the value of an axis comes from."""

    STATED = 0
    PANEL = 1
    ASSUMED = 2


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words of a term that belong together. A code has them if it has any one reading."""

    text: str
    weight: float
    readings: tuple[Guess, ...]
    is_known: bool = True
    is_decisive: bool = False  # a number, a letter, or a word such as "free": without it, the test is another


@dataclass(frozen=True, slots=True)
class Remark:
    """A row that is no test, and the subjects of the codes that LOINC has for such rows, the likeliest first."""

    kind: str
    subjects: tuple[str, ...]


@dataclass
class Query:
    phrases: list[Phrase] = field(default_factory=list)
    panel: list[Phrase] = field(default_factory=list)  # what only the panel's name says: a code may have it or not
    allowed: set[str] = field(default_factory=set)  # words that a code may have at no cost
    values: dict[str, str] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    facts: set[str] = field(default_factory=set)  # words, `axis:value`s and `class:name`s, for the lexicon's rules
    is_ratio: bool = False
    remark: Remark | None = None

    @property
    def has_region(self) -> bool:
        return f"class:{REGION}" in self.facts

    @property
    def is_exam(self) -> bool:
        return self.has_region or self.values["modality"] != UNSAID or f"class:{PROCEDURE}" in self.facts

    @property
    def subject(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases if phrase.text)

    def set_axis(self, axis: str, value: str, source: Source) -> None:
        self.facts.discard(f"{axis}:{self.values.get(axis)}")
        self.facts.add(f"{axis}:{value}")
        self.values[axis], self.sources[axis] = value, source
