"""Decisions on a review sheet. Each is in the file before the page is told of it."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from fhirqa.errors import UsageError
from fhirqa.mapper.loinc.table import Loinc
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.results import Suggestion
from fhirqa.mapper.review.rows import ReviewRow
from fhirqa.mapper.review.sheet import ReviewSheet
from fhirqa.mapper.terms import Term
from fhirqa.web.conflicts import ConflictError, fingerprint
from fhirqa.web.review.mapping_view import Listing, View

_REMEMBERED = 1000


class Seen(BaseModel):
    """A row's place in the sheet, and its fingerprint when the page showed it."""

    at: Annotated[int, Field(ge=0)]
    key: str

    def is_in(self, rows: Sequence[ReviewRow]) -> bool:
        return self.at < len(rows) and fingerprint(rows[self.at]) == self.key


class Decision(Seen):
    action: Literal["approve", "unmapped", "reopen", "comment"]
    code: str = ""
    comment: Annotated[str | None, Field(max_length=32_000)] = None  # None leaves it as it is


@dataclass(frozen=True)
class Outcome:
    """`token` undoes it. `left` counts the rows that were passed over, by reason."""

    rows: Mapping[int, ReviewRow]
    token: str = ""
    left: Counter[str] = field(default_factory=Counter)


class Review:
    def __init__(self, sheet: ReviewSheet, mapper: Mapper) -> None:
        self.sheet, self.mapper, self.index = sheet, mapper, mapper.index
        self.suggestion = lru_cache(_REMEMBERED)(self._suggestion)
        self._history: dict[str, dict[int, tuple[ReviewRow, ReviewRow]]] = {}

    def decide(self, decision: Decision, by: str) -> Outcome:
        with self.sheet.editing() as rows:
            if not decision.is_in(rows):
                raise _conflict(rows[decision.at] if decision.at < len(rows) else None)
            row = self._decided(rows[decision.at], decision, by)
            if decision.comment is not None:
                row = replace(row, comment=decision.comment.strip())
            return self._saved(rows, {decision.at: row}, Counter())

    def approve_selected(self, selected: Sequence[Seen], by: str) -> Outcome:
        with self.sheet.editing() as rows:
            changed, left = {}, Counter[str]()
            for one in selected:
                if not one.is_in(rows):
                    left["someone has changed it since"] += 1
                elif rows[one.at].is_reviewed:
                    left["a reviewer has decided it"] += 1
                elif loinc := self.index.get(rows[one.at].code):
                    changed[one.at] = rows[one.at].approved(loinc, by)
                else:
                    left["its code is not in the LOINC table" if rows[one.at].code else "it has no code"] += 1
            return self._saved(rows, changed, left)

    def approve_from(self, score: float, view: View) -> Outcome:
        with self.sheet.editing() as rows:
            places, left = self.reaching(score, rows, Listing(view, rows, self.index))
            return self._saved(rows, {at: rows[at].approved_by_score() for at in places}, left)

    def reaching(self, score: float, rows: Sequence[ReviewRow], listing: Listing) -> tuple[list[int], Counter[str]]:
        """The listed rows that this score approves, and why others as high are left."""
        doubts = {at: self._doubt(rows[at]) for at in listing.open if rows[at].reaches(score)}
        return [at for at, doubt in doubts.items() if not doubt], Counter(filter(None, doubts.values()))

    def undo(self, token: str) -> Outcome:
        """Comments stay, and so does whatever has been decided since."""
        if token not in self._history:
            raise UsageError("that can no longer be undone; open the row and press Reopen")
        with self.sheet.editing() as rows:
            earlier = self._history[token]
            changed = {
                at: replace(before, comment=rows[at].comment)
                for at, (before, after) in earlier.items()
                if at < len(rows) and replace(after, comment=rows[at].comment) == rows[at]
            }
            self.sheet.save(changed)
        del self._history[token]
        return Outcome(changed, left=+Counter({"someone has changed it since": len(earlier) - len(changed)}))

    def _doubt(self, row: ReviewRow) -> str:
        return row.doubt or ("" if self.index.get(row.code) else "its code is not in the LOINC table")

    def _saved(self, rows: Sequence[ReviewRow], changed: Mapping[int, ReviewRow], left: Counter[str]) -> Outcome:
        self.sheet.save(changed)
        steps = {at: (rows[at], row) for at, row in changed.items() if replace(rows[at], comment=row.comment) != row}
        if not steps:
            return Outcome(changed, left=left)
        self._history[token := secrets.token_hex(8)] = steps
        if len(self._history) > _REMEMBERED:
            del self._history[next(iter(self._history))]
        return Outcome(changed, token, left)

    def _decided(self, row: ReviewRow, decision: Decision, by: str) -> ReviewRow:
        match decision.action:
            case "approve":
                return row.approved(self._loinc(decision.code), by)
            case "unmapped":
                return row.unmapped(by)
            case "reopen":
                return self._reopened(row)
        return row

    def _reopened(self, row: ReviewRow) -> ReviewRow:
        if not row.suggested:
            return replace(ReviewRow.of(self._untaught.suggest([row.term])[0]), comment=row.comment)
        loinc = self.index.get(row.suggested)
        return row.reopened(loinc.name if loinc else row.loinc_name if row.loinc == row.suggested else "")

    @cached_property
    def _untaught(self) -> Mapper:
        """The examples are the sheet's approvals, and so hold the very slip that is being taken back."""
        return replace(self.mapper, examples=())

    def _loinc(self, code: str) -> Loinc:
        if (loinc := self.index.get(code)) is None:
            raise UsageError(f"{code[:40]} is not in the LOINC table")
        return loinc

    def _suggestion(self, term: Term) -> Suggestion:
        return self.mapper.suggest([term])[0]


def _conflict(row: ReviewRow | None) -> ConflictError:
    now = ""
    if row:
        by, comment = (
            f" by {row.decider}" * bool(row.decider),
            f", with the comment “{row.comment}”" * bool(row.comment),
        )
        now = f": {row.term.name} is now {row.status}{f' as {row.code}' * bool(row.code)}{by}{comment}"
    return ConflictError(f"not saved, because the sheet has changed since this row was shown{now}")
