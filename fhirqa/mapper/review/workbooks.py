"""Changes cells of an xlsx table, and nothing else in its workbook."""

from collections.abc import Mapping, Sequence
from typing import Any

from fhirqa.files.tables import Table
from fhirqa.files.workbooks import put_text
from fhirqa.files.writing import replacing

_WIDEST = 60


def write_cells(
    table: Table,
    header: Sequence[str],
    changes: Sequence[tuple[int | None, Mapping[int, str]]],
    choices: Mapping[int, Sequence[str]],
) -> None:
    """A change is a line, or None for a new one, and its texts by position. A new workbook offers the `choices`."""
    from openpyxl import Workbook, load_workbook

    book = load_workbook(table.path, rich_text=True) if table.header else Workbook()
    sheet = book[table.sheet] if table.header else book.worksheets[0]
    last = table.rows[-1].line if table.rows else table.header_line
    for at in range(len(table.header), len(header)):
        put_text(sheet.cell(table.header_line, at + 1), header[at])
    for line, texts in changes:
        last += line is None
        for at in texts if line else range(len(header)):
            put_text(sheet.cell(line or last, at + 1), texts.get(at, ""))
    if not table.header:
        _lay_out(sheet, choices)
    with replacing(table.path) as file:
        book.save(file)


def _lay_out(sheet: Any, choices: Mapping[int, Sequence[str]]) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet.title, sheet.freeze_panes = "Review", "A2"
    for at, column in enumerate(sheet.columns):
        letter = column[0].column_letter
        sheet.column_dimensions[letter].width = min(_WIDEST, 2 + max(len(cell.value or "") for cell in column))
        if at in choices:
            listed = f'"{",".join(choices[at])}"'
            sheet.add_data_validation(DataValidation(type="list", formula1=listed, sqref=f"{letter}2:{letter}1048576"))
