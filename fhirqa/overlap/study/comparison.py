"""Compares one patient's codes and notes, by visit and as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from fhirqa.normalizer.text.wordforms import number_of
from fhirqa.notes.rules import MODIFIERS
from fhirqa.overlap.matching.counterparts import Match, Matcher
from fhirqa.overlap.matching.histories import Fact, History, Text
from fhirqa.overlap.matching.points import Passage, Point, PointReader
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.report.tally import EVERYONE, Key, Tally
from fhirqa.overlap.study.grouping import By, Cohort, Visits
from fhirqa.overlap.study.pairs import PER_DOMAIN, band_of

MATCH_COLUMNS = (
    "patient",
    "group",
    "side",
    "code",
    "name",
    "domain",
    "source",
    "best_match",
    "best_match_name",
    "similarity",
    "cosine",
    "matched",
)
_EXAMPLES = 2
_AGED = {"visit": min, "record": max}  # a patient's age at the start of a visit, and at the end of the record


@dataclass
class _Group:
    coded: list[Point] = field(default_factory=list)
    texts: list[tuple[Text, list[Point]]] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    times: list[float | None] = field(default_factory=list)
    populations: set[str] = field(default_factory=lambda: {EVERYONE})


@dataclass(frozen=True)
class Comparison:
    reader: PointReader
    matcher: Matcher
    thresholds: Thresholds
    cohorts: Sequence[Cohort]
    window: float | None
    by: By  # the grouping whose rows are given

    def compare(self, history: History, tally: Tally) -> list[tuple[object, ...]]:
        """Adds the patient to the tally, and gives their rows of matches.csv."""
        groups, counts, rows = self._groups(history, tally), Counter[Key](), []
        for by in get_args(By):
            _describe(history, by, groups[by], tally)
            for name, group in groups[by].items():
                written = [point for _, points in group.texts for point in points]
                matches = self.matcher.match(group.coded, written, group.passages)
                judged = [(match, self._is_matched(match)) for match in matches]
                for match, is_matched in judged:
                    side, domain = match.point.side, match.point.meaning.domain
                    counts.update((one, by, side, domain, is_matched) for one in group.populations)
                    tally.curve[by, side, int(round(match.similarity * 100, 6)) if match.best else -100] += 1
                _draw_pairs(by, matches, tally)
                if by == "record":
                    _list_concepts(history.patient, judged, tally)
                if by == self.by:
                    rows += [_row(history.patient, name, *one) for one in judged]
        tally.count_patient(history.patient, counts)
        return rows

    def _is_matched(self, match: Match) -> bool:
        return match.best is not None and match.similarity >= self.thresholds.of(match.point.meaning.domain)

    def _groups(self, history: History, tally: Tally) -> dict[By, dict[str, _Group]]:
        record, visits, placer = _Group(), defaultdict[str, _Group](_Group), Visits(history, self.window)

        def homes(one: Fact | Text, what: str) -> Iterator[_Group]:
            visit = placer.of(one)
            tally.left_out["outside visits", what] += not visit
            for group in (record, visits[visit]) if visit else (record,):
                group.times.append(one.time)
                yield group

        for visit in history.visits:
            for group in (record, visits[visit.visit]):
                group.times.append(visit.time)
                group.populations |= {c.name for c in self.cohorts if any(c.has(r, "condition") for r in visit.reasons)}
        for fact, point in zip(history.facts, self.reader.coded(history), strict=True):
            tally.left_out["nameless", "coded event"] += not point.meaning.concept.names
            for group in homes(fact, "coded events"):
                group.coded.append(point)
                if not fact.is_about_relative:
                    group.populations |= {
                        one.name for one in self.cohorts if one.has(point.meaning.concept, fact.terms)
                    }
        coded = dict.fromkeys(point.meaning for point in record.coded)
        for text in history.texts:
            points, passages = self.reader.written(text, coded)
            for point in points:
                tally.left_out.update(
                    ("modified", name) for name, bit in MODIFIERS.items() if point.meaning.modifiers & bit
                )
            for group in homes(text, "notes"):
                group.texts.append((text, points))
                group.passages += passages
        return {"record": {history.patient: record}, "visit": dict(sorted(visits.items()))}


def _describe(history: History, by: By, groups: dict[str, _Group], tally: Tally) -> None:
    """The paper's Table 1."""
    for group in groups.values():
        mentions = [sum(not point.meaning.modifiers for point in points) for _, points in group.texts]
        age = history.age_at(_AGED[by]((time for time in group.times if time is not None), default=None))
        measures = [("coded", len(group.coded)), ("notes", len(mentions)), ("text", sum(mentions))]
        measures += [("text_per_note", count) for count in mentions] + ([] if age is None else [("age", age)])
        tally.sizes.update((population, by, *measure) for population in group.populations for measure in measures)
    for population, count in Counter(one for group in groups.values() for one in group.populations).items():
        tally.sizes[population, by, "groups", count] += 1
        tally.sizes[population, by, "female", int(history.gender == "female")] += bool(history.gender)


def _draw_pairs(by: By, matches: list[Match], tally: Tally) -> None:
    for point, best, similarity, _ in {match.point.meaning: match for match in matches}.values():
        if best and (band := band_of(similarity)) is not None:
            names = point.meaning.name, best.meaning.name
            lot = number_of(f"{point.meaning.concept.name}|{best.meaning.concept.name}")
            tally.draw(("pair", by, point.side, point.meaning.domain, band, PER_DOMAIN), (lot, *names, similarity))


def _list_concepts(patient: str, judged: list[tuple[Match, bool]], tally: Tally) -> None:
    """A concept is matched for a patient if it ever is. Where it never is, a sentence may serve as an example."""
    by_concept: dict[Key, list[tuple[Match, bool]]] = defaultdict(list)
    for match, is_matched in judged:
        meaning = match.point.meaning
        by_concept[match.point.side, meaning.code, meaning.concept.name, meaning.domain].append((match, is_matched))
    for key, own in by_concept.items():
        is_ever_matched = any(is_matched for _, is_matched in own)
        tally.concepts[*key, is_ever_matched] += 1
        point, best, similarity, _ = max((match for match, _ in own), key=lambda match: match.similarity)
        sentence = point.sentence or (best.sentence if best and band_of(similarity) is not None else "")
        if sentence and not is_ever_matched:
            tally.draw(("example", *key, _EXAMPLES), (number_of(sentence), sentence, patient))


def _row(patient: str, group: str, match: Match, is_matched: bool) -> tuple[object, ...]:
    point, best = match.point, match.best
    own = point.side, point.meaning.code, point.meaning.name, point.meaning.domain, point.source.reference
    other = (best.meaning.code, best.meaning.name) if best else ("", "")
    return patient, group, *own, *other, match.similarity, match.cosine, str(is_matched).lower()
