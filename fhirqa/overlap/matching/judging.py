"""The verify step: what the words and the normaliser's terms say of a code and a mention, beyond their cosine."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache

from fhirqa.normalizer.linking.profile import Profile, profile
from fhirqa.normalizer.linking.verify import Phrase, Verdict, contradicts, known_apart, verify
from fhirqa.normalizer.text.spelling import are_opposed, respell
from fhirqa.normalizer.text.wordforms import content_words, word_numbers
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.overlap.matching.histories import RULES
from fhirqa.overlap.matching.meanings import Meaning, without_modifier
from fhirqa.package_data import phrases

_APART = {frozenset(pair) for pair in RULES["verify"]["apart"]}
_TREATMENTS = frozenset(RULES["verify"]["treatments"])
_RIVALS = [word_set(listing) for listing in RULES["verify"]["rivals"]]
_GENERAL = {frozenset(words(name)) for name in phrases(RULES["verify"]["general"])}
_ALLERGY = re.compile(r"(?i)\ballergy( status)? to\b")
_UNSPECIFIED = re.compile("(?i)unspecified")
_LAST_NINES = re.compile(r"(?<=\|\w{3})9[09]*$")
_ICD_CATEGORY = re.compile(r"icd(?:9|10)\|\w{3}")


class Relation(Enum):
    """Each with the share of the way from the cosine to 1 that it adds."""

    REFUSED = -1.0
    TOO_WIDE = -0.9  # "pain" for knee pain. No match either, unless the words around it say the rest
    UNKNOWN = 0.0
    RELATED = 0.25  # in one ICD category, or the one may be the other
    KIND = 0.7  # the one is a kind of the other
    STATED = 0.9  # a passage has all the words of the code
    SAME = 1.0


@dataclass(frozen=True, slots=True)
class Reading:
    phrase: Phrase
    profile: Profile
    is_general: bool
    categories: frozenset[str]  # of ICD
    keys: frozenset[object]  # meanings that share none of these are related only by their cosine


@lru_cache(maxsize=1 << 15)
def reading(meaning: Meaning) -> Reading:
    concept = meaning.concept
    names = tuple(dict.fromkeys(short_name(without_modifier(name)) for name in concept.names))
    own = profile(replace(concept, names=(meaning.written, names[0]) if meaning.written else names), meaning.terms)
    phrase = Phrase(words(names[0] if names else "") + tuple(word for one in concept.qualifiers for word in words(one)))
    categories = frozenset(match[0] for code in meaning.codes if (match := _ICD_CATEGORY.match(code)))
    return Reading(
        phrase,
        own,
        not _GENERAL.isdisjoint(map(frozenset, (phrase.words, words(meaning.written)))),
        categories,
        frozenset[object]().union(
            meaning.codes, categories, own.own_terms, *map(word_numbers, (*names, meaning.written))
        ),
    )


@lru_cache(maxsize=1 << 18)
def relation(coded: Meaning, text: Meaning) -> Relation:
    mine, theirs = reading(coded), reading(text)
    if any(one.domain == Domain.DRUG and _is_allergy(other) for one, other in ((coded, text), (text, coded))):
        return Relation.REFUSED
    if not mine.phrase.words or not theirs.phrase.words:
        return Relation.SAME if coded.codes & text.codes else Relation.UNKNOWN
    chosen = ((group & mine.profile.written, group & theirs.profile.written) for group in _RIVALS)
    if any(a and b and a.isdisjoint(b) for a, b in chosen) or are_opposed(mine.phrase.words, words(text.written)):
        return Relation.REFUSED
    if coded.codes & text.codes:
        return Relation.SAME
    if frozenset((coded.domain, Domain.DRUG if theirs.categories & _TREATMENTS else text.domain)) in _APART:
        return Relation.REFUSED
    forward = verify(theirs.phrase, mine.profile, coded.terms)
    backward = verify(mine.phrase, theirs.profile, text.terms) if coded.terms == text.terms else Verdict.UNRELATED
    # A note names a drug, and a code its strength and form too.
    is_same_drug = (
        coded.domain == Domain.DRUG and forward is Verdict.KIND and mine.profile.own_terms == theirs.profile.own_terms
    )
    if is_same_drug or Verdict.SAME in (forward, backward):
        return Relation.SAME
    is_narrower = backward >= Verdict.CONTAINS or any(b.startswith(a) for a in _icd(coded) for b in _icd(text))
    is_wider = forward >= Verdict.CONTAINS or any(a.startswith(b) for a in _icd(coded) for b in _icd(text))
    if (is_narrower and not mine.is_general) or (is_wider and not theirs.is_general):
        return Relation.KIND
    if is_narrower or is_wider or theirs.is_general:
        return Relation.UNKNOWN if is_narrower else Relation.TOO_WIDE
    if text.code.startswith("text|") and respell(text.concept.name, content_words(coded.concept.name.lower())):
        return Relation.KIND
    is_apart = max(forward, backward) < Verdict.DOUBTFUL and known_apart(theirs.phrase, mine.profile, coded.terms)
    if is_apart or contradicts(theirs.phrase, mine.profile, coded.terms):
        return Relation.REFUSED
    if max(forward, backward) >= Verdict.DOUBTFUL or not mine.categories.isdisjoint(theirs.categories):
        return Relation.RELATED
    # Two words that ICD files apart are only spelled alike: osteopetrosis and osteoporosis.
    is_look_alike = mine.categories and theirs.categories and len(mine.phrase.words) == len(theirs.phrase.words) == 1
    return Relation.REFUSED if is_look_alike else Relation.UNKNOWN


def _is_allergy(meaning: Meaning) -> bool:
    return meaning.terms == "allergy" or bool(_ALLERGY.search(meaning.name))


def _icd(meaning: Meaning) -> list[str]:
    """The unspecified code of a group stands for the group: M88.9 for M88."""
    codes = [code for code in meaning.codes if code.startswith("icd10|")]
    is_group = _UNSPECIFIED.search(meaning.concept.name) or meaning.written
    return [_LAST_NINES.sub("", code) for code in codes] if is_group else codes
