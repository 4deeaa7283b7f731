"""An annotated question, and its line in a corpus."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from fhirqa.corpus.lines import FORMAT_VERSION, KEYS, AnswerKind, Line
from fhirqa.errors import DataError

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


_SPANS = {"concepts": Mention, "tags": Tag, "corrected_roles": Tag}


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
    answer_kind: AnswerKind = AnswerKind.RECORDS  # any other has no `answer`
    corrected_roles: tuple[Tag, ...] = ()  # the parser's own roles, where an annotator has set them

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
        return " ".join(map(self.text_of, self.concepts))

    @property
    def has_answer(self) -> bool:
        return bool(self.answer) or self.answer_kind is not AnswerKind.RECORDS

    @property
    def is_grounded(self) -> bool:
        """Whether its answer has been found in the data, if it is one that names resources."""
        return bool(self.kind) or self.answer_kind is not AnswerKind.RECORDS

    def text_of(self, span: Mention | Tag) -> str:
        return self.question[span.start : span.end]

    def error(self, cause: object) -> DataError:
        return DataError(f"{self.origin}: {cause}" if self.origin else str(cause))

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key in KEYS and value}
        own |= {key: list(map(asdict, own[key])) for key in _SPANS.keys() & own}
        own |= {} if self.answer_kind is AnswerKind.RECORDS else {"answer": self.answer_kind.value}
        return {"version": FORMAT_VERSION} | own | dict(self.extra)

    @classmethod
    def from_json(cls, line: Any, origin: str = "") -> Self:
        read = Line.of(line)
        given: dict[str, Any] = dict(read) | {"answer": tuple(read.answer), "origin": origin}
        for key, kind in _SPANS.items():
            given[key] = tuple(kind(**dict(one)) for one in given[key])
        if given["concepts"]:
            return cls(**given)
        del given["concepts"]
        return cls.from_brackets(given.pop("question"), **given)
