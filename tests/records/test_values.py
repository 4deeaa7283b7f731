"""Concepts, values, units, doses and times."""

from datetime import UTC, datetime

import pytest

from fhirqa.errors import DataError
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.snapshot import as_of
from fhirqa.records.model.time import Interval, Moment
from tests.records.builders import DAY, LATER, PATIENT, amount, coded, event, load, observation, record, text

NOW = datetime(2020, 3, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("code", "codes", "name"),
    [
        (text("\x1b[32mGout\x1b[0m\0"), (), "Gout"),
        (text(" Sore\n throat "), (), "Sore throat"),
        (coded("1", "http://snomed.info/sct", display="Gout (disorder)"), ("snomed|1",), "Gout"),
        (coded("1-2", "urn:oid:2.16.840.1.113883.6.1"), ("loinc|1-2",), "loinc|1-2"),
        (coded(42, "local") | text("Own words"), ("local|42",), "Own words"),
        (coded("UNK", "http://hl7.org/fhir/v3/NullFlavor", display="unknown"), (), "unnamed record"),
    ],
)
def test_concepts(code, codes, name):
    concept = event(record("Condition", code=code)).concept
    assert (concept.codes, concept.name) == (codes, name)


@pytest.mark.parametrize(
    ("key", "content", "shown"),
    [
        ("Quantity", amount(0, "mg"), "0 mg"),
        ("Quantity", amount("7.25", "%"), "7.25%"),
        ("Quantity", amount(1.025, "{ratio}"), "1.025"),
        ("Quantity", amount(6.34128, "Cel"), "6.34 °C"),
        ("Quantity", amount(0.004, "ng/mL", comparator="<"), "<0.004 ng/mL"),
        ("Integer", 0, "0"),
        ("Boolean", False, "False"),
        ("String", "> 60", ">60"),
        ("String", "9.1 %", "9.1%"),
        ("String", "less than 5 mg/dL", "<5 mg/dL"),
        ("String", "1:40", "1:40"),
        ("CodeableConcept", text("Positive"), "Positive"),
        ("Range", {"low": amount(1, "mg"), "high": amount(2, "mg")}, "1 mg to 2 mg"),
        ("Range", {"low": amount(1, "mg")}, ">=1 mg"),
        ("Range", {"high": amount(2, "mg")}, "<=2 mg"),
        ("Ratio", {"numerator": {"value": 1}, "denominator": {"value": 128}}, "1:128"),
        ("Ratio", {"denominator": {"value": 128}}, "None"),
    ],
)
def test_values(key, content, shown):
    assert str(event(record("Observation", **{f"value{key}": content})).value) == shown


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ({"valueQuantity": amount("5,4", "mg")}, "a quantity's value is '5,4', not a number"),
        ({"valueQuantity": amount(True, "mg")}, "a quantity's value is 'True', not a number"),
        ({"valueQuantity": 5}, "a quantity is '5', not an object"),
        ({"valueQuantity": amount(5, "mg", comparator="lt")}, "a comparator is 'lt', not one of < <= >= >"),
        ({"effectiveDateTime": "01/02/2020"}, "effectiveDateTime is '01/02/2020', not a FHIR date"),
        ({"effectiveDateTime": "2020-02-30"}, "effectiveDateTime is '2020-02-30'"),
        ({"effectiveDateTime": "2020-02-01+02:00"}, "effectiveDateTime is '2020-02-01"),
    ],
)
def test_malformed_element_is_named_and_stops_only_its_chart(elements, message):
    data = load(record("Observation", **elements), observation(of="Patient/q"))
    with pytest.raises(DataError, match=f"Observation/r: {message}"):
        _ = data.chart("p").events
    assert len(data.chart("q").events) == 1


RANGE = {"low": amount(4, "mmol/L"), "high": amount(6, "mmol/L")}


@pytest.mark.parametrize(
    ("ranges", "high"), [([RANGE], 6), ([RANGE, RANGE], None), ([RANGE | {"type": coded("therapeutic")}], None)]
)
def test_only_a_single_normal_range_is_used(ranges, high):
    found = event(observation(referenceRange=ranges, interpretation=[coded("HH")]))
    assert (found.normal_high and found.normal_high.value, found.flags) == (
        high,
        {"high", "abnormal", "critical", "lab"},
    )


@pytest.mark.parametrize(
    ("value", "unit", "target", "analyte", "expected"),
    [
        (37, "Cel", "°F", "", 98.6),
        (1, "[lb_av]", "kg", "", 0.45359237),
        (10, "g/dL", "g/L", "", 100),
        (500, "mcg", "mg", "", 0.5),
        (7, "K/uL", "10*9/L", "", 7),
        (60, "{beats}/min", "bpm", "", 60),
        (60, "mL/min/{1.73_m2}", "mL/min", "", 60),
        (4, "mEq/L", "mmol/L", "Potassium", 4),
        (4, "mEq/L", "mmol/L", "Calcium", None),
        (4, "mEq", "mmol", "Calcium chloride", None),
        (90, "mg/dL", "mmol/L", "Glucose", None),
        (48, "mmol/mol", "%", "HbA1c", None),
        (5, "IU", "mg", "", None),
        (5, "puffs", "mg", "", None),
        (5, "", "mg", "", None),
    ],
)
def test_conversion(value, unit, target, analyte, expected):
    converted = Quantity(value, unit, comparator="<").in_unit_of(Quantity(1, target), analyte)
    assert converted == (expected and Quantity(expected, target, comparator="<"))


