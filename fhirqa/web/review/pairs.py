"""The page for labelling the pairs of `qa overlap sample`."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Form
from fastapi.responses import Response

from fhirqa.errors import DataError, UsageError
from fhirqa.files.tables import read_table
from fhirqa.files.writing import locked, write_csv
from fhirqa.overlap.report.page import impurity_plot
from fhirqa.overlap.study.calibration import calibrate
from fhirqa.overlap.study.pairs import Pair, distinct, read_pairs
from fhirqa.web.conflicts import ConflictError, fingerprint
from fhirqa.web.paging import Place
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/pairs")


def checked_file(path: Path) -> Path:
    read_pairs(path)
    if path.suffix.lower() != ".csv" or read_table(path, {"concept": ["concept"]}).header_line != 1:
        raise UsageError(f"{path}: labels are saved only to a .csv file whose first line is its header")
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
def pairs_page(site: Served) -> Response:
    return page("pairs", path=site.pairs)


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


@router.post("/desk")
def label(
    site: Served,
    at: Annotated[int, Form(ge=0)],
    key: Annotated[str, Form()],
    similar: Annotated[Literal["yes", "no", "none"], Form()],
) -> Response:
    with locked(path := _file(site)):
        if not (own := [row for row, pair in enumerate(read_pairs(path)) if _key(pair) == key]):
            raise ConflictError(f"{path.name} has other pairs than when the page was loaded; reload it")
        # Only the label is set, so that columns which people have added stay.
        table = read_table(path, {"similar": ["similar", "label"]})
        lines = [list(one.cells) for one in table.rows]
        for row in own:
            lines[row][table.positions["similar"]] = "" if similar == "none" else similar
        write_csv(path, table.header, lines, for_excel=True)
    return desk(site, at) if similar == "none" else desk(site, after=at)
