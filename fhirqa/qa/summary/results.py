"""The latest result of each test, by panel, with its flag and its trend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fhirqa.grammar.tree import Call, Codes, Lambda
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.panels import members
from fhirqa.package_data import phrases
from fhirqa.qa.answer import Item
from fhirqa.qa.execution.amounts import amount, blood_pressure, exceeds, on_one_scale, reading
from fhirqa.qa.execution.derived import chart_records
from fhirqa.qa.execution.executor import records_of
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators import selectors, states
from fhirqa.qa.execution.operators.values import Events, Scope
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.parsing.concepts.linking import codes_for
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.summary.lists import X, line_of, of_kinds
from fhirqa.qa.summary.values import Flag, Line, Trend
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept

_FLAGS: dict[Flag, Any] = {
    "high": states.is_high,
    "low": states.is_low,
    "abnormal": states.is_abnormal,
    "positive": states.is_positive,
}
# A culture's line tells its organisms. Fluids in and out have no latest value worth knowing.
_LEFT_OUT = frozenset({"organism", "susceptibility", "intake", "output"})
_SERIES_LENGTH = 8


class Results:
    """Gives each of a chart's tests to the first panel that takes it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        by_entry: dict[Entry, list[Event]] = {}
        for (kind, concept, _), own in scope.index.groups.items():
            if kind is Kind.OBSERVATION:
                by_entry.setdefault(entry_for(kind, concept), []).extend(own)
        self._catalogue = Catalogue(by_entry, sources=None)
        pressures = (blood_pressure(one) for own in by_entry.values() for one in own if one.parts)
        sides = {(one.reference, one.concept) for pair in pressures for one in pair or ()}
        self._left = {entry: own for entry, own in by_entry.items() if any(_has_a_line(one, sides) for one in own)}

    def lines(self, panel: Mapping[str, Any]) -> list[Line]:
        """Named tests in the order of a report, and then those of the class, the latest first."""
        tests = (test for name in phrases(panel.get("tests", "")) for test in members(words(name)) or [name])
        named = [self._line(entries) for test in tests if (entries := self._named(test, panel.get("class")))]
        others = map(self._line, list(self._of_class(panel["class"]))) if "class" in panel else ()
        return named + sorted(others, key=lambda one: (-one.records[0].order[0], not one.flag, one.label))

    def _named(self, test: str, wanted: str | None) -> list[Entry]:
        links = (link for link in self._catalogue.link(Phrase(words(test))) if link.verdict is Verdict.SAME)
        found = [link.entry for link in links if link.entry in self._left]
        # The temperature and the saturation of a blood gas are no vital signs.
        return [one for one in found if wanted != "vital" or "lab" not in self._left[one][-1].flags]

    def _of_class(self, name: str) -> Iterator[list[Entry]]:
        """One test may go by several names under one code."""
        tests: dict[object, list[Entry]] = {}
        for entry, own in self._left.items():
            if not name or name in own[-1].flags:
                key = entry.concept.codes[:1] or entry.concept.name, entry.concept.qualifiers
                tests.setdefault(key, []).append(entry)
        yield from tests.values()

    def _line(self, entries: Sequence[Entry]) -> Line:
        codes = codes_for([Link(entry, Verdict.SAME) for entry in entries], self._catalogue)
        for entry in entries:
            del self._left[entry]
        every = Lambda("x", (Call("has_concept", (X, Codes(codes))), of_kinds("observation")))
        return _latest(records_of(every, self._scope), Call("latest", (every,)))


def _has_a_line(result: Event, sides: set[tuple[str, Concept]]) -> bool:
    """A panel is told by its components, but a blood pressure as one reading."""
    is_panel = result.value is None and any(part.is_component for part in result.parts) and not blood_pressure(result)
    is_apart = result.flags & _LEFT_OUT or "planned" in result.flags or (result.reference, result.concept) in sides
    return not (is_panel or is_apart)


def _latest(results: Events, form: Call) -> Line:
    try:
        last = selectors.latest(results).unanimous()
    except NoAnswer as doubt:
        said = " or ".join(dict.fromkeys(map(_in_words, doubt.records)))
        line = line_of(
            _label(doubt.records[0]),
            chart_records(doubt.records),
            form,
            said,
            ["the chart does not say which is the latest"],
        )
        flags = set(map(_flag, doubt.records))
        return replace(line, value=None, unit=None, comparator=None, flag=flags.pop() if len(flags) == 1 else None)
    trend, earlier = _trend(results, last)
    changes = (("as" if trend == "same" else f"{trend} from {_in_words(one)}", one.time) for one in earlier)
    notes = [f"{change} {phrasing.on(time)}" for change, time in changes]
    line = line_of(_label(last), chart_records([last, *earlier]), form, _in_words(last), notes)
    value = line.value if phrasing.result(last) else None
    return replace(line, value=value, flag=_flag(last), trend=trend, series=_series(results, last))


def _in_words(result: Event) -> str:
    return phrasing.result(result) or "no result"


def _label(result: Event) -> str:
    """With the specimen, where the name would leave blood to be assumed."""
    name, specimen = phrasing.name(result), dict(result.facts).get("specimen", "")
    is_told = specimen.casefold() in ("blood", "serum", "plasma") or specimen.casefold() in name.casefold()
    return name if is_told else f"{name} ({specimen.lower()})"


def _flag(result: Event) -> Flag | None:
    flags = [flag for flag, holds in _FLAGS.items() if holds(result)]
    if isinstance(result.value, bool):  # a "yes" in a survey is no finding
        flags = [flag for flag in flags if flag != "positive"]
    return "abnormal" if flags[:2] == ["high", "low"] else next(iter(flags), None)


def _trend(results: Events, last: Event) -> tuple[Trend | None, list[Event]]:
    """With the result before. A blood pressure goes by the systolic."""
    with suppress(NoAnswer):
        before = selectors.nth_last(results, "2").unanimous()
        if (new := amount(last)) and (old := amount(before)) and bool(new.scale) == bool(old.scale):
            is_exact = not (new.comparator or old.comparator)
            up, down = (is_exact and exceeds(new, old, way, last.concept.name) for way in (True, False))
            if up or down or (is_exact and reading(last) == reading(before)):
                return "up" if up else "down" if down else "same", [before]
    return None, []


def _series(results: Events, last: Event) -> tuple[Item, ...]:
    with suppress(NoAnswer):
        dated = [one for one in results.sure[-_SERIES_LENGTH:] if one.time]
        return tuple(
            Item(
                number.value,
                number.unit or None,
                one.time.text if one.time else None,
                phrasing.name(one),
                number.comparator,
            )
            for one, number in (on_one_scale(dated) if amount(last) else ())
        )
    return ()
