"""Finds where a note states a code in words that are no term: "a mass in the upper pole of the left kidney"."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Generic, NamedTuple, TypeVar

from fhirqa.normalizer.wordforms import WORD, content_words
from fhirqa.overlap.extraction import Extractor, Mention
from fhirqa.overlap.wordings import RULES, SIDES, Wording, said_by
from fhirqa.package_data import phrases

Span = tuple[int, int]
Key = TypeVar("Key")

_REACH: int = RULES["passages"]["reach"]
_PARTINGS, _PURPOSES = (frozenset(phrases(RULES["passages"][name])) for name in ("partings", "purposes"))
_PARTING_GAP = re.compile(r"[.!?]\W*\s|[,;\n\r\t•]")
_MOST = 8  # passages for one wording. Each costs a look at its context


class Statement(NamedTuple, Generic[Key]):
    key: Key
    whole: Mention  # from its first word to its last, with the modifiers of them all
    parts: list[Mention]  # the mention that each word is in, or else the word
    is_in_term: bool  # part of a longer term may be another thing, as in "portal hypertension"


def statements(
    text: str, mentions: Sequence[Mention], wanted: Mapping[Key, Sequence[Wording]], extractor: Extractor
) -> Iterator[Statement[Key]]:
    """Where each of the wanted is stated. `mentions` are those of the text."""
    if not wanted:
        return
    note = _Note(text)
    found = [(key, spans) for key, wordings in wanted.items() for spans in note.stating(wordings)]
    holders = {offset: one for one in mentions for offset in range(one.start, one.end)}
    loose = sorted({span for _, spans in found for span in spans if span[0] not in holders})
    holders |= {one.start: one for one in (extractor.extract(text, loose) if loose else ())}
    for key, spans in found:
        first, *_ = parts = [holders[start] for start, _ in spans]
        modifiers = reduce(or_, (one.modifiers for one in parts))
        whole = first._replace(start=spans[0][0], end=spans[-1][1], sense=None, modifiers=modifiers)
        is_in_term = first is parts[-1] and len(content_words(text[first.start : first.end])) > len(spans)
        yield Statement(key, whole, parts, is_in_term)


class _Note:
    def __init__(self, text: str) -> None:
        parts = WORD.split(text)
        self._words = [word.lower() for word in parts[1::2]]
        self._offsets = list(accumulate(map(len, parts)))
        self._said = list(map(said_by, self._words))
        partings = zip(parts[::2], self._words, strict=False)
        self._clauses = list(accumulate(word in _PARTINGS or bool(_PARTING_GAP.search(gap)) for gap, word in partings))
        self._places: dict[int, list[int]] = defaultdict(list)
        for at, said in enumerate(self._said):
            for one in said:
                self._places[one].append(at)
        self._sides = self._saying(SIDES)

    def stating(self, wordings: Sequence[Wording]) -> list[tuple[Span, ...]]:
        """Each passage as the spans of the words that count."""
        found: dict[tuple[int, ...], None] = {}
        for wording in wordings:
            if not any(self._places.keys().isdisjoint(slot) for slot in wording.slots):
                found |= dict.fromkeys(list(self._find(wording))[:_MOST])
        return [tuple((self._offsets[2 * at], self._offsets[2 * at + 1]) for at in one) for one in found]

    def _saying(self, slot: frozenset[int]) -> list[int]:
        return sorted({at for one in slot for at in self._places.get(one, ())})

    def _find(self, wording: Wording) -> Iterator[tuple[int, ...]]:
        rarest, *others = sorted(map(self._saying, wording.slots), key=len)
        for anchor in rarest:
            nearest = [self._nearest(places, anchor) for places in others]
            chosen = sorted({anchor, *nearest})
            first, last = chosen[0], chosen[-1]
            if last - first > _REACH or self._clauses[first] != self._clauses[last]:
                continue
            around = [at for at in range(max(first - 2, 0), last + 1) if self._clauses[at] == self._clauses[first]]
            if any(self._said[at] & wording.rivals for at in around):
                continue
            if any(self._words[at + 1 : at + 2] and self._words[at + 1] in _PURPOSES for at in chosen):
                continue
            # Where the clause names no side, it goes on about the last one named.
            if not (wording.side and self._sides) or self._said[self._side_of(chosen)] & wording.side:
                yield tuple(chosen)

    def _nearest(self, places: list[int], anchor: int) -> int:
        at = bisect_left(places, anchor)
        beside = places[max(at - 1, 0) : at + 1]
        return min(beside, key=lambda one: (self._clauses[one] != self._clauses[anchor], abs(one - anchor)))

    def _side_of(self, chosen: list[int]) -> int:
        own = min(
            (self._nearest(self._sides, at) for at in chosen), key=lambda one: min(abs(one - at) for at in chosen)
        )
        if self._clauses[own] == self._clauses[chosen[0]]:
            return own
        return self._sides[max(bisect_left(self._sides, chosen[0]) - 1, 0)]
