"""qa extract"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, say, warn
from fhirqa.errors import DataError

if TYPE_CHECKING:
    from fhirqa.notes.extraction import Mention
    from fhirqa.notes.note_files import GivenNote

Language = Annotated[
    str | None, Option("--language", metavar="CODE", help="Of the notes.", show_default="en or nl, note by note")
]
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="FILE", help="medspaCy ConText rules in place of ours. May repeat.")
]


def extract(
    notes: Annotated[
        list[str],
        Argument(metavar="NOTES...", help="Text files, JSON lines (id, text), tables, FHIR data, or folders of them."),
    ],
    text_column: Annotated[
        str | None, Option(metavar="NAME", help="Of a table.", show_default="text, note, ...")
    ] = None,
    id_column: Annotated[
        str | None, Option(metavar="NAME", help="Of a table.", show_default="id, note_id, ...")
    ] = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    model: options.ModelFolder = None,
    language: Language = None,
    rules: Rules = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Find the concepts in notes, and whether each is denied, past, hypothetical, someone else's or an allergen."""
    from fhirqa.notes.extraction import Extractor
    from fhirqa.notes.note_files import COLUMNS, mentions_in, read_notes

    extractor = Extractor.load(vocab or (), language, rules or (), extend_vocab=extend_vocab or (), model=model)
    options.report_skipped(extractor.skipped)
    columns = COLUMNS | {name: (given,) for name, given in (("text", text_column), ("id", id_column)) if given}
    has_failed, skipped = False, Counter[str]()
    for note in read_notes(notes, columns, skipped):
        try:
            (_print_line if as_json else _print_rows)(note, mentions_in(note, extractor))
        except DataError as error:
            has_failed = True
            warn(f"Error: {error}")
            if as_json:
                print_json({"id": note.id, "mentions": None, "error": str(error)})
    options.report_skipped(skipped)
    if has_failed:
        raise Exit(1)


def _print_line(note: "GivenNote", mentions: list["Mention"]) -> None:
    """The text of a note in FHIR data is printed too, as the offsets count in what was decoded."""
    source = {"patient": note.patient, "text": note.text} if note.patient else {}
    print_json({"id": note.id, **source, "mentions": [mention.to_json() for mention in mentions]})


def _print_rows(note: "GivenNote", mentions: list["Mention"]) -> None:
    title = f"{note.id} of Patient/{note.patient}" if note.patient else f"{note.id}"
    say(title if mentions else f"{title}: no concept found", bold=True)
    rows = [
        (
            " ".join(note.text[one.start : one.end].split()),
            *((one.sense.name, one.sense.id, one.sense.domain) if one.sense else ("", "", "")),
            ", ".join([*one.modifier_names, *["planned"] * one.is_planned, *one.relatives]),
            "; ".join(one.cues),
        )
        for one in mentions
    ]
    if rows:
        print_table(("Text", "Concept", "Code", "Domain", "Modifiers", "Because of"), rows)
