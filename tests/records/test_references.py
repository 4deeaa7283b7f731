from itertools import permutations

import pytest

from fhirqa.errors import DataError, UsageError
from fhirqa.records.dataset import Dataset
from tests.records.builders import (
    DAY,
    PATIENT,
    bundle,
    coded,
    event,
    events,
    load,
    medication,
    observation,
    record,
    ref,
    summary,
    text,
)

MRN = {"system": "http://ward.example/mrn", "value": "77"}
BASE = "http://ward.example/fhir"


def order(target, own_id="r", **elements):
    return record("MedicationRequest", own_id, medicationReference=ref(target), **elements)


def panel(*targets, **elements):
    return record("DiagnosticReport", "panel", code=text("Panel"), result=list(map(ref, targets)), **elements)


def parts_of_panel(data, who="p"):
    return summary(next(one for one in data.chart(who).events if one.concept.name == "Panel").parts)


@pytest.mark.parametrize(
    ("full_url", "subject"),
    [
        ("", ref("Patient/p")),
        ("", ref("Patient/p/_history/2")),
        ("", ref(f"{BASE}/Patient/p")),
        (f"{BASE}/Patient/p", ref(f"{BASE}/Patient/p/_history/2")),
        ("urn:uuid:0a1", ref("urn:uuid:0a1")),
        ("urn:uuid:0a1", ref("Patient/0a1")),
        ("", ref("urn:uuid:p")),
        ("", ref("Patient?identifier=http://ward.example/mrn%7C77")),
        ("", {"identifier": MRN}),
        ("", ref("#inner")),
    ],
)
def test_ways_to_name_the_patient(full_url, subject):
    inner = {"resourceType": "Patient", "id": "inner", "identifier": [MRN]}
    entries = (full_url, PATIENT | {"identifier": [MRN]}), observation(subject=subject, contained=[inner])
    chart = Dataset.from_resources([bundle(*entries)]).chart()
    assert (chart.patient.id, summary(chart.events)) == ("p", [("Glucose", "5 mmol/L")])


def test_patient_who_is_only_contained():
    chart = Dataset.from_resources([observation(of="#p", contained=[PATIENT])]).chart()
    assert (chart.patient.name, summary(chart.events)) == ("Ada Quill", [("Glucose", "5 mmol/L")])


def test_patient_who_is_only_referred_to():
    assert Dataset.from_resources([observation()]).chart().patient.id == "p"


def test_same_id_on_another_server_is_another_patient():
    other = "http://clinic.example/Patient/p"
    data = Dataset.from_resources([bundle((f"{BASE}/Patient/p", PATIENT), observation(of=other))])
    assert [len(data.chart(who).events) for who in ("p", other)] == [0, 1]


def test_goal_belongs_to_whoever_has_the_condition():
    goal = {"resourceType": "Goal", "description": "Walk", "addresses": [ref("Condition/r")]}
    assert [one.concept.name for one in events(goal, record("Condition", code=text("Gout")))] == ["Gout", "Walk"]


MIXTURE = {"resourceType": "Medication", "id": "m"}
ASPIRIN = medication("a", "Aspirin")


@pytest.mark.parametrize(
    ("resources", "name"),
    [
        ([order("Medication/a"), ASPIRIN], "Aspirin"),
        ([order("#a", contained=[ASPIRIN])], "Aspirin"),
        ([bundle(order("urn:uuid:1"), ("urn:uuid:1", ASPIRIN))], "Aspirin"),
        ([record("MedicationRequest", medication={"reference": ref("Medication/a")}), ASPIRIN], "Aspirin"),
        ([record("MedicationRequest", medicationReference=ref("Medication/gone", display="Aspirin"))], "Aspirin"),
        (
            [order("Medication/m"), MIXTURE | {"ingredient": [{"itemReference": ref("Medication/a")}]}, ASPIRIN],
            "Aspirin",
        ),
        ([order("Medication/m"), MIXTURE | {"product": {"ingredient": [{"item": {"display": "Aspirin"}}]}}], "Aspirin"),
        ([order("Medication/m"), MIXTURE | {"ingredient": [{"itemReference": ref("Medication/m")}]}], "unnamed record"),
        ([bundle(order("Medication/a"), ASPIRIN), bundle(medication("a", "Zinc"))], "Aspirin"),
        ([order("Medication/a"), bundle(ASPIRIN), bundle(medication("a", "Zinc"))], "unnamed record"),
        (
            [
                bundle(
                    (f"{BASE}/MedicationRequest/r", order("Medication/a")),
                    (f"{BASE}/Medication/a", ASPIRIN),
                    ("http://clinic.example/Medication/a", medication("a", "Zinc")),
                )
            ],
            "Aspirin",
        ),
    ],
)
def test_ways_to_name_the_drug(resources, name):
    assert event(*resources).concept.name == name


def test_bundles_that_reuse_a_urn_do_not_mix():
    def of(who, value):
        return bundle(("urn:uuid:1", PATIENT | {"id": who}), observation(value=value, of="urn:uuid:1"))

    data = Dataset.from_resources([of("p", 5), of("q", 9)])
    assert [data.chart(who).events[0].value.value for who in "pq"] == [5, 9]
    together = Dataset.from_resources([bundle(of("p", 5), of("q", 9))])
    assert together.skipped == {"record that belongs to no patient": 2}


def test_a_reference_never_reaches_another_patient():
    theirs = observation("o", 9, of="Patient/q")
    assert parts_of_panel(load(panel("Observation/o"), theirs)) == []
    assert parts_of_panel(load(panel("#o", contained=[theirs]))) == []
    assert parts_of_panel(load(panel("Observation/o"), theirs, observation("o", 5))) == [("Glucose", "5 mmol/L")]


