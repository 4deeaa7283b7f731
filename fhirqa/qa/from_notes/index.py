"""What is extracted from a chart's notes, once, and the form in which a store keeps it."""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import orjson

from fhirqa.normalizer.linking.entries import Entry
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.notes.extraction import Extractor, Mention, rule_sets
from fhirqa.notes.rules import HISTORICAL, HYPOTHETICAL, PLANNED
from fhirqa.qa.from_notes.keeping import ECHO, MENTIONS, NARRATED, stamp
from fhirqa.qa.from_notes.lexicon import keys_in, listed, stems_of
from fhirqa.qa.from_notes.sought import ANY, concept_key
from fhirqa.records.model.chart import EVERY_KIND, Chart, Kind, Note
from fhirqa.records.model.concept import Concept, code_of

Span = tuple[int, int]

_DOMAINS = {
    Domain.DRUG: "medication",
    Domain.MEASUREMENT: "observation",
    Domain.PROCEDURE: "procedure",
    Domain.DEVICE: "device",
}
_NOT_HER_OWN = {Kind.FAMILY_HISTORY, Kind.ALLERGY, Kind.ORDER, Kind.GOAL}
_OPENS_AN_ITEM = re.compile(r"(?:^|[\n;,:-]|\bof|\bwith) *$")
_CLOSES_AN_ITEM = re.compile(r"(?: \([a-z/ ]+\))? *(?:[;,.\r\n]|$)")
_DAY = 24 * 60 * 60


class Named(NamedTuple):
    """A concept as a note words it, with the keys by which it is retrieved."""

    names: tuple[str, ...]
    codes: tuple[str, ...]
    domain: str
    keys: frozenset[str]

    @property
    def entry(self) -> Entry:
        return Entry(Concept(self.codes, self.names), self.domain)


class Setting(NamedTuple):
    """What the words around a thing say of it. A mere plan is PLANNED, and not HYPOTHETICAL."""

    modifiers: int
    relatives: tuple[str, ...]

    @classmethod
    def of(cls, mention: Mention) -> "Setting":
        modifiers = mention.modifiers & ~HYPOTHETICAL | PLANNED if mention.is_planned else mention.modifiers
        return cls(modifiers, mention.relatives)


class Found(NamedTuple):
    start: int
    end: int
    setting: Setting
    sentence: Span
    named: Named


@dataclass(frozen=True)
class Extracted:
    """Of one note. `echoes` are the items of its lists that only repeat the name of a coded record."""

    mentions: tuple[Found, ...]
    echoes: tuple[Span, ...]

    @cached_property
    def concepts(self) -> frozenset[str]:
        return frozenset[str]().union(*{one.named.keys for one in self.mentions})

    def is_echo(self, start: int, end: int) -> bool:
        return any(first <= start and end <= last for first, last in self.echoes)


@cache
def extractor(sources: VocabularySources) -> Extractor:
    return Extractor(sources.all, rule_sets(None, ()))


@lru_cache(maxsize=1 << 15)
def _named(written: str, sense: Sense) -> Named:
    # A classification's name may be wider than what was written: "nausea" is filed under "nausea and vomiting".
    is_a_term = bool(terminology().named(words(sense.name)))
    names = tuple(dict.fromkeys([written, *[sense.name] * (is_a_term or sense.domain is Domain.DRUG)]))
    # To smoke is filed under nicotine dependence, but is no diagnosis of a mental disorder.
    is_a_habit = not listed("habits").isdisjoint(stems_of(written))
    codes = () if is_a_term or is_a_habit else (code_of(sense.system, sense.code), *sense.parents)
    entry = Entry(Concept(codes, names), _DOMAINS.get(sense.domain, "condition"))
    own = (*entry.profile.terms, sense.id, sense.id.partition(".")[0], *[ANY + entry.read_as] * (not is_a_habit))
    return Named(names, codes, entry.domain, frozenset(concept_key(entry.read_as, one) for one in own))


