"""Whether an answer stands when the chart lacks pages, or holds records that are doubted or damaged."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Text, nodes, operators_in
from fhirqa.qa.answer import Abstention, Answer, Status
from fhirqa.qa.execution.views import View
from fhirqa.qa.fetch_plan import FetchPlan, families, is_found, listed, with_gaps
from fhirqa.qa.parsing.concepts.linking import codes_in_form
from fhirqa.records.model.chart import EVERY_KIND, Extent, Gap, Kind, Section

Asking = Callable[[Section], tuple[Answer, Form | None, View]]


def despite_gaps(ask: Asking, section: Section, plan: FetchPlan) -> Answer:
    """Raises DataError where what could not be read might change the answer."""
    answer, form, _ = ask(section)
    return unless_partial(with_gaps(answer, form, section, plan), form, section, plan, ask)


def unless_partial(answer: Answer, form: Form | None, section: Section, plan: FetchPlan, ask: Asking) -> Answer:
    """`ask` puts the same question to another section."""
    if not section.gaps:
        return answer
    doubts = [gap for gap in section.gaps if gap.events]
    if doubts and (left_out := _that_matter(answer, doubts, section, ask)):
        return _withheld(answer, f"This cannot be told, as a record that bears on it is left out: {listed(left_out)}.")
    if answer.status is Status.UNSUPPORTED:
        return answer
    needed = families(answer) | (set() if is_found(answer) else plan.usual)
    if plan.likely != EVERY_KIND and not all(one.reference.startswith("Patient/") for one in answer.records):
        needed |= plan.likely & {Kind.ENCOUNTER} | plan.usual
    if not (missing := [gap for gap in section.gaps if gap.extent is Extent.PART and gap.kind in needed]):
        return answer
    if answer.value is True and _only_adds(form):
        return replace(answer, text=f"{answer.text} Not read: {listed(missing)}.")
    seen = f" From what is here: {answer.text}" if is_found(answer) else ""
    return _withheld(answer, f"This cannot be told, as the data holds only part of the chart: {listed(missing)}.{seen}")


def _only_adds(form: Form | None) -> bool:
    """Whether it asks only if some record exists, so that a "yes" stays one whatever else the chart holds."""
    is_existence = isinstance(form, Call) and form.operator == "delta" and isinstance(form.arguments[0], Lambda)
    return is_existence and _sets_in(form) == 1


def _sets_in(form: Form | None) -> int:
    return sum(isinstance(one, Lambda) for one in nodes(form)) if form else 0


def _is_too_old(gap: Gap, answer: Answer, form: Form | None) -> bool:
    """Whether the last of something is asked for, and these records are known to be earlier."""
    is_of_last = _sets_in(form) == 1 and "latest" in operators_in(form) and is_found(answer)
    last = answer.records[0].time if is_of_last else None
    return bool(last) and all(one.known_time and last and one.known_time.last < last.first for one in gap.events)


def _withheld(answer: Answer, text: str) -> Answer:
    return replace(answer, status=Status.AMBIGUOUS, text=text, value=None, unit=None, comparator=None, is_trend=False)


def _codes_in(form: Form, view: View) -> Iterator[str]:
    for node in nodes(form):
        if isinstance(node, Codes):
            yield from node.codes
        elif isinstance(node, Call) and node.operator == "has_concept" and isinstance(name := node.arguments[-1], Text):
            with suppress(Abstention):
                yield from codes_in_form(form, view.catalogue, name.text)


def _that_matter(answer: Answer, doubts: list[Gap], section: Section, ask: Asking) -> list[Gap]:
    """The question is asked again with those records in the chart."""
    events = sorted((*section.events, *(one for gap in doubts for one in gap.events)), key=lambda one: one.order)
    other, form, view = ask(replace(section, events=tuple(events)))
    codes = frozenset(_codes_in(form, view) if form else ())
    named = [*other.records, *view.index.with_codes(codes)]
    kinds = set() if codes else families(other)

    def is_named(gap: Gap) -> bool:
        return gap.kind in kinds or any(one.reference == gap.what for one in named)

    if (other.status, other.value) != (answer.status, answer.value):
        return list(filter(is_named, doubts)) or doubts
    # The element that could not be read may be the time or the value that would have changed the answer.
    if answer.value is True and _only_adds(form):
        return []
    return [
        gap for gap in doubts if gap.extent is Extent.DAMAGED and is_named(gap) and not _is_too_old(gap, answer, form)
    ]
