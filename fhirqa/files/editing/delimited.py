"""Changes cells of a CSV file. Its title, separator, line ends, encoding and other rows stay as they are."""

import csv
import io
import re

from fhirqa.files.editing.changes import Cell, Cells, Changes, cell_text
from fhirqa.files.reading import decode, encoding_of
from fhirqa.files.tables import Table
from fhirqa.files.writing import csv_line, guarded


def edit_delimited(content: bytes, table: Table, changes: Changes) -> bytes:
    """A line after the last row's is a new row."""
    lines = io.StringIO(decode(content, table.path), newline="").readlines()
    ending = _ending(lines[table.header_line - 1]) or "\r\n"
    added = len(changes.get(table.header_line, ()))
    starts = [table.header_line, *(row.line for row in table.rows)]

    def edited(before: list[str], cells: Cells) -> str:
        own: list[object] = [*before, *[""] * (len(table.header) + added - len(before))]
        for at, cell in cells.items():
            own[at] = guarded(_text(cell, table, at))
        return csv_line(own, table.separator) + ending

    _, end = _record(lines, starts[-1], table.separator)
    for start in starts if added else changes.keys() & starts:
        before, stop = _record(lines, start, table.separator)
        lines[start - 1 : stop] = [edited(before, changes.get(start, {})), *[""] * (stop - start)]
    top = "".join(lines[:end])
    new = "".join(edited([], changes[line]) for line in sorted(changes) if line > starts[-1])
    return _encoded("".join((top, ending if new and not _ending(top) else "", new, *lines[end:])), content)


def _record(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """The cells that start on a line, and their last line. A quoted cell may hold line breaks."""
    reader = csv.reader((lines[at] for at in range(start - 1, len(lines))), delimiter=separator)
    return next(reader), start - 1 + reader.line_num


def _ending(record: str) -> str:
    return record[len(record.rstrip("\r\n")) :]


def _text(cell: Cell, table: Table, at: int) -> Cell:
    """A fraction gets the decimal mark of the first one in its column."""
    if not isinstance(cell, float):
        return cell
    fractions = (re.fullmatch(r"\d+([.,])\d+", row.cells[at].strip()) for row in table.rows if at < len(row.cells))
    return cell_text(cell).replace(".", next((one[1] for one in fractions if one), "."))


def _encoded(text: str, before: bytes) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark, so text that outgrows its encoding gets both."""
    try:
        return text.encode("ascii" if before.isascii() and b"\0" not in before else encoding_of(before))
    except UnicodeEncodeError:
        return text.encode("utf-8-sig", "replace")
