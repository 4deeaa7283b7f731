"""Mappings for other systems: a FHIR ConceptMap, and OMOP's source_to_concept_map."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from fhirqa.errors import DataError, UsageError
from fhirqa.files.reading import read_bytes
from fhirqa.files.writing import write_csv, write_text
from fhirqa.mapper.review.sheet import ReviewRow, Status
from fhirqa.records.fhir.concept_maps import TEXT_SYSTEM, Link, concept_map_resource
from fhirqa.records.model.concept import Concept

_OMOP_COLUMNS = (
    "source_code",
    "source_concept_id",
    "source_vocabulary_id",
    "source_code_description",
    "target_concept_id",
    "target_vocabulary_id",
    "valid_start_date",
    "valid_end_date",
    "invalid_reason",
)
_OMOP_CODE_LENGTH, _OMOP_DESCRIPTION_LENGTH = 50, 255


def _link(row: ReviewRow) -> Link:
    term = row.term
    by_name = Concept(names=(term.name,), qualifiers=(term.specimen,) if term.specimen else ()).text_code
    system, code = (term.system, term.code) if term.code else (TEXT_SYSTEM, by_name.partition("|")[2])
    if row.status in (Status.UNMAPPED, Status.NO_MATCH):
        return Link(system, code, term.name, comment=row.comment)
    return Link(system, code, term.name, row.loinc, row.loinc_name, row.status is Status.APPROVED, row.comment)


def _links(rows: Sequence[ReviewRow]) -> tuple[list[Link], Counter[str]]:
    """Records are matched by their code, so rows that share one must agree before any of them counts."""
    links, targets = [_link(row) for row in rows if row.term.name or row.term.code], defaultdict(set)
    for link in links:
        targets[link.system, link.code.casefold()].add(link.loinc)
    kept = [
        replace(one, is_approved=False) if len(targets[one.system, one.code.casefold()]) > 1 else one for one in links
    ]
    held_back = sum(before.is_approved != after.is_approved for before, after in zip(links, kept, strict=True))
    notes = {
        "approval held back, as another row maps the same local code otherwise": held_back,
        "row with neither a name nor a code, left out": len(rows) - len(links),
        "row with a code and no name": sum(not link.name for link in links),
    }
    return kept, Counter(notes)


def write_concept_map(file: str | PathLike[str], rows: Sequence[ReviewRow]) -> Counter[str]:
    """Approved rows are `equivalent`, suggestions `relatedto`, the rest `unmatched`. Returns what needs attention."""
    links, notes = _links(rows)
    _check_replaceable(path := Path(file), b'"ConceptMap"', "ConceptMap")
    write_text(path, json.dumps(concept_map_resource(links), indent=2, ensure_ascii=False) + "\n")
    notes["suggestion, not used until it is approved"] = sum(row.status is Status.SUGGESTED for row in rows)
    return +notes


def write_omop(path: Path, rows: Sequence[ReviewRow], concepts: Path, vocabulary: str = "Local") -> Counter[str]:
    """`concepts` is OMOP's CONCEPT.csv. Rows that are not approved get concept 0. Returns what needs attention."""
    _check_replaceable(path, _OMOP_COLUMNS[4].encode(), "source_to_concept_map")
    (links, notes), ids = _links(rows), _concept_ids(concepts)
    lines = []
    for link in links:
        target = ids.get(link.loinc, "0") if link.is_approved else "0"
        notes["row that is not approved, given concept 0"] += not link.is_approved
        notes["approved code with no standard concept, given concept 0"] += link.is_approved and target == "0"
        notes[f"source code over the CDM's {_OMOP_CODE_LENGTH} characters"] += len(link.code) > _OMOP_CODE_LENGTH
        source = link.code, 0, vocabulary, link.name[:_OMOP_DESCRIPTION_LENGTH]
        lines.append((*source, target, "None" if target == "0" else "LOINC", "1970-01-01", "2099-12-31", ""))
    write_csv(path, _OMOP_COLUMNS, dict.fromkeys(lines))
    return +notes


def _check_replaceable(path: Path, mark: bytes, kind: str) -> None:
    """A slip of the hand must not cost a review sheet."""
    if path.is_file() and (content := read_bytes(path)) and mark not in content:
        raise UsageError(f"{path} exists and is not a {kind}; name another file to write")


def _concept_ids(path: Path) -> dict[str, str]:
    from fhirqa.records.omop.tables import loinc_ids

    if not path.is_file():
        raise DataError(f"{path}: no such file; OMOP's CONCEPT.csv comes from https://athena.ohdsi.org/")
    if not (ids := loinc_ids(path)):
        raise DataError(f"{path}: has no standard concept of the vocabulary LOINC")
    return ids
