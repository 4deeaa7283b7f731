"""The small words in data/wording.toml."""

import re
from collections.abc import Iterable
from functools import cache

from fhirqa.normalizer.text.words import stem
from fhirqa.package_data import phrases, read_toml

WORDING = read_toml("qa/data/wording.toml")


@cache
def small_words(listing: str) -> frozenset[str]:
    return frozenset(phrases(WORDING[listing]))


def has_word(text: str, listing: str | Iterable[str]) -> bool:
    """Whether the text has one of a list's words, in any inflection."""
    wanted = small_words(listing) if isinstance(listing, str) else listing
    return not set(map(stem, re.findall(r"\w+|\S", text.lower()))).isdisjoint(map(stem, wanted))


def is_plural(text: str) -> bool:
    return text.lower().endswith("s") and not text.lower().endswith(("is", "us", "ss"))
