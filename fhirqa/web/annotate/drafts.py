"""An annotation as it is typed: the parser proposes what the annotator has left open, and all of it is checked."""

from dataclasses import dataclass, replace
from typing import Self

from pydantic import BaseModel, Field

from fhirqa.corpus.annotations import Annotation, Tag
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import DataError, FhirqaError
from fhirqa.grammar.syntax import MAX_LENGTH
from fhirqa.qa.training.checks import Check, checked
from fhirqa.qa.training.proposals import Proposal, proposal
from fhirqa.web.served import Site

_UNCORRECTED = "nothing is corrected yet, so this is still the answer that was wrong"


class Draft(BaseModel, str_max_length=MAX_LENGTH):
    patient: str
    now: str = ""
    question: str = ""
    form: str = ""  # simple or full; empty leaves it to the parser
    answer: list[str] | AnswerKind | None = None  # None leaves it to the form
    roles: list[Tag] = []
    comment: str = Field(default="", max_length=5000)
    is_wrong: bool = False  # the parser's answer to this question has been called wrong

    @classmethod
    def of(cls, saved: Annotation, site: Site) -> Self:
        """It shows the simple form, unless saving that would change the full one."""
        draft = cls.model_construct(
            patient=saved.patient,
            now=saved.asked_at,
            question=saved.bracketed,
            form=saved.simple_form or saved.form,
            answer=list(saved.answer) if saved.answer_kind is AnswerKind.RECORDS else saved.answer_kind,
            roles=list(saved.corrected_roles),
            comment=saved.comment,
        )
        if saved.form and worked_out(draft, site).check.annotation.form != saved.form:
            draft.form = saved.form
        return draft

    @property
    def labels(self) -> tuple[object, ...]:
        return self.question, self.form, self.answer, self.roles


@dataclass(frozen=True)
class WorkedDraft:
    check: Check
    proposal: Proposal | None = None  # None where the question cannot be asked at all

    @property
    def is_as_proposed(self) -> bool:
        return self.proposal is not None and self.proposal.is_the_parsers


def worked_out(draft: Draft, site: Site) -> WorkedDraft:
    chart = site.chart(draft.patient)
    answer = tuple(dict.fromkeys(draft.answer)) if isinstance(draft.answer, list) else ()
    try:
        typed = Annotation.from_brackets(
            draft.question,
            draft.form,
            answer=answer,
            answer_kind=draft.answer if isinstance(draft.answer, AnswerKind) else AnswerKind.RECORDS,
            corrected_roles=tuple(sorted(draft.roles, key=lambda one: one.start)),
            patient=f"Patient/{chart.patient.id}",  # an id may be another patient's identifier too
            asked_at=site.time(draft.now) or "",
            comment=draft.comment.strip(),
        )
        if not all(0 <= one.start < one.end <= len(typed.question) for one in draft.roles):
            raise DataError("a corrected role lies outside the question")
        found = proposal(typed, draft.answer is None, chart, site.engine)
    except FhirqaError as error:
        return WorkedDraft(Check(Annotation("", "", answer=answer), (str(error),)))
    check = checked(found.annotation, site.data, engine=site.engine)
    check = replace(check, annotation=replace(check.annotation, patient=chart.patient.id))
    return WorkedDraft(
        replace(check, faults=(_UNCORRECTED,)) if draft.is_wrong and found.is_the_parsers else check, found
    )
