"""A chart as it stood at some moment, with the facts that follow from it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from fhirqa.records.model.chart import Event, Kind, Patient, Section, Value
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.currency import reconciled
from fhirqa.records.model.pressures import paired_pressures
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

_ZONES_APART = timedelta(days=2)


def as_of(chart: Section, now: datetime) -> Section:
    """Without what has not happened yet; with age, sex, birth, death, discharges and readmissions."""
    birth = chart.patient.birth
    dated = [_dated_by_age(event, birth) if event.ages and birth else event for event in chart.events]
    # On any clock. It spares most records the change of zone.
    long_ago = max(now.replace(tzinfo=None), datetime.min + _ZONES_APART) - _ZONES_APART
    past = [one for one in dated if not (time := one.time) or time.first < long_ago or not time.is_after(now)]
    looking_back = len(past) < len(dated)
    events = [event.as_of(now, looking_back) if event.end else event for event in past]
    if (pressures := list(paired_pressures(events))) or any(event.ages for event in events):
        events = sorted((*events, *pressures), key=lambda event: event.order)
    events = reconciled(events, now, chart.denials)
    derived = sorted((*_demographics(chart.patient, now), *_milestones(events)), key=lambda event: event.order)
    return Section(chart.patient, (*events, *derived), chart.gaps)


def _dated_by_age(event: Event, birth: Moment) -> Event:
    """ "At 8" is any time from the eighth birthday up to the ninth."""
    assert event.ages
    least, most = event.ages
    if birth.last.year > 9000:
        return event
    first = birth.first + relativedelta(**{least.unit: int(least.value)})  # type: ignore[arg-type]
    last = birth.last + relativedelta(**{most.unit: int(most.value) + 1}) - timedelta(days=1)  # type: ignore[arg-type]
    return replace(event, time=Moment(f"{first.year:04}", "year", first, last), time_is_entry=False)


def _demographics(patient: Patient, now: datetime) -> Iterator[Event]:
    def fact(name: str, value: Value | None, *codes: str) -> Event:
        time = value if isinstance(value, Moment) else None
        return Event(f"Patient/{patient.id}", Kind.PERSON, Concept(codes, (name,)), value=value, time=time)

    if patient.gender:
        yield fact("Sex", patient.gender)
    stated = {"Marital status": patient.marital_status, "Race": patient.race, "Ethnicity": patient.ethnicity}
    yield from (fact(name, value) for name, value in stated.items() if value)
    died = patient.deceased and not (patient.death and patient.death.is_after(now))
    if died:
        yield replace(fact("Death", patient.death), flags=frozenset({"death"}))
    if patient.birth and not patient.birth.is_after(now):
        yield fact("Date of birth", patient.birth)
        if patient.death or not died:
            today = now.replace(tzinfo=None)
            first, last = (patient.death.first, patient.death.last) if died and patient.death else (today, today)
            age = age_between(patient.birth, first, last)
            yield fact("Age at death" if died else "Age", age, "umls|C0001779")


def age_between(birth: Moment, first: datetime, last: datetime) -> Quantity:
    """At some time from `first` to `last`. Where partial dates leave it open, the least that it can be."""
    least = relativedelta(first.date(), birth.last.date()).years
    most = relativedelta(last.date(), birth.first.date()).years
    return Quantity(max(least, 0), "years", "a", None if most == least else ">=")


def _milestones(events: list[Event]) -> Iterator[Event]:
    for number, stay in enumerate(event for event in events if "admission" in event.flags):
        milestone = Event(
            stay.reference,
            Kind.PERSON,
            stay.concept,
            diagnoses=stay.diagnoses,
            places=stay.places,
            reasons=stay.reasons,
            facts=stay.facts,
            encounter=stay.reference,
        )
        if number:
            yield replace(milestone, concept=Concept(names=("Readmission",)), time=stay.time)
        if stay.end:
            yield replace(milestone, concept=Concept(names=("Discharge",)), time=stay.end)
        elif stay.planned_end:
            planned = Concept(("text|Discharge",), ("Planned discharge",))
            yield replace(milestone, concept=planned, time=stay.planned_end, flags=frozenset({"planned"}))
