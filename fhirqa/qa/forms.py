"""From the winning candidate to a full form, with what only the chart can settle."""

import re
from dataclasses import replace

from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text, nodes
from fhirqa.grammar.types import Type, check
from fhirqa.normalizer.catalogue import Entry, Link
from fhirqa.normalizer.terminology import terminology
from fhirqa.normalizer.verify import Verdict
from fhirqa.normalizer.words import word_set
from fhirqa.qa import phrasing
from fhirqa.qa.absence import not_understood
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.linking import Option, codes_for, files_naming, kind_of
from fhirqa.qa.operators import SIGNATURES
from fhirqa.qa.operators.aggregates import BY_PERIOD
from fhirqa.qa.operators.scopes import ROUTES
from fhirqa.qa.plans import OVER_NUMBERS, Plan
from fhirqa.qa.ranker import Candidate, is_plural
from fhirqa.qa.segments import Segments
from fhirqa.qa.shapes import COMPARISONS
from fhirqa.qa.tags import X
from fhirqa.qa.views import View
from fhirqa.records.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind
from fhirqa.records.quantity import Quantity

_COUNTS_ORDERS = word_set("time, often, prescription, order, dose")
_HOW_MUCH = word_set("much, amount, quantity, mg, milligrams, units, grams")
_GETS = word_set("get, got, gotten")
_STANDARD = ("loinc|", "snomed|", "rxnorm|")
_ABOUT_THE_END = {"end_time", "end_reason", "time_since_end", "is_healed"}
_AFTER_DISCHARGE = {"end_time", "time_since_end", "discharge_destination"}
_TAKES_A_UNIT = {"duration", "time_since", "time_since_end"}
_NEEDS_NO_VALUE = {"delta", "count", "list", "time", "time_since"}
_ADDS_UP = {"mL", "ml", "L"}
_BOOSTS = re.compile(r"(?i)booster|bivalent|tetanus|\btd(ap)?\b")
_STARTS = ("start", "beg", "initiat", "commenc")
_DILUENTS = re.compile(
    r"(?i)dextrose|sodium chloride|saline|water|\b(ns|d5w|sw|bag|vial|syringe|soln|diluent|cassette)\b"
)
_SEVERAL = {"values", "levels", "results", "readings", "measurements", "numbers"}
_CHRONIC = "chronic disease"
# A site with a visit type of this name means that type by it, not every visit of the class.
_CLASS_AND_TYPE = "outpatient"


def build(
    candidate: Candidate, others: list[Option], segments: Segments, view: View, extra: tuple[Call, ...] = ()
) -> tuple[Form, list[str]]:
    """The form, and the names of like records that it leaves out."""
    plan, option = candidate.plan, candidate.option
    links, left_out = _links_used(plan, option, others, view.catalogue.spelled(segments.spelling), segments)
    kinds = set(map(kind_of, links)) or _kinds_used(plan, option.kinds, _at_hand(segments, view), _is_ordered(segments))
    concepts = {link.entry.concept for link in links}
    records = view.index.among(lambda one: one.kind in kinds and not concepts.isdisjoint(one.concepts)) if links else []
    _check_booster(segments, records)
    plan = (
        plan
        if "part" in plan.marks
        else _for_orders(_refined(plan, links, kinds, records, segments), kinds, records, segments, view)
    )
    conditions = _subject(links, kinds, segments, view)
    conditions += [tag.condition for tag in segments.tags if tag.condition] + list(extra)
    conditions += [
        Call("of_relative", (X, Name(trigger.meaning.relative)))
        for trigger in segments.triggers
        if trigger.meaning.relative
    ]
    conditions += _state(plan, kinds) + _route_in_name(segments, records)
    if plan.head in ("dose", "sum", "sum_ordered") and kinds <= MEDICATIONS:
        _check_own_dose(segments, records)
    tagged = sorted((tag for tag in segments.tags if tag.operator), key=lambda tag: tag.role != "time")
    window = _window_operator(plan, kinds, links, records)
    is_about_then = "ward" in segments.classes or (
        not segments.concept and any(cue.name == "taken" for cue, _ in segments.cues)
    )
    if is_about_then and not plan.marks & {"latest", "earliest", "onset"} and plan.head not in ("count", "time"):
        window = "active_during"
    for tag in tagged:
        if tag.operator in plan.filters or sum(other.operator == tag.operator for other in tagged) > 1:
            conditions.append(Call(window if tag.role == "time" else tag.operator, (X, *map(Text, tag.arguments))))
    conditions += [Call(name, (X,)) for name in sorted(plan.filters - {tag.operator for tag in tagged})]
    form: Form = Lambda(X.text, tuple(conditions))
    for name in plan.chain:
        arguments: list[Form] = [Text(text) for tag in tagged if tag.operator == name for text in tag.arguments]
        arguments += [
            Name(mark.removeprefix("unit:"))
            for mark in plan.marks
            if mark.startswith("unit:") and name in _TAKES_A_UNIT
        ]
        form = Call(name, (form, *arguments))
    return _with_period_and_unit(form, segments), left_out


