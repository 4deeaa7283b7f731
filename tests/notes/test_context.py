import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fhirqa.errors import DataError, UsageError
from fhirqa.notes.extraction import Extractor

CASES = list(map(json.loads, (Path(__file__).parents[1] / "cases" / "notes.jsonl").read_text("utf-8").splitlines()))
LETTERS = {"negated": "N", "historical": "H", "hypothetical": "I", "other_person": "O", "allergen": "A"}


def check(extractor, marked):
    """<fever|NH> is a span with the letters of its modifiers."""
    text, spans, expected = "", [], []
    for plain, span, letters in re.findall(r"([^<]*)(?:<([^|]*)\|(\w*)>)?", marked):
        text += plain + span
        if span:
            spans.append((len(text) - len(span), len(text)))
            expected.append(letters)
    assert ["".join(map(LETTERS.get, one.modifier_names)) for one in extractor.extract(text, spans)] == expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_tricky_cases(extractor, case):
    (mention,) = extractor.extract(case["text"], case["spans"])
    assert {key: mention.to_json()[key] for key in case["expect"]} == case["expect"]


@pytest.mark.parametrize(
    "marked",
    [
        "No <fever|N>. <Cough|> for a week.",
        "no <fever|N>\n<cough|>\n<rash|>",
        "The patient was seen today and on careful questioning denies <fever|N>,\n<chills|N> or any\n<COPD|N>.",
        "Seen without Dr. Smith finding <edema|N>.",
        "She doesn't have <asthma|N>, but has <eczema|>.",
        "No <rash|N>; <cough|> continues.",
        "<Pneumonia|I> cannot be ruled out.",
        "<Pneumonia|I> is not excluded.",
        "<Cough|> persists, <fever|N> has resolved.",
        "<Fever|N>, <chills|N> and <cough|N> were denied.",
        "<Pain|N>-free, with <nausea|>.",
        "Gram negative <sepsis|>.",
        "<Pain|> not relieved by <morphine|>.",
        "No cause for the <anemia|> was found.",
        "Denies:\n- <fever|N>\n- <cough|N>\n\nReports <nausea|>.",
        "Return if you have:\n1. <fever|I>\n2. <chest pain|I>\nPlan: <aspirin|>",
        "<Fever|N>: no, <Cough|>: yes",
        "<Headache|N>: No <Cough|>: Yes",
        "<Fever|N>? No\n<Cough|>? Yes",
        "<Fever|N>:\nNo\n<Cough|>:\nYes",
        "Denies <n/v|N>. +<cough|>",
        "Should <fever|I> develop, take <aspirin|>. He should take <aspirin|>.",
        "Had <pneumonia|H> in 2010.",
        "<Appendectomy|H> at the age of 12. <Stroke|H> in May 2010.",
        "<Back pain|> that began 3 years ago.",
        "Denies <tobacco|NH> or <fever|N>. No <alcohol withdrawal|N>.",
        "A man with no history of interest presented <anemia|>.",
        "<Fever|> without apparent source, <cough|> and <rash|>.",
        "<Fever|N>\tNo\n<Cough|>\tYes",
        "<Headache|N>: No\n<cough|> since Monday",
        "[ ] <fever|N> [x] <cough|> [ ] <rash|N>",
        "<Fever|N> (-), <cough|> (+)",
        "<Asthma|>: no <wheezing|N> today",
        "Abdomen not tender  Lungs: <wheezes|>",
        "PMH: <gout|H>, <asthma|H>.\nShe has a <rash|>.",
        "Past medical history\n1. <Gout|H>\n\n2. <Asthma|H>\n\nExam\n<Edema|>",
        "FAMILY HISTORY:\nMother: <diabetes|O>\n<Stroke|O>\nWORKING DIAGNOSIS: <gout|>",
        "SOCIAL HISTORY: Denies <alcohol|NH>. Uses <tobacco|>.",
        "HISTORY OF PRESENT ILLNESS: <cough|>",
        "Man with a history of <gout|H> who presents with <fever|>.",
        "No family history of <cancer|NHO>.",
        "<Diabetes|O> in her mother.",
        "Brought in by his wife with <confusion|>.",
        "His mother denies <fever|N>.",
        "No previous history of <stroke|NH>. Denies any prior history of <seizures|NH>. Negative history of <DVT|NH>.",
        "History of <asthma|H> and takes <albuterol|>. PMH: <gout|H>, on <allopurinol|>.",
        "Allergic to <penicillin|A> (<rash|>), so we gave <azithromycin|>.",
        "No <change in vision|N>. No change in her <asthma|>.",
        "She had <fever|> and was ruled out for <MI|N>.",
        "A woman with <COPD|H> who presents with <cough|>.",
        "No <fever|N>.,FINDINGS: ,<Cough|>",
        "<Hypertension|H>.",
        "<Cough|>.",
        "\x1b[31mNo <gout|N>\x1b[0m",
        "Pre-op diagnosis:  status post multiple <back surgeries|H>.",
        "Allergisch voor <penicilline|A>.",
        "Geen <koorts|N>, wel <hoesten|>.",
        "<Longembolie|N> is uitgesloten.",
        "<Pneumonie|I> is niet uitgesloten.",
        "Moeder heeft <diabetes|O>.",
        "Moeder vertelt dat hij <koorts|> heeft.",
        "Terugkomen bij <koorts|I>.",
        "Voorgeschiedenis:\n<astma|H>\nConclusie:\n<jicht|>",
        "<Hoofdpijn|N>: nee\n<Hoesten|>: ja",
        "Geen verandering van de <astma|>.",
        "Een 60 jaar oude man met <jicht|>.",
    ],
)
def test_modifiers(extractor, marked):
    check(extractor, marked)


