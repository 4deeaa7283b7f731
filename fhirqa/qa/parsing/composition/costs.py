"""How oddly a derivation attaches its words. Words go with the nearest subject, and lists have parts that are alike."""

from fhirqa.qa.parsing.composition.queries import CHOICES, HEADS, ORDERS, SUBJECTS, TESTS, Modifier, Query
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, NAMES, SELECTORS, SLICES, STAYS
from fhirqa.qa.parsing.wording import small_words

WORD, SLIGHT, ODD, VERY_ODD = 0.04, 0.3, 1.2, 2.5
_UNLIKE = 0.7
_BEFORE_A_NAME = SELECTORS | SLICES | {"current"}
_VERBS = {"start", "end", "given", "prescribed", "dispensed"}
_THINGS = SUBJECTS - _VERBS
_COMPARABLE = (SUBJECTS, NAMES, CHOICES | SLICES, TESTS, {"date"}, HEADS, {"ever", "current"}, {"unit"})


def attachment(query: Query, marks: tuple[Mark, ...]) -> float:
    """Of a query's own marks and joints to its subject. `marks` are the whole question's."""
    cost = VERY_ODD * (query.has("length") and not query.has("readmission"))
    joints = [one.joint for one in query.modifiers]
    cost += ODD * sum(_is_said_of_another(one, query, marks) for one in query.marks)
    cost += (VERY_ODD - SLIGHT) * sum(
        _trails_unlike_things(one, query) for one in (*query.of("date", TESTS, "start", "end"), *joints)
    )
    cost += VERY_ODD * _carries_a_test_past_but_not(query)
    if (head := query.head) is None:
        return cost
    heads = [own for one in query.groups for part in one.parts if (own := part.head)] if head not in query.marks else []
    cost += ODD * (len(query.of(SELECTORS)) - len(query.roles & SELECTORS))
    for mark in (*query.marks, *joints):
        if mark.role in HEADS | {"unit"} or mark == head:
            continue
        nearest = min(heads, key=mark.distance, default=head)
        between = _between(mark, nearest, marks)
        cost += WORD * mark.distance(nearest) + SLIGHT * any("," in one.gap for one in between)
        cost += 2 * SLIGHT * (mark.first > nearest.first and mark.role in _BEFORE_A_NAME)
        cost += ODD * (len(between) > 1 and _are_two_stays(mark, head))
    for modifier in query.modified("during") if head.role in STAYS | {"visit"} else ():
        cost += _as_a_stay_in_a_stay(head, modifier)
    return cost


def _carries_a_test_past_but_not(query: Query) -> bool:
    """In "high sodium but no diuretic", it is not the diuretic that is high."""
    denied = (one for one in query.groups if one.role == "not" and one.parts[0].head and "but" in one.joint.gap)
    return any(own.first < one.joint.first for one in denied for own in query.of(TESTS))


def _are_two_stays(mark: Mark, head: Mark) -> bool:
    return mark.role in STAYS and mark.role != head.role and "discharge" not in (mark.role, head.role)


def _as_a_stay_in_a_stay(inner: Mark, outer: Modifier) -> float:
    """ "Admitted to the ICU" is one stay, and not an admission during a stay there."""
    is_one_stay = not outer.query.has(ORDERS, "current") or outer.query.has(inner.role, "icu", "ward")
    return ODD * ((outer.is_implied and is_one_stay) + (inner.role == "discharge"))


def _trails_unlike_things(mark: Mark, query: Query) -> bool:
    """In "from the colectomy to the last sodium in 2020", the time is not the colectomy's."""
    pairs = [(one.query, one.second) for one in query.modifiers if one.second and not query.head]
    for first, last in (*pairs, *((one.parts[0], one.parts[-1]) for one in query.groups)):
        if first.head and last.head and last.head.first < mark.first and not _is_parted(mark):
            are_alike = first.head.role == last.head.role or {first.head.role, last.head.role} <= STAYS
            if not are_alike and (pairs or first.has(CHOICES) != last.has(CHOICES) or query.has("earlier", "later")):
                return True
    return False


def _between(one: Mark, other: Mark, marks: tuple[Mark, ...]) -> list[Mark]:
    """With the later of the two."""
    low, high = sorted((one.first, other.first))
    return [own for own in marks if low < own.first <= high]


def _is_said_of_another(mark: Mark, query: Query, marks: tuple[Mark, ...]) -> bool:
    """An adjective goes with the subject right after it, and "was stopped" with the one right before it."""
    if mark.role in _VERBS and small_words("verbs").issuperset(mark.gap):
        beside = [one for one in marks if one.last == mark.first - len(mark.gap) - 1]
        is_followed = any(one.first == mark.last + 1 and one.role in _THINGS for one in marks)
        beside = [] if is_followed else beside
    else:
        is_an_adjective = mark.role in _BEFORE_A_NAME | TESTS
        beside = [one for one in marks if is_an_adjective and one.first == mark.last + 1]
    own = {*query.marks, *(one for group in query.groups for part in group.parts for one in part.marks)}
    return any(one.role in _THINGS and one not in own for one in beside)


def as_landmark(query: Query) -> float:
    """A landmark is short, and what a verb or a comma parts from it belongs to the main subject."""
    cost = sum(ODD for one in query.modifiers if one.role not in ("during", "for") or query.has(STAYS))
    cost += ODD / 2 * (len(query.of(CONDITIONS - {"date"})) + len(query.groups))
    return cost + as_a_part(query)


def as_a_part(query: Query) -> float:
    """Of a landmark or a condition that runs on past a verb or a comma."""
    joints = (one.length or one.joint for one in query.modifiers)
    starts = (min(one.parts[0].everything(), key=_place) if one.role != "not" else one.joint for one in query.groups)
    own = sorted((*query.marks, *joints, *starts), key=_place)
    later = (one for one in own[1:] if not query.head or one.first > query.head.first)
    return sum(VERY_ODD for one in later if _is_parted(one))


def _place(mark: Mark) -> int:
    return mark.first


def _is_parted(mark: Mark) -> bool:
    gap = set(mark.gap)
    has_verb = gap & small_words("verbs") and not gap & small_words("relative_pronouns")
    return "," in gap or bool(has_verb and mark.role not in _VERBS)


def unlikeness(left: Query, right: Query) -> float:
    left, right = (
        one.groups[0].parts[0] + one.without(*one.groups) if is_denied(one) else one for one in (left, right)
    )
    differences = [left.has(roles) != right.has(roles) for roles in _COMPARABLE]
    return _UNLIKE * (sum(differences) + (bool(left.modifiers) != bool(right.modifiers)))


def is_denied(query: Query) -> bool:
    return bool(query.groups) and query.groups[0].role == "not"
