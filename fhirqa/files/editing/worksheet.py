"""Changes cells in a worksheet's XML."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from openpyxl.formula.translate import Translator
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from fhirqa.errors import DataError
from fhirqa.files.editing import tags
from fhirqa.files.editing.changes import Cell, Cells, Changes, cell_text
from fhirqa.files.editing.styles import Styles

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ROWS_START = re.compile(r"<(\w+:|)sheetData[^>]*>")
_ROW_NUMBER = re.compile(r"""[^>]*?\sr\s*=\s*["'](\d+)""")


class Worksheet:
    def __init__(self, xml: str, styles: Styles, path: Path) -> None:
        if not (start := _ROWS_START.search(xml)):
            raise DataError(f"{path}: its sheet cannot be changed; save it again from a spreadsheet")
        self._prefix, self._styles, self._path = start[1], styles, path
        end = xml.rindex(f"</{self._prefix}sheetData")
        self._head, self._tail = xml[: start.end()], xml[end:]
        self._rows = dict(_numbered(xml[start.end() : end], f"<{self._prefix}row"))
        self._arrays = _array_ranges(xml)
        self.has_lost_formula = False

    def xml(self) -> str:
        return "".join((self._head, *(self._rows[line] for line in sorted(self._rows)), self._tail))

    def change(self, changes: Changes) -> None:
        for line, cells in changes.items():
            own = self._cells(line)
            wanted = {at: cell for at, cell in cells.items() if not _is_formula_for(own.get(at, ""), cell)}
            self._check_arrays(line, wanted)
            for at in wanted.keys() & own.keys():
                self._release_formula(own[at], _address(line, at))
            self._put(line, {at: self._cell(own.get(at, ""), line, at, cell) for at, cell in wanted.items()})

    def extend(self, before: CellRange, after: CellRange) -> None:
        """The sheet's stated size and its filter take in the new rows and columns."""
        if size := tags.first(self._head, "dimension"):
            whole = CellRange(tags.attribute(size, "ref")).union(after)
            self._head = self._head.replace(size, tags.with_attributes(size, ref=whole.coord), 1)
        self._tail = with_extended(self._tail, "autoFilter", before, after)

    def _cells(self, line: int) -> dict[int, str]:
        """A cell may leave out its address, and then follows the one before."""
        cells, at = {}, -1
        for cell in tags.elements(self._rows.get(line, ""), "c"):
            letters = tags.attribute(cell, "r").rstrip("0123456789")
            at = column_index_from_string(letters) - 1 if letters else at + 1
            cells[at] = cell if letters else tags.with_attributes(cell, r=_address(line, at))
        return cells

    def _put(self, line: int, cells: dict[int, str]) -> None:
        cells = self._cells(line) | cells
        row = tags.with_attributes(self._rows.get(line, f"<{self._prefix}row/>"), r=line, spans=None)
        self._rows[line] = tags.with_inside(row, "".join(cells[at] for at in sorted(cells)))

    def _cell(self, before: str, line: int, at: int, cell: Cell) -> str:
        style, p = self._styles.fitting(int(tags.attribute(before, "s") or 0), cell), self._prefix
        start = f'<{p}c r="{_address(line, at)}" s="{style}"'
        if not cell_text(cell):
            return f"{start}/>"
        if not isinstance(cell, str):
            return f"{start}><{p}v>{cell}</{p}v></{p}c>"
        text = html.escape(_NOT_XML.sub("\ufffd", cell), quote=False)
        return f'{start} t="inlineStr"><{p}is><{p}t xml:space="preserve">{text}</{p}t></{p}is></{p}c>'

    def _check_arrays(self, line: int, cells: Cells) -> None:
        for array in self._arrays:
            if any(not array.isdisjoint(CellRange(_address(line, at))) for at in cells):
                raise DataError(
                    f"{self._path}: one formula fills {array}; paste its values there, so that one can change"
                )

    def _release_formula(self, cell: str, address: str) -> None:
        """Of a formula that was filled down, only the first cell has the text. The others now get their own."""
        if not (formula := tags.first(cell, "f")):
            return
        self.has_lost_formula = True
        if tags.attribute(formula, "t") != "shared" or not tags.attribute(formula, "ref"):
            return
        translator = Translator(f"={html.unescape(tags.inside(formula))}", address)
        for line in list(self._rows):
            for at, other in self._cells(line).items():
                if tags.attribute(shared := tags.first(other, "f"), "si") == tags.attribute(formula, "si"):
                    text = html.escape(translator.translate_formula(_address(line, at))[1:], quote=False)
                    self._put(line, {at: other.replace(shared, tags.with_inside(f"<{self._prefix}f/>", text))})


def with_extended(xml: str, tag: str, before: CellRange, after: CellRange) -> str:
    """A range that ended at the table's edge must still do so, or sorting it would tear the rows apart."""
    element = tags.first(xml, tag)
    if not (ref := tags.attribute(element, "ref")) or (own := CellRange(ref)).min_row != before.min_row:
        return xml
    own.max_col = after.max_col if own.max_col == before.max_col else own.max_col
    own.max_row = max(own.max_row, after.max_row) if own.max_row >= before.max_row else own.max_row
    return xml.replace(element, tags.with_attributes(element, ref=own.coord), 1)


def _numbered(xml: str, start: str) -> Iterator[tuple[int, str]]:
    line = 0
    for rest in xml.split(start)[1:]:
        line = int(stated[1]) if (stated := _ROW_NUMBER.match(rest)) else line + 1
        yield line, start + rest


def _array_ranges(xml: str) -> list[CellRange]:
    formulas = tags.elements(xml, "f") if 't="array"' in xml else []
    ranges = (tags.attribute(one, "ref") for one in formulas if tags.attribute(one, "t") == "array")
    return [CellRange(ref) for ref in ranges if ":" in ref]


def _is_formula_for(before: str, cell: Cell) -> bool:
    """A formula that already gives the value is kept."""
    return (
        "f" in before
        and bool(tags.first(before, "f"))
        and html.unescape(tags.inside(tags.first(before, "v"))) == cell_text(cell)
    )


def _address(line: int, at: int) -> str:
    return f"{get_column_letter(at + 1)}{line}"
