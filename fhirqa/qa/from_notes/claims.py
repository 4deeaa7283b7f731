"""The parts of a yes-or-no question that notes can bear on, and what codes and notes say of them together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.qa.answer import Abstention
from fhirqa.qa.execution.executor import evaluate
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.results import Step, Verdict
from fhirqa.qa.execution.truth import Truth, all_true, any_true, opposite
from fhirqa.qa.from_notes.inquiries import Inquiry, inquiry_of, word_for_word
from fhirqa.qa.from_notes.lexicon import listed, stems_of
from fhirqa.qa.from_notes.outcomes import SILENCE, Outcome, Ruling
from fhirqa.qa.parsing.composition.selections import call, records_where
from fhirqa.qa.parsing.concepts.linking import is_charted
from fhirqa.qa.parsing.concepts.subjects import X
from fhirqa.qa.parsing.parser import Parse
from fhirqa.qa.parsing.readings import Reading
from fhirqa.qa.parsing.roles import MAY_BE_YES_OR_NO, NAMES
from fhirqa.records.model.chart import Event

if TYPE_CHECKING:
    from fhirqa.qa.from_notes.rulings import NoteReader

_JOINS: dict[str, Callable[..., Truth]] = {"either": any_true, "both": all_true, "negation": opposite}
_LEAST_SHARE = 0.1  # of a marking that the grammar could make nothing of


@dataclass(frozen=True)
class Claim:
    inquiry: Inquiry
    is_of_notes: bool = False  # the question asks what the notes say, whatever the codes do
    is_of_naming: bool = False  # and only whether they name it


@dataclass(frozen=True, eq=False)
class Claims:
    """With a `refusal`, the codes could not answer, so that only a note's yes or no can."""

    form: Form
    by_form: Mapping[Form, Claim]
    refusal: Abstention | None = None

    @property
    def need_notes(self) -> bool:
        return bool(self.refusal) or any(one.is_of_notes for one in self.by_form.values())


def claims_of(parse: Parse, catalogue: Catalogue, question: str = "") -> Claims | None:
    reading = parse.reading
    is_absent = all(one.is_absent for one in reading.subjects)
    if reading.form and reading.claims and (parse.form or is_absent or reading.notes):
        # The other words of a question cannot be shared out among its parts.
        marking = reading.marking if len(reading.claims) == 1 else None
        asked = ((form, inquiry_of([*one.query.everything()], one.sort, marking)) for form, one in reading.claims)
        by_form = {form: _claim(inquiry, reading) for form, inquiry in asked if inquiry}
        if by_form:
            return Claims(reading.form, by_form, None if reading.notes else parse.refusal)
    return None if parse.form else _of_marks(parse, catalogue, question)


def _of_marks(parse: Parse, catalogue: Catalogue, question: str) -> Claims | None:
    """Where the grammar found no form, a note may still have the question's own words."""
    marking = parse.reading.marking
    if marking.sort not in MAY_BE_YES_OR_NO or parse.reading.mass < _LEAST_SHARE:
        return None
    inquiry = inquiry_of(marking.marks, marking.sort, marking)
    if not (inquiry := inquiry if inquiry and inquiry.can_settle else word_for_word(question, marking)):
        return None
    names = [inquiry.name, *(one.text for one in marking.of(*NAMES)[:1])]
    if not parse.reading.notes and any(is_charted(one, catalogue) for one in names):
        return None  # the codes have a say, and it cannot be heard
    form = call("delta", records_where(call("has_concept", X, Text(inquiry.label))))
    return Claims(form, {form: _claim(inquiry, parse.reading)}, None if parse.reading.notes else parse.refusal)


def _claim(inquiry: Inquiry, reading: Reading) -> Claim:
    said = stems_of(" ".join((*reading.marking.unmarked, *(one.text for one in reading.notes))))
    is_of_naming = bool(reading.notes) and not listed("naming").isdisjoint(said)
    return Claim(replace(inquiry, respelled=reading.respelled), bool(reading.notes), is_of_naming)


@dataclass(frozen=True)
class Part:
    """One yes or no, with no "and", "or" or "not". `ruling` is None where the notes were not asked."""

    coded: Verdict
    claim: Claim | None = None
    ruling: Ruling | None = None

    @property
    def is_from_notes(self) -> bool:
        if not (self.claim and self.ruling):
            return False
        return self.claim.is_of_notes or self.ruling.outcome in (Outcome.YES, Outcome.NO, Outcome.STALE)

    @property
    def truth(self) -> Truth:
        if not (self.is_from_notes and self.claim and self.ruling):
            return self.coded.truth
        outcome = self.ruling.outcome
        # A note that denies it does name it, and neither a yes nor a no would be the whole truth.
        is_open = self.claim.is_of_naming and outcome in (Outcome.NO, Outcome.MENTIONED)
        return None if is_open or outcome is Outcome.STALE else outcome is Outcome.YES

    @property
    def records(self) -> tuple[Event, ...]:
        return self.ruling.records if self.ruling and self.is_from_notes else self.coded.records


@dataclass(frozen=True)
class Judgement:
    truth: Truth
    parts: tuple[Part, ...]
    deciding: tuple[Part, ...]

    @property
    def is_from_notes(self) -> bool:
        return any(one.is_from_notes for one in self.deciding)

    @property
    def is_heard(self) -> bool:
        """Whether notes alone decide it."""
        return all(one.is_from_notes for one in self.deciding)

    @property
    def records(self) -> tuple[Event, ...]:
        return tuple(record for one in self.deciding for record in one.records)


def judged(form: Form, claims: Mapping[Form, Claim], scope: Scope, reader: "NoteReader | None") -> Judgement:
    """The notes are asked about each part of which the codes hold nothing. With no `reader`, they are silent."""
    if isinstance(form, Call) and form.operator in _JOINS and form not in claims:
        sides = [judged(one, claims, scope, reader) for one in form.arguments]
        truth = _JOINS[form.operator](*(one.truth for one in sides))
        deciding = [one for one in sides if one.truth is truth or len(sides) == 1]
        return Judgement(truth, sum((one.parts for one in sides), ()), sum((one.deciding for one in deciding), ()))
    part = Part(_coded(form, scope), claims.get(form))
    if (claim := part.claim) and (claim.is_of_notes or (part.coded.truth is False and not part.coded.records)):
        part = replace(part, ruling=reader.of_claim(claim) if reader else SILENCE)
    return Judgement(part.truth, (part,), (part,))


def _coded(form: Form, scope: Scope) -> Verdict:
    try:
        found = evaluate(form, scope)
    except NoAnswer as failure:
        return Verdict(Step("cannot_tell"), failure.records, None, doubt=failure)
    return found if isinstance(found, Verdict) else Verdict(Step("cannot_tell"), (), None)
