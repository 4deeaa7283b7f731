import json
from collections import Counter
from datetime import datetime

import pytest
from fhir.resources.R4B import get_fhir_model_class

from fhirqa.records.dataset import Dataset
from fhirqa.records.demo import DEMO_NOW, DEMO_PATIENT, demo_resources

RESOURCES = demo_resources()
BY_REFERENCE = {f"{one['resourceType']}/{one['id']}": one for one in RESOURCES}
TIMES = (
    "effectiveDateTime",
    "onsetDateTime",
    "performedDateTime",
    "authoredOn",
    "occurrenceDateTime",
    "recordedDate",
)


def nodes(node):
    yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)


def owner(resource):
    if resource["resourceType"] == "Patient":
        return f"Patient/{resource['id']}"
    return (resource.get("subject") or resource["patient"])["reference"]


def results(resources, patient, loinc):
    return [
        one
        for one in resources
        if one["resourceType"] == "Observation"
        and owner(one) == f"Patient/{patient}"
        and one["code"]["coding"][0]["code"] == loinc
    ]


def test_every_resource_is_valid_fhir():
    for resource in RESOURCES:
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def test_nothing_is_empty_or_left_unfilled():
    for node in nodes(RESOURCES):
        assert node not in (None, "", [], {})
        assert not (isinstance(node, str) and node[0] in "$@")


def test_every_reference_resolves_within_its_patient():
    assert len(BY_REFERENCE) == len(RESOURCES)
    targets = Counter()
    for resource in RESOURCES:
        for node in nodes(resource):
            if isinstance(node, dict) and "reference" in node:
                target = BY_REFERENCE[node["reference"]]
                assert owner(target) == owner(resource)
                targets[target["resourceType"]] += 1
    assert set(targets) == {"Patient", "Encounter", "Condition", "Observation"}


def test_events_fall_within_their_visit_and_before_now():
    for resource in RESOURCES:
        # R4 gives these no `encounter`.
        if resource["resourceType"] in (
            "Patient",
            "Encounter",
            "Device",
            "Goal",
            "FamilyMemberHistory",
            "DocumentReference",
        ):
            continue
        visit = BY_REFERENCE[(resource.get("encounter") or resource["context"])["reference"]]["period"]
        time = next((resource[key] for key in TIMES if key in resource), None) or resource["period"]["start"]
        moments = list(map(datetime.fromisoformat, (visit["start"], time, visit["end"], DEMO_NOW)))
        assert moments == sorted(moments), resource["id"]


def test_prescriptions_have_a_dose_timing_and_reason():
    prescriptions = [one for one in RESOURCES if one["resourceType"] == "MedicationRequest"]
    assert prescriptions
    for prescription in prescriptions:
        (dosage,) = prescription["dosageInstruction"]
        repeat = dosage["timing"]["repeat"]
        assert dosage["doseAndRate"][0]["doseQuantity"]["value"] > 0
        assert "frequency" in repeat or dosage["asNeededBoolean"]
        assert ("end" in repeat["boundsPeriod"]) == (prescription["status"] != "active")
        reason = BY_REFERENCE[prescription["reasonReference"][0]["reference"]]
        assert reason["onsetDateTime"] <= prescription["authoredOn"]


def test_a_seed_gives_the_same_output_whatever_callers_did_to_the_last():
    expected = json.dumps(demo_resources(7))
    for node in list(nodes(demo_resources(7))):
        if isinstance(node, dict | list):
            node.clear()
    assert json.dumps(demo_resources(7)) == expected


def test_another_seed_gives_other_values_for_the_same_resources():
    other = demo_resources(1)
    assert [one["id"] for one in other] == [one["id"] for one in RESOURCES]
    ours, theirs = (results(resources, DEMO_PATIENT, "2160-0") for resources in (RESOURCES, other))
    for key in ("valueQuantity", "effectiveDateTime"):
        assert [one[key] for one in ours] != [one[key] for one in theirs]


@pytest.mark.parametrize("seed", range(1, 6))
def test_noise_leaves_the_story_alone(seed):
    resources = demo_resources(seed)
    assert [one.get("interpretation") for one in resources] == [one.get("interpretation") for one in RESOURCES]
    a1c = [one["valueQuantity"]["value"] for one in results(resources, DEMO_PATIENT, "4548-4")]
    peak = a1c.index(max(a1c))
    assert 0 < peak < len(a1c) - 1
    assert a1c[:peak] == sorted(a1c[:peak])
    assert a1c[peak:] == sorted(a1c[peak:], reverse=True)
    troponin = results(resources, "demo-3", "10839-9")[-1]["valueQuantity"]
    assert (troponin["comparator"], troponin["value"]) == ("<", 0.04)


def test_the_dataset_reads_all_of_it():
    dataset = Dataset.from_resources(RESOURCES)
    assert not dataset.skipped
    assert [(one.id, one.name) for one in dataset.patients] == [(f"demo-{n}", f"Demo Patient {n}") for n in range(1, 5)]
    assert dataset.chart("DEMO-0001").patient.id == DEMO_PATIENT
    charted = {event.reference for one in dataset.patients for event in dataset.chart(one.id).events}
    charted |= {note.reference for one in dataset.patients for note in dataset.chart(one.id).notes().notes}
    assert charted == {reference for reference in BY_REFERENCE if not reference.startswith("Patient/")}
