"""Mends a question's words: typos, and names that were typed apart."""

from dataclasses import replace
from functools import cache

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.profile import OPTIONAL
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.spelling import complete, respell
from fhirqa.normalizer.text.words import PREFIXES, stem, words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.parsing.lexicon import lexicon
from fhirqa.qa.parsing.taggers import Token

_LONGEST_ENDING = 4


@cache
def known_words() -> frozenset[str]:
    return lexicon().words | terminology().spellings


def is_known(word: str, catalogue: Catalogue) -> bool:
    """Whether the terms, the rules or the chart use this word."""
    return all(
        one in terminology().vocabulary or one in CLINICAL_WORDS or one in OPTIONAL or catalogue.has_word(one)
        for one in words(word)
    )


def joined(tokens: list[Token], catalogue: Catalogue) -> list[Token]:
    """ "Ig E" is IgE, and "pre diabetes" is not diabetes."""
    found: list[Token] = []
    for token in tokens:
        before = found[-1] if found else None
        if before and token.start - before.end <= 1:
            both = before.text + token.text
            apart = words(f"{before.text} {token.text}")
            spoken_for = (
                before.text in lexicon().words
                or token.text in lexicon().words
                or terminology().named(apart)
                or apart in catalogue.word_pairs
            )
            if before.text in PREFIXES or (
                not spoken_for and (both in terminology().spellings or both in catalogue.spellings)
            ):
                found[-1] = Token(both, before.start, token.end)
                continue
        found.append(token)
    return found


def mend(tokens: list[Token], catalogue: Catalogue, encoder: Encoder) -> tuple[list[Token], list[tuple[str, str]]]:
    mended, respelled = [], []
    for token in tokens:
        # The stemmer cuts so much from some typos that a known word is left: "filteration".
        is_trusted = is_known(token.text, catalogue) and len(token.text) - len(stem(token.text)) <= _LONGEST_ENDING
        if not (is_trusted or token.text in known_words() or token.text in catalogue.spellings):
            better = respell(token.text, known_words() | catalogue.spellings, catalogue.spellings) or complete(
                token.text, catalogue.spellings
            )
            if better and not encoder.is_common(token.text):
                respelled.append((token.text, better))
                token = replace(token, text=better)
        mended.append(token)
    return mended, respelled
