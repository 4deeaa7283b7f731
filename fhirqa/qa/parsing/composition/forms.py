"""From a derivation to its logical form."""

from dataclasses import replace
from functools import partial

from fhirqa.grammar.tree import Form
from fhirqa.qa.parsing.composition.comparisons import comparison_form, order_form
from fhirqa.qa.parsing.composition.coordination import expanded_form, group_to_expand
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.composition.heads import amounts, tidied
from fhirqa.qa.parsing.composition.limits import against
from fhirqa.qa.parsing.composition.queries import HEADS, Group, Misfit, Query
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.composition.sides import sides_of
from fhirqa.qa.parsing.composition.values import value_form
from fhirqa.qa.parsing.composition.verdicts import verdict_form
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, LISTS, NAMES, YES_OR_NO, Sort
from fhirqa.qa.parsing.wording import has_word, small_words

_CAUSE = Mark("test", "cause of death")


def form_of(selector: Selector, query: Query, sort: Sort) -> Form:
    """Raises Misfit where the operators' types leave a mark with nothing to do."""
    query, sort = _with_amounts(query, sort)
    query = tidied(_as_a_result(selector, query, sort), sort)
    query, build = _with_members(selector, query, sort), partial(form_of, selector)
    if query.has("earlier", "later"):
        return order_form(selector, build, query, sort)
    if sides := sides_of(query):
        return comparison_form(build, sides, sort)
    if group := group_to_expand(query, sort):
        return expanded_form(build, query, group, sort)
    moves, limits = query.of("up", "down"), amounts(query)
    if sort in YES_OR_NO and moves and limits:
        return against(limits[0], build(query.without(limits[0], "ever"), Sort.VALUE))
    if sort in YES_OR_NO:
        selector.claims[form := verdict_form(selector, query, sort)] = Understood(query, sort)
        return form
    return _move_form(selector, query, moves, sort) if moves else value_form(selector, query, sort)


def _move_form(selector: Selector, query: Query, moves: list[Mark], sort: Sort) -> Form:
    """Which way it went, or how far."""
    if len({one.role for one in moves}) > 1 or sort in LISTS:  # "up or down?"
        if not query.has(NAMES):
            raise Misfit(*moves)
        return value_form(selector, query.without(*moves).implying("trend"), sort)
    change = form_of(selector, query.without(*moves).implying("change"), sort)
    return call("fall", change) if moves[0].role == "down" else change


def _with_amounts(query: Query, sort: Sort) -> tuple[Query, Sort]:
    """ "The amount of urine" is no count."""
    for count in query.of("count") if query.has("test", "drug", "intake", "output") else ():
        if has_word(count.text, "of_an_amount"):
            query, sort = query.recast(count, "dose" if query.has("drug") else "sum"), Sort.VALUE
    return query, sort


def _as_a_result(selector: Selector, query: Query, sort: Sort) -> Query:
    """The size of a lesion and the cause of a death are results: a diagnosis does not say how big."""
    for problem in query.of("problem") if sort is Sort.VALUE and not query.has(HEADS) else ():
        if any(map(selector.linker.says, small_words("of_a_size"))):
            query = query.recast(problem, "test")
    if query.roles == {"why", "death"} and selector.linker.links(_CAUSE.text, "test", frozenset())[1]:
        return query.without("why", "death") + Query((_CAUSE,))
    return query


def _with_members(selector: Selector, query: Query, sort: Sort) -> Query:
    """A chart may hold a panel's results without the panel."""
    asks_for_values = sort in (Sort.VALUE, *LISTS) and not query.has(HEADS - {"result"}, CONDITIONS - {"date"})
    for name in query.of("test") if asks_for_values else ():
        if parts := tuple(Query((replace(name, text=one),)) for one in selector.linker.members(name.text)):
            return query.without(name) + Query(groups=(Group(Mark("and", ""), parts, (None,) * len(parts)),))
    return query
