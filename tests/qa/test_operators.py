import re

import pytest

from benchmarks import quehry
from fhirqa import Engine, FormError, open_data
from fhirqa.grammar.tree import Codes
from fhirqa.qa.execution.operators import OPERATORS
from tests.qa.test_hospital import EXAMPLES, WARD, WARD_NOW

NOW = "2024-06-15T12:00:00Z"
K, GOUT, DRUG = (f"λx.has_concept(x, '{name}')" for name in ("potassium", "gout", "allopurinol"))


def result(day, value, **more):
    normal = [{"low": {"value": 3.5}, "high": {"value": 5}}]
    amount = {"value": value, "unit": "mmol/L"}
    return (
        "Observation",
        "Potassium",
        {"effectiveDateTime": day, "valueQuantity": amount, "referenceRange": normal} | more,
    )


@pytest.fixture(scope="module")
def run(chart_of):
    order = {
        "status": "stopped",
        "statusReason": {"text": "Rash"},
        "authoredOn": "2021-03-01",
        "reasonCode": [{"text": "Gout"}],
        "requester": {"display": "Rheumatology"},
        "dosageInstruction": [{"text": "daily", "doseQuantity": {"value": 100, "unit": "mg"}}],
    }
    gout = {"onsetDateTime": "2021-03-01", "abatementDateTime": "2021-03-15", "bodySite": [{"text": "Left foot"}]}
    chart = chart_of(
        result("2020-01-01", 3.0),
        result("2022-01-01", 6.0, interpretation=[{"text": "HH"}]),
        result("2024-01-01", 4.5),
        ("Condition", "Gout", gout | {"severity": {"text": "Severe"}}),
        ("MedicationRequest", "Allopurinol", order),
        ("Observation", "Urine culture", {"valueString": "Positive"}),
        ("AllergyIntolerance", "Latex", {"reaction": [{"manifestation": [{"text": "Hives"}]}]}),
        ("Observation", "Ketones", {"valueString": "Large"}),
        ("FamilyMemberHistory", "", {"relationship": {"text": "mother"}, "condition": [{"code": {"text": "Asthma"}}]}),
    )
    return lambda form: Engine().run(form, chart, NOW)


FORMS = {
    f"latest({K})": 4.5,
    f"value(earliest({K}))": 3,
    f"max({K})": 6,
    f"min({K} ^ time_within(x, 'past 3 years'))": 4.5,
    f"count({K} ^ greater_than(x, '4.5 mEq/L'))": 1,
    f"count({K} ^ at_least(x, '4.5'))": 2,
    f"count({K} ^ less_than(x, '4.5'))": 1,
    f"count({K} ^ at_most(x, '4.5'))": 2,
    f"count({K} ^ between(x, '4', '5'))": 1,
    f"every({K} ^ greater_than(x, '4'))": False,
    f"every({K} ^ time_within(x, 'since 2021') ^ greater_than(x, '4'))": True,
    f"result(latest({K}))": 4.5,
    "reaction(latest(λx.of_kind(x, allergy)))": "Hives",
    f"sum({K})": 13.5,
    f"mean({K})": 4.5,
    f"trend({K})": [3, 6, 4.5],
    f"summary({K} ^ is_abnormal(x))": [3, 6],
    f"is_increasing({K})": True,
    f"is_decreasing({K})": False,
    f"is_high(max({K}))": True,
    f"is_low(latest({K}))": False,
    f"is_normal(latest({K}))": True,
    f"is_significant(max({K}))": True,
    f"time(max({K}))": "2022-01-01",
    f"time_since(latest({K}), days)": 166,
    f"end_time(latest({GOUT}))": "2021-03-15",
    f"duration(latest({GOUT}), weeks)": 2,
    f"time_since_end(latest({GOUT}), years)": 3.2526,
    f"location(latest({GOUT}))": "Left foot",
    f"status(latest({DRUG}))": "stopped",
    f"is_healed(latest({GOUT}))": True,
    f"is_serious(latest({GOUT}))": True,
    f"delta({GOUT} ^ at_location(x, 'right foot'))": False,
    f"delta({GOUT} ^ at_location(x, 'foot'))": True,
    f"exists({GOUT} ^ is_open(x))": False,
    f"delta({GOUT} ^ active_during(x, 'on 2021-03-10'))": True,
    f"delta({GOUT} ^ ended_within(x, 'in 2022'))": False,
    "delta(λx.has_concept(x, 'gout', status))": False,
    f"delta({DRUG} ^ is_current(x))": False,
    f"delta({DRUG} ^ has_dose(x, '0.1 g') ^ has_reason(x, 'gout'))": True,
    f"dose(latest({DRUG}))": 100,
    f"instructions(latest({DRUG}))": "daily",
    f"reason(latest({DRUG}))": "Gout",
    f"end_reason(latest({DRUG}))": "Rash",
    f"clinician(latest({DRUG}))": "Rheumatology",
    "count(λx.has_doctor(x, 'text|Rheumatology'))": 1,
    "count(λx.of_kind(x, observation))": 5,
    "is_positive(latest(λx.has_concept(x, 'urine culture')))": True,
    "is_negative(latest(λx.has_concept(x, 'urine culture')))": False,
    "is_large(latest(λx.has_concept(x, 'ketones')))": True,
    "delta(λx.has_concept(x, 'asthma'))": False,
    "delta(λx.has_family_history(x, 'asthma') ^ of_relative(x, parent))": True,
}


@pytest.mark.parametrize(("form", "expected"), FORMS.items())
def test_form(run, form, expected):
    answer = run(form)
    assert ([item.value for item in answer.value] if answer.type == "list" else answer.value) == expected, answer.text


def test_every_operator_is_tested():
    engine, chart = Engine(), open_data(WARD).chart()
    forms = [*FORMS, *(engine.ask(question, chart, WARD_NOW).logical_form or "" for question, _ in EXAMPLES)]
    tested = {OPERATORS[name].function for form in forms for name in re.findall(r"(\w+)\(", form) if name in OPERATORS}
    assert [name for name, operator in OPERATORS.items() if operator.function not in tested] == []


def test_a_code_system_that_the_chart_does_not_use_gives_no_answer(run):
    answer = run("delta(λx.has_concept(x, C0018099))")
    assert (answer.status, answer.value) == ("unsupported", None)
    assert "not coded in umls" in answer.text


def test_a_simple_form_cannot_run(run):
    with pytest.raises(FormError, match="names no concept"):
        run("max(lambda(concept))")


def test_every_published_icu_form_executes(shared):
    data, questions = open_data(quehry.RECORDS), quehry.questions("icu")
    statuses = [Engine().run(one.form, data.chart(one.patient), quehry.NOW["icu"]).status for one in questions]
    assert statuses.count("answered") > len(questions) / 2
    assert "unsupported" not in statuses


def test_published_fhir_forms_give_the_published_answers(shared):
    """The dump has no CUIs, so each takes the code of its answer, as in the paper."""
    data, right = open_data(quehry.RECORDS), []
    for question in quehry.questions():
        chart = data.chart(question.patient)
        gold = [one for one in chart.events if one.reference.partition("/")[2] in question.gold]
        named = [one for one in gold if one.concept.name.lower().startswith(question.phrase.lower())] or gold
        codes = str(Codes(frozenset(one.concept.text_code for one in named)))
        form = re.sub(r"\b\d{7}\b", lambda _, codes=codes: codes, question.form)
        answer = Engine().run(form, chart, quehry.NOW["fhir"])
        right.append(answer.status == "answered" and quehry.is_right(question, answer.to_json()))
    assert sum(right) / len(right) > 0.9
