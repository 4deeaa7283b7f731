"""A chart's resources as rows of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import EVERY_KIND, Chart, Event, Section
from fhirqa.records.model.quantity import Quantity


@dataclass(frozen=True, slots=True)
class Row:
    reference: str
    name: str
    date: str = ""
    time: str = ""  # as recorded
    value: str = ""
    status: str = ""
    code: str = ""
    instant: float = float("-inf")
    number: float = float("-inf")

    @classmethod
    def of(cls, event: Event) -> "Row":
        time = event.time
        return cls(
            event.reference,
            phrasing.name(event),
            time.date if time else "",
            time.text if time else "",
            phrasing.result(event),
            phrasing.state(event),
            next(iter(event.concept.codes), ""),
            event.order[0],
            event.value.value if isinstance(event.value, Quantity) else float("-inf"),
        )

    @property
    def type(self) -> str:
        return self.reference.partition("/")[0]

    @property
    def when(self) -> str:
        """With the time of day, which tells one day's results apart."""
        return self.time[:16].replace("T", " ")

    @property
    def words(self) -> str:
        return f"{self.reference} {self.name} {self.time} {self.value} {self.status} {self.code}"

    def order(self, column: str) -> Any:
        """Times and numbers sort as such, not as text."""
        special = {"time": self.instant, "value": (self.number, self.value)}
        return special[column] if column in special else str(getattr(self, column)).casefold()


def rows_of(chart: Chart) -> dict[str, Row]:
    """By reference."""
    return _rows(chart.section(EVERY_KIND))


@lru_cache(maxsize=16)
def _rows(section: Section) -> dict[str, Row]:
    patient = section.patient
    born = patient.birth.date if patient.birth else ""
    own = Row(f"Patient/{patient.id}", patient.label, born, born, patient.gender)
    return {own.reference: own} | {row.reference: row for row in _one_each(section.events)}


def _one_each(events: Iterable[Event]) -> Iterable[Row]:
    """A relative's conditions are several events of one resource."""
    grouped: dict[str, list[Event]] = {}
    for event in events:
        grouped.setdefault(event.reference, []).append(event)
    for own in grouped.values():
        main = [one for one in own if not one.is_component] or own
        row = Row.of(main[0])
        yield replace(row, name=phrasing.listed([phrasing.name(one) for one in main])) if main[1:] else row
