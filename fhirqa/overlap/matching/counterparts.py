"""Each data point's most similar counterpart in its group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fhirqa.normalizer.models.encoder import Encoder, Vectors
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.notes.rules import agree
from fhirqa.overlap.matching.judging import Relation, reading, relation
from fhirqa.overlap.matching.meanings import Meaning, without_modifier
from fhirqa.overlap.matching.points import Passage, Point
from fhirqa.records.model.concept import Concept

Method = Literal["verified", "paper"]

_NAMES_IN_A_MEAN = 32  # UMLS has hundreds for some concepts, mostly the same words again
_VERIFIED_FROM = 0.3  # pairs further apart, with no word or code in common, are left as they are
_REFUSED = -2.0


class Match(NamedTuple):
    point: Point
    best: Point | None  # None: the group has nothing on the other side, or the verify step refused it all
    similarity: float
    cosine: float


class Matcher:
    def __init__(self, encoder: Encoder, method: Method) -> None:
        self._encoder, self._method = encoder, method
        self._mean = lru_cache(1 << 15)(self._mean_of)

    def _mean_of(self, names: tuple[str, ...], value: str) -> Vectors:
        if self._method == "verified":
            names = tuple(short_name(without_modifier(name)) for name in names)
        distinct = list({name.casefold(): name for name in names}.values())[:_NAMES_IN_A_MEAN]
        mean = self._encoder.encode_together([f"{name} {value}".strip() for name in distinct]).mean(axis=0)
        vector: Vectors = mean / np.linalg.norm(mean)
        return vector

    def _vectors(self, meanings: Sequence[Meaning]) -> Vectors:
        """A code with no name has no direction."""
        blank = np.zeros_like(self._mean(("",), ""))
        vectors = [self._mean(one.concept.names, one.value) if one.concept.names else blank for one in meanings]
        return np.array(vectors, dtype=np.float64)

    def match(self, coded: Sequence[Point], written: Sequence[Point], passages: Sequence[Passage]) -> list[Match]:
        """Modified mentions are no data points. They only confirm codes: see `_confirms`."""
        matches = self._nearest(coded, written)
        stating = {one.coded: one.point for one in reversed(passages) if _confirms(one.point.meaning, one.coded)}
        for at, (point, _, similarity, _) in enumerate(matches[: len(coded)]):
            if similarity < Relation.STATED.value and (passage := stating.get(point.meaning)):
                mine, theirs = self._vectors([point.meaning, passage.meaning])
                cosine = round(float(mine @ theirs), 4)
                matches[at] = Match(point, passage, round(_raised(cosine, Relation.STATED), 4), cosine)
        return matches

    def _nearest(self, coded: Sequence[Point], written: Sequence[Point]) -> list[Match]:
        counted = [point for point in written if not point.meaning.modifiers]
        kinds = {point.meaning.modifiers: point.meaning for point in coded}.values()
        confirming = (
            point for point in written if point.meaning.modifiers and any(_confirms(point.meaning, k) for k in kinds)
        )
        written = counted if self._method == "paper" else [*counted, *confirming]
        if not (coded and written):
            return [Match(point, None, 0, 0) for point in (*coded, *counted)]
        rows, columns = _distinct(coded), _distinct(written)
        cosines = self._vectors(list(rows)) @ self._vectors(list(columns)).T
        scores = cosines
        if self._method == "verified":
            # A mean over brand names and acronyms can lie far from the words that the note has.
            as_written = [replace(one, concept=Concept(names=(one.written.lower(),))) for one in columns]
            nearest_wording = np.maximum(cosines, self._vectors(list(rows)) @ self._vectors(as_written).T)
            scores = _verified(nearest_wording, list(rows), list(columns.values()))
        cosines, scores = cosines.round(4), scores.round(4)
        matches = []
        for points, own, other, table, plain in (
            (coded, rows, columns, scores, cosines),
            (counted, columns, rows, scores.T, cosines.T),
        ):
            others, best = list(other.values()), {}
            for at, (meaning, nearest) in enumerate(zip(own, table.argmax(axis=1).tolist(), strict=True)):
                score = float(table[at, nearest])
                best[meaning] = (
                    (others[nearest], score, float(plain[at, nearest])) if score > _REFUSED else (None, 0, 0)
                )
            matches += [Match(point, *best[point.meaning]) for point in points]
        return matches


def _confirms(written: Meaning, coded: Meaning) -> bool:
    """No code is negated or hypothetical, so what is denied or only supposed confirms none."""
    return agree(written.modifiers, coded.modifiers)


def _raised(cosine: float, found: Relation) -> float:
    return _REFUSED if found.value < 0 else cosine + found.value * (1 - cosine)


def _distinct(points: Sequence[Point]) -> dict[Meaning, Point]:
    found: dict[Meaning, Point] = {}
    for point in points:
        first = found.setdefault(point.meaning, point)
        found[point.meaning] = first._replace(stated=first.stated | point.stated) if point.stated else first
    return found


def _verified(cosines: Vectors, coded: list[Meaning], written: list[Point]) -> Vectors:
    scores = cosines.copy()
    keys = [reading(point.meaning).keys for point in written]
    for row, meaning in enumerate(coded):
        own = reading(meaning).keys
        for column, (point, cosine) in enumerate(zip(written, cosines[row].tolist(), strict=True)):
            if not _confirms(point.meaning, meaning):
                scores[row, column] = _REFUSED
            elif (is_stated := bool(point.stated) and meaning in point.stated) or (
                cosine >= _VERIFIED_FROM or not own.isdisjoint(keys[column])
            ):
                found = relation(meaning, point.meaning)
                if is_stated and found not in (Relation.REFUSED, Relation.SAME):
                    found = Relation.STATED
                scores[row, column] = _raised(cosine, found)
    return scores
