"""qa map"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer
from typer.core import TyperGroup

from fhirqa.commands import options
from fhirqa.commands.mapping_display import show_evaluation, show_suggestions
from fhirqa.commands.terminal import print_json, print_table, progress_bar, reporting_errors, say, warn
from fhirqa.errors import UsageError
from fhirqa.files.writing import check_writable, locked, write_csv

if TYPE_CHECKING:
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.mapper import Mapper
    from fhirqa.mapper.review.sheet import ReviewRow
    from fhirqa.mapper.terms import NamedColumns, Term


def _file(name: str, text: str, metavar: str = "FILE") -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Terms = Annotated[
    Path | None, Argument(metavar="TERMS", help="A CSV, TSV or xlsx table of local tests.", show_default=False)
]
Data = Annotated[list[str] | None, _file("--data", "Instead of TERMS: the tests without LOINC in FHIR data.", "SRC")]
Loinc = Annotated[Path | None, _file("--loinc", "Loinc.csv, its zip, or a subset.", "TABLE")]
NameColumn = Annotated[str | None, _file("--name-column", "The heading of the tests' names.", "NAME")]
CodeColumn = Annotated[str | None, _file("--code-column", "The heading of the local codes.", "NAME")]
PanelColumn = Annotated[str | None, _file("--panel-column", "The heading of the panels' or orders' names.", "NAME")]
LoincColumn = Annotated[str | None, _file("--loinc-column", "The heading of known mappings' LOINC codes.", "NAME")]
Examples = Annotated[
    Path | None, _file("--examples", "Approved mappings: terms with a loinc column, or a review sheet.")
]
Reports = Annotated[list[Path] | None, _file("--reports", "Reports as CSV, FHIR or HL7 v2. May repeat.")]
Translations = Annotated[Path | None, _file("--translations", "The site's words, with LOINC's for them.")]
Classes = Annotated[list[str] | None, _file("--class", "Only codes of this LOINC class. May repeat.", "CLASS")]
CptTable = Annotated[Path | None, _file("--cpt-table", "LOINC and CPT codes. A term gets only those of its CPT code.")]
CptDigits = Annotated[int, Option("--cpt-digits", min=1, max=5, help="How much of a CPT code must agree.")]
Embeddings = Annotated[bool, Option("--embeddings/--no-embeddings", help="Ask the encoder about hard terms.")]
Top = Annotated[int, Option("--top", min=1, help="Candidates for each term.")]
ConceptMap = Annotated[Path | None, _file("--concept-map", "Write a FHIR ConceptMap.")]
Omop = Annotated[Path | None, _file("--omop", "Write OMOP's source_to_concept_map.")]
OmopConcepts = Annotated[Path | None, _file("--omop-concepts", "OMOP's CONCEPT.csv, for the concept ids.")]
OmopVocabulary = Annotated[str, Option("--omop-vocabulary", metavar="ID", help="The source_vocabulary_id.")]


def map_terms(
    terms: Terms = None,
    loinc: Loinc = None,
    data: Data = None,
    name_column: NameColumn = None,
    code_column: CodeColumn = None,
    panel_column: PanelColumn = None,
    loinc_column: LoincColumn = None,
    method: Annotated[Literal["default", "words", "cosine", "tfidf"], Option(help="How to find codes.")] = "default",
    top: Top = 5,
    examples: Examples = None,
    reports: Reports = None,
    translations: Translations = None,
    classes: Classes = None,
    cpt_table: CptTable = None,
    cpt_digits: CptDigits = 5,
    embeddings: Embeddings = True,
    encoder: options.EncoderName = None,
    review: Annotated[Path | None, _file("--review", "Write a .csv or .xlsx review sheet, or add to one.")] = None,
    approve_from: Annotated[
        float | None, Option(min=0.5, max=1, metavar="SCORE", help="Approve suggestions of this score unseen.")
    ] = None,
    system: Annotated[str, _file("--system", "The URI of the local codes, for the ConceptMap.", "URI")] = "",
    concept_map: ConceptMap = None,
    omop: Omop = None,
    omop_concepts: OmopConcepts = None,
    omop_vocabulary: OmopVocabulary = "Local",
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Suggest LOINC codes for local tests. `qa map TERMS` is short for this.

    See also `qa map export`, `qa map eval`, `qa map words` and `qa map search`.
    """
    from fhirqa.mapper.mapper import Method
    from fhirqa.mapper.review.sheet import ReviewRow, read_review, with_new_rows, write_review
    from fhirqa.mapper.terms import NamedColumns

    inputs = [terms, loinc, translations, cpt_table, *(reports or ()), *map(Path, data or ())]
    _check_outputs([review, concept_map, omop], inputs)
    _check_exports(concept_map, omop, omop_concepts, [examples])
    if approve_from is not None and Method(method) is not Method.DEFAULT:
        raise UsageError("--approve-from needs the default method, whose scores are chances")
    if loinc_column and not examples:
        raise UsageError("--loinc-column names a column of --examples, or of the terms in `qa map eval`")
    named = NamedColumns(name_column, code_column, panel_column, loinc_column)
    local = _read_terms(terms, data, replace(named, loinc=None), system)
    mapper = _mapper(loinc, named, examples, reports, translations, classes, cpt_table, cpt_digits, embeddings, encoder)
    if review and review.exists():
        read_review(review)  # a bad sheet should not wait for the suggestions
    with progress_bar() as progress:
        suggestions = mapper.suggest(local, Method(method), top, progress)
    options.report_skipped(mapper.unused(local))
    rows = [ReviewRow.of(one, approve_from) for one in suggestions] if review or concept_map or omop else []
    if review:
        with locked(review):
            reviewed = read_review(review) if review.exists() else []
            write_review(review, rows := with_new_rows(reviewed, rows))
        warn(f"{review}: {len(rows) - len(reviewed):,} rows added, {len(reviewed):,} kept as they were.")
    if concept_map or omop:
        rows = read_review(review, mapper.index) if review else with_new_rows([], rows)
        _export(rows, concept_map, omop, omop_concepts, omop_vocabulary)
    show_suggestions(suggestions, as_json)


