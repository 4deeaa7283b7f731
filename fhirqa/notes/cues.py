"""Finds the cues of a set of rules, in just those sentences where one may matter."""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import numbers_of
from fhirqa.normalizer.text.words import fold
from fhirqa.notes.rules import Rule, RuleSet
from fhirqa.notes.tokens import PUNCTUATED, SYMBOL, Tokens

_SYMBOL_OVERHANG = 2  # characters past its gap: the x of a box, or the word that it must precede
_SLOTS = 1 << 18
# What a word may start: any cue, and one that sets a modifier. Two bits higher: only after punctuation.
_STARTS, _SETS = 1, 2

_Match = tuple[int, int, bool, int, Rule]  # its start, minus its end, whether it may stand anywhere, its first word
_ORDER = itemgetter(0, 1, 2)


class Cue(NamedTuple):
    first: int
    last: int  # a cue of signs alone has no words: its last is the word before its first
    rule: Rule
    text: str


class CueIndex:
    """The rules by their first two words."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.symbols = [rule for rule in rules.rules if rule.is_symbol]
        self.anywhere = [rule for rule in rules.rules if not rule.openings and not rule.is_symbol]
        self.starting = lru_cache(1 << 16)(self._starting)
        self._by_opening: dict[tuple[str, str], list[Rule]] = defaultdict(list)  # a second word of "" is any
        flags = bytearray(_SLOTS)
        for rule in rules.rules:
            own = (_STARTS | _SETS * bool(rule.sets)) << 2 * bool(rule.after)
            for first, second in rule.openings:
                if not second or (first, "") not in rule.openings:
                    self._by_opening[first, second].append(rule)
                    flags[(numbers_of(first)[0] + (3 * numbers_of(second)[0] if second else 0)) % _SLOTS] |= own
        self._flags = np.frombuffer(flags, dtype=np.uint8)

    def _starting(self, first: str, second: str) -> list[Rule]:
        openings = dict.fromkeys([(fold(first), ""), (fold(first), fold(second))])
        return [rule for opening in openings for rule in self._by_opening.get(opening, ())]

    def flags(self, tokens: Tokens) -> NDArray[np.uint8]:
        """For each word, what it may start. Words that share a slot only cost a look."""
        numbers = tokens.alone.view(np.int64) & (_SLOTS - 1)
        flags: NDArray[np.uint8] = self._flags[numbers]
        flags[:-1] |= self._flags[(numbers[:-1] + 3 * numbers[1:]) & (_SLOTS - 1)]
        flags |= (flags >> 2) * (tokens.marks & PUNCTUATED != 0)
        return flags


class Cues:
    """Those of one note."""

    def __init__(self, tokens: Tokens, index: CueIndex) -> None:
        self._tokens, self._index, flags = tokens, index, index.flags(tokens)
        self._loose = sorted([*self._signs(), *self._unindexed()], key=itemgetter(3))
        self._loose_places = [match[3] for match in self._loose]
        self._places: list[int] = (flags & _STARTS).nonzero()[0].tolist()
        self._setting: list[int] = [*(flags & _SETS).nonzero()[0].tolist(), 1 << 40]
        if self._loose:
            # A sign after a sentence's last word is in the gap before the next.
            self._setting = sorted({*self._setting, *self._loose_places, *(at - 1 for at in self._loose_places)})

    def _signs(self) -> list[_Match]:
        tokens, matches = self._tokens, []
        for at in (*tokens.marked(SYMBOL), len(tokens.starts)):
            gap, end = tokens.parts[2 * at], tokens.starts[at] if at < len(tokens.starts) else len(tokens.text)
            for rule in self._index.symbols:
                if match := rule.pattern.search(tokens.text, end - len(gap), end + _SYMBOL_OVERHANG):
                    matches.append((match.start(), -match.end(), True, at, rule))
        return matches

    def _unindexed(self) -> list[_Match]:
        text, starts = self._tokens.text, self._tokens.starts
        found = ((match, rule) for rule in self._index.anywhere for match in rule.pattern.finditer(text) if match[0])
        return [(one.start(), -one.end(), True, bisect_left(starts, one.start()), rule) for one, rule in found]

    def may_set(self, start: int, end: int) -> bool:
        """Whether a cue among these words may set a modifier."""
        return self._setting[bisect_left(self._setting, start)] < end

    def within(self, start: int, end: int) -> list[Cue]:
        """Of two that overlap, the earlier wins, and then the longer."""
        text, starts, matches = self._tokens.text, self._tokens.starts, self._matches(start, end)
        matches.sort(key=_ORDER)
        cues, kept, reached = [], list[_Match](), 0
        for match in matches:
            offset, minus_end, _, at, rule = match
            if offset >= reached:
                kept.clear()
            elif any(-one[1] > offset and one[4].hides & rule.concerns and one[:3] != match[:3] for one in kept):
                continue
            if rule.hides:
                kept.append(match)
                reached = max(reached, -minus_end)
            last = bisect_left(starts, -minus_end, at) - 1
            if (rule.sets or rule.ends or rule.clears) and (at < end or last < at):
                cues.append(Cue(at, last, rule, text[offset:-minus_end]))
        return cues

    def _matches(self, start: int, end: int) -> list[_Match]:
        text, parts, starts, places = self._tokens.text, self._tokens.parts, self._tokens.starts, self._places
        matches = self._loose[bisect_left(self._loose_places, start) : bisect_left(self._loose_places, end + 1)]
        starting, limit = self._index.starting, self._tokens.ends[end - 1] + _SYMBOL_OVERHANG
        for at in places[bisect_left(places, start) : bisect_left(places, end)]:
            for rule in starting(parts[2 * at + 1], parts[2 * at + 3] if at + 1 < end else ""):
                is_placed = not rule.after or rule.after.search(parts[2 * at])
                if is_placed and (match := rule.pattern.match(text, starts[at])) and match.end() <= limit:
                    matches.append((starts[at], -match.end(), not rule.after, at, rule))
        return matches
