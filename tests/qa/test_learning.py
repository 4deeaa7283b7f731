import json
from dataclasses import replace

import numpy as np
import pytest

from fhirqa import DataError, Engine, UsageError, open_data
from fhirqa.corpus.annotations import Annotation
from fhirqa.normalizer.models.trained import Settings
from fhirqa.qa.model import Model
from fhirqa.qa.training import evaluation
from fhirqa.qa.training.evaluation import Method, evaluate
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
JARGON = annotated("What was her zenithal [glyco marker]?", "max(lambda(concept))", "highest A1c")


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
    assert ask(loaded, "zenithal weight").value == ask(None, "highest weight").value
    assert ask(loaded, "Does she have hyperthyroidism?", "demo-4").value is False
    assert ask(loaded, "Has she had a thoracoscopic sympathectomy?").value is not True
    phrases = ["glyco markers", "body wieght", "flu jab"]
    assert np.allclose(
        loaded.terms.normalizer.probabilities(phrases), trained.terms.normalizer.probabilities(phrases), atol=1e-5
    )
    assert loaded.terms.normalizer.best(phrases[:1]) == ["loinc|4548-4"]
    saved = json.loads((tmp_path / "model.json").read_bytes())
    assert (saved["format_version"], len(saved["corpus_hash"]), saved["settings"]["normalizer"]) == (
        1,
        64,
        settings.normalizer,
    )
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".lock", ".npz"]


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
    monkeypatch.setattr(
        evaluation,
        "_outcome",
        lambda one, trainer, model, *rest: (
            models.update({one.annotation.question: model}) or judge(one, trainer, model, *rest)
        ),
    )
    evaluate(corpus, DATA)
    for held_out in corpus:
        trainer = Trainer([one for one in corpus if one is not held_out], DATA, Settings())
        clean, used = trainer.fit(trainer.examples), models[held_out.question]
        assert (used.lexicon, used.likeness, used.terms.pairs) == (clean.lexicon, clean.likeness, clean.terms.pairs)
        assert used.ranker == pytest.approx(clean.ranker, abs=0.002)
        assert used.frames == {frame: pytest.approx(weights, abs=0.002) for frame, weights in clean.frames.items()}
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
