"""Whether a phrase names something that is known, which "no record" needs, and what a slip may have meant."""

from fhirqa.normalizer.linking.profile import OPTIONAL, without_salts
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS
from fhirqa.normalizer.text.spelling import nearest
from fhirqa.normalizer.text.words import fold
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.normalizer.vocabulary.terminology import terminology

_SUGGESTIONS = 5


def is_understood(phrase_words: tuple[str, ...], sources: VocabularySources = DEFAULT_SOURCES) -> bool:
    """Whether the terms or a vocabulary have the phrase, as it stands or without words that only narrow it."""
    needed = tuple(word for word in phrase_words if word not in OPTIONAL)
    readings = dict.fromkeys((phrase_words, needed, tuple(word for word in needed if word not in CLINICAL_WORDS)))
    if any(terminology().named(one) or terminology("medication").named(without_salts(one)) for one in readings):
        return True
    return any(vocabulary.meant_by(one) for vocabulary in sources.all for one in (*readings, without_salts(needed)))


def near_spellings(word: str, sources: VocabularySources = DEFAULT_SOURCES) -> list[str]:
    """Known words to offer for an unknown one, the likeliest first. They may differ in meaning, so none is taken."""
    common = terminology().spellings
    return nearest(fold(word), common.union(*(one.spellings for one in sources.all)), common)[:_SUGGESTIONS]
