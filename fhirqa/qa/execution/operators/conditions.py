"""Conditions on what a record is about, and on when and where it happened."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from fhirqa.errors import FormError
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.lengths import length_of
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.states import is_open
from fhirqa.qa.execution.operators.values import Events, Scope, Wanted, Window
from fhirqa.qa.execution.phrase_matching import names_any
from fhirqa.qa.execution.truth import Truth, opposite
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.concept import Concept

_FRAMES = ("history", "pmh", "status", "visit", "plan")
_FAMILY = word_set("family, fh")
_RELATIVES = {word: phrases(listing) for word, listing in read_toml("qa/data/taggers.toml")["relatives"].items()}
# The ICU corpus names the condition after the concept's semantic type, which does not say how a chart files it.
_BY_SEMANTIC_TYPE = ("problem", "test", "treatment", "finding", "function", "device", "event", "attribute", "substance")


def _with_concept(scope: Scope, concept: Wanted, *_: str) -> list[Event]:
    return scope.index.with_codes(concept.codes)


def _of_kinds(scope: Scope, kinds: str) -> list[Event]:
    return scope.index.among(lambda one: one.kind in kinds_named(kinds))


def _whole_chart(scope: Scope, *_: object) -> Sequence[Event]:
    return scope.chart.events


@operator("has_concept", *(f"has_{kind}" for kind in _BY_SEMANTIC_TYPE), in_paper=("concept",), pool=_with_concept)
def has_concept(event: Event, concept: Wanted, frame: str = "history", certainty: str = "", *, scope: Scope) -> Truth:
    """The patient's own record of the concept."""
    if event.kind is Kind.FAMILY_HISTORY or not any(own.is_in(concept.codes) for own in event.concepts):
        return False
    if (within := _in_frame(event, frame, scope)) is False:
        return False
    if "unclear class" in event.flags and not event.concept.is_in(concept.codes):
        return None
    return None if event.uncertain and event.kind is Kind.CONDITION and certainty != "possible" else within


def _in_frame(event: Event, frame: str, scope: Scope) -> Truth:
    if frame not in _FRAMES:
        raise FormError(f"unknown time frame {frame}; the frames are {', '.join(_FRAMES)}")
    if frame == "status":
        return is_open(event)
    if frame == "plan":
        return event.kind in (Kind.ORDER, Kind.CARE_PLAN, Kind.GOAL) or "planned" in event.flags
    if "planned" in event.flags:
        return False
    if frame == "visit" and event.time:
        stays = [stay.time for stay in scope.index.stays if stay.time]
        ongoing = event.current is True and event.end is None
        return not stays or ongoing or event.time.instant >= stays[-1].instant
    return True


@operator(in_paper=("concept",), pool=_with_concept)
def has_family_history(event: Event, concept: Wanted) -> Truth:
    """A relative's condition, whether it has a record of its own or is on the problem list as family history."""
    is_family = event.kind is Kind.FAMILY_HISTORY or not _FAMILY.isdisjoint(words(event.concept.name))
    return is_family and event.concept.is_in(concept.codes)


@operator(in_paper=("concept",), pool=_whole_chart)
def has_doctor(event: Event, role: Wanted, frame: str = "history", *, scope: Scope) -> Truth:
    """A clinician with this role or specialty took part."""
    return any(clinician.is_in(role.codes) for clinician in event.clinicians) and _in_frame(event, frame, scope)


@operator(in_paper=(), pool=lambda _, events: events.members)
def among(event: Event, events: Events) -> Truth:
    return events.membership.get(event, False)


@operator(in_paper=())
def other_than(event: Event, concept: Wanted) -> Truth:
    return not event.concept.is_in(concept.codes)


@operator(in_paper=())
def coded_in(event: Event, system: str) -> Truth:
    """It has a code of a system whose name has that text."""
    return any(system.lower() in code.partition("|")[0].lower() for code in event.concept.codes)


@operator(in_paper=(), pool=_of_kinds)
def of_kind(event: Event, kinds: str) -> Truth:
    """`kinds` is one kind of record, or several with spaces between."""
    return event.kind in kinds_named(kinds) and "ward" not in event.flags


@lru_cache(maxsize=256)
def kinds_named(names: str) -> frozenset[Kind]:
    for name in names.split():
        if name != "medication" and name not in Kind.__members__.values():
            raise FormError(f"unknown kind of record {name}; the kinds are medication, {', '.join(Kind)}")
    return frozenset(kind for name in names.split() for kind in (MEDICATIONS if name == "medication" else [Kind(name)]))


@operator(in_paper=())
def of_relative(event: Event, relative: str) -> Truth:
    said = event.relative.replace("-", " ").split()
    if not event.relative or event.relative == "relative":
        return None
    if any(word in said for word in _RELATIVES.get(relative, [relative])):
        return not {"law", "step", "foster", "adoptive"}.intersection(said)
    return None if any(relative in _RELATIVES.get(word, ()) for word in said) else False  # "parent" may be the mother


@operator()
def time_within(event: Event, window: Window) -> Truth:
    """It happened, or began, in the window."""
    return window.interval.contains(time) if (time := event.possible_time) else None


@operator(in_paper=("time_within",))
def ended_within(event: Event, window: Window) -> Truth:
    if event.end:
        return window.interval.contains(event.end)
    began_later = event.time and event.time.bounds(window.interval.zone)[0] > window.interval.last
    return False if event.current or began_later else None


@operator(in_paper=("time_within",))
def active_during(event: Event, window: Window) -> Truth:
    """It went on for some of the window."""
    # What is written down as going on does go on at that time.
    if began_inside := time_within(replace(event, time_is_entry=False) if event.kind in LASTING else event, window):
        return True
    until_then = replace(window.interval, first=window.interval.first.min)
    began = until_then.contains(event.time) if event.time else None
    if not began:
        return None if began is False and event.time_is_entry and event.kind is Kind.CONDITION else began
    if event.end:
        return replace(window.interval, last=window.interval.last.max).contains(event.end)
    if event.kind in (Kind.ADMINISTRATION, Kind.DISPENSE):
        return began_inside
    return event.current or None


@operator(in_paper=())
def before_age(event: Event, age: str, *, scope: Scope) -> Truth:
    length, birth = length_of(age if age[-1:].isalpha() else f"{age} years"), scope.chart.patient.birth
    if not (birth and event.time):
        return None
    # A birthday begins at midnight. With a partial date of birth it may be any of several days.
    soonest, latest = ((bound + length).date() for bound in (birth.first, birth.last))
    is_later = not event.is_only_noted and event.time.first.date() >= latest
    return True if event.time.last.date() < soonest else False if is_later else None


@operator(in_paper=())
def from_age(event: Event, age: str, *, scope: Scope) -> Truth:
    return opposite(before_age(event, age, scope=scope))


@operator()
def at_location(event: Event, place: str) -> Truth:
    """The body site, ward or institution."""
    known = [Concept(names=(name,)) for name in (*event.places, *event.sites)]
    return names_any(place, (*known, *event.concepts), "encounter") or (False if known else None)


@operator(in_paper=())
def has_reason(event: Event, reason: str) -> Truth:
    is_silent = event.kind in MEDICATIONS and not event.reasons
    return names_any(reason, (*event.reasons, event.concept), "condition") or (None if is_silent else False)
