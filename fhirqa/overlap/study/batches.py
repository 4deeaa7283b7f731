"""The two passes over a batch of patients. Each leaves its result in the run's folder, whole or not at all."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import orjson

from fhirqa.errors import DataError
from fhirqa.files.writing import write_csv, write_text
from fhirqa.normalizer.cache import saved_arrays
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.notes.extraction import Extractor, rule_sets
from fhirqa.overlap.matching.counterparts import Matcher, Method
from fhirqa.overlap.matching.histories import History
from fhirqa.overlap.matching.points import PointReader
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.report.tally import Tally
from fhirqa.overlap.study.comparison import MATCH_COLUMNS, Comparison
from fhirqa.overlap.study.grouping import By, Cohort
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.population import Population


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Paths are absolute, and `stamp` changes with any file that is read."""

    folder: Path
    stamp: str
    by: By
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

    def __hash__(self) -> int:
        return hash((self.folder, self.stamp))

    def file(self, kind: str, batch: int) -> Path:
        return self.folder / kind / str(batch)

    def check_reachable(self) -> None:
        if not self.folder.is_dir():
            raise DataError(f"{self.folder}: a worker cannot see this folder; give --work a folder that all share")


def read_batch(job: Job, population: Population, batch: int) -> None:
    """Charts become histories, and their codes are listed for the vocabulary."""
    job.check_reachable()
    skipped, unread = Counter[str](), Counter[str]()
    concept_map = ConceptMap.read(job.concept_map) if job.concept_map else None
    histories = [History.of(chart, skipped, unread) for chart in population.charts(batch, skipped, concept_map)]
    concepts = {(fact.domain, fact.concept) for history in histories for fact in history.facts}
    write_text(job.file("histories", batch), orjson.dumps(histories).decode())
    summary = {"concepts": list(concepts), "skipped": skipped, "unread": unread}
    write_text(job.file("read", batch), orjson.dumps(summary).decode())


def compare_batch(job: Job, batch: int) -> None:
    job.check_reachable()
    comparison, tally = _comparison(job), Tally()
    histories = map(History.from_json, orjson.loads(job.file("histories", batch).read_bytes()))
    rows = [row for history in histories for row in comparison.compare(history, tally)]
    write_csv(job.file("matches", batch), MATCH_COLUMNS, rows)
    write_text(job.file("compared", batch), tally.to_json())


@lru_cache(maxsize=1)
def _comparison(job: Job) -> Comparison:
    vocabularies = list(replace(job.vocabularies).all)
    if not job.vocabularies.vocab:
        vocabularies.append(Vocabulary(saved_arrays(job.folder / "site")))
    extractor = Extractor(vocabularies, rule_sets(job.language, job.rules))
    reader = PointReader(extractor, vocabularies, job.method == "paper", job.with_history)
    matcher = Matcher(load_encoder(job.encoder), job.method)
    return Comparison(reader, matcher, job.thresholds, job.cohorts, job.window, job.by)
