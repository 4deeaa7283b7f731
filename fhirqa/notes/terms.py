"""Finds the longest terms of some vocabularies in a note."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import LISTS, WORD, singular
from fhirqa.normalizer.vocabulary.compiled import LONGEST_TERM, Domain, Sense, Vocabulary
from fhirqa.notes import tokens as marks
from fhirqa.notes.senses import dosed_words, drug_and_test, is_drug, uncoded
from fhirqa.notes.tokens import Tokens, domain_by_ending

_AROUND_A_SIDE = np.arange(-3, 4)[:, None]
_Run = tuple[int, int, int, bool]  # minus its number of words, its first and last, and whether it passes a side


class Found(NamedTuple):
    """From one word to another, both included."""

    first: int
    last: int
    sense: Sense | None  # None for a given span that names no concept
    states: int = 0  # those that its own words give it, as "afebrile" is negated
    needs: int = 0  # the state without which it is no mention, as "peanuts" must be an allergen


class TermFinder:
    """Of vocabularies that share a name, the earlier is believed."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        self._vocabularies = [one for one in vocabularies if len(one)]
        self.has_default = any(one.is_default for one in vocabularies)
        self.named = lru_cache(1 << 17)(self._named)
        self._meanings = lru_cache(1 << 17)(lambda phrase: (own := self.named(phrase), drug_and_test(own)))

    def _named(self, phrase: str) -> tuple[Sense, ...]:
        for one in self._vocabularies:
            if senses := tuple(
                sense for sense in one.named(phrase) if not (one.is_default and _is_verb(phrase, sense))
            ):
                return senses
        return ()

    def is_users(self, phrase: str) -> bool:
        """Whether a vocabulary other than the default has the name."""
        return any(one.named(phrase) for one in self._vocabularies if not one.is_default)

    def find(self, tokens: Tokens, sentence_starts: list[int]) -> list[Found]:
        taken = bytearray(len(tokens.starts) + 1)
        found = self._longest(tokens, self._candidates(tokens, sentence_starts), taken)
        if joints := set(tokens.marked(marks.JOINING)):
            for first, last, *_ in [one for one in found if one.first < one.last]:
                if first - 1 in joints:
                    found += self._sharing_its_end(tokens, first, last, taken)
                if last + 1 in joints:
                    found += self._sharing_its_start(tokens, first, last, taken)
        if self.has_default:
            found += _unlisted(tokens, sentence_starts, taken)
        return found

    def _longest(self, tokens: Tokens, runs: list[_Run], taken: bytearray) -> list[Found]:
        parts, found, acronyms = tokens.parts, [], []
        for _, first, last, is_gapped in runs:
            if taken[first] or taken[last] or (last - first > 1 and taken.find(1, first, last) >= 0):
                continue
            phrase = parts[2 * first + 1] if first == last else _phrase(parts, first, last, is_gapped)
            senses, rivals = self._meanings(phrase)
            is_acronym = first == last and phrase.isupper()
            if not senses or (is_acronym and _is_no_acronym(parts, first)):
                continue
            taken[first : last + 1] = b"\1" * (last + 1 - first)
            if is_acronym and len(senses) > 1:
                acronyms.append((first, senses))
            elif rivals and (is_taken := is_drug(tokens, first, last)) is not None:
                found.append(Found(first, last, rivals[not is_taken]))
            else:
                found.append(Found(first, last, senses[0]))
        # An acronym with several meanings has the one that the note spells out.
        spelled = {one.sense.code for one in found if one.sense} if acronyms else ()
        return found + [Found(at, at, min(senses, key=lambda one: one.code not in spelled)) for at, senses in acronyms]

    def _candidates(self, tokens: Tokens, sentence_starts: list[int]) -> list[_Run]:
        """Runs of words that add up to a name, the longest first."""
        own = tokens.marks
        breaks = (own & marks.BREAK != 0) & (own & (marks.COMMA | marks.AFTER_COMMA) != marks.COMMA | marks.AFTER_COMMA)
        breaks[sentence_starts] = True
        is_content = own & marks.STOP == 0
        is_content[1:] |= (own[1:] & marks.LETTER != 0) & (own[:-1] & marks.TAKES_LETTER != 0)
        places = is_content.nonzero()[0]
        count, clause = len(places), breaks.cumsum()[places]
        if tokens.present & marks.PASSABLE:
            places, clause = _with_sides_passed(places, clause, (own[places] & marks.PASSABLE).nonzero()[0])
        starts, ends = _spans_within(clause)
        sums = np.zeros(len(places) + 1, dtype=np.uint64)
        tokens.among[places].cumsum(out=sums[1:])
        keys = np.concatenate([tokens.alone[places[:count]], sums[ends + 1] - sums[starts]])
        starts, ends = (np.concatenate([np.arange(count), one]) for one in (starts, ends))
        runs: list[_Run] = []
        for vocabulary in self._vocabularies:
            first, last = starts[hits := vocabulary.having(keys)], ends[hits]
            columns = first - last, places[first], places[last], first >= count
            runs += zip(*[column.tolist() for column in columns], strict=True)
        return sorted(runs)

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
        """The "C" of "hepatitis B and C", the "loss" of "weight gain or loss", and "cancer of the breast and ovary"."""
        parts, at = tokens.parts, last + 2
        if at >= len(tokens.marks) or taken[at] or parts[2 * at] != " " or parts[2 * at - 2] != " ":
            return []
        is_letter = len(parts[2 * last + 1]) <= 2 and len(parts[2 * at + 1]) <= 2 and parts[2 * at + 1].isupper()
        # In "cancer of the breast and lung function is normal", the lung has no cancer.
        if not (is_letter or parts[2 * at + 2].startswith((".", ",", ";", ")"))):
            return []
        senses = self.named(" ".join([*parts[2 * first + 1 : 2 * last : 2], parts[2 * at + 1]]))
        taken[at] = bool(senses)
        return [Found(at, at, sense) for sense in senses[:1]]


