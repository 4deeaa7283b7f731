import json
import re
from pathlib import Path

import pytest

from fhirqa import Dataset, Engine, UsageError, open_data

ROOT = Path(__file__).parents[2]
WARD = ROOT / "benchmarks" / "ward" / "chart.json"
WARD_NOW = "2024-11-20T12:00Z"
PAGE = (ROOT / "docs" / "questions.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\| (?!Question|---)(.+) \| (.+) \|$", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def ask():
    engine, chart = Engine(), open_data(WARD).chart()
    return lambda question: engine.ask(question, chart, WARD_NOW)


def shown(answer):
    def cell(value):
        return ("no", "yes")[value] if isinstance(value, bool) else value if isinstance(value, str) else f"{value:g}"

    if answer.status != "answered":
        return answer.status
    if answer.type == "list":
        return ", ".join(cell(item.value) for item in answer.value)
    return f"{cell(answer.value)} {answer.unit or ''}".strip()


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        *EXAMPLES,
        ("I can't remember when I was last discharged from the hospital. When was it?", "2024-05-24T15:30:00Z"),
        ("First admission: was the second hemoglobin below the first?", "yes"),
        ("When I was in the hospital the first time, what was my second hemoglobin?", "12.3 g/dL"),
        ("How many ICU stays did the initial hospitalization include?", "0"),
        ("What was the discharge time of the second hospital visit?", "2024-05-24T15:30:00Z"),
        ("What was the pt's creatinine on the 18th of this month?", "2.9 mg/dL"),
        ("What was the last creatinine in May of the current year?", "0.9 mg/dL"),
        ("What was the first creatinine starting on November 15, 2024?", "1.9 mg/dL"),
        ("Would you kindly add up all of my output yesterday?", "1325 mL"),
        ("I was wondering what grew in my last urine culture.", "Escherichia coli"),
        ("Was the sodium at 2024-11-18 04:20:00 lower than the one at 2024-11-17 04:10:00?", "no"),
        ("Has she had a diabetes workup?", "unsupported"),
        ("Was her diabetes evaluated?", "unsupported"),
        ("Did the heparin help?", "unsupported"),
        ("How old was her mother when she had the colectomy?", "unsupported"),
        ("How old was her doctor at the first admission?", "unsupported"),
        ("What is her doctor's gender?", "unsupported"),
        ("Does her doctor have diabetes?", "unsupported"),
        ("Is her nurse diabetic?", "unsupported"),
        ("What is the weight of her doctor?", "unsupported"),
        ("Did the doctor prescribe morphine?", "yes"),
        ("Was her age above 70 at her first admission?", "no"),
        ("How old was she when morphine was stopped?", "67 years"),
        ("What was the creatinine within 2 days after morphine was stopped?", "1.3 mg/dL"),
        ("What was the creatinine within 2 days after the first admission ended?", "not_found"),
        ("What was the creatinine while morphine was stopped?", "unsupported"),
        ("After morphine was stopped, what creatinines were measured within 24 hours?", "unsupported"),
        ("What was the creatinine after morphine was stopped?", "1.3 mg/dL"),
        ("What was her creatinine on the first day of May 2024?", "not_found"),
        ("What procedure was done immediately before the transfusion?", "Sigmoid colectomy"),
        ("How many days have passed since she was last discharged from hospital?", "179.854 days"),
        ("What is her average length of stay?", "7.2812 days"),
        ("At what age did she have the colectomy?", "67 years"),
        ("During the first admission, how old was she?", "66 years"),
        ("How many times has she been discharged home?", "unsupported"),
        ("Was the maximum creatinine greater in the last admission than in the first?", "yes"),
        ("When was my creatinine at its all-time high?", "2024-11-18T04:20:00Z"),
        ("Which procedure did she undergo next after being diagnosed with pleural effusion?", "Thoracentesis"),
        ("How many doses of ceftriaxone or azithromycin were administered?", "7"),
        ("hours since last meropenem dose", "7.75 hours"),
        ("LOS previous admission", "10.3056 days"),
        ("Where was she discharged to at the end of the first admission?", "Home"),
        ("Was she given meropenem in the same admission as the colectomy?", "no"),
        ("Was morphine given within a day of the colectomy?", "yes"),
        ("What was her creatinine within 99999999999 days after the colectomy?", "unsupported"),
        ("Was the last creatinine higher than the first one of the same admission?", "unsupported"),
        ("How old was she when the colectomy was done?", "67 years"),
        ("List all admissions", "Hospital admission, Hospital admission, Hospital admission"),
        ("Did she have a blood culture this year?", "yes"),
        ("Was the first creatinine this admission lower than the second?", "yes"),
        ("Is the creatinine higher this admission than last admission?", "yes"),
        ("Was she prescribed any nonsense?", "unsupported"),
    ],
)
def test_question(ask, question, expected):
    assert shown(answer := ask(question)) == expected, answer.text


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Have the doctors ever diagnosed me with anything?", "yes"),
        ("What is my final sodium minus my initial one this admission?", "5 mEq/L"),
        ("What was the length of stay in days of her first ICU stay?", "2.625 days"),
        ("After the colectomy, what hemoglobins were measured within 24 hours?", "6.8"),
        ("What was done for her during the first admission?", "Chest X-ray, Thoracentesis"),
        ("Relative to the first creatinine this admission, is the second one lower?", "no"),
        ("Comparing the last two creatinines, is the later one lower?", "yes"),
        ("Had the creatinine dropped on the final measurement relative to the one before it?", "yes"),
        ("When were my creatinines at their all-time high?", "2024-11-18T04:20:00Z"),
    ],
)
def test_wording_that_the_reader_is_unsure_of_is_right_or_declined(ask, question, expected):
    assert shown(answer := ask(question)) in (expected, "unsupported"), answer.text


