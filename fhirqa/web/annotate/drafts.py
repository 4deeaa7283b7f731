"""An annotation as it is typed: the parser proposes what the annotator has left open, and all of it is checked."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from pydantic import BaseModel, Field

from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.errors import FhirqaError
from fhirqa.grammar.syntax import MAX_LENGTH, parse
from fhirqa.qa.answer import Answer
from fhirqa.qa.parsing.shapes import shape_of
from fhirqa.qa.training.annotating import completed, problems
from fhirqa.web.annotate.resources import rows_of
from fhirqa.web.ask.highlights import concept_spans
from fhirqa.web.served import Site


class Draft(BaseModel, str_max_length=MAX_LENGTH):
    patient: str
    now: str = ""
    question: str = ""
    form: str = ""  # simple or full
    answer: list[str] | None = None  # None leaves it to the parser, as does an empty form
    comment: str = Field(default="", max_length=5000)

    @classmethod
    def of(cls, saved: Annotation, site: Site) -> Self:
        """It shows the simple form, unless saving that would change the full one."""
        draft = cls.model_construct(
            patient=saved.patient,
            now=saved.asked_at,
            question=saved.bracketed,
            form=saved.simple_form or saved.form,
            answer=list(saved.answer),
            comment=saved.comment,
        )
        if saved.form and checked(draft, site).annotation.form != saved.form:
            draft.form = saved.form
        return draft


@dataclass(frozen=True)
class Checked:
    annotation: Annotation
    faults: tuple[str, ...]  # the paper's checks, which bar saving
    mismatch: str = ""  # the form does not give the answer
    result: Answer | None = None  # of the form or, for want of one, of the question
    is_as_proposed: bool = False


def checked(draft: Draft, site: Site) -> Checked:
    chart = site.chart(draft.patient)
    now = site.moment(chart, draft.now)
    others = {"patient": chart.patient.id, "asked_at": now.isoformat(), "comment": draft.comment.strip()}
    typed = Annotation("", draft.form.strip(), answer=tuple(dict.fromkeys(draft.answer or ())))
    try:
        typed = Annotation.from_brackets(draft.question, typed.simple_form, answer=typed.answer, **others)
        parsed = site.engine.ask(typed.question, chart, now)
    except FhirqaError as error:
        return Checked(typed, (str(error),))
    proposal = _proposal(typed, parsed)
    annotation = replace(
        typed,
        concepts=typed.concepts or proposal.concepts,
        simple_form=typed.simple_form or proposal.simple_form,
        answer=proposal.answer if draft.answer is None else typed.answer,
    )
    # Where anything differs, the parser's codes may be the mistake, and the answer's own are used.
    is_as_proposed = (annotation.simple_form, set(annotation.answer)) == (proposal.simple_form, set(proposal.answer))
    if is_as_proposed:
        annotation = replace(annotation, form=proposal.form)
    faults, rows = problems(annotation, None), rows_of(chart)
    if absent := [one for one in annotation.answer if one not in rows]:
        faults.append(f"not among this patient's records: {', '.join(absent[:5])}")
    if faults:
        return Checked(annotation, tuple(faults), result=parsed if not typed.simple_form else None)
    whole, result = completed(annotation, site.data), None
    with suppress(FhirqaError):  # `problems` says why a form cannot run
        result = site.engine.run(whole.form, chart, now)
    return Checked(whole, (), " ".join(problems(annotation, site.data, now)), result, is_as_proposed)


def _proposal(typed: Annotation, parsed: Answer) -> Annotation:
    spans = concept_spans(parsed.explanation.spans)
    return replace(
        typed,
        concepts=tuple(Mention(one.start, one.end) for one in spans),
        form=parsed.logical_form or "",
        simple_form=str(shape_of(parse(parsed.logical_form)).simple_form) if parsed.logical_form else "",
        answer=parsed.evidence,
    )
