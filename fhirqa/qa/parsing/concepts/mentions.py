"""A thing that a question names, with its spelling mended and what the question says of its kind."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.profile import OPTIONAL
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS, Phrase
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.spelling import complete, respell
from fhirqa.normalizer.text.words import PREFIXES, TOKEN, fold, stem, words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.package_data import phrases
from fhirqa.qa.parsing.roles import CUES, Cue
from fhirqa.qa.parsing.wording import WORDING, small_words

_LONGEST_ENDING = 4
_TOKEN = re.compile(rf"\b[a-z][-/][a-z]+\b|{TOKEN.pattern}")  # "a-line" and "H/H" stay whole
_CUE_OF_ROLE = {"vaccine": "any_vaccine", "allergen": "any_allergy", "sample": "any_culture", "plan": "any_plan"}


@dataclass(frozen=True)
class NamedThing:
    typed: str
    role: str
    tokens: tuple[str, ...]  # in lower case, mended
    cue_roles: frozenset[str] = frozenset()
    context: frozenset[str] = frozenset()  # the question's other words, which a record's name may use
    respelled: tuple[tuple[str, str], ...] = ()

    @cached_property
    def phrase(self) -> Phrase:
        is_family = not self.cue_roles.isdisjoint({"family", "relative"})
        return Phrase(words(" ".join(self.tokens)), self.context.union(words("family history fh" * is_family)))

    @cached_property
    def cues(self) -> list[Cue]:
        return [cue for role, cue in CUES.items() if role in self.cue_roles]

    def shortened(self) -> Iterator["NamedThing"]:
        """Itself, and then without each word at its end that only says what kind of thing it is."""
        yield self
        for length in (2, 1):
            ending = tuple(map(stem, self.tokens[-length:]))
            if len(self.tokens) > length and ending in _endings():
                rest = replace(self, tokens=self.tokens[:-length], context=self.context.union(ending))
                yield from rest.shortened()
                return


@cache
def _endings() -> dict[tuple[str, ...], str]:
    listings = WORDING["name_endings"].items()
    return {tuple(map(stem, one.split())): role for role, listing in listings for one in phrases(listing)}


def named_thing(
    typed: str, role: str, cue_roles: Collection[str], context: frozenset[str], catalogue: Catalogue, encoder: Encoder
) -> NamedThing:
    text = re.sub(r"\b(?:[a-z]\.){2,}", lambda one: one[0].replace(".", ""), fold(typed))
    tokens = _joined(_TOKEN.findall(WORDING["shorthand"].get(text, text)), catalogue)
    tokens = [one for one in tokens if one not in small_words("outside_a_name")] or tokens
    if role == "germ" and len(tokens) == 2 and len(tokens[0]) == 1:  # "E. coli"
        genera = {
            genus for genus, species in catalogue.word_pairs if genus[0] == tokens[0] and species == stem(tokens[1])
        }
        tokens = [*genera, tokens[1]] if len(genera) == 1 else tokens
    mended = [_mended(token, catalogue, encoder) for token in tokens]
    # "Urine" is tried as "urine culture" or "urine output" first.
    said_apart = "culture" if role == "sample" else "output" if "output" in cue_roles else ""
    if said_apart and stem(said_apart) not in map(stem, mended):
        tokens, mended = [*tokens, said_apart], [*mended, said_apart]
    endings = (_endings().get(tuple(map(stem, mended[-length:])), "") for length in (2, 1) if len(mended) > length)
    cues = {*cue_roles, *endings, _CUE_OF_ROLE.get(role, "")} & CUES.keys()
    respelled = tuple(pair for pair in zip(tokens, mended, strict=True) if pair[0] != pair[1])
    return NamedThing(typed, role, tuple(mended), frozenset(cues), context, respelled)


def is_known(word: str, catalogue: Catalogue) -> bool:
    """Whether the terms, the rules or the chart use this word."""
    return all(
        one in terminology().vocabulary or one in CLINICAL_WORDS or one in OPTIONAL or catalogue.has_word(one)
        for one in words(word)
    )


def _joined(tokens: list[str], catalogue: Catalogue) -> list[str]:
    """ "Ig E" is IgE, and "pre diabetes" is not diabetes."""
    found: list[str] = []
    for token in tokens:
        if found:
            both, apart = found[-1] + token, words(f"{found[-1]} {token}")
            is_a_word = both in terminology().spellings or both in catalogue.spellings
            if found[-1] in PREFIXES or (is_a_word and not _is_spoken_for(apart, catalogue)):
                found[-1] = both
                continue
        found.append(token)
    return found


def _is_spoken_for(pair: tuple[str, ...], catalogue: Catalogue) -> bool:
    return bool(terminology().named(pair)) or pair in catalogue.word_pairs


def _mended(token: str, catalogue: Catalogue, encoder: Encoder) -> str:
    # The stemmer cuts so much from some typos that a known word is left: "filteration".
    is_trusted = is_known(token, catalogue) and len(token) - len(stem(token)) <= _LONGEST_ENDING
    if is_trusted or not token.isalnum() or token in terminology().spellings or token in catalogue.spellings:
        return token
    spellings = terminology().spellings | catalogue.spellings
    better = respell(token, spellings, catalogue.spellings) or complete(token, catalogue.spellings)
    return better if better and not encoder.is_common(token) else token
