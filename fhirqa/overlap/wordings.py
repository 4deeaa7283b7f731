"""What a note must say for a code to be stated in it, and what each of a note's words says."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fhirqa.normalizer.default_vocabulary import is_written, short_name
from fhirqa.normalizer.profile import terms_of
from fhirqa.normalizer.spelling import are_opposites
from fhirqa.normalizer.vocabulary import Vocabulary
from fhirqa.normalizer.wordforms import (
    LISTS,
    content_words,
    number_of,
    numbers_of,
    rewrites,
    rewritten,
    singular,
    word_numbers,
)
from fhirqa.normalizer.words import RULES as WORD_RULES
from fhirqa.normalizer.words import words
from fhirqa.overlap.histories import RULES as OVERLAP_RULES
from fhirqa.package_data import phrases, read_toml

RULES = read_toml("overlap/data/wordings.toml")


def _number(word: str) -> int:
    return numbers_of(word)[1]


def _numbers(listing: str) -> frozenset[int]:
    return frozenset(map(_number, phrases(listing)))


SIDES = _numbers(WORD_RULES["rivals"]["side"])
_GROUPS = (*(one for name, one in WORD_RULES["rivals"].items() if name != "site"), *OVERLAP_RULES["verify"]["rivals"])
_RIVALS = [group for group in map(_numbers, _GROUPS) if group.isdisjoint(SIDES)]
_UNSAID, _MINOR, _SIDED = (_numbers(RULES["names"][name]) for name in ("unsaid", "minor", "sided"))
_QUALIFIERS = frozenset(phrases(RULES["names"]["qualifiers"]))
_REWRITES, _DERIVED = rewrites(RULES["names"]["rewrites"]), rewrites(RULES["derived"]["patterns"])
_PARAPHRASES = rewrites(RULES["names"]["paraphrases"])
_FURTHER_CLAUSE = re.compile(" (of|with|at|following|due) ")
_RESPELLINGS = rewrites(RULES["derived"]["respellings"])
_PARTS = {word: re.compile(pattern) for word, pattern in RULES["derived"]["parts"].items()}
_WIDER: dict[int, set[int]] = defaultdict(set)
for _word, _listing in (*RULES["wider"].items(), *RULES["places"].items()):
    for _narrower in _numbers(_listing):
        _WIDER[_narrower].add(_number(_word))
EYE = _numbers(RULES["eyes"]["signs"])
EYES = {short: _numbers(listing) for short, listing in RULES["eyes"]["short"].items()}
PLACES = _numbers(", ".join((*RULES["places"], *RULES["places"].values(), WORD_RULES["rivals"]["site"])))
_RESPELLED_FROM = 8  # letters. Shorter words that sound alike are often two words


class Wording(NamedTuple):
    slots: tuple[frozenset[int], ...]  # one of each must be said
    side: frozenset[int]
    rivals: frozenset[int]  # "chronic", where the code is acute


class Range(NamedTuple):
    """A code such as "Body mass index 34.0-34.9"."""

    pattern: re.Pattern[str]  # gives a value
    low: float
    high: float


def names_in(vocabulary: Vocabulary, name: str, codes: Iterable[str]) -> Iterator[str]:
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


def wordings(name: str, others: Iterable[str], is_icd: bool) -> tuple[Wording | Range, ...]:
    """Of a code's name and its other names. In ICD's own names "and" means "or"."""
    for scale in RULES["scales"]:
        if ends := re.match(scale["name"], name):
            return (Range(re.compile(scale["text"]), float(ends["low"] or 0), float(ends["high"] or "inf")),)
    written = frozenset(map(_number, content_words(name)))
    others = [one for one in others if not one.isupper() and not are_opposed(words(name), words(one))]
    found = {
        *map(_slots, _readings(_plain(name)) if is_icd else ()),
        *(_slots(_plain(one).replace(" or ", " ")) for one in (others if is_icd else (name, *others))),
    }
    result = []
    for slots in sorted(filter(None, found), key=lambda one: (-len(one), list(map(sorted, one)))):
        own = written.union(*slots)
        rivals = frozenset[int]().union(*(group - own for group in _RIVALS if group & own))
        result.append(Wording(slots, written & SIDES, rivals))
    return tuple(result)


def are_opposed(own: Collection[str], other: Collection[str]) -> bool:
    """One ICD code holds both hyperphosphatemia and hypophosphatemia."""
    return any(
        are_opposites(mine, theirs) for mine in own if mine not in other for theirs in other if theirs not in own
    )


def _plain(name: str) -> str:
    return rewritten(short_name(name).lower(), _REWRITES)


def _readings(name: str) -> Iterator[str]:
    """ "Cyst of iris, ciliary body or anterior chamber" is three names."""
    for text in {name, rewritten(name, _PARAPHRASES)}:
        yield text
        head, of, places = text.partition(" of ")
        if " or " in places and not _FURTHER_CLAUSE.search(places):
            yield from (head + of + one for one in re.split(", | or ", places) if one not in _QUALIFIERS)


def _slots(text: str) -> tuple[frozenset[int], ...]:
    choices: list[list[str]] = []
    for run in re.findall(r"\w+(?:(?:, \w+)*(?: or \w+)+)?", text):
        choices.append([word for word in re.split(", | or ", run) if _number(word) not in _UNSAID | SIDES])
    # A type or a stage is told by its place, and "to" or "without" by the order: those are the extractor's to find.
    if any(len(word) < 2 or word.isdigit() or word in LISTS["ordering"] - {"to"} for word in content_words(text)):
        return ()
    choices = [one for one in choices if content_words(" ".join(one))]
    major = [one for one in choices if not _MINOR.issuperset(map(_number, one))]
    choices = major if len(major) > 1 else choices
    if len(choices) != 1:
        return tuple(frozenset(key for word in one for key in (_number(word), *_respelled(word))) for one in choices)
    if len(content_words(text)) > len(choices[0]) + 2:
        return ()
    # A word on its own only inflects: "depressed" is no depression.
    alone = [word for word in choices[0] if is_written(word) and singular(word) not in LISTS["vague"]]
    return (frozenset(key for word in alone for key in (numbers_of(word)[0], *_respelled(word))),) if alone else ()


def _respelled(word: str) -> list[int]:
    return [number_of("~" + rewritten(singular(word), _RESPELLINGS))] if len(word) >= _RESPELLED_FROM else []


@lru_cache(maxsize=1 << 16)
def said_by(word: str) -> frozenset[int]:
    """ "Nephrectomy" says itself, "kidney", "absence" and "genitourinary"; "warfarin" says "anticoagulant"."""
    base = singular(word)
    forms = {base, *(pattern.sub(replacement, base) for pattern, replacement in _DERIVED)}
    drugs = terms_of("medication")
    forms |= {one.lower() for one in drugs.with_ancestors(drugs.named(words(word))) if " " not in one}
    waiting = [*map(_number, forms), *(_number(one) for one, part in _PARTS.items() if any(map(part.search, forms)))]
    said = {key for form in forms for key in (numbers_of(form)[0], *_respelled(form))}
    while waiting:
        if (one := waiting.pop()) not in said:
            said.add(one)
            waiting += _WIDER.get(one, ())
    return frozenset(said)
