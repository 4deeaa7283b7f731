"""The bar that says whose chart a page is about and as of when, and its search for another patient."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Form
from fastapi.responses import RedirectResponse, Response

from fhirqa.errors import FhirqaError
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.phrasing.records import sentence
from fhirqa.records.fhir.people import matching, resembling
from fhirqa.records.model.chart import EVERY_KIND, Chart, Kind, Patient
from fhirqa.web.rendering import link, page
from fhirqa.web.served import Served, Site

router = APIRouter()
Destination = Literal["/", "/annotate"]
_MATCHES_SHOWN = 20


@dataclass(frozen=True)
class Picker:
    """There is no `chart` until a patient is chosen, nor while there is a `problem`."""

    now: str  # as typed
    patient: Patient | None = None
    chart: Chart | None = None
    problem: str = ""
    questions: Counter[str] | None = None  # by patient, on the page that annotates


def picker(site: Site, who: str, now: str, questions: Counter[str] | None = None) -> Picker:
    patient = None
    try:
        chart = site.chart(who) if who else _without_a_choice(site)
        patient = chart.patient if chart else None
        parse_now(site.time(now))
    except FhirqaError as error:
        return Picker(now, patient, None, sentence(str(error)), questions)
    return Picker(now, patient, chart, "", questions)


def _without_a_choice(site: Site) -> Chart | None:
    """The only patient, or the demo's first."""
    if site.listed:
        return None if site.listed[1:] else site.typed_chart(site.listed[0])
    if site.data.default_patient or (site.data.can_list and len(site.data.patients) < 2):
        return site.typed_chart(None)
    return None


@router.post("/patients")  # so that names stay out of addresses
def matches(site: Served, typed: Annotated[str, Form()] = "", to: Annotated[Destination, Form()] = "/") -> Response:
    found = _found(site, typed)
    return page(
        "matches",
        typed=typed,
        patients=found[:_MATCHES_SHOWN],
        has_more=len(found) > _MATCHES_SHOWN,
        meant=_meant(found, typed.strip()),
        questions=Counter(one.patient for one in site.corpus.read()) if to == "/annotate" else None,
        to=to,
    )


def _found(site: Site, typed: str) -> list[Patient]:
    listed = resembling(site.patients, typed) if site.listed else []
    return listed or site.data.search(typed, _MATCHES_SHOWN + 1)


def _meant(found: list[Patient], typed: str) -> Patient | None:
    """The one patient whom the text names in full. A list that was cut short may hide another of the same name."""
    numbered = [one for one in found if typed in (one.id, *one.identifiers)]
    named = numbered or (matching(found, typed) if len(found) <= _MATCHES_SHOWN else [])
    return named[0] if len(named) == 1 else None


@router.get("/open")
def open_chart(site: Served, patient: str, now: str = "", to: Destination = "/") -> Response:
    """The time of one chart goes on to the next only if it leaves something of that."""
    is_dropped = bool(now.strip()) and not _has_records_by(site, patient, now)
    address = link(to, patient=patient, now="" if is_dropped else now)
    return RedirectResponse(address + "#cleared" * is_dropped, 303)


def _has_records_by(site: Site, patient: str, now: str) -> bool:
    with suppress(FhirqaError):  # the page will say what is wrong
        chart = site.chart(patient)
        moment, events = site.moment(chart, now), chart.section(EVERY_KIND).events
        return any(one.time and not one.time.is_after(moment) for one in events if one.kind is not Kind.PERSON)
    return False