def export(
    sheet: Annotated[Path, Argument(metavar="SHEET", help="A review sheet.", show_default=False)],
    loinc: Loinc = None,
    concept_map: ConceptMap = None,
    omop: Omop = None,
    omop_concepts: OmopConcepts = None,
    omop_vocabulary: OmopVocabulary = "Local",
    encoding: options.Encoding = None,
) -> None:
    """Write a review sheet's mappings as a ConceptMap or for OMOP."""
    from fhirqa.mapper.review.sheet import read_review

    if not (concept_map or omop):
        raise UsageError("say what to write: --concept-map FILE or --omop FILE")
    _check_exports(concept_map, omop, omop_concepts, [sheet, loinc])
    _export(read_review(sheet, _index(loinc)), concept_map, omop, omop_concepts, omop_vocabulary)


def evaluate(
    gold: Annotated[
        Path | None, Argument(metavar="TERMS", help="Terms with a loinc column.", show_default=False)
    ] = None,
    loinc: Loinc = None,
    name_column: NameColumn = None,
    code_column: CodeColumn = None,
    panel_column: PanelColumn = None,
    loinc_column: LoincColumn = None,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate, with the other folds as examples.")] = None,
    examples: Examples = None,
    reports: Reports = None,
    translations: Translations = None,
    classes: Classes = None,
    cpt_table: CptTable = None,
    cpt_digits: CptDigits = 5,
    embeddings: Embeddings = True,
    encoder: options.EncoderName = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Score every method on known mappings. With only --reports, score the document methods by exam name."""
    from fhirqa.mapper.methods import evaluation
    from fhirqa.mapper.reports import read_reports
    from fhirqa.mapper.terms import NamedColumns, examples_in

    skipped: Counter[str] = Counter()
    if gold:
        named = NamedColumns(name_column, code_column, panel_column, loinc_column)
        known = examples_in(gold, named, skipped)
        mapper = _mapper(
            loinc, named, examples, reports, translations, classes, cpt_table, cpt_digits, embeddings, encoder
        )
        with progress_bar() as progress:
            result = evaluation.evaluate(mapper, known, folds, progress)
    elif reports:
        result = evaluation.evaluate_by_exam_name(read_reports(*reports, skipped=skipped))
    else:
        raise UsageError("give a table of terms with a loinc column, or --reports")
    options.report_skipped(skipped)
    show_evaluation(result, as_json)


def words(
    terms: Terms = None,
    loinc: Loinc = None,
    data: Data = None,
    name_column: NameColumn = None,
    translations: Translations = None,
    out: Annotated[Path | None, _file("--out", "Write them as a new CSV file of translations to fill in.")] = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """List the terms' words that LOINC does not know."""
    from fhirqa.mapper.terms import NamedColumns

    if out and out.exists():
        raise UsageError(f"{out} exists and may hold translations; name a new file")
    local = _read_terms(terms, data, NamedColumns(name_column))
    unknown = _mapper(loinc, translations=translations).unknown_words(local)
    if out:
        write_csv(
            out,
            ("word", "translation", "terms", "example"),
            ((one.word, "", one.terms, one.example) for one in unknown),
            for_excel=True,
        )
    if as_json:
        for one in unknown:
            print_json(asdict(one))
    elif unknown:
        print_table(("Word", "Terms", "Example"), ((one.word, one.terms, one.example) for one in unknown))
    else:
        say("Every word is known.")


def search(
    text: Annotated[str, Argument(help="Words, or a LOINC code.", show_default=False)],
    loinc: Loinc = None,
    top: Top = 10,
    embeddings: Embeddings = True,
    encoder: options.EncoderName = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Look something up in LOINC."""
    found = _mapper(loinc, embeddings=embeddings, encoder=encoder).search(text, top)
    if as_json:
        print_json([asdict(one) for one in found])
    elif found:
        print_table(("LOINC", "Name", "Score"), ((one.code, one.name, f"{one.score:.2f}") for one in found))
    else:
        say("No code matches.")


def _read_terms(terms: Path | None, data: list[str] | None, named: "NamedColumns", system: str = "") -> list["Term"]:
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
    with options.opened(data) as dataset:
        found = terms_in_data(dataset)
    if not found:
        warn("The data has no result or report without a LOINC code.")
    return found


def _index(loinc: Path | None) -> "LoincIndex":
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.loinc.table import WHERE_TO_GET

    if loinc is None:
        raise UsageError(f"give the LOINC table with --loinc. {WHERE_TO_GET}")
    with progress_bar() as progress:
        return LoincIndex.open(loinc, progress)


def _mapper(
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
        index=_index(loinc),  # last, because it may take a while and the others may be wrong
    )
    options.report_skipped(skipped)
    return mapper


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is named twice and would be overwritten; name another file to write")
        check_writable(path)
        taken.add(path.resolve())


def _check_exports(
    concept_map: Path | None, omop: Path | None, concepts: Path | None, inputs: list[Path | None]
) -> None:
    _check_outputs([concept_map, omop], [concepts, *inputs])
    if omop and not concepts:
        raise UsageError("--omop needs --omop-concepts: OMOP's CONCEPT.csv with LOINC, from https://athena.ohdsi.org/")


def _export(
    rows: Sequence["ReviewRow"], concept_map: Path | None, omop: Path | None, concepts: Path | None, vocabulary: str
) -> None:
    from fhirqa.mapper.review.exports import write_concept_map, write_omop

    def report(path: Path, notes: Counter[str]) -> None:
        approved = f"{sum(row.status == 'approved' for row in rows):,} of {len(rows):,} rows approved"
        warn(f"{path}: {'; '.join([approved, *(f'{count:,} × {note}' for note, count in notes.items())])}.")

    if omop and concepts:
        report(omop, write_omop(omop, rows, concepts, vocabulary))
    if concept_map:
        report(concept_map, write_concept_map(concept_map, rows))


class _TermsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = not args or args[0] in self.commands
        return super().parse_args(ctx, args if is_named else ["terms", *args])


def mount(app: Typer) -> None:
    group = Typer(cls=_TermsByDefault, no_args_is_help=True)
    commands: dict[str, Any] = {
        "terms": map_terms,
        "export": export,
        "eval": evaluate,
        "words": words,
        "search": search,
    }
    for name, command in commands.items():
        group.command(name)(reporting_errors(command))
    app.add_typer(group, name="map", help="Map local test names to LOINC: qa map TERMS --loinc TABLE.")
