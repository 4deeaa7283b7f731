"""Names as lists of comparable words: one case, one spelling, one inflection."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

from fhirqa.package_data import phrases, read_toml

RULES = read_toml("normalizer/data/words.toml")
STOP = frozenset(phrases(RULES["stop"]))
LETTERED = frozenset(phrases(RULES["lettered"]))
PREFIXES = frozenset(phrases(RULES["prefixes"]))
TOKEN = re.compile(r"\d+(?:\.\d+)+|[^\W_]+(?:[\u0300-\u036f]+[^\W_]*)*(?:&[^\W_]+)?")  # an accent may be typed apart
Rewrites = list[tuple[re.Pattern[str], str]]
NEGATED = "no:"

_NUMBERED = frozenset(phrases(RULES["numbered"]))
_UNSTEMMED = frozenset(phrases(RULES["unstemmed"]))
_SAME: dict[str, str] = {other: word for word, others in RULES["same"].items() for other in phrases(others)}
_ROMAN = {"i": "1", "iv": "4", "v": "5"}
_NEGATION = re.compile(r"\b(?:" + "|".join(phrases(RULES["clauses"]["negation"])) + r") ([^,;()]*)")
_JOINS: list[list[str]] = RULES["joined"]
_JOINED = re.compile(r"\b(?:" + "|".join(f"({pattern})" for pattern, _ in _JOINS) + ")")


def rewrites(rules: list[list[str]]) -> Rewrites:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


def rewritten(text: str, rules: Rewrites) -> str:
    for pattern, replacement in rules:
        if pattern.search(text):  # far cheaper than a substitution that finds nothing
            text = pattern.sub(replacement, text)
    return text


def fold(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)).casefold()


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    word = _SAME.get(word, word)
    # Stemming would make "prostatitis" the prostate, and "AIDS" an aid.
    if word in _UNSTEMMED or word.endswith("itis") or len(word) < 4 or word == "aids":
        return word
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # a stemmer may not be shared between threads


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """The meaningful words of a name. Those under a negation are marked: "without aura" is not "aura"."""
    found: list[str] = []
    for index, piece in enumerate(_NEGATION.split(_JOINED.sub(_joined, fold(text)))):
        found += [NEGATED + word if index % 2 else word for word in _plain_words(piece)]
    return tuple(found)


def _joined(match: re.Match[str]) -> str:
    return _JOINS[(match.lastindex or 1) - 1][1]


def _plain_words(text: str) -> list[str]:
    found, previous, prefix = [], "", ""
    for token in TOKEN.findall(text):
        if token in PREFIXES:
            prefix += token
        elif previous in _NUMBERED and token in _ROMAN:
            found.append(_ROMAN[token])
        elif token not in STOP or (token in ("a", "s") and previous in LETTERED):
            found.append(stem(prefix + token))
            prefix = ""
        previous = token
    return [*found, prefix] if prefix else found


def word_set(listing: str) -> frozenset[str]:
    """A list from the rules, as `words` would read its items."""
    return frozenset(stem(item) for item in phrases(listing))
