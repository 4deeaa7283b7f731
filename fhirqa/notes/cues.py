"""Finds the cues of a set of rules, in just those sentences where one may matter."""

from bisect import bisect_left
from collections import defaultdict
from functools import reduce
from operator import itemgetter, or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import numbers_of
from fhirqa.notes.rules import EVERY_STATE, NUMBER, Rule, RuleSet
from fhirqa.notes.tokens import DIGITS, PUNCTUATED, SYMBOL, Tokens

_SYMBOL_OVERHANG = 2  # characters past its gap: the x of a box, or the word that it must precede
_SLOTS = 1 << 17
# A word's flags are four sets of states: what the cues that may start there set, and what they concern; each for
# any mention, and then for those that only some kinds of mention see.
_WIDTH = EVERY_STATE.bit_length()
_CONCERNED = 2 * _WIDTH

_Match = tuple[int, int, bool, int, Rule]  # its start, minus its end, whether it may stand anywhere, its first word
_ORDER, _PLACE = itemgetter(0, 1, 2), itemgetter(3)


class Cue(NamedTuple):
    first: int
    last: int  # a cue of signs alone has no words: its last is the word before its first
    rule: Rule
    text: str


def _flags_of(rule: Rule) -> int:
    concerns = rule.sets | rule.ends | rule.clears or EVERY_STATE
    concerns |= rule.hides & EVERY_STATE  # a cue that hides another is needed with it
    return (rule.sets | concerns << _CONCERNED) << _WIDTH * (bool(rule.only) and "condition" not in rule.only)


def _number(word: str) -> int:
    return 1 if word[:1] == NUMBER or word[:1].isdigit() else numbers_of(word)[0] if word else 0


class CueIndex:
    """The rules, in groups by a hash of their first word or their first two. Those that share one only cost a look."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.symbols = [rule for rule in rules.rules if rule.is_symbol]
        self.anywhere = [rule for rule in rules.rules if not rule.openings and not rule.is_symbol]
        slots: dict[int, dict[int, None]] = defaultdict(dict)  # those of words after punctuation are the second half
        for number, rule in enumerate(rules.rules):
            for first, second in rule.openings:
                if not second or (first, "") not in rule.openings:
                    slot = (numbers_of(first)[0] + 3 * _number(second)) % _SLOTS
                    for own in (slot + _SLOTS,) if rule.after else (slot, slot + _SLOTS):
                        slots[own][number] = None
        groups = {group: at for at, group in enumerate(dict.fromkeys([(), *map(tuple, slots.values())]))}
        flagged = [(_flags_of(rule), rule) for rule in rules.rules]
        self.groups = [[flagged[number] for number in group] for group in groups]
        self.flags = np.array([reduce(or_, (own for own, _ in group), 0) for group in self.groups])
        self._slots = np.zeros(2 * _SLOTS, dtype=np.uint16)
        self._slots[list(slots)] = [groups[tuple(group)] for group in slots.values()]

    def groups_of(self, tokens: Tokens) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
        """For each word alone, and for it with the next."""
        numbers = tokens.alone.view(np.int64) & (_SLOTS - 1)
        half, pairs = (tokens.marks & PUNCTUATED != 0) * _SLOTS, numbers + 2
        pairs[:-1] += 3 * np.where(tokens.marks[1:] & DIGITS, 1, numbers[1:]) - 2
        return self._slots.take(numbers + half), self._slots.take((pairs & (_SLOTS - 1)) + half)


class Cues:
    """Those of one note."""

    def __init__(self, tokens: Tokens, index: CueIndex, sentence_starts: list[int]) -> None:
        self._tokens, self._index = tokens, index
        alone, paired = index.groups_of(tokens)
        flags = index.flags.take(alone) | index.flags.take(paired)
        self._places: list[int] = flags.nonzero()[0].tolist()
        self._flags, self._alone, self._paired = flags.data, alone.data, paired.data
        self._loose = sorted([*self._signs(), *self._unindexed()], key=_PLACE)
        for *_, at, rule in self._loose:  # a sign after a sentence's last word is in the gap before the next
            flags[max(at - 1, 0) : at + 1] |= rule.sets
        # For each sentence: the states that a cue in it may set for any mention, and for some kinds.
        self._may_set: list[int] = (np.bitwise_or.reduceat(flags, sentence_starts) % (1 << _CONCERNED)).tolist()

    def _signs(self) -> list[_Match]:
        tokens, matches = self._tokens, []
        for at in tokens.marked(SYMBOL) + [len(tokens.starts)] * bool(tokens.parts[-1].strip(". \n")):
            gap, end = tokens.parts[2 * at], tokens.starts[at] if at < len(tokens.starts) else len(tokens.text)
            for rule in self._index.symbols:
                if match := rule.pattern.search(tokens.text, end - len(gap), end + _SYMBOL_OVERHANG):
                    matches.append((match.start(), -match.end(), True, at, rule))
        return matches

    def _unindexed(self) -> list[_Match]:
        text, starts = self._tokens.text, self._tokens.starts
        found = ((match, rule) for rule in self._index.anywhere for match in rule.pattern.finditer(text) if match[0])
        return [(one.start(), -one.end(), True, bisect_left(starts, one.start()), rule) for one, rule in found]

    def may_set(self, sentence: int, with_kinds: bool = True) -> int:
        """The states that a cue in the sentence with this number may set. `with_kinds`: even for some kinds only."""
        states = self._may_set[sentence]
        return (states | states >> _WIDTH if with_kinds else states) & EVERY_STATE

    def within(self, start: int, end: int, states: int, with_kinds: bool = True) -> list[Cue]:
        """Those that concern the states. Of two that overlap, the earlier wins, and then the longer."""
        wanted = (states | states << _WIDTH if with_kinds else states) << _CONCERNED
        text, starts, matches = self._tokens.text, self._tokens.starts, self._matches(start, end, wanted)
        cues, kept, reached = [], list[_Match](), 0
        for match in sorted(matches, key=_ORDER) if len(matches) > 1 else matches:
            offset, minus_end, _, at, rule = match
            if offset >= reached:
                kept.clear()
            elif _is_hidden(match, kept):
                continue
            if rule.hides:
                kept.append(match)
                reached = max(reached, -minus_end)
            last = bisect_left(starts, -minus_end, at) - 1
            if (rule.sets or rule.ends or rule.clears) and (at < end or last < at):
                cues.append(Cue(at, last, rule, text[offset:-minus_end]))
        return cues

    def _matches(self, start: int, end: int, wanted: int) -> list[_Match]:
        tokens, places, flags, loose = self._tokens, self._places, self._flags, self._loose
        text, parts, starts, limit = tokens.text, tokens.parts, tokens.starts, tokens.ends[end - 1] + _SYMBOL_OVERHANG
        matches = (
            loose[bisect_left(loose, start, key=_PLACE) : bisect_left(loose, end + 1, key=_PLACE)] if loose else []
        )
        groups = self._index.groups
        for at in places[bisect_left(places, start) : bisect_left(places, end)]:
            if flags[at] & wanted:
                offset = starts[at]
                for own, rule in groups[self._alone[at]] + groups[self._paired[at]]:
                    is_placed = own & wanted and (not rule.after or rule.after.search(parts[2 * at]))
                    if is_placed and (match := rule.pattern.match(text, offset)) and match.end() <= limit:
                        matches.append((offset, -match.end(), not rule.after, at, rule))
        return matches


def _is_hidden(match: _Match, earlier: list[_Match]) -> bool:
    return any(-one[1] > match[0] and one[4].hides & match[4].concerns and one[:3] != match[:3] for one in earlier)
