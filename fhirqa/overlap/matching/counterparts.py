"""Each data point's most similar counterpart in its group."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fhirqa.notes.rules import agree
from fhirqa.overlap.matching.judging import Relation, relation
from fhirqa.overlap.matching.meanings import Meaning
from fhirqa.overlap.matching.passages import NotePassages, Passage, PassageFinder
from fhirqa.overlap.matching.points import Point, ReadNote
from fhirqa.overlap.matching.similarities import Embedder, Method, Nearest, Similarities, raised

_STATED = Relation.STATED.for_code
_SETTLED = 0.85  # from here up, a passage could add little


class Match(NamedTuple):
    point: Point
    best: Point | None  # None: the group has nothing on the other side, or the verify step refused it all
    similarity: float
    cosine: float


class Matcher:
    """Of one patient's points. Modified mentions are no data points, and only confirm codes."""

    def __init__(
        self, embedder: Embedder, method: Method, finder: PassageFinder, coded: list[Point], notes: list[ReadNote]
    ) -> None:
        self._embedder = embedder
        self._passages = {note: NotePassages(finder, note) for note in notes} if method == "verified" else {}
        kinds = {point.meaning.modifiers for point in coded} if method == "verified" else set()
        confirming = {
            modifiers
            for modifiers in {point.modifiers for note in notes for point in note.points}
            if not modifiers or any(agree(modifiers, kind) for kind in kinds)
        }
        self._written = {
            note: _by_meaning([*note.counted, *(one for one in note.points if one.modifiers in confirming)])
            for note in notes
        }
        self._table = Similarities(embedder, method, list(_by_meaning(coded)), list(self._written_in(notes)))

    def _written_in(self, notes: Sequence[ReadNote]) -> dict[Meaning, Point]:
        found: dict[Meaning, Point] = {}
        for note in notes:
            found |= self._written[note]
        return found

    def match(self, coded: Sequence[Point], notes: Sequence[ReadNote]) -> list[Match]:
        """Of a group: its coded points, and then those of its notes."""
        codes, written = _by_meaning(coded), self._written_in(notes)
        counted = [point for note in notes for point in note.counted]
        for_codes = self._table.nearest(list(codes), list(written), are_codes=True)
        for_text = self._table.nearest(list(_by_meaning(counted)), list(codes), are_codes=False)
        best = {codes[meaning]: _match(codes[meaning], one, written) for meaning, one in for_codes.items()}
        best |= {point: _match(point, _best_part(point, for_text), codes) for point in counted}
        for note in notes if self._passages else ():
            self._add_passages(note, codes, best)
        return [Match(point, *best[codes[point.meaning]][1:]) for point in coded] + [best[one] for one in counted]

    def _add_passages(self, note: ReadNote, codes: dict[Meaning, Point], best: dict[Point, Match]) -> None:
        """Passages are costly, so they are looked for only where the mentions have left a code or a point open."""
        open_codes = {code for code, point in codes.items() if best[point].similarity < _SETTLED}
        open_points = [point for point in note.counted if best[point].similarity < _SETTLED]
        by_start = {mention.start: point for point in open_points for mention in point.mentions}
        for code, passages in self._passages[note].find(codes, open_codes, open_points).items():
            if code in open_codes:
                best[codes[code]] = self._by_passage(codes[code], passages[0])
            for point in {by_start[start] for one in passages for start in one.parts if start in by_start}:
                if _helps_to_state(point, code, passages):
                    cosine = self._table.cosine(code, point.meaning)
                    stated = Match(point, codes[code], raised(cosine, _STATED), cosine)
                    best[point] = max(best[point], stated, key=lambda match: match.similarity)

    def _by_passage(self, coded: Point, passage: Passage) -> Match:
        if passage.is_name:
            return Match(coded, passage.point, 1, 1)
        own, other = map(self._embedder.vector, (coded.meaning, passage.point.meaning))
        cosine = round(float(own @ other), 4)
        return Match(coded, passage.point, raised(cosine, _STATED), cosine)


def _by_meaning(points: Iterable[Point]) -> dict[Meaning, Point]:
    return {meaning: point for point in points for meaning in point.meanings}


def _best_part(point: Point, nearest: dict[Meaning, Nearest]) -> Nearest:
    if len(point.meanings) == 1:
        return nearest[point.meanings[0]]
    return max(map(nearest.__getitem__, point.meanings), key=lambda one: one.similarity)


def _match(point: Point, nearest: Nearest, others: dict[Meaning, Point]) -> Match:
    return Match(point, others[nearest.meaning] if nearest.meaning else None, nearest.similarity, nearest.cosine)


def _helps_to_state(point: Point, code: Meaning, passages: list[Passage]) -> bool:
    """Of a point that is part of a passage. Inside the code's very name, any word is coded."""
    in_names = frozenset[int]().union(*(one.parts for one in passages if one.is_name))
    return all(one.start in in_names for one in point.mentions) or relation(code, point.meaning) is not Relation.REFUSED
