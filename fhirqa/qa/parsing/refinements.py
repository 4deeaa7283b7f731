"""What only the chart can settle about a plan. Each rule gives a better one, or None."""

import re
from dataclasses import dataclass, replace

from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.text.words import word_set
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.lexicon import YES_OR_NO
from fhirqa.qa.parsing.linking import files_naming, kind_of
from fhirqa.qa.parsing.plans import Plan
from fhirqa.qa.parsing.ranker import is_plural
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.subjects import asks_of_orders, is_chronic
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind
from fhirqa.records.model.quantity import Quantity

_COUNTS_ORDERS = re.compile(r"\b(times?|often|prescriptions?|scripts?|orders?|doses?)\b")
_HOW_MUCH = word_set("much, amount, quantity, mg, milligrams, units, grams")
_OF_A_VALUE = {"level", "levels", "result", "measurement", "measurements", "concentration", "test", "check", "draw"}
_IN_ALL, _SPENT = word_set("total, altogether, overall, combined"), word_set("spend, spent, days, nights")
_READ_OFF_ALL = {"organism", "grew", "route", "specimen"}
_AFTER_DISCHARGE = {"end_time", "time_since_end", "discharge_destination"}
_ADDS_UP = {"mL", "ml", "L"}
_STARTS = ("start", "beg", "initiat", "commenc")
_SEVERAL = {"values", "levels", "results", "readings", "measurements", "numbers"}
_TESTING_CUES = ("tested", "done", "order", "lab", "microbiology")
_OF_THE_RECORD = {"record", "recorded", "file", "we", "documented", "chart"}


@dataclass(frozen=True, slots=True)
class Setting:
    """A plan, with its question and the records that it is about."""

    plan: Plan
    links: list[Link]
    kinds: set[Kind]
    records: list[Event]
    segments: Segments
    view: View

    @property
    def is_chosen_by_words(self) -> bool:
        return bool(self.plan.marks & {"latest", "earliest"})

    @property
    def is_windowed(self) -> bool:
        return "time_within" in self.plan.filters or "scoped" in self.plan.marks

    def chained(self, *chain: str) -> Plan:
        return replace(self.plan, chain=chain)


def refined(setting: Setting) -> Plan:
    rules = (
        _beginning,
        _amount_of_change,
        _time_of_extreme,
        _level,
        _last_discharge,
        _all_stays,
        _of_an_organism,
        _every_record,
        _flow,
        _all_of_them,
        _no_sum,
        _result,
        _finding,
    )
    plan = next(filter(None, (rule(setting) for rule in rules)), setting.plan)
    return _for_orders(replace(setting, plan=plan)) or plan


def _beginning(it: Setting) -> Plan | None:
    """A lasting disease that is coded again at each visit began with the first, as does a series of doses."""
    if it.plan.chain[:1] != ("latest",) or it.is_chosen_by_words:
        return None
    is_unbroken = len(it.records) > 1 and all(
        one.kind is Kind.CONDITION and one.current is not False for one in it.records
    )
    is_disease = it.plan.head in ("time", "duration", "time_since") and is_unbroken and is_chronic(it.links)
    says_start = any(one.text.startswith(_STARTS) for one in it.segments.triggers)
    is_series = (
        it.plan.head in ("time", "time_since") and says_start and it.kinds.isdisjoint(LASTING | {Kind.ENCOUNTER})
    )
    return it.chained("earliest", *it.plan.chain[1:]) if is_disease or is_series else None


def _amount_of_change(it: Setting) -> Plan | None:
    is_how_much = it.plan.chain == ("trend",) and "much" in it.segments.phrase.context and it.kinds <= RESULTS
    return it.chained("change") if is_how_much else None


def _time_of_extreme(it: Setting) -> Plan | None:
    """ "The first time it peaked" is a time."""
    says_time = any("time" in one.text.split() for one in it.segments.triggers)
    return it.chained(*it.plan.chain, "time") if it.plan.head in ("first_max", "first_min") and says_time else None


