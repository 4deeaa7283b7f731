"""A query's records, day by day, month by month or year by year."""

from dataclasses import replace

from fhirqa.grammar.tree import Name
from fhirqa.qa.parsing.composition.queries import Misfit
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.roles import LIMITS, LISTS, PERIODS, SLICES, Sort
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import MEDICATIONS, RESULTS

_IN_A_PERIOD = {"sum", "mean", "median", "count", "max", "min"}


def in_periods(selection: Selection, sort: Sort) -> Selection:
    """The set of its days, months or years, each with one number. What is left of the query is asked of those."""
    query, subject = selection.query, selection.subject
    (period, *_), counts = query.of(PERIODS), query.of("count")
    own = [one for one in query.of(_IN_A_PERIOD) if one.role != "count" or sort is not Sort.COUNT]
    own.sort(key=lambda one: (one.role not in ("sum", "count"), -one.first))  # "highest average", "mean of daily peaks"
    is_table = sort in LISTS or (sort is Sort.COUNT and has_word(period.text, "each_period"))
    is_counted = not subject.kinds <= RESULTS | MEDICATIONS or not (subject.thing or subject.is_flow)
    is_summed = subject.is_flow or (subject.kinds <= MEDICATIONS and subject.thing is not None)
    inner = own[0] if own and (is_table or own[1:] or own[0].role in ("sum", "count")) else None
    if inner:
        aggregate, query = inner.role, query.without(inner)
    elif is_table and counts:
        aggregate, query = "count", query.without(*counts)
    elif is_counted or (not is_summed and (counts or any(has_word(one.text, "of_number") for one in own))):
        aggregate = "count"
    else:
        aggregate = "sum" if is_summed else own[0].role if own else "mean"
    if (is_counted and aggregate != "count") or (counts and inner and inner.role != "count" and not query.has(LIMITS)):
        raise Misfit(period, *own)
    if aggregate == "count" and query.has("mean", "median", "min"):
        raise Misfit(period, *query.of("mean", "median", "min"))  # the periods with none would be left out
    tested = selection.predicate(of_value=True) if inner or is_summed else None
    records = replace(selection.without(tested) if tested else selection, query=query.without(SLICES)).records()
    source = call("periods", records, Name(aggregate), Name(period.role.removeprefix("per_")))
    totals = replace(subject, within="", records=())
    return Selection(query.without(PERIODS, "distinct", "any_drug"), totals, (tested,) if tested else (), source)
