"""The Ask page."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import Response

from fhirqa.grammar.syntax import parse
from fhirqa.qa.execution.views import view_of
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.web.annotate.resources import Row
from fhirqa.web.ask import choices, highlights, history
from fhirqa.web.ask import form_steps as wording
from fhirqa.web.picker import picker
from fhirqa.web.rendering import page
from fhirqa.web.served import Served

router = APIRouter()
Field = Annotated[str, Form()]
_EVIDENCE_SHOWN = 100


@router.get("/")
def ask_page(site: Served, patient: str = "", now: str = "") -> Response:
    return page("ask", site=site, picker=picker(site, patient, now))


@router.get("/suggestions")
def suggest(site: Served, patient: str, now: str = "") -> Response:
    chart = site.chart(patient)
    ask = partial(site.ask, whom=chart, now=now)
    return page(
        "suggestions", questions=list(choices.suggestions(chart.patient, chart.section(EVERY_KIND).events, ask))
    )


# Questions are posted, so that they stay out of the browser's history.
@router.post("/answer")
def answer(
    site: Served, patient: Field, question: Field = "", form: Field = "", now: Field = "", everything: Field = ""
) -> Response:
    chart = site.chart(patient)
    ask, moment = partial(site.ask, whom=chart, now=now), site.moment(chart, now)
    found = site.engine.run(form, chart, moment) if form else ask(question)
    events = view_of(chart.section(EVERY_KIND), moment).section.events if found.logical_form or found.choices else ()
    return page(
        "answer",
        patient=chart.patient,
        now=now,
        question=question,
        form=form,
        answer=found,
        pieces=[] if form else highlights.pieces(question, found.explanation.spans),
        steps=wording.steps(parse(found.logical_form), (*events, *found.records)) if found.logical_form else [],
        choices=list(choices.choices(question, found, events, ask)),
        plot=history.plot_of(found, chart, moment),
        has_decider=history.deciding(found) is not None,
        rows=list(map(Row.of, found.records[: None if everything else _EVIDENCE_SHOWN])),
    )
