"""What a question gets back."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from fhirqa.records.model.chart import Event

if TYPE_CHECKING:
    from fhirqa.qa.parsing.composition.follow_ups import Understood

Scalar = bool | int | float | str


class Status(StrEnum):
    ANSWERED = "answered"
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    UNSUPPORTED = "unsupported"
    ERROR = "error"


class AnswerType(StrEnum):
    BOOLEAN = "boolean"
    COUNT = "count"
    QUANTITY = "quantity"
    TIME = "time"
    DURATION = "duration"
    TEXT = "text"
    LIST = "list"


@dataclass(frozen=True, slots=True)
class Item:
    """One entry of a list: a point of a trend, a part of a panel, a name."""

    value: Scalar | None
    unit: str | None
    time: str | None
    label: str
    comparator: str | None = None


@dataclass(frozen=True, slots=True)
class Span:
    """How some characters of the question were read."""

    start: int
    end: int
    text: str
    role: str
    meaning: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    spans: tuple[Span, ...] = ()
    concepts: tuple[tuple[str, str, str], ...] = ()  # name, kind of record, verdict
    runners_up: tuple[tuple[str, float], ...] = ()  # form, probability


@dataclass(frozen=True, slots=True)
class Answer:
    status: Status
    text: str
    type: AnswerType | None = None
    value: Scalar | tuple[Item, ...] | None = None
    unit: str | None = None
    comparator: str | None = None
    records: tuple[Event, ...] = field(default=(), repr=False)
    choices: tuple[str, ...] = ()
    is_trend: bool = False
    is_from_silence: bool = False  # some of it rests on there being no record
    logical_form: str | None = None
    confidence: float = 0.0
    elapsed_ms: float = 0.0
    explanation: Explanation = field(default=Explanation(), repr=False)
    understood: "Understood | None" = field(default=None, repr=False, compare=False)  # what a follow-up continues
    patient: str | None = None  # the id of the chart that was read
    as_of: str | None = None  # the time that was taken as now
    source: Literal["codes", "notes"] = "codes"
    id: str | int | None = None  # of its line in a batch
    question: str | None = None  # of that line

    @property
    def evidence(self) -> tuple[str, ...]:
        """The resources that the answer rests on, the deciding one first."""
        return tuple(dict.fromkeys(record.reference for record in self.records))

    def to_json(self, explain: bool = False) -> dict[str, Any]:
        keys = ("status", "type", "value", "unit", "comparator", "text", "logical_form", "confidence", "elapsed_ms")
        result = {key: getattr(self, key) for key in (*keys, "patient", "as_of", "source")}
        result |= {"evidence": list(self.evidence), "choices": list(self.choices)}
        result |= {key: getattr(self, key) for key in ("id", "question") if getattr(self, key) is not None}
        if isinstance(self.value, tuple):
            result["value"] = [asdict(item) for item in self.value]
        if explain:
            result["explanation"] = asdict(self.explanation)
        return result


class Abstention(Exception):
    """Raised wherever it becomes clear that any value would be a guess."""

    def __init__(
        self, status: Status, text: str, records: tuple[Event, ...] = (), choices: tuple[str, ...] = ()
    ) -> None:
        super().__init__(text)
        self.answer = Answer(status, text, records=records, choices=choices)
