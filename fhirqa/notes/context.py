"""ConText: which cues and sections modify each mention."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fhirqa.normalizer.text.words import fold
from fhirqa.notes.rules import HISTORICAL, NEGATED, PAST_IF_NEGATED, Rule, RuleSet
from fhirqa.notes.structure import Sections, sentence_starts
from fhirqa.notes.tokens import COLON, SYMBOL, Tokens

Target = tuple[int, int, str | None]  # first word, last word and domain

_SYMBOL_OVERHANG = 2  # characters past its gap: the x of a box, or the word that it must precede
_FARTHEST = 60  # words. Text with no punctuation would else be one sentence
_ENDED_BY_LABEL = NEGATED | HISTORICAL


class Cue(NamedTuple):
    first: int
    last: int  # a cue of signs alone has no words: its last is the word before its first
    rule: Rule
    text: str


class CueFinder:
    """`mark` is the lexer's bit for the words that may start a cue."""

    def __init__(self, rules: RuleSet, mark: int) -> None:
        self.rules, self.mark = rules, mark
        self.index: dict[str, dict[str, list[Rule]]] = {}  # by first word and second, where "" is any
        for rule in rules.rules:
            for first, second in sorted(rule.openings):
                if not second or (first, "") not in rule.openings:
                    self.index.setdefault(first, {"": []}).setdefault(second, []).append(rule)
        self._symbols = [rule for rule in rules.rules if rule.is_symbol]
        self._anywhere = [rule for rule in rules.rules if not rule.openings and not rule.is_symbol]
        self._starting = lru_cache(1 << 16)(self._rules_starting)

    def _rules_starting(self, first: str, second: str) -> list[Rule]:
        by_second = self.index[fold(first)]
        return by_second[""] + (by_second.get(fold(second), []) if second else [])

    def _matches(self, tokens: Tokens, is_wanted: bytearray) -> list[tuple[int, int, bool, int, Rule]]:
        """Each one's start, minus its end, whether it may stand anywhere, its first word and its rule."""
        text, parts, matches = tokens.text, [*tokens.parts, ""], []
        places = (tokens.marks & self.mark).astype(bool) & np.frombuffer(is_wanted, dtype=np.bool_)
        for at, offset in zip(places.nonzero()[0].tolist(), tokens.starts[places].tolist(), strict=True):
            for rule in self._starting(parts[2 * at + 1], parts[2 * at + 3]):
                if (not rule.after or rule.after.search(parts[2 * at])) and (match := rule.pattern.match(text, offset)):
                    matches.append((offset, -match.end(), not rule.after, at, rule))
        for at in (*tokens.marked(SYMBOL), len(is_wanted)):
            end = int(tokens.starts[at]) if at < len(is_wanted) else len(text)
            for rule in self._symbols:
                if match := rule.pattern.search(text, end - len(parts[2 * at]), end + _SYMBOL_OVERHANG):
                    matches.append((match.start(), -match.end(), True, at, rule))
        for rule in self._anywhere:
            found = (match for match in rule.pattern.finditer(text) if match[0])
            matches += [(m.start(), -m.end(), True, int(tokens.starts.searchsorted(m.start())), rule) for m in found]
        return matches

    def find(self, tokens: Tokens, is_wanted: bytearray) -> list[Cue]:
        """The cues that start at wanted words. Of two that overlap the earlier wins, and then the longer."""
        text, matches = tokens.text, self._matches(tokens, is_wanted)
        matches.sort(key=lambda match: match[:3])
        after = tokens.starts.searchsorted([-match[1] for match in matches]).tolist()
        cues, reached, kept = [], 0, (0, 0, False)
        for (start, minus_end, is_general, at, rule), following in zip(matches, after, strict=True):
            if start >= reached or (start, minus_end, is_general) == kept:
                cues.append(Cue(at, following - 1, rule, text[start:-minus_end]))
                reached, kept = -minus_end, (start, minus_end, is_general)
        return [cue for cue in cues if cue.rule.sets or cue.rule.ends or cue.rule.clears]


