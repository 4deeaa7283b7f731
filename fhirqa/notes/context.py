"""ConText: which cues and sections modify each mention."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from fhirqa.normalizer.text.wordforms import LISTS, WORD
from fhirqa.normalizer.text.words import fold
from fhirqa.notes.cues import Cue, CueIndex, Cues
from fhirqa.notes.kinds import Kinds, kinds_of_sense
from fhirqa.notes.rules import (
    CONDITIONAL,
    EVERY_MODIFIER,
    HISTORICAL,
    HYPOTHETICAL,
    NEGATED,
    OTHER_PERSON,
    PAST_IF_NEGATED,
    PLANNED,
    UNDER_PLAN,
    Rule,
)
from fhirqa.notes.sections import Section, Sections
from fhirqa.notes.sentences import sentence_starts
from fhirqa.notes.terms import Found
from fhirqa.notes.tokens import COLON, Tokens

_FARTHEST = 60  # words. Text with no punctuation would else be one sentence
_ENDED_BY_LABEL = NEGATED | HISTORICAL
_FIRST = attrgetter("first")
_Reason = tuple[int, str]  # states, and the words that gave them


class Judgement(NamedTuple):
    states: int = 0
    cues: tuple[str, ...] = ()
    relatives: tuple[str, ...] = ()


PLAIN = Judgement()


class Context:
    """One note's sentences, sections and cues. `are_given`: the targets are a user's spans, which may hold a cue."""

    def __init__(self, tokens: Tokens, index: CueIndex, are_given: bool) -> None:
        self._tokens, self._rules, self._are_given = tokens, index.rules, are_given
        self.starts = sentence_starts(tokens, index.rules)
        self._bounds = [*self.starts, len(tokens.starts)]
        self._cues = Cues(tokens, index)
        self._targets: Sequence[Found] = ()
        self._sections = Sections(tokens, index.rules, self._bounds, self._lead_in)

    def sentence(self, word: int) -> tuple[int, int]:
        """Its first word, and the word after its last."""
        at = bisect_right(self.starts, word)
        return self._bounds[at - 1], self._bounds[at]

    def outside_headings(self, found: list[Found]) -> list[Found]:
        """The heading "Allergies" tells of no allergy."""
        inside = {word for start, end in self._sections.headings.items() for word in range(start, end)}
        return [one for one in found if one.last not in inside] if inside else found

    def judge(self, targets: Sequence[Found]) -> list[tuple[Judgement, tuple[int, int]]]:
        """Each with the offsets of its sentence. The targets are in the order of the text."""
        self._targets, results, end = targets, [], 0
        for target in targets:
            if target.first >= end:
                start, end = self.sentence(target.first)
                section, offsets = self._sections.at(start), (self._tokens.starts[start], self._tokens.ends[end - 1])
                # A heading's own words, such as "history", are no cues.
                content = self._sections.headings.get(start, start)
                may_matter = section.modifiers or self._cues.may_set(content, end)
                cues = self._cues.within(content, end) if may_matter else []
            if cues or section.modifiers or target.states:
                results.append((self._judged(target, _near(cues, target), section), offsets))
            else:
                results.append((self._unprompted(target), offsets))
        return results

    def _unprompted(self, target: Found) -> Judgement:
        """A chronic disease's name, given with no words around it, was mostly cut from the list of a history."""
        is_whole = self._are_given and not target.first and target.last + 1 == self._bounds[-1]
        return Judgement(HISTORICAL) if is_whole and "chronic" in self._kinds(target).names else PLAIN

    def _lead_in(self, start: int, end: int) -> int:
        if not self._cues.may_set(start, end):
            return 0
        any_kind = Kinds(frozenset(), -1)
        reasons, cleared = self._reasons(Found(end, end, None), any_kind, self._cues.within(start, end))
        return _union(reasons) & ~cleared

    def _kinds(self, target: Found) -> Kinds:
        return kinds_of_sense(self._tokens.words(target.first, target.last), target.sense)

    def _judged(self, target: Found, cues: list[Cue], section: Section) -> Judgement:
        kinds = self._kinds(target)
        reasons, cleared = self._reasons(target, kinds, cues) if cues else ([], 0)
        if section.modifiers:
            reasons.insert(0, (section.modifiers, section.heading))
        states = _union(reasons) & kinds.states & ~cleared
        if target.states:
            reasons.append((target.states, self._tokens.words(target.first, target.last)))
            states |= target.states
        if not states:
            return PLAIN
        shown, states = _settled(states, "habit" in kinds.names, cleared)
        named = tuple([text for own, text in reasons if own & shown])
        return Judgement(states, named, self._relatives(reasons) if states & OTHER_PERSON else ())

    def _reasons(self, target: Found, kinds: Kinds, cues: list[Cue]) -> tuple[list[_Reason], int]:
        """From the cues after the target and then those before it, the nearest first; and what they clear."""
        first, last, names = target.first, target.last, kinds.names
        reasons, cleared = [], 0
        split = bisect_right(cues, first, key=_FIRST)
        # A cue inside a term is part of its name; one that begins a given span still tells.
        before = [cue for cue in cues[:split] if cue.last < first or self._begins(cue, target)]
        for side, against in ((cues[split:], "forward"), (before[::-1], "backward")):
            blocked, passed = ~kinds.states, 0
            for cue in side:
                rule = cue.rule
                if (rule.only and rule.only.isdisjoint(names)) or first < cue.first <= last:
                    continue
                if rule.direction != against and (rule.sets & ~blocked or rule.clears) and not rule.ended_by & passed:
                    low, high = (cue.last, first) if against == "backward" else (last, cue.first)
                    if high - low <= rule.words and self._reaches(rule, low, high, names, against == "backward"):
                        reasons.append((rule.sets & ~blocked, cue.text))
                        cleared |= rule.clears & ~passed
                passed |= rule.sets
                blocked |= rule.ends
        return reasons, cleared

    def _begins(self, cue: Cue, target: Found) -> bool:
        is_open = self._are_given or cue.rule.sets == HISTORICAL  # as in "former smoker"
        return is_open and cue.first == target.first and cue.last < target.last

    def _reaches(self, rule: Rule, low: int, high: int, kinds: frozenset[str], is_forward: bool) -> bool:
        """Whether nothing between two words stops the rule."""
        if rule.spares and not self._are_given and not rule.spares.isdisjoint(kinds):
            return False
        if high - low < 2 and not rule.stops_at_comma:
            return True
        gaps = "".join(self._tokens.parts[2 * low + 2 : 2 * high + 1 : 2])
        if rule.stops_at_comma and "," in gaps:
            return False
        if ":" in gaps and is_forward and rule.sets & _ENDED_BY_LABEL and self._has_label(low, high):
            return False
        return not (rule.is_for_lists or rule.targets < high - low) or self._passes_mentions(rule, low, high)

    def _passes_mentions(self, rule: Rule, low: int, high: int) -> bool:
        targets = self._targets
        between = targets[bisect_right(targets, low, key=_FIRST) : bisect_left(targets, high, key=_FIRST)]
        if not rule.is_for_lists:
            return len(between) < rule.targets
        others = set(range(low + 1, high)).difference(*(range(one.first, one.last + 1) for one in between))
        words = {self._tokens.parts[2 * at + 1].lower() for at in others}
        return words <= LISTS["listing"]

    def _has_label(self, low: int, high: int) -> bool:
        """Whether another field starts between two words, as in "no fever  Lungs: wheezes"."""
        colons = (at for at in range(low + 2, high + 1) if self._tokens.marks[at] & COLON)
        return any(self._tokens.parts[2 * at - 1].lower() not in self._rules.announcing for at in colons)

    def _relatives(self, reasons: list[_Reason]) -> tuple[str, ...]:
        """Those of the nearest cue that names any. One after the mention, as in "gout in her father", comes first."""
        named = (self._relatives_in(text) for states, text in reasons if states & OTHER_PERSON)
        return next(filter(None, named), ())

    def _relatives_in(self, cue: str) -> tuple[str, ...]:
        words, known = WORD.findall(fold(cue)), self._rules.relatives
        return tuple(
            f"{before} {known[word]}" if before in self._rules.lineages else known[word]
            for before, word in zip(["", *words], words, strict=False)
            if word in known
        )


