import json
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fhirqa import DataError, Engine, UsageError, open_data
from fhirqa.corpus.annotations import Annotation
from fhirqa.grammar.syntax import parse
from fhirqa.normalizer.models.trained import Settings
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.shapes import shape_of
from fhirqa.qa.training import evaluation
from fhirqa.qa.training.annotating import shape_in
from fhirqa.qa.training.evaluation import Method, evaluate
from fhirqa.qa.training.judging import judged
from fhirqa.qa.training.results import wilson
from fhirqa.qa.training.training import Trainer, train
from fhirqa.records.demo import DEMO_NOW

DATA = open_data()


def annotated(bracketed, simple_form, same_as, patient="demo-1", **others):
    """Its answer is that of a question that the starter model knows."""
    answer = Engine().ask(same_as, DATA.chart(patient), DEMO_NOW).evidence
    return Annotation.from_brackets(bracketed, simple_form, patient=patient, answer=answer, asked_at=DEMO_NOW, **others)


PLAIN = [
    annotated("What is her [weight]?", "latest(lambda(concept))", "last weight"),
    annotated(
        "How many [flu shots] since 2020?", "count(lambda(concept ^ time_within))", "How many flu shots since 2020?"
    ),
    annotated(
        "When did his [asthma] start?", "time(earliest(lambda(concept)))", "When did his asthma start?", "demo-2"
    ),
    annotated("Is he on [warfarin]?", "delta(lambda(concept))", "Is he on warfarin?", "demo-3"),
]
JARGON = annotated("What was her snorkel [glyco marker]?", "max(lambda(concept))", "highest A1c")


def ask(model, question, patient="demo-1"):
    return Engine(model).ask(question, DATA.chart(patient), DEMO_NOW)


@pytest.mark.parametrize(
    "settings",
    [Settings(), Settings("cnn", epochs=30), Settings("rnn", pretrained=True, epochs=30)],
    ids=lambda one: one.normalizer,
)
def test_a_saved_model_knows_the_sites_words_and_is_still_guarded(settings, tmp_path):
    mislabelled = annotated(
        "When was her [hyperthyroidism] found?",
        "time(latest(lambda(concept)))",
        "When was her hypothyroidism found?",
        "demo-4",
    )
    trained = train([*PLAIN, JARGON, mislabelled], DATA, settings)
    trained.save(tmp_path)
    loaded = Model.load(tmp_path)
    assert ask(None, JARGON.question).value is None
    assert ask(loaded, JARGON.question).value == 8.9
    assert ask(loaded, "snorkel weight").value == ask(None, "highest weight").value
    assert ask(loaded, "Does she have hyperthyroidism?", "demo-4").value is False
    assert ask(loaded, "Has she had a thoracoscopic sympathectomy?").value is not True
    phrases = ["glyco markers", "body wieght", "flu jab"]
    assert np.allclose(
        loaded.terms.normalizer.probabilities(phrases), trained.terms.normalizer.probabilities(phrases), atol=1e-5
    )
    assert loaded.terms.normalizer.best(phrases[:1]) == ["loinc|4548-4"]
    saved = json.loads((tmp_path / "model.json").read_bytes())
    assert (saved["format_version"], len(saved["corpus_hash"]), saved["settings"]["normalizer"]) == (
        2,
        64,
        settings.normalizer,
    )
    assert (loaded.lessons, saved["reader"]) == (trained.lessons, None)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".lock", ".npz"]


def result(answer):
    return answer.status, answer.type, answer.value, answer.evidence


