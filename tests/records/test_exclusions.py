import pytest

from tests.records.builders import VOID, amount, coded, event, load, observation, record, ref, summary, text

ABSENCE = 'statement of absence, such as "no known allergy"'
MODIFIED = "record with a modifier extension, which may change its meaning"
SNOMED = "http://snomed.info/sct"


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (record("Immunization", wasNotGiven=True), VOID),
        (record("Immunization", notGiven="true"), VOID),
        (record("Procedure", notPerformed=True), VOID),
        (record("Procedure", notDone=True), VOID),
        (record("MedicationStatement", wasNotTaken=True), VOID),
        (record("MedicationRequest", status="active", doNotPerform=True), VOID),
        (record("Condition", clinicalStatus="active", verificationStatus=text("Entered in Error")), VOID),
        (record("Condition", verificationStatus=coded("410516002", SNOMED)), VOID),
        (observation(status="ENTERED_IN_ERROR"), VOID),
        (observation(modifierExtension=[{"url": "negated", "valueBoolean": True}]), MODIFIED),
        (observation(modifierExtension=[{"url": "negated"}]), MODIFIED),
        (observation(focus=[ref("RelatedPerson/mother")]), "observation about another person"),
        (record("Observation", dataAbsentReason=text("lost")), "test without a result"),
        (record("Observation", dataAbsentReason=text("lost"), component=[{"code": {}}]), "test without a result"),
        (record("AllergyIntolerance", code=coded("716186003", SNOMED)), ABSENCE),
        (record("AllergyIntolerance", substance=text("NKDA")), ABSENCE),
        (record("AllergyIntolerance", substance=text("N.K.D.A.")), ABSENCE),
        (record("Condition", code=coded("no-problem-info", "ips")), ABSENCE),
        (record("MedicationStatement", medication={"concept": text("No known medications")}), ABSENCE),
        (record("FamilyMemberHistory", status="health-unknown"), "record that names no family condition"),
        (observation(of="Group/herd"), "record that belongs to no patient"),
        ({"resourceType": "Observation"}, "record that belongs to no patient"),
        (record("Claim"), "Claim (a type that is not read)"),
        ({"id": "r"}, "JSON that is not a FHIR resource"),
        ({"resourceType": "Bundle", "entry": [{"request": {}}]}, "bundle entry without a resource"),
        ({"resourceType": "Bundle", "link": [{"relation": "next"}]}, "link to a bundle's next page"),
    ],
)
def test_what_is_left_out_is_counted(resource, reason):
    data = load(resource)
    assert (data.chart().events, data.skipped) == ((), {reason: 1})


@pytest.mark.parametrize(
    "resource",
    [
        record("Immunization", notGiven=False),
        record("Immunization", notGiven="false"),
        observation(modifierExtension=[{"url": "a", "extension": [{"url": "b", "valueBoolean": False}]}]),
        observation(name="No known allergies confirmed by"),
        observation(focus=[ref("Condition/tumour"), ref("Patient/p")]),
        observation(dataAbsentReason=text("stray")),
    ],
)
def test_what_only_looks_void_counts(resource):
    data = load(resource)
    assert (len(data.chart().events), data.skipped) == (1, {})


@pytest.mark.parametrize("void", [{"status": "cancelled"}, {"prohibited": True}, {"doNotPerform": True}])
def test_void_activity_is_not_part_of_its_plan(void):
    activities = [{"detail": {"code": text("Walking")}}, {"detail": {"code": text("Running"), **void}}]
    data = load(record("CarePlan", title="Rehab", activity=activities))
    (plan,) = data.chart().events
    assert ([one.name for one in plan.concepts], plan.details) == (["Rehab", "Walking"], ("Walking",))
    assert data.skipped == {VOID.replace("record", "care plan activity"): 1}


PARTS = [{"code": text("Upper"), "valueQuantity": amount(120, "mmHg")}, {"code": text("Lower")}]


@pytest.mark.parametrize(
    ("resource", "names"),
    [
        (record("Observation", code=text("BP"), component=PARTS), ["BP", "Upper"]),
        (record("DiagnosticOrder", item=[{"code": text("CT"), "status": "cancelled"}, {"code": text("MRI")}]), ["MRI"]),
        (record("FamilyMemberHistory", condition=[{"code": text("NKA")}, {"code": text("Gout")}]), ["Gout"]),
    ],
)
def test_other_void_parts(resource, names):
    data = load(resource)
    assert ([one.concept.name for one in data.chart().events], data.skipped.total()) == (names, 1)


def test_void_record_is_no_reason_no_result_and_no_date():
    report = event(
        record("Condition", "c", code=text("Gout"), verificationStatus="refuted"),
        observation("o", status="entered-in-error"),
        record("Encounter", "e", status="cancelled", period={"start": "2020"}),
        record(
            "DiagnosticReport",
            code=text("Panel"),
            result=[ref("Observation/o")],
            reasonReference=[ref("Condition/c", display="Gout")],
            encounter=ref("Encounter/e"),
        ),
    )
    assert (report.reasons, summary(report.parts), report.time) == ((), [], None)
