"""What the words around a name say of it: "iron 325 mg" is a drug, "iron 42" a test, and "Xyzzal 5 mg" a drug too."""

import re
from collections.abc import Callable, Iterator

from fhirqa.normalizer.text.wordforms import RULES
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.notes.tokens import DOSE_UNIT, Tokens

_BEFORE_DRUG, _AFTER_DRUG, _AFTER_TEST, _DOSE, _BRAND = (
    re.compile(RULES["drug_or_test"][name]) for name in ("before_drug", "after_drug", "after_test", "dose", "brand")
)
_CHARACTERS_BEFORE = 24


def chosen_sense(tokens: Tokens, first: int, last: int, senses: tuple[Sense, ...]) -> Sense:
    """Of those that share a name, the first, unless the name is both a drug's and a test's."""
    by_domain = {sense.domain: sense for sense in reversed(senses)}
    if senses[0].domain is Domain.CONDITION or not {Domain.DRUG, Domain.MEASUREMENT} <= by_domain.keys():
        return senses[0]
    text, start, end = tokens.text, int(tokens.starts[first]), int(tokens.ends[last])
    if _DOSE.match(text, end) or _AFTER_DRUG.match(text, end):
        return by_domain[Domain.DRUG]
    if _AFTER_TEST.match(text, end):
        return by_domain[Domain.MEASUREMENT]
    is_taken = _BEFORE_DRUG.search(text, max(start - _CHARACTERS_BEFORE, 0), start)
    return by_domain[Domain.DRUG] if is_taken else senses[0]


def dosed_words(tokens: Tokens, is_free: Callable[[int], bool]) -> Iterator[int]:
    """The places of the words, of no vocabulary, that are written like a brand and have a dose."""
    for unit in tokens.marked(DOSE_UNIT):
        is_brand = (at := unit - 2) >= 0 and _BRAND.fullmatch(tokens.parts[2 * at + 1])
        if is_brand and is_free(at) and _DOSE.match(tokens.text, int(tokens.ends[at])):
            yield at
