"""A CSV or xlsx table, with the bytes that it was read from."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fhirqa.files.editing.changes import Cell, Changes, cell_text
from fhirqa.files.editing.delimited import edit_delimited
from fhirqa.files.tables import Columns, Row, Table, parse_table
from fhirqa.files.writing import write_bytes

NamedCells = Mapping[str, Cell]


@dataclass(frozen=True)
class TableFile:
    content: bytes
    table: Table
    columns: Columns

    @classmethod
    def parse(cls, content: bytes, path: Path, columns: Columns, optional: Collection[str] = ()) -> Self:
        return cls(content, parse_table(content, path, columns, optional), columns)

    def edited(self, changed: Mapping[int, NamedCells], added: Sequence[NamedCells] = ()) -> Self:
        """`changed` is by the rows' places in the table. A column that is not there is added, if it gets a value."""
        table = self.table
        filled = {name for cells in (*changed.values(), *added) for name, cell in cells.items() if cell_text(cell)}
        new = [name for name in self.columns if name in filled and name not in table.positions]
        positions = {**table.positions, **{name: at for at, name in enumerate(new, len(table.header))}}
        last = table.rows[-1].line if table.rows else table.header_line
        by_line = {table.rows[at].line: cells for at, cells in changed.items()} | dict(enumerate(added, last + 1))
        if new:
            by_line[table.header_line] = {name: self.columns[name][0] for name in new}
        changes = {
            line: {positions[name]: cell for name, cell in cells.items() if name in positions}
            for line, cells in by_line.items()
        }
        if table.sheet:
            from fhirqa.files.editing.workbook import edit_workbook

            content = edit_workbook(self.content, table, changes)
        else:
            content = edit_delimited(self.content, table, changes)
        if table.sheet or (not added and all(_is_plain(table.rows[at], cells) for at, cells in changed.items())):
            return replace(self, content=content, table=_with(table, positions, changes))  # reading it again is slow
        return self.parse(content, table.path, self.columns, self.columns.keys() - positions.keys())

    def save(self) -> None:
        write_bytes(self.table.path, self.content)


def _is_plain(row: Row, cells: NamedCells) -> bool:
    """In a CSV file a line break moves the rows below, and a fraction may get a decimal comma."""
    return not any(
        isinstance(one, float) or re.search("[\r\n]", cell_text(one)) for one in (*row.cells, *cells.values())
    )


def _with(table: Table, positions: Mapping[str, int], changes: Changes) -> Table:
    """The table as it would be read after the changes."""
    width = max(len(table.header), max(positions.values()) + 1)

    def row(line: int, cells: Sequence[str]) -> Row:
        texts = dict(enumerate(cells)) | {at: cell_text(cell) for at, cell in changes.get(line, {}).items()}
        return Row(line, tuple(texts.get(at, "") for at in range(width)), positions)

    rows = {one.line: one for one in table.rows}
    for line in {*changes, *(rows if width > len(table.header) else ())} - {table.header_line}:
        rows[line] = row(line, rows[line].cells if line in rows else ())
    header = row(table.header_line, table.header).cells
    return replace(table, header=header, positions=positions, rows=tuple(rows[line] for line in sorted(rows)))