def _near(cues: list[Cue], target: Found) -> list[Cue]:
    if not cues or (target.first - cues[0].first <= _FARTHEST and cues[-1].first - target.last <= _FARTHEST):
        return cues
    low = bisect_left(cues, target.first - _FARTHEST, key=_FIRST)
    return cues[low : bisect_right(cues, target.last + _FARTHEST, key=_FIRST)]


def _union(reasons: list[_Reason]) -> int:
    states = 0
    for own, _ in reasons:
        states |= own
    return states


def _settled(states: int, is_habit: bool, cleared: int) -> tuple[int, int]:
    """The states whose cues are worth showing, and what all come to. Only a plain plan stays PLANNED."""
    if states & NEGATED and (states & PAST_IF_NEGATED or is_habit):
        states |= HISTORICAL & ~cleared
    if states & HISTORICAL:
        states &= ~(UNDER_PLAN | PLANNED)
    shown = states & (EVERY_MODIFIER | PLANNED | UNDER_PLAN | CONDITIONAL)
    if states & (HYPOTHETICAL | CONDITIONAL | NEGATED):
        return shown, states & ~PLANNED | HYPOTHETICAL * bool(states & CONDITIONAL)
    return shown, states | (HYPOTHETICAL | PLANNED) * bool(states & (PLANNED | UNDER_PLAN))
