"""qa ask"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fhirqa.commands import options
from fhirqa.commands.terminal import progress_bar, say, warn
from fhirqa.errors import DataError, FhirqaError, UsageError

if TYPE_CHECKING:
    from fhirqa.qa.answer import Answer
    from fhirqa.qa.engine import Engine
    from fhirqa.records.dataset import Dataset
    from fhirqa.records.model.chart import Chart


def ask(
    question: Annotated[str | None, Argument(help="Left out, a prompt opens.", show_default=False)] = None,
    data: options.Data = None,
    patient: options.Who = None,
    now: options.Now = None,
    batch: Annotated[
        Path | None, Option(metavar="FILE", help="Questions as plain text, JSON Lines, CSV or xlsx.")
    ] = None,
    model: options.ModelFolder = None,
    encoder: options.EncoderName = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    notes: options.Notes = True,
    explain: Annotated[bool, Option("--explain", help="Show how the question was read.")] = False,
    concept_map: options.ConceptMapFile = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Ask a chart, or all the patients, a question in English."""
    from fhirqa.qa.engine import Engine
    from fhirqa.qa.execution.timeframes import parse_now
    from fhirqa.qa.parsing.reading.evidence import named_patient

    if question is not None and batch:
        raise UsageError("give a question or --batch, not both")
    patient = patient or named_patient(question or "")
    _, now = options.with_demo_defaults(data, patient, now)
    parse_now(now)  # a slip here should not wait for the data to load
    engine = Engine(model, encoder, vocab or (), extend_vocab or (), notes)
    with options.opened(data, concept_map) as dataset:
        if batch:
            _show_batch(engine.ask_batch(batch, dataset, patient, now), batch, as_json, explain)
        else:
            _converse(engine, dataset.chart(patient) if patient else dataset, question, now, as_json, explain)


def _show_batch(answers: Iterable["Answer"], batch: Path, as_json: bool, explain: bool) -> None:
    from fhirqa.commands.display import show
    from fhirqa.qa.answer import Status

    lines = failed = 0
    for answer in answers:
        lines, failed = lines + 1, failed + (answer.status is Status.ERROR)
        show(answer, as_json, explain)
        if not as_json:
            say("")
    if failed == lines:
        raise DataError(f"{batch}: every line failed. {answer.text}")
    if failed:
        warn(f"Lines with an error: {failed}.")


def _converse(
    engine: "Engine", chart: "Chart | Dataset", question: str | None, now: str | None, as_json: bool, explain: bool
) -> None:
    """Answers the one question or, with none, all that are typed. An error ends only the former."""
    from fhirqa.commands.display import show
    from fhirqa.qa.answer import Answer, Status
    from fhirqa.records.dataset import Dataset

    if question is None:
        whom = "the patients" if isinstance(chart, Dataset) else chart.patient.name or chart.patient.id
        warn(f"Ask about {whom}. Type quit or press Ctrl-D to leave.")
    last = None
    for typed in _prompted(quiet=as_json) if question is None else [question]:
        try:
            if isinstance(chart, Dataset) and engine.is_about_population(typed, if_bare=False):
                with progress_bar() as advance:
                    chart.take_census(advance)
            answer = engine.ask(typed, chart, now, follows=last)
            last = answer if answer.can_be_followed else last
            show(answer, as_json, explain)
        except FhirqaError as error:
            if as_json:
                show(Answer(Status.ERROR, str(error)), as_json)
            if question is not None:
                raise
            warn(f"Error: {error}")


def _prompted(quiet: bool) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` history and editing)
    with suppress(EOFError, KeyboardInterrupt):
        while (line := input("" if quiet or not sys.stdin.isatty() else "\nqa> ").strip()) not in ("quit", "exit"):
            if line:
                yield line
