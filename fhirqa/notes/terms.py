"""Finds the longest terms of some vocabularies in a note."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import LISTS, singular
from fhirqa.normalizer.vocabulary.compiled import LONGEST_TERM, Domain, Sense, Vocabulary
from fhirqa.notes import tokens as marks
from fhirqa.notes.drugs import chosen_sense, dosed_words
from fhirqa.notes.tokens import Tokens, domain_by_ending

_LENGTHS = np.arange(1, LONGEST_TERM + 1)[:, None]


class Found(NamedTuple):
    """From one word to another, both included."""

    first: int
    last: int
    sense: Sense


class TermFinder:
    """Of vocabularies that share a name, the earlier is believed."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        self._vocabularies = [one for one in vocabularies if len(one)]
        self._is_open = any(one.is_default for one in vocabularies)
        self.named = lru_cache(1 << 17)(self._named)

    def _named(self, phrase: str) -> tuple[Sense, ...]:
        return next(filter(None, (one.named(phrase) for one in self._vocabularies)), ())

    def find(self, tokens: Tokens, sentence_starts: list[int]) -> list[Found]:
        parts, taken, found = tokens.parts, bytearray(len(tokens.marks) + 1), []
        acronyms = []
        for _, first, last, is_gapped in sorted(self._candidates(tokens, sentence_starts)):
            if taken.find(1, first, last + 1) >= 0:
                continue
            if first == last:
                phrase = parts[2 * first + 1]
                if phrase.isupper() and _is_no_acronym(parts, first):
                    continue
            else:
                words = parts[2 * first + 1 : 2 * last + 2 : 2]
                phrase = " ".join(
                    [one for one in words if one.lower() not in LISTS["passable"]] if is_gapped else words
                )
            if senses := self.named(phrase):
                taken[first : last + 1] = b"\1" * (last + 1 - first)
                if len(senses) > 1 and first == last and phrase.isupper():
                    acronyms.append((first, senses))
                else:
                    sense = chosen_sense(tokens, first, last, senses) if len(senses) > 1 else senses[0]
                    found.append(Found(first, last, sense))
        # An acronym with several meanings has the one that the note spells out.
        spelled = {one.sense.code for one in found} if acronyms else ()
        found += [Found(at, at, min(senses, key=lambda one: one.code not in spelled)) for at, senses in acronyms]
        if joints := set(tokens.marked(marks.JOINING)):
            for first, last, _ in [one for one in found if one.first < one.last]:
                if first - 1 in joints:
                    found += self._sharing_its_end(tokens, first, last, taken)
                if last + 1 in joints:
                    found += self._sharing_its_start(tokens, first, last, taken)
        if self._is_open:
            untaken = [at for at in tokens.marked(marks.CLINICAL_ENDING) if not taken[at]]
            found += [Found(at, at, _by_ending(parts[2 * at + 1])) for at in untaken]
            dosed = dosed_words(tokens, lambda at: not taken[at] and at not in sentence_starts)
            found += [
                Found(at, at, _uncoded(parts[2 * at + 1].lower(), Domain.DRUG)) for at in dosed if at not in untaken
            ]
        if heads := {at - 1 for at in tokens.marked(marks.HEAD) if parts[2 * at] in (" ", "-")}:
            return [one for one in found if one.last not in heads or one.sense.domain is not Domain.CONDITION]
        return found

    def _candidates(self, tokens: Tokens, sentence_starts: list[int]) -> list[tuple[int, int, int, bool]]:
        """Runs of words that add up to a name: minus their length, first and last word, and if sides are passed."""
        own = tokens.marks
        breaks = (own & marks.BREAK != 0) & (own & (marks.COMMA | marks.AFTER_COMMA) != marks.COMMA | marks.AFTER_COMMA)
        breaks[sentence_starts] = True
        clause = breaks.cumsum()
        is_content = own & marks.STOP == 0
        is_content[1:] |= (own[1:] & marks.LETTER != 0) & (own[:-1] & marks.TAKES_LETTER != 0)
        places = is_content.nonzero()[0]
        found = [(*run, False) for run in self._runs(tokens, places, clause)]
        sides = (own[places] & marks.PASSABLE).nonzero()[0]
        if len(sides):
            near = np.zeros(len(places), dtype=np.bool_)
            near[(sides + np.arange(-3, 4)[:, None]).clip(0, len(places) - 1)] = True
            # A run may pass a side, but not the words that are left out for being far from one.
            apart = clause.copy()
            apart[places] += (~near).cumsum()
            near[sides] = False
            found += [(*run, True) for run in self._runs(tokens, places[near], apart) if run[0] < -1]
        return found

    def _runs(self, tokens: Tokens, places: NDArray[np.intp], clause: NDArray[np.intp]) -> list[tuple[int, int, int]]:
        count = len(places)
        sums = np.zeros(count + LONGEST_TERM, dtype=np.uint64)
        tokens.among[places].cumsum(out=sums[1 : count + 1])
        keys = sums[np.arange(count) + _LENGTHS] - sums[:count]
        keys[0] = tokens.alone[places]
        runs: list[tuple[int, int, int]] = []
        for vocabulary in self._vocabularies if count else ():
            extra, start = np.divmod(vocabulary.having(keys.ravel()), count)
            first, last = places[start], places.take(start + extra, mode="clip")
            fits = (start + extra < count) & (clause[first] == clause[last])
            runs += zip((-1 - extra[fits]).tolist(), first[fits].tolist(), last[fits].tolist(), strict=True)
        return runs

    def _sharing_its_end(self, tokens: Tokens, first: int, last: int, taken: bytearray) -> list[Found]:
        """The "breast" of "breast and ovarian cancer", and the words listed before it."""
        rest, at, found = tokens.parts[2 * first + 3 : 2 * last + 2 : 2], first - 2, []
        at -= bool(tokens.marks[at] & marks.JOINING)  # "and/or"
        while at >= 0 and not taken[at] and (senses := self.named(" ".join([tokens.parts[2 * at + 1], *rest]))):
            if tokens.marks[at] & marks.STOP or tokens.marks[at + 1] & (marks.FULL_STOP | marks.COLON):
                break
            taken[at] = 1
            found.append(Found(at, at, senses[0]))
            at = at - 1 if tokens.marks[at] & marks.COMMA else -1
        return found

    def _sharing_its_start(self, tokens: Tokens, first: int, last: int, taken: bytearray) -> list[Found]:
        """The "C" of "hepatitis B and C", and the "ovary" of "cancer of the breast and ovary"."""
        parts, at = tokens.parts, last + 2
        if at >= len(tokens.marks) or taken[at] or parts[2 * at] != " " or parts[2 * at - 2] != " ":
            return []
        is_letter = len(parts[2 * last + 1]) <= 2 and len(parts[2 * at + 1]) <= 2 and parts[2 * at + 1].isupper()
        # In "cancer of the breast and lung function is normal", the lung has no cancer.
        is_place = tokens.marks[last - 1] & marks.STOP and parts[2 * at + 2].startswith((".", ",", ";", ")"))
        if not (is_letter or is_place):
            return []
        senses = self.named(" ".join([*parts[2 * first + 1 : 2 * last : 2], parts[2 * at + 1]]))
        taken[at] = bool(senses)
        return [Found(at, at, sense) for sense in senses[:1]]


def _is_no_acronym(parts: list[str], at: int) -> bool:
    """Whether a word in capitals is only shouted, as in "ALL QUESTIONS ANSWERED", or half of one, as in "RT-PCR"."""
    own = parts[2 * at + 1]
    joints = "-" * (len(own) == 2) + " " * (own.lower() in LISTS["everyday"])
    before, after = parts[max(2 * at - 1, 0) : 2 * at + 1], parts[2 * at + 2 : 2 * at + 4]
    neighbours = [pair for pair in (before, after[::-1]) if len(pair) == 2]
    return any(len(word) > 1 and word.isupper() and gap in joints for word, gap in neighbours)


@lru_cache(maxsize=1 << 14)
def _by_ending(word: str) -> Sense:
    return _uncoded(singular(word), Domain(domain_by_ending(word) or ""))


def _uncoded(name: str, domain: Domain) -> Sense:
    return Sense("text", name, domain, (name,))
