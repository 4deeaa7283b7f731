"""Words as numbers, so that a term is the sum of its words whatever their order, spelling and inflection."""

import re
from functools import lru_cache
from hashlib import blake2b

from fhirqa.normalizer.text.words import LETTERED, TOKEN, american, fold, rewrites, rewritten, stem, stop_words
from fhirqa.package_data import phrases, read_toml

RULES = read_toml("normalizer/data/vocabulary.toml")
LISTS = {name: frozenset(phrases(listing)) for name, listing in RULES["words"].items()}
LISTS["stop"] = stop_words(RULES["stop"])
WORD = re.compile(f"({TOKEN.pattern})")  # so that splitting keeps the words
MODULUS = 1 << 64

_PLURAL, _ENDING = (rewrites(RULES["forms"][name]) for name in ("plural", "ending"))
_PLURAL_ENDS = tuple(phrases(RULES["forms"]["plural_ends"]))
_MAY_BE_INFLECTED = re.compile(RULES["forms"]["ending_ends"])


def number_of(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


@lru_cache(maxsize=1 << 17)
def singular(word: str) -> str:
    """In lower case and one spelling."""
    word = fold(word)
    if len(word) < 4 or word.isdigit():
        return word
    word = american(word)
    return rewritten(word, _PLURAL) if word.endswith(_PLURAL_ENDS) and word not in LISTS["singular"] else word


def singular_acronym(word: str) -> str:
    """ "UTI" for "UTIs", with its capitals."""
    return word.removesuffix("s") if len(word) > 2 and word[:-1].isupper() else word


def _uninflected(word: str) -> str:
    return (
        rewritten(word, _ENDING) if _MAY_BE_INFLECTED.search(word[-3:]) and word not in LISTS["uninflected"] else word
    )


_SAME = {singular(other): singular(word) for word, others in RULES["same"].items() for other in phrases(others)}


@lru_cache(maxsize=1 << 17)
def numbers_of(word: str) -> tuple[int, int]:
    """For the word alone, which only inflects, and for it among others, where "renal" may stand for "kidney"."""
    return _numbers_of_singular(singular(word))


@lru_cache(maxsize=1 << 17)
def _numbers_of_singular(base: str) -> tuple[int, int]:
    return number_of(f"={_uninflected(base)}"), number_of(_uninflected(stem(_SAME.get(base, base))))


def is_stop(word: str) -> bool:
    """A capital A names a type, and where it starts a sentence it is inside no term."""
    return word != "A" and word.lower() in LISTS["stop"]


def content_words(text: str) -> list[str]:
    found = WORD.findall(text)
    if LISTS["stop"].isdisjoint(map(str.lower, found)):
        return found
    return [
        word
        for before, word in zip(["", *found], found, strict=False)
        if not is_stop(word) or (len(word) == 1 and before.lower() in LETTERED)
    ]


def key_of(words: list[str]) -> int:
    return numbers_of(words[0])[0] if len(words) == 1 else sum(numbers_of(word)[1] for word in words) % MODULUS


def order_of(words: list[str]) -> int:
    return sum(place * numbers_of(word)[1] for place, word in enumerate(words, 1)) % MODULUS


def word_numbers(text: str) -> frozenset[int]:
    return frozenset(numbers_of(word)[1] for word in content_words(text))
