"""What `qa` does just past the limits of docs/limits.md."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from benchmarks.servers import Loopback
from fhirqa.cli import app
from fhirqa.records.demo import demo_resources
from fhirqa.records.server import client


def qa(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stderr.strip().rpartition("\n")[2]


def test_question_length():
    assert qa("ask", "Last A1c?".ljust(500))[0] == 0
    assert qa("ask", "Last A1c?".ljust(501)) == (2, "Error: the question is longer than 500 characters")


def test_form_depth():
    assert qa("run", "latest(" * 51 + "x" + ")" * 51) == (2, "Error: the form is nested more than 50 deep")


@pytest.mark.parametrize(("depth", "cause"), [(300, "nested too deeply"), (1025, "depth limit")])
def test_json_nesting(tmp_path, depth, cause):
    (path := tmp_path / "a.json").write_text(f'{{"resourceType": "Patient", "x": {"[" * depth}{"]" * depth}}}')
    status, message = qa("patients", "--data", path)
    assert status == 1 and cause in message


def test_unpacked_size(tmp_path):
    (path := tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(json.dumps(" " * (40 << 20)).encode()))
    status, message = qa("patients", "--data", path)
    assert status == 1 and "unpacks to over 300 times its size" in message


@pytest.mark.parametrize(
    ("limit", "value", "padding", "cause"),
    [("pages", 20, 0, "it has more than 20 pages"), ("reply_megabytes", 1, 1 << 20, "a reply is larger than 1 MB")],
)
def test_a_search_without_end(monkeypatch, limit, value, padding, cause):
    def endless(request, _):
        following = {"relation": "next", "url": f"Observation?page={int(request.query.get('page', 0)) + 1}"}
        page = {"resourceType": "Bundle", "id": "a" * padding, "link": [following]}
        return (200, page) if request.path == "Observation" else None

    monkeypatch.setitem(client.LIMITS, limit, value)
    with Loopback(demo_resources()) as server:
        server.spoil = endless
        status, message = qa("ask", "Last A1c?", "--data", server.url, "--patient", "demo-1")
    assert status == 1 and f"Observation ({cause})" in message


def test_one_bad_line_is_named(tmp_path):
    deep, path = "[" * 1000 + "]" * 1000, tmp_path / "a.jsonl"
    path.write_text(f'{{"question": "Age?", "patient": {deep}}}')
    message = f'Error: {path}: every line failed. Line 1: "patient" must be text, not a list'
    assert qa("ask", "--batch", path, "--json") == (1, message)
    path.write_text(f'{{"text": "a", "id": {deep}}}')
    assert qa("extract", path, "--json") == (1, f'Error: {path}, line 1: "id" is text or a number')
    path.write_text(json.dumps({"id": 1, "text": "a" * 1_000_001}))
    assert qa("extract", path) == (1, f"Error: {path}, line 1: the note has over 1,000,000 characters; split it")
