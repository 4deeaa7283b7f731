"""qa load"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, progress_bar, say, warn


def load(
    out: Annotated[Path, Option(metavar="STORE", help="The store to make or update.", show_default=False)],
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SRC...", help="FHIR files, folders, servers or their $export URLs. None: upgrade the store."),
    ] = None,
    validate: Annotated[bool, Option("--validate", help="Report what fhir.resources rejects.")] = False,
    files_from: Annotated[str, Option(metavar="URL", help="Another origin that holds the files of an $export.")] = "",
    jobs: Annotated[int | None, Option(metavar="N", help="Processes to use; all cores by default.")] = None,
    notes: Annotated[bool, Option("--notes/--no-notes", help="Extract what the notes mention, and keep it.")] = True,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Load FHIR data into a fast local store, for --data."""
    from fhirqa.qa.from_notes.keeping import note_derivations
    from fhirqa.records.store.loading import load_store

    with progress_bar() as progress:
        report = load_store(
            *sources or (),
            out=out,
            validate=validate,
            files_from=files_from,
            progress=lambda done: progress("Resources", done, None),
            chart_progress=lambda done, total: progress("Charts", done, total),
            jobs=jobs,
            derivations=note_derivations() if notes else (),
        )
    options.report_skipped(report.skipped)
    for gap, patients in report.unread.most_common():
        warn(f"Not read for {patients:,} patients: {gap}.")
    if as_json:
        print_json({key: dict(value) if isinstance(value, dict) else value for key, value in vars(report).items()})
        return
    replaced = f", replacing {report.replaced:,}" if report.replaced else ""
    say(f"Read {report.read:,} resources{replaced}. {out} holds {report.resources:,}, of {report.patients:,} patients.")
    if report.invalid:
        say("\nfhir.resources rejects these, which were loaded all the same:")
        print_table(
            ("Count", "Problem", "First in"),
            [(n, key, report.invalid_examples[key]) for key, n in report.invalid.most_common()],
        )
    elif validate:
        say("fhir.resources accepts them all.")
