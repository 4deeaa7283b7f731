import json
import re
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from benchmarks import quehry
from fhirqa import DataError
from fhirqa.qa.model import STARTER_FOLDER, reader_base, starter_model
from fhirqa.qa.parsing.reading.decoding import markings
from fhirqa.qa.parsing.reading.network import Reader
from fhirqa.qa.parsing.roles import ROLES, Sort
from fhirqa.qa.training.reader.generator import Generator
from fhirqa.qa.training.reader.marked import MarkedQuestion, marked_questions
from fhirqa.qa.training.starter import questions_hash


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def test_the_marked_questions_are_many_and_use_every_role():
    questions = marked_questions()
    assert len({plain(one.text) for one in questions}) == len(questions) >= 8000
    assert {piece.role for one in questions for piece in one.pieces} == set(ROLES)
    assert {one.sort for one in questions} == set(Sort)


def test_none_is_in_a_set_that_measures(shared):
    public = {plain(one.text) for corpus in ("fhir", "icu") for one in quehry.questions(corpus)}
    for name in ("everyday.jsonl", "population.jsonl"):
        lines = (shared / "cases" / name).read_text(encoding="utf-8").splitlines()
        public |= {plain(json.loads(line)["question"]) for line in lines}
    assert [one.text for one in marked_questions() if plain(one.text) in public] == []


def test_the_shipped_model_is_of_these_questions_and_small():
    assert starter_model().corpus_hash == questions_hash(), "run `make model`"
    assert sum(one.stat().st_size for one in STARTER_FOLDER.iterdir()) < 5_000_000


@pytest.mark.parametrize("line", ["soon: [K|test]", "value: [K|potassium]", "value: [K|test today"])
def test_a_bad_line_is_named(line):
    with pytest.raises(DataError, match="not a marked question"):
        MarkedQuestion.parse(line)


def test_the_generator_is_seeded_and_keeps_the_marks():
    question = MarkedQuestion.parse("time: [When|when] was her [last|last] [potassium|test] [above 5|above]?")
    first, again, other = (
        list(map(Generator(marked_questions(), seed).varied, [question] * 200)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len(set(first)) > 100
    assert all({"when", "last", "test", "above"} <= {piece.role for piece in one.pieces} for one in first)
    assert all(MarkedQuestion.parse(str(one)).spans == one.spans for one in first if "[" not in one.text)


def test_adapters_that_torch_fitted_give_the_same_marks_without_it(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from fhirqa.qa.training.reader.adapters import Schedule, fit_adapters

    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path))
    lesson = MarkedQuestion.parse("value: [zorp|min] [sodium|test]")
    assert markings(starter_model().reader.read(lesson.text))[0].of("min") == []
    weights = fit_adapters([lesson] * 24 * 15, Schedule(24 * 15, 2e-3), reader_base(), starter_model().reader.arrays)
    for reader in (Reader(weights, reader_base()), Reader(weights, reader_base())):  # the second is from the cache
        marking = markings(reader.read(lesson.text))[0]
        assert [(one.text, one.role) for one in marking.marks] == [("zorp", "min"), ("sodium", "test")]


def test_it_reads_where_no_cache_can_be_written(tmp_path, monkeypatch):
    expected = starter_model().reader.read("last sodium").roles
    (tmp_path / "file").touch()
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "file"))
    assert np.allclose(
        Reader(starter_model().reader.weights, reader_base()).read("last sodium").roles, expected, atol=0.01
    )


def test_asking_imports_no_torch():
    code = (
        "import sys, fhirqa; fhirqa.Engine().ask('last a1c', fhirqa.open_data().chart('demo-1')); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in loaded
    assert {"torch", "sklearn", "transformers"}.isdisjoint(loaded)


def test_words_are_cut_where_the_question_has_them():
    for question in islice(marked_questions(), 0, None, 300):
        words = starter_model().reader.read(question.text).words
        assert "".join(question.text[one.start : one.end] for one in words) == "".join(question.text.split())
