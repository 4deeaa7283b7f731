from datetime import datetime

import pytest

from fhirqa import Dataset, Engine
from fhirqa.grammar.syntax import parse
from fhirqa.pages import Axis, wall_seconds
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.execution.views import view_of
from fhirqa.records.demo import DEMO_NOW
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.web.ask.choices import choices
from fhirqa.web.ask.form_steps import steps
from fhirqa.web.ask.history import plots_of
from tests.web.samples import found, odd_chart, result, shifted_charts

NOW = parse_now(DEMO_NOW)
UUID = "0f3c1001-5ada-4b6e-9c1d-2e7f8a9b0c1d"


def plotted(question, chart):
    section = view_of(chart.section(EVERY_KIND), NOW).section
    return next(iter(plots_of(Engine().ask(question, chart, NOW), section, NOW)), None)


def test_how_a_question_was_understood(client):
    page = client.post("/answer", data={"patient": "demo-1", "question": "Her highest hemoglobin A1c since 2024?"})
    assert found('<mark data-role="(?:concept|time)".*?>(.*?)<', page) == ["hemoglobin A1c", "since 2024"]
    assert found("<li>(.*?)</li>", page) == [
        "Find the records of Hemoglobin A1c",
        "Keep only: since 2024",
        "Take the highest",
    ]


def test_a_new_operator_with_a_nested_form_gets_words(monkeypatch):
    for name, like in (("is_later_than", "after"), ("rise_from", "count")):
        monkeypatch.setitem(OPERATORS, name, OPERATORS[like])
        monkeypatch.setitem(SIGNATURES, name, SIGNATURES[like])
    inner = "latest(λy.has_concept(y, 'surgery'))"
    assert steps(parse(f"rise_from(λx.has_concept(x, 'pain') ^ is_later_than(x, {inner}))"), ()) == [
        "Find the records of pain",
        "Keep only: later than [find the records of surgery, take the latest]",
        "Give the rise from",
    ]


def test_the_deciding_point_is_marked_among_all_values(demo):
    plot = plotted("What was her highest A1c in the past 2 years?", demo.chart("demo-1"))
    (points,) = plot.series.values()
    assert len(points) == 10 and [one.y for one in points if one.is_marked] == [7.7]
    assert sum(plot.shaded[0] <= one.x <= plot.shaded[1] for one in points) == 4


def test_a_mean_has_no_deciding_point(demo):
    (points,) = plotted("What was her average A1c in the past 2 years?", demo.chart("demo-1")).series.values()
    assert (sum(one.is_marked for one in points), sum(not one.is_faint for one in points)) == (0, 4)


def test_what_is_plotted(demo):
    assert list(plotted("What is her blood pressure?", demo.chart("demo-1")).series) == ["Systolic", "Diastolic"]
    assert plotted("What medications is she on?", demo.chart("demo-1")) is None
    (weights,) = plotted("What is her weight?", Dataset.from_resources(odd_chart()).chart()).series.values()
    assert [round(one.y) for one in weights] == [132, 140]  # in one unit, and none from the future


@pytest.mark.parametrize(
    ("first", "last", "labels"),
    [
        ("2019-06-01", "2022-06-01", ["2020", "2021", "2022"]),
        ("2024-01-10", "2024-04-10", ["2024-02", "2024-03", "2024-04"]),
        ("2024-01-01", "2024-01-01", ["2024-01-01"]),
        ("0001-01-01", "2024-01-01", ["1000", "2000"]),
        ("2150-01-10T03:00", "2150-01-10T04:00", ["2150-01-10 03:30"]),
        ("1990-01-01", "2025-01-01", ["2000", "2010", "2020"]),
    ],
)
def test_time_axis(first, last, labels):
    axis = Axis.over_time([wall_seconds(datetime.fromisoformat(one)) for one in (first, last)])
    assert set(labels) <= set(axis.ticks.values())


def test_choices_reword_the_question(client_of):
    client = client_of(Dataset.from_resources(odd_chart()))
    page = client.post("/answer", data={"patient": "p", "question": "What is her last calf circumference?"})
    assert sorted(found('data-question="(.*?)"', page)) == [
        "What is her last Left calf circumference?",
        "What is her last Right calf circumference?",
    ]
    page = client.post("/answer", data={"patient": "p", "question": "Was her weight ever above 100?"})
    assert sorted(found('data-question="(.*?)"', page)) == [
        f"Was her weight ever above 100 {unit}?" for unit in ("kg", "lb")
    ]


