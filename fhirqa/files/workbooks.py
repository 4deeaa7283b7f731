"""Writing xlsx workbooks in which text stays text."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError
from fhirqa.files.frames import Columns, Datum, as_text
from fhirqa.files.writing import replacing

LONGEST_CELL = 32_767
MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384  # under the header
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier year, and takes 1900 for a leap year
_WIDTHS = 12, 40
_FORMATS: dict[type, str] = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm"}


def put_text(cell: Any, text: str) -> None:
    """Not as a formula, and not as a date that was the code 1920-8."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    cell.value, cell.number_format = ILLEGAL_CHARACTERS_RE.sub("\ufffd", text), "@"
    cell.data_type = "s"


def write_workbook(path: Path, columns: Columns, shades: Mapping[str, Sequence[str | None]]) -> None:
    """One sheet of typed cells. `shades` gives some columns a colour, as RRGGBB, for each row."""
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    height = max(map(len, columns.values()))
    if height > MOST_ROWS or len(columns) > _MOST_COLUMNS:
        raise DataError(f"{path}: {height:,} rows of {len(columns):,} columns do not fit in a sheet; write a .csv")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Answers")
    sheet.freeze_panes, sheet.auto_filter.ref = "B2", f"A1:{get_column_letter(len(columns))}{height + 1}"
    for at, (name, values) in enumerate(columns.items(), 1):
        longest = max(len(as_text(one)) for one in (name, *values[:100]))
        sheet.column_dimensions[get_column_letter(at)].width = min(max(longest + 2, _WIDTHS[0]), _WIDTHS[1])
    with replacing(path) as file:
        sheet.append([_cell(sheet, name, is_bold=True) for name in columns])
        for at in range(height):
            sheet.append(
                [_cell(sheet, own[at], shades[name][at] if name in shades else None) for name, own in columns.items()]
            )
        book.save(file)


def _cell(sheet: Any, value: Datum, shade: str | None = None, is_bold: bool = False) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font, PatternFill

    cell: Any = WriteOnlyCell(sheet)
    if isinstance(value, str) or (isinstance(value, date) and value.toordinal() < _FIRST_DAY.toordinal()):
        text = as_text(value)
        put_text(cell, text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 1] + "…")
    else:
        cell.value, cell.number_format = value, _FORMATS.get(type(value), "General")
    if shade:
        cell.fill = PatternFill("solid", start_color=shade)
    if is_bold:
        cell.font = Font(bold=True)
    return cell
