""" "And", "or" and "not" between whole questions."""

from fhirqa.grammar.tree import Call, Form
from fhirqa.qa.parsing.composition.heads import SORT_OF
from fhirqa.qa.parsing.composition.limits import MEASURES
from fhirqa.qa.parsing.composition.queries import CHOICES, HEADS, SUBJECTS, TESTS, Build, Group, Misfit, Query, limit_of
from fhirqa.qa.parsing.composition.selections import call, joined
from fhirqa.qa.parsing.roles import CONDITIONS, CUES, EXTREMES, LIMITS, NAMES, SELECTORS, SLICES, STAYS, YES_OR_NO, Sort
from fhirqa.qa.parsing.wording import small_words

_OPPOSITES = ({"high", "low"}, {"positive", "negative"})


def group_to_expand(query: Query, sort: Sort) -> Group | None:
    """The group whose parts are questions of their own. Any other joins sets or conditions."""
    for group in query.groups:
        if group.role == "not":
            is_of_a_measure = query.has(MEASURES - {"count", "share"}) and not query.has(LIMITS)
            is_denial = group.joint.plain in small_words("denials") or is_of_a_measure
            is_whole = sort in YES_OR_NO and (is_denial or not group.is_condition)
        else:
            is_whole = (
                _are_asked_apart(query, group, sort) if group.is_condition else not _is_pooled(query, group, sort)
            )
        if is_whole:
            return group
    return None


def _are_asked_apart(query: Query, group: Group, sort: Sort) -> bool:
    """Whether conditions cannot be of one record: "a mean under 5 or over 9", "in 2019 and in 2020", "high and low"."""
    roles = {role for one in group.parts for role in one.roles}
    if sort in YES_OR_NO and query.has(MEASURES) and roles & LIMITS and not query.has(LIMITS):
        return True
    if group.role != "and":
        return False
    if roles & TESTS:
        return sort is Sort.EVER and not query.has(SELECTORS, "every") and any(one <= roles for one in _OPPOSITES)
    return sort is not Sort.LIST and not _is_one_stretch(group)


def _is_one_stretch(group: Group) -> bool:
    """ "After the fall and before the surgery" is one, and "before and after the surgery" is two."""
    relations = [own for one in group.parts for own in one.modifiers]
    are_unlike = len({one.role for one in relations}) == len(relations) > 0
    is_around_one = len(relations) > 1 and len({one.query.head and one.query.head.plain for one in relations}) == 1
    return are_unlike and (not is_around_one or _are_apart(group))


def _are_apart(group: Group) -> bool:
    """ "After the first admission and before the last"."""
    return len({frozenset(own.query.roles) for one in group.parts for own in one.modifiers}) > 1


def _is_pooled(query: Query, group: Group, sort: Sort) -> bool:
    """Whether its parts are one set, as in "the last CT or MRI"."""
    if any(group.sorts) or any(one.has(HEADS, CHOICES, SLICES) for one in group.parts):
        return False
    if group.role == "and":
        return sort is Sort.COUNT and not any(one.has(CONDITIONS) for one in group.parts) and query.has("sum")
    start = min(one.first for part in group.parts for one in part.everything())
    is_counted = any(limit_of(one).is_count or one.first < start for one in query.of(LIMITS))
    return sort not in YES_OR_NO or query.has(SELECTORS, SLICES) or is_counted


def expanded_form(build: Build, query: Query, group: Group, sort: Sort) -> Form:
    rest = query.without(group)
    if sort is Sort.NAME and rest.has(EXTREMES):
        raise Misfit(*rest.of(EXTREMES), group.joint)  # "which was longer, the first or the last?"
    if group.role == "not":
        whole = rest + group.parts[0]
        is_now = whole.has("current") or (sort is Sort.IS and not whole.has("ever", "date"))
        return call("negation", build(whole, Sort.IS if is_now else Sort.EVER))
    if not rest.has(SLICES):  # "both A and B" is not "all of A"
        rest = rest.without(*(one for one in rest.of("every") if one.plain == "both" or not rest.has(CONDITIONS)))
    forms = []
    for part, own in zip(group.parts, group.sorts, strict=True):
        whole = rest + (part if rest.head else _completed(part, group, is_a_clause=own is not None))
        forms.append(build(whole, _sort_of(whole, group, own, sort)))
    if len({one.arguments[0] if isinstance(one, Call) and one.operator == "value" else one for one in forms}) == 1:
        return forms[0]  # "is there one, and what was it?"
    return joined("together" if sort not in YES_OR_NO else "both" if group.role == "and" else "either", forms)


def _sort_of(part: Query, group: Group, own: Sort | None, sort: Sort) -> Sort:
    if sort in YES_OR_NO:
        return own if own in YES_OR_NO else Sort.EVER if part.has("ever") else sort
    if not any(one.has(HEADS) for one in group.parts):
        return own or sort
    heads = part.of(HEADS)
    return SORT_OF.get(heads[0].role, Sort.VALUE) if heads else own or sort


def _completed(part: Query, group: Group, is_a_clause: bool) -> Query:
    """A part that names no subject is about another's, and about its very records unless it chooses its own."""
    named = next((one for one in group.parts if one.head), Query())
    if not part.marks and [one.query.roles for one in part.modifiers] == [{"aged"}]:
        return part  # "is she over 80, and ..."
    if part.head:
        # In "allergic to penicillin or sulfa", the second is an allergy too.
        is_only_a_name = not is_a_clause and part.roles <= NAMES.keys()
        return part + named.only(CUES.keys() - STAYS) if is_only_a_name else part
    chooses = part.has(CHOICES, SLICES, "date", "ever", "count") or bool(part.modifiers)
    if not chooses and part.has(HEADS, CONDITIONS) and named.has(CHOICES, SLICES):
        return part + named.without(HEADS, TESTS if part.has(CONDITIONS) else ())
    return part + named.only(SUBJECTS, "via") + (Query() if part.is_scoped else named.scope)
