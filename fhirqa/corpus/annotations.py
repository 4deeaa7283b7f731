"""An annotated question, and its line in a corpus."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import orjson

from fhirqa.errors import DataError
from fhirqa.records.model.time import Moment

FORMAT_VERSION = 1
_BRACKETED = re.compile(r"\[([^\[\]]*)\]")


@dataclass(frozen=True, slots=True)
class Mention:
    """The words for the concept, and the record's own code and name for it."""

    start: int
    end: int
    code: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class Tag:
    start: int
    end: int
    role: str


@dataclass(frozen=True)
class Annotation:
    question: str
    simple_form: str
    concepts: tuple[Mention, ...] = ()
    tags: tuple[Tag, ...] = ()
    form: str = ""
    kind: str = ""  # of the records that answer it
    answer: tuple[str, ...] = ()
    patient: str = ""
    asked_at: str = ""
    author: str = ""
    comment: str = ""
    id: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)  # other keys, kept as they are
    origin: str = field(default="", compare=False)  # its file and line, for messages

    @classmethod
    def from_brackets(cls, bracketed: str, simple_form: str, **others: Any) -> Self:
        """From the paper's notation: "When was the [appendix ruptured]?"."""
        pieces = _BRACKETED.split(bracketed.strip())
        question, mentions = "", []
        for index, piece in enumerate(pieces):
            if index % 2 and piece.strip():
                start = len(question) + len(piece) - len(piece.lstrip())
                mentions.append(Mention(start, start + len(piece.strip())))
            question += piece
        if "[" in question or "]" in question:
            raise DataError("the question's square brackets do not pair up")
        return cls(question, simple_form.strip(), tuple(mentions), **others)

    @property
    def bracketed(self) -> str:
        text = self.question
        for mention in sorted(self.concepts, key=lambda one: -one.start):
            text = f"{text[: mention.start]}[{text[mention.start : mention.end]}]{text[mention.end :]}"
        return text

    @property
    def phrase(self) -> str:
        return " ".join(self.question[one.start : one.end] for one in self.concepts)

    def error(self, cause: object) -> DataError:
        return DataError(f"{self.origin}: {cause}" if self.origin else str(cause))

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in asdict(self).items() if key in _KEYS and value}
        return {"version": FORMAT_VERSION} | own | dict(self.extra)

    @classmethod
    def from_json(cls, line: Any, origin: str = "") -> Self:
        given = _checked(line)
        question, answer = given.pop("question"), tuple(given.pop("answer", ()))
        if not all(isinstance(one, str) for one in answer):
            raise DataError('"answer" must list references such as "Observation/1"')
        concepts = tuple(_span(Mention, one, question) for one in given.pop("concepts", ()))
        given["tags"] = tuple(_span(Tag, one, question) for one in given.get("tags", ()))
        given |= {"answer": answer, "origin": origin}
        given["extra"] = {key: value for key, value in line.items() if key not in _KEYS and key != "version"}
        try:
            orjson.dumps(given["extra"])
        except orjson.JSONEncodeError:
            raise DataError("its other keys are nested too deeply to be kept") from None
        simple_form = given.pop("simple_form", "")
        return (
            cls(question, simple_form, concepts, **given)
            if concepts
            else cls.from_brackets(question, simple_form, **given)
        )


_KEYS = {one.name for one in fields(Annotation)} - {"extra", "origin"}


def _checked(line: Any) -> dict[str, Any]:
    """The keys of a line that are an annotation's own."""
    if not isinstance(line, dict):
        raise DataError("not a JSON object")
    if line.get("version") not in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
        raise DataError(f"corpus format {line['version']!r}, and this release reads {FORMAT_VERSION}; upgrade fhirqa")
    if misspelt := [key for key in line if key not in _KEYS and key.strip().lower() in _KEYS]:
        raise DataError(f'the key "{misspelt[0]}" must be written "{misspelt[0].strip().lower()}"')
    given = {key: value for key, value in line.items() if key in _KEYS and value is not None}
    given |= {key: str(given[key]) for key in ("patient", "id") if type(given.get(key)) is int}
    for key, value in given.items():
        is_list = key in ("concepts", "tags", "answer")
        if not isinstance(value, list if is_list else str):
            raise DataError(f'"{key}" must be {"a list" if is_list else "text"}')
    if not given.get("question", "").strip() or not (given.get("simple_form") or given.get("form")):
        raise DataError('a line needs a "question" and a "simple_form" or "form"')
    _check_time(given.get("asked_at", "").strip())
    return given


def _check_time(asked_at: str) -> None:
    """A spreadsheet rewrites dates, and 03/04/2025 could be either of two."""
    try:
        if asked_at:
            Moment.parse(asked_at)
    except ValueError:
        raise DataError(
            f"cannot read the time {asked_at[:40]!r}; write it as 2024-06-15 or 2024-06-15T12:00Z"
        ) from None


def _span(kind: Any, given: Any, question: str) -> Any:
    names = [one.name for one in fields(kind)]
    try:
        span = kind(**{key: value for key, value in given.items() if key in names})
        is_sound = type(span.start) is type(span.end) is int and 0 <= span.start < span.end <= len(question)
    except (TypeError, AttributeError):
        is_sound = False
    if not is_sound or not all(isinstance(getattr(span, name), str) for name in names[2:]):
        raise DataError(f"a span needs {', '.join(names)}, with start and end inside the question")
    return span
