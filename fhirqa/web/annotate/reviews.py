"""A second person's verdict on an annotation. It is kept in the annotation's line, under `reviews`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import DataError, UsageError
from fhirqa.qa.training.annotating import shape_in


class Labels(BaseModel, frozen=True):
    question: str  # with its brackets
    simple_form: str
    form: str
    answer: tuple[str, ...]

    @classmethod
    def of(cls, one: Annotation) -> Self:
        simple_form = one.simple_form
        with suppress(DataError):  # spacing and the order of conditions are no disagreement
            simple_form = str(shape_in(one).simple_form)
        return cls(question=one.bracketed, simple_form=simple_form, form=one.form, answer=tuple(sorted(one.answer)))

    def given_to(self, annotation: Annotation) -> Annotation:
        own = Annotation.from_brackets(self.question, self.simple_form, form=self.form, answer=self.answer)
        return replace(own, patient=annotation.patient, asked_at=annotation.asked_at, comment=annotation.comment)

    def is_like(self, other: "Labels") -> bool:
        """A corpus that was imported may have no full forms."""
        return self == other.model_copy(update={} if self.form and other.form else {"form": self.form})


class Review(BaseModel, frozen=True):
    by: str
    at: str
    saw: Labels
    gave: Labels | None  # None: the question should not be in the corpus
    comment: str = ""


class State(StrEnum):
    UNREVIEWED = "unreviewed"
    AGREED = "agreed"
    DISPUTED = "disputed"


def _entries(annotation: Annotation) -> list[Any]:
    entries = annotation.extra.get("reviews", [])
    return entries if isinstance(entries, list) else [entries]


def reviews_of(annotation: Annotation) -> Iterator[Review]:
    """Oldest first. What another program wrote under the same key is kept, and passed over."""
    for entry in _entries(annotation):
        with suppress(ValidationError):
            yield Review.model_validate(entry)


def standing(annotation: Annotation) -> list[tuple[Review, bool]]:
    """Each reviewer's last review, and whether it agrees, unless the annotation has since become something else."""
    if not (last := {one.by: one for one in reviews_of(annotation)}):
        return []
    labels = Labels.of(annotation)
    verdicts = ((one, one.gave is not None and one.gave.is_like(labels)) for one in last.values())
    return [(one, agrees) for one, agrees in verdicts if agrees or one.saw.is_like(labels)]


def state_of(annotation: Annotation) -> State:
    verdicts = [agrees for _, agrees in standing(annotation)]
    return State.UNREVIEWED if not verdicts else State.AGREED if all(verdicts) else State.DISPUTED


def may_review(annotation: Annotation, reviewer: str) -> bool:
    writers = annotation.author, str(annotation.extra.get("updated_by", ""))
    return reviewer.casefold() not in (one.casefold() for one in writers)


def awaits(annotation: Annotation, reviewer: str) -> bool:
    return bool(annotation.patient) and may_review(annotation, reviewer) and state_of(annotation) is State.UNREVIEWED


def reviewed(annotation: Annotation, by: str, at: str, own: Annotation | None, comment: str) -> Annotation:
    if not may_review(annotation, by):
        raise UsageError(f"{by} wrote or last edited this question; a review needs a second person")
    review = Review(by=by, at=at, saw=Labels.of(annotation), gave=Labels.of(own) if own else None, comment=comment)
    return replace(annotation, extra={**annotation.extra, "reviews": [*_entries(annotation), review.model_dump()]})
