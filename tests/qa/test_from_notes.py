import base64
import json

import pytest

from benchmarks.servers import Loopback
from fhirqa import Dataset, Engine, Status, TableOptions, UsageError, ask_table, load_store, note_derivations, open_data
from fhirqa.qa.from_notes import index, keeping

NOW = "2024-06-01"


@pytest.fixture(scope="module")
def engine():
    return Engine()


def document(text, date="2024-05-20", patient="p", content_type="text/plain"):
    attachment = {"contentType": content_type, "data": base64.b64encode(text.encode()).decode()}
    return {
        "resourceType": "DocumentReference",
        "id": f"{patient}-{date}",
        "status": "current",
        "date": f"{date}T10:00:00Z",
        "subject": {"reference": f"Patient/{patient}"},
        "content": [{"attachment": attachment}],
    }


def coded(kind, name, patient="p", **elements):
    key = "medicationCodeableConcept" if kind == "MedicationRequest" else "code"
    own = {"resourceType": kind, "id": f"{patient}-coded", "subject": {"reference": f"Patient/{patient}"}}
    return own | {key: {"text": name}} | elements


def chart(*resources):
    own = [document(one) if isinstance(one, str) else one for one in resources]
    return Dataset.from_resources([{"resourceType": "Patient", "id": "p", "gender": "female"}, *own]).chart()


