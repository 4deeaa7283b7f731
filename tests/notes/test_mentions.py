"""What the default vocabulary finds in notes as they are written. Model-labelled."""

import json
import logging
import re
from pathlib import Path

import pytest

from fhirqa.normalizer.vocabulary import loading
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.notes.extraction import Extractor
from fhirqa.notes.rules import HISTORICAL

CASES = list(map(json.loads, (Path(__file__).parents[1] / "cases" / "mentions.jsonl").read_text("utf-8").splitlines()))
SIGNS = {"negated": "-", "historical": "<", "hypothetical": "?", "other_person": "@", "allergen": "!"}
DOMAINS = dict(zip(Domain, "CDMPOV", strict=True))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_whether_a_sentence_states_a_thing(extractor, case):
    start = case["text"].rindex(case["about"])
    stated = [
        one
        for one in extractor.extract(case["text"])
        if one.start < start + len(case["about"]) and start < one.end and not one.modifiers & ~HISTORICAL
    ]
    assert any(one.sense.domain == case["domain"] for one in stated) == case["stated"]


# Every mention is marked with its domain (V is a device), and with the SIGNS of its modifiers.
NOTES = {
    "headings": [
        "Neck: supple. Neck is supple.",
        "# Allergies\nNo Known [Allergies|C-].\n\n# Medications\n[Aspirin|D]",
        "Surgical History\n[Appendectomy|P<]\nAllergies\n[Codeine|D!] - [nausea|C]\n[Latex|O!]\nAssessment\n[Gout|C]",
        "ALLERGIES: [NKDA|O-] MEDICATIONS: [warfarin|D], [potassium|D] PMH: [gout|C<]",
        "**Allergies:** [Sulfa|D!]\nPMH - [asthma|C<]",
        "FAMILY HISTORY\n\n[Melanoma|C@].\n\n[Heart disease|C@].\n\nOTHER MATTERS\n\n[Cough|C].",
        "PMH:\n- [Allergies|C<]\n- [Gout|C<]",
    ],
    "vaccines and tests": [
        "Immunizations: [influenza|D], [tetanus|D], [hepatitis B|D].",
        "She got her [flu|D] and [pneumonia shots|D]. Last [tetanus|D] was long ago.",
        "Vaccinated against [shingles|D], but had [mumps|C].",
        "[HIV|C?], [hepatitis B|C?] and [syphilis serologies|M] were sent. [Pertussis PCR|M] was done.",
        "Beck [Depression Inventory|M] 12. He works at the cancer center as an x-ray technician.",
    ],
    "allergens": [
        "Allergies: [peanuts|O!], [latex|O!] ([rash|C]), [bee stings|O!] and [sulfa|D!].",
        "He has a cat, and eats eggs and peanuts.",
        "[Penicillin|D!] gives her [hives|C]. [Statin|D!] intolerance.",
        "Takes [Zyrtec|D] for [allergies|C]. [Allergic|C] to [codeine|D!] but takes [tramadol|D].",
    ],
    "everyday words": [
        "The storm flooded the road. She plays a part in the club, and lifts weights.",
        "We will see him in the fall. She had a [fall|C]. He [fell|C] on ice, and fell asleep.",
        "The weather is cold. He caught a [cold|C]. Discharge home.",
        "Mr. Eugene Walker uses a [walker|V]. Follow up with PCP.",
        "[Tylenol|D] did not relieve the [pain|C]. She has a [blood pressure monitor|V].",
    ],
    "examination and symptoms": [
        "[Nontender|C-]. [Afebrile|C-]. No [murmurs|C-], [gallops|C-], or [rubs|C-].",
        "No [rebound|C-] or [guarding|C-]. [CVA tenderness|C] on the right.",
        "Small [effusion|C], [crepitus|C] and [limited range of motion|C]. No [masses|C-].",
        "Denies [CP|C-], [SOB|C-], [n|C-]/[v|C-]/[d|C-], [weight gain|C-] or [loss|C-].",
        "She is [lightheaded|C], with [body aches|C] and [congestion|C]. Denies issues with the [migraines|C].",
        "[Shoulder pain|C], likely [rotator cuff tendinopathy|C?]. [Pneumonia|C?] vs [bronchitis|C?].",
        "[U/A|M] and [H and H|M] were normal.",
        "The patient was seen today and on careful questioning reports some [chest\r\npain|C].",
    ],
    "habits": [
        "Quit [smoking|C<] at age 20. [Former smoker|C<]. He no longer [smokes|C<].",
        "Never [smoker|C-<]. [Nonsmoker|C-<]. She does not currently [smoke|C-].",
        "Trying to quit [smoking|C]. Advised to stop [smoking|C].",
        "[Smoked|C<] for 30 years. Quit in 2005. [Drinks|O] socially. Quit [smoking|C<] in 2005.",
        "Denies [tobacco|O-<], [EtOH|O-<], or [drugs|C-<]. Smokes [marijuana|D].",
        "[Tobacco use|O-<]: Never [smoker|C-<]\n[Alcohol|O]: Socially.",
        "Has 2 [beers|O] a week. Drinks plenty of water. Prepped with alcohol. Ice pack daily.",
    ],
    "drugs and operations": [
        "She stopped [warfarin|D<]. [Aspirin|D<] was discontinued. She is not on [insulin|D-].",
        "No [cough|C-] on [lisinopril|D]. No [fracture|C-] on [x-ray|P].",
        "Uses [Icy Hot|D], [DayQuil|D], [turmeric|D] and [Pepto|D]. Takes [aspirin|D] and [vitamin D|D].",
        "Her [gallbladder|P<] was removed in 2010. She had [back surgery|P]. s/p [CCY|P<].",
    ],
    "plans": [
        "We will continue [metformin|D] and order an [A1c|M?]. We will start [lisinopril|D].",
        "If not better, we will start [prednisone|D?].",
        "I have recommended an [MRI|P?]. She is due for a [mammogram|P?]. [Lipid panel|M?] ordered.",
        "[CT|P] was ordered, which showed a [fracture|C]. I discussed the [x-ray|P] results with her.",
        "PLAN\n\n[MRI of the knee|P?].\nHer [x-ray|P] showed a [fracture|C].\nContinue [ibuprofen|D].",
        "## Plan\nThe following procedures were conducted:\n- [colonoscopy|P]",
    ],
}


