"""qa map"""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer
from typer.core import TyperGroup

from fhirqa.commands import options
from fhirqa.commands.mapping_display import show_evaluation, show_suggestions
from fhirqa.commands.mapping_inputs import local_terms, mapper_from, opened_index
from fhirqa.commands.mapping_review import Exports, add_to_sheet, check_outputs, opened_sheet, show_sheet, unreviewed
from fhirqa.commands.terminal import print_json, print_table, progress_bar, reporting_errors, say, warn
from fhirqa.errors import UsageError
from fhirqa.files.writing import write_csv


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
OmopVocabulary = Annotated[
    list[str] | None,
    _file("--omop-vocabulary", "The source_vocabulary_id (Local), or URI=ID for one code system. May repeat.", "ID"),
]
Force = Annotated[bool, Option("--force", help="Replace an export even if approvals in it would be lost.")]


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
    omop_vocabulary: OmopVocabulary = None,
    force: Force = False,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Suggest LOINC codes for local tests. `qa map TERMS` is short for this.

    See also `qa map export`, `qa map eval`, `qa map words` and `qa map search`.
    """
    from fhirqa.mapper.mapper import Method
    from fhirqa.mapper.terms import NamedColumns

    exports = Exports(concept_map, omop, omop_concepts, omop_vocabulary or (), force)
    inputs = [terms, loinc, translations, cpt_table, *(reports or ()), *map(Path, data or ())]
    check_outputs([review, concept_map, omop], inputs)
    exports.check_call([examples])
    _check_approving(approve_from, Method(method) is Method.DEFAULT, bool(review or exports))
    if loinc_column and not examples:
        raise UsageError("--loinc-column names a column of --examples, or of the terms in `qa map eval`")
    named = NamedColumns(name_column, code_column, panel_column, loinc_column)
    local = local_terms(terms, data, replace(named, loinc=None), system)
    mapper = mapper_from(
        loinc, named, examples, reports, translations, classes, cpt_table, cpt_digits, embeddings, encoder
    )
    sheet = opened_sheet(review, mapper.index) if review else None
    with progress_bar() as progress:
        suggestions = mapper.suggest(local, Method(method), top, progress)
    options.report_skipped(mapper.unused(local))
    if sheet:
        add_to_sheet(sheet, suggestions, approve_from)
    if exports:
        exports.write(sheet.checked(mapper.index) if sheet else unreviewed(suggestions, approve_from))
    if sheet and not as_json:
        show_sheet(sheet)
    else:
        show_suggestions(suggestions, as_json)


def _check_approving(approve_from: float | None, has_chances: bool, has_output: bool) -> None:
    if approve_from is not None and not has_chances:
        raise UsageError("--approve-from needs the default method, whose scores are chances")
    if approve_from is not None and not has_output:
        warn("--approve-from has no effect without --review, --concept-map or --omop.")


def export(
    sheet: Annotated[Path, Argument(metavar="SHEET", help="A review sheet.", show_default=False)],
    loinc: Loinc = None,
    concept_map: ConceptMap = None,
    omop: Omop = None,
    omop_concepts: OmopConcepts = None,
    omop_vocabulary: OmopVocabulary = None,
    force: Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Write a review sheet's mappings as a ConceptMap or for OMOP."""
    from fhirqa.mapper.review.sheet import read_review

    if not (exports := Exports(concept_map, omop, omop_concepts, omop_vocabulary or (), force)):
        raise UsageError("say what to write: --concept-map FILE or --omop FILE")
    exports.check_call([sheet, loinc])
    exports.write(read_review(sheet, opened_index(loinc)))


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
        mapper = mapper_from(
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
    local = local_terms(terms, data, NamedColumns(name_column))
    unknown = mapper_from(loinc, translations=translations).unknown_words(local)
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
    from fhirqa.mapper.loinc.table import is_code

    found = mapper_from(loinc, embeddings=embeddings, encoder=encoder).search(text, top)
    if as_json:
        print_json([asdict(one) for one in found])
    elif found:
        print_table(("LOINC", "Name", "Score"), ((one.code, one.name, f"{one.score:.2f}") for one in found))
    else:
        say(f"{text.strip()} is not in the LOINC table." if is_code(text.strip()) else "No code matches.")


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