# A note, then the questions that it answers with a yes (+) and those that it must not (-).
CASES = """
History of MI in 2015. Reports dyspnea on stairs.
+ Has she ever had a heart attack?
+ Is she short of breath?
+ Did she have a heart attack in 2015?
- Did she have a heart attack in 2024?
- Has she had a stroke?

Takes Lipitor 20 mg. Stopped lisinopril because of cough. Allergic to amoxicillin.
+ Is she on a statin?
+ Has she ever taken lisinopril?
+ Was lisinopril stopped?
+ Is she allergic to amoxicillin?
+ Is she on a statin but not lisinopril?
- Is she on lisinopril?
- Is she on an ACE inhibitor?
- Is she on amoxicillin?
- Is she allergic to atorvastatin?

She can take ibuprofen. We will try gabapentin. I advised her to use Flonase. Recommend weight loss.
- Is she on ibuprofen?
- Has she ever taken gabapentin?
- Is she on Flonase?
- Has she had weight loss?

We went over her options, namely: 1. Lumpectomy. 2. Simple mastectomy. She had a breast biopsy in May.
- Has she had a mastectomy?
+ Has she had a breast biopsy?

I quizzed her on the features of narcolepsy. Further tests for lupus can wait. Headache, questionably migraine.
- Does she have narcolepsy?
- Does she have lupus?
- Does she have migraine?

She is to be admitted Friday for splenectomy. A pressure dressing was applied. The pressure dressing was discontinued.
- Has she had a splenectomy?
- Does she still have a pressure dressing?

Admitted with pneumonia. She had diarrhea two days before admission. Got heparin. Discharged home on Eliquis.
+ Was she admitted with pneumonia?
+ Did she have diarrhea before admission?
+ Was she sent home on apixaban?
- Was she sent home on heparin?
- Was she admitted with diarrhea?

HOSPITAL COURSE: She underwent bronchoscopy. She has a history of appendectomy. Lasix was stopped at discharge.
+ Did she get a bronchoscopy this admission?
- Did she get an appendectomy this admission?
- Was she sent home on Lasix?

She has autism and gets fever blisters. She was started on Keppra and an EEG was requested.
+ Is she autistic?
+ Does she get cold sores?
+ Is she on Keppra?

We switched her from furosemide to torsemide.
+ Is she on a diuretic?
- Is she on Lasix?

She quit smoking at age 20. Drinks a glass of wine most nights.
+ Has she ever smoked?
+ Does she drink alcohol?
- Does she smoke?

Her husband smokes. She drinks plenty of water.
- Does she smoke?
- Does she drink alcohol?

She is trying to quit smoking.
+ Does she use tobacco?

Left knee pain and swelling. Back pain and numbness in the legs. Right ankle bruising.
+ Does she have left knee swelling?
+ Does she have leg numbness?
- Does she have right knee swelling?
- Does she have leg pain?
- Does she have ankle swelling?

Examination of the right wrist: Full motion. Mild edema. No ecchymosis.
+ Does she have right wrist swelling?
- Does she have left wrist swelling?
- Does she have wrist bruising?

Mother had breast cancer and father has diabetes. Her wife has asthma.
+ Is there a family history of breast cancer?
+ Does her father have diabetes?
- Does her mother have diabetes?
- Does she have diabetes?
- Is there a family history of asthma?

Cough, likely pneumonia. We will order a chest x-ray. If it worsens we may start prednisone. Return if fever develops.
+ Does she have a cough?
+ Was a chest x-ray ordered?
- Does she have pneumonia?
- Has she had a chest x-ray?
- Is she on prednisone?
- Has she had a fever?

Got her shingles vaccine. Depression screening was done. Pulmonary edema on the film. Iron deficiency. Lower leg rash.
+ Has she had the shingles vaccine?
- Has she had shingles?
- Does she have depression?
- Is she taking iron?
- Does she have leg edema?

Had shingles last year. History of pneumonia, asthma and type 2 diabetes. The rash has resolved.
+ Does she have asthma?
+ Has she had pneumonia?
+ Has she had a rash?
- Has she had the shingles vaccine?
- Does she have pneumonia?
- Does she have type 1 diabetes?
- Does she have a rash?

HEAD: Pupils react to light. Lungs are clear. She quit smoking.
- Is she dizzy?
- Has she ever had substance abuse?

He has a 30 pack-year history. In the past he has been on penicillin.
+ Has he ever smoked?
+ Has he ever taken antibiotics?
- Does he smoke?
- Is he on antibiotics?

She is a smoker. Has difficulty urinating and pain on ambulation. Oxygen saturation 98%. We will refer her to urology.
+ Does it hurt to walk?
- Is she a former smoker?
- Is she retaining urine?
- Is she on supplemental oxygen?
- Has she seen urology?
- Should she see urology?

She is scheduled for a right knee replacement. Status post cholecystectomy.
+ Has she had her gallbladder removed?
- Has she had a knee replacement?

I explained the complications of leaving it untreated, including ulcers and gangrene. Her symptoms also include itching.
+ Does she have itching?
- Does she have gangrene?

She has taught online since COVID began. It felt like a stroke, she says. It feels like a cramp.
+ Does she have cramps?
- Has she had COVID?
- Has she had a stroke?

Other causes of her cough would be asthma, reflux and sinusitis. History of non-Hodgkin lymphoma.
+ Does she have a cough?
+ Has she had lymphoma?
+ Has she had non-Hodgkin lymphoma?
- Does she have sinusitis?
- Has she had Hodgkin lymphoma?

Biopsy showed non-small cell lung cancer.
+ Does she have lung cancer?
- Does she have small cell lung cancer?

She bumped her right elbow. The pain is in her left elbow. Sprain, left ankle.
+ Does her left elbow hurt?
+ L ankle sprain?
- Does her right elbow hurt?
- Does she have a right ankle sprain?

The MRI showed a cyst. Repeat MRI in a year. She elected to have excision of the cyst.
+ Has she had an MRI?
- Has the repeat MRI been performed?
- Has the cyst been excised?

Reports dysuria and otalgia. Has gastritis and a folate deficiency. Takes digoxin. History of fibroids.
+ Does it hurt when she pees?
+ Does she have an earache?
+ Is her stomach inflamed?
+ Is her folate low?
+ Is she on a cardiac glycoside?
+ Does she have fibroids?
- Is her pancreas inflamed?
- Is her folate high?
"""


