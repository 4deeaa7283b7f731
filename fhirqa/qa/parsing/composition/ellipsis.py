"""Puts back what a question leaves out or says out of place, so that each joint stands before its landmark."""

from dataclasses import replace
from itertools import takewhile

from fhirqa.qa.parsing.composition.corrections import corrected
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, SUBJECTS, is_length
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, CONNECTIVES, NAMES, RELATIONS, SELECTORS, SLICES, STAYS
from fhirqa.qa.parsing.wording import small_words

_STEPS = {"before": "previous", "after": "next"}
_TOGETHER = {"same_day", "same_stay", "near"}
_NEEDS_A_LANDMARK = RELATIONS | {"for", "closest"}
_IN_A_LANDMARK = SUBJECTS | SELECTORS | SLICES | {"start", "end", "current", "date", "aged", "arrival", "at_discharge"}


def completed(marks: list[Mark], earlier: Understood | None) -> list[Mark]:
    marks = corrected(marks)
    for at in reversed(range(len(marks))):
        if marks[at].role in _NEEDS_A_LANDMARK and not _landmark_after(marks, at):
            marks = _with_landmark(marks, at, earlier)
    return marks


def _landmark_after(marks: list[Mark], at: int) -> list[Mark]:
    """Roughly: the grammar settles where it ends."""
    following = marks[at + 1 :]
    if following and not small_words("pronouns").isdisjoint(following[0].gap[:1]) and following[0].role in SUBJECTS:
        return []
    own = list(takewhile(lambda one: one.role in _IN_A_LANDMARK | CONDITIONS | {"dose", "organism"}, following))
    heads = [number for number, one in enumerate(own) if one.role in SUBJECTS | {"date", "aged", "arrival"}]
    if not heads:
        return own if any(one.role in ORDERS | SELECTORS | {"at_discharge"} for one in own) else []
    rest = takewhile(lambda one: one.role in {"start", "end", "given", "prescribed", *STAYS}, own[heads[0] + 1 :])
    return [*own[: heads[0] + 1], *rest]


def _with_landmark(marks: list[Mark], at: int, earlier: Understood | None) -> list[Mark]:
    joint, before, after = marks[at], marks[:at], marks[at + 1 :]
    if joint.role != "for" and (shared := _shared_landmark(marks, at)):
        return [*before, joint, *shared, *after]
    if joint.role in _TOGETHER and any(one.role == "and" for one in before):
        return [*_in_place_of_and(joint, before), *after]
    if _points_back(before, after):
        return [*_before_its_landmark(joint, before), *after]
    if earlier and joint.role == "for":
        return [*before, joint, *earlier.query.of("problem"), *after]
    return [*before, replace(joint, role=_STEPS.get(joint.role, joint.role)), *after] if earlier else marks


def _shared_landmark(marks: list[Mark], at: int) -> list[Mark]:
    """Another joint's, as if it followed this one too: "before and after the surgery"."""
    landmarks = (_landmark_after(marks, number) for number, one in enumerate(marks) if one.role in RELATIONS)
    is_of_the_end, place = at + 1 < len(marks) and marks[at + 1].role == "end", marks[at].last + 1
    own = [one for one in next(filter(None, landmarks), []) if not (is_of_the_end and one.role == "start")]
    return [replace(one, first=number, last=number, gap=()) for number, one in enumerate(own, place)]


def _in_place_of_and(joint: Mark, before: list[Mark]) -> list[Mark]:
    """ "A and B on the same day" is A on the same day as any B."""
    at = max(number for number, one in enumerate(before) if one.role == "and")
    second, length = _without_length(before[at + 1 :]) if joint.role == "near" else (before[at + 1 :], [])
    return [*before[:at], *length, joint, *(replace(one, gap=(*one.gap, "any")) for one in second[:1]), *second[1:]]


def _points_back(before: list[Mark], after: list[Mark]) -> bool:
    """ "I had a colonoscopy. What was my weight after that?"."""
    at = _first_subject(before)
    if at is None or any(one.role in CONNECTIVES for one in before):
        return False
    return any(one.role in SUBJECTS for one in (*before[at + 1 :], *after))


def _before_its_landmark(joint: Mark, before: list[Mark]) -> list[Mark]:
    opening = before[: _first_subject(before)]
    start = max((number + 1 for number, one in enumerate(opening) if one.role in HEADS), default=0)
    landmark, length = _without_length(before[start:])
    return [*before[:start], *length, joint, *landmark]


def _first_subject(marks: list[Mark]) -> int | None:
    return next((number for number, one in enumerate(marks) if one.role in NAMES.keys() | STAYS), None)


def _without_length(marks: list[Mark]) -> tuple[list[Mark], list[Mark]]:
    """A length at their end belongs to the joint after it, and moves with that."""
    return (marks[:-1], marks[-1:]) if marks and is_length(marks[-1]) else (marks, [])