def _level(it: Setting) -> Plan | None:
    """ "Where did her sodium end up?" asks for no place."""
    are_numbers = it.records and all(isinstance(one.value, Quantity) and not one.sites for one in it.records)
    said = {one.text for one in it.segments.triggers}
    is_of_an_act = any(
        one.meaning.cue and not one.meaning.is_noun and one.text not in _OF_A_VALUE for one in it.segments.triggers
    )
    says_where = "where" in said and not is_of_an_act
    return it.chained(*it.plan.chain[:-1]) if it.plan.head == "location" and are_numbers and says_where else None


def _last_discharge(it: Setting) -> Plan | None:
    """It is not that of a stay that goes on, nor is "the previous admission" such a stay."""
    plan = it.plan
    is_of_any_stay = it.kinds == {Kind.ENCOUNTER} and "scoped" not in plan.marks and "is_current" not in plan.filters
    is_over = plan.head in _AFTER_DISCHARGE or "previous" in it.segments.phrase.context
    if is_of_any_stay and plan.chain[:1] == ("latest",) and is_over:
        return replace(plan, filters=plan.filters | {"is_healed"})
    return None


def _all_stays(it: Setting) -> Plan | None:
    """ "How many days did she spend in hospital in 2020?" is not about the last stay."""
    is_total = _IN_ALL & it.segments.phrase.context or (
        "time_within" in it.plan.filters and _SPENT & it.segments.phrase.context
    )
    is_of_one = it.is_chosen_by_words or "scoped" in it.plan.marks or "is_current" in it.plan.filters
    is_length = it.plan.chain == ("latest", "duration") and it.kinds == {Kind.ENCOUNTER}
    return it.chained("total_duration") if is_length and is_total and not is_of_one else None


def _of_an_organism(it: Setting) -> Plan | None:
    """ "The first organism" is of the first culture that grew one, and "when did one grow?" asks for a time."""
    plan, triggers = it.plan, it.segments.triggers
    if plan.head != "organism":
        return None
    growing = plan.filters | {"has_growth"}
    if triggers[0].text == "when" and "open" not in plan.marks:
        return replace(plan, chain=(*plan.chain[:-1], "time"), filters=growing)
    names_a_test = it.segments.concept or any(
        one.meaning.cue and not any("organism" in own.items for own in one.meaning.readings) for one in triggers
    )
    return None if names_a_test or not it.is_chosen_by_words else replace(plan, filters=growing)


def _every_record(it: Setting) -> Plan | None:
    """ "Which organisms have grown in her cultures?" and "did one ever grow?" are not about the last culture."""
    plan, segments = it.plan, it.segments
    if plan.chain[:1] != ("latest",) or plan.head not in _READ_OFF_ALL or it.is_chosen_by_words:
        return None
    named = [one.text for one in segments.triggers if one.meaning.is_noun or one.text.endswith("routes")]
    is_several = any(map(is_plural, (*named, *(one.text for one in segments.concept))))
    return (
        it.chained("each", *plan.chain[1:])
        if is_several or plan.marks & {"some", "all"} or "ever" in segments.phrase.context
        else None
    )


def _flow(it: Setting) -> Plan | None:
    """An output over some time is its total."""
    is_flow = {"intake", "output"}.intersection(it.segments.classes) or (
        it.records and all("output" in one.flags for one in it.records)
    )
    is_bare = it.plan.chain == ("delta",) and it.segments.concept and not it.plan.marks & YES_OR_NO
    is_open = (
        (is_bare or it.plan.chain in ((), ("latest",))) and not it.is_chosen_by_words and "all" not in it.plan.marks
    )
    return it.chained("sum") if is_flow and is_open and it.is_windowed else None


