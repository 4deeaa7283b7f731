"""Adjusts the ranker's weights to known mappings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats

_STIFFNESS = 8.0  # a weight moves by about a third of itself before the examples must argue for more
_SLIPS = 0.03  # the share of approved mappings that nothing could explain


def fitted(
    weights: Floats,
    nothing: float | None,
    cases: Sequence[tuple[Floats, int]],
    free_from: int,
    stiffness: float = _STIFFNESS,
) -> Floats:
    """The weights that make each case's right column likeliest, held near those given.

    Those before `free_from` keep their signs. The rest may turn: at some sites, a code in use is a code taken.
    `nothing` is the cost of choosing no code; without it, one must be chosen.
    """
    from scipy.optimize import minimize

    measures = np.zeros((len(cases), max(one.shape[1] for one, _ in cases), len(weights)))
    present = np.zeros(measures.shape[:2], dtype=bool)
    for at, (one, _) in enumerate(cases):
        measures[at, : one.shape[1]], present[at, : one.shape[1]] = one.T * weights, True
    right = np.arange(len(cases)), [column for _, column in cases]
    is_free = np.arange(len(weights)) >= free_from
    pulls = np.where(is_free, stiffness / 4, stiffness)

    def loss(scales: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = np.exp(((nothing or 0) - measures @ scales).clip(-200, 200)) * present
        chances = odds / ((nothing is not None) + odds.sum(axis=1, keepdims=True))
        explained = chances[right] + _SLIPS / measures.shape[1]
        pull = measures[right] - np.einsum("ck,ckw->cw", chances, measures)
        penalty = pulls @ (scales - 1) ** 2 / 2
        return float(penalty - np.log(explained).sum()), pulls * (scales - 1) + chances[right] / explained @ pull

    result = minimize(
        loss, np.ones(len(weights)), jac=True, method="L-BFGS-B", bounds=[(-2 if free else 0.2, 5) for free in is_free]
    )
    return np.asarray(weights * result.x, dtype=np.float32)
