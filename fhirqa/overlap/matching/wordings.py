"""What a note must say for a code to be stated in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from fhirqa.normalizer.text.spelling import are_opposed
from fhirqa.normalizer.text.wordforms import (
    LISTS,
    WORD,
    content_words,
    numbers_of,
    singular,
    word_numbers,
)
from fhirqa.normalizer.text.words import RULES as WORD_RULES
from fhirqa.normalizer.text.words import rewrites, rewritten, words
from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.normalizer.vocabulary.default import is_written
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.overlap.matching.histories import RULES as OVERLAP_RULES
from fhirqa.overlap.matching.lexicon import PLACES, RULES, SIDES, number, numbers_in, respelled
from fhirqa.overlap.matching.meanings import Meaning, without_modifier
from fhirqa.package_data import phrases

_GROUPS = (*(one for name, one in WORD_RULES["rivals"].items() if name != "site"), *OVERLAP_RULES["verify"]["rivals"])
_RIVALS = [group for group in map(numbers_in, _GROUPS) if group.isdisjoint(SIDES)]
_UNSAID, _MINOR, _SIDED = (numbers_in(RULES["names"][name]) for name in ("unsaid", "minor", "sided"))
_LEFT_OUT = _UNSAID | SIDES
_LOCAL = numbers_in(RULES["passages"]["local"])
_QUALIFIERS = frozenset(phrases(RULES["names"]["qualifiers"]))
_REWRITES, _PARAPHRASES = (rewrites(RULES["names"][name]) for name in ("rewrites", "paraphrases"))
_DESCRIBED = ("condition", "procedure")  # drugs and tests are only named
_MOST_NAMES = 4
_CIRCUMSTANCE = re.compile(RULES["names"]["circumstance"])
_FURTHER_CLAUSE = re.compile(" (of|with|at|following|due) ")


class Wording(NamedTuple):
    slots: tuple[frozenset[int], ...]  # one of each must be said
    side: frozenset[int]
    rivals: frozenset[int]  # "chronic", where the code is acute
    place: frozenset[int]  # the slot that a sentence before may fill: "A mass in the kidney. Biopsy showed carcinoma."


class Range(NamedTuple):
    """A code such as "Body mass index 34.0-34.9"."""

    pattern: re.Pattern[str]  # gives a value
    low: float
    high: float


class Name(NamedTuple):
    words: list[str]  # in lower case
    gaps: list[str]  # the signs between them
    is_everyday: bool  # as "Stress" and "Fall" are, which count only at the end of a clause


class Wordings(NamedTuple):
    names: tuple[Name, ...]
    loose: tuple[Wording, ...]
    scale: Range | None
    keys: frozenset[int]  # all that a word may say towards one of them


def wordings_of(code: Meaning, vocabularies: Sequence[Vocabulary]) -> Wordings:
    # With a side or a site beside the code, the name is not all that it says.
    has_side = any(word_numbers(one) & SIDES for one in code.concept.qualifiers)
    names = tuple(_name(one) for one in code.concept.names[:_MOST_NAMES] if _is_telling(one, code) and not has_side)
    scale, loose = None, tuple[Wording, ...]()
    if code.terms in _DESCRIBED and code.concept.names and not (scale := _scale(code.concept.name)):
        name, *others = map(without_modifier, code.concept.names)
        others += (without_modifier(one) for each in vocabularies for one in _names_in(each, name, code.codes))
        is_icd = any(one.startswith("icd10|") for one in code.codes)
        loose = _loose(" ".join((name, *code.concept.qualifiers)), others, is_icd)
    named = (number(word) for one in names for word in one.words if word not in LISTS["stop"])
    return Wordings(names, loose, scale, frozenset(named).union(*(slot for one in loose for slot in one.slots)))


def _is_telling(name: str, code: Meaning) -> bool:
    """One word alone may be an acronym, or say little, as a result's "Color" does."""
    own = content_words(name)
    if len(own) != 1:
        return bool(own)
    word = own[0].lower()
    return len(word) > 2 and word.isalpha() and code.terms != "observation" and singular(word) not in LISTS["vague"]


def _name(name: str) -> Name:
    parts = WORD.split(name.lower())
    is_everyday = len(parts) == 3 and (parts[1] in LISTS["everyday"] or not is_written(name))
    return Name(parts[1::2], [gap.strip() for gap in parts[2:-1:2]], is_everyday)


