"""A second person's verdict on an annotation. It is kept in the annotation's line, under `reviews`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from fhirqa.corpus.annotations import Annotation, Tag
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Codes
from fhirqa.qa.training.annotating import shape_in
from fhirqa.qa.training.checks import limits_in, numbers_in
from fhirqa.qa.training.concept_codes import concepts_of


class Labels(BaseModel, frozen=True):
    question: str  # with its brackets
    simple_form: str
    form: str
    answer: tuple[str, ...]
    answer_kind: AnswerKind = AnswerKind.RECORDS
    corrected_roles: tuple[Tag, ...] = ()

    @classmethod
    def of(cls, one: Annotation) -> Self:
        return cls(
            question=one.bracketed,
            simple_form=_tidied(one.simple_form, one.form),
            form=one.form,
            answer=tuple(sorted(one.answer)),
            answer_kind=one.answer_kind,
            corrected_roles=one.corrected_roles,
        )

    def given_to(self, annotation: Annotation) -> Annotation:
        own = Annotation.from_brackets(self.question, **{key: one for key, one in self if key != "question"})
        return replace(own, patient=annotation.patient, asked_at=annotation.asked_at, comment=annotation.comment)

    @property
    def words(self) -> str:
        return self.question.replace("[", "").replace("]", "")

    @property
    def phrases(self) -> list[str]:
        return sorted(self.question.casefold().replace("]", "[").split("[")[1::2])


@lru_cache(maxsize=4096)
def _tidied(simple_form: str, form: str) -> str:
    """Spacing and the order of conditions are no disagreement."""
    with suppress(DataError):
        return str(shape_in(Annotation("", simple_form, form="" if simple_form else form)).simple_form)
    return simple_form


@dataclass(frozen=True)
class _Arguments:
    """What a full form has that no rewording changes."""

    codes: frozenset[Codes] = frozenset()
    limits: frozenset[float] = frozenset()


@lru_cache(maxsize=4096)
def _arguments(form: str) -> _Arguments:
    with suppress(FhirqaError):  # a corpus that was imported may have no full forms
        tree = parse(form)
        codes = frozenset(one for one in concepts_of(tree) if isinstance(one, Codes))
        return _Arguments(codes, frozenset(numbers_in(limits_in(tree))))
    return _Arguments()


class Comparison(BaseModel, frozen=True):
    """Of two people's labels. A rejection disagrees on everything, and rewording on nothing."""

    seen_form: str
    given_form: str | None = None
    concept: bool = False
    form: bool = False
    answer: bool = False

    @classmethod
    def of(cls, seen: Labels, given: Labels | None) -> Self:
        if given is None:
            return cls(seen_form=seen.simple_form)
        concept, form = (True, True) if seen == given else (_has_same_concept(seen, given), _has_same_form(seen, given))
        answer = (seen.answer_kind, seen.answer) == (given.answer_kind, given.answer)
        return cls(seen_form=seen.simple_form, given_form=given.simple_form, concept=concept, form=form, answer=answer)

    @property
    def overall(self) -> bool:
        return self.concept and self.form and self.answer


def _has_same_concept(seen: Labels, given: Labels) -> bool:
    codes = _arguments(seen.form).codes, _arguments(given.form).codes
    if seen.words == given.words:
        return seen.question == given.question and (codes[0] == codes[1] or not all(codes))
    return codes[0] == codes[1] if all(codes) else seen.phrases == given.phrases


def _has_same_form(seen: Labels, given: Labels) -> bool:
    has_same_limits = not (seen.form and given.form) or _arguments(seen.form).limits == _arguments(given.form).limits
    has_same_roles = seen.words != given.words or seen.corrected_roles == given.corrected_roles
    return seen.simple_form == given.simple_form and has_same_limits and has_same_roles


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


def first_looks(annotation: Annotation) -> list[Comparison]:
    """Each reviewer's first, so that settling a dispute does not hide it."""
    first = {one.by.casefold(): one for one in [*reviews_of(annotation)][::-1]}
    return [Comparison.of(one.saw, one.gave) for one in first.values()]


def standing(annotation: Annotation) -> list[tuple[Review, bool]]:
    """Each reviewer's last review, and whether it agrees, unless the annotation has since become something else."""
    if not (last := {one.by.casefold(): one for one in reviews_of(annotation)}):
        return []
    now = Labels.of(annotation)

    def is_it(labels: Labels | None) -> bool:
        return labels is not None and labels.words == now.words and Comparison.of(now, labels).overall

    return [(one, Comparison.of(now, one.gave).overall) for one in last.values() if is_it(one.saw) or is_it(one.gave)]


def state_of(annotation: Annotation) -> State:
    verdicts = [agrees for _, agrees in standing(annotation)]
    return State.UNREVIEWED if not verdicts else State.AGREED if all(verdicts) else State.DISPUTED


def may_review(annotation: Annotation, reviewer: str) -> bool:
    writers = annotation.author, str(annotation.extra.get("updated_by", ""))
    return not reviewer or reviewer.casefold() not in (one.casefold() for one in writers)


def awaits(annotation: Annotation, reviewer: str) -> bool:
    return bool(annotation.patient) and may_review(annotation, reviewer) and state_of(annotation) is State.UNREVIEWED


def reviewed(annotation: Annotation, by: str, at: str, own: Annotation | None, comment: str) -> Annotation:
    if not may_review(annotation, by):
        raise UsageError(f"{by} wrote or last edited this question; a review needs a second person")
    review = Review(by=by, at=at, saw=Labels.of(annotation), gave=Labels.of(own) if own else None, comment=comment)
    entry = review.model_dump(mode="json", exclude_defaults=True) | {"comment": comment}
    return replace(annotation, extra={**annotation.extra, "reviews": [*_entries(annotation), entry]})
