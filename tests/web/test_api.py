import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from fhirqa import Dataset, open_data
from fhirqa.cli import app
from fhirqa.web.api import Answer
from tests.web.samples import odd_chart, result, shifted_charts


@pytest.mark.parametrize(
    ("command", "key", "text"),
    [
        ("ask", "question", "What was her highest A1c in the past 2 years?"),
        ("ask", "question", "How has her blood pressure changed?"),
        ("ask", "question", "Should she stop metformin?"),
        ("ask", "question", "Which patients have diabetes?"),
        ("run", "form", "count(lambda x.has_concept(x, loinc|4548-4))"),
    ],
)
def test_same_as_the_command_line(client, command, key, text):
    printed = json.loads(CliRunner().invoke(app, [command, text, "--json", "--now", "2024-06-01"]).stdout)
    served = client.post(f"/api/{command}", json={key: text, "now": "2024-06-01"}).json()
    assert served | {"elapsed_ms": 0} == printed | {"elapsed_ms": 0}


def test_the_description_fits_the_answer(client):
    served = client.post("/api/ask", json={"question": "What is the trend in her A1c?", "explain": True}).json()
    described = client.get("/openapi.json").json()
    others = ({"question": one} for one in ("How many patients have diabetes?", "Summarize this patient"))
    keys = {*served, *(key for one in others for key in client.post("/api/ask", json=one).json())}
    assert keys == described["components"]["schemas"]["Answer"]["properties"].keys()
    assert Answer.model_validate(served).value[-1].value == 6.7
    assert all(path in client.get("/docs").text for path in described["paths"])


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        ({"question": " "}, 400, "empty"),
        ({"question": "x" * 501}, 400, "longer than 500"),
        ({"question": "A1c?", "now": "soon"}, 400, "cannot read the time"),
        ({"question": "A1c?", "Patient": "demo-2"}, 400, "Patient: Extra"),
        ({"question": "A1c?", "patient": "nobody"}, 422, "no patient 'nobody'"),
        ({"question": "\ud800"}, 400, "question"),
        ({}, 400, "question: Field required"),
    ],
)
def test_errors_name_their_cause(client, call, status, cause):
    response = client.post("/api/ask", content=json.dumps(call), headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["status"]) == (status, "error")
    assert cause in response.json()["text"]


def test_a_resource_is_given_only_with_its_patient(client):
    def get(reference, patient):
        return client.get("/api/resource", params={"reference": reference, "patient": patient})

    reference = client.post("/api/ask", json={"question": "What is her A1c?"}).json()["evidence"][0]
    assert get(reference, "demo-1").json()["valueQuantity"]["value"] == 6.7
    assert get("Patient/demo-1", "demo-1").json()["gender"] == "female"
    assert get(reference, "demo-2").status_code == get("Patient/demo-1", "demo-2").status_code == 404


def test_the_resource_is_the_version_that_answered(client_of):
    versions = [
        result(9, "Sodium", value, "mmol/L", "2024") | {"meta": {"versionId": v}}
        for value, v in ((140, "2"), (14, "1"))
    ]
    client = client_of(Dataset.from_resources([*odd_chart(), *versions]))
    assert client.get("/api/resource?reference=Observation/o9").json()["valueQuantity"]["value"] == 140


def test_patients(client_of):
    assert len(client_of().get("/api/patients").json()) == 4
    assert [one["id"] for one in client_of(listed=("Demo Patient 3",)).get("/api/patients").json()] == ["demo-3"]


def test_data_that_may_change_is_read_again(client_of):
    resources = odd_chart()
    client = client_of(open_data=lambda: Dataset.from_resources(resources), fresh_for=-1)
    resources.append(result(9, "Sodium", 140, "mmol/L", "2024"))
    assert client.post("/api/ask", json={"question": "What is her sodium?"}).json()["value"] == 140


def test_a_shifted_chart_is_answered_as_on_the_command_line(client_of, tmp_path):
    (file := tmp_path / "charts.ndjson").write_text("\n".join(map(json.dumps, shifted_charts())))
    client, question = client_of(open_data(file), now=None), "What was her last potassium?"
    options = ["--json", "--data", str(file), "--patient", "70011"]
    printed = json.loads(CliRunner().invoke(app, ["ask", question, *options]).stdout)
    served = client.post("/api/ask", json={"question": question, "patient": "70011"}).json()
    assert served["value"] == 5.3 and served | {"elapsed_ms": 0} == printed | {"elapsed_ms": 0}
    summary = json.loads(CliRunner().invoke(app, ["summary", *options]).stdout)
    assert client.post("/api/summary", json={"patient": "70011"}).json() == summary


def test_messages_name_the_keys_of_a_call(client_of):
    client, asked = client_of(Dataset.from_resources(shifted_charts())), {"question": "What was her last potassium?"}
    assert "choose one with `patient`" in client.post("/api/ask", json=asked).json()["text"]
    assert "use `now`" in client.post("/api/ask", json=asked | {"patient": "early"}).json()["text"]
    assert "/api/patients" in client.post("/api/ask", json=asked | {"patient": "nobody"}).json()["text"]


@pytest.mark.parametrize(
    ("questions", "value"),
    [
        (["What was her last A1c?", "and before that?", "Should she stop?", "and before that?"], 7.5),
        (["Which patients have hypertension?", "How many of those have diabetes?"], 1),
    ],
)
def test_follow_ups(client, questions, value):
    assert client.post("/api/ask", json={"question": questions[-1], "follows": questions[:-1]}).json()["value"] == value


def test_answers_are_the_same_from_many_threads(client_of):
    questions = "What was the last weight in pounds?", "Any allergies?", "Has the patient had a cough?"
    calls = [
        {"question": question, "patient": f"demo-{1 + year % 2}", "now": str(year)}
        for year in range(2018, 2026)
        for question in questions
    ] + [{"question": "How many patients have hypertension?"}] * 2

    def answers(threads):
        client = client_of(open_data())
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda one: client.post("/api/ask", json=one).json()["text"], calls))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        together = answers(8)
    finally:
        sys.setswitchinterval(usual)
    assert together == answers(1)
