"""Changes cells of an xlsx table. Whatever else the workbook holds is copied as it is.

Saving with openpyxl would drop the value of every formula, and charts and pictures, and take seconds.
"""

import html
import io
import zipfile
from collections.abc import Callable

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet.cell_range import CellRange

from fhirqa.files.editing import tags
from fhirqa.files.editing.changes import Cells, Changes, cell_text
from fhirqa.files.editing.styles import Styles
from fhirqa.files.editing.worksheet import Worksheet, with_extended
from fhirqa.files.tables import Table

_STYLES, _TYPES, _CHAIN = "xl/styles.xml", "[Content_Types].xml", "calcChain.xml"
_links_of: Callable[[str], str] = get_rels_path


class _Package:
    def __init__(self, content: bytes, sheet: str) -> None:
        reader = ExcelReader(io.BytesIO(content), keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        self.parts = {name: reader.archive.read(name) for name in reader.archive.namelist()}
        self.book: str = reader.parser.workbook_part_name
        self.sheet: str = next(link.target for one, link in reader.parser.find_sheets() if one.name == sheet)
        links = _links_of(self.sheet)
        own = get_dependents(reader.archive, links) if links in self.parts else ()
        self.tables: list[str] = [link.target for link in own if link.Type.endswith("/table")]

    def __getitem__(self, name: str) -> str:
        return self.parts.get(name, b"").decode()

    def __setitem__(self, name: str, xml: str) -> None:
        if xml:
            self.parts[name] = xml.encode()

    def zipped(self) -> bytes:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, part in self.parts.items():
                archive.writestr(name, part)
        return content.getvalue()


def edit_workbook(content: bytes, table: Table, changes: Changes) -> bytes:
    package = _Package(content, table.sheet)
    styles = Styles(package[_STYLES])
    sheet = Worksheet(package[package.sheet], styles, table.path)
    sheet.change(changes)
    headings, last = changes.get(table.header_line, {}), table.rows[-1].line if table.rows else table.header_line
    before = CellRange(None, 1, table.header_line, len(table.header), last)
    after = CellRange(None, 1, table.header_line, len(table.header) + len(headings), max(last, *changes))
    sheet.extend(before, after)
    for name in package.tables:
        package[name] = _extended_table(package[name], before, after, headings)
    package[package.sheet], package[_STYLES] = sheet.xml(), styles.xml()
    _recalculate(package, sheet.has_lost_formula)
    return package.zipped()


def _extended_table(xml: str, before: CellRange, after: CellRange, headings: Cells) -> str:
    """What Excel's "Format as Table" makes. New rows go under a row of totals, and so stay outside."""
    own = tags.first(xml, "table")
    if int(tags.attribute(own, "totalsRowCount") or 0):
        after = CellRange(None, 1, before.min_row, after.max_col, before.max_row)
        filtered = CellRange(None, 1, before.min_row, before.max_col, before.max_row - 1)
        xml = with_extended(
            xml, "autoFilter", filtered, CellRange(None, 1, before.min_row, after.max_col, filtered.max_row)
        )
    else:
        xml = with_extended(xml, "autoFilter", before, after)
    xml = with_extended(xml, "table", before, after)
    widths = [CellRange(tags.attribute(one, "ref")).max_col for one in (own, tags.first(xml, "table"))]
    return xml if widths[0] == widths[1] else _with_columns(xml, headings)


def _with_columns(xml: str, headings: Cells) -> str:
    listing = tags.first(xml, "tableColumns")
    columns = tags.elements(listing, "tableColumn")
    free = 1 + max(int(tags.attribute(one, "id")) for one in columns)
    for number, at in enumerate(sorted(headings), free):
        name = html.escape(cell_text(headings[at]))
        columns.append(f'<{tags.prefix_of(listing)}tableColumn id="{number}" name="{name}"/>')
    return xml.replace(listing, tags.with_inside(tags.with_attributes(listing, count=len(columns)), "".join(columns)))


def _recalculate(package: _Package, has_lost_formula: bool) -> None:
    """Formulas may use the changed cells. Excel calls a workbook damaged if its chain lists a formula that is gone."""
    if settings := tags.first(package[package.book], "calcPr"):
        package[package.book] = package[package.book].replace(
            settings, tags.with_attributes(settings, fullCalcOnLoad=1)
        )
    if has_lost_formula:
        package.parts = {name: part for name, part in package.parts.items() if not name.endswith(_CHAIN)}
        for name, tag in ((_TYPES, "Override"), (_links_of(package.book), "Relationship")):
            package[name] = tags.pattern(tag).sub(lambda found: "" if _CHAIN in found[0] else found[0], package[name])