def _with_period_and_unit(form: Form, segments: Segments) -> Form:
    for tag in segments.tags:
        if tag.role == "period":
            if not isinstance(form, Call) or form.operator not in BY_PERIOD:
                raise not_understood([segments.question[tag.start : tag.end]])
            form = Call("by_period", (form.arguments[0], Name(form.operator), Name(tag.arguments[0])))
        elif tag.role == "unit":
            form = Call("in_unit", (as_answer(form), Text(tag.arguments[0])))
    return form


def as_answer(form: Form) -> Call:
    wrapper = {Type.EVENTS: "summary", Type.EVENT: "value"}.get(check(form, SIGNATURES))
    result = Call(wrapper, (form,)) if wrapper else form
    assert isinstance(result, Call)
    return result


def _for_orders(plan: Plan, kinds: set[Kind], records: list[Event], segments: Segments, view: View) -> Plan:
    """In hospital, "how much was prescribed" is the sum of many orders. Elsewhere it is the dose."""
    words = segments.phrase.context
    if plan.head == "count" and not segments.concept and kinds <= MEDICATIONS and not words & _COUNTS_ORDERS:
        return replace(plan, chain=(*plan.chain[:-1], "count_distinct"))
    is_how_much = plan.head == "sum" or (
        plan.chain == ("latest", "dose") and "latest" not in plan.marks and bool(words & _HOW_MUCH)
    )
    if not is_how_much or not records or not kinds <= MEDICATIONS - {Kind.ADMINISTRATION}:
        return (
            replace(plan, chain=("sum",))
            if is_how_much and kinds == {Kind.ADMINISTRATION} and segments.is_past and plan.head != "sum"
            else plan
        )
    stays = {stay.reference for stay in view.index.stays}
    if segments.is_past and _is_ordered(segments) and all(one.encounter in stays for one in records):
        return replace(plan, chain=("sum_ordered",))
    return replace(plan, chain=("latest", "dose")) if "loose" in plan.marks and "total" not in words else plan


def within_visit(form: Form, plan: Plan) -> Form | None:
    """The form in the time frame `visit`; None where the question says when."""
    if "ever" in plan.marks or "time_within" in plan.filters:
        return None
    if isinstance(form, Call):
        inner = within_visit(form.arguments[0], plan)
        return inner and replace(form, arguments=(inner, *form.arguments[1:]))
    if isinstance(form, Lambda) and isinstance(first := form.conditions[0], Call) and first.operator == "has_concept":
        return replace(
            form, conditions=(replace(first, arguments=(*first.arguments, Name("visit"))), *form.conditions[1:])
        )
    return None


def _at_hand(segments: Segments, view: View) -> set[Kind]:
    """A question about a route is put to the kinds of record that give one."""
    kinds = {kind for kind, _, _ in view.index.groups}
    if any(tag.role == "route" for tag in segments.tags):
        return {kind for (kind, _, _), events in view.index.groups.items() if any(one.route for one in events)} or kinds
    return kinds


def _is_ordered(segments: Segments) -> bool:
    return any(cue.name in ("prescribed", "order") for cue, _ in segments.cues)


def _is_now(plan: Plan) -> bool:
    return "is_current" in plan.filters or (
        "present" in plan.marks and "ever" not in plan.marks and "time_within" not in plan.filters
    )


def _kinds_used(plan: Plan, preferred: tuple[Kind, ...], at_hand: set[Kind], is_ordered: bool = False) -> set[Kind]:
    """An order, its dispensing and its doses are one treatment, so only a yes or no takes them together."""
    kinds = [kind for kind in preferred if kind in at_hand] or list(preferred[:1])
    if _is_now(plan) or plan.head in ("duration", "end_time", "is_healed", "status", "reason", "end_reason"):
        return {kind for kind in kinds if kind in LASTING} or set(kinds[:1])
    if plan.head == "sum" and Kind.ADMINISTRATION in kinds and not is_ordered:
        return {Kind.ADMINISTRATION}
    if is_ordered and Kind.PRESCRIPTION in kinds:
        return {Kind.PRESCRIPTION}
    return set(kinds if plan.head == "delta" else kinds[:1])


