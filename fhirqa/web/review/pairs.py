"""The page for labelling the pairs of `qa overlap sample`."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import BaseModel, Field

from fhirqa.errors import DataError, UsageError
from fhirqa.files.editing.table_file import TableFile
from fhirqa.files.reading import read_bytes
from fhirqa.files.writing import locked
from fhirqa.overlap.report.page import impurity_plot
from fhirqa.overlap.study.calibration import calibrate
from fhirqa.overlap.study.pairs import Pair, distinct, read_pairs
from fhirqa.web.authors import Author, Signer
from fhirqa.web.conflicts import ConflictError, fingerprint
from fhirqa.web.paging import Place
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/pairs")
_Answer = Literal["yes", "no", "none"]
_COLUMNS = {"concept": ["concept"], "similar": ["similar", "label"], "decided by": ["decided by"]}
_ANSWERS = {True: "yes", False: "no", None: "none"}


def checked_file(path: Path) -> Path:
    read_pairs(path)
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise UsageError(f"{path}: labels are saved only to a .csv, .tsv or .xlsx file")
    return path


def _file(site: Site) -> Path:
    if site.pairs is None:
        raise UsageError("start qa serve with --pairs FILE")
    return site.pairs


def _key(pair: Pair) -> str:
    return fingerprint(pair.key)


def _shuffled(pairs: list[Pair]) -> list[Pair]:
    """A pair that was drawn twice is asked once. The order is shuffled, always alike, so that it sways no label."""
    return sorted(distinct(pairs), key=_key)


@router.get("")
def pairs_page(site: Served, author: Author) -> Response:
    return page("pairs", path=site.pairs, author=author)


@router.get("/desk")
def desk(site: Served, at: int | None = None, after: int = -1) -> Response:
    """The pair at a place, or else the next one without a label."""
    rows = read_pairs(_file(site))
    pairs = _shuffled(rows)
    place = Place.among([one.similar is None for one in pairs], at, after)
    pair = pairs[place.at] if place.at < place.total else None
    try:
        chosen, lacking = calibrate(rows), ""
    except DataError as error:
        chosen, lacking = None, str(error) if len({one.similar for one in pairs} - {None}) > 1 else ""
    return page(
        "pair",
        path=site.pairs,
        place=place,
        pair=pair,
        key=_key(pair) if pair else "",
        chosen=chosen,
        plot=impurity_plot(chosen.impurity, chosen.threshold) if chosen else None,
        lacking=lacking,
    )


class Label(BaseModel):
    """`seen` is the label that the pair had when the page showed it."""

    at: Annotated[int, Field(ge=0)]
    key: str
    seen: _Answer
    similar: _Answer


@router.post("/desk")
def label(site: Served, author: Signer, given: Label) -> Response:
    with locked(path := _file(site)):
        own = {row: pair for row, pair in enumerate(read_pairs(path)) if _key(pair) == given.key}
        if not own:
            raise ConflictError(f"{path.name} has other pairs than when the page was loaded, so nothing was saved")
        file = TableFile.parse(read_bytes(path), path, _COLUMNS, ["decided by"])
        labels = [_ANSWERS[pair.similar] for pair in distinct(own.values())]
        if given.seen not in labels and (now := labels[0]) != given.similar:
            did = "cleared this pair's label" if now == "none" else f"labelled this pair {now}"
            who = file.table.rows[min(own)]["decided by"] or "someone else"
            raise ConflictError(f"{who} has just {did}, so yours was not saved. Answer again to overrule them")
        similar, by = ("", "") if given.similar == "none" else (given.similar, author)
        file.edited({row: {"similar": similar, "decided by": by} for row in own}).save()
    return desk(site, given.at) if given.similar == "none" else desk(site, after=given.at)