@pytest.mark.parametrize("patient", ["demo-1", "demo-2", "demo-3", "demo-4"])
def test_suggestions_are_answered_by_the_chart(client, patient):
    questions = found('data-question="(.*?)"', client.get("/suggestions", params={"patient": patient}))
    assert len(set(questions)) >= 4
    for question in questions:
        assert client.post("/api/ask", json={"question": question, "patient": patient}).json()["evidence"]


def test_long_evidence_is_shown_on_request(client_of):
    many = [result(number, "Sodium", 140, "mmol/L", f"{1800 + number}") for number in range(10, 130)]
    client = client_of(Dataset.from_resources([*odd_chart(), *many]))
    asked = {"patient": "p", "question": "How many sodium results does she have?"}
    assert len(found("data-resource", client.post("/answer", data=asked))) == 100
    assert len(found("data-resource", client.post("/answer", data=asked | {"everything": "yes"}))) == 120


@pytest.mark.parametrize(("query", "cause"), [("patient=nobody", "No patient"), ("now=soon", "Cannot read the time")])
def test_a_slip_shows_no_chart(client, query, cause):
    page = client.get(f"/?{query}").text
    assert cause in page and 'id="question"' not in page


def test_no_patients(client_of):
    assert "No patient in the data" in client_of(Dataset()).get("/annotate").text


def test_an_answer_from_a_note_shows_its_document(client):
    page = client.post("/answer", data={"patient": "demo-1", "question": "Does she snore?"})
    assert "Her husband says that she <b>snores</b>" in page.text
    document = client.get(
        "/api/resource", params={"patient": "demo-1", "reference": "DocumentReference/demo-1-document-1"}
    )
    assert document.json()["resourceType"] == "DocumentReference"


def test_every_record_that_was_used_is_plotted_whatever_its_name_or_unit():
    names = {1: "Glucose", 2: "Glucose", 3: "Blood glucose", 4: "Glucose"}
    own = [result(n, name, 100 + n, "mg/dL", f"2024-01-0{n}") for n, name in names.items()]
    chart = Dataset.from_resources([odd_chart()[0], *own]).chart()
    form = "mean(λx.has_concept(x, {'text|Glucose', 'text|Blood glucose'}))"
    (plot,) = plots_of(Engine().run(form, chart, NOW), chart.section(EVERY_KIND), NOW)
    assert [(one.y, one.is_faint) for one in plot.series[""]] == [(100 + n, False) for n in names]

    own += [result(n, "Glucose", n, "mmol/L", f"2024-02-0{n}") for n in (5, 6)]
    chart = Dataset.from_resources([odd_chart()[0], *own]).chart()
    plots = plots_of(Engine().run(form.replace("mean", "count"), chart, NOW), chart.section(EVERY_KIND), NOW)
    assert [len(one.series[""]) for one in plots] == [2, 4]


def test_a_choice_that_cannot_be_asked_is_no_button():
    def labels(status):
        answer = Answer(Status.AMBIGUOUS, "", choices=("2024-01-02", "mmol/L"))
        return [one.question for one in choices("When was it?", answer, (), lambda _: Answer(status, ""))]

    assert labels(Status.ANSWERED) == ["When was it on 2024-01-02?", "When was it in mmol/L?"]
    assert labels(Status.UNSUPPORTED) == []


@pytest.mark.parametrize(
    ("typed", "ids"),
    [("jose", ["7"]), ("NUÑEZ, j", ["7"]), ("1001", ["1001", "7"]), ("1961-03", ["7"]), ("ada", []), ("0f3", [UUID])],
)
def test_searching_for_patients(typed, ids):
    people = [
        {"id": "7", "name": [{"text": "José Nuñez"}], "birthDate": "1961-03-08", "identifier": [{"value": "A-10012"}]},
        {"id": "1001", "name": [{"text": "Zoe"}]},
        {"id": UUID},
    ]
    data = Dataset.from_resources({"resourceType": "Patient"} | one for one in people)
    assert [one.id for one in data.search(typed, 5)] == ids


def test_a_time_counted_from_now_is_shaded_on_the_records_clock():
    chart, now = Dataset.from_resources(shifted_charts()).chart("early"), parse_now("2150-01-12T04:00:00Z")
    answer = Engine().run("mean(λx.has_concept(x, 'potassium') ^ time_within(x, 'past 20 hours'))", chart, now)
    (plot,) = plots_of(answer, chart.section(EVERY_KIND), now)
    assert plot.shaded == tuple(wall_seconds(datetime(2150, 1, 11, hour)) for hour in (3, 23))
