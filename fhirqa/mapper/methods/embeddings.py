"""Likeness in meaning, for terms whose words do not settle the matter."""

from collections.abc import Iterator, Sequence

import numpy as np

from fhirqa.mapper.loinc.index import Floats, Progress, Rows, Shelf
from fhirqa.normalizer.cache import cached, digest
from fhirqa.normalizer.models.encoder import Encoder

_BATCH = 256
_SUBJECTS = 2000  # encoding all of LOINC's would take most of a minute, and seldom finds a rare one
_NEAREST = 8
_UNRELATED = 0.45  # the cosine of names that have nothing to do with each other


def neighbours(
    shelf: Shelf, texts: Sequence[str], encoder: Encoder, progress: Progress
) -> Iterator[tuple[Rows, Floats]]:
    """For each text: the rows with the nearest subjects, and its likeness to the common ones, from 0 to 1."""
    by_use = shelf.subject_of[np.argsort(shelf.rarity + shelf.inactive, kind="stable")]
    common = np.array(list(dict.fromkeys(by_use.tolist()))[:_SUBJECTS])
    subjects = [shelf.subjects[at].lower() for at in common]

    def encode() -> dict[str, np.ndarray]:
        vectors = encoder.encode_bulk(subjects, lambda done: progress("Encoding LOINC", done, len(subjects)))
        return {"vectors": vectors.astype(np.float16)}

    name = digest(encoder.name.encode(), "\n".join(subjects).encode())
    vectors = cached("loinc", name, encode)["vectors"].astype(np.float32)
    asked = encoder.encode_bulk(texts, lambda done: progress("Encoding terms", done, len(texts)))
    order = np.argsort(shelf.subject_of, kind="stable")
    starts = np.searchsorted(shelf.subject_of[order], np.arange(len(shelf.subjects) + 1))
    for start in range(0, len(texts), _BATCH):
        for cosines in asked[start : start + _BATCH] @ vectors.T:
            near = np.flatnonzero(cosines > max(_UNRELATED, cosines.max() - 0.1))
            near = near[np.argsort(-cosines[near], kind="stable")[:_NEAREST]]
            rows = np.concatenate([order[:0], *(order[starts[at] : starts[at + 1]] for at in common[near])])
            likeness = np.zeros(len(shelf.subjects), dtype=np.float32)
            likeness[common] = np.maximum(cosines - _UNRELATED, 0) / (1 - _UNRELATED)
            yield rows, likeness
