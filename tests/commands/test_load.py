import json

from benchmarks.servers import Loopback
from fhirqa.records.demo import demo_resources


def test_load_then_ask(qa, chart, tmp_path):
    store = tmp_path / "store.duckdb"
    report = json.loads(qa("load", chart[1], "--out", store, "--json").stdout)
    assert report["patients"] == 2
    assert json.loads(qa("ask", "last potassium", *chart[2:], "--data", store, "--json").stdout)["value"] == 4.1
    assert qa("patients", "--data", store).stdout == qa("patients", *chart[:2]).stdout


def test_validate_reports_and_loads(qa, tmp_path):
    resources = [{"resourceType": "Patient", "id": "p"}, {"resourceType": "Patient", "id": "q", "birthDate": "secret"}]
    (file := tmp_path / "a.json").write_text(json.dumps(resources))
    output = qa("load", file, "--out", tmp_path / "store", "--validate").stdout
    assert "holds 2, of 2 patients" in output
    assert output.splitlines()[-1].split()[:3] == ["1", "Patient,", "birthDate:"]
    assert "secret" not in output


def test_a_chart_read_in_part_is_an_error(qa):
    with Loopback(demo_resources()) as server:
        server.spoil = lambda request, _: (403, {}) if request.path == "Condition" else None
        result = qa("ask", "Does she have gout?", "--data", server.url, "--patient", "demo-1", "--json")
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["status"], answer["value"]) == (1, "error", None)
    assert "Condition (HTTP 403, forbidden)" in answer["text"]
