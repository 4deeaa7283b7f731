"""Puts a form's questions to every patient, in batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
from fhirqa.qa.table.values import AnswerTable, Cell, CellStatus, PatientRow
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.model.chart import Chart
from fhirqa.records.model.values import making_many
from fhirqa.records.population import Population, as_stores, gather
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import Location, open_data

Progress = Callable[[str, int, int | None], None]

_STEP = "Patients"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of `qa table`, under the same names."""

    cohort: str | None = None
    now: datetime | str | None = None
    model: str | PathLike[str] | None = None
    encoder: str | PathLike[str] | None = None
    vocab: Paths = ()
    extend_vocab: Paths = ()
    notes: bool = True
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
    notes: bool
    run: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def of(cls, options: TableOptions) -> "_Setup":
        is_folder = options.encoder and Path(options.encoder).is_dir()
        encoder = _resolved(options.encoder) if is_folder else options.encoder
        sources = VocabularySources.of(options.vocab, options.extend_vocab).resolved()
        return cls(_resolved(options.model), str(encoder) if encoder else None, sources, options.notes)


@dataclass(frozen=True)
class _Opened:
    """Unless the data came as a Dataset, it is in `stores`, which any process can read."""

    data: Dataset
    stores: Sequence[Path] = ()
    folder: Path = Path()  # the run's own
    skipped: Counter[str] = field(default_factory=Counter)  # by loading files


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
    form.check_wording(engine)
    with _opened(sources, options, credentials, progress) as opened:
        form.check_meaning(engine, opened.data)
        skipped = opened.skipped + opened.data.skipped
        cohort = engine.cohort(options.cohort, opened.data, now) if options.cohort else None
        only = frozenset(cohort.patients) if cohort else None
        if opened.stores:
            rows = _from_stores(setup, form, opened, only, options, skipped, progress)
        else:
            rows, skipped = _from_dataset(engine, form, opened.data, only, progress), opened.data.skipped
    if not (rows or cohort):
        raise DataError("no patient in the data")
    table = AnswerTable({one.name: one.question for one in form.fields}, tuple(rows), skipped=skipped)
    return replace(table, cohort=cohort.answer.text, undecided=cohort.undecided) if cohort else table


def ask_patients(
    engine: Engine, questions: Questions, data: Dataset, patients: Sequence[str], now: str | None = None
) -> AnswerTable:
    """A row for each of these ids, in their order and in this process. There may be no questions."""
    form = Questionnaire.read(questions, now, has_lines=False) if questions else Questionnaire(())
    form.check_wording(engine)
    form.check_meaning(engine, data)
    rows = (_row(engine, form.fields, one, partial(data.chart_by_id, one)) for one in patients)
    return AnswerTable({one.name: one.question for one in form.fields}, tuple(rows))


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
    return Engine(setup.model, setup.encoder, setup.sources.vocab, setup.sources.extend_vocab, setup.notes)


@contextmanager
def _opened(
    sources: Sequence[Location | Dataset], options: TableOptions, credentials: Credentials | None, progress: Progress
) -> Iterator[_Opened]:
    if sources and isinstance(sources[0], Dataset):
        yield _Opened(sources[0])
        return
    with _scratch(options.work) as name:
        folder, skipped = Path(name), Counter[str]()
        stores = as_stores(
            list(map(str, sources)), folder, credentials, lambda n: progress("Resources", n, None), skipped
        )
        yield _Opened(open_data(*stores, concept_map=options.concept_map), stores, folder, skipped)


def _scratch(work: str | PathLike[str] | None) -> TemporaryDirectory[str]:
    parent = Path(work or cache_folder() / "runs").resolve()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix="table-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise DataError(f"{parent}: {error.strerror}; --work names another folder to work in") from None


@making_many()
def _from_dataset(
    engine: Engine, form: Questionnaire, data: Dataset, only: frozenset[str] | None, progress: Progress
) -> list[PatientRow]:
    ids, rows = [one.id for one in data.patients if only is None or one.id in only], []
    for patient in ids:
        rows.append(_row(engine, form.fields, patient, partial(data.chart_by_id, patient)))
        progress(_STEP, len(rows), len(ids))
    return rows


def _from_stores(
    setup: _Setup,
    form: Questionnaire,
    opened: _Opened,
    only: frozenset[str] | None,
    options: TableOptions,
    skipped: Counter[str],
    progress: Progress,
) -> list[PatientRow]:
    """Adds to `skipped` what the charts leave out."""
    population, rows = gather(list(map(str, opened.stores)), opened.folder, only=only), list[PatientRow]()
    progress(_STEP, 0, population.patients)
    fill = partial(_fill_batch, setup, form.fields, population, _resolved(options.concept_map))
    with workers(population.batches, options.jobs, options.scheduler, takes_part=True) as run:
        for own, left_out in run(fill, range(population.batches)):
            rows += own
            skipped.update(left_out)
            progress(_STEP, len(rows), population.patients)
    return sorted(rows, key=lambda row: row.patient)


@making_many()
def _fill_batch(
    setup: _Setup, fields: Sequence[Field], population: Population, concept_map: Path | None, batch: int
) -> tuple[list[PatientRow], Counter[str]]:
    skipped, mappings = Counter[str](), ConceptMap.read(concept_map) if concept_map else None
    return [_row(_engine(setup), fields, *one) for one in population.readers(batch, skipped, mappings)], skipped


def _row(engine: Engine, fields: Sequence[Field], patient: str, read: Callable[[], Chart]) -> PatientRow:
    """A chart that cannot be read spoils only its own cells."""
    try:
        chart = read()
    except DataError as error:
        return PatientRow(patient, "", "", "", {one.name: Cell(CellStatus.ERROR, str(error)) for one in fields})
    answers = list[Answer]()
    for one in fields:
        try:
            answers.append(engine.ask(one.question, chart, one.now, answers[-1] if one.follows and answers else None))
        except FhirqaError as error:
            answers.append(Answer(Status.ERROR, str(error)))
    cells = {one.name: Cell.of(answer) for one, answer in zip(fields, answers, strict=True)}
    as_of = next((answer.as_of for answer in answers if answer.as_of), "")
    return PatientRow(patient, chart.patient.name, next(iter(chart.patient.identifiers), ""), as_of, cells)
