"""Limits on what a file may unpack to."""

import gzip
import io
import random
import zipfile

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from fhirqa import DataError, open_data
from fhirqa.corpus.files import read_corpus
from fhirqa.files import reading, tables
from fhirqa.files.tables import read_table
from fhirqa.mapper.loinc.index import LoincIndex

NAME = {"name": ["name"]}
READERS = {
    "a.ndjson.gz": open_data,
    "a.jsonl.gz": read_corpus,
    "a.xml.gz": read_corpus,
    "a.csv.gz": lambda path: read_table(path, NAME),
    "a.xlsx": lambda path: read_table(path, NAME),
    "a.zip": LoincIndex.open,
}


@pytest.fixture(scope="module")
def packed():
    content, archive = b" " * (40 << 20), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("Loinc.csv", content)
    return gzip.compress(content), archive.getvalue()


@pytest.mark.parametrize("name", READERS)
def test_a_file_that_unpacks_out_of_all_proportion(tmp_path, packed, name):
    (path := tmp_path / name).write_bytes(packed[not name.endswith(".gz")])
    with pytest.raises(DataError, match=f"{name}: unpacks to over 300 times its size"):
        READERS[name](path)


def test_an_export_may_be_larger_than_any_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGEST_PIECE", 1000)
    monkeypatch.setattr(reading, "_FREELY_INFLATED", 1000)
    ids = random.Random(0).sample(range(10**9), 2000)
    lines = "".join(f'{{"resourceType": "Patient", "id": "{one}"}}\n' for one in ids)
    (path := tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(lines.encode()))
    assert len(open_data(path).patients) == 2000


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("a.jsonl", "\n" + " " * 2000, "a.jsonl, line 2"),
        ("a.json", "[\n" + "1,\n" * 500, "a.json"),
        ("a.csv", "question\n" * 200, "a.csv"),
    ],
    ids=["line", "document", "table"],
)
def test_a_piece_that_is_too_large(tmp_path, monkeypatch, name, text, place):
    monkeypatch.setattr(reading, "LARGEST_PIECE", 1000)
    (path := tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=f"{place}: more than .* MB in one piece"):
        (open_data if name == "a.json" else read_corpus)(path)


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting(tmp_path, depth):
    deep = "[" * depth + "]" * depth
    line = f'{{"resourceType": "Patient", "question": "[a]", "simple_form": "f", "deep": {deep}}}'
    (path := tmp_path / "a.jsonl").write_text(line)
    for read in (open_data, read_corpus):
        with pytest.raises(DataError, match=r"nested too deeply|depth limit|recursion"):
            read(path)
    nodes = '<Node value="f">' * 10 * depth + "</Node>" * 10 * depth
    (path := tmp_path / "a.xml").write_text(f"<Question><LogicalFormTree>{nodes}</LogicalFormTree></Question>")
    with pytest.raises(DataError, match="nested too deeply"):
        read_corpus(path)


def test_a_workbook_is_as_large_as_its_text_and_not_its_formats(tmp_path, monkeypatch):
    book, path = Workbook(), tmp_path / "a.xlsx"
    book.active.append(["name"])
    book.active.append(["Sodium", None, "a note"])
    book.active["XFD100000"].font = Font(bold=True)
    book.save(path)
    assert [row.cells for row in read_table(path, NAME).rows] == [("Sodium", "", "a note")]
    monkeypatch.setattr(tables, "_MOST_CELLS", 1000)
    with pytest.raises(DataError, match="more than 1,000 cells"):
        read_table(path, NAME)


def test_a_damaged_workbook_is_read_or_refused(tmp_path):
    book, path = Workbook(), tmp_path / "a.xlsx"
    book.active.append(["name"])
    book.save(path)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 100):
        path.write_bytes(whole[:at] + b"\xff" * 8 + whole[at + 8 :])
        try:
            assert read_table(path, NAME).header == ("name",)
        except DataError:
            refused += 1
    assert refused
