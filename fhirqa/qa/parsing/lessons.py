"""What a site's corpus has taught about wording."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.roles import Sort


@dataclass(frozen=True)
class Lessons:
    phrases: Mapping[str, str] = field(default_factory=dict)


def without_sorts(scores: Scores, sorts: Collection[Sort]) -> Scores:
    left = (scores.sorts + 1e-9) * np.array([one not in sorts for one in Sort], dtype=np.float32)
    return replace(scores, sorts=left / left.sum())
