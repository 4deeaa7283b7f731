"""One patient's record as a list of events, free of FHIR's shapes and versions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from fhirqa.errors import DataError
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment
from fhirqa.records.model.values import immutable


class Kind(StrEnum):
    OBSERVATION = "observation"
    REPORT = "report"
    CONDITION = "condition"
    PROCEDURE = "procedure"
    PRESCRIPTION = "prescription"
    MEDICATION_STATEMENT = "medication_statement"
    ADMINISTRATION = "administration"
    DISPENSE = "dispense"
    IMMUNIZATION = "immunization"
    ALLERGY = "allergy"
    ENCOUNTER = "encounter"
    CARE_PLAN = "care_plan"
    GOAL = "goal"
    DEVICE = "device"
    ORDER = "order"
    FAMILY_HISTORY = "family_history"
    PERSON = "person"  # age, sex, birth, death, discharge: worked out, not recorded as such


EVERY_KIND = frozenset(Kind)
MEDICATIONS = frozenset({Kind.PRESCRIPTION, Kind.MEDICATION_STATEMENT, Kind.ADMINISTRATION, Kind.DISPENSE})
RESULTS = frozenset({Kind.OBSERVATION, Kind.REPORT})
# These go on until something ends them; the others happen and are over.
LASTING = frozenset(
    {Kind.CONDITION, Kind.ALLERGY, Kind.CARE_PLAN, Kind.GOAL, Kind.DEVICE, Kind.PRESCRIPTION, Kind.MEDICATION_STATEMENT}
)

IN_A_NOTE = "in a note"  # the flag of evidence that is a passage, and no coded record

Value = Quantity | Moment | str | bool
Ages = tuple[Quantity, Quantity]  # the least and the most, in a plural unit of time


@immutable(eq=False)
class Event:
    """One fact. A resource gives one event, and one more for each component or family condition."""

    reference: str
    kind: Kind
    concept: Concept
    categories: tuple[Concept, ...] = ()  # wider things that it also is, such as a visit's class
    time: Moment | None = None
    time_is_entry: bool = False  # when it was written down, for want of when it happened
    noted: Moment | None = None  # when a lasting thing was last written down
    ages: Ages | None = None  # how old the patient was, where the record gives that and no date
    end: Moment | None = None
    planned_end: Moment | None = None
    status: str = ""
    current: bool | None = None  # None: the record does not say
    uncertain: bool = False
    value: Value | None = None
    spread: tuple[Quantity, Quantity] | None = None  # the ends of a value that is a range or a run of samples
    parts: tuple["Event", ...] = ()
    is_component: bool = False
    is_test: bool | None = None  # of an observation: whether it is filed as a lab test or a vital sign
    flags: frozenset[str] = frozenset()
    normal_low: Quantity | None = None
    normal_high: Quantity | None = None
    dose: Quantity | None = None
    instructions: str = ""
    route: str = ""
    encounter: str = ""  # the reference of its visit or, of a visit, of the stay that it is part of
    reactions: tuple[Concept, ...] = ()
    reasons: tuple[Concept, ...] = ()
    end_reasons: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    clinicians: tuple[Concept, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()  # such as the specimen, or where the patient was admitted from
    relative: str = ""
    details: tuple[str, ...] = ()
    diagnoses: tuple[str, ...] = ()  # of a visit: the references of the conditions that it lists
    remark: str = ""  # what an answer that rests on it must also say

    @property
    def is_only_noted(self) -> bool:
        """It happened by its `time`, and perhaps long before."""
        return self.time_is_entry and "of its visit" not in self.flags

    @property
    def known_time(self) -> Moment | None:
        """When it happened, if the record says."""
        return None if self.is_only_noted else self.time

    @property
    def possible_time(self) -> Moment | None:
        """The same or, of one that was only noted, all time up to then."""
        if self.time is None or not self.is_only_noted:
            return self.time
        return Moment(self.time.date, "day", datetime.min, self.time.last)

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return (self.concept, *self.categories)

    @property
    def order(self) -> tuple[float, str, str]:
        """Undated events sort first. Ties go by id, so the order of the input never matters."""
        return (self.time.instant if self.time else float("-inf"), self.reference, self.concept.name)

    def as_of(self, now: datetime, looking_back: bool = False) -> "Event":
        """An end that has not come yet is only planned. `looking_back`: the chart goes on after `now`."""
        if self.end is None:
            return self
        # A period includes all of its last day or month, unless the status says that it is over.
        is_within = "runs out" in self.flags and now.replace(tzinfo=None) <= self.end.bounds(now.tzinfo)[1]
        if not (is_within or self.end.is_after(now)):
            return self
        # An order can be closed before the end that was written on it, and does not say when.
        if "closed" in self.flags and not looking_back:
            return replace(self, end=None)
        if "closed" in self.flags and self.status != "completed":
            return replace(self, end=None, current=None, status="")
        return replace(self, end=None, planned_end=self.end, current=True, status="active", remark="")


@dataclass(frozen=True, slots=True)
class Patient:
    id: str
    names: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    gender: str = ""
    birth: Moment | None = None
    death: Moment | None = None
    deceased: bool = False
    marital_status: str = ""
    race: str = ""
    ethnicity: str = ""
    is_in_us: bool = False  # where dates are written with the month first

    @property
    def name(self) -> str:
        return self.names[0] if self.names else ""

    @property
    def label(self) -> str:
        """What people know them by, which an id seldom is."""
        return self.name or next(iter(self.identifiers), self.id)


class Extent(StrEnum):
    """How much is missing, the gravest first."""

    ALL = "all"
    SOME = "some"  # whole concepts may be missing, but not single records of those that are there
    WITHHELD = "withheld"  # what came is answered from, but its silence shows nothing
    PART = "part"  # any record may be missing, as when a file holds one page of several
    DOUBTED = "doubted"  # some records are left out, as their meaning is in doubt
    DAMAGED = "damaged"  # some records are left out, as an element of each cannot be read
    DETAILS = "details"  # reasons, clinicians and places may be missing
    NOT_OFFERED = "not offered"


@dataclass(frozen=True, slots=True)
class Gap:
    """What a source could not give."""

    what: str
    reason: str
    extent: Extent
    may_pass: bool = False
    kind: Kind | None = None  # of the records that it affects
    events: tuple[Event, ...] = ()  # what can be read of those that are doubted or damaged


@dataclass(frozen=True, eq=False)
class Section:
    """A patient's records of some kinds."""

    patient: Patient
    events: tuple[Event, ...]  # oldest first within each kind
    gaps: tuple[Gap, ...] = ()
    denials: tuple[Event, ...] = ()  # statements that a drug is not taken