def _all_of_them(it: Setting) -> Plan | None:
    """ "What is she allergic to?" and "which antibiotics?" want them all, and in the present tense those that go on.

    So do "creatinines since Monday" and "her LDL levels in 2016".
    """
    plan, segments = it.plan, it.segments
    is_class = not segments.concept or (
        len({link.entry.profile.own_terms or link.entry.concept for link in it.links}) > 1
        and all(link.verdict < Verdict.SAME and kind_of(link) not in RESULTS for link in it.links)
    )
    nouns = [(one.start, one.text) for one in segments.triggers if one.meaning.is_noun]
    _, noun = max([*nouns, *((one.start, one.text) for one in segments.concept)], default=(0, ""))
    is_several = (is_plural(noun) and it.kinds.isdisjoint({*RESULTS, Kind.CONDITION})) or (
        it.is_windowed and (is_plural(noun) or any(one.text in _SEVERAL for one in segments.triggers))
    )
    is_bare = (
        plan.chain == ("delta",)
        and (not segments.concept or it.kinds <= RESULTS)
        and not any(one.meaning.asks_yes_or_no for one in segments.triggers)
    )
    is_open = (is_bare or plan.chain in ((), ("latest",))) and ("present" in plan.marks or not it.is_chosen_by_words)
    if not is_open or not (is_class or (is_several and len(it.records) > 1)):
        return None
    is_now = it.kinds <= LASTING and not (segments.is_past or plan.filters or plan.marks & {"ever", "all"})
    return replace(plan, chain=(), filters=plan.filters | {"is_open"} if is_now else plan.filters)


def _no_sum(it: Setting) -> Plan | None:
    """ "How much does he weigh?" and "what is her total white count?" add nothing up."""
    values = (event.value for event in it.records if event.kind in RESULTS)
    is_no_volume = any(not isinstance(one, Quantity) or one.scale not in _ADDS_UP for one in values)
    return it.chained("latest") if "loose" in it.plan.marks and is_no_volume else None


def _result(it: Setting) -> Plan | None:
    """ "What is her blood type?" is not answered by the fact that it was tested."""
    is_a_test = it.kinds == {Kind.PROCEDURE} and files_naming(it.segments.phrase.words) == {"observation"}
    return it.chained(*it.plan.chain, "result") if it.plan.head in ("latest", "earliest") and is_a_test else None


def _finding(it: Setting) -> Plan | None:
    """ "Is she a smoker?" is not answered by the fact that somebody asked her."""
    plan, segments, records = it.plan, it.segments, it.records
    have_values = all(
        one.kind in (Kind.OBSERVATION, Kind.PERSON) and (one.value is not None or one.parts) for one in records
    )
    if plan.head != "delta" or not plan.filters <= {"time_within"} or not records or not have_values:
        return None
    if not plan.marks & YES_OR_NO and ("ever" not in plan.marks or "scoped" in plan.marks):
        return it.chained("latest")
    if all(event.kind is Kind.PERSON for event in records):
        return None if any(event.time for event in records) else it.chained("latest")
    is_about_the_record = any(cue.name in _TESTING_CUES for cue, _ in segments.cues) or any(
        word in _OF_THE_RECORD for trigger in segments.triggers for word in trigger.text.split()
    )
    is_a_test = files_naming(segments.phrase.words) <= {"observation", "procedure", "medication"} and all(
        isinstance(event.value, Quantity) or event.parts or "microbiology" in event.flags for event in records
    )
    if is_about_the_record or (is_a_test and "present" not in plan.marks):
        return None
    return it.chained() if plan.marks & {"ever", "some"} else it.chained("latest")


def _for_orders(it: Setting) -> Plan | None:
    """In hospital, "how much was prescribed" is the sum of many orders. Elsewhere it is the dose."""
    plan, segments, words = it.plan, it.segments, it.segments.phrase.context
    counts_orders = any(_COUNTS_ORDERS.search(one.text) for one in segments.triggers)
    if (
        plan.head == "count"
        and not (segments.concept or segments.classes)
        and it.kinds <= MEDICATIONS
        and not counts_orders
    ):
        return it.chained(*plan.chain[:-1], "count_distinct")
    is_loose_dose = plan.chain == ("latest", "dose") and "latest" not in plan.marks and words & _HOW_MUCH
    if plan.head != "sum" and not is_loose_dose:
        return None
    if not it.records or not it.kinds <= MEDICATIONS - {Kind.ADMINISTRATION}:
        return it.chained("sum") if is_loose_dose and it.kinds == {Kind.ADMINISTRATION} and segments.is_past else None
    stays = {stay.reference for stay in it.view.index.stays}
    is_sure = segments.is_past or (plan.head == "sum" and "loose" not in plan.marks)
    if is_sure and asks_of_orders(segments) and all(one.encounter in stays for one in it.records):
        return it.chained("sum_ordered")
    return it.chained("latest", "dose") if "loose" in plan.marks and "total" not in words else None
