"""Gives a question the shape that a corpus has taught for its wording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Form, Name, Text
from fhirqa.grammar.types import check
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.parsing.composition.chart_parser import derivations
from fhirqa.qa.parsing.composition.ellipsis import completed
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.composition.forms import form_of
from fhirqa.qa.parsing.composition.queries import HEADS, Misfit, Query, is_bare_comparison
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.values import use_of
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.concepts.people import about_the_patient
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.readings import Reading
from fhirqa.qa.parsing.roles import (
    BEYOND,
    CONDITIONS,
    CONNECTIVES,
    LIMITS,
    NAMES,
    OPERATOR_OF,
    PEOPLE,
    PERIODS,
    RELATIONS,
    SELECTORS,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.parsing.shapes import Shape, shape_of

# What a wording masks can be anything, and a denial turns the answer round, so no lesson drops these.
NEVER_DROPPED = LIMITS | PEOPLE | {"date", "not", "except", "relative", "family"}
SHAPING = HEADS | PERIODS | SELECTORS | (CONDITIONS - NEVER_DROPPED - {"via"}) | {"up", "down", "start", "end", "every"}
_DERIVATIONS_TRIED = 2
_SORT_OF = {"list": Sort.LIST, "time": Sort.TIME, "count": Sort.COUNT, "duration": Sort.DURATION}


def reshaped(marking: Marking, shape: Shape, linker: Linker, concept: Mark | None = None) -> Reading | None:
    """None where its words cannot have that shape. Given its `concept`, words that do not fit are dropped."""
    try:
        marks, remark = about_the_patient(marking, linker.view)
    except Abstention:
        return None
    dropped = [*marking.of(BEYOND), *(strays(marking, [concept]) if concept else ())]
    marks = [one for one in marks if one not in dropped and not (is_bare_comparison(one) and one == marks[-1])]
    bare = [one for one in marks if one == concept or (one.role in NEVER_DROPPED and not is_bare_comparison(one))]
    for kept in (marks, *[bare] * bool(concept)):
        queries = [query for query, _ in derivations(tuple(completed(kept, None)))[:_DERIVATIONS_TRIED]]
        in_turns = zip_longest(*(_attempts(one, marking.sort, shape) for one in queries))
        for understood, build in filter(None, chain.from_iterable(in_turns)):
            reading = _built(Reading(marking, 1, understood=understood, remark=remark), build, Selector(linker))
            if reading and (not reading.form or shape_of(reading.form).agrees_with(shape)):
                return reading
    return None


def strays(marking: Marking, concepts: Sequence[Mark]) -> list[Mark]:
    """Other names, which no word joins to the concepts."""
    others = [one for one in marking.of(*NAMES) if all(one.start != own.start for own in concepts)]
    return [] if marking.of(*CONNECTIVES, *RELATIONS) else others


def _built(reading: Reading, build: partial[Form], selector: Selector) -> Reading | None:
    """With its form, or with the chart's ambiguity."""
    try:
        check(form := build(selector), SIGNATURES)
    except Abstention as abstention:
        is_ambiguous = abstention.answer.status is Status.AMBIGUOUS
        return replace(reading, refusal=abstention, subjects=tuple(selector.subjects)) if is_ambiguous else None
    except (Misfit, FormError):
        return None
    return replace(reading, form=form, subjects=tuple(dict.fromkeys(selector.subjects)))


def _attempts(query: Query, sort: Sort, shape: Shape) -> Iterator[tuple[Understood, partial[Form]]]:
    """The least change first: another sort, then other roles, then the shape's operators as they stand."""
    if shape.is_yes_or_no:
        sorts = [sort] * (sort in YES_OR_NO) + [Sort.EVER]
    else:
        sorts = [Sort.LIST_NOW] * (sort is Sort.LIST_NOW and not shape.chain) + [_SORT_OF.get(shape.head, Sort.VALUE)]
    bare = query.without(SHAPING)
    plain = (one for one in sorted(shape.operators) if SIGNATURES[one].required == 1)
    recast = bare.implying(*(role for one in plain for role in roles_for(one)[:1]))
    for own in (query, recast):
        for one in dict.fromkeys(sorts):
            yield Understood(own, one), partial(form_of, query=own, sort=one)
    if shape.is_flat:
        yield Understood(recast, sorts[0]), partial(_as_it_stands, query=bare, shape=shape, recast=recast)


def _as_it_stands(selector: Selector, query: Query, shape: Shape, recast: Query) -> Form:
    selection = selector.select(query, use_of(recast, Sort.LIST), is_about_the_start=not shape.is_yes_or_no)
    plain = (one for one in sorted(shape.filters) if SIGNATURES[one].required == 1)
    form = selection.where(*(Call(one, (X,)) for one in plain)).records()
    for operator in shape.chain:
        if (arguments := arguments_for(operator, recast.marks)) is None:
            raise Misfit
        form = Call(operator, (form, *arguments))
    return form


def roles_for(operator: str) -> list[str]:
    """The roles that say this operator, or else one that the paper's language does not tell from it."""
    in_paper = OPERATORS[operator].in_paper
    own = [role for role, name in OPERATOR_OF.items() if name == operator]
    return own or [role for role, name in OPERATOR_OF.items() if in_paper and OPERATORS[name].in_paper == in_paper]


def arguments_for(operator: str, marks: Iterable[Mark]) -> tuple[Form, ...] | None:
    """Those after its records. None where the question does not give them."""
    needed, in_paper = SIGNATURES[operator].required - 1, OPERATORS[operator].in_paper
    if not needed:
        return ()
    for mark in marks:
        own = OPERATOR_OF.get(mark.role, "at_location" if mark.role in ("icu", "ward") else "")
        is_meant = own == operator or bool(own and in_paper and OPERATORS[own].in_paper == in_paper)
        if is_meant and SIGNATURES[own].required > 1 and len(found := _literals(mark)) == needed:
            return found
    return None


def _literals(mark: Mark) -> tuple[Form, ...]:
    if mark.role in LIMITS:
        return tuple(map(Text, limit.measures)) if (limit := read_limit(mark.text)) else ()
    if mark.role in ("date", "icu", "ward"):
        return (Text(mark.text),)
    return (Name(str(number)),) if (number := whole_number(mark.text)) else ()
