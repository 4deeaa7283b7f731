"""The verify step: what the words and the normaliser's terms say of a code and a mention, beyond their cosine."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache

from fhirqa.normalizer.linking.profile import Profile, profile
from fhirqa.normalizer.linking.verify import SITES, Phrase, Verdict, contradicts, known_apart, verify
from fhirqa.normalizer.text.spelling import are_opposed, respell
from fhirqa.normalizer.text.wordforms import content_words, word_numbers
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.notes.rules import HISTORICAL
from fhirqa.overlap.matching.ends import are_other_ends
from fhirqa.overlap.matching.histories import RULES
from fhirqa.overlap.matching.meanings import Meaning, without_modifier
from fhirqa.package_data import phrases

_APART = {frozenset(pair) for pair in RULES["verify"]["apart"]}
_TREATMENTS = frozenset(RULES["verify"]["treatments"])
_RIVALS = [word_set(listing) for listing in RULES["verify"]["rivals"]]
_GENERAL = {frozenset(words(name)) for name in phrases(RULES["verify"]["general"])}
_ABOUT = word_set(RULES["verify"]["about"])
_LIGHT = word_numbers(RULES["verify"]["light"])
_DISEASE = word_set("disease, disorder")
_ALLERGY = re.compile(r"(?i)\ballergy( status)? to\b")
_UNSPECIFIED = re.compile("(?i)unspecified")
_LAST_NINES = re.compile(r"(?<=\|\w{3})9[09]*$")
_ICD_CATEGORY = re.compile(r"icd(?:9|10)\|\w{3}")


class Relation(Enum):
    """Each with the share of the way from the cosine to 1 that it adds, for the code and for the mention."""

    REFUSED = -1.0, -1.0
    TOO_WIDE = -0.9, -0.9  # "pain" for a sore knee. No match either, unless the words around it say the rest
    COVERED = -0.9, 0.7  # a code for knee pain covers "pain", which does not bear it out
    UNKNOWN = 0.0, 0.0
    RELATED = 0.25, 0.25  # in one ICD category, or the one may be the other
    IMPLIED = 0.7, 0.0  # knee pain bears out a code for pain, which does not code the knee's
    KIND = 0.7, 0.7  # the one is a kind of the other
    STATED = 0.9, 0.9  # a passage has all the words of the code
    SAME = 1.0, 1.0

    def __init__(self, for_code: float, for_text: float) -> None:
        self.for_code, self.for_text = for_code, for_text


@dataclass(frozen=True, slots=True)
class Reading:
    phrase: Phrase
    profile: Profile
    is_general: bool
    is_allergy: bool
    categories: frozenset[str]  # of ICD
    icd: tuple[str, ...]
    # A code and a mention that share none of these are related only by their cosine.
    keys_as_code: frozenset[object]
    keys_as_text: frozenset[object]


@lru_cache(maxsize=1 << 16)
def reading(meaning: Meaning) -> Reading:
    concept = meaning.concept
    shown = concept.names[:1] if meaning.written else concept.names
    names = tuple(dict.fromkeys(short_name(without_modifier(name)) for name in shown))
    own = profile(replace(concept, names=(meaning.written, names[0]) if meaning.written else names), meaning.terms)
    phrase = Phrase(words(names[0] if names else "") + tuple(word for one in concept.qualifiers for word in words(one)))
    categories = frozenset(match[0] for code in meaning.codes if (match := _ICD_CATEGORY.match(code)))
    own_words = frozenset[int]().union(*map(word_numbers, (*names, meaning.written)))
    keys = frozenset[object]().union(meaning.codes, categories, own_words - _LIGHT or own_words)
    return Reading(
        phrase,
        own,
        _is_general(phrase.words) or _is_general(words(meaning.written)),
        _is_allergy(meaning),
        categories,
        _icd(meaning),
        keys.union((("code", one) for one in own.own_terms), (("text", one) for one in own.terms)),
        keys.union((("text", one) for one in own.own_terms), (("code", one) for one in own.terms)),
    )


@lru_cache(maxsize=1 << 18)
def relation(coded: Meaning, text: Meaning) -> Relation:
    mine, theirs = reading(coded), reading(text)
    if (coded.domain == Domain.DRUG and theirs.is_allergy) or (text.domain == Domain.DRUG and mine.is_allergy):
        return Relation.REFUSED
    if not mine.phrase.words or not theirs.phrase.words:
        return Relation.SAME if coded.codes & text.codes else Relation.UNKNOWN
    is_rival = _are_rivals(mine.profile.written, theirs.profile.written) or are_other_ends(coded.ends, text.ends)
    if is_rival or are_opposed(mine.phrase.words, words(text.written)):
        return Relation.REFUSED
    if coded.codes & text.codes:
        return Relation.SAME
    domain = Domain.DRUG if theirs.categories & _TREATMENTS else text.domain
    if are_apart(coded, domain) and not (text.terms == "immunization" and coded.terms in (text.terms, "procedure")):
        return Relation.REFUSED
    if (mine.profile.written & _ABOUT) and not (theirs.profile.written & _ABOUT) and text.domain == Domain.CONDITION:
        return Relation.REFUSED
    forward = verify(theirs.phrase, mine.profile, coded.terms)
    backward = verify(mine.phrase, theirs.profile, text.terms) if coded.terms == text.terms else Verdict.UNRELATED
    return _kinship(coded, text, forward, backward) or _likeness(coded, text, max(forward, backward))


def are_apart(coded: Meaning, domain: str) -> bool:
    """A past operation is coded as a condition, as "History of appendectomy"."""
    is_past_operation = domain == Domain.PROCEDURE and coded.modifiers & HISTORICAL
    return frozenset((coded.domain, domain)) in _APART and not is_past_operation


def _are_rivals(own: frozenset[str], other: frozenset[str]) -> bool:
    chosen = ((group & own, group & other) for group in _RIVALS if not group.isdisjoint(own))
    return any(theirs and mine.isdisjoint(theirs) for mine, theirs in chosen)


def _kinship(coded: Meaning, text: Meaning, forward: Verdict, backward: Verdict) -> Relation | None:
    """Where the two are the same, or one is a kind of the other."""
    mine, theirs = reading(coded), reading(text)
    # A note names a drug, and a code its strength and form too.
    is_same_drug = (
        coded.domain == Domain.DRUG and forward is Verdict.KIND and mine.profile.own_terms == theirs.profile.own_terms
    )
    if is_same_drug or Verdict.SAME in (forward, backward):
        return Relation.SAME
    is_narrower = backward >= Verdict.CONTAINS or any(one.startswith(mine.icd) for one in theirs.icd)
    is_wider = forward >= Verdict.CONTAINS or any(one.startswith(theirs.icd) for one in mine.icd)
    if (is_narrower and not mine.is_general) or (is_wider and not theirs.is_general):
        return Relation.KIND
    if is_narrower:
        return Relation.IMPLIED
    if is_wider or (theirs.is_general and coded.terms == text.terms == "immunization"):
        return Relation.COVERED
    return Relation.TOO_WIDE if theirs.is_general else None


def _likeness(coded: Meaning, text: Meaning, verdict: Verdict) -> Relation:
    mine, theirs = reading(coded), reading(text)
    if text.code.startswith("text|") and respell(text.concept.name, content_words(coded.concept.name.lower())):
        return Relation.KIND
    is_apart = verdict < Verdict.DOUBTFUL and known_apart(theirs.phrase, mine.profile, coded.terms)
    if is_apart or contradicts(theirs.phrase, mine.profile, coded.terms):
        return Relation.REFUSED
    if verdict >= Verdict.DOUBTFUL or not mine.categories.isdisjoint(theirs.categories):
        return Relation.RELATED
    # Two words that ICD files apart are only spelled alike: osteopetrosis and osteoporosis.
    is_look_alike = mine.categories and theirs.categories and len(mine.phrase.words) == len(theirs.phrase.words) == 1
    return Relation.REFUSED if is_look_alike else Relation.UNKNOWN


def _is_general(name: tuple[str, ...]) -> bool:
    return frozenset(name) in _GENERAL or (
        len(name) == 2 and bool(_DISEASE.intersection(name) and SITES.intersection(name))
    )


def _is_allergy(meaning: Meaning) -> bool:
    return meaning.terms == "allergy" or bool(_ALLERGY.search(meaning.concept.name))


def _icd(meaning: Meaning) -> tuple[str, ...]:
    """The unspecified code of a group stands for the group: M88.9 for M88."""
    codes = [code for code in meaning.codes if code.startswith("icd10|")]
    is_group = _UNSPECIFIED.search(meaning.concept.name) or meaning.written
    return tuple(_LAST_NINES.sub("", code) if is_group else code for code in codes)
