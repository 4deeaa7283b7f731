"""What sort of thing a mention is, as far as the rules of context care: its domain, and a few finer kinds."""

from functools import cache, lru_cache
from typing import NamedTuple

from fhirqa.normalizer.text.words import fold
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.normalizer.vocabulary.terminology import read_terms
from fhirqa.notes.rules import EVERY_STATE, SHARED, bits_of
from fhirqa.package_data import phrases

_HABITS, _VACCINE_WORDS = (frozenset(phrases(SHARED["kinds"][name])) for name in ("habit", "vaccine"))
_APPLIES_TO = {bits_of(name): frozenset(phrases(kinds)) for name, kinds in SHARED["applies_to"].items()}


class Kinds(NamedTuple):
    names: frozenset[str]
    states: int  # those that such a mention can be in
    is_special: bool  # it is more than a plain condition, so that rules for some kinds only may apply


@lru_cache(1 << 16)
def kinds_of(written: str, name: str, domain: Domain | None) -> Kinds:
    """Of a mention with these words, and the name and domain of its concept."""
    words, names = set(fold(f"{written} {name}").split()), {domain.value if domain else "unknown"}
    if domain is not Domain.PROCEDURE and not _HABITS.isdisjoint((" ".join(fold(written).split()), name.lower())):
        names = {"habit", *names - {"drug", "measurement"}}
    if domain is Domain.DRUG and not _VACCINE_WORDS.isdisjoint(words):
        names.add("vaccine")
    if domain is Domain.OBSERVATION and "allergy" in words:  # it is the allergy, and not what causes one
        names = {"allergy"}
    if domain is Domain.CONDITION and name.lower() in _chronic_diseases():
        names.add("chronic")
    states = EVERY_STATE - sum(bit for bit, own in _APPLIES_TO.items() if own.isdisjoint(names))
    return Kinds(frozenset(names), states, not names <= {"condition", "observation", "unknown"})


@cache
def _chronic_diseases() -> frozenset[str]:
    terms = {term.name: term for term in read_terms("condition")}

    def is_chronic(name: str) -> bool:
        return name == "chronic disease" or (name in terms and any(map(is_chronic, terms[name].parents)))

    return frozenset(name.lower().removeprefix("~") for own in filter(is_chronic, terms) for name in terms[own].names)
