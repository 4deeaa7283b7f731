import gzip

import pytest
from openpyxl import Workbook

from fhirqa.errors import DataError
from fhirqa.files.reading import text_encoding
from fhirqa.files.tables import read_table, whole_number
from fhirqa.files.writing import write_csv

COLUMNS = {"code": ["code"], "name": ["test name", "name"], "units": ["units"]}
TEXT = 'Code,Test_Name,Ward\n007,"Ménière, µ-panel",A\n008,Sodium,\n'
ROWS = [("007", "Ménière, µ-panel"), ("008", "Sodium")]


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, COLUMNS, optional=["units"])


def pairs(table):
    return [(row["code"], row["name"]) for row in table.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_encodings_and_separators(tmp_path, encoding, separator):
    text = TEXT.replace(", ", "~").replace(",", separator).replace("~", ", ").replace("\n", "\r\n")
    with text_encoding("cp1252"):
        assert pairs(read(tmp_path / "t.csv", text.encode(encoding))) == ROWS


def test_title_blank_rows_and_line_numbers(tmp_path):
    table = read(tmp_path / "t.csv", 'Name\n\n CODE ,name,Ward\n1,"two\nlines",A\n,,\n2,b\n')
    assert [(row.line, row["name"], row["units"]) for row in table.rows] == [(4, "two\nlines", ""), (7, "b", "")]
    assert table.others(table.rows[0]) == [("Ward", "A")]


@pytest.mark.parametrize("name", ["Баву Бодаго", "胶动悔芳", "µ", "°C", "≥5"])
def test_utf8_is_never_taken_for_windows_text(tmp_path, name):
    assert pairs(read(tmp_path / "t.csv", f"code,name\n1,{name}\n")) == [("1", name)]


def test_gzip(tmp_path):
    assert pairs(read(tmp_path / "t.csv.gz", gzip.compress(TEXT.encode()))) == ROWS


def test_a_plain_list_keeps_its_commas(tmp_path):
    (path := tmp_path / "t.txt").write_text("name\nGlucose, urine\n")
    assert [row["name"] for row in read_table(path, {"name": ["name"]}).rows] == ["Glucose, urine"]


def test_guarded_formulas_come_back_as_typed(tmp_path):
    write_csv(path := tmp_path / "t.csv", ["code", "name", "units"], [["-1", "=SUM(A1)", "'x"]])
    assert read_table(path, COLUMNS).rows[0].cells == ("-1", "=SUM(A1)", "'x")


def test_workbook(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("tests")
    for row in (["Our tests"], [], ["code", "name"], [7, ROWS[0][1]], ["008", "Sodium"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path := tmp_path / "t.xlsx")
    assert pairs(read_table(path, COLUMNS, ["units"])) == ROWS
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(DataError, match="the sheets tests, tests Copy have the same columns"):
        read_table(path, COLUMNS, ["units"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: the file is empty"),
        ("t.csv", "code,label\n1,a\n", "line 1: no name column among 'code', 'label'; head it with one of: test name"),
        ("t.csv", "code,name\n1,a\n2,b,c\n", "line 3: 3 cells under 2 headings"),
        ("t.csv", 'code,name\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("t.csv", "code,name,Name\n1,a,b\n", "two columns are headed"),
        ("t.csv", b"\x00\x01\x81\x00\x00", "not UTF-8 text"),
        ("t.xlsx", "code,name\n", "not a readable xlsx"),
        ("t.xls", "x", "save it as .xlsx"),
        ("t.csv.gz", "x", "cannot be read"),
    ],
)
def test_errors_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize("cell", ["1200", "1,200", "1.200", "1\xa0200", "1200.0", "1.200,00", "1.200E+03", "12E+02"])
def test_whole_numbers(cell):
    assert whole_number(cell) == 1200


@pytest.mark.parametrize("cell", ["", "2.5", "5 mL", "inf", "9" * 400])
def test_what_is_no_whole_number(cell):
    assert whole_number(cell) is None


def test_a_code_that_a_spreadsheet_rounded_is_refused(tmp_path):
    book = Workbook()
    for row in (["code", "name"], ["1E5", "a"], [9.99000011000001e17, "b"]):
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    for table in (read_table(path, COLUMNS, ["units"]), read(tmp_path / "t.csv", "code;name\n1E5;a\n9,99E+17;b\n")):
        assert table.code(table.rows[0], "code") == "1E5"
        with pytest.raises(DataError, match=r"line 3: the code 9.99.* has lost digits"):
            table.code(table.rows[1], "code")
