"""What `qa map` reads: the terms, the LOINC table and what a site knows."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from fhirqa.commands import options
from fhirqa.commands.terminal import progress_bar, warn
from fhirqa.errors import UsageError

if TYPE_CHECKING:
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.mapper import Mapper
    from fhirqa.mapper.terms import NamedColumns, Term


def local_terms(terms: Path | None, data: list[str] | None, named: "NamedColumns", system: str = "") -> list["Term"]:
    from fhirqa.mapper.terms import read_term_table, term_in
    from fhirqa.mapper.uncoded import terms_in_data

    if bool(terms) == bool(data):
        raise UsageError("give either a table of terms or --data")
    if system and (":" not in system or " " in system):
        raise UsageError(f"--system {system!r} is not a URI such as http://example.org/lab-codes")
    if terms:
        table = read_term_table(terms, named)
        used = (
            f"{name} from {table.header[at]!r}"
            for name, at in table.positions.items()
            if name not in ("loinc", "status")
        )
        warn(f"Read {len(table.rows):,} terms: {', '.join(used)}.")
        return [term_in(table, row, system) for row in table.rows]
    if system:
        warn("--system has no effect with --data, whose codes name their own systems.")
    with options.opened(data) as dataset:
        found = terms_in_data(dataset)
    if not found:
        warn("The data has no result or report without a LOINC code.")
    return found


def opened_index(loinc: Path | None) -> "LoincIndex":
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.loinc.table import WHERE_TO_GET

    if loinc is None:
        raise UsageError(f"give the LOINC table with --loinc. {WHERE_TO_GET}")
    with progress_bar() as progress:
        return LoincIndex.open(loinc, progress)


def mapper_from(
    loinc: Path | None,
    named: "NamedColumns | None" = None,
    examples: Path | None = None,
    reports: list[Path] | None = None,
    translations: Path | None = None,
    classes: list[str] | None = None,
    cpt_table: Path | None = None,
    cpt_digits: int = 5,
    embeddings: bool = True,
    encoder: str | None = None,
) -> "Mapper":
    from fhirqa.mapper.loinc.restrictions import read_cpt_links
    from fhirqa.mapper.mapper import Mapper
    from fhirqa.mapper.methods.intelligent import read_translations
    from fhirqa.mapper.reports import read_reports
    from fhirqa.mapper.terms import NamedColumns, examples_in
    from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER

    skipped: Counter[str] = Counter()
    mapper = Mapper(
        examples=examples_in(examples, named or NamedColumns(), skipped) if examples else (),
        reports=read_reports(*reports or (), skipped=skipped),
        translations=read_translations(translations) if translations else {},
        classes=classes or (),
        cpt_links=read_cpt_links(cpt_table) if cpt_table else {},
        cpt_digits=cpt_digits,
        encoder=(encoder or DEFAULT_ENCODER) if embeddings else None,
        index=opened_index(loinc),  # last, because it may take a while and the others may be wrong
    )
    options.report_skipped(skipped)
    return mapper