def step(milligrams, **bounds):
    return {"doseQuantity": amount(milligrams, "mg"), "timing": {"repeat": {"boundsPeriod": bounds}}}


@pytest.mark.parametrize(
    ("dosages", "dose", "instructions"),
    [
        ([{"doseAndRate": [{"doseQuantity": amount(5, "mg")}], "text": "daily"}], "5 mg", "daily"),
        ([step(20), step(10)], "None", "20 mg; then 10 mg"),
        ([{"timing": {"repeat": {"frequency": 2, "period": 1.0, "periodUnits": "d"}}}], "None", "2× every 1 d"),
        (
            [{"timing": {"repeat": {"period": 4, "periodMax": 6, "periodUnit": "h"}}, "asNeeded": True}],
            "None",
            "1× every 4-6 h, as needed",
        ),
    ],
)
def test_dosage(dosages, dose, instructions):
    found = event(record("MedicationRequest", dosageInstruction=dosages))
    assert (str(found.dose), found.instructions) == (dose, instructions)


@pytest.mark.parametrize(("last", "end", "current"), [({"end": LATER}, LATER, False), ({}, None, True)])
def test_a_taper_ends_with_its_last_step(last, end, current):
    found = event(record("MedicationRequest", status="active", dosageInstruction=[step(20, end=DAY), step(10, **last)]))
    assert (found.end and found.end.text, found.current) == (end, current)


@pytest.mark.parametrize(
    ("written", "zone", "inside"),
    [
        ("2020", None, None),
        ("2020-03", None, True),
        ("2020-02-29", None, False),
        ("9999", None, False),
        ("2020-03-31T23:59:60-05:00", None, True),
        ("2020-03-31T23:59:60-05:00", UTC, False),
        ("2020-04-01T01:00:00.123456789+02:00", UTC, True),
        ("0001-01-01T00:00:00+14:00", UTC, False),
    ],
)
def test_partial_dates_and_offsets(written, zone, inside):
    march = Moment.parse("2020-03")
    assert Interval(march.first, march.last, zone).contains(Moment.parse(written)) is inside


def test_events_are_ordered_by_instant():
    times = {"a": f"{DAY}T09:00:00Z", "b": f"{DAY}T12:00:00+05:00", "c": None}
    chart = load(*(observation(name, effectiveDateTime=time) for name, time in times.items())).chart()
    assert [one.reference[-1] for one in chart.events] == ["c", "b", "a"]


@pytest.mark.parametrize(
    ("status", "later_records", "current"),
    [("stopped", 0, False), ("completed", 0, False), ("active", 0, True), ("completed", 1, True), ("stopped", 1, None)],
)
def test_order_whose_written_end_has_not_come(status, later_records, current):
    order = record("MedicationRequest", status=status, authoredOn=DAY, dosageInstruction=[step(5, end=LATER)])
    chart = load(order, *[observation(effectiveDateTime=LATER)] * later_records).chart()
    found, _sex = as_of(chart.section(EVERY_KIND), NOW).events
    assert (found.current, found.end) == (current, None)


def test_condition_was_active_before_it_resolved():
    chart = load(record("Condition", clinicalStatus="resolved", onsetDateTime=DAY, abatementDateTime=LATER)).chart()
    found = as_of(chart.section(EVERY_KIND), NOW).events[0]
    assert (found.status, found.end, found.planned_end.text) == ("active", None, LATER)


@pytest.mark.parametrize(
    ("birth", "death", "ages"),
    [
        ("1980-03-15", None, {"Age": "40 years"}),
        ("1980-03-16", "2021", {"Age": "39 years"}),
        ("1980", None, {"Age": ">=39 years"}),
        ("1980-06-01", "2010-06-01", {"Age at death": "30 years"}),
        ("1980-06-01", "2010", {"Age at death": ">=29 years"}),
        ("2021", None, {}),
    ],
)
def test_age(birth, death, ages):
    chart = Dataset.from_resources([PATIENT | {"birthDate": birth, "deceasedDateTime": death}]).chart()
    assert {
        one.concept.name: str(one.value)
        for one in as_of(chart.section(EVERY_KIND), NOW).events
        if "Age" in one.concept.name
    } == ages


def test_discharges_and_readmissions():
    periods = {"a": {"start": "2019-01-01", "end": "2019-01-05"}, "b": {"start": DAY, "end": LATER}}
    stays = (record("Encounter", name, period=period, **{"class": "inpatient"}) for name, period in periods.items())
    derived = [
        one for one in as_of(load(*stays).chart().section(EVERY_KIND), NOW).events if one.kind == "person" and one.time
    ]
    expected = [("Discharge", "2019-01-05"), ("Readmission", DAY), ("Planned discharge", LATER)]
    assert [(one.concept.name, one.time.text) for one in derived] == expected