UNRELATED = [
    "last lipid screening",
    "When was her last lipid panel?",
    "What is her weight?",
    "What was her first glucose?",
    "highest A1c in 2020",
    "When was her diabetes diagnosed?",
    "What medications is she on?",
    "Does she have any allergies?",
    "How many A1c results since 2020?",
]
LESSONS = {
    "best is lowest": (
        [("What was her best [A1c]?", "min(lambda(concept))", "lowest A1c")],
        {"best weight in 2020": "lowest weight in 2020", "When was her best LDL?": "When was her lowest LDL?"},
    ),
    "best is highest": (
        [("What was her best [HDL]?", "max(lambda(concept))", "highest HDL")],
        {"her best weight": "her highest weight"},
    ),
    "baseline is the earliest": (
        [("What is her baseline [A1c]?", "earliest(lambda(concept))", "first A1c")],
        {"baseline weight": "first weight"},
    ),
    "baseline is the mean": (
        [("What is her baseline [A1c]?", "mean(lambda(concept))", "mean A1c")],
        {"baseline weight": "mean weight"},
    ),
    "a phrase": (
        [("What was her rock bottom [A1c]?", "min(lambda(concept))", "lowest A1c")],
        {"rock bottom weight since 2020": "lowest weight since 2020"},
    ),
    "a name": (
        [("What is her [three-month sugar]?", "latest(lambda(concept))", "last A1c")],
        {"highest three-month sugar": "highest A1c", "How many three-month sugars in 2020?": "How many A1c in 2020?"},
    ),
    "a name that looks like none": (
        [("What is her [report card]?", "latest(lambda(concept))", "last A1c")],
        {"When was her first report card?": "When was her first A1c?", "lowest report card": "lowest A1c"},
    ),
    "a known name for something else": (
        [("What is her [sugar]?", "latest(lambda(concept))", "last A1c")] * 2,
        {"highest sugar": "highest A1c"},
    ),
    "another sort": (
        [("Where are we with her [A1c]?", "time(latest(lambda(concept)))", "When was her last A1c?")],
        {"Where are we with her flu shot?": "When was her last flu shot?"},
    ),
    "what sounds like advice": (
        [("Should I worry about her [A1c]?", "trend(lambda(concept))", "A1c trend")],
        {"Should I worry about her weight?": "weight trend"},
    ),
    "two names": (
        [("[LDL] on the last lipid panel", "latest(lambda(concept))", "last LDL")],
        {"HDL on the last lipid panel": "last HDL"},
    ),
    "two names in one span": ([("[LDL on the last lipid panel]", "latest(lambda(concept))", "last LDL")], {}),
}


@pytest.mark.parametrize(("taught", "carried_over"), LESSONS.values(), ids=LESSONS)
def test_what_is_taught_wins_carries_over_and_changes_nothing_else(taught, carried_over, tmp_path):
    corpus = [annotated(*one) for one in taught]
    train(corpus, DATA).save(tmp_path)
    model = Model.load(tmp_path)
    pairs = {corpus[0].question: taught[0][2], **carried_over, **{one: one for one in UNRELATED}}
    assert {one: result(ask(model, one)) for one in pairs} == {one: result(ask(None, pairs[one])) for one in pairs}


def test_a_taught_name_is_not_read_by_the_rules_where_the_chart_lacks_it(chart_of):
    model = train([annotated("What is her [sugar]?", "latest(lambda(concept))", "last A1c")] * 2, DATA)
    glucose, a1c = (
        ("Observation", name, {"valueQuantity": {"value": value}, "effectiveDateTime": "2024-01-01"})
        for name, value in (("Glucose", 99), ("HbA1c", 7))
    )
    assert Engine(model).ask("last sugar", chart_of(glucose), DEMO_NOW).status == "ambiguous"
    assert Engine(model).ask("last sugar", chart_of(glucose, a1c), DEMO_NOW).value == 7


def test_a_denial_is_never_taught_away():
    corpus = [annotated("Is she not on [metformin]?", "delta(lambda(concept))", "Is she on metformin?")] * 3
    question = "Is she not on warfarin?"
    assert result(ask(train(corpus, DATA), question)) == result(ask(None, question))


