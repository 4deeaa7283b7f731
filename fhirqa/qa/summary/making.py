"""Runs the forms of data/summary.toml over a chart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fhirqa.grammar.syntax import parse
from fhirqa.package_data import read_toml
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.execution.executor import records_of
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.fetch_plan import listed
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.summary import lists
from fhirqa.qa.summary.results import Results
from fhirqa.qa.summary.values import Line, Part, Summary
from fhirqa.records.model.chart import Extent, Gap

Rules = Mapping[str, Any]

_RULES = read_toml("qa/data/summary.toml")
_LINES: dict[str, lists.Lines] = {
    "who": lists.person,
    "stays": lists.stays,
    "problems": lists.problems,
    "drugs": lists.drugs,
    "allergies": lists.allergies,
    "vaccines": lists.vaccines,
}
_TOLD = ("problems", "problems_without_status", "drugs", "drugs_without_status", "allergies")
_parsed = cache(parse)


def summary_of(scope: Scope, note: str = "") -> Summary:
    patient, span = scope.chart.patient, _RULES["span"]
    parts = (
        *_listed("who", scope),
        *_part("span", span, list(lists.span(span["kinds"], scope)), _gaps(span["kinds"], scope)),
        *(part for key in ("stays", "problems", "drugs", "allergies") for part in _listed(key, scope)),
        *_results(scope),
        *_listed("vaccines", scope),
    )
    return Summary(patient.id, patient.name, patient.identifiers, scope.now.isoformat(timespec="seconds"), parts, note)


def as_answer(summary: Summary) -> Answer:
    """Its page as a list, and its gist as a sentence."""
    lines = [line for part in summary.parts for line in part.shown]
    items = tuple(
        Item(
            one.label if one.value is None and not one.text else one.value,
            one.unit,
            one.time,
            one.label,
            one.comparator,
        )
        for one in lines
    )
    who = [line.text for part in summary.parts if part.key == "who" for line in part.lines[:2]]
    told = [
        f"{part.title}: {phrasing.listed([line.label for line in part.lines])}. {part.note}".strip()
        if part.lines
        else part.note
        for part in summary.parts
        if part.key in _TOLD
    ]
    text = " ".join((phrasing.sentence(f"Summary of {summary.title}" + f": {', '.join(who)}" * bool(who)), *told))
    records = tuple(line.records[0] for line in lines)
    answer = Answer(Status.ANSWERED, text, AnswerType.LIST, items, records=records, summary=summary)
    return replace(answer, patient=summary.patient, as_of=summary.as_of)


def _listed(key: str, scope: Scope) -> Iterator[Part]:
    """Records that cannot tell whether they belong are a part of their own."""
    rules, lines = _RULES[key], _LINES[key]
    found = records_of(form := _parsed(rules["form"]), scope)
    yield from _part(key, rules, lines(found.sure, form), _gaps(rules["kinds"], scope))
    if unsure := rules.get("unsure"):
        yield from _part(unsure["key"], unsure, lines(list(found.unsure), form), [])


def _results(scope: Scope) -> Iterator[Part]:
    results, gaps = Results(scope), _gaps("observation", scope)
    vitals, labs, others = _RULES["vitals"], _RULES["labs"], _RULES["other_observations"]
    yield from _part("vitals", vitals, results.lines(vitals), gaps)
    panels = [part for panel in labs["panels"] for part in _part(panel["key"], panel, results.lines(panel), [])]
    yield from _part("labs", labs, [], gaps) if gaps or not panels else ()
    yield from panels
    yield from _part("other_observations", others, results.lines(others), [])


def _gaps(kinds: str, scope: Scope) -> list[Gap]:
    return [gap for gap in scope.chart.gaps if gap.kind in kinds_named(kinds) and gap.extent is not Extent.DETAILS]


def _part(key: str, rules: Rules, lines: Sequence[Line], gaps: list[Gap]) -> Iterator[Part]:
    """Only a chart that was read whole shows that there is no record."""
    most = rules.get("shown", len(lines))
    marked = tuple(
        replace(line, is_shown=at < most and bool(line.flag or not rules.get("flagged")))
        for at, line in enumerate(lines)
    )
    note = f"Incomplete. Not read: {listed(gaps)}." if gaps else "" if lines else rules.get("nothing", "")
    if lines or note:
        yield Part(key, rules["title"], marked, note)
