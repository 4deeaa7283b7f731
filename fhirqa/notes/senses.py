"""What the words around a name say of it: "iron 325 mg" is a drug, "iron 42" a test, and "Xyzzal 5 mg" a drug too."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from fhirqa.normalizer.text.wordforms import RULES
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.notes.tokens import DOSE_UNIT, Tokens

_BEFORE_DRUG, _AFTER_DRUG, _AFTER_TEST, _DOSE, _BRAND = (
    re.compile(RULES["drug_or_test"][name]) for name in ("before_drug", "after_drug", "after_test", "dose", "brand")
)
_CHARACTERS_BEFORE = 24


@lru_cache(1 << 14)
def uncoded(name: str, domain: Domain) -> Sense:
    """For what no vocabulary lists."""
    return Sense("text", name, domain, (name,))


def drug_and_test(senses: tuple[Sense, ...]) -> tuple[Sense, Sense] | None:
    """Of those that share a name, if it is both a drug's and a test's."""
    by_domain = {sense.domain: sense for sense in reversed(senses)}
    if not {Domain.DRUG, Domain.MEASUREMENT} <= by_domain.keys() or senses[0].domain is Domain.CONDITION:
        return None
    return by_domain[Domain.DRUG], by_domain[Domain.MEASUREMENT]


def is_drug(tokens: Tokens, first: int, last: int) -> bool | None:
    """Rather than a test. None if the neighbours do not tell."""
    text, start, end = tokens.text, tokens.starts[first], tokens.ends[last]
    if _DOSE.match(text, end) or _AFTER_DRUG.match(text, end):
        return True
    if _AFTER_TEST.match(text, end):
        return False
    return True if _BEFORE_DRUG.search(text, max(start - _CHARACTERS_BEFORE, 0), start) else None


def dosed_words(tokens: Tokens, is_free: Callable[[int], bool]) -> Iterator[int]:
    """The places of the words, of no vocabulary, that are written like a brand and have a dose."""
    for unit in tokens.marked(DOSE_UNIT):
        is_brand = (at := unit - 2) >= 0 and _BRAND.fullmatch(tokens.parts[2 * at + 1])
        if is_brand and is_free(at) and _DOSE.match(tokens.text, tokens.ends[at]):
            yield at
