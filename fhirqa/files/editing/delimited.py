"""Changes cells of a CSV file. Its title, separator, line ends, encoding and other rows stay as they are."""

import csv
import io
import re
from collections.abc import Iterator

from fhirqa.files.editing.changes import Cell, Cells, Changes, cell_text
from fhirqa.files.reading import decode, encoding_of
from fhirqa.files.tables import Table
from fhirqa.files.writing import csv_line, guarded


def edit_delimited(content: bytes, table: Table, changes: Changes) -> bytes:
    """A line after the last row's is a new row."""
    records = dict(_records(decode(content, table.path), table.separator))
    ending = _ending(records[table.header_line]) or "\r\n"
    added = len(changes.get(table.header_line, ()))
    lines = [table.header_line, *(row.line for row in table.rows)]

    def edited(record: str, cells: Cells) -> str:
        own: list[object] = [*next(csv.reader([record], delimiter=table.separator), ())]
        own += [""] * (len(table.header) + added - len(own))
        for at, cell in cells.items():
            own[at] = guarded(_text(cell, table, at))
        return csv_line(own, table.separator) + ending

    for line in lines if added else changes.keys() & lines:
        records[line] = edited(records[line], changes.get(line, {}))
    if new := [edited("", changes[line]) for line in sorted(changes) if line > lines[-1]]:
        records[lines[-1]] += ("" if _ending(records[lines[-1]]) else ending) + "".join(new)
    return _encoded("".join(records.values()), content)


def _records(text: str, separator: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. A quoted cell may hold line breaks."""
    lines = io.StringIO(text, newline="").readlines()
    reader, start = csv.reader(lines, delimiter=separator), 0
    for _ in reader:
        yield start + 1, "".join(lines[start : reader.line_num])
        start = reader.line_num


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