@pytest.mark.parametrize("case", CASES.strip().split("\n\n"), ids=lambda case: case[:30])
def test_only_what_a_note_affirms_is_a_yes(engine, case):
    note, *lines = case.splitlines()
    own = chart(note)
    assert [f"{'+' if engine.ask(one[2:], own, NOW).value is True else '-'} {one[2:]}" for one in lines] == lines


def test_a_yes_quotes_and_cites(engine):
    own = chart("Seen today. Reports trouble sleeping since May. Denies fever.")
    answer = engine.ask("Does she have insomnia?", own, NOW)
    assert answer.text == (
        'Yes: "insomnia" is not coded, but a note of 2024-05-20 says: "Reports trouble sleeping since May" '
        "(DocumentReference/p-2024-05-20)."
    )
    assert (answer.source, answer.evidence) == ("notes", ("DocumentReference/p-2024-05-20",))
    assert json.loads(own.resource(answer.evidence[0]))["id"] == "p-2024-05-20"
    denial = engine.ask("Does she have a fever?", own, NOW)
    assert (denial.value, denial.source, denial.is_from_silence) == (False, "notes", False)
    assert "denies it" in denial.text


def test_a_later_note_outweighs_an_earlier(engine):
    own = chart(document("Takes warfarin. Has a cough.", "2024-01-10"), "Warfarin was discontinued. Denies cough.")
    stopped = engine.ask("Is she on warfarin?", own, NOW)
    assert stopped.value is False
    assert stopped.evidence == ("DocumentReference/p-2024-05-20", "DocumentReference/p-2024-01-10")
    assert engine.ask("Is she on warfarin?", own, "2024-02-01").value is True
    assert engine.ask("Does she have a cough?", own, NOW).value is False
    assert engine.ask("Has she ever had a cough?", own, NOW).value is True


def test_an_old_note_does_not_tell_of_the_present(engine):
    own = chart(document("Takes naproxen. Has a fever and gout.", "2017-01-10"), "Annual visit.")
    assert engine.ask("Is she on naproxen?", own, NOW).status is Status.AMBIGUOUS
    assert engine.ask("Does she have a fever?", own, NOW).value is False
    assert engine.ask("Does she have gout?", own, NOW).value is True


def test_where_note_and_codes_disagree_both_are_said(engine):
    order = coded("MedicationRequest", "metformin 500 mg", status="active", intent="order", authoredOn="2023-01-01")
    answer = engine.ask("Is she on metformin?", chart(order, "She stopped taking metformin in March."), NOW)
    assert (answer.value, answer.source, answer.evidence) == (True, "codes", ("MedicationRequest/p-coded",))
    assert 'But a note of 2024-05-20 says that it is over: "She stopped' in answer.text
    answer = engine.ask("Is she on metformin?", chart(order | {"status": "stopped"}, "She takes metformin."), NOW)
    assert answer.value is False and 'But a note of 2024-05-20 says: "She takes' in answer.text
    assert "note" not in engine.ask("Is she on metformin?", chart(order, "No fever. Takes metformin."), NOW).text


@pytest.mark.parametrize(
    ("began", "denied_on", "silent_on", "disagrees"),
    [
        ("2020-03-01", ["2021-05-05"], ["2019-01-01"], True),
        ("2020-03-01", ["2021-05-05", "2022-05-05"], ["2019-01-01"], True),
        ("2020-03-01", ["2019-01-01"], [], False),
        ("2020-03-01", ["2020-03-01"], [], False),
        ("2020", ["2020-03-01"], [], False),
        (None, ["2021-05-05"], [], False),
        ("2020-03-01", ["2019-01-01", "2021-05-05"], ["2022-05-05"], False),  # it was carried forward
        ("2020-03-01", ["2021-05-05", "2022-05-05"], [], False),  # every note has it
    ],
)
def test_no_known_allergies_disagrees_only_as_later_news(engine, began, denied_on, silent_on, disagrees):
    allergy = coded("AllergyIntolerance", "Penicillin", clinicalStatus={"coding": [{"code": "active"}]})
    allergy["patient"] = allergy.pop("subject")
    notes = [document("Feels well.\n\n# Allergies\nNo Known Allergies.", date) for date in denied_on]
    notes += [document("Feels well.", date) for date in silent_on]
    own = chart(allergy | ({"onsetDateTime": began} if began else {}), *notes)
    for question in ("Is she allergic to penicillin?", "Does she have any allergies?"):
        answer = engine.ask(question, own, NOW)
        assert (answer.value, answer.source, "No Known Allergies" in answer.text) == (True, "codes", disagrees)


