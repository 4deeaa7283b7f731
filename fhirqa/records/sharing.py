"""Shares people out into batches, of which each becomes a shard."""

from collections.abc import Mapping
from os import cpu_count

from fhirqa.records.fhir.links import Person
from fhirqa.records.shards import RECORDS_IN_A_SHARD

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
