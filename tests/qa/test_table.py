import csv
from datetime import date, datetime

import orjson
import pytest
from openpyxl import load_workbook

from fhirqa import Dataset, Engine, TableOptions, UsageError, ask_table, load_store, open_data
from fhirqa.records.demo import DEMO_NOW, demo_resources
from tests.records.builders import amount, bundle, record, text

FORM = {
    "a1c": "What was the last A1c?",
    "when": "When was the last A1c?",
    "on": "Is the patient on lisinopril?",
    "high": "Is the last A1c high?",
}
FIELDS = [{"name": name, "question": question} for name, question in FORM.items()]
FORMULA = "=HYPERLINK(1)"


def a1c(patient, day, value, **more):
    elements = {"code": text("Hemoglobin A1c"), "valueQuantity": amount(value, "%", **more), "effectiveDateTime": day}
    return record("Observation", f"{patient}-{value}", f"Patient/{patient}", **elements)


def lisinopril(patient, status):
    elements = {"medicationCodeableConcept": text("Lisinopril"), "status": status, "intent": "order"}
    return record("MedicationRequest", patient, f"Patient/{patient}", authoredOn="2020-01-01", **elements)


RESOURCES = [
    *({"resourceType": "Patient", "id": one, "name": [{"text": FORMULA}]} for one in ("001", "002", "003", "004")),
    a1c("001", "2024-01-02T08:30:00-05:00", 7.5) | {"interpretation": [text("high")]},
    lisinopril("001", "active"),
    a1c("002", "2023-05-06", 4, comparator="<"),
    lisinopril("002", "stopped"),
    a1c("004", "2022", 6),
    a1c("004", None, 9),
    lisinopril("004", "unknown"),
]


@pytest.fixture(scope="module")
def table():
    return ask_table(FIELDS, Dataset.from_resources(RESOURCES), options=TableOptions(now="2024-06-15"))


def test_no_record_no_and_could_not_tell_differ(table):
    assert [(row["on"].value, row["on"].status) for row in table.rows] == [
        (True, "answered"),
        (False, "answered"),
        (False, "no record"),
        (None, "could not tell"),
    ]
    assert [row["a1c"].status for row in table.rows] == ["answered", "answered", "no record", "could not tell"]
    assert [row["high"].status for row in table.rows][::2] == ["answered", "no record"]


def test_csv(table, tmp_path):
    table.write(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:8] == [
        "patient",
        "a1c",
        "a1c unit",
        "a1c comparator",
        "a1c status",
        "a1c evidence",
        "a1c text",
        "when",
    ]
    assert rows[1][:6] == ["002", "4", "%", "<", "answered", "Observation/002-4"]
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["when"] == ("2024-01-02T08:30:00-05:00", "2023-05-06", "", "")
    assert columns["on"] == ("true", "false", "false", "") and columns["patient name"][0] == f"'{FORMULA}"


def test_xlsx_has_typed_cells_and_no_formula(table, tmp_path):
    table.write(tmp_path / "out.xlsx")
    columns = {head.value: cells for head, *cells in load_workbook(tmp_path / "out.xlsx").active.columns}
    values = {name: [cell.value for cell in cells] for name, cells in columns.items()}
    assert values["patient"] == ["001", "002", "003", "004"] and values["a1c"] == [7.5, 4, None, None]
    assert values["when"] == [datetime(2024, 1, 2, 8, 30), datetime(2023, 5, 6), None, None]
    assert values["on"] == [True, False, False, None]
    assert len({cell.fill.start_color.rgb for cell in columns["on"][1:]}) == 3
    assert (values["patient name"][0], columns["patient name"][0].data_type) == (FORMULA, "s")


def test_data_frames(table):
    frame = table.to_pandas()
    assert [str(frame[name].dtype) for name in ("a1c", "on")] == ["float64", "boolean"]
    assert frame["a1c"].sum() == 11.5 and frame["on"].isna().tolist() == [False, False, False, True]
    other = table.to_polars()
    assert other["on"].to_list() == [True, False, False, None] and other["a1c"].to_list() == [7.5, 4, None, None]
    assert other["when"].to_list() == [datetime(2024, 1, 2, 8, 30), datetime(2023, 5, 6), None, None]


def test_a_partial_date_stays_text():
    data = Dataset.from_resources([*RESOURCES[:2], a1c("001", "2022", 6), a1c("002", "2022-03-04", 6)])
    table = ask_table([FIELDS[1]], data)
    assert table.to_pandas()["when"].tolist() == ["2022", date(2022, 3, 4)]
    assert table.to_polars()["when"].to_list() == ["2022", "2022-03-04"]


