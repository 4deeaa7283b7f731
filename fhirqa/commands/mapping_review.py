"""The files that `qa map` writes: the review sheet and the exports."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fhirqa.commands.terminal import print_table, say, warn
from fhirqa.errors import UsageError
from fhirqa.files.writing import check_writable

if TYPE_CHECKING:
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.results import Suggestion
    from fhirqa.mapper.review.exports import Vocabularies
    from fhirqa.mapper.review.rows import ReviewRow
    from fhirqa.mapper.review.sheet import ReviewSheet


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is named twice and would be overwritten; name another file to write")
        check_writable(path)
        taken.add(path.resolve())


def opened_sheet(path: Path, index: "LoincIndex") -> "ReviewSheet":
    """A bad sheet should not wait for the suggestions."""
    from fhirqa.mapper.review.sheet import ReviewSheet, check_name

    check_name(path)
    sheet = ReviewSheet(path, index)
    if path.exists():
        sheet.read()
    return sheet


def add_to_sheet(sheet: "ReviewSheet", suggestions: Sequence["Suggestion"], approve_from: float | None) -> None:
    from fhirqa.mapper.review.updates import update

    with sheet.editing(may_be_new=True) as rows:
        done = update(rows, suggestions, approve_from)
        sheet.save(done.changed, done.added)
    _report(
        sheet.path, f"{len(done.added):,} rows added, {len(rows) - len(done.changed):,} kept as they were", done.notes
    )


def unreviewed(suggestions: Sequence["Suggestion"], approve_from: float | None) -> list["ReviewRow"]:
    from fhirqa.mapper.review.updates import update

    return update((), suggestions, approve_from).added


def show_sheet(sheet: "ReviewSheet") -> None:
    from fhirqa.mapper.review.rows import tally

    lines = (
        (status, f"{own.rows:,}", "" if own.volume_share is None else f"{own.volume_share:.1%}")
        for status, own in tally(sheet.read()).items()
    )
    print_table(("Status", "Rows", "Volume"), lines)
    say(f"\nReview it in a spreadsheet, or with: qa serve --review {shlex.quote(str(sheet.path))} --loinc TABLE")


@dataclass(frozen=True)
class Exports:
    """The options that ask for them."""

    concept_map: Path | None
    omop: Path | None
    concepts: Path | None
    vocabularies: Sequence[str]
    force: bool

    def __bool__(self) -> bool:
        return bool(self.concept_map or self.omop)

    def check_call(self, inputs: list[Path | None]) -> None:
        check_outputs([self.concept_map, self.omop], [self.concepts, *inputs])
        if self.omop and not self.concepts:
            raise UsageError(
                "--omop needs --omop-concepts: OMOP's CONCEPT.csv with LOINC, from https://athena.ohdsi.org/"
            )

    def write(self, rows: Sequence["ReviewRow"]) -> None:
        """Both or neither."""
        from fhirqa.mapper.review.exports import concept_map_export, omop_export
        from fhirqa.mapper.review.rows import Status

        exports = {self.concept_map: concept_map_export(rows)} if self.concept_map else {}
        if self.omop and self.concepts:
            exports[self.omop] = omop_export(rows, self.concepts, self._vocabularies(rows))
        notes = {path: export.check(path, self.force) for path, export in exports.items()}
        approved = sum(row.status is Status.APPROVED for row in rows)
        for path, export in exports.items():
            export.write(path)
            _report(path, f"{approved:,} of {len(rows):,} rows approved", notes[path])

    def _vocabularies(self, rows: Sequence["ReviewRow"]) -> "Vocabularies":
        from fhirqa.mapper.review.exports import Vocabularies

        named = {system: name for system, _, name in (one.rpartition("=") for one in self.vocabularies)}
        if unknown := named.keys() - {"", *(row.term.system for row in rows)}:
            raise UsageError(f"--omop-vocabulary names the code system {min(unknown)!r}, which no row has")
        return Vocabularies(named.pop("", Vocabularies.default), named)


def _report(path: Path, outcome: str, notes: Counter[str]) -> None:
    warn(f"{path}: {'; '.join([outcome, *(f'{count:,} × {note}' for note, count in notes.items())])}.")
