"""What an answer about a population shows besides its value."""

from dataclasses import dataclass, field
from typing import Any

from fhirqa.records.model.chart import IN_A_NOTE, Event


@dataclass(frozen=True, slots=True)
class Stage:
    """A criterion, and how many patients are left after it and those before it."""

    words: str
    logical_form: str
    remaining: int
    undecided: int


@dataclass(frozen=True, slots=True)
class ConceptTaken:
    """What a name in the question took in. There are no codes if no chart has it."""

    words: str
    codes: tuple[tuple[str, str], ...]  # each with its name


@dataclass(frozen=True, slots=True)
class Included:
    """A patient who meets the criteria or, if `is_undecided`, may."""

    patient: str
    name: str
    is_deceased: bool
    is_undecided: bool = False
    records: tuple[Event, ...] = field(default=(), repr=False)

    @property
    def evidence(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.reference for one in self.records))

    @property
    def source(self) -> str:
        return "notes" if any(IN_A_NOTE in one.flags for one in self.records) else "codes"


@dataclass(frozen=True, slots=True)
class PopulationReport:
    size: int  # before any criterion
    funnel: tuple[Stage, ...]
    concepts: tuple[ConceptTaken, ...]
    patients: tuple[Included, ...]

    @property
    def members(self) -> tuple[Included, ...]:
        return tuple(one for one in self.patients if not one.is_undecided)

    @property
    def deceased(self) -> int:
        return sum(one.is_deceased for one in self.members)

    def to_json(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "deceased": self.deceased,
            "funnel": [
                {
                    "words": one.words,
                    "logical_form": one.logical_form,
                    "remaining": one.remaining,
                    "undecided": one.undecided,
                }
                for one in self.funnel
            ],
            "concepts": [
                {"words": one.words, "codes": [{"code": code, "name": name} for code, name in one.codes]}
                for one in self.concepts
            ],
            "patients": [
                {
                    "patient": one.patient,
                    "name": one.name,
                    "deceased": one.is_deceased,
                    "undecided": one.is_undecided,
                    "source": one.source,
                    "evidence": list(one.evidence),
                }
                for one in self.patients
            ],
        }
