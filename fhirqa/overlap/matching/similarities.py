"""How similar each of a patient's codes is to each concept in their notes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fhirqa.normalizer.models.encoder import Encoder, Vectors
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.notes.rules import agree
from fhirqa.overlap.matching.judging import Relation, reading, relation
from fhirqa.overlap.matching.meanings import Meaning, without_modifier

Method = Literal["verified", "paper"]

_NAMES_IN_A_MEAN = 32  # UMLS has hundreds for some concepts, mostly the same words again
_VERIFIED_FROM = 0.35  # pairs further apart, with no word, term or code in common, are left as they are
_REFUSED = -2.0


class Nearest(NamedTuple):
    meaning: Meaning | None  # None: there is nothing on the other side, or the verify step refused it all
    similarity: float
    cosine: float


NOTHING = Nearest(None, 0, 0)


class Embedder:
    """The paper's vector is the mean over a concept's names. The verify step knows the synonyms, so it needs one."""

    def __init__(self, encoder: Encoder, method: Method) -> None:
        self._encoder, self._method = encoder, method
        self._mean = lru_cache(1 << 16)(self._mean_of)
        self.vector = lru_cache(1 << 16)(self._vector_of)

    def _vector_of(self, meaning: Meaning) -> Vectors:
        names = meaning.concept.names
        if not names:  # a code with no name has no direction
            return np.zeros_like(self._mean(("",)))
        if self._method == "verified":
            names = (short_name(without_modifier(names[0])).lower(),)
        distinct = list({name.casefold(): name for name in names}.values())[:_NAMES_IN_A_MEAN]
        return self._mean(tuple(f"{name} {meaning.value}".strip() for name in distinct))

    def _mean_of(self, names: tuple[str, ...]) -> Vectors:
        mean = self._encoder.encode_together(names).mean(axis=0)
        vector: Vectors = mean / np.linalg.norm(mean)
        return vector


def raised(cosine: float, share: float) -> float:
    return _REFUSED if share < 0 else round(cosine + share * (1 - cosine), 4)


class Similarities:
    """One table serves the whole record and each visit. Scores are kept for each side, as they may differ.

    The verify step raises only pairs that have something in common. It sees the others when they would be the best.
    """

    def __init__(
        self, embedder: Embedder, method: Method, coded: Sequence[Meaning], written: Sequence[Meaning]
    ) -> None:
        self._meanings = coded, written
        self._places = {one: at for side in self._meanings for at, one in enumerate(side)}
        if not (coded and written):
            return
        rows, columns = (np.array([*map(embedder.vector, side)], dtype=np.float64) for side in self._meanings)
        self._cosines = (rows @ columns.T).round(4)
        self._scores = np.stack([self._cosines, self._cosines])
        self._is_unverified = (self._cosines >= _VERIFIED_FROM) & (method == "verified")
        if method == "verified":
            self._refuse_other_modifiers()
            self._verify(self._related())

    def _refuse_other_modifiers(self) -> None:
        """What is denied, supposed or a relative's goes only with a code that says so too."""
        own, other = (np.array([one.modifiers for one in side]) for side in self._meanings)
        for modifiers in set(own.tolist()):
            refused = np.outer(own == modifiers, [not agree(modifiers, one) for one in other.tolist()])
            self._scores[:, refused], self._is_unverified[refused] = _REFUSED, False

    def _related(self) -> list[tuple[int, int]]:
        coded, written = self._meanings
        rows = defaultdict(list)
        for row, meaning in enumerate(coded):
            for key in reading(meaning).keys_as_code:
                rows[key].append(row)
        return [
            (row, column)
            for column, meaning in enumerate(written)
            for row in {row for key in reading(meaning).keys_as_text & rows.keys() for row in rows[key]}
            if agree(coded[row].modifiers, meaning.modifiers)
        ]

    def _verify(self, pairs: Iterable[tuple[int, int]]) -> None:
        coded, written = self._meanings
        for row, column in pairs:
            self._is_unverified[row, column] = False
            if (found := relation(coded[row], written[column])) is not Relation.UNKNOWN:
                cosine = self._cosines.item(row, column)
                self._scores[0, row, column] = raised(cosine, found.for_code)
                self._scores[1, row, column] = raised(cosine, found.for_text)

    def cosine(self, coded: Meaning, written: Meaning) -> float:
        return float(self._cosines[self._places[coded], self._places[written]])

    def nearest(self, own: Sequence[Meaning], others: Sequence[Meaning], are_codes: bool) -> dict[Meaning, Nearest]:
        """For each of `own`, the most similar of `others`. Of equals, the first."""
        if not (own and others):
            return dict.fromkeys(own, NOTHING)
        places, other_places = (np.array([self._places[one] for one in side]) for side in (own, others))
        scores = self._scores[0] if are_codes else self._scores[1].T
        while True:
            best = scores[places[:, None], other_places].argmax(axis=1)
            cells = (places, other_places[best]) if are_codes else (other_places[best], places)
            if not (waiting := self._is_unverified[cells]).any():
                break
            self._verify(zip(cells[0][waiting].tolist(), cells[1][waiting].tolist(), strict=True))
        found = zip(
            best.tolist(), scores[places, other_places[best]].tolist(), self._cosines[cells].tolist(), strict=True
        )
        return {
            meaning: Nearest(others[at], score, cosine) if score > _REFUSED else NOTHING
            for meaning, (at, score, cosine) in zip(own, found, strict=True)
        }
