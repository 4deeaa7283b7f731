"""The parts of a question, as the parser read them."""

from itertools import groupby

from fhirqa.qa.answer import Span


def pieces(question: str, spans: tuple[Span, ...]) -> list[Span]:
    """The whole question, cut up. Where spans overlap the shorter wins; what is in none has no role."""
    owners: list[Span | None] = [None] * len(question)
    for span in sorted(spans, key=lambda one: one.start - one.end):
        owners[span.start : span.end] = [span] * (span.end - span.start)
    found = []
    for owner, run in groupby(range(len(question)), owners.__getitem__):
        places = list(run)
        start, end = places[0], places[-1] + 1
        found.append(Span(start, end, question[start:end], owner.role if owner else "", owner.meaning if owner else ""))
    return found


def concept_spans(spans: tuple[Span, ...]) -> list[Span]:
    """In "any allergies?", the kind of record is all the concept that there is."""
    named, kinds = ([one for one in spans if one.role == role] for role in ("concept", "kind of record"))
    return named[:1] or kinds[:1]
