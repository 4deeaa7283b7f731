"""qa summary"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, warn
from fhirqa.files.writing import write_text


def summary(
    data: options.Data = None,
    patient: options.Who = None,
    now: options.Now = None,
    html: Annotated[Path | None, Option("--html", metavar="FILE", help="Write it as a web page.")] = None,
    everything: Annotated[bool, Option("--all", help="Print every line, with its evidence.")] = False,
    concept_map: options.ConceptMapFile = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Summarise one patient's chart on a page."""
    from fhirqa.commands.display import show_summary
    from fhirqa.qa.engine import Engine
    from fhirqa.qa.execution.timeframes import parse_now

    options.check_report(html)
    patient, now = options.with_demo_defaults(data, patient, now)
    parse_now(now)
    with options.opened(data, concept_map) as dataset:
        made = Engine().summarize(dataset.chart(patient), now)
    if html:
        write_text(html, made.to_html())
        warn(f"Wrote {html}.")
    if as_json:
        print_json(made.to_json())
    elif not html:
        show_summary(made, everything)
