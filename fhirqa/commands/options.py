"""Options that several commands share."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Context, Option

from fhirqa.commands.terminal import warn
from fhirqa.errors import UsageError
from fhirqa.files.reading import text_encoding
from fhirqa.files.writing import check_writable

if TYPE_CHECKING:
    from fhirqa.records.dataset import Dataset

_SERVER_FRESH_FOR = 300  # seconds

Data = Annotated[
    list[str] | None,
    Option(
        "--data",
        metavar="SRC",
        help="A FHIR file, folder, store or server URL. May repeat.",
        show_default="the demo patients",
    ),
]
Who = Annotated[str | None, Option("--patient", help="Id, identifier value or name. Optional if there is only one.")]
Now = Annotated[str | None, Option("--now", metavar="TIME", help="Ask as of this time.", show_default="the clock")]
ModelFolder = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A trained model.", show_default="the starter model")
]
Notes = Annotated[bool, Option("--notes/--no-notes", help="Ask the notes where the codes hold nothing.")]
Vocab = Annotated[
    list[Path] | None,
    Option(
        "--vocab",
        metavar="FILE",
        help="In place of the default: UMLS, Athena, OBO, LOINC, or a table of system, code and term. May repeat.",
        show_default="ICD, drug names and our own terms",
    ),
]
ExtendVocab = Annotated[
    list[Path] | None,
    Option("--extend-vocab", metavar="FILE", help="Adds to the vocabulary, in any format of --vocab. May repeat."),
]
EncoderName = Annotated[
    str | None, Option("--encoder", metavar="DIR", help="A folder with the encoder, for machines with no network.")
]
ConceptMapFile = Annotated[
    Path | None, Option("--concept-map", metavar="FILE", help="A ConceptMap that gives local tests their LOINC codes.")
]


def _use_encoding(context: Context, name: str | None) -> None:
    try:
        context.with_resource(text_encoding(name))
    except UsageError as error:
        raise BadParameter(str(error)) from None


Encoding = Annotated[
    str | None,
    Option(
        "--encoding", metavar="NAME", callback=_use_encoding, help="Of text files that are not Unicode, such as cp1252."
    ),
]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]


def check_report(report: Path | None) -> None:
    """The suffix keeps a slip of the hand from costing a corpus."""
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{report}: a report is named .html")
        check_writable(report)


def report_skipped(skipped: Counter[str]) -> None:
    if skipped:
        warn("Left out: " + "; ".join(f"{count:,} × {reason}" for reason, count in skipped.most_common()) + ".")


def report_outdated(data: "Dataset") -> None:
    for store in data.outdated_stores:
        warn(f"{store} is from another release, so it is read slowly; `qa load --out {store}` brings it up to date.")


@contextmanager
def opened(sources: list[str] | None, concept_map: Path | None = None) -> Iterator["Dataset"]:
    """Charts are read as they are needed, so what was left out is known only at the end."""
    from fhirqa.records.sources import open_data

    data = open_data(*sources or (), concept_map=concept_map)
    report_outdated(data)
    try:
        yield data
    finally:
        report_skipped(data.skipped)


def fresh_for(sources: list[str] | None) -> float:
    """How long a command that keeps running may use what it has read. A server's charts change meanwhile."""
    return _SERVER_FRESH_FOR if any(one.lower().startswith(("http://", "https://")) for one in sources or ()) else inf


def now_for(sources: list[str] | None, now: str | None) -> str | None:
    """The demo has a day on which its story ends."""
    from fhirqa.records.demo import DEMO_NOW

    return now or (None if sources else DEMO_NOW)


def now_or_demo_day(sources: list[str] | None, now: str | None) -> str | None:
    """The same, with a notice, for a command that reads every patient."""
    if (now := now_for(sources, now)) and not sources:
        warn(f"No --data given: these are the synthetic patients, as of {now[:10]}.")
    return now


def with_demo_defaults(sources: list[str] | None, who: str | None, now: str | None) -> tuple[str | None, str | None]:
    """The demo has a first patient, and a day on which its story ends."""
    from fhirqa.records.demo import DEMO_NOW, DEMO_PATIENT

    if sources:
        return who, now
    who, now = who or DEMO_PATIENT, now or DEMO_NOW
    warn(f"No --data given: these are synthetic patients, as of {now[:10]}, and the patient is {who}.")
    return who, now
