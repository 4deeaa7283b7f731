"""Fits the classifiers over a site's wording: its corrections of the parser's shapes, and its time frames."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fhirqa.qa.parsing.lessons import Correction, Weights, skeleton
from fhirqa.qa.parsing.masking import Wording
from fhirqa.qa.parsing.shapes import Shape
from fhirqa.qa.training.examples import Example

_SMALLEST_WEIGHT = 0.03
_FEWEST_TO_GENERALISE = 6  # of questions read with one shape; fewer cannot show which of their words matter
_STRENGTH_OF_CORRECTIONS, _STRENGTH_OF_FRAMES = 3, 3
_Row = tuple[Wording, Shape | None]  # with the shape that was meant, where the parser read another


class _Matrix:
    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        numbers: dict[str, int] = {}
        columns = np.array([numbers.setdefault(name, len(numbers)) for row in rows for name in row], dtype=np.int32)
        ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        self._names, self._rows = list(numbers), sparse.csr_matrix((np.ones(len(columns)), columns, ends))

    def weights(self, labels: Sequence[bool], strength: float) -> dict[str, float]:
        """Of a logistic regression."""
        classifier = LogisticRegression(fit_intercept=False, C=strength, solver="liblinear", tol=0.001, random_state=0)
        fitted: Any = classifier.fit(self._rows, labels).coef_[0].round(3)
        return {self._names[at]: float(fitted[at]) for at in np.flatnonzero(abs(fitted) >= _SMALLEST_WEIGHT)}


def learn_frames(examples: Sequence[Example], phrases: Mapping[str, str]) -> dict[str, Weights]:
    framed = [one for one in examples if one.frame]
    frames = sorted({one.frame for one in framed})
    if len(frames) < 2:
        return {frame: {} for frame in frames}
    matrix = _Matrix([one.attempt(phrases).wording.features for one in framed])
    return {frame: matrix.weights([one.frame == frame for one in framed], _STRENGTH_OF_FRAMES) for frame in frames}


def learn_corrections(examples: Sequence[Example], phrases: Mapping[str, str]) -> dict[Shape, tuple[Correction, ...]]:
    """For each shape that the parser reads, those that the site means instead."""
    groups: dict[Shape, list[_Row]] = defaultdict(list)
    for example in examples:
        attempt = example.attempt(phrases)
        if (read := attempt.read.shape) and example.wanted.is_flat:
            is_kept = skeleton(read) == skeleton(example.wanted) and not read.asks_more_than(example.wanted)
            groups[skeleton(read)].append((attempt.wording, None if is_kept else skeleton(example.wanted, False)))
    return {read: found for read, rows in groups.items() if (found := _corrections(tuple(rows)))}


@lru_cache(maxsize=256)  # from one fold to the next, one group changes
def _corrections(rows: tuple[_Row, ...]) -> tuple[Correction, ...]:
    shapes = sorted({meant for _, meant in rows if meant}, key=str)
    if not shapes or len(set(rows)) < _FEWEST_TO_GENERALISE:
        return ()
    # The empty row stands for all the wording that the corpus lacks, which is left as it is read.
    matrix = _Matrix([["^", "$"], *(wording.cues for wording, _ in rows)])
    found = []
    for shape in shapes:
        weights = matrix.weights([False, *(meant == shape for _, meant in rows)], _STRENGTH_OF_CORRECTIONS)
        own = [wording for wording, meant in rows if meant == shape]
        roles, words = frozenset().union(*(one.roles for one in own)), frozenset().union(*(one.words for one in own))
        found.append(Correction(shape, weights, roles, words))
    return tuple(found)
