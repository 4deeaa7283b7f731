"""Conditions that place a record in a class or in a stay, and conditions on stays."""

import re

from fhirqa.errors import FormError
from fhirqa.normalizer.text.words import words
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.derived import Ending, Period
from fhirqa.qa.execution.operators.landmarks import for_any, for_any_other, is_near, precedes
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.operators.values import Events, Length, Pick, Scope
from fhirqa.qa.execution.truth import Truth, all_true, any_true, opposite
from fhirqa.records.model.chart import RESULTS, Event, Kind
from fhirqa.records.model.time import Interval

# Each class, with the kinds of record that hold it.
CLASSES = dict.fromkeys(("visit", "admission", "icu", "ward"), frozenset({Kind.ENCOUNTER}))
CLASSES |= dict.fromkeys(("lab", "microbiology", "vital", "output"), RESULTS) | {
    "intake": RESULTS | {Kind.ADMINISTRATION}
}
ROUTES = {
    name: route for route, names in read_toml("qa/data/taggers.toml")["routes"].items() for name in phrases(names)
}
_DESTINATIONS: dict[str, str] = read_toml("qa/data/taggers.toml")["destinations"]
_DIED = re.compile(r"(?i)\b(died|dead|death|deceased|expired|exp)\b")


def _of_class(scope: Scope, name: str) -> list[Event]:
    return scope.index.among(lambda one: one.kind in CLASSES.get(name, Kind))


@operator(in_paper=(), pool=_of_class)
def in_class(event: Event, name: str) -> Truth:
    if name not in CLASSES:
        raise FormError(f"unknown class {name}; the classes are {', '.join(CLASSES)}")
    if name == "visit":
        return event.kind is Kind.ENCOUNTER and not event.encounter and not event.is_component
    if name == "ward" and event.kind is Kind.ENCOUNTER and event.encounter and event.categories:
        return True  # a unit's stay with an Encounter of its own
    if name == "intake" and event.kind is Kind.ADMINISTRATION:
        return bool(event.dose and event.dose.scale == "mL")
    return True if name in event.flags else None if name == "admission" and "unclear class" in event.flags else False


@operator(in_paper=())
def has_route(event: Event, route: str, *, scope: Scope) -> Truth:
    """A route that the chart itself has means just that one. Otherwise its other names count."""
    wanted, own = route.casefold(), event.route.casefold()
    if not own and event.kind is Kind.ADMINISTRATION:
        return None
    if wanted == own or wanted in scope.index.routes or not own:
        return wanted == own
    theirs = {ROUTES.get(part.strip(), part.strip()) for part in own.removesuffix(" route").split("/")}
    return ROUTES.get(wanted, wanted) in theirs or words(wanted) == words(own)


@operator(in_paper=())
def during(event: Event, whole: Pick, *, scope: Scope) -> Truth:
    """By the visit that the record names, if it names one and `whole` is a visit; else by its time."""
    return for_any(whole, lambda one: _within(event, one, scope))


@operator(in_paper=())
def during_any(event: Event, stays: Events, *, scope: Scope) -> Truth:
    return any_true(*(_within(event, one, scope) for one in stays.complete()))


def _within(event: Event, whole: Event, scope: Scope) -> Truth:
    if isinstance(whole, Period) and whole.time:
        return Interval(whole.time.first, whole.time.last).contains(event.time) if event.time else None
    if not isinstance(event, Period):
        if event.reference == whole.reference and not whole.is_component:
            return True
        if event.reference in whole.diagnoses or (event.encounter == whole.reference and not whole.is_component):
            return True
        is_own_visit = "admission" in event.flags and in_class(event, "visit")
        if (named := event.encounter or (event.reference if is_own_visit else "")) and in_class(whole, "visit"):
            return whole.reference in (named, scope.index.part_of.get(named))
    is_earlier = precedes(event.time, scope.index.arrivals.get(whole, whole.time))
    if whole.time is None or (whole.end is None and not whole.current):
        return False if is_earlier else None
    return opposite(any_true(is_earlier, whole.end is not None and precedes(whole.end, event.time)))


