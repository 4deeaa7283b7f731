"""What each of a note's words says besides itself."""

import re
from collections import defaultdict
from functools import lru_cache

from fhirqa.normalizer.linking.profile import terms_of
from fhirqa.normalizer.text.wordforms import number_of, numbers_of, singular
from fhirqa.normalizer.text.words import RULES as WORD_RULES
from fhirqa.normalizer.text.words import rewrites, rewritten, words
from fhirqa.package_data import phrases, read_toml

RULES = read_toml("overlap/data/wordings.toml")


def number(word: str) -> int:
    return numbers_of(word)[1]


def numbers_in(listing: str) -> frozenset[int]:
    return frozenset(map(number, phrases(listing)))


SIDES = numbers_in(WORD_RULES["rivals"]["side"])
_DERIVED, _RESPELLINGS = (rewrites(RULES["derived"][name]) for name in ("patterns", "respellings"))
_PARTS = {word: re.compile(pattern) for word, pattern in RULES["derived"]["parts"].items()}
_WIDER: dict[int, set[int]] = defaultdict(set)
for _word, _listing in (*RULES["wider"].items(), *RULES["places"].items()):
    for _narrower in numbers_in(_listing):
        _WIDER[_narrower].add(number(_word))
EYE = numbers_in(RULES["eyes"]["signs"])
EYES = {short: numbers_in(listing) for short, listing in RULES["eyes"]["short"].items()}
PLACES = numbers_in(", ".join((*RULES["places"], *RULES["places"].values(), WORD_RULES["rivals"]["site"])))
ORGANS = PLACES - numbers_in(RULES["passages"]["systems"]) - numbers_in(RULES["passages"]["regions"])
REGIONS = numbers_in(RULES["passages"]["regions"])
_RESPELLED_FROM = 8  # letters. Shorter words that sound alike are often two words


def respelled(word: str) -> list[int]:
    return [number_of("~" + rewritten(singular(word), _RESPELLINGS))] if len(word) >= _RESPELLED_FROM else []


@lru_cache(maxsize=1 << 16)
def said_by(word: str) -> frozenset[int]:
    """ "Nephrectomy" says itself, "kidney", "absence" and "genitourinary"; "warfarin" says "anticoagulant"."""
    base = singular(word)
    forms = {base, *(pattern.sub(replacement, base) for pattern, replacement in _DERIVED)}
    drugs = terms_of("medication")
    forms |= {one.lower() for one in drugs.with_ancestors(drugs.named(words(word))) if " " not in one}
    waiting = [*map(number, forms), *(number(one) for one, part in _PARTS.items() if any(map(part.search, forms)))]
    said = {key for form in forms for key in (numbers_of(form)[0], *respelled(form))}
    while waiting:
        if (one := waiting.pop()) not in said:
            said.add(one)
            waiting += _WIDER.get(one, ())
    return frozenset(said)