def test_each_cell_is_what_asking_that_patient_gives(tmp_path):
    (tmp_path / "demo.json").write_bytes(orjson.dumps(demo_resources()))
    load_store(tmp_path / "demo.json", out=tmp_path / "demo.duckdb")
    questions = [*FORM.values(), "Age?", "What was the last blood pressure?", "How many admissions?", "Any allergies?"]
    table = ask_table(iter(questions), tmp_path / "demo.duckdb", options=TableOptions(now=DEMO_NOW))
    data = open_data()
    assert [row.patient for row in table.rows] == [one.id for one in data.patients]
    for row in table.rows:
        for question, cell in row.cells.items():
            answer = Engine().ask(question, data.chart(row.patient), DEMO_NOW)
            assert (cell.value, cell.unit, cell.text, cell.evidence) == (
                answer.datum,
                answer.unit,
                answer.text,
                answer.evidence,
            )


def test_a_column_may_follow_another_or_have_its_own_day():
    form = [{"question": FORM["a1c"], "now": date(2023, 12, 31)}, {"question": "when was that?", "follows": True}]
    first, second, *_ = ask_table(form, Dataset.from_resources(RESOURCES)).rows
    assert first[FORM["a1c"]].status == "no record" and second["when was that?"].value == date(2023, 5, 6)


@pytest.mark.parametrize(
    ("question", "says"),
    [
        ("What was the last florbix?", '"florbix" is not a known term'),
        ("Should she take more insulin?", "advice"),
        ("How many patients have diabetes?", "many patients"),
        ("Summarize this patient", "qa summary"),
        ("Last A1c of patient 10014729?", "names patient 10014729"),
        ({"question": "Age?", "patient": "001"}, "names patient 001"),
        ({"question": "Age?", "name": "A1C status"}, "two columns"),
        ({"question": "Age?", "name": "Patient"}, "two columns"),
        ({"question": "Age?", "now": "then"}, "cannot read the time"),
        (" ", "empty"),
    ],
)
def test_a_bad_question_is_named_before_the_run(question, says):
    steps = []
    with pytest.raises(UsageError, match=f"line 2, .*{says}") as error:
        ask_table([FIELDS[0], question], Dataset.from_resources(RESOURCES), progress=lambda *step: steps.append(step))
    assert "line 1" not in str(error.value) and not steps


def test_a_name_that_only_one_chart_has_is_no_bad_question():
    own = a1c("003", "2020-01-01", 3) | {"code": text("Zentra index")}
    table = ask_table(["What was the last Zentra index?"], Dataset.from_resources([*RESOURCES, own]))
    assert [row["What was the last Zentra index?"].value for row in table.rows] == [None, None, 3, None]


def test_a_chart_that_cannot_be_read_spoils_only_its_own_cells():
    twin = {"resourceType": "Patient", "id": "003", "birthDate": "not a date"}
    table = ask_table(["Age?", FORM["a1c"]], Dataset.from_resources([*RESOURCES[:2], twin, *RESOURCES[3:]]))
    assert table.rows[2]["Age?"].status == "error" and table.rows[0][FORM["a1c"]].value == 7.5


def test_two_people_under_one_id_spoil_only_their_row(tmp_path):
    for file, gender, born in (("a", "male", "1950-01-01"), ("b", "female", "1990-01-01")):
        twin = {"resourceType": "Patient", "id": "twin", "gender": gender, "birthDate": born}
        (tmp_path / "data.json").write_bytes(orjson.dumps(bundle(twin, RESOURCES[0], RESOURCES[4])))
        load_store(tmp_path / "data.json", out=tmp_path / file)
    first, twin = ask_table(FIELDS[:1], tmp_path / "a", tmp_path / "b").rows
    assert (first["a1c"].value, twin["a1c"].status) == (7.5, "error") and "keep these apart" in twin["a1c"].text


def test_evidence_is_cut_to_fit_a_cell():
    results = [a1c("001", "2020-01-01", n) | {"id": f"{n:060}"} for n in range(500)]
    table = ask_table(
        [{"name": "n", "question": "How many A1c tests?"}], Dataset.from_resources([RESOURCES[0], *results])
    )
    (evidence,) = table.columns()["n evidence"]
    assert len(table.rows[0]["n"].evidence) == 500 and len(evidence) <= 32_767
    assert evidence.endswith(f" and {500 - evidence.count('Observation/')} more")
