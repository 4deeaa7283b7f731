"""Small FHIR resources for the tests of the reader."""

from fhirqa.records.dataset import Dataset

PATIENT = {"resourceType": "Patient", "id": "p", "name": [{"given": ["Ada"], "family": "Quill"}], "gender": "female"}
VOID = "record that is not done, cancelled, refuted or entered in error"
DAY, LATER = "2020-03-01", "2020-04-01"


def ref(target, **more):
    return {"reference": target, **more}


def text(name):
    return {"text": name}


def coded(code, system="", **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def amount(value, unit, **more):
    return {"value": value, "unit": unit, **more}


def record(kind, own_id="r", of="Patient/p", **elements):
    return {"resourceType": kind, "id": own_id, "patient" if kind == "Device" else "subject": ref(of), **elements}


def observation(own_id="r", value=5, name="Glucose", **elements):
    return record("Observation", own_id, code=text(name), valueQuantity=amount(value, "mmol/L"), **elements)


def medication(own_id, name):
    return {"resourceType": "Medication", "id": own_id, "code": text(name)}


def bundle(*entries):
    """Each entry is a resource, or its full URL and the resource."""
    pairs = (entry if isinstance(entry, tuple) else ("", entry) for entry in entries)
    return {"resourceType": "Bundle", "entry": [{"fullUrl": url, "resource": one} for url, one in pairs]}


def load(*resources):
    return Dataset.from_resources([PATIENT, *resources])


def events(*resources):
    return load(*resources).chart("p").events


def event(*resources):
    (only,) = events(*resources)
    return only


def summary(found):
    return [(one.concept.name, str(one.value)) for one in found]
