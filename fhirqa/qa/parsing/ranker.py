"""How likely each reading is to be what was meant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp, log

from fhirqa.normalizer.text.words import stem
from fhirqa.qa.parsing.concepts.absence import is_a_term
from fhirqa.qa.parsing.reading.marks import Marking
from fhirqa.qa.parsing.readings import Reading
from fhirqa.qa.parsing.roles import NAMES
from fhirqa.qa.parsing.wording import small_words

_TINY = 1e-4


@dataclass(frozen=True)
class Ranker:
    """Logistic weights, fitted on wording that the reader never saw."""

    weights: Mapping[str, float]
    familiar: frozenset[str]  # the stems that training questions leave unmarked

    def features(self, reading: Reading, rivals: Sequence[Reading]) -> dict[str, float]:
        marking = reading.marking
        things = [(one.thing, one) for one in reading.subjects if one.thing]
        meaningful = sum(one.mass for one in rivals if one.is_meaningful)
        strange = self.strange(marking)
        return {
            "constant": 1,
            "odds": _log_odds(reading.mass),
            "odds among the meaningful": _log_odds(reading.mass / (meaningful or 1)),
            "odds among all": _log_odds(reading.mass / sum(one.mass for one in rivals)),
            "weakest word": log(marking.weakest + _TINY),
            "cost": min(reading.cost, 3),
            "marks": log(1 + len(marking.marks)),
            "unknown names": sum(not (own.links or is_a_term(thing)) for thing, own in things),
            "strange words": min(len(strange), 2),
            "unmarked denial": not small_words("negations").isdisjoint(marking.unmarked),
            "asides": bool(marking.asides),
            "no name": not marking.of(*NAMES),
        }

    def strange(self, marking: Marking) -> tuple[str, ...]:
        return tuple(word for word in marking.unmarked if word.isalpha() and stem(word) not in self.familiar)

    def ranked(self, readings: Sequence[Reading]) -> list[tuple[Reading, float]]:
        """The meaningful ones, the likeliest first, each with its probability."""
        scored = [(one, self._probability(one, readings)) for one in readings if one.is_meaningful]
        return sorted(scored, key=lambda pair: -pair[1])

    def _probability(self, reading: Reading, rivals: Sequence[Reading]) -> float:
        score = sum(self.weights.get(name, 0) * value for name, value in self.features(reading, rivals).items())
        return 1 / (1 + exp(-score))


def _log_odds(probability: float) -> float:
    return log((probability + _TINY) / (max(1 - probability, 0) + _TINY))
