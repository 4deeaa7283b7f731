"""The JSON API, and the page that describes it."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field

from fhirqa.grammar.syntax import MAX_LENGTH
from fhirqa.qa.answer import AnswerType, Explanation, Item, Scalar, Status
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart
from fhirqa.web.rendering import page
from fhirqa.web.served import LONGEST_THREAD, Served, Site


class _Call(BaseModel):
    # Ignored, a misspelt key would have the question answered for the wrong patient or day.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_max_length=MAX_LENGTH)

    patient: str | None = Field(
        None, description="An id, identifier value or name. Left out: everyone, or the only one."
    )
    now: str | None = Field(
        None,
        description="The time of asking, in ISO 8601. Left out: the time that the app was started with, or else the "
        "clock, or the end of a chart whose dates lie in the future.",
    )

    def whom(self, site: Site) -> Chart | Dataset:
        return site.data.chart(self.patient) if self.patient else site.data


class Question(_Call):
    question: str = Field(description="In English.", examples=["What was her highest A1c in the past 2 years?"])
    follows: list[str] = Field(
        [], max_length=LONGEST_THREAD, description='The questions before it, oldest first, for "and before that?"'
    )
    explain: bool = Field(False, description="Add how the question was read.")


class LogicalForm(_Call):
    form: str = Field(description="A full logical form.", examples=["count(lambda x.has_concept(x, loinc|4548-4))"])


class ChartCall(_Call):
    """It needs one patient."""


class Answer(BaseModel):
    status: Status = Field(description="Abstaining is a status of a 200 response.")
    type: AnswerType | None
    value: Scalar | list[Item] | None = Field(description="Null unless answered.")
    unit: str | None
    comparator: str | None
    text: str = Field(description="The answer in words, or the cause of an error.")
    logical_form: str | None = Field(description="What was executed.")
    confidence: float = Field(description="Of this reading of the question, from 0 to 1.")
    elapsed_ms: float
    patient: str | None = Field(description="The id of the patient whose chart was read.")
    as_of: str | None = Field(description="The time that was taken as now.")
    source: str = Field(description="What the answer rests on: codes or notes.")
    evidence: list[str] = Field(description="The resources that the answer rests on, the deciding one first.")
    choices: list[str] = Field(description="What an ambiguous question could mean.")
    summary: dict[str, Any] | None = Field(None, description="Only where one was asked for.")
    undecided: list[str] | None = Field(None, description="Of a population: those whose charts cannot tell.")
    population: dict[str, Any] | None = Field(None, description="Of a population: its funnel, concepts and patients.")
    explanation: Explanation | None = Field(None, description="Only with explain.")


class Person(BaseModel):
    id: str
    name: str
    gender: str
    born: str | None
    identifiers: tuple[str, ...]


_FAILURES = {400: "A wrong call", 422: "An unknown patient, or data that cannot be read"}
router = APIRouter(responses={code: {"model": Answer, "description": text} for code, text in _FAILURES.items()})


@router.post("/api/ask", response_model=Answer)
def ask(call: Question, site: Served) -> Response:
    """Answer a question about one patient, or about all of them."""
    return JSONResponse(site.ask(call.question, call.whom(site), call.now, call.follows).to_json(call.explain))


@router.post("/api/run", response_model=Answer)
def run(call: LogicalForm, site: Served) -> Response:
    """Execute a logical form over one patient's chart, or over all of them."""
    return JSONResponse(site.run(call.form, call.whom(site), call.now).to_json())


@router.post("/api/summary", response_model=dict[str, Any])
def summary(call: ChartCall, site: Served) -> Response:
    """Summarise one patient's chart."""
    return JSONResponse(site.summarize(site.typed_chart(call.patient), call.now).to_json())


@router.get("/api/patients")
def patients(site: Served) -> list[Person]:
    """List who is in the data."""
    return [
        Person(
            id=one.id,
            name=one.name,
            gender=one.gender,
            born=one.birth.date if one.birth else None,
            identifiers=one.identifiers,
        )
        for one in site.patients
    ]


@router.get("/api/resource", response_model=dict[str, Any])
def resource(site: Served, reference: str, patient: str | None = None) -> Response:
    """Give one of a patient's FHIR resources, by a reference from an answer's evidence."""
    if (text := site.chart(patient).resource(reference)) is None:
        raise HTTPException(404, f"{reference} is not among this patient's resources")
    return Response(text, media_type="application/json")


@router.get("/docs", include_in_schema=False)
def docs(request: Request, site: Served) -> Response:
    return page(
        "docs", site=site, api=request.app.openapi(), base=request.base_url, token=request.app.state.access.token != ""
    )