class Context:
    """One note's sentences, sections and cues."""

    def __init__(self, tokens: Tokens, finder: CueFinder) -> None:
        self._tokens, self._finder = tokens, finder
        self.starts = sentence_starts(tokens, finder.rules)
        self._bounds = [*self.starts, len(tokens.marks)]
        self._colons = tokens.marked(COLON)
        self._cues: list[Cue] = []
        self._firsts: list[int] = []
        self._targets: list[int] = []

    def sentence(self, word: int) -> tuple[int, int]:
        """Its first word, and the word after its last."""
        at = bisect_right(self.starts, word)
        return self._bounds[at - 1], self._bounds[at]

    def is_heading(self, first: int, last: int) -> bool:
        """ "Allergies" tells of no allergy, before a colon or alone on its line."""
        parts, (start, end) = self._tokens.parts, self.sentence(first)
        colon = self._colons[at] if (at := bisect_right(self._colons, last)) < len(self._colons) else end + 1
        if ":" in parts[2 * end]:
            colon = min(colon, end)
        is_line = not parts[2 * end].startswith(".") and (not start or "\n" in parts[2 * start])
        after = min(colon, end)
        return (
            (colon <= end or is_line)
            and after - start < 8
            and self._words(start, after - 1) in self._finder.rules.sections
        )

    def _words(self, first: int, last: int) -> str:
        return fold(" ".join(self._tokens.parts[2 * first + 1 : 2 * last + 2 : 2]))

    def modifiers(
        self, targets: Sequence[Target], sentences: Sequence[tuple[int, int]]
    ) -> list[tuple[int, tuple[str, ...]]]:
        """For each target in its sentence, its modifiers as bits and the cues that gave them."""
        is_wanted = bytearray(self._bounds[-1])
        lead_ins = [self.sentence(start - 1) for start in set(self._colons).intersection(self.starts) if start]
        for start, end in {*sentences, *lead_ins}:
            is_wanted[start:end] = b"\1" * (end - start)
        self._cues = self._finder.find(self._tokens, is_wanted)
        self._firsts = [cue.first for cue in self._cues]
        self._targets = sorted(first for first, _, _ in targets)
        sections = Sections(self._tokens, self._finder.rules, self.starts, self._lead_in)
        results = []
        for target, (start, end) in zip(targets, sentences, strict=True):
            bits, heading = sections.at(target[0])
            # A heading's own words, such as "history", are no cues.
            low = bisect_left(self._firsts, max(sections.headings.get(start, start), target[0] - _FARTHEST))
            high = bisect_right(self._firsts, min(end, target[1] + _FARTHEST), low)
            if low < high:
                results.append(self._judged(target, self._cues[low:high], end, bits, heading))
            else:
                results.append((bits, (heading,)) if bits & ~PAST_IF_NEGATED else (0, ()))
        return results

    def _lead_in(self, end: int) -> int:
        low = bisect_left(self._firsts, self.sentence(end - 1)[0])
        cues = self._cues[low : bisect_left(self._firsts, end, low)]
        return self._judged((end, end, None), cues, end, 0, "")[0]

    def _judged(
        self, target: Target, cues: list[Cue], end: int, bits: int, heading: str
    ) -> tuple[int, tuple[str, ...]]:
        first, last, domain = target
        parts, cleared = self._tokens.parts, 0
        reasons = [(bits, heading)]
        if not bits and not any(cue.rule.sets for cue in cues):
            return 0, ()
        # A cue inside a term is part of its name; one that begins a given span still tells.
        before = [
            cue for cue in cues if cue.last < first or (domain is None and cue.first == first and cue.last < last)
        ]
        after = [cue for cue in cues if cue.first > last and (cue.first < end or cue.last < cue.first)]
        for side, against in ((before[::-1], "backward"), (after, "forward")):
            blocked = passed = 0
            for cue in side:
                rule = cue.rule
                if rule.direction != against and (rule.sets & ~blocked or rule.clears) and not rule.ended_by & passed:
                    low, high = (cue.last, first) if against == "backward" else (last, cue.first)
                    if (
                        high - low <= rule.words
                        and domain not in rule.spares
                        and bisect_left(self._targets, high) - bisect_right(self._targets, low) < rule.targets
                        and not (rule.stops_at_comma and _has_comma(parts, low, high))
                        and not (rule.sets & _ENDED_BY_LABEL and against == "backward" and self._has_label(low, high))
                    ):
                        reasons.append((rule.sets & ~blocked, cue.text))
                        cleared |= rule.clears & ~passed
                passed |= rule.sets
                blocked |= rule.ends
        bits = 0
        for own, _ in reasons:
            bits |= own & ~cleared
        if bits & NEGATED and (bits & PAST_IF_NEGATED or self._words(first, last) in self._finder.rules.habits):
            bits |= HISTORICAL & ~cleared
        bits &= ~PAST_IF_NEGATED
        return bits, tuple(text for own, text in reasons if own & bits)

    def _has_label(self, low: int, high: int) -> bool:
        """Whether another field starts between two words, as in "no fever  Lungs: wheezes"."""
        colons = self._colons[bisect_right(self._colons, low + 1) : bisect_right(self._colons, high)]
        return any(self._tokens.parts[2 * at - 1].lower() not in self._finder.rules.announcing for at in colons)


def _has_comma(parts: list[str], low: int, high: int) -> bool:
    return "," in "".join(parts[2 * low + 2 : 2 * high + 1 : 2])
