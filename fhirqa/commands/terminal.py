"""Printing. Whatever comes from a chart or a question is shown as text, never as markup or control codes."""

import json
import logging
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec

import typer

from fhirqa.errors import FhirqaError, UsageError

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = "   "
_WIDEST = 80
_Parameters = ParamSpec("_Parameters")


def _printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def say(text: str, bold: bool = False, dim: bool = False) -> None:
    typer.secho(_printable(text), bold=bold or None, dim=dim or None)


def warn(text: str) -> None:
    typer.echo(_printable(text), err=True)


def show_notices() -> None:
    """From now on, the normaliser says on standard error why it keeps the user waiting."""
    logger = logging.getLogger("fhirqa.normalizer")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are empty throughout are left out. In a pipe or a file, a row stays on one line."""
    from rich.cells import cell_len, set_cell_size

    cells = [["" if cell is None else " ".join(_printable(str(cell)).split()) for cell in row] for row in rows]
    used = [index for index in range(len(header)) if any(row[index] for row in cells)]
    table = [[row[index] for index in used] for row in (header, *cells)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    width = sum(widths) + len(_GAP) * (len(widths) - 1)
    if sys.stdout.isatty() and width > shutil.get_terminal_size().columns:
        _print_wrapped(table)
    elif used:  # Rich's layout takes a millisecond a row
        top, *lines = (_GAP.join(map(set_cell_size, row, widths)).rstrip() for row in table)
        say(top, bold=True)
        say("\n".join(("─" * width, *lines)))


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    """Indented, and with no header. The widest cells wrap."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[" ".join(_printable(cell).split()) for cell in row] for row in rows]
    if columns := [column for column in zip(*cells, strict=True) if any(column)]:
        table = Table(
            *(Column(overflow="fold", max_width=_WIDEST) for _ in columns),
            box=None,
            show_header=False,
            padding=(0, 0, 0, 2),
        )
        for row in zip(*columns, strict=True):
            table.add_row(*map(Text, row))
        console = Console(width=None if sys.stdout.isatty() else sys.maxsize)
        for line in console.render_lines(table, pad=False):
            say("".join(segment.text for segment in line).rstrip())


def _print_wrapped(rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(heading), overflow="fold") for heading in rows[0])
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function that takes a step's name, how much of it is done, and how much there is, if known."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    steps: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bars:

        def advance(step: str, done: int, total: int | None) -> None:
            if step not in steps:
                steps[step] = bars.add_task(step, total=total)
            bars.update(steps[step], completed=done)

        yield advance


def reporting_errors(command: Callable[_Parameters, None]) -> Callable[_Parameters, None]:
    """Exit status 2 for a wrong call, 1 for bad data."""

    @wraps(command)
    def guarded(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> None:
        try:
            command(*arguments, **options)
        except FhirqaError as error:
            warn(f"Error: {error}")
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    return guarded
