"""The bar that says whose chart a page is about."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from fhirqa.errors import DataError, FhirqaError
from fhirqa.records.model.chart import Chart, Patient
from fhirqa.web.served import Site

_LISTED_AT_MOST = 2000


@dataclass(frozen=True)
class Picker:
    """Without a `chart`, the `problem` says why."""

    patients: tuple[Patient, ...]
    questions: Counter[str] | None  # by patient
    now: str  # as typed
    moment: datetime
    chart: Chart | None
    problem: str


def picker(site: Site, who: str, now: str, questions: Counter[str] | None = None) -> Picker:
    patients: tuple[Patient, ...] = ()
    chart, problem = None, ""
    try:
        patients = site.patients[:_LISTED_AT_MOST]
    except DataError as error:  # a server may give a named patient and refuse to list them
        problem = str(error)
    who = who or site.default_patient or (patients[0].id if patients else "")
    try:
        moment = site.moment(now)
        if who:
            chart, problem = site.chart(who), ""
    except FhirqaError as error:
        moment, problem = site.moment(), str(error).replace(" with --patient", "")
    if chart and chart.patient not in patients:
        patients = (chart.patient, *patients)
    return Picker(patients, questions, now, moment, chart, problem or ("" if chart else "no patient in the data"))
