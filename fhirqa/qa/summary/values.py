"""What a summary is."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from fhirqa.files.frames import Columns, Tabular
from fhirqa.qa.answer import Item, Scalar, time_datum
from fhirqa.records.model.chart import Event

Flag = Literal["high", "low", "abnormal", "positive"]
Trend = Literal["up", "down", "same"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One fact, with the records that it rests on and the form that finds them."""

    label: str
    text: str = ""  # the value in words
    value: Scalar | None = None
    unit: str | None = None
    comparator: str | None = None
    time: str | None = None
    flag: Flag | None = None  # by the record's own flag or range
    trend: Trend | None = None  # against the result before
    series: tuple[Item, ...] = ()  # the last few numbers, oldest first and in one unit
    note: str = ""
    is_shown: bool = True  # on the one page
    logical_form: str
    records: tuple[Event, ...] = field(repr=False)

    @property
    def date(self) -> str:
        return (self.time or "")[:10]

    @property
    def evidence(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(record.reference for record in self.records))

    def to_json(self) -> dict[str, Any]:
        keys = ("label", "text", "value", "unit", "comparator", "time", "flag", "trend", "note", "is_shown")
        lists = {"series": list(map(asdict, self.series)), "evidence": list(self.evidence)}
        return {key: getattr(self, key) for key in (*keys, "logical_form")} | lists


@dataclass(frozen=True, slots=True)
class Part:
    key: str
    title: str
    lines: tuple[Line, ...]
    note: str = ""  # that there is no record, or what could not be read

    @property
    def shown(self) -> tuple[Line, ...]:
        return tuple(line for line in self.lines if line.is_shown)

    @property
    def hidden(self) -> tuple[Line, ...]:
        return tuple(line for line in self.lines if not line.is_shown)

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key, "title": self.title, "note": self.note, "lines": [one.to_json() for one in self.lines]}


@dataclass(frozen=True, slots=True)
class Summary(Tabular):
    patient: str
    name: str
    identifiers: tuple[str, ...]
    as_of: str
    parts: tuple[Part, ...]
    note: str = ""  # on the time that was taken as now

    def __getitem__(self, key: str) -> Part:
        return {part.key: part for part in self.parts}[key]

    @property
    def title(self) -> str:
        return f"{self.name or f'Patient {self.patient}'}, as of {self.as_of[:10]}"

    def to_json(self) -> dict[str, Any]:
        own = {"patient": self.patient, "name": self.name, "identifiers": list(self.identifiers), "as_of": self.as_of}
        return own | {"note": self.note, "parts": [part.to_json() for part in self.parts]}

    def to_html(self, fragment: bool = False) -> str:
        """A whole page, or one element for a page that has pages/base.css."""
        from fhirqa.pages import render

        return render("qa/summary/fragment.html" if fragment else "qa/summary/page.html", summary=self)

    def columns(self) -> Columns:
        rows = [(part, line) for part in self.parts for line in part.lines]
        keys = ("label", "text", "value", "unit", "comparator", "flag", "trend", "note")
        return {
            "part": [part.key for part, _ in rows],
            **{key: [getattr(line, key) for _, line in rows] for key in keys},
            "time": [time_datum(line.time) for _, line in rows],
            "evidence": [" ".join(line.evidence) for _, line in rows],
        }
