"""The mentions that make up one prescription: its ingredients, and its other names in brackets."""

import re
from collections.abc import Iterable
from functools import lru_cache

from fhirqa.normalizer.linking.profile import SALTS, terms_of
from fhirqa.normalizer.linking.verify import DRUG_RIVALS
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.notes.extraction import Mention
from fhirqa.overlap.matching.histories import RULES
from fhirqa.overlap.matching.meanings import Meaning

_PRODUCT_WORDS = word_set(RULES["prescriptions"]["product_words"]).union(SALTS, *DRUG_RIVALS)
_JOINT, _BRAND_JOINT, _ASIDE_END, _FORM = (
    re.compile(RULES["prescriptions"][name]) for name in ("joint", "brand_joint", "aside_end", "form")
)
_LONGEST_GAP = 80


def by_prescription(text: str, mentions: Iterable[Mention]) -> list[list[Mention]]:
    """The mentions in order, each alone unless it goes on with the drug before it. A drug's form is none."""
    runs: list[list[Mention]] = []
    for mention in mentions:
        last = runs[-1][-1] if runs and _is_drug(runs[-1][-1]) else None
        if last and _is_drug(mention) and _goes_on(text, last, mention):
            runs[-1].append(mention)
        elif not (last and mention.start - last.end < _LONGEST_GAP and _is_form(text[last.end : mention.end])):
            runs.append([mention])
    return runs


def _is_drug(mention: Mention) -> bool:
    return mention.sense is not None and mention.sense.domain is Domain.DRUG


def _goes_on(text: str, last: Mention, mention: Mention) -> bool:
    if last.modifiers != mention.modifiers or mention.start - last.end > _LONGEST_GAP:
        return False
    gap = text[last.end : mention.start]
    return _is_joint(gap) and (not gap.endswith("(") or _ASIDE_END.match(text, mention.end) is not None)


@lru_cache(maxsize=1 << 12)
def _is_joint(gap: str) -> bool:
    """Whether it holds only a strength and a form, and ends in the sign that joins."""
    if _BRAND_JOINT.fullmatch(gap):
        return True
    return bool(_JOINT.fullmatch(gap)) and _is_of_product(gap)


@lru_cache(maxsize=1 << 12)
def _is_form(after_drug: str) -> bool:
    """The "injection" of "epoetin 4000 unt/ml injection" is no procedure."""
    return bool(_FORM.fullmatch(after_drug)) and _is_of_product(after_drug)


def _is_of_product(text: str) -> bool:
    return all(word[0].isdigit() or word in _PRODUCT_WORDS for word in words(text))


@lru_cache(maxsize=1 << 16)
def identity(meaning: Meaning) -> frozenset[str]:
    """The same for a drug's brand, its generic name and its salts, which a vocabulary may file apart."""
    if meaning.terms != "medication":
        return frozenset((meaning.code,))
    drugs = terms_of("medication")
    named = (drugs.named(words(name)) for name in (meaning.written, meaning.concept.name))
    return next(filter(None, named), frozenset((meaning.code,)))