class NoteIndex:
    """Reads what a store has kept of a chart's notes, and extracts the rest when it is needed."""

    def __init__(self, chart: Chart, sources: VocabularySources) -> None:
        self._chart, self.sources = chart, sources
        self.extracted, self.keys = cache(self._extracted), cache(self._keys)
        self._first_coded = cache(self._read_first_coded)  # it may wait for a server, which a cached_property must not

    @cached_property
    def _kept(self) -> tuple[list[Named], list[Setting], dict[str, list[list[int]]]]:
        with suppress(zlib.error):
            if packed := self._chart.derived(MENTIONS, stamp(self.sources)):
                rows, settings, notes = orjson.loads(zlib.decompress(packed))
                named = [Named(tuple(names), tuple(codes), own, frozenset(keys)) for names, codes, own, keys in rows]
                return named, [Setting(bits, tuple(relatives)) for bits, relatives in settings], notes
        return [], [], {}

    def _keys(self, note: Note) -> frozenset[str]:
        return keys_in(note.text) | self.extracted(note).concepts

    def _extracted(self, note: Note) -> Extracted:
        named, settings, kept = self._kept
        if kept and (own := kept.get(_name_of(note))):
            rows = zip(*[iter(own[0])] * 6, strict=True)
            found = (Found(start, end, settings[how], (a, b), named[what]) for start, end, how, a, b, what in rows)
            return Extracted(tuple(found), tuple(zip(own[1][::2], own[1][1::2], strict=True)))
        mentions = tuple(
            Found(one.start, one.end, Setting.of(one), one.sentence, _named(note.text[one.start : one.end], one.sense))
            for one in extractor(self.sources).extract(note.text)
            if one.sense
        )
        qualified = [one for one in mentions if one.setting.modifiers & ~(HISTORICAL | PLANNED)]
        echoes = (
            (start, end)
            for start, end in self._coded_names_in(note)
            if not any(start < one.end and one.start < end for one in qualified)
        )
        return Extracted(mentions, tuple(echoes))

    def _read_first_coded(self) -> dict[str, float]:
        """When each name of several words was first coded."""
        events = (one for one in self._chart.section(EVERY_KIND).events if one.kind not in _NOT_HER_OWN)
        firsts = {one.concept: one.order[0] for one in sorted(events, key=lambda one: -one.order[0])}
        ordered = sorted(firsts.items(), key=lambda pair: -pair[1])
        return {name.lower(): first for concept, first in ordered for name in concept.names if " " in name}

    def _coded_names_in(self, note: Note) -> Iterator[Span]:
        text, written = note.text.lower(), note.time.instant + _DAY if note.time else float("inf")
        for name in [one for one, first in self._first_coded().items() if first <= written and one in text]:
            start = text.find(name) if len(text) == len(note.text) else -1
            while start >= 0:
                end = start + len(name)
                if _OPENS_AN_ITEM.search(text, max(start - 8, 0), start) and _CLOSES_AN_ITEM.match(text, end):
                    yield start, end
                start = text.find(name, end)


@lru_cache(maxsize=16)
def index_of(chart: Chart, sources: VocabularySources) -> NoteIndex:
    return NoteIndex(chart, sources)


def _name_of(note: Note) -> str:
    return f"{note.reference} {zlib.crc32(note.text.encode(errors='replace'))}"


def packed_mentions(chart: Chart, sources: VocabularySources = DEFAULT_SOURCES) -> bytes:
    index, numbers, settings = index_of(chart, sources), dict[Named, int](), dict[Setting, int]()

    def row(one: Found) -> tuple[int, ...]:
        how, what = settings.setdefault(one.setting, len(settings)), numbers.setdefault(one.named, len(numbers))
        return one.start, one.end, how, *one.sentence, what

    extracted = {_name_of(note): index.extracted(note) for note in chart.notes_on(NARRATED).notes}
    notes = {name: [_flat(map(row, one.mentions)), _flat(one.echoes)] for name, one in extracted.items()}
    return zlib.compress(
        orjson.dumps([[(*one[:3], sorted(one.keys)) for one in numbers], list(map(tuple, settings)), notes]), 1
    )


def _flat(rows: Iterable[tuple[int, ...]]) -> list[int]:
    return [number for row in rows for number in row]


def chart_keys(chart: Chart, sources: VocabularySources) -> set[str]:
    index, keys, echoed = index_of(chart, sources), set[str](), set[str]()
    for note in chart.notes_on(NARRATED).notes:
        extracted, text = index.extracted(note), list(note.text)
        for start, end in extracted.echoes:
            text[start:end] = " " * (end - start)
        keys |= keys_in("".join(text))
        keys.update(*{one.named.keys for one in extracted.mentions if not extracted.is_echo(one.start, one.end)})
        echoed |= index.keys(note)
    return keys | {ECHO + key for key in echoed - keys}
