import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fhirqa import DataError, Engine, Status, UsageError
from fhirqa.qa.model import starter_model
from fhirqa.qa.parsing.reading.evidence import named_patient
from fhirqa.qa.training.reader.marked import marked_questions

NOW = "2024-06-15T12:00:00Z"


@pytest.mark.parametrize(
    ("patient", "question", "value"),
    [
        (1, "What was her highest A1c in the past 2 years?", 7.7),
        (1, "whats my hemoglobn a1c", 6.7),
        (1, "How much does she weigh?", 83.1),
        (1, "How high has her systolic blood pressure gone?", 152),
        (1, "Were all her A1c values below 8?", False),
        (1, "Has her potassium always been above 3?", True),
        (1, "Is she on Glucophage?", True),
        (1, "Is she on a statin?", True),
        (1, "Is she on lisinopril?", False),
        (1, "Was she taking lisinopril in 2019?", False),
        (1, "Did she stop metformin?", False),
        (1, "When was lisinopril stopped?", "2018-02-20"),
        (1, "Why was lisinopril started?", "Essential hypertension"),
        (1, "Why was lisinopril stopped?", "Cough"),
        (1, "How often does she take metformin?", "by mouth twice daily"),
        (1, "How long did it take for the pneumonia to resolve?", 22),
        (1, "Does she have type 1 diabetes?", False),
        (1, "Does she have a family history of cancer?", True),
        (1, "Does she have cancer?", False),
        (1, "A1c over 8 ever?", True),
        (1, "How many of her last 3 A1c values were above 8?", 0),
        (1, "Is she female?", True),
        (1, "Is the patient male?", False),
        (1, "How old was she on 2020-03-07?", 58),
        (1, "How old is she?", 64),
        (1, "DOB", "1961-03-08"),
        (3, "How much furosemide did he get in total?", 320),
        (4, "Is she pregnant?", False),
    ],
)
def test_value(ask, patient, question, value):
    answer = ask(question, patient)
    found = answer.value[:10] if answer.type == "time" else answer.value
    assert (answer.status, found, type(found) is bool) == (Status.ANSWERED, value, type(value) is bool), answer.text


@pytest.mark.parametrize(
    ("patient", "question", "names"),
    [
        (1, "What medications is she taking?", {"Empagliflozin", "Metformin", "Losartan", "Atorvastatin"}),
        (1, "current meds", {"Empagliflozin", "Metformin", "Losartan", "Atorvastatin"}),
        (1, "What is she taking for diabetes?", {"Empagliflozin", "Metformin"}),
        (1, "What was she prescribed in 2023?", {"Empagliflozin"}),
        (2, "What is he allergic to?", {"Peanut"}),
    ],
)
def test_a_class_gives_all_its_members(ask, patient, question, names):
    answer = ask(question, patient)
    assert {item.label.split()[0] for item in answer.value} == names
    assert all(name in answer.text for name in names)


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("Is she due for a colonoscopy?", "due"),
        ("Should she stop metformin?", "advice"),
        ("What was her A1c last summer?", "summer"),
        ("What was her A1c on 03/04/2023?", "4 March or 3 April"),
        ("What was her last QZX?", ""),
        ("Does she need a colonoscopy?", ""),
        ("Can she take amoxicillin?", "Can"),
        ("What was her zenithal A1c?", ""),
        ("How many patients have diabetes?", "patients"),
        ("Did metformin work?", "work"),
        ("Was the lisinopril held?", "held"),
        ("Was a colonoscopy considered?", "considered"),
        ("Was the colonoscopy necessary?", "necessary"),
        ("Was her diabetes managed?", "managed"),
        ("Was she screened for diabetes?", "screened"),
        ("Has she been tested for penicillin allergy?", "tested"),
        ("Was the penicillin allergy confirmed?", "confirmed"),
        ("Was she told about her cholesterol?", "told"),
        ("Did her baby have diabetes?", ""),
        ("Did she have a colonoscopy again?", "again"),
        ("When did her hypertension come back?", "come back"),
        ("What was her weight at diagnosis?", ""),
        ("Did I forget my lisinopril?", "forget"),
        ("Do I need a colonoscopy?", ""),
        ("Did the atorvastatin go through?", "go through"),
        ("What does atorvastatin do?", ""),
        ("Did anything stand out on the mammogram?", "stand out"),
        ("How much weight can she carry?", ""),
        ("How much weight does she need to lose?", "advice"),
        ("How long did her A1c stay under 7?", "How long"),
    ],
)
def test_what_is_not_understood_is_never_dropped(ask, question, named):
    answer = ask(question)
    assert (answer.status, answer.value) == (Status.UNSUPPORTED, None)
    assert named in answer.text


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("Can you tell me if she has diabetes?", True),
        ("Does anyone know whether she has diabetes?", True),
        ("Has she required metformin?", True),
        ("What did her last A1c come back as?", 6.7),
        ("I forget, what was my last A1c?", 6.7),
        ("Does my child have diabetes?", True),
        ("Is she allergic to anything other than penicillin?", False),
        ("Is she allergic to anything other than latex?", True),
    ],
)
def test_a_word_is_passed_over_where_it_is_not_the_point(ask, question, value):
    assert ask(question).value == value