def _links_used(
    plan: Plan, option: Option, others: list[Option], spelled: list[Entry], segments: Segments
) -> tuple[list[Link], list[str]]:
    links, is_ordered = list(option.links), _is_ordered(segments)
    # "When did I last get it?" is about a dose, where doses are recorded.
    first_choice = [Kind.ADMINISTRATION] if _GETS & segments.phrase.context and option.family == "medication" else []
    if plan.head == "delta" and not COMPARISONS & plan.filters:
        links += [link for other in others if other != option and plan.suits(other.kinds[0]) for link in other.links]
    if links and plan.head == "delta" and not _is_now(plan):
        if "time_within" in plan.filters:
            links = [link for link in links if link.verdict is not Verdict.PAST] or links
    else:
        plain = [link for link in links if link.verdict >= (Verdict.CONTAINS if plan.head == "delta" else Verdict.KIND)]
        links = plain or links
    if option.kinds[0] is Kind.ENCOUNTER:
        typed = [link for link in links if link.verdict is Verdict.SAME and not link.entry.is_category]
        links = [link for link in typed if link.entry.profile.own_terms == {_CLASS_AND_TYPE}] or links
    elif plan.head != "delta" and option.family != "medication" and not any(link.entry in spelled for link in links):
        links = [link for link in links if not link.entry.is_category] or links
    preferred = (*first_choice, *option.kinds, *(kind for other in others for kind in other.kinds))
    kinds = _kinds_used(plan, preferred, set(map(kind_of, links)), is_ordered)
    links = [link for link in links if kind_of(link) in kinds]
    # A site with its own codes keeps "Heparin" and "Heparin Flush" apart, and so does a question in its words.
    named = [link for link in links if link.entry in spelled]
    is_local = all(not code.startswith(_STANDARD) for link in links for code in link.entry.concept.codes)
    left_out = []
    is_coded = any(link.entry.concept.codes or link.entry.is_category for link in named)
    if plan.head != "delta" and is_local and is_coded and kinds <= RESULTS | MEDICATIONS:
        unnamed = (link.entry.concept for link in links if link not in named)
        left_out, links = [one.name for one in unnamed if not one.ingredients], named
    _check_one_thing(plan, links)
    return links, left_out


def _check_one_thing(plan: Plan, links: list[Link]) -> None:
    names = tuple(dict.fromkeys(link.entry.concept.name for link in links))
    if (
        links
        and all(link.verdict is Verdict.PAST for link in links)
        and (plan.head != "delta" or _is_now(plan) or plan.filters)
    ):
        raise Abstention(
            Status.AMBIGUOUS,
            f"The chart has only a past history, which does not settle this: {'; '.join(names)}.",
            choices=names,
        )
    if any(link.verdict is Verdict.SAME for link in links):
        return
    things = {link.entry.profile.own_terms or link.entry.concept.name for link in links}
    is_result = all(kind_of(link) is Kind.OBSERVATION for link in links)
    compares = (OVER_NUMBERS | COMPARISONS) & plan.filters.union(plan.chain)
    if len(things) > 1 and (compares or (is_result and plan.head not in _NEEDS_NO_VALUE)):
        raise Abstention(
            Status.AMBIGUOUS, f"This could mean several things; ask about one of: {'; '.join(names)}.", choices=names
        )


def _route_in_name(segments: Segments, records: list[Event]) -> list[Call]:
    """ "IV Lasix" leaves out the tablets, where the records give routes and their names do not."""
    said = [token.text for token in segments.concept if token.text in ROUTES]
    unnamed = [one for one in records if one.route and not set(said) & set(one.concept.name.lower().split())]
    return [Call("has_route", (X, Text(said[0])))] if said and records and len(unnamed) == len(records) else []


def _check_own_dose(segments: Segments, records: list[Event]) -> None:
    mixtures = [one for one in records if one.categories]
    if mixtures and _DILUENTS.search(segments.concept_text):
        text = f"The dose of a mixture is its drug's, so that of {segments.concept_text} is not recorded"
        raise Abstention(Status.AMBIGUOUS, f"{text}: {phrasing.describe(mixtures[-1])}.", tuple(mixtures[::-1]))


