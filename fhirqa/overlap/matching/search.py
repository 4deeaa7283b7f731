"""Looks for a code's wordings among a note's words."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, filterfalse, islice
from typing import NamedTuple

from fhirqa.normalizer.text.wordforms import WORD
from fhirqa.overlap.matching.clauses import Clauses
from fhirqa.overlap.matching.lexicon import EYE, EYES, ORGANS, PLACES, REGIONS, RULES, SIDES, said_by
from fhirqa.overlap.matching.wordings import Name, Range, Wording, Wordings
from fhirqa.package_data import phrases

Span = tuple[int, int]

_REACH: int = RULES["passages"]["reach"]
_REACH_BACK: int = RULES["passages"]["reach_back"]
_PURPOSES, _VETOES, _DISTANCES, _LINKS = (
    frozenset(phrases(RULES["passages"][name])) for name in ("purposes", "vetoes", "distances", "links")
)
_MOST = 8  # passages for one wording. Each costs a look at its context
_PLAIN_GAP = re.compile(r"[^\S\n]*\n?[^\S\n]*|-")


class Found(NamedTuple):
    spans: tuple[Span, ...]  # of the words that count, or the one of a whole name
    is_name: bool = False


class NoteIndex:
    """Words are known by their number in the text."""

    def __init__(self, text: str) -> None:
        self._text, self._parts = text, WORD.split(text)
        self._words = list(map(str.lower, self._parts[1::2]))
        self._offsets = list(accumulate(map(len, self._parts)))
        self._clauses = Clauses(self._parts[::2], self._words)
        self._said = list(map(said_by, self._words))
        self._anywhere = frozenset[int]().union(*set(self._said))
        if not EYE.isdisjoint(self._anywhere):
            self._said = [EYES.get(word, said) for word, said in zip(self._parts[1::2], self._said, strict=True)]
            self._anywhere = frozenset[int]().union(*set(self._said))
        self._places: dict[frozenset[int], list[int]] = defaultdict(list)  # by what the word there says
        for at, said in enumerate(self._said):
            self._places[said].append(at)
        self._known: dict[frozenset[int], list[int]] = {}

    def find(self, wordings: Wordings) -> list[Found]:
        """Other words for a code are looked for only where its name is not."""
        found = [Found((span,), True) for name in wordings.names for span in islice(self._named(name), _MOST)]
        if wordings.scale:
            found += (Found((span,)) for span in islice(self._values(wordings.scale), _MOST))
        if found and len(wordings.names[0].words if wordings.names else ()) > 2:
            return found
        for wording in wordings.loose:
            if not any(map(self._anywhere.isdisjoint, wording.slots)):
                found += (Found(tuple(map(self._span, one))) for one in islice(self._find(wording), _MOST))
                if wording.place and not found:
                    found += (Found(tuple(map(self._span, one))) for one in islice(self._placed_before(wording), _MOST))
        return list(dict.fromkeys(found))

    def _named(self, name: Name) -> Iterator[Span]:
        count = len(name.words)
        for at in self._places.get(said_by(name.words[0]), ()):
            if self._words[at : at + count] == name.words and not self._is_purpose(at + count):
                if name.is_everyday and (self._parts[2 * at + 2] == " " or self._words[at - 1] == "the"):
                    continue
                gaps = zip(self._parts[2 * at + 2 : 2 * (at + count) : 2], name.gaps, strict=True)
                if all(gap.strip() == own or _PLAIN_GAP.fullmatch(gap) for gap, own in gaps):
                    yield self._span(at)[0], self._span(at + count - 1)[1]

    def _is_purpose(self, at: int) -> bool:
        return at < len(self._words) and self._words[at] in _PURPOSES and self._parts[2 * at] in (" ", "-")

    def _span(self, at: int) -> Span:
        return self._offsets[2 * at], self._offsets[2 * at + 1]

    def _values(self, scale: Range) -> Iterator[Span]:
        for match in scale.pattern.finditer(self._text):
            if scale.low <= round(float(match[1].replace(",", ".")), 1) <= scale.high:
                yield match.span()

    def _saying(self, slot: frozenset[int]) -> list[int]:
        if slot not in self._known:
            self._known[slot] = sorted(
                at for said in filterfalse(slot.isdisjoint, self._places) for at in self._places[said]
            )
        return self._known[slot]

    def _find(self, wording: Wording) -> Iterator[tuple[int, ...]]:
        rarest, *others = sorted(map(self._saying, wording.slots), key=len)
        for anchor in rarest:
            if not all(_is_within_reach(places, anchor) for places in others):
                continue
            nearest = [self._nearest(places, anchor) for places in others]
            chosen = sorted({anchor, *nearest})
            first, last = chosen[0], chosen[-1]
            if last - first > _REACH or len({self._clauses[at] for at in chosen}) > 1:
                continue
            if self._is_contradicted(wording, chosen) or self._is_elsewhere(wording, chosen):
                continue
            if self._is_on_side(wording, chosen):
                yield tuple(chosen)

    def _placed_before(self, wording: Wording) -> Iterator[tuple[int, ...]]:
        """A finding whose clause names no place goes on about the place last named, or the one named most."""
        everywhere, own = self._saying(PLACES), self._saying(wording.place)
        others = Counter(self._said[at] & ORGANS for at in everywhere if not self._said[at] & wording.place)
        is_topic = len(own) >= max(2, *(count for organ, count in others.items() if organ), 0)
        finding = wording._replace(
            slots=tuple(slot for slot in wording.slots if slot is not wording.place), side=frozenset()
        )
        for chosen in self._find(finding):
            before = bisect_left(everywhere, chosen[0])
            if any(self._clauses[at] == self._clauses[chosen[0]] for at in everywhere[max(before - 1, 0) : before + 1]):
                continue
            last = everywhere[before - 1] if before else -_REACH_BACK
            if is_topic or (chosen[0] - last < _REACH_BACK and self._said[last] & wording.place):
                place = own[max(bisect_left(own, chosen[0]) - 1, 0)]
                if self._is_on_side(wording, [place]) and not self._is_contradicted(wording, [place]):
                    yield chosen

    def _is_on_side(self, wording: Wording, chosen: list[int]) -> bool:
        """Where the clause names no side, it goes on about the last one named."""
        return not (wording.side and self._saying(SIDES)) or bool(self._said[self._side_of(chosen)] & wording.side)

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
            or any(self._is_purpose(at + 1) for at in chosen)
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
        sides = self._saying(SIDES)
        own = min((self._nearest(sides, at) for at in chosen), key=lambda one: min(abs(one - at) for at in chosen))
        if self._clauses[own] == self._clauses[chosen[0]]:
            return own
        return sides[max(bisect_left(sides, chosen[0]) - 1, 0)]


def _is_within_reach(places: list[int], anchor: int) -> bool:
    at = bisect_left(places, anchor - _REACH)
    return at < len(places) and places[at] <= anchor + _REACH
