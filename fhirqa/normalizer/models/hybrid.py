"""The default trained normaliser: it weighs embeddings, n-grams, the corpus's phrases and the verify step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.models.encoder import Encoder, Vectors
from fhirqa.normalizer.models.inventory import Inventory, Normalizer, Pair, plain, targets
from fhirqa.normalizer.text.spelling import respell
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology

_RIDGE, _MEANING, _SHARPNESS = 0.3, 0.5, 2
_RIVALS = 12
_AT_A_TIME = 512
_GRAMS = 1 << 18
_VERDICTS = (Verdict.SAME, Verdict.KIND, Verdict.DIFFERENT)
# For a corpus too small to say otherwise, in the order of `_features`.
_USUAL_WEIGHTS = np.array([4, 6, 3, 2, 0.5, 0.1, 3, 1.5, -0.5], dtype=np.float32)
_ENOUGH_PHRASES = 50


@lru_cache(maxsize=1 << 16)
def _grams_of(text: str) -> Any:
    counter = HashingVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), n_features=_GRAMS, alternate_sign=False, norm=None, binary=True
    )
    return counter.transform([f"{text} {' '.join(words(text))}"]).indices


def _grams(texts: Sequence[str]) -> Any:
    rows = list(map(_grams_of, texts))
    ends = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (np.ones(ends[-1], dtype=np.float32), np.concatenate(rows), ends), shape=(len(rows), _GRAMS)
    )


class Hybrid(Normalizer):
    """`arrays` are those of an earlier fit to the same pairs."""

    def __init__(
        self,
        inventory: Inventory,
        pairs: Sequence[Pair],
        encoder: Encoder,
        arrays: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self.inventory = inventory
        self._guesser = cache(lambda: _Guesser(inventory, pairs, encoder, arrays))
        self._taught: dict[str, list[int]] = defaultdict(list)
        for phrase, code in pairs:
            self._taught[plain(phrase)].append(inventory.index[code])

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return self._guesser().arrays

    def probabilities(self, phrases: Sequence[str]) -> Vectors:
        """A phrase that the corpus has gets its commonest code there. Only ties and new phrases are guessed."""
        texts, size = list(map(plain, phrases)), len(self.inventory.codes)
        counts = np.array([np.bincount(self._taught.get(text, []), minlength=size) for text in texts], dtype=np.float32)
        undecided = np.flatnonzero(
            (counts == counts.max(axis=1, keepdims=True)).sum(axis=1) > 1 if size > 1 else counts[:, 0] == 0
        )
        for start in range(0, len(undecided), _AT_A_TIME):
            rows = undecided[start : start + _AT_A_TIME]
            counts[rows] += self._guesser().probabilities([texts[row] for row in rows])
        counts /= counts.sum(axis=1, keepdims=True)
        return counts


class _Guesser:
    def __init__(
        self, inventory: Inventory, pairs: Sequence[Pair], encoder: Encoder, arrays: Mapping[str, NDArray[Any]] | None
    ) -> None:
        self.inventory, self._encoder = inventory, encoder
        self._texts, self._taught, counts = targets(pairs, inventory)
        self._words = {word for text in self._texts for word in text.split()}
        self._vectors = arrays["vectors"] if arrays else encoder.encode(self._texts)
        grams = _grams(self._texts)
        self._rarity = (
            np.log((1 + len(self._texts)) / (1 + np.bincount(grams.indices, minlength=_GRAMS)), dtype=np.float32) + 1
        )
        self._grams = self._weighted(grams).T.tocsr()
        codes, self._members = np.nonzero(counts.T)
        self._starts = np.searchsorted(codes, np.arange(len(inventory.codes)))
        self._shares = counts / counts.sum(axis=1, keepdims=True)
        similarities = self._similarities(self._texts, self._vectors)
        inverse = linalg.inv(
            _kernel(*similarities) + _RIDGE * np.eye(len(self._texts), dtype=np.float32), overwrite_a=True
        )
        self._ridge = inverse @ sparse.csr_array(self._shares)
        self._weights = arrays["weights"] if arrays else self._fit_weights(similarities, np.diag(inverse), counts)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"vectors": self._vectors, "weights": self._weights}

    def _weighted(self, grams: Any) -> Any:
        grams.data = self._rarity[grams.indices]
        return normalize(grams)

    def _similarities(self, texts: Sequence[str], vectors: Vectors) -> tuple[Vectors, Vectors]:
        return vectors @ self._vectors.T, (self._weighted(_grams(texts)) @ self._grams).toarray()

    def _features(
        self, texts: Sequence[str], ridge: Vectors, similarities: Sequence[Vectors], asked: Vectors
    ) -> Vectors:
        """For each text and code. `asked` is how often the corpus has the code."""
        nearest = [np.maximum.reduceat(one[:, self._members], self._starts, axis=1) for one in similarities]
        verdicts = np.zeros(ridge.shape, dtype=np.int8)
        for row, text in enumerate(texts):
            found = self.inventory.verdicts(text)
            verdicts[row, list(found)] = list(found.values())
        uses = np.log1p([self.inventory.uses[code] for code in self.inventory.codes])
        columns = [
            ridge,
            *nearest,
            nearest[0] * nearest[1],
            np.log1p(asked),
            uses,
            *(verdicts == one for one in _VERDICTS),
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)

    def _fit_weights(self, similarities: Sequence[Vectors], diagonal: Vectors, counts: Vectors) -> Vectors:
        """On each phrase as it would score were it unseen. Ridge regression gives that without refitting."""
        phrases = np.flatnonzero(self._taught.any(axis=1) & (counts == self._taught).all(axis=1))
        if len(phrases) < _ENOUGH_PHRASES or len(self.inventory.codes) < 2:
            return _USUAL_WEIGHTS
        differences = []
        for start in range(0, len(phrases), _AT_A_TIME):
            rows = phrases[start : start + _AT_A_TIME]
            each, masked = np.arange(len(rows)), [one[rows] for one in similarities]
            for one in masked:
                one[each, rows] = 0
            ridge = self._shares[rows] - self._ridge[rows] / diagonal[rows, None]
            features = self._features(
                [self._texts[row] for row in rows], ridge, masked, self._taught.sum(axis=0) - self._taught[rows]
            )
            scores = np.where(self._taught[rows] > 0, -np.inf, features @ _USUAL_WEIGHTS)
            rivals = np.argsort(-scores, axis=1)[:, : min(_RIVALS, scores.shape[1] - 1)]
            right = features[each, self._taught[rows].argmax(axis=1)]
            differences.append((right[:, None] - features[each[:, None], rivals]).reshape(-1, len(_USUAL_WEIGHTS)))
        stacked = np.concatenate(differences)
        signs = np.resize([1, -1], len(stacked))
        classifier = LogisticRegression(fit_intercept=False, C=10, solver="newton-cholesky").fit(
            stacked * signs[:, None].astype(float), signs
        )
        return np.asarray(classifier.coef_[0], dtype=np.float32)

    def _respelled(self, text: str) -> str:
        """One wrong letter can take an embedding far away."""
        known = terminology().spellings
        return " ".join(
            word
            if word in self._words or word in known or self._encoder.is_common(word)
            else respell(word, self._words) or word
            for word in text.split()
        )

    def probabilities(self, texts: list[str]) -> Vectors:
        texts = list(map(self._respelled, texts))
        similarities = self._similarities(texts, self._encoder.encode(texts))
        features = self._features(texts, _kernel(*similarities) @ self._ridge, similarities, self._taught.sum(axis=0))
        return np.asarray(special.softmax(features @ self._weights, axis=1), dtype=np.float32)


def _kernel(meaning: Vectors, spelling: Vectors) -> Vectors:
    return np.asarray(_MEANING * np.exp(_SHARPNESS * (meaning - 1)) + (1 - _MEANING) * spelling, dtype=np.float32)