@dataclass(frozen=True, slots=True)
class Note:
    reference: str
    text: str = field(repr=False)
    time: Moment | None = None
    encounter: str = ""
    is_about_relative: bool = False


@dataclass(frozen=True)
class Notes:
    """A patient's free text. `unread` counts, by reason, the notes that are there and could not be read."""

    notes: tuple[Note, ...] = ()
    unread: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, eq=False)
class Chart:
    """A patient's records, each kind read when it is first needed."""

    patient: Patient
    section: Callable[[frozenset[Kind]], Section] = field(repr=False)
    notes: Callable[[], Notes] = field(default=Notes, repr=False)
    resource: Callable[[str], str | None] = field(default=lambda reference: None, repr=False)  # as JSON text
    # What a store keeps of the `Derivation` with this name and stamp. None: it has to be worked out.
    derived: Callable[[str, str], bytes | None] = field(default=lambda name, stamp: None, repr=False)
    # The least and the greatest `Moment.first` of any event's time or end, where a store has kept them.
    span: tuple[datetime | None, datetime | None] | None = None
    # The documents, and the notes on records of these kinds alone. It reads no more of the chart than that takes.
    notes_on: Callable[[frozenset[Kind]], Notes] = field(default=lambda kinds: Notes(), repr=False)

    @property
    def events(self) -> tuple[Event, ...]:
        """All of them. Raises DataError if a resource type could not be read."""
        whole = self.section(EVERY_KIND)
        if failed := [gap for gap in whole.gaps if gap.extent in (Extent.ALL, Extent.DAMAGED)]:
            raise DataError(f"{failed[0].what} could not be read: {failed[0].reason}")
        return whole.events
