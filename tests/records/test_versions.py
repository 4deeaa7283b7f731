"""Each resource type, in the shape that each version of FHIR gives it."""

import pytest

from fhirqa.records.fhir.layout import LAYOUTS
from tests.records.builders import DAY, LATER, VOID, amount, coded, event, events, load, record, ref, summary, text

X = text("X")
SPAN = {"start": DAY, "end": LATER}
OLD, NEW = {"medicationCodeableConcept": X}, {"medication": {"concept": X}}
SHAPES = [
    ("Observation", "observation", None, {"code": X, "effectiveDateTime": DAY}),
    ("Observation", "observation", None, {"code": X, "effectivePeriod": SPAN}),
    ("DiagnosticReport", "report", None, {"code": X, "effectiveDateTime": DAY, "issued": LATER}),
    ("Condition", "condition", None, {"code": X, "dateRecorded": DAY}),
    ("Condition", "condition", LATER, {"code": X, "assertedDate": DAY, "abatementDateTime": LATER}),
    ("Condition", "condition", LATER, {"code": X, "onsetPeriod": SPAN, "abatementPeriod": SPAN}),
    ("Procedure", "procedure", LATER, {"code": X, "performedPeriod": SPAN}),
    ("Procedure", "procedure", None, {"code": X, "occurrenceDateTime": DAY}),
    ("MedicationOrder", "prescription", LATER, OLD | {"dateWritten": DAY, "dateEnded": LATER}),
    ("MedicationRequest", "prescription", None, OLD | {"authoredOn": DAY, "dispenseRequest": {"validityPeriod": SPAN}}),
    ("MedicationRequest", "prescription", LATER, NEW | {"effectiveDosePeriod": SPAN}),
    ("MedicationStatement", "medication_statement", LATER, OLD | {"effectivePeriod": SPAN}),
    ("MedicationAdministration", "administration", LATER, OLD | {"effectiveTimePeriod": SPAN}),
    ("MedicationAdministration", "administration", None, OLD | {"effectiveDateTime": DAY}),
    ("MedicationAdministration", "administration", LATER, NEW | {"occurencePeriod": SPAN}),
    ("MedicationDispense", "dispense", None, NEW | {"whenHandedOver": DAY}),
    ("Immunization", "immunization", None, {"vaccineCode": X, "date": DAY}),
    ("Immunization", "immunization", None, {"vaccineCode": X, "occurrenceDateTime": DAY}),
    ("AllergyIntolerance", "allergy", None, {"substance": X, "onset": DAY}),
    ("AllergyIntolerance", "allergy", None, {"code": X, "recordedDate": DAY}),
    ("AllergyIntolerance", "allergy", None, {"reaction": [{"substance": X}], "onsetDateTime": DAY}),
    ("Encounter", "encounter", LATER, {"class": "X", "period": SPAN}),
    ("Encounter", "encounter", LATER, {"type": [X], "actualPeriod": SPAN}),
    ("CarePlan", "care_plan", LATER, {"category": [X], "period": SPAN}),
    ("Goal", "goal", None, {"description": "X", "startDate": DAY}),
    ("Goal", "goal", None, {"description": X, "statusDate": DAY}),
    ("DeviceAssociation", "device", LATER, {"device": ref("Device/gone", display="X"), "period": SPAN}),
    ("DiagnosticOrder", "order", None, {"item": [{"code": X}], "event": [{"dateTime": LATER}, {"dateTime": DAY}]}),
    ("ProcedureRequest", "order", None, {"code": X, "orderedOn": DAY}),
    ("ReferralRequest", "order", None, {"serviceRequested": [X], "date": DAY}),
    ("ServiceRequest", "order", None, {"code": {"concept": X}, "authoredOn": DAY}),
    ("FamilyMemberHistory", "family_history", None, {"condition": [{"code": X}], "date": DAY}),
]


@pytest.mark.parametrize(("resource_type", "kind", "end", "elements"), SHAPES)
def test_every_shape_gives_its_concept_and_times(resource_type, kind, end, elements):
    found = event(record(resource_type, **elements))
    assert (found.kind, found.concept.name, found.time.text, found.end and found.end.text) == (kind, "X", DAY, end)


