"""Puts a form's questions to every patient, in batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.files.workers import workers
from fhirqa.files.writing import cache_folder
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.batch import Questions
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.table.fields import Field, Questionnaire
from fhirqa.qa.table.values import AnswerTable, Cell, PatientRow
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.files import is_store
from fhirqa.records.model.chart import Patient
from fhirqa.records.population import as_stores
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import Location, open_data

Progress = Callable[[str, int, int | None], None]
_Filled = tuple[list[PatientRow], Counter[str]]

_STEP = "Patients"
_BATCH_SIZES = 8, 200  # patients: enough to be worth opening the store, and few enough to share out evenly
_BATCHES_WANTED = 64
_WORTH_A_PROCESS = 20  # patients


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of `qa table`, under the same names."""

    cohort: str | None = None
    now: datetime | str | None = None
    model: str | PathLike[str] | None = None
    encoder: str | PathLike[str] | None = None
    vocab: Paths = ()
    extend_vocab: Paths = ()
    concept_map: str | PathLike[str] | None = None
    jobs: int | None = None
    scheduler: str | None = None
    work: str | PathLike[str] | None = None


@dataclass(frozen=True)
class _Setup:
    """What a worker makes its engine from. `run` keeps one that outlives the run from serving the next."""

    model: Path | None
    encoder: str | None
    sources: VocabularySources
    run: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def of(cls, options: TableOptions) -> "_Setup":
        is_folder = options.encoder and Path(options.encoder).is_dir()
        encoder = _resolved(options.encoder) if is_folder else options.encoder
        sources = VocabularySources.of(options.vocab, options.extend_vocab).resolved()
        return cls(_resolved(options.model), str(encoder) if encoder else None, sources)


def ask_table(
    questions: Questions,
    *sources: Location | Dataset,
    options: TableOptions | None = None,
    credentials: Credentials | None = None,
    progress: Progress = lambda *_: None,
) -> AnswerTable:
    """A row for each patient and a column for each question. With no sources, of the demo patients.

    Files, stores and servers are asked on all cores; a Dataset, in this process. `progress` is told a step's name,
    how much of it is done, and how much there is.
    """
    options = options or TableOptions()
    now = options.now.isoformat() if isinstance(options.now, datetime) else options.now
    _check(options, sources)
    form, setup = Questionnaire.read(questions, now), _Setup.of(options)
    engine = _engine(setup)
    with _opened(sources, options, credentials, progress) as (data, stores, loading):
        form.check(engine, data)
        skipped = loading + data.skipped
        patients, cohort, undecided = _chosen(engine, data, options.cohort, now)
        progress(_STEP, 0, len(patients))
        rows = list[PatientRow]()
        if stores:
            fill = partial(_fill_from_stores, setup, form.fields, stores, _resolved(options.concept_map))
            for own, left_out in _in_batches(fill, patients, options):
                rows += own
                skipped += left_out
                progress(_STEP, len(rows), len(patients))
        else:
            for patient in patients:
                rows.append(_row(engine, form.fields, data, patient))
                progress(_STEP, len(rows), len(patients))
            skipped = data.skipped
    rows.sort(key=lambda row: row.patient)
    return AnswerTable({one.name: one.question for one in form.fields}, tuple(rows), cohort, undecided, skipped)


def _check(options: TableOptions, sources: Sequence[Location | Dataset]) -> None:
    parse_now(options.now)
    if options.jobs is not None and options.jobs < 1:
        raise UsageError("--jobs is a number of processes from 1 up")
    if options.cohort is not None and not options.cohort.strip():
        raise UsageError("the question of --cohort is empty")
    is_open = any(isinstance(one, Dataset) for one in sources)
    if is_open and (sources[1:] or options.scheduler or options.concept_map):
        raise UsageError("a Dataset is asked alone, as it is and in this process; name its files or its store instead")


def _resolved(path: str | PathLike[str] | None) -> Path | None:
    return Path(path).resolve() if path else None


@lru_cache(maxsize=1)
def _engine(setup: _Setup) -> Engine:
    return Engine(setup.model, setup.encoder, setup.sources.vocab, setup.sources.extend_vocab)


@contextmanager
def _opened(
    sources: Sequence[Location | Dataset], options: TableOptions, credentials: Credentials | None, progress: Progress
) -> Iterator[tuple[Dataset, list[Path], Counter[str]]]:
    """The data, the stores from which any process can read it, and what loading them left out."""
    if sources and isinstance(sources[0], Dataset):
        yield sources[0], [], Counter()
        return
    locations, skipped = list(map(str, sources)), Counter[str]()
    with ExitStack() as stack:
        are_stores = locations and all(is_store(Path(one)) for one in locations)
        folder = Path() if are_stores else Path(stack.enter_context(_scratch(options.work)))
        stores = as_stores(locations, folder, credentials, lambda done: progress("Resources", done, None), skipped)
        yield open_data(*stores, concept_map=options.concept_map), stores, skipped


def _scratch(work: str | PathLike[str] | None) -> TemporaryDirectory[str]:
    parent = Path(work or cache_folder() / "runs").resolve()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix="table-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise DataError(f"{parent}: {error.strerror}; --work names another folder to work in") from None


def _chosen(
    engine: Engine, data: Dataset, cohort: str | None, now: str | None
) -> tuple[Sequence[Patient], str, tuple[str, ...]]:
    if not data.patients:
        raise DataError("no patient in the data")
    if cohort is None:
        return data.patients, "", ()
    chosen = engine.cohort(cohort, data, now)
    ids = set(chosen.patients)
    return [one for one in data.patients if one.id in ids], chosen.answer.text, chosen.undecided


def _in_batches(
    fill: Callable[[Sequence[Patient]], _Filled], patients: Sequence[Patient], options: TableOptions
) -> Iterator[_Filled]:
    size = min(max(len(patients) // _BATCHES_WANTED, _BATCH_SIZES[0]), _BATCH_SIZES[1])
    batches = [patients[at : at + size] for at in range(0, len(patients), size)]
    useful = len(batches) if options.jobs else len(patients) // _WORTH_A_PROCESS
    with workers(useful, options.jobs, options.scheduler) as run:
        yield from run(fill, batches)


def _fill_from_stores(
    setup: _Setup, fields: Sequence[Field], stores: list[Path], concept_map: Path | None, patients: Sequence[Patient]
) -> _Filled:
    data = open_data(*stores, concept_map=concept_map)
    counted = data.skipped
    return [_row(_engine(setup), fields, data, one) for one in patients], data.skipped - counted


def _row(engine: Engine, fields: Sequence[Field], data: Dataset, patient: Patient) -> PatientRow:
    """A chart that cannot be read spoils only its own cells."""
    answers = list[Answer]()
    for one in fields:
        earlier = answers[-1] if one.follows and answers else None
        try:
            answers.append(engine.ask(one.question, data.chart_by_id(patient.id), one.now, earlier))
        except FhirqaError as error:
            answers.append(Answer(Status.ERROR, str(error)))
    cells = {one.name: Cell.of(answer) for one, answer in zip(fields, answers, strict=True)}
    as_of = next((answer.as_of for answer in answers if answer.as_of), "")
    return PatientRow(patient.id, patient.name, next(iter(patient.identifiers), ""), as_of, cells)
