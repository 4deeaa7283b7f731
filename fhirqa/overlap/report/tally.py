"""Everything that the report needs, in a form that adds up: its size does not grow with the number of patients."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import number_of

EVERYONE = ""  # the population of which cohorts are parts
RESAMPLES = 1000

Key = tuple[Any, ...]
_COUNTERS = ("counts", "curve", "sizes", "concepts", "left_out", "languages", "cohort_codes")


@dataclass
class Tally:
    # (population, by, side, domain, matched)
    counts: Counter[Key] = field(default_factory=Counter)
    # (by, side, similarity in whole hundredths)
    curve: Counter[Key] = field(default_factory=Counter)
    # (population, by, measure, value): how often each value was met, for totals and medians
    sizes: Counter[Key] = field(default_factory=Counter)
    # (side, code, name, domain, whether it is ever matched): patients
    concepts: Counter[Key] = field(default_factory=Counter)
    # (what, reason)
    left_out: Counter[Key] = field(default_factory=Counter)
    # (language, what is lacking to read it): notes
    languages: Counter[Key] = field(default_factory=Counter)
    # (cohort, code, name): patients
    cohort_codes: Counter[Key] = field(default_factory=Counter)
    # (population, by, side, domain): matched and total in each resample of the patients
    resamples: dict[Key, NDArray[np.int64]] = field(default_factory=dict)
    # Random draws. Each item starts with its lot, a hash, and the lowest lots stay; the key ends with how many.
    draws: dict[Key, list[Key]] = field(default_factory=dict)

    def leave_out(self, what: str, counts: Mapping[str, int]) -> None:
        self.left_out.update({(what, reason): count for reason, count in counts.items()})

    def count_patient(self, patient: str, counts: Counter[Key]) -> None:
        """The Poisson bootstrap: how often a patient is drawn depends on their id alone, so it needs no second pass."""
        self.counts.update(counts)
        drawn = np.random.default_rng(number_of(patient)).poisson(size=RESAMPLES)
        keys = list(dict.fromkeys(key[:-1] for key in counts))
        own = [(counts[*key, True], counts[*key, True] + counts[*key, False]) for key in keys]
        for key, more in zip(keys, np.multiply.outer(own, drawn), strict=True):
            self._resample(key, more)

    def _resample(self, key: Key, more: NDArray[np.int64]) -> None:
        self.resamples[key] = self.resamples.get(key, 0) + more

    def draw(self, key: Key, *items: Key) -> None:
        """Of items with one lot, the first in order stays."""
        kept = self.draws.get(key, [])
        if len(kept) == key[-1] and min(items)[0] > kept[-1][0]:
            return
        by_lot = {item[0]: item for item in sorted((*kept, *items), reverse=True)}
        self.draws[key] = sorted(by_lot.values())[: key[-1]]

    def add(self, other: Self) -> None:
        for name in _COUNTERS:
            getattr(self, name).update(getattr(other, name))
        for key, values in other.resamples.items():
            self._resample(key, values)
        for key, items in other.draws.items():
            self.draw(key, *items)

    def to_json(self) -> str:
        tables = {name: list(table.items()) for name, table in vars(self).items()}
        return orjson.dumps(tables, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        tables = {name: {tuple(key): value for key, value in rows} for name, rows in orjson.loads(text).items()}
        return cls(
            **{name: Counter(tables[name]) for name in _COUNTERS},
            resamples={key: np.array(values) for key, values in tables["resamples"].items()},
            draws={key: list(map(tuple, items)) for key, items in tables["draws"].items()},
        )
