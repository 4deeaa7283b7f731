"""The Population page: a thread of questions about everyone, each with a table of its patients."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import Annotated, Literal

from fastapi import APIRouter, Form
from fastapi.responses import Response
from pydantic import Field

from fhirqa.errors import UsageError
from fhirqa.qa.answer import Answer, AnswerType, Item
from fhirqa.qa.engine import Engine
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.population.report import Included
from fhirqa.qa.table.filling import ask_patients
from fhirqa.qa.table.values import AnswerTable, Cell, CellStatus
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.web.ask import choices, evidence, highlights
from fhirqa.web.ask.turns import Asked, Turn
from fhirqa.web.paging import paged
from fhirqa.web.picker import Picker
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/population")
_ROWS_ON_A_PAGE, _COLUMNS_AT_MOST, _ANSWERS_KEPT, _RECORDS_SHOWN = 25, 30, 16, 3
_CLOCK_STEP = 300  # seconds for which an answer as of the clock serves its table's pages and download
_MEDIA = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


class AskedForTable(Asked):
    columns: list[str] = Field([], max_length=_COLUMNS_AT_MOST)
    number: int = 1  # of the page
    format: Literal["csv", "xlsx"] = "csv"


@router.get("")
def population_page(site: Served, now: str = "") -> Response:
    return page("population", site=site, picker=Picker(now), is_of_everyone=True)


@router.post("/answer")
def answer(site: Served, asked: Annotated[Asked, Form()]) -> Response:
    turn = _turn(site, asked)
    found, ask = turn.answer, partial(_answer, site, now=asked.now, follows=asked.follows)
    topics = site.data.census.topics if found.choices else ()
    is_listed = found.type is AnswerType.LIST and not _own_values(found)
    return page(
        "population_answer",
        turn=turn,
        pieces=highlights.pieces(asked.question, found.explanation.spans),
        choices=[one for one in choices.choices(asked.question, found, topics, ask) if one.question],
        items=list(map(evidence.of_item, turn.items)) if is_listed else [],
    )


@router.post("/patients")
def patients(site: Served, asked: Annotated[AskedForTable, Form()]) -> Response:
    """Added columns are worked out for one page at a time."""
    found = _turn(site, asked).answer
    everyone = sorted(_included(found), key=lambda one: one.is_undecided)
    shown = paged(everyone, asked.number, _ROWS_ON_A_PAGE)
    table = _table(site, asked, found, shown.rows)
    people = {one.patient.id: one.patient for one in site.data.census.members}
    rows = [(one, people[one.patient], _reasons(one), row) for one, row in zip(shown.rows, table.rows, strict=True)]
    return page("population_rows", asked=asked, shown=shown, rows=rows, table=table, shown_value=_shown_value)


@router.post("/download")
def download(site: Served, asked: Annotated[AskedForTable, Form()]) -> Response:
    """As `qa table` writes it."""
    found = _turn(site, asked).answer
    table = _table(site, asked, found, [one for one in _included(found) if not one.is_undecided])
    with TemporaryDirectory() as folder:
        table.write(path := Path(folder, f"patients.{asked.format}"))
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type=_MEDIA[asked.format])


def _turn(site: Site, asked: Asked) -> Turn:
    alone = _answer(site, asked.question, asked.now)
    if alone.can_be_followed or not asked.follows:
        return Turn(asked, alone)
    found = _answer(site, asked.question, asked.now, asked.follows)
    return Turn(asked, found, continues=found.can_be_followed)


def _answer(site: Site, question: str, now: str, follows: Sequence[str] = ()) -> Answer:
    return _last_of(site.engine, site.data, (*follows, question), site.time(now), time() // _CLOCK_STEP)


@lru_cache(maxsize=_ANSWERS_KEPT)
def _last_of(engine: Engine, data: Dataset, questions: tuple[str, ...], now: str | None, step: float) -> Answer:
    earlier = _last_of(engine, data, questions[:-1], now, step) if questions[1:] else None
    return engine.ask_population(questions[-1], data, now, earlier)


def _included(answer: Answer) -> Sequence[Included]:
    if not answer.population:
        raise UsageError(answer.text)
    if answer.type is AnswerType.PATIENTS and isinstance(answer.value, tuple):  # perhaps only those at an extreme
        named = {one.value for one in answer.value}
        return [one for one in answer.population.patients if one.is_undecided or one.patient in named]
    return answer.population.patients


def _table(site: Site, asked: AskedForTable, answer: Answer, people: Sequence[Included]) -> AnswerTable:
    """Where the question asked for each one's value, that is the first column."""
    ids = [one.patient for one in people]
    table = ask_patients(site.engine, asked.columns, site.data.at_hand, ids, site.time(asked.now))
    if not (values := _own_values(answer)):
        return table
    assert answer.plan and answer.plan.measure
    name, undecided = answer.plan.measure.words, set(answer.undecided)
    rows = (
        replace(row, cells={name: _cell(values.get(row.patient), row.patient in undecided), **row.cells})
        for row in table.rows
    )
    return replace(table, questions={name: name, **table.questions}, rows=tuple(rows))


def _own_values(answer: Answer) -> dict[str, Item]:
    plan = answer.plan
    is_of_each = plan and plan.measure and not (plan.aggregate or plan.top)
    return {one.label: one for one in answer.value} if is_of_each and isinstance(answer.value, tuple) else {}


def _cell(item: Item | None, is_undecided: bool) -> Cell:
    if item is None or is_undecided or item.value is None:
        return Cell(CellStatus.CANNOT_TELL if is_undecided or not item else CellStatus.NO_RECORD, "")
    text = f"{evidence.value_of(item)} on {item.time[:10]}" if item.time else evidence.value_of(item)
    return Cell(CellStatus.ANSWERED, text, item.value, item.unit, item.comparator)


def _shown_value(cell: Cell) -> str:
    value = cell.value if isinstance(cell.value, int | float | str | None) else str(cell.value)
    return evidence.value_of(Item(value, cell.unit, None, "", cell.comparator))


def _reasons(one: Included) -> list[tuple[str, str]]:
    """A record of each of a few concepts, as its reference and in words. Each kind of record has its turn."""
    by_kind: dict[Kind, dict[Concept, Event]] = defaultdict(dict)
    for record in (own for own in one.records if not own.reference.startswith("Patient/")):
        by_kind[record.kind].setdefault(record.concept, record)
    turns = zip_longest(*(own.values() for own in by_kind.values()))
    records = [record for turn in turns for record in turn if record][:_RECORDS_SHOWN]
    return [(record.reference, phrasing.brief(record, with_name=True)) for record in records]
