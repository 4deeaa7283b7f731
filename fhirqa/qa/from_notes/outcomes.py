"""What the notes come to on one thing."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from fhirqa.records.model.chart import Event

if TYPE_CHECKING:
    from fhirqa.qa.from_notes.passages import Passage


class Outcome(Enum):
    YES = auto()
    NO = auto()  # it is denied, or over
    STALE = auto()  # it was taken once, and the notes have long been silent
    MENTIONED = auto()  # no passage settles it
    SILENT = auto()


@dataclass(frozen=True, slots=True)
class Ruling:
    """`overruled` is an earlier note's word to the contrary."""

    outcome: Outcome
    passage: "Passage | None" = None
    overruled: "Passage | None" = None

    @property
    def records(self) -> tuple[Event, ...]:
        return tuple(one.record for one in (self.passage, self.overruled) if one)


SILENCE = Ruling(Outcome.SILENT)
