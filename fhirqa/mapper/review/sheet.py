"""The review sheet: a CSV or xlsx table in which people approve, change or reject suggestions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from os import PathLike
from pathlib import Path

from fhirqa.errors import UsageError
from fhirqa.files.tables import Row, Table, read_table
from fhirqa.files.writing import write_csv
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import code_in
from fhirqa.mapper.results import Suggestion
from fhirqa.mapper.review.workbooks import write_cells
from fhirqa.mapper.terms import APPROVED, COLUMNS, SEVERAL, Term, term_in

_TERM_COLUMNS = ("code", "name", "panel", "specimen", "units", "modality", "method", "category", "cpt", "volume")
_NOTES = ("loinc name", "score", "reason", "alternatives", "comment")
_DECISION = ("status", "loinc", *_NOTES)
_COLUMNS = {name: COLUMNS.get(name, (name,)) for name in (*_TERM_COLUMNS, *_DECISION, "system")}


class Status(StrEnum):
    SUGGESTED = "suggested"
    NO_MATCH = "no match"  # the mapper found none; nobody has looked yet
    APPROVED = APPROVED
    UNMAPPED = "unmapped"  # a reviewer found that there is none


@dataclass(frozen=True, slots=True)
class ReviewRow:
    term: Term
    status: Status
    loinc: str = ""
    loinc_name: str = ""
    score: str = ""  # as written: a spreadsheet may have given it a decimal comma
    reason: str = ""
    alternatives: str = ""
    comment: str = ""
    line: int | None = None  # where it was read, so that it is written back there

    @classmethod
    def of(cls, suggestion: Suggestion, approve_from: float | None = None) -> "ReviewRow":
        """`approve_from` is the score from which a suggestion is approved unseen."""
        others = suggestion.candidates[0 if suggestion.is_unmapped else 1 :]
        listed = " | ".join(f"{one.code} {one.name} ({one.score:.2f})" for one in others)
        if (best := suggestion.best) is None:
            return cls(suggestion.term, Status.NO_MATCH, alternatives=listed)
        row = cls(suggestion.term, Status.SUGGESTED, best.code, best.name, f"{best.score:.2f}", best.reason, listed)
        if approve_from is not None and best.score >= approve_from and SEVERAL not in suggestion.term.specimen:
            return replace(row, status=Status.APPROVED, comment="approved by its score, not by a reviewer")
        return row

    def cells(self) -> dict[str, str]:
        own = {name: getattr(self.term, name) for name in (*_TERM_COLUMNS, "system")}
        own |= {name: getattr(self, name.replace(" ", "_")) for name in _DECISION}
        return {name: "" if value is None else str(value) for name, value in own.items()}


def read_review(file: str | PathLike[str], index: LoincIndex | None = None) -> list[ReviewRow]:
    """With an index, every code is checked and gets its own name: a reviewer may have typed only the code."""
    table = _read(Path(file))
    return [_row_in(table, row, index) for row in table.rows]


def _read(path: Path) -> Table:
    return read_table(path, _COLUMNS, optional=_COLUMNS.keys() - {"name", "status", "loinc"})


def _row_in(table: Table, row: Row, index: LoincIndex | None) -> ReviewRow:
    code, written = code_in(table, row, "loinc"), row["status"].casefold()
    if written and written not in tuple(Status):
        raise table.error(row, f"the status {row['status'][:40]!r} is not one of: {', '.join(Status)}")
    status = Status(written) if written else Status.SUGGESTED if code else Status.NO_MATCH
    if status is Status.APPROVED and not code:
        raise table.error(row, f"approved, but with no LOINC code; give one, or set the status to {Status.UNMAPPED}")
    notes = {name.replace(" ", "_"): row[name] for name in _NOTES}
    found = ReviewRow(term_in(table, row), status, code, line=row.line, **notes)
    if index is None or not code:
        return found
    if (loinc := index.get(code)) is None:
        raise table.error(row, f"{code} is not in the LOINC table")
    return replace(found, loinc_name=loinc.name)


def with_new_rows(rows: Sequence[ReviewRow], new: Iterable[ReviewRow]) -> list[ReviewRow]:
    """Every row as it is, and then the new rows whose terms are not among them."""
    there, merged = Counter(row.term.identity for row in rows), list(rows)
    for row in new:
        there[row.term.identity] -= 1
        if there[row.term.identity] < 0:
            merged.append(row)
    return merged


def write_review(path: Path, rows: Sequence[ReviewRow]) -> None:
    """Into a sheet that exists, `rows` must be all that were read from it, in order, and then any new ones.

    Only the cells that differ are written, so the reviewers' own columns, notes and colours stay.
    """
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"{path}: a review sheet is named .csv or .xlsx")
    table = _read(path) if path.exists() else Table(path, (), {}, ())
    before = [_row_in(table, row, None) for row in table.rows]
    if [(row.line, row.term) for row in before] != [(row.line, row.term) for row in rows if row.line is not None]:
        raise UsageError(f"{path} has other rows than those to be saved; read it again first")
    header, positions = list(table.header), dict(table.positions)
    cells = [row.cells() for row in rows]
    for name in _COLUMNS:
        if name not in positions and (name in ("name", *_DECISION) or any(one[name] for one in cells)):
            positions[name] = len(header)
            header.append(_COLUMNS[name][0])
    old = {row.line: row.cells() for row in before}
    changes = [
        (row.line, {positions[name]: text for name, text in own.items() if text != old.get(row.line, {}).get(name, "")})
        for row, own in zip(rows, cells, strict=True)
    ]
    if path.suffix.lower() == ".xlsx":
        write_cells(table, header, changes, choices={positions["status"]: list(Status)})
        return
    kept = {row.line: dict(enumerate(row.cells)) for row in table.rows}
    lines = (kept.get(line or 0, {}) | changed for line, changed in changes)
    write_csv(path, header, ([line.get(at, "") for at in range(len(header))] for line in lines), for_excel=True)