def _check_booster(segments: Segments, records: list[Event]) -> None:
    """Every adult dose against tetanus is a booster. Of other vaccines, charts seldom say which dose is one."""
    unmarked = [one for one in records if one.kind is Kind.IMMUNIZATION and not _BOOSTS.search(one.concept.name)]
    if unmarked and "booster" in segments.phrase.all_words:
        days = phrasing.listed([phrasing.on(one.time) for one in reversed(records)])
        raise Abstention(
            Status.AMBIGUOUS,
            f"The chart does not say which dose was a booster; doses were given {days}.",
            tuple(records[::-1]),
        )


def _refined(plan: Plan, links: list[Link], kinds: set[Kind], records: list[Event], segments: Segments) -> Plan:
    chosen_by_words = plan.marks & {"latest", "earliest"}
    # A lasting disease is often coded again at each visit, and it began with the first.
    if plan.chain[:1] == ("latest",) and plan.head in ("time", "duration", "time_since") and not chosen_by_words:
        unbroken = all(event.kind is Kind.CONDITION and event.current is not False for event in records)
        if len(records) > 1 and unbroken and _is_chronic(links):
            return replace(plan, chain=("earliest", *plan.chain[1:]))
    # A series of doses or sessions started with the first.
    is_start = any(one.text.startswith(_STARTS) for one in segments.triggers) and kinds.isdisjoint(
        LASTING | {Kind.ENCOUNTER}
    )
    if plan.chain[:1] == ("latest",) and plan.head in ("time", "time_since") and is_start and not chosen_by_words:
        return replace(plan, chain=("earliest", *plan.chain[1:]))
    if plan.chain == ("trend",) and "much" in segments.phrase.context and kinds <= RESULTS:
        return replace(plan, chain=("change",))
    if plan.head in ("first_max", "first_min") and any("time" in one.text.split() for one in segments.triggers):
        return replace(plan, chain=(*plan.chain, "time"))
    # The last discharge is not that of a stay that goes on.
    is_of_any_stay = kinds == {Kind.ENCOUNTER} and "scoped" not in plan.marks and "is_current" not in plan.filters
    if is_of_any_stay and plan.chain[:1] == ("latest",) and plan.head in _AFTER_DISCHARGE:
        return replace(plan, filters=plan.filters | {"is_healed"})
    # An output over some time is its total.
    is_flow = {"intake", "output"}.intersection(segments.classes) or (
        records and all("output" in one.flags for one in records)
    )
    if (
        is_flow
        and plan.chain in ((), ("latest",))
        and not chosen_by_words
        and ("time_within" in plan.filters or "scoped" in plan.marks)
        and "all" not in plan.marks
    ):
        return replace(plan, chain=("sum",))
    # "What is she allergic to?" and "which antibiotics?" want them all, and in the present tense those that go on.
    is_class = not segments.concept or (
        len({link.entry.profile.own_terms or link.entry.concept for link in links}) > 1
        and all(link.verdict < Verdict.SAME and kind_of(link) not in RESULTS for link in links)
    )
    nouns = [(one.start, one.text) for one in segments.triggers if one.meaning.is_noun]
    _, noun = max([*nouns, *((one.start, one.text) for one in segments.concept)], default=(0, ""))
    is_class = is_class or (is_plural(noun) and len(records) > 1 and kinds.isdisjoint({*RESULTS, Kind.CONDITION}))
    # So do "creatinines since Monday" and "her LDL levels in 2016".
    is_windowed = "time_within" in plan.filters or "scoped" in plan.marks
    is_class = is_class or (
        is_windowed and len(records) > 1 and (is_plural(noun) or any(one.text in _SEVERAL for one in segments.triggers))
    )
    is_bare = (
        plan.chain == ("delta",)
        and (not segments.concept or kinds <= RESULTS)
        and not any(one.meaning.asks_yes_or_no for one in segments.triggers)
    )
    if is_class and (is_bare or plan.chain in ((), ("latest",))) and ("present" in plan.marks or not chosen_by_words):
        is_now = kinds <= LASTING and not (segments.is_past or plan.filters or plan.marks & {"ever", "all"})
        return replace(plan, chain=(), filters=plan.filters | {"is_open"} if is_now else plan.filters)
    # "How much does he weigh?" and "what is her total white count?" add nothing up.
    values = [event.value for event in records if event.kind in RESULTS]
    if "loose" in plan.marks and any(not isinstance(one, Quantity) or one.scale not in _ADDS_UP for one in values):
        return replace(plan, chain=("latest",))
    # "What is her blood type?" is not answered by the fact that it was tested.
    if (
        plan.head in ("latest", "earliest")
        and kinds == {Kind.PROCEDURE}
        and files_naming(segments.phrase.words) == {"observation"}
    ):
        return replace(plan, chain=(*plan.chain, "result"))
    # "Is she a smoker?" is not answered by the fact that somebody asked her.
    if (
        plan.head == "delta"
        and plan.filters <= {"time_within"}
        and records
        and all(
            event.kind in (Kind.OBSERVATION, Kind.PERSON) and (event.value is not None or event.parts)
            for event in records
        )
    ):
        if not plan.marks & {"yes_no", "closed", "ever", "some"}:
            return replace(plan, chain=("latest",))
        if all(event.kind is Kind.PERSON for event in records):
            return plan if any(event.time for event in records) else replace(plan, chain=("latest",))
        about_the_record = any(
            cue.name in ("tested", "done", "order", "lab", "microbiology") for cue, _ in segments.cues
        ) or {
            "record",
            "recorded",
            "file",
            "we",
            "documented",
            "chart",
        } & {word for trigger in segments.triggers for word in trigger.text.split()}
        is_a_test = files_naming(segments.phrase.words) <= {"observation", "procedure", "medication"} and all(
            isinstance(event.value, Quantity) or event.parts for event in records
        )
        if not about_the_record and (not is_a_test or "present" in plan.marks):
            return replace(plan, chain=() if plan.marks & {"ever", "some"} else ("latest",))
    return plan


