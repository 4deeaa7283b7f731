"""Finds where a note states a code in words that are no term: "a mass in the upper pole of the left kidney"."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, islice
from operator import or_
from typing import Generic, NamedTuple, TypeVar

from fhirqa.normalizer.text.wordforms import WORD, content_words
from fhirqa.notes.extraction import Extractor, Mention
from fhirqa.overlap.matching.clauses import clause_numbers
from fhirqa.overlap.matching.lexicon import EYE, EYES, PLACES, REGIONS, RULES, SIDES, said_by
from fhirqa.overlap.matching.wordings import Range, Wording
from fhirqa.package_data import phrases

Span = tuple[int, int]
Key = TypeVar("Key")

_REACH: int = RULES["passages"]["reach"]
_PURPOSES, _VETOES, _DISTANCES, _LINKS = (
    frozenset(phrases(RULES["passages"][name])) for name in ("purposes", "vetoes", "distances", "links")
)
_MOST = 8  # passages for one wording. Each costs a look at its context


class Statement(NamedTuple, Generic[Key]):
    key: Key
    whole: Mention  # from its first word to its last, with the modifiers of them all
    parts: list[Mention]  # the mention that each word is in, or else the word
    is_in_term: bool  # part of a longer term may be another thing, as in "portal hypertension"


def statements(
    text: str, mentions: Sequence[Mention], wanted: Mapping[Key, Sequence[Wording | Range]], extractor: Extractor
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
        is_in_term = whole.end <= first.end and len(content_words(text[first.start : first.end])) > len(spans)
        yield Statement(key, whole, parts, is_in_term)


class _Note:
    """Words are known by their number in the text."""

    def __init__(self, text: str) -> None:
        self._text, parts = text, WORD.split(text)
        self._words = [word.lower() for word in parts[1::2]]
        self._offsets = list(accumulate(map(len, parts)))
        self._said = list(map(said_by, self._words))
        if any(not EYE.isdisjoint(said) for said in self._said):
            self._said = [EYES.get(word, said) for word, said in zip(parts[1::2], self._said, strict=True)]
        self._clauses = clause_numbers(parts[::2], self._words)
        self._places: dict[int, list[int]] = defaultdict(list)
        for at, said in enumerate(self._said):
            for one in said:
                self._places[one].append(at)
        self._sides = [at for at, said in enumerate(self._said) if not SIDES.isdisjoint(said)]

    def stating(self, wordings: Sequence[Wording | Range]) -> list[tuple[Span, ...]]:
        """Each passage as the spans of the words that count."""
        found: list[tuple[Span, ...]] = []
        for wording in wordings:
            if isinstance(wording, Range):
                found += islice(self._values(wording), _MOST)
            elif not any(self._places.keys().isdisjoint(slot) for slot in wording.slots):
                found += (tuple(map(self._span, one)) for one in islice(self._find(wording), _MOST))
        return list(dict.fromkeys(found))

    def _span(self, at: int) -> Span:
        return self._offsets[2 * at], self._offsets[2 * at + 1]

    def _values(self, scale: Range) -> Iterator[tuple[Span, ...]]:
        for match in scale.pattern.finditer(self._text):
            if scale.low <= round(float(match[1].replace(",", ".")), 1) <= scale.high:
                yield (match.span(),)

    def _saying(self, slot: frozenset[int]) -> list[int]:
        return sorted({at for one in slot for at in self._places.get(one, ())})

    def _find(self, wording: Wording) -> Iterator[tuple[int, ...]]:
        rarest, *others = sorted(map(self._saying, wording.slots), key=len)
        for anchor in rarest:
            nearest = [self._nearest(places, anchor) for places in others]
            chosen = sorted({anchor, *nearest})
            first, last = chosen[0], chosen[-1]
            if last - first > _REACH or len({self._clauses[at] for at in chosen}) > 1:
                continue
            if self._is_contradicted(wording, chosen) or self._is_elsewhere(wording, chosen):
                continue
            # Where the clause names no side, it goes on about the last one named.
            if not (wording.side and self._sides) or self._said[self._side_of(chosen)] & wording.side:
                yield tuple(chosen)

    def _is_contradicted(self, wording: Wording, chosen: list[int]) -> bool:
        first, last = chosen[0], chosen[-1]
        near = range(max(first - 3, 0), min(last + 4, len(self._words)))
        clause = [at for at in near if self._clauses[at] == self._clauses[first]]
        others = [at for at in clause if at not in chosen and self._words[at] not in _LINKS]
        among = {self._words[at] for at in others if first < at < last}
        beside = [at for at in others if at < first][-1:] + [at for at in others if at > last][:1]
        return (
            any(self._said[at] & wording.rivals for at in clause if first - 2 <= at <= last)
            or not among.isdisjoint(_DISTANCES | _VETOES)
            or any(self._words[at] in _VETOES for at in beside)
            or any(not _PURPOSES.isdisjoint(self._words[at + 1 : at + 2]) for at in chosen)
        )

    def _is_elsewhere(self, wording: Wording, chosen: list[int]) -> bool:
        """Whether the finding has a place of its own: "an ovarian cyst below the kidney" is no cyst of the kidney."""
        places = [at for at in chosen if not PLACES.isdisjoint(self._said[at])]
        allowed = REGIONS.union(*wording.slots, *(self._said[at] for at in places))
        return any(
            (other := self._said[at - 1] & PLACES) and other.isdisjoint(allowed)
            for at in chosen
            if places and at and {at, at - 2}.isdisjoint(places) and self._clauses[at - 1] == self._clauses[at]
        )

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
