"""qa corpus"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, reporting_errors, say, warn
from fhirqa.errors import UsageError
from fhirqa.files.writing import locked, write_text

if TYPE_CHECKING:
    from fhirqa.corpus.annotations import Annotation

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="JSON Lines, CSV, xlsx or quEHRy XML.", show_default=False)
]
Data = Annotated[
    list[str] | None, Option("--data", metavar="SRC", help="The records that the answers name. May repeat.")
]
Force = Annotated[bool, Option("--force", help="Replace the file if it exists.")]
_BAR = 40


def _completed(files: list[Path], data: list[str] | None) -> list["Annotation"]:
    from fhirqa.corpus.files import read_corpus
    from fhirqa.qa.training.annotating import completed

    annotations = read_corpus(*files)
    with options.opened(data) as dataset:
        return [completed(one, dataset if data else None) for one in annotations]


def _write(out: Path, annotations: list["Annotation"], force: bool) -> None:
    from fhirqa.corpus.files import write_corpus

    if out.exists() and not force:
        raise UsageError(f"{out} exists; give --force to replace it, or list it among the files to add to it as well")
    write_corpus(out, annotations)
    say(f"Wrote {len(annotations):,} questions to {out}.")


def import_(
    files: Files,
    out: Annotated[Path, Option(metavar="FILE.jsonl", show_default=False)],
    data: Data = None,
    now: Annotated[
        str | None, Option(metavar="TIME", help="When they were asked, for questions that do not say.")
    ] = None,
    author: Annotated[str, Option(help="For questions that name none.")] = "",
    force: Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Make a corpus. With --data, each concept takes its code from the answer resource."""
    from fhirqa.qa.execution.timeframes import parse_now

    asked_at = parse_now(now).isoformat() if now else ""
    with locked(out):  # it may be among the files, and open in `qa serve`
        annotations = [
            replace(one, asked_at=one.asked_at or asked_at, author=one.author or author)
            for one in _completed(files, data)
        ]
        _write(out, annotations, force)
    if uncoded := sum(not one.is_grounded for one in annotations):
        warn(f"{uncoded:,} questions took no code from an answer resource{'' if data else '; give --data'}.")


def export(
    files: Files,
    out: Annotated[Path, Option(metavar="FILE", help=".csv, .xml or .jsonl", show_default=False)],
    force: Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Write a corpus as a table of bracketed questions, or as quEHRy XML."""
    _write(out, _completed(files, None), force)


def stats(
    files: Files,
    data: Data = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write the plots as a page.")] = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Count a corpus's resource types and answer types."""
    from fhirqa.qa.training.statistics import PAIR_HEADER, statistics

    options.check_report(report)
    found = statistics(_completed(files, data))
    if report:
        write_text(report, found.to_html())
    if as_json:
        print_json(asdict(found))
        return
    say(f"{found.questions:,} questions about {found.patients:,} patients.\n", bold=True)
    for title, counts in (("Resource type", found.resource_types), ("Answer type", found.answer_types)):
        print_table(
            (title, "Questions", ""),
            [(name, n, "█" * -(-_BAR * n // max(counts.values()))) for name, n in counts.items()],
        )
        say("")
    print_table(PAIR_HEADER, found.commonest)


def validate(
    files: Files,
    data: Data = None,
    now: options.Now = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    concept_map: options.ConceptMapFile = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Check for an answer, a concept and a valid form; with --data, that the form gives exactly that answer."""
    from fhirqa.corpus.files import read_corpus
    from fhirqa.qa.engine import Engine
    from fhirqa.qa.execution.timeframes import parse_now
    from fhirqa.qa.training.checks import checked

    parse_now(now)
    annotations, engine = read_corpus(*files), Engine(vocab=vocab or (), extend_vocab=extend_vocab or ())
    with options.opened(data, concept_map) as dataset:
        checks = ((one.origin, checked(one, dataset if data else None, now, engine)) for one in annotations)
        found = {origin: own.problems for origin, own in checks if own.problems}
    if as_json:
        print_json({"questions": len(annotations), "problems": found})
    else:
        for origin, own in found.items():
            say(f"{origin}: {'; '.join(own)}")
        say(f"{len(annotations) - len(found):,} of {len(annotations):,} questions pass.", bold=True)
    if not data:
        warn("The forms were not executed; give --data for that check.")
    if found:
        raise typer.Exit(1)


def mount(app: typer.Typer) -> None:
    group = typer.Typer(help="Import, export, count and check annotated questions.", no_args_is_help=True)
    group.command("import")(reporting_errors(import_))
    group.command()(reporting_errors(export))
    group.command()(reporting_errors(stats))
    group.command()(reporting_errors(validate))
    app.add_typer(group, name="corpus")
