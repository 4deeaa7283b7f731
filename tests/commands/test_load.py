import gzip
import json
from pathlib import Path

from benchmarks.servers import Loopback
from fhirqa.records.demo import demo_resources


def test_load_then_ask(qa, chart, tmp_path):
    store = tmp_path / "store.duckdb"
    report = json.loads(qa("load", chart[1], "--out", store, "--json").stdout)
    assert report["patients"] == 2
    assert json.loads(qa("ask", "last potassium", *chart[2:], "--data", store, "--json").stdout)["value"] == 4.1
    assert qa("patients", "--data", store).stdout == qa("patients", *chart[:2]).stdout


def test_an_earlier_store_names_the_command_that_upgrades_it(qa, tmp_path):
    packed = Path(__file__).parents[1] / "records/format_1/store.duckdb.gz"
    (store := tmp_path / "s").write_bytes(gzip.decompress(packed.read_bytes()))
    question = "ask", "last glucose", "--data", store, "--patient", "p", "--json"
    before, _, after = qa(*question), qa("load", "--out", store), qa(*question)
    assert json.loads(before.stdout)["value"] == json.loads(after.stdout)["value"] == 7.5
    assert "qa load --out" in " ".join(before.stderr.split()) and not after.stderr
    assert qa("load", "--out", tmp_path / "new").exit_code == 2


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
