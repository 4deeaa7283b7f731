"""Changing cells of a table, and nothing else."""

import io
import zipfile

import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill
from openpyxl.worksheet.table import Table

from fhirqa.errors import DataError
from fhirqa.files.editing.table_file import TableFile
from fhirqa.files.reading import text_encoding

COLUMNS = {name: [name] for name in ("name", "code", "score", "note")}
SHEET = "xl/worksheets/sheet1.xml"


def edited(content, path, changed, added=()):
    file = TableFile.parse(content, path, COLUMNS, ["score", "note"]).edited(changed, added)
    read = TableFile.parse(file.content, path, COLUMNS, ["score", "note"]).table
    assert (file.table.header, file.table.rows) == (read.header, read.rows)
    return file.content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "end"), [(";", "\r\n"), ("\t", "\n")])
def test_a_csv_file_keeps_its_form(tmp_path, encoding, separator, end):
    def saved(text):
        return text.replace("|", separator).replace("\n", end).encode(encoding)

    top = 'Our tests, été\n\n"name"|"code"|"score"\n"Two\nlines"|"1"|0,5\n||\n'
    with text_encoding("cp1252"):
        after = edited(saved(f"{top}-Na|2"), tmp_path / "t.csv", {1: {"score": 0.25}}, [{"name": "=K", "code": "é"}])
    assert after == saved(f"{top}-Na|2|0,25\n'=K|é|\n")


@pytest.mark.parametrize("note", ["one line", "two\nlines"])
def test_rows_are_found_after_line_breaks_come_and_go(tmp_path, note):
    after = edited(b'name,code,note\nNa,1,"a\nb\nc"\nK,2,\n"C\nl",3,\n\n', tmp_path / "t.csv", {0: {"note": note}})
    after = edited(after, tmp_path / "t.csv", {1: {"note": note}, 2: {"code": "4"}}, [{"name": "Mg"}])
    cell = f'"{note}"' if "\n" in note else note
    assert after.decode() == f'name,code,note\nNa,1,{cell}\nK,2,{cell}\n"C\nl",4,\nMg,,\n\n'


def test_a_new_column_and_text_that_outgrows_the_encoding(tmp_path):
    after = edited(b"name,code\nNa,1\nK,2\n", tmp_path / "t.csv", {0: {"note": "µ, g", "score": None}})
    assert after.decode() == '\ufeffname,code,note\nNa,1,"µ, g"\nK,2,\n'


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def zipped(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def workbook(rows, prefix=""):
    """A title, and a header on line 2, and then these rows as Excel writes them."""
    book = Workbook()
    book.active["A1"], book.active["A2"], book.active["B2"] = "Our tests", "name", "code"
    book.active["A1"].fill, book.active["A1"].comment = PatternFill("solid", "FFFF00"), Comment("ask", "Ann")
    book.active.add_table(Table(displayName="Tests", ref="A2:B5"))
    (chart := BarChart()).add_data(Reference(book.active, 2, 3, 2, 5))
    book.create_sheet("Minutes").add_chart(chart)
    book.save(content := io.BytesIO())
    parts = parts_of(content.getvalue())
    parts[SHEET] = parts[SHEET].replace("</sheetData>", f"{rows}</sheetData>")
    if prefix:
        parts[SHEET] = parts[SHEET].replace("<", "<x:").replace("<x:/", "</x:").replace("xmlns=", "xmlns:x=")
    chain = '<Override PartName="/xl/calcChain.xml" ContentType="application/xml"/></Types>'
    return parts | {
        "xl/calcChain.xml": "<calcChain/>",
        "[Content_Types].xml": parts["[Content_Types].xml"].replace("</Types>", chain),
    }


FILLED_DOWN = (
    '<row r="3" spans="1:2"><c r="A3"><v>1</v></c>'
    '<c r="B3" s="1" t="str"><f t="shared" ref="B3:B5" si="0">A3&amp;"-8"</f><v>1-8</v></c></row>'
    '<row><c><v>2</v></c><c t="str"><f t="shared" si="0"/><v>2-8</v></c></row>'
    '<row r="5"><c r="A5"><v>3</v></c><c r="B5" t="str"><f t="shared" si="0"/><v>3-8</v></c></row>'
)


@pytest.mark.parametrize("prefix", ["", "x"])
def test_a_workbook_keeps_its_formulas_their_values_and_all_else(tmp_path, prefix):
    before = workbook(FILLED_DOWN, prefix)
    after = edited(
        zipped(before), tmp_path / "t.xlsx", {1: {"code": "2-8", "note": "<&>"}}, [{"name": "=K", "score": 0.5}]
    )
    rows = list(load_workbook(io.BytesIO(after), data_only=True).active.values)
    assert rows[1:] == [
        ("name", "code", "score", "note"),
        (1, "1-8", None, None),
        (2, "2-8", None, "<&>"),
        (3, "3-8", None, None),
        ("=K", None, 0.5, None),
    ]
    sheet = load_workbook(io.BytesIO(after)).active
    assert (sheet["B4"].data_type, sheet["A6"].data_type) == ("f", "s")
    assert (sheet.tables["Tests"].ref, sheet.tables["Tests"].column_names) == ("A2:D6", list(rows[1]))
    changed = {name for name, part in parts_of(after).items() if part != before[name]}
    assert changed - {"xl/workbook.xml"} == {SHEET, "xl/styles.xml", "xl/tables/table1.xml"}


def test_replacing_a_formula_leaves_those_filled_down_from_it(tmp_path):
    after = edited(zipped(workbook(FILLED_DOWN)), tmp_path / "t.xlsx", {0: {"code": "1920-8"}})
    sheet = load_workbook(io.BytesIO(after)).active
    assert [cell.value for cell in sheet["B"][2:]] == ["1920-8", '=A4&"-8"', '=A5&"-8"']
    assert (sheet["B3"].fill.fgColor.rgb, sheet["B3"].number_format) == ("00FFFF00", "@")
    assert "calcChain" not in str(parts_of(after))


def test_a_part_of_an_array_formula_is_not_changed(tmp_path):
    rows = FILLED_DOWN.replace('<f t="shared" si="0"/>', "").replace('t="shared"', 't="array"')
    with pytest.raises(DataError, match="one formula fills B3:B5"):
        edited(zipped(workbook(rows)), tmp_path / "t.xlsx", {1: {"code": "1920-8"}})
