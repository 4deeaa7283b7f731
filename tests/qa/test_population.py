import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.servers import Loopback
from fhirqa import Dataset, Engine, FormError, UsageError, load_store, open_data
from fhirqa.qa.parsing.composition.ages import age_limits

NOW = "2024-06-15T12:00:00Z"


def patient(name, gender, born, died=None):
    own = {"resourceType": "Patient", "id": name, "gender": gender, "birthDate": born}
    return own | ({"deceasedDateTime": died} if died else {})


def condition(name, day="2015-01-01", status="active"):
    return "Condition", {"code": {"text": name}, "onsetDateTime": day, "clinicalStatus": {"coding": [{"code": status}]}}


def result(name, value, unit, day):
    quantity = {"value": value, "unit": unit}
    return "Observation", {
        "code": {"text": name},
        "status": "final",
        "valueQuantity": quantity,
        "effectiveDateTime": day,
    }


def a1c(value, day):
    return result("Hemoglobin A1c", value, "%", day)


def drug(name, day="2020-01-01", status="active"):
    return "MedicationRequest", {"medicationCodeableConcept": {"text": name}, "status": status, "authoredOn": day}


def stay(start, end, to="home"):
    own = {"class": {"code": "IMP"}, "status": "finished", "period": {"start": start, "end": end}}
    return "Encounter", own | {"hospitalization": {"dischargeDisposition": {"text": to}}}


def visit_for(reason):
    period = {"start": "2022-02-02", "end": "2022-02-02"}
    return "Encounter", {
        "class": {"code": "AMB"},
        "status": "finished",
        "period": period,
        "reasonCode": [{"text": reason}],
    }


DIABETES, METFORMIN = condition("Type 2 diabetes mellitus"), drug("Metformin 500 MG Oral Tablet")
CLINIC = [
    (
        patient("ann", "female", "1950-01-01"),
        DIABETES,
        METFORMIN,
        drug("Atorvastatin 20 MG"),
        a1c(7, "2022-01-01"),
        a1c(9, "2024-03-01"),
        result("Body weight", 220.462, "lb", "2024-01-01"),
    ),
    (
        patient("bob", "male", "1970-01-01"),
        DIABETES,
        drug("Metformin 1000 MG"),
        a1c(10, "2021-01-01"),
        a1c(6, "2022-01-01"),
        result("Body weight", 80, "kg", "2024-01-01"),
        stay("2020-01-01", "2020-01-03"),
        stay("2021-01-01", "2021-01-11"),
    ),
    (
        patient("cy", "male", "1940-01-01", "2023-01-01"),
        DIABETES,
        condition("Stroke", "2019-05-01"),
        drug("Warfarin 5 MG", "2019-05-10", "stopped"),
        a1c(8.5, "2022-06-01"),
        stay("2019-05-01", "2019-05-04", "Hospice"),
    ),
    (patient("di", "female", "2012-01-01"), condition("Asthma"), result("Body weight", 30, "kg", "2024-01-01")),
    (
        patient("eve", "female", "1980-01-01"),
        condition("Hypertension"),
        condition("Stroke", "2021-01-01", "resolved"),
        drug("Warfarin 2 MG", "2018-01-01"),
        visit_for("Asthma"),
    ),
    (patient("fay", "female", "2030-01-01"),),
]


def resources():
    for person, *records in CLINIC:
        yield person
        for number, (kind, elements) in enumerate(records):
            subject = {"reference": f"Patient/{person['id']}"}
            yield {"resourceType": kind, "id": f"{person['id']}-{number}", "subject": subject} | elements


@pytest.fixture(scope="module")
def engine():
    return Engine()


@pytest.fixture(scope="module")
def clinic():
    return Dataset.from_resources(resources())


@pytest.fixture(scope="module")
def ask(engine, clinic):
    return lambda question, **options: engine.ask(question, clinic, NOW, **options)


def plain(answer):
    assert answer.status == "answered", answer.text
    if answer.type == "patients":
        return {one.value for one in answer.value}
    if answer.type == "list":
        return (
            [one.value for one in answer.value] if answer.plan.top else {one.label: one.value for one in answer.value}
        )
    return answer.value


