"""The `qa` command. Each command imports what it needs when it runs, so that help is quick."""

from collections.abc import Callable

import typer

from fhirqa.commands import (
    ask,
    corpus,
    extract,
    load,
    mapping,
    mcp,
    overlap,
    patients,
    run,
    serve,
    summary,
    table,
    train,
)
from fhirqa.commands.terminal import reporting_errors

app = typer.Typer(
    help="Get answers out of FHIR patient records: offline, with evidence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which hold patient data
)
_COMMANDS: list[Callable[..., None]] = [
    ask.ask,
    summary.summary,
    table.table,
    run.run,
    patients.patients,
    load.load,
    train.train,
    serve.serve,
    mcp.mcp,
    extract.extract,
]
for command in _COMMANDS:
    app.command()(reporting_errors(command))
app.command("eval")(reporting_errors(train.evaluate))
for module in (corpus, overlap, mapping):
    module.mount(app)