@pytest.mark.parametrize(
    "thread",
    [
        [
            ("What was the last creatinine?", "1.8 mg/dL"),
            ("and before that?", "2.3 mg/dL"),
            ("when was that?", "2024-11-19T04:35:00Z"),
        ],
        [
            ("What was the last creatinine?", "1.8 mg/dL"),
            ("and before that?", "2.3 mg/dL"),
            ("and before that?", "2.9 mg/dL"),
        ],
        [("What was the last creatinine?", "1.8 mg/dL"), ("is that high?", "yes")],
        [("What was the last creatinine?", "1.8 mg/dL"), ("and the highest?", "2.9 mg/dL")],
        [("What was the last creatinine?", "1.8 mg/dL"), ("and in May?", "0.9 mg/dL")],
        [("lowest potassium this admission", "3.8 mEq/L"), ("what about sodium?", "128 mEq/L")],
        [("Is she on heparin?", "yes"), ("what about warfarin?", "no")],
        [("Is she on heparin?", "yes"), ("what dose?", "5000 units")],
        [("When was the creatinine highest?", "2024-11-18T04:20:00Z"), ("What was the last sodium?", "136 mEq/L")],
    ],
)
def test_a_follow_up_keeps_the_rest_of_the_last_question(thread):
    engine, chart, answer = Engine(), open_data(WARD).chart(), None
    for question, expected in thread:
        assert shown(answer := engine.ask(question, chart, WARD_NOW, follows=answer)) == expected, answer.text


@pytest.mark.parametrize("question", ["and before that?", "when was that?"])
def test_a_follow_up_with_nothing_to_follow_gets_no_answer(ask, question):
    assert ask(question).status == "unsupported"


def test_a_batch_line_follows_on_the_same_patient_and_time(tmp_path):
    lines = [
        {"id": 1, "question": "last A1c", "patient": "demo-1", "now": "2024-01-01"},
        {"id": "b", "question": "when was that?", "follows": True},
        {"question": "when was that?", "patient": "demo-1"},
        {"question": "and the first?", "follows": "yes"},
    ]
    (tmp_path / "batch.jsonl").write_text("\n".join(map(json.dumps, lines)))
    answers = [one.to_json() for one in Engine().ask_batch(tmp_path / "batch.jsonl", open_data())]
    assert [one["status"] for one in answers] == ["answered", "answered", "unsupported", "error"]
    assert (answers[1]["id"], answers[1]["question"]) == ("b", "when was that?")
    assert answers[1]["evidence"] == answers[0]["evidence"] and answers[1]["value"].startswith("2023")


@pytest.mark.parametrize(
    ("question", "says"),
    [
        ("ok to extubate today?", "advice"),
        ("What does a colonoscopy cost?", "not something that a patient's chart holds"),
        ("How many patients have diabetes?", "many patients"),
        ("Was the heparin held?", 'Not understood: "held"'),
        ("What was Mr. Okafor's last creatinine?", "is not its patient"),
    ],
)
def test_an_abstention_says_which_it_is(ask, question, says):
    answer = ask(question)
    assert (answer.status, says in answer.text) == ("unsupported", True), answer.text


def test_the_words_that_were_set_aside_are_shown(ask):
    spans = ask("My neighbour has gout and it worries me. What was my last sodium?").explanation.spans
    assert ["gout" in one.text for one in spans if one.role == "aside"] == [True]


def test_a_question_about_another_patient_is_refused(ask):
    with pytest.raises(UsageError, match="about patient 10000001"):
        ask("What was the last creatinine of patient 10000001?")


def chart_with(day, **patient):
    result = {"resourceType": "Observation", "id": "o", "subject": {"reference": "Patient/p"}}
    result |= {"code": {"text": "Sodium"}, "effectiveDateTime": day, "valueQuantity": {"value": 140}}
    return Dataset.from_resources([{"resourceType": "Patient", "id": "p", **patient}, result]).chart()


@pytest.mark.parametrize(("country", "status"), [("US", "answered"), ("GB", "unsupported")])
def test_only_a_us_chart_reads_dates_month_first(country, status):
    chart = chart_with("2024-05-06", address=[{"country": country}])
    answer = Engine().ask("What was the sodium on 05/06/2024?", chart, WARD_NOW)
    assert (answer.status, "6 May" in answer.text) == (status, True)


def test_a_chart_shifted_into_the_future_is_asked_as_of_its_end():
    answer = Engine().ask("What was the last sodium?", chart_with("2180-05-06"))
    assert (answer.value, "As of 2180-05-07" in answer.text) == (140, True)
