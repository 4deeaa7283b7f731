"""What a line of a corpus may hold."""

from enum import StrEnum
from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from fhirqa.errors import DataError
from fhirqa.records.model.time import Moment

FORMAT_VERSION = 1
_Id = Annotated[str, BeforeValidator(lambda given: str(given) if type(given) is int else given)]
# By the first word of pydantic's type of error.
_RULES = {"string": "must be text", "list": "must be a list", "int": "must be a whole number", "missing": "is missing"}


class AnswerKind(StrEnum):
    """A line has either of the last two in place of its list of resources."""

    RECORDS = "records"
    NO_RECORD = "no record"
    UNANSWERABLE = "cannot be answered"


def kind_named(answer: object) -> AnswerKind:
    """Of an answer as people type it."""
    text = " ".join(answer.lower().replace("_", " ").strip(" .").split()) if isinstance(answer, str) else ""
    return next((one for one in (AnswerKind.NO_RECORD, AnswerKind.UNANSWERABLE) if one == text), AnswerKind.RECORDS)


class _Span(BaseModel):
    start: int
    end: int


class _ConceptSpan(_Span):
    code: str = ""
    name: str = ""


class _RoleSpan(_Span):
    role: str


class Line(BaseModel):
    question: str = ""
    simple_form: str = ""
    concepts: list[_ConceptSpan] = []
    tags: list[_RoleSpan] = []
    corrected_roles: list[_RoleSpan] = []
    form: str = ""
    kind: str = ""
    answer: list[str] = []
    answer_kind: AnswerKind = AnswerKind.RECORDS
    patient: _Id = ""
    asked_at: str = ""
    author: str = ""
    comment: str = ""
    id: _Id = ""
    extra: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, given: object) -> Self:
        """Raises DataError, which names the key and what it must be."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise DataError(_cause(error.errors()[0])) from None

    @model_validator(mode="before")
    @classmethod
    def _with_other_keys_apart(cls, line: Any) -> dict[str, Any]:
        if not isinstance(line, dict):
            raise ValueError("not a JSON object")
        if (version := line.get("version")) not in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
            raise ValueError(f"corpus format {version!r}, and this release reads {FORMAT_VERSION}; upgrade fhirqa")
        extra = {key: value for key, value in line.items() if key not in KEYS and key != "version"}
        if misspelt := [key for key in extra if key.strip().lower() in KEYS]:
            raise ValueError(f'the key "{misspelt[0]}" must be written "{misspelt[0].strip().lower()}"')
        own = {key: value for key, value in line.items() if key in KEYS and value is not None}
        if (kind := kind_named(own.get("answer"))) is not AnswerKind.RECORDS:
            own |= {"answer": [], "answer_kind": kind}
        return own | {"extra": extra}

    @field_validator("asked_at")
    @classmethod
    def _is_a_time(cls, asked_at: str) -> str:
        """A spreadsheet rewrites dates, and 03/04/2025 could be either of two."""
        try:
            if asked_at.strip():
                Moment.parse(asked_at.strip())
        except ValueError:
            raise ValueError(
                f"cannot read the time {asked_at.strip()[:40]!r}; write it as 2024-06-15 or 2024-06-15T12:00Z"
            ) from None
        return asked_at

    @field_validator("extra")
    @classmethod
    def _can_be_written(cls, extra: dict[str, Any]) -> dict[str, Any]:
        try:
            orjson.dumps(extra)
        except orjson.JSONEncodeError:
            raise ValueError("its other keys are nested too deeply to be kept") from None
        return extra

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        has_form = self.simple_form or self.form or self.answer_kind is AnswerKind.UNANSWERABLE
        if not (self.question.strip() and has_form):
            raise ValueError('a line needs a "question" and a "simple_form" or "form"')
        spans = (*self.concepts, *self.tags, *self.corrected_roles)
        if not all(0 <= one.start < one.end <= len(self.question) for one in spans):
            raise ValueError("a span needs its start and end inside the question")
        return self


KEYS = frozenset(Line.model_fields) - {"extra", "answer_kind"}


def _cause(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["loc"][0] == "answer":
        return '"answer" must be a list of references such as "Observation/1", or "no record" or "cannot be answered"'
    rule = _RULES.get(error["type"].partition("_")[0], "must be an object")
    return f'"{".".join(map(str, error["loc"]))}" {rule}'
