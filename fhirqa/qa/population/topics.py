"""The population's distinct records: what a question is linked against, and which of them a form needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text, nodes, operators_in
from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.execution.operators.scopes import CLASSES
from fhirqa.qa.execution.views import View, new_view
from fhirqa.qa.parsing.concepts import linking
from fhirqa.qa.parsing.concepts.subjects import Subject
from fhirqa.records.model.chart import Event, Kind, Patient, Section
from fhirqa.records.model.pressures import side_of
from fhirqa.records.model.time import Moment

_END_OF_TIME = datetime(2998, 1, 1, tzinfo=UTC)
# One who has every fact that a patient can have.
_ANYONE = Patient("", gender="female", birth=Moment.parse("1900-01-01"), marital_status="?", race="?", ethnicity="?")
_NEED_STAYS = {"same_stay", "ended_in_death", "went_to", "is_readmission", "at_discharge"}


@dataclass(frozen=True, eq=False)
class _Samples(View):
    """Records of different patients, so that one says nothing of another."""

    def is_only_ordered(self, link: Link) -> bool:
        return link.entry.group == Kind.PRESCRIPTION and self.has_doses_in_stays


@dataclass(frozen=True, slots=True)
class Doubt:
    """A patient with none of the `codes`, but a record of one of the `topics`, may or may not have the thing."""

    codes: frozenset[str]
    topics: frozenset[int]


class Topics:
    def __init__(self, samples: Sequence[Event], sources: VocabularySources) -> None:
        self.samples = samples
        own = [replace(one, reference=f"{one.reference} {number}") for number, one in enumerate(samples)]
        self._numbers = {one.reference: number for number, one in enumerate(own)}
        living = new_view(
            Section(_ANYONE, tuple(sorted(own, key=lambda one: one.order))), _END_OF_TIME, sources
        ).section
        dead = new_view(
            Section(replace(_ANYONE, deceased=True, death=_ANYONE.birth), ()), _END_OF_TIME, sources
        ).section
        of_death = (one for one in dead.events if "death" in one.flags)
        self.view: View = _Samples(replace(living, events=(*living.events, *of_death)), sources)

    def needed_by(self, form: Form) -> frozenset[int]:
        """With those that give them their meaning, as a ward's stay needs its admission."""
        found = [event for one in nodes(form) if isinstance(one, Lambda) for event in self._pool(one)]
        wanted = self._numbered(found)
        kinds = {self.samples[one].kind for one in wanted}
        if Kind.ENCOUNTER in kinds or not _NEED_STAYS.isdisjoint(operators_in(form)) or Name("visit") in nodes(form):
            wanted |= self._companions["visits"]
        if "at_discharge" in operators_in(form):
            wanted |= self._companions["discharge"]
        if Kind.PROCEDURE in kinds and any(one.kind is Kind.IMMUNIZATION for one in found):
            wanted |= self._companions["vaccines"]
        together = (self._companions[one] for one in ("microbiology", "pressures"))
        return wanted.union(*(one for one in together if not wanted.isdisjoint(one)))

    @cached_property
    def _companions(self) -> dict[str, frozenset[int]]:
        def groups_of(one: Event) -> dict[str, object]:
            return {
                "visits": one.kind is Kind.ENCOUNTER,
                "vaccines": one.kind is Kind.IMMUNIZATION,
                "discharge": "discharge" in one.flags,
                "microbiology": "microbiology" in one.flags,
                "pressures": one.kind is Kind.OBSERVATION and side_of(one.concept),
            }

        own = list(map(groups_of, self.samples))
        names = groups_of(self.view.section.events[0])
        return {name: frozenset(number for number, groups in enumerate(own) if groups[name]) for name in names}

    def _pool(self, records: Lambda) -> Sequence[Event]:
        index, calls = self.view.index, [one for one in records.conditions if isinstance(one, Call)]
        named = {one.operator: one.arguments[1] for one in calls if one.arguments[1:]}
        kinds = kinds_named(own.text) if isinstance(own := named.get("of_kind"), Name | Text) else frozenset(Kind)
        for operator, concept in named.items():
            if isinstance(concept, Codes) and operator not in ("other_than", "has_doctor"):
                return index.with_codes(concept.codes)
        if "among" in named or isinstance(named.get("has_concept") or named.get("has_family_history"), Text):
            return ()
        if isinstance(name := named.get("in_class"), Name):
            of_class = index.among(lambda one: one.kind in CLASSES.get(name.text, ()))
            return [
                one for one in of_class if one.kind in (Kind.ENCOUNTER, Kind.ADMINISTRATION) or name.text in one.flags
            ]
        return index.among(lambda one: one.kind in kinds)

    def _numbered(self, events: Iterable[Event]) -> frozenset[int]:
        return frozenset(self._numbers[one.reference] for one in events if one.reference in self._numbers)

    def doubts(self, subjects: Iterable[Subject]) -> Iterator[Doubt]:
        for subject in subjects:
            if subject.thing and (topics := self._numbered(self._doubtful(subject))):
                concept = subject.conditions[0].arguments[1]
                yield Doubt(concept.codes if isinstance(concept, Codes) else frozenset(), topics)

    def _doubtful(self, subject: Subject) -> Iterator[Event]:
        """Records that may be the thing, and those that name it without being a diagnosis, as a visit's reason does."""
        assert subject.thing
        fitting = linking.allowed(list(subject.retrieved), subject.thing)
        for link in fitting:
            if link.verdict is Verdict.DOUBTFUL and not link.entry.is_category:
                yield from _records(self.view, link)
        for link in self._mentions.catalogue.link(subject.thing.phrase) if Kind.CONDITION in subject.kinds else ():
            if link.verdict >= Verdict.KIND:
                yield from _records(self._mentions, link)

    @cached_property
    def _mentions(self) -> View:
        others = tuple(one for one in self.view.section.events if one.kind is not Kind.CONDITION)
        return View(replace(self.view.section, events=others), self.view.sources).mentions


def _records(view: View, link: Link) -> Iterator[Event]:
    concept = link.entry.concept
    named = view.index.with_codes(frozenset({concept.text_code}))
    return (one for one in named if one.kind == link.entry.group and concept in one.concepts)
