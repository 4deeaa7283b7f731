"""The threshold that best parts similar pairs from the others."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from fhirqa.errors import DataError
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.study.pairs import LOWEST, Pair, distinct

ALL_PAIRS = "all pairs"
ENOUGH_OF_EACH_LABEL = 10  # for a domain to get a threshold of its own

_CANDIDATES = np.arange(LOWEST, 101) / 100


def impurity_curve(pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """For each threshold: the Gini impurity of the labelled pairs on its two sides, weighted by their number."""
    labelled = [pair for pair in pairs if pair.similar is not None]
    labels = np.array([pair.similar for pair in labelled], dtype=np.bool_)
    above = np.array([pair.similarity for pair in labelled]) >= _CANDIDATES[:, None]
    impurity = np.zeros(len(_CANDIDATES))
    for part in (above, ~above):
        impurity += 2 * (part & labels).sum(axis=1) * (part & ~labels).sum(axis=1) / part.sum(axis=1).clip(1)
    return list(zip(_CANDIDATES.tolist(), (impurity / max(len(labelled), 1)).round(6).tolist(), strict=True))


def least_impure(pairs: Sequence[Pair]) -> float:
    """Of equally good thresholds the highest, which is the paper's conservative choice."""
    return min(reversed(impurity_curve(pairs)), key=lambda point: point[1])[0]


def calibrate(pairs: Sequence[Pair], by_domain: bool = False) -> Thresholds:
    """From the pairs that have a label, each once. With `by_domain`, also for each domain that has enough."""
    labelled = [pair for pair in distinct(pairs) if pair.similar is not None]
    if not _rarer_label(labelled):
        raise DataError("label some pairs yes and some no in the column `similar`; a threshold needs both")
    if len(origins := sorted({(pair.encoder, pair.method) for pair in labelled})) > 1:
        raise DataError(f"the pairs are of different encoders or methods: {' and '.join(map(', '.join, origins[:2]))}")
    similar, others = (np.mean([one.similarity for one in labelled if one.similar is label]) for label in (True, False))
    if similar <= others:
        raise DataError("the pairs labelled yes are no more similar than those labelled no; are the labels reversed?")
    domains = _split(labelled, lambda pair: pair.domain) if by_domain else {}
    samples = {ALL_PAIRS: labelled, **_split(labelled, lambda pair: f"{pair.side}, by {pair.by}")}
    return Thresholds(
        *origins[0],
        threshold=least_impure(labelled),
        by_domain={
            name: least_impure(own) for name, own in domains.items() if _rarer_label(own) >= ENOUGH_OF_EACH_LABEL
        },
        origin=f"calibrated on {len(labelled):,} labelled pairs",
        impurity={name: impurity_curve(own) for name, own in samples.items()},
    )


def _rarer_label(pairs: Sequence[Pair]) -> int:
    return min(sum(pair.similar is label for pair in pairs) for label in (True, False))


def _split(pairs: Sequence[Pair], key: Callable[[Pair], str]) -> dict[str, list[Pair]]:
    parts = defaultdict(list)
    for pair in pairs:
        parts[key(pair)].append(pair)
    return dict(sorted(parts.items()))
