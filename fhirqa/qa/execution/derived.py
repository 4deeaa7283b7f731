"""Records that operators make from the chart's own."""

from collections.abc import Iterable, Iterator
from dataclasses import field, fields
from typing import Self

from fhirqa.records.model.chart import Event
from fhirqa.records.model.time import Moment
from fhirqa.records.model.values import immutable


@immutable(eq=False, kw_only=True)
class Period(Event):
    """A day, month or year. Its value is an aggregate of its members."""

    members: tuple[Event, ...]
    aggregate: str
    length: str

    @property
    def is_count(self) -> bool:
        return self.aggregate in ("count", "count_distinct")


@immutable(eq=False, kw_only=True)
class Ending(Event):
    """The moment at which a record ended."""

    whole: Event

    @classmethod
    def of(cls, whole: Event, end: Moment | None) -> Self:
        own = {one.name: getattr(whole, one.name) for one in fields(Event)}
        own.update(time=end, end=None, time_is_entry=False, current=False)
        return cls(**own, whole=whole)


@immutable(eq=False, kw_only=True)
class Quotation(Event):
    """A sentence of a note. Both spans are offsets into the note's `text`."""

    text: str = field(repr=False)
    sentence: tuple[int, int]
    words: tuple[int, int]  # those that name the thing


def chart_records(records: Iterable[Event]) -> Iterator[Event]:
    """The same evidence, with each derived record replaced by those that it was made from."""
    for record in records:
        if isinstance(record, Period):
            yield from chart_records(reversed(record.members))
        elif isinstance(record, Ending):
            yield from chart_records([record.whole])
        elif "paired" in record.flags:
            yield record
            yield from record.parts[1:]
        else:
            yield record