def test_a_heading_is_no_mention(extractor):
    assert [one.sense.name for one in extractor.extract("Allergies: penicillin")] == ["penicillin"]


def test_a_negative_test_was_still_done_and_cues_are_named(extractor):
    found = extractor.extract("Blood cultures were negative. Denies fever.")
    assert [(one.sense.name, one.cues) for one in found] == [("blood culture", ()), ("fever", ("Denies",))]


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*"\n\r:.,?()-[] İ😀\t", "no", "fever", "PMH", "left", "A", "and", "(CKD)", "1"])),
    st.data(),
)
def test_any_text_and_span_is_read(extractor, pieces, data):
    text = "".join(pieces)
    assert all(0 <= one.start < one.end <= len(text) for one in extractor.extract(text))
    if text:
        start = data.draw(st.integers(0, len(text) - 1))
        span = start, data.draw(st.integers(start + 1, len(text)))
        assert [one[:2] for one in extractor.extract(text, [span])] == [span]


def rules(tmp_path, *items):
    (path := tmp_path / "rules.json").write_text(json.dumps({"context_rules": items}))
    return Extractor.load(rules=[path])


def test_medspacy_rules_take_the_place_of_ours(tmp_path):
    negation = {"category": "NEGATED_EXISTENCE", "direction": "FORWARD"}
    pattern = [{"LOWER": {"IN": ["hace", "hacía"]}, "OP": "?"}, {"IS_DIGIT": True}, {"LOWER": {"REGEX": "^años?$"}}]
    extractor = rules(
        tmp_path,
        negation | {"literal": "sin"},
        negation | {"literal": "apenas", "max_scope": 1},
        negation | {"literal": "sin cambios", "direction": "PSEUDO"},
        negation | {"literal": "pero", "direction": "TERMINATE"},
        {"literal": "años", "category": "HISTORICAL", "direction": "BACKWARD", "pattern": pattern},
        {"literal": "madre", "category": "FAMILY", "pattern": "(ma|pa)dre"},
    )
    check(extractor, "Sin <fiebre|N> pero con <tos|>. Sin cambios del <asma|>. Apenas <tos|N> y <gota|>. No <fever|>.")
    check(extractor, "<Gota|H> hace 3 años. <Asma|O> del padre.")


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"literal": "no"}, "rule 1: it has no 'category'"),
        ("no", "rule 1: it should be a JSON object"),
        ({"literal": "no", "category": "FAMILY", "max_scope": "far"}, "rule 1: max_scope should be a valid integer"),
        ({"literal": "no", "category": "LOUD"}, "'LOUD' is none of"),
        ({"literal": "no", "category": "FAMILY", "direction": "UP"}, "'UP' is none of"),
        ({"literal": "no", "category": "FAMILY", "pattern": [{"POS": "NOUN"}]}, "POS is not supported"),
        ({"literal": "no", "category": "FAMILY", "pattern": "("}, "rule 1: missing"),
    ],
)
def test_a_bad_rule_is_named(tmp_path, item, cause):
    with pytest.raises(DataError, match=cause):
        rules(tmp_path, item)


def test_the_published_dutch_rules_load(shared):
    extractor = Extractor.load(
        language="nl", rules=[shared / "data/notes/dutch-context-rules/context_rules_Dutch.json"]
    )
    check(extractor, "Hij heeft geen <koorts|N>. Hij heeft <jicht|>.")


def test_a_language_without_rules_is_refused():
    with pytest.raises(UsageError, match="--rules"):
        Extractor.load(language="es")
