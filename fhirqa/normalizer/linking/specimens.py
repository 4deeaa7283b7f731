"""What a test was done on. A test's bare name means its usual specimen."""

from collections.abc import Iterable
from functools import lru_cache

from fhirqa.normalizer.text.words import RULES, word_set
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.package_data import phrases

BLOOD, FLUID = "blood", "fluid"
_WORDS = {specimen: word_set(listing) for specimen, listing in RULES["specimens"]["words"].items()}
_FLUIDS = frozenset(phrases(RULES["specimens"]["fluids"]))
_OF_ANY = frozenset(phrases(RULES["specimens"]["of_any"]))


def specimen_in(words: Iterable[str]) -> str:
    """Empty if the words name none."""
    found = frozenset(words)
    return next((specimen for specimen, own in _WORDS.items() if own & found), "")


def words_for(specimen: str) -> frozenset[str]:
    """What a phrase may call a specimen other than blood, whose words tell its sources apart."""
    if specimen in ("", BLOOD):
        return frozenset()
    return _WORDS[specimen] | _WORDS[FLUID] if specimen in _FLUIDS else _WORDS[specimen]


def is_same_specimen(asked: str, recorded: str) -> bool:
    return asked == recorded or (asked == FLUID and recorded in _FLUIDS)


@lru_cache(maxsize=4096)
def is_usual(specimen: str, terms: frozenset[str]) -> bool:
    """Blood is, and so is any specimen that one of the test's names has."""
    tests = terminology("observation")
    if specimen == BLOOD or _OF_ANY & tests.with_ancestors(terms):
        return True
    return any(specimen_in(name) == specimen for name in tests.names_of(terms))
