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
from fhirqa.qa.parsing.concepts.mentions import NamedThing, named_thing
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
    cued = frozenset(kind for role in cues for kind in CUES[role].kinds)
    # Cues say what kind of thing a single name is. Beside none or several, they may name subjects of their own.
    of_the_name, apart = (cues, frozenset[Kind]()) if len(names) == 1 else (frozenset[str](), cued)
    things = (named_thing(one.text, one.role, of_the_name, frozenset(), Catalogue([], None), encoder) for one in names)
    plans = [_plan_for_thing(thing) for thing in things]
    likely, usual = apart.union(*(one.likely for one in plans)), apart.union(*(one.usual for one in plans))
    if roles & {"for", "except", "before", "after", "during", "from", "and", "or"}:
        likely |= cued
    likely = likely.union(*(_NEEDS.get(role, ()) for role in roles)) or EVERY_KIND
    if _needs_visits(likely, roles):
        likely |= {Kind.ENCOUNTER}
    return FetchPlan(likely.union(_DERIVED_FROM[kind] for kind in likely & _DERIVED_FROM.keys()), usual or likely)


def _plan_for_thing(thing: NamedThing) -> FetchPlan:
    if known := next(filter(is_a_term, thing.shortened()), None):
        kinds = frozenset(kind for kind in Kind if linking.may_be(kind, known)) or EVERY_KIND
        return FetchPlan(kinds, kinds & linking.usual_kinds(known) or kinds)
    kinds = frozenset(kind for kind in Kind if linking.is_within_reach(kind, thing))
    return FetchPlan(kinds, kinds)


def _needs_visits(likely: frozenset[Kind], roles: set[str]) -> bool:
    """A list needs the records that visits contain, and an order is read otherwise in a stay."""
    is_a_list = roles.isdisjoint(NAMES) and not likely.isdisjoint({Kind.CONDITION, Kind.PROCEDURE})
    return is_a_list or (Kind.PRESCRIPTION in likely and not roles.isdisjoint({"sum", "dose", "given", "start"}))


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
    return _with_gaps_told(answer, form, gaps, plan)


def _with_gaps_told(answer: Answer, form: Form | None, gaps: list[Gap], plan: FetchPlan) -> Answer:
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
    is_own, is_usual = gap.kind in families(answer), gap.kind in plan.usual
    match gap.extent:
        case Extent.ALL:
            return _needs_its_kind(gap, answer, form, plan)
        case Extent.SOME:
            return not answer.records or (is_own and _is_of_a_class(form))
        case Extent.WITHHELD:
            return is_usual and _rests_on_silence(answer, form, plan)
        case Extent.DETAILS:
            is_asked = not {"has_reason", "at_location"}.isdisjoint(operators_in(form))
            return (is_own and answer.status is Status.NOT_FOUND) or (is_asked and (is_own or is_usual))
    return not answer.records and is_usual and _has_no_stand_in(gap, section, plan)


def _needs_its_kind(gap: Gap, answer: Answer, form: Form | None, plan: FetchPlan) -> bool:
    if answer.value is True and isinstance(form, Call) and form.operator == "delta":  # one record settles a "yes"
        return gap.kind in {record.kind for record in answer.records}
    used = families(answer)
    return gap.kind in used or not is_found(answer) or (gap.kind in plan.usual and plan.usual.isdisjoint(used))


def _is_of_a_class(form: Form | None) -> bool:
    """Each code that was found is whole, but a class of things may have others."""
    return form is not None and not any(isinstance(one, Codes) for one in nodes(form))


def _rests_on_silence(answer: Answer, form: Form | None, plan: FetchPlan) -> bool:
    """Of the kinds of record in which the thing belongs."""
    is_silent = (answer.is_from_silence and not _has_ended(answer, form)) or answer.status is Status.NOT_FOUND
    return is_silent or plan.usual.isdisjoint(record.kind for record in answer.records)


def _has_no_stand_in(gap: Gap, section: Section, plan: FetchPlan) -> bool:
    """A server with no administrations still has a medication list; one with no conditions has no problem list."""
    not_offered = {one.kind for one in section.gaps if one.extent is Extent.NOT_OFFERED}
    family = MEDICATIONS & plan.usual if gap.kind in MEDICATIONS else {gap.kind}
    return family <= not_offered or gap.kind is Kind.PRESCRIPTION


def listed(gaps: list[Gap]) -> str:
    by_reason: dict[str, dict[str, None]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, {})[gap.what] = None
    return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
