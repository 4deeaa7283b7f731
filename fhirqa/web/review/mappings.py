"""The page for working through a review sheet of `qa map`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Query
from fastapi.responses import Response

from fhirqa.errors import UsageError
from fhirqa.files.writing import locked
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.review.sheet import ReviewRow, Status, read_review, write_review
from fhirqa.web.conflicts import ConflictError, fingerprint
from fhirqa.web.paging import Place, matching, paged
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/mappings")
_OPEN = (Status.SUGGESTED, Status.NO_MATCH)
_PAGE_SIZE = 15
_FOUND = 10


def _sheet(site: Site) -> tuple[Path, Mapper]:
    if site.review is None or site.mapper is None:
        raise UsageError("start qa serve with --review SHEET and --loinc TABLE")
    return site.review, site.mapper


def _key(row: ReviewRow) -> str:
    return fingerprint(replace(row, line=None))  # saving a CSV file may move its lines


def _words(row: ReviewRow) -> str:
    return " ".join(row.cells().values())


@router.get("")
def mappings_page(site: Served) -> Response:
    return page("mappings", path=site.review, statuses=list(Status))


@router.get("/rows")
def listed(site: Served, search: str = "", status: str = "", number: int = 1) -> Response:
    rows = read_review(_sheet(site)[0])
    own = ((at, row) for at, row in enumerate(rows) if not status or row.status == status)
    shown = paged(matching(own, search, lambda pair: _words(pair[1])), number, _PAGE_SIZE)
    return page("mapping_rows", shown=shown, counts=Counter(row.status for row in rows))


@router.get("/desk")
def desk(site: Served, at: int | None = None, after: int = -1) -> Response:
    """The row at a place, or else the next one that nobody has decided."""
    path, mapper = _sheet(site)
    rows = read_review(path)
    place = Place.among([one.status in _OPEN for one in rows], at, after)
    row = rows[place.at] if place.at < place.total else None
    others = [one for one in mapper.suggest([row.term])[0].candidates if one.code != row.loinc] if row else []
    return page(
        "mapping",
        path=path,
        place=place,
        row=row,
        key=_key(row) if row else "",
        candidates=others,
        index=mapper.index,
        is_open=row is not None and row.status in _OPEN,
    )


@router.get("/search")
def search_loinc(site: Served, text: Annotated[str, Query(max_length=200)] = "") -> Response:
    mapper = _sheet(site)[1]
    return page("loinc_search", candidates=mapper.search(text, _FOUND) if text.strip() else None, index=mapper.index)


@router.post("/desk")
def decide(
    site: Served,
    at: Annotated[int, Form(ge=0)],
    key: Annotated[str, Form()],
    decision: Annotated[str, Form(description="A LOINC code to approve, or unmapped, reopen or comment")],
    comment: Annotated[str, Form(max_length=2000)] = "",
) -> Response:
    path, mapper = _sheet(site)
    with locked(path):
        rows = read_review(path)
        if at >= len(rows) or _key(rows[at]) != key:
            raise ConflictError("this row has been changed since it was shown; reload the page")
        rows[at] = replace(_decided(rows[at], decision, mapper), comment=comment.strip())
        write_review(path, rows)
    return desk(site, at) if decision in ("comment", "reopen") else desk(site, after=at)


def _decided(row: ReviewRow, decision: str, mapper: Mapper) -> ReviewRow:
    if decision == "comment":
        return row
    if decision == "reopen":
        return replace(row, status=Status.SUGGESTED if row.loinc else Status.NO_MATCH)
    if decision == "unmapped":
        return replace(row, status=Status.UNMAPPED, loinc="", loinc_name="", score="", reason="")
    if (loinc := mapper.index.get(decision)) is None:
        raise UsageError(f"{decision[:40]!r} is not in the LOINC table")
    if loinc.code != row.loinc:
        row = replace(row, loinc=loinc.code, score="", reason="chosen by a reviewer")
    return replace(row, status=Status.APPROVED, loinc_name=loinc.name)