def _is_chronic(links: list[Link]) -> bool:
    return bool(links) and all(_CHRONIC in link.entry.profile.terms for link in links)


def _subject(links: list[Link], kinds: set[Kind], segments: Segments, view: View) -> list[Call]:
    catalogue, has_parts = view.catalogue, bool(view.index.part_of)
    of_kind = Call("of_kind", (X, Name(min(kinds)) if len(kinds) == 1 else Text(" ".join(sorted(kinds)))))
    classes = [Call("in_class", (X, Name(name))) for name in segments.classes[:1]]
    if not links and not segments.concept:
        is_a_stay = kinds == {Kind.ENCOUNTER} and not any(one.meaning.is_noun for one in segments.triggers)
        stays = [
            tag.condition.arguments[1] for tag in segments.tags if tag.condition and tag.role == "stay" and is_a_stay
        ]
        own = [
            Call("in_class", (X, one.arguments[1]))
            for stay in stays
            for one in nodes(stay)
            if isinstance(one, Call) and one.operator == "in_class"
        ]
        return classes or own or [of_kind]
    operator = "has_family_history" if any(cue.name == "family" for cue, _ in segments.cues) else "has_concept"
    # The wards and units within a stay are not stays in hospital of their own.
    if (
        kinds == {Kind.ENCOUNTER}
        and terminology("encounter").named(segments.phrase.words) == {"inpatient"}
        and has_parts
    ):
        return [Call("in_class", (X, Name("admission")))]
    if not links:
        return [Call(operator, (X, Text(segments.concept_text))), of_kind]
    codes = codes_for(links, catalogue)
    elsewhere = any(entry.group not in kinds and entry.concept.is_in(codes) for entry in catalogue.entries)
    return [Call(operator, (X, Codes(codes))), *([of_kind] if elsewhere and operator == "has_concept" else [])]


def _state(plan: Plan, kinds: set[Kind]) -> list[Call]:
    """The present tense asks whether something goes on, where that can be asked."""
    if plan.head != "delta" or not _is_now(plan) or plan.filters & {"is_current", "is_healed"}:
        return []
    if kinds & LASTING:
        return [Call("is_open", (X,))]
    return (
        [Call("is_current", (X,))]
        if kinds <= {Kind.PROCEDURE, Kind.ENCOUNTER, *MEDICATIONS} and "some" not in plan.marks
        else []
    )


def _window_operator(plan: Plan, kinds: set[Kind], links: list[Link], records: list[Event]) -> str:
    if _ABOUT_THE_END & plan.filters.union(plan.chain):
        return "ended_within"
    if (
        "onset" in plan.marks
        or plan.marks & {"latest", "earliest"}
        or plan.head in ("count", "time", "time_since")
        or kinds & RESULTS
        or not records
    ):
        return "time_within"
    # A stroke is seldom closed in a chart, yet nobody "had a stroke" in each year since.
    goes_on = kinds <= {
        Kind.PRESCRIPTION,
        Kind.MEDICATION_STATEMENT,
        Kind.ADMINISTRATION,
        Kind.DISPENSE,
        Kind.ALLERGY,
        Kind.CARE_PLAN,
    } or _is_chronic(links)
    return "active_during" if goes_on or all(event.end for event in records) else "time_within"
