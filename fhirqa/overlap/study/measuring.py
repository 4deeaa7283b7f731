"""A whole run: gather, compare, add up. One that is killed goes on where it stopped."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import get_args

import orjson
from filelock import FileLock

from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.files.workers import Run, workers
from fhirqa.files.writing import cache_folder, replacing, write_text
from fhirqa.normalizer.cache import code_digest, file_stamps
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.notes.extraction import rule_sets
from fhirqa.overlap.matching.similarities import Method
from fhirqa.overlap.matching.thresholds import choose_thresholds
from fhirqa.overlap.report.page import write_report
from fhirqa.overlap.report.results import Overlap
from fhirqa.overlap.report.tally import Tally
from fhirqa.overlap.study.batches import Job, Settings, compare_batch
from fhirqa.overlap.study.cohorts import CodeCohort, PatientCohort
from fhirqa.overlap.study.grouping import By
from fhirqa.overlap.study.languages import VOCABULARY_ADVICE, LanguageError, check_languages
from fhirqa.overlap.study.pairs import Pair
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.population import Population, gather
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.sources import Location

_CODE = [f"{package}/**/*.{kind}" for package in ("overlap", "notes", "normalizer", "records") for kind in ("py", "t*")]
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True, kw_only=True)
class OverlapOptions:
    """The options of `qa overlap`, under the same names."""

    by: By = "record"
    method: Method = "verified"
    encoder: str = DEFAULT_ENCODER
    threshold: float | None = None
    domain_thresholds: Mapping[str, float] = field(default_factory=dict)
    thresholds: str | PathLike[str] | None = None
    vocab: Paths = ()
    extend_vocab: Paths = ()
    model: str | PathLike[str] | None = None
    language: str | None = None
    rules: Paths = ()
    cohorts: Sequence[str | PatientCohort] = ()
    window: float | None = None
    with_history: bool = False
    concept_map: str | PathLike[str] | None = None
    jobs: int | None = None
    scheduler: str | None = None
    work: str | PathLike[str] | None = None


def measure_overlap(
    *sources: Location,
    options: OverlapOptions | None = None,
    out: str | PathLike[str] | None = None,
    credentials: Credentials | None = None,
    progress: Progress = lambda *_: None,
) -> Overlap:
    """Of FHIR or OMOP data; with no sources, of the demo. `out` gets report.html, overlap.json and matches.csv.

    `progress` is told a step's name, how much of it is done, and how much there is.
    """
    options = options or OverlapOptions()
    locations = [str(Path(one).resolve()) if Path(one).exists() else str(one) for one in sources]
    job, tally = _job(locations, _settings(options, bool(out)), options.work), Tally()
    if out and Path(out).exists() and not Path(out).is_dir():
        raise UsageError(f"{out} is a file; --out takes a folder")
    progress("Vocabulary", 0, None)
    # Compiled before the workers need them; in a copy, so that no arrays travel with the job.
    for vocabulary in replace(job.settings.vocabularies).all:
        tally.leave_out("vocabulary", vocabulary.skipped)
    with _run_folder(job):
        population = _population(job, locations, credentials, progress)
        tally.leave_out("skipped", population.skipped)
        tally.leave_out("skipped", ConceptMap.read(Path(options.concept_map)).skipped if options.concept_map else {})
        tally.leave_out("unread", population.unread_notes)
        with workers(population.batches, options.jobs, options.scheduler) as run:
            resumed = _compare(job, population, run, tally, progress)
        thresholds, cohorts = job.settings.thresholds, job.settings.cohorts
        result = Overlap(tally, options.by, thresholds, cohorts, options.window, options.with_history, resumed)
        if out:
            _join_matches(job, population, Path(out, "matches.csv"))
            write_text(Path(out, "overlap.json"), orjson.dumps(result.to_json(), option=orjson.OPT_INDENT_2).decode())
            write_report(Path(out, "report.html"), result)
    return result


def sample_pairs(
    *sources: Location,
    options: OverlapOptions | None = None,
    credentials: Credentials | None = None,
    progress: Progress = lambda *_: None,
) -> list[Pair]:
    """The pairs to label for `calibrate`. They do not depend on a threshold, so none need be known."""
    options = replace(options or OverlapOptions(), threshold=1, thresholds=None)
    return measure_overlap(*sources, options=options, credentials=credentials, progress=progress).pairs()


def _settings(options: OverlapOptions, has_rows: bool) -> Settings:
    """Whatever is wrong with the call shows here, before the data is read."""
    for name, value, choices in (("by", options.by, get_args(By)), ("method", options.method, get_args(Method))):
        if value not in choices:
            raise UsageError(f"--{name} is {' or '.join(choices)}, not {value!r}")
    if not (options.window or 0) >= 0 or (options.jobs is not None and options.jobs < 1):
        raise UsageError("--window is a number of days from 0 up, and --jobs a number of processes from 1 up")
    vocabularies = VocabularySources.of(options.vocab, options.extend_vocab, options.model, options.language).resolved()
    rules = tuple(Path(one).resolve() for one in options.rules)
    concept_map, file = (Path(one).resolve() if one else None for one in (options.concept_map, options.thresholds))
    encoder = str(Path(options.encoder).resolve()) if Path(options.encoder).is_dir() else options.encoder
    thresholds = choose_thresholds(encoder, options.method, options.threshold, options.domain_thresholds, file)
    rule_sets(options.language, rules)
    if options.language not in (None, "en") and not vocabularies.paths:
        raise UsageError(f"the default vocabulary is English; with --language {options.language}, {VOCABULARY_ADVICE}")
    cohorts = (CodeCohort(one) if isinstance(one, str) else one for one in options.cohorts)
    return Settings(
        rows_by=options.by if has_rows else None,
        method=options.method,
        encoder=encoder,
        thresholds=thresholds,
        vocabularies=vocabularies,
        language=options.language,
        rules=rules,
        cohorts=tuple({one.name: one for one in cohorts}.values()),
        window=options.window,
        with_history=options.with_history,
        concept_map=concept_map,
    )


def _job(locations: list[str], settings: Settings, work: str | PathLike[str] | None) -> Job:
    named = (
        *map(Path, locations),
        *settings.vocabularies.paths,
        *settings.rules,
        *filter(None, [settings.concept_map]),
    )
    files = sorted(file for path in named for file in (path, *path.glob("**/*")) if file.is_file())
    folder = Path(work or cache_folder() / "runs").resolve() / _digest(locations, settings)
    return Job(folder, _digest(code_digest(*_CODE), file_stamps(files)), settings)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


@contextmanager
def _run_folder(job: Job) -> Iterator[None]:
    """It holds patient data, so it stays only for a run that was cut short and has work worth resuming."""
    stamp = job.folder / "stamp"
    try:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(job.folder.with_suffix(".lock")):
            if not (stamp.exists() and stamp.read_text() == job.stamp and (job.folder / "population.json").exists()):
                shutil.rmtree(job.folder, ignore_errors=True)
                job.folder.mkdir(mode=0o700)
                write_text(stamp, job.stamp)
            try:
                yield
            except FhirqaError as error:
                if isinstance(error, LanguageError) or not (job.folder / "compared").exists():
                    shutil.rmtree(job.folder, ignore_errors=True)
                raise
            shutil.rmtree(job.folder)
    except OSError as error:
        raise DataError(
            f"{error.filename or job.folder}: {error.strerror}; --work names another folder to work in"
        ) from None


def _population(job: Job, locations: list[str], credentials: Credentials | None, progress: Progress) -> Population:
    file = job.folder / "population.json"
    if not file.exists():
        population = gather(locations, job.folder, credentials, lambda done: progress("Resources", done, None))
        if not population.patients:
            raise DataError("no patient in the data")
        write_text(file, orjson.dumps(population).decode())
    return Population(**orjson.loads(file.read_bytes()))


def _compare(job: Job, population: Population, run: Run, tally: Tally, progress: Progress) -> int:
    """Adds every batch to the tally, and gives the number that an earlier run had done."""
    done = [batch for batch in range(population.batches) if job.file("compared", batch).exists()]
    waiting = sorted(set(range(population.batches)).difference(done))
    progress("Patients compared", 0, population.patients)
    for count, batch in enumerate(chain(done, run(partial(compare_batch, job, population), waiting)), 1):
        tally.add(Tally.from_json(job.file("compared", batch).read_bytes()))
        check_languages(tally.languages, is_final=count == population.batches)
        progress("Patients compared", population.patients * count // population.batches, population.patients)
    return len(done)


def _join_matches(job: Job, population: Population, path: Path) -> None:
    with replacing(path) as file, file.open("wb") as whole:
        for batch in range(population.batches):
            header, _, rows = job.file("matches", batch).read_bytes().partition(b"\n")
            whole.write(rows if batch else header + b"\n" + rows)
