"""Every patient's events by what they are about, so that a question about all of them reads only what it needs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from fhirqa.records.model.chart import Event, Patient, Section


@dataclass(frozen=True, slots=True)
class Member:
    """`first` and `last` are the least and the greatest `Moment.first` of any event's time or end."""

    patient: Patient
    first: datetime | None
    last: datetime | None


class Census(Protocol):
    @property
    def members(self) -> Sequence[Member]:
        """Each person once, by id."""

    @property
    def topics(self) -> Sequence[Event]:
        """One event of each `topic_of`. A topic's number is its place here."""

    def sections(self, topics: Collection[int], patients: Sequence[str]) -> Iterator[Section]:
        """For each of these ids in turn, the chart's section of every kind, less the events of other topics."""


def topic_of(event: Event) -> tuple[object, ...]:
    """All that linking a question looks at in a record."""
    specimen = dict(event.facts).get("specimen")
    said = event.value if isinstance(event.value, str) and len(event.value.split()) <= 5 else type(event.value).__name__
    own = event.kind, event.concept, event.categories, event.flags, event.route, event.reasons, event.reactions
    return *own, specimen, said


def member_of(section: Section) -> Member:
    moments = [one.first for event in section.events for one in (event.time, event.end) if one]
    return Member(section.patient, min(moments, default=None), max(moments, default=None))
