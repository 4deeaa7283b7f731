"""Settles what a query asks for, where its words say it twice or not at all."""

from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.parsing.composition.queries import HEADS, SUBJECTS, Misfit, Query, is_bare_comparison
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import AGGREGATES, EXTREMES, LIMITS, PERIODS, SAID_BY, STAYS, YES_OR_NO, Sort
from fhirqa.qa.parsing.wording import has_word, is_plural, small_words

HEAD_OF = {Sort.TIME: "when", Sort.COUNT: "count", Sort.DURATION: "how_long"}
SORT_OF = {head: sort for sort, head in HEAD_OF.items()} | {"since": Sort.DURATION}
_COUNTED = STAYS | {"visit", "procedure", "any_procedure", "problem", "any_problem", "vaccine", "any_vaccine"}
_GOING = {"admission", "discharge"}
_ENDS_OF_A_STAY = _GOING | {"arrival", "at_discharge"}
_SAME_WAY = {"up": {"above", "at_least", "high", "max"}, "down": {"below", "at_most", "low", "min"}}


def tidied(query: Query, sort: Sort) -> Query:
    _check_measurable(query, sort)
    _check_stays(query, sort)
    query = _with_choice_implied(_with_head_implied(query, sort), sort)
    return _about_its_stay(_without_repeats(_without_idle_marks(_without_ends_of_its_stay(query), sort), sort))


def _without_ends_of_its_stay(query: Query) -> Query:
    """ "From admission to discharge of the first stay" is during that stay."""
    if not any(one.query.has(STAYS) for one in query.modified("during")):
        return query
    stretches = ((one, one.second) for one in query.modified("from") if one.second)
    return query.without(*(one for one, end in stretches if (one.query.roles | end.roles) <= _ENDS_OF_A_STAY))


def _check_measurable(query: Query, sort: Sort) -> None:
    if relative := [one for one in query.of("change") if has_word(one.text, "relative_change")]:
        raise Misfit(*relative)
    if sort not in YES_OR_NO and query.has("recently") and query.has(AGGREGATES - {"trend"}, EXTREMES):
        raise Misfit(*query.of("recently"))
    if query.has("current") and query.has("max", "min") and query.has("test"):
        raise Misfit(*query.of("current", "max", "min"))  # "how low is it now?" is not about the lowest


def _check_stays(query: Query, sort: Sort) -> None:
    if (
        (sort in YES_OR_NO or sort is Sort.COUNT)
        and query.roles & SUBJECTS <= STAYS | _GOING
        and (homes := [one for one in query.everything() if one.role in _GOING and has_word(one.text, ("home",))])
    ):
        raise Misfit(*homes)  # not every discharge is to home
    if sort not in YES_OR_NO and sort not in HEAD_OF and query.modified("during") and not (query.marks or query.groups):
        raise Misfit(*(one.joint for one in query.modified("during")))  # "what was done during it?" names nothing


def _with_head_implied(query: Query, sort: Sort) -> Query:
    are_counted = query.head and query.head.role in _COUNTED and is_plural(query.head.text)
    if are_counted and query.roles & HEADS == {"sum"} and not query.has("unit") and sort is not Sort.DURATION:
        query = query.recast(query.of("sum")[0], "count")  # "total visits"
    is_asked_in_parts = any(part.has(HEADS) for one in query.groups for part in one.parts)
    if sort in HEAD_OF and not is_asked_in_parts and not query.has(SORT_OF, "age", "share"):
        query = query.implying(HEAD_OF[sort])
    if not query.head and not query.modifiers and any(has_word(one.text, "of_a_stay") for one in query.of("how_long")):
        query = query.implying("admission")
    return query


def _with_choice_implied(query: Query, sort: Sort) -> Query:
    """ "Just before" means the last one before, and "right after" the first."""
    for step in query.modified("before", "after") if sort not in YES_OR_NO and not query.is_chosen else ():
        if has_word(step.joint.text, "at_once") and query.head and not is_plural(query.head.text):
            return query.implying("last" if step.role == "before" else "first")
    return query


def _is_a_count(query: Query, sort: Sort) -> bool:
    return sort is Sort.COUNT and not query.has("how_long", "since")


def _without_idle_marks(query: Query, sort: Sort) -> Query:
    """Without those that add nothing to its subject and its sort."""
    is_idle = {
        "dose": query.has("test") and not query.has("drug"),  # "how much does she weigh?"
        "sum": _is_a_count(query, sort) and not query.groups,  # "how many in total?"
        "route": query.has("via") and (query.has(HEADS - {"route"}) or sort is not Sort.VALUE),
        "where": any(has_word(one.text, "part_of_a_name") for one in query.of("where")),  # "what stage is it?"
        "when": sort in (Sort.VALUE, Sort.COUNT) and any(_ends_a_landmark(one, query) for one in query.of("when")),
        "distinct": query.has(STAYS) or any(has_word(one.text, "occasions") for one in query.of("count")),
        "every": sort not in YES_OR_NO,
        "previous": sort in (Sort.LIST, Sort.COUNT),
        **dict.fromkeys(PERIODS, sort is Sort.TIME and not query.has(EXTREMES, AGGREGATES, LIMITS)),  # "which year?"
    }
    return query.without([role for role, is_so in is_idle.items() if is_so])


def _without_repeats(query: Query, sort: Sort) -> Query:
    """Without the marks whose meaning another mark holds."""
    is_a_count = _is_a_count(query, sort)
    for length in query.of("how_long") if query.has("since") else ():  # "hours since" still says the unit
        query = query.recast(length, "unit") if read_unit(length.text) else query
    for role, others in SAID_BY.items():
        if query.has(role) and query.has(others) and not (role == "count" and (is_a_count or query.has(PERIODS))):
            query = query.without(role)
    for move, limits in _SAME_WAY.items():  # "dropped below 8"
        if query.has(move) and query.has(limits) and not amounts(query) and not query.modified("versus", "from"):
            query = query.without(move)
    return query


def _ends_a_landmark(when: Mark, query: Query) -> bool:
    """As in "after the diagnosis date"."""
    ends = (mark.last for one in query.modified("before", "after", "since") for mark in one.query.marks)
    return when.plain == "date" and when.first - 1 in ends


def _about_its_stay(query: Query) -> Query:
    """ "Her age at the first admission" has no other subject than that admission."""
    own = [one for one in query.modified("during", "closest", "same_day") if one.query.head]
    own += [one for one in query.modified("after", "from") if query.has("discharged_to") and one.query.has(STAYS)]
    if own and query.roles & SUBJECTS == {"any_visit"} and own[0].query.roles <= {"icu", "admission"}:
        return query.without("any_visit", own[0]) + own[0].query  # "her last visit to the ICU"
    if not own or query.head or any(one.second for one in query.modifiers):
        return query
    is_of_the_stay = own[0].query.has(STAYS, "visit") and not query.has("organism", "specimen")
    return query.without(own[0]) + own[0].query if is_of_the_stay or query.has("age") else query


def amounts(query: Query) -> list[Mark]:
    """The limits that are on the size of a change."""

    def is_an_amount(limit: Mark) -> bool:
        is_by_sign = limit.plain[0] in ">≥" and query.has("down", "change")
        return is_by_sign or "by" in limit.gap or limit.plain.split()[0] in small_words("amounts")

    return [one for one in query.of(LIMITS) if not is_bare_comparison(one) and is_an_amount(one)]
