"""Names as lists of comparable words: one case, one spelling, one inflection."""

import re
import threading
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

import Stemmer

from fhirqa.package_data import phrases, read_toml

RULES = read_toml("normalizer/data/words.toml")
STOP = frozenset(phrases(RULES["stop"]))
LETTERED = frozenset(phrases(RULES["lettered"]))
PREFIXES = frozenset(phrases(RULES["prefixes"]))
# A letter or digit, or an accent that is typed apart. Scripts without spaces are read a character at a time.
_LETTER = "[0-9A-Za-zªµº\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\uac00-\ud7a3\ufb00-\ufb06]"
TOKEN = re.compile(rf"[0-9]++(?:\.[0-9]++)++|{_LETTER}++(?:&{_LETTER}++|)|[\u3041-\u9fff]")  # no backtracking
Rewrites = list[tuple[re.Pattern[str], str]]
NEGATED = "no:"

_NUMBERED = frozenset(phrases(RULES["numbered"]))
_UNSTEMMED = frozenset(phrases(RULES["unstemmed"]))
_SAME: dict[str, str] = {other: word for word, others in RULES["same"].items() for other in phrases(others)}
_ROMAN = {"i": "1", "iv": "4", "v": "5"}
_NEGATION = re.compile(r"\b(?:" + "|".join(phrases(RULES["clauses"]["negation"])) + r") ([^,;()]*)")
_JOINS: list[list[str]] = RULES["joined"]
_JOINED = re.compile(r"\b(?:" + "|".join(f"({pattern})" for pattern, _ in _JOINS) + ")")
_LONGEST_SHORTHAND = 24
SHORTHAND_LETTERS = frozenset(pattern[0] for pattern, _ in _JOINS if not pattern[1].isalpha())  # each starts one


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


_RESPELLINGS = rewrites(RULES["respellings"])
_MAY_BE_BRITISH = re.compile("|".join(pattern for pattern, _ in RULES["respellings"]))


class _Stemming(threading.local):
    """A stemmer may not be shared between threads."""

    def __init__(self) -> None:
        self.stem = Stemmer.Stemmer("english", 0).stemWord


_STEMMING = _Stemming()


def stop_words(changes: Mapping[str, str]) -> frozenset[str]:
    """The stop list as one job's rules change it."""
    return STOP.union(phrases(changes.get("also", ""))).difference(phrases(changes.get("but", "")))


def american(word: str) -> str:
    return rewritten(word, _RESPELLINGS) if len(word) > 3 and _MAY_BE_BRITISH.search(word) else word


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    word = _SAME.get(word) or _SAME.get(word := american(word), word)
    # Stemming would make "prostatitis" the prostate, and "AIDS" an aid.
    if word in _UNSTEMMED or word.endswith("itis") or len(word) < 4 or word == "aids":
        return word
    return str(_STEMMING.stem(word))


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """The meaningful words of a name. Those under a negation are marked: "without aura" is not "aura"."""
    found: list[str] = []
    for index, piece in enumerate(_NEGATION.split(_JOINED.sub(_joined, fold(text)))):
        found += [NEGATED + word if index % 2 else word for word in _plain_words(piece)]
    return tuple(found)


def shorthand_at(text: str, offset: int) -> tuple[str, int] | None:
    """The one word for the shorthand that starts there, as "ua" is for "U/A", and where it ends."""
    match = _JOINED.match(text[offset : offset + _LONGEST_SHORTHAND].lower())
    return (_joined(match), offset + match.end()) if match else None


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
