import json

from tests.overlap.builders import write


def test_json(qa, tmp_path, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path))
    (vocab := tmp_path / "v.csv").write_text("system,code,term\nicd10,M10,gout\n")
    notes = [{"id": 1, "text": "No gout or rash."}, {"id": "b", "text": "No gout. Rash.", "spans": [[9, 13], [3, 7]]}]
    result = qa("extract", write(tmp_path / "n.jsonl", notes), "--vocab", vocab, "--json")
    first, second = map(json.loads, result.stdout.splitlines())
    concept = {"system": "icd10", "code": "M10", "name": "gout", "domain": "condition"}
    unset = dict.fromkeys(("historical", "hypothetical", "other_person", "allergen", "planned"), False)
    modifiers = {"negated": True, **unset, "relatives": [], "cues": ["No"]}
    assert first == {"id": 1, "mentions": [{"start": 3, "end": 7, **concept, **modifiers}]}
    assert [(one["start"], one["code"], one["negated"]) for one in second["mentions"]] == [
        (9, None, False),
        (3, "M10", True),
    ]


def test_a_bad_line_stops_no_other(qa, tmp_path):
    notes = [{"id": 1, "text": "secret", "spans": [[0, 9]]}, {"id": 2}, ["secret"], {"id": 4, "text": "No [red]rash"}]
    result = qa("extract", write(tmp_path / "n.jsonl", notes), "--json")
    lines = list(map(json.loads, result.stdout.splitlines()))
    assert result.exit_code == 1
    assert [(one["id"], "error" in one) for one in lines] == [(1, True), (2, True), (None, True), (4, False)]
    assert "line 1: the span [0, 9] is not within" in result.stderr
    assert "secret" not in result.output


def test_the_table_shows_the_cue(qa, tmp_path):
    result = qa("extract", write(tmp_path / "n.jsonl", [{"id": "a", "text": "Denies gout."}]))
    assert result.stdout.splitlines()[-1].split()[-3:] == ["condition", "negated", "Denies"]


def test_a_vocabulary_may_extend_the_default(qa, tmp_path):
    (vocab := tmp_path / "v.csv").write_text("system,code,term\nward,7,EWS\n")
    notes = write(tmp_path / "n.jsonl", [{"id": 1, "text": "EWS 4, with gout."}])
    mentions = json.loads(qa("extract", notes, "--extend-vocab", vocab, "--json").stdout)["mentions"]
    assert [one["system"] for one in mentions] == ["ward", "icd10"]
