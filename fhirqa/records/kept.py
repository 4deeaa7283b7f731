"""A person's assembled chart as named parts that a store can keep, and the chart that those parts give back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from threading import Lock

from fhirqa.records.census import member_of
from fhirqa.records.fhir.assembly import KIND_OF, RESTATED, Assembly
from fhirqa.records.fhir.concept_maps import TESTS, ConceptMap
from fhirqa.records.model.chart import EVERY_KIND, Chart, Event, Kind, Notes, Section
from fhirqa.records.model.values import making_many
from fhirqa.records.packing import EVENTS, NOTES, PATIENTS, pack, read_gaps, read_span, unpack, write_gaps

ReadParts = Callable[[Collection[str]], Mapping[str, bytes]]  # one person's parts, of those named that there are

_PATIENT, _NOTES = "patient", "notes"  # the other parts are named by their kind, or by their derivation


@dataclass(frozen=True)
class Derivation:
    """Something worked out from each chart, which a store keeps until the chart or the `stamp` changes.

    Give it to `load_store`, and read it with `chart.derived(name, stamp)`. `make` runs in other processes, so it must
    be a module's function, or a `partial` of one. `stamp` must change with all that `make` depends on but the chart.
    """

    name: str
    stamp: str
    make: Callable[[Chart], bytes]

    @property
    def part(self) -> str:
        return _derived_part(self.name, self.stamp)


def _derived_part(name: str, stamp: str) -> str:
    return f"derived/{name}/{stamp}"


def parts_of(assembly: Assembly, skipped: Counter[str]) -> dict[str, bytes]:
    """`skipped` is the assembly's own, and nothing has been read yet. It gains what the events leave out."""
    left_out: dict[Kind, Counter[str]] = defaultdict(Counter)
    for name, kind in KIND_OF.items():
        assembly.read({name})
        left_out[kind].update(skipped)
        skipped.clear()
    whole, notes = assembly.section(EVERY_KIND), assembly.notes()
    # By the kind of its resource, as sections are: a visit's section has the diagnoses that the visit contains.
    places = defaultdict(list)
    for place, event in enumerate(whole.events):
        places[KIND_OF[event.reference.partition("/")[0]]].append(place)
    member = member_of(whole)
    parts = {
        _PATIENT: pack(patients=PATIENTS.write([whole.patient]), span=(member.first, member.last)),
        _NOTES: pack(notes=NOTES.write(notes.notes), unread=notes.unread, skipped=skipped),
    }
    skipped.clear()
    for kind in Kind:
        skipped.update(left_out[kind])
        contents = {
            "places": places[kind],
            "events": EVENTS.write(map(whole.events.__getitem__, places[kind])),
            "gaps": write_gaps(gap for gap in whole.gaps if gap.kind is kind),
            "denials": EVENTS.write(one for one in whole.denials if one.kind is kind),
            "skipped": left_out[kind],
        }
        if any(contents.values()):
            parts[kind.value] = pack(**contents)
    return parts


def in_order(places: Sequence[int], events: Sequence[Event]) -> tuple[Event, ...]:
    return tuple(map(events.__getitem__, sorted(range(len(places)), key=places.__getitem__)))


