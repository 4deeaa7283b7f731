"""The paper's subpopulations: the records or visits with some coded event, or patients that were chosen beforehand."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from fhirqa.errors import UsageError
from fhirqa.normalizer.linking.profile import profile
from fhirqa.normalizer.linking.verify import Phrase, Verdict, verify
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.notes.rules import HISTORICAL
from fhirqa.overlap.matching.histories import RULES
from fhirqa.overlap.matching.meanings import modifiers_in
from fhirqa.records.model.concept import Concept, code_of

_BARE_CODE = re.compile(r"[A-Za-z]{0,2}\d[\w.\-]*\*?")
_QUESTION, _ONLY_QUESTION = (re.compile(RULES["cohorts"][name]) for name in ("question", "only_question"))
_ABOUT = word_set(RULES["verify"]["about"]) | word_set(RULES["cohorts"]["about"])
_SORTS: dict[str, list[str]] = RULES["cohorts"]["sorts"]


class CohortCode(NamedTuple):
    """A code that a cohort took in. `patients` is how many have it, where that is known."""

    code: str
    name: str
    patients: int | None = None


@dataclass(frozen=True)
class PatientCohort:
    """Patients by their ids, with all their visits. `undecided` counts those whose charts could not tell."""

    name: str
    patients: tuple[str, ...]
    codes: tuple[CohortCode, ...] = ()
    undecided: int = 0

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.patients)


@dataclass(frozen=True)
class CodeCohort:
    """Codes and phrases with ";" between them, any of which puts a visit or a record in the cohort."""

    name: str

    def __post_init__(self) -> None:
        if not all(words(part) for part in self.name.split(";")):
            raise UsageError(f"a cohort is a code such as icd10|E11*, or a phrase such as asthma; not {self.name!r}")
        if is_only_question(self.name):
            raise UsageError(
                f"{self.name!r} is a population question, which needs FHIR data and, in Python, a PatientCohort; "
                "here a cohort is a code such as icd10|E11*, or a phrase such as asthma"
            )

    def has(self, concept: Concept, terms: str) -> bool:
        return _has(self.name, concept, terms)


Cohort = CodeCohort | PatientCohort


def may_be_question(cohort: str) -> bool:
    """Whether it has the words of a population question, and is no known name such as "nausea and vomiting"."""
    parts = (part for part in cohort.split(";") if "|" not in part)
    return any(_QUESTION.search(part) and not terminology().named(words(part)) for part in parts) or is_only_question(
        cohort
    )


def is_only_question(cohort: str) -> bool:
    return any(_ONLY_QUESTION.search(part) for part in cohort.split(";") if "|" not in part)


@lru_cache(maxsize=1 << 16)
def _has(cohort: str, concept: Concept, terms: str) -> bool:
    for part in map(str.strip, cohort.split(";")):
        is_code = "|" in part or _BARE_CODE.fullmatch(part)
        if (is_code and _has_code(part, concept)) or ("|" not in part and _is_named(words(part), concept, terms)):
            return True
    return False


def _has_code(wanted: str, concept: Concept) -> bool:
    system, _, number = wanted.removesuffix("*").rpartition("|")
    for code in concept.codes:
        key = code_key(code_of(system or code.partition("|")[0], number))
        if code_key(code) == key or (
            (wanted.endswith("*") or key.startswith("icd")) and code_key(code).startswith(key)
        ):
            return True
    return False


def _is_named(phrase: tuple[str, ...], concept: Concept, terms: str) -> bool:
    """A disease is not its screening, its vaccine or the risk of it, nor a drug the allergy to it."""
    sort = next((one for one in _SORTS if terminology(one).named(phrase)), None)
    if not concept.names or (sort and terms not in _SORTS[sort]):
        return False
    if terms == "allergy" and not word_set("allergy, allergic, intolerance").intersection(phrase):
        return False
    own = profile(concept, terms)
    # "Screening mammography" is a mammography.
    if sort in (None, "condition") and own.written & _ABOUT and _ABOUT.isdisjoint(phrase):
        return False
    if modifiers_in(concept.name) & ~HISTORICAL and set(words(concept.name)) != set(phrase):
        return False
    return verify(Phrase(phrase), own, terms) >= Verdict.CONTAINS