def _with_sides_passed(
    places: NDArray[np.intp], clause: NDArray[np.intp], sides: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """With the words near each side once more, without it and as clauses of their own."""
    near = np.zeros(len(places), dtype=np.bool_)
    near.put(sides + _AROUND_A_SIDE, True, mode="clip")
    apart = clause + (~near).cumsum() + clause[-1] + 1
    near[sides] = False
    return np.concatenate([places, places[near]]), np.concatenate([clause, apart[near]])


def _spans_within(clause: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first and last place of every run of several words that stays within a clause and may be a term."""
    own = np.arange(len(clause))
    room = np.minimum(clause.searchsorted(clause, "right") - own, LONGEST_TERM) - 1
    starts = own.repeat(room)
    return starts, np.arange(1, len(starts) + 1) + (own + room - room.cumsum()).repeat(room)


def _phrase(parts: list[str], first: int, last: int, is_gapped: bool) -> str:
    words = parts[2 * first + 1 : 2 * last + 2 : 2]
    return " ".join([one for one in words if one.lower() not in LISTS["passable"]] if is_gapped else words)


def _is_verb(phrase: str, sense: Sense) -> bool:
    """A thing's name takes only the plural: "monitoring her blood pressure" is no monitor, and "glued" no glucose."""
    if sense.domain not in (Domain.DRUG, Domain.DEVICE) and (sense.domain is not Domain.MEASUREMENT or " " in phrase):
        return False
    names, words = " ".join((*sense.names, *sense.aliases)).lower(), WORD.findall(phrase)
    if f" {phrase.lower()} " in f" {names} ":
        return False
    known = set(map(singular, WORD.findall(f"{names} {names.replace('-', '')}")))
    odd = [word for word in map(singular, words) if word not in known]
    return any(not words[1:] or word in LISTS["determiners"] or word.endswith(("ing", "ed")) for word in odd)


def _is_no_acronym(parts: list[str], at: int) -> bool:
    """Whether a word in capitals is only shouted, as in "ALL QUESTIONS ANSWERED", or half of one, as in "RT-PCR"."""
    own = parts[2 * at + 1]
    joints = "-" * (len(own) == 2) + " " * (own.lower() in LISTS["everyday"])
    if not joints:
        return False
    before, after = parts[max(2 * at - 1, 0) : 2 * at + 1], parts[2 * at + 2 : 2 * at + 4]
    neighbours = [pair for pair in (before, after[::-1]) if len(pair) == 2]
    return any(len(word) > 1 and word.isupper() and gap in joints for word, gap in neighbours)


def _unlisted(tokens: Tokens, sentence_starts: list[int], taken: bytearray) -> Iterator[Found]:
    """Words that no vocabulary has, known by their ending or their dose."""
    for at in tokens.marked(marks.CLINICAL_ENDING):
        if not taken[at]:
            taken[at], word = 1, tokens.parts[2 * at + 1]
            yield Found(at, at, uncoded(singular(word), Domain(domain_by_ending(word) or "")))
    for at in dosed_words(tokens, lambda at: not taken[at] and at not in sentence_starts):
        yield Found(at, at, uncoded(tokens.parts[2 * at + 1].lower(), Domain.DRUG))
