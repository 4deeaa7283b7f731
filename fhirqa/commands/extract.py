"""qa extract"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, say, warn
from fhirqa.errors import DataError

Language = Annotated[
    str | None, Option("--language", metavar="CODE", help="Of the notes.", show_default="en or nl, note by note")
]
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="FILE", help="medspaCy ConText rules in place of ours. May repeat.")
]


def extract(
    notes: Annotated[Path, Argument(metavar="NOTES.jsonl", help="A line for each note: id, text and perhaps spans.")],
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    model: options.ModelFolder = None,
    language: Language = None,
    rules: Rules = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Find the concepts in notes, and whether each is negated, past, hypothetical or someone else's."""
    from fhirqa.notes.extraction import Extractor
    from fhirqa.notes.note_files import extract_file

    extractor = Extractor.load(vocab or (), language, rules or (), extend_vocab=extend_vocab or (), model=model)
    has_failed = False
    options.report_skipped(extractor.skipped)
    for own_id, text, mentions in extract_file(notes, extractor):
        if isinstance(mentions, DataError):
            has_failed = True
            warn(f"Error: {mentions}")
            if as_json:
                print_json({"id": own_id, "mentions": None, "error": str(mentions)})
        elif as_json:
            print_json({"id": own_id, "mentions": [mention.to_json() for mention in mentions]})
        else:
            say(f"{own_id}" if mentions else f"{own_id}: no concept found", bold=True)
            rows = [
                (
                    " ".join(text[one.start : one.end].split()),
                    *((one.sense.name, one.sense.id, one.sense.domain) if one.sense else ("", "", "")),
                    ", ".join(one.modifier_names),
                    "; ".join(one.cues),
                )
                for one in mentions
            ]
            if rows:
                print_table(("Text", "Concept", "Code", "Domain", "Modifiers", "Because of"), rows)
    if has_failed:
        raise Exit(1)
