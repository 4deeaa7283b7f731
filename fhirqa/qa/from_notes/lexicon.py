"""Words as keys, and the lists and wordings in data/notes."""

from collections import defaultdict
from enum import StrEnum
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from fhirqa.normalizer.text.words import LETTERED, STOP, TOKEN, fold, stem
from fhirqa.package_data import phrases, read_text, read_toml

RULES = read_toml("qa/data/notes/questions.toml")
CAPITALS = "^"  # starts the key of a word that must be written in them

Keys = tuple[str, ...]

_LONGEST_ACRONYM = 4
_LONGEST_REWORDED = 3
_APART = {word: f"{item.split()[0]}." for item in phrases(RULES["apart"]) for word in item.split()}


class Category(StrEnum):
    """What sort of thing is asked about, which decides how a note affirms it."""

    FINDING = "finding"
    DRUG = "drug"
    ALLERGEN = "allergen"
    PROCEDURE = "procedure"  # a test or a device too
    VACCINE = "vaccine"
    HABIT = "habit"
    UNKNOWN = "unknown"  # it must pass the rules both for a finding and for a procedure


class Word(NamedTuple):
    start: int
    end: int
    keys: Keys


@lru_cache(maxsize=1 << 16)
def word_keys(token: str) -> Keys:
    """Its stem and, if it is written as an acronym, its key as one."""
    bare = token.removesuffix("s")
    if bare.isupper() and len(bare) <= _LONGEST_ACRONYM:
        return stem(fold(bare if bare[1:] else token)), CAPITALS + bare.lower()
    return (_APART.get(token.lower()) or stem(fold(token)),)


def key_of(word: str) -> str:
    return word_keys(word)[0]


def words_in(text: str, start: int = 0, end: int | None = None) -> list[Word]:
    """Those that carry meaning."""
    found, previous = [], ""
    for token in TOKEN.finditer(text, start, len(text) if end is None else end):
        plain = token[0].lower()
        if plain not in STOP or (plain == "a" and previous in LETTERED):
            found.append(Word(*token.span(), word_keys(token[0])))
        previous = plain
    return found


def keys_in(text: str) -> frozenset[str]:
    return frozenset[str]().union(*map(keys_in_line, text.split("\n")))


@lru_cache(maxsize=1 << 13)  # one patient's notes repeat many of their lines
def keys_in_line(line: str) -> frozenset[str]:
    return frozenset(key for token in set(TOKEN.findall(line)) for key in word_keys(token))


@lru_cache(maxsize=1 << 14)
def stems_of(text: str) -> Keys:
    return tuple(word.keys[0] for word in words_in(text))


@lru_cache(maxsize=1 << 14)
def keys_of(wording: str) -> Keys:
    """What a note must have. A wording that is one acronym must be in capitals there too."""
    found = words_in(wording)
    return found[0].keys[-1:] if len(found) == 1 else stems_of(wording)


@cache
def listed(name: str) -> frozenset[str]:
    return frozenset(map(key_of, phrases(RULES[name])))


@cache
def word_classes() -> dict[str, str]:
    return {key_of(word): letter for letter, listing in RULES["classes"].items() for word in phrases(listing)}


@cache
def _wordings() -> tuple[dict[Keys, list[str]], dict[Keys, list[str]]]:
    same, kinds = defaultdict[Keys, list[str]](list), defaultdict[Keys, list[str]](list)
    for line in read_text("qa/data/notes/wordings.txt").splitlines():
        if line and not line.startswith("#"):
            own, _, narrower = line.partition(" > ")
            for wording in own.split(" | "):
                same[_in_any_order(stems_of(wording))] += own.split(" | ")
                kinds[_in_any_order(stems_of(wording))] += narrower.split(" | ") if narrower else []
    return dict(same), dict(kinds)


def _in_any_order(stems: Keys) -> Keys:
    return tuple(sorted(stems))


def same_wordings(stems: Keys) -> list[str]:
    return list(dict.fromkeys(_wordings()[0].get(_in_any_order(stems), ())))


def as_listed(stems: Keys) -> list[Keys]:
    """The wordings that these words are, if need be in others: "hurts when peeing" is "painful urination"."""
    if same_wordings(stems) or len(stems) < 2:
        return [stems]
    own = (stems[0], *(one for one in stems[1:-1] if one not in listed("fillers")), stems[-1])
    if len(own) > _LONGEST_REWORDED:
        return []
    choices = ({one, *(keys[0] for keys in map(stems_of, same_wordings((one,))) if len(keys) == 1)} for one in own)
    return sorted(filter(same_wordings, product(*choices)))


def kinds_of(stems: Keys) -> list[str]:
    """Each in all its wordings."""
    narrower = _wordings()[1].get(_in_any_order(stems), [])
    return list(dict.fromkeys([*narrower, *(own for one in narrower for own in _same_as(one))]))


def _same_as(kind: str) -> list[str]:
    """A part of the body goes by the name of the whole in its own line, which would widen it again."""
    return [] if word_classes().get(stems_of(kind)[-1]) == "B" else same_wordings(stems_of(kind))


@cache
def clinical_words() -> frozenset[str]:
    """The single words that the wordings know, and the parts of the body."""
    alone = {stems[0] for stems in _wordings()[0] if len(stems) == 1}
    return frozenset(alone | {word for word, letter in word_classes().items() if letter in ("S", "B", "F", "Q")})
