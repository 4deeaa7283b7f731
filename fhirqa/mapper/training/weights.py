"""Fits the ranking, and then the doubt that the table has the right code at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.lexicon import IMAGING, LABORATORY, lexicon
from fhirqa.mapper.methods.chances import Weights, sign_names, signs
from fhirqa.mapper.methods.comparison import Comparer, Comparison, first_weights
from fhirqa.mapper.methods.fitting import fitted
from fhirqa.mapper.methods.reading import QueryReader
from fhirqa.mapper.methods.scanning import Scanner
from fhirqa.mapper.training.catalogues import Laboratory, World

_KEPT = (0.95, 0.75, 0.6, 0.5)  # the share of the world's tests that each table has; the first stands for all of LOINC
_LABORATORIES = 8  # for each table
_ROWS = {LABORATORY: 600, IMAGING: 100}  # of each catalogue
# How many rows the lexicon's own weights are worth. Made-up names are tidier than real ones, so they do not rule alone.
_TRUST = {LABORATORY: 0.01, IMAGING: 1.0}
_RIDGE = 0.001


@dataclass(frozen=True, slots=True)
class _Case:
    compared: Comparison
    right: int | None  # its column, if the right code is in the table and was found
    is_whole: bool


def fit_weights(field: str, rows: int | None = None) -> dict[str, dict[str, float]]:
    """The same every time."""
    rules = lexicon(field)
    cases, first = list(_cases(field, rows or _ROWS[field])), Weights.of(rules, {})
    ranked = [(case.compared.measures, case.right) for case in cases if case.right is not None]
    ranking = fitted(first.ranking, None, ranked, len(first.ranking), stiffness=_TRUST[field] * len(ranked))
    doubt = _doubt(cases, replace(first, ranking=ranking))
    named = {
        "ranking": zip(first_weights(rules), ranking, strict=True),
        "doubt": zip(sign_names(rules), doubt, strict=True),
    }
    return {part: {name: round(float(weight), 2) for name, weight in pairs} for part, pairs in named.items()}


def _cases(field: str, rows: int) -> Iterator[_Case]:
    chance = Random(0)
    for kept in _KEPT:
        world = World(field, chance)
        shelf = LoincIndex.of(world.table(kept)).shelves[field]
        reader, comparer = QueryReader(Scanner(shelf, {})), Comparer(shelf)
        for example in (one for _ in range(_LABORATORIES) for one in Laboratory(world, chance).catalogue(rows)):
            query = reader.read(example.term)
            compared = comparer.compare(query, comparer.retrieve(query))
            if codes := [shelf.codes[row] for row in compared.rows]:
                yield _Case(compared, codes.index(example.loinc) if example.loinc in codes else None, kept == _KEPT[0])


def _doubt(cases: Sequence[_Case], weights: Weights) -> NDArray[np.float64]:
    """A logistic regression that corrects the odds which the ranking gives to all its codes together."""
    odds = [weights.nothing - weights.ranking @ case.compared.measures for case in cases]
    seen = np.array(
        [signs(case.compared, own, case.is_whole) for case, own in zip(cases, odds, strict=True)], dtype=np.float64
    )
    before, is_there = np.array([logsumexp(own) for own in odds]), np.array([one.right is not None for one in cases])

    def loss(doubt: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        after = before - seen @ doubt
        cost = np.mean(np.logaddexp(0, after) - is_there * after) + _RIDGE * doubt @ doubt / 2
        return float(cost), (is_there - expit(after)) @ seen / len(cases) + _RIDGE * doubt

    return np.asarray(minimize(loss, np.zeros(seen.shape[1]), jac=True, method="L-BFGS-B").x)
