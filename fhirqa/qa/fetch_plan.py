"""Which kinds of record a question needs, and whether an answer stands when some could not be read."""

from dataclasses import dataclass, replace
from functools import lru_cache

from fhirqa.errors import DataError
from fhirqa.grammar.tree import Call, Codes, Form, nodes, operators_in
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.parsing.concepts import linking
from fhirqa.qa.parsing.concepts.absence import is_a_term
from fhirqa.qa.parsing.concepts.mentions import named_thing
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CUES, NAMES, STAYS
from fhirqa.qa.phrasing.records import describe, sentence
from fhirqa.records.model.chart import EVERY_KIND, MEDICATIONS, RESULTS, Extent, Gap, Kind, Section

_DERIVED_FROM = {Kind.PERSON: Kind.ENCOUNTER, Kind.IMMUNIZATION: Kind.PROCEDURE}
_OF_A_STAY = {"arrival", "at_discharge", "length", "admission_type", "admitted_from", "discharged_to"}
# Roles that need other kinds of record than their subject's.
_NEEDS = {
    **dict.fromkeys(("age", "aged", "death", "alive"), frozenset({Kind.PERSON})),
    **dict.fromkeys(("organism", "specimen", "susceptibility"), RESULTS),
    **dict.fromkeys(_OF_A_STAY | STAYS | {"same_stay"}, frozenset({Kind.ENCOUNTER})),
    "kin": frozenset({Kind.FAMILY_HISTORY}),
}


@dataclass(frozen=True, slots=True)
class FetchPlan:
    likely: frozenset[Kind] = EVERY_KIND  # looked at first
    usual: frozenset[Kind] = EVERY_KIND  # where such a thing belongs


@lru_cache(maxsize=256)
def plan_for(marks: tuple[Mark, ...], encoder: Encoder) -> FetchPlan:
    """From the wording and the terms alone."""
    roles, names = {one.role for one in marks}, [one for one in marks if one.role in NAMES]
    cues = frozenset(roles & CUES.keys() - STAYS)
    likely = usual = frozenset(kind for role in cues for kind in CUES[role].kinds if len(names) != 1)
    for mark in names:
        thing = named_thing(
            mark.text, mark.role, cues if len(names) == 1 else (), frozenset(), Catalogue([], None), encoder
        )
        if known := next(filter(is_a_term, thing.shortened()), None):
            own = frozenset(kind for kind in Kind if linking.may_be(kind, known)) or EVERY_KIND
            likely, usual = likely | own, usual | (own & linking.usual_kinds(known) or own)
        else:
            own = frozenset(kind for kind in Kind if linking.is_within_reach(kind, thing))
            likely, usual = likely | own, usual | own
    if len(names) == 1 and roles & {"for", "except", "before", "after", "during", "from", "and", "or"}:
        likely = likely.union(*(CUES[role].kinds for role in cues))
    likely = likely.union(*(_NEEDS.get(role, ()) for role in roles)) or EVERY_KIND
    if not names and likely & {Kind.CONDITION, Kind.PROCEDURE}:  # a list needs those that visits contain
        likely |= {Kind.ENCOUNTER}
    if Kind.PRESCRIPTION in likely and roles & {"sum", "dose", "given", "start"}:
        likely |= {Kind.ENCOUNTER}
    return FetchPlan(likely.union(_DERIVED_FROM[kind] for kind in likely & _DERIVED_FROM.keys()), usual or likely)


def is_found(answer: Answer) -> bool:
    """Whether it rests on records, so that looking further would add nothing."""
    return answer.status is Status.ANSWERED and bool(answer.records) and answer.value is not False


def is_settled(answer: Answer, plan: FetchPlan) -> bool:
    """Whether the rest of the chart need not be read. A "no" about a condition may be undone by a visit's reason."""
    kinds = {record.kind for record in answer.records}
    if answer.value is False:
        return bool(kinds & plan.usual) and Kind.CONDITION not in kinds
    return bool(kinds) and answer.status is not Status.UNSUPPORTED


