"""The terms that ship with the package: synonyms, kinds, and names that only look alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import TypeVar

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

Name = frozenset[str]  # its words

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_KINDS_IN_A_CLASS = 4
_MARKS = (" @ ", " > ", " ! ", " < ")  # before the fields of a line, from the last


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
    return tuple(_term(line) for line in lines if line and not line.startswith("#"))


def _term(line: str) -> Term:
    fields = []
    for mark in _MARKS:
        line, _, field = line.partition(mark)
        fields.append(field)
    return Term(*(tuple(field.split(" | ")) if field else () for field in (line, *reversed(fields))))


class _Tables:
    """The look-ups of one file, which every terminology with that file shares."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.by_code: dict[str, tuple[str, ...]] = {}
        self.by_prefix: dict[str, tuple[tuple[str, str], ...]] = {}
        self.whole: dict[Name, tuple[str, ...]] = {}
        self.anywhere: dict[Name, tuple[str, ...]] = {}
        self.by_word: dict[str, tuple[Name, ...]] = {}
        self.names: dict[str, tuple[Name, ...]] = {}
        self.parents = {term.name: term.parents for term in terms}
        self.unlike = {term.name: term.unlike for term in terms if term.unlike}
        self.substitutes = {term.name: term.substitutes for term in terms if term.substitutes}
        for term in terms:
            own = term.name
            for code in (code.replace(":", "|") for code in term.codes):
                if (prefix := WILDCARD.split(code)[0]) == code:
                    _add(self.by_code, code, own)
                else:
                    _add(self.by_prefix, prefix, (code, own))
            for name in term.names:
                if key := frozenset(words(name)):
                    _add(self.whole, key, own)
                    _add(self.names, own, key)
                    if name[0] != "~":
                        _add(self.anywhere, key, own)
                        _add(self.by_word, min(key), key)


def _add(table: dict[_Key, tuple[_Value, ...]], key: _Key, value: _Value) -> None:
    if value not in (present := table.get(key, ())):
        table[key] = (*present, value)


def _merged(tables: Iterable[dict[_Key, tuple[_Value, ...]]]) -> dict[_Key, tuple[_Value, ...]]:
    merged: dict[_Key, tuple[_Value, ...]] = {}
    for table in tables:
        shared = {key: tuple(dict.fromkeys(merged[key] + table[key])) for key in merged.keys() & table.keys()}
        merged |= table | shared
    return merged


@cache
def _tables(file: str) -> _Tables:
    return _Tables(read_terms(file))


class Terminology:
    """The terms of some files, by name and by code. Terms are known by their first names."""

    def __init__(self, files: Sequence[str]) -> None:
        self.terms = tuple(term for file in files for term in read_terms(file))
        tables = list(map(_tables, files))
        self._by_code = _merged(one.by_code for one in tables)
        self._by_prefix = _merged(one.by_prefix for one in tables)
        self._whole = _merged(one.whole for one in tables)
        self._anywhere = _merged(one.anywhere for one in tables)
        self._by_word = _merged(one.by_word for one in tables)
        self._names = _merged(one.names for one in tables)
        self._parents = _merged(one.parents for one in tables)
        self._substitutes = _merged(one.substitutes for one in tables)
        unlike = _merged(one.unlike for one in tables)
        self.unlike = defaultdict(set[str], {term: set(others) for term, others in unlike.items()})
        self._ancestors: dict[str, frozenset[str]] = {}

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
    return Terminology(files or FILES)
