from copy import deepcopy

import pytest

from benchmarks.servers import Loopback
from benchmarks.strict_servers import QUESTIONS, SERVERS, athena, compare, epic
from fhirqa import DataError, Engine, load_store, open_data
from fhirqa.records.demo import DEMO_NOW, demo_resources
from fhirqa.records.model.chart import EVERY_KIND, Extent
from fhirqa.records.server import client
from tests.records.builders import PATIENT, medication, record, ref

ABSENT = QUESTIONS[-4:]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(client.LIMITS, "first_pause_seconds", 0)
    with Loopback(deepcopy(demo_resources()), page_size=50) as running:
        yield running


def ask(source, question, who="demo-1"):
    return Engine().ask(question, open_data(source).chart(who), DEMO_NOW)


@pytest.mark.parametrize("name", SERVERS)
def test_what_is_in_the_chart_is_answered(name):
    verdicts = compare(SERVERS[name])
    declined = {question for question, (verdict, _) in verdicts.items() if verdict != "right"}
    assert "wrong" not in {verdict for verdict, _ in verdicts.values()}
    assert declined == set(ABSENT) if name == "Epic" else declined < set(ABSENT)


def test_a_warning_is_passed_on_and_rules_out_no_record(server, tmp_path):
    server.spoil = epic
    load_store(server.url, out=tmp_path / "store")
    for source in (server.url, tmp_path / "store"):
        assert "may be withheld: Condition" in ask(source, "Does she have diabetes?").text
        assert ask(source, "Is she still on lisinopril?").text.startswith("No: Lisinopril")
        for question in ("Has her A1c been above 12?", "What was her A1c and ferritin?", "How many ferritins?"):
            with pytest.raises(DataError, match="only in part"):
                ask(source, question)


def test_a_refused_category_is_not_taken_for_an_empty_one(server):
    server.spoil = lambda request, body: (
        (403, {}) if request.query.get("category") == "laboratory" else athena(request, body)
    )
    assert ask(server.url, "What was her highest weight?").status == "answered"
    with pytest.raises(DataError, match="refuses those with category laboratory"):
        ask(server.url, "What was her last A1c?")


def test_a_refusal_may_come_with_status_200(server):
    def spoil(request, body):
        if request.path == "MedicationRequest" and "intent" not in request.query:
            issue = {"severity": "error", "code": "required"}
            body["entry"] = [{"resource": {"resourceType": "OperationOutcome", "issue": [issue]}}]

    server.spoil = spoil
    assert ask(server.url, "Is she on warfarin?").value is False


def test_a_forbidden_medication_is_known_by_its_display():
    drugs = {"a": {"display": "Warfarin"}, "b": {"display": "Digoxin"}}
    orders = [
        record("MedicationRequest", name, status="active", medicationReference=ref(f"Medication/{name}") | display)
        for name, display in drugs.items()
    ]
    with Loopback([PATIENT, *orders, medication("a", "Warfarin"), medication("b", "Digoxin")]) as server:
        server.spoil = lambda request, _: (403, {}) if request.path.startswith("Medication/") else None
        assert len(ask(server.url, "What medications is she on?", "p").value) == 2
        del orders[1]["medicationReference"]["display"]
        assert ask(server.url, "Is she on warfarin?", "p").value is True
        for question in ("What medications is she on?", "Is she on digoxin?"):
            with pytest.raises(DataError, match=r"Medication \(HTTP 403"):
                ask(server.url, question, "p")


def test_a_failing_location_costs_only_the_place(server, tmp_path):
    for visit in server.by_type["Encounter"].values():
        visit["location"] = [{"location": ref("Location/ward")}]
    server.spoil = lambda request, _: (500, {}) if request.path.startswith("Location") else None
    load_store(server.url, out=tmp_path / "store")
    for source in (server.url, tmp_path / "store"):
        chart = open_data(source).chart("demo-1")
        assert {gap.extent for gap in chart.section(EVERY_KIND).gaps} == {Extent.DETAILS}
        assert Engine().ask("When was her last visit?", chart, DEMO_NOW).status == "answered"
        with pytest.raises(DataError, match="Location"):
            Engine().run("count(λx.of_kind(x, encounter) ^ at_location(x, 'ICU'))", chart, DEMO_NOW)
