"""How likely two names are to mean the same, where their words and the terms cannot tell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import copysign

import numpy as np
from rapidfuzz.distance import Prefix

from fhirqa.normalizer.linking.profile import OPTIONAL
from fhirqa.normalizer.models.encoder import Encoder, Vectors
from fhirqa.normalizer.text.words import fold, words


def pair_features(phrase: str, names: Sequence[str], encoder: Encoder) -> Vectors:
    """For each name: the cosine, how well it spells the phrase's worst and average word, and a constant."""
    vectors = encoder.encode([fold(text) for text in (phrase, *names)])
    return _features(phrase, names, vectors[1:] @ vectors[0])


def _features(phrase: str, names: Sequence[str], cosines: Iterable[float]) -> Vectors:
    asked = [word for word in words(phrase) if word not in OPTIONAL] or [fold(phrase)]
    rows = []
    for name, cosine in zip(names, cosines, strict=True):
        spelled = [_spelled(word, name) for word in asked]
        rows.append((cosine, min(spelled), sum(spelled) / len(spelled), 1))
    return np.array(rows, dtype=np.float32)


@lru_cache(maxsize=1 << 14)
def _spelled(word: str, name: str) -> float:
    """From 0 to 1: the word is in the name, begins a word of it, or is its initials."""
    if len(word) > 1 and word in "".join(other[0] for other in words(name)):
        return 1
    return max((Prefix.similarity(word, other) / len(word) for other in words(name)), default=0)


@dataclass(frozen=True)
class Likeness:
    """Logistic weights over `pair_features`."""

    weights: tuple[float, ...]

    def probabilities(self, phrase: str, names: Sequence[str], encoder: Encoder) -> list[float]:
        return self._probabilities(pair_features(phrase, names, encoder))

    def reaching(self, least: float, phrase: str, names: Sequence[str], encoder: Encoder) -> set[str]:
        """The names that are at least this likely. Those that no cosine could lift so far are not encoded."""
        best = [copysign(1, self.weights[0])] * len(names)
        utmost = self._probabilities(_features(phrase, names, best)) if names else []
        possible = [name for name, own in zip(names, utmost, strict=True) if own >= least]
        found = self.probabilities(phrase, possible, encoder) if possible else []
        return {name for name, own in zip(possible, found, strict=True) if own >= least}

    def _probabilities(self, features: Vectors) -> list[float]:
        scores = features @ np.array(self.weights)
        return [float(probability) for probability in 1 / (1 + np.exp(-scores))]
