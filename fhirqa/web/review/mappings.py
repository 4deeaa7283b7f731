"""The page for working through a review sheet of `qa map`."""

import shlex
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import ValidationError

from fhirqa.errors import UsageError
from fhirqa.files.reading import read_bytes
from fhirqa.mapper.loinc.table import is_code
from fhirqa.mapper.review.exports import concept_map_export
from fhirqa.mapper.review.rows import BY_SCORE, Status, tally
from fhirqa.web.authors import Author, Signer
from fhirqa.web.conflicts import fingerprint
from fhirqa.web.paging import paged
from fhirqa.web.rendering import page
from fhirqa.web.review.mapping_decisions import Decision, Outcome, Review, Seen
from fhirqa.web.review.mapping_view import END, OPEN, PAGE_SIZE, Limit, Listing, View
from fhirqa.web.served import Served

router = APIRouter(prefix="/mappings")
_FOUND = 10


async def _review(site: Served) -> Review:
    if site.review is None:
        raise UsageError("start qa serve with --review SHEET and --loinc TABLE")
    return site.review


async def _view(request: Request) -> View:
    try:
        return View.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


Reviewed = Annotated[Review, Depends(_review)]
Viewed = Annotated[View, Depends(_view)]


@router.get("")
def mappings_page(site: Served, view: Viewed, author: Author) -> Response:
    if site.review is None:
        return page("mappings", path=None)
    deciders = {row.decider for row in site.review.sheet.read()} | {view.by, author}
    return page(
        "mappings",
        path=site.review.sheet.path,
        view=view,
        author=author,
        statuses=[OPEN, *Status],
        deciders=[BY_SCORE, *sorted(deciders - {"", BY_SCORE})],
    )


@router.get("/rows")
def listed(review: Reviewed, view: Viewed, number: int = 1, threshold: Limit = None) -> Response:
    rows = review.sheet.read()
    listing = Listing(view, rows, review.index)
    return page(
        "mapping_rows",
        shown=paged(listing.places, number, PAGE_SIZE),
        rows=rows,
        view=view,
        tally=tally(rows),
        reaching=len(review.reaching(threshold, rows, listing)[0]) if threshold is not None else 0,
        index=review.index,
        fingerprint=fingerprint,
    )


@router.get("/desk")
def desk(review: Reviewed, view: Viewed, at: int | None = None) -> Response:
    """The row at a place, or else the first that nobody has decided."""
    return _desk(review, view, at)


@router.post("/desk")
def decide(review: Reviewed, view: Viewed, author: Signer, decision: Decision) -> Response:
    before = Listing(view, review.sheet.read(), review.index)  # the decision may move the row in the order
    outcome = review.decide(decision, author)
    if decision.action in ("comment", "reopen"):
        return _desk(review, view, decision.at, decision.action, outcome)
    return _desk(review, view, before.after_deciding(decision.at), decision.action, outcome, back=decision.at)


@router.post("/selection")
def approve_selected(review: Reviewed, view: Viewed, author: Signer, selected: list[Seen]) -> Response:
    return _desk(review, view, None, "approve all", review.approve_selected(selected, author))


@router.post("/threshold")
def approve_from(review: Reviewed, view: Viewed, score: Annotated[float, Body(ge=0, le=1, embed=True)]) -> Response:
    return _desk(review, view, None, "approve all", review.approve_from(score, view))


@router.post("/undo")
def undo(review: Reviewed, view: Viewed, token: Annotated[str, Body(embed=True)]) -> Response:
    outcome = review.undo(token)
    return _desk(review, view, next(iter(outcome.rows), None), "undo", outcome)


@router.get("/search")
def search_loinc(review: Reviewed, text: Annotated[str, Query(max_length=200)] = "") -> Response:
    text = text.strip()
    candidates = review.mapper.search(text, _FOUND) if text else []
    return page("loinc_search", text=text, is_code=is_code(text), candidates=candidates, index=review.index)


@router.get("/export")
def export_notes(review: Reviewed) -> Response:
    export = concept_map_export(review.sheet.checked(review.index))
    path = review.sheet.path
    return page("mapping_export", export=export, path=path, quoted=shlex.quote(str(path)))


@router.get("/export/concept-map")
def concept_map(review: Reviewed) -> Response:
    export = concept_map_export(review.sheet.checked(review.index))
    return _download(export.content, f"{review.sheet.path.stem}.conceptmap.json")


@router.get("/export/sheet")
def whole_sheet(review: Reviewed) -> Response:
    return _download(read_bytes(review.sheet.path), review.sheet.path.name)


def _download(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _desk(
    review: Review,
    view: View,
    at: int | None,
    action: str = "",
    outcome: Outcome | None = None,
    back: int | None = None,
) -> Response:
    rows = review.sheet.read()
    listing = Listing(view, rows, review.index)
    at = listing.first() if at is None else at if 0 <= at < len(rows) else END
    row = None if at == END else rows[at]
    position = listing.places.index(at) if at in listing.places else None
    return page(
        "mapping",
        at=at,
        row=row,
        key=fingerprint(row),
        term_key=fingerprint(row and row.term),
        listing=listing,
        position=position,
        page_number="" if position is None else position // PAGE_SIZE + 1,
        back=listing.before(at) if back is None else back,
        ahead=listing.after(at) if row else None,
        candidates=[one for one in review.suggestion(row.term).candidates if one.code != row.code] if row else [],
        index=review.index,
        action=action,
        outcome=outcome,
    )
