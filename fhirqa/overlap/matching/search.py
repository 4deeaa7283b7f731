"""Looks for a code's wordings among a note's words."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from fhirqa.notes.tokens import Tokens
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
_LONG_NAME = 3  # words. Where such a name is written, other words for it add nothing
_PLAIN_GAP = re.compile(r"[^\S\n]*\n?[^\S\n]*|-")


class Found(NamedTuple):
    spans: tuple[Span, ...]  # of the words that count, or the one of a whole name
    is_name: bool = False


class NoteIndex:
    """Words are known by their number in the text. Most notes lack the words sought, so the tables are made late."""

    def __init__(self, tokens: Tokens) -> None:
        self._text, self._parts = tokens.text, tokens.parts
        self._words = list(map(str.lower, self._parts[1::2]))
        self._starts, self._ends = tokens.starts, tokens.ends
        self._said = list(map(said_by, self._words))
        self._keys = frozenset[int]().union(*set(self._said))
        if not EYE.isdisjoint(self._keys):
            self._said = list(map(EYES.get, self._parts[1::2], self._said))
            self._keys = frozenset[int]().union(*set(self._said))
        self._distinct = set(self._words)
        self._slots: dict[frozenset[int], tuple[list[int], frozenset[int]]] = {}

    @cached_property
    def _clauses(self) -> Clauses:
        return Clauses(self._parts[::2], self._words)

    @cached_property
    def _places(self) -> dict[frozenset[int], list[int]]:
        """By all that the word there says."""
        places = defaultdict(list)
        for at, said in enumerate(self._said):
            places[said].append(at)
        return places

    @cached_property
    def _sayers(self) -> dict[int, list[frozenset[int]]]:
        sayers = defaultdict(list)
        for said in self._places:
            for key in said:
                sayers[key].append(said)
        return sayers

    def by_key(self, spans: Iterable[Span]) -> dict[int, list[int]]:
        """The words in these spans, under each thing that they say."""
        places = defaultdict(list)
        for start, end in spans:
            for at in range(bisect_left(self._ends, start), bisect_left(self._starts, end)):
                for key in self._said[at]:
                    places[key].append(at)
        return places

    def find(self, wordings: Wordings, around: frozenset[int] | None = None) -> list[Found]:
        """Anywhere, or only where one of the words `around` takes part."""
        names = [name for name in wordings.names if self._distinct.issuperset(name.words)]
        found = [Found((span,), True) for name in names for span in islice(self._named(name, around), _MOST)]
        if found and len(wordings.names[0].words) >= _LONG_NAME:
            return found
        if wordings.scale:
            found += (Found((span,)) for span in islice(self._values(wordings.scale), _MOST))
        present = [one for one in wordings.loose if not any(map(self._keys.isdisjoint, one.slots))]
        if not present:
            return found
        chosen = [words for one in present for words in islice(self._find(one, around), _MOST)]
        if not (found or chosen):
            chosen = [
                words for one in present if one.place for words in islice(self._placed_before(one, around), _MOST)
            ]
        return found + [Found(tuple(map(self._span, words))) for words in dict.fromkeys(chosen)]

    def _named(self, name: Name, around: frozenset[int] | None) -> Iterator[Span]:
        count = len(name.words)
        for at in self._places.get(said_by(name.words[0]), ()):
            is_wanted = around is None or not around.isdisjoint(range(at, at + count))
            if is_wanted and self._words[at : at + count] == name.words and self._stands_as(name, at):
                yield self._span(at)[0], self._span(at + count - 1)[1]

    def _stands_as(self, name: Name, at: int) -> bool:
        end = at + len(name.words)
        if self._is_purpose(end) or (
            name.is_everyday and (self._parts[2 * end] == " " or self._words[at - 1] == "the")
        ):
            return False
        gaps = zip(self._parts[2 * at + 2 : 2 * end : 2], name.gaps, strict=True)
        return all(gap == " " or gap.strip() == own or _PLAIN_GAP.fullmatch(gap) for gap, own in gaps)

    def _is_purpose(self, at: int) -> bool:
        return at < len(self._words) and self._words[at] in _PURPOSES and self._parts[2 * at] in (" ", "-")

    def _span(self, at: int) -> Span:
        return self._starts[at], self._ends[at]

    def _values(self, scale: Range) -> Iterator[Span]:
        for match in scale.pattern.finditer(self._text):
            if scale.low <= round(float(match[1].replace(",", ".")), 1) <= scale.high:
                yield match.span()

    def _slot(self, slot: frozenset[int]) -> tuple[list[int], frozenset[int]]:
        """The words that fill it, and their sentences."""
        if (known := self._slots.get(slot)) is None:
            sayers = {said for key in self._keys & slot for said in self._sayers[key]}
            places = sorted(chain.from_iterable(map(self._places.__getitem__, sayers)))
            known = self._slots[slot] = places, frozenset(map(self._clauses.sentences.__getitem__, places))
        return known

    def _saying(self, slot: frozenset[int]) -> list[int]:
        return self._slot(slot)[0]

    def _anchors(self, wording: Wording, around: frozenset[int] | None) -> Iterator[tuple[int, list[list[int]]]]:
        """The words to start from, in sentences that fill every slot; each with the words for the other slots."""
        slots = list(map(self._slot, wording.slots))
        if not (shared := frozenset.intersection(*[sentences for _, sentences in slots])):
            return
        filling = sorted([places for places, _ in slots], key=len)
        for number, own in enumerate(filling[:1] if around is None else filling):
            for anchor in own if around is None else sorted(around.intersection(own)):
                if self._clauses.sentences[anchor] in shared:
                    yield anchor, filling[:number] + filling[number + 1 :]

    def _find(self, wording: Wording, around: frozenset[int] | None) -> Iterator[tuple[int, ...]]:
        for anchor, others in self._anchors(wording, around):
            nearest = [self._nearest(places, anchor) for places in others]
            chosen = sorted({anchor, *nearest})
            first, last = chosen[0], chosen[-1]
            if last - first > _REACH or not all(self._clauses.share(first, at) for at in chosen[1:]):
                continue
            if self._is_contradicted(wording, chosen) or self._is_elsewhere(wording, chosen):
                continue
            if self._is_on_side(wording, chosen):
                yield tuple(chosen)

    def _placed_before(self, wording: Wording, around: frozenset[int] | None) -> Iterator[tuple[int, ...]]:
        """A finding whose clause names no place goes on about the place last named, or the organ named most."""
        everywhere, own = self._saying(PLACES), self._saying(wording.place)
        rivals = (count for organ, count in self._organs if organ.isdisjoint(wording.place))
        is_topic = len(own) >= max(next(rivals, 0), 2)
        slots = tuple(slot for slot in wording.slots if slot is not wording.place)
        for chosen in self._find(wording._replace(slots=slots, side=frozenset()), around):
            before = bisect_left(everywhere, chosen[0])
            if any(self._clauses.share(at, chosen[0]) for at in everywhere[max(before - 1, 0) : before + 1]):
                continue
            last = everywhere[before - 1] if before else -_REACH_BACK
            if is_topic or (chosen[0] - last < _REACH_BACK and self._said[last] & wording.place):
                place = own[max(bisect_left(own, chosen[0]) - 1, 0)]
                if self._is_on_side(wording, [place]) and not self._is_contradicted(wording, [place]):
                    yield chosen

    @cached_property
    def _organs(self) -> list[tuple[frozenset[int], int]]:
        """How often each is named, the commonest first."""
        return Counter(self._said[at] & PLACES for at in self._saying(ORGANS)).most_common()

    def _is_on_side(self, wording: Wording, chosen: list[int]) -> bool:
        """Where the clause names no side, it goes on about the last one named."""
        return not (wording.side and self._saying(SIDES)) or bool(self._said[self._side_of(chosen)] & wording.side)

    def _is_contradicted(self, wording: Wording, chosen: list[int]) -> bool:
        first, last = chosen[0], chosen[-1]
        near = range(max(first - 3, 0), min(last + 4, len(self._words)))
        clause = [at for at in near if self._clauses.share(at, first)]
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
            if places and at and {at, at - 2}.isdisjoint(places) and self._clauses.share(at - 1, at)
        )

    def _nearest(self, places: list[int], anchor: int) -> int:
        """In the anchor's clause, if there is one."""
        at = bisect_left(places, anchor)
        before, after = places[max(at - 1, 0)], places[min(at, len(places) - 1)]
        has_before, has_after = (self._clauses.share(one, anchor) for one in (before, after))
        is_before = has_before if has_before != has_after else abs(anchor - before) <= abs(after - anchor)
        return before if is_before else after

    def _side_of(self, chosen: list[int]) -> int:
        sides = self._saying(SIDES)
        own = min((self._nearest(sides, at) for at in chosen), key=lambda one: min(abs(one - at) for at in chosen))
        if self._clauses.share(own, chosen[0]):
            return own
        return sides[max(bisect_left(sides, chosen[0]) - 1, 0)]
