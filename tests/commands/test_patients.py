import json


def test_table(qa):
    lines = qa("patients").stdout.splitlines()
    assert lines[0].split() == ["Id", "Name", "Gender", "Born", "Records"]
    assert [line.split()[0] for line in lines[2:]] == ["demo-1", "demo-2", "demo-3", "demo-4"]


def test_json(qa, chart):
    assert [json.loads(line)["id"] for line in qa("patients", *chart[:2], "--json").stdout.splitlines()] == ["p1", "p2"]
