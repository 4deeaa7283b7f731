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
    others = [
        own for number, one in enumerate(marks) if one.role in RELATIONS and (own := _landmark_after(marks, number))
    ]
    if others and joint.role != "for":  # "before and after the surgery"
        own = [one for one in others[0] if not (after and after[0].role == "end" and one.role == "start")]
        moved = [replace(one, first=joint.last + 1 + n, last=joint.last + 1 + n, gap=()) for n, one in enumerate(own)]
        return [*before, joint, *moved, *after]
    joins = [number for number, one in enumerate(before) if one.role == "and"]
    if joint.role in _TOGETHER and joins:  # "A and B on the same day"
        length = [before.pop()] if joint.role == "near" and is_length(before[-1]) else []
        second = before[joins[-1] + 1 :]
        second = [replace(one, gap=(*one.gap, "any")) for one in second[:1]] + second[1:]
        return [*before[: joins[-1]], *length, joint, *second, *after]
    subjects = [number for number, one in enumerate(before) if one.role in NAMES.keys() | STAYS]
    is_alone = not any(one.role in CONNECTIVES for one in before)
    if subjects and is_alone and any(one.role in SUBJECTS for one in (*before[subjects[0] + 1 :], *after)):
        # "I had a colonoscopy. What was my weight after that?"
        start = max((number + 1 for number, one in enumerate(before[: subjects[0]]) if one.role in HEADS), default=0)
        length = [before.pop()] if is_length(before[-1]) else []
        return [*before[:start], *length, joint, *before[start:], *after]
    if earlier and joint.role == "for":
        return [*before, joint, *earlier.query.of("problem"), *after]
    return [*before, replace(joint, role=_STEPS.get(joint.role, joint.role)), *after] if earlier else marks
