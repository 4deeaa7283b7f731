"""ConText: which cues and sections modify each mention."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from fhirqa.normalizer.text.wordforms import LISTS, WORD
from fhirqa.normalizer.text.words import fold
from fhirqa.notes.cues import Cue, CueIndex, Cues
from fhirqa.notes.kinds import Kinds, kinds_of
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
from fhirqa.notes.sections import NO_SECTION, Section, Sections
from fhirqa.notes.sentences import sentence_starts
from fhirqa.notes.terms import Found
from fhirqa.notes.tokens import COLON, Tokens

_FARTHEST = 60  # words. Text with no punctuation would else be one sentence
_ENDED_BY_LABEL = NEGATED | HISTORICAL
_FIRST = attrgetter("first")
_ANY_KIND = Kinds(frozenset(), -1, is_special=False)
_Reason = tuple[int, str]  # states, and the words that gave them


class Judgement(NamedTuple):
    states: int = 0
    cues: tuple[str, ...] = ()
    relatives: tuple[str, ...] = ()


PLAIN = Judgement()


class Context:
    """One note's sentences, sections and cues."""

    def __init__(self, tokens: Tokens, index: CueIndex) -> None:
        self._tokens, self._rules, self._are_given = tokens, index.rules, False
        self.starts = sentence_starts(tokens, index.rules)
        self._bounds = [*self.starts, len(tokens.starts)]
        self._cues = Cues(tokens, index, self.starts)
        self._targets: Sequence[Found] = ()
        self._firsts: list[int] = []
        self._sections = Sections(tokens, index.rules, self._bounds, self._lead_in)

    def sentence(self, word: int) -> tuple[int, int]:
        """Its first word, and the word after its last."""
        at = bisect_right(self.starts, word)
        return self._bounds[at - 1], self._bounds[at]

    def outside_headings(self, found: list[Found]) -> list[Found]:
        """The heading "Allergies" tells of no allergy."""
        inside = {word for start, end in self._sections.headings.items() for word in range(start, end)}
        return [one for one in found if one.last not in inside] if inside else found

    def judge(self, targets: Sequence[Found], are_given: bool = False) -> list[tuple[Judgement, tuple[int, int]]]:
        """Each with the offsets of its sentence. The targets are in the order of the text.

        `are_given`: they are a user's spans, which may hold a cue.
        """
        self._targets, self._firsts, self._are_given = targets, [one.first for one in targets], are_given
        results, low = list[tuple[Judgement, tuple[int, int]]](), 0
        while low < len(targets):
            sentence = bisect_right(self.starts, self._firsts[low]) - 1
            start, end = self._bounds[sentence : sentence + 2]
            own, section = targets[low : (low := bisect_left(self._firsts, end, low))], self._sections.at(start)
            offsets = self._tokens.starts[start], self._tokens.ends[end - 1]
            if section.modifiers or self._cues.may_set(sentence):
                results += [(one, offsets) for one in self._judge_sentence(own, sentence, section)]
            else:
                results += [(self._alone(one) if one.states or self._are_given else PLAIN, offsets) for one in own]
        return results

    def _judge_sentence(self, targets: Sequence[Found], sentence: int, section: Section) -> list[Judgement]:
        kinds, possible, with_kinds = [self._kinds(one) for one in targets], 0, False
        for one in kinds:
            possible |= one.states
            with_kinds |= one.is_special
        start, end = self._bounds[sentence : sentence + 2]
        states = (section.modifiers | self._cues.may_set(sentence, with_kinds)) & possible
        states |= PAST_IF_NEGATED * bool(states & NEGATED and with_kinds)
        # A heading's own words, such as "history", are no cues.
        cues = self._cues.within(self._sections.headings.get(start, start), end, states, with_kinds) if states else []
        is_long = end - start > _FARTHEST
        return [
            self._judged(target, own, _near(cues, target) if is_long else cues, section)
            for target, own in zip(targets, kinds, strict=True)
        ]

    def _alone(self, target: Found) -> Judgement:
        """A chronic disease's name, given with no words around it, was mostly cut from the list of a history."""
        kinds, is_whole = self._kinds(target), not target.first and target.last + 1 == self._bounds[-1]
        if self._are_given and is_whole and "chronic" in kinds.names:
            return Judgement(HISTORICAL)
        return self._judged(target, kinds, [], NO_SECTION)

    def _lead_in(self, start: int, end: int) -> int:
        if not (states := self._cues.may_set(bisect_left(self.starts, start), with_kinds=False)):
            return 0
        return self._reasons(Found(end, end, None), _ANY_KIND, self._cues.within(start, end, states), [], 0)

    def _kinds(self, target: Found) -> Kinds:
        first, last, sense = target[:3]
        written = self._tokens.text[self._tokens.starts[first] : self._tokens.ends[last]]
        return kinds_of(written, sense.names[0], sense.domain) if sense else kinds_of(written, "", None)

    def _judged(self, target: Found, kinds: Kinds, cues: list[Cue], section: Section) -> Judgement:
        if not (cues or section.modifiers & kinds.states & ~PAST_IF_NEGATED or target.states):
            return PLAIN
        reasons = [(section.modifiers, section.heading)] if section.modifiers else []
        states = (section.modifiers | PAST_IF_NEGATED * ("habit" in kinds.names)) & kinds.states
        states = self._reasons(target, kinds, cues, reasons, states) if cues else states
        if target.states:
            reasons.append((target.states, self._tokens.words(target.first, target.last)))
            states |= target.states
        if not states & ~PAST_IF_NEGATED:
            return PLAIN
        shown, states = _settled(states)
        named = tuple({text: None for own, text in reasons if own & shown})
        return Judgement(states, named, self._relatives(reasons) if states & OTHER_PERSON else ())

    def _reasons(self, target: Found, kinds: Kinds, cues: list[Cue], reasons: list[_Reason], states: int) -> int:
        """The states after the cues have had their say. `reasons` gains those after the target, the nearest first."""
        first, last, names, cleared = target.first, target.last, kinds.names, 0
        split = bisect_right(cues, first, key=_FIRST)
        for side, against in ((cues[split:], "forward"), (cues[:split][::-1], "backward")):
            blocked, passed = ~kinds.states, 0
            for cue in side:
                rule = cue.rule
                # A cue inside a term is part of its name.
                is_inside = cue.last >= first and cue.first <= last and not self._begins(cue, target)
                if is_inside or (rule.only and rule.only.isdisjoint(names)):
                    continue
                if rule.direction != against and (rule.sets & ~blocked or rule.clears) and not rule.ended_by & passed:
                    low, high = (cue.last, first) if against == "backward" else (last, cue.first)
                    if high - low <= rule.words and self._reaches(rule, low, high, names, against == "backward"):
                        reasons.append((rule.sets & ~blocked, cue.text))
                        states |= rule.sets & ~blocked
                        cleared |= rule.clears & ~passed
                passed |= rule.sets
                blocked |= rule.ends
        return states & ~cleared

    def _begins(self, cue: Cue, target: Found) -> bool:
        """A cue that begins a given span still tells."""
        is_open = self._are_given or cue.rule.sets == HISTORICAL  # as in "former smoker"
        return is_open and cue.first == target.first and cue.last < target.last

    def _reaches(self, rule: Rule, low: int, high: int, kinds: frozenset[str], is_forward: bool) -> bool:
        """Whether nothing between two words stops the rule."""
        if rule.spares and not self._are_given and not rule.spares.isdisjoint(kinds):
            return False
        gaps = "".join(self._tokens.parts[2 * low + 2 : 2 * high + 1 : 2])
        if rule.stops_at_comma and "," in gaps:
            return False
        if ":" in gaps and is_forward and rule.sets & _ENDED_BY_LABEL and self._has_label(low, high):
            return False
        return not (rule.is_for_lists or rule.targets < high - low) or self._passes_mentions(rule, low, high)

    def _passes_mentions(self, rule: Rule, low: int, high: int) -> bool:
        between = self._targets[bisect_right(self._firsts, low) : bisect_left(self._firsts, high)]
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
    low = bisect_left(cues, target.first - _FARTHEST, key=_FIRST)
    return cues[low : bisect_right(cues, target.last + _FARTHEST, key=_FIRST)]


@cache
def _settled(states: int) -> tuple[int, int]:
    """The states whose cues are worth showing, and what all come to. Only a plain plan stays PLANNED."""
    if states & NEGATED and states & PAST_IF_NEGATED:
        states |= HISTORICAL
    if states & HISTORICAL:
        states &= ~(UNDER_PLAN | PLANNED)
    shown = states & (EVERY_MODIFIER | PLANNED | UNDER_PLAN | CONDITIONAL)
    if states & (HYPOTHETICAL | CONDITIONAL | NEGATED):
        return shown, states & ~PLANNED | HYPOTHETICAL * bool(states & CONDITIONAL)
    return shown, states | (HYPOTHETICAL | PLANNED) * bool(states & (PLANNED | UNDER_PLAN))
