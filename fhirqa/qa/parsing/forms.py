"""From the winning candidate to a full form."""

import re
from dataclasses import replace

from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text, nodes
from fhirqa.grammar.types import Type, check
from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.execution.operators.scopes import ROUTES
from fhirqa.qa.execution.operators.series import BY_PERIOD
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.absence import not_understood
from fhirqa.qa.parsing.linking import Option, codes_for, kind_of
from fhirqa.qa.parsing.plans import Plan
from fhirqa.qa.parsing.ranker import Candidate
from fhirqa.qa.parsing.refinements import Setting, refined
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.subjects import asks_of_orders, at_hand, is_chronic, is_now, kinds_used, links_used
from fhirqa.qa.parsing.tags import X
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind

_ABOUT_THE_END = {"end_time", "end_reason", "time_since_end", "is_healed"}
_TAKES_A_UNIT = {"duration", "time_since", "time_since_end", "total_duration", "mean_duration"}
_BOOSTS = re.compile(r"(?i)booster|bivalent|tetanus|\btd(ap)?\b")
_DILUENTS = re.compile(
    r"(?i)dextrose|sodium chloride|saline|water|\b(ns|d5w|sw|bag|vial|syringe|soln|diluent|cassette)\b"
)


def build(
    candidate: Candidate, others: list[Option], segments: Segments, view: View, extra: tuple[Call, ...] = ()
) -> tuple[Form, list[str]]:
    """The form, and the names of like records that it leaves out."""
    plan, option = candidate.plan, candidate.option
    links, left_out = links_used(plan, option, others, view.catalogue.spelled(segments.spelling), segments)
    kinds = set(map(kind_of, links)) or kinds_used(
        plan, option.kinds, at_hand(segments, view), asks_of_orders(segments)
    )
    concepts = {link.entry.concept for link in links}
    named = view.index.with_codes(frozenset(concept.text_code for concept in concepts))
    records = [one for one in named if one.kind in kinds and not concepts.isdisjoint(one.concepts)]
    _check_booster(segments, records)
    plan = plan if "part" in plan.marks else refined(Setting(plan, links, kinds, records, segments, view))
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
    if plan.head != "delta" or not is_now(plan) or plan.filters & {"is_current", "is_healed"}:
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
    } or is_chronic(links)
    return "active_during" if goes_on or all(event.end for event in records) else "time_within"
