"""The tools. Each one's docstring and annotations are what a model is told of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from pydantic import Field

from fhirqa.errors import UsageError
from fhirqa.qa.answer import Answer
from fhirqa.qa.engine import Engine
from fhirqa.qa.summary.values import Line, Part, Summary
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.people import matching
from fhirqa.records.model.chart import Chart

Reply = dict[str, Any]
Who = Annotated[str | int | None, Field(description="An id, identifier value or name. Optional if there is only one.")]
Now = Annotated[str | None, Field(description="Answer as of this time, in ISO 8601. Later records are then unseen.")]
Offset = Annotated[int, Field(ge=0, description="Skip so many items of each list, to read on where a reply was cut.")]


@dataclass(frozen=True)
class Tools:
    engine: Engine
    data: Callable[[], Dataset]
    now: str | None = None

    def ask(
        self,
        question: Annotated[str, Field(description="In English, and whole: earlier questions are not remembered.")],
        patient: Annotated[
            Who, Field(description="An id, identifier value or name. Leave it out to ask of all.")
        ] = None,
        now: Now = None,
        offset: Offset = 0,
    ) -> Reply:
        """Answer a question from one patient's chart ("What was her highest A1c in 2024?") or, with no patient, from
        all the charts ("How many patients have diabetes?").

        `status` is answered, not_found (understood, but nothing is recorded), ambiguous (see `choices`) or unsupported
        (`text` says what to reword). `evidence` lists the FHIR resources that the answer rests on. Where
        `source` is notes, the answer is not coded, and `text` quotes the sentence that it was read from.
        """
        return _reply(self.engine.ask(question, self._asked(patient), now or self.now), offset)

    def run(
        self,
        form: Annotated[
            str, Field(description="Such as: max(lambda x.has_concept(x, 'A1c') ^ time_within(x, '2024'))")
        ],
        patient: Who = None,
        now: Now = None,
        offset: Offset = 0,
    ) -> Reply:
        """Execute a logical form on one patient's chart, or on all if it is a population's. Every answer of `ask`
        has its `logical_form`, which can be changed and run here. An unknown operator's error lists the known ones.
        """
        return _reply(self.engine.run(form, self._asked(patient), now or self.now), offset)

    def summary(
        self,
        patient: Who = None,
        now: Now = None,
        part: Annotated[str | None, Field(description="A part's key, such as problems, for all of its lines.")] = None,
        offset: Offset = 0,
    ) -> Reply:
        """One page about a patient: who, stays, current problems, drugs and allergies, the latest vital signs and lab
        results with flags and trends, and vaccines. A part's `more` counts the lines that are not on the page.
        """
        made = self.engine.summarize(self._chart(patient), now or self.now)
        if part is None:
            return _page(made)
        if part not in (keys := [one.key for one in made.parts]):
            raise UsageError(f"this summary has no part {part[:40]!r}; its parts are {', '.join(keys)}")
        lines = [_filled(one.to_json() | {"is_shown": None}) for one in made[part].lines[offset:]]
        return {"patient": made.patient, "as_of": made.as_of} | made[part].to_json() | {"lines": lines}

    def patients(
        self,
        search: Annotated[str | int | None, Field(description="Only those with this id, identifier or name.")] = None,
        offset: Offset = 0,
    ) -> Reply:
        """List who is in the data, by id. To find patients by what their charts hold, use `ask`."""
        found = list(self.data().patients)
        if _is_given(search):
            found = [one for one in found if one.id == str(search)] or matching(found, str(search))
        rows = [
            {"id": one.id, "name": one.name, "gender": one.gender, "born": one.birth and one.birth.date}
            | {"deceased": one.deceased, "identifiers": one.identifiers}
            for one in found[offset:]
        ]
        return {"total": len(found), "patients": rows}

    def resource(
        self,
        reference: Annotated[str, Field(description="From an answer's evidence, such as Observation/123.")],
        patient: Who = None,
    ) -> Reply:
        """Give one of a patient's FHIR resources."""
        chart = self._chart(patient)
        if (text := chart.resource(reference.strip())) is None:
            raise UsageError(f"{reference[:200]} is not among the resources of patient {chart.patient.id}")
        return {"patient": chart.patient.id, "resource": orjson.loads(text)}

    def _asked(self, who: str | int | None) -> Chart | Dataset:
        return self._chart(who) if _is_given(who) else self.data()

    def _chart(self, who: str | int | None) -> Chart:
        data = self.data()
        return data.chart(str(who) if _is_given(who) else data.default_patient)


def _is_given(who: str | int | None) -> bool:
    return who is not None and bool(str(who).strip())


def _reply(answer: Answer, offset: int) -> Reply:
    reply = answer.to_json()
    if answer.summary:
        return reply | {"value": None, "evidence": [], "summary": _page(answer.summary)}
    if answer.population:
        reply["population"]["patients"] = reply["population"]["patients"][offset:]
    return {key: own[offset:] if isinstance(own, list) and key != "choices" else own for key, own in reply.items()}


def _page(summary: Summary) -> Reply:
    def line(one: Line) -> Reply:
        own = {"label": one.label, "text": one.text, "flag": one.flag, "date": one.date, "note": one.note}
        return _filled(own | {"evidence": one.evidence[0]})

    def part(one: Part) -> Reply:
        own = {"title": one.title, "note": one.note, "lines": list(map(line, one.shown))}
        return _filled(own | {"more": len(one.hidden) or None})

    return summary.to_json() | {"parts": {one.key: part(one) for one in summary.parts}}


def _filled(fields: Reply) -> Reply:
    return {key: value for key, value in fields.items() if value not in (None, "", [])}
