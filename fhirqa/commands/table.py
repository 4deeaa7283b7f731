"""qa table"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_table, progress_bar, say, warn
from fhirqa.errors import DataError, UsageError

if TYPE_CHECKING:
    from fhirqa.qa.table.values import AnswerTable

_IDS_NAMED = 20


def table(
    questions: Annotated[
        Path, Argument(help="One question a line, or a table with the columns question and name.", show_default=False)
    ],
    out: Annotated[Path, Option("--out", metavar="FILE", help="A .csv or an .xlsx.", show_default=False)],
    data: options.Data = None,
    cohort: Annotated[
        str | None, Option(metavar="QUESTION", help='Only these patients: "Who has diabetes?"', show_default="everyone")
    ] = None,
    now: options.Now = None,
    model: options.ModelFolder = None,
    encoder: options.EncoderName = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    notes: options.Notes = True,
    concept_map: options.ConceptMapFile = None,
    jobs: Annotated[int | None, Option(min=1, help="Processes.", show_default="one for each core")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    work: Annotated[
        Path | None,
        Option(metavar="DIR", help="A folder to work in, which workers can read.", show_default="in the cache"),
    ] = None,
    encoding: options.Encoding = None,
) -> None:
    """Fill in a form: a row for each patient, and a column for each question."""
    from fhirqa.qa.table.filling import TableOptions, ask_table
    from fhirqa.qa.table.values import check_destination

    check_destination(out)
    if out.exists() and questions.exists() and out.samefile(questions):
        raise UsageError(f"{out} holds the questions; name another file for --out")
    settings = TableOptions(
        cohort=cohort,
        now=options.now_or_demo_day(data, now),
        model=model,
        encoder=encoder,
        vocab=vocab or (),
        extend_vocab=extend_vocab or (),
        notes=notes,
        concept_map=concept_map,
        jobs=jobs,
        scheduler=scheduler,
        work=work,
    )
    with progress_bar() as progress:
        filled = ask_table(questions, *data or (), options=settings, progress=progress)
    options.report_skipped(filled.skipped)
    _check_errors(filled)
    filled.write(out)
    _report(filled, out)


def _check_errors(filled: "AnswerTable") -> None:
    from fhirqa.qa.table.values import CellStatus

    cells = [(row.patient, cell) for row in filled.rows for cell in row.cells.values()]
    if failed := [(patient, cell) for patient, cell in cells if cell.status is CellStatus.ERROR]:
        first = f"patient {failed[0][0]}: {failed[0][1].text}"
        if len(failed) == len(cells):
            raise DataError(f"every cell failed, the first for {first}")
        warn(f"Cells with an error: {len(failed):,}. The first is for {first}")


def _report(filled: "AnswerTable", out: Path) -> None:
    from fhirqa.qa.phrasing.records import counted, joined
    from fhirqa.qa.table.values import CellStatus

    if filled.cohort:
        say(filled.cohort + "\n")
    rows = []
    for name in filled.questions:
        tally, units = filled.tally(name), sorted({unit for row in filled.rows if (unit := row[name].unit)})
        rows.append((name, *(tally[status] or None for status in CellStatus), ", ".join(units)))
        if units[1:]:
            warn(f'"{name}" is in several units: {", ".join(units)}. Name one in the question, as in "weight in kg".')
    if filled.rows:
        print_table(("Column", *(status.capitalize() for status in CellStatus), "Unit"), rows)
    say(f"\nWrote {counted(len(filled.rows), 'patient')} to {out}.")
    if filled.undecided:
        named = joined(filled.undecided, "and", _IDS_NAMED)
        warn(f"No row, as their charts cannot tell whether they are in the cohort: {named}.")
