"""A new review sheet, before it has rows."""

import io
from collections.abc import Sequence
from pathlib import Path

from fhirqa.files.editing.changes import cell_text
from fhirqa.files.writing import csv_line
from fhirqa.mapper.review.columns import OWN_COLUMNS, SHEET_COLUMNS, cells_of
from fhirqa.mapper.review.rows import ReviewRow, Status

_WIDEST, _MARGIN = 60, 4


def blank_sheet(path: Path, rows: Sequence[ReviewRow]) -> bytes:
    """With the columns that these rows need."""
    cells = [cells_of(row) for row in rows]
    longest = {name: max((len(cell_text(one[name])) for one in cells), default=0) for name in SHEET_COLUMNS}
    used = {name: length for name, length in longest.items() if length or name in ("name", *OWN_COLUMNS)}
    if path.suffix.lower() == ".xlsx":
        return _workbook(used)
    return (csv_line(SHEET_COLUMNS[name][0] for name in used) + "\r\n").encode("utf-8-sig")


def _workbook(lengths: dict[str, int]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Review", "A2"
    for at, (name, length) in enumerate(lengths.items(), 1):
        cell = sheet.cell(1, at, heading := SHEET_COLUMNS[name][0])
        cell.font, letter = Font(bold=True), cell.column_letter
        sheet.column_dimensions[letter].width = min(_WIDEST, _MARGIN + max(length, len(heading)))
        if name == "status":
            choices = f'"{",".join(Status)}"'
            sheet.add_data_validation(DataValidation(type="list", formula1=choices, sqref=f"{letter}2:{letter}1048576"))
    sheet.auto_filter.ref = sheet.dimensions
    book.save(content := io.BytesIO())
    return content.getvalue()
