"""The form of a count, a total or another number that is made of all the selected records."""

from fhirqa.grammar.tree import Form
from fhirqa.qa.parsing.composition.queries import ORDERS, Misfit
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import Selection, call
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import EXTREMES, OPERATOR_OF, SLICES
from fhirqa.qa.parsing.wording import has_word
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.quantity import Quantity


def aggregate_form(selection: Selection, head: Mark) -> Form:
    query, subject = selection.query, selection.subject
    if head.role == "count" and query.has("last") and subject.within and not query.has(EXTREMES):
        raise Misfit(head, *query.of("last"))
    if head.role == "sum" and subject.kinds <= RESULTS and subject.records and not _adds_up(selection):
        return selection.record()  # "her total white count" adds nothing up
    if selection.is_chosen and not (query.has("arrival", "at_discharge") and head.role == "count"):
        raise Misfit(head, *query.of(EXTREMES, ORDERS, "arrival"))
    tested = selection.predicate() if head.role in ("count", "share") or query.has("among") else None
    if head.role == "share" and not tested:
        raise Misfit(head)
    return call(_operator(selection, head), selection.records(tested))


def _operator(selection: Selection, head: Mark) -> str:
    query, subject = selection.query, selection.subject
    if head.role == "count":
        is_of_drugs = query.has("any_drug") and not subject.thing and not has_word(head.text, ("times", "often"))
        counts_names = is_of_drugs and not has_word(query.of("any_drug")[0].text, ("prescription", "order", "script"))
        return "count_distinct" if query.has("distinct") or counts_names else "count"
    is_ordered = subject.kinds <= MEDICATIONS - {Kind.ADMINISTRATION} and query.has("prescribed", "any_order")
    return "sum_ordered" if head.role == "sum" and is_ordered else OPERATOR_OF[head.role]


def _adds_up(selection: Selection) -> bool:
    values = (one.value for one in selection.subject.records)
    are_volumes = all(isinstance(one, Quantity) and one.scale in ("mL", "ml", "L") for one in values)
    return selection.subject.is_flow or are_volumes or selection.query.has(SLICES) or selection.is_scoped


def amount_given(selector: Selector, selection: Selection, head: Mark) -> Form | None:
    """In hospital, "how much was given" is the sum of many doses. Elsewhere it is the dose."""
    subject, query = selection.subject, selection.query
    if selection.is_chosen or query.has("current") or not has_word(head.text, ("much", "amount", "quantity", "many")):
        return None
    if subject.kinds == {Kind.ADMINISTRATION}:
        return call("sum", selection.records())
    stays = {stay.reference for stay in selector.linker.view.index.stays}
    is_in_hospital = bool(subject.records) and all(one.encounter in stays for one in subject.records)
    return call("sum_ordered", selection.records()) if is_in_hospital and query.has("prescribed") else None


def is_of_all_stays(selection: Selection) -> bool:
    """ "How many days did she spend in hospital in 2020?" is not about the last stay."""
    query, subject = selection.query, selection.subject
    is_within = query.has("date", "ever") or (subject.within == "icu" and bool(query.modified("during")))
    return subject.kinds == {Kind.ENCOUNTER} and is_within and not selection.is_chosen and not query.has("current")
