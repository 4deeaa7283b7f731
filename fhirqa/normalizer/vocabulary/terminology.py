"""The terms that ship with the package: synonyms, kinds, and names that only look alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property

from fhirqa.normalizer.text.words import TOKEN, fold, words
from fhirqa.normalizer.vocabulary.codes import ICD, code_key
from fhirqa.package_data import read_text

FILES = (
    "condition",
    "observation",
    "procedure",
    "medication",
    "immunization",
    "allergy",
    "encounter",
    "device",
    "person",
)
LONGEST_NAME = 8
WILDCARD = re.compile(r"[?*[]")

_KINDS_IN_A_CLASS = 4
_LINE = re.compile(
    r"(?P<names>.+?)(?: < (?P<parents>.+?))?(?: ! (?P<unlike>.+?))?(?: > (?P<substitutes>.+?))?(?: @ (?P<codes>.+))?"
)


@dataclass(frozen=True, slots=True)
class Term:
    """A name that starts with "~" counts only as a whole phrase: "diabetic", but not in "diabetic foot".

    `substitutes` answer for the term in a chart that lacks it. ICD codes may be shell patterns.
    """

    names: tuple[str, ...]
    parents: tuple[str, ...]
    unlike: tuple[str, ...]
    substitutes: tuple[str, ...]
    codes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.names[0].removeprefix("~")


@dataclass(frozen=True, slots=True)
class Unit:
    """Words of a phrase that belong together, and the terms that they name, if any."""

    words: tuple[str, ...]
    terms: frozenset[str] = frozenset()


@cache
def read_terms(file: str) -> tuple[Term, ...]:
    lines = (line.strip() for line in read_text(f"normalizer/data/terms/{file}.txt").splitlines())
    matches = (_LINE.fullmatch(line) for line in lines if not line.startswith("#"))
    return tuple(
        Term(*(tuple(part.split(" | ")) if part else () for part in match.groups())) for match in matches if match
    )


class Terminology:
    """The terms of some files, by name and by code. Terms are known by their first names."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)
        self._parents: dict[str, set[str]] = defaultdict(set)
        self.unlike: dict[str, set[str]] = defaultdict(set)
        self._by_code: dict[str, set[str]] = defaultdict(set)
        self._by_prefix: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._substitutes: dict[str, set[str]] = defaultdict(set)
        self._anywhere: dict[frozenset[str], set[str]] = defaultdict(set)
        self._whole: dict[frozenset[str], set[str]] = defaultdict(set)
        self._by_word: dict[str, set[frozenset[str]]] = defaultdict(set)
        self._names: dict[str, set[frozenset[str]]] = defaultdict(set)
        self.sequences: set[tuple[str, ...]] = set()
        self._ancestors: dict[str, frozenset[str]] = {}
        for term in self.terms:
            self._parents[term.name].update(term.parents)
            self.unlike[term.name].update(term.unlike)
            self._substitutes[term.name].update(term.substitutes)
            for code in term.codes:
                code = code.replace(":", "|")
                if (prefix := WILDCARD.split(code)[0]) == code:
                    self._by_code[code].add(term.name)
                else:
                    self._by_prefix[prefix].append((code, term.name))
            for name in term.names:
                if key := frozenset(sequence := words(name)):
                    self.sequences.add(sequence)
                    self._whole[key].add(term.name)
                    self._names[term.name].add(key)
                    if not name.startswith("~"):
                        self._anywhere[key].add(term.name)
                        self._by_word[min(key)].add(key)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(word for key in self._whole for word in key)

    @cached_property
    def spellings(self) -> frozenset[str]:
        """The words of every name, as written."""
        return frozenset(TOKEN.findall(fold(" ".join(name for term in self.terms for name in term.names))))

    @cached_property
    def joined(self) -> frozenset[str]:
        """The terms that have a name of two parts, such as "head and neck"."""
        return frozenset(term.name for term in self.terms if re.search(r"\b(and|or)\b|[&/]", " ".join(term.names)))

    def named(self, phrase: Iterable[str]) -> frozenset[str]:
        """The terms that these words, and no more, name."""
        return frozenset(self._whole.get(frozenset(phrase), ()))

    def names_of(self, terms: Iterable[str]) -> list[frozenset[str]]:
        return [name for term in terms for name in self._names.get(term, ())]

    def words_of(self, terms: Iterable[str]) -> frozenset[str]:
        return frozenset[str]().union(*self.names_of(terms))

    @cached_property
    def classes(self) -> frozenset[str]:
        """The terms with several kinds under them."""
        children = Counter(parent for term in self.terms for parent in term.parents)
        return frozenset(term for term, count in children.items() if count >= _KINDS_IN_A_CLASS)

    def coded(self, codes: Iterable[str]) -> frozenset[str]:
        found: set[str] = set()
        for code in map(code_key, codes):
            found.update(self._by_code.get(code, ()))
            for end in range(code.index("|") + 2, len(code) + 1) if code.partition("|")[0] in ICD else ():
                found.update(term for own, term in self._by_prefix.get(code[:end], ()) if fnmatchcase(code, own))
        return frozenset(found)

    def within(self, clause: frozenset[str]) -> Iterator[Unit]:
        """Every name whose words are all in the clause."""
        for word in sorted(clause):
            for key in self._by_word.get(word, ()):
                if key <= clause:
                    yield Unit(tuple(sorted(key)), frozenset(self._anywhere[key]))

    def units(self, phrase: Sequence[str]) -> list[Unit]:
        """The phrase cut into terms, longest first, and the words left over."""
        if terms := self.named(phrase):
            return [Unit(tuple(phrase), terms)]
        for length in range(min(len(phrase) - 1, LONGEST_NAME), 0, -1):
            for start in range(len(phrase) - length + 1):
                run = tuple(phrase[start : start + length])
                if names := self._anywhere.get(frozenset(run)):
                    before, after = self._inner(phrase[:start]), self._inner(phrase[start + length :])
                    return [*before, Unit(run, frozenset(names)), *after]
        return [Unit((word,)) for word in phrase]

    def _inner(self, phrase: Sequence[str]) -> list[Unit]:
        if self.named(phrase) and frozenset(phrase) not in self._anywhere:
            return [Unit((word,)) for word in phrase]
        return self.units(phrase)

    def with_ancestors(self, terms: Iterable[str]) -> frozenset[str]:
        for term in (terms := list(terms)):
            if term not in self._ancestors:
                self._ancestors[term] = self.with_ancestors(self._parents.get(term, ())) | {term}
        return frozenset().union(*(self._ancestors[term] for term in terms))

    def substitutes(self, terms: Iterable[str]) -> frozenset[str]:
        return frozenset(other for term in terms for other in self._substitutes.get(term, ()))

    def parents(self, terms: Iterable[str]) -> frozenset[str]:
        return frozenset(parent for term in terms for parent in self._parents.get(term, ()))


@cache
def terminology(*files: str) -> Terminology:
    """The terms of these files, or of all."""
    return Terminology(term for file in files or FILES for term in read_terms(file))