@pytest.mark.parametrize(
    "question",
    [
        "Is her metformin extended-release?",
        "Has she had a diabetes flare?",
        "Where was her A1c sent?",
        "Her baby has diabetes?",
    ],
)
def test_a_record_does_not_say_more_than_it_holds(ask, question):
    assert not ask(question).value


@pytest.mark.parametrize("name", ["Sj\u00f6gren", "Sjo\u0308gren", "Sjogren"])
def test_accents_however_they_are_typed(chart_of, name):
    chart = chart_of(("Condition", "Sj\u00f6gren syndrome", {}))
    assert Engine().ask(f"Has she had {name} syndrome?", chart).value is True


@pytest.mark.parametrize("values", [(140, 130), (130, 140), (140.0, 130.0)])
def test_the_spread_is_never_negative(chart_of, values):
    results = (
        ("Observation", "Sodium", {"valueQuantity": {"value": value}, "effectiveDateTime": f"202{year}"})
        for year, value in enumerate(values)
    )
    question = "What is the difference between the highest and the lowest sodium?"
    assert Engine().ask(question, chart_of(*results)).value == 10


def test_a_test_named_blood_is_no_blood_culture(chart_of):
    chart = chart_of(("Observation", "Blood", {"valueString": "NEG"}))
    assert Engine().ask("Has she had a blood culture test?", chart).value is not True


@pytest.mark.parametrize(
    ("done", "measured", "status", "value"),
    [
        ("2020-01-01T08:00:00Z", "2020-01-02T09:00:00+02:00", Status.ANSWERED, True),
        ("2020-01-01T08:00:00Z", "2020-01-02T09:00:00Z", Status.ANSWERED, False),
        ("2020-01-01", "2020-01-02T09:00:00Z", Status.AMBIGUOUS, None),
        ("2020-01-01", "2020-01-03T09:00:00Z", Status.ANSWERED, False),
    ],
)
def test_a_window_counts_from_its_landmark(chart_of, done, measured, status, value):
    chart = chart_of(
        ("Procedure", "Colonoscopy", {"performedDateTime": done}),
        ("Observation", "Sodium", {"valueQuantity": {"value": 140}, "effectiveDateTime": measured}),
    )
    answer = Engine().ask("Was sodium measured within 24 hours after the colonoscopy?", chart)
    assert (answer.status, answer.value) == (status, value)


def test_two_things_are_not_one_name(chart_of):
    chart = chart_of(("Condition", "Blood in urine", {}))
    assert Engine().ask("Has she had blood or urine cultures?", chart).value is not True


def test_silence_is_not_absence(ask):
    answers = [ask(question) for question in ("Has she had a stroke?", "How many strokes?", "When was her stroke?")]
    assert [(one.status, one.value) for one in answers] == [("answered", False), ("answered", 0), ("not_found", None)]
    assert all(one.text.startswith("No record of") for one in answers)


