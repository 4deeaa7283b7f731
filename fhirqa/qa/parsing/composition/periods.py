"""A query's records, day by day, month by month or year by year."""

from dataclasses import replace

from fhirqa.grammar.tree import Name
from fhirqa.qa.parsing.composition.queries import Misfit, Query
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.concepts.subjects import Subject
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LIMITS, LISTS, PERIODS, SLICES, Sort
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import MEDICATIONS, RESULTS

_IN_A_PERIOD = {"sum", "mean", "median", "count", "max", "min"}


def in_periods(selection: Selection, sort: Sort) -> Selection:
    """The set of its days, months or years, each with one number. What is left of the query is asked of those."""
    query, subject = selection.query, selection.subject
    (period, *_), counts, said = query.of(PERIODS), query.of("count"), _aggregates(query, sort)
    is_table = sort in LISTS or (sort is Sort.COUNT and has_word(period.text, "each_period"))
    inner = _inner(said, is_table)
    if inner:
        aggregate, query = inner.role, query.without(inner)
    elif is_table and counts:
        aggregate, query = "count", query.without(*counts)
    else:
        aggregate = _implied_aggregate(subject, said, is_counted=bool(counts))
    counts_with_no_limit = counts and inner and not query.has(LIMITS)
    if aggregate != "count" and (_can_only_be_counted(subject) or counts_with_no_limit):
        raise Misfit(period, *said)
    if aggregate == "count" and query.has("mean", "median", "min"):
        raise Misfit(period, *query.of("mean", "median", "min"))  # the periods with none would be left out
    tested = selection.predicate(of_value=True) if inner or _is_summed(subject) else None
    records = replace(selection.without(tested) if tested else selection, query=query.without(SLICES)).records()
    source = call("periods", records, Name(aggregate), Name(period.role.removeprefix("per_")))
    totals = replace(subject, within="", records=())
    return Selection(query.without(PERIODS, "distinct", "any_drug"), totals, (tested,) if tested else (), source)


def _aggregates(query: Query, sort: Sort) -> list[Mark]:
    """The innermost first: "highest average", "mean of daily peaks"."""
    said = [one for one in query.of(_IN_A_PERIOD) if one.role != "count" or sort is not Sort.COUNT]
    return sorted(said, key=lambda one: (one.role not in ("sum", "count"), -one.first))


def _inner(said: list[Mark], is_table: bool) -> Mark | None:
    """The aggregate that is taken within each period, and not over them."""
    return said[0] if said and (is_table or said[1:] or said[0].role in ("sum", "count")) else None


def _implied_aggregate(subject: Subject, said: list[Mark], is_counted: bool) -> str:
    if _can_only_be_counted(subject):
        return "count"
    if _is_summed(subject):
        return "sum"
    if is_counted or any(has_word(one.text, "of_number") for one in said):
        return "count"
    return said[0].role if said else "mean"


def _can_only_be_counted(subject: Subject) -> bool:
    return not subject.kinds <= RESULTS | MEDICATIONS or not (subject.thing or subject.is_flow)


def _is_summed(subject: Subject) -> bool:
    return subject.is_flow or (subject.kinds <= MEDICATIONS and subject.thing is not None)
