import json

import pytest


def test_sentence_and_evidence(qa):
    result = qa("ask", "What was her highest A1c in the past 2 years?")
    assert result.stdout.splitlines() == [
        "Hemoglobin A1c was 7.7% on 2023-09-19, the highest of 4 results in the past 2 years.",
        "",
        "Date         Record           Value   Evidence",
        "─" * 71,
        "2023-09-19   Hemoglobin A1c   7.7%    Observation/demo-1-observation-75",
    ]
    assert "synthetic patient" in result.stderr


def test_json_is_alone_on_standard_output(qa, chart):
    result = qa("ask", "last troponin", *chart, "--json")
    answer = json.loads(result.stdout)
    assert [answer[key] for key in ("status", "type", "value", "comparator")] == ["answered", "quantity", 0.04, "<"]
    assert answer.keys() >= {"unit", "text", "logical_form", "evidence", "confidence", "elapsed_ms"}
    assert "Left out:" in result.stderr


def test_an_answer_names_its_patient_and_time(qa):
    answer = json.loads(qa("ask", "last A1c", "--now", "2024-06-01T08:00:00+02:00", "--json").stdout)
    assert (answer["as_of"], answer["source"]) == ("2024-06-01T08:00:00+02:00", "codes") and answer["patient"]


def test_a_trend_is_plotted(qa):
    assert "┌──" in qa("ask", "weight trend").stdout


def test_explain(qa):
    text = " ".join(qa("ask", "highest a1c since 2020", "--explain").stdout.split())
    assert "Form: max(λx.has_concept(x, loinc|4548-4) ^ time_within(x, 'since 2020'))" in text
    assert "highest operator max a1c concept test since 2020 time time_within" in text


def test_prompt(qa, chart):
    result = qa("ask", *chart, "--json", input="last a1c\n\nlast potassium\nquit\nlast glucose\n")
    assert [json.loads(line)["value"] for line in result.stdout.splitlines()] == [6.1, 4.1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_batch_gives_a_line_for_each_line(qa, chart, tmp_path, encoding):
    lines = [
        '{"question": "last a1c", "patient": "p1", "other": 1}',
        "not json",
        "",
        '{"question": "last a1c", "patient": "nobody"}',
        '{"question": "last a1c", "now": "soon"}',
        '{"question": "last a1c", "Patient": "p2"}',
        '{"question": "last a1c", "now": "1990-01-01"}',
    ]
    (batch := tmp_path / "batch.jsonl").write_text("\r\n".join(lines), encoding=encoding)
    result = qa("ask", "--batch", batch, *chart, "--json")
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert [one["status"] for one in answers] == ["answered", "error", "error", "error", "error", "not_found"]
    assert answers[2]["text"].startswith("Line 4: no patient 'nobody'")
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["Should she run?"], 0, ""),
        (["a1c", "--data", "missing.json"], 1, "missing.json: no such file"),
        (["a1c", "--patient", "nobody"], 1, "no patient 'nobody'"),
        (["a1c", "--model", "missing"], 1, "not a model folder"),
        (["--batch", "missing.jsonl"], 1, "missing.jsonl: cannot be read"),
        (["a1c", "--patient", "Demo"], 2, "4 patients match"),
        (["a1c", "--now", "soon"], 2, "cannot read the time"),
        (["a1c", "--batch", "x"], 2, "not both"),
    ],
)
def test_exit_status(qa, arguments, status, message):
    result = qa("ask", *arguments)
    assert result.exit_code == status
    assert message in result.stderr


def test_chart_text_stays_text(qa, tmp_path):
    resource = {"resourceType": "Condition", "id": "c", "subject": {"reference": "Patient/p"}}
    (file := tmp_path / "c.json").write_text(json.dumps(resource | {"code": {"text": "Gout [/bold] :x: \x1b[2J {0}"}}))
    output = qa("ask", "Does she have gout?", "--data", file, color=True).stdout
    assert output.count("Gout [/bold] :x: \ufffd[2J {0}") == 2


def test_a_batch_of_plain_text_in_a_code_page(qa, chart, tmp_path):
    (batch := tmp_path / "batch.txt").write_text("last a1c\nГлюкоза?\n", encoding="cp1251")
    result = qa("ask", "--batch", batch, *chart, "--json", "--encoding", "cp1251")
    assert [json.loads(line)["question"] for line in result.stdout.splitlines()] == ["last a1c", "Глюкоза?"]
    assert qa("ask", "--batch", batch, *chart).exit_code == 1
    assert qa("ask", "--batch", batch, *chart, "--encoding", "klingon").exit_code == 2
