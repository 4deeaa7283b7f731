"""A table of answers: its cells, and its columns as they are written."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from os import PathLike
from pathlib import Path

from fhirqa.errors import UsageError
from fhirqa.files.frames import Columns, Datum, Tabular, as_text
from fhirqa.files.workbooks import LONGEST_CELL, write_workbook
from fhirqa.files.writing import check_writable, write_csv
from fhirqa.qa.answer import Answer, AnswerType, Scalar, Status
from fhirqa.qa.parsing.roles import Sort

_BESIDE = ("unit", "comparator", "status", "source", "evidence", "text")
_OF_THE_PATIENT = ("patient name", "patient identifier", "as of")


class CellStatus(StrEnum):
    ANSWERED = "answered"
    NO_RECORD = "no record"  # the value is empty, or a false or a 0 that rests on silence
    CANNOT_TELL = "could not tell"
    ERROR = "error"


_SHADES = {CellStatus.NO_RECORD: "E7E7E7", CellStatus.CANNOT_TELL: "FFE9B3", CellStatus.ERROR: "F8CBC4"}


@dataclass(frozen=True, slots=True)
class Cell:
    """What `qa ask` says of one patient."""

    status: CellStatus
    text: str
    value: Datum = None
    unit: str | None = None
    comparator: str | None = None
    evidence: tuple[str, ...] = ()
    recorded: str | None = None  # a time as the record has it, with its offset
    source: str = "codes"  # or notes

    @classmethod
    def of(cls, answer: Answer) -> "Cell":
        recorded = str(answer.value) if answer.type is AnswerType.TIME and answer.value else None
        own = answer.text, answer.datum, answer.unit, answer.comparator, answer.evidence, recorded
        return cls(_status_of(answer), *own, answer.source)


def _status_of(answer: Answer) -> CellStatus:
    if answer.status is not Status.ANSWERED:
        own = {Status.NOT_FOUND: CellStatus.NO_RECORD, Status.ERROR: CellStatus.ERROR}
        return own.get(answer.status, CellStatus.CANNOT_TELL)
    # A stopped order or a resolved problem is a real "no" to a question about the present.
    is_of_now = answer.understood is not None and answer.understood.sort is Sort.IS
    has_ended = is_of_now and {one.current for one in answer.records} == {False}
    is_silent = answer.is_from_silence and answer.type in (AnswerType.BOOLEAN, AnswerType.COUNT) and not has_ended
    return CellStatus.NO_RECORD if is_silent else CellStatus.ANSWERED


@dataclass(frozen=True, slots=True)
class PatientRow:
    patient: str
    name: str
    identifier: str  # the first
    as_of: str
    cells: Mapping[str, Cell]

    def __getitem__(self, column: str) -> Cell:
        return self.cells[column]


def headings_for(names: Iterable[str]) -> Iterator[str]:
    """All that a table of these questions may have."""
    yield from ("patient", *_OF_THE_PATIENT)
    for name in names:
        yield from (name, *(f"{name} {key}" for key in _BESIDE))


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"{path}: a table is named .csv or .xlsx")
    check_writable(path)


@dataclass(frozen=True)
class AnswerTable(Tabular):
    questions: Mapping[str, str]  # by the names of their columns
    rows: tuple[PatientRow, ...] = field(repr=False)  # by id
    cohort: str = ""  # the answer to the question that chose the patients
    undecided: tuple[str, ...] = ()  # they have no row, as their charts cannot tell whether they are in the cohort
    skipped: Counter[str] = field(default_factory=Counter, repr=False)

    def tally(self, column: str) -> Counter[CellStatus]:
        return Counter(row[column].status for row in self.rows)

    def columns(self) -> Columns:
        """A question has a unit, a comparator or a source beside it only if some answer needs one."""
        columns: Columns = {"patient": [row.patient for row in self.rows]}
        for name in self.questions:
            cells = [row[name] for row in self.rows]
            columns[name] = [cell.value for cell in cells]
            for key in ("unit", "comparator"):
                if any(own := [getattr(cell, key) for cell in cells]):
                    columns[f"{name} {key}"] = own
            columns[f"{name} status"] = [cell.status.value for cell in cells]
            if any(cell.source != "codes" for cell in cells):
                columns[f"{name} source"] = [cell.source for cell in cells]
            columns[f"{name} evidence"] = [_that_fit(cell.evidence) for cell in cells]
            columns[f"{name} text"] = [cell.text for cell in cells]
        for heading, key in zip(_OF_THE_PATIENT, ("name", "identifier", "as_of"), strict=True):
            columns[heading] = [getattr(row, key) or None for row in self.rows]
        return columns

    def write(self, out: str | PathLike[str]) -> None:
        """As CSV or xlsx, by the name's ending."""
        check_destination(path := Path(out))
        columns = self.columns()
        if path.suffix.lower() == ".xlsx":
            shades = {name: [_SHADES.get(row[name].status) for row in self.rows] for name in self.questions}
            write_workbook(path, columns, shades)
        else:
            columns |= {name: [_in_csv(row[name]) for row in self.rows] for name in self.questions}
            write_csv(path, list(columns), zip(*columns.values(), strict=True))


def _in_csv(cell: Cell) -> Scalar:
    """A number stays one, so that a negative one is not marked as text."""
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        return cell.value
    return cell.recorded or as_text(cell.value)


def _that_fit(evidence: tuple[str, ...]) -> str | None:
    """A spreadsheet's cell holds only so much."""
    if len(whole := " ".join(evidence)) <= LONGEST_CELL:
        return whole or None
    kept = whole[: LONGEST_CELL - len(f" and {len(evidence)} more")].split()[:-1]
    return f"{' '.join(kept)} and {len(evidence) - len(kept)} more"
