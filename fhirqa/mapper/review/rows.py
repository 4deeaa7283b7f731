"""A row of a review sheet, and what can be decided about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from fhirqa.mapper.loinc.table import Loinc
from fhirqa.mapper.results import Suggestion
from fhirqa.mapper.terms import APPROVED, SEVERAL, Term

NO_CODE = "none"  # what the mapper suggested where it found no match
BY_SCORE, BY_NOBODY_NAMED = "its score", "a reviewer"
BY_SCORE_NOTE = "approved by its score, not by a reviewer"


class Status(StrEnum):
    SUGGESTED = "suggested"
    NO_MATCH = "no match"  # the mapper found none; nobody has looked yet
    APPROVED = APPROVED
    UNMAPPED = "unmapped"  # a reviewer found that there is none


_OPEN, _CODED = {Status.SUGGESTED, Status.NO_MATCH}, {Status.SUGGESTED, Status.APPROVED}


class Doubt(StrEnum):
    """Why a suggestion is left for a reviewer, whatever its score."""

    SPECIMENS = "it was seen with several specimens"
    COMMENT = "it has a comment"
    REOPENED = "a reviewer took its approval back"
    OTHER_CODE = "the sheet has another code for it"


@dataclass(frozen=True, slots=True)
class ReviewRow:
    """`score` and `reason` are those of `suggested`, the mapper's own code, which no decision changes.

    `suggested` is empty where the sheet does not say what it was.
    """

    term: Term
    status: Status
    loinc: str = ""
    loinc_name: str = ""
    comment: str = ""
    decided_by: str = ""
    suggested: str = ""
    score: float | None = None
    reason: str = ""
    alternatives: str = ""

    @classmethod
    def of(cls, suggestion: Suggestion) -> Self:
        others = suggestion.candidates[0 if suggestion.is_unmapped else 1 :]
        listed = " | ".join(f"{one.code} {one.name} ({one.score:.2f})" for one in others)
        if (best := suggestion.best) is None:
            return cls(suggestion.term, Status.NO_MATCH, suggested=NO_CODE, reason=suggestion.note, alternatives=listed)
        row = cls(suggestion.term, Status.SUGGESTED, best.code, best.name, alternatives=listed)
        return replace(row, suggested=best.code, score=round(best.score, 4), reason=best.reason)

    @property
    def is_open(self) -> bool:
        return self.status in _OPEN

    @property
    def code(self) -> str:
        """The LOINC code that counts. A reviewer who finds none may leave the suggestion in its cell."""
        return self.loinc if self.status in _CODED else ""

    @property
    def chance(self) -> float | None:
        """The score, if it is that of the row's present code."""
        return self.score if self.code and self.code == self.suggested else None

    @property
    def decider(self) -> str:
        """A reviewer who corrects a code in a spreadsheet need not touch `decided_by`."""
        if self.is_open:
            return ""
        if self.decided_by == BY_SCORE and not (self.code and self.code == self.suggested):
            return BY_NOBODY_NAMED
        return self.decided_by or BY_NOBODY_NAMED

    @property
    def is_reviewed(self) -> bool:
        return self.decider not in ("", BY_SCORE)

    @property
    def doubt(self) -> Doubt | None:
        doubts = {
            Doubt.REOPENED: self.decided_by == BY_SCORE,
            Doubt.COMMENT: bool(self.comment),
            Doubt.SPECIMENS: SEVERAL in self.term.specimen,
        }
        return next((doubt for doubt, holds in doubts.items() if holds), None)

    def reaches(self, score: float) -> bool:
        return self.status is Status.SUGGESTED and self.chance is not None and self.chance >= score

    def approved(self, loinc: Loinc, by: str) -> Self:
        return replace(self._decided(Status.APPROVED, by), loinc=loinc.code, loinc_name=loinc.name)

    def approved_by_score(self) -> Self:
        return replace(self, status=Status.APPROVED, decided_by=BY_SCORE)

    def unmapped(self, by: str) -> Self:
        return replace(self._decided(Status.UNMAPPED, by), loinc="", loinc_name="")

    def _decided(self, status: Status, by: str) -> Self:
        row = replace(self, status=status, decided_by=by)
        return row if self.suggested else replace(row, score=None, reason="")  # they would pass for the new code's

    def reopened(self, suggested_name: str) -> Self:
        """As the mapper left it, but for the comment. It remembers an approval by score, so as not to get another."""
        code = "" if self.suggested == NO_CODE else self.suggested
        status, by = Status.SUGGESTED if code else Status.NO_MATCH, BY_SCORE if self.decided_by == BY_SCORE else ""
        return replace(self, status=status, loinc=code, loinc_name=suggested_name, decided_by=by)


@dataclass(frozen=True, slots=True)
class Tally:
    """How many rows have some status, and their share of the sheet's volume, if it has any."""

    rows: int
    volume_share: float | None


def tally(rows: Sequence[ReviewRow]) -> dict[Status, Tally]:
    total = sum(row.term.volume or 0 for row in rows)
    volumes = {status: [row.term.volume or 0 for row in rows if row.status is status] for status in Status}
    return {status: Tally(len(own), sum(own) / total if total else None) for status, own in volumes.items()}
