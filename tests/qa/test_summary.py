import pytest
from selectolax.lexbor import LexborHTMLParser

from fhirqa import Dataset, Engine, open_data
from fhirqa.records.demo import DEMO_NOW
from tests.records.builders import PATIENT, amount, coded, load, observation, record, text

NOW = "2024-06-15"
ACTIVE, RESOLVED = coded("active"), coded("resolved")
LAB = {"category": [coded("laboratory")]}


@pytest.fixture(scope="module")
def engine():
    return Engine()


@pytest.fixture(scope="module")
def summary_of(engine):
    return lambda *resources, now=NOW: engine.summarize(load(*resources).chart("p"), now)


def labels(part):
    return [line.label for line in part.lines]


def potassium(own_id, value, day, **more):
    limits = [{"low": amount(3.5, "mmol/L"), "high": amount(5, "mmol/L")}]
    return observation(own_id, value, "Potassium", effectiveDateTime=day, referenceRange=limits, **LAB) | more


def test_the_demo_patient(engine):
    summary = engine.summarize(open_data().chart("demo-1"), DEMO_NOW)
    assert [line.text for line in summary["who"].lines] == ["female", "64 years", "1961-03-08"]
    assert [line.date for line in summary["span"].lines] == ["2017-09-12", "2025-05-20", "2025-05-20"]
    assert [(line.date, line.note) for line in summary["stays"].lines] == [
        ("2022-01-17", "until 2022-01-21; for Pneumonia")
    ]
    assert labels(summary["problems"]) == ["Type 2 diabetes mellitus", "Essential hypertension", "Hyperlipidemia"]
    drugs = [label.split()[0] for label in labels(summary["drugs"])]
    assert drugs == ["Empagliflozin", "Metformin", "Losartan", "Atorvastatin"]
    assert [line.text for line in summary["vitals"].lines if "pressure" in line.label] == ["126/78 mmHg"]
    a1c = summary["metabolic"].lines[-1]
    assert (a1c.value, a1c.unit, a1c.flag, a1c.trend, a1c.series[-2].value) == (6.7, "%", "high", "down", 7.1)


@pytest.mark.parametrize("patient", ["demo-1", "demo-2", "demo-3", "demo-4"])
def test_each_line_s_form_finds_its_evidence(engine, patient):
    chart = open_data().chart(patient)
    for line in (line for part in engine.summarize(chart, DEMO_NOW).parts for line in part.lines):
        answer = engine.run(line.logical_form, chart, DEMO_NOW)
        assert line.evidence[0] in answer.evidence, line
        if line.unit and line.logical_form.startswith("latest"):
            assert (line.value, line.unit) == (answer.value, answer.unit)


def test_an_empty_chart_says_no_record(summary_of):
    parts = {part.key: part for part in summary_of().parts}
    assert labels(parts.pop("who")) == ["Sex"]
    assert list(parts) == ["span", "stays", "problems", "drugs", "allergies", "vitals", "labs", "vaccines"]
    assert all(not part.lines and "record" in part.note for part in parts.values())


def test_what_has_no_status_is_not_called_current(summary_of):
    summary = summary_of(
        record("Condition", "a", code=text("Asthma"), clinicalStatus=ACTIVE),
        record("Condition", "b", code=text("Gout"), clinicalStatus=RESOLVED),
        record("Condition", "c", code=text("Anemia"), recordedDate="2020-01-01"),
        record("Condition", "d", code=text("Anemia"), recordedDate="2021-01-01"),
        record("MedicationStatement", "e", medicationCodeableConcept=text("Aspirin"), status="unknown"),
        record("MedicationRequest", "f", medicationCodeableConcept=text("Warfarin"), status="stopped", intent="order"),
    )
    assert labels(summary["problems"]) == ["Asthma"]
    (anemia,) = summary["problems_without_status"].lines
    assert (anemia.date, anemia.evidence) == ("2021-01-01", ("Condition/d", "Condition/c"))
    assert not summary["drugs"].lines and labels(summary["drugs_without_status"]) == ["Aspirin"]


def test_flags_trends_and_specimens(summary_of):
    urine = observation("u", 40, "Potassium in urine", effectiveDateTime="2024-03-01", **LAB)
    later = potassium("c", 3, "2024-07-01")
    summary = summary_of(potassium("a", 4, "2024-01-01"), potassium("b", 5.6, "2024-02-01"), urine, later)
    (line,) = summary["metabolic"].lines
    assert (line.value, line.flag, line.trend, line.evidence) == (5.6, "high", "up", ("Observation/b", "Observation/a"))
    assert [(one.value, one.flag, one.trend) for one in summary["other_labs"].lines] == [(40, None, None)]
    assert summary.note == "Left out, as they are dated later: 1 record."


def test_a_trend_converts_units_and_needs_exact_numbers(summary_of):
    def weight(own_id, day, *value, **more):
        return record(
            "Observation", own_id, code=text("Body weight"), effectiveDateTime=day, valueQuantity=amount(*value, **more)
        )

    (line,) = summary_of(weight("a", "2024-01-01", 170, "lb"), weight("b", "2024-02-01", 80, "kg"))["vitals"].lines
    assert line.trend == "up"
    inexact = weight("b", "2024-02-01", 80, "kg", comparator="<")
    assert summary_of(weight("a", "2024-01-01", 70, "kg"), inexact)["vitals"].lines[0].trend is None


def test_results_that_tie_are_both_given(summary_of):
    (line,) = summary_of(potassium("a", 4, "2024-01-01"), potassium("b", 6, "2024-01-01"))["metabolic"].lines
    assert (line.value, line.flag, line.text) == (None, None, "4 mmol/L or 6 mmol/L")


def test_a_chart_in_the_future_is_read_at_its_end(engine):
    chart = Dataset.from_resources([PATIENT | {"birthDate": "2100-01-01"}, potassium("a", 4, "2150-06-01")]).chart()
    summary = engine.summarize(chart)
    assert (summary.as_of[:10], summary["who"].lines[1].value) == ("2150-06-02", 50)
    assert engine.run(summary["metabolic"].lines[0].logical_form, chart).value == 4


def test_a_part_that_was_not_read_whole_never_says_no_record(summary_of):
    doubted = {"modifierExtension": [{"url": "http://example.org/maybe", "valueBoolean": True}]}
    note = summary_of(record("AllergyIntolerance", code=text("Latex"), patient={"reference": "Patient/p"}, **doubted))
    assert note["allergies"].note.startswith("Incomplete") and "AllergyIntolerance/r" in note["allergies"].note


def test_html_keeps_text_as_text_and_holds_every_line(summary_of):
    name = "<script>alert(1)</script>"
    summary = summary_of(*(record("Condition", f"c{n}", code=text(f"{name} {n}")) for n in range(20)))
    part, fragment = summary["problems_without_status"], LexborHTMLParser(summary.to_html(fragment=True))
    assert (len(part.shown), len(part.hidden)) == (15, 5)
    assert [cell.text() for cell in fragment.css("[data-part=problems_without_status] th")] == labels(part)
    assert not fragment.css("script, style") and "<title>Ada Quill, as of 2024-06-15" in summary.to_html()