ANSWERS = {
    "Which patients have diabetes and a last A1c over 8?": {"ann", "cy"},
    "Which living patients have ever had an A1c above 9?": {"bob"},
    "Diabetics who are not on a statin": {"bob", "cy"},
    "Which women have had a stroke or hypertension?": {"eve"},
    "Living diabetics with no A1c in the last 12 months": {"bob"},
    "Which living patients aged 40 to 60 are there?": {"bob", "eve"},
    "Who was prescribed warfarin within 30 days after a stroke?": {"cy"},
    "Who had at least 2 admissions?": {"bob"},
    "Which patients were discharged to hospice?": {"cy"},
    "Which patients were 70 or older at their first admission?": {"cy"},
    "Patients with a stroke": {"cy", "eve"},
    "Which patients have a stroke diagnosis?": {"cy", "eve"},
    "Which patients have an active stroke?": {"cy"},
    "Which patients have at least one A1c result?": {"ann", "bob", "cy"},
    "Whose latest A1c is at least 1.5 above their first A1c?": {"ann"},
    "Who was prescribed warfarin on the day of a stroke or within the following 14 days?": {"cy"},
    "Has anyone had a stroke? Give me their names.": {"cy", "eve"},
    "Which patients have had diabetes, including type 2 diabetes?": {"ann", "bob", "cy"},
    "Which patients with diabetes, type 2 diabetes included, are men?": {"bob", "cy"},
    "Which patients have had leukemia?": set(),
    "Who has the highest A1c?": {"bob"},
    "How many patients are there?": 5,
    "How many children do we have?": 1,
    "How many patients have diabetes, excluding the deceased?": 2,
    "Is there any patient with hypertension?": True,
    "What percent of diabetics are on metformin?": pytest.approx(200 / 3, abs=0.01),
    "What is the median last A1c of patients with diabetes?": 8.5,
    "What is the mean latest weight of all patients?": pytest.approx(70, abs=0.01),
    "What is the average length of stay across all patients?": 5,
    "How many patients have diabetes, by sex?": {"female": 1, "male": 2},
    "How many women and how many men have diabetes?": {"female": 1, "male": 2},
    "Count the living patients by age band (under 18, 18-64, 65+)": {"0 to 17": 1, "18 to 64": 2, "65 and over": 1},
    "What are the two most common diagnoses?": ["Type 2 diabetes mellitus", "Stroke"],
    "Top 2 prescribed drugs by number of patients": ["metformin", "warfarin"],
}


@pytest.mark.parametrize(("question", "expected"), ANSWERS.items())
def test_an_answer_and_its_form_give_the_same(ask, engine, clinic, question, expected):
    answer = ask(question)
    assert plain(answer) == expected
    assert plain(engine.run(answer.logical_form, clinic, NOW)) == expected


def test_the_answer_shows_the_funnel_the_codes_the_evidence_and_the_dead(ask):
    shown = ask("Which patients have diabetes and a last A1c over 8?").to_json()
    report = shown["population"]
    assert (shown["patient"], shown["undecided"], report["size"], report["deceased"]) == (None, [], 5, 1)
    assert [one["remaining"] for one in report["funnel"]] == [3, 2]
    assert [[code["name"] for code in one["codes"]] for one in report["concepts"]] == [
        ["Type 2 diabetes mellitus"],
        ["Hemoglobin A1c"],
    ]
    assert report["patients"][0]["evidence"] == ["Condition/ann-0", "Observation/ann-4"]
    assert "1 of the 2 is deceased" in shown["text"]


def test_one_whose_chart_cannot_tell_is_undecided_either_way(ask):
    having, lacking = ask("How many patients have had asthma?"), ask("Which patients have never had asthma?")
    assert (having.value, having.comparator, having.undecided) == (1, ">=", ("eve",))
    assert (plain(lacking), lacking.undecided) == ({"ann", "bob", "cy"}, ("eve",))


def test_a_partial_chart_is_undecided(engine):
    entries = [{"resource": one} for one in resources() if one["id"].startswith("di")]
    page = {"resourceType": "Bundle", "type": "searchset", "entry": entries}
    page["link"] = [{"relation": "next", "url": "https://example.org/fhir/Patient/di/$everything?page=2"}]
    data = Dataset.from_resources([page, *(one for one in resources() if not one["id"].startswith("di"))])
    answer = engine.ask("Which patients have never had a stroke?", data, NOW)
    assert (plain(answer), answer.undecided) == ({"ann", "bob"}, ("di",))


def test_one_patient_and_all_are_never_taken_for_each_other(ask, engine, clinic):
    for question in ("Does the patient have diabetes?", "What was her last A1c?", "last A1c?", "how many admissions?"):
        with pytest.raises(UsageError, match="several patients"):
            ask(question)
    answer = engine.ask("How many patients have diabetes?", clinic.chart("ann"), NOW)
    assert (answer.status, answer.value) == ("unsupported", None)
    assert "many patients" in answer.text


def test_bare_criteria_are_about_the_one_patient_at_hand(ask, engine, clinic):
    question = "any A1c > 9 ever"
    alone = Dataset.from_resources(one for one in resources() if one["id"].startswith("bob"))
    assert plain(ask(question)) == {"bob"}
    assert [engine.ask(question, one, NOW).value for one in (clinic.chart("bob"), alone)] == [True, True]


