import json

import pytest

ROWS = """My questions
Question;Simple form;Patient;Answer
What's her snorkel [A1c]?;max(lambda(concept));demo-1;demo-1-observation-66
What was her highest [A1c] in the past 2 years?;max(lambda(concept ^ time_within));demo-1;demo-1-observation-75
Why was [lisinopril] stopped?;end_reason(latest(lambda(concept)));demo-1;demo-1-prescription-1
"""


@pytest.fixture
def corpus(qa, tmp_path):
    from fhirqa.records.demo import DEMO_NOW, demo_resources

    (table := tmp_path / "questions.csv").write_text(ROWS)
    (tmp_path / "data.json").write_text(json.dumps(demo_resources()))
    qa(
        "corpus",
        "import",
        table,
        "--data",
        tmp_path / "data.json",
        "--now",
        DEMO_NOW,
        "--out",
        tmp_path / "corpus.jsonl",
    )
    return tmp_path / "corpus.jsonl"


def test_import_stats_validate_export(qa, corpus, tmp_path):
    assert json.loads(corpus.read_text().splitlines()[0])["concepts"][0]["code"] == "loinc|4548-4"
    counts = json.loads(qa("corpus", "stats", corpus, "--json", "--report", tmp_path / "s.html").stdout)
    assert (counts["resource_types"], counts["answer_types"]) == (
        {"Observation": 2, "MedicationRequest": 1},
        {"Max/Min": 2, "Reason": 1},
    )
    assert (tmp_path / "s.html").read_text().count("<meter") == 4
    assert qa("corpus", "validate", corpus, "--data", tmp_path / "data.json").stdout == "3 of 3 questions pass.\n"
    assert qa("corpus", "export", corpus, "--out", tmp_path / "questions.csv").exit_code == 2
    assert (tmp_path / "questions.csv").read_text() == ROWS
    corpus.write_text(corpus.read_text().replace("max(", "min("))
    result = qa("corpus", "validate", corpus, "--data", tmp_path / "data.json")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "1 of 3 questions pass.")


def test_train_then_ask_and_a_bad_line_costs_no_model(qa, corpus, tmp_path):
    model = tmp_path / "model"
    assert qa("train", "--corpus", corpus, "--out", model).exit_code == 0
    corpus.write_text(corpus.read_text() + '{"question": "[x]", "simple_form": "nope("}\n')
    result = qa("train", "--corpus", corpus, "--out", model)
    assert (result.exit_code, "corpus.jsonl, line 4: the form ends too soon" in result.stderr) == (1, True)
    assert json.loads(qa("ask", "snorkel A1c", "--model", model, "--json").stdout)["value"] == 8.9


def test_train_lists_what_it_still_gets_wrong(qa, corpus, tmp_path):
    line = json.loads(corpus.read_text().splitlines()[1])
    corpus.write_text(corpus.read_text() + json.dumps(line | {"answer": ["Observation/demo-1-observation-66"]}))
    said = qa("train", "--corpus", corpus, "--out", tmp_path / "model").stdout
    assert "It gets 3 of them right, and these wrong:" in said
    assert "line 4: What was her highest [A1c] in the past 2 years?" in " ".join(said.split())


def test_eval(qa, corpus, tmp_path):
    figures = json.loads(qa("eval", "--corpus", corpus, "--loo", "--json", "--report", tmp_path / "r.html").stdout)
    assert [figures["questions"], *(figures[key]["accuracy"] for key in ("parser", "normalizer", "end_to_end"))] == [
        3,
        2 / 3,
        1,
        2 / 3,
    ]
    assert figures["untrained"]["end_to_end"]["accuracy"] == 2 / 3
    assert figures["by_resource"]["Observation"]["questions"] == 2
    page = (tmp_path / "r.html").read_text()
    assert "What&#39;s her snorkel [A1c]" in page
    assert "<polyline" in page


def test_a_corpus_without_answers_has_only_parser_figures(qa, tmp_path):
    (file := tmp_path / "c.csv").write_text(
        "question,form\nHighest [sodium]?,max(lambda(concept))\nAny [fever]?,delta(lambda(concept))\n"
    )
    figures = json.loads(qa("eval", "--corpus", file, "--folds", 2, "--json").stdout)
    assert [figures[key]["accuracy"] for key in ("parser", "normalizer", "end_to_end")] == [1, None, None]


@pytest.mark.parametrize("arguments", [[], ["--loo", "--folds", 2], ["--loo", "--normalizer", "svm"]])
def test_wrong_call(qa, corpus, arguments):
    assert qa("eval", "--corpus", corpus, *arguments).exit_code == 2
