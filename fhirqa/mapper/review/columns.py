"""Between a review sheet's cells and its rows."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache

from fhirqa.files.editing.changes import Cell
from fhirqa.files.tables import Row, Table
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import code_in, is_code
from fhirqa.mapper.review.rows import BY_SCORE, BY_SCORE_NOTE, NO_CODE, ReviewRow, Status
from fhirqa.mapper.terms import COLUMNS, term_in

_TERM_COLUMNS = ("code", "name", "panel", "specimen", "units", "modality", "method", "category", "cpt", "volume")
OWN_COLUMNS = ("status", "loinc", "loinc_name", "comment", "decided_by", "suggested", "score", "reason", "alternatives")
_HEADINGS = {**COLUMNS, "suggested": ("suggested loinc",)}
SHEET_COLUMNS = {
    name: _HEADINGS.get(name, (name.replace("_", " "),)) for name in (*_TERM_COLUMNS, *OWN_COLUMNS, "system")
}
OPTIONAL = SHEET_COLUMNS.keys() - {"name", "status", "loinc"}


def cells_of(row: ReviewRow) -> dict[str, Cell]:
    cells = {name: getattr(row if name in OWN_COLUMNS else row.term, name) for name in SHEET_COLUMNS}
    return cells | {"status": row.status.value}


def row_in(table: Table, row: Row, index: LoincIndex | None) -> ReviewRow:
    code, (comment, by) = code_in(table, row, "loinc"), _without_note(row["comment"])
    found = ReviewRow(
        term_in(table, row),
        _status_in(table, row, code),
        code,
        row["loinc_name"],
        comment=comment,
        decided_by=row["decided_by"] or by,
        suggested=row["suggested"],
        score=_score(row["score"]),
        reason=row["reason"],
        alternatives=row["alternatives"],
    )
    if found.suggested == NO_CODE or is_code(found.suggested):
        return found
    return replace(found, suggested=_former_suggestion(found, index))


def _without_note(comment: str) -> tuple[str, str]:
    """The first release marked an approval by score only in the comment. Gives the rest, and who approved."""
    if BY_SCORE_NOTE not in comment:
        return comment, ""
    return comment.replace(BY_SCORE_NOTE, "").lstrip(" ;,.").rstrip(), BY_SCORE


def _status_in(table: Table, row: Row, code: str) -> Status:
    written = " ".join(row["status"].casefold().split())
    if written and written not in tuple(Status):
        raise table.error(row, f"the status {row['status'][:40]!r} is not one of: {', '.join(Status)}")
    if written == Status.APPROVED and not code:
        hint = ". If a formula gives it, save the workbook once from a spreadsheet" if table.sheet else ""
        raise table.error(
            row, f"approved, but with no LOINC code; give one, or set the status to {Status.UNMAPPED}{hint}"
        )
    if written in ("", Status.NO_MATCH):  # a code that someone typed in waits for approval
        return Status.SUGGESTED if code else Status.NO_MATCH
    return Status(written)


def _score(cell: str) -> float | None:
    """A spreadsheet may have given it a decimal comma, or shown it as a percentage."""
    if not (found := re.fullmatch(r"(\d*[.,]?\d+(?:[eE]-\d+)?)\s*(%?)", unicodedata.normalize("NFKC", cell))):
        return None
    score = float(found[1].replace(",", ".")) / (100 if found[2] else 1)
    return score if score <= 1 else None


def _former_suggestion(row: ReviewRow, index: LoincIndex | None) -> str:
    """For a sheet without that column. Whoever types another code in a spreadsheet leaves the old one's name."""
    if row.status is Status.NO_MATCH:
        return NO_CODE
    if row.score is None:
        return row.loinc if row.status is Status.SUGGESTED and not row.reason else ""
    own = index.get(row.loinc) if index else None
    if index and (own is None or own.name != row.loinc_name) and (named := _codes_by_name(index).get(row.loinc_name)):
        return named
    return "" if row.loinc in row.alternatives.split() else row.loinc


@lru_cache(1)
def _codes_by_name(index: LoincIndex) -> dict[str, str]:
    return {shelf.loinc(row).name: code for shelf in index.shelves.values() for row, code in enumerate(shelf.codes)}