@operator(in_paper=())
def same_stay(event: Event, landmark: Pick, *, scope: Scope) -> Truth:
    def shares_stay(other: Event) -> Truth:
        return any_true(
            *(all_true(_within(other, one, scope), _within(event, one, scope)) for one in scope.index.stays)
        )

    return for_any_other(event, landmark, shares_stay)


def stay_of(record: Event, scope: Scope) -> Event:
    """A stay, also where it is named by its end or its discharge."""
    if record.kind is Kind.PERSON:
        return next((one for one in scope.index.stays if one.reference == record.reference), record)
    return record.whole if isinstance(record, Ending) else record


def discharge_orders(stay: Event, scope: Scope) -> list[Event]:
    return [one for one in scope.index.discharge_orders if _within(one, stay, scope)]


@operator(in_paper=())
def at_discharge(event: Event, stay: Pick, *, scope: Scope) -> Truth:
    """An order marked as for that stay's discharge or, if it has none, one that ran on its last day."""
    if not any(stay_of(one, scope).end for one in stay.landmarks):
        raise stay.lacks("end")
    return for_any(stay, lambda one: _at_discharge(event, stay_of(one, scope), scope))


def _at_discharge(drug: Event, stay: Event, scope: Scope) -> Truth:
    if stay.end is None or drug.kind not in (Kind.PRESCRIPTION, Kind.MEDICATION_STATEMENT):
        return False
    if marked := discharge_orders(stay, scope):
        return drug in marked
    if drug.time is None:
        return None
    if precedes(stay.end, drug.time):
        return False
    # Hospitals stop every order on the day of discharge, some hours before or after the patient leaves.
    if drug.end or drug.current or drug.time.date == stay.end.date:
        return drug.end is None or drug.end.last.date() >= stay.end.first.date()
    # It is over, and does not say since when. What another admission ordered ended with that admission.
    is_of_another = drug.encounter != stay.reference and any(
        drug.encounter == one.reference for one in scope.index.stays
    )
    return False if is_of_another or drug.kind is Kind.MEDICATION_STATEMENT else None


@operator(in_paper=())
def is_readmission(event: Event, within: Length | None = None, *, scope: Scope) -> Truth:
    def follows(earlier: Event) -> Truth:
        if earlier.end is None:
            return precedes(earlier.time, event.time) and (None if within or earlier.current else True)
        is_soon = within is None or is_near(event.time, earlier.end, within, back=False, on=True)
        return all_true(precedes(earlier.time, event.time), not precedes(event.time, earlier.end), is_soon)

    if (is_admission := in_class(event, "admission")) is False:
        return False
    return all_true(is_admission, any_true(*(follows(one) for one in scope.index.stays if one is not event)))


@operator(in_paper=())
def went_to(event: Event, place: str, *, scope: Scope) -> Truth:
    """The stay ended in a discharge to that place. Two names that the lists lack may still be one place."""
    stay = stay_of(event, scope)
    if not (destination := dict(stay.facts).get("discharge_destination")):
        return False if stay.current else None
    asked, recorded = _destination(place), _destination(destination)
    if asked and (recorded or _DIED.search(destination)):
        return recorded == asked or (asked, recorded) == ("home", "home health")
    return set(words(place)) <= set(words(destination)) or (False if asked or recorded else None)


def _destination(name: str) -> str:
    return next((place for place, pattern in _DESTINATIONS.items() if re.search(pattern, name, re.IGNORECASE)), "")


@operator(in_paper=())
def ended_in_death(event: Event, *, scope: Scope) -> Truth:
    """By its disposition or, where it has none, by the time of death."""
    stay, death = stay_of(event, scope), scope.index.death
    if destination := dict(stay.facts).get("discharge_destination"):
        return bool(_DIED.search(destination))
    if stay.kind is not Kind.ENCOUNTER or death is None:
        return False
    if any(precedes(stay.end, later.time) for later in scope.index.stays):
        return False
    if death.time is None or stay.time is None or precedes(death.time, stay.time):
        return False if death.time and stay.time else None
    if stay.end is None:
        return stay.current or None
    # A death often has only its date.
    return (death.time.precision == "day" and death.time.date == stay.end.date) or opposite(
        precedes(stay.end, death.time)
    )
