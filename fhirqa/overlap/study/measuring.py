"""A whole run: gather, read, compare, add up. One that is killed goes on where it stopped."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import get_args

import orjson
from filelock import FileLock

from fhirqa.errors import DataError, FhirqaError, UsageError
from fhirqa.files.workers import Run, workers
from fhirqa.files.writing import cache_folder, replacing, write_text
from fhirqa.normalizer.cache import code_digest, file_stamps, save_arrays, saved_arrays
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.notes.extraction import rule_sets
from fhirqa.overlap.matching.counterparts import Method
from fhirqa.overlap.matching.histories import concept_from_json
from fhirqa.overlap.matching.meanings import site_senses
from fhirqa.overlap.matching.thresholds import choose_thresholds
from fhirqa.overlap.report.page import write_report
from fhirqa.overlap.report.results import Overlap
from fhirqa.overlap.report.tally import Tally
from fhirqa.overlap.study.batches import Job, compare_batch, read_batch
from fhirqa.overlap.study.grouping import By, Cohort
from fhirqa.overlap.study.pairs import Pair
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.model.concept import Concept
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
    cohorts: Sequence[str] = ()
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
    job, tally = _job(locations, options), Tally()
    if out and Path(out).exists() and not Path(out).is_dir():
        raise UsageError(f"{out} is a file; --out takes a folder")
    progress("Vocabulary", 0, None)
    # Compiled before the workers need them; in a copy, so that no arrays travel with the job.
    for vocabulary in replace(job.vocabularies).all:
        tally.left_out.update({("vocabulary", why): n for why, n in vocabulary.skipped.items()})
    with _run_folder(job):
        population = _population(job, locations, credentials, progress)
        resumed = sum(job.file("compared", batch).exists() for batch in range(population.batches))
        with workers(population.batches, options.jobs, options.scheduler) as run:
            _pass("read", partial(read_batch, job, population), job, population, run, progress)
            _take_stock(job, population, tally)
            _pass("compared", partial(compare_batch, job), job, population, run, progress)
        for batch in range(population.batches):
            tally.add(Tally.from_json(job.file("compared", batch).read_bytes()))
        cohorts = tuple(one.name for one in job.cohorts)
        result = Overlap(tally, job.by, job.thresholds, cohorts, job.window, job.with_history, resumed)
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


def _job(locations: list[str], options: OverlapOptions) -> Job:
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
    cohorts = tuple(map(Cohort, dict.fromkeys(options.cohorts)))
    settings = options.by, options.method, encoder, thresholds, vocabularies, options.language, rules, cohorts
    settings_too = options.window, options.with_history, concept_map
    named = (*map(Path, locations), *vocabularies.paths, *rules, *filter(None, [concept_map]))
    files = sorted(file for path in named for file in (path, *path.glob("**/*")) if file.is_file())
    stamp = _digest(code_digest(*_CODE), file_stamps(files))
    folder = Path(options.work or cache_folder() / "runs").resolve() / _digest(locations, settings, settings_too)
    return Job(folder, stamp, *settings, *settings_too)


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
            except FhirqaError:
                if not (job.folder / "compared").exists():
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


def _pass(
    kind: str, work: Callable[[int], None], job: Job, population: Population, run: Run, progress: Progress
) -> None:
    waiting = [batch for batch in range(population.batches) if not job.file(kind, batch).exists()]

    def show(left: int) -> None:
        done = population.patients * (population.batches - left) // population.batches
        progress(f"Patients {kind}", done, population.patients)

    show(len(waiting))
    for done, _ in enumerate(run(work, waiting), 1):
        show(len(waiting) - done)


def _take_stock(job: Job, population: Population, tally: Tally) -> None:
    """Counts what the first pass left out, and makes a vocabulary of the codes that it met."""
    skipped, unread = Counter(population.skipped), Counter(population.unread_notes)
    concepts: set[tuple[str, Concept]] = set()
    skipped.update(ConceptMap.read(job.concept_map).skipped if job.concept_map else ())
    for batch in range(population.batches):
        summary = orjson.loads(job.file("read", batch).read_bytes())
        skipped.update(summary["skipped"])
        unread.update(summary["unread"])
        concepts.update((domain, replace(concept_from_json(one), qualifiers=())) for domain, one in summary["concepts"])
    for what, counts in (("skipped", skipped), ("unread", unread)):
        tally.left_out.update({(what, reason): count for reason, count in counts.items()})
    if not job.vocabularies.vocab and not saved_arrays(job.folder / "site"):
        save_arrays(job.folder / "site", Vocabulary.compile(site_senses(sorted(concepts, key=repr))).arrays)


def _join_matches(job: Job, population: Population, path: Path) -> None:
    with replacing(path) as file, file.open("wb") as whole:
        for batch in range(population.batches):
            header, _, rows = job.file("matches", batch).read_bytes().partition(b"\n")
            whole.write(rows if batch else header + b"\n" + rows)
