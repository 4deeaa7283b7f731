"""Scores a question's candidate readings with a linear model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import exp

from fhirqa.qa.parsing.linking import Option, family_of
from fhirqa.qa.parsing.plans import Plan
from fhirqa.qa.parsing.segments import Segments
from fhirqa.records.model.chart import Kind


@dataclass(frozen=True, slots=True)
class Candidate:
    plan: Plan
    option: Option


def is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("is", "us", "ss"))


def wording(segments: Segments) -> list[str]:
    """The question's words and word pairs, with its concept, times and numbers masked."""
    parts = [(token.start, "CONCEPT") for token in segments.concept]
    parts += [(tag.start, tag.role.upper()) for tag in segments.tags if not tag.is_silent]
    parts += [(trigger.start, word) for trigger in segments.triggers for word in trigger.text.split()]
    sequence = ["^", *(word for _, word in sorted(parts, key=lambda part: part[0])), "$"]
    plural = ["PLURAL"] if segments.concept and is_plural(segments.concept[-1].text) else []
    return list(dict.fromkeys([*sequence, *plural, *map(" ".join, pairwise(sequence))]))


def features(candidate: Candidate, words: list[str]) -> Iterator[str]:
    plan, family = candidate.plan, candidate.option.family
    shape = [
        f"head={plan.head}",
        *(f"op={name}" for name in plan.chain),
        *(f"filter={name}" for name in sorted(plan.filters)),
    ]
    yield f"chain={' '.join(plan.chain)}"
    yield f"chain={' '.join(plan.chain)}&{family}"
    yield from (f"{part}&{family}" for part in shape)
    yield from (f"{part}&{word}" for part in (*shape, family) for word in words)


def rank(
    candidates: list[Candidate], segments: Segments, weights: Mapping[str, float]
) -> list[tuple[Candidate, float]]:
    """Best first, each with its probability. Plans that differ only in their marks count once."""
    words = wording(segments)
    distinct = {
        (one.plan.chain, one.plan.filters, one.option): one
        for one in sorted(candidates, key=lambda one: (len(one.plan.marks), sorted(one.plan.marks)))
    }
    scores = [(one, sum(weights.get(feature, 0) for feature in features(one, words))) for one in distinct.values()]
    best = max(score for _, score in scores)
    total = sum(exp(score - best) for _, score in scores)
    ranked = [(one, exp(score - best) / total) for one, score in scores]
    return sorted(
        ranked, key=lambda pair: (-pair[1], pair[0].plan.chain, sorted(pair[0].plan.filters), pair[0].option.family)
    )


def frame_features(segments: Segments, kind: Kind | None) -> list[str]:
    words, family = wording(segments), family_of(kind) if kind else ""
    return list(
        dict.fromkeys(
            [*words, *(f"{family}&{word}" for word in words), *(f"concept={word}" for word in segments.phrase.words)]
        )
    )


def likeliest_frame(
    segments: Segments, kind: Kind | None, frames: Mapping[str, Mapping[str, float]]
) -> tuple[str, float]:
    """The time frame that a site's questions of this wording have, and its probability."""
    names = frame_features(segments, kind) if frames else []
    scores = {frame: sum(weights.get(name, 0) for name in names) for frame, weights in frames.items()}
    best = max(scores, key=scores.__getitem__, default="")
    return best, 1 / (1 + exp(-scores[best])) if len(scores) > 1 else 1
