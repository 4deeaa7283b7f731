import json

import pytest

from fhirqa.files.workbooks import write_workbook
from tests.overlap.builders import attachment, document, write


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


def found(result):
    lines = map(json.loads, result.stdout.splitlines())
    return [
        (one["id"], one["mentions"] and [(own["name"], own["negated"]) for own in one["mentions"]]) for one in lines
    ]


def test_a_text_file_keeps_its_offsets(qa, tmp_path):
    (path := tmp_path / "visit.txt").write_bytes("Café\r\nNo gout.".encode("utf-16"))
    line = json.loads(qa("extract", path, "--json").stdout)
    assert (line["id"], [(one["start"], one["end"]) for one in line["mentions"]]) == ("visit.txt", [(9, 13)])


def test_a_folder_may_mix_formats_and_a_bad_file_stops_no_other(qa, tmp_path):
    (tmp_path / "ward").mkdir()
    (tmp_path / "a.txt").write_bytes(b"secret \xe9")
    (tmp_path / "ward" / "b.TXT").write_text("No gout.")
    (tmp_path / ".hidden.txt").write_text("Gout.")
    (tmp_path / "scan.pdf").write_bytes(b"%PDF")
    write(tmp_path / "c.jsonl", [{"id": 3, "text": "Asthma."}])
    write(tmp_path / "d.ndjson", [{"resourceType": "Patient", "id": "p"}, document("No fever.")])
    result = qa("extract", tmp_path, "--json")
    assert found(result) == [
        ("a.txt", None),
        (3, [("asthma", False)]),
        ("ward/b.TXT", [("gout", True)]),
        ("DocumentReference/d", [("fever", True)]),
    ]
    assert result.exit_code == 1
    assert "--encoding" in result.stderr and "1 × file that is not text" in result.stderr
    assert "secret" not in result.output


def test_a_table(qa, tmp_path):
    (path := tmp_path / "n.csv").write_text('Note ID;Note Text;Remark\n007;"No gout.\nHas asthma.";fever\n')
    assert found(qa("extract", path, "--json")) == [("007", [("gout", True), ("asthma", False)])]
    named = qa("extract", path, "--text-column", "remark", "--id-column", "note id", "--json")
    assert found(named) == [("007", [("fever", False)])]
    path.write_text("secret,gout\n")
    result = qa("extract", path)
    assert result.exit_code == 1 and "--text-column" in result.stderr and "secret" not in result.output


def test_a_table_without_rows_is_an_error(qa, tmp_path):
    (path := tmp_path / "n.csv").write_text("id,text\n")
    result = qa("extract", path)
    assert result.exit_code == 1 and "no rows under the header" in result.stderr


def test_a_workbook_in_a_folder_may_be_open_in_excel(qa, tmp_path):
    write_workbook(tmp_path / "n.xlsx", {"id": ["007"], "text": ["No gout."]}, {})
    (tmp_path / "~$n.xlsx").write_bytes(b"\x05owner")
    result = qa("extract", tmp_path, "--json")
    assert (result.exit_code, found(result)) == (0, [("007", [("gout", True)])])


def test_fhir_gives_the_patient_and_the_text_and_names_what_is_unread(qa, tmp_path):
    scan = document([attachment("%PDF", "application/pdf")], "e")
    family = {"resourceType": "FamilyMemberHistory", "id": "f", "status": "completed", "note": [{"text": "Asthma."}]}
    family |= {"patient": {"reference": "Patient/p"}, "condition": [{"code": {"text": "Gout"}}]}
    resources = [{"resourceType": "Patient", "id": "p"}, document("Gout."), scan, family]
    result = qa("extract", write(tmp_path / "chart.jsonl", resources), "--json")
    lines = list(map(json.loads, result.stdout.splitlines()))
    assert [(one["patient"], one["text"], one["mentions"][0]["other_person"]) for one in lines] == [
        ("p", "Gout.", False),
        ("p", "Asthma.", True),
    ]
    assert "application/pdf" in result.stderr


@pytest.mark.parametrize(("name", "cause"), [("a.docx", "save it as plain text"), ("", "no notes found")])
def test_what_is_not_read(qa, tmp_path, name, cause):
    (tmp_path / "a.docx").write_bytes(b"PK")
    result = qa("extract", tmp_path / name)
    assert result.exit_code == 1 and cause in result.stderr
