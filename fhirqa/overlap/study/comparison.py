"""Compares one patient's codes and notes, by visit and as a whole, and adds them to a tally."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from fhirqa.normalizer.text.wordforms import number_of, word_numbers
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.notes.rules import MODIFIERS
from fhirqa.overlap.matching.counterparts import Match, Matcher
from fhirqa.overlap.matching.histories import History, Text
from fhirqa.overlap.matching.passages import PassageFinder
from fhirqa.overlap.matching.points import Point, PointReader, ReadNote
from fhirqa.overlap.matching.similarities import Embedder, Method
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.report.tally import Key, Tally
from fhirqa.overlap.study.grouping import By, Group, Grouper
from fhirqa.overlap.study.languages import Readable
from fhirqa.overlap.study.pairs import DRAWN_PER_CELL, band_of

_EXAMPLES = 2
_AGED = {"visit": min, "record": max}  # a patient's age at the start of a visit, and at the end of the record


@dataclass(frozen=True)
class Comparison:
    reader: PointReader
    readable: Readable
    grouper: Grouper
    finder: PassageFinder
    embedder: Embedder
    method: Method
    thresholds: Thresholds

    def compare(self, history: History, tally: Tally) -> dict[By, dict[str, list[Match]]]:
        """Gives the matches of each group, by its name."""
        coded = list(map(self.reader.coded, history.facts))
        notes = [self.reader.written(text) for text in history.texts if self._can_read(text, tally)]
        _count_left_out(coded, notes, tally)
        # A record of one visit is matched once.
        match = lru_cache(1)(Matcher(self.embedder, self.method, self.finder, coded, notes).match)
        counts, matches = Counter[Key](), dict[By, dict[str, list[Match]]]()
        for by, groups in self.grouper.groups(history, coded, notes, tally).items():
            _describe(history, by, groups, tally)
            matches[by] = {name: match(tuple(group.coded), tuple(group.notes)) for name, group in groups.items()}
            for name, own in matches[by].items():
                self._count(by, own, groups[name].populations, counts, tally)
            _draw_pairs(by, chain.from_iterable(matches[by].values()), tally)
        self._list_concepts(history.patient, matches["record"][history.patient], tally)
        tally.count_patient(history.patient, counts)
        return matches

    def is_matched(self, match: Match) -> bool:
        return match.best is not None and match.similarity >= self.thresholds.of(match.point.meaning.domain)

    def _can_read(self, text: Text, tally: Tally) -> bool:
        language = self.readable.language(text.text)
        lack = self.readable.lack(language)
        tally.languages[language, lack] += 1
        return not lack

    def _count(self, by: By, matches: list[Match], populations: set[str], counts: Counter[Key], tally: Tally) -> None:
        alike = Counter(
            [
                (point.side, point.meanings[0].domain, similarity if best else -1)
                for point, best, similarity, _ in matches
            ]
        )
        for (side, domain, similarity), count in alike.items():
            tally.curve[by, side, int(round(similarity * 100, 6))] += count
            for population in populations:
                counts[population, by, side, domain, similarity >= self.thresholds.of(domain)] += count

    def _list_concepts(self, patient: str, matches: list[Match], tally: Tally) -> None:
        """A concept is matched for a patient if it ever is. Where it never is, a sentence may serve as an example."""
        by_concept: dict[Key, list[Match]] = defaultdict(list)
        for match in _best_of_each(matches):
            point = match.point
            by_concept[point.side, point.meaning.code, point.concept_name, point.meaning.domain].append(match)
        for key, own in by_concept.items():
            point, best, similarity, _ = match = max(own, key=lambda match: match.similarity)
            tally.concepts[*key, self.is_matched(match)] += 1
            if not self.is_matched(match):
                sentence = point.sentence or (best.sentence if best and band_of(similarity) is not None else "")
                if sentence:
                    tally.draw(("example", *key, _EXAMPLES), (number_of(sentence), sentence, patient))


def _best_of_each(matches: Iterable[Match]) -> Iterable[Match]:
    return {match.point.meanings: match for match in sorted(matches, key=lambda match: match.similarity)}.values()


def _count_left_out(coded: list[Point], notes: list[ReadNote], tally: Tally) -> None:
    tally.left_out["nameless", "coded event"] += sum(not point.meaning.concept.names for point in coded)
    for bits, count in Counter([point.modifiers for note in notes for point in note.points]).items():
        tally.leave_out("modified", {name: count for name, bit in MODIFIERS.items() if bits & bit})


def _describe(history: History, by: By, groups: dict[str, Group], tally: Tally) -> None:
    """The paper's Table 1."""
    for group in groups.values():
        mentions = [len(note.counted) for note in group.notes]
        age = history.age_at(_AGED[by]((time for time in group.times if time is not None), default=None))
        measures = [("coded", len(group.coded)), ("notes", len(mentions)), ("text", sum(mentions))]
        measures += [("text_per_note", count) for count in mentions] + ([] if age is None else [("age", age)])
        tally.sizes.update([(population, by, *measure) for population in group.populations for measure in measures])
    for population, count in Counter(one for group in groups.values() for one in group.populations).items():
        tally.sizes[population, by, "groups", count] += 1
        tally.sizes[population, by, "female", int(history.gender == "female")] += bool(history.gender)


def _draw_pairs(by: By, matches: Iterable[Match], tally: Tally) -> None:
    distinct = {(point.meanings, best.meanings, score): (point, best) for point, best, score, _ in matches if best}
    for (_, _, similarity), (point, best) in distinct.items():
        if (band := band_of(similarity)) is not None and (lot := _lot(point.concept_name, best.concept_name)):
            cell = "pair", by, point.side, point.meaning.domain, band, DRAWN_PER_CELL
            tally.draw(cell, (lot, point.name, best.name, similarity))


@lru_cache(maxsize=1 << 17)
def _lot(name: str, other: str) -> int | None:
    """The same from either side. None for the same words twice, which nobody needs to label."""
    if word_numbers(short_name(name)) == word_numbers(short_name(other)):
        return None
    return number_of("|".join(sorted((name.casefold(), other.casefold()))))
