"""Mappings for other systems: a FHIR ConceptMap, and OMOP's source_to_concept_map."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from fhirqa.errors import DataError
from fhirqa.files.tables import read_table
from fhirqa.files.writing import csv_line, guarded
from fhirqa.mapper.review.export_file import Approval, Export
from fhirqa.mapper.review.rows import BY_SCORE, BY_SCORE_NOTE, ReviewRow, Status
from fhirqa.records.fhir.concept_maps import TEXT_SYSTEM, Link, concept_map_resource, settled_links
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
_NO_CONCEPT = "0"


@dataclass(frozen=True)
class Vocabularies:
    """OMOP's source_vocabulary_id for each local code system."""

    default: str = "Local"
    by_system: Mapping[str, str] = field(default_factory=dict)

    def of(self, system: str) -> str:
        return self.by_system.get(system, self.default)


def concept_map_export(rows: Sequence[ReviewRow]) -> Export:
    """Approved rows are `equivalent`, suggestions `relatedto`, the rest `unmatched`."""
    links, notes = _links(rows)
    notes["suggestion, not used until it is approved"] = sum(row.status is Status.SUGGESTED for row in rows)
    content = json.dumps(concept_map_resource(links), indent=2, ensure_ascii=False) + "\n"
    approvals = [_approval(link) for link in links if link.is_approved]
    overruled = [_approval(link) for link in _overruled(rows)]
    return Export("ConceptMap", content.encode(), approvals, overruled, +notes, _in_concept_map)


def write_concept_map(file: str | PathLike[str], rows: Sequence[ReviewRow], force: bool = False) -> Counter[str]:
    """Returns what needs attention. Only with `force` does it drop approvals that the file holds."""
    export = concept_map_export(rows)
    notes = export.check(Path(file), force)
    export.write(Path(file))
    return notes


def omop_export(rows: Sequence[ReviewRow], concepts: Path, vocabularies: Vocabularies) -> Export:
    """`concepts` is OMOP's CONCEPT.csv. A code has one line, with concept 0 unless it is approved."""
    (links, notes), ids = _links(rows), _concept_ids(concepts)

    def in_omop(link: Link) -> Approval:
        return Approval(vocabularies.of(link.system), link.code, ids.get(link.loinc, _NO_CONCEPT), link.name)

    moved = [replace(link, system=vocabularies.of(link.system)) for link in links]
    kept, shared = _held_back(links, moved)
    notes["approval held back, as another code system has the same code; give each its --omop-vocabulary URI=ID"] = (
        shared
    )
    lines: dict[tuple[str, str], Approval] = {}
    for link in kept:
        line = in_omop(link if link.is_approved else replace(link, loinc=""))
        notes["row that is not approved, given concept 0"] += not link.is_approved
        notes["approved code with no standard concept, given concept 0"] += link.is_approved and link.loinc not in ids
        notes[f"source code over the CDM's {_OMOP_CODE_LENGTH} characters"] += len(link.code) > _OMOP_CODE_LENGTH
        if lines.setdefault((line.source, line.code), line).target == _NO_CONCEPT != line.target:
            lines[line.source, line.code] = line
    content = "".join(f"{csv_line(map(guarded, one))}\r\n" for one in (_OMOP_COLUMNS, *map(_omop_line, lines.values())))
    overruled = [in_omop(link) for link in _overruled(rows)]
    return Export("source_to_concept_map", content.encode(), list(lines.values()), overruled, +notes, _in_omop_table)


def _link(row: ReviewRow) -> Link:
    term = row.term
    by_name = Concept(names=(term.name,), qualifiers=(term.specimen,) if term.specimen else ()).text_code
    system, code = (term.system, term.code) if term.code else (TEXT_SYSTEM, by_name.partition("|")[2])
    comment = "; ".join(filter(None, (BY_SCORE_NOTE if row.decider == BY_SCORE else "", row.comment)))
    return Link(system, code, term.name, row.code, row.code and row.loinc_name, row.status is Status.APPROVED, comment)


def _links(rows: Sequence[ReviewRow]) -> tuple[list[Link], Counter[str]]:
    links = [_link(row) for row in rows if row.term.name or row.term.code]
    kept, held_back = _held_back(links, links)
    notes = {
        "approval held back, as another row maps the same local code otherwise": held_back,
        "row with neither a name nor a code, left out": len(rows) - len(links),
        "row with a code and no name": sum(not link.name for link in links),
    }
    return kept, Counter(notes)


def _held_back(links: Sequence[Link], as_exported: Sequence[Link]) -> tuple[list[Link], int]:
    """Records are matched by their code, so rows that share one must agree before any of them counts."""
    keys, targets = [(link.system, link.code.casefold()) for link in as_exported], defaultdict(set)
    for key, link in zip(keys, links, strict=True):
        targets[key].add(link.loinc)
    is_held = [link.is_approved and len(targets[key]) > 1 for key, link in zip(keys, links, strict=True)]
    kept = [replace(link, is_approved=False) if held else link for link, held in zip(links, is_held, strict=True)]
    return kept, sum(is_held)


def _overruled(rows: Sequence[ReviewRow]) -> list[Link]:
    """The suggestions that a reviewer has decided against."""
    return [replace(_link(row), loinc=row.suggested) for row in rows if row.is_reviewed and row.code != row.suggested]


def _approval(link: Link) -> Approval:
    return Approval(link.system, " ".join(link.code.split()), link.loinc, link.name)


def _in_concept_map(path: Path) -> list[Approval] | None:
    links = settled_links(path)
    return None if links is None else [_approval(link) for link in links]


def _omop_line(line: Approval) -> tuple[object, ...]:
    source = line.code, 0, line.source, line.name[:_OMOP_DESCRIPTION_LENGTH]
    return *source, line.target, "None" if line.target == _NO_CONCEPT else "LOINC", "1970-01-01", "2099-12-31", ""


def _in_omop_table(path: Path) -> list[Approval] | None:
    columns = "source_vocabulary_id", "source_code", "target_concept_id", "source_code_description"
    try:
        table = read_table(path, {name: [name] for name in columns}, optional=columns[3:])
    except DataError:
        return None
    approvals = (Approval(*(row[name] for name in columns)) for row in table.rows)
    return [one for one in approvals if one.target not in ("", _NO_CONCEPT)]


def _concept_ids(path: Path) -> dict[str, str]:
    from fhirqa.records.omop.tables import loinc_ids

    if not path.is_file():
        raise DataError(f"{path}: no such file; OMOP's CONCEPT.csv comes from https://athena.ohdsi.org/")
    if not (ids := loinc_ids(path)):
        raise DataError(f"{path}: has no standard concept of the vocabulary LOINC")
    return ids