@pytest.mark.parametrize("question", ["How many seizures has she had?", "Has her A1c ever been over 8?"])
def test_what_a_note_cannot_settle_is_only_pointed_to(engine, question):
    answer = engine.ask(question, chart("Had two seizures. A1c was 9."), NOW)
    assert not answer.value and answer.source == "codes"
    assert "A note of 2024-05-20 mentions it" in answer.text


def test_the_passages_are_listed_newest_first(engine):
    own = chart(document("Chest pain on stairs.", "2023-03-01"), "Denies chest pain. Mother has asthma.")
    answer = engine.ask("What do the notes say about chest pain?", own, NOW)
    assert [(one.value, one.time[:10], one.label) for one in answer.value] == [
        ("Denies chest pain", "2024-05-20", "denied"),
        ("Chest pain on stairs", "2023-03-01", "affirmed"),
    ]
    assert engine.ask("What do the notes say about gout?", own, NOW).status is Status.NOT_FOUND
    asked = [engine.ask(f"Do the notes mention {one}?", own, NOW).value for one in ("chest pain", "gout", "asthma")]
    assert asked == [True, False, None]


def test_a_kind_of_which_nothing_is_coded_is_listed(engine):
    own = chart("Takes aspirin and Zoloft. Stopped ibuprofen. Allergies: penicillin.")
    assert [one.value for one in engine.ask("What medications is she on?", own, NOW).value] == ["aspirin", "Zoloft"]
    assert [one.value for one in engine.ask("What is she allergic to?", own, NOW).value] == ["penicillin"]
    assert "denies it" in engine.ask("Is she allergic to sulfa?", chart("NKDA."), NOW).text


def test_notes_that_could_not_be_read_are_named(engine):
    answer = engine.ask("Does she have gout?", chart(document("%PDF-1.4", content_type="application/pdf")), NOW)
    assert answer.value is False and "Notes that could not be read" in answer.text and "pdf" in answer.text.lower()


def test_documents_that_a_server_refuses_spoil_no_answer(engine):
    with Loopback([{"resourceType": "Patient", "id": "p"}, coded("Condition", "Gout")]) as server:
        server.spoil = lambda request, _: (403, {}) if request.path == "DocumentReference" else None
        own = open_data(server.url).chart("p")
        assert engine.ask("Has she had gout?", own, NOW).value is True
        answer = engine.ask("Has she had asthma?", own, NOW)
    assert answer.value is False and "Notes that could not be read" in answer.text and "HTTP 403" in answer.text


def test_a_comment_on_a_result_is_not_about_the_patient(engine):
    glucose = coded("Observation", "Glucose", status="final", note=[{"text": "Over 125: diabetes."}])
    assert engine.ask("Does she have diabetes?", chart(glucose), NOW).value is False
    gout = coded("Condition", "Gout", note=[{"text": "She also has psoriasis."}])
    assert engine.ask("Does she have psoriasis?", chart(gout), NOW).evidence == ("Condition/p-coded",)


def test_a_list_of_coded_names_adds_nothing(engine):
    plan = coded("Procedure", "Diabetes teaching", status="completed", performedDateTime="2024-05-20")
    assert engine.ask("Does she have diabetes?", chart(plan, "Today:\n- diabetes teaching\n"), NOW).value is False


