"""The review sheet: a CSV or xlsx table in which people approve, change or reject suggestions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from fhirqa.errors import UsageError
from fhirqa.files.editing.changes import Cell, cell_text
from fhirqa.files.editing.table_file import TableFile
from fhirqa.files.reading import read_bytes
from fhirqa.files.writing import locked
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.review.blank import blank_sheet
from fhirqa.mapper.review.columns import OPTIONAL, SHEET_COLUMNS, cells_of, row_in
from fhirqa.mapper.review.rows import ReviewRow

_WORKED_OUT = ("comment", "decided_by", "suggested")  # which a sheet of the first release does not state


class ReviewSheet:
    """Only the cells that differ are written, so the reviewers' own columns, formulas, notes and colours stay."""

    def __init__(self, path: Path, index: LoincIndex | None = None) -> None:
        self.path, self._index = path, index
        self._file: TableFile | None = None
        self._rows: tuple[ReviewRow, ...] = ()

    def read(self) -> tuple[ReviewRow, ...]:
        """As the file has them now. It is parsed again only if another program has changed it."""
        self._current()
        return self._rows

    def checked(self, index: LoincIndex) -> list[ReviewRow]:
        """Every code is in the table, and has its own name: a reviewer may have typed only the code."""
        table, rows = self._current().table, []
        for cells, row in zip(table.rows, self._rows, strict=True):
            if (loinc := index.get(row.code)) is None and row.code:
                raise table.error(cells, f"{row.code} is not in the LOINC table")
            rows.append(replace(row, loinc_name=loinc.name) if loinc else row)
        return rows

    @contextmanager
    def editing(self, may_be_new: bool = False) -> Iterator[tuple[ReviewRow, ...]]:
        """Gives the rows, and keeps other writers out until the block has saved its changes to them."""
        check_name(self.path)
        with locked(self.path):
            if may_be_new and not self.path.exists():
                self._file, self._rows = None, ()
            else:
                self._current()
            yield self._rows

    def save(self, changed: Mapping[int, ReviewRow], added: Sequence[ReviewRow] = ()) -> None:
        """Within `editing`. `changed` is by the rows' places."""
        changed = {at: row for at, row in changed.items() if row != self._rows[at]}
        if self._file and not (changed or added):
            return
        file = self._file or TableFile.parse(blank_sheet(self.path, added), self.path, SHEET_COLUMNS, OPTIONAL)
        cells = self._migration(file)
        for at, row in changed.items():
            cells[at] = cells.get(at, {}) | self._difference(file, at, row)
        file = file.edited(cells, [cells_of(row) for row in added])
        file.save()
        self._file, self._rows = file, (*(changed.get(at, row) for at, row in enumerate(self._rows)), *added)

    def _current(self) -> TableFile:
        content = read_bytes(self.path)
        if self._file is None or content != self._file.content:
            file = TableFile.parse(content, self.path, SHEET_COLUMNS, OPTIONAL)
            self._file, self._rows = file, tuple(row_in(file.table, row, self._index) for row in file.table.rows)
        return self._file

    def _difference(self, file: TableFile, at: int, row: ReviewRow) -> dict[str, Cell]:
        written = file.table.rows[at]
        before = cells_of(self._rows[at]) | {name: written[name] for name in _WORKED_OUT}
        return {name: cell for name, cell in cells_of(row).items() if cell_text(cell) != cell_text(before[name])}

    def _migration(self, file: TableFile) -> dict[int, dict[str, Cell]]:
        """The first release kept no suggested code, and wrote a workbook's numbers as text."""
        if "suggested" in file.table.positions:
            return {}
        names = ("suggested", "score", "volume") if file.table.sheet else ("suggested",)
        rows = enumerate(map(cells_of, self._rows))
        return {at: {name: cells[name] for name in names if cell_text(cells[name])} for at, cells in rows}


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"{path}: a review sheet is named .csv or .xlsx")


def read_review(file: str | PathLike[str], index: LoincIndex | None = None) -> list[ReviewRow]:
    """With an index, every code is checked and gets its own name."""
    sheet = ReviewSheet(Path(file), index)
    return sheet.checked(index) if index else list(sheet.read())