def test_of_those_keeps_the_criteria_and_needs_them(ask):
    first = ask("Which patients have diabetes?")
    assert ask("How many of those are men?", follows=first).value == 2
    assert ask("How many of them are women?", follows=first).value == 1
    assert ask("How many of them are women?").status == "unsupported"


@pytest.mark.parametrize(
    "question", ["Which patients missed their metformin?", "How many patients have diabetes, by zip code?"]
)
def test_what_no_operator_expresses_is_declined(ask, question):
    assert ask(question).status == "unsupported"


def test_a_cohort_may_be_a_bare_name(engine, clinic):
    assert engine.cohort("stroke ever", clinic, NOW).patients == ("cy", "eve")
    assert engine.cohort("diabetes", clinic, NOW).patients == ("ann", "bob", "cy")
    with pytest.raises(UsageError, match="criteria alone"):
        engine.cohort("What is the mean A1c of all patients?", clinic, NOW)


@pytest.mark.parametrize(
    "form",
    ["count_patients(all)", "patients(λx.of_kind(x, condition))", "patients(count(λx.of_kind(x, condition)))"],
)
def test_a_form_that_does_not_fit_is_named(engine, clinic, form):
    with pytest.raises(FormError):
        engine.run(form, clinic, NOW)


def test_a_store_gives_what_the_files_do(engine, tmp_path):
    (tmp_path / "all.ndjson").write_text("\n".join(map(json.dumps, resources())))
    load_store(tmp_path / "all.ndjson", out=tmp_path / "clinic.duckdb")
    store = open_data(tmp_path / "clinic.duckdb")
    assert {question: plain(engine.ask(question, store, NOW)) for question in ANSWERS} == ANSWERS


def test_a_server_gives_what_the_files_do(engine):
    with Loopback(list(resources()), page_size=5) as server:
        data = open_data(server.url)
        assert {question: plain(engine.ask(question, data, NOW)) for question in ANSWERS} == ANSWERS


# As it is said of many, and asked of one.
CRITERIA = [
    ("have diabetes", "Does the patient have diabetes?"),
    ("have had a stroke", "Has the patient had a stroke?"),
    ("have had asthma", "Has the patient had asthma?"),
    ("have never had asthma", "Has the patient never had asthma?"),
    ("are on a statin", "Is the patient on a statin?"),
    ("are not on warfarin", "Is the patient not on warfarin?"),
    ("have a last A1c over {0}", "Is the patient's last A1c over {0}?"),
    ("have ever had an A1c below {0}", "Has the patient ever had an A1c below {0}?"),
    ("have had an A1c since 202{1}", "Has the patient had an A1c since 202{1}?"),
    ("have had at least {1} admissions", "Has the patient had at least {1} admissions?"),
    ("are over {0}0", "Is the patient over {0}0?"),
    ("are female", "Is the patient female?"),
    ("are alive", "Is the patient alive?"),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(CRITERIA), min_size=1, max_size=2, unique=True), st.integers(5, 9), st.integers(1, 3))
def test_a_patient_is_in_a_cohort_exactly_when_asking_that_patient_says_yes(engine, clinic, criteria, limit, few):
    question = f"Which patients {' and '.join(of_many for of_many, _ in criteria)}?".format(limit, few)
    answer = engine.ask(question, clinic, NOW)
    assert answer.population, answer.text
    born = [clinic.chart(one.id) for one in clinic.patients if one.id != "fay"]
    say_yes = {
        chart.patient.id
        for chart in born
        if all(engine.ask(of_one.format(limit, few), chart, NOW).value is True for _, of_one in criteria)
    }
    assert {one.patient for one in answer.population.members} == say_yes


@pytest.mark.parametrize(
    ("text", "limits"),
    {
        "18+": {"at_least": 18},
        "over 65": {"above": 65},
        "65 years and older": {"at_least": 65},
        "13- to 26-year-olds": {"at_least": 13, "at_most": 26},
        "between 40 and 64 years old": {"at_least": 40, "at_most": 64},
        "in their forties": {"at_least": 40, "at_most": 49},
        "children under 12": {"below": 12},
        "adults under 65": {"at_least": 18, "below": 65},
        "adults (21+)": {"at_least": 21},
        "young adults": {},
        "under 6 months": {},
        "age 50": {},
    }.items(),
)
def test_ages_as_people_give_them(text, limits):
    assert age_limits(text) == limits


def test_a_chart_in_the_future_ends_after_its_patients_death(engine):
    subject = {"subject": {"reference": "Patient/zed"}}
    stroke = {"resourceType": "Condition", "id": "c"} | subject | condition("Stroke", "2150-01-01")[1]
    data = Dataset.from_resources([patient("zed", "male", "2090-01-01", "2151-06-01"), stroke])
    assert engine.ask("How many patients have died?", data).value == 1
    assert engine.ask("Is he alive?", data.chart()).value is False
