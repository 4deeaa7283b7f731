"""Decides whether a concept is the thing that a phrase names, or a kind of it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from fhirqa.normalizer.profile import HARMLESS, SALTS, Profile, terms_of, without_salts
from fhirqa.normalizer.terminology import Unit
from fhirqa.normalizer.words import RULES, word_set, words

OPTIONAL = word_set(RULES["verify"]["optional"])
RIVALS = [word_set(listing) for listing in RULES["rivals"].values()]
DRUG_RIVALS = [word_set(listing) for listing in RULES["drug_rivals"].values()]

MODIFIERS = word_set(RULES["verify"]["modifiers"]).union(*RIVALS)
# Words that narrow a thing or do something about it, and are no thing themselves.
CLINICAL_WORDS = MODIFIERS.union(word_set(RULES["verify"]["activities"]), *DRUG_RIVALS[:2], "12345")

_CHANGERS = {domain: word_set(listing) for domain, listing in RULES["verify"]["changers"].items()}
_PAST = word_set(RULES["verify"]["past"])
_VAGUE = word_set(RULES["verify"]["vague"])
SITES = word_set(RULES["rivals"]["site"])
_DRUG_OPTIONAL = OPTIONAL.union(SALTS, *DRUG_RIVALS)


class Verdict(IntEnum):
    """From least to most alike."""

    UNRELATED = 0
    DIFFERENT = 1  # alike in name, and known to be something else
    DOUBTFUL = 2  # it may be the thing, but the record does not say
    PAST = 3  # "history of" the thing
    CONTAINS = 4  # a combination that has it
    KIND = 5
    SAME = 6


@dataclass(frozen=True, slots=True)
class Phrase:
    """`words` must all be accounted for. `context` holds other words near by, which a name may use."""

    words: tuple[str, ...]
    context: frozenset[str] = frozenset()

    @property
    def all_words(self) -> frozenset[str]:
        return self.context.union(self.words)


@lru_cache(maxsize=4096)
def units_of(phrase: tuple[str, ...], domain: str) -> tuple[Unit, ...]:
    """What a record of this domain must have. Words that it may lack are left out."""
    known = terms_of(domain)
    optional = _DRUG_OPTIONAL if domain == "medication" else OPTIONAL
    if not known.named(phrase):
        phrase = without_salts(phrase) if domain in ("medication", "allergy") else phrase
        if known.named(needed := tuple(word for word in phrase if word not in optional)):
            phrase = needed
    units = known.units(phrase)
    return tuple([unit for unit in units if not optional.issuperset(unit.words)] or units)


def verify(phrase: Phrase, record: Profile, domain: str) -> Verdict:
    units = units_of(phrase.words, domain)
    asked = frozenset(phrase.words)
    check = _verify_test if domain == "observation" else _verify_general
    verdict = check(phrase, units, record, domain)
    if verdict > Verdict.DIFFERENT and (
        has_rival(asked, record, domain, loosely=verdict is Verdict.DOUBTFUL) or _is_changed(phrase, units, record, domain)
    ):
        return Verdict.DIFFERENT
    return verdict


def has_rival(asked: frozenset[str], record: Profile, domain: str, loosely: bool = True) -> bool:
    """Whether the record names the other side, type, number or form.

    Sites nest (a hip is in a leg), so they count only `loosely`, when nothing else ties the two together.
    """
    numbers = frozenset(word for word in asked | record.written if word[0].isdigit())
    groups = DRUG_RIVALS if domain == "medication" else [*RIVALS, numbers] if loosely else RIVALS
    for group in groups:
        mine, theirs = asked & group, record.written & group
        if mine and theirs and not mine & record.words and (loosely or group != SITES):
            return True
    return False


def _is_changed(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> bool:
    changers = _CHANGERS.get(domain, frozenset()) & record.written - phrase.all_words
    if not changers:
        return False
    # The word belongs when it is how the term is written: a "removal of appendix" is an appendectomy.
    known = terms_of(domain)
    asked_terms = frozenset().union(*(unit.terms for unit in units))
    for unit in known.within(record.written):
        if known.with_ancestors(unit.terms) & asked_terms and (domain != "observation" or unit.terms & asked_terms):
            changers = changers.difference(unit.words)
    if domain == "observation" and record.own_terms & asked_terms:
        changers = changers.difference(*map(words, record.own_terms)) - _CHANGERS[domain].difference(record.core)
    return bool(changers)


def _verify_test(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> Verdict:
    asked = frozenset(phrase.words)
    named = [unit for unit in units if unit.terms & record.terms]
    others = [unit for unit in units if unit not in named]
    if not all(record.words.issuperset(unit.words) for unit in others):
        return Verdict.DIFFERENT if named or (asked - HARMLESS) & record.words else Verdict.UNRELATED
    left_over = record.unexplained - phrase.all_words
    if named:
        if not left_over:
            return Verdict.SAME if named[0].terms & record.own_terms else Verdict.KIND
        return Verdict.KIND if others else Verdict.DOUBTFUL
    if record.core - HARMLESS <= asked and record.core:
        return Verdict.SAME
    if len(units) == 1 and units[0].terms:
        return Verdict.DIFFERENT if record.own_terms else Verdict.DOUBTFUL
    if asked <= _VAGUE:
        return Verdict.UNRELATED
    return Verdict.KIND if 3 * len(asked & record.core) >= len(record.core - HARMLESS) or len(asked) > 1 else Verdict.DOUBTFUL


def _verify_general(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> Verdict:
    known = terms_of(domain)
    asked = frozenset(phrase.words)
    asked_terms = frozenset().union(*(unit.terms for unit in units))
    own_words = record.words - record.cause_words

    def is_own(unit: Unit) -> bool:
        if unit.terms & record.terms:
            return True
        # One word that is a term but not the record's is there in another sense: a salt, an adjective.
        other_sense = unit.terms & record.unlike or (unit.terms and len(unit.words) == 1)
        return not other_sense and own_words.issuperset(unit.words)

    def is_mentioned(unit: Unit) -> bool:
        return bool(unit.terms & record.cause_terms) or record.words.issuperset(unit.words)

    core = record.core - OPTIONAL - _PAST
    is_same = bool(core) and (core == asked - OPTIONAL or record.core == asked)
    if is_same or (any(map(is_own, units)) and all(is_own(unit) or is_mentioned(unit) for unit in units)):
        if domain == "condition" and _PAST & record.core - phrase.all_words:
            return Verdict.PAST
        is_same = is_same or (len(units) == 1 and record.own_terms <= asked_terms and bool(record.own_terms))
        if not is_same and domain == "medication" and _is_combination(record, units):
            return Verdict.CONTAINS
        return Verdict.SAME if is_same else Verdict.KIND
    if asked_terms & record.unlike:
        return Verdict.DIFFERENT
    if all(unit.terms & record.cause_terms or record.cause_words.issuperset(unit.words) for unit in units):
        return Verdict.DOUBTFUL
    # "Fracture of wrist" may be the left one.
    wider = known.with_ancestors(known.parents(asked_terms))
    if core and (core < asked or known.named(core) & wider):
        unlike = {other for term in asked_terms for other in known.unlike.get(term, ())}
        return Verdict.DIFFERENT if unlike & record.terms else Verdict.DOUBTFUL
    siblings = known.parents(asked_terms) & known.parents(record.own_terms) if domain != "condition" else frozenset()
    return Verdict.DIFFERENT if siblings or (asked - OPTIONAL) & record.words else Verdict.UNRELATED


def _is_combination(record: Profile, units: tuple[Unit, ...]) -> bool:
    """Whether the phrase names an ingredient of the drug, rather than the drug or its class."""
    named = sum(record.core.issuperset(words(term)) for unit in units for term in unit.terms)
    return record.ingredients > 1 and 0 < named < record.ingredients