# Every status code from DSTU2 to R5, as: never counts / going on / over / does not say.
STATUSES = {
    "Observation.status": "registered cancelled entered-in-error / / / preliminary final amended corrected unknown",
    "DiagnosticReport.status": "registered cancelled entered-in-error / / / partial preliminary modified final "
    "amended corrected appended unknown",
    "Condition.clinicalStatus": "/ active recurrence relapse / inactive remission resolved / unknown",
    "Condition.verificationStatus": "refuted entered-in-error / / / provisional differential unconfirmed confirmed",
    "Procedure.status": "preparation not-done entered-in-error / in-progress / aborted suspended on-hold stopped "
    "completed / unknown",
    "MedicationRequest.status": "draft cancelled entered-in-error / active / on-hold ended stopped completed / unknown",
    "MedicationRequest.intent": "proposal option / / / plan order original-order reflex-order instance-order",
    "MedicationStatement.status": "intended not-taken draft entered-in-error / active / completed stopped on-hold / "
    "recorded unknown",
    "MedicationStatement.taken": "n / / / y unk na",
    "MedicationAdministration.status": "not-done entered-in-error / in-progress / on-hold completed stopped / unknown",
    "MedicationDispense.status": "preparation in-progress on-hold cancelled declined entered-in-error / / completed "
    "stopped / unknown",
    "Immunization.status": "not-done entered-in-error / in-progress / on-hold completed stopped /",
    "AllergyIntolerance.status": "refuted entered-in-error / active / inactive resolved / unconfirmed confirmed",
    "AllergyIntolerance.clinicalStatus": "/ active / inactive resolved /",
    "AllergyIntolerance.verificationStatus": "refuted entered-in-error / / / unconfirmed presumed confirmed",
    "Encounter.status": "planned cancelled entered-in-error / arrived triaged in-progress onleave on-hold / finished "
    "discharged completed discontinued / unknown",
    "CarePlan.status": "proposed draft cancelled revoked entered-in-error / active / suspended on-hold completed / "
    "unknown",
    "CarePlan.intent": "proposal option / / / plan order directive",
    "Goal.status": "proposed planned rejected cancelled entered-in-error / accepted in-progress on-target "
    "ahead-of-target behind-target sustaining / achieved on-hold /",
    "Goal.lifecycleStatus": "proposed planned cancelled rejected entered-in-error / accepted active / on-hold "
    "completed /",
    "Device.status": "entered-in-error / available active / not-available inactive / unknown",
    "DeviceAssociation.status": "entered-in-error / implanted attached / explanted / unknown",
    "ServiceRequest.status": "draft revoked entered-in-error / active / on-hold completed / unknown",
    "ServiceRequest.intent": "proposal option / / / plan directive order original-order filler-order",
    "ProcedureRequest.status": "proposed draft rejected aborted cancelled / requested received accepted in-progress "
    "/ completed suspended /",
    "DiagnosticOrder.status": "planned failed / review / /",
    "FamilyMemberHistory.status": "entered-in-error / / completed / partial health-unknown",
}


@pytest.mark.parametrize(("path", "groups"), STATUSES.items())
@pytest.mark.parametrize("spelled", [str, coded])
def test_every_status(path, groups, spelled):
    resource_type, element = path.split(".")
    for expected, codes in zip(([], [True], [False], [None]), groups.split("/"), strict=True):
        for code in codes.split():
            data = load(record(resource_type, condition=[{"code": X}], **{element: spelled(code)}))
            assert [one.current for one in data.chart().events] == expected, code
            assert data.skipped == ({} if expected else {VOID: 1})


@pytest.mark.parametrize(("code", "current"), [("taking", True), ("not-taking", False), ("unknown", None)])
def test_r5_adherence(code, current):
    assert event(record("MedicationStatement", status="recorded", adherence={"code": coded(code)})).current is current


def test_no_status_has_two_meanings():
    for layout in LAYOUTS.values():
        listed = layout["void"] + layout["active"] + layout["ended"]
        assert len(listed) == len(set(listed))


def test_r5_device_belongs_to_the_patient_of_its_association():
    device = {"resourceType": "Device", "id": "d", "displayName": "Pacemaker"}
    found = event(device, record("DeviceAssociation", device=ref("Device/d"), status=coded("implanted")))
    assert (found.concept.name, found.current) == ("Pacemaker", True)


@pytest.mark.parametrize(
    ("elements", "admitted"),
    [
        ({"class": "inpatient"}, True),
        ({"class": {"code": "IMP"}}, True),
        ({"class": [coded("IMP", "http://terminology.hl7.org/CodeSystem/v3-ActCode", display="stationär")]}, True),
        ({"class": {"code": "IMP"}, "partOf": ref("Encounter/stay")}, False),
        ({"class": {"code": "AMB"}}, False),
    ],
)
def test_admission(elements, admitted):
    assert ("admission" in event(record("Encounter", **elements)).flags) is admitted


def test_family_history_gives_an_event_for_each_condition():
    conditions = [{"code": text("Asthma")}, {"code": text("Gout")}]
    found = events(record("FamilyMemberHistory", relationship=coded("MTH"), condition=conditions))
    assert [(one.concept.name, one.relative) for one in found] == [("Asthma", "mother"), ("Gout", "mother")]


def test_components_are_events_too():
    sides = [{"code": text(name), "valueQuantity": amount(n, "mm[Hg]")} for name, n in (("Upper", 120), ("Lower", 80))]
    found = events(record("Observation", code=text("BP"), effectiveDateTime=DAY, component=sides))
    assert summary(found) == [("BP", "None"), ("Lower", "80 mmHg"), ("Upper", "120 mmHg")]
    assert [(one.time.text, one.is_component) for one in found] == [(DAY, False), (DAY, True), (DAY, True)]
