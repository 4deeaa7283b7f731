"""What a site's corpus has taught about wording."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import exp
from typing import Any, Self

from fhirqa.grammar.types import check
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.parsing.masking import Wording
from fhirqa.qa.parsing.reshaping import SHAPING
from fhirqa.qa.parsing.roles import ROLES
from fhirqa.qa.parsing.shapes import Shape, shape_of

Weights = Mapping[str, float]
_LEAST_SHARE_OF_WORDS = 0.5


@dataclass(frozen=True)
class Correction:
    """A shape that a site means where the parser reads another, and the wording that calls for it."""

    shape: Shape  # a skeleton
    weights: Weights
    roles: frozenset[str]  # those in the questions that taught it
    words: frozenset[str]  # likewise

    def covers(self, wording: Wording) -> bool:
        """Wording unlike the corpus's is left alone, and so is an operator word that the correction never met."""
        known = sum(word in self.words for word in wording.words)
        return wording.roles & SHAPING <= self.roles and known > _LEAST_SHARE_OF_WORDS * len(wording.words)


@dataclass(frozen=True)
class Lessons:
    phrases: Mapping[str, str] = field(default_factory=dict)  # each with its role
    wordings: Mapping[str, Mapping[str, Shape]] = field(default_factory=dict)  # by the family of records; "" for any
    corrections: Mapping[Shape, tuple[Correction, ...]] = field(default_factory=dict)  # by the skeleton that was read
    frames: Mapping[str, Weights] = field(default_factory=dict)
    refused: frozenset[str] = frozenset()  # wordings that cannot be answered
    ruled_out: Mapping[str, frozenset[str]] = field(default_factory=dict)  # the names that a phrase does not mean

    def to_json(self) -> dict[str, Any]:
        def written(one: Correction) -> dict[str, Any]:
            return {
                "shape": str(one.shape),
                "weights": one.weights,
                "roles": sorted(one.roles),
                "words": sorted(one.words),
            }

        return {
            "phrases": self.phrases,
            "wordings": {
                text: {family: str(one) for family, one in own.items()} for text, own in self.wordings.items()
            },
            "corrections": {str(shape): list(map(written, own)) for shape, own in self.corrections.items()},
            "frames": self.frames,
            "refused": sorted(self.refused),
            "ruled_out": {phrase: sorted(names) for phrase, names in self.ruled_out.items()},
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Raises FormError, or one of Python's own errors, where it is damaged."""

        def read(one: Mapping[str, Any]) -> Correction:
            return Correction(
                _shape(one["shape"]), _numbers(one["weights"]), frozenset(one["roles"]), frozenset(one["words"])
            )

        if not set(saved["phrases"].values()) <= set(ROLES):
            raise ValueError
        return cls(
            saved["phrases"],
            {text: {family: _shape(one) for family, one in own.items()} for text, own in saved["wordings"].items()},
            {_shape(text): tuple(map(read, own)) for text, own in saved["corrections"].items()},
            {frame: _numbers(weights) for frame, weights in saved["frames"].items()},
            frozenset(saved.get("refused", ())),
            {phrase: frozenset(names) for phrase, names in saved.get("ruled_out", {}).items()},
        )

    def shape_of_wording(self, wording: Wording) -> Shape | None:
        shapes = self.wordings.get(str(wording), {})
        return shapes.get(wording.family) or shapes.get("")

    def corrected(self, shape: Shape, wording: Wording) -> tuple[Shape, float] | None:
        """What the site means by such wording, with its probability, where that is not this shape."""
        rivals = self.corrections.get(skeleton(shape), ())
        chances = [(_chance(one.weights, wording.cues), one) for one in rivals if one.covers(wording)]
        chance, best = max(chances, key=lambda pair: pair[0], default=(0, None))
        if not best or chance <= 1 / 2:
            return None
        kept = shape.in_paper.filters - skeleton(shape).filters
        return Shape.of(best.shape.chain, best.shape.filters | kept), chance

    def frame(self, wording: Wording) -> tuple[str, float]:
        """The time frame that the site's questions of this wording have, and its probability."""
        chances = {frame: _chance(weights, wording.features) for frame, weights in self.frames.items()}
        best = max(chances, key=chances.__getitem__, default="")
        return best, chances[best] if len(chances) > 1 else 1


@lru_cache(maxsize=1024)
def skeleton(shape: Shape, in_paper: bool = True) -> Shape:
    """Without the conditions whose time or number the question gives."""
    own = shape.in_paper if in_paper else shape
    return Shape.of(own.chain, (one for one in own.filters if SIGNATURES[one].required == 1))


@lru_cache(maxsize=256)
def _shape(text: str) -> Shape:
    from fhirqa.grammar.syntax import parse  # slow to import, and most models have no shapes

    check(form := parse(text), SIGNATURES)
    return shape_of(form)


def _numbers(weights: Mapping[str, Any]) -> Weights:
    return {feature: float(weight) for feature, weight in weights.items()}


def _chance(weights: Weights, features: Iterable[str]) -> float:
    score = sum(weights.get(name, 0) for name in features)
    return 1 / (1 + exp(min(-score, 50)))
