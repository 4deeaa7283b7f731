"""Shares the making of a census among processes, each of which makes whole shards."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from os import cpu_count

from fhirqa.records.fhir.charts import assembly_of
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.links import Person
from fhirqa.records.fhir.source import Memory
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.records.shards import RECORDS_IN_A_SHARD, PackedShard, pack_shard

_WORTH_A_PROCESS = 15_000  # records
_RECORDS_FOR_A_CHART = 10  # what one costs by itself


def shared_out(sizes: Mapping[Person, int], jobs: int | None = None) -> list[list[Person]]:
    """In their order, with about as many records in each batch, and as many batches for each process."""
    total = sum(sizes.values()) + _RECORDS_FOR_A_CHART * len(sizes)
    processes = max(min(jobs or cpu_count() or 1, total // _WORTH_A_PROCESS), 1)
    count = -(-total // (RECORDS_IN_A_SHARD * processes)) * processes
    batches: dict[int, list[Person]] = {}
    before = 0
    for person, size in sizes.items():
        batches.setdefault((before + size // 2) * count // total, []).append(person)
        before += size + _RECORDS_FOR_A_CHART
    return list(batches.values())


def shards_of_files(
    files: Memory, batches: list[list[Person]], concept_map: ConceptMap | None
) -> Iterator[tuple[int, PackedShard]]:
    """Each with the number of its people, as it is done."""
    from fhirqa.files.workers import workers

    excerpts = files.excerpts([one for person in people for one in person.ids] for people in batches)
    with workers(len(batches), None, None) as run:
        yield from run(partial(_shard_of, concept_map), list(zip(batches, excerpts, strict=True)))


def _shard_of(concept_map: ConceptMap | None, batch: tuple[list[Person], Memory]) -> tuple[int, PackedShard]:
    (people, files), skipped = batch, Counter[str]()
    sections = (assembly_of(person, [files], skipped, concept_map).section(EVERY_KIND) for person in people)
    return len(people), pack_shard(sections, skipped)
