"""What a question gets back."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from fhirqa.files.frames import Columns, Datum, Tabular, as_text
from fhirqa.qa.population.report import PopulationReport
from fhirqa.records.model.chart import Event
from fhirqa.records.model.time import Moment

if TYPE_CHECKING:
    from fhirqa.qa.parsing.composition.follow_ups import Understood
    from fhirqa.qa.population.plan import Plan
    from fhirqa.qa.summary.values import Summary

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
    PATIENTS = "patients"


@dataclass(frozen=True, slots=True)
class Item:
    """One entry of a list: a point of a trend, a part of a panel, a name."""

    value: Scalar | None
    unit: str | None
    time: str | None
    label: str
    comparator: str | None = None

    def __str__(self) -> str:
        if self.value is None or self.value == self.label:
            return self.label
        if isinstance(self.value, bool | str):
            return f"{self.label}: {as_text(self.value)}"
        return f"{self.label}: {self.comparator or ''}{self.value:.12g} {self.unit or ''}".rstrip()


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
class Answer(Tabular):
    status: Status
    text: str
    type: AnswerType | None = None
    value: Scalar | tuple[Item, ...] | None = None
    unit: str | None = None
    comparator: str | None = None
    records: tuple[Event, ...] = field(default=(), repr=False)
    choices: tuple[str, ...] = ()
    is_trend: bool = False
    title: str = ""  # of a list, such as "14 current medications"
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
    summary: "Summary | None" = field(default=None, repr=False)  # where one was asked for
    undecided: tuple[str, ...] = ()  # of a population, the ids of those whose charts cannot tell
    population: PopulationReport | None = field(default=None, repr=False)
    plan: "Plan | None" = field(default=None, repr=False, compare=False)  # what "of those" continues

    @property
    def evidence(self) -> tuple[str, ...]:
        """The resources that the answer rests on, the deciding one first."""
        return tuple(dict.fromkeys(record.reference for record in self.records))

    @property
    def can_be_followed(self) -> bool:
        """A question that was not understood leaves the one before it to be continued."""
        return bool(self.understood or self.plan)

    def to_json(self, explain: bool = False) -> dict[str, Any]:
        keys = ("status", "type", "value", "unit", "comparator", "text", "logical_form", "confidence", "elapsed_ms")
        result = {key: getattr(self, key) for key in (*keys, "patient", "as_of", "source")}
        result |= {"evidence": list(self.evidence), "choices": list(self.choices)}
        result |= {key: getattr(self, key) for key in ("id", "question") if getattr(self, key) is not None}
        if isinstance(self.value, tuple):
            result["value"] = [asdict(item) for item in self.value]
        if self.summary:
            result["summary"] = self.summary.to_json()
        if self.population:
            result |= {"undecided": list(self.undecided), "population": self.population.to_json()}
        if explain:
            result["explanation"] = asdict(self.explanation)
        return result

    @property
    def datum(self) -> Datum:
        """The value as one cell: a time as a date, and a list as text."""
        if isinstance(self.value, tuple):
            is_dated = len({item.time for item in self.value}) > 1
            told = (f"{one} ({one.time[:10]})" if is_dated and one.time else str(one) for one in self.value)
            return "; ".join(told)
        return time_datum(str(self.value)) if self.type is AnswerType.TIME and self.value else self.value

    def columns(self) -> Columns:
        """A row for each item of a list, and one for any other answer."""
        if not isinstance(self.value, tuple):
            return Answers([self]).columns()
        keys = ("label", "value", "unit", "comparator")
        columns = {key: [getattr(item, key) for item in self.value] for key in keys}
        return columns | {"time": [time_datum(item.time) for item in self.value]}


class Answers(Iterator[Answer], Tabular):
    """Each is worked out when it is taken. A data frame takes all that are left."""

    def __init__(self, answers: Iterable[Answer]) -> None:
        self._answers = iter(answers)

    def __next__(self) -> Answer:
        return next(self._answers)

    def columns(self) -> Columns:
        answers = list(self)
        return {
            **{key: [getattr(one, key) for one in answers] for key in ("id", "patient", "question")},
            "status": [one.status.value for one in answers],
            "type": [one.type and one.type.value for one in answers],
            "value": [one.datum for one in answers],
            **{key: [getattr(one, key) for one in answers] for key in ("unit", "comparator", "text")},
            "evidence": [" ".join(one.evidence) for one in answers],
            **{
                key: [getattr(one, key) for one in answers] for key in ("source", "confidence", "as_of", "logical_form")
            },
        }


def time_datum(recorded: str | None) -> Datum:
    """On the clock of the record. A year or a month stays text, as a date would name a day that it does not."""
    moment = Moment.parse(recorded) if recorded else None
    if moment is None or moment.precision in ("year", "month"):
        return recorded
    return moment.first.date() if moment.precision == "day" else moment.first


@dataclass(frozen=True)
class Cohort:
    """The ids of the patients who meet some criteria, and of those whose charts cannot tell."""

    patients: tuple[str, ...]
    undecided: tuple[str, ...]
    answer: Answer


class Abstention(Exception):
    """Raised wherever it becomes clear that any value would be a guess."""

    def __init__(
        self, status: Status, text: str, records: tuple[Event, ...] = (), choices: tuple[str, ...] = ()
    ) -> None:
        super().__init__(text)
        self.answer = Answer(status, text, records=records, choices=choices)