@pytest.mark.parametrize(
    ("record", "question", "status", "value"),
    [
        (("Condition", "Zoster without complications", {}), "Has she had shingles?", "answered", True),
        (("MedicationRequest", "Sodium Chloride 0.9% Injection", {}), "Did she get normal saline?", "answered", True),
        (("MedicationRequest", "Insulin", {}), "Was my son given insulin?", "answered", True),
        (("MedicationRequest", "Insulin", {}), "Was her son given insulin?", "unsupported", None),
        (
            ("Immunization", "Td (adult)", {"occurrenceDateTime": "2020"}),
            "When was her last tetanus?",
            "answered",
            "2020",
        ),
        (
            ("Device", "", {"type": {"text": "Cardiac pacemaker"}, "patient": {"reference": "Patient/p"}}),
            "Was a pacemaker placed?",
            "answered",
            True,
        ),
        (("Condition", "Malignant neoplasm of breast", {}), "Does she have left breast cancer?", "ambiguous", None),
        (("Procedure", "Transfusion", {"reasonCode": [{"text": "Anemia"}]}), "Has she had anemia?", "ambiguous", None),
        (("Procedure", "Hepatitis C antibody test", {}), "Does she have hepatitis C?", "answered", False),
        (
            ("Procedure", "Tetanus vaccination", {"performedDateTime": "2020"}),
            "When was her tetanus shot?",
            "answered",
            "2020",
        ),
        (("Procedure", "Referral for echocardiography", {}), "How many echos has she had?", "answered", 0),
        (("Immunization", "COVID-19 vaccine", {}), "Did she get a COVID booster?", "ambiguous", None),
        (("Observation", "Triglycerides", {"valueInteger": 90}), "What was her last lipid panel?", "ambiguous", None),
        (("MedicationRequest", "Albumin 25%", {}), "Has she had a blood transfusion?", "answered", False),
        (("AllergyIntolerance", "Latex", {}), "Does she have any drug allergies?", "answered", False),
        (("Procedure", "Hepatitis C antibody test", {}), "Has she been tested for hep C?", "answered", True),
        (("Observation", "MCV", {"valueInteger": 85}), "MCV?", "answered", 85),
        (
            ("Procedure", "Insertion of IUD", {"performedDateTime": "2020"}),
            "When was the IUD removed?",
            "not_found",
            None,
        ),
        (
            ("Observation", "Smoking status", {"valueString": "Never smoker"}),
            "Is she a smoker, as recorded?",
            "answered",
            False,
        ),
        (("Observation", "Cause of Death", {"valueString": "Stroke"}), "Why did she die?", "answered", "Stroke"),
        (("CarePlan", "Routine antenatal care", {}), "How many prenatal visits has she had?", "answered", 0),
        (
            ("Observation", "Urine culture", {"valueString": "No growth"}),
            "Has she had a genetic test?",
            "unsupported",
            None,
        ),
        (("AllergyIntolerance", "Penicillin", {}), "Does she have any drug allergies?", "answered", True),
        (("AllergyIntolerance", "Codeine", {}), "Is she allergic to any medications?", "answered", True),
        (("Condition", "Sinusitis", {}), "Has she had viral sinusitis?", "ambiguous", None),
        (("Condition", "Gout", {"verificationStatus": "provisional"}), "Does she have gout?", "ambiguous", None),
        (("Condition", "Gout", {}), "Did she have gout in 2020?", "ambiguous", None),
        (("CarePlan", "Fracture care", {}), "Has she had a fracture?", "answered", False),
        (("Immunization", "Hep B, adult", {}), "Has she had hepatitis B?", "answered", False),
        (("MedicationRequest", "Losartan potassium 50 MG", {}), "Was she prescribed potassium?", "answered", False),
        (("MedicationRequest", "Aspirin", {"status": "active"}), "Is she taking anything for gout?", "ambiguous", None),
    ],
)
def test_one_record(chart_of, record, question, status, value):
    answer = Engine().ask(question, chart_of(record), NOW)
    assert (answer.status, answer.value) == (status, value), answer.text


@pytest.mark.parametrize("question", ["", "  ", "a1c " * 200])
def test_question_out_of_bounds(ask, question):
    with pytest.raises(UsageError, match="the question is"):
        ask(question)


_WORDS = (
    sorted({piece.text for one in marked_questions()[::10] for piece in one.pieces})
    + ["a1c", "metformin", "pneumonia", "in 2020", "above 7", "10 mg", "weight"] * 80
)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(_WORDS) | st.text(max_size=4), min_size=1, max_size=7))
def test_any_words_get_a_status_and_exact_offsets(ask, parts):
    question = " ".join([*parts, "?"])
    assume(not named_patient(question))  # to name another patient is an error
    answer = ask(question)
    assert (answer.value is not None) == (answer.status is Status.ANSWERED)
    assert all(question[span.start : span.end] == span.text != "" for span in answer.explanation.spans)


def test_model_folder(tmp_path):
    starter_model().save(tmp_path)
    assert type(starter_model()).load(tmp_path).ranker == starter_model().ranker
    file = tmp_path / "model.json"
    file.write_text(file.read_text().replace('"epochs": 50', '"epochs": "many"'))
    with pytest.raises(DataError, match=r"damaged: settings\.epochs should be a valid integer"):
        Engine(tmp_path)
    file.write_text(file.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(DataError, match="format 99"):
        Engine(tmp_path)
    file.write_text("[]")
    with pytest.raises(DataError, match="damaged"):
        Engine(tmp_path)