def test_without_notes_only_the_codes_answer():
    engine, own = Engine(notes=False), chart("She has gout.")
    assert engine.ask("Does she have gout?", own, NOW).text == "No record of active gout."
    assert engine.ask("What do the notes say about gout?", own, NOW).status is Status.UNSUPPORTED


EVERYONE = [
    *({"resourceType": "Patient", "id": one} for one in "abcde"),
    coded("Condition", "Gout", "a", clinicalStatus={"coding": [{"code": "active"}]}),
    document("Has gout. Takes Zocor. Left knee swelling.", patient="b"),
    document("Denies gout. Right knee swelling.", patient="c"),
    document("Father has gout. Allergic to simvastatin.", patient="d"),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    (folder / "all.ndjson").write_text("\n".join(map(json.dumps, EVERYONE)))
    load_store(folder / "all.ndjson", out=folder / "store.duckdb", derivations=note_derivations(), jobs=1)
    return folder / "store.duckdb"


@pytest.mark.parametrize(
    ("of_all", "of_one", "members"),
    [
        ("Which patients have gout?", "Does she have gout?", "ab"),
        ("Which patients are not on a statin?", "Is she not on a statin?", "acde"),
        ("Which patients have left knee swelling?", "Does she have left knee swelling?", "b"),
        ("Which patients have a family history of gout?", "Is there a family history of gout?", "d"),
    ],
)
def test_a_cohort_is_those_for_whom_the_answer_is_yes(engine, store, of_all, of_one, members):
    for data in (Dataset.from_resources(EVERYONE), open_data(store)):
        assert "".join(one.value for one in engine.ask(of_all, data, NOW).value) == members
        assert "".join(one for one in "abcde" if engine.ask(of_one, data.chart(one), NOW).value is True) == members


def test_a_cohort_says_who_rests_on_a_note(engine):
    data = Dataset.from_resources(EVERYONE)
    answer = engine.ask("Which patients have gout?", data, NOW).to_json()
    assert (answer["source"], answer["evidence"]) == ("notes", ["Condition/a-coded", "DocumentReference/b-2024-05-20"])
    assert [one["source"] for one in answer["population"]["patients"]] == ["codes", "notes"]
    assert [one.value for one in Engine(notes=False).ask("Which patients have gout?", data, NOW).value] == ["a"]


def test_a_store_keeps_the_mentions_until_the_rules_change(engine, store, monkeypatch):
    extracted, real = [], index.Extractor.extract
    monkeypatch.setattr(index.Extractor, "extract", lambda *given: extracted.append(given[2:]) or real(*given))
    assert len(engine.ask("Which patients are on a statin?", open_data(store), NOW).value) == 1
    assert () not in extracted
    for module in (index, keeping):
        monkeypatch.setattr(module, "stamp", lambda _: "of another release")
    assert len(engine.ask("Which patients are on a statin?", open_data(store), NOW).value) == 1
    assert extracted.count(()) == 3


def test_a_table_has_the_source_beside_the_answer():
    data, question = Dataset.from_resources(EVERYONE), "Does she have gout?"
    columns = ask_table([question], data, options=TableOptions(now=NOW)).columns()
    assert columns[question] == [True, True, False, False, False]
    assert columns[f"{question} source"] == ["codes", "notes", "notes", "codes", "codes"]
    assert columns[f"{question} status"] == ["answered"] * 3 + ["no record"] * 2
    columns = ask_table([question], data, options=TableOptions(now=NOW, notes=False)).columns()
    assert columns[question] == [True, False, False, False, False] and f"{question} source" not in columns


def test_a_table_takes_a_name_that_only_notes_have():
    data, question = Dataset.from_resources(EVERYONE), "Does she have a wobbly left knee?"
    with pytest.raises(UsageError, match="wobbly"):
        ask_table([question], data, options=TableOptions(now=NOW))
    data = Dataset.from_resources([*EVERYONE, document("Her left knee is wobbly.", patient="e")])
    assert ask_table([question], data, options=TableOptions(now=NOW)).columns()[question] == [None] * 4 + [True]
