"""What sort of thing a mention is, as far as the rules of context care: its domain, and a few finer kinds."""

from functools import lru_cache
from typing import NamedTuple

from fhirqa.normalizer.text.words import fold
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.notes.rules import EVERY_STATE, SHARED, bits_of
from fhirqa.package_data import phrases
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.currency import course_of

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
    if domain in (Domain.CONDITION, None) and course_of(Concept(names=(name or written,))) == "chronic":
        names.add("chronic")
    states = EVERY_STATE - sum(bit for bit, own in _APPLIES_TO.items() if own.isdisjoint(names))
    return Kinds(frozenset(names), states, not names <= {"condition", "observation", "unknown"})