def test_a_sites_habit_reaches_like_wording_and_no_other():
    wordings = ["When was [{}] checked?", "When was her [{}] done?", "When was [{}] measured?", "When was [{}] taken?"]
    corpus = [
        annotated(wording.format(test), "time(earliest(lambda(concept)))", f"When was the first {test}?")
        for wording in wordings
        for test in ("A1c", "weight")
    ]
    model = train(corpus, DATA)
    assert result(ask(model, "When was her LDL tested?")) == result(ask(None, "When was her first LDL?"))
    for question in ("When was her last LDL checked?", "Could you look up the date of the LDL for me please?"):
        assert result(ask(model, question)) == result(ask(None, question))


def test_a_tuned_reader_is_saved_and_needs_no_torch(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("fhirqa.qa.training.tuning._FEWEST", 96)
    train([*PLAIN[:1], JARGON], DATA, Settings(tune_reader=True)).save(tmp_path)
    assert len(list(tmp_path.glob("reader-*.npz"))) == 1
    script = f"""import sys, fhirqa
answer = fhirqa.Engine(sys.argv[1]).ask({JARGON.question!r}, fhirqa.open_data().chart("demo-1"), {DEMO_NOW!r})
print(answer.value, "torch" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "8.9 False\n"
    train(PLAIN, DATA).save(tmp_path)
    assert not list(tmp_path.glob("reader-*.npz"))


@pytest.mark.parametrize("name", ["hybrid", "frames"])
def test_a_model_of_format_1_answers_its_corpus_as_it_did(name, tmp_path):
    """Each archive has a corpus, the model that the last release made of it, and that release's answers."""
    with tarfile.open(Path(__file__).parent / "format_1" / f"{name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    Model.load(tmp_path / "model").save(tmp_path / "saved again")
    expected = [json.loads(line) for line in (tmp_path / "answers.jsonl").read_text().splitlines()]
    for model in (Model.load(tmp_path / folder) for folder in ("model", "saved again")):
        answers = [(one, ask(model, one["question"], one["patient"]).to_json()) for one in expected]
        assert [{key: given.get(key, one[key]) for key in one} for one, given in answers] == expected


@pytest.mark.parametrize(
    ("form", "simple", "in_paper"),
    [
        ("is_open(latest(A))", "is_open(latest(lambda(concept)))", "delta(lambda(concept))"),
        ("time(ending(latest(A)))", "time(ending(latest(lambda(concept))))", "time(latest(lambda(concept)))"),
        ("count(union(A, A))", "count(union(lambda(concept), lambda(concept)))", "count(lambda(concept))"),
        ("both(delta(A), negation(delta(A)))", "both(delta(lambda(concept)), negation(delta(lambda(concept))))", ""),
        (
            "time_between(latest(A), latest(A), days)",
            "time_between(latest(lambda(concept)), latest(lambda(concept)))",
            "",
        ),
        ("max(periods(A, day, sum))", "max(periods(lambda(concept)))", "max(lambda(concept))"),
        ("latest(A ^ after(x, max(A ^ is_high(x))))", "latest(lambda(concept ^ after))", "latest(lambda(concept))"),
        (
            "count(λx.among(x, last(A, 3)) ^ is_high(x))",
            "count(last(lambda(concept ^ among ^ is_high)))",
            "count(lambda(concept ^ is_high))",
        ),
        (
            "count(A ^ either(is_high(x), is_low(x)))",
            "count(lambda(concept ^ either(is_high, is_low)))",
            "count(lambda(concept ^ is_high ^ is_low))",
        ),
    ],
)
def test_the_shapes_of_nested_forms(form, simple, in_paper):
    shape = shape_of(parse(form.replace("A", "λx.has_concept(x, 'a')")))
    assert (str(shape), str(shape.in_paper)) == (simple, in_paper or simple)
    assert shape_in(Annotation("?", simple)) == shape


def test_the_right_record_with_the_wrong_value_is_wrong():
    stopped = annotated(
        "When was [lisinopril] started?", "end_time(latest(lambda(concept)))", "When was lisinopril started?"
    )
    trainer = Trainer([stopped], DATA, Settings())
    judgement = judged(trainer.examples[0], trainer.untrained, DATA, parse_now(DEMO_NOW))
    assert (judgement.answer.value[:4], "2018" in judgement.expected, judgement.is_right) == ("2017", True, False)
    assert judged(trainer.examples[0], trainer.model(), DATA, parse_now(DEMO_NOW)).is_right


def test_the_seed_decides_the_network():
    first, again, other = (
        train(PLAIN, DATA, Settings("cnn", epochs=1, seed=seed)).terms.normalizer.arrays["output.weight"]
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_what_only_the_held_out_question_could_teach_is_not_known():
    alone, with_a_twin = (evaluate([*PLAIN, *[JARGON] * copies], DATA).outcomes[len(PLAIN)] for copies in (1, 2))
    assert (alone.is_parsed, alone.is_unseen, alone.is_right) == (False, True, False)
    assert (with_a_twin.is_parsed, with_a_twin.is_unseen, with_a_twin.is_right) == (True, False, True)


def test_a_folds_model_is_the_one_trained_without_its_question(monkeypatch):
    framed = [
        replace(one, form=f"delta(λx.has_concept(x, C0000001, {frame}))")
        for one, frame in zip(PLAIN, ["pmh", "status"] * 2, strict=True)
    ]
    corpus, models = [*framed, JARGON], {}
    judge = evaluation._outcome

    def recording(example, trainer, model, *rest):
        models.setdefault(example.annotation.question, model)
        return judge(example, trainer, model, *rest)

    monkeypatch.setattr(evaluation, "_outcome", recording)
    evaluate(corpus, DATA)
    for held_out in corpus:
        trainer = Trainer([one for one in corpus if one is not held_out], DATA, Settings())
        clean, used = trainer.fit(trainer.examples), models[held_out.question]
        assert (used.lessons, used.terms.pairs) == (clean.lessons, clean.terms.pairs)
        assert np.allclose(*(one.terms.normalizer.probabilities([held_out.phrase]) for one in (used, clean)), atol=1e-5)


def test_by_patient_keeps_a_patients_questions_together():
    result = evaluate([*PLAIN, JARGON, JARGON], DATA, Method(by_patient=True))
    assert (result.method, result.outcomes[-1].is_parsed) == ("leave-one-out by patient", False)


def test_a_wrong_answer_counts_against_precision():
    wrong = replace(PLAIN[0], answer=JARGON.answer)
    figures = evaluate(PLAIN, DATA, Method(test=[PLAIN[0], wrong, JARGON])).to_json()["end_to_end"]
    assert [figures[key] for key in ("accuracy", "precision", "coverage")] == [1 / 3, 1 / 2, 2 / 3]


def test_a_site_whose_questions_mean_this_visit():
    def about(drug, frame, wording):
        return Annotation.from_brackets(wording.format(drug), "", form=f"count(λx.has_concept(x, C0000001, {frame}))")

    corpus = [
        about(drug, "visit", "How many doses of [{}] did he get?") for drug in ("heparin", "insulin", "morphine") * 9
    ]
    model = train([*corpus, about("heparin", "history", "Has he ever been on [{}]?")], None)
    question = "How many doses of furosemide did he get?"
    assert ", visit)" in ask(model, question, "demo-3").logical_form
    assert ", visit)" not in ask(model, "Was he ever given furosemide?", "demo-3").logical_form
    assert "Since the last admission" in ask(model, question, "demo-3").text


@pytest.mark.parametrize("folds", [0, 1, 5])
def test_folds_out_of_range(folds):
    with pytest.raises(UsageError, match="folds must"):
        evaluate(PLAIN, DATA, Method(folds))


def test_damaged_arrays_are_refused(tmp_path):
    train(PLAIN, DATA).save(tmp_path)
    next(tmp_path.glob("*.npz")).write_bytes(b"junk")
    with pytest.raises(DataError, match="damaged"):
        Engine(tmp_path)


def test_wilson_interval():
    assert wilson(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
