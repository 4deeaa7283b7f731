"""The work on one batch of patients. It leaves its result in the run's folder, whole or not at all."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from fhirqa.errors import DataError
from fhirqa.files.writing import write_csv, write_text
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.notes.extraction import Extractor, rule_sets
from fhirqa.overlap.matching.counterparts import Match
from fhirqa.overlap.matching.histories import History
from fhirqa.overlap.matching.passages import PassageFinder
from fhirqa.overlap.matching.points import PointReader
from fhirqa.overlap.matching.similarities import Embedder, Method
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.report.tally import Tally
from fhirqa.overlap.study.cohorts import Cohort
from fhirqa.overlap.study.comparison import Comparison
from fhirqa.overlap.study.grouping import By, Grouper
from fhirqa.overlap.study.languages import Readable
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.model.values import making_many
from fhirqa.records.population import Population

_MATCH_COLUMNS = (
    *("patient", "group", "side", "code", "name", "domain", "source"),
    *("best_match", "best_match_name", "similarity", "cosine", "matched"),
)


@dataclass(frozen=True)
class Settings:
    """Paths are absolute."""

    rows_by: By | None  # the grouping whose rows matches.csv gets, if it is wanted
    method: Method
    encoder: str
    thresholds: Thresholds
    vocabularies: VocabularySources
    language: str | None
    rules: tuple[Path, ...]
    cohorts: tuple[Cohort, ...]
    window: float | None
    with_history: bool
    concept_map: Path | None


@dataclass(frozen=True)
class Job:
    """All that a worker needs. `stamp` changes with any file that is read."""

    folder: Path
    stamp: str
    settings: Settings

    def __hash__(self) -> int:
        return hash((self.folder, self.stamp))

    def file(self, kind: str, batch: int) -> Path:
        return self.folder / kind / str(batch)


def compare_batch(job: Job, population: Population, batch: int) -> int:
    """Gives the batch's number back."""
    if not job.folder.is_dir():
        raise DataError(f"{job.folder}: a worker cannot see this folder; give --work a folder that all share")
    settings, comparison, tally = job.settings, _comparison(job), Tally()
    skipped, unread, rows = Counter[str](), Counter[str](), list[tuple[object, ...]]()
    concept_map = ConceptMap.read(settings.concept_map) if settings.concept_map else None
    # The tables of one patient are too small for more threads to do anything but spin.
    with making_many(), threadpool_limits(1, "blas"):
        for chart in population.charts(batch, skipped, concept_map):
            matches = comparison.compare(History.of(chart, skipped, unread), tally)
            for group, own in matches[settings.rows_by].items() if settings.rows_by else ():
                rows += [_row(chart.patient.id, group, match, comparison.is_matched(match)) for match in own]
    tally.leave_out("skipped", skipped)
    tally.leave_out("unread", unread)
    if settings.rows_by:
        write_csv(job.file("matches", batch), _MATCH_COLUMNS, rows)
    write_text(job.file("compared", batch), tally.to_json())
    return batch


def _row(patient: str, group: str, match: Match, is_matched: bool) -> tuple[object, ...]:
    point, best = match.point, match.best
    own = point.side, point.meaning.code, point.name, point.meaning.domain, point.source.reference
    other = (best.meaning.code, best.name) if best else ("", "")
    return patient, group, *own, *other, match.similarity, match.cosine, "true" if is_matched else "false"


@lru_cache(maxsize=1)
def _comparison(job: Job) -> Comparison:
    settings = job.settings
    vocabularies = replace(settings.vocabularies).all
    extractor = Extractor(vocabularies, rule_sets(settings.language, settings.rules))
    reader = PointReader(extractor, vocabularies, settings.method == "paper", settings.with_history)
    return Comparison(
        reader,
        Readable(vocabularies, settings.language, bool(settings.rules)),
        Grouper(settings.cohorts, settings.window),
        PassageFinder(reader, vocabularies),
        Embedder(load_encoder(settings.encoder), settings.method),
        settings.method,
        settings.thresholds,
    )