@pytest.mark.parametrize("marked", [one for notes in NOTES.values() for one in notes])
def test_notes_as_they_are_written(extractor, marked):
    shown = text = re.sub(r"\[([^|]*)\|[^\]]*\]", r"\1", marked)
    for one in reversed(extractor.extract(text)):
        signs = DOMAINS[one.sense.domain] + "".join(map(SIGNS.get, one.modifier_names))
        shown = f"{shown[: one.start]}[{text[one.start : one.end]}|{signs}]{shown[one.end :]}"
    assert shown == marked


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("He is a type 1 diabetic.", "type 1 diabetes"),
        ("He is a type II diabetic.", "type 2 diabetes"),
        ("He is diabetic.", "diabetes"),
        ("She was vaccinated for COVID-19.", "COVID-19 vaccine"),
        ("CVA tenderness.", "costovertebral angle tenderness"),
    ],
)
def test_which_concept(extractor, text, name):
    assert [one.sense.name for one in extractor.extract(text)] == [name]


@pytest.mark.parametrize(
    ("text", "relatives"),
    [
        ("Mom had diabetes and dad had a stroke.", [("mother",), ("father",)]),
        (
            "Gout in her father and breast cancer in her mother and maternal aunt.",
            [("father",), ("mother", "maternal aunt")],
        ),
        ("Diabetes (father), asthma - sister.", [("father",), ("sister",)]),
        ("FAMILY HISTORY:\nPaternal uncle: gout\nAsthma", [("paternal uncle",), ()]),
        ("She is a mother of two with asthma.", [()]),
    ],
)
def test_whose_it_is(extractor, text, relatives):
    assert [one.relatives for one in extractor.extract(text)] == relatives


def test_a_plan_is_told_from_a_suspicion(extractor):
    found = extractor.extract("We will order an MRI to rule out a fracture. If it is normal, get a bone scan.")
    assert [(one.modifier_names, one.is_planned) for one in found] == [
        (["hypothetical"], True),
        (["hypothetical"], False),
        (["hypothetical"], False),
    ]


def test_a_users_word_is_not_read_as_an_everyday_one(tmp_path):
    (vocab := tmp_path / "v.csv").write_text("system,code,term\nward,7,PCP\n")
    assert [one.sense.code for one in Extractor.load(extend_vocab=[vocab]).extract("Saw her PCP.")] == ["7"]


def test_only_the_first_compilation_is_announced(cache, monkeypatch, caplog):
    monkeypatch.setattr(loading, "default_senses", lambda: [Sense("s", "1", Domain.CONDITION, ("gout",))])
    with caplog.at_level(logging.INFO, "fhirqa.normalizer"):
        loading.load_default()
        loading.load_default()
    assert [message.partition(".")[0] for message in caplog.messages] == ["Compiling the default vocabulary"]