def _scale(name: str) -> Range | None:
    for scale in RULES["scales"]:
        if ends := re.match(scale["name"], name):
            return Range(re.compile(scale["text"]), float(ends["low"] or 0), float(ends["high"] or "inf"))
    return None


def _names_in(vocabulary: Vocabulary, name: str, codes: Iterable[str]) -> Iterator[str]:
    """What else a code is called. An ICD code for one side shares the names of the code for no side."""
    for code in codes:
        for sense in vocabulary.coded(code):
            yield from (*sense.names, *sense.aliases)
        for near in (code[:-1], f"{code[:-1]}0", f"{code[:-1]}9") if code.startswith("icd10|") else ():
            for sense in vocabulary.coded(near):
                yield from sense.aliases if _sideless(sense.name) == _sideless(name) else ()
    # An alias may be one of several kinds, so only a true name leads on to the others.
    for sense in vocabulary.named(name)[:1]:
        yield from sense.names if word_numbers(name) in map(word_numbers, sense.names) else ()


def _sideless(name: str) -> frozenset[int]:
    return word_numbers(short_name(name)) - SIDES - _SIDED


def _loose(name: str, others: Iterable[str], is_icd: bool) -> tuple[Wording, ...]:
    """Of a code's name and its other names. In ICD's own names "and" means "or"."""
    written = frozenset(map(number, content_words(name)))
    others = [one for one in dict.fromkeys(others) if not one.isupper() and not are_opposed(words(name), words(one))]
    found = {
        *map(_slots, _readings(_plain(name)) if is_icd else ()),
        *(_slots(_plain(one).replace(" or ", " ")) for one in (others if is_icd else (name, *others))),
    }
    result = []
    for slots in sorted(filter(None, found), key=lambda one: (-len(one), list(map(sorted, one)))):
        own = written.union(*slots)
        rivals = frozenset[int]().union(*(group - own for group in _RIVALS if group & own))
        result.append(Wording(slots, written & SIDES, rivals, _place(slots)))
    return tuple(result)


def _place(slots: tuple[frozenset[int], ...]) -> frozenset[int]:
    places = [slot for slot in slots if not PLACES.isdisjoint(slot)]
    return places[0] if len(places) == 1 and any(slot & _LOCAL for slot in slots) else frozenset()


@lru_cache(maxsize=1 << 15)
def _plain(name: str) -> str:
    return rewritten(short_name(name).lower(), _REWRITES)


def _readings(name: str) -> Iterator[str]:
    """ "Cyst of iris, ciliary body or anterior chamber" is three names."""
    paraphrase = rewritten(name, _PARAPHRASES)
    head = _CIRCUMSTANCE.sub("", paraphrase)
    for text in {name, paraphrase, *[head] * (len(content_words(head)) > 1)}:
        yield text
        finding, of, places = text.partition(" of ")
        if " or " in places and not _FURTHER_CLAUSE.search(places):
            yield from (finding + of + one for one in re.split(", | or ", places) if one not in _QUALIFIERS)


@lru_cache(maxsize=1 << 15)
def _slots(text: str) -> tuple[frozenset[int], ...]:
    own = content_words(text)
    # A type or a stage is told by its place, and "to" or "without" by the order: those are the extractor's to find.
    if any(len(word) < 2 or word.isdigit() or word in LISTS["ordering"] - {"to"} for word in own):
        return ()
    if len(choices := _choices(text)) != 1:
        return tuple(frozenset(key for word in one for key in (number(word), *respelled(word))) for one in choices)
    return _lone_slot(choices[0]) if len(own) <= len(choices[0]) + 2 else ()


def _choices(text: str) -> list[list[str]]:
    """For each thing that must be said, the words that may say it."""
    runs = re.findall(r"\w+(?:(?:, \w+)*(?: or \w+)+)?", text)
    choices = [[word for word in re.split(", | or ", run) if number(word) not in _LEFT_OUT] for run in runs]
    choices = [one for one in choices if content_words(" ".join(one))]
    major = [one for one in choices if not _MINOR.issuperset(map(number, one))]
    return major if len(major) > 1 else choices


def _lone_slot(choice: list[str]) -> tuple[frozenset[int], ...]:
    """A word on its own only inflects: "depressed" is no depression."""
    alone = [word for word in choice if is_written(word) and singular(word) not in LISTS["vague"]]
    return (frozenset(key for word in alone for key in (numbers_of(word)[0], *respelled(word))),) if alone else ()
