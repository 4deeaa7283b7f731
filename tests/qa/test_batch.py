import json

import pytest
from openpyxl import Workbook

from fhirqa import DataError, UsageError, text_encoding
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
