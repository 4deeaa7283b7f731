"""What holds for any data, tried on a chart that uses every shape and every kind of reference."""

import random
from contextlib import suppress
from copy import deepcopy
from dataclasses import astuple
from datetime import UTC, datetime

import pytest

from fhirqa.errors import DataError
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.records.model.snapshot import as_of
from tests.records.builders import DAY, PATIENT, amount, bundle, coded, medication, observation, record, ref, text
from tests.records.test_versions import SHAPES

WRONG = [None, True, 0, -1.5, "", "#", "x", [], [[]], [None, 1], {}, {"reference": {}}, {"value": []}, [{"coding": 1}]]


def linked(who="p", value=5):
    """Ids other than the patient's are the same for everyone, as when each chart was exported alone."""
    of, name = f"Patient/{who}", f"Name {value}"
    bounds = {"low": amount(1, "mg"), "high": amount(value, "mg")}
    dosage = {
        "doseAndRate": [{"doseQuantity": amount(value, "mg", system="s", code="mg"), "doseRange": bounds}],
        "timing": {"repeat": {"frequency": 1, "period": 8, "periodUnit": "h", "boundsPeriod": {"end": DAY}}},
        "route": text("oral"),
    }
    parts = [
        {"code": text("A"), "valueRatio": {"numerator": {"value": value}, "denominator": {"value": 2}}},
        {"code": text("B"), "valueQuantity": amount(value, "mg", comparator="<"), "referenceRange": [bounds]},
    ]
    mixture = medication("m", "") | {"ingredient": [{"item": {"concept": text(name)}}]}
    return [
        PATIENT | {"id": who, "birthDate": "1980", "deceasedDateTime": DAY, "identifier": [{"value": who}]},
        record("Encounter", "e", of, period={"start": f"201{value}"}, **{"class": coded("IMP", display=name)}),
        record("Condition", "c", of, code=text(name), clinicalStatus=coded("active"), encounter=ref("Encounter/e")),
        observation("o", value, of=of, meta={"versionId": "2", "lastUpdated": DAY}, component=parts),
        observation("o", value + 1, of=of, modifierExtension=[{"url": "u", "valueBoolean": False}]),
        observation("t", value, of=of, related=[{"target": ref("Observation/o")}]),
        observation("t", value + 1, of=of),
        observation(
            "h", value, of="#i", contained=[{"resourceType": "Patient", "id": "i", "identifier": [{"value": who}]}]
        ),
        record(
            "DiagnosticReport", "d", of, result=[ref("Observation/o"), ref("#k")], contained=[observation("k", of=of)]
        ),
        record("CarePlan", "n", of, activity=[{"detail": {"code": text(name), "status": "scheduled"}}]),
        record(
            "MedicationRequest",
            "r",
            of,
            medicationReference=ref("#m"),
            contained=[mixture],
            dosageInstruction=[dosage],
            reasonReference=[ref("Condition/c")],
        ),
    ]


def shaped():
    """Numbered, as two spellings of one vaccine dose in two files would count once."""
    return [
        record(kind, f"s{number}", **elements) | {"identifier": [{"system": "urn:shapes", "value": str(number)}]}
        for number, (kind, _, _, elements) in enumerate(SHAPES)
    ]


def facts(*sources):
    return astuple(Dataset.from_resources(sources).chart("p").section(EVERY_KIND))


def places(node):
    """Each container and key in some JSON."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("wrong", WRONG, ids=repr)
def test_wrong_type_at_any_place_loads_or_is_a_data_error(wrong):
    for data in deepcopy([bundle(*linked()), *map(bundle, shaped())]):
        for node, key in places(data):
            right, node[key] = node[key], wrong
            with suppress(DataError):
                dataset = Dataset.from_resources([data])
                for patient in dataset.patients:
                    as_of(dataset.chart_by_id(patient.id).section(EVERY_KIND), datetime(2020, 3, 15, tzinfo=UTC))
            node[key] = right


@pytest.mark.parametrize("seed", range(10))
def test_order_of_resources_never_changes_a_chart(seed):
    resources = linked() + shaped() + linked("q", 7)
    shuffled = random.Random(seed).sample(resources, len(resources))
    assert facts(*shuffled) == facts(bundle(*shuffled[:20]), bundle(*shuffled[20:])) == facts(*resources)


@pytest.mark.parametrize("seed", range(10))
def test_another_patient_never_changes_a_chart(seed):
    choose = random.Random(seed)
    own = [PATIENT | {"identifier": [{"value": "p"}]}, *choose.sample(linked()[1:], 7)]
    others = choose.sample(linked("q", 7) + linked("z", 2), 16)
    assert facts(*own, *others) == facts(bundle(*own[:4], *others), bundle(*own[4:])) == facts(*own)
