"""The paper's Intelligent Mapper: codes ranked by how many of a term's words their names and parts have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fhirqa.files.tables import read_table
from fhirqa.mapper.loinc.index import LoincIndex, Shelf
from fhirqa.mapper.loinc.lexicon import UNSAID, Words
from fhirqa.mapper.loinc.restrictions import Restrictions
from fhirqa.mapper.methods.reading import QueryReader
from fhirqa.mapper.methods.scanning import Scanner
from fhirqa.mapper.results import Candidate, Suggestion
from fhirqa.mapper.terms import Term

_DROP = "-"
_LEAST_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class UnknownWord:
    word: str
    terms: int
    example: str


def read_translations(path: Path) -> dict[str, str]:
    """A site's words in LOINC's. "-" drops a word; an empty cell is a word not translated yet."""
    table = read_table(
        path, {"word": ("word", "local word", "local", "from"), "meant": ("translation", "loinc word", "to")}
    )
    translations: dict[str, str] = {}
    for row in (row for row in table.rows if row["meant"]):
        word, meant = row["word"].casefold(), "" if row["meant"] == _DROP else row["meant"]
        if not word:
            raise table.error(row, f"the translation {row['meant']!r} has no word")
        if translations.setdefault(word, meant) != meant:
            raise table.error(row, f"{row['word']!r} is already translated as {translations[word]!r}")
    return translations


class WordMapper:
    """Synonyms count, but nothing is guessed or weighed. Among equals, the code with the fewest other words wins."""

    def __init__(self, index: LoincIndex, translations: Mapping[str, str], restrictions: Restrictions) -> None:
        self._readers = [
            (shelf, QueryReader(Scanner(shelf, translations, guessing=False))) for shelf in index.shelves.values()
        ]
        self._restrictions = restrictions

    def unknown_words(self, terms: Sequence[Term]) -> list[UnknownWord]:
        """The words that neither LOINC, the synonyms nor the translations know, the most used first."""
        counts: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for term in terms:
            for word in sorted(set.intersection(*(reader.scanner.unknown(term.name) for _, reader in self._readers))):
                counts[word] += 1
                examples.setdefault(word, term.name)
        return [UnknownWord(word, count, examples[word]) for word, count in counts.most_common()]

    def suggest(self, term: Term, top: int) -> Suggestion:
        found = [one for shelf, reader in self._readers for one in self._search(shelf, reader, term, top)]
        candidates = tuple(candidate for _, candidate in sorted(found, key=lambda one: one[0])[:top])
        return Suggestion(term, candidates, not candidates or candidates[0].score < _LEAST_SHARE)

    def _search(
        self, shelf: Shelf, reader: QueryReader, term: Term, top: int
    ) -> list[tuple[tuple[float, ...], Candidate]]:
        words, values = reader.literal(term)
        matches = {text: _having(shelf, readings) for text, readings in words.items()}
        is_candidate = np.any([np.zeros(len(shelf), dtype=bool), *matches.values()], axis=0)
        stated = np.zeros(len(shelf))
        for axis, known in shelf.values.items():
            stated += np.array([value != UNSAID for value in known])[shelf.value_of[axis]]
            if said := values.get(axis):
                same = [value != UNSAID and shelf.lexicon.axes[axis].cost(said, value) <= 0.3 for value in known]
                matches[f"{axis} {said}"] = np.array(same)[shelf.value_of[axis]]
        if (mask := self._restrictions.mask(shelf.lexicon.field, term)) is not None:
            is_candidate = mask if self._restrictions.linked(term) else mask & is_candidate
        rows = np.flatnonzero(is_candidate)
        counts = sum((match[rows] for match in matches.values()), np.zeros(len(rows)))
        keys = np.array([-counts, shelf.inactive[rows], shelf.totals[rows] + stated[rows]])
        found = []
        for at in np.lexsort(keys[::-1])[:top]:
            loinc, matched = shelf.loinc(rows[at]), [text for text, match in matches.items() if match[rows[at]]]
            why = f"matches {', '.join(matched)}" if matched else "shares the CPT code"
            found.append(
                (tuple(keys[:, at]), Candidate(loinc.code, loinc.name, len(matched) / max(1, len(matches)), why))
            )
        return found


def _having(shelf: Shelf, readings: Sequence[Words]) -> np.ndarray:
    having = np.zeros(len(shelf), dtype=bool)
    for words in readings:
        if all(word in shelf.words for word in words):
            having |= np.bincount(
                np.concatenate([shelf.postings(word)[0] for word in words]), minlength=len(shelf)
            ) == len(words)
    return having