def test_contained_results_are_events_once_and_take_the_report_date():
    inner = record("Observation", "g", code=text("Group"), hasMember=[ref("#a"), ref("#b")])
    contained = [inner, observation("a", 5), observation("b", 140, "Sodium")]
    found = events(panel("#g", "#a", contained=contained, effectiveDateTime=DAY))
    assert summary(found) == [("Glucose", "5 mmol/L"), ("Group", "None"), ("Panel", "None"), ("Sodium", "140 mmol/L")]
    assert {one.time.text for one in found} == {DAY}


@pytest.mark.parametrize(("relation", "count"), [("has-member", 1), ("derived-from", 0), ("replaces", 0)])
def test_only_members_are_parts(relation, count):
    group = observation("g", name="Panel", related=[{"type": relation, "target": ref("Observation/r")}])
    assert len(parts_of_panel(load(group, observation()))) == count


def test_cycles_of_members_add_no_events():
    members = [ref("Observation/a"), ref("Observation/b")]
    assert len(events(observation("a", hasMember=members), observation("b", hasMember=members))) == 2


def test_undated_record_takes_the_date_of_its_visit():
    visit = record("Encounter", "e", period={"start": DAY})
    found = events(visit, observation(encounter=ref("Encounter/e")))[-1]
    assert (found.reference, found.time.text, found.time_is_entry) == ("Observation/r", DAY, True)


@pytest.mark.parametrize(
    ("older", "newer", "values"),
    [
        ({"meta": {"versionId": "9"}}, {"meta": {"versionId": "10"}}, [1]),
        ({"meta": {"lastUpdated": f"{DAY}T12:00:00+05:00"}}, {"meta": {"lastUpdated": f"{DAY}T08:00:00Z"}}, [1]),
        ({"meta": {"versionId": "1"}, "status": "cancelled"}, {"meta": {"versionId": "2"}}, [1]),
        ({"status": "final"}, {"status": "entered-in-error"}, []),
        ({"status": "final"}, {"status": "cancelled"}, []),
        ({"status": "registered"}, {"status": "final"}, [1]),
        ({"status": "preliminary"}, {"status": "final"}, [1]),
        ({"status": "final"}, {"status": "corrected"}, [1]),
    ],
)
def test_the_last_version_counts_everywhere(older, newer, values):
    old = bundle(panel("urn:uuid:1"), ("urn:uuid:1", observation(value=9, **older)))
    for files in permutations([old, bundle(observation(value=1, **newer))]):
        data = load(*files)
        report, *results = data.chart().events
        assert [one.value.value for one in results] == [one.value.value for one in report.parts] == values
        assert data.skipped["duplicate or older version of a resource"] == 1


def test_copies_without_an_id_are_one_whatever_their_key_order():
    one = observation("")
    assert len(events(one, dict(reversed(one.items())), observation("", 6))) == 2


def test_two_people_with_one_id_are_refused_in_any_order():
    people = [
        {"resourceType": "Patient", "id": "p"},
        PATIENT,
        PATIENT | {"gender": "male", "name": [{"family": "Oak"}]},
    ]
    for ordered in permutations(people):
        with pytest.raises(DataError, match=r"Patient/p is one person in bundle \d and another in bundle \d"):
            Dataset.from_resources(map(bundle, ordered)).chart("p")


WARD = [PATIENT | {"identifier": [MRN]}, PATIENT | {"id": "q", "name": [{"given": ["Bo12"], "family": ["Quill34"]}]}]


@pytest.mark.parametrize(("who", "own_id"), [("Patient/q", "q"), ("77", "p"), ("quill, ADA", "p"), ("Bo Quill", "q")])
def test_choosing_a_patient(who, own_id):
    assert Dataset.from_resources(WARD).chart(who).patient.id == own_id


@pytest.mark.parametrize(
    ("who", "error", "message"),
    [
        (None, UsageError, "holds several patients; choose one with --patient: p Ada Quill, q Bo12 Quill34"),
        ("Quill", UsageError, "2 patients match 'Quill'"),
        ("Ad", DataError, "no patient 'Ad'"),
    ],
)
def test_a_patient_is_never_guessed(who, error, message):
    with pytest.raises(error, match=message):
        Dataset.from_resources(WARD).chart(who)


def _dose(**elements):
    return record("MedicationAdministration", medicationCodeableConcept=coded("NOR4", "urn:formulary"), **elements)


def test_a_dose_with_only_a_code_is_named_by_the_medications_that_it_identifies():
    identified = {"identifier": [{"system": "urn:formulary", "value": "NOR4"}]}
    products = [
        medication(f"m{at}", name) | identified for at, name in enumerate(["Levophed", *["Norepinephrine"] * 2])
    ]
    assert event(_dose(), *products).concept.names == ("Norepinephrine",)


def test_a_dose_with_only_a_code_is_named_by_its_order():
    order = record("MedicationRequest", "o", medicationReference=ref("Medication/m"))
    found = events(_dose(request=ref("MedicationRequest/o")), order, medication("m", "Norepinephrine"))
    assert [one.concept.name for one in found] == ["Norepinephrine"] * 2


def test_a_disposition_whose_code_is_a_word_is_named_by_it():
    stay = record("Encounter", hospitalization={"dischargeDisposition": coded("HOME", "urn:local")})
    assert event(stay).facts == (("discharge_destination", "HOME"),)
