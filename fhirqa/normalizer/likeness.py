"""How likely two names are to mean the same, where their words and the terms cannot tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz import fuzz

from fhirqa.normalizer.encoder import Encoder, Vectors
from fhirqa.normalizer.words import fold, words


def pair_features(phrase: str, names: Sequence[str], encoder: Encoder) -> Vectors:
    """For each name: cosine, likeness of characters, share of the phrase's words, and a constant."""
    vectors = encoder.encode([fold(text) for text in (phrase, *names)])
    asked = set(words(phrase))
    rows = [
        (cosine, fuzz.token_sort_ratio(fold(phrase), fold(name)) / 100, len(asked & set(words(name))) / (len(asked) or 1), 1)
        for name, cosine in zip(names, vectors[1:] @ vectors[0], strict=True)
    ]
    return np.array(rows, dtype=np.float32)


@dataclass(frozen=True)
class Likeness:
    """Logistic weights over `pair_features`."""

    weights: tuple[float, ...]

    def probabilities(self, phrase: str, names: Sequence[str], encoder: Encoder) -> list[float]:
        scores = pair_features(phrase, names, encoder) @ np.array(self.weights)
        return [float(probability) for probability in 1 / (1 + np.exp(-scores))]