def with_gaps(answer: Answer, form: Form | None, section: Section, plan: FetchPlan) -> Answer:
    """Raises DataError where what was not read could change the answer."""
    gaps = [gap for gap in section.gaps if gap.kind in plan.likely and gap.extent is not Extent.PART and not gap.events]
    if answer.status is Status.UNSUPPORTED and not any(gap.extent is Extent.ALL for gap in gaps):
        return answer
    if blocking := [gap for gap in gaps if _blocks(gap, answer, form, section, plan)]:
        raise DataError(f"this cannot be answered, as the chart could be read only in part: {listed(blocking)}")
    used = families(answer) or plan.usual
    unseen = [gap for gap in gaps if gap.kind in used and gap.extent is not Extent.DETAILS]
    withheld = [gap for gap in unseen if gap.extent is Extent.WITHHELD]
    remarks = {"Not read": [gap for gap in unseen if gap not in withheld], "Some records may be withheld": withheld}
    told = "".join(f" {lead}: {listed(own)}." for lead, own in remarks.items() if own)
    text = sentence(f"No: {describe(answer.records[0])}") if withheld and _has_ended(answer, form) else answer.text
    return replace(answer, text=text + told)


def _has_ended(answer: Answer, form: Form | None) -> bool:
    """Whether "is she still on it?" is denied by a record of its end, and not by silence alone."""
    is_of_now = (
        isinstance(form, Call) and form.operator == "delta" and {"is_current", "is_open"} & {*operators_in(form)}
    )
    return bool(is_of_now) and answer.value is False and {one.current for one in answer.records} == {False}


def families(answer: Answer) -> set[Kind]:
    kinds = {record.kind for record in answer.records}
    if any(record.kind is Kind.PERSON and not record.reference.startswith("Patient/") for record in answer.records):
        kinds.add(Kind.ENCOUNTER)
    return kinds | (MEDICATIONS if kinds & MEDICATIONS else set())


def _blocks(gap: Gap, answer: Answer, form: Form | None, section: Section, plan: FetchPlan) -> bool:
    is_own, parts = gap.kind in families(answer), list(nodes(form)) if form else []
    match gap.extent:
        case Extent.ALL if answer.value is True and isinstance(form, Call) and form.operator == "delta":
            return gap.kind in {record.kind for record in answer.records}
        case Extent.ALL:
            return (
                is_own or not is_found(answer) or (gap.kind in plan.usual and plan.usual.isdisjoint(families(answer)))
            )
        case Extent.SOME:
            # Each code that was found is whole, but a class of things may have others.
            return not answer.records or (is_own and bool(parts) and not any(isinstance(one, Codes) for one in parts))
        case Extent.WITHHELD:
            is_silent = (answer.is_from_silence and not _has_ended(answer, form)) or answer.status is Status.NOT_FOUND
            is_elsewhere = plan.usual.isdisjoint(record.kind for record in answer.records)
            return gap.kind in plan.usual and (is_silent or is_elsewhere)
        case Extent.DETAILS:
            is_asked = not {"has_reason", "at_location"}.isdisjoint(operators_in(form))
            return (is_own and answer.status is Status.NOT_FOUND) or (is_asked and (is_own or gap.kind in plan.usual))
    # A server that has no administrations still has a medication list; one with no conditions has no problem list.
    withheld = {one.kind for one in section.gaps if one.extent is Extent.NOT_OFFERED}
    family = MEDICATIONS & plan.usual if gap.kind in MEDICATIONS else {gap.kind}
    return not answer.records and gap.kind in plan.usual and (family <= withheld or gap.kind is Kind.PRESCRIPTION)


def listed(gaps: list[Gap]) -> str:
    by_reason: dict[str, dict[str, None]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, {})[gap.what] = None
    return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
