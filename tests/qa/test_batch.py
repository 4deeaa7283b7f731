import json
import sys
from datetime import date
from itertools import islice
from types import MappingProxyType

import pytest
from openpyxl import Workbook

from fhirqa import DataError, Engine, UsageError, open_data, text_encoding
from fhirqa.qa.batch import Request, read_batch

FIRST, SECOND = "Last A1c, please?", "And before that?"
WHOLE = [Request(FIRST, "007", "2024-01-02", "a"), Request(SECOND, id="b", follows=True)]
ROWS = [["ID", "Patient ID", "Question", "As of", "Follows", "Note"], ["a", "007", FIRST, "2024-01-02", "", "x"]]
ROWS += [["b", "", SECOND, "", "TRUE", ""]]
LINES = [{"question": FIRST, "patient": "007", "now": "2024-01-02", "id": "a", "patient_name": "Ann"}]
LINES += [{"question": SECOND, "id": "b", "follows": True, "expect": 1}]


def read(tmp_path, name, text, encoding="utf-8"):
    (path := tmp_path / name).write_text(text, encoding=encoding)
    return [request for _, request in read_batch(path)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS)),
        ("a.txt", "My questions\n" + "\n".join("\t".join(row) for row in ROWS)),
        ("a.txt", "\n".join(map(json.dumps, LINES))),
        ("a.json", json.dumps(LINES, indent=1)),
    ],
)
def test_formats(tmp_path, name, text):
    assert read(tmp_path, name, text) == WHOLE


def test_a_workbook(tmp_path):
    book = Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_batch(tmp_path / "a.xlsx") == list(enumerate(WHOLE, 2))


def test_plain_text(tmp_path):
    assert read(tmp_path, "a.txt", f"{FIRST}\r\n\r\n{SECOND}", "utf-16") == [Request(FIRST), Request(SECOND)]
    assert "several cells" in read(tmp_path, "a.txt", f"p2\t{FIRST}")[0].fault
    with pytest.raises(DataError, match="no question"):
        read(tmp_path, "a.txt", "\n")


@pytest.mark.parametrize(
    "key", ["patient_id", "patientId", "Patient", "patinet", "MRN", "subject_id", "pid", "as_of", "date", "follow_up"]
)
def test_a_key_that_would_change_the_answer_is_not_ignored(tmp_path, key):
    (request,) = read(tmp_path, "a.jsonl", json.dumps({"question": FIRST, "id": 7, key: "2"}))
    assert f'the key "{key}" must be written' in request.fault
    assert (request.id, request.question) == (7, FIRST)


def test_a_table_leaves_no_patient_to_chance(tmp_path):
    with pytest.raises(DataError, match='line 1: the column "Subject" must be written "patient"'):
        read(tmp_path, "a.csv", "Subject,question\np2,Age?")
    assert "cell is empty" in read(tmp_path, "a.csv", "patient,question\np2,Age?\n,Sex?")[1].fault


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "Глюкоза"), ("cp1252", "Ménière"), ("cp932", "血糖")])
def test_a_code_page_is_named_and_never_guessed(tmp_path, name, encoding, word):
    with pytest.raises(DataError, match=r"line 2: not UTF-8 text; .*--encoding"):
        read(tmp_path, name, f"question\n{word}", encoding)
    with text_encoding(encoding):
        for saved_as in (encoding, "utf-8", "utf-16"):
            assert read(tmp_path, name, f"question\n{word}", saved_as) == [Request(word)]


def test_an_unknown_encoding():
    with pytest.raises(UsageError, match="no encoding 'klingon'"), text_encoding("klingon"):
        pass


@pytest.fixture(scope="module")
def ask_all():
    engine, data = Engine(), open_data()
    return lambda questions: engine.ask_batch(questions, data, "demo-1", "2025-06-15")


def test_any_iterable_is_a_batch(ask_all):
    def questions():
        yield "What was the last A1c?"
        yield MappingProxyType({"question": "and before that?", "follows": True, "id": 2})
        yield 7
        yield {"question": "Age?", "patient": "demo-2", "now": date(2024, 6, 15)}
        raise AssertionError("questions are read only as they are needed")

    answers = list(islice(ask_all(questions()), 4))
    assert [(one.value, one.id) for one in answers] == [(6.7, None), (7.1, 2), (None, None), (7, None)]
    assert answers[2].status == "error" and answers[2].text.startswith("Line 3")


def test_from_and_to_data_frames(ask_all):
    import pandas

    given = pandas.DataFrame({"question": ["Age?"] * 2, "patient": [None, "demo-2"], "id": [1, 2]})
    given["now"] = pandas.to_datetime(["2021-06-01", None])
    frame = ask_all(given.to_dict("records")).to_pandas()
    assert frame[["id", "patient", "value"]].to_numpy().tolist() == [[1, "demo-1", 60], [2, "demo-2", 8]]
    assert ask_all(["Age?", "Is she on metformin?"]).to_polars()["value"].to_list() == ["64", "true"]
    with pytest.raises(UsageError, match="records"):
        next(ask_all(given))
    (trend,) = ask_all(["Show the A1c trend"])
    assert trend.to_polars()["value"].to_list()[-2:] == [7.1, 6.7]
    assert trend.to_pandas()["time"].dt.year.tolist()[-2:] == [2024, 2025]


def test_a_missing_library_is_named(ask_all, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(UsageError, match="pip install polars"):
        ask_all([]).to_polars()
