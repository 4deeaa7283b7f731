"""Words whose meaning depends on their sentence: "a fall" and "in the fall". The rules are in data/words.toml."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from fhirqa.normalizer.text.wordforms import WORD, singular
from fhirqa.normalizer.text.words import SHORTHAND_LETTERS, shorthand_at
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.normalizer.vocabulary.terminology import read_terms, terminology
from fhirqa.notes.rules import ALLERGEN, bits_of
from fhirqa.notes.terms import Found, TermFinder
from fhirqa.notes.tokens import AMBIGUOUS, HONORIFIC, Tokens
from fhirqa.package_data import phrases, read_toml

RULES = read_toml("notes/data/words.toml")

_AROUND = 50  # characters on each side of a word that a reading may look at
_LONGEST_ALLERGEN = 3
_SPACES = re.compile(r"\s{2,}|[^\S ]")


@dataclass(frozen=True)
class Reading:
    before: str  # patterns for the sentence up to the word, and after it. One must hold, if either is given
    after: str
    means: str  # a name in the vocabulary, in which {} is the word. Empty: nothing
    states: int
    more: int  # how many further words the mention takes in

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        before, after = self.before or "(?!)", self.after or "(?!)"
        return re.compile(rf"(?i)(?!(?<=[a-z])[a-z])(?:{before})\Z"), re.compile(rf"(?i)(?:{after})(?!(?<=\w)\w)")

    def fits(self, before: str, after: str) -> bool:
        if not (self.before or self.after):
            return True
        return bool(self._patterns[1].match(after) or (self.before and self._patterns[0].search(before)))


@cache
def readings() -> dict[str, list[Reading]]:
    """By word: in lower case, unless it must have its capitals."""
    by_word = defaultdict(list)
    for one in RULES["readings"]:
        context = one.get("before", ""), one.get("after", "")
        reading = Reading(*context, one.get("means", ""), bits_of(one.get("sets", "")), one.get("more", 0))
        for word in phrases(one["words"]):
            by_word[word].append(reading)
    return dict(by_word)


@cache
def allergens() -> dict[tuple[str, ...], Sense]:
    """Foods, plants, animals and materials, by the words of each name."""
    found: dict[tuple[str, ...], Sense] = {}
    for term in reversed(read_terms("allergy")):
        sense = Sense("fhirqa", term.name, Domain.OBSERVATION, tuple(name.removeprefix("~") for name in term.names))
        found |= {tuple(map(singular, WORD.findall(name))): sense for name in sense.names}
    return found


def ambiguous_words() -> list[str]:
    lasts = {name[-1] for name in allergens()}
    plurals = (f"{word}{ending}" for word in lasts for ending in ("", "s", "es"))
    return [
        *map(str.lower, readings()),
        *SHORTHAND_LETTERS,
        *plurals,
        *(f"{word[:-1]}ies" for word in lasts if word[-1] == "y"),
    ]


def read_in_context(
    tokens: Tokens, found: list[Found], terms: TermFinder, sentence: Callable[[int], tuple[int, int]]
) -> list[Found]:
    """A longer term, and a word of the user's own vocabulary, stay as they are."""
    by_last = {one.last: one for one in found}
    inner = {at for one in found if one.first < one.last for at in range(one.first, one.last + 1)}
    for at in tokens.marked(AMBIGUOUS):
        if at in inner or (at in by_last and terms.is_users(tokens.parts[2 * at + 1])):
            continue
        if reading := _reading(tokens, at, sentence):
            last = at + reading.more
            inner.update(range(at, last + 1))
            by_last.pop(at, None)
            if senses := terms.named(reading.means.format(tokens.parts[2 * at + 1])):
                by_last[last] = Found(at, last, senses[0], reading.states)
        elif at not in by_last and (other := _shorthand(tokens, at, terms) or _allergen(tokens, at, inner)):
            inner.update(range(other.first + 1, other.last + 1))
            by_last = {last: one for last, one in by_last.items() if not other.first <= last <= other.last}
            by_last[other.last] = other
    for at in tokens.marked(HONORIFIC):
        for name in _names_after(tokens, at):
            by_last.pop(name, None)
    return list(by_last.values())


def _reading(tokens: Tokens, at: int, sentence: Callable[[int], tuple[int, int]]) -> Reading | None:
    word, known = tokens.parts[2 * at + 1], readings()
    if not (candidates := known.get(word, []) + known.get(word.lower(), []) * (not word.islower())):
        return None
    first, end = sentence(at)
    start, stop = tokens.starts[at], tokens.ends[at]
    before = tokens.text[max(tokens.starts[first], start - _AROUND) : start]
    after = tokens.text[stop : min(tokens.ends[end - 1], stop + _AROUND)]
    before, after = _SPACES.sub(" ", before), _SPACES.sub(" ", after)
    return next((one for one in candidates if at + one.more < end and one.fits(before, after)), None)


def _shorthand(tokens: Tokens, first: int, terms: TermFinder) -> Found | None:
    """Letters that are one word to the normaliser: "U/A", "H and H"."""
    is_letter = tokens.parts[2 * first + 1].lower() in SHORTHAND_LETTERS
    if not (is_letter and (joined := shorthand_at(tokens.text, tokens.starts[first]))):
        return None
    word, end = joined
    names = sorted(terminology("observation", "procedure").named([word]))
    senses = [sense for name in names for sense in terms.named(name)]
    return Found(first, bisect_left(tokens.starts, end) - 1, senses[0]) if senses else None


def _allergen(tokens: Tokens, last: int, inner: set[int]) -> Found | None:
    for first in range(max(last + 1 - _LONGEST_ALLERGEN, 0), last + 1):
        sense = allergens().get(tuple(map(singular, tokens.parts[2 * first + 1 : 2 * last + 2 : 2])))
        if sense and first not in inner and "," not in "".join(tokens.parts[2 * first + 2 : 2 * last + 1 : 2]):
            return Found(first, last, sense, needs=ALLERGEN)
    return None


def _names_after(tokens: Tokens, title: int) -> list[int]:
    """The words of a person's name: "Mr. Eugene Walker" has no walker."""
    parts, names = tokens.parts, list[int]()
    for at in range(title + 1, min(title + 3, len(tokens.starts)) if parts[2 * title + 1].istitle() else 0):
        if not parts[2 * at + 1].istitle() or parts[2 * at].strip() not in ("", "." * (not names)):
            break
        names.append(at)
    return names
