"""Puts back what a question leaves out or says out of place, so that each joint stands before its landmark."""

import re
from dataclasses import replace
from itertools import takewhile

from fhirqa.package_data import phrases
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.composition.queries import HEADS, ORDERS, SUBJECTS, TESTS, is_length
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, CONNECTIVES, LIMITS, NAMES, RELATIONS, SELECTORS, SLICES, STAYS
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words

_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)")
_EXTREME_OF = {"high": "max", "low": "min"}
_IN_PIECES = {"via", "nth_last"}  # "via the oral route", "second to last"
_STEPS = {"before": "previous", "after": "next"}
_TOGETHER = {"same_day", "same_stay", "near"}
_NEEDS_A_LANDMARK = RELATIONS | {"for", "closest"}
_IN_A_LANDMARK = SUBJECTS | SELECTORS | SLICES | {"start", "end", "current", "date", "aged", "arrival", "at_discharge"}


def completed(marks: list[Mark], earlier: Understood | None) -> list[Mark]:
    marks = _with_pairs_joined([own for one in marks for own in _as_its_words_say(one)])
    for at in reversed(range(len(marks))):
        if marks[at].role in _NEEDS_A_LANDMARK and not _landmark_after(marks, at):
            marks = _with_landmark(marks, at, earlier)
    return marks


def _as_its_words_say(mark: Mark) -> list[Mark]:
    """The rules know a limit's direction better than the reader does, and that "I/O" is two things."""
    if mark.role in ("intake", "output") and mark.plain.replace(" ", "") in small_words("both_flows"):
        return [replace(mark, role=role, gap=mark.gap * (role == "intake")) for role in ("intake", "and", "output")]
    opening, _, rest = mark.text.partition(" ")
    for role, listing in WORDING["openings"].get(mark.role, {}).items():
        if rest and opening.lower() in phrases(listing):
            return [replace(mark, role=role, text=opening, last=mark.first), _after_its_opening(mark, rest)]
    for role, listing in WORDING["impossible"].get(mark.role, {}).items():
        if mark.plain in phrases(listing):
            return [replace(mark, role=role)]
    if mark.role == "test" and (extreme := WORDING["extremes"].get(mark.plain)):
        return [replace(mark, role=extreme, text=""), replace(mark, gap=())]
    if mark.role == "any_culture" and not has_word(mark.text, "of_a_culture"):
        return [replace(mark, role="test")]
    if mark.role == "first_n" and _ORDINAL.fullmatch(mark.plain):
        return [replace(mark, role="nth")]
    limit = read_limit(mark.text) if mark.role in LIMITS | {"aged"} and not has_word(mark.text, ("never",)) else None
    if mark.role == "aged" and limit and limit.role:  # "80 or older"
        return [replace(mark, role=limit.role, text="")] + [replace(mark, text=one) for one in limit.measures]
    return [replace(mark, role=limit.role) if limit and limit.role and limit.measures else mark]


def _after_its_opening(mark: Mark, rest: str) -> Mark:
    return replace(mark, text=rest, first=mark.first + 1, gap=())


def _with_pairs_joined(marks: list[Mark]) -> list[Mark]:
    found: list[Mark] = []
    for mark in marks:
        roles = [one.role for one in (*found[-3:], mark)]
        if (
            roles[-2:] == [mark.role] * 2
            and mark.role in _IN_PIECES
            and small_words("inside_a_name").issuperset(mark.gap)
        ):
            found[-1] = replace(found[-1], text=" ".join((found[-1].text, *mark.gap, mark.text)), last=mark.last)
        elif roles[1:] == ["before", "or", "after"] and is_length(found[-3]):
            found[-2:] = [replace(mark, role="near")]
        elif roles[-2:-1] == ["except"] and mark.role in TESTS | RELATIONS | {"via", "end", "current"}:
            found[-1:] = [replace(found[-1], role="not"), mark]
        elif roles[-2:-1] == ["date"] and small_words("before_a_date").issuperset(found[-1].plain.split()):
            found[-1:] = [mark]  # only a preposition, which the reader has parted from its date
        elif found and mark.role == "date" and found[-1].plain in small_words("onwards") and not mark.gap:
            found[-1:] = [replace(mark, text=f"{found[-1].text} {mark.text}")]
        elif roles[-2:-1] == ["date"] and mark.plain in small_words("from_then_on") and not mark.gap:
            found[-1] = replace(found[-1], text=f"{found[-1].text} {mark.text}", last=mark.last)
        elif roles[-2:-1] == ["ever"] and mark.role in _EXTREME_OF and has_word(found[-1].text, ("time",)):
            found[-1:] = [replace(mark, role=_EXTREME_OF[mark.role])]  # "its all-time high"
        elif roles[-3:-1] == ["versus", "during"] and mark.role in ORDERS and mark is marks[-1]:
            found[-1:] = [mark]  # "than in the first"
        elif roles[-2:-1] in (["first"], ["last"]) and mark.role in SLICES and mark.plain.isdigit() and not mark.gap:
            found[-1] = replace(found[-1], role=f"{roles[-2]}_n", text=f"{found[-1].text} {mark.text}", last=mark.last)
        elif roles[-2:] == ["discharge", "from"] and mark.plain == "from" and "from" in roles[:-2]:
            continue  # "between discharge from the first stay and ..."
        elif found or mark.role != "and":
            found.append(mark)
    return found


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
