"""qa run"""

from typing import Annotated

from typer import Argument

from fhirqa.commands import options


def run(
    form: Annotated[str, Argument(help="Such as: max(lambda x.has_concept(x, 'A1c'))", show_default=False)],
    data: options.Data = None,
    patient: options.Who = None,
    now: options.Now = None,
    concept_map: options.ConceptMapFile = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Execute a logical form on a chart, or on all the patients."""
    from fhirqa.commands.display import show
    from fhirqa.grammar.syntax import parse
    from fhirqa.qa.engine import Engine

    parsed = parse(form)
    _, now = options.with_demo_defaults(data, patient, now)
    with options.opened(data, concept_map) as dataset:
        show(Engine().run(parsed, dataset.chart(patient) if patient else dataset, now), as_json)
