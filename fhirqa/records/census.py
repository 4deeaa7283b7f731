"""Every patient's events by what they are about, so that a question about all of them reads only what it needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

from fhirqa.records.model.chart import EVERY_KIND, Chart, Event, Patient, Section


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


class ChartCensus:
    """Of charts that are held in memory."""

    def __init__(self, charts: Iterable[Chart]) -> None:
        self.members, self.topics = list[Member](), list[Event]()
        self._held: dict[str, tuple[Section, dict[int, list[int]]]] = {}
        numbers: dict[tuple[object, ...], int] = {}
        for chart in charts:
            section, places = chart.section(EVERY_KIND), defaultdict(list)
            for place, event in enumerate(section.events):
                if (number := numbers.setdefault(topic_of(event), len(numbers))) == len(self.topics):
                    self.topics.append(event)
                places[number].append(place)
            self.members.append(member_of(section))
            self._held[chart.patient.id] = section, dict(places)

    def sections(self, topics: Collection[int], patients: Sequence[str]) -> Iterator[Section]:
        wanted = set(topics)
        for section, places in map(self._held.__getitem__, patients):
            kept = sorted(place for topic in wanted & places.keys() for place in places[topic])
            yield replace(section, events=tuple(section.events[place] for place in kept))
