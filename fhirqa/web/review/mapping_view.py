"""Which rows of a review sheet the page shows, and in what order."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, FiniteFloat

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.review.rows import ReviewRow, Status

OPEN = "undecided"
END = -1  # the place after the last row
PAGE_SIZE = 15
Limit = Annotated[FiniteFloat | None, BeforeValidator(lambda typed: None if typed == "" else typed)]


class View(BaseModel):
    """It is in the page's address, and so survives a reload."""

    search: str = ""
    loinc: str = ""
    status: Status | Literal["", "undecided"] = ""
    by: str = ""
    score_from: Limit = None
    score_under: Limit = None
    volume_from: Limit = None
    sort: Literal["", "name", "loinc", "score", "volume", "status", "by"] = ""
    ascending: bool = True

    def shows(self, row: ReviewRow, index: LoincIndex) -> bool:
        return (
            (not self.status or self.status == row.status or (self.status == OPEN and row.is_open))
            and (not self.by or self.by == row.decider)
            and _is_within(row.chance, self.score_from, self.score_under)
            and _is_within(row.term.volume, self.volume_from, None)
            and (not self.search or _is_named(self.search, row.term.name, row.term.code))
            and (not self.loinc or _is_named(self.loinc, loinc_name(row, index), row.code))
        )

    def order(self, rows: Sequence[ReviewRow], index: LoincIndex) -> list[int]:
        """The places of all rows. Those without a value come last, whichever the direction."""
        values = [self._value(row, index) for row in rows]
        having = [at for at, value in enumerate(values) if value is not None]
        having.sort(key=lambda at: (values[at],), reverse=not self.ascending)
        return having + [at for at, value in enumerate(values) if value is None]

    def _value(self, row: ReviewRow, index: LoincIndex) -> str | float | None:
        match self.sort:
            case "name":
                return row.term.name.casefold() or None
            case "loinc":
                return loinc_name(row, index).casefold() or None
            case "score":
                return row.chance
            case "volume":
                return row.term.volume
            case "status":
                return row.status
            case "by":
                return row.decider.casefold() or None
        return None


class Listing:
    """A view of the rows as they are now. A row is known by its place in the sheet."""

    def __init__(self, view: View, rows: Sequence[ReviewRow], index: LoincIndex) -> None:
        self._rows, self._order = rows, view.order(rows, index)
        self.places = [at for at in self._order if view.shows(rows[at], index)]
        self.open = [at for at in self.places if rows[at].is_open]
        self._shown = set(self.places)

    def first(self) -> int:
        return next(iter(self.open or self.places), END)

    def before(self, at: int) -> int | None:
        return next(self._listed(self._order[: self._cut(at)][::-1]), None)

    def after(self, at: int) -> int:
        return next(self._listed(self._order[self._cut(at) + 1 :]), END)

    def after_deciding(self, at: int) -> int:
        """From an open row, the next open one, and then those that were skipped. From a decided row, the next."""
        if not self._rows[at].is_open:
            return self.after(at)
        cut = self._cut(at)
        others = self._listed(self._order[cut + 1 :] + self._order[:cut])
        return next((one for one in others if self._rows[one].is_open), END)

    def _cut(self, at: int) -> int:
        """The row itself need not be listed: a decision may have taken it out of the filter."""
        return len(self._order) if at == END else self._order.index(at)

    def _listed(self, places: Sequence[int]) -> Iterator[int]:
        return filter(self._shown.__contains__, places)


def loinc_name(row: ReviewRow, index: LoincIndex) -> str:
    """The table's: whoever types another code into the sheet may leave the old one's name."""
    return loinc.name if row.code and (loinc := index.get(row.code)) else ""


def _is_within(value: float | None, lowest: float | None, under: float | None) -> bool:
    if value is None:
        return lowest is None and under is None
    return (lowest is None or value >= lowest) and (under is None or value < under)


def _is_named(search: str, name: str, code: str) -> bool:
    """By every word of the search, or by the whole code."""
    name = name.casefold()
    return all(word in name or word == code.casefold() for word in search.casefold().split())