class KeptChart:
    """Unpacks each kind when it is first needed. `assemble` gives what the parts cannot, from the resources."""

    def __init__(
        self,
        read: ReadParts,
        assemble: Callable[[], Assembly],
        skipped: Counter[str],
        concept_map: ConceptMap | None = None,
    ) -> None:
        self._read, self._assembly, self._skipped, self._concept_map = read, cache(assemble), skipped, concept_map
        # One query costs more than all these bytes.
        self._packed = dict(read([_PATIENT, *(kind.value for kind in Kind)]))
        own = unpack(self._packed[_PATIENT])
        (self._patient,), self._span = PATIENTS.read(own["patients"]), read_span(own["span"])
        self._kinds: dict[Kind, tuple[list[int], Section]] = {}
        self._sections: dict[frozenset[Kind], Section] = {}
        self._lock = Lock()

    def chart(self) -> Chart:
        return Chart(
            self._patient, self._section, self._read_notes, self._resource, self._derived, self._span, self._notes_on
        )

    def _resource(self, reference: str) -> str | None:
        return self._assembly().resource(reference)

    def _derived(self, name: str, stamp: str) -> bytes | None:
        part = _derived_part(name, stamp)
        return None if self._concept_map else self._read([part]).get(part)

    @cached_property
    def _notes(self) -> tuple[Notes, Counter[str]]:
        """With what was left out, until that has been counted."""
        own = unpack(self._read([_NOTES])[_NOTES])
        return Notes(tuple(NOTES.read(own["notes"])), Counter(own["unread"])), Counter(own["skipped"])

    def _read_notes(self) -> Notes:
        with self._lock:
            notes, skipped = self._notes
            self._skipped.update(skipped)
            skipped.clear()
            return notes

    def _notes_on(self, kinds: frozenset[Kind]) -> Notes:
        others = tuple(f"{name}/" for name, kind in KIND_OF.items() if kind not in kinds)
        with self._lock:
            whole = self._notes[0]
        return Notes(tuple(one for one in whole.notes if not one.reference.startswith(others)), whole.unread)

    def _section(self, kinds: frozenset[Kind]) -> Section:
        # Kinds of which she has nothing make no other section, so what is worked out from one is shared.
        kinds = frozenset(kind for kind in kinds if kind.value in self._packed)
        with self._lock, making_many():
            if kinds not in self._sections:
                for kind in kinds - self._kinds.keys():
                    self._kinds[kind] = self._unpacked(kind, self._packed[kind.value])
                self._sections[kinds] = self._joined([self._kinds[kind] for kind in sorted(kinds)])
            return self._sections[kinds]

    def _joined(self, kinds: list[tuple[list[int], Section]]) -> Section:
        places = list(chain.from_iterable(own for own, _ in kinds))
        events = list(chain.from_iterable(own.events for _, own in kinds))
        return Section(
            self._patient,
            # A map may name an event or make it a copy of another, so the kept places are of no use.
            tuple(sorted(events, key=lambda one: one.order)) if self._concept_map else in_order(places, events),
            tuple(gap for _, own in kinds for gap in own.gaps),
            tuple(denial for _, own in kinds for denial in own.denials),
        )

    def _unpacked(self, kind: Kind, part: bytes) -> tuple[list[int], Section]:
        own = unpack(part)
        events, denials = tuple(EVENTS.read(own["events"])), tuple(EVENTS.read(own["denials"]))
        section = Section(self._patient, events, read_gaps(own["gaps"]), denials)
        if self._concept_map:
            section = _mapped(section, self._concept_map)
            if kind in TESTS and (RESTATED in own["skipped"] or _may_be_copies(events, section.events)):
                return [], self._assembly().section(frozenset({kind}))
        self._skipped.update(own["skipped"])
        return own["places"], section


def _mapped(section: Section, concept_map: ConceptMap) -> Section:
    def apply(events: Iterable[Event]) -> tuple[Event, ...]:
        return tuple(map(concept_map.apply, events))

    gaps = tuple(replace(gap, events=apply(gap.events)) for gap in section.gaps)
    return replace(section, events=apply(section.events), gaps=gaps)


def _may_be_copies(events: Sequence[Event], mapped: Sequence[Event]) -> bool:
    """Whether the map changes a record that shares a time, a value and a code or name with a different one."""
    alike: dict[object, set[object]] = defaultdict(set)
    changed = set()
    for old, new in zip(events, mapped, strict=True):
        for name in (*new.concept.codes, new.concept.name, old.concept.name):
            key = name, new.time and new.time.instant, new.value
            alike[key].add((old.concept, *(part.concept for part in old.parts)))
            changed.update([key] if new is not old else [])
    return any(len(alike[key]) > 1 for key in changed)
