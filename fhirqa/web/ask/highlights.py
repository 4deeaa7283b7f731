"""The parts of a question, as the parser read them."""

from dataclasses import replace
from itertools import groupby

from fhirqa.qa.answer import Span


def pieces(question: str, spans: tuple[Span, ...]) -> list[Span]:
    """The whole question, cut up. Where spans overlap the shorter wins; what is in none has no role."""
    owners: list[Span | None] = [None] * len(question)
    for span in sorted(_joined(question, spans), key=lambda one: one.start - one.end):
        owners[span.start : span.end] = [span] * (span.end - span.start)
    found = []
    for owner, run in groupby(range(len(question)), owners.__getitem__):
        places = list(run)
        start, end = places[0], places[-1] + 1
        found.append(Span(start, end, question[start:end], owner.role if owner else "", owner.meaning if owner else ""))
    return found


def concept_spans(question: str, spans: tuple[Span, ...]) -> list[Span]:
    """In "any allergies?", the kind of record is all the concept that there is."""
    joined = _joined(question, spans)
    return [one for one in joined if one.role == "concept"] or [one for one in joined if one.role == "kind of record"][
        :1
    ]


def _joined(question: str, spans: tuple[Span, ...]) -> list[Span]:
    """The parser gives a concept word by word."""
    joined: list[Span] = []
    for span in spans:
        if joined and span.role == joined[-1].role == "concept":
            first = joined.pop()
            span = replace(span, start=first.start, text=question[first.start : span.end])
        joined.append(span)
    return joined
