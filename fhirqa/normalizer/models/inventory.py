"""The concepts among which a trained normaliser chooses, and what all such normalisers have in common."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.models.encoder import Vectors
from fhirqa.normalizer.text.words import TOKEN, fold, words

Pair = tuple[str, str]  # a phrase and its code
Progress = Callable[[str, int, int | None], None]  # a step, how much of it is done, and how much there is


@lru_cache(maxsize=1 << 16)
def plain(phrase: str) -> str:
    return " ".join(TOKEN.findall(fold(phrase)))


def quietly(step: str, done: int, total: int | None) -> None:
    pass


class Inventory:
    """Each code with its entries, and the number of records that have it. No question goes into it."""

    def __init__(self, entries: Iterable[tuple[str, Entry, int]]) -> None:
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        self.uses: Counter[str] = Counter()
        for code, entry, uses in entries:
            self.entries[code].append(entry)
            self.uses[code] += uses
        self.codes = sorted(self.entries)
        self.index = {code: number for number, code in enumerate(self.codes)}
        self.verdicts = lru_cache(1 << 15)(self._verdicts)

    @cached_property
    def names(self) -> list[Pair]:
        named = (
            (plain(name), code)
            for code in self.codes
            for one in self.entries[code]
            for name in one.concept.names or [code]
        )
        return sorted(set(named))

    @cached_property
    def _catalogue(self) -> tuple[Catalogue, dict[Entry, int]]:
        numbers = {entry: self.index[code] for code, entries in self.entries.items() for entry in entries}
        return Catalogue(numbers, sources=None), numbers

    def _verdicts(self, phrase: str) -> dict[int, Verdict]:
        catalogue, numbers = self._catalogue
        links = sorted(catalogue.link(Phrase(words(phrase))), key=lambda link: link.verdict)
        return {numbers[link.entry]: link.verdict for link in links}


class Normalizer(ABC):
    """Gives a phrase a probability for each code of its inventory. It is stored as plain arrays."""

    inventory: Inventory

    @abstractmethod
    def probabilities(self, phrases: Sequence[str]) -> Vectors: ...

    @property
    @abstractmethod
    def arrays(self) -> Mapping[str, NDArray[Any]]: ...

    def best(self, phrases: Sequence[str]) -> list[str]:
        return [self.inventory.codes[number] for number in np.argmax(self.probabilities(phrases), axis=1)]


def targets(pairs: Sequence[Pair], inventory: Inventory) -> tuple[list[str], Vectors, Vectors]:
    """The distinct phrases and names, with how often each was given each code: as a phrase, and in all."""
    asked = [(plain(phrase), code) for phrase, code in pairs]
    rows = {text: row for row, text in enumerate(sorted({text for text, _ in (*asked, *inventory.names)}))}
    taught, named = np.zeros((2, len(rows), len(inventory.codes)), dtype=np.float32)
    for counts, listing in ((taught, asked), (named, inventory.names)):
        np.add.at(counts, ([rows[text] for text, _ in listing], [inventory.index[code] for _, code in listing]), 1)
    return list(rows), taught, np.add(taught, named / 2, dtype=np.float32)
