"""Answers from records in the shapes that real systems send. The cases are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from fhirqa import Engine, open_data
from fhirqa.records.dataset import Dataset

FOLDER = Path(__file__).parents[1] / "cases" / "values"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()]
UNSURE = "ambiguous"


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['data']} {case['question']}")
def test_case(case):
    chart, engine = open_data(FOLDER / case["data"]).chart(), Engine()
    given = (
        engine.run(case["form"], chart, case["now"])
        if "form" in case
        else engine.ask(case["question"], chart, case["now"])
    )
    answer, ((sort, expected),) = given.to_json(), case["expect"].items()
    values = [one["value"] for one in answer["value"]] if answer["type"] == "list" else [answer["value"]]
    if sort == "nothing":
        assert answer["status"] == "not_found", given.text
    elif sort == "says":
        assert expected in given.text
    else:
        wanted = expected if sort == "values" else [expected]
        assert len(values) == len(wanted), given.text
        for value, one in zip(values, wanted, strict=True):
            assert one in value.lower() if isinstance(one, str) else one == value, given.text


def of(kind, name, **elements):
    key = "medicationCodeableConcept" if kind.startswith("Medication") else "code"
    return {"resourceType": kind, "subject": {"reference": "Patient/p"}, key: {"text": name}, **elements}


def result(name, day="2024-01-01", **elements):
    return of("Observation", name, effectiveDateTime=day, **elements)


def number(value, unit=""):
    return {"valueQuantity": {"value": value, "unit": unit}}


def order(status, day, sig="", **elements):
    return of(
        "MedicationRequest", "Warfarin", status=status, authoredOn=day, dosageInstruction=[{"text": sig}], **elements
    )


def diagnosis(name, day, **elements):
    return of("Condition", name, category=[{"coding": [{"code": "encounter-diagnosis"}]}], recordedDate=day, **elements)


def chart_with(*resources):
    patient = {"resourceType": "Patient", "id": "p", "birthDate": "1970-06-01"}
    data = Dataset.from_resources([patient, *(one | {"id": str(at)} for at, one in enumerate(resources))])
    return data.chart()


def run(form, *resources):
    return Engine().run(form, chart_with(*resources), "2025-06-15")


def the(name, *conditions):
    return " ^ ".join((f"λx.has_concept(x, '{name}')", *conditions))


ON_WARFARIN = f"delta({the('warfarin', 'is_open(x)')})"
NOTED = of("Procedure", "Colonoscopy", occurrenceString="years ago", recorded="2025-01-10")
PRESSURES = [result("Systolic BP", **number(150, "mmHg")), result("Diastolic BP", **number(95, "mmHg"))]
ACTIVE = {"clinicalStatus": {"text": "active"}}
SHAPES = {
    "a later order is stopped": (ON_WARFARIN, [order("active", "2020-01-01"), order("stopped", "2022-01-01")], False),
    "it is ordered again": (ON_WARFARIN, [order("stopped", "2020-01-01"), order("active", "2022-01-01")], True),
    "another course is finished": (
        ON_WARFARIN,
        [order("active", "2020-01-01"), order("completed", "2022-01-01")],
        True,
    ),
    "a stay stops its own order": (
        ON_WARFARIN,
        [order("active", "2020-01-01"), order("stopped", "2022-01-01", encounter={"reference": "Encounter/e"})],
        True,
    ),
    "a course in words is over": (ON_WARFARIN, [order("active", "2025-05-01", "daily x 2 weeks")], False),
    "a course is not over": (ON_WARFARIN, [order("active", "2025-06-10", "daily for 7 days")], True),
    "a course leads to another": (ON_WARFARIN, [order("active", "2020-01-01", "10 mg for 2 days, then 5 mg")], True),
    "an old acute diagnosis": (
        f"delta({the('septic shock', 'is_open(x)')})",
        [diagnosis("Septic shock", "2010-01-01", **ACTIVE)],
        False,
    ),
    "a new acute diagnosis": (f"delta({the('pneumonia', 'is_open(x)')})", [diagnosis("Pneumonia", "2025-06-10")], True),
    "an old chronic diagnosis": (f"delta({the('asthma', 'is_open(x)')})", [diagnosis("Asthma", "2010-01-01")], True),
    "another old diagnosis": (f"delta({the('anemia', 'is_open(x)')})", [diagnosis("Anemia", "2010-01-01")], UNSURE),
    "noted, and when": (f"time(latest({the('colonoscopy')}))", [NOTED], UNSURE),
    "noted in the window": (f"""delta({the("colonoscopy", "time_within(x, 'past year')")})""", [NOTED], UNSURE),
    "noted before the window": (f"""delta({the("colonoscopy", "time_within(x, 'past month')")})""", [NOTED], False),
    "a month in words": (
        f"time(latest({the('gout')}))",
        [of("Condition", "Gout", onsetString="March 2019")],
        "2019-03",
    ),
    "a date in two orders": (
        f"time(latest({the('gout')}))",
        [of("Condition", "Gout", onsetString="01/02/2019", recordedDate="2020")],
        UNSURE,
    ),
    "an age in words": (f"age_at(latest({the('gout')}))", [of("Condition", "Gout", onsetString="at age 40")], 40),
    "an age in a window": (
        f"""delta({the("gout", "time_within(x, 'before 2015')")})""",
        [of("Condition", "Gout", onsetAge={"value": 40, "unit": "yr"}, recordedDate="2024")],
        True,
    ),
    "pressures with no codes": (f"greater_than(latest({the('blood pressure')}), '140/90')", PRESSURES, True),
    "pressures are one reading": (f"count({the('blood pressure')})", PRESSURES, 1),
    "a pressure as text": (f"latest({the('systolic blood pressure')})", [result("BP", valueString="128/82")], 128),
    "words may be the highest": (
        f"max({the('glucose')})",
        [result("Glucose", **number(99)), result("Glucose", "2023", valueString="too high to read")],
        UNSURE,
    ),
    "a failed test is not": (
        f"max({the('glucose')})",
        [result("Glucose", **number(99)), result("Glucose", "2023", valueString="Hemolyzed")],
        99,
    ),
    "a range across the limit": (
        f"greater_than(latest({the('glucose')}), '5')",
        [result("Glucose", valueString="3-8")],
        UNSURE,
    ),
    "at an open limit": (
        f"is_high(latest({the('glucose')}))",
        [result("Glucose", **number(100), referenceRange=[{"text": "< 100"}])],
        True,
    ),
    "an undated result may be the last": (
        f"latest({the('glucose')})",
        [result("Glucose", **number(99)), of("Observation", "Glucose", **number(300))],
        UNSURE,
    ),
    "a known allergen in the wrong category": (
        f"delta({the('food', 'of_kind(x, allergy)')})",
        [of("AllergyIntolerance", "Mold", category=["food"])],
        False,
    ),
}


@pytest.mark.parametrize(("form", "resources", "expected"), SHAPES.values(), ids=SHAPES)
def test_shape(form, resources, expected):
    answer = run(form, *resources)
    assert (answer.value if answer.status == "answered" else answer.status) == expected, answer.text


def test_both_pressures_are_evidence():
    assert list(run(f"latest({the('blood pressure')})", *PRESSURES).evidence) == ["Observation/0", "Observation/1"]


def test_a_dose_after_the_order_ended_is_told():
    given = of("MedicationAdministration", "Warfarin", status="completed", effectiveDateTime="2025-06-14")
    answer = run(
        f"latest({the('warfarin', 'of_kind(x, prescription)')})",
        order("stopped", "2025-01-01", dateEnded="2025-02-01"),
        given,
    )
    assert "a dose was given on 2025-06-14" in answer.text


def test_an_unknown_drug_code_under_an_unknown_name_may_be_any_drug():
    code = {"text": "Zorbex", "coding": [{"system": "rxnorm", "code": "834061"}]}
    chart = chart_with(of("AllergyIntolerance", "", code=code))
    assert Engine().ask("Is she allergic to penicillin?", chart).status == UNSURE
    assert "Zorbex" in Engine().run("λx.of_kind(x, allergy)", chart).text
