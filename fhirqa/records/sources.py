"""Opens whatever `--data` names."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path

from fhirqa.errors import UsageError
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.concept_maps import ConceptMap
from fhirqa.records.fhir.entries import entries_of
from fhirqa.records.fhir.files import is_store, read_source
from fhirqa.records.fhir.source import Memory, Source
from fhirqa.records.server.credentials import Credentials

Location = str | PathLike[str]


def open_data(
    *locations: Location, credentials: Credentials | None = None, concept_map: Location | None = None
) -> Dataset:
    """FHIR files, folders, stores and servers; with none, the demo patients.

    `credentials` are for a server, and default to those in the environment. `concept_map` is a file whose approved
    mappings give local tests their LOINC codes.
    """
    mappings = ConceptMap.read(Path(concept_map)) if concept_map else None
    if not locations:
        from fhirqa.records.demo import DEMO_PATIENT, demo_resources

        demo = Dataset.from_resources(demo_resources(), mappings)
        demo.default_patient = DEMO_PATIENT
        return demo
    files, sources = sort_out(locations, credentials)
    skipped: Counter[str] = Counter()
    return Dataset(
        Memory(entries_of(one for path in files for one in read_source(path, skipped)), skipped),
        *sources,
        concept_map=mappings,
    )


def sort_out(locations: tuple[Location, ...], credentials: Credentials | None) -> tuple[list[Path], list[Source]]:
    """The files and folders, and the other sources. The libraries of those are loaded only when they are used."""
    named = list(dict.fromkeys(map(str, locations)))
    urls = [one for one in named if re.match(r"(?i)https?://", one)]
    paths = [Path(one) for one in named if one not in urls]
    sources: list[Source] = []
    if urls:
        from fhirqa.records.server.source import Server

        credentials = credentials or Credentials.from_environment()
        if len(urls) > 1 and credentials != Credentials():
            raise UsageError("credentials are for one server; name only one")
        sources += [Server(url, credentials) for url in urls]
    if stores := list(filter(is_store, paths)):
        from fhirqa.records.store.source import Store

        sources += map(Store, stores)
    return [path for path in paths if path not in stores], sources
