"""The Ask page: a chart's summary, and a thread of questions about it."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import Response

from fhirqa.grammar.syntax import parse
from fhirqa.qa.answer import Answer
from fhirqa.qa.execution.derived import Quotation
from fhirqa.qa.execution.views import view_of
from fhirqa.records.model.chart import EVERY_KIND, Chart, Section
from fhirqa.web.ask import choices, evidence, form_steps, highlights, history
from fhirqa.web.ask.turns import Asked, Turn
from fhirqa.web.picker import picker
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter()
_ROWS_SHOWN, _PASSAGES_SHOWN = 100, 10
_IN_THE_HEADING = ("who", "span")


class AskedOfChart(Asked):
    patient: str
    form: str = ""  # run in place of the question, which is then only its label
    everything: bool = False


@router.get("/")
def ask_page(site: Served, patient: str = "", now: str = "") -> Response:
    return page("ask", site=site, picker=picker(site, patient, now))


@router.get("/summary")
def summary(site: Served, patient: str, now: str = "") -> Response:
    whole = site.summarize(site.chart(patient), now)
    facts = [line for part in whole.parts if part.key in _IN_THE_HEADING for line in part.lines]
    notes = [part.note for part in whole.parts if part.key in _IN_THE_HEADING and part.note]
    rest = replace(whole, parts=tuple(part for part in whole.parts if part.key not in _IN_THE_HEADING))
    return page("summary", summary=rest, facts=facts, notes=notes)


@router.get("/suggestions")
def suggest(site: Served, patient: str, now: str = "") -> Response:
    chart = site.chart(patient)
    events = view_of(chart.section(EVERY_KIND), site.moment(chart, now)).section.events
    ask = partial(site.ask, whom=chart, now=now)
    return page("suggestions", questions=list(choices.suggestions(chart.patient, events, ask)))


# Questions are posted, so that they stay out of the browser's history.
@router.post("/answer")
def answer(site: Served, asked: Annotated[AskedOfChart, Form()]) -> Response:
    chart = site.chart(asked.patient)
    turn = _turn(site, chart, asked)
    found, now = turn.answer, datetime.fromisoformat(turn.answer.as_of or "")
    section = _section_for(found, chart, now)
    ask = partial(site.ask, whom=chart, now=asked.now, follows=asked.follows)
    quoted = [one for one in found.records if isinstance(one, Quotation)]
    records = [evidence.of_record(one) for one in found.records if not isinstance(one, Quotation)]
    items = list(map(evidence.of_item, turn.items))
    named = (*section.events, *found.records)
    return page(
        "answer",
        patient=chart.patient,
        turn=turn,
        pieces=[] if asked.form else highlights.pieces(asked.question, found.explanation.spans),
        steps=form_steps.steps(parse(found.logical_form), named) if found.logical_form else [],
        choices=list(choices.choices(asked.question, found, section.events, ask)),
        plots=[] if found.summary else history.plots_of(found, section, now),
        has_decider=history.deciding(found) is not None and not quoted,
        records=records,
        passages=list(map(evidence.of_quotation, quoted)),
        items=items if not quoted and evidence.adds_to(items, records) else [],
        most=None if asked.everything else _PASSAGES_SHOWN if quoted else _ROWS_SHOWN,
    )


def _section_for(answer: Answer, chart: Chart, now: datetime) -> Section:
    """Only the kinds of record that the answer read, so that a server is asked for nothing more."""
    if answer.choices:
        return view_of(chart.section(EVERY_KIND), now).section
    linked = {kind for _, kind, _ in answer.explanation.concepts}
    used = {one.kind for one in answer.records if not isinstance(one, Quotation)}
    section = chart.section(frozenset(one for one in EVERY_KIND if one in linked or one in used))
    return replace(section, events=tuple(one for one in section.events if not (one.time and one.time.is_after(now))))


def _turn(site: Site, chart: Chart, asked: AskedOfChart) -> Turn:
    if asked.form:
        return Turn(asked, site.run(asked.form, chart, asked.now))
    found = site.ask(asked.question, chart, asked.now, asked.follows)
    alone = site.ask(asked.question, chart, asked.now) if asked.follows and found.can_be_followed else found
    return Turn(asked, found, continues=alone.understood != found.understood)
