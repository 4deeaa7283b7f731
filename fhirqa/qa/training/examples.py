"""An annotation as the parser would see it, given its concept's span. Nothing here depends on another annotation."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import orjson

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import FormError
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.parsing import linking
from fhirqa.qa.parsing.linking import Option
from fhirqa.qa.parsing.parser import absent_options
from fhirqa.qa.parsing.plans import Plan, plans
from fhirqa.qa.parsing.ranker import Candidate
from fhirqa.qa.parsing.segments import Segments, segment
from fhirqa.qa.parsing.site import Learned, with_learned
from fhirqa.qa.parsing.tags import Tag
from fhirqa.qa.training.annotating import frame_of, shape_in
from fhirqa.records.model.chart import Kind
from fhirqa.records.model.concept import Concept

Key = tuple[tuple[str, tuple[str, ...]], ...]


def corpus_hash(annotations: Sequence[Annotation]) -> str:
    return hashlib.sha256(b"\n".join(orjson.dumps(one.to_json()) for one in annotations)).hexdigest()


class Example:
    """`is_exact`: its form is in this package's language, even where it uses only the paper's operators."""

    def __init__(self, annotation: Annotation, encoder: Encoder, is_exact: bool = False) -> None:
        self.annotation, self.shape, self.frame = annotation, shape_in(annotation), frame_of(annotation)
        self._is_exact = is_exact or self.shape != self.shape.in_paper
        try:
            self.kind = next((kind for kind in Kind if kind in kinds_named(annotation.kind)), None)
        except FormError as error:
            raise annotation.error(error) from None
        # "When was he admitted?" has an event for its concept.
        spans = [(one.start, one.end) for one in annotation.concepts]
        spans = spans or [
            (one.start, one.end) for one in annotation.tags if one.role.endswith(("admission", "discharge"))
        ]
        self._segments = segment(
            annotation.question, Catalogue(self.entries), encoder, spans=[] if is_exact else spans, only_spans=True
        )
        places = [
            Tag(one.role, one.start, one.end, "at_location", (annotation.question[one.start : one.end],))
            for one in annotation.tags
            if one.role == "location"
        ]
        leftover = (
            word for word in self._segments.leftover if not any(one.start <= word.start < one.end for one in places)
        )
        self._segments = replace(self._segments, tags=(*self._segments.tags, *places), leftover=tuple(leftover))
        self._readings: dict[Key, tuple[Segments, list[Candidate]]] = {}

    @cached_property
    def entries(self) -> list[Entry]:
        names = {one.name for one in self.annotation.concepts if one.name}
        return [linking.entry_for(self.kind, Concept(names=(name,))) for name in names] if self.kind else []

    @cached_property
    def words(self) -> list[str]:
        """Those outside the concept, which a learned lexicon may speak of."""
        return sorted({one.text for one in self._segments.leftover} | {one.text for one in self._segments.triggers})

    def key(self, learned: Learned) -> Key:
        return tuple((word, tuple(learned[word])) for word in self.words if word in learned)

    def readings(self, learned: Learned) -> tuple[Segments, list[Candidate]]:
        """Its candidates, as they would be in a chart that had its record under every possible kind."""
        if (key := self.key(learned)) not in self._readings:
            segments = with_learned(self._segments, dict(key))
            own = [Option((self.kind,))] if self.kind else []
            options = own + [one for one in absent_options(segments) if not own or one.family != own[0].family]
            options = options if own else [*options, Option((Kind.OBSERVATION,))]
            arrangements = plans(segments.without_blockers())
            self._readings[key] = (
                segments,
                [Candidate(plan, one) for plan in arrangements for one in options if plan.suits(one.kinds[0])],
            )
        return self._readings[key]

    def is_own_kind(self, candidate: Candidate) -> bool:
        return self.kind is None or candidate.option.kinds == (self.kind,)

    def agrees(self, plan: Plan) -> bool:
        if not self._is_exact:
            return plan.in_paper == self.shape
        # The present tense is settled after ranking, so a label's is_current need not be in the plan.
        implied = {"is_current"} if "present" in plan.marks or plan.head != "delta" else set()
        return plan.chain == self.shape.chain and plan.filters <= self.shape.filters <= plan.filters | implied

    def right(self, learned: Learned) -> list[Candidate]:
        return [one for one in self.readings(learned)[1] if self.is_own_kind(one) and self.agrees(one.plan)]
