"""Fits the ranker, and the classifier of time frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fhirqa.qa.parsing.ranker import features, frame_features, wording
from fhirqa.qa.parsing.site import Learned
from fhirqa.qa.training.examples import Example, Key

_SMALLEST_WEIGHT = 0.03
_PRIOR = ""  # the column for the score that the earlier weights give
_Row = tuple[list[int], list[float]]


class _Columns:
    """Numbers features as they come. A feature that no row of a fit has gets no weight."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def row(self, values: Mapping[str, float]) -> _Row:
        return [self._numbers.setdefault(name, len(self._numbers)) for name in values], list(values.values())

    def matrix(self, rows: Sequence[_Row]) -> Any:
        ends = np.cumsum([0, *(len(columns) for columns, _ in rows)], dtype=np.int32)
        columns = np.array([column for own, _ in rows for column in own], dtype=np.int32)
        return sparse.csr_matrix(
            ([value for _, own in rows for value in own], columns, ends), shape=(len(rows), len(self._numbers))
        )

    def named(self, weights: Any) -> dict[str, float]:
        names = list(self._numbers)
        return {
            names[number]: round(float(weights[number]), 3)
            for number in np.flatnonzero(abs(weights) >= _SMALLEST_WEIGHT)
        }


def _fitted(rows: Any, labels: Any, strength: float) -> Any:
    return (
        LogisticRegression(fit_intercept=False, C=strength, solver="liblinear", tol=0.001, random_state=0)
        .fit(rows, labels)
        .coef_[0]
    )


class RankerFitter:
    """Pairwise logistic regression on top of `prior`: the right candidate should outscore each wrong one."""

    def __init__(self, prior: Mapping[str, float]) -> None:
        self._prior, self._columns = prior, _Columns()
        self._rows: dict[tuple[Example, Key], list[_Row]] = {}

    def _differences(self, example: Example, learned: Learned) -> Iterable[_Row]:
        segments, candidates = example.readings(learned)
        question = wording(segments)

        def score(names: Iterable[str]) -> float:
            return sum(self._prior.get(name, 0) for name in names)

        if not (right := example.right(learned)):
            return
        best = max(right, key=lambda one: (score(features(one, question)), len(one.plan.filters)))
        good = frozenset(features(best, question))
        # A wrong candidate differs in its plan or in its kind; those that differ in both teach nothing more.
        wrong = [one for one in candidates if (one.option == best.option) != example.agrees(one.plan)]
        wrong = [one for one in wrong if example.kind or one.option == best.option]
        for bad in sorted({tuple(features(one, question)) for one in wrong}):
            row = dict.fromkeys(sorted(good.difference(bad)), 1.0) | dict.fromkeys(sorted(set(bad) - good), -1.0)
            yield self._columns.row(row | ({_PRIOR: score(good) - score(bad)} if self._prior else {}))

    def fit(self, examples: Sequence[Example], learned: Learned) -> dict[str, float]:
        rows = []
        for example in examples:
            if (key := (example, example.key(learned))) not in self._rows:
                self._rows[key] = list(self._differences(example, learned))
            rows += self._rows[key]
        if len(rows) < 2:
            return dict(self._prior)
        signs = np.resize([1, -1], len(rows))
        weights = self._columns.named(_fitted(sparse.diags(signs.astype(float)) @ self._columns.matrix(rows), signs, 1))
        # The prior speaks for all the wordings that this corpus lacks, so it is never weighed down.
        trust = max(weights.pop(_PRIOR, 1), 1)
        return {
            **self._prior,
            **{name: round(self._prior.get(name, 0) + weight / trust, 3) for name, weight in weights.items()},
        }


class FrameFitter:
    def __init__(self) -> None:
        self._columns = _Columns()
        self._rows: dict[Example, _Row] = {}

    def fit(self, examples: Sequence[Example]) -> dict[str, dict[str, float]]:
        framed = [one for one in examples if one.frame]
        for example in framed:
            if example not in self._rows:
                names = frame_features(example.readings({})[0], example.kind)
                self._rows[example] = self._columns.row(dict.fromkeys(names, 1.0))
        frames = sorted({one.frame for one in framed})
        if len(frames) < 2:
            return {frame: {} for frame in frames}
        rows = self._columns.matrix([self._rows[one] for one in framed])
        return {
            frame: self._columns.named(_fitted(rows, [one.frame == frame for one in framed], 3)) for frame in frames
        }
