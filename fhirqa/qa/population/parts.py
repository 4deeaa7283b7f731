"""Cuts a question about a population into its parts, each of which can be asked of one patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from fhirqa.normalizer.models.encoder import Vectors
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.reading.network import Scores, Word
from fhirqa.qa.parsing.roles import (
    BEYOND,
    CONNECTIVES,
    LIMITS,
    OUTSIDE,
    OVER_PATIENTS,
    PARTS,
    RELATIONS,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.parsing.wording import small_words

AGGREGATES = frozenset({"mean", "median", "max", "min", "sum"})
_MAY_BE_OUTSIDE = AGGREGATES | OVER_PATIENTS | {"and", "or", "not", "except", "unit", BEYOND}
_JOINTS = CONNECTIVES | RELATIONS
_OF_THE_PERSON = frozenset({"female", "male", "alive"})
_EVEN = 1 / 2
_BEAM, _LEAST_SHARE = 5, 0.08


@dataclass(frozen=True)
class Part:
    kind: str  # one of PARTS; OUTSIDE for a mark that is said of the whole
    marks: tuple[Mark, ...]
    words: tuple[int, ...]  # their places in the question

    @property
    def sort(self) -> Sort:
        return Sort(self.kind.rstrip("%"))

    @property
    def is_criterion(self) -> bool:
        return self.kind != OUTSIDE and self.sort in YES_OR_NO

    @property
    def is_tested(self) -> bool:
        return self.kind.endswith("%")

    @property
    def roles(self) -> frozenset[str]:
        return frozenset(one.role for one in self.marks)

    def of_any_time(self) -> Self:
        return replace(self, kind=self.kind.replace("is", "ever")) if self.is_criterion else self

    def led_by(self, marks: Sequence[Mark], scores: Scores) -> Self:
        """With these marks first, whether they were its own or another part's."""
        leading = [at for one in marks for at in words_of(one, scores)]
        words = (*leading, *(at for at in self.words if at not in leading))
        return replace(self, marks=(*marks, *(one for one in self.marks if one not in marks)), words=words)


def words_of(mark: Mark, scores: Scores) -> list[int]:
    return [at for at, word in enumerate(scores.words) if mark.start <= word.start < mark.end]


def ways_to_cut(marking: Marking, scores: Scores) -> list[tuple[list[Part], float]]:
    """The likeliest few, each with its parts in the question's order, and its probability."""
    beam: list[tuple[list[Part], float]] = [([], 1.0)]
    for mark in marking.marks:
        longer = [(own, chance * more) for parts, chance in beam for own, more in _continued(parts, mark, scores)]
        longer.sort(key=lambda one: -one[1])
        beam = [one for one in longer[:_BEAM] if one[1] >= _LEAST_SHARE * longer[0][1]]
    return [(list(_with_trailing_words(parts, scores)), chance) for parts, chance in beam]


def _continued(parts: list[Part], mark: Mark, scores: Scores) -> Iterator[tuple[list[Part], float]]:
    """The mark joins the last part, or starts one."""
    own, opens_part = words_of(mark, scores), scores.opens_part * (1 - scores.parts[:, 0])
    gap = range(parts[-1].words[-1] + 1 if parts else 0, own[0] + 1)
    opening = max(gap, key=lambda at: opens_part[at])
    if parts and _must_join(parts[-1], mark):
        yield _joined(parts, mark, (*gap, *own[1:])), 1.0
        return
    for kind, chance in _kinds_of(mark, scores.parts[own].mean(axis=0)):
        opens = 1.0
        if parts and kind != OUTSIDE and _is_alike(kind, parts[-1].kind) and not _must_part(parts[-1], mark, scores):
            opens = float(max((opens_part[opening], *scores.parts[gap[:-1], 0])))
            yield _joined(parts, mark, (*gap, *own[1:])), chance * (1 - opens)
        first = opening if kind != OUTSIDE and opens_part[opening] > _EVEN / 2 else own[0]
        yield [*parts, Part(kind, (mark,), tuple(range(first, own[-1] + 1)))], chance * opens


def _joined(parts: list[Part], mark: Mark, words: Sequence[int]) -> list[Part]:
    *others, last = parts
    return [*others, Part(last.kind, (*last.marks, mark), (*last.words, *words))]


def _kinds_of(mark: Mark, chances: Vectors) -> Iterator[tuple[str, float]]:
    """Whether a criterion is of now or of any time is not counted as a doubt, as the answer says which it took."""
    allowed = {kind: float(own) + 1e-6 for kind, own in zip(PARTS, chances, strict=True) if _may_be_in(kind, mark)}
    for kind in allowed:
        alike = {other: own for other, own in allowed.items() if _is_alike(kind, other)}
        if kind == max(alike, key=alike.__getitem__):
            yield kind, sum(alike.values()) / sum(allowed.values())


def _may_be_in(kind: str, mark: Mark) -> bool:
    return mark.role in _MAY_BE_OUTSIDE if kind == OUTSIDE else mark.role not in OVER_PATIENTS


def _is_alike(kind: str, other: str) -> bool:
    return kind.replace("ever", "is") == other.replace("ever", "is")


def _must_join(part: Part, mark: Mark) -> bool:
    """A limit belongs to the test just before it, and "(under 18)" to the word for an age that it spells out."""
    last = part.marks[-1].role
    return (last == "test" and mark.role in LIMITS and not mark.gap) or (
        last == mark.role == "aged" and mark.gap == ("(",)
    )


def _must_part(part: Part, mark: Mark, scores: Scores) -> bool:
    """Sex, being alive and today's age are criteria of their own, and say nothing of a record beside them."""
    last = part.marks[-1]
    if not part.is_criterion or last.role in _JOINTS or mark.role in _JOINTS:
        return False
    following = (word.text for word in scores.words[words_of(mark, scores)[-1] + 1 :][:1])
    if mark.role == last.role and not small_words("including").isdisjoint((*mark.gap, *following)):
        return True  # so that it can be checked against the name that it is said to be a kind of
    is_an_age = part.sort is Sort.IS and (part.roles == {"aged"} or mark.role == "aged")
    named = {"problem", "drug"}.intersection((last.role, mark.role))
    return (is_an_age and bool(named)) or any(
        one.role in _OF_THE_PERSON and other.role not in ("current", "date", "at_discharge", "discharge")
        for one, other in ((last, mark), (mark, last))
    )


def _with_trailing_words(parts: list[Part], scores: Scores) -> Iterator[Part]:
    """Such as "tested" in "had their HIV tested"."""
    for part, following in zip(parts, (*parts[1:], None), strict=False):
        end, limit = part.words[-1] + 1, following.words[0] if following else len(scores.words)
        while part.kind != OUTSIDE and end < limit and scores.parts[end, 0] < _EVEN:
            end += 1
        yield replace(part, words=(*part.words, *range(part.words[-1] + 1, end)))


def scores_of(part: Part, whole: Scores) -> Scores:
    """As if the part alone had been asked, but with what the whole question shows of its words."""
    text, words = "", list[Word]()
    for before, at in pairwise((part.words[0], *part.words)):
        word = whole.words[at]
        text += " " * (bool(words) and (before != at - 1 or whole.words[before].end < word.start))
        words.append(Word(word.text, len(text), len(text) + word.end - word.start))
        text += whole.question[word.start : word.end]
    rows, sorts = list(part.words), np.array([one is part.sort for one in Sort], dtype=np.float32)
    return Scores(
        text, tuple(words), whole.roles[rows], whole.opens[rows], sorts, whole.parts[rows], whole.opens_part[rows]
    )
