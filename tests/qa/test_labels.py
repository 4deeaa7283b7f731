"""What is learned from "no record", "cannot be answered" and corrected roles, and how each is scored."""

import pytest

from fhirqa import AnswerKind, Engine, open_data
from fhirqa.corpus.annotations import Annotation, Tag
from fhirqa.normalizer.models.trained import Settings
from fhirqa.qa.model import Model
from fhirqa.qa.training.evaluation import Method, evaluate
from fhirqa.qa.training.proposals import proposal
from fhirqa.qa.training.training import Trainer
from fhirqa.qa.training.tuning import as_marked
from fhirqa.records.demo import DEMO_NOW

DATA = open_data()


def labelled(question, answer_kind=None, form="", answer=(), **roles):
    """As the page would save it."""
    tags = tuple(Tag(at := question.index(word), at + len(word), role) for word, role in roles.items())
    own = {"patient": "demo-1", "asked_at": DEMO_NOW, "answer_kind": answer_kind or AnswerKind.RECORDS}
    typed = Annotation.from_brackets(question, form, corrected_roles=tags, answer=answer, **own)
    return proposal(typed, not (answer_kind or answer), DATA.chart("demo-1"), Engine()).annotation


def ask(model, question, patient="demo-1"):
    return Engine(model).ask(question, DATA.chart(patient), DEMO_NOW)


@pytest.fixture(scope="module")
def trainer():
    corpus = [
        labelled("What was her snorkel A1c?", snorkel="min"),
        labelled("Has she had a CBC?", AnswerKind.NO_RECORD),
        labelled("When did she wibble [gout]?", AnswerKind.NO_RECORD, "time(earliest(lambda(concept)))"),
        labelled("What was her last blood pressure?", AnswerKind.UNANSWERABLE),
        labelled("Kindly furnish her last weight", AnswerKind.UNANSWERABLE),
        labelled("What was her last LDL?", last="max"),
    ]
    return Trainer(corpus, DATA, Settings())


@pytest.fixture(scope="module")
def model(trainer, tmp_path_factory):
    trainer.model().save(folder := tmp_path_factory.mktemp("model"))
    return Model.load(folder)


def test_a_corrected_role_carries_over(model):
    assert ask(None, "her snorkel weight").value != ask(None, "her lowest weight").value
    assert ask(model, "her snorkel weight").value == ask(None, "her lowest weight").value


def test_one_correction_does_not_turn_a_common_word(model):
    assert ask(model, "last A1c in 2023").value == ask(None, "last A1c in 2023").value
    assert "last" not in model.lessons.phrases


def test_no_record_teaches_its_wording_and_rules_out_its_candidates(model):
    assert ask(None, "Has she had a CBC?").status == "ambiguous"
    assert ask(model, "Has she had a CBC?").value is False
    assert ask(model, "When did she wibble diabetes?").value.startswith("2019-03-19")


def test_a_refusal_reaches_other_concepts_only_in_rare_wording(model):
    assert ask(None, "Kindly furnish her last A1c").value == 6.7
    assert ask(model, "Kindly furnish her last A1c").status == "unsupported"
    assert ask(model, "What was his last blood pressure?", "demo-2").status == "unsupported"
    assert ask(model, "What was her last weight?").status == "answered"


def test_the_reader_is_tuned_on_each_label(trainer, model):
    corrected, _, _, refused, *_ = (str(as_marked(one, model.lessons)) for one in trainer.examples)
    assert "[snorkel|min]" in corrected and refused.startswith("other: ")


def test_each_label_is_scored_and_the_report_has_no_ids(trainer):
    tested = [
        labelled("What was her snorkel weight?", snorkel="min"),
        labelled("Does she have gout?"),
        labelled("Did she ever have a CBC?", AnswerKind.NO_RECORD),
        labelled("Should she stop metformin?", AnswerKind.UNANSWERABLE),
        labelled("What is her height?", AnswerKind.UNANSWERABLE),
        labelled("Her first A1c?", answer=("Observation/demo-1-observation-96",)),
    ]
    result = evaluate([one.annotation for one in trainer.examples], DATA, Method(test=tested), now=DEMO_NOW)
    figures, names = result.to_json(), ("no_record", "unanswerable", "corrected_roles")
    assert [figures[name]["accuracy"] for name in names] == [1, 0.5, 1]
    assert [figures["untrained"][name]["accuracy"] for name in names] == [0.5, 0.5, 0]
    assert [figures[name]["questions"] for name in ("parser", "end_to_end", "coverage")] == [4, 6, 4]
    page = result.to_html()
    assert "Demo Patient 1" in page and "6.7% on 2025-05-20" in page and "demo-1" not in page
